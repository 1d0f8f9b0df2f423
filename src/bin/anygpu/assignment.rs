//! Arguments of the form `NAME=VALUE`.

use std::str::FromStr;

#[derive(Clone)]
pub struct Assignment<T> {
    pub name: String,
    pub value: T,
}

pub fn assignment<T: FromStr<Err: ToString>>(text: &str) -> Result<Assignment<T>, String> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, value)| !name.is_empty() && !value.is_empty())
        .ok_or("write it as NAME=VALUE")?;
    Ok(Assignment {
        name: name.into(),
        value: value.parse().map_err(|error: T::Err| error.to_string())?,
    })
}
