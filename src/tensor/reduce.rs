//! Reductions. Pending elementwise work runs inside them, and is never stored.

use super::Tensor;
use crate::{
    DType, Error, Result,
    dtype::Scalar,
    layout::{Dims, Layout},
    op::{ArgSearch, Chain, Op, Primitive, Reduction, SearchKind},
};

/// Defines each reduction over some axes, over those with the axes kept, and over all.
macro_rules! reductions {
    ($($(#[$doc:meta])* fn $name:ident / $keepdims:ident / $all:ident($x:ident, $axes:ident) $body:block)*) => {
        impl Tensor {$(
            $(#[$doc])*
            ///
            /// Negative axes count from the end, and no axes reduce nothing.
            pub fn $name(&self, axes: &[isize]) -> Result<Self> {
                Ok(self.$keepdims(axes)?.without_axes(&self.axes(stringify!($name), axes)?))
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), but the axes stay, with size 1.")]
            pub fn $keepdims(&self, axes: &[isize]) -> Result<Self> {
                let ($x, $axes) = (self, &self.axes(stringify!($name), axes)?);
                $body
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), over all axes.")]
            pub fn $all(&self) -> Result<Self> {
                self.$name(&(0..self.ndim() as isize).collect::<Vec<_>>())
            }
        )*}
    };
}

reductions! {
    /// The sum over some axes. Floats keep their dtype, and are added as a tree, so the error stays small.
    /// Integers and bools give i64, but u64 stays u64.
    ///
    /// ```
    /// use anygpu::{DType, Device, Tensor};
    ///
    /// let x = Tensor::arange(0..6, DType::F32, &Device::auto())?.reshape(&[2, 3])?;
    /// assert_eq!(x.sum(&[-1])?.to_vec::<f32>()?, [3., 12.]);
    /// assert_eq!((&x * &x).sum_all()?.item::<f32>()?, 55.);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    fn sum / sum_keepdims / sum_all(x, axes) {
        let x = x.as_terms();
        x.reduce("sum", Reduction::Sum, axes, x.dtype())
    }
    /// The product over some axes, with the dtype of [`sum`](Self::sum).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![2, 3, 4], &[3], &device)?;
    /// assert_eq!(x.prod_all()?.item::<i64>()?, 24);
    /// # Ok::<(), Error>(())
    /// ```
    fn prod / prod_keepdims / prod_all(x, axes) {
        let x = x.as_terms();
        x.reduce("prod", Reduction::Product, axes, x.dtype())
    }
    /// Whether any value over some axes is not zero.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![0, 3, 0, 0], &[2, 2], &device)?;
    /// assert_eq!(x.any(&[1])?.to_vec::<bool>()?, [true, false]);
    /// # Ok::<(), Error>(())
    /// ```
    fn any / any_keepdims / any_all(x, axes) {
        let reduction = if x.is_empty() { Reduction::Sum } else { Reduction::Max };
        x.cast(DType::Bool).reduce("any", reduction, axes, DType::Bool)
    }
    /// Whether no value over some axes is zero.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![0, 3, 1, 2], &[2, 2], &device)?;
    /// assert_eq!(x.all(&[1])?.to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    fn all / all_keepdims / all_all(x, axes) {
        let reduction = if x.is_empty() { Reduction::Product } else { Reduction::Min };
        x.cast(DType::Bool).reduce("all", reduction, axes, DType::Bool)
    }
    /// `log(sum(exp(x)))` over some axes, without overflow.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1000f32, f32::NEG_INFINITY], &[2], &device)?;
    /// assert_eq!(x.logsumexp(&[0])?.item::<f32>()?, 1000.);
    /// # Ok::<(), Error>(())
    /// ```
    fn logsumexp / logsumexp_keepdims / logsumexp_all(x, axes) { x.log_of_summed_exp(axes) }
    /// How many values over some axes are not zero, as i64.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![0, 3, 1, 2], &[2, 2], &device)?;
    /// assert_eq!(x.count_nonzero(&[1])?.to_vec::<i64>()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    fn count_nonzero / count_nonzero_keepdims / count_nonzero_all(x, axes) {
        x.cast(DType::Bool).as_terms().reduce("count_nonzero", Reduction::Sum, axes, DType::I64)
    }
    /// The Euclidean norm over some axes. [`vector_norm`](Self::vector_norm) has the others.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![3f32, -4.], &[2], &device)?;
    /// assert_eq!(x.norm_all()?.round().item::<f32>()?, 5.);
    /// # Ok::<(), Error>(())
    /// ```
    fn norm / norm_keepdims / norm_all(x, axes) { x.norm_of_order("norm", 2.0, axes) }
    /// The median of floats over some axes, or NaN if there is one. It is the [`quantile`](Self::quantile) at 0.5.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![7f32, 1., 100., 2.], &[4], &device)?;
    /// assert_eq!(x.median_all()?.item::<f32>()?, 4.5);
    /// # Ok::<(), Error>(())
    /// ```
    fn median / median_keepdims / median_all(x, axes) {
        x.quantiles("median", &[0.5], axes)?.reshape(&x.shape_with_ones(|axis| axes.contains(&axis)))
    }
    /// The mean of real or complex floats over some axes.
    fn mean / mean_keepdims / mean_all(x, axes) {
        x.check_inexact("mean")?;
        x.average(axes)
    }
    /// The greatest value over some axes, or NaN if there is one.
    fn max / max_keepdims / max_all(x, axes) { x.reduce("max", Reduction::Max, axes, x.dtype()) }
    /// The least value over some axes, or NaN if there is one.
    fn min / min_keepdims / min_all(x, axes) { x.reduce("min", Reduction::Min, axes, x.dtype()) }
    /// Where the first greatest value or NaN is, as an i64 that counts through the axes in row-major order.
    fn argmax / argmax_keepdims / argmax_all(x, axes) { x.detach().position_of("argmax", Reduction::Max, axes) }
    /// Where the first least value or NaN is, as an i64 that counts through the axes in row-major order.
    fn argmin / argmin_keepdims / argmin_all(x, axes) { x.detach().position_of("argmin", Reduction::Min, axes) }
}

