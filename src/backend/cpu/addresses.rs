//! Where a layout's elements lie, in stretches that are long whatever its shape.

use std::ops::Range;

use super::evaluator::BLOCK;
use crate::layout::{Layout, Run};

/// Shorter rows cost more to find than to read, so their elements are listed.
pub(super) const SHORT: usize = 32;

/// The most elements in the inner axes that a list covers whole.
const MAX_PERIOD: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Stretch<'a> {
    Run(Run),
    Listed { base: usize, offsets: &'a [usize] },
}

impl Stretch<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Run(run) => run.len,
            Self::Listed { offsets, .. } => offsets.len(),
        }
    }

    /// Pairs some items with the addresses.
    #[inline(always)]
    pub fn zip<T>(self, items: impl Iterator<Item = T>, mut visit: impl FnMut(T, usize)) {
        match self {
            Self::Run(Run { offset, stride, len }) => {
                items.zip(0..len).for_each(|(item, index)| visit(item, offset + index * stride))
            }
            Self::Listed { base, offsets } => {
                items.zip(offsets).for_each(|(item, offset)| visit(item, base + offset))
            }
        }
    }
}

pub(super) struct Addresses {
    /// On as few axes as it needs.
    pub layout: Layout,
    /// Those of the first elements, if rows are short. They recur, shifted, at each `period`, until
    /// the next axis ends after `span` elements.
    offsets: Vec<usize>,
    period: usize,
    span: usize,
}

impl Addresses {
    pub fn new(layout: &Layout) -> Self {
        let layout = layout.coalesced();
        let (mut offsets, mut period, mut span) = (Vec::new(), 1, 1);
        if layout.rank() > 1 && layout.shape[layout.rank() - 1] < SHORT {
            offsets.push(0);
            for (&size, &stride) in layout.shape.iter().zip(&layout.strides).rev() {
                (period, span) = (span, span * size);
                (period..span.min(BLOCK + period))
                    .for_each(|at| offsets.push(offsets[at - period] + stride));
                if span > MAX_PERIOD {
                    break;
                }
            }
        }
        Self { layout, offsets, period, span }
    }

    /// Whether its rows are long, and their elements are neighbours.
    pub fn has_dense_rows(&self) -> bool {
        self.offsets.is_empty() && self.layout.strides[self.layout.rank() - 1] == 1
    }

    /// The elements at a range of row-major positions.
    pub fn stretches(&self, mut positions: Range<usize>) -> impl Iterator<Item = Stretch<'_>> {
        std::iter::from_fn(move || {
            let stretch = match positions.start {
                _ if positions.is_empty() => return None,
                _ if self.offsets.is_empty() => {
                    Stretch::Run(self.layout.runs(positions.clone()).next()?)
                }
                start => {
                    let phase = start % self.period;
                    let len = positions
                        .len()
                        .min(self.span - start % self.span)
                        .min(self.offsets.len() - phase);
                    Stretch::Listed {
                        base: self.layout.locate(start - phase),
                        offsets: &self.offsets[phase..][..len],
                    }
                }
            };
            positions.start += stretch.len();
            Some(stretch)
        })
    }
}
