//! The parameters of the kernels that are built on `shaders/attention_blocks.wgsl`.

use super::{
    Access, Prelude, Staging,
    accessor::Accessor,
    attention::{MAX_SHARED_BYTES, declare_mask},
    template,
};
use crate::{DType, Limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockKernel {
    pub pass: BlockPass,
    pub shape: BlockShape,
    pub dtype: DType,
    pub mask: Option<DType>,
    /// Of the output, the queries, the keys, the values and the output's gradient.
    pub access: [Access; 5],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BlockPass {
    /// Only on matrix units.
    Forward,
    Statistics,
    QueryGradient,
    /// With that of the values.
    KeyGradient,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockShape {
    /// The lines that a workgroup holds, and those that it takes at a time.
    pub own: u32,
    pub others: u32,
    /// Of the longer side of a line, with its padding.
    pub features: u32,
    /// Either [`Staging::Cooperative`], or [`Staging::Direct`] for f32 arithmetic.
    staging: Staging,
}

/// With more, a subgroup's own lines and sums would not fit in its registers.
const MAX_MATRIX_FEATURES: u32 = 128;

impl BlockPass {
    pub fn name(self) -> &'static str {
        match self {
            Self::Forward => "attention_cooperative",
            Self::Statistics => "attention_statistics",
            _ => "attention_gradient",
        }
    }

    fn sides(self) -> u32 {
        if self == Self::Forward { 1 } else { 2 }
    }
}

impl BlockShape {
    /// The largest that fits, for the matrix units that some tiles use.
    pub fn on_matrix_units(
        staging: Staging,
        features: u32,
        pass: BlockPass,
        limits: &Limits,
    ) -> Option<Self> {
        let Staging::Cooperative { size, subgroup, has_vectors, .. } = staging else { return None };
        let staging = Staging::Cooperative { size, subgroup, has_vectors, depth: size };
        let features = features.next_multiple_of(32);
        // Each invocation is to have whole packs of one line's weights.
        let suits = [1, 2, 4].map(|lanes| lanes * size).contains(&subgroup)
            && features <= MAX_MATRIX_FEATURES;
        let mut all = (1..=4).rev().map(|subgroups| Self {
            own: subgroups * size,
            others: 32,
            features,
            staging,
        });
        all.find(|shape| suits && shape.fits(pass, limits))
    }

    pub fn in_f32(features: u32, limits: &Limits) -> Option<Self> {
        let shape = |[own, others]: [u32; 2]| Self {
            own,
            others,
            features: features.next_multiple_of(4),
            staging: Staging::Direct,
        };
        [[32, 16], [16, 16], [16, 8], [8, 8]]
            .map(shape)
            .into_iter()
            .find(|shape| shape.fits(BlockPass::KeyGradient, limits))
    }

    pub fn is_cooperative(self) -> bool {
        self.staging != Staging::Direct
    }

    /// Of the packs that it loads.
    pub fn width(self) -> usize {
        if self.is_cooperative() { 8 } else { 4 }
    }

    fn workgroup(self) -> u32 {
        match self.staging {
            Staging::Cooperative { size, subgroup, .. } => self.own / size * subgroup,
            _ => 64,
        }
    }

    fn fits(self, pass: BlockPass, limits: &Limits) -> bool {
        let Self { own, others, features, .. } = self;
        let lines = match self.is_cooperative() {
            true => {
                2 * (2 * others * (features + 8) + own * (others + 8)).max(own * (features + 8))
            }
            false => 2 * (own + others) * 16 * ((features / 4) | 1),
        };
        let scores = 4 * (pass.sides() * own * (others + 4)).max(4 * self.workgroup());
        let rest = if pass == BlockPass::Forward { 16 } else { 32 * others };
        lines + scores + rest <= limits.max_workgroup_bytes.min(MAX_SHARED_BYTES)
            && self.workgroup()
                <= limits.max_workgroup_invocations.min(limits.max_workgroup_size[0])
    }

    /// Returns the templates that do the arithmetic.
    fn declare(self, prelude: &mut Prelude, dtype: DType) -> Vec<&'static str> {
        let Self { own, others, features, staging } = self;
        let each = own * others / self.workgroup();
        prelude.constant("WORKGROUP", self.workgroup());
        prelude.constant("OWN", own);
        prelude.constant("OTHERS", others);
        prelude.constant("EACH", each);
        prelude.constant("VALUE_QUADS", features / 4);
        prelude.flag("IS_NARROW", self.is_cooperative());
        let Staging::Cooperative { size, subgroup, has_vectors, .. } = staging else {
            prelude.constant("QUADS", features / 4);
            prelude.constant("QUADS_EACH", features.div_ceil(32));
            prelude.constant("OWN_EACH", own / 8);
            prelude.constant("OTHERS_EACH", others / 8);
            return vec![template!("attention_tiles")];
        };
        prelude.constant("SUBGROUP", subgroup);
        prelude.constant("FEATURES", features);
        prelude.constant("STEPS", features / size);
        prelude.constant("BLOCKS", others / size);
        prelude.constant("CHUNKS", features / others);
        prelude.constant("FETCHES", (others * features / 8).div_ceil(self.workgroup()));
        prelude.constant("PACKS_EACH", each / 8);
        prelude.line(format_args!(
            "fn encode_two(pair: vec2<f32>) -> u32 {{ return encode_two_{dtype}(pair); }}"
        ));
        prelude.line(format_args!(
            "fn decode_two(word: u32) -> vec2<f32> {{ return decode_two_{dtype}(word); }}"
        ));
        vec![prelude.cooperative_matrices(size, has_vectors), template!("attention_matrices")]
    }
}

impl BlockKernel {
    /// Returns the templates. The buffers are the output, the queries, the keys, the values, the mask, the output's
    /// gradient and the statistics, as far as the pass has them.
    pub(super) fn declare(&self, prelude: &mut Prelude) -> Vec<&'static str> {
        let Self { pass, shape, dtype, mask, access } = *self;
        if shape.is_cooperative() {
            prelude.line("enable f16;\nenable wgpu_cooperative_matrix;");
        }
        let input = |prelude: &mut Prelude, name, access| {
            let accessor = Accessor::new(name, dtype, access, shape.width());
            if shape.is_cooperative() {
                accessor.declare_words(prelude)
            } else {
                accessor.declare_input(prelude)
            }
        };
        // A buffer that nothing uses gets no slot.
        Accessor::new("output", dtype, access[0], 4).declare_output(prelude);
        for (name, &access) in ["queries", "keys", "values"].into_iter().zip(&access[1..]) {
            input(prelude, name, access);
        }
        declare_mask(prelude, mask);
        if pass == BlockPass::Forward {
            prelude.line("fn load_gradient(start: u32, step: u32, stride: u32, last: u32) -> Pack { return Pack(); }");
        } else {
            input(prelude, "gradient", access[4]);
            prelude.storage(
                "statistics",
                if pass == BlockPass::Statistics { "read_write" } else { "read" },
                "vec4<f32>",
            );
        }
        prelude.constant("SIDES", pass.sides());
        prelude.flag("BY_KEYS", pass == BlockPass::KeyGradient);
        let mut templates = vec![template!("attention_common"), template!("attention_blocks")];
        templates.extend(shape.declare(prelude, dtype));
        templates.push(match pass {
            BlockPass::Forward => template!("attention_cooperative"),
            BlockPass::Statistics => template!("attention_statistics"),
            _ => template!("attention_gradient"),
        });
        templates
    }
}
