//! The attention templates' parameters.

use super::{Access, Prelude, accessor::Accessor, template};
use crate::{DType, Limits};

/// With more workgroup memory, too few workgroups would share a multiprocessor.
pub(super) const MAX_SHARED_BYTES: u32 = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AttentionKernel {
    pub pass: AttentionPass,
    pub blocks: AttentionBlocks,
    pub dtype: DType,
    pub mask: Option<DType>,
    /// Of the output, the queries, the keys and the values.
    pub access: [Access; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AttentionPass {
    Whole,
    /// The two launches where workgroups share the keys.
    Parts,
    Combine,
}

/// The sizes of `shaders/attention.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AttentionBlocks {
    pub teams: u32,
    pub lanes: u32,
    pub rows_each: u32,
    pub keys_each: u32,
    /// The features of a key and of a value, in fours.
    pub quads: [u32; 2],
}

impl AttentionBlocks {
    pub fn workgroup(self) -> u32 {
        self.teams * self.lanes
    }

    pub fn rows(self) -> u32 {
        self.teams * self.rows_each
    }

    pub fn keys(self) -> u32 {
        self.lanes * self.keys_each
    }

    pub fn fits(self, limits: &Limits) -> bool {
        let pitch = self.quads[0].max(self.quads[1]) | 1;
        let bytes = 16 * pitch * (self.rows() + self.keys())
            + 4 * self.rows() * (self.keys() + self.lanes + 2)
            + 32;
        let registers = 4 * self.rows_each * self.quads[1].div_ceil(self.lanes)
            + 4 * (self.keys() * self.quads[1]).div_ceil(self.workgroup());
        bytes <= limits.max_workgroup_bytes.min(MAX_SHARED_BYTES)
            && registers <= 96
            && self.workgroup()
                <= limits.max_workgroup_invocations.min(limits.max_workgroup_size[0])
    }
}

impl AttentionKernel {
    /// Returns the templates.
    pub(super) fn declare(&self, prelude: &mut Prelude) -> Vec<&'static str> {
        let Self { pass, blocks, dtype, mask, access } = *self;
        let [key_quads, value_quads] = blocks.quads;
        prelude.constant("WORKGROUP", blocks.workgroup());
        prelude.constant("VALUE_QUADS", value_quads);
        let partials = |name| Accessor::new(name, DType::F32, Access::Packed, 4);
        let output = Accessor::new("output", dtype, access[0], 4);
        if pass == AttentionPass::Parts { partials("output") } else { output }
            .declare_output(prelude);
        if pass == AttentionPass::Combine {
            partials("parts").declare_input(prelude);
            return vec![template!("attention_common"), template!("attention_parts")];
        }

        for (name, &access) in ["queries", "keys", "values"].into_iter().zip(&access[1..]) {
            Accessor::new(name, dtype, access, 4).declare_input(prelude);
        }
        declare_mask(prelude, mask);
        prelude.flag("IS_SPLIT", pass == AttentionPass::Parts);
        prelude.constant("LANES", blocks.lanes);
        prelude.constant("ROWS_EACH", blocks.rows_each);
        prelude.constant("KEYS_EACH", blocks.keys_each);
        prelude.constant("KEY_QUADS", key_quads);
        prelude.constant("QUADS_EACH", value_quads.div_ceil(blocks.lanes));
        prelude.constant("KEY_FETCHES", (blocks.keys() * key_quads).div_ceil(blocks.workgroup()));
        prelude
            .constant("VALUE_FETCHES", (blocks.keys() * value_quads).div_ceil(blocks.workgroup()));
        vec![template!("attention_common"), template!("attention")]
    }
}

/// Declares `masked(score, address)`, and the buffer that it reads.
pub(super) fn declare_mask(prelude: &mut Prelude, mask: Option<DType>) {
    if let Some(dtype) = mask {
        Accessor::new("mask", dtype, Access::Repeated, 4).declare_input(prelude)
    }
    let masked = match mask {
        None => "score",
        Some(DType::Bool) => {
            "from_bits(select(bitcast<u32>(score), F32_SIGN | F32_INFINITY, load_mask(at, 0u, 0u, 0u).x == 0u))"
        }
        Some(_) => "score + load_mask(at, 0u, 0u, 0u).x",
    };
    prelude.line(format_args!("fn masked(score: f32, at: u32) -> f32 {{ return {masked}; }}"));
}
