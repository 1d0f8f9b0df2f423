//! Resizing, one axis at a time.

use super::{
    common::*,
    taps::{Filter, Tap},
};

pub(super) const OPERATORS: &[Operator] =
    &[operator("Resize", 1..=4, resize), operator("Upsample", 1..=2, resize)];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixel,
    TfCrop,
}

/// From a coordinate to the nearest element's, and whether the axis shrinks.
type Rounding = fn(f32, bool) -> f32;

/// Of the scale that all axes share, between those that two of them ask for.
type Choice = fn(f64, f64) -> f64;

struct Resize {
    mode: Mode,
    coordinates: Coordinates,
    rounding: Rounding,
    cubic_coefficient: f64,
    antialiases: bool,
    excludes_outside: bool,
    /// Of what lies outside a crop's image.
    fill: f64,
}

/// What happens to one axis.
#[derive(Clone, Copy)]
struct Change {
    input: usize,
    output: usize,
    scale: f64,
    /// As fractions of the input.
    crop: [f64; 2],
}

fn resize(node: &mut Attributes<'_>) -> Built {
    let resize = Resize::of(node);
    let axes = node.axes("axes");
    let policies: [(_, Option<Choice>); 3] =
        [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
    let choose_scale = node.choice("keep_aspect_ratio_policy", &policies);
    let own_scales = if node.is_before(9, 1) {
        Some(node.required("scales", Attributes::floats)?)
    } else {
        None
    };
    let scales_at = if node.is_before(11, 2) { 1 } else { 2 };

    one(move |call| {
        let mut x = call.tensor(0)?;
        let dtype = x.dtype();
        let axes = axes.clone().unwrap_or_else(|| axes_from(0, &x));
        let inputs: Vec<_> =
            axes.iter().map(|&axis| size_along(&x, axis)).collect::<Result<_>>()?;
        let mut scales =
            own_scales.clone().or(call.optional(scales_at, Call::list)?).unwrap_or_default();
        let mut sizes = call.optional(3, Call::sizes)?.unwrap_or_default();
        let is_valid = |scale: &f64| *scale > 0.0 && scale.is_finite();
        if scales.is_empty() == sizes.is_empty()
            || scales.len() + sizes.len() != axes.len()
            || !scales.iter().all(is_valid)
        {
            return Err(bad_shape(
                &x,
                format!(
                    "it needs either a positive scale or a size for each of the axes {axes:?}, and has {scales:?} and {sizes:?}"
                ),
            ));
        }
        if sizes.is_empty() {
            // In f32, where 0.7 times 10 is 7.
            sizes = inputs
                .iter()
                .zip(&scales)
                .map(|(&size, &scale)| (size as f32 * scale as f32) as usize)
                .collect();
        } else {
            scales = sizes
                .iter()
                .zip(&inputs)
                .map(|(&output, &input)| output as f64 / input as f64)
                .collect();
            if let Some(scale) =
                choose_scale.and_then(|choose| scales.iter().copied().reduce(choose))
            {
                scales.fill(scale);
                sizes = inputs.iter().map(|&size| (size as f64 * scale).round() as usize).collect();
            }
        }
        let crops = if resize.coordinates == Coordinates::TfCrop {
            call.list(1)?
        } else {
            [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat()
        };
        if crops.len() != 2 * axes.len() {
            return Err(bad_input(format!(
                "it needs a start and an end for each of the axes {axes:?}, and has {crops:?}"
            )));
        }

        for (at, &axis) in axes.iter().enumerate() {
            let change = Change {
                input: inputs[at],
                output: sizes[at],
                scale: scales[at],
                crop: [crops[at], crops[axes.len() + at]],
            };
            if change.scale != 1.0 || change.crop != [0.0, 1.0] {
                x = resize.axis(&x, axis_of(&x, axis)?, change)?;
            }
        }
        Ok(if dtype.is_float() { x } else { x.round() }.cast(dtype))
    })
}

impl Resize {
    fn of(node: &mut Attributes<'_>) -> Self {
        let modes = [
            ("nearest", Mode::Nearest),
            ("linear", Mode::Linear),
            ("bilinear", Mode::Linear),
            ("cubic", Mode::Cubic),
        ];
        let mode = node.choice("mode", &modes);
        let (coordinates, rounding) = if node.opset < 11 {
            let rounding: Rounding = |x, shrinks| if shrinks { x.ceil() } else { x.floor() };
            (Coordinates::Asymmetric, rounding)
        } else {
            let coordinates = [
                ("half_pixel", Coordinates::HalfPixel),
                ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
                ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
                ("align_corners", Coordinates::AlignCorners),
                ("asymmetric", Coordinates::Asymmetric),
                ("tf_half_pixel_for_nn", Coordinates::TfHalfPixel),
                ("tf_crop_and_resize", Coordinates::TfCrop),
            ];
            let roundings: [(_, Rounding); 4] = [
                ("round_prefer_floor", |x, _| (x - 0.5).ceil()),
                ("round_prefer_ceil", |x, _| (x + 0.5).floor()),
                ("floor", |x, _| x.floor()),
                ("ceil", |x, _| x.ceil()),
            ];
            (
                node.choice("coordinate_transformation_mode", &coordinates),
                node.choice("nearest_mode", &roundings),
            )
        };
        Self {
            mode,
            coordinates,
            rounding,
            cubic_coefficient: node.float("cubic_coeff_a", -0.75),
            antialiases: node.flag("antialias", false),
            excludes_outside: node.flag("exclude_outside", false),
            fill: node.float("extrapolation_value", 0.0),
        }
    }

    /// Where an entry of the result lies in the input.
    fn coordinate(
        &self,
        entry: usize,
        Change { input, output, scale, crop: [start, end] }: Change,
    ) -> f64 {
        let (x, last) = (entry as f64, input as f64 - 1.0);
        let half_pixel = (x + 0.5) / scale - 0.5;
        match self.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if output == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => half_pixel,
            Coordinates::HalfPixelSymmetric => {
                half_pixel + (input as f64 - output as f64 / scale) / 2.0
            }
            Coordinates::AlignCorners => x * last / (output - 1) as f64,
            Coordinates::Asymmetric => x / scale,
            Coordinates::TfHalfPixel => half_pixel + 0.5,
            Coordinates::TfCrop if output == 1 => (start + end) / 2.0 * last,
            Coordinates::TfCrop => start * last + x * (end - start) * last / (output - 1) as f64,
        }
    }

    fn taps(&self, center: f64, change: Change) -> Vec<Tap> {
        let narrowing = if self.antialiases { change.scale.min(1.0) } else { 1.0 };
        let reach = if self.mode == Mode::Cubic { 2.0 } else { 1.0 } / narrowing;
        let last = change.input as i64 - 1;
        // Further out, only the edge is read, or nothing counts.
        let center = center.clamp(-reach - 1.0, change.input as f64 + reach);
        let mut taps = Vec::new();
        for place in (center - reach).floor() as i64 + 1..=(center + reach).floor() as i64 {
            let distance = (place as f64 - center).abs() * narrowing;
            let weight = if self.mode == Mode::Cubic {
                cubic(distance, self.cubic_coefficient)
            } else {
                1.0 - distance
            };
            if !self.excludes_outside || (0..=last).contains(&place) {
                taps.push(Tap { index: place.clamp(0, last) as usize, weight });
            }
        }
        let total: f64 = taps.iter().map(|tap| tap.weight).sum();
        taps.into_iter().map(|tap| Tap { weight: tap.weight / total, ..tap }).collect()
    }

    fn axis(&self, x: &Tensor, axis: usize, change: Change) -> Result<Tensor> {
        let mut shape = x.shape().to_vec();
        shape[axis] = change.output;
        let zeros = Tensor::zeros(&shape, x.dtype(), x.device())?;
        if zeros.is_empty() {
            return Ok(zeros);
        }
        if change.input == 0 {
            return Err(bad_shape(x, format!("axis {axis} has no values to resize")));
        }
        check_size(&[change.output, 16], DType::F64, &Device::cpu())?;
        let centers: Vec<_> =
            (0..change.output).map(|entry| self.coordinate(entry, change)).collect();
        let last = change.input - 1;
        let resized = if self.mode == Mode::Nearest {
            // In f32, as the scale is, so that its rounding error does not carry a coordinate below a whole number.
            let nearest = |&center: &f64| {
                ((self.rounding)(center as f32, change.scale < 1.0) as i64).clamp(0, last as i64)
            };
            x.take(
                &Tensor::from_vec(
                    centers.iter().map(nearest).collect(),
                    &[change.output],
                    x.device(),
                )?,
                axis as isize,
            )?
        } else {
            let floats = if x.dtype().is_float() {
                widened(x)
            } else {
                x.cast(if x.dtype().size() < 4 { DType::F32 } else { DType::F64 })
            };
            Filter(centers.iter().map(|&center| self.taps(center, change)).collect())
                .apply(&floats, axis)?
        };
        if self.coordinates != Coordinates::TfCrop {
            return Ok(resized);
        }
        let is_inside = centers.iter().map(|center| (0.0..=last as f64).contains(center)).collect();
        let is_inside =
            along(&Tensor::from_vec(is_inside, &[change.output], x.device())?, axis, x.ndim())?;
        is_inside.try_select(
            &resized,
            Tensor::full(&[], self.fill as f32, x.device())?.cast(resized.dtype()),
        )
    }
}

/// Keys's kernel, at a distance of up to 2.
fn cubic(distance: f64, a: f64) -> f64 {
    match distance <= 1.0 {
        true => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
        false => a * (distance - 1.0) * (distance - 2.0) * (distance - 2.0),
    }
}
