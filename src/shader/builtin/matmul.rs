//! The matmul templates' parameters.

use super::{
    Access, Prelude, Staging, Tiles,
    accessor::{Accessor, pack_type},
    formula::Formula,
    template,
};
use crate::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MatmulOperand {
    pub access: Access,
    /// Whether packs lie along k, and not along the other axis.
    pub along_k: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum MatmulForm {
    Tiled(Tiles),
    Thin(Thin),
    Depthwise { workgroup: u32 },
}

/// The shape of `shaders/matmul_windows.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Windows {
    pub m_axes: u32,
    pub k_axes: u32,
    /// How many axes of the input have padding.
    pub padded_axes: u32,
    /// For the left operand and the right one, whether the values of a pack are evenly spaced.
    pub is_even: [bool; 2],
    /// Whether all the right operand's terms are evenly spaced.
    pub is_rhs_flat: bool,
    /// Whether a word can tell which of a window's terms are padding.
    pub has_tap_mask: bool,
}

/// The sizes of `shaders/matmul_thin.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Thin {
    pub rows: u32,
    /// Of an invocation's block of the matrix. The depth is also the width of a pack.
    pub depth: usize,
    pub columns: usize,
    pub workgroup: u32,
    pub has_lanes: bool,
}

impl MatmulForm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tiled(tiles) => tiles.staging.kernel_name(),
            Self::Thin(_) => "matmul_thin",
            Self::Depthwise { .. } => "conv_depthwise",
        }
    }

    /// Of the operands' packs.
    pub fn width(self) -> usize {
        match self {
            Self::Tiled(tiles) => {
                if tiles.is_cooperative() {
                    8
                } else {
                    4
                }
            }
            Self::Thin(Thin { depth, .. }) => depth,
            Self::Depthwise { .. } => 4,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MatmulKernel {
    pub form: MatmulForm,
    pub dtype: DType,
    pub lhs: MatmulOperand,
    pub rhs: MatmulOperand,
    /// Its first step is the root.
    pub epilogue: Formula,
    pub output: Access,
    /// Whether to add to the output, and not replace it.
    pub accumulate: bool,
    /// Whether k may be other than a multiple of four.
    pub ragged: bool,
    pub windows: Option<Windows>,
}

impl MatmulKernel {
    pub(super) fn is_cooperative(&self) -> bool {
        matches!(self.form, MatmulForm::Tiled(tiles) if tiles.is_cooperative())
    }

    /// With a second workgroup, a multiprocessor has work while the first is at its barrier. The large
    /// tiles of a plain product just fit in half of its registers.
    pub(super) fn min_resident(&self) -> u32 {
        let is_large = matches!(
            self.form,
            MatmulForm::Tiled(Tiles {
                threads: [16, 16],
                quads: [2, 2],
                staging: Staging::Shared { .. }
            })
        );
        let is_packed = [self.lhs.access, self.rhs.access] == [Access::Packed; 2];
        if is_large && is_packed && self.windows.is_none() && self.dtype != DType::F64 {
            2
        } else {
            1
        }
    }

    /// Returns the templates.
    pub(super) fn declare(&self, prelude: &mut Prelude) -> Vec<&'static str> {
        if self.is_cooperative() {
            prelude.line("enable f16;\nenable wgpu_cooperative_matrix;");
        }
        prelude.line(format_args!("alias Real = {};", self.dtype.wide()));
        prelude.flag("LHS_ALONG_K", self.lhs.along_k);
        prelude.flag("RHS_ALONG_K", self.rhs.along_k);
        prelude.flag("ACCUMULATE", self.accumulate);
        prelude.constant("VIEWS", self.epilogue.views() as u32);
        self.declare_buffers(prelude);
        let own = match self.form {
            MatmulForm::Tiled(tiles) => self.declare_tiles(prelude, tiles),
            MatmulForm::Thin(thin) => self.declare_thin(prelude, thin),
            MatmulForm::Depthwise { workgroup } => {
                prelude.constant("WORKGROUP", workgroup);
                vec![template!("conv_depthwise")]
            }
        };
        let windows = self.declare_windows(prelude);
        let shared = [template!("teams"), template!("opaque"), template!("matmul"), windows];
        shared.into_iter().chain(own).collect()
    }

    fn declare_windows(&self, prelude: &mut Prelude) -> &'static str {
        let Some(Windows { m_axes, k_axes, padded_axes, is_even, is_rhs_flat, has_tap_mask }) =
            self.windows
        else {
            return template!("matmul_plain");
        };
        prelude.constant("PADDED_AXES", padded_axes);
        prelude.constant("M_AXES", m_axes);
        prelude.constant("K_AXES", k_axes);
        prelude.constant("WIDTH", self.form.width() as u32);
        prelude.flag("LHS_IS_EVEN", is_even[0]);
        prelude.flag("RHS_IS_EVEN", is_even[1]);
        prelude.flag("HAS_TAP_MASK", has_tap_mask);
        prelude.flag("RHS_IS_FLAT", is_rhs_flat);
        // A word holds two values for the matrix units.
        let (word, merged) = match self.is_cooperative() {
            true => ("u32", "select(value & 0xffffu, word | (value << 16u), lane % 2u == 1u)"),
            false => ("Real", "value"),
        };
        prelude.line(format_args!("alias OperandPack = vec4<{word}>;"));
        prelude.line(format_args!(
            "fn with_lane(word: {word}, lane: u32, value: {word}) -> {word} {{ return {merged}; }}"
        ));
        template!("matmul_windows")
    }

    fn declare_buffers(&self, prelude: &mut Prelude) {
        let output = Accessor::new("output", self.epilogue.dtype(), self.output, 4);
        output.declare_output(prelude);
        if self.accumulate {
            output.declare_load(prelude)
        } else {
            Accessor::new("output", self.dtype, self.output, 4).declare_absent(prelude)
        }
        let names = if self.windows.is_some() { ["windows", "filters"] } else { ["lhs", "rhs"] };
        for (name, operand) in names.into_iter().zip([self.lhs, self.rhs]) {
            let accessor = Accessor::new(name, self.dtype, operand.access, self.form.width());
            match self.is_cooperative() {
                true => accessor.declare_words(prelude),
                false => accessor.declare_input(prelude),
            }
        }
        self.epilogue.declare(prelude);
    }

    fn declare_thin(&self, prelude: &mut Prelude, thin: Thin) -> Vec<&'static str> {
        let pack = pack_type(self.dtype, thin.depth);
        prelude.line(format_args!("alias MatrixPack = {pack};"));
        prelude.constant("WORKGROUP", thin.workgroup);
        prelude.constant("PACKS", if self.rhs.along_k { thin.columns } else { thin.depth } as u32);
        prelude.constant("ROWS", thin.rows);
        prelude.constant("DEPTH", thin.depth as u32);
        prelude.constant("COLUMNS", thin.columns as u32);
        prelude.constant("QUADS", thin.columns as u32 / 4);
        prelude
            .team_reduce(thin.has_lanes, None)
            .into_iter()
            .chain([template!("matmul_thin")])
            .collect()
    }

    fn declare_tiles(&self, prelude: &mut Prelude, tiles: Tiles) -> Vec<&'static str> {
        let Tiles { threads, quads, staging } = tiles;
        let (count, [rows, columns]) = (threads[0] * threads[1], tiles.extent().map(|n| n as u32));
        prelude.constant("WORKGROUP", count);
        prelude.constant("THREADS_M", threads[0]);
        prelude.constant("THREADS_N", threads[1]);
        prelude.constant("QUADS_M", quads[0]);
        prelude.constant("QUADS_N", quads[1]);
        match staging {
            Staging::Direct => {
                prelude.flag("RAGGED", self.ragged);
                vec![template!("matmul_blocks"), template!("matmul_direct")]
            }
            Staging::Shared { depth, warp_n } => {
                prelude.constant("DEPTH", depth);
                prelude.constant("WARP_N", warp_n);
                prelude.constant("FETCHES", ((rows + columns) * depth / 16).div_ceil(count));
                vec![template!("matmul_blocks"), template!("matmul_shared")]
            }
            Staging::Cooperative { size, subgroup, depth, has_vectors } => {
                let slabs = prelude.cooperative_matrices(size, has_vectors);
                prelude.constant("SUBGROUP", subgroup);
                prelude.constant("DEPTH", depth);
                prelude.constant("STEPS", depth / size);
                prelude.constant("LHS_FETCHES", (rows * depth / 8).div_ceil(count * subgroup));
                prelude.constant("RHS_FETCHES", (columns * depth / 8).div_ceil(count * subgroup));
                prelude.constant("WRITES", (size * size / 4).div_ceil(subgroup));
                vec![template!("matmul_cooperative"), slabs]
            }
        }
    }
}
