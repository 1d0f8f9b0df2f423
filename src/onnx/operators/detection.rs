//! Operators on boxes. The host reads those, so each waits for the device.

use super::{
    common::*,
    taps::{Filter, Tap},
};

pub(super) const OPERATORS: &[Operator] = &[
    operator("NonMaxSuppression", 2..=5, non_max_suppression),
    operator("RoiAlign", 3..=3, roi_align),
    operator("MaxRoiPool", 2..=2, max_roi_pool),
];

/// The most samples along a side of one bin.
const MAX_SAMPLES: usize = 1 << 12;

#[derive(Clone, Copy)]
struct Rectangle {
    low: [f32; 2],
    high: [f32; 2],
}

impl Rectangle {
    fn new([a, b, c, d]: [f32; 4], is_centered: bool) -> Self {
        match is_centered {
            true => Self { low: [a - c / 2.0, b - d / 2.0], high: [a + c / 2.0, b + d / 2.0] },
            false => Self { low: [a.min(c), b.min(d)], high: [a.max(c), b.max(d)] },
        }
    }

    fn area(self) -> f32 {
        (self.high[0] - self.low[0]).max(0.0) * (self.high[1] - self.low[1]).max(0.0)
    }

    /// The intersection over the union.
    fn overlap(self, other: Self) -> f32 {
        let low = [0, 1].map(|axis| self.low[axis].max(other.low[axis]));
        let high = [0, 1].map(|axis| self.high[axis].min(other.high[axis]));
        let shared = Self { low, high }.area();
        if shared > 0.0 { shared / (self.area() + other.area() - shared) } else { 0.0 }
    }
}

/// Each choice depends on the last, so the host makes them.
fn non_max_suppression(node: &mut Attributes<'_>) -> Built {
    let is_centered = node.flag("center_point_box", false);
    one(move |call| {
        let [batch, classes, count] = sizes_of(call.peek(1)?)?;
        check_shape(call.peek(0)?, "the boxes", &[batch, count, 4])?;
        let most: i64 = call.optional(2, Call::scalar)?.unwrap_or(0);
        let max_overlap: f32 = call.optional(3, Call::scalar)?.unwrap_or(0.0);
        let least_score: Option<f32> = call.optional(4, Call::scalar)?;
        let (corners, scores) = (call.list::<f32>(0)?, call.list::<f32>(1)?);
        let boxes: Vec<_> =
            corners.as_chunks().0.iter().map(|&own| Rectangle::new(own, is_centered)).collect();
        log::debug!(target: "anygpu", "NonMaxSuppression of {count} boxes on the host");

        let mut chosen = Vec::new();
        for (row, scores) in scores.chunks(count.max(1)).enumerate() {
            let (image, class) = (row / classes, row % classes);
            let boxes = &boxes[image * count..][..count];
            let mut order: Vec<_> = (0..count)
                .filter(|&index| least_score.is_none_or(|least| scores[index] > least))
                .collect();
            order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            let mut kept = Vec::<Rectangle>::new();
            for index in order {
                if kept.len() as i64 >= most {
                    break;
                }
                if kept.iter().all(|other| other.overlap(boxes[index]) <= max_overlap) {
                    kept.push(boxes[index]);
                    chosen.extend([image, class, index].map(|number| number as i64));
                }
            }
        }
        Tensor::from_slice(&chosen, &[chosen.len() / 3, 3], call.device())
    })
}

/// Stacks what `pool` makes of each region, from its image as `[channels, height, width]`.
fn pool_regions<R>(
    x: &Tensor,
    bins: [usize; 2],
    regions: impl ExactSizeIterator<Item = (usize, R)>,
    pool: impl Fn(Tensor, R) -> Result<Tensor>,
) -> Result<Tensor> {
    let [_, channels, _, _] = sizes_of(x)?;
    let mut result =
        Tensor::zeros(&[regions.len(), channels, bins[0], bins[1]], x.dtype(), x.device())?;
    if result.is_empty() {
        return Ok(result);
    }
    for (number, (image, region)) in regions.enumerate() {
        let image = widened(&x.at(&[image.try_into().unwrap_or(isize::MAX)])?);
        result.assign(&[number, 0, 0, 0], &pool(image, region)?.cast(x.dtype()))?;
    }
    Ok(result)
}

