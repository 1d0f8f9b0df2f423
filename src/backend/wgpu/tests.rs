//! What no driver here can be made to do.

use super::{
    native::{matrix_units_of, open, without_shared_addresses},
    *,
};
use crate::{
    Device, Kernel,
    backend::{
        Argument, Workgroups,
        gpu::driver::{Adaptation, Driver, Fault, Span},
    },
    shader::{Needs, ir},
    storage::HostBuffer,
};

fn drivers() -> Vec<WgpuDriver> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    let is_required = std::env::var("ANYGPU_TEST_REQUIRE").is_ok_and(|list| list.contains("wgpu"));
    assert!(!(adapters.is_empty() && is_required));
    adapters.iter().filter_map(|adapter| open(adapter).ok()).collect()
}

#[test]
fn a_late_error_holds_reads_back_and_then_fails_them() {
    for driver in drivers() {
        let answer = Arc::new(parking_lot::Mutex::new(None));
        let shared = answer.clone();
        let late = std::future::poll_fn(move |_| {
            shared.lock().take().map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        });
        let read = driver.start_read(&[]).unwrap();
        driver.wait_for_read(&read).unwrap();
        assert!(driver.device.answer_or_defer(Box::pin(late)).is_none());
        assert!(!driver.poll_read(&read).unwrap());
        *answer.lock() = Some(Some(wgpu::Error::OutOfMemory { source: "none left".into() }));
        assert!(
            matches!(driver.poll_read(&read), Err(Fault::Lost(reason)) if reason.contains("out of memory"))
        );
    }
}

#[test]
fn work_that_the_device_dropped_is_noticed() {
    for driver in drivers() {
        let buffer = driver.allocate(4).unwrap();
        let read = || {
            let mut out = [0; 4];
            let read = driver.start_read(&[Span { buffer: &buffer, bytes: 0..4 }])?;
            driver.wait_for_read(&read)?;
            driver.finish_read(&read, &mut |bytes| out.copy_from_slice(&bytes[..4])).map(|()| out)
        };
        driver.write(&buffer, 0, &[1, 2, 3, 4]).unwrap();
        assert_eq!(read().unwrap(), [1, 2, 3, 4]);
        driver.write(&buffer, 0, &[5, 6, 7, 8]).unwrap();
        driver.batch.lock().drop_commands();
        assert!(matches!(read(), Err(Fault::Lost(reason)) if reason.contains("ran 2 of 3")));
        assert!(matches!(driver.sync(), Err(Fault::Lost(_))));
    }
}

#[test]
fn metal_subgroups_are_32_wide() {
    let adapter = |backend| wgpu::AdapterInfo {
        subgroup_max_size: 64,
        ..wgpu::AdapterInfo::new(wgpu::DeviceType::IntegratedGpu, backend)
    };
    assert_eq!(
        [wgpu::Backend::Metal, wgpu::Backend::Vulkan].map(|backend| matrix_units_of(
            &adapter(backend),
            8
        )
        .subgroup),
        [32, 64]
    );
}

#[test]
fn an_address_that_two_cards_share_is_dropped() {
    let route = |address: &str| {
        let mut info = crate::Device::cpu().info().clone();
        (info.api, info.pci_address) = (Api::Dx12, Some(address.into()));
        Route::new(info, |_| unreachable!("this test opens nothing"))
    };
    let routes = without_shared_addresses(["a", "b", "a"].map(route).into());
    assert_eq!(
        routes.iter().map(|route| route.info.pci_address.as_deref()).collect::<Vec<_>>(),
        [None, Some("b"), None]
    );
}

/// No test runs on Direct3D, so the kernel that it would get runs on the CPU.
#[test]
fn assignments_rewritten_for_fxc_mean_the_same() {
    let kernel =
        Kernel::new(include_str!("../../../tests/kernels/computed_components.wgsl")).unwrap();
    let shader = kernel.shader(&Default::default()).unwrap();
    let device = &DeviceInfo { api: Api::Dx12, ..Device::cpu().info().clone() };
    let adaptation = Adaptation { device, needs: &Needs::of(&shader), cuts_loops: false };
    let shader = Arc::new(quirks::adapt(&shader, adaptation, wgpu::Features::empty()).unwrap());
    let statements = ir::statements(&shader.entry_point().function.body);
    let switches = statements
        .iter()
        .filter(|nested| matches!(nested.statement, naga::Statement::Switch { .. }));
    // One for each of five assignments, and one within each of a matrix's three columns.
    assert_eq!(switches.count(), 8);
    let cpu = Device::cpu();
    let mut data = cpu.engine().upload(HostBuffer::from_vec(vec![5u32, 6, 7, 8])).unwrap();
    cpu.engine()
        .dispatch(&shader, &mut [Argument::Write(&mut data)], Workgroups::Given([1; 3]))
        .unwrap();
    assert_eq!(bytemuck::cast_slice::<u8, u32>(data.host_bytes()), [10_402, 8802, 6474, 4803]);
}
