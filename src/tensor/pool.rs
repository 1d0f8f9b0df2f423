//! Pools, one axis at a time.

use super::{Tensor, WindowOptions, window::Role};
use crate::{DType, Result, layout::Layout, op::Slide};

/// Where each element is in up to so many windows, a gradient is stored for every tap of them. Otherwise
/// it is scattered, which takes less memory, but a sort on GPUs.
const MAX_OVERLAP: usize = 4;

impl Tensor {
    /// The greatest value in each window along the last axes, or NaN if it has one. `size` has the
    /// window's sizes, which are also the default stride. The gradient goes to the first greatest.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_slice(&[1f32, 5., 3., 2.], &[1, 1, 4], &device)?;
    /// assert_eq!(x.max_pool(&[2], &WindowOptions::default())?.to_vec::<f32>()?, [5., 3.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn max_pool(&self, size: &[usize], options: &WindowOptions) -> Result<Self> {
        self.pool("max_pool", size, options, f64::NEG_INFINITY, Self::max_of_windows)
    }

    /// The mean of each window, as in [`max_pool`](Self::max_pool). Padding counts as zeros.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_slice(&[1f32, 5., 3., 2.], &[1, 1, 4], &device)?;
    /// assert_eq!(x.avg_pool(&[2], &WindowOptions::default())?.to_vec::<f32>()?, [3., 2.5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn avg_pool(&self, size: &[usize], options: &WindowOptions) -> Result<Self> {
        let mean =
            |x: &Self, axis, slide| x.windows(axis, slide).widened().mean(&[axis as isize + 1]);
        Ok(self.pool("avg_pool", size, options, 0.0, mean)?.cast(self.dtype()))
    }

    /// `combine` pools one axis, which is padded already.
    fn pool(
        &self,
        op: &'static str,
        size: &[usize],
        options: &WindowOptions,
        padding: f64,
        combine: impl Fn(&Self, usize, Slide) -> Result<Self>,
    ) -> Result<Self> {
        self.check_float(op)?;
        let slides = options.slides(Role::Pool, op, self, size)?;
        let mut x = self.clone();
        if slides.iter().any(|slide| slide.is_padded()) {
            let mut widths = vec![(0, 0); self.ndim() - slides.len()];
            widths.extend(slides.iter().map(|slide| slide.padding()));
            let order = x.layout.other_memory_order().unwrap_or_else(|| (0..x.ndim()).collect());
            x = x.pad_in_order(&order, &widths, padding)?;
        }
        // With the last axis first, the first of equals is the first in row-major order.
        for (axis, slide) in (0..self.ndim()).rev().zip(slides.into_iter().rev()) {
            x = combine(&x.eval()?, axis, slide)?;
        }
        Ok(x)
    }

    fn max_of_windows(&self, axis: usize, slide: Slide) -> Result<Self> {
        let taps = axis as isize + 1;
        let plain = self.detach().windows(axis, slide);
        let greatest = plain.max(&[taps])?;
        if !self.is_traced() {
            return Ok(greatest);
        }
        let numbers = |len: usize| Self::arange(0..len as i64, DType::I64, self.device());
        let starts = (numbers(slide.output)? * slide.stride as i64).along(axis, self.ndim());
        let mut best = plain.argmax(&[taps])?;
        if slide.before > 0 {
            // The padding ties with a value of -inf, and comes before it.
            let padded_taps = -(&starts - slide.before as i64).floor_divide(slide.dilation as i64);
            best = best.maximum(padded_taps.minimum(slide.taps as i64 - 1));
        }
        if plain.len() > MAX_OVERLAP * self.len() {
            let places = (best * slide.dilation as i64 + starts).cast(DType::U32);
            return Ok(greatest.with_identity_gradient(&self.pick("max_pool", &places, axis)?));
        }
        let tap_numbers = numbers(slide.taps)?.along(axis + 1, plain.ndim());
        Ok(greatest.with_gradient(
            &self.windows(axis, slide),
            [&best.cast(DType::U32)],
            move |g, [best]| {
                let is_best = best.expand_dims(taps)?.equal(tap_numbers.cast(DType::U32));
                Ok(is_best.select(g.expand_dims(taps)?, 0))
            },
        ))
    }

    /// A view with an axis of windows, and then one of their taps. It is padded already.
    fn windows(&self, axis: usize, slide: Slide) -> Self {
        let view = move |layout: Layout| {
            let step = layout.strides[axis] * slide.dilation;
            layout.step_by(axis, slide.stride).slice(axis, 0..slide.output).insert_axis(
                axis + 1,
                slide.taps,
                step,
            )
        };
        if slide.output == 1 || slide.stride > (slide.taps - 1) * slide.dilation {
            return self.selection(view);
        }
        let windows = self.with_layout(view(self.layout.clone())).traced_from([self]);
        let place = view(Layout::contiguous(self.shape()));
        // Windows overlap, but no one of them, nor one tap of them all, has an element twice.
        let apart = if slide.taps < slide.output { axis + 1 } else { axis };
        windows.add_owning_rule(&[self], [], move |g, [], totals| {
            (0..place.shape[apart]).try_for_each(|at| {
                let place = place.clone().slice(apart, at..at + 1);
                let part = g.part(apart, at..at + 1);
                totals.update(0, |total| total.add_at(&place, &part))
            })
        });
        windows
    }
}