fn roi_align(node: &mut Attributes<'_>) -> Built {
    let bins = ["output_height", "output_width"].map(|name| node.count(name).unwrap_or(1));
    let (scale, samples) =
        (node.float("spatial_scale", 1.0) as f32, node.int("sampling_ratio").unwrap_or(0));
    let takes_max = node.choice("mode", &[("avg", false), ("max", true)]);
    let is_aligned = node.opset >= 16
        && node.choice(
            "coordinate_transformation_mode",
            &[("half_pixel", true), ("output_half_pixel", false)],
        );

    let filter = move |ends: [f32; 2], bins: usize, size: usize| {
        let [start, end] = ends.map(|end| end * scale - if is_aligned { 0.5 } else { 0.0 });
        let width = if is_aligned { end - start } else { (end - start).max(1.0) } / bins as f32;
        let count = if samples > 0 { samples as usize } else { width.ceil() as usize };
        if count > MAX_SAMPLES || size == 0 {
            return Err(bad_input(format!(
                "a bin has {count} samples along an axis of {size}, and may have {MAX_SAMPLES}"
            )));
        }
        let share = if takes_max { 1.0 } else { 1.0 / count as f64 };
        let taps = |bin: usize| {
            let places = (0..count).map(|sample| {
                start + bin as f32 * width + (sample as f32 + 0.5) * width / count as f32
            });
            places.flat_map(|place| neighbours(place, size, share)).collect()
        };
        Ok(Filter((0..bins).map(taps).collect()))
    };
    one(move |call| {
        let (x, images, corners) = (call.floats(0)?, call.sizes(2)?, call.list::<f32>(1)?);
        check_shape(call.peek(1)?, "the regions", &[images.len(), 4])?;
        pool_regions(
            &x,
            bins,
            images.into_iter().zip(corners.as_chunks().0),
            |mut image, &[left, top, right, bottom]| {
                for (axis, ends) in [(1, [top, bottom]), (2, [left, right])] {
                    let terms =
                        filter(ends, bins[axis - 1], image.shape()[axis])?.terms(&image, axis)?;
                    let taps = [axis as isize + 1];
                    image = if takes_max { terms.max(&taps)? } else { terms.sum(&taps)? };
                }
                Ok(image)
            },
        )
    })
}

/// A place more than one element outside has no weight.
fn neighbours(place: f32, size: usize, share: f64) -> [Tap; 2] {
    let share = if (-1.0..=size as f32).contains(&place) { share } else { 0.0 };
    let place = f64::from(place).max(0.0).min(size as f64 - 1.0);
    let (index, part) = (place as usize, place.fract());
    [
        Tap { index, weight: (1.0 - part) * share },
        Tap { index: (index + 1).min(size - 1), weight: part * share },
    ]
}

fn max_roi_pool(node: &mut Attributes<'_>) -> Built {
    let scale = node.float("spatial_scale", 1.0) as f32;
    let Ok(bins) = <[usize; 2]>::try_from(node.required("pooled_shape", Attributes::counts)?)
    else {
        return node.refuse("with other than two sizes in `pooled_shape`");
    };
    one(move |call| {
        let (x, regions) = (call.floats(0)?, call.list::<f32>(1)?);
        check_shape(call.peek(1)?, "the regions", &[regions.len() / 5, 5])?;
        let regions = regions.as_chunks::<5>().0.iter().map(|region| (region[0] as usize, region));
        pool_regions(&x, bins, regions, |mut image, &[_, left, top, right, bottom]| {
            for (axis, ends) in [(1, [top, bottom]), (2, [left, right])] {
                let [start, end] = ends.map(|end| (end * scale).round());
                let (count, size) = (bins[axis as usize - 1], size_along(&image, axis)?);
                let width = (end - start + 1.0).max(1.0) / count as f32;
                let greatest = |bin: usize| {
                    let edges = [(bin as f32 * width).floor(), ((bin + 1) as f32 * width).ceil()];
                    let [first, end] = edges.map(|edge| ((edge + start) as usize).min(size));
                    let part = image.slice(axis, first..end.max(first))?;
                    if part.is_empty() { part.sum(&[axis]) } else { part.max(&[axis]) }
                };
                image =
                    Tensor::stack(&(0..count).map(greatest).collect::<Result<Vec<_>>>()?, axis)?;
            }
            Ok(image)
        })
    })
}
