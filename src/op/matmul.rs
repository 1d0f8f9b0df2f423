//! The matrix product as data, and its definition.

use super::{Chain, Primitive, Reduction, View};
use crate::{
    DType,
    layout::{Dims, Layout, coalesce_leading},
};

/// `lhs[.., M, K] x rhs[.., K, N]`. The layouts have the same batch axes, at least one, and
/// nothing is empty. Each matrix of the output is row-major.
pub(crate) struct Matmul {
    pub lhs: View,
    pub rhs: View,
    pub output: Layout,
}

/// The sizes of a matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MatmulSize {
    pub batches: usize,
    pub m: usize,
    pub k: usize,
    pub n: usize,
}

impl MatmulSize {
    fn of(lhs: &Layout, rhs: &Layout) -> Self {
        let rows = lhs.rank() - 2;
        let batches = lhs.shape[..rows].iter().product();
        Self { batches, m: lhs.shape[rows], k: lhs.shape[rows + 1], n: rhs.shape[rows + 1] }
    }

    pub fn outputs(self) -> usize {
        self.batches * self.m * self.n
    }

    /// As [`Self::multiplications`], for a guess at the CPU's time.
    pub fn work(self) -> usize {
        self.outputs().saturating_mul(self.k)
    }

    /// It can pass 32 bits, though no tensor does.
    pub fn multiplications(self) -> u64 {
        (self.outputs() as u64).saturating_mul(self.k as u64)
    }
}

impl Matmul {
    /// Of operands with equal batch axes, into a row-major output.
    pub fn new(mut lhs: View, mut rhs: View) -> Self {
        stack_batches(&mut lhs.layout, &mut rhs.layout);
        let mut shape = Dims::from(&lhs.layout.shape[..lhs.layout.rank() - 1]);
        shape.push(rhs.layout.shape[shape.len()]);
        Self { lhs, rhs, output: Layout::contiguous(&shape) }.coalesced()
    }

    /// With as few batch axes as possible.
    pub fn coalesced(mut self) -> Self {
        coalesce_leading(&mut [&mut self.lhs.layout, &mut self.rhs.layout, &mut self.output], 2);
        self
    }

    pub fn size(&self) -> MatmulSize {
        MatmulSize::of(&self.lhs.layout, &self.rhs.layout)
    }

    /// Of the operands.
    pub fn dtype(&self) -> DType {
        self.lhs.storage.dtype
    }

    /// The definition: the terms as `[.., M, K, N]`, and how to combine them along K.
    pub fn terms(&self) -> (Chain, Reduction) {
        let MatmulSize { m, n, .. } = self.size();
        let rows = self.output.rank() - 2;
        let wide = self.dtype().wide();
        let lhs = self.lhs.map(|layout| layout.insert_axis(rows + 2, n, 0));
        let rhs = self.rhs.map(|layout| layout.insert_axis(rows, m, 0));
        let terms = Chain::copy(lhs).cast(wide).then(Primitive::Mul, |chain| {
            let factor = chain.push_view(rhs);
            chain.push_cast(factor, wide)
        });
        (terms, if self.dtype() == DType::Bool { Reduction::Max } else { Reduction::Sum })
    }
}

/// Where every batch has the same right matrix, the left ones may form a single tall matrix.
fn stack_batches(lhs: &mut Layout, rhs: &mut Layout) {
    let size = MatmulSize::of(lhs, rhs);
    let rows = lhs.rank() - 2;
    if size.batches > 1
        && (0..rows).all(|axis| rhs.shape[axis] == 1 || rhs.strides[axis] == 0)
        && let Some(tall) = lhs.compose(&Layout::contiguous(&[size.batches * size.m, size.k]))
    {
        (*lhs, *rhs) = (tall, rhs.select_axes([rows, rows + 1]));
    }
}
