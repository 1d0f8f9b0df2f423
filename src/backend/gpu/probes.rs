//! Checks at first use, of features that a driver may offer and yet get wrong.

use std::sync::Arc;

use half::{bf16, f16};

use super::Gpu;
use crate::{
    DType, Error, Result,
    backend::{Backend, Part},
    layout::Layout,
    op::{Chain, Elementwise, Matmul, Op, View},
    shader::builtin::{Halves, Tiles},
    storage::HostBuffer,
};

/// A kernel on the matrix units, as far as a check tells them apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct MatrixUse {
    tiles: Tiles,
    dtype: DType,
    /// Of the left operand, and the right one.
    is_transposed: [bool; 2],
}

impl Gpu {
    pub(super) fn halves(&self) -> Result<Halves> {
        if let Some(&known) = self.halves.get() {
            return Ok(known);
        }
        let is_right = self.probe(Halves::Native).rounds_halves_rightly();
        let is_right = self.verdict("conversions of f16", "integer arithmetic", is_right)?;
        Ok(*self.halves.get_or_init(|| if is_right { Halves::Native } else { Halves::Integer }))
    }

    pub(super) fn trusts_matrix_units(
        &self,
        tiles: Tiles,
        dtype: DType,
        is_transposed: [bool; 2],
    ) -> Result<bool> {
        let key = MatrixUse { tiles, dtype, is_transposed };
        let verdict = self.matrix_verdicts.get_or_compile(&key, || {
            let halves = if key.dtype == DType::F16 { self.halves()? } else { Halves::Integer };
            self.verdict(
                "matrix units",
                "its other cores",
                self.probe(halves).multiplies_rightly(key),
            )
        });
        verdict.map(|is_right| *is_right)
    }

    /// A kernel that the driver refuses fails its check. Any other error says nothing of the feature.
    fn verdict(&self, feature: &str, fallback: &str, outcome: Result<bool>) -> Result<bool> {
        let cause = match outcome {
            Ok(false) => "a check gave wrong values".into(),
            Err(Error::Driver { reason, .. }) => reason,
            other => return other,
        };
        let level =
            if self.stream.info.kind.is_gpu() { log::Level::Warn } else { log::Level::Info };
        log::log!(level, "{} uses {fallback} in place of its {feature}: {cause}", self.stream.info);
        Ok(false)
    }

    fn upload_view(&self, values: HostBuffer, layout: Layout) -> Result<View> {
        Ok(View { storage: Arc::new(self.upload(values)?), layout })
    }

    fn compute(&self, op: Op<'_>) -> Result<HostBuffer> {
        let mut output = self.allocate(op.dtype(), op.len())?;
        self.run(op, &mut output)?;
        Ok(self.download(&[Part::whole(&output)])?.remove(0))
    }

    /// Goes to f16 and back in one kernel, which also shows if the compiler skips the pair.
    fn rounds_halves_rightly(&self) -> Result<bool> {
        // Of every exponent: an f16, the tie after it, and the neighbours of that tie.
        let samples = (0..0x7bff).step_by(251).chain([1, 2, 0x3ff, 0x400, 0x7bfe]);
        let around = samples.flat_map(|bits| {
            let [own, next] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32());
            let tie = own.midpoint(next);
            [own, tie, tie.next_down(), tie.next_up()]
        });
        let extremes = [65504.0, 65519.996, 65520.0, 1e30, f32::INFINITY, f32::NAN];
        let values: Vec<f32> = around.chain(extremes).flat_map(|x| [x, -x]).collect();

        let layout = Layout::contiguous(&[values.len()]);
        let chain =
            Chain::copy(self.upload_view(HostBuffer::from_vec(values.clone()), layout.clone())?);
        let there_and_back = Elementwise::new(chain.cast(DType::F16).cast(DType::F32), layout);
        let found = self.compute(Op::Elementwise(&there_and_back))?.into_vec::<f32>();
        Ok(values.iter().zip(found).all(|(&x, found)| {
            found.to_bits() == f16::from_f32(x).to_f32().to_bits() || (x.is_nan() && found.is_nan())
        }))
    }

    /// A product of a little more than one tile, whose sums even bf16 holds exactly.
    fn multiplies_rightly(
        &self,
        MatrixUse { tiles, dtype, is_transposed }: MatrixUse,
    ) -> Result<bool> {
        let ([m, n], k) = (tiles.extent().map(|extent| extent + 8), 72);
        let value = |row: usize, column: usize| {
            ((row * 37 + column) * (row + column * 11) % 101 % 3) as f32 - 1.0
        };
        let narrow = |x: f32| match dtype {
            DType::F16 => f16::from_f32(x).to_bits(),
            _ => bf16::from_f32(x).to_bits(),
        };
        let operand = |rows: usize, columns: usize, is_transposed: bool| {
            let layout = match is_transposed {
                true => Layout::contiguous(&[columns, rows]).select_axes([1, 0]),
                false => Layout::contiguous(&[rows, columns]),
            };
            let mut bits = vec![0; layout.len()];
            (0..bits.len())
                .for_each(|at| bits[layout.locate(at)] = narrow(value(at / columns, at % columns)));
            self.upload_view(HostBuffer::from_bytes(dtype, bytemuck::cast_slice(&bits))?, layout)
        };
        self.tuning.force(tiles);
        let product =
            Matmul::new(operand(m, k, is_transposed[0])?, operand(k, n, is_transposed[1])?, None);
        let found = self.compute(Op::Matmul(&product))?;
        let expected =
            |at: usize| (0..k).fold(0.0, |sum, i| sum + value(at / n, i) * value(i, at % n));
        // The sign of a zero is no concern here.
        let is_right = |(at, &bits): (usize, &u16)| {
            bits == narrow(expected(at)) || (bits | narrow(expected(at))) << 1 == 0
        };
        Ok(bytemuck::cast_slice(found.bytes()).iter().enumerate().all(is_right))
    }
}
