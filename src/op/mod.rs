//! Operations as plain data: what a tensor asks of a back end.

mod attention;
mod chain;
mod contraction;
mod convolution;
#[cfg(feature = "fft")]
mod fft;
mod indexed;
#[cfg(feature = "linalg")]
mod linalg;
mod matmul;
mod primitive;
mod scalar;

use std::{borrow::Cow, sync::Arc};

use smallvec::SmallVec;

#[cfg(feature = "fft")]
pub(crate) use self::fft::{Fft, FftKind};
#[cfg(feature = "linalg")]
pub(crate) use self::linalg::{Linalg, MatrixOutput, Method, NO_FAILURE, Routine};
pub(crate) use self::{
    attention::{Attention, AttentionGradient},
    chain::{Action, Chain, Input, Step, StepList},
    contraction::{Contraction, PairedAxis},
    convolution::{Convolution, Slide},
    indexed::{Gather, Repeats, Scatter},
    matmul::{Matmul, MatmulSize},
    primitive::{Class, Primitive},
};
use crate::{DType, layout::Layout, storage::Storage};

/// All that a back end can be asked to compute. None of it is empty.
///
/// Where a back end does not support one, the tensor layer computes its definition from simpler ones.
#[derive(Clone, Copy)]
pub(crate) enum Op<'a> {
    Elementwise(&'a Elementwise),
    Interleave(&'a Interleave),
    Reduce(&'a Reduce),
    Gather(&'a Gather),
    Scatter(&'a Scatter),
    Scan(&'a Scan),
    Sort(&'a Sort),
    ArgSearch(&'a ArgSearch),
    Normalize(&'a Normalize),
    Matmul(&'a Matmul),
    Convolve(&'a Convolution),
    Contract(&'a Contraction),
    Attend(&'a Attention),
    AttendGradient(&'a AttentionGradient),
    #[cfg(feature = "fft")]
    Fft(&'a Fft),
    /// It has several outputs, and [`Self::dtype`] and [`Self::len`] are of the first.
    #[cfg(feature = "linalg")]
    Linalg(&'a Linalg),
}

type Sources<'a> = SmallVec<[(&'a Storage, &'a Layout); 6]>;

impl<'a> Op<'a> {
    /// Of its results, before any epilogue. Sums and norms are wide, and an epilogue rounds them.
    pub fn dtype(self) -> DType {
        match self {
            Self::Elementwise(Elementwise { chain, .. })
            | Self::Interleave(Interleave { chain })
            | Self::Reduce(Reduce { chain, .. })
            | Self::Scatter(Scatter { values: chain, .. })
            | Self::Scan(Scan { chain, .. }) => chain.dtype(),
            Self::Normalize(op) => op.chain.dtype().wide(),
            Self::Matmul(Matmul { lhs, .. })
            | Self::Convolve(Convolution { input: lhs, .. })
            | Self::Contract(Contraction { lhs, .. }) => lhs.storage.dtype.wide(),
            Self::Sort(_) | Self::ArgSearch(_) => DType::I64,
            Self::Gather(gather) => gather.source.storage.dtype,
            Self::Attend(op) => op.queries.storage.dtype,
            Self::AttendGradient(op) => op.gradient.dtype,
            #[cfg(feature = "fft")]
            Self::Fft(op) => op.source.storage.dtype,
            #[cfg(feature = "linalg")]
            Self::Linalg(op) => op.number.real(),
        }
    }

    /// How many results it has.
    pub fn len(self) -> usize {
        match self {
            Self::Elementwise(Elementwise { chain, .. })
            | Self::Scatter(Scatter { values: chain, .. })
            | Self::Scan(Scan { chain, .. })
            | Self::Normalize(Normalize { chain, .. }) => chain.len(),
            Self::Interleave(op) => 2 * op.chain.len(),
            Self::Convolve(op) => op.output_shape().iter().product(),
            Self::Contract(product) => product.size().outputs(),
            Self::Sort(sort) => sort.rows() * sort.keep,
            Self::ArgSearch(ArgSearch { kind: SearchKind::Nonzero { count }, .. }) => *count,
            Self::ArgSearch(ArgSearch { chain, .. }) => {
                chain.len() / chain.shape[chain.shape.len() - 1]
            }
            Self::Reduce(Reduce { chain, axis, .. }) => chain.len() / chain.shape[*axis],
            Self::Gather(gather) => gather.indices.layout.len(),
            Self::Matmul(product) => product.output.len(),
            Self::Attend(op) => op.output.len(),
            Self::AttendGradient(op) => op.len(),
            #[cfg(feature = "fft")]
            Self::Fft(op) => op.output_len(),
            #[cfg(feature = "linalg")]
            Self::Linalg(op) => op.batch() * op.outputs()[0].parts(),
        }
    }

    /// The stored values that it reads.
    pub fn sources(self) -> Sources<'a> {
        Fused::from(self).sources()
    }

    #[inline]
    fn for_each_source(self, visit: &mut impl FnMut(&'a Storage, &'a Layout)) {
        let (chain, views): (Option<&Chain>, &[Option<&View>]) = match self {
            Self::Elementwise(Elementwise { chain, .. })
            | Self::Interleave(Interleave { chain })
            | Self::Reduce(Reduce { chain, .. })
            | Self::Sort(Sort { chain, .. })
            | Self::Normalize(Normalize { chain, .. })
            | Self::ArgSearch(ArgSearch { chain, .. }) => (Some(chain), &[]),
            Self::Scatter(Scatter { values, indices, .. }) => (Some(values), &[Some(indices)]),
            Self::Scan(Scan { chain, keys, .. }) => (Some(chain), &[keys.as_ref()]),
            Self::Attend(Attention { queries, keys, values, mask, .. })
            | Self::AttendGradient(AttentionGradient {
                forward: Attention { queries, keys, values, mask, .. },
                ..
            }) => (None, &[Some(queries), Some(keys), Some(values), mask.as_ref()]),
            Self::Gather(Gather { source: lhs, indices: rhs, .. })
            | Self::Matmul(Matmul { lhs, rhs, .. })
            | Self::Convolve(Convolution { input: lhs, weight: rhs, .. })
            | Self::Contract(Contraction { lhs, rhs, .. }) => (None, &[Some(lhs), Some(rhs)]),
            #[cfg(feature = "fft")]
            Self::Fft(op) => (None, &[Some(&op.source)]),
            #[cfg(feature = "linalg")]
            Self::Linalg(op) => (None, &[Some(&op.lhs), op.rhs.as_ref()]),
        };
        if let Some(chain) = chain {
            chain.sources().for_each(|(storage, layout)| visit(storage, layout));
        }
        for view in views.iter().flatten() {
            visit(&view.storage, &view.layout);
        }
        if let Self::AttendGradient(op) = self {
            visit(&op.gradient, &op.forward.output);
        }
    }

    /// With a chain that its results go through before they are stored.
    pub fn then(self, epilogue: &'a Chain) -> Fused<'a> {
        Fused { op: self, epilogue: Some(epilogue).filter(|chain| !chain.is_identity()) }
    }
}

/// An operation, and its epilogue if it has one.
#[derive(Clone, Copy)]
pub(crate) struct Fused<'a> {
    pub op: Op<'a>,
    pub epilogue: Option<&'a Chain>,
}

impl<'a> From<Op<'a>> for Fused<'a> {
    fn from(op: Op<'a>) -> Self {
        Self { op, epilogue: None }
    }
}

impl<'a> Fused<'a> {
    /// Of the result, and then of each kept step.
    #[inline]
    pub fn output_dtypes(self) -> impl Iterator<Item = DType> {
        let (result, kept, steps) = match (self.epilogue, self.op) {
            (Some(chain), _) | (None, Op::Elementwise(Elementwise { chain, .. })) => {
                (chain.dtype(), &chain.kept[..], &chain.steps[..])
            }
            (None, op) => (op.dtype(), &[][..], &[][..]),
        };
        std::iter::once(result).chain(kept.iter().map(|&step| steps[step].dtype))
    }

    pub fn sources(self) -> Sources<'a> {
        let mut sources = Sources::new();
        self.for_each_source(|storage, layout| sources.push((storage, layout)));
        sources
    }

    /// As [`Self::sources`], for what every launch does.
    #[inline]
    pub fn for_each_source(self, mut visit: impl FnMut(&'a Storage, &'a Layout)) {
        self.op.for_each_source(&mut visit);
        if let Some(epilogue) = self.epilogue {
            epilogue.sources().for_each(|(storage, layout)| visit(storage, layout));
        }
    }

    /// The epilogue, which may do nothing.
    pub fn epilogue_or_identity(self) -> Cow<'a, Chain> {
        match self.epilogue {
            Some(chain) => Cow::Borrowed(chain),
            None => Cow::Owned(Chain::root(&[self.op.len()], self.op.dtype())),
        }
    }
}

/// A view of stored values.
#[derive(Clone)]
pub(crate) struct View {
    pub storage: Arc<Storage>,
    pub layout: Layout,
}

impl View {
    /// Another view of the same storage.
    pub fn map(&self, change: impl FnOnce(Layout) -> Layout) -> Self {
        Self { storage: self.storage.clone(), layout: change(self.layout.clone()) }
    }
}

/// Writes a chain's values to `place`, whose offsets rise in row-major order. If the chain keeps
/// steps, that is the row-major layout.
pub(crate) struct Elementwise {
    pub chain: Chain,
    pub place: Layout,
}

impl Elementwise {
    #[inline]
    pub fn new(mut chain: Chain, mut place: Layout) -> Self {
        chain.coalesce(&mut place);
        Self { chain, place }
    }
}

/// Writes a chain's result and its one kept step in turn. Both are f32, or both f64.
pub(crate) struct Interleave {
    pub chain: Chain,
}

impl Interleave {
    pub fn new(mut chain: Chain) -> Self {
        chain.coalesce(&mut Layout::contiguous(&chain.shape));
        Self { chain }
    }
}

/// How a reduction combines its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Product,
    Max,
    Min,
}

/// Combines the values of a chain, whose dtype is wide, along one axis into a row-major output.
pub(crate) struct Reduce {
    pub chain: Chain,
    pub reduction: Reduction,
    pub axis: usize,
}

impl Reduce {
    /// For each term, where its result lies.
    pub fn results(&self) -> Layout {
        let mut shape = self.chain.shape.clone();
        let terms = shape.remove(self.axis);
        Layout::contiguous(&shape).insert_axis(self.axis, terms, 0)
    }
}

/// What is done to the values along one axis.
#[derive(Clone, Copy)]
pub(crate) enum Normalization {
    Softmax,
    LogSoftmax,
    Layer { epsilon: f64 },
    Rms { epsilon: f64 },
}

impl Normalization {
    pub fn name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::Layer { .. } => "layer_norm",
            Self::Rms { .. } => "rms_norm",
        }
    }
}

/// Normalises a chain along its last axis.
pub(crate) struct Normalize {
    pub chain: Chain,
    pub normalization: Normalization,
    /// A permutation of the row-major layout.
    pub place: Layout,
}

impl Normalize {
    pub fn columns(&self) -> usize {
        self.chain.shape[self.chain.shape.len() - 1]
    }
}

/// Writes the running sums along one axis of a chain, whose dtype is wide, to `place`.
pub(crate) struct Scan {
    pub chain: Chain,
    pub axis: usize,
    /// Sorted u32 values, with the chain's shape. A sum starts anew where they change.
    pub keys: Option<View>,
    pub place: Layout,
}

/// Sorts a chain of i64 along its last axis, and writes the start of each row.
pub(crate) struct Sort {
    pub chain: Chain,
    pub keep: usize,
}

impl Sort {
    pub fn columns(&self) -> usize {
        self.chain.shape[self.chain.shape.len() - 1]
    }

    pub fn rows(&self) -> usize {
        self.chain.len() / self.columns()
    }
}

/// Writes the positions of some of a chain's values.
pub(crate) struct ArgSearch {
    pub chain: Chain,
    pub kind: SearchKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SearchKind {
    /// In each row, the first NaN or else the first such value.
    Greatest,
    Least,
    /// In row-major order, of bools that have been counted.
    Nonzero {
        count: usize,
    },
}
