//! How windows slide over the last axes of a tensor.

use super::Tensor;
use crate::{Element, Error, Result, layout::inverse, op::Slide};

/// The options of [`conv`](Tensor::conv), [`conv_transpose`](Tensor::conv_transpose) and the pools.
/// Each list has a value for each axis that windows slide along, or one for them all.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let options = WindowOptions::default().stride(&[2]).padding(&[1, 0]);
/// let image = Tensor::ones(&[1, 3, 8, 9], DType::F32, &device)?;
/// assert_eq!(image.max_pool(&[3, 3], &options)?.shape(), [1, 3, 4, 4]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct WindowOptions {
    stride: Vec<usize>,
    padding: Vec<(usize, usize)>,
    dilation: Vec<usize>,
    output_padding: Vec<usize>,
    groups: Option<usize>,
}

impl WindowOptions {
    /// How far apart windows start. By default 1 in a convolution, and the window's size in a pool.
    pub fn stride(self, stride: &[usize]) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// How much is added at both ends of the input.
    pub fn padding(self, padding: &[usize]) -> Self {
        Self { padding: padding.iter().map(|&width| (width, width)).collect(), ..self }
    }

    /// How much is added before the input, and after it.
    pub fn uneven_padding(self, padding: &[(usize, usize)]) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// How far apart a window's elements lie.
    pub fn dilation(self, dilation: &[usize]) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// How much longer a transposed convolution's result is than it needs to be.
    pub fn output_padding(self, output_padding: &[usize]) -> Self {
        Self { output_padding: output_padding.into(), ..self }
    }

    /// Into how many separate convolutions the channels are divided.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups: Some(groups), ..self }
    }

    pub(crate) fn group_count(&self) -> usize {
        self.groups.unwrap_or(1)
    }

    /// The windows of some sizes along the last axes of `x`.
    pub(super) fn slides(
        &self,
        role: Role,
        op: &'static str,
        x: &Tensor,
        taps: &[usize],
    ) -> Result<Vec<Slide>> {
        let refuse = |reason: String| Error::shape(op, x.shape(), reason);
        let lists =
            [self.stride.len(), self.padding.len(), self.dilation.len(), self.output_padding.len()];
        if taps.len() > x.ndim() || lists.iter().any(|&len| len > 1 && len != taps.len()) {
            return Err(refuse(format!(
                "a window of {taps:?} needs as many axes, and one value or as many in each of {self:?}"
            )));
        }
        if (role != Role::Transposed && self.output_padding.iter().any(|&more| more > 0))
            || (role == Role::Pool && self.group_count() != 1)
        {
            return Err(refuse(format!(
                "it does not take all of {self:?}; only `conv_transpose` has output padding, and no pool has groups"
            )));
        }
        let slide = |(axis, (&size, &taps)): (usize, (&usize, &usize))| {
            let stride =
                pick(&self.stride, axis).unwrap_or(if role == Role::Pool { taps } else { 1 });
            let dilation = pick(&self.dilation, axis).unwrap_or(1);
            let more = pick(&self.output_padding, axis).unwrap_or(0);
            let (before, after) = pick(&self.padding, axis).unwrap_or_default();
            let counts = [taps, stride, dilation];
            if counts.contains(&0)
                || counts.into_iter().chain([before, after]).any(|count| count > MAX_COUNT)
            {
                return Err(refuse(format!(
                    "the window's size is {taps}, its stride {stride}, its dilation {dilation} and its padding ({before}, {after}); keep the first three above 0, and all within {MAX_COUNT}"
                )));
            }
            if more >= stride.max(dilation) {
                return Err(refuse(format!(
                    "an output padding of {more} must be below the stride, {stride}, or the dilation, {dilation}"
                )));
            }
            let extent = (taps - 1) * dilation + 1;
            let sizes = match role {
                Role::Transposed => (size.checked_sub(1))
                    .and_then(|last| {
                        last.checked_mul(stride)?
                            .checked_add(extent + more)?
                            .checked_sub(before + after + 1)
                    })
                    .map(|last| [last + 1, size]),
                _ => (size + before + after)
                    .checked_sub(extent)
                    .map(|room| [size, room / stride + 1]),
            };
            let [input, output] = sizes.ok_or_else(|| {
                refuse(format!("windows that span {extent} give no result along an axis of {size} with padding ({before}, {after}); change the padding, or the window"))
            })?;
            if role == Role::Pool && before.max(after) > extent / 2 {
                return Err(refuse(format!(
                    "the padding ({before}, {after}) is more than half of a window that spans {extent}; pad less"
                )));
            }
            Ok(Slide { input, output, taps, stride, dilation, before })
        };
        x.shape()[x.ndim() - taps.len()..].iter().zip(taps).enumerate().map(slide).collect()
    }
}

/// With this bound, no product of two counts overflows.
const MAX_COUNT: usize = 1 << (usize::BITS / 2 - 2);

fn pick<T: Copy>(values: &[T], axis: usize) -> Option<T> {
    values.get(axis).or(values.first()).copied()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Convolution,
    /// The tensor holds a value for each window.
    Transposed,
    Pool,
}

impl Tensor {
    /// As [`Self::pad`], with the axes in some order in memory.
    pub(super) fn pad_in_order(
        &self,
        order: &[usize],
        widths: &[(usize, usize)],
        value: impl Element,
    ) -> Result<Self> {
        let widths: Vec<_> = order.iter().map(|&axis| widths[axis]).collect();
        Ok(self
            .permuted(order.iter().copied())
            .pad(&widths, value)?
            .contiguous()?
            .permuted(inverse(order)))
    }
}
