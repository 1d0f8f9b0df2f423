//! Attention, and rotary positions.

use super::common::*;
use crate::AttentionOptions;

pub(super) const OPERATORS: &[Operator] = &[
    operator("Attention", 3..=7, attention).outputs(4),
    operator("RotaryEmbedding", 3..=4, rotary_embedding),
];

struct Attention {
    query_heads: Option<usize>,
    key_heads: Option<usize>,
    scale: Option<f64>,
    soft_cap: f64,
    is_causal: bool,
    /// How far before its own place a query sees, and how far after it.
    reach: [Option<i64>; 2],
    /// Which stage of the scores is the fourth output.
    shown_stage: usize,
}

fn attention(node: &mut Attributes<'_>) -> Built {
    // It always has at least 32 bits.
    node.accept("softmax_precision");
    let attention = Attention {
        query_heads: node.count("q_num_heads"),
        key_heads: node.count("kv_num_heads"),
        scale: node.optional_float("scale"),
        soft_cap: node.float("softcap", 0.0),
        is_causal: node.flag("is_causal", false),
        reach: ["left_window_size", "right_window_size"]
            .map(|name| node.int(name).filter(|&size| size >= 0)),
        shown_stage: node.size("qk_matmul_output_mode").unwrap_or(0),
    };
    if attention.shown_stage > 3 {
        return node.refuse("with a `qk_matmul_output_mode` above 3");
    }
    many(move |call| attention.run(call))
}

/// As `[batch, heads, tokens, features]`.
fn by_head(x: Tensor, heads: Option<usize>) -> Result<Tensor> {
    match heads {
        Some(heads) if x.ndim() == 3 => split_heads(&x, heads)?.swapaxes(1, 2),
        _ => sizes_of::<4>(&x).map(|_| x),
    }
}

impl Attention {
    fn run(&self, call: &Call<'_, '_>) -> Result<Vec<Tensor>> {
        let queries = by_head(call.floats(0)?, self.query_heads)?;
        let with_past = |position: usize| {
            let new = by_head(call.floats(position)?, self.key_heads)?;
            call.optional(position + 3, Call::tensor)?
                .map_or(Ok(new.clone()), |past| Tensor::concatenate(&[past, new], 2))
        };
        let (keys, values) = (with_past(1)?, with_past(2)?);
        let [_, _, count, features] = sizes_of(&queries)?;
        let (all, past) =
            (keys.shape()[2], if call.has(4) { size_along(call.peek(4)?, 2)? } else { 0 });
        let scale = self.scale.unwrap_or(1.0 / (features as f64).sqrt());

        let is_fused = self.soft_cap <= 0.0 && !call.wants(3) && values.dtype() == queries.dtype();
        // anygpu's own causal mask takes the queries for the last tokens.
        let has_own_causal = is_fused && self.is_causal && !call.has(6) && past + count == all;
        let mask = self.mask(call, [count, all, past], self.is_causal && !has_own_causal)?;
        let (mixed, scores) = if is_fused {
            let options = AttentionOptions::default().scale(scale);
            let options = if has_own_causal { options.causal() } else { options };
            let options = mask.iter().fold(options, AttentionOptions::mask);
            (queries.attention(&keys, &values, &options)?, None)
        } else {
            let stages = self.stages(&queries, &keys, mask, scale)?;
            let repeats = queries.shape()[1] / keys.shape()[1].max(1);
            let mixed = stages[3].matmul(&values.cast(stages[3].dtype()).repeat(repeats, 1)?)?;
            (mixed.cast(queries.dtype()), Some(stages[self.shown_stage].cast(queries.dtype())))
        };
        let mixed = if call.peek(0)?.ndim() == 3 {
            mixed.swapaxes(1, 2)?.flatten_axes(2, 3)?
        } else {
            mixed
        };
        Ok([mixed, keys, values].into_iter().chain(scores).collect())
    }

