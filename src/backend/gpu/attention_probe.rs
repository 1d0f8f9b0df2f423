//! Checks attention on matrix units at its first use, against the kernels that have none.

use super::{
    Gpu,
    probes::{decoded, encoded},
};
use crate::{
    DType, Result,
    backend::{Backend, reads::read_whole},
    layout::Layout,
    op::{Attention, AttentionGradient},
    shader::builtin::{BlockPass, BlockShape, F16Mode},
};

/// More than one block of keys, and no whole number of them.
const TOKENS: usize = 40;
/// Of the largest result. It covers the rounding of weights to bf16.
const TOLERANCE: f64 = 0.04;

/// A kernel on the matrix units, as far as a check tells them apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct AttentionUse {
    pub shape: BlockShape,
    /// Any but the forward one stands for all three of the gradient's.
    pub pass: BlockPass,
    pub dtype: DType,
}

impl Gpu {
    pub(super) fn trusts_attention(&self, key: AttentionUse) -> Result<bool> {
        if self.tuning.is_forced() {
            return Ok(true);
        }
        if !self.stream.capabilities.can_wait {
            return Ok(false);
        }
        let trust = self.attention_trust.get_or_compile(&key, || {
            let f16_mode =
                if key.dtype == DType::F16 { self.f16_mode()? } else { F16Mode::Integer };
            let is_right = self.probe(f16_mode).attends_rightly(key);
            self.has_passed("matrix units for attention", "its other cores", is_right)
        });
        trust.map(|is_right| *is_right)
    }

    /// For the even queries the later keys far outweigh the earlier ones, so that sums are rescaled. The odd
    /// ones show whether their earlier sums survive that.
    fn attends_rightly(&self, AttentionUse { shape, pass, dtype }: AttentionUse) -> Result<bool> {
        let features = shape.features as usize;
        let scale = (features as f32).sqrt().recip();
        let layout = Layout::contiguous(&[1, 1, 1, TOKENS, features]);
        let operand = |seed: usize, mean: &dyn Fn(usize, usize) -> f32| {
            let noise = |at: usize| ((at + seed) * (at + 7 * seed) % 1009) as f32 / 504.0 - 1.0;
            let value = |at| mean(at / features, at % features) + noise(at);
            self.upload_view(encoded((0..layout.len()).map(value).collect(), dtype), layout.clone())
        };
        let forward = Attention {
            queries: operand(1, &|token, _| f32::from(token % 2 == 0))?,
            keys: operand(2, &|token, _| if token < 32 { 0.0 } else { 12.0 * scale })?,
            values: operand(3, &|_, feature| (feature % 5) as f32)?,
            mask: None,
            output: layout.clone(),
            is_causal: false,
            scale,
        };
        let op = AttentionGradient { forward, gradient: operand(4, &|_, _| 0.0)?.storage };
        let is_forward = pass == BlockPass::Forward;
        let run = |blocks| {
            let output = self.allocate(dtype, if is_forward { layout.len() } else { op.len() })?;
            match is_forward {
                true => self.attend_in(&op.forward, blocks, &output)?,
                false => self.differentiate_in(&op, blocks, &output)?,
            };
            read_whole(self, output).map(decoded)
        };
        let (found, expected) = (run(Some(shape))?, run(None)?);
        let mut results = found.chunks(layout.len()).zip(expected.chunks(layout.len()));
        Ok(results.all(|(found, expected)| {
            let largest = expected.iter().fold(0.0, |largest, x| x.abs().max(largest));
            found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= TOLERANCE * largest)
        }))
    }
}
