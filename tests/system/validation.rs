//! Khronos's validation layer stops a process at its first message, so any test fails that causes one.

#![cfg(target_os = "linux")]

use anygpu::wgpu;

use crate::process::{CHILD, CURRENT, Finished, Folder};

crate::tests! {
    Validation: a_message_stops_the_process;
}

fn a_message_stops_the_process() {
    if std::env::var_os(CHILD).is_some() {
        return create_an_empty_buffer();
    }
    let folder = Folder::new();
    let mut command = folder.command(std::env::current_exe().unwrap(), &[]);
    let finished = Finished::of(command.env(CHILD, CURRENT.with_borrow(String::clone)));
    let output = finished.stdout + &finished.stderr;
    assert!(finished.code.is_none() && output.contains("VkBufferCreateInfo"), "{output}");
}

fn create_an_empty_buffer() {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::VULKAN,
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let (device, _queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    // SAFETY: the layer stops the process before the driver sees this.
    unsafe {
        let vulkan = device.as_hal::<wgpu::hal::api::Vulkan>().unwrap();
        let _ = vulkan.raw_device().create_buffer(&Default::default(), None);
    }
}
