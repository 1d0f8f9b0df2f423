//! Reductions and running totals.

use super::{arithmetic::divide, common::*};

pub(super) const OPERATORS: &[Operator] = &[
    operator("ReduceSum", 1..=2, |node| reduce(node, 13, Tensor::sum_keepdims)),
    operator("ReduceProd", 1..=2, |node| reduce(node, 18, Tensor::prod_keepdims)),
    operator("ReduceMean", 1..=2, |node| reduce(node, 18, mean)),
    operator("ReduceMax", 1..=2, |node| reduce(node, 18, max)),
    operator("ReduceMin", 1..=2, |node| reduce(node, 18, min)),
    operator("ReduceL1", 1..=2, |node| reduce(node, 18, |x, axes| x.try_abs()?.sum_keepdims(axes))),
    operator("ReduceL2", 1..=2, |node| {
        reduce(node, 18, |x, axes| as_floats(x).norm_keepdims(axes))
    }),
    operator("ReduceSumSquare", 1..=2, |node| {
        reduce(node, 18, |x, axes| widened(x).try_square()?.sum_keepdims(axes))
    }),
    operator("ReduceLogSum", 1..=2, |node| {
        reduce(node, 18, |x, axes| Ok(as_floats(x).sum_keepdims(axes)?.log()))
    }),
    operator("ReduceLogSumExp", 1..=2, |node| reduce(node, 18, log_sum_exp)),
    operator("ArgMax", 1..=1, |node| position(node, Tensor::argmax_keepdims)),
    operator("ArgMin", 1..=1, |node| position(node, Tensor::argmin_keepdims)),
    operator("CumSum", 2..=2, |node| running(node, Tensor::cumsum, 0)),
    operator("CumProd", 2..=2, |node| running(node, Tensor::cumprod, 1)),
    operator("LogCumSumExp", 1..=1, log_cumulative_sum_exp),
];

/// It keeps the axes.
type Reduction = fn(&Tensor, &[isize]) -> Result<Tensor>;

fn reduce(node: &mut Attributes<'_>, axes_are_input_since: i64, reduction: Reduction) -> Built {
    let axes = Ints::new(node, "axes", 1, axes_are_input_since);
    let (keeps_axes, takes_no_axes) =
        (node.flag("keepdims", true), node.flag("noop_with_empty_axes", false));
    one(move |call| {
        let (x, axes) = (call.tensor(0)?, axes.axes(call)?.unwrap_or_default());
        let axes = if axes.is_empty() && !takes_no_axes { axes_from(0, &x) } else { axes };
        let mut axes: Vec<_> =
            axes.into_iter().map(|axis| Ok(axis_of(&x, axis)? as isize)).collect::<Result<_>>()?;
        axes.sort_unstable();
        axes.dedup();
        let reduced = reduction(&x, &axes)?.cast(x.dtype());
        if keeps_axes {
            return Ok(reduced);
        }
        axes.into_iter().rev().try_fold(reduced, |x, axis| x.squeeze(axis))
    })
}

fn as_floats(x: &Tensor) -> Tensor {
    if x.dtype().is_float() { widened(x) } else { x.cast(DType::F64) }
}

fn mean(x: &Tensor, axes: &[isize]) -> Result<Tensor> {
    if x.dtype().is_float() {
        return x.mean_keepdims(axes);
    }
    let sums = x.sum_keepdims(axes)?;
    divide(&sums, &sums.full_like((x.len() / sums.len().max(1)) as i64)?)
}

/// What an extreme of no values is. A cast saturates an infinity to an integer's bound.
fn of_nothing(x: &Tensor, axes: &[isize], infinity: f32) -> Result<Tensor> {
    let value = if x.dtype() == DType::Bool { infinity.max(0.0) } else { infinity };
    Tensor::full(x.sum_keepdims(axes)?.shape(), value, x.device())
}

fn max(x: &Tensor, axes: &[isize]) -> Result<Tensor> {
    if x.is_empty() { of_nothing(x, axes, f32::NEG_INFINITY) } else { x.max_keepdims(axes) }
}

fn min(x: &Tensor, axes: &[isize]) -> Result<Tensor> {
    if x.is_empty() { of_nothing(x, axes, f32::INFINITY) } else { x.min_keepdims(axes) }
}

fn log_sum_exp(x: &Tensor, axes: &[isize]) -> Result<Tensor> {
    if x.is_empty() { max(x, axes) } else { as_floats(x).logsumexp_keepdims(axes) }
}

fn position(node: &mut Attributes<'_>, first_of: Reduction) -> Built {
    let axis = node.axis("axis").unwrap_or(0);
    let (keeps_axis, takes_last) =
        (node.flag("keepdims", true), node.flag("select_last_index", false));
    unary(move |x| {
        let found = match takes_last {
            true => -first_of(&x.flip(&[axis])?, &[axis])? + (size_along(x, axis)? as i64 - 1),
            false => first_of(x, &[axis])?,
        };
        if keeps_axis { Ok(found) } else { found.squeeze(axis) }
    })
}

/// Moves the entries of an axis on, and fills the first ones.
fn delayed(x: &Tensor, axis: isize, distance: usize, fill: f64) -> Result<Tensor> {
    let (own, size) = (axis_of(x, axis)?, size_along(x, axis)?);
    let mut widths = vec![(0, 0); x.ndim()];
    widths[own].0 = distance.min(size);
    x.slice(axis, ..size.saturating_sub(distance))?.pad(&widths, fill)
}

fn running(
    node: &mut Attributes<'_>,
    scan: fn(&Tensor, isize) -> Result<Tensor>,
    identity: u8,
) -> Built {
    let (is_exclusive, is_reversed) = (node.flag("exclusive", false), node.flag("reverse", false));
    one(move |call| {
        let (x, axis) = (call.tensor(0)?, as_axis(call.scalar(1)?));
        let in_order = |x: Tensor| if is_reversed { x.flip(&[axis]) } else { Ok(x) };
        let mut terms = in_order(x.clone())?;
        if is_exclusive {
            terms = delayed(&terms, axis, 1, identity.into())?;
        }
        in_order(scan(&terms, axis)?.cast(x.dtype()))
    })
}

fn log_cumulative_sum_exp(node: &mut Attributes<'_>) -> Built {
    let axis = node.axis("axis").unwrap_or(0);
    one(move |call| {
        let x = call.floats(0)?;
        let (mut totals, mut distance) = (widened(&x), 1);
        while distance < size_along(&x, axis)? {
            totals = totals.logaddexp(delayed(&totals, axis, distance, f64::NEG_INFINITY)?);
            distance *= 2;
        }
        Ok(totals.cast(x.dtype()))
    })
}
