//! Structures of named tensors.

mod containers;
mod files;

use std::{
    collections::BTreeMap,
    fmt::{Display, Write},
    path::Path,
};

pub use self::containers::Frozen;
pub(crate) use self::files::{Named, each_tensor, matching};
use crate::{DType, Device, Result, Tensor};

/// A tensor; a `Vec`, array, tuple, option or map of them; or a struct that
/// [`parameters!`](crate::parameters) was given.
///
/// Each tensor is named as PyTorch would, by the fields and positions that lead to it:
/// `blocks.0.conv.weight`.
pub trait Parameters: Sized {
    /// The same structure, with each part passed through [`Visitor::field`].
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self>;

    /// With each tensor replaced by a function of its name and itself.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let pair = (Tensor::from_slice(&[1f32], &[1], &device)?, Tensor::from_slice(&[2f32], &[1], &device)?).map_tensors(|_, x| Ok(x * 10))?;
    /// assert_eq!(pair.1.to_vec::<f32>()?, [20.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn map_tensors(&self, mut change: impl FnMut(&str, &Tensor) -> Result<Tensor>) -> Result<Self> {
        Visitor::all(self, |leaf, x| change(leaf.name, x))
    }

    /// Every tensor, by name.
    fn named_tensors(&self) -> Named {
        let mut named = BTreeMap::new();
        // Only an implementation of `rebuild` that fails by itself could make this fail.
        drop(self.map_tensors(|name, x| Ok(named.entry(name.into()).or_insert(x.clone()).clone())));
        named
    }

    /// With every tensor on a device.
    fn to_device(&self, device: &Device) -> Result<Self> {
        self.map_tensors(|_, x| x.to(device))
    }

    /// With every tensor of floats in a dtype.
    fn to_dtype(&self, dtype: DType) -> Result<Self> {
        self.map_tensors(
            |_, x| if x.dtype().is_float() { x.cast(dtype).eval() } else { Ok(x.clone()) },
        )
    }

    /// Saves every tensor under its name, as [`save`](crate::save) does.
    fn save_parameters(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::save(path, each_tensor(self)?)
    }

    /// Replaces every tensor by a file's, which takes its device and dtype. If any is missing, extra or
    /// of another shape, the error names them all, and nothing changes.
    fn load_parameters(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let loaded = matching(path.as_ref(), &self.named_tensors())?;
        *self = self.map_tensors(|name, _| Ok(loaded[name].clone()))?;
        Ok(())
    }
}

/// Where a tensor stands among parameters.
#[derive(Clone, Copy)]
pub(crate) struct Leaf<'a> {
    pub name: &'a str,
    pub is_trained: bool,
}

/// Goes through the tensors of some [`Parameters`].
pub struct Visitor<'a> {
    name: String,
    is_frozen: bool,
    change: &'a mut dyn FnMut(Leaf<'_>, &Tensor) -> Result<Tensor>,
}

impl Visitor<'_> {
    /// Rebuilds one part, whose tensors' names then start with `name`.
    pub fn field<P: Parameters>(&mut self, name: impl Display, part: &P) -> Result<P> {
        let start = self.name.len();
        // Writing to a `String` cannot fail.
        let _ = write!(self.name, "{}{name}", if start == 0 { "" } else { "." });
        let rebuilt = part.rebuild(self);
        self.name.truncate(start);
        rebuilt
    }

    pub(crate) fn all<P: Parameters>(
        parameters: &P,
        mut change: impl FnMut(Leaf<'_>, &Tensor) -> Result<Tensor>,
    ) -> Result<P> {
        parameters.rebuild(&mut Visitor {
            name: String::new(),
            is_frozen: false,
            change: &mut change,
        })
    }

    /// The others stay as they are.
    pub(crate) fn trained<P: Parameters>(
        parameters: &P,
        mut change: impl FnMut(&str, &Tensor) -> Result<Tensor>,
    ) -> Result<P> {
        Self::all(
            parameters,
            |leaf, x| if leaf.is_trained { change(leaf.name, x) } else { Ok(x.clone()) },
        )
    }
}

/// Makes a struct [`Parameters`]. List the fields that hold tensors, and after a `;` any others, which
/// are cloned. Numbers, bools and strings may stand in either list.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// struct Net { layers: Vec<nn::Linear>, activation: fn(&Tensor) -> Tensor }
/// anygpu::parameters!(Net { layers; activation });
/// let net = Net { layers: vec![nn::Linear::new(3, 2, 0, &device)?], activation: Tensor::relu };
/// assert!(net.named_tensors().keys().eq(["layers.0.bias", "layers.0.weight"]));
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! parameters {
    ($Type:ty { $($field:ident),* $(,)? $(; $($plain:ident),* $(,)?)? }) => {
        impl $crate::Parameters for $Type {
            fn rebuild(&self, visitor: &mut $crate::Visitor<'_>) -> $crate::Result<Self> {
                Ok(Self {
                    $($field: visitor.field(stringify!($field).trim_start_matches("r#"), &self.$field)?,)*
                    $($($plain: ::std::clone::Clone::clone(&self.$plain),)*)?
                })
            }
        }
    };
}
