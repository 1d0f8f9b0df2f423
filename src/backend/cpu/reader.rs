//! Gives one input of a chain as wide values, a block at a time.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::{
    addresses::{Addresses, Stretch},
    convert,
    panel::{self, Panel},
    simd::Scratch,
};
use crate::{
    DType,
    layout::{Layout, Run},
    op::Input,
    storage::Storage,
};

pub(super) struct Reader<'a> {
    /// `None` for the counter.
    storage: Option<&'a Storage>,
    addresses: Addresses,
    panel: Option<Panel>,
    dtype: DType,
    converted: Scratch,
}

/// As [`convert::copy`] and [`convert::widen`].
type Transfer = fn(DType, &[u8], Stretch<'_>, &mut [u8]);

impl<'a> Reader<'a> {
    pub fn new(Input { storage, layout }: &'a Input) -> Self {
        Self::of(storage.as_deref(), layout)
    }

    pub fn of(storage: Option<&'a Storage>, layout: &Layout) -> Self {
        let addresses = Addresses::new(layout);
        Self {
            storage,
            panel: panel::suits(&addresses.layout).then(Panel::default),
            addresses,
            dtype: storage.map_or(DType::U32, |storage| storage.dtype),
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
    pub fn fill(&mut self, positions: Range<usize>, out: &mut [u8]) {
        self.read(positions, convert::widen, self.dtype.wide().size(), out);
    }

    /// Likewise their bits, as they are stored.
    pub fn copy(&mut self, positions: Range<usize>, out: &mut [u8]) {
        self.read(positions, convert::copy, self.dtype.size(), out);
    }

    fn read(&mut self, positions: Range<usize>, transfer: Transfer, size: usize, out: &mut [u8]) {
        let (first, mut done) = (positions.start, 0);
        for stretch in self.addresses.stretches(positions) {
            let (len, out) = (stretch.len(), &mut out[done * size..]);
            match (self.storage, &mut self.panel) {
                (Some(storage), Some(panel)) => {
                    let (rows, offset) = panel.with(first + done, storage, &self.addresses.layout);
                    transfer(self.dtype, rows, Stretch::Run(Run { offset, stride: 1, len }), out);
                }
                (Some(storage), None) => transfer(self.dtype, storage.host_bytes(), stretch, out),
                (None, _) => stretch
                    .zip(cast_slice_mut::<u8, u32>(out).iter_mut(), |out, at| *out = at as u32),
            }
            done += len;
        }
    }

    /// The memory that these positions start with, as far as it is dense.
    pub fn stored(&self, positions: Range<usize>) -> &'a [u8] {
        let run = match &self.addresses.layout {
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
