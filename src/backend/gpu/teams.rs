//! How invocations share long sums and rows, as `shaders/teams.wgsl` reads it.

use bytemuck::{Pod, Zeroable};

use crate::Limits;

/// With this many invocations, each with a few loads in flight, the largest cards reach their bandwidth.
pub(super) const BUSY: usize = 1 << 17;

/// With fewer, a second launch that spreads the work pays for itself.
pub(super) const STARVED: usize = BUSY / 4;

/// The loads that an invocation has in flight.
pub(super) const IN_FLIGHT: usize = 4;

/// A launch takes about as long as this many loads of one invocation.
const LOADS_PER_LAUNCH: usize = 16 * IN_FLIGHT;

/// The most loads that one running sum should take, which bounds its rounding error.
const MAX_LOADS: usize = 256 * IN_FLIGHT;

/// The most in one launch. lavapipe 22 ends loops silently at 65,535 steps.
pub(super) const MAX_STEPS: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Teams {
    /// This and `lanes` are powers of two.
    pub workgroup: usize,
    pub lanes: usize,
    /// Whether neighbouring invocations are of different teams.
    pub is_interleaved: bool,
    /// How many workgroups share each item.
    pub parts: usize,
    /// How far apart their results lie.
    pub part_stride: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct TeamParams {
    lane_bits: u32,
    step_bits: u32,
    parts: u32,
    part_stride: u32,
}

/// Sums that are to be shared out.
#[derive(Clone, Copy)]
pub(super) struct Sums {
    /// How many teams there are to be.
    pub items: usize,
    /// The 16-byte loads of each.
    pub loads: usize,
    /// If it is neighbouring items that read neighbouring memory, how many do.
    pub adjacent_items: Option<usize>,
    /// Of what a lane gives to `team_reduce`.
    pub partial_bytes: usize,
    pub max_parts: usize,
}

impl Teams {
    /// Each invocation works alone.
    pub fn single(limits: &Limits) -> Self {
        let most = 256.min(limits.max_workgroup_invocations).min(limits.max_workgroup_size[0]);
        Self {
            workgroup: 1 << most.ilog2(),
            lanes: 1,
            is_interleaved: false,
            parts: 1,
            part_stride: 0,
        }
    }

    /// The most lanes that a team can have, if each invocation needs this much workgroup memory.
    pub fn max_lanes(limits: &Limits, bytes_each: usize) -> usize {
        let workgroup = Self::single(limits).workgroup;
        if workgroup * bytes_each <= limits.max_workgroup_bytes as usize { workgroup } else { 1 }
    }

    /// More lanes until the device is busy, and parts only if that is not enough.
    pub fn for_sums(sums: Sums, limits: &Limits) -> Self {
        let Sums { items, loads, adjacent_items, .. } = sums;
        let single = Self::single(limits);
        // A row of a workgroup reads whole sectors, and of much memory whole cache lines.
        let side_by_side = if items.saturating_mul(loads) > 1 << 20 { 8 } else { 2 };
        let teams = adjacent_items
            .map_or(1, |adjacent_items| adjacent_items.next_power_of_two().min(side_by_side));
        let most = Self::max_lanes(limits, 2 * sums.partial_bytes).min(single.workgroup / teams);
        let wants_more = |lanes: usize| {
            let scatters_a_warp = lanes * adjacent_items.unwrap_or(1) < 32;
            loads > IN_FLIGHT * lanes
                && (scatters_a_warp || items * lanes < BUSY || loads > MAX_LOADS * lanes)
        };
        let mut lanes = 1;
        while lanes < most && wants_more(lanes) {
            lanes *= 2;
        }
        let each = loads.div_ceil(lanes);
        let to_fill = match items * lanes {
            busy if busy < STARVED && each > LOADS_PER_LAUNCH => {
                (BUSY / busy).min(each / IN_FLIGHT)
            }
            _ => 1,
        };
        let max_parts = sums.max_parts.min(limits.max_workgroups[1] as usize).max(1);
        let parts = to_fill.max(each.div_ceil(MAX_LOADS)).min(max_parts);
        Self { lanes, is_interleaved: adjacent_items.is_some(), parts, ..single }
    }

    /// Along x.
    pub fn workgroups(self, items: usize) -> usize {
        items.div_ceil(self.workgroup / self.lanes)
    }

    /// How many of an item's steps each lane takes.
    pub fn share(self, steps: usize) -> usize {
        steps.div_ceil(self.lanes * self.parts)
    }

    pub fn params(self) -> TeamParams {
        TeamParams {
            lane_bits: self.lanes.ilog2(),
            step_bits: if self.is_interleaved { (self.workgroup / self.lanes).ilog2() } else { 0 },
            parts: self.parts as u32,
            part_stride: self.part_stride as u32,
        }
    }
}
