//! Random values. ONNX fixes only their distributions, so they differ from other runtimes'.

use std::{
    hash::{BuildHasher, RandomState},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use super::common::*;

pub(super) const OPERATORS: &[Operator] = &[
    operator("RandomUniform", 0..=0, |node| shaped(uniform(node), node)),
    operator("RandomNormal", 0..=0, |node| shaped(normal(node), node)),
    operator("RandomUniformLike", 1..=1, |node| alike(uniform(node), node)),
    operator("RandomNormalLike", 1..=1, |node| alike(normal(node), node)),
    operator("Bernoulli", 1..=1, bernoulli),
    operator("Multinomial", 1..=1, multinomial),
    operator("Dropout", 1..=3, dropout).outputs(2),
];

/// A seed for each run of a node. If the node has one of its own, each load gives the same series.
struct Seeds(AtomicU64);

impl Seeds {
    fn new(first: Option<u64>) -> Self {
        Self(first.unwrap_or_else(|| RandomState::new().hash_one(())).into())
    }

    fn of(node: &mut Attributes<'_>) -> Self {
        Self::new(node.optional_float("seed").map(f64::to_bits))
    }

    fn next(&self) -> u64 {
        // It is odd, and large, so that the series of nearby seeds do not overlap.
        self.0.fetch_add(0x9e37_79b9_7f4a_7c15, Relaxed)
    }
}

struct Distribution {
    standard: fn(&[usize], u64, &Device) -> Result<Tensor>,
    scale: f64,
    shift: f64,
    dtype: Option<DType>,
    seeds: Seeds,
}

impl Distribution {
    fn draw(&self, shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
        let values = (self.standard)(shape, self.seeds.next(), device)?;
        Ok((values * self.scale + self.shift).cast(self.dtype.unwrap_or(dtype)))
    }
}

fn uniform(node: &mut Attributes<'_>) -> Distribution {
    let (low, high) = (node.float("low", 0.0), node.float("high", 1.0));
    Distribution {
        standard: Tensor::uniform,
        scale: high - low,
        shift: low,
        dtype: node.dtype("dtype"),
        seeds: Seeds::of(node),
    }
}

fn normal(node: &mut Attributes<'_>) -> Distribution {
    let (scale, shift) = (node.float("scale", 1.0), node.float("mean", 0.0));
    Distribution {
        standard: Tensor::normal,
        scale,
        shift,
        dtype: node.dtype("dtype"),
        seeds: Seeds::of(node),
    }
}

fn shaped(distribution: Distribution, node: &mut Attributes<'_>) -> Built {
    let shape = node.required("shape", Attributes::sizes)?;
    one(move |call| distribution.draw(&shape, DType::F32, call.device()))
}

fn alike(distribution: Distribution, _: &mut Attributes<'_>) -> Built {
    one(move |call| distribution.draw(call.peek(0)?.shape(), call.peek(0)?.dtype(), call.device()))
}

fn bernoulli(node: &mut Attributes<'_>) -> Built {
    let (dtype, seeds) = (node.dtype("dtype"), Seeds::of(node));
    unary(move |chances| {
        let draws = Tensor::uniform(chances.shape(), seeds.next(), chances.device())?;
        Ok(draws.less(chances.cast(DType::F32)).cast(dtype.unwrap_or(chances.dtype())))
    })
}

fn multinomial(node: &mut Attributes<'_>) -> Built {
    let (dtype, count) =
        (node.dtype("dtype").unwrap_or(DType::I32), node.size("sample_size").unwrap_or(1));
    let seeds = Seeds::of(node);
    unary(move |logits| Ok(widened(logits).softmax(-1)?.choice(count, seeds.next())?.cast(dtype)))
}

fn dropout(node: &mut Attributes<'_>) -> Built {
    // Until opset 12 it never trains.
    if node.is_before(12, 1) {
        node.accept("ratio");
    }
    let (seeds, has_bool_mask) =
        (Seeds::new(node.int("seed").map(|seed| seed as u64)), node.opset >= 10);
    many(move |call| {
        let x = call.floats(0)?;
        let is_training = call.optional(2, Call::scalar)?.unwrap_or(false);
        if !is_training {
            let mask = x.ones_like().cast(if has_bool_mask { DType::Bool } else { x.dtype() });
            return Ok(vec![x, mask]);
        }
        let ratio = call.optional(1, Call::scalar)?.unwrap_or(0.5f64);
        if !(0.0..1.0).contains(&ratio) {
            return Err(bad_input(format!("its ratio is {ratio}; keep it from 0 to below 1")));
        }
        let is_kept = Tensor::uniform(x.shape(), seeds.next(), x.device())?.greater_equal(ratio);
        Ok(vec![is_kept.select(x / (1.0 - ratio), 0), is_kept])
    })
}
