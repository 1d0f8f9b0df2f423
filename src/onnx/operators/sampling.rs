//! Reading an image at coordinates that are computed on the device.

use super::common::*;

pub(super) const OPERATORS: &[Operator] =
    &[operator("GridSample", 2..=2, grid_sample), operator("AffineGrid", 2..=2, affine_grid)];

/// Each further axis doubles the work, or more.
const MAX_AXES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interpolation {
    Nearest,
    Linear,
    Cubic,
}

/// What lies outside the image.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outside {
    Zeros,
    Border,
    /// Its mirror images, about edges that lie so far beyond the centres of the outermost elements.
    Reflection {
        margin: f64,
    },
}

impl Outside {
    /// Moves a coordinate into the image. With zeros, it only keeps it finite.
    fn fold(self, x: &Tensor, size: usize) -> Tensor {
        let last = size as f64 - 1.0;
        match self {
            Self::Zeros => x.clamp(-3, last + 3.0),
            Self::Border => x.clamp(0, last),
            Self::Reflection { margin } if last + margin == 0.0 => x.zeros_like(),
            Self::Reflection { margin } => {
                let span = last + 2.0 * margin;
                (-((x + margin).remainder(2.0 * span) - span).abs() + (span - margin))
                    .clamp(0, last)
            }
        }
    }
}

/// One of the elements that each point is interpolated from.
struct Corner {
    position: Tensor,
    weight: Tensor,
    is_inside: Tensor,
}

impl Interpolation {
    fn corners(self, x: &Tensor, size: usize, outside: Outside) -> Result<Vec<Corner>> {
        // A cubic's taps are each folded, and its centre stays.
        let x = if self == Self::Cubic && outside != Outside::Zeros {
            x.clone()
        } else {
            outside.fold(x, size)
        }
        .eval()?;
        let (floor, part) = (x.floor(), &x - x.floor());
        let near = |distance: &Tensor| (distance * 1.25 - 2.25) * distance * distance + 1;
        let far = |distance: &Tensor| (distance - 1) * (distance - 2).square() * -0.75;
        let places = match self {
            Self::Nearest => vec![(x.round(), x.ones_like())],
            Self::Linear => vec![(floor.clone(), 1f64 - &part), (floor + 1, part)],
            Self::Cubic => vec![
                (&floor - 1, far(&(&part + 1))),
                (floor.clone(), near(&part)),
                (&floor + 1, near(&(1f64 - &part))),
                (floor + 2, far(&(2f64 - &part))),
            ],
        };
        let corner = |(place, weight): (Tensor, Tensor)| {
            let position = outside.fold(&place, size).round().cast(DType::I64);
            let clamped = position.clamp(0, size as i64 - 1);
            Corner { is_inside: clamped.equal(position), position: clamped, weight }
        };
        Ok(places.into_iter().map(corner).collect())
    }
}

/// `[batch, channels, sizes..]` at the points of each axis's `[batch, points]`, as `[batch, channels, points]`.
pub(super) fn sample(
    x: &Tensor,
    coordinates: &[Tensor],
    interpolation: Interpolation,
    outside: Outside,
) -> Result<Tensor> {
    let sizes = spatial_sizes(x)?;
    if sizes.len() != coordinates.len()
        || !(1..=MAX_AXES).contains(&sizes.len())
        || sizes.contains(&0)
    {
        return Err(bad_shape(
            x,
            format!("it needs a coordinate for each of 1 to {MAX_AXES} axes that are not empty"),
        ));
    }
    let mut corners = interpolation.corners(&coordinates[0], sizes[0], outside)?;
    for (coordinate, &size) in coordinates.iter().zip(sizes).skip(1) {
        let own = interpolation.corners(coordinate, size, outside)?;
        let combined = |outer: &Corner, inner: &Corner| Corner {
            position: &outer.position * size as i64 + &inner.position,
            weight: &outer.weight * &inner.weight,
            is_inside: &outer.is_inside & &inner.is_inside,
        };
        corners = corners
            .iter()
            .flat_map(|outer| own.iter().map(|inner| combined(outer, inner)))
            .collect();
    }
    let flat = x.flatten_axes(2, -1)?;
    let term = |corner: &Corner| {
        let values = flat.take_along_axis(&corner.position.expand_dims(1)?, 2)?;
        if interpolation == Interpolation::Nearest {
            return corner.is_inside.expand_dims(1)?.try_select(values, 0);
        }
        corner
            .is_inside
            .expand_dims(1)?
            .try_select(values, 0)?
            .try_mul(corner.weight.cast(x.dtype()).expand_dims(1)?)
    };
    corners[1..].iter().try_fold(term(&corners[0])?, |sum, corner| Ok(sum + term(corner)?))
}

