//! A Fourier transform along one axis.

use super::View;
use crate::layout::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FftKind {
    Forward,
    Inverse,
    /// Forward, to the frequencies that are not negative.
    FromReal,
    /// The inverse of that. It ignores the imaginary parts of the bins that are their own mirror images.
    ToReal,
}

impl FftKind {
    /// How many points go in, for a transform of this length.
    pub fn source_points(self, len: usize) -> usize {
        if self == Self::ToReal { len / 2 + 1 } else { len }
    }

    pub fn output_points(self, len: usize) -> usize {
        if self == Self::FromReal { len / 2 + 1 } else { len }
    }

    /// How many real numbers make a point of the source.
    pub fn source_parts(self) -> usize {
        if self == Self::FromReal { 1 } else { 2 }
    }

    pub fn output_parts(self) -> usize {
        if self == Self::ToReal { 1 } else { 2 }
    }
}

/// Transforms the middle axis of `[outer, points, inner]`, into a row-major output.
pub(crate) struct Fft {
    pub kind: FftKind,
    pub len: usize,
    pub scale: f64,
    /// The real parts. Each imaginary part comes just after its own, and missing points are zeros.
    pub source: View,
}

impl Fft {
    /// That of the output's real parts.
    pub fn output(&self) -> Layout {
        let shape = &self.source.layout.shape;
        let points = self.kind.output_points(self.len);
        Layout::contiguous(&[shape[0], points, shape[2], self.kind.output_parts()]).remove_axis(3)
    }

    /// How many real numbers it writes.
    pub fn output_len(&self) -> usize {
        self.output().len() * self.kind.output_parts()
    }
}
