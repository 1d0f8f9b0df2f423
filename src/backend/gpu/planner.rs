//! Splits work that is past a device's limits into pieces that are not.
//!
//! Work is a box of indices, and each operand is a layout over that box. A piece sees each operand
//! through a window: its whole buffer if that can be bound, and otherwise the part between the
//! piece's first and last element.

use std::ops::Range;

use super::{
    driver::Binding,
    memory::{PADDING, handle},
};
use crate::{
    Result,
    layout::{Dims, Layout, zeros},
    op::Input,
    shader::builtin::Access,
    storage::Storage,
};

/// An operand this small stays in any GPU's cache while a launch reads it again and again.
const CACHED_BYTES: usize = 1 << 20;

/// A shorter row is mostly its ends.
const MIN_SHIFTED_ROW: usize = 32;

pub(super) type Operands<'a> = Vec<Operand<'a>>;

#[derive(Clone)]
pub(super) struct Operand<'a> {
    /// `None` for the counter, which has no buffer.
    pub storage: Option<&'a Storage>,
    pub layout: Layout,
    /// How many elements past those of the layout the kernel touches.
    pub overhang: usize,
    /// The layout counts from this many elements before the buffer, for a convolution's padding.
    /// The kernel reads nothing outside the buffer.
    pub lead: usize,
}

impl<'a> Operand<'a> {
    #[inline]
    pub fn new(storage: &'a Storage, layout: Layout) -> Self {
        Self { storage: Some(storage), ..Self::counter(layout) }
    }

    #[inline]
    pub fn counter(layout: Layout) -> Self {
        Self { storage: None, layout, overhang: 0, lead: 0 }
    }

    #[inline]
    pub fn of_input(Input { storage, layout }: &'a Input) -> Self {
        Self { storage: storage.as_deref(), ..Self::counter(layout.clone()) }
    }

    #[inline]
    pub fn element_bytes(&self) -> usize {
        self.storage.map_or(0, |storage| storage.dtype.size())
    }

    /// The bytes that come from memory when a launch reads this many of its elements.
    pub fn bytes_for(&self, reads: u64) -> u64 {
        let [distinct, size] =
            [self.layout.distinct(), self.element_bytes()].map(|count| count as u64);
        let reads =
            if distinct * size <= CACHED_BYTES as u64 { reads.min(distinct) } else { reads };
        reads.saturating_mul(size)
    }

    /// As [`Self::bytes_for`], for a launch that reads all of it this many times.
    pub fn bytes_for_passes(&self, passes: usize) -> u64 {
        self.bytes_for(self.layout.distinct() as u64 * passes as u64)
    }

    /// How to read packs of `width` elements along an axis, starting at multiples of that.
    pub fn access(&self, axis: usize, width: usize) -> Access {
        let (shape, strides) = (&self.layout.shape[..], &self.layout.strides[..]);
        // Widths are powers of two, and a division would take longer than all the rest.
        let is_multiple = |count: usize| count & (width - 1) == 0;
        let stays_aligned =
            |other: usize| other == axis || shape[other] == 1 || is_multiple(strides[other]);
        let is_aligned = || {
            is_multiple(self.layout.offset.abs_diff(self.lead))
                && (0..shape.len()).all(stays_aligned)
        };
        match strides[axis] {
            _ if self.storage.is_none() => Access::Counter,
            0 => Access::Repeated,
            1 if self.element_bytes() <= 4 && is_aligned() => Access::Packed,
            _ => Access::Elements,
        }
    }

    /// As [`Self::access`], for a kernel that can afford the shifts that whole loads of unaligned rows take.
    pub fn row_access(&self, axis: usize, width: usize) -> Access {
        let is_long = self.layout.strides[axis] == 1 && self.layout.shape[axis] >= MIN_SHIFTED_ROW;
        match self.access(axis, width) {
            Access::Elements if is_long && self.element_bytes() <= 4 => Access::Shifted,
            other => other,
        }
    }

    /// As [`Self::access`], for writing: a last pack may spill only into the buffer's padding.
    pub fn store_access(&self, axis: usize, width: usize) -> Access {
        let is_tail = || {
            (self.layout.as_range().zip(self.storage))
                .is_some_and(|(range, storage)| range.end == storage.len)
        };
        let is_whole = self.layout.shape[axis].is_multiple_of(width);
        match self.access(axis, width) {
            // An overhang holds further parts, which need not be aligned as the first is.
            Access::Packed if (is_whole || is_tail()) && self.overhang == 0 => Access::Packed,
            _ => Access::Elements,
        }
    }

    /// The strides of up to four axes.
    #[inline]
    pub fn strides(&self, axes: &[usize]) -> [u32; 4] {
        std::array::from_fn(|i| axes.get(i).map_or(0, |&axis| self.stride(axis)))
    }

    /// A stride for a kernel. Along an axis of size 1 it is never used, and may not fit.
    #[inline]
    pub fn stride(&self, axis: usize) -> u32 {
        if self.layout.shape[axis] == 1 { 0 } else { self.layout.strides[axis] as u32 }
    }
}

pub(super) struct Piece<'p, 'a> {
    pub start: Dims,
    /// Cut down to the piece.
    pub operands: &'p [Operand<'a>],
}

impl Piece<'_, '_> {
    pub fn shape(&self) -> &[usize] {
        &self.operands[0].layout.shape
    }

