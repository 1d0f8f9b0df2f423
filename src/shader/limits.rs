//! Whether a launch of a user's kernel fits a device.

use naga::{AddressSpace, Span};

use super::{Shader, SlotKind, ir};
use crate::{DeviceInfo, Result};

impl Shader {
    /// Refuses a launch that is past a device's limits.
    pub fn check_limits(&self, workgroups: [u32; 3], device: &DeviceInfo) -> Result<()> {
        let (limits, size) = (&device.limits, self.workgroup_size());
        let exceeds = |counts: [u32; 3], limits: [u32; 3]| {
            counts.iter().zip(limits).any(|(&count, limit)| count > limit)
        };
        let invocations = size.iter().fold(1u32, |all, &count| all.saturating_mul(count));
        let buffers = self
            .slots
            .iter()
            .filter(|slot| matches!(slot.kind, SlotKind::Read | SlotKind::Write))
            .count();
        let shared = self
            .module
            .global_variables
            .iter()
            .filter(|(_, global)| global.space == AddressSpace::WorkGroup);
        let shared_bytes: u64 = shared
            .map(|(_, global)| u64::from(ir::size_of(&self.module, global.ty)).next_multiple_of(16))
            .sum();
        let excess = if exceeds(workgroups, limits.max_workgroups) {
            format!(
                "{workgroups:?} workgroups, but takes at most {:?}; spread them over more dimensions, or loop in the kernel",
                limits.max_workgroups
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
