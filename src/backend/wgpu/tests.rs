//! What no driver here can be made to do.

use super::*;
use crate::backend::gpu::driver::{Download, Driver};

#[test]
fn work_that_the_device_dropped_is_noticed() {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    let is_required = std::env::var("ANYGPU_TEST_REQUIRE").is_ok_and(|list| list.contains("wgpu"));
    assert!(!(adapters.is_empty() && is_required));
    for driver in adapters.iter().filter_map(|adapter| open(adapter).ok()) {
        let (buffer, mut out) = (driver.allocate(4).unwrap(), [0; 4]);
        let mut read = || {
            driver.read(&mut [Download { buffer: &buffer, offset: 0, out: &mut out }]).map(|()| out)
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
