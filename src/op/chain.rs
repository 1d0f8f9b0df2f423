//! Elementwise work that runs as one kernel, or inside another.

use std::{fmt, sync::Arc};

use smallvec::SmallVec;

use super::{Class, Primitive, View};
use crate::{
    DType,
    layout::{Dims, Layout, coalesce},
    storage::Storage,
};

/// One line of a chain's formula. Its value is rounded to `dtype`, so fusing changes no result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub action: Action,
    pub dtype: DType,
}

pub(crate) type Steps = SmallVec<[Step; 6]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    /// An element of one of the chain's inputs.
    Input(usize),
    /// One of the chain's scalars.
    Scalar(usize),
    /// A primitive of earlier steps.
    Apply(Primitive, Dims),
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
#[derive(Clone, Default)]
pub(crate) struct Chain {
    pub shape: Dims,
    pub steps: Steps,
    /// Each has the chain's shape.
    pub inputs: SmallVec<[Input; 3]>,
    /// Bits, in the wide type of the step that names them.
    pub scalars: SmallVec<[u64; 2]>,
}

impl Chain {
    /// The chain that yields a view's values unchanged.
    pub fn copy(view: View) -> Self {
        let mut chain = Self { shape: view.layout.shape.clone(), ..Self::default() };
        chain.push_view(view);
        chain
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

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Returns the step's number, as the other `push` methods do.
    pub fn push(&mut self, action: Action, dtype: DType) -> usize {
        self.steps.push(Step { action, dtype });
        self.last()
    }

    pub fn push_input(&mut self, input: Input, dtype: DType) -> usize {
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

    /// Goes on with the result in another dtype.
    pub fn cast(mut self, dtype: DType) -> Self {
        if dtype != self.dtype() {
            self.push(Action::Apply(Primitive::Cast, [self.last()][..].into()), dtype);
        }
        self
    }

    /// Goes on with a primitive of the result and the step that `operand` pushes, in the wide type.
    pub fn then(mut self, primitive: Primitive, operand: impl FnOnce(&mut Self) -> usize) -> Self {
        let (dtype, operands) = (self.dtype().wide(), [self.last(), operand(&mut self)]);
        self.push(Action::Apply(primitive, operands[..].into()), dtype);
        self
    }

    /// The steps up to and including one.
    pub fn up_to(&self, step: usize) -> Self {
        let mut head = Self { shape: self.shape.clone(), ..Self::default() };
        self.steps[..=step].iter().for_each(|step| head.adopt(self, step, 0));
        head
    }

    /// The later steps, with stored values in place of that step's. They use no earlier one, and
    /// their inputs do not vary along any axis where `values` has another size.
    pub fn after(&self, step: usize, values: View) -> Self {
        let mut tail = Self::copy(values);
        self.steps[step + 1..].iter().for_each(|later| tail.adopt(self, later, step));
        tail
    }

    /// Appends a step of another chain, whose steps are numbered `shift` higher.
    fn adopt(&mut self, from: &Self, &Step { ref action, dtype }: &Step, shift: usize) {
        match *action {
            Action::Input(input) => {
                let mut input = from.inputs[input].clone();
                input.layout.shape.clone_from(&self.shape);
                self.push_input(input, dtype)
            }
            Action::Scalar(scalar) => self.push_scalar(from.scalars[scalar], dtype),
            Action::Apply(primitive, ref operands) => {
                let operands = operands.iter().map(|operand| operand - shift).collect();
                self.push(Action::Apply(primitive, operands), dtype)
            }
        };
    }

    /// Puts the axes in another order.
    pub fn permute(&mut self, order: &[usize]) {
        self.shape = order.iter().map(|&axis| self.shape[axis]).collect();
        for input in &mut self.inputs {
            input.layout = input.layout.select_axes(order.iter().copied());
        }
    }

    /// Merges axes as far as the inputs and `output` allow.
    pub fn coalesce(&mut self, output: &mut Layout) {
        let inputs = self.inputs.iter_mut().map(|input| &mut input.layout);
        coalesce(&mut inputs.chain([&mut *output]).collect::<SmallVec<[_; 8]>>());
        self.shape.clone_from(&output.shape);
    }

    /// Merges axes likewise, but for the last ones.
    pub fn coalesce_leading(&mut self, output: &mut Layout, kept: usize) {
        let inputs = self.inputs.iter_mut().map(|input| &mut input.layout);
        let mut layouts: SmallVec<[_; 8]> = inputs.chain([&mut *output]).collect();
        crate::layout::coalesce_leading(&mut layouts, kept);
        drop(layouts);
        self.shape.clone_from(&output.shape);
    }

    /// For the placement log: ` of exp mul`, or nothing if no step computes.
    pub fn as_operand(&self) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.steps.iter().any(|step| step.primitive().is_some()) {
            true => write!(f, " of {self}"),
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
