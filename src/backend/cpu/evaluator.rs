//! Gives a chain's values at any positions.

use std::ops::Range;

use smallvec::SmallVec;

use super::{
    blocks::{BLOCK, blocks},
    convert,
    program::Program,
    reader::Reader,
    simd::Scratch,
};
use crate::{DType, op::Chain};

/// One thread's state for one chain.
pub(super) struct Evaluator<'a> {
    chain: &'a Chain,
    dtype: DType,
    readers: Vec<Reader<'a>>,
    program: Program,
    results: Scratch,
}

impl<'a> Evaluator<'a> {
    pub fn new(chain: &'a Chain) -> Self {
        Self {
            chain,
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
        let out = self.results.room(positions.len() * convert::wide_size(self.dtype));
        self.program.run(&read(&mut self.readers, positions), out, |_, _, _| ());
        out
    }

    /// Writes the chain's wide values at any number of positions.
    pub fn fill(&mut self, positions: Range<usize>, out: &mut [u8]) {
        if self.program.is_empty() {
            return self.readers[0].fill(positions, out);
        }
        let size = convert::wide_size(self.dtype);
        for block in blocks(positions.clone(), BLOCK) {
            let out = &mut out[(block.start - positions.start) * size..][..block.len() * size];
            self.program.run(&read(&mut self.readers, block), out, |_, _, _| ());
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

    /// As [`Self::store`], for the result and each kept step. An epilogue is given its root's wide values.
    pub fn store_all(&mut self, positions: Range<usize>, root: &[u8], outputs: &mut [&mut [u8]]) {
        let Self { chain, dtype, ref mut readers, ref mut program, ref mut results } = *self;
        let (output, kept_outputs) = outputs.split_first_mut().expect("there is a result");
        let kept_dtypes: SmallVec<[DType; 4]> = chain.output_dtypes().skip(1).collect();
        let root_size = root.len() / positions.len();
        let wide_size = convert::wide_size(dtype);
        for part in blocks(0..positions.len(), BLOCK) {
            let mut inputs =
                read(readers, positions.start + part.start..positions.start + part.end);
            inputs.push(&root[part.start * root_size..part.end * root_size]);
            let keep = |number: usize, strip: Range<usize>, values: &[u8]| {
                let dtype = kept_dtypes[number];
                let out = &mut kept_outputs[number][(part.start + strip.start) * dtype.size()..];
                convert::narrow(dtype, values, &mut out[..strip.len() * dtype.size()]);
            };
            let out = &mut output[part.start * dtype.size()..part.end * dtype.size()];
            if dtype.size() == wide_size {
                program.run(&inputs, out, keep);
            } else {
                let values = results.room(part.len() * wide_size);
                program.run(&inputs, values, keep);
                convert::narrow(dtype, values, out);
            }
        }
    }

    /// The memory that the first input starts these positions with, as far as it is dense.
    pub fn stored(&self, positions: Range<usize>) -> &'a [u8] {
        self.readers.first().map_or(&[], |reader| reader.stored(positions))
    }
}

#[inline(always)]
fn read<'a>(readers: &'a mut [Reader<'_>], positions: Range<usize>) -> SmallVec<[&'a [u8]; 8]> {
    let mut blocks = SmallVec::new();
    for reader in readers {
        blocks.push(reader.block(positions.clone()));
    }
    blocks
}
