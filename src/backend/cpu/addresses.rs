//! Where a layout's elements lie, in stretches that are long whatever its shape.

use std::ops::Range;

use super::blocks::BLOCK;
use crate::layout::{Layout, Run};

/// Shorter rows cost more to find than to read, so their elements are listed.
const SHORT: usize = 8;

/// The most elements in the inner axes that a list covers whole.
const MAX_PERIOD: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Stretch<'a> {
    Run(Run),
    /// Runs like the first, each `step` further on.
    Rows {
        first: Run,
        count: usize,
        step: usize,
    },
    Listed {
        base: usize,
        offsets: &'a [usize],
    },
}

impl Stretch<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Run(run) => run.len,
            Self::Rows { first, count, .. } => first.len * count,
            Self::Listed { offsets, .. } => offsets.len(),
        }
    }

    /// Pairs some items with the addresses.
    #[inline(always)]
    pub fn zip<T>(self, mut items: impl Iterator<Item = T>, mut visit: impl FnMut(T, usize)) {
        match self {
            Self::Run(Run { offset, stride, len }) => {
                items.zip(0..len).for_each(|(item, index)| visit(item, offset + index * stride))
            }
            Self::Rows { first: Run { offset, stride, len }, count, step } => {
                for start in (0..count).map(|row| offset + row * step) {
                    (0..len)
                        .zip(&mut items)
                        .for_each(|(index, item)| visit(item, start + index * stride))
                }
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
    /// After how many elements they all recur, if that is soon.
    pub recurrence: Option<usize>,
}

impl Addresses {
    pub fn new(layout: &Layout) -> Self {
        let layout = layout.coalesced();
        let mut offsets = Vec::new();
        let mut period = 1;
        let mut span = 1;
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
        let row = layout.shape[1..].iter().product();
        let recurs = layout.strides[0] == 0 && row <= 4 * BLOCK && layout.len() > 4 * (row + BLOCK);
        Self { layout, offsets, period, span, recurrence: recurs.then_some(row) }
    }

    /// Whether its rows are long, and their elements are neighbours.
    pub fn has_dense_rows(&self) -> bool {
        let last = self.layout.rank() - 1;
        self.layout.strides[last] == 1 && (last == 0 || self.layout.shape[last] >= BLOCK / 4)
    }

    /// As many whole rows as lie evenly, or else a part of one.
    fn rows_from(&self, positions: Range<usize>) -> Option<Stretch<'_>> {
        let first = self.layout.runs(positions.clone()).next()?;
        Some(match (&self.layout.shape[..], &self.layout.strides[..]) {
            (&[.., rows, columns], &[.., step, _])
                if first.len == columns && positions.len() >= 2 * columns =>
            {
                let count =
                    (positions.len() / columns).min(rows - positions.start / columns % rows);
                Stretch::Rows { first, count, step }
            }
            _ => Stretch::Run(first),
        })
    }

    /// The elements at a range of row-major positions.
    pub fn stretches(&self, mut positions: Range<usize>) -> impl Iterator<Item = Stretch<'_>> {
        std::iter::from_fn(move || {
            let stretch = match positions.start {
                _ if positions.is_empty() => return None,
                _ if self.offsets.is_empty() => self.rows_from(positions.clone())?,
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
