//! Where values lie among others: quantiles, histograms and interpolation.

use std::ops::RangeInclusive;

use super::{Side, Tensor};
use crate::{DType, Error, Result, layout::joined};

impl Tensor {
    /// The values below which these fractions of the floats over some axes lie. The result's first axis has one entry for
    /// each fraction. It is linear between neighbours, as NumPy's default is, and NaN if any value is.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![30f32, 10., 20.], &[3], &device)?.quantile(&[0.0, 0.25, 1.0], &[0])?.to_vec::<f32>()?, [10., 15., 30.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn quantile(&self, fractions: &[f64], axes: &[isize]) -> Result<Self> {
        const OP: &str = "quantile";
        if let Some(fraction) = fractions.iter().find(|&fraction| !(0.0..=1.0).contains(fraction)) {
            let reason =
                format!("got the fraction {fraction}; use 0 to 1, so 0.9 for the 90th percentile");
            return Err(Error::argument(OP, reason));
        }
        let axes = self.axes(OP, axes)?;
        let shape = joined([&[fractions.len()], &self.sizes(&self.other_axes(&axes))]);
        self.quantiles(OP, fractions, &axes)?.t().reshape(&shape)
    }

    /// A matrix, with a column for each fraction.
    pub(super) fn quantiles(
        &self,
        op: &'static str,
        fractions: &[f64],
        axes: &[usize],
    ) -> Result<Self> {
        self.check_float(op)?;
        let Some(last) = self.terms(axes).checked_sub(1) else {
            let reason = format!("axes {axes:?} have no elements to choose from");
            return Err(Error::shape(op, self.shape(), reason));
        };
        let sorted = self.as_matrix(&self.other_axes(axes), axes)?.sorted(1)?;
        let (shape, device) = (&[1, fractions.len()], self.device());
        let ranks = || fractions.iter().map(|fraction| fraction * last as f64);
        let neighbour = |round: fn(f64) -> f64| {
            let positions = ranks().map(|rank| round(rank) as u32).collect();
            Ok(sorted.pick(op, &Self::from_vec(positions, shape, device)?, 1)?.widened())
        };
        let (low, high) = (neighbour(f64::floor)?, neighbour(f64::ceil)?);
        let weight = match self.dtype() {
            DType::F64 => Self::from_vec(ranks().map(f64::fract).collect(), shape, device),
            _ => Self::from_vec(ranks().map(|rank| rank.fract() as f32).collect(), shape, device),
        }?;
        // The difference of the two could overflow.
        let between = low.equal(&high).select(&low, (1f64 - &weight) * &low + weight * &high);
        Ok(sorted.part(1, last..last + 1).isnan().select(f64::NAN, between).cast(self.dtype()))
    }

    /// How many floats lie in each of `bins` equal parts of a range, as i64. As in NumPy, a bin has its lower edge, the last
    /// has both, and NaN and values outside the range are not counted.
    ///
    /// [`linspace`](Self::linspace) gives the edges. For other edges, use [`searchsorted`](Self::searchsorted) and
    /// [`bincount`](Self::bincount).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![0f32, 0.5, 1., 7.], &[4], &device)?.histogram(2, 0.0..=1.0)?.to_vec::<i64>()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn histogram(&self, bins: usize, range: RangeInclusive<f64>) -> Result<Self> {
        const OP: &str = "histogram";
        self.check_float(OP)?;
        let (low, high) = range.into_inner();
        if bins == 0 || !(low < high && (high - low).is_finite()) {
            let reason = format!(
                "got {bins} bins from {low} to {high}; give at least one, and finite ends that ascend"
            );
            return Err(Error::argument(OP, reason));
        }
        let x = self.detach().flatten()?.widened().eval()?;
        let edges = Self::linspace(low, high, bins.saturating_add(1), x.dtype(), x.device())?;
        // The first and the last count are of what lies outside.
        let places = x.equal(high).select(bins as u32, edges.search(OP, &x, Side::Right)?);
        // An edge past the dtype's range is infinite.
        Ok(x.isinf().select(0, places).bincount(bins + 2)?.part(0, 1..bins + 1))
    }

    /// At each of these floats, the value of the straight lines through some points, as NumPy's `interp`. `xs` and `ys`
    /// are vectors, and `xs` must ascend, which is not checked. Beyond its ends the value stays level.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let (xs, ys) = (Tensor::from_vec(vec![0f32, 2.], &[2], &device)?, Tensor::from_vec(vec![10f32, 20.], &[2], &device)?);
    /// let x = Tensor::from_vec(vec![-1f32, 0.5, 3.], &[3], &device)?;
    /// assert_eq!(x.interp(&xs, &ys)?.to_vec::<f32>()?, [10., 12.5, 20.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn interp(&self, xs: &Self, ys: &Self) -> Result<Self> {
        const OP: &str = "interp";
        self.check_float(OP)?;
        self.check_compatible(OP, xs)?;
        self.check_compatible(OP, ys)?;
        if xs.ndim() != 1 || xs.is_empty() || xs.shape() != ys.shape() {
            let reason = "the points must be two vectors of one length, which is at least 1";
            return Err(Error::shapes(OP, xs.shape(), ys.shape(), reason));
        }
        let x = self.flatten()?.eval()?;
        let after =
            xs.search(OP, &x, Side::Right)?.maximum(1).minimum(xs.len() as u32 - 1).eval()?;
        let before = (after.maximum(1) - 1).eval()?;
        let point = |at: &Self| Ok([xs.pick(OP, at, 0)?.widened(), ys.pick(OP, at, 0)?.widened()]);
        let ([x0, y0], [x1, y1]) = (point(&before)?, point(&after)?);
        let x = x.widened();
        let (rise, run) = (&y1 - &y0, &x1 - &x0);
        // A point keeps its own value if the next has none.
        let is_first = x.less(&x0) | (x.equal(&x0) & !rise.isfinite());
        let fraction = (x.clamp(&x0, &x1) - &x0) / run.equal(0).select(1, &run);
        let y = x.greater_equal(x1).select(y1, is_first.select(&y0, fraction * rise + &y0));
        y.cast(self.dtype()).reshape(self.shape())
    }
}
