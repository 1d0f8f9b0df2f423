//! Structures of named tensors.

mod containers;
mod loading;

use std::{
    collections::BTreeMap,
    fmt::{Display, Write},
    path::Path,
};

pub(crate) use self::loading::load_matching;
pub use self::{
    containers::Frozen,
    loading::{LoadOptions, LoadReport},
};
use crate::{DType, Device, Error, Result, Tensor, TensorFile};

pub(crate) type Named = BTreeMap<String, Tensor>;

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

    /// With each tensor replaced by a function of its name, itself and the tensor of that name in `other`.
    /// The results are evaluated, so a loop of such calls holds no earlier values.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let (a, b) = (nn::LayerNorm::new(1, &device)?, nn::LayerNorm::new(1, &device)?);
    /// let sum = a.zip_tensors(&b, |_, a, b| a.try_add(b))?;
    /// assert_eq!(sum.weight.to_vec::<f32>()?, [2.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn zip_tensors(
        &self,
        other: &Self,
        mut combine: impl FnMut(&str, &Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<Self> {
        let others = other.named_tensors();
        let mut unpaired = others.clone();
        let differ = |name: &str, own: Option<&Tensor>| {
            let describe =
                |x: Option<&Tensor>| x.map_or("missing".into(), |x| format!("{:?}", x.shape()));
            let own = describe(own);
            let other = describe(others.get(name));
            let reason = format!(
                "`{name}` is {own} in the first and {other} in the second; give two of the same structure"
            );
            Error::argument("zip_tensors", reason)
        };
        let combined = self.map_tensors(|name, own| {
            unpaired.remove(name);
            let other = others.get(name).filter(|other| other.shape() == own.shape());
            evaluated(combine(name, own, other.ok_or_else(|| differ(name, Some(own)))?)?)
        })?;
        match unpaired.keys().next() {
            Some(name) => Err(differ(name, None)),
            None => Ok(combined),
        }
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

    /// With every tensor of floats in a dtype. Batch norm's running statistics keep at least 32 bits, as do the parts
    /// of complex numbers.
    fn to_dtype(&self, dtype: DType) -> Result<Self> {
        Visitor::all(self, |leaf, x| match x.dtype() {
            own if own.is_complex() => evaluated(x.cast(dtype.complex().unwrap_or(DType::C64))),
            own if own.is_float() => {
                evaluated(x.cast(if leaf.stays_wide { dtype.wide() } else { dtype }))
            }
            _ => Ok(x.clone()),
        })
    }

    /// Saves every tensor under its name, as [`save`](crate::save) does.
    fn save_parameters(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::save(path, each_tensor(self)?)
    }

    /// Replaces every tensor by a file's, which takes its device and dtype. If any is missing, extra, of
    /// another shape, or has a value that its dtype cannot hold, that is an error, and nothing changes.
    fn load_parameters(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.load_parameters_with(path, &LoadOptions::default()).map(drop)
    }

    /// As [`load_parameters`](Self::load_parameters), from a part of a file or into a part of a model.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.safetensors");
    /// vec![nn::Linear::new(4, 3, 0, &device)?, nn::Linear::new(3, 9, 1, &device)?].save_parameters(&path)?;
    ///
    /// let mut model = vec![nn::Linear::new(4, 3, 2, &device)?, nn::Linear::new(3, 2, 3, &device)?];
    /// let report = model.load_parameters_with(&path, &LoadOptions::default().partial())?;
    /// assert_eq!(report.mismatched, ["1.bias", "1.weight"]);
    ///
    /// let report = model[0].load_parameters_with(&path, &LoadOptions::default().prefix("0"))?;
    /// assert_eq!(report.unused, ["1.bias", "1.weight"]);
    /// # Ok::<(), Error>(())
    /// ```
    fn load_parameters_with(
        &mut self,
        path: impl AsRef<Path>,
        options: &LoadOptions,
    ) -> Result<LoadReport> {
        self.load_parameters_from(&mut TensorFile::open(path)?, options)
    }

    /// As [`load_parameters_with`](Self::load_parameters_with), from a file that is open, or from
    /// [bytes](TensorFile::from_bytes).
    fn load_parameters_from(
        &mut self,
        file: &mut TensorFile,
        options: &LoadOptions,
    ) -> Result<LoadReport> {
        let (loaded, report) = load_matching(file, &self.named_tensors(), options)?;
        *self = self.map_tensors(|name, x| Ok(loaded.get(name).unwrap_or(x).clone()))?;
        Ok(report)
    }
}

/// An absent gradient takes no memory as it is.
fn evaluated(x: Tensor) -> Result<Tensor> {
    if x.is_absent() { Ok(x) } else { x.eval() }
}

/// A name may come twice, which saving refuses.
pub(crate) fn each_tensor(parameters: &impl Parameters) -> Result<Vec<(String, Tensor)>> {
    let mut all = Vec::new();
    parameters.map_tensors(|name, x| {
        all.push((name.to_owned(), x.clone()));
        Ok(x.clone())
    })?;
    Ok(all)
}

/// Those that are floats, and not [`Frozen`].
pub(crate) fn trained_tensors(parameters: &impl Parameters) -> Result<Named> {
    let mut trained = Named::new();
    Visitor::trained(parameters, |name, x| {
        trained.insert(name.into(), x.clone());
        Ok(x.clone())
    })?;
    Ok(trained)
}

/// Where a tensor stands among parameters.
#[derive(Clone, Copy)]
pub(crate) struct Leaf<'a> {
    pub name: &'a str,
    pub is_trained: bool,
    /// Whether 16 bits would not do for it.
    pub stays_wide: bool,
}

/// Goes through the tensors of some [`Parameters`].
pub struct Visitor<'a> {
    name: String,
    is_frozen: bool,
    stays_wide: bool,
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

    /// As [`Self::field`], for a part that [`Parameters::to_dtype`] must not narrow to 16 bits.
    pub(crate) fn wide_field<P: Parameters>(&mut self, name: &str, part: &P) -> Result<P> {
        let stayed_wide = std::mem::replace(&mut self.stays_wide, true);
        let rebuilt = self.field(name, part);
        self.stays_wide = stayed_wide;
        rebuilt
    }

    pub(crate) fn all<P: Parameters>(
        parameters: &P,
        mut change: impl FnMut(Leaf<'_>, &Tensor) -> Result<Tensor>,
    ) -> Result<P> {
        parameters.rebuild(&mut Visitor {
            name: String::new(),
            is_frozen: false,
            stays_wide: false,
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
