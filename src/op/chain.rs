//! Elementwise work that runs as one kernel, or before or after another operation in its kernel.

use std::{fmt, sync::Arc};

use smallvec::SmallVec;

use super::{Class, Primitive, View};
use crate::{
    DType,
    layout::{Dims, Layout, coalesce_leading, joined, set_single},
    storage::Storage,
};

/// One line of a chain's formula. Its value is rounded to `dtype`, as it would be if it were stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub action: Action,
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    /// An element of one of the chain's inputs.
    Input(usize),
    /// One of the chain's scalars.
    Scalar(usize),
    /// In an epilogue, the result of the operation that it follows.
    Root,
    /// A primitive of earlier steps.
    Apply(Primitive, StepList),
}

/// The numbers of the steps that a primitive takes. They are kept short, since chains are often moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct StepList {
    steps: [u16; 3],
    len: u8,
}

impl StepList {
    pub fn push(&mut self, step: usize) {
        self.steps[usize::from(self.len)] = step.try_into().expect("pending work is bounded");
        self.len += 1;
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.steps[..self.len.into()].iter().map(|&step| step.into())
    }
}

impl FromIterator<usize> for StepList {
    fn from_iter<I: IntoIterator<Item = usize>>(steps: I) -> Self {
        let mut list = Self::default();
        for step in steps {
            list.push(step);
        }
        list
    }
}

impl Step {
    pub fn primitive(&self) -> Option<Primitive> {
        if let Action::Apply(primitive, _) = self.action { Some(primitive) } else { None }
    }

    /// About how many instructions it takes.
    pub fn instructions(&self) -> usize {
        if self.primitive().is_none_or(|own| own.class() == Class::Simple) { 2 } else { 32 }
    }
}

/// What a chain reads.
#[derive(Clone)]
pub(crate) struct Input {
    /// `None` stands for the u32 sequence 0, 1, 2, .., which takes no memory.
    pub storage: Option<Arc<Storage>>,
    pub layout: Layout,
}

/// The last step is the result. Inputs and scalars are in the order of the steps that name them.
///
/// A chain with a [`Root`](Action::Root) is an epilogue. Its row-major positions are those of its
/// operation's output.
#[derive(Clone)]
pub(crate) struct Chain {
    pub shape: Dims,
    pub steps: Vec<Step>,
    /// Each has the chain's shape.
    pub inputs: Vec<Input>,
    /// Bits, in the wide type of the step that names them.
    pub scalars: SmallVec<[u64; 2]>,
    /// Earlier steps whose values are stored too, each in an output of its own.
    pub kept: SmallVec<[usize; 2]>,
}

impl Chain {
    /// One that has no steps yet.
    #[inline]
    pub fn new(shape: Dims) -> Self {
        Self {
            shape,
            steps: Vec::with_capacity(32),
            inputs: Vec::new(),
            scalars: SmallVec::new(),
            kept: SmallVec::new(),
        }
    }

    /// The chain that yields a view's values unchanged.
    pub fn copy(view: View) -> Self {
        let mut chain = Self::new(view.layout.shape.clone());
        chain.push_view(view);
        chain
    }

    /// The epilogue that yields an operation's results unchanged.
    pub fn root(shape: &[usize], dtype: DType) -> Self {
        let mut chain = Self::new(joined([shape]));
        chain.push(Action::Root, dtype);
        chain
    }

    /// Whether this epilogue only stores the results, at most in another dtype.
    pub fn only_casts(&self) -> bool {
        self.kept.is_empty()
            && match &self.steps[..] {
                [_] => true,
                [_, last] => last.primitive() == Some(Primitive::Cast),
                _ => false,
            }
    }

    /// Whether this epilogue does nothing.
    pub fn is_identity(&self) -> bool {
        self.steps.len() == 1
    }

