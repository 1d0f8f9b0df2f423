//! `softmax(q @ k.T * scale + mask) @ v`, with the scale and the mask in any of their usual places.

use super::{
    super::{attributes::Attribute, graph::ValueId},
    Call, Fusion,
    matcher::{Matcher, is_last},
};
use crate::{AttentionOptions, DType, Result, Tensor};

/// A score that is set to this or less can be had by adding, since any usual score vanishes beside it.
const ABSORBING: f64 = -1e30;

/// What is done to the scores. Each has the position of its operand among the node's inputs.
#[derive(Clone, Copy)]
enum Step {
    Multiply(usize),
    Divide(usize),
    Add(usize),
    Fill { condition: usize, when: bool, value: f64 },
}

#[derive(Default)]
struct Attention {
    inputs: Vec<Option<ValueId>>,
    steps: Vec<Step>,
    casts: Vec<DType>,
    axis: i64,
    /// The positions of the two shapes that the keys are transposed through, if they are.
    key_shapes: Option<[usize; 2]>,
}

/// The queries, the keys and the values come first.
const OPERANDS: usize = 3;

impl Attention {
    fn input(&mut self, value: ValueId) -> usize {
        self.inputs.push(Some(value));
        self.inputs.len() - 1
    }

    fn uncast(&mut self, graph: &Matcher<'_>, value: ValueId) -> ValueId {
        let (value, cast) = graph.uncast(value);
        self.casts.extend(cast);
        value
    }

    /// A scale is a constant, or a root that is computed from a shape.
    fn unscaled(&mut self, graph: &Matcher<'_>, value: ValueId) -> ValueId {
        let is_scale = |&[_, scale]: &[ValueId; 2]| {
            graph.scalar(scale).is_some() || graph.node(graph.uncast(scale).0, "Sqrt").is_some()
        };
        let (step, [x, scale]): (fn(usize) -> Step, _) =
            match graph.inputs(value, "Div").filter(is_scale) {
                Some(operands) => (Step::Divide, operands),
                None => match graph.either(value, "Mul").find(is_scale) {
                    Some(operands) => (Step::Multiply, operands),
                    None => return value,
                },
            };
        let position = self.input(scale);
        self.steps.push(step(position));
        x
    }

    /// The queries and the transposed keys, behind at most `masks` masks.
    fn scores(
        &mut self,
        graph: &Matcher<'_>,
        value: ValueId,
        masks: usize,
    ) -> Option<[ValueId; 2]> {
        let lengths = (self.inputs.len(), self.steps.len(), self.casts.len());
        let restore = |own: &mut Self| {
            own.inputs.truncate(lengths.0);
            own.steps.truncate(lengths.1);
            own.casts.truncate(lengths.2);
        };
        let product = self.unscaled(graph, value);
        if let Some(operands) = graph.inputs(product, "MatMul") {
            return Some(operands);
        }
        let mut candidates = Vec::new();
        candidates.extend(graph.either(value, "Add").map(|[scores, mask]| (scores, mask, None)));
        if let Some([condition, first, second]) = graph.inputs(value, "Where") {
            let fill = |constant| graph.scalar(constant).filter(|&fill| fill <= ABSORBING);
            candidates.extend(fill(first).map(|fill| (second, condition, Some((true, fill)))));
            candidates.extend(fill(second).map(|fill| (first, condition, Some((false, fill)))));
        }
        for (scores, mask, fill) in candidates.into_iter().filter(|_| masks > 0) {
            restore(self);
            let position = self.input(mask);
            self.steps.push(fill.map_or(Step::Add(position), |(when, value)| Step::Fill {
                condition: position,
                when,
                value,
            }));
            let scores = self.uncast(graph, scores);
            if let Some(operands) = self.scores(graph, scores, masks - 1) {
                return Some(operands);
            }
        }
        None
    }

    /// PyTorch transposes the keys as one batch of matrices, which would copy them.
    fn keys(&mut self, graph: &Matcher<'_>, transposed: ValueId) -> ValueId {
        let through_batch = || {
            let [matrices, outer] = graph.inputs(transposed, "Reshape")?;
            let transpose = graph.node(matrices, "Transpose")?;
            let [keys, inner] = graph.inputs(transpose.input(0)?, "Reshape")?;
            matches!(transpose.attribute("perm")?, Attribute::Ints(order) if order == &[0, 2, 1])
                .then_some([keys, inner, outer])
        };
        let Some([keys, inner, outer]) = through_batch() else { return transposed };
        self.key_shapes = Some([self.input(inner), self.input(outer)]);
        keys
    }

