//! What a model takes and gives.

use std::{collections::BTreeMap, fmt};

use super::file::{ElementType, proto};
use crate::{DType, Device, Error, Result, Tensor};

/// An input or an output, as the model declares it. It prints as `name: f32 [batch, 3]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// As [`Model::run`](super::Model::run) knows it.
    pub name: String,
    /// `None` if the model does not say, or if it is no tensor of a dtype that anygpu has.
    pub dtype: Option<DType>,
    /// `None` if the model does not say how many axes it has.
    pub shape: Option<Vec<Size>>,
    /// Whether it is an input with a default value, and so may be left out.
    pub is_optional: bool,
}

/// The size of an axis of a [`Port`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    /// Only this one.
    Fixed(usize),
    /// Any, with a name such as `batch`.
    Named(String),
    /// Any.
    Unknown,
}

impl Port {
    pub(super) fn of(info: &proto::ValueInfo) -> Self {
        let size = |dimension: &proto::Dimension| match dimension.size.map(usize::try_from) {
            Some(Ok(size)) => Size::Fixed(size),
            _ if dimension.name.is_empty() => Size::Unknown,
            _ => Size::Named(dimension.name.clone()),
        };
        let tensor = info.kind.as_ref().and_then(|kind| kind.tensor.as_ref());
        let shape = tensor.and_then(|tensor| tensor.shape.as_ref());
        Self {
            name: info.name.clone(),
            dtype: tensor.and_then(|tensor| ElementType(tensor.element_type).dtype()),
            shape: shape.map(|shape| shape.dimensions.iter().map(size).collect()),
            is_optional: false,
        }
    }

    pub(super) fn check(&self, given: &Tensor, device: &Device) -> Result<()> {
        let fits = |(declared, &size): (&Size, &usize)| match *declared {
            Size::Fixed(fixed) => fixed == size,
            _ => true,
        };
        let has_shape = |shape: &Vec<Size>| {
            shape.len() == given.ndim() && shape.iter().zip(given.shape()).all(fits)
        };
        let advice = match self.dtype {
            _ if !self.shape.as_ref().is_none_or(has_shape) => {
                "reshape it, or export the model with dynamic axes".into()
            }
            Some(dtype) if dtype != given.dtype() => format!("convert it to {dtype}"),
            None if given.dtype().is_complex() => "give its real and imaginary parts".into(),
            _ if given.device() == device => return Ok(()),
            _ => {
                return Err(wrong_input(format!(
                    "the input `{}` is on {}, and the model on {}; move it with `.to(model.device())`",
                    self.name,
                    given.device().info(),
                    device.info()
                )));
            }
        };
        Err(wrong_input(format!(
            "the input `{}` must be {}, but is {} {:?}; {advice}",
            self.name,
            self.kind(),
            given.dtype(),
            given.shape()
        )))
    }

    fn kind(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            match self.dtype {
                Some(dtype) => write!(f, "{dtype}")?,
                None => f.write_str("?")?,
            }
            match &self.shape {
                Some(shape) => write!(f, " [{}]", listed(shape)),
                None => f.write_str(" of any shape"),
            }
        })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = if self.is_optional { ", optional" } else { "" };
        write!(f, "{}: {}{note}", self.name, self.kind())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.fmt(f),
            Self::Unknown => f.write_str("?"),
        }
    }
}

fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn wrong_input(reason: String) -> Error {
    Error::argument("run", reason)
}

/// The tensor for each port, which only an optional one may lack.
pub(super) fn arrange(
    ports: &[Port],
    given: impl Iterator<Item = (String, Tensor)>,
    device: &Device,
) -> Result<Vec<Option<Tensor>>> {
    let mut named = BTreeMap::new();
    for (name, tensor) in given {
        if named.insert(name.clone(), tensor).is_some() {
            return Err(wrong_input(format!("the input `{name}` is given twice; give it once")));
        }
    }
    let arranged: Vec<_> = ports.iter().map(|port| named.remove(&port.name)).collect();
    let required = || ports.iter().filter(|port| !port.is_optional);
    if let Some(name) = named.keys().next() {
        let known = listed(required());
        return Err(wrong_input(format!("the model has no input `{name}`; it takes {known}")));
    }
    let pairs = || ports.iter().zip(&arranged);
    let missing = pairs().filter(|(port, tensor)| tensor.is_none() && !port.is_optional);
    let missing = listed(missing.map(|(port, _)| port));
    if !missing.is_empty() {
        return Err(wrong_input(format!("inputs are missing; also give {missing}")));
    }
    for (port, tensor) in pairs() {
        if let Some(tensor) = tensor {
            port.check(tensor, device)?;
        }
    }
    Ok(arranged)
}

/// The likely cause of a failure: two axes of one name that differ. That alone is no error, since exporters reuse
/// names for sizes that need not agree.
pub(super) fn disagreement(ports: &[Port], given: &[Option<Tensor>]) -> Option<String> {
    let mut first_uses = BTreeMap::new();
    for (port, tensor) in ports.iter().zip(given) {
        let (Some(shape), Some(tensor)) = (&port.shape, tensor) else { continue };
        for (declared, size) in shape.iter().zip(tensor.shape()) {
            let Size::Named(name) = declared else { continue };
            let (first, first_size) = *first_uses.entry(name).or_insert((&port.name, size));
            if first_size != size {
                return Some(format!(
                    "`{name}` is {first_size} in the input `{first}`, but {size} in `{}`; make them equal",
                    port.name
                ));
            }
        }
    }
    None
}
