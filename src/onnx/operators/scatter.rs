//! Writing values at indices.

use super::{
    common::*,
    gather::{elements, flat_positions},
};

pub(super) const OPERATORS: &[Operator] = &[
    operator("Scatter", 3..=3, scatter_elements),
    operator("ScatterElements", 3..=3, scatter_elements),
    operator("ScatterND", 3..=3, scatter_nd),
    operator("TensorScatter", 2..=3, tensor_scatter),
];

#[derive(Clone, Copy)]
enum Reduction {
    None,
    Add,
    Mean,
    Other(fn(&Tensor, &Tensor) -> Result<Tensor>),
}

impl Reduction {
    fn of(node: &mut Attributes<'_>) -> Self {
        let choices = [
            ("none", Self::None),
            ("add", Self::Add),
            ("mean", Self::Mean),
            (
                "mul",
                Self::Other(
                    |a, b| if a.dtype() == DType::Bool { a.try_minimum(b) } else { a.try_mul(b) },
                ),
            ),
            ("max", Self::Other(|a, b| a.try_maximum(b))),
            ("min", Self::Other(|a, b| a.try_minimum(b))),
        ];
        node.choice("reduction", &choices)
    }

    /// Each row of `updates` goes to the row that a vector of positions names.
    fn scatter(self, mut rows: Tensor, positions: &Tensor, updates: &Tensor) -> Result<Tensor> {
        let dtype = rows.dtype();
        match self {
            Self::None => rows.put_along_axis(&positions.expand_dims(1)?, updates, 0)?,
            Self::Add if dtype == DType::Bool => {
                return Self::Other(|a, b| a.try_maximum(b)).scatter(rows, positions, updates);
            }
            Self::Add => rows.index_add(positions, updates, 0)?,
            Self::Mean => return mean(&rows, positions, updates),
            Self::Other(combine) => {
                let positions = counter(rows.shape()[0], rows.device())?.take(positions, 0)?;
                let order = positions.argsort(0)?;
                let positions = positions.take(&order, 0)?.expand_dims(1)?;
                let running = scan_runs(&positions, updates.take(&order, 0)?, combine)?;
                // The last of each run has its total, and wins.
                let totals = combine(&rows.take_along_axis(&positions, 0)?, &running)?;
                rows.put_along_axis(&positions, &totals, 0)?;
            }
        }
        Ok(rows)
    }
}

/// Combines each row with the earlier ones of the same key, which are its neighbours, by doubling the distance.
fn scan_runs(
    keys: &Tensor,
    mut rows: Tensor,
    combine: fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let count = keys.len();
    for distance in (0..usize::BITS).map(|bit| 1 << bit).take_while(|&distance| distance < count) {
        let (earlier, later) = (rows.slice(0, ..count - distance)?, rows.slice(0, distance..)?);
        let is_same_run = keys.slice(0, ..count - distance)?.equal(keys.slice(0, distance..)?);
        let combined = is_same_run.select(combine(&earlier, &later)?, &later);
        rows = Tensor::concatenate(&[rows.slice(0, ..distance)?, combined], 0)?;
    }
    Ok(rows)
}

fn mean(rows: &Tensor, positions: &Tensor, updates: &Tensor) -> Result<Tensor> {
    let wide = if rows.dtype().is_float() { widened(rows).dtype() } else { DType::I64 };
    let mut counts = Tensor::ones(&[rows.shape()[0], 1], wide, rows.device())?;
    counts.index_add(positions, &Tensor::ones(&[], wide, rows.device())?, 0)?;
    let sums = Reduction::Add.scatter(rows.cast(wide), positions, &updates.cast(wide))?;
    Ok(if wide.is_float() { sums / counts } else { sums.floor_divide(counts) }.cast(rows.dtype()))
}

fn scatter_elements(node: &mut Attributes<'_>) -> Built {
    let (axis, reduction) = (node.axis("axis").unwrap_or(0), Reduction::of(node));
    one(move |call| {
        let (x, indices, updates) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
        check_shape(&updates, "the updates", indices.shape())?;
        let positions =
            elements(&counter(x.len(), x.device())?.reshape(x.shape())?, &indices, axis)?;
        let column = |x: &Tensor| x.reshape(&[x.len(), 1]);
        reduction
            .scatter(column(&x)?, &positions.flatten()?, &column(&updates)?)?
            .reshape(x.shape())
    })
}

fn scatter_nd(node: &mut Attributes<'_>) -> Built {
    let reduction = Reduction::of(node);
    one(move |call| {
        let (x, updates) = (call.tensor(0)?, call.tensor(2)?);
        let (positions, end) = flat_positions(&x, 0, &call.indices(1)?)?;
        let (outer, inner) = x.shape().split_at(end);
        check_shape(&updates, "the updates", &[positions.shape(), inner].concat())?;
        let rows = x.reshape(&[product(outer), product(inner)])?;
        let updates = updates.reshape(&[positions.len(), product(inner)])?;
        reduction.scatter(rows, &positions.flatten()?, &updates)?.reshape(x.shape())
    })
}

fn tensor_scatter(node: &mut Attributes<'_>) -> Built {
    let axis = node.axis("axis").unwrap_or(-2);
    let is_circular = node.choice("mode", &[("linear", false), ("circular", true)]);
    one(move |call| {
        let (mut cache, update) = (call.tensor(0)?, call.tensor(1)?);
        let (own, rank) = (axis_of(&cache, axis)?, cache.ndim());
        let mut places = along(&counter(size_along(&update, axis)?, cache.device())?, own, rank)?;
        if let Some(starts) = call.optional(2, Call::indices)? {
            places = places.try_add(along(&starts, 0, rank)?)?;
        }
        if is_circular {
            places = places.remainder(cache.shape()[own] as i64);
        }
        cache.put_along_axis(&places, &update, axis)?;
        Ok(cache)
    })
}
