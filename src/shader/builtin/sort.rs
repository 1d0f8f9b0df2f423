//! The parameters of the kernels that are built on `shaders/sort.wgsl`.

use super::{Prelude, template};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SortKernel {
    pub pass: SortPass,
    pub workgroup: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SortPass {
    Tiles,
    Merge { each: u32 },
}

impl SortPass {
    /// The items that an invocation writes.
    pub fn each(self) -> usize {
        match self {
            Self::Tiles => 4,
            Self::Merge { each } => each as usize,
        }
    }
}

impl SortKernel {
    /// Returns the templates.
    pub(super) fn declare(&self, prelude: &mut Prelude) -> Vec<&'static str> {
        prelude.storage("output", "read_write", "Long");
        prelude.storage("source", "read", "Long");
        prelude.constant("WORKGROUP", self.workgroup);
        prelude.constant("EACH", self.pass.each() as u32);
        match self.pass {
            SortPass::Tiles => vec![template!("sort"), template!("sort_tiles")],
            SortPass::Merge { .. } => vec![template!("sort"), template!("sort_merge")],
        }
    }
}