    /// The source, if this chain only moves bits.
    pub fn as_copy(&self) -> Option<(&Storage, &Layout)> {
        match (&self.steps[..], &self.inputs[..]) {
            ([_], [Input { storage: Some(storage), layout }]) => Some((storage, layout)),
            _ => None,
        }
    }

    pub fn last(&self) -> usize {
        self.steps.len() - 1
    }

    pub fn dtype(&self) -> DType {
        self.steps[self.last()].dtype
    }

    /// Of the result, and then of the kept steps.
    pub fn output_dtypes(&self) -> impl Iterator<Item = DType> {
        [self.dtype()].into_iter().chain(self.kept.iter().map(|&step| self.steps[step].dtype))
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// About how many instructions an element takes.
    pub fn instructions(&self) -> usize {
        self.steps.iter().map(Step::instructions).sum()
    }

    /// The stored values that it reads.
    pub fn sources(&self) -> impl Iterator<Item = (&Storage, &Layout)> {
        self.inputs.iter().filter_map(|input| Some((input.storage.as_deref()?, &input.layout)))
    }

    /// Returns the step's number, as the other `push` methods do.
    #[inline]
    pub fn push(&mut self, action: Action, dtype: DType) -> usize {
        self.steps.push(Step { action, dtype });
        self.last()
    }

    #[inline]
    pub fn push_input(&mut self, input: Input, dtype: DType) -> usize {
        if self.inputs.is_empty() {
            // Most chains then never have to grow.
            self.inputs.reserve(8);
        }
        self.inputs.push(input);
        self.push(Action::Input(self.inputs.len() - 1), dtype)
    }

    pub fn push_view(&mut self, View { storage, layout }: View) -> usize {
        let dtype = storage.dtype;
        self.push_input(Input { storage: Some(storage), layout }, dtype)
    }

    pub fn push_scalar(&mut self, bits: u64, dtype: DType) -> usize {
        self.scalars.push(bits);
        self.push(Action::Scalar(self.scalars.len() - 1), dtype)
    }

    /// A cast, unless the step has that dtype already.
    pub fn push_cast(&mut self, step: usize, dtype: DType) -> usize {
        if dtype == self.steps[step].dtype {
            return step;
        }
        self.push(Action::Apply(Primitive::Cast, StepList::from_iter([step])), dtype)
    }

    /// A primitive of two steps, in the first one's wide dtype.
    pub fn push_binary(&mut self, primitive: Primitive, lhs: usize, rhs: usize) -> usize {
        let dtype = self.steps[lhs].dtype.wide();
        self.push(Action::Apply(primitive, StepList::from_iter([lhs, rhs])), dtype)
    }

    /// Goes on with the result in another dtype.
    pub fn cast(mut self, dtype: DType) -> Self {
        self.push_cast(self.last(), dtype);
        self
    }

    /// Goes on with a primitive of the result and the step that `operand` pushes.
    pub fn then(mut self, primitive: Primitive, operand: impl FnOnce(&mut Self) -> usize) -> Self {
        let result = self.last();
        let operand = operand(&mut self);
        self.push_binary(primitive, result, operand);
        self
    }

    /// Goes on with an epilogue of the same shape, whose root is this chain's result.
    pub fn followed_by(mut self, epilogue: &Self) -> Self {
        let root = self.last();
        let mut renumbered = SmallVec::<[usize; 16]>::new();
        for &Step { action, dtype } in &epilogue.steps {
            renumbered.push(match action {
                Action::Root => root,
                Action::Input(input) => self.push_input(epilogue.inputs[input].clone(), dtype),
                Action::Scalar(scalar) => self.push_scalar(epilogue.scalars[scalar], dtype),
                Action::Apply(primitive, operands) => {
                    let operands = operands.iter().map(|operand| renumbered[operand]).collect();
                    self.push(Action::Apply(primitive, operands), dtype)
                }
            });
        }
        self.kept.extend(epilogue.kept.iter().map(|&step| renumbered[step]));
        self
    }

    /// The cast that this epilogue starts with, if nothing else sees the root, and what then remains.
    pub fn split_cast(&self) -> Option<(DType, Self)> {
        let root = self.steps.iter().position(|step| step.action == Action::Root)?;
        let takes_root = |step: &Step| matches!(step.action, Action::Apply(_, list) if list.iter().any(|step| step == root));
        let &Step { dtype, .. } = self
            .steps
            .get(root + 1)
            .filter(|step| step.primitive() == Some(Primitive::Cast) && takes_root(step))?;
        if self.kept.contains(&root) || self.steps[root + 2..].iter().any(takes_root) {
            return None;
        }
        // Both steps then stand for the new root.
        let mut rest = self.clone();
        rest.steps[root + 1].action = Action::Root;
        Some((dtype, Self::root(&self.shape, dtype).followed_by(&rest)))
    }

    /// The values that a view has of this chain's row-major ones. `None` where some input has no strides for it.
    pub fn viewed(&self, view: &Layout) -> Option<Self> {
        let mut inputs = Vec::with_capacity(self.inputs.len());
        for Input { storage, layout } in &self.inputs {
            inputs.push(Input { storage: storage.clone(), layout: layout.compose(view)? });
        }
        Some(Self {
            shape: view.shape.clone(),
            steps: self.steps.clone(),
            inputs,
            scalars: SmallVec::from_slice(&self.scalars),
            kept: SmallVec::from_slice(&self.kept),
        })
    }

    /// Whether [`Self::viewed`] gives a chain.
    pub fn can_be_viewed(&self, view: &Layout) -> bool {
        self.inputs.iter().all(|input| input.layout.compose(view).is_some())
    }

    /// Puts the axes in another order.
    pub fn permute(&mut self, order: &[usize]) {
        if order.is_sorted() {
            return;
        }
        self.shape = order.iter().map(|&axis| self.shape[axis]).collect();
        for input in &mut self.inputs {
            input.layout = input.layout.select_axes(order.iter().copied());
        }
    }

    /// Merges axes as far as the inputs and `output` allow.
    pub fn coalesce(&mut self, output: &mut Layout) {
        let is_dense = |layout: &Layout| layout.as_range().is_some();
        if !is_dense(output) || !self.inputs.iter().all(|input| is_dense(&input.layout)) {
            return self.coalesce_leading(output, 0);
        }
        // Most work is like this, and small work would notice the general way.
        let len = self.len();
        for input in &mut self.inputs {
            input.layout.flatten(len);
        }
        output.flatten(len);
        set_single(&mut self.shape, len);
    }

    /// Merges axes likewise, but for the last ones.
    pub fn coalesce_leading(&mut self, output: &mut Layout, kept: usize) {
        let mut layouts = SmallVec::<[_; 8]>::new();
        for input in &mut self.inputs {
            layouts.push(&mut input.layout);
        }
        layouts.push(&mut *output);
        coalesce_leading(&mut layouts, kept);
        drop(layouts);
        self.shape = output.shape.clone();
    }

    /// For the placement log: ` of exp mul`, or nothing if no step computes.
    pub fn as_operand(&self) -> impl fmt::Display {
        self.named_after(" of ")
    }

    /// Likewise ` then add tanh`.
    pub fn as_epilogue(&self) -> impl fmt::Display {
        self.named_after(" then ")
    }

    fn named_after(&self, word: &'static str) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.steps.iter().any(|step| step.primitive().is_some()) {
            true => write!(f, "{word}{self}"),
            false => Ok(()),
        })
    }
}

/// The primitives in order, for the placement log.
impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> =
            self.steps.iter().filter_map(Step::primitive).map(Primitive::name).collect();
        match names[..] {
            [] if self.as_copy().is_some() => f.write_str("copy"),
            [] => f.write_str("fill"),
            _ => f.write_str(&names.join(" ")),
        }
    }
}
