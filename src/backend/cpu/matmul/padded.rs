//! A convolution's input as the contraction wants it: padded, wide, and with its channels innermost.
//! Each task makes only the part that it reads, so that part is in the cache when it is needed.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::real::Real;
use crate::{
    backend::cpu::{reader::Reader, simd::Scratch},
    layout::{Dims, Layout},
    op::Convolution,
};

pub(super) struct Padded<'a> {
    op: &'a Convolution,
    /// Of the stored input, as `[group, batch, sizes.., channel]`. A depthwise convolution is one group here.
    source: Layout,
    /// The same axes with their padding, row-major.
    copy: Layout,
}

impl<'a> Padded<'a> {
    /// `None` if the input can be read where it lies.
    pub fn of(op: &'a Convolution) -> Option<Self> {
        let mut source = op.grouped_input();
        let last = source.rank() - 1;
        if op.is_depthwise() {
            source.shape.swap(0, last);
            source.strides.swap(0, last);
        }
        let dtype = op.input.storage.dtype;
        let has_adjacent_channels = source.shape[last] == 1 || source.strides[last] == 1;
        let is_padded = op.slides.iter().any(|slide| slide.is_padded());
        if dtype == dtype.wide() && has_adjacent_channels && !is_padded {
            return None;
        }
        let mut shape = source.shape.clone();
        for (size, slide) in shape[2..].iter_mut().zip(&op.slides) {
            let (before, after) = slide.padding();
            *size += before + after;
        }
        Some(Self { op, source, copy: Layout::contiguous(&shape) })
    }

    /// With the axes of [`Convolution::grouped_input`].
    pub fn layout(&self) -> Layout {
        let mut layout = self.copy.clone();
        if self.op.is_depthwise() {
            let last = layout.rank() - 1;
            layout.shape.swap(0, last);
            layout.strides.swap(0, last);
        }
        layout
    }

    /// Some elements of the copy.
    pub fn fill<'b, T: Real>(&self, wanted: Range<usize>, scratch: &'b mut Scratch) -> &'b [T] {
        // A line runs along the last axis that windows slide on, and has all the channels.
        let along = self.copy.rank() - 2;
        let channels = self.copy.shape[along + 1];
        let line_len = self.copy.shape[along] * channels;
        let stored_len = self.source.shape[along] * channels;
        let margin = self.op.slides[along - 2].before * channels;

        let mut reader = Reader::of(Some(&self.op.input.storage), &self.source);
        let values = scratch.resized::<T>(wanted.len());
        for line in wanted.start / line_len..wanted.end.div_ceil(line_len) {
            let start = line * line_len;
            let within = |range: Range<usize>| {
                let clamp = |at: usize| at.clamp(wanted.start, wanted.end) - wanted.start;
                clamp(start + range.start)..clamp(start + range.end)
            };
            let Some(stored_line) = self.stored_line(line) else {
                values[within(0..line_len)].fill(T::zeroed());
                continue;
            };
            values[within(0..margin)].fill(T::zeroed());
            values[within(margin + stored_len..line_len)].fill(T::zeroed());
            let inside = within(margin..margin + stored_len);
            if !inside.is_empty() {
                let first = stored_line * stored_len + wanted.start + inside.start - start - margin;
                reader.fill(first..first + inside.len(), cast_slice_mut(&mut values[inside]));
            }
        }
        values
    }

    /// The number that a line of the copy has in the source, unless it is all padding.
    fn stored_line(&self, mut line: usize) -> Option<usize> {
        let axes = 0..self.copy.rank() - 2;
        let mut coordinates = Dims::new();
        for axis in axes.clone().rev() {
            let before = axis.checked_sub(2).map_or(0, |slide| self.op.slides[slide].before);
            let coordinate = (line % self.copy.shape[axis]).checked_sub(before);
            coordinates.push(coordinate.filter(|&at| at < self.source.shape[axis])?);
            line /= self.copy.shape[axis];
        }
        let outermost_first = axes.zip(coordinates.into_iter().rev());
        Some(outermost_first.fold(0, |number, (axis, at)| number * self.source.shape[axis] + at))
    }
}
