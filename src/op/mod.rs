//! Operations as plain data: what a tensor asks of a back end.

mod attention;
mod chain;
mod contraction;
mod indexed;
mod matmul;
mod primitive;

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

pub(crate) use self::{
    attention::Attention,
    chain::{Action, Chain, Input, Step, Steps},
    contraction::{Contraction, PairedAxis},
    indexed::{Gather, Repeats, Scatter},
    matmul::{Matmul, MatmulSize},
    primitive::{Class, Primitive},
};
use crate::{DType, layout::Layout, storage::Storage};

/// All that a back end can be asked to compute. None of it is empty.
///
/// Every back end supports the first three, and the simplest cases of the next three. All else has
/// a definition over those, which serves wherever a back end has no kernel for it.
#[derive(Clone, Copy)]
pub(crate) enum Op<'a> {
    Elementwise(&'a Elementwise),
    Reduce(&'a Reduce),
    Gather(&'a Gather),
    Scatter(&'a Scatter),
    Scan(&'a Scan),
    Sort(&'a Sort),
    Locate(&'a Locate),
    Normalize(&'a Normalize),
    Matmul(&'a Matmul),
    Contract(&'a Contraction),
    Fork(&'a Fork),
    Attend(&'a Attention),
}

impl<'a> Op<'a> {
    /// Of the output.
    pub fn dtype(self) -> DType {
        match self {
            Self::Elementwise(Elementwise { chain, .. })
            | Self::Reduce(Reduce { chain, .. })
            | Self::Scatter(Scatter { values: chain, .. })
            | Self::Scan(Scan { chain, .. })
            | Self::Fork(Fork { chain, .. })
            | Self::Normalize(Normalize { chain, .. }) => chain.dtype(),
            Self::Contract(product) => product.lhs.storage.dtype.wide(),
            Self::Sort(_) | Self::Locate(_) => DType::I64,
            Self::Gather(gather) => gather.source.storage.dtype,
            Self::Matmul(product) => product.dtype(),
            Self::Attend(op) => op.queries.storage.dtype,
        }
    }

    /// How many elements it writes.
    pub fn len(self) -> usize {
        match self {
            Self::Elementwise(Elementwise { chain, .. })
            | Self::Scatter(Scatter { values: chain, .. })
            | Self::Scan(Scan { chain, .. })
            | Self::Fork(Fork { chain, .. })
            | Self::Normalize(Normalize { chain, .. }) => chain.len(),
            Self::Contract(product) => product.size().outputs(),
            Self::Sort(sort) => sort.rows() * sort.keep,
            Self::Locate(Locate { wanted: Wanted::Nonzero { count }, .. }) => *count,
            Self::Locate(Locate { chain, .. }) => chain.len() / chain.shape[chain.shape.len() - 1],
            Self::Reduce(Reduce { chain, axis, .. }) => chain.len() / chain.shape[*axis],
            Self::Gather(gather) => gather.indices.layout.len(),
            Self::Matmul(product) => product.output.len(),
            Self::Attend(op) => op.output.len(),
        }
    }

    /// The stored values that it reads.
    pub fn sources(self) -> impl Iterator<Item = (&'a Storage, &'a Layout)> {
        let (inputs, views): (&[Input], SmallVec<[&View; 3]>) = match self {
            Self::Elementwise(Elementwise { chain, .. })
            | Self::Reduce(Reduce { chain, .. })
            | Self::Sort(Sort { chain, .. })
            | Self::Fork(Fork { chain, .. })
            | Self::Locate(Locate { chain, .. }) => (&chain.inputs, SmallVec::new()),
            Self::Scatter(Scatter { values, indices, .. }) => {
                (&values.inputs, [indices][..].into())
            }
            Self::Scan(Scan { chain, keys, .. }) => (&chain.inputs, keys.iter().collect()),
            Self::Normalize(Normalize { chain, gain, bias, .. }) => {
                (&chain.inputs, gain.iter().chain(bias).collect())
            }
            Self::Gather(Gather { source, indices, .. }) => (&[], [source, indices][..].into()),
            Self::Attend(Attention { queries, keys, values, mask, .. }) => {
                (&[], [queries, keys, values].into_iter().chain(mask).collect())
            }
            Self::Contract(Contraction { lhs, rhs, .. }) => (&[], [lhs, rhs][..].into()),
            Self::Matmul(Matmul { lhs, rhs, bias, .. }) => {
                (&[], [lhs, rhs].into_iter().chain(bias).collect())
            }
        };
        let stored =
            inputs.iter().filter_map(|input| Some((input.storage.as_deref()?, &input.layout)));
        stored.chain(views.into_iter().map(|view| (&*view.storage, &view.layout)))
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

/// Writes a chain's values to `place`, whose offsets rise in row-major order.
pub(crate) struct Elementwise {
    pub chain: Chain,
    pub place: Layout,
}

impl Elementwise {
    pub fn new(mut chain: Chain, mut place: Layout) -> Self {
        chain.coalesce(&mut place);
        Self { chain, place }
    }
}

/// Writes a chain's values, and those of some earlier steps too, each to a row-major output.
pub(crate) struct Fork {
    pub chain: Chain,
    /// In the order of their steps, all of which compute.
    pub branches: Vec<Branch>,
}

pub(crate) struct Branch {
    pub step: usize,
    pub output: Mutex<Storage>,
}

/// How a reduction combines its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Product,
    Max,
    Min,
}

/// Combines values along one axis, into a row-major output.
pub(crate) struct Reduce {
    pub chain: Chain,
    /// The step that gives the terms, in a wide dtype. The later ones finish each result, as by
    /// dividing it for a mean: to them, this step's value is the combined one.
    pub terms: usize,
    pub reduction: Reduction,
    pub axis: usize,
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

/// Normalises a chain along its last axis, multiplies by a gain, adds a bias, and rounds once.
pub(crate) struct Normalize {
    pub chain: Chain,
    pub normalization: Normalization,
    /// These two are vectors as long as a row.
    pub gain: Option<View>,
    pub bias: Option<View>,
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
pub(crate) struct Locate {
    pub chain: Chain,
    pub wanted: Wanted,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    /// In each row, the first NaN or else the first such value.
    Greatest,
    Least,
    /// In row-major order, of bools that have been counted.
    Nonzero {
        count: usize,
    },
}
