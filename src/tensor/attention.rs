//! Scaled dot-product attention.

use std::ops::Range;

use super::{Tensor, checked_len, trace::Totals};
use crate::{
    DType, Error, Result,
    layout::{Layout, joined},
    op::{Attention, AttentionGradient, Op, View},
};

const OP: &str = "attention";

/// The scores that the definition and the gradient hold at a time, unless a few queries have more.
const MAX_SCORES: usize = 1 << 22;
const MIN_QUERIES: usize = 32;

/// The options of [`Tensor::attention`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AttentionOptions {
    is_causal: bool,
    mask: Option<Tensor>,
    scale: Option<f64>,
}

impl AttentionOptions {
    /// No query sees a later key. The queries are the last tokens, as when the keys are a cache.
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// Bools, of which true attends, or floats that are added to the scores. It broadcasts to
    /// `[batch, heads, queries, keys]`.
    pub fn mask(self, mask: &Tensor) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }

    /// The factor of the scores, by default `1 / sqrt(features)`.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }
}

impl Tensor {
    /// `softmax(q @ k.T * scale + mask) @ v`, of `[batch, heads, tokens, features]`, in memory that is
    /// linear in the tokens.
    ///
    /// Keys and values may have fewer heads, each of which then serves neighbouring query heads, and may
    /// be slices of a larger cache. A query that sees no key gives zeros.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let (same, values) = (Tensor::from_slice(&[0f32, 0.], &[1, 1, 2, 1], &device)?, Tensor::from_slice(&[1f32, 3.], &[1, 1, 2, 1], &device)?);
    /// assert_eq!(same.attention(&same, &values, &AttentionOptions::default().causal())?.to_vec::<f32>()?, [1., 2.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn attention(
        &self,
        keys: &Self,
        values: &Self,
        options: &AttentionOptions,
    ) -> Result<Self> {
        let operands = Operands::new(self, keys, values, options)?;
        let Operands { q, k, v, mask, is_causal, scale } = &operands;
        let output = operands.detached().attend()?.traced_from([q, k, v].into_iter().chain(mask));
        let has_mask = mask.is_some();
        let is_mask_traced = mask.as_ref().is_some_and(Tensor::is_traced);
        let is_causal = *is_causal;
        let scale = *scale;
        let inputs = [q, k, v, mask.as_ref().unwrap_or(q)];
        output.add_rule(
            &inputs[..3 + usize::from(has_mask)],
            inputs,
            move |g, [q, k, v, mask], totals| {
                let [q, k, v] = [q, k, v].map(Tensor::clone);
                let operands =
                    Operands { q, k, v, mask: has_mask.then(|| mask.clone()), is_causal, scale };
                if !is_mask_traced && let Some(gradients) = operands.fused_gradients(g)? {
                    return add_to_inputs(gradients, totals);
                }
                operands.widened()?.add_gradients(&g.widened().eval()?, totals)
            },
        );
        output.flatten_axes(1, 2)
    }
}

/// With the axes of [`Attention`]. The keys and values have one query head, and the mask may have size 1
/// on any axis.
struct Operands {
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Option<Tensor>,
    is_causal: bool,
    scale: f64,
}

impl Operands {
    fn new(q: &Tensor, k: &Tensor, v: &Tensor, options: &AttentionOptions) -> Result<Self> {
        q.check_float(OP)?;
        [k, v].into_iter().try_for_each(|x| q.check_compatible(OP, x))?;
        let refuse = |a: &Tensor, b: &Tensor, reason: &str| {
            Err(Error::shapes(OP, a.shape(), b.shape(), reason))
        };
        let (&[batch, heads, queries, features], &[key_batch, key_heads, keys, key_features]) =
            (q.shape(), k.shape())
        else {
            return refuse(
                q,
                k,
                "each must be [batch, heads, tokens, features]; use `expand_dims`",
            );
        };
        if (batch, features) != (key_batch, key_features)
            || key_heads == 0
            || !heads.is_multiple_of(key_heads)
        {
            return refuse(
                q,
                k,
                "queries and keys need the same batch and features, and the keys' heads must divide the queries'",
            );
        }
        if v.ndim() != 4 || v.shape()[..3] != k.shape()[..3] {
            return refuse(k, v, "keys and values may differ only in their features");
        }
        let outputs = checked_len(OP, &[batch, heads, queries, v.shape()[3]])?;
        // An operand may be broadcast to any size, which would take for ever.
        for len in [outputs, queries * features, keys * features, keys * v.shape()[3]] {
            q.device().engine().check_size(q.dtype(), len)?;
        }
        let grouped = |x: &Tensor| match x.shape()[1] {
            size if size == heads => {
                x.unflatten(1, &[key_heads as isize, (heads / key_heads) as isize])
            }
            _ => x.expand_dims(2),
        };
        let fitted = |mask: &Tensor| {
            q.device().check_same(mask.device(), OP)?;
            if mask.dtype().is_integer() {
                return Err(Error::dtype(
                    OP,
                    mask.dtype(),
                    "a mask is bools or floats; `cast(DType::Bool)` one of zeros and ones",
                ));
            }
            let scores = [batch, heads, queries, keys];
            mask.broadcast_to(&scores).map_err(|_| {
                Error::shapes(
                    OP,
                    mask.shape(),
                    &scores,
                    "the mask must broadcast to [batch, heads, queries, keys]",
                )
            })?;
            let is_read_as_it_is =
                mask.dtype() == DType::Bool || mask.dtype().wide() == q.dtype().wide();
            let mask = if is_read_as_it_is { mask.clone() } else { mask.cast(q.dtype().wide()) };
            grouped(&(mask.ndim()..4).try_fold(mask, |mask, _| mask.expand_dims(0))?)
        };
        Ok(Self {
            q: grouped(&q.eval()?)?,
            k: k.eval()?.expand_dims(2)?,
            v: v.eval()?.expand_dims(2)?,
            mask: options.mask.as_ref().map(fitted).transpose()?,
            is_causal: options.is_causal,
            scale: options.scale.unwrap_or(1.0 / (features.max(1) as f64).sqrt()),
        })
    }

