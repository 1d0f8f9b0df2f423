//! Pools and upsampling, one axis at a time.

use super::{
    Tensor, WindowOptions,
    window::{Role, Slide},
};
use crate::{DType, Error, Result, layout::Layout};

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
        self.pool("max_pool", size, options, f64::NEG_INFINITY, |windows, taps| {
            let greatest = windows.detach().max_keepdims(&[taps])?;
            Ok(greatest.with_gradient(windows, [windows], move |g, [windows]| {
                let numbers =
                    Self::arange(0..windows.shape()[taps as usize] as i64, DType::I64, g.device())?;
                Ok(windows
                    .argmax_keepdims(&[taps])?
                    .equal(numbers.along(taps as usize, g.ndim()))
                    .select(g, 0))
            }))
        })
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
        let mean = |windows: &Self, taps| windows.widened().mean_keepdims(&[taps]);
        Ok(self.pool("avg_pool", size, options, 0.0, mean)?.cast(self.dtype()))
    }

    /// Repeats each element along the last axes, as often as `factors` says.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_slice(&[1, 2], &[1, 2], &device)?.upsample_nearest(&[2, 2])?.to_vec::<i32>()?, [1, 1, 2, 2, 1, 1, 2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn upsample_nearest(&self, factors: &[usize]) -> Result<Self> {
        let Some(first) = self.ndim().checked_sub(factors.len()) else {
            let reason = format!("got factors {factors:?}; give at most one for each axis");
            return Err(Error::shape("upsample_nearest", self.shape(), reason));
        };
        let mut shape = self.layout.shape.clone();
        shape[first..]
            .iter_mut()
            .zip(factors)
            .for_each(|(size, factor)| *size = size.saturating_mul(*factor));
        super::checked_len("upsample_nearest", &shape)?;
        let axes = (first..self.ndim()).zip(factors).rev();
        axes.fold(self.clone(), |x, (axis, &factor)| x.with_repeated_axis(axis + 1, factor))
            .reshape(&shape)
    }

    /// `combine` is given windows and the axis of their taps, which it keeps.
    fn pool(
        &self,
        op: &'static str,
        size: &[usize],
        options: &WindowOptions,
        padding: f64,
        combine: impl Fn(&Self, isize) -> Result<Self>,
    ) -> Result<Self> {
        self.check_float(op)?;
        let (slides, mut x) = (options.slides(Role::Pool, op, self, size)?, self.clone());
        // With the last axis first, the first of equals is the first in row-major order.
        for (axis, slide) in (0..self.ndim()).rev().zip(slides.into_iter().rev()) {
            let mut widths = vec![(0, 0); x.ndim()];
            widths[axis] = slide.padding();
            if widths[axis] != (0, 0) {
                let order =
                    x.layout.other_memory_order().unwrap_or_else(|| (0..x.ndim()).collect());
                x = x.pad_in_order(&order, &widths, padding)?;
            }
            x = combine(&x.eval()?.windows(axis, slide), axis as isize + 1)?
                .without_axes(&[axis + 1]);
        }
        Ok(x)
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
        windows.add_rule(&[self], [], move |g, [], totals| {
            (0..place.shape[apart]).try_for_each(|at| {
                let (place, part) =
                    (place.clone().slice(apart, at..at + 1), g.part(apart, at..at + 1));
                totals.update(0, |total| total.add_at(&place, &part))
            })
        });
        windows
    }
}
