//! Norms, log-softmax, GELU and linear layers.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use super::{
    super::{
        graph::ValueId,
        operators::{self, Norm},
    },
    Call, Fusion,
    matcher::{Matcher, is_last},
};
use crate::{DType, Tensor};

#[derive(Clone, Copy)]
struct Normalized {
    norm: Norm,
    x: ValueId,
    /// Of its means.
    axes: [i64; 2],
    epsilon: f64,
    /// Those that it is cast to on the way, which must change nothing.
    casts: [Option<DType>; 2],
}

/// `x / sqrt(mean(x * x) + epsilon)`, perhaps of `x` less its mean.
fn normalized(graph: &Matcher<'_>, value: ValueId) -> Option<Normalized> {
    let inverted = |factor| {
        let as_quotient = || {
            graph.inputs(factor, "Div").filter(|&[one, _]| graph.is(one, 1.0)).map(|[_, root]| root)
        };
        graph.inputs(factor, "Reciprocal").map(|[root]| root).or_else(as_quotient)
    };
    let as_product =
        || graph.either(value, "Mul").find_map(|[x, factor]| Some([x, inverted(factor)?]));
    let [numerator, root] = graph.inputs(value, "Div").or_else(as_product)?;
    let [sum] = graph.inputs(root, "Sqrt")?;
    let (mean, epsilon) = graph
        .either(sum, "Add")
        .find_map(|[mean, epsilon]| Some((mean, graph.scalar(epsilon)?)))?;
    let (squares, axis) = graph.reduced(mean, "ReduceMean")?;
    let squared = graph.base(squares, 2)?;

    let centered = |deviations| {
        let [x, mean] = graph.inputs(deviations, "Sub")?;
        graph.reduced(mean, "ReduceMean").filter(|&(averaged, _)| averaged == x)
    };
    let (uncast, cast) = graph.uncast(squared);
    match centered(numerator) {
        Some((x, first_axis)) if centered(uncast) == Some((x, first_axis)) => Some(Normalized {
            norm: Norm::Layer,
            x,
            axes: [first_axis, axis],
            epsilon,
            casts: [cast, None],
        }),
        _ => (squared == numerator).then_some(Normalized {
            norm: Norm::Rms,
            x: numerator,
            axes: [axis; 2],
            epsilon,
            casts: [None; 2],
        }),
    }
}

impl Normalized {
    fn fusion(self, gain: Option<ValueId>, bias: Option<ValueId>) -> Fusion {
        let Self { norm, x, axes, epsilon, casts: [inner_cast, outer_cast] } = self;
        let kernel = move |call: &Call<'_, '_>| {
            let (x, gain, bias) =
                (call.tensor(0)?, call.optional(1, Call::tensor)?, call.optional(2, Call::tensor)?);
            let is_as_wide =
                |dtype: DType| dtype == x.dtype() || dtype == DType::F32 && x.dtype().size() == 2;
            let fits = x.dtype().is_float()
                && axes.iter().all(|&axis| is_last(axis, x.ndim()))
                && inner_cast.is_none_or(is_as_wide)
                && gain.as_ref().is_none_or(|gain| gain.dtype() == outer_cast.unwrap_or(x.dtype()));
            fits.then(|| norm.apply(&x, gain.as_ref(), bias.as_ref(), epsilon)).transpose()
        };
        let name = if matches!(norm, Norm::Layer) { "layer norm" } else { "RMS norm" };
        Fusion { name, inputs: vec![Some(x), gain, bias], kernel: Box::new(kernel) }
    }
}

pub(super) fn norm(graph: &Matcher<'_>, value: ValueId) -> Option<Fusion> {
    Some(normalized(graph, value)?.fusion(None, None))
}

fn scaled(graph: &Matcher<'_>, value: ValueId) -> Option<(Normalized, ValueId)> {
    graph.either(value, "Mul").find_map(|[plain, gain]| {
        let (plain, cast) = graph.uncast(plain);
        let found = normalized(graph, plain)?;
        Some((Normalized { casts: [found.casts[0], cast], ..found }, gain))
    })
}

pub(super) fn with_gain(graph: &Matcher<'_>, value: ValueId) -> Option<Fusion> {
    scaled(graph, value).map(|(found, gain)| found.fusion(Some(gain), None))
}