    fn detached(&self) -> Self {
        Self {
            q: self.q.detach(),
            k: self.k.detach(),
            v: self.v.detach(),
            mask: self.mask.as_ref().map(Tensor::detach),
            ..*self
        }
    }

    fn widened(&self) -> Result<Self> {
        let [q, k, v] = [&self.q, &self.k, &self.v].map(|x| x.widened().eval());
        Ok(Self { q: q?, k: k?, v: v?, mask: self.mask.clone(), ..*self })
    }

    /// For a back end. No operand is empty.
    fn as_op(&self, output: Layout) -> Result<Attention> {
        let Self { q, k, v, .. } = self;
        let keys = k.shape()[3];
        let stretched = |x: &Tensor, rows, columns| {
            x.broadcast_to(&joined([&q.shape()[..3], &[rows, columns]]))?.stored()
        };
        Ok(Attention {
            queries: q.stored()?,
            keys: stretched(k, keys, k.shape()[4])?,
            values: stretched(v, keys, v.shape()[4])?,
            mask: self.mask.as_ref().map(|mask| stretched(mask, q.shape()[3], keys)).transpose()?,
            output,
            is_causal: self.is_causal,
            scale: self.scale as f32,
        })
    }

    /// `None` if the device has no kernel for them, or if they are to be differentiated in turn.
    fn fused_gradients(&self, g: &Tensor) -> Result<Option<[Tensor; 3]>> {
        let mut operands = [g, &self.q, &self.k, &self.v].into_iter().chain(&self.mask);
        if operands.any(|x| x.is_traced() || x.is_empty()) {
            return Ok(None);
        }
        let device = self.q.device();
        let View { storage, layout } = g.cast(self.q.dtype()).stored()?;
        let op = AttentionGradient { forward: self.as_op(layout)?, gradient: storage };
        let what =
            format_args!("gradient of {OP} of {:?} to {} keys", g.shape(), self.k.shape()[3]);
        let all = device.engine().try_compute(Op::AttendGradient(&op), what)?;
        let all = all.map(|storage| Tensor::from_storage(storage, &[op.len()], device));
        Ok(all.map(|all| op.places().map(|place| all.with_layout(place))))
    }

    fn attend(&self) -> Result<Tensor> {
        let Self { q, k, v, .. } = self;
        let device = q.device();
        let &[batch, heads, group, queries, _] = q.shape() else {
            unreachable!("it has five axes")
        };
        let [keys, width] = [3, 4].map(|axis| v.shape()[axis]);
        let output =
            Layout::contiguous(&[batch, queries, heads, group, width]).select_axes([0, 2, 3, 1, 4]);
        if output.len() > 0 && !k.is_empty() {
            let op = self.as_op(output.clone())?;
            let shape = [batch, heads * group, queries, width];
            let what = format_args!("{OP} of {shape:?} to {keys} keys");
            if let Some(storage) = device.engine().try_compute(Op::Attend(&op), what)? {
                return Ok(
                    Tensor::from_storage(storage, &[output.len()], device).with_layout(output)
                );
            }
        }
        let mut result = Tensor::zeros(&output.shape, q.dtype(), device)?;
        let wide = self.detached().widened()?;
        for Block { queries, keys } in self.blocks() {
            let mixed = wide.weights(&queries, keys)?.matmul(&wide.v.part(3, 0..keys))?;
            result.assign(&[0, 0, 0, queries.start, 0], &mixed.cast(q.dtype()))?;
        }
        Ok(result)
    }

