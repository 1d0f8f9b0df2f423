//! The `heat` example's loop, beside the same loop written for wgpu as tightly as it can be.

#[path = "../../examples/heat/plate.rs"]
mod plate;

use anygpu::{
    DType, Device, Kernel, Tensor,
    wgpu::{self, BufferUsages as Usage},
};

use crate::support::{local, on_device, race, row};

const SIDE: u32 = 32;
const STEPS: u32 = 10_000;

/// Steps in a submission, each with its own uniform and a bind group made in advance.
const BATCH: u32 = 100;

pub fn beside_raw_wgpu(_: &Device) {
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let (raw, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    let (device, kernel) =
        (Device::from_wgpu(&raw, &queue).unwrap(), Kernel::new(plate::SOURCE).unwrap());

    let module = raw.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(plate::SOURCE.into()),
    });
    let pipeline = raw.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let buffer = |size: u32, usage| {
        raw.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: size.into(),
            usage,
            mapped_at_creation: false,
        })
    };
    let (plates, uniforms) = (
        [0; 2].map(|_| buffer(4 * SIDE * SIDE, Usage::STORAGE | Usage::COPY_SRC)),
        buffer(256 * BATCH, Usage::UNIFORM | Usage::COPY_DST),
    );
    let group = |step: usize| {
        let uniform = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer: &uniforms,
            offset: 256 * step as u64,
            size: wgpu::BufferSize::new(16),
        });
        let resources = [
            plates[step % 2].as_entire_binding(),
            plates[1 - step % 2].as_entire_binding(),
            uniform,
        ];
        let entries: Vec<_> = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        raw.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries,
        })
    };
    let groups: Vec<_> = (0..BATCH as usize).map(group).collect();
    let by_hand = local(|| {
        for first in (0..STEPS).step_by(BATCH as usize) {
            let steps: Vec<_> =
                (first..first + BATCH).map(|number| [plate::Step::new(number, SIDE); 16]).collect();
            queue.write_buffer(&uniforms, 0, bytemuck::cast_slice(&steps));
            let mut encoder = raw.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            for group in &groups {
                pass.set_bind_group(0, group, &[]);
                pass.dispatch_workgroups(SIDE / 8, SIDE / 8, 1);
            }
            drop(pass);
            queue.submit([encoder.finish()]);
        }
        raw.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    });

    let ours = || plate::simulate(&kernel, SIDE, STEPS, &device, |_, _| Ok(()));
    let expected =
        Tensor::from_wgpu_buffer(&plates[0], &[SIDE as usize; 2], DType::F32, &device).unwrap();
    assert_eq!(ours().unwrap().to_vec::<f32>().unwrap(), expected.to_vec::<f32>().unwrap());
    row("wgpu: 10,000 steps of heat, 32 x 32", "raw wgpu", race([on_device(ours), by_hand]));
}
