//! Gives one input of a chain as wide values, a block at a time.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::{
    addresses::{Addresses, Stretch},
    blocks::{BLOCK, blocks},
    convert,
    panel::{self, Panel},
    simd::{self, Scratch},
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
    panel: Option<Box<Panel>>,
    dtype: DType,
    converted: Scratch,
    /// Whether that holds a period and a block of values that recur, from the first.
    holds_period: bool,
}

/// As [`convert::copy`] and [`convert::widen`].
type Transfer = fn(DType, &[u8], Stretch<'_>, &mut [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn new(Input { storage, layout }: &'a Input) -> Self {
        Self::of(storage.as_deref(), layout)
    }

    #[inline(always)]
    pub fn of(storage: Option<&'a Storage>, layout: &Layout) -> Self {
        let addresses = Addresses::new(layout);
        Self {
            storage,
            panel: panel::suits(&addresses.layout).then(Box::default),
            addresses,
            dtype: storage.map_or(DType::U32, |storage| storage.dtype),
            converted: Scratch::default(),
            holds_period: false,
        }
    }

    /// The values at up to [`BLOCK`] row-major positions: where they lie, if they need no conversion.
    pub fn block(&mut self, positions: Range<usize>) -> &[u8] {
        let bytes = positions.len() * convert::wide_size(self.dtype);
        let stored = self.stored(positions.clone());
        if stored.len() == bytes {
            return stored;
        }
        let size = convert::wide_size(self.dtype);
        let period = self.addresses.recurrence;
        if !self.holds_period {
            let wanted = period.map_or(positions.clone(), |period| 0..period + BLOCK);
            let mut converted = std::mem::take(&mut self.converted);
            self.fill(wanted.clone(), converted.room(wanted.len() * size));
            (self.converted, self.holds_period) = (converted, period.is_some());
        }
        &self.converted.bytes()[period.map_or(0, |period| positions.start % period * size)..]
            [..bytes]
    }

    /// Writes the values at some positions to `out`.
    pub fn fill(&mut self, positions: Range<usize>, out: &mut [u8]) {
        self.read(positions, convert::widen, convert::wide_size(self.dtype), out);
    }

    /// Likewise their bits, as they are stored.
    pub fn copy(&mut self, positions: Range<usize>, out: &mut [u8]) {
        let size = self.dtype.size();
        if size == convert::wide_size(self.dtype) && self.addresses.recurrence.is_some() {
            let parts = blocks(positions, BLOCK).zip(out.chunks_mut(BLOCK * size));
            return parts.for_each(|(block, out)| out.copy_from_slice(self.block(block)));
        }
        self.read(positions, convert::copy, self.dtype.size(), out);
    }

    fn read(&mut self, positions: Range<usize>, transfer: Transfer, size: usize, out: &mut [u8]) {
        let first = positions.start;
        let mut done = 0;
        for stretch in self.addresses.stretches(positions) {
            let len = stretch.len();
            let out = &mut out[done * size..];
            match (self.storage, &mut self.panel) {
                (Some(storage), Some(panel)) => {
                    let mut taken = 0;
                    while taken < len {
                        let (rows, run) =
                            panel.from(first + done + taken, storage, &self.addresses.layout);
                        let run = Run { len: run.len.min(len - taken), ..run };
                        transfer(self.dtype, rows, Stretch::Run(run), &mut out[taken * size..]);
                        taken += run.len;
                    }
                }
                (Some(storage), None) => transfer(self.dtype, storage.host_bytes(), stretch, out),
                (None, _) => count(stretch, cast_slice_mut(out)),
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

/// The counter's values, which are its addresses.
fn count(stretch: Stretch<'_>, out: &mut [u32]) {
    let (Run { offset, stride, len }, step) = match stretch {
        Stretch::Run(run) => (run, 0),
        Stretch::Rows { first, step, .. } => (first, step),
        Stretch::Listed { .. } => return stretch.zip(out.iter_mut(), |out, at| *out = at as u32),
    };
    simd::vectorize(
        #[inline(always)]
        || {
            for (row, out) in out[..stretch.len()].chunks_exact_mut(len).enumerate() {
                let mut value = (offset + row * step) as u32;
                for out in out {
                    (*out, value) = (value, value.wrapping_add(stride as u32));
                }
            }
        },
    );
}