/// How far beyond the outermost centres the coordinates -1 and 1 lie.
fn read_margin(node: &mut Attributes<'_>) -> f64 {
    if node.flag("align_corners", false) { 0.0 } else { 0.5 }
}

fn grid_sample(node: &mut Attributes<'_>) -> Built {
    let margin = read_margin(node);
    let modes = [
        ("linear", Interpolation::Linear),
        ("bilinear", Interpolation::Linear),
        ("nearest", Interpolation::Nearest),
        ("cubic", Interpolation::Cubic),
        ("bicubic", Interpolation::Cubic),
    ];
    let interpolation = node.choice("mode", &modes);
    let outsides = [
        ("zeros", Outside::Zeros),
        ("border", Outside::Border),
        ("reflection", Outside::Reflection { margin }),
    ];
    let outside = node.choice("padding_mode", &outsides);
    one(move |call| {
        let (x, grid) = (call.tensor(0)?, widened(&call.floats(1)?));
        let sizes = spatial_sizes(&x)?;
        if grid.ndim() != x.ndim()
            || grid.shape()[0] != x.shape()[0]
            || size_along(&grid, -1)? != sizes.len()
        {
            return Err(Error::shapes(
                "bad input",
                x.shape(),
                grid.shape(),
                "the grid must be [batch, sizes.., coordinates]",
            ));
        }
        let points = grid.flatten_axes(1, -2)?;
        // The grid has the last axis's coordinate first.
        let coordinate = |(axis, &size): (usize, &usize)| {
            let half_span = (size as f64 - 1.0) / 2.0 + margin;
            Ok((points.index_axis(2, -1 - axis as isize)? + 1) * half_span - margin)
        };
        let coordinates: Vec<_> =
            sizes.iter().enumerate().map(coordinate).collect::<Result<_>>()?;
        let is_exact = x.dtype().is_float() || interpolation == Interpolation::Nearest;
        let values = sample(
            &if is_exact { widened(&x) } else { x.cast(DType::F64) },
            &coordinates,
            interpolation,
            outside,
        )?;
        values
            .cast(x.dtype())
            .reshape(&[&x.shape()[..2], &grid.shape()[1..grid.ndim() - 1]].concat())
    })
}

fn affine_grid(node: &mut Attributes<'_>) -> Built {
    let margin = read_margin(node);
    one(move |call| {
        let (transforms, shape) = (call.floats(0)?, call.sizes(1)?);
        let ([batch, _, sizes @ ..], wide) = (&shape[..], widened(&transforms)) else {
            return Err(bad_input(format!(
                "the size {shape:?} must be [batch, channels, sizes..]"
            )));
        };
        check_shape(&transforms, "the transforms", &[*batch, sizes.len(), sizes.len() + 1])?;
        let mut points = vec![Tensor::ones(sizes, wide.dtype(), wide.device())?];
        for (axis, &size) in sizes.iter().enumerate() {
            let span = size as f64 - 1.0 + 2.0 * margin;
            let step = if span == 0.0 { 0.0 } else { 2.0 / span };
            let places = (counter(size, wide.device())?.cast(wide.dtype()) + margin) * step - 1;
            points.insert(0, along(&places, axis, sizes.len())?.broadcast_to(sizes)?);
        }
        let points = Tensor::stack(&points, -1)?.reshape(&[product(sizes), sizes.len() + 1])?;
        points
            .matmul(&wide.t())?
            .cast(transforms.dtype())
            .reshape(&[&[*batch], sizes, &[sizes.len()]].concat())
    })
}
