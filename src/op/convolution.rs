//! A convolution as data, and the contraction that computes it.

use super::{Contraction, PairedAxis, View};
use crate::layout::{Dims, Layout};

/// Along one axis, tap `t` of window `w` is element `w * stride + t * dilation - before`.
#[derive(Clone, Copy)]
pub(crate) struct Slide {
    pub input: usize,
    /// The number of windows.
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
}

impl Slide {
    /// As much as the windows reach.
    pub fn padding(self) -> (usize, usize) {
        let end = (self.output - 1) * self.stride + (self.taps - 1) * self.dilation + 1;
        (self.before, end.saturating_sub(self.before + self.input))
    }

    pub fn is_padded(self) -> bool {
        self.padding() != (0, 0)
    }
}

/// Its output is `[batch, sizes.., outputs]`, row-major. The padding is zeros, and is stored nowhere.
#[derive(Clone)]
pub(crate) struct Convolution {
    /// `[batch, channels, sizes..]`, in any layout.
    pub input: View,
    /// `[outputs, channels / groups, taps..]`.
    pub weight: View,
    pub groups: usize,
    pub slides: Vec<Slide>,
}

impl Convolution {
    pub fn output_shape(&self) -> Dims {
        let sizes = self.slides.iter().map(|slide| slide.output);
        let batch = self.input.layout.shape[0];
        let outputs = self.weight.layout.shape[0];
        [batch].into_iter().chain(sizes).chain([outputs]).collect()
    }

    /// Whether each channel has one filter, and neighbouring channels are neighbours in both operands.
    pub fn is_depthwise(&self) -> bool {
        let [group, column] = self.group_and_column(&self.grouped_input());
        group.is_depthwise(column)
    }

    /// The input's layout as `[group, batch, sizes.., channel of the group]`.
    pub fn grouped_input(&self) -> Layout {
        let input = &self.input.layout;
        let channels = self.weight.layout.shape[1];
        let order = [0].into_iter().chain(2..input.rank()).chain([1]);
        let first_group = input.clone().slice(1, 0..channels).select_axes(order);
        first_group.insert_axis(0, self.groups, channels * input.strides[1])
    }

    fn group_and_column(&self, input: &Layout) -> [PairedAxis; 2] {
        let weight = &self.weight.layout;
        let outputs = weight.shape[0] / self.groups;
        [
            PairedAxis::new(self.groups, input.strides[0], outputs * weight.strides[0]),
            PairedAxis::new(outputs, 0, weight.strides[0]),
        ]
    }

    /// Over a padded input with this layout, whose axes are those of [`Self::grouped_input`]. The inner
    /// axes are the taps, and then the channel.
    pub fn contraction(&self, input: &Layout) -> Contraction {
        let weight = &self.weight.layout;
        let mut rows = vec![PairedAxis::new(input.shape[1], input.strides[1], 0)];
        let mut inner = Vec::new();
        for (axis, slide) in (2..).zip(&self.slides) {
            let stride = input.strides[axis];
            rows.push(PairedAxis::new(slide.output, slide.stride * stride, 0));
            inner.push(PairedAxis::new(slide.taps, slide.dilation * stride, weight.strides[axis]));
        }
        let channel_stride = input.strides[input.rank() - 1];
        inner.push(PairedAxis::new(weight.shape[1], channel_stride, weight.strides[1]));
        let operands = [&self.input.map(|_| input.clone()), &self.weight];
        Contraction::new(operands, self.group_and_column(input), &rows, &inner, self.is_depthwise())
    }
}