    /// Those that see any key.
    fn blocks(&self) -> impl Iterator<Item = Block> {
        let queries = self.q.shape()[3];
        let keys = self.k.shape()[3];
        let is_causal = self.is_causal;
        let per_query =
            self.q.shape()[..3].iter().fold(keys, |all, &size| all.saturating_mul(size));
        let len = (MAX_SCORES / per_query.max(1)).max(MIN_QUERIES);
        let block = move |start: usize| {
            let end = queries.min(start + len);
            Block {
                queries: start..end,
                keys: keys.saturating_sub(if is_causal { queries - end } else { 0 }),
            }
        };
        (0..queries).step_by(len).map(block).filter(move |block| block.keys > 0 && per_query > 0)
    }

    /// The softmax of some queries' scores for the first keys.
    fn weights(&self, queries: &Range<usize>, keys: usize) -> Result<Tensor> {
        let scaled = self.q.part(3, queries.clone()) * self.scale;
        let mut scores = scaled.matmul(&self.k.part(3, 0..keys).t())?;
        if let Some(mask) = &self.mask {
            let mask = block_of(mask, queries, keys);
            scores = if mask.dtype() == DType::Bool {
                mask.select(scores, f64::NEG_INFINITY)
            } else {
                scores + mask.widened()
            };
        }
        if self.is_causal {
            let numbers =
                |len: usize| Tensor::arange(-(len as i64)..0, DType::I64, self.q.device());
            scores = numbers(queries.len())?
                .expand_dims(1)?
                .less(numbers(keys)?)
                .select(f64::NEG_INFINITY, scores);
        }
        let scores = scores.eval()?;
        let is_blind = scores.detach().max_keepdims(&[-1])?.equal(f64::NEG_INFINITY).eval()?;
        is_blind.select(0, is_blind.select(0, scores).softmax(-1)?).eval()
    }

    /// Each block's weights are computed anew. All is in the wide dtype.
    fn add_gradients(&self, g: &Tensor, totals: &mut Totals<'_>) -> Result<()> {
        let [mut dq, mut dk, mut dv] = [&self.q, &self.k, &self.v].map(Tensor::zeros_like);
        let add = |total: &mut Tensor, rows: Range<usize>, part: Tensor| {
            total.add_at(&Layout::contiguous(total.shape()).slice(3, rows), &part)
        };
        // The query heads of a key head are the rows of one product.
        let over_queries = |a: &Tensor, b: &Tensor| {
            a.flatten_axes(2, 3)?.t().matmul(&b.flatten_axes(2, 3)?)?.expand_dims(2)
        };
        for Block { queries, keys } in self.blocks() {
            let weights = self.weights(&queries, keys)?;
            let g = g.part(3, queries.clone());
            let above = g.matmul(&self.v.part(3, 0..keys).t())?;
            let slopes = ((&above - (&above * &weights).sum_keepdims(&[-1])?) * &weights).eval()?;
            add(&mut dv, 0..keys, over_queries(&weights, &g)?)?;
            add(
                &mut dk,
                0..keys,
                over_queries(&slopes, &self.q.part(3, queries.clone()))? * self.scale,
            )?;
            add(&mut dq, queries.clone(), slopes.matmul(&self.k.part(3, 0..keys))? * self.scale)?;
            if self.mask.is_some() {
                totals.update(3, |total| {
                    let place = place_of(Layout::contiguous(total.shape()), &queries, keys);
                    total.add_at(&place, &slopes.summed_to(&place.shape)?)
                })?;
            }
        }
        add_to_inputs([dq, dk, dv], totals)
    }
}

/// The gradients of the queries, the keys and the values.
fn add_to_inputs(gradients: [Tensor; 3], totals: &mut Totals<'_>) -> Result<()> {
    for (input, gradient) in gradients.into_iter().enumerate() {
        totals.add(input, || Ok(gradient))?;
    }
    Ok(())
}

/// Some queries, and how many keys the last of them sees.
struct Block {
    queries: Range<usize>,
    keys: usize,
}

fn block_of(mask: &Tensor, queries: &Range<usize>, keys: usize) -> Tensor {
    mask.selection(|layout| place_of(layout, queries, keys))
}

fn place_of(mask: Layout, queries: &Range<usize>, keys: usize) -> Layout {
    let cut = |layout: Layout, (axis, range)| {
        if layout.shape[axis] == 1 { layout } else { layout.slice(axis, range) }
    };
    [(3, queries.clone()), (4, 0..keys)].into_iter().fold(mask, cut)
}
