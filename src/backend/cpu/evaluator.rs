//! Gives a chain's values at any positions.

use std::ops::Range;

use super::{convert, program::Program, reader::Reader, simd::Scratch};
use crate::{DType, op::Chain};

/// Elements of each input that are located, or converted, at a time.
pub(super) const BLOCK: usize = 1024;

/// A range in parts of at most `len`.
pub(super) fn blocks(all: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(len).map(move |start| start..all.end.min(start + len))
}

/// One thread's state for one chain.
pub(super) struct Evaluator<'a> {
    dtype: DType,
    readers: Vec<Reader<'a>>,
    program: Program,
    results: Scratch,
}

impl<'a> Evaluator<'a> {
    pub fn new(chain: &'a Chain) -> Self {
        Self {
            dtype: chain.dtype(),
            readers: chain.inputs.iter().map(Reader::new).collect(),
            program: Program::new(chain),
            results: Scratch::default(),
        }
    }

    /// The chain's wide values at up to [`BLOCK`] row-major positions.
    pub fn block(&mut self, positions: Range<usize>) -> &[u8] {
        if self.program.is_empty() {
            return self.readers[0].block(positions);
        }
        let out = self.results.resized(positions.len() * convert::wide_size(self.dtype));
        self.program.run(&mut self.readers, positions, out);
        out
    }

    /// Writes the chain's wide values at any number of positions.
    pub fn fill(&mut self, positions: Range<usize>, out: &mut [u8]) {
        if self.program.is_empty() {
            return self.readers[0].fill(positions, out);
        }
        let size = convert::wide_size(self.dtype);
        for (start, out) in positions.step_by(BLOCK).zip(out.chunks_mut(BLOCK * size)) {
            self.program.run(&mut self.readers, start..start + out.len() / size, out);
        }
    }

    /// As [`Self::fill`], in the chain's own dtype.
    pub fn store(&mut self, positions: Range<usize>, out: &mut [u8]) {
        let (dtype, size) = (self.dtype, self.dtype.size());
        if self.program.is_empty() {
            return self.readers[0].copy(positions, out);
        }
        if size == convert::wide_size(dtype) {
            return self.fill(positions, out);
        }
        for (start, out) in positions.step_by(BLOCK).zip(out.chunks_mut(BLOCK * size)) {
            convert::narrow(dtype, self.block(start..start + out.len() / size), out);
        }
    }

    /// The memory that the first input starts these positions with, as far as it is dense.
    pub fn stored(&self, positions: Range<usize>) -> &'a [u8] {
        self.readers.first().map_or(&[], |reader| reader.stored(positions))
    }
}