impl Tensor {
    /// In the dtype of its sums.
    pub(super) fn as_terms(&self) -> Self {
        let is_kept = self.dtype().is_inexact() || self.dtype() == DType::U64;
        if is_kept { self.clone() } else { self.cast(DType::I64) }
    }

    pub(super) fn terms(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.shape()[axis]).product()
    }

    pub(super) fn other_axes(&self, axes: &[usize]) -> Dims {
        (0..self.ndim()).filter(|axis| !axes.contains(axis)).collect()
    }

    pub(super) fn sizes(&self, axes: &[usize]) -> Dims {
        axes.iter().map(|&axis| self.shape()[axis]).collect()
    }

    /// As a matrix, with some axes along its rows and the rest along its columns.
    pub(super) fn as_matrix(&self, rows: &[usize], columns: &[usize]) -> Result<Self> {
        let ordered = self.permuted(rows.iter().chain(columns).copied());
        ordered.reshape(&[self.terms(rows), self.terms(columns)])
    }

    /// The shape with size 1 on the axes for which `is_one` holds.
    fn shape_with_ones(&self, is_one: impl Fn(usize) -> bool) -> Dims {
        (0..self.ndim()).map(|axis| if is_one(axis) { 1 } else { self.shape()[axis] }).collect()
    }

    /// The result keeps the axes, and is rounded once, to `dtype`.
    pub(super) fn reduce(
        &self,
        op: &'static str,
        reduction: Reduction,
        axes: &[usize],
        dtype: DType,
    ) -> Result<Self> {
        if matches!(reduction, Reduction::Max | Reduction::Min) {
            self.check_real(op)?;
        }
        match self.terms(axes) {
            1 => Ok(self.cast(dtype)),
            0 if matches!(reduction, Reduction::Max | Reduction::Min) => Err(Error::shape(
                op,
                self.shape(),
                format!("axes {axes:?} have no elements to choose from"),
            )),
            _ if self.is_empty() => Self::constant(
                op,
                Scalar::Int((reduction == Reduction::Product).into()),
                &self.shape_with_ones(|axis| axes.contains(&axis)),
                dtype,
                self.device(),
            )
            .map(|identity| identity.flat_in(&[self])),
            _ if dtype.is_complex() && reduction == Reduction::Product => {
                self.product_by_halves(axes)
            }
            _ if dtype.is_complex() => {
                Ok(self.as_reals()?.reduce(op, reduction, axes, dtype.real())?.paired())
            }
            _ => {
                let results = self
                    .detach()
                    .reduce_then(op, reduction, axes, |results| results.cast(dtype))?;
                if self.is_traced() {
                    self.trace_reduction(results, reduction, axes)
                } else {
                    Ok(results)
                }
            }
        }
    }

    /// In the wide dtype, with the axes kept.
    fn product_by_halves(&self, axes: &[usize]) -> Result<Self> {
        let mut factors = self.widened();
        for &axis in axes {
            while let size @ 2.. = factors.shape()[axis] {
                let even = factors.pad_axis(axis, (0, size % 2), 1)?;
                let half = size.div_ceil(2);
                factors = even.part(axis, 0..half) * even.part(axis, half..2 * half);
            }
        }
        Ok(factors)
    }

    fn trace_reduction(&self, results: Self, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        Ok(match reduction {
            Reduction::Sum => results.with_identity_gradient(self),
            // Dividing the product by a factor would fail at zeros, so this is derived from a tree.
            Reduction::Product => results.with_identity_gradient(&self.product_by_halves(axes)?),
            Reduction::Max | Reduction::Min => {
                let (best, axes) = (results.clone(), axes.to_vec());
                results.with_gradient(self, [self, &best], move |g, [x, best]| {
                    let is_best = (x.equal(best.cast(x.dtype())) | x.isnan()).eval()?;
                    let wide = g.dtype().wide();
                    let equals = is_best.cast(wide).reduce("sum", Reduction::Sum, &axes, wide)?;
                    Ok(is_best.select(g.widened() / equals, 0))
                })
            }
        })
    }

    /// `finish` adds the steps that each result goes through, in the same kernel.
    fn reduce_then(
        &self,
        op: &'static str,
        reduction: Reduction,
        axes: &[usize],
        finish: impl FnOnce(Chain) -> Chain,
    ) -> Result<Self> {
        let terms = self.chain()?;
        let is_logged = log::log_enabled!(target: "anygpu", log::Level::Debug);
        let operand = if is_logged { terms.as_operand().to_string() } else { String::new() };
        let what = format_args!("{op} over {axes:?}{operand} {:?}", self.shape());
        let terms = terms.cast(self.dtype().wide());
        let results = self.device().engine().reduce(terms, reduction, axes, finish, what)?;
        Ok(Self::from_view(results, self.device()))
    }

    pub(super) fn average(&self, axes: &[usize]) -> Result<Self> {
        let terms = self.terms(axes);
        let wide = self.dtype().wide();
        if terms == 1 || self.is_empty() || wide.is_complex() {
            return Ok(self.reduce("mean", Reduction::Sum, axes, self.dtype())? / terms as f64);
        }
        let divisor = Scalar::Float(terms as f64).bits("mean", wide)?;
        let means = self.detach().reduce_then("mean", Reduction::Sum, axes, |sums| {
            sums.then(Primitive::Div, |chain| chain.push_scalar(divisor, wide)).cast(self.dtype())
        })?;
        Ok(means.with_gradient(self, [], move |g, []| Ok(g / terms as f64)))
    }

    /// A vector of i64, if the device has a kernel for it.
    pub(super) fn arg_search(&self, op: &'static str, kind: SearchKind) -> Result<Option<Self>> {
        let found = self.try_with_chain(|chain| {
            let search = ArgSearch { chain, kind };
            let what = format_args!("{op}{} {:?}", search.chain.as_operand(), self.shape());
            self.device().engine().try_compute(Op::ArgSearch(&search), what)
        })?;
        Ok(found.map(|found| {
            let len = found.len;
            Self::from_storage(found, &[len], self.device())
        }))
    }

    fn position_of(&self, op: &'static str, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        self.check_real(op)?;
        Ok(self.first_best(op, reduction, axes)?.with_bounds(Some(0..=self.terms(axes) as i64 - 1)))
    }

    fn first_best(&self, op: &'static str, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        if self.is_empty() {
            return self.reduce(op, reduction, axes, DType::I64);
        }
        let shape = self.shape_with_ones(|axis| !axes.contains(&axis));
        let positions = Self::counter(op, &shape, DType::U8, self.device())?;
        let mut reduced = axes.to_vec();
        let results = self.len() / positions.len();
        reduced.sort_unstable();
        let values = self.widened();
        let lines = values.permuted(self.other_axes(axes).into_iter().chain(reduced));
        // A few lines are found faster one by one, even if they are interleaved.
        if (lines.layout.as_range().is_some() || results < 8)
            && let Some(layout) =
                lines.layout.compose(&Layout::contiguous(&[results, positions.len()]))
        {
            let kind =
                if reduction == Reduction::Min { SearchKind::Least } else { SearchKind::Greatest };
            if let Some(found) = lines.with_layout(layout).arg_search(op, kind)? {
                return found.reshape(&self.shape_with_ones(|axis| axes.contains(&axis)));
            }
        }
        if self.dtype().size() == 8 {
            // A rank has no room for such a value. Both passes must see the very same ones.
            let best = self.eval()?.reduce(op, reduction, axes, self.dtype())?;
            let is_best = self.equal(best).logical_or(self.not_equal(self));
            return is_best.select(positions, u32::MAX).reduce(
                op,
                Reduction::Min,
                axes,
                DType::I64,
            );
        }
        let ranks = if reduction == Reduction::Min { values } else { values.reversed() }
            .ranks(op, positions)?;
        ranks.reduce_then(op, Reduction::Min, axes, |best| best.cast(DType::U32).cast(DType::I64))
    }
}
