//! Convolutions.

use super::{
    common::*,
    sampling::{Interpolation, Outside, sample},
    slicing::cropped,
    window::{AutoPad, Slide, Unfolding, Window, among_axes, each, options},
};

pub(super) const OPERATORS: &[Operator] = &[
    operator("Conv", 2..=3, conv),
    operator("ConvTranspose", 2..=3, conv_transpose),
    operator("DeformConv", 3..=5, deformable_conv),
    operator("CausalConvWithState", 2..=4, causal_conv).outputs(2),
    operator("Col2Im", 3..=3, columns_to_image),
];

pub(super) fn with_bias(y: Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    let Some(bias) = bias else { return Ok(y) };
    check_shape(&bias, "the bias", &[y.shape()[1]])?;
    y.try_add(along(&bias, 1, y.ndim())?)
}

fn conv(node: &mut Attributes<'_>) -> Built {
    let (window, groups) = (Window::of(node), node.count("group").unwrap_or(1));
    one(move |call| {
        let (x, weight) = (call.tensor(0)?, call.tensor(1)?);
        let slides = window.slides(spatial_sizes(&x)?, spatial_sizes(&weight)?)?;
        let options =
            options(&slides).uneven_padding(&each(&slides, |slide| (slide.before, slide.after)));
        with_bias(x.conv(&weight, &options.groups(groups))?, call.optional(2, Call::tensor)?)
    })
}

fn conv_transpose(node: &mut Attributes<'_>) -> Built {
    let (window, groups) = (Window::of(node), node.count("group").unwrap_or(1));
    let (more, shape) = (
        node.sizes("output_padding").unwrap_or_default(),
        node.sizes("output_shape").unwrap_or_default(),
    );
    one(move |call| {
        let (x, weight) = (call.tensor(0)?, call.tensor(1)?);
        let slides = window.unfitted(spatial_sizes(&x)?, spatial_sizes(&weight)?)?;
        // Some files have the batch and the channels in it too.
        let shape = if shape.len() == x.ndim() { &shape[2..] } else { &shape };
        if [more.len(), shape.len()].iter().any(|&len| len != 0 && len != slides.len()) {
            return Err(bad_shape(
                &x,
                format!(
                    "it does not fit the output_padding {more:?} or the output_shape {shape:?}"
                ),
            ));
        }
        let full = x.conv_transpose(&weight, &options(&slides).groups(groups))?;
        let widths = |(axis, slide): (usize, &Slide)| {
            let more = more.get(axis).map_or(0, |&more| more as i64);
            let wanted = match (shape.get(axis), window.auto_pad) {
                (Some(&size), _) => size,
                (None, AutoPad::SameUpper | AutoPad::SameLower) => {
                    slide.input.saturating_mul(slide.stride)
                }
                (None, _) => return (-(slide.before as i64), more - slide.after as i64),
            };
            let cut = full.shape()[axis + 2] as i64 + more - wanted as i64;
            let before =
                if window.auto_pad == AutoPad::SameUpper { cut / 2 } else { cut - cut / 2 }.max(0);
            (-before, more - (cut - before))
        };
        let widths: Vec<_> = slides.iter().enumerate().map(widths).collect();
        let (y, added) = cropped(&full, &(2..x.ndim()).collect::<Vec<_>>(), &widths)?;
        with_bias(y.pad(&added, 0)?, call.optional(2, Call::tensor)?)
    })
}

/// The shapes of a convolution as a product of its weight and its unfolded input.
pub(super) struct AsProduct {
    pub weight: [usize; 3],
    pub input: [usize; 4],
    pub output: Vec<usize>,
}

impl AsProduct {
    pub fn new(x: &Tensor, weight: &Tensor, groups: usize, slides: &[Slide]) -> Result<Self> {
        let [outputs, channels] = [weight.shape()[0], weight.shape()[1]];
        if channels.saturating_mul(groups) != x.shape()[1] || !outputs.is_multiple_of(groups) {
            return Err(Error::shapes(
                "bad input",
                x.shape(),
                weight.shape(),
                format!("their channels do not make {groups} groups"),
            ));
        }
        let (terms, sizes) = (product(&weight.shape()[1..]), each(slides, |slide| slide.output));
        Ok(Self {
            weight: [groups, outputs / groups, terms],
            input: [x.shape()[0], groups, terms, product(&sizes)],
            output: [&[x.shape()[0], outputs], &sizes[..]].concat(),
        })
    }
}

