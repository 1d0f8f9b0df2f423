//! The sizes by which a tiled product is divided.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{DType, Limits};

/// How a product is divided among invocations. Pairs are along m, then n.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Tiles {
    /// Invocations in a workgroup.
    pub threads: [u32; 2],
    /// Blocks of 4x4 results in an invocation.
    pub quads: [u32; 2],
    pub staging: Staging,
}

/// How operands reach the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Staging {
    Direct,
    /// Through workgroup memory, `depth` along k at a time, by warps `warp_n` invocations wide.
    Shared {
        depth: u32,
        warp_n: u32,
    },
    /// Through the matrix units. The threads are then subgroups, and their blocks are `size` square.
    Cooperative {
        size: u32,
        subgroup: u32,
        depth: u32,
        /// Whether workgroup memory is an array of vectors, and not of scalars.
        has_vectors: bool,
    },
}

impl Staging {
    pub fn kernel_name(self) -> &'static str {
        match self {
            Self::Direct => "matmul_direct",
            Self::Shared { .. } => "matmul_shared",
            Self::Cooperative { .. } => "matmul_cooperative",
        }
    }
}

impl Tiles {
    pub fn is_cooperative(self) -> bool {
        matches!(self.staging, Staging::Cooperative { .. })
    }

    /// The results of a workgroup.
    pub fn extent(self) -> [usize; 2] {
        let block = |axis: usize| {
            if let Staging::Cooperative { size, .. } = self.staging {
                size * self.threads[axis]
            } else {
                4 * self.threads[axis]
            }
        };
        [0, 1].map(|axis| (block(axis) * self.quads[axis]) as usize)
    }

    /// Whether the template accepts these, and a device with these limits can run it.
    pub fn fits(self, dtype: DType, limits: &Limits) -> bool {
        let Self { threads: [rows, columns], quads, staging } = self;
        if !(quads.iter().all(|quads| (1..=8).contains(quads))
            && self.threads.iter().all(|threads| (1..=128).contains(threads)))
        {
            return false;
        }
        let [x, y, _] = limits.max_workgroup_size;
        rows * columns <= limits.max_workgroup_invocations
            && match staging {
                Staging::Direct => columns <= x && rows <= y,
                Staging::Cooperative { size, subgroup, depth, .. } => {
                    let [size, depth] = [size, depth].map(|size| size as usize);
                    // Two sets of padded slabs, and a block of sums for each subgroup.
                    let slab = |outer: usize| outer * depth + 8 * outer.max(depth);
                    let bytes = 2 * self.extent().map(slab).iter().sum::<usize>() * dtype.size()
                        + (rows * columns) as usize * size * size * 4;
                    dtype.size() == 2
                        && rows * columns * subgroup <= x.min(limits.max_workgroup_invocations)
                        && bytes <= limits.max_workgroup_bytes as usize
                }
                Staging::Shared { depth, warp_n } => {
                    let bytes = 2
                        * depth as usize
                        * self.extent().iter().sum::<usize>()
                        * dtype.wide().size();
                    [8, 16, 32].contains(&depth)
                        && [2, 4, 8, 16].contains(&warp_n)
                        && columns.is_multiple_of(warp_n)
                        && rows.is_multiple_of(32 / warp_n)
                        && rows * columns <= x
                        && bytes <= limits.max_workgroup_bytes as usize
                }
            }
    }
}

impl fmt::Display for Tiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([m, n], [rows, columns]) = (self.extent(), self.quads.map(|quads| 4 * quads));
        write!(f, "{} {m}x{n}", self.staging.kernel_name())?;
        match self.staging {
            Staging::Direct => write!(f, " ({rows}x{columns} each)"),
            Staging::Cooperative { size, depth, has_vectors, .. } => {
                let slabs = if has_vectors { "" } else { ", scalar slabs" };
                write!(f, "x{depth} ({}x{} each{slabs})", rows / 4 * size, columns / 4 * size)
            }
            Staging::Shared { depth, warp_n } => {
                write!(f, "x{depth} ({rows}x{columns} each, warps {}x{warp_n})", 32 / warp_n)
            }
        }
    }
}
