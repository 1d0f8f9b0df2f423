//! Picking values by indices and by masks.

use std::collections::BTreeMap;

use super::common::*;

pub(super) const OPERATORS: &[Operator] = &[
    operator("Gather", 2..=2, gather),
    operator("GatherElements", 2..=2, gather_elements),
    operator("GatherND", 2..=2, gather_nd),
    operator("Compress", 2..=2, compress),
    operator("NonZero", 1..=1, |_| unary(nonzero)),
    operator("ReverseSequence", 2..=2, reverse_sequence),
    operator("TopK", 1..=2, top_k).outputs(2),
    operator("Unique", 1..=1, unique).outputs(4),
];

fn gather(node: &mut Attributes<'_>) -> Built {
    let axis = node.axis("axis").unwrap_or(0);
    one(move |call| {
        let (x, indices) = (call.tensor(0)?, call.peek(1)?);
        // That is a view, and takes no kernel.
        if indices.ndim() == 0
            && indices.dtype().is_integer()
            && let Some(index) = call.known(1)
        {
            return x.index_axis(axis, index as isize);
        }
        x.take(&call.tensor(1)?, axis)
    })
}

/// As `take_along_axis`, but the indices may be shorter on the other axes.
pub(super) fn elements(x: &Tensor, indices: &Tensor, axis: isize) -> Result<Tensor> {
    let own = axis_of(x, axis)?;
    let mut others = indices.shape().iter().enumerate().filter(|&(other, _)| other != own);
    let part = others.try_fold(x.clone(), |x, (other, &size)| x.slice(other as isize, ..size))?;
    part.take_along_axis(indices, axis)
}

fn gather_elements(node: &mut Attributes<'_>) -> Built {
    let axis = node.axis("axis").unwrap_or(0);
    binary(move |x, indices| elements(x, indices, axis))
}

/// The row-major position of each tuple along the last axis, among the axes of `x` from `first` on. An index out
/// of range is an error, as in `take`.
pub(super) fn flat_positions(x: &Tensor, first: usize, tuples: &Tensor) -> Result<(Tensor, usize)> {
    let len = size_along(tuples, -1)?;
    let sizes = x.shape().get(first..first + len);
    let sizes = sizes
        .ok_or_else(|| bad_shape(x, format!("it has too few axes for tuples of {len} indices")))?;
    let mut positions =
        Tensor::zeros(&tuples.shape()[..tuples.ndim() - 1], DType::I64, x.device())?;
    for (at, &size) in sizes.iter().enumerate() {
        let indices = tuples.index_axis(-1, at as isize)?;
        positions = match len {
            1 => indices.cast(DType::I64),
            _ => positions * size as i64 + counter(size, x.device())?.take(&indices, 0)?,
        };
    }
    Ok((positions, first + len))
}

fn gather_nd(node: &mut Attributes<'_>) -> Built {
    let batch_axes = node.size("batch_dims").unwrap_or(0);
    one(move |call| {
        let x = call.tensor(0)?;
        let (positions, end) = flat_positions(&x, batch_axes, &call.indices(1)?)?;
        let (batch, inner) = (&x.shape()[..batch_axes], &x.shape()[end..]);
        let Some(each) = positions.shape().strip_prefix(batch) else {
            return Err(bad_shape(
                call.peek(1)?,
                format!("the indices must start with the batch {batch:?}"),
            ));
        };
        let rows =
            x.reshape(&[product(batch), product(&x.shape()[batch_axes..end]), product(inner)])?;
        let picked =
            rows.take_along_axis(&positions.reshape(&[product(batch), product(each), 1])?, 1)?;
        picked.reshape(&[positions.shape(), inner].concat())
    })
}

fn compress(node: &mut Attributes<'_>) -> Built {
    let axis = node.axis("axis");
    binary(move |x, mask| match axis {
        Some(axis) => x.take(&mask.flatnonzero()?, axis),
        None => x.flatten()?.take(&mask.flatnonzero()?, 0),
    })
}

fn nonzero(x: &Tensor) -> Result<Tensor> {
    if x.ndim() == 0 {
        return Tensor::zeros(&[0, x.flatnonzero()?.len()], DType::I64, x.device());
    }
    Tensor::stack(&x.nonzero()?, 0)
}

/// Of `[time, batch, ..]`, with the first steps of each sequence backwards.
pub(super) fn reversed_sequences(x: &Tensor, lengths: &Tensor) -> Result<Tensor> {
    check_shape(lengths, "the lengths", &[size_along(x, 1)?])?;
    let steps = along(&counter(x.shape()[0], x.device())?, 0, x.ndim())?;
    let lengths = along(lengths, 1, x.ndim())?;
    x.take_along_axis(&steps.less(&lengths).select(lengths - 1 - &steps, &steps), 0)
}

fn reverse_sequence(node: &mut Attributes<'_>) -> Built {
    let time_axis =
        match (node.axis("time_axis").unwrap_or(0), node.axis("batch_axis").unwrap_or(1)) {
            (time_axis, batch_axis) if matches!([time_axis, batch_axis], [0, 1] | [1, 0]) => {
                time_axis
            }
            _ => return node.refuse("with axes other than 0 and 1"),
        };
    one(move |call| {
        reversed_sequences(&call.tensor(0)?.swapaxes(0, time_axis)?, &call.indices(1)?)?
            .swapaxes(0, time_axis)
    })
}

fn top_k(node: &mut Attributes<'_>) -> Built {
    let (axis, is_largest) = (node.axis("axis").unwrap_or(-1), node.flag("largest", true));
    // Any order will do for `sorted` = 0.
    node.accept("sorted");
    let count =
        if node.is_before(10, 1) { Some(node.required("k", Attributes::size)?) } else { None };
    many(move |call| {
        let (x, count) = (call.tensor(0)?, count.map_or_else(|| call.size(1), Ok)?);
        if is_largest {
            return x.top_k(count, axis).map(|(values, indices)| vec![values, indices]);
        }
        let indices = x.argsort(axis)?.slice(axis, ..count)?;
        Ok(vec![x.take_along_axis(&indices, axis)?, indices])
    })
}

/// The device ranks the values, and the host groups the entries by those ranks.
fn unique(node: &mut Attributes<'_>) -> Built {
    let (axis, is_sorted) = (node.axis("axis"), node.flag("sorted", true));
    many(move |call| {
        let x = call.tensor(0)?;
        let (x, axis) = match axis {
            Some(axis) => (x, axis),
            None => (x.flatten()?, 0),
        };
        let count = size_along(&x, axis)?;
        check_size(&[count], DType::I64, call.host())?;
        let ranks: Vec<i64> =
            x.moveaxis(&[axis], &[0])?.detach().unique_all()?.inverse_indices.to_vec()?;
        let width = ranks.len() / count.max(1);
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for entry in 0..count {
            groups.entry(&ranks[entry * width..][..width]).or_default().push(entry);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        if !is_sorted {
            groups.sort_unstable_by_key(|entries| entries[0]);
        }
        let mut inverse = vec![0; count];
        for (number, entries) in (0..).zip(&groups) {
            for &entry in entries {
                inverse[entry] = number;
            }
        }
        let vector = |values: Vec<i64>| Tensor::from_slice(&values, &[values.len()], x.device());
        let firsts = vector(groups.iter().map(|entries| entries[0] as i64).collect())?;
        let counts = vector(groups.iter().map(|entries| entries.len() as i64).collect())?;
        Ok(vec![x.take(&firsts, axis)?, firsts, vector(inverse)?, counts])
    })
}
