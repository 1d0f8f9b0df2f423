//! Vulkan, Metal, Direct3D 12, OpenGL and a browser's WebGPU, through wgpu.

mod batch;
mod bind_groups;
mod clock;
mod driver;
#[cfg(not(web))]
pub(crate) mod native;
pub(super) mod quirks;
mod reads;
mod receipt;
mod scopes;
#[cfg(test)]
mod tests;
mod uploads;
#[cfg(web)]
pub(crate) mod web;

use std::sync::{Arc, OnceLock};

use self::driver::WgpuDriver;
use super::{Route, gpu, hardware};
use crate::{Api, DeviceInfo, DeviceKind, Limits, SubgroupSizes};

/// Asks for all that the adapter has, and that we can use.
fn descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
    let wanted = wgpu::Features::SHADER_F16
        | wgpu::Features::SHADER_F64
        | wgpu::Features::SHADER_FLOAT32_ATOMIC
        | wgpu::Features::SHADER_INT64
        | wgpu::Features::SUBGROUP
        | wgpu::Features::SUBGROUP_BARRIER
        | wgpu::Features::TIMESTAMP_QUERY;
    wgpu::DeviceDescriptor {
        label: Some("anygpu"),
        required_features: adapter.features() & wanted,
        required_limits: adapter.limits(),
        ..Default::default()
    }
}

/// Sets the callbacks of a device that is ours alone.
fn watch(device: &wgpu::Device, lost: Arc<OnceLock<String>>) {
    device.set_device_lost_callback(move |reason, message| {
        lost.get_or_init(|| format!("{reason:?}: {message}"));
    });
    // The default handler panics. Every call of ours is in an error scope, so this is for the rest.
    device.on_uncaptured_error(Arc::new(|error| log::error!("wgpu: {error}")));
}

/// A route on an application's own device, whose callbacks stay the application's.
pub(crate) fn borrowed(device: &wgpu::Device, queue: &wgpu::Queue) -> Route {
    let info = device.adapter_info();
    let api = match info.backend {
        wgpu::Backend::Metal => Api::Metal,
        wgpu::Backend::Dx12 => Api::Dx12,
        wgpu::Backend::Gl => Api::Gl,
        wgpu::Backend::BrowserWebGpu => Api::WebGpu,
        _ => Api::Vulkan,
    };
    let (device, queue) = (device.clone(), queue.clone());
    gpu::route(describe(api, &info, &device.limits(), device.features()), move || {
        WgpuDriver::new(device.clone(), queue.clone())
    })
}

fn kind(adapter: &wgpu::AdapterInfo) -> DeviceKind {
    let claimed = match adapter.device_type {
        wgpu::DeviceType::DiscreteGpu => DeviceKind::Discrete,
        wgpu::DeviceType::IntegratedGpu => DeviceKind::Integrated,
        wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => DeviceKind::Other,
        wgpu::DeviceType::Cpu => DeviceKind::Software,
    };
    // PCI ids have 16 bits. Mesa, which makes no chip, has a longer one.
    let has_maker = (1..=0xffff).contains(&adapter.vendor);
    // A browser names no vendor's id, but says when its adapter is software.
    hardware::kind(claimed, &adapter.name, has_maker || cfg!(web))
}

fn describe(
    api: Api,
    adapter: &wgpu::AdapterInfo,
    limits: &wgpu::Limits,
    features: wgpu::Features,
) -> DeviceInfo {
    let max_buffer_bytes = limits.max_buffer_size / 256 * 256;
    let limits = Limits {
        max_buffer_bytes,
        max_binding_bytes: limits
            .max_storage_buffer_binding_size
            .min(max_buffer_bytes)
            .min(Limits::ADDRESSABLE_BYTES),
        max_uniform_bytes: limits.max_uniform_buffer_binding_size,
        max_bindings: limits.max_storage_buffers_per_shader_stage,
        max_workgroups: [limits.max_compute_workgroups_per_dimension; 3],
        max_workgroup_size: [
            limits.max_compute_workgroup_size_x,
            limits.max_compute_workgroup_size_y,
            limits.max_compute_workgroup_size_z,
        ],
        max_workgroup_invocations: limits.max_compute_invocations_per_workgroup,
        max_workgroup_bytes: limits.max_compute_workgroup_storage_size,
    };
    let mut info = DeviceInfo::new(
        &adapter.name,
        kind(adapter),
        api,
        &format!("{} {}", adapter.driver, adapter.driver_info),
        limits,
    );
    info.subgroup_sizes = features.contains(wgpu::Features::SUBGROUP).then_some(SubgroupSizes {
        min: adapter.subgroup_min_size,
        max: adapter.subgroup_max_size,
    });
    info.pci_address =
        Some(adapter.device_pci_bus_id.to_lowercase()).filter(|address| !address.is_empty());
    info
}
