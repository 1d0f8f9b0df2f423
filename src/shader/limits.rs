//! Whether a launch of a user's kernel fits a device.

use naga::{AddressSpace, Span};

use super::{Shader, SlotKind, ir};
use crate::{DeviceInfo, Result};

/// No device would finish more.
const MAX_WORKGROUPS: u128 = 1 << 48;

impl Shader {
    pub fn workgroup_bytes(&self) -> u64 {
        let globals = self.module.global_variables.iter().map(|(_, global)| global);
        let shared = globals.filter(|global| global.space == AddressSpace::WorkGroup);
        shared
            .map(|global| u64::from(ir::size_of(&self.module, global.ty)).next_multiple_of(16))
            .sum()
    }

    /// Refuses a launch that is past a device's limits.
    pub fn check_limits(&self, workgroups: [u32; 3], device: &DeviceInfo) -> Result<()> {
        let limits = &device.limits;
        let size = self.workgroup_size();
        let exceeds = |counts: [u32; 3], limits: [u32; 3]| {
            counts.iter().zip(limits).any(|(&count, limit)| count > limit)
        };
        let invocations = self.invocations();
        let buffers = self
            .slots
            .iter()
            .filter(|slot| matches!(slot.kind, SlotKind::Read | SlotKind::Write))
            .count();
        let shared_bytes = self.workgroup_bytes();
        let has_ids =
            (0..3).all(|axis| u64::from(workgroups[axis]) * u64::from(size[axis]) <= 1 << 32);
        let total = workgroups.iter().map(|&count| u128::from(count)).product::<u128>();
        let excess = if exceeds(workgroups, limits.max_workgroups)
            && (!has_ids || total > MAX_WORKGROUPS)
        {
            format!(
                "{workgroups:?} workgroups of size {size:?}, but ids end at {}, and a launch at {MAX_WORKGROUPS} workgroups; loop in the kernel",
                u32::MAX
            )
        } else if exceeds(size, limits.max_workgroup_size)
            || invocations > limits.max_workgroup_invocations
        {
            format!(
                "workgroups of size {size:?}, but takes at most {:?}, and {} invocations in all; make them smaller",
                limits.max_workgroup_size, limits.max_workgroup_invocations
            )
        } else if shared_bytes > limits.max_workgroup_bytes.into() {
            format!(
                "{shared_bytes} bytes of workgroup memory, but has {}; use less",
                limits.max_workgroup_bytes
            )
        } else if buffers > limits.max_bindings as usize {
            format!("{buffers} storage bindings, but has {}; join some", limits.max_bindings)
        } else {
            return Ok(());
        };
        Err(self.source.error_at(Span::UNDEFINED, format!("{device} is asked for {excess}")))
    }
}
