//! Chooses the passes of a Fourier transform.

use super::tables::Table;
use crate::{backend::gpu::Gpu, layout::Layout, op::Fft};

/// Those of `shaders/fft.wgsl`, in the order that they are taken out of a length.
const RADICES: [usize; 7] = [13, 11, 7, 5, 4, 3, 2];

/// A tile of this size leaves room for several workgroups. One of twice the size serves where it saves a pass.
const TILE_BYTES: usize = 16 << 10;

/// With at least so many short transforms in a tile, a pass over long lines moves whole sectors.
const SIDE_BY_SIDE: usize = 8;

pub(in crate::backend::gpu) struct Plan {
    /// The transform's own, or the longer one of Bluestein's convolution.
    pub len: usize,
    /// The points of each pass's short transforms.
    pub passes: Vec<usize>,
    pub tile: usize,
}

/// A length's factors, if it has no large ones.
pub(super) fn radices(mut len: usize) -> Option<Vec<usize>> {
    let mut factors = Vec::new();
    for radix in RADICES {
        while len.is_multiple_of(radix) {
            factors.push(radix);
            len /= radix;
        }
    }
    (len == 1).then_some(factors)
}

/// The least length with cheap radices that has room for a convolution.
fn convolution_len(len: usize) -> usize {
    let least = 2 * len - 1;
    let candidates = [1, 3, 5].map(|odd| odd * least.div_ceil(odd).next_power_of_two());
    candidates.into_iter().min().expect("there are some")
}

impl Gpu {
    /// `None` unless each line fits a window.
    pub(in crate::backend::gpu) fn plan_fft(&self, op: &Fft) -> Option<Plan> {
        let size = op.source.storage.dtype.size();
        let room =
            (self.stream.info.limits.max_workgroup_bytes as usize).min(2 * TILE_BYTES) / (2 * size);
        let largest_tile = 1 << room.checked_ilog2().filter(|&bits| bits >= 4)?;
        let usual_tile = largest_tile.min(TILE_BYTES / (2 * size));

        let len = if radices(op.len).is_some() { op.len } else { convolution_len(op.len) };
        let mut plan = Plan {
            len,
            passes: vec![len],
            tile: if len <= usual_tile { usual_tile } else { largest_tile },
        };
        if len > largest_tile {
            (plan.passes, plan.tile) = (Vec::new(), usual_tile);
            for radix in radices(len)? {
                match plan
                    .passes
                    .iter_mut()
                    .find(|points| **points * radix <= usual_tile / SIDE_BY_SIDE)
                {
                    Some(points) => *points *= radix,
                    None => plan.passes.push(radix),
                }
            }
        }

        let fits = |parts: usize| parts <= self.planner.max_span(size);
        let holds_line = |layout: &Layout| fits((layout.shape[1] - 1) * layout.strides[1] + 2);
        let roots = plan.passes.iter().map(|&points| Table::Roots { points, len });
        let mut tables =
            roots.chain((len > op.len).then_some(Table::Chirp { signal_len: op.len, len }));
        let holds_all = holds_line(&op.source.layout)
            && holds_line(&op.output())
            && (plan.passes.len() == 1 || fits(2 * len * op.source.layout.shape[2]))
            && tables.all(|table| fits(2 * table.points()));
        holds_all.then_some(plan)
    }
}
