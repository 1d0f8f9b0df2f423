//! Calls to wgpu that say when they fail.

use wgpu::BufferUsages;

use crate::backend::gpu::driver::{DriverResult, Fault};

/// Runs calls whose errors would otherwise go to the device's handler. Scopes are thread-local.
pub(super) fn scoped<T>(device: &wgpu::Device, calls: impl FnOnce() -> T) -> DriverResult<T> {
    let filters = [
        wgpu::ErrorFilter::Validation,
        wgpu::ErrorFilter::Internal,
        wgpu::ErrorFilter::OutOfMemory,
    ];
    let scopes = filters.map(|filter| device.push_error_scope(filter));
    let value = calls();
    match scopes
        .into_iter()
        .rev()
        .map(|scope| pollster::block_on(scope.pop()))
        .fold(None, Option::or)
    {
        None if opengl_ran_out(device) => Err(Fault::OutOfMemory),
        None => Ok(value),
        Some(wgpu::Error::OutOfMemory { .. }) => Err(Fault::OutOfMemory),
        Some(error) => {
            Err(Fault::Failed(error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")))
        }
    }
}

/// wgpu never asks OpenGL for its errors, and goes on with buffers that have no memory.
#[cfg(any(windows, target_os = "linux"))]
fn opengl_ran_out(device: &wgpu::Device) -> bool {
    use glow::HasContext;
    // SAFETY: nothing of the device's is changed or destroyed.
    let Some(device) = (unsafe { device.as_hal::<wgpu::hal::api::Gles>() }) else { return false };
    let context = device.context().lock();
    // SAFETY: the lock makes the context current. It has a flag for each of its few errors.
    let errors = std::iter::repeat_with(|| unsafe { context.get_error() }).take(8);
    errors
        .take_while(|&error| error != glow::NO_ERROR)
        .filter(|&error| error == glow::OUT_OF_MEMORY)
        .count()
        > 0
}

#[cfg(not(any(windows, target_os = "linux")))]
fn opengl_ran_out(_: &wgpu::Device) -> bool {
    false
}

/// One for uploads is mapped already.
pub(super) fn create_buffer(
    device: &wgpu::Device,
    size: u64,
    usage: BufferUsages,
) -> DriverResult<wgpu::Buffer> {
    let create = |mapped_at_creation| {
        let descriptor =
            wgpu::BufferDescriptor { label: Some("anygpu"), size, usage, mapped_at_creation };
        scoped(device, || device.create_buffer(&descriptor))
    };
    let is_mapped = usage.contains(BufferUsages::MAP_WRITE);
    // To map a buffer that OpenGL has refused loses the device.
    if is_mapped && device.adapter_info().backend == wgpu::Backend::Gl {
        create(false)?;
    }
    create(is_mapped)
}
