//! A product as operands over one box of indices, which the planner can cut.

use std::ops::Range;

use crate::{
    DType,
    backend::gpu::{
        ACCEPTED,
        planner::{Operand, Operands},
    },
    layout::Layout,
    op::{Chain, Matmul, MatmulSize},
    storage::Storage,
};

/// Where these lie among a product's operands.
const OUTPUT: usize = 0;
const LHS: usize = 1;
const RHS: usize = 2;

/// A product's box of indices is `[batch axes.., m.., n, k..]`. These are where the last three start.
/// Only windows have several axes for m or k.
#[derive(Clone, Copy)]
pub(super) struct Axes {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl Axes {
    pub fn size(self, shape: &[usize]) -> MatmulSize {
        MatmulSize {
            batches: shape[..self.m].iter().product(),
            m: shape[self.m..self.n].iter().product(),
            k: shape[self.k..].iter().product(),
            n: shape[self.n],
        }
    }
}

/// An axis of a convolution's input that has padding.
pub(super) struct PaddedAxis {
    /// Of each term, along that axis with its padding.
    pub coordinates: Layout,
    /// Those that are not padding.
    pub inside: Range<usize>,
}

pub(super) struct Product<'a> {
    /// In the order of the fields of [`Parts`].
    pub operands: Operands<'a>,
    pub axes: Axes,
    /// Of the left and right operands.
    pub dtype: DType,
    /// Its first step is the root. The operands have its inputs' layouts.
    pub epilogue: Chain,
    /// For a product over windows, [`PaddedAxis::inside`] of each padded axis.
    pub windows: Option<Vec<Range<usize>>>,
}

/// The operands of a product, or of a piece of one.
pub(super) struct Parts<'p, 'a> {
    pub output: &'p Operand<'a>,
    pub lhs: &'p Operand<'a>,
    pub rhs: &'p Operand<'a>,
    /// These two are the epilogue's.
    pub inputs: &'p [Operand<'a>],
    pub kept: &'p [Operand<'a>],
    /// [`PaddedAxis::coordinates`] of each padded axis.
    pub coordinates: &'p [Operand<'a>],
}

/// Where a product's sums go.
#[derive(Clone, Copy)]
pub(super) enum Destination<'a> {
    /// As they are, in the wide dtype.
    Partials(&'a Storage),
    Outputs {
        epilogue: &'a Chain,
        outputs: &'a [Storage],
    },
}

impl<'a> Product<'a> {
    /// `output` is the layout of the sums over the box.
    #[inline]
    pub fn new(
        [lhs, rhs]: [Operand<'a>; 2],
        output: Layout,
        axes: Axes,
        to: Destination<'a>,
    ) -> Self {
        let dtype = lhs.storage.expect("it is stored").dtype;
        let mut epilogue = Chain::root(&[], dtype.wide());
        let mut operands = Operands::with_capacity(6);
        match to {
            Destination::Partials(partials) => {
                operands.extend([Operand::new(partials, output), lhs, rhs]);
            }
            Destination::Outputs { epilogue: chain, outputs } => {
                epilogue = epilogue.followed_by(chain);
                operands.extend([Operand::new(&outputs[0], output.clone()), lhs, rhs]);
                for input in &chain.inputs {
                    let layout = input.layout.compose(&output).expect(ACCEPTED);
                    let storage = input.storage.as_deref();
                    operands.push(Operand { storage, ..Operand::counter(layout) });
                }
                operands.extend(outputs[1..].iter().map(|kept| Operand::new(kept, output.clone())));
            }
        }
        Self { operands, axes, dtype, epilogue, windows: None }
    }

    pub fn of_matmul(product: &'a Matmul, to: Destination<'a>) -> Self {
        let Matmul { lhs, rhs, output } = product;
        let size = product.size();
        let m = output.rank() - 2;
        let axes = Axes { m, n: m + 1, k: m + 2 };
        let transposed = rhs.layout.select_axes((0..m).chain([m + 1, m]));
        let factors = [
            Operand::new(&lhs.storage, lhs.layout.clone().insert_axis(axes.n, size.n, 0)),
            Operand::new(&rhs.storage, transposed.insert_axis(axes.m, size.m, 0)),
        ];
        Self::new(factors, output.clone().insert_axis(axes.k, size.k, 0), axes, to)
    }

    /// Makes it a product over windows, whose input has these padded axes.
    pub fn with_windows(mut self, padded: &[PaddedAxis]) -> Self {
        self.operands.extend(padded.iter().map(|axis| Operand::counter(axis.coordinates.clone())));
        Self { windows: Some(padded.iter().map(|axis| axis.inside.clone()).collect()), ..self }
    }

    /// The product of the swapped operands, whose results go to the same places.
    pub fn transposed(mut self) -> Self {
        self.operands.swap(LHS, RHS);
        for operand in &mut self.operands {
            operand.layout.shape.swap(self.axes.m, self.axes.n);
            operand.layout.strides.swap(self.axes.m, self.axes.n);
        }
        self
    }

    /// With each of `count` sets of partial sums `stride` further on in the output.
    pub fn with_partial_sets(mut self, count: usize, stride: usize) -> Self {
        self.operands[OUTPUT].overhang = (count - 1) * stride;
        self
    }

    /// With some slices of one of k's axes as one more batch axis. Their outputs lie `len` apart.
    pub fn sliced(mut self, axis: usize, slices: Range<usize>, depth: usize, len: usize) -> Self {
        let Axes { m, n, k } = self.axes;
        for Operand { layout, .. } in &mut self.operands {
            let terms = depth.min(layout.shape[k + axis] - slices.start * depth);
            let stride = depth * layout.strides[k + axis];
            *layout = layout.clone().slice(k + axis, 0..terms).insert_axis(0, slices.end, stride);
        }
        self.operands[OUTPUT].layout.strides[0] = len;
        for Operand { layout, .. } in &mut self.operands {
            *layout = layout.clone().slice(0, slices.clone());
        }
        Self { axes: Axes { m: m + 1, n: n + 1, k: k + 1 }, ..self }
    }

    /// Names these operands, or those of a piece.
    pub fn parts<'p, 'o>(&self, operands: &'p [Operand<'o>]) -> Parts<'p, 'o> {
        let [output, lhs, rhs, rest @ ..] = operands else { unreachable!("a product has them") };
        let (inputs, rest) = rest.split_at(self.epilogue.inputs.len());
        let (kept, coordinates) = rest.split_at(self.epilogue.kept.len());
        Parts { output, lhs, rhs, inputs, kept, coordinates }
    }

    pub fn whole(&self) -> Parts<'_, 'a> {
        self.parts(&self.operands)
    }

    pub fn shape(&self) -> &[usize] {
        &self.whole().output.layout.shape
    }

    pub fn size(&self) -> MatmulSize {
        self.axes.size(self.shape())
    }

    /// Whether the packs of the left operand, and of the right one, lie along k.
    pub fn is_along_k(&self) -> [bool; 2] {
        let Parts { lhs, rhs, coordinates, .. } = self.whole();
        let [lhs, rhs] = [lhs, rhs].map(|operand| operand.layout.strides.last() == Some(&1));
        // A pack of channels is all padding or none.
        [lhs || !coordinates.is_empty(), rhs]
    }
}