    /// The sizes of up to four axes.
    pub fn sizes(&self, axes: &[usize]) -> [u32; 4] {
        std::array::from_fn(|i| axes.get(i).map_or(1, |&axis| self.shape()[axis] as u32))
    }
}

pub(super) struct Window<'a> {
    pub binding: Option<Binding<'a>>,
    /// Of the operand's first element, from the window's start. In a lead it wraps below zero.
    pub offset: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Planner {
    pub max_binding_bytes: u64,
    pub alignment: u64,
    /// An axis that is never cut to fit a window. The caller has seen that it need not be.
    pub whole: Option<usize>,
}

impl Planner {
    /// The size of the pieces. `too_long` names an axis to shorten, if a piece of that shape would be
    /// past some limit of the kernel's own.
    pub fn tile(
        self,
        operands: &[Operand<'_>],
        too_long: impl Fn(&[usize]) -> Option<usize>,
    ) -> Dims {
        let mut tile = operands[0].layout.shape.clone();
        while let Some(axis) = operands
            .iter()
            .find_map(|operand| self.too_wide(operand, &tile))
            .or_else(|| too_long(&tile))
            && tile[axis] > 1
        {
            tile[axis] = halve(tile[axis]);
        }
        tile
    }

    /// Runs the pieces in row-major order.
    pub fn split<'a>(
        operands: &[Operand<'a>],
        tile: &[usize],
        mut run: impl FnMut(Piece<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        let shape = &operands[0].layout.shape;
        if shape[..] == *tile {
            return run(Piece { operands, start: zeros(tile.len()) });
        }
        let grid: Dims = shape.iter().zip(tile).map(|(size, tile)| size.div_ceil(*tile)).collect();
        let numbering = Layout::contiguous(&grid);
        (0..numbering.len()).try_for_each(|number| {
            let start: Dims = (0..grid.len())
                .map(|axis| number / numbering.strides[axis] % grid[axis] * tile[axis])
                .collect();
            let cut = |operand: &Operand<'a>| {
                let range = |axis: usize| start[axis]..shape[axis].min(start[axis] + tile[axis]);
                let layout = (0..grid.len())
                    .fold(operand.layout.clone(), |layout, axis| layout.slice(axis, range(axis)));
                Operand { layout, ..*operand }
            };
            let operands: Operands<'a> = operands.iter().map(cut).collect();
            run(Piece { operands: &operands, start })
        })
    }

    /// The most elements of this size that a window is sure to hold.
    pub fn max_span(self, element_bytes: usize) -> usize {
        ((self.max_binding_bytes - self.alignment.max(PADDING) - PADDING) / element_bytes as u64)
            as usize
    }

    /// The axis that widens an operand's window most, if the window is too wide.
    fn too_wide(self, operand: &Operand<'_>, tile: &[usize]) -> Option<usize> {
        let fits_whole =
            |storage: &Storage| storage.bytes().next_multiple_of(PADDING) <= self.max_binding_bytes;
        let storage = operand.storage.filter(|storage| !fits_whole(storage))?;
        let reach = |axis: &usize| (tile[*axis] - 1) * operand.layout.strides[*axis];
        let span = 1 + operand.overhang + (0..tile.len()).map(|axis| reach(&axis)).sum::<usize>();
        (0..tile.len())
            .filter(|&axis| Some(axis) != self.whole)
            .max_by_key(reach)
            .filter(|_| span > self.max_span(storage.dtype.size()))
    }

    #[inline]
    pub fn window<'a>(self, operand: &Operand<'a>) -> Window<'a> {
        let &Operand { storage, ref layout, overhang, lead } = operand;
        let Some(storage) = storage else {
            return Window { binding: None, offset: layout.offset as u32 };
        };
        let size = storage.dtype.size() as u64;
        let whole = 0..storage.bytes().next_multiple_of(PADDING);
        // The same window at every launch lets a driver reuse what it has prepared.
        let range: Range<u64> = if whole.end <= self.max_binding_bytes {
            whole
        } else {
            let first = layout.offset.saturating_sub(lead).min(storage.len - 1);
            let end = (layout.offset + layout.span() + overhang).saturating_sub(lead);
            let alignment = self.alignment.max(PADDING);
            first as u64 * size / alignment * alignment
                ..(end.clamp(first + 1, storage.len) as u64 * size).next_multiple_of(PADDING)
        };
        let offset = layout.offset.wrapping_sub(lead + (range.start / size) as usize) as u32;
        Window { binding: Some(Binding::Buffer(handle(storage.lease()), range)), offset }
    }
}

/// About half, but a round number, so that pieces start on whole packs and whole tiles.
fn halve(len: usize) -> usize {
    let half = len.div_ceil(2);
    half.next_multiple_of([128, 8, 4, 1].into_iter().find(|&unit| half >= unit).unwrap_or(1))
}

/// The longest of some axes.
pub(super) fn longest(tile: &[usize], axes: impl Iterator<Item = usize>) -> Option<usize> {
    axes.max_by_key(|&axis| (tile[axis], std::cmp::Reverse(axis)))
}

/// Kernels have room for few axes. Where there are more, the shortest is to be looped over.
pub(super) fn surplus_axis(
    tile: &[usize],
    axes: impl Iterator<Item = usize> + Clone,
    room: usize,
) -> Option<usize> {
    let long = axes.filter(|&axis| tile[axis] > 1);
    long.clone().min_by_key(|&axis| tile[axis]).filter(|_| long.count() > room)
}