    fn run(&self, call: &Call<'_, '_>) -> Result<Option<Tensor>> {
        let (queries, keys, values) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
        let keys = match self.key_shapes {
            None => keys.t(),
            Some([inner, outer]) => {
                let signed =
                    |shape: &[usize]| shape.iter().map(|&size| size as i64).collect::<Vec<_>>();
                let matrix = signed(&keys.shape()[keys.ndim().saturating_sub(2)..]);
                if call.list::<i64>(inner)?.get(1..) != Some(&matrix)
                    || call.list::<i64>(outer)? != signed(keys.t().shape())
                {
                    return Ok(None);
                }
                keys
            }
        };
        let (rank, dtype) = (queries.ndim(), queries.dtype());
        let fits = (2..=4).contains(&rank)
            && dtype.is_float()
            && is_last(self.axis, rank)
            && [&keys, &values].iter().all(|x| {
                x.dtype() == dtype
                    && x.ndim() == rank
                    && x.shape()[..rank - 2] == queries.shape()[..rank - 2]
            })
            && keys.shape()[rank - 1] == queries.shape()[rank - 1]
            && keys.shape()[rank - 2] == values.shape()[rank - 2]
            && !queries.is_empty()
            && self
                .casts
                .iter()
                .all(|&cast| cast == dtype || (cast == DType::F32 && dtype != DType::F64));
        if !fits {
            return Ok(None);
        }
        let scores = [&queries.shape()[..rank - 1], &[keys.shape()[rank - 2]]].concat();
        let Some(options) = self.options(call, &scores)? else { return Ok(None) };
        let by_head = |x: Tensor| (rank..4).try_fold(x, |x, _| x.expand_dims(0));
        let mixed = by_head(queries)?.attention(&by_head(keys)?, &by_head(values)?, &options)?;
        (rank..4).try_fold(mixed, |x, _| x.squeeze(0)).map(Some)
    }

    fn options(&self, call: &Call<'_, '_>, scores: &[usize]) -> Result<Option<AttentionOptions>> {
        let mut scale = 1.0;
        let mut mask: Option<Tensor> = None;
        let wide = if call.peek(0)?.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        // The steps were found from the softmax backwards.
        for &step in self.steps.iter().rev() {
            let (Step::Multiply(position)
            | Step::Divide(position)
            | Step::Add(position)
            | Step::Fill { condition: position, .. }) = step;
            let operand = call.peek(position)?;
            let is_condition = matches!(step, Step::Fill { .. });
            if operand.broadcast_to(scores).is_err()
                || !(if is_condition {
                    operand.dtype() == DType::Bool
                } else {
                    operand.dtype().is_float()
                })
            {
                return Ok(None);
            }
            match (step, call.known(position), mask.take()) {
                (Step::Multiply(_), Some(factor), _) => scale *= factor,
                (Step::Divide(_), Some(divisor), _) => scale /= divisor,
                (Step::Multiply(_) | Step::Divide(_), None, _) => return Ok(None),
                (Step::Add(_), _, None) => mask = Some(call.tensor(position)?),
                (Step::Add(_), _, Some(earlier)) => {
                    mask = Some(earlier.cast(wide) + call.tensor(position)?.cast(wide))
                }
                (Step::Fill { when, value, .. }, _, earlier) => {
                    let earlier =
                        earlier.map_or_else(|| Tensor::zeros(&[], wide, call.device()), Ok)?;
                    mask =
                        Some(call.tensor(position)?.equal(when).select(value, earlier.cast(wide)));
                }
            }
        }
        Ok(Some(mask.iter().fold(AttentionOptions::default().scale(scale), AttentionOptions::mask)))
    }
}

/// Exporters zero the rows that see no key, as anygpu's attention does by itself. Returns the weights before that, and
/// the mask, if the rows are told by one.
fn unguarded(graph: &Matcher<'_>, weights: ValueId) -> Option<(ValueId, Option<ValueId>)> {
    let constant = |value| {
        graph.scalar(graph.inputs(value, "CastLike").map_or(value, |[constant, _]| constant))
    };
    let [is_blind, _, plain] =
        graph.inputs(weights, "Where").filter(|&[_, zero, _]| constant(zero) == Some(0.0))?;
    if graph.inputs(is_blind, "IsNaN") == Some([plain]) {
        return Some((plain, None));
    }
    let [greatest, least] = graph.inputs(is_blind, "Equal")?;
    let (mask, axis) = graph.reduced(greatest, "ReduceMax")?;
    (axis == -1 && constant(least) == Some(f64::NEG_INFINITY)).then_some((plain, Some(mask)))
}

pub(super) fn attention(graph: &Matcher<'_>, value: ValueId) -> Option<Fusion> {
    let mut found = Attention { inputs: vec![None; OPERANDS], ..Attention::default() };
    let [weights, values] = graph.inputs(value, "MatMul")?;
    let weights = found.uncast(graph, weights);
    let (weights, guarded_mask) = unguarded(graph, weights).unwrap_or((weights, None));
    let softmax = graph.node(found.uncast(graph, weights), "Softmax")?;
    found.axis = match softmax.attribute("axis") {
        Some(&Attribute::Int(axis)) => axis,
        _ if softmax.opset >= 13 => -1,
        _ => 1,
    };
    let scores = found.uncast(graph, softmax.input(0)?);
    let [queries, keys] =
        found.scores(graph, scores, 2)?.map(|operand| found.unscaled(graph, operand));
    let is_added =
        |&step: &Step| matches!(step, Step::Add(mask) if found.inputs[mask] == guarded_mask);
    if guarded_mask.is_some() && !found.steps.iter().any(is_added) {
        return None;
    }
    let keys = found.keys(graph, keys);
    found.inputs[..OPERANDS].copy_from_slice(&[Some(queries), Some(keys), Some(values)]);
    Some(Fusion {
        name: "attention",
        inputs: found.inputs.clone(),
        kernel: Box::new(move |call| found.run(call)),
    })
}
