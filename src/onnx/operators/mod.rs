//! The standard operators. Each reads its attributes at load, and gives the function that runs its node.
//!
//! Such a function checks its inputs, or uses the methods that return errors, since a model can ask for anything.

mod activations;
mod arithmetic;
mod attention;
mod common;
mod control;
mod convolution;
mod creation;
mod detection;
mod gather;
mod linear_attention;
mod losses;
mod ngrams;
mod norms;
mod packing;
mod pools;
mod products;
mod quantized;
mod random;
mod recurrent;
mod reductions;
mod resize;
mod sampling;
mod scatter;
mod sequences;
mod shapes;
mod signal;
mod slicing;
mod taps;
mod window;

use std::{ops::RangeInclusive, sync::Arc};

pub(super) use self::{
    activations::log_softmax,
    norms::{Norm, batch_norm_factors, scale_channels},
};
use super::{
    attributes::Attributes,
    call::Call,
    graph::{Node, ValueId},
    value::Value,
};
use crate::{Result, Tensor};

pub(super) type Function = Box<dyn Fn(&mut Call<'_, '_>) -> Result<Vec<Value>> + Send + Sync>;

/// `None` once it has given its attributes a refusal.
type Built = Option<Function>;

pub(super) struct Operator {
    pub name: &'static str,
    inputs: RangeInclusive<usize>,
    max_outputs: usize,
    build: fn(&mut Attributes<'_>) -> Built,
}

const ANY: usize = usize::MAX;

/// With one output.
const fn operator(
    name: &'static str,
    inputs: RangeInclusive<usize>,
    build: fn(&mut Attributes<'_>) -> Built,
) -> Operator {
    Operator { name, inputs, max_outputs: 1, build }
}

impl Operator {
    const fn outputs(self, max_outputs: usize) -> Self {
        Self { max_outputs, ..self }
    }

    /// The error lists what is refused.
    pub fn build(&self, mut node: Attributes<'_>) -> Result<Function, Vec<String>> {
        let (inputs, outputs) = (node.input_count(), node.output_count());
        if !self.inputs.contains(&inputs) || outputs > self.max_outputs {
            return Err(vec![format!("{} with {inputs} inputs and {outputs} outputs", self.name)]);
        }
        let function = (self.build)(&mut node);
        let refusals = node.into_refusals(function.is_some());
        function
            .filter(|_| refusals.is_empty())
            .ok_or_else(|| refusals.iter().map(|what| format!("{} {what}", self.name)).collect())
    }
}

fn all() -> impl Iterator<Item = &'static Operator> {
    [
        arithmetic::OPERATORS,
        shapes::OPERATORS,
        slicing::OPERATORS,
        gather::OPERATORS,
        products::OPERATORS,
        activations::OPERATORS,
        reductions::OPERATORS,
        creation::OPERATORS,
        norms::OPERATORS,
        convolution::OPERATORS,
        pools::OPERATORS,
        attention::OPERATORS,
        control::OPERATORS,
        detection::OPERATORS,
        linear_attention::OPERATORS,
        losses::OPERATORS,
        ngrams::OPERATORS,
        packing::OPERATORS,
        quantized::OPERATORS,
        random::OPERATORS,
        recurrent::OPERATORS,
        resize::OPERATORS,
        sampling::OPERATORS,
        scatter::OPERATORS,
        sequences::OPERATORS,
        signal::OPERATORS,
    ]
    .into_iter()
    .flatten()
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    all().map(|operator| operator.name)
}

pub(super) fn find(name: &str) -> Option<&'static Operator> {
    all().find(|operator| operator.name == name)
}

pub(super) fn identity(name: Arc<str>, input: Option<ValueId>, output: Option<ValueId>) -> Node {
    Node::new(name, "Identity", vec![input], vec![output], Box::new(|call| call.values_from(0)))
}

/// For results that need not be tensors, or that stay where they are.
fn values(
    function: impl Fn(&mut Call<'_, '_>) -> Result<Vec<Value>> + Send + Sync + 'static,
) -> Built {
    Some(Box::new(function))
}

/// It may leave out the last outputs if the node does not want them.
fn many(function: impl Fn(&Call<'_, '_>) -> Result<Vec<Tensor>> + Send + Sync + 'static) -> Built {
    values(move |call| Ok(function(call)?.into_iter().map(|tensor| call.result(tensor)).collect()))
}

fn one(function: impl Fn(&Call<'_, '_>) -> Result<Tensor> + Send + Sync + 'static) -> Built {
    values(move |call| Ok(vec![call.result(function(call)?)]))
}

fn unary(function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Built {
    one(move |call| function(&call.tensor(0)?))
}

fn binary(function: impl Fn(&Tensor, &Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Built {
    one(move |call| function(&call.tensor(0)?, &call.tensor(1)?))
}

/// A formula of floats, which is computed in at least 32 bits and rounded once.
fn formula(function: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static) -> Built {
    one(move |call| {
        let x = call.floats(0)?;
        Ok(function(&common::widened(&x)).cast(x.dtype()))
    })
}