fn deformable_conv(node: &mut Attributes<'_>) -> Built {
    let (window, groups) = (Window::of(node), node.count("group").unwrap_or(1));
    let offset_groups = node.count("offset_group").unwrap_or(1);
    one(move |call| {
        let (x, weight, offsets) =
            (call.floats(0)?, widened(&call.floats(1)?), widened(&call.floats(2)?));
        let slides = window.slides(spatial_sizes(&x)?, spatial_sizes(&weight)?)?;
        let shapes = AsProduct::new(&x, &weight, groups, &slides)?;
        let (rank, taps, windows) = (slides.len(), product(&weight.shape()[2..]), shapes.input[3]);
        let (images, channels) =
            (x.shape()[0].saturating_mul(offset_groups), x.shape()[1] / offset_groups);
        let offsets = offsets.reshape(&[images, taps, rank, windows])?;
        let coordinates = |(axis, slide): (usize, &Slide)| {
            let places = among_axes(&slide.places(x.device())?, axis, rank)?;
            let places =
                places.broadcast_to(&[&weight.shape()[2..], &shapes.output[2..]].concat())?;
            let places = places.reshape(&[taps, windows])?.cast(offsets.dtype());
            (offsets.index_axis(2, axis as isize)? + places).flatten_axes(1, 2)
        };
        let coordinates: Vec<_> =
            slides.iter().enumerate().map(coordinates).collect::<Result<_>>()?;
        let grouped = widened(&x).reshape(&[&[images, channels], &x.shape()[2..]].concat())?;
        let mut columns = sample(&grouped, &coordinates, Interpolation::Linear, Outside::Zeros)?;
        if let Some(mask) = call.optional(4, Call::floats)? {
            columns = columns.try_mul(widened(&mask).reshape(&[images, 1, taps * windows])?)?;
        }
        let y = weight.reshape(&shapes.weight)?.matmul(&columns.reshape(&shapes.input)?)?;
        with_bias(y.reshape(&shapes.output)?.cast(x.dtype()), call.optional(3, Call::tensor)?)
    })
}

fn causal_conv(node: &mut Attributes<'_>) -> Built {
    let dilation = node.count("dilation").unwrap_or(1);
    let has_silu = node.choice("activation", &[("none", false), ("silu", true), ("swish", true)]);
    many(move |call| {
        let (x, weight) = (call.floats(0)?, call.floats(1)?);
        let ([batch, channels, len], [_, _, taps]) = (sizes_of(&x)?, sizes_of(&weight)?);
        let kept = [batch, channels, taps.saturating_sub(1).saturating_mul(dilation)];
        let past = call
            .optional(3, Call::tensor)?
            .map_or_else(|| Tensor::zeros(&kept, x.dtype(), x.device()), Ok)?;
        check_shape(&past, "the state", &kept)?;
        let all = Tensor::concatenate(&[&past, &x], 2)?;
        if x.is_empty() {
            return Ok(vec![x, past]);
        }
        let options = crate::WindowOptions::default().dilation(&[dilation]).groups(channels);
        let bias = call.optional(2, Call::tensor)?.map(|bias| widened(&bias));
        let y = with_bias(widened(&all).conv(&widened(&weight), &options)?, bias)?;
        Ok(vec![if has_silu { y.silu() } else { y }.cast(x.dtype()), all.slice(2, len..)?])
    })
}

fn columns_to_image(node: &mut Attributes<'_>) -> Built {
    let window = Window::of(node);
    one(move |call| {
        let (x, sizes, taps) = (call.tensor(0)?, call.sizes(1)?, call.sizes(2)?);
        let [batch, rows, _] = sizes_of(&x)?;
        let shape = [&[batch, rows / product(&taps).max(1)], &sizes[..]].concat();
        let mut image = Tensor::zeros(&shape, x.dtype(), x.device())?.flatten_axes(2, -1)?;
        let Unfolding { positions, is_inside } =
            Unfolding::new(&window.slides(&sizes, &taps)?, x.device())?;
        let columns = is_inside.select(x.reshape(&[&shape[..2], positions.shape()].concat())?, 0);
        image.index_add(&positions.flatten()?, &columns.flatten_axes(2, 3)?, 2)?;
        image.reshape(&shape)
    })
}
