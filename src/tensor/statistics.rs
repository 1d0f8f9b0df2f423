//! Reductions that are built from others, and closeness.

use super::{Operand, Tensor};
use crate::{DType, Error, Result, op::Reduction};

/// Defines a measure of spread in the three forms that reductions have.
macro_rules! spreads {
    ($($(#[$doc:meta])* fn $name:ident / $keepdims:ident / $all:ident($variance:ident) $body:block)*) => {
        impl Tensor {$(
            $(#[$doc])*
            pub fn $name(&self, axes: &[isize], correction: usize) -> Result<Self> {
                Ok(self.$keepdims(axes, correction)?.without_axes(&self.axes(stringify!($name), axes)?))
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), but the axes stay, with size 1.")]
            pub fn $keepdims(&self, axes: &[isize], correction: usize) -> Result<Self> {
                let $variance = self.variance(stringify!($name), axes, correction)?;
                Ok($body.cast(self.dtype().real()))
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), over all axes.")]
            pub fn $all(&self, correction: usize) -> Result<Self> {
                self.$name(&(0..self.ndim() as isize).collect::<Vec<_>>(), correction)
            }
        )*}
    };
}

spreads! {
    /// The variance over some axes: the squared deviations, over their number less `correction`.
    /// That is NumPy's `ddof`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32, 3.], &[2], &device)?;
    /// assert_eq!([x.var(&[0], 0)?.item::<f32>()?, x.var(&[0], 1)?.item()?], [1., 2.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn var / var_keepdims / var_all(variance) { variance }
    /// The standard deviation, the square root of [`var`](Self::var).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32, 5.], &[2], &device)?;
    /// assert_eq!(x.std(&[0], 0)?.round().item::<f32>()?, 2.);
    /// # Ok::<(), Error>(())
    /// ```
    fn std / std_keepdims / std_all(variance) { variance.deviation() }
}

impl Tensor {
    /// Whether `|x - other| <= absolute + relative * |other|`, or the two are the same infinity.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32, 1.1, f32::NAN], &[3], &device)?;
    /// assert_eq!(x.isclose(1.001, 1e-2, 0.0)?.to_vec::<bool>()?, [true, false, false]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn isclose(&self, other: impl Operand, relative: f64, absolute: f64) -> Result<Self> {
        let other = self.coerce("isclose", other)?;
        self.check_inexact("isclose")?;
        let is_equal = self.try_equal(&other)?;
        let other = other.widened();
        let is_near = (self.widened() - &other).abs().less_equal(other.abs() * relative + absolute);
        Ok(is_equal | (is_near & other.isfinite()))
    }

    /// Whether [`isclose`](Self::isclose) holds of every element. This waits for the device.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32, 2.], &[2], &device)?;
    /// assert!(x.allclose(&x + 1e-6, 1e-5, 1e-8)?);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn allclose(&self, other: impl Operand, relative: f64, absolute: f64) -> Result<bool> {
        self.isclose(other, relative, absolute)?.all_all()?.item()
    }

    /// `sum(|x| ^ order) ^ (1 / order)` over some axes. As in NumPy, an infinite order gives the greatest or
    /// the least magnitude, and 0 counts the values that are not zero.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![3f32, -4.], &[2], &device)?;
    /// assert_eq!(x.vector_norm(1.0, &[0])?.item::<f32>()?, 7.);
    /// assert_eq!(x.vector_norm(f64::INFINITY, &[0])?.item::<f32>()?, 4.);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn vector_norm(&self, order: f64, axes: &[isize]) -> Result<Self> {
        let axes = self.axes("vector_norm", axes)?;
        Ok(self.norm_of_order("vector_norm", order, &axes)?.without_axes(&axes))
    }

    pub(super) fn norm_of_order(
        &self,
        op: &'static str,
        order: f64,
        axes: &[usize],
    ) -> Result<Self> {
        self.check_inexact(op)?;
        if self.dtype().is_complex() {
            if order == 2.0 {
                let squares = self.squared_magnitude();
                return Ok(squares.reduce(op, Reduction::Sum, axes, squares.dtype())?.deviation());
            }
            return self.abs().norm_of_order(op, order, axes);
        }
        let x = self.widened();
        let sum = |terms: Self| terms.reduce(op, Reduction::Sum, axes, x.dtype());
        let norm = match order {
            _ if order.is_nan() => {
                return Err(Error::argument(op, "the order is NaN; give a number or an infinity"));
            }
            0.0 => sum(x.cast(DType::Bool).cast(x.dtype()))?.flat_in(&[&x]),
            f64::INFINITY if !x.is_empty() => {
                x.abs().reduce(op, Reduction::Max, axes, x.dtype())?
            }
            1.0 | f64::INFINITY => sum(x.abs())?,
            2.0 => sum(x.square())?.deviation(),
            f64::NEG_INFINITY => x.abs().reduce(op, Reduction::Min, axes, x.dtype())?,
            _ => sum(x.abs().pow_flat_at_zero(order))?.pow_flat_at_zero(1.0 / order),
        };
        Ok(norm.cast(self.dtype()))
    }

    /// Zeros get no gradient, where `pow` might give them an infinite one.
    fn pow_flat_at_zero(&self, exponent: f64) -> Self {
        let is_zero = self.equal(0);
        is_zero.select(0f64.powf(exponent), is_zero.select(1, self).pow(exponent))
    }

    /// The square root of a variance. Values that are all equal get no gradient, as in PyTorch.
    fn deviation(&self) -> Self {
        let root = self.detach().sqrt().traced_from([self]);
        root.add_gradient(self, [&root], |g, [root]| Ok(g / root.equal(0).select(1, root) * 0.5));
        root
    }

    /// The mean of stored floats in the wide dtype, with the axes kept. It is measured from the first
    /// value, so that values which are all equal deviate from it by exactly 0.
    pub(crate) fn centre(&self, axes: &[usize]) -> Result<Self> {
        if self.is_empty() {
            return self.widened().average(axes);
        }
        let first = axes.iter().fold(self.detach(), |x, &axis| x.part(axis, 0..1)).widened();
        Ok((self.widened() - &first).average(axes)? + first)
    }

    /// In the wide dtype.
    fn variance(&self, op: &'static str, axes: &[isize], correction: usize) -> Result<Self> {
        self.check_inexact(op)?;
        let (x, axes) = (self.eval()?, self.axes(op, axes)?);
        let deviations = x.widened() - x.centre(&axes)?;
        let squares = deviations.squared_magnitude();
        let squares = squares.reduce(op, Reduction::Sum, &axes, squares.dtype())?;
        Ok(squares / x.terms(&axes).saturating_sub(correction) as f64)
    }

    pub(super) fn log_of_summed_exp(&self, axes: &[usize]) -> Result<Self> {
        const OP: &str = "logsumexp";
        self.check_float(OP)?;
        let (x, wide) = (self.eval()?, self.dtype().wide());
        let greatest = x.detach().reduce(
            OP,
            if x.is_empty() { Reduction::Sum } else { Reduction::Max },
            axes,
            wide,
        )?;
        let shift = greatest.isfinite().select(&greatest, 0).eval()?;
        let total = (x.widened() - &shift).exp().reduce(OP, Reduction::Sum, axes, wide)?;
        Ok((total.log() + shift).cast(self.dtype()))
    }
}
