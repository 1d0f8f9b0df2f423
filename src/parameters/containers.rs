//! The standard types that are [`Parameters`].

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    hash::{BuildHasher, Hash},
    ops::{Deref, DerefMut},
};

use super::{Leaf, Parameters, Visitor};
use crate::{DType, Device, Result, Tensor, WindowOptions};

impl Parameters for Tensor {
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        let is_trained = !visitor.is_frozen && self.dtype().is_inexact();
        (visitor.change)(
            Leaf { name: &visitor.name, is_trained, stays_wide: visitor.stays_wide },
            self,
        )
    }
}

/// Tensors that are saved, loaded and moved, but never trained or decayed.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let pair = (Tensor::from_slice(&[2f32], &[1], &device)?, Frozen(Tensor::from_slice(&[3f32], &[1], &device)?));
/// let (_, gradients) = value_and_grad(&pair, |(a, b)| Ok(a * &b.0))?;
/// assert_eq!((gradients.0.item::<f32>()?, gradients.1.item::<f32>()?), (3., 0.));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Frozen<P = Tensor>(pub P);

impl<P: Parameters> Parameters for Frozen<P> {
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        let was_frozen = std::mem::replace(&mut visitor.is_frozen, true);
        let rebuilt = self.0.rebuild(visitor);
        visitor.is_frozen = was_frozen;
        rebuilt.map(Self)
    }
}

impl<P> Deref for Frozen<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.0
    }
}

impl<P> DerefMut for Frozen<P> {
    fn deref_mut(&mut self) -> &mut P {
        &mut self.0
    }
}

impl<P: Parameters> Parameters for Option<P> {
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        self.as_ref().map(|part| part.rebuild(visitor)).transpose()
    }
}

impl<P: Parameters> Parameters for Box<P> {
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        P::rebuild(self, visitor).map(Self::new)
    }
}

fn numbered<P: Parameters>(parts: &[P], visitor: &mut Visitor<'_>) -> Result<Vec<P>> {
    parts.iter().enumerate().map(|(index, part)| visitor.field(index, part)).collect()
}

impl<P: Parameters> Parameters for Vec<P> {
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        numbered(self, visitor)
    }
}

impl<P: Parameters, const N: usize> Parameters for [P; N] {
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        Ok(numbered(self, visitor)?.try_into().ok().expect("there are as many as before"))
    }
}

impl<K: Display + Clone + Ord, P: Parameters> Parameters for BTreeMap<K, P> {
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        self.iter().map(|(key, part)| Ok((key.clone(), visitor.field(key, part)?))).collect()
    }
}

impl<K, P, S> Parameters for HashMap<K, P, S>
where
    K: Display + Clone + Ord + Hash,
    P: Parameters,
    S: BuildHasher + Default,
{
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        // In order, so that every run adds up the same.
        let sorted: BTreeMap<_, _> = self.iter().collect();
        sorted.into_iter().map(|(key, part)| Ok((key.clone(), visitor.field(key, part)?))).collect()
    }
}

macro_rules! tuples {
    ($(($($P:ident $index:tt),+))*) => {$(
        impl<$($P: Parameters),+> Parameters for ($($P,)+) {
            fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
                Ok(($(visitor.field($index, &self.$index)?,)+))
            }
        }
    )*};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));

macro_rules! plain {
    ($($T:ty),*) => {$(
        impl Parameters for $T {
            fn rebuild(&self, _: &mut Visitor<'_>) -> Result<Self> {
                Ok(self.to_owned())
            }
        }
    )*};
}

plain!((), bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);
plain!(String, &'static str, DType, Device, WindowOptions);