    /// Bools, or floats to add.
    fn mask(
        &self,
        call: &Call<'_, '_>,
        [queries, keys, past]: [usize; 3],
        is_causal: bool,
    ) -> Result<Option<Tensor>> {
        let key_places = counter(keys, call.device())?;
        let mut query_places = counter(queries, call.device())?.expand_dims(1)?;
        let mut conditions = Vec::new();
        match call.optional(6, Call::indices)? {
            Some(lengths) => {
                let lengths = along(&lengths, 0, 4)?;
                conditions.push(key_places.try_less(&lengths)?);
                query_places = query_places.try_add(lengths - queries as i64)?;
            }
            None => query_places += past as i64,
        }
        let ahead = key_places.try_sub(query_places)?;
        conditions.extend(self.reach[0].map(|reach| ahead.greater_equal(-reach)));
        conditions.extend(
            if is_causal { Some(0) } else { self.reach[1] }.map(|reach| ahead.less_equal(reach)),
        );
        let is_seen = conditions.into_iter().reduce(|all, own| all & own);

        let Some(given) = call.optional(3, Call::tensor)? else { return Ok(is_seen) };
        let given = if given.dtype().is_integer() { given.cast(DType::F32) } else { given };
        let hidden = if given.dtype() == DType::Bool { 0.0 } else { f64::NEG_INFINITY };
        let mut widths = vec![(0, 0); given.ndim()];
        widths[axis_of(&given, -1)?].1 = keys.saturating_sub(size_along(&given, -1)?);
        let given = given.pad(&widths, hidden)?;
        is_seen.map_or(Ok(given.clone()), |is_seen| is_seen.try_select(given, hidden)).map(Some)
    }

    /// The scores, then capped, then masked, and then as weights.
    fn stages(
        &self,
        queries: &Tensor,
        keys: &Tensor,
        mask: Option<Tensor>,
        scale: f64,
    ) -> Result<[Tensor; 4]> {
        let keys = widened(keys).repeat(queries.shape()[1] / keys.shape()[1].max(1), 1)?;
        let scores = (widened(queries) * scale).matmul(&keys.t())?;
        let capped = if self.soft_cap > 0.0 {
            (&scores / self.soft_cap).tanh() * self.soft_cap
        } else {
            scores.clone()
        };
        let masked = match mask.map(|mask| mask.broadcast_to(scores.shape())).transpose()? {
            Some(mask) if mask.dtype() == DType::Bool => mask.select(&capped, f64::NEG_INFINITY),
            Some(mask) => &capped + mask.cast(capped.dtype()),
            None => capped.clone(),
        };
        let is_blind = masked.equal(f64::NEG_INFINITY).all_keepdims(&[-1])?;
        let weights = is_blind.select(0, is_blind.select(0, &masked).softmax(-1)?);
        Ok([scores, capped, masked, weights])
    }
}

fn rotary_embedding(node: &mut Attributes<'_>) -> Built {
    let (heads, rotated) = (
        node.size("num_heads").filter(|&heads| heads > 0),
        node.size("rotary_embedding_dim").unwrap_or(0),
    );
    let is_interleaved = node.flag("interleaved", false);
    one(move |call| {
        let given = call.floats(0)?;
        let x = by_head(given.clone(), heads)?;
        let rotated = if rotated == 0 { x.shape()[3] } else { rotated };
        let [cosines, sines] = [1, 2].map(|position| {
            let table = call.tensor(position)?;
            let rows = call
                .optional(3, Call::tensor)?
                .map_or(Ok(table.clone()), |places| table.take(&places, 0))?;
            widened(&rows)
                .expand_dims(-3)?
                .broadcast_to(&[&x.shape()[..3], &[rotated / 2]].concat())
        });
        let (cosines, sines) = (cosines?, sines?);
        let (half, pair_axis) = (rotated as isize / 2, if is_interleaved { 4 } else { 3 });
        let pairs = widened(&x.slice(3, ..rotated)?)
            .unflatten(3, &if is_interleaved { [half, 2] } else { [2, half] })?;
        let (first, second) = (pairs.index_axis(pair_axis, 0)?, pairs.index_axis(pair_axis, 1)?);
        let turned =
            [first.try_mul(&cosines)? - second.try_mul(&sines)?, first * sines + second * cosines];
        let mut y = Tensor::stack(&turned.map(|part| part.cast(x.dtype())), pair_axis)?
            .flatten_axes(3, 4)?;
        if rotated < x.shape()[3] {
            y = Tensor::concatenate(&[y, x.slice(3, rotated..)?], 3)?;
        }
        if given.ndim() == 3 { y.swapaxes(1, 2)?.reshape(given.shape()) } else { Ok(y) }
    })
}
