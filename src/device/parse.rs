//! A selector from its text form.

use std::str::FromStr;

use crate::{Error, Selector};

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let word = |word: &str| {
            Self::WORDS
                .into_iter()
                .find(|known| known.to_string().eq_ignore_ascii_case(word.trim()))
        };
        let selector = match text.trim().split_once(':') {
            None => word(text),
            Some((name, part)) if name.eq_ignore_ascii_case("name") => {
                (!part.is_empty()).then(|| Self::Name(part.trim().into()))
            }
            Some((name, index)) => word(name)
                .zip(index.trim().parse().ok())
                .map(|(selector, index)| selector.nth(index)),
        };
        selector.ok_or_else(|| Error::InvalidSelector { text: text.into() })
    }
}
