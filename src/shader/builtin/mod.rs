//! The built-in kernels: a key says which, and a prelude completes its template from `shaders/`.

mod accessor;
mod attention;
mod attention_blocks;
#[cfg(feature = "fft")]
mod fft;
mod formula;
#[cfg(feature = "linalg")]
mod linalg;
mod matmul;
#[cfg(any(feature = "fft", feature = "linalg"))]
mod numbers;
mod prelude;
mod sort;
mod strided;
mod tiles;

#[cfg(feature = "fft")]
pub(crate) use self::fft::FftKernel;
#[cfg(feature = "linalg")]
pub(crate) use self::linalg::{Algorithm, LinalgKernel};
use self::prelude::Prelude;
pub(crate) use self::{
    accessor::Access,
    attention::{AttentionBlocks, AttentionKernel, AttentionPass},
    attention_blocks::{BlockKernel, BlockPass, BlockShape},
    formula::Formula,
    matmul::{MatmulForm, MatmulKernel, MatmulOperand, Thin, Windows},
    sort::{SortKernel, SortPass},
    strided::{KernelKind, RowPass, StridedKernel},
    tiles::{Staging, Tiles},
};
use super::{Origin, Shader, Source};
use crate::{DType, Result};

/// All that a built-in kernel's code depends on. Sizes and scalars are arguments, so not here.
///
/// Its slots are the parameters, the output, and then the stored inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Builtin {
    Strided(StridedKernel),
    Matmul(MatmulKernel),
    Sort(SortKernel),
    Attention(AttentionKernel),
    BlockAttention(BlockKernel),
    #[cfg(feature = "fft")]
    Fft(FftKernel),
    #[cfg(feature = "linalg")]
    Linalg(LinalgKernel),
}

/// How f16 is converted to and from f32.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum F16Mode {
    Native,
    /// For a device that rounds towards zero, as AMD's and Direct3D's do.
    NativeDecode,
    Integer,
}

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl"))
    };
}
use template;

impl Builtin {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Strided(kernel) => kernel.kind.name(),
            Self::Matmul(kernel) => kernel.form.name(),
            Self::Sort(_) => "sort",
            Self::Attention(_) => "attention",
            Self::BlockAttention(kernel) => kernel.pass.name(),
            #[cfg(feature = "fft")]
            Self::Fft(_) => "fft",
            #[cfg(feature = "linalg")]
            Self::Linalg(kernel) => kernel.algorithm.name(),
        }
    }

    /// Whether it does more with some dtype than copy it.
    pub fn computes(&self, dtype: DType) -> bool {
        match self {
            Self::Strided(kernel) => kernel.formula.computes(dtype),
            Self::Matmul(kernel) => kernel.dtype == dtype || kernel.epilogue.computes(dtype),
            Self::Sort(_) => false,
            #[cfg(feature = "fft")]
            Self::Fft(kernel) => kernel.dtype == dtype,
            #[cfg(feature = "linalg")]
            Self::Linalg(kernel) => kernel.number.real() == dtype,
            Self::Attention(AttentionKernel { dtype: own, mask, .. })
            | Self::BlockAttention(BlockKernel { dtype: own, mask, .. }) => {
                *own == dtype || *mask == Some(dtype)
            }
        }
    }

    pub fn shader(&self, name: String, f16_mode: F16Mode) -> Result<Shader> {
        let (prelude, templates) = self.parts(f16_mode);
        let source = Source::new(self.name(), &prelude.complete(templates.into_iter()));
        let module = source.parse()?;
        let shader = Shader::new(name, source, module, Origin::Builtin)?;
        let (dtype, min_resident) = match self {
            Self::Matmul(kernel) => (Some(kernel.dtype), kernel.min_resident()),
            Self::BlockAttention(kernel) => (Some(kernel.dtype), 1),
            _ => (None, 1),
        };
        Ok(Shader { has_bf16_matrices: dtype == Some(DType::BF16), min_resident, ..shader })
    }

    fn parts(&self, f16_mode: F16Mode) -> (Prelude, Vec<&'static str>) {
        let mut prelude = Prelude::default();
        let has_doubles = self.computes(DType::F64);
        if has_doubles {
            prelude.line("enable wgpu_f64;");
        }
        let mut templates = match self {
            Self::Strided(kernel) => kernel.declare(&mut prelude),
            Self::Matmul(kernel) => kernel.declare(&mut prelude),
            Self::Sort(kernel) => kernel.declare(&mut prelude),
            Self::Attention(kernel) => kernel.declare(&mut prelude),
            Self::BlockAttention(kernel) => kernel.declare(&mut prelude),
            #[cfg(feature = "fft")]
            Self::Fft(kernel) => kernel.declare(&mut prelude),
            #[cfg(feature = "linalg")]
            Self::Linalg(kernel) => kernel.declare(&mut prelude),
        };
        templates.extend([
            template!("ops/f32"),
            template!("ops/integer"),
            template!("ops/bits"),
            template!("ops/encoding"),
            template!("ops/random"),
            match f16_mode {
                F16Mode::Integer => template!("ops/f16_decode_integer"),
                _ => template!("ops/f16_decode_native"),
            },
            match f16_mode {
                F16Mode::Native => template!("ops/f16_encode_native"),
                _ => template!("ops/f16_encode_integer"),
            },
        ]);
        if self.computes(DType::U64) {
            templates.push(template!("ops/u64"));
        }
        if [DType::I8, DType::I16, DType::U16].into_iter().any(|dtype| self.computes(dtype)) {
            templates.push(template!("ops/narrow"));
        }
        if has_doubles {
            templates.extend([template!("ops/f64"), template!("round_f64")]);
        }
        (prelude, templates)
    }
}

