//! Gives one input of a chain as wide values, a block at a time.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::{convert, simd::Scratch};
use crate::{
    DType,
    layout::{Layout, Run},
    op::Input,
    storage::Storage,
};

pub(super) struct Reader<'a> {
    /// `None` for the counter.
    storage: Option<&'a Storage>,
    /// On as few axes as this input alone needs.
    layout: Layout,
    dtype: DType,
    converted: Scratch,
}

impl<'a> Reader<'a> {
    pub fn new(Input { storage, layout }: &'a Input) -> Self {
        Self {
            storage: storage.as_deref(),
            layout: layout.coalesced(),
            dtype: storage.as_ref().map_or(DType::U32, |storage| storage.dtype),
            converted: Scratch::default(),
        }
    }

    /// The values at some row-major positions: where they lie, if they need no conversion.
    pub fn block(&mut self, positions: Range<usize>) -> &[u8] {
        let bytes = positions.len() * self.dtype.wide().size();
        let stored = self.stored(positions.clone());
        if stored.len() == bytes {
            return stored;
        }
        let mut converted = std::mem::take(&mut self.converted);
        self.fill(positions, converted.resized(bytes));
        self.converted = converted;
        &self.converted.bytes()[..bytes]
    }

    /// Writes the values at some positions to `out`.
    pub fn fill(&self, positions: Range<usize>, mut out: &mut [u8]) {
        for run in self.layout.runs(positions) {
            let (part, rest) = out.split_at_mut(run.len * self.dtype.wide().size());
            match self.storage {
                Some(storage) => convert::widen(self.dtype, storage.host_bytes(), run, part),
                None => count(run, cast_slice_mut(part)),
            }
            out = rest;
        }
    }

    /// The memory that these positions start with, as far as it is dense.
    pub fn stored(&self, positions: Range<usize>) -> &'a [u8] {
        let run = match &self.layout {
            Layout { strides, offset, .. } if strides[..] == [1] => {
                Some(Run { offset: offset + positions.start, stride: 1, len: positions.len() })
            }
            layout => layout.runs(positions).next().filter(|run| run.stride == 1),
        };
        let size = self.dtype.size();
        self.storage.zip(run).map_or(&[], |(storage, run)| {
            &storage.host_bytes()[run.offset * size..][..run.len * size]
        })
    }
}

fn count(run: Run, out: &mut [u32]) {
    for (index, out) in out.iter_mut().enumerate() {
        *out = (run.offset + index * run.stride) as u32;
    }
}
