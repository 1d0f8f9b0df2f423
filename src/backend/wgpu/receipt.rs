//! Has the device prove that it ran its work. Metal and OpenGL can drop some, and report success.
//!
//! Every compute pass and submission ends by adding to a counter on the device, and every read brings
//! that counter back.

use wgpu::BufferUsages;

use super::{bind_groups::Slice, scopes::ScopedDevice};
use crate::backend::gpu::driver::{DriverResult, Fault};

/// What a receipt takes at the end of a staging buffer.
pub(super) const BYTES: u64 = 8;

pub(super) struct Counter {
    buffer: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    binding: wgpu::BindGroup,
    /// What it will hold once the recorded work has run.
    pub expected: Receipt,
}

#[derive(Clone, Copy)]
pub(super) struct Receipt(u32);

impl Counter {
    pub fn new(device: &ScopedDevice) -> DriverResult<Self> {
        let buffer =
            device.try_create_buffer(BYTES, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
        device.scoped(|| {
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some("receipt"),
                layout: None,
                module: &device
                    .create_shader_module(wgpu::include_wgsl!("../../../shaders/receipt.wgsl")),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            let binding = device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.get_bind_group_layout(0),
                entries: &[wgpu::BindGroupEntry {
                    binding: 0,
                    resource: buffer.as_entire_binding(),
                }],
            });
            Self { buffer, pipeline, binding, expected: Receipt(0) }
        })
    }

    pub fn expect_one_more(&mut self) {
        self.expected.0 = self.expected.0.wrapping_add(1);
    }

    pub fn add_one(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.binding, &[]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    pub fn slice(&self) -> Slice {
        Slice { buffer: self.buffer.clone(), range: 0..BYTES }
    }
}

impl Receipt {
    /// Nothing says which tensors lack their values, so a shortfall ends the device.
    pub fn check(self, staged: &[u8]) -> DriverResult<()> {
        let found: u32 =
            bytemuck::pod_read_unaligned(&staged[staged.len() - BYTES as usize..][..4]);
        if found == self.0 {
            return Ok(());
        }
        Err(Fault::Lost(format!(
            "it ran {found} of {} parts of its work, and reported no error; it may have run out of memory or time",
            self.0
        )))
    }
}
