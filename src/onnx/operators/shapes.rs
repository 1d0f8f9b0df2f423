//! Shapes, and the same values in another arrangement.

use super::common::*;

pub(super) const OPERATORS: &[Operator] = &[
    operator("Identity", 1..=1, |_| values(|call| call.values_from(0))),
    operator("Shape", 1..=1, shape),
    operator("Size", 1..=1, |_| {
        values(|call| on_host(call, vec![call.peek(0)?.len() as i64], &[]))
    }),
    operator("Reshape", 2..=2, reshape),
    operator("Flatten", 1..=1, flatten),
    operator("Squeeze", 1..=2, squeeze),
    operator("Unsqueeze", 1..=2, unsqueeze),
    operator("Transpose", 1..=1, transpose),
    operator("Expand", 2..=2, |_| one(expand)),
    operator("Tile", 2..=2, |_| one(tile)),
    operator("DepthToSpace", 1..=1, depth_to_space),
    operator("SpaceToDepth", 1..=1, space_to_depth),
];

fn on_host(call: &Call<'_, '_>, sizes: Vec<i64>, shape: &[usize]) -> Result<Vec<Value>> {
    Ok(vec![Value::host(Tensor::from_vec(sizes, shape, call.host())?)])
}

fn shape(node: &mut Attributes<'_>) -> Built {
    let bounds = [node.int("start").unwrap_or(0), node.int("end").unwrap_or(i64::MAX)];
    values(move |call| {
        let shape = call.peek(0)?.shape();
        let rank = shape.len() as i64;
        let [start, end] = bounds
            .map(|bound| if bound < 0 { bound + rank } else { bound }.clamp(0, rank) as usize);
        let sizes = &shape[start..end.max(start)];
        on_host(call, sizes.iter().map(|&size| size as i64).collect(), &[sizes.len()])
    })
}

fn reshape(node: &mut Attributes<'_>) -> Built {
    let zero_copies = !node.flag("allowzero", false);
    one(move |call| {
        let x = call.tensor(0)?;
        let size = |(axis, size): (usize, i64)| match x.shape().get(axis) {
            Some(&own) if size == 0 && zero_copies => own as isize,
            _ => as_axis(size),
        };
        x.reshape_signed(&call.list(1)?.into_iter().enumerate().map(size).collect::<Vec<_>>())
    })
}

fn flatten(node: &mut Attributes<'_>) -> Built {
    let axis = node.axis("axis").unwrap_or(1);
    unary(move |x| {
        let cut = if axis == x.ndim() as isize { x.ndim() } else { axis_of(x, axis)? };
        let (rows, columns) = x.shape().split_at(cut);
        x.reshape(&[product(rows), product(columns)])
    })
}

fn squeeze(node: &mut Attributes<'_>) -> Built {
    let axes = Ints::new(node, "axes", 1, 13);
    one(move |call| {
        let x = call.tensor(0)?;
        let mut axes: Vec<_> = match axes.axes(call)?.filter(|axes| !axes.is_empty()) {
            Some(axes) => axes.into_iter().map(|axis| axis_of(&x, axis)).collect::<Result<_>>()?,
            None => (0..x.ndim()).filter(|&axis| x.shape()[axis] == 1).collect(),
        };
        axes.sort_unstable();
        axes.dedup();
        axes.into_iter().rev().try_fold(x, |x, axis| x.squeeze(axis as isize))
    })
}

fn unsqueeze(node: &mut Attributes<'_>) -> Built {
    let axes = Ints::new(node, "axes", 1, 13);
    one(move |call| {
        let (x, axes) = (call.tensor(0)?, axes.required(call, "axes")?);
        let rank = x.ndim() + axes.len();
        let mut axes: Vec<_> =
            axes.into_iter().map(|axis| axis_among(as_axis(axis), rank)).collect::<Result<_>>()?;
        axes.sort_unstable();
        axes.into_iter().try_fold(x, |x, axis| x.expand_dims(axis as isize))
    })
}

fn transpose(node: &mut Attributes<'_>) -> Built {
    let order = node.axes("perm");
    unary(move |x| match &order {
        Some(order) => x.permute(order),
        None => x.permute(&(0..x.ndim() as isize).rev().collect::<Vec<_>>()),
    })
}

fn expand(call: &Call<'_, '_>) -> Result<Tensor> {
    let x = call.tensor(0)?;
    x.broadcast_to(&Tensor::broadcast_shapes(&[x.shape(), &call.sizes(1)?])?)
}

fn tile(call: &Call<'_, '_>) -> Result<Tensor> {
    let x = call.tensor(0)?;
    check_shape(call.peek(1)?, "the counts", &[x.ndim()])?;
    x.tile(&call.sizes(1)?)
}

/// The side of a block, and whether its place comes before the channel along the depth.
fn blocks(node: &mut Attributes<'_>) -> Option<(usize, bool)> {
    let is_block_first = node.choice("mode", &[("DCR", true), ("CRD", false)]);
    Some((node.required("blocksize", Attributes::count)?, is_block_first))
}

fn depth_to_space(node: &mut Attributes<'_>) -> Built {
    let (side, is_block_first) = blocks(node)?;
    unary(move |x| {
        let [batch, depth, height, width] = sizes_of(x)?;
        let channels = depth / side / side;
        let spread = match is_block_first {
            true => x
                .reshape(&[batch, side, side, channels, height, width])?
                .permute(&[0, 3, 4, 1, 5, 2]),
            false => x
                .reshape(&[batch, channels, side, side, height, width])?
                .permute(&[0, 1, 4, 2, 5, 3]),
        };
        spread?.flatten_axes(4, 5)?.flatten_axes(2, 3)
    })
}

fn space_to_depth(node: &mut Attributes<'_>) -> Built {
    let (side, is_block_first) = blocks(node)?;
    unary(move |x| {
        let [batch, channels, height, width] = sizes_of(x)?;
        let blocks = x.reshape(&[batch, channels, height / side, side, width / side, side])?;
        let order = if is_block_first { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
        blocks.permute(&order)?.flatten_axes(1, 3)
    })
}