/// Changes whenever the matmul kernels may have, which outdates tuning results.
pub(crate) const MATMUL_VERSION: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    template!("matmul"),
    template!("matmul_blocks"),
    template!("matmul_cooperative"),
    template!("matmul_direct"),
    template!("matmul_plain"),
    template!("matmul_scalar_slabs"),
    template!("matmul_shared"),
    template!("matmul_vector_slabs"),
    template!("teams")
);

#[cfg(test)]
mod tests {
    use super::{strided::RowFormula, *};
    use crate::op::{Action, Chain, Input, Primitive, Reduction};

    /// Goes on with the product of the result and an input.
    fn formula(chain: Chain, middle: Option<usize>, width: usize) -> Formula {
        let input = Input { storage: None, layout: crate::layout::Layout::contiguous(&[]) };
        let chain = chain.then(Primitive::Mul, |chain| chain.push_input(input, DType::F32));
        Formula::new(&chain, middle, width, std::iter::repeat(Access::Packed))
    }

    fn strided_kernels() -> impl Iterator<Item = Builtin> {
        let rows = |formula, pass| KernelKind::Normalize { formula, packs: 2, pass };
        let (reduction, along_columns) = (Reduction::Max, true);
        let kinds = [
            KernelKind::Elementwise,
            KernelKind::Transpose,
            KernelKind::Gather,
            KernelKind::Scan { packs: 2, has_keys: true },
            KernelKind::Reduce { reduction, along_columns, in_flight: 4, accumulate: true },
            rows(RowFormula::Softmax { is_logarithm: true }, RowPass::Held),
            rows(RowFormula::Standardize { is_centred: true }, RowPass::WriteParts),
        ];
        kinds.into_iter().map(move |kind| {
            let mut chain = Chain::new(Default::default());
            chain.scalars.push(0);
            chain.push(Action::Scalar(0), DType::F32);
            Builtin::Strided(StridedKernel {
                kind,
                formula: formula(chain, kind.combines().then_some(2), 8),
                output: Access::Elements,
                row_axes: 2,
                workgroup: 64,
                has_lanes: true,
                shuffle_bits: Some(3).filter(|_| matches!(kind, KernelKind::Reduce { .. })),
            })
        })
    }

    fn products() -> impl Iterator<Item = Builtin> {
        let tiled = [
            Staging::Direct,
            Staging::Shared { depth: 8, warp_n: 4 },
            Staging::Cooperative { size: 8, subgroup: 8, depth: 16, has_vectors: true },
        ]
        .map(|staging| MatmulForm::Tiled(Tiles { threads: [8, 8], quads: [1, 2], staging }));
        let thin = Thin { rows: 2, depth: 8, columns: 4, workgroup: 64, has_lanes: true };
        let operand = MatmulOperand { access: Access::Packed, along_k: true };
        tiled.into_iter().chain([MatmulForm::Thin(thin)]).map(move |form| {
            Builtin::Matmul(MatmulKernel {
                windows: None,
                form,
                dtype: DType::F16,
                lhs: operand,
                rhs: operand,
                epilogue: formula(Chain::root(&[], DType::F32), Some(0), 4),
                output: Access::Packed,
                accumulate: false,
                ragged: true,
            })
        })
    }

    /// Unrolling is only an optimisation: each template is valid as it is written, too.
    #[test]
    fn every_template_validates_with_a_default_prelude() {
        let sort = |pass| Builtin::Sort(SortKernel { pass, workgroup: 64 });
        let sorts = [SortPass::Tiles, SortPass::Merge { each: 8 }].map(sort);
        for builtin in strided_kernels().chain(products()).chain(sorts) {
            let shader = builtin.shader(String::new(), F16Mode::Native).unwrap();
            assert!(!shader.source.text.contains("// unroll"));
            let (prelude, templates) = builtin.parts(F16Mode::Integer);
            let text = prelude.complete([].into_iter()) + &templates.concat();
            let source = Source::new(builtin.name(), &text);
            source.validate(&source.parse().unwrap()).unwrap();
        }
    }
}