pub(super) fn with_bias(graph: &Matcher<'_>, value: ValueId) -> Option<Fusion> {
    graph.either(value, "Add").find_map(|[product, bias]| {
        let (found, gain) =
            scaled(graph, product).filter(|(found, _)| matches!(found.norm, Norm::Layer))?;
        Some(found.fusion(Some(gain), Some(bias)))
    })
}

/// `shifted - log(sum(exp(shifted)))`, where `shifted` is `x - max(x)`.
pub(super) fn log_softmax(graph: &Matcher<'_>, value: ValueId) -> Option<Fusion> {
    let [shifted, log] = graph.inputs(value, "Sub")?;
    let (powers, axis) = graph.reduced(graph.inputs::<1>(log, "Log")?[0], "ReduceSum")?;
    let [x, greatest] = graph.inputs(shifted, "Sub")?;
    if graph.inputs(powers, "Exp")? != [shifted]
        || graph.reduced(greatest, "ReduceMax")? != (x, axis)
    {
        return None;
    }
    let axis = axis.try_into().ok()?;
    let kernel =
        move |call: &Call<'_, '_>| operators::log_softmax(&call.tensor(0)?, axis).map(Some);
    Some(Fusion { name: "log-softmax", inputs: vec![Some(x)], kernel: Box::new(kernel) })
}

/// Three factors in every order, however they were grouped.
fn factors(graph: &Matcher<'_>, value: ValueId) -> Vec<[ValueId; 3]> {
    let orders = |[pair, c]: [ValueId; 2]| {
        graph.either(pair, "Mul").flat_map(move |[a, b]| [[a, b, c], [a, c, b], [c, a, b]])
    };
    graph.either(value, "Mul").flat_map(orders).collect()
}

/// `erf(x / sqrt(2))`.
fn is_exact_gate(graph: &Matcher<'_>, gate: ValueId, x: ValueId) -> Option<()> {
    let [argument] = graph.inputs(gate, "Erf")?;
    let is_quotient =
        graph.inputs(argument, "Div").is_some_and(|[own, root]| own == x && graph.is(root, SQRT_2));
    (is_quotient || graph.beside(argument, "Mul", FRAC_1_SQRT_2) == Some(x)).then_some(())
}

/// `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))`.
fn is_tanh_gate(graph: &Matcher<'_>, gate: ValueId, x: ValueId) -> Option<()> {
    let [argument] = graph.inputs(gate, "Tanh")?;
    let sum = graph.beside(argument, "Mul", FRAC_2_PI.sqrt())?;
    let [_, term] = graph.either(sum, "Add").find(|&[own, _]| own == x)?;
    (graph.base(graph.beside(term, "Mul", 0.044715)?, 3)? == x).then_some(())
}

pub(super) fn gelu(graph: &Matcher<'_>, value: ValueId) -> Option<Fusion> {
    factors(graph, value).into_iter().find_map(|[x, half, sum]| {
        let gate = graph.beside(sum, "Add", 1.0).filter(|_| graph.is(half, 0.5))?;
        let function = match is_exact_gate(graph, gate, x) {
            Some(()) => Tensor::gelu,
            None => is_tanh_gate(graph, gate, x).map(|()| Tensor::gelu_tanh)?,
        };
        let kernel = move |call: &Call<'_, '_>| {
            let x = call.tensor(0)?;
            Ok((x.dtype().is_float() && x.ndim() > 0).then(|| function(&x)))
        };
        Some(Fusion { name: "GELU", inputs: vec![Some(x)], kernel: Box::new(kernel) })
    })
}

/// With its bias, a product is whole even if another starts before it is used.
pub(super) fn linear(graph: &Matcher<'_>, value: ValueId) -> Option<Fusion> {
    let kernel = |call: &Call<'_, '_>| {
        let (x, weight, bias) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
        let fits = matches!(weight.shape(), &[inputs, outputs] if x.shape().last() == Some(&inputs) && bias.shape() == [outputs]);
        fits.then(|| x.linear(&weight.t(), Some(&bias))).transpose()
    };
    graph.either(value, "Add").find_map(|[product, bias]| {
        let [x, weight] = graph.inputs(product, "MatMul").filter(|_| graph.is_stored(bias))?;
        Some(Fusion {
            name: "linear layer",
            inputs: vec![Some(x), Some(weight), Some(bias)],
            kernel: Box::new(kernel),
        })
    })
}
