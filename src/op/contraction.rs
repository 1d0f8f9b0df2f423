//! Matrix products whose rows and inner axis are several axes each. Over a view of windows, that is a
//! convolution.

use std::{cmp::Reverse, ops::Range};

use super::{MatmulSize, View};
use crate::layout::{Dims, Layout, coalesce_axes};

/// `output[rows.., group, column]` is the sum of `lhs * rhs` over the inner axes. The output is row-major.
#[derive(Clone)]
pub(crate) struct Contraction {
    /// These three have the axes `[group, rows.., column, inner..]`, with up to four in each list.
    pub lhs: View,
    pub rhs: View,
    pub output: Layout,
    /// Its position.
    pub column: usize,
    /// Whether `lhs` varies with the column, as it does not in a matrix product. Columns are then
    /// neighbours in both operands.
    pub is_depthwise: bool,
}

/// An axis, with its strides in the left operand and the right one.
#[derive(Clone, Copy)]
pub(crate) struct PairedAxis {
    pub size: usize,
    pub strides: [usize; 2],
}

impl PairedAxis {
    pub fn new(size: usize, lhs: usize, rhs: usize) -> Self {
        Self { size, strides: [lhs, rhs] }
    }

    /// Whether groups like this, of columns like that, can be the columns of a depthwise product.
    pub fn is_depthwise(self, column: Self) -> bool {
        self.size > 1 && column.size == 1 && self.strides == [1, 1]
    }
}

impl Contraction {
    /// Of the views, only the storage and the offset count.
    pub fn new(
        operands: [&View; 2],
        [group, column]: [PairedAxis; 2],
        rows: &[PairedAxis],
        inner: &[PairedAxis],
        is_depthwise: bool,
    ) -> Self {
        let [group, column] = if is_depthwise { [column, group] } else { [group, column] };
        let axes = [&[group], rows, &[column], inner].concat();
        let shape: Dims = axes.iter().map(|axis| axis.size).collect();
        let [lhs, rhs] = [0, 1].map(|side| {
            let strides = axes.iter().map(|axis| axis.strides[side]).collect();
            operands[side].map(|own| Layout { shape: shape.clone(), strides, ..own })
        });
        let n = 1 + rows.len();
        let stored = Layout::contiguous(&[&shape[1..n], &[group.size, column.size]].concat());
        let mut strides =
            stored.select_axes([n - 1].into_iter().chain(0..n - 1).chain([n])).strides;
        strides.resize(shape.len(), 0);
        Self { lhs, rhs, output: Layout { shape, strides, offset: 0 }, column: n, is_depthwise }
    }

    pub fn inner(&self) -> Range<usize> {
        self.column + 1..self.output.rank()
    }

    pub fn size(&self) -> MatmulSize {
        let shape = &self.output.shape;
        let [m, k] = [1..self.column, self.inner()].map(|axes| shape[axes].iter().product());
        MatmulSize { batches: shape[0], m, k, n: shape[self.column] }
    }

    /// Merges rows, and inner axes, as far as the operands and some more layouts of that shape allow.
    pub fn coalesce<'a>(&'a mut self, more: impl IntoIterator<Item = &'a mut Layout>) {
        let (rows, inner) = (1..self.column, self.inner());
        let own = [&mut self.lhs.layout, &mut self.rhs.layout, &mut self.output];
        let mut layouts = Vec::from_iter(own.into_iter().chain(more));
        coalesce_axes(&mut layouts, inner);
        let after_rows = layouts[0].rank() - rows.end;
        coalesce_axes(&mut layouts, rows);
        self.column = layouts[0].rank() - after_rows;
    }

    /// With as few axes as can be, and the inner ones in the order that the right operand has in memory.
    pub fn in_order_of_rhs(mut self) -> Self {
        let mut order = Dims::from_iter(0..self.output.rank());
        order[self.inner()].sort_by_key(|&axis| Reverse(self.rhs.layout.strides[axis]));
        for layout in [&mut self.lhs.layout, &mut self.rhs.layout, &mut self.output] {
            *layout = layout.select_axes(order.iter().copied());
        }
        self.coalesce([]);
        self
    }
}
