//! Timestamps of compute passes.

use std::{ops::Range, time::Duration};

use wgpu::BufferUsages;

use super::scopes::ScopedDevice;
use crate::backend::gpu::driver::{DriverResult, MAX_TIMED};

pub(super) struct Clock {
    queries: wgpu::QuerySet,
    /// Two timestamps for each pass.
    pub results: wgpu::Buffer,
    /// The passes since the results were last taken.
    pub passes: u32,
}

pub(super) const PASS_BYTES: u64 = 2 * wgpu::QUERY_SIZE as u64;

impl Clock {
    pub fn new(device: &ScopedDevice) -> DriverResult<Self> {
        let descriptor = wgpu::QuerySetDescriptor {
            label: Some("anygpu"),
            ty: wgpu::QueryType::Timestamp,
            count: 2 * MAX_TIMED as u32,
        };
        Ok(Self {
            queries: device.scoped(|| device.create_query_set(&descriptor))?,
            results: device.try_create_buffer(
                PASS_BYTES * MAX_TIMED as u64,
                BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
            )?,
            passes: 0,
        })
    }

    pub fn writes(&self, pass: u32) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(2 * pass),
            end_of_pass_write_index: Some(2 * pass + 1),
        }
    }

    pub fn resolve(&self, passes: u32, encoder: &mut wgpu::CommandEncoder) {
        encoder.resolve_query_set(&self.queries, 0..2 * passes, &self.results, 0);
    }
}

/// `period` is a tick's nanoseconds.
pub(super) fn times(results: &[u8], period: f32) -> Vec<Range<Duration>> {
    // Metal marks a sample that it could not take with all ones.
    let time = |ticks: u64| match ticks {
        u64::MAX => Duration::ZERO,
        _ => Duration::from_nanos((ticks as f64 * f64::from(period)) as u64),
    };
    bytemuck::pod_collect_to_vec(results)
        .into_iter()
        .map(|[start, end]: [u64; 2]| time(start)..time(end))
        .collect()
}
