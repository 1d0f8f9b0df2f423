//! The attributes that convolutions and pools share, and where their windows lie.

use super::common::*;
use crate::WindowOptions;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    Explicit,
    Valid,
    /// An odd element of the padding goes at the end.
    SameUpper,
    SameLower,
}

pub(super) struct Window {
    pub taps: Option<Vec<usize>>,
    strides: Option<Vec<usize>>,
    dilations: Option<Vec<usize>>,
    pads: Option<Vec<usize>>,
    pub auto_pad: AutoPad,
    /// Whether a last window that does not fit counts too.
    rounds_up: bool,
}

/// Along one axis.
#[derive(Clone, Copy)]
pub(super) struct Slide {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl Slide {
    pub fn extent(self) -> usize {
        (self.taps - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// The padding that the last window reaches.
    pub fn reached_after(self) -> usize {
        let end = (self.output - 1) * self.stride + self.extent();
        end.saturating_sub(self.before + self.input)
    }

    /// The place of each tap of each window, as `[taps, output]`.
    pub fn places(self, device: &Device) -> Result<Tensor> {
        let starts = counter(self.output, device)? * self.stride as i64 - self.before as i64;
        starts.try_add((counter(self.taps, device)? * self.dilation as i64).expand_dims(1)?)
    }
}

impl Window {
    pub fn of(node: &mut Attributes<'_>) -> Self {
        let modes = [
            ("NOTSET", AutoPad::Explicit),
            ("", AutoPad::Explicit),
            ("VALID", AutoPad::Valid),
            ("SAME_UPPER", AutoPad::SameUpper),
            ("SAME_LOWER", AutoPad::SameLower),
        ];
        Self {
            taps: node.counts("kernel_shape"),
            strides: node.counts("strides"),
            dilations: node.counts("dilations"),
            pads: node.sizes("pads"),
            auto_pad: node.choice("auto_pad", &modes),
            rounds_up: false,
        }
    }

    pub fn of_pool(node: &mut Attributes<'_>) -> Option<Self> {
        node.required("kernel_shape", Attributes::counts)?;
        Some(Self { rounds_up: node.flag("ceil_mode", false), ..Self::of(node) })
    }

    /// With the explicit padding, and with no output yet.
    pub fn unfitted(&self, sizes: &[usize], taps: &[usize]) -> Result<Vec<Slide>> {
        let rank = sizes.len();
        let filled = |list: &Option<Vec<usize>>, default, len| match list {
            Some(list) if !list.is_empty() => list.clone(),
            _ => vec![default; len],
        };
        let [strides, dilations] =
            [&self.strides, &self.dilations].map(|list| filled(list, 1, rank));
        let pads = filled(&self.pads, 0, 2 * rank);
        let has_other_taps = self.taps.as_ref().is_some_and(|own| own != taps);
        if [taps.len(), strides.len(), dilations.len()] != [rank; 3]
            || pads.len() != 2 * rank
            || has_other_taps
            || taps.contains(&0)
            || rank == 0
        {
            return Err(bad_input(format!(
                "a window of {taps:?} over {sizes:?} does not fit its kernel_shape {:?}, strides {strides:?}, dilations {dilations:?} and pads {pads:?}",
                self.taps.as_deref().unwrap_or(taps)
            )));
        }
        let padding = |at: usize| if self.auto_pad == AutoPad::Explicit { pads[at] } else { 0 };
        let slide = |axis: usize| Slide {
            input: sizes[axis],
            output: 0,
            taps: taps[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            before: padding(axis),
            after: padding(rank + axis),
        };
        Ok((0..rank).map(slide).collect())
    }

    pub fn slides(&self, sizes: &[usize], taps: &[usize]) -> Result<Vec<Slide>> {
        self.unfitted(sizes, taps)?.into_iter().map(|slide| self.fitted(slide)).collect()
    }

    fn fitted(&self, mut slide: Slide) -> Result<Slide> {
        let Slide { input, stride, .. } = slide;
        if matches!(self.auto_pad, AutoPad::SameUpper | AutoPad::SameLower) {
            let last_start = input.div_ceil(stride).saturating_sub(1) * stride;
            let all =
                last_start.saturating_add(slide.extent()).saturating_sub(input).min(usize::MAX / 4);
            slide.before =
                if self.auto_pad == AutoPad::SameUpper { all / 2 } else { all.div_ceil(2) };
            slide.after = all - slide.before;
        }
        let padded = input + slide.before + slide.after;
        let rounds_up = self.rounds_up && self.auto_pad == AutoPad::Explicit;
        let Some(room) =
            (padded + if rounds_up { stride - 1 } else { 0 }).checked_sub(slide.extent())
        else {
            return Err(bad_input(format!(
                "a window that spans {} does not fit in an axis of {padded}",
                slide.extent()
            )));
        };
        slide.output = room / stride + 1;
        // No window starts in the padding at the end.
        if rounds_up && slide.output > 1 && (slide.output - 1) * stride >= input + slide.before {
            slide.output -= 1;
        }
        Ok(slide)
    }
}

pub(super) fn each<T>(slides: &[Slide], get: impl Fn(Slide) -> T) -> Vec<T> {
    slides.iter().copied().map(get).collect()
}

/// Without the padding.
pub(super) fn options(slides: &[Slide]) -> WindowOptions {
    WindowOptions::default()
        .stride(&each(slides, |slide| slide.stride))
        .dilation(&each(slides, |slide| slide.dilation))
}

/// Where the taps of all windows lie, each as `[taps, windows]`.
pub(super) struct Unfolding {
    /// Row-major, and 0 in the padding.
    pub positions: Tensor,
    pub is_inside: Tensor,
}

/// Of one axis's `[taps, output]`, as it broadcasts to all the axes' taps and then their outputs.
pub(super) fn among_axes(places: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    let mut shape = vec![1; 2 * rank];
    (shape[axis], shape[rank + axis]) = (places.shape()[0], places.shape()[1]);
    places.reshape(&shape)
}

impl Unfolding {
    pub fn new(slides: &[Slide], device: &Device) -> Result<Self> {
        let mut positions = Tensor::zeros(&[], DType::I64, device)?;
        let mut is_inside = Tensor::ones(&[], DType::Bool, device)?;
        for (axis, slide) in slides.iter().enumerate() {
            let places = among_axes(&slide.places(device)?, axis, slides.len())?;
            is_inside = is_inside
                .try_logical_and(places.greater_equal(0) & places.less(slide.input as i64))?;
            positions = positions * slide.input as i64 + places;
        }
        let shape = [each(slides, |slide| slide.taps), each(slides, |slide| slide.output)]
            .map(|sizes| product(&sizes));
        Ok(Self {
            positions: is_inside.select(positions, 0).reshape(&shape)?,
            is_inside: is_inside.reshape(&shape)?,
        })
    }

    /// Of `[batch, channels, sizes..]`, as `[batch, channels, taps, windows]`. The padding has any value.
    pub fn take(&self, x: &Tensor) -> Result<Tensor> {
        x.flatten_axes(2, -1)?.take(&self.positions, 2)
    }
}
