//! Lists and opens the adapters of Vulkan, Metal, Direct3D 12 and OpenGL.

use super::{describe, descriptor, driver::WgpuDriver, watch};
use crate::{
    Api, DeviceInfo,
    backend::{
        Enumeration, Route,
        gpu::{self, driver::Fault},
        tuning::MatrixUnits,
    },
};

const NONCONFORMANT: &str = "this Vulkan driver has not passed the conformance tests, as is so of Dozen on WSL2; check its results with `anygpu doctor`";

pub(crate) fn enumerate(api: Api) -> Enumeration {
    let backend = match api {
        Api::Vulkan => wgpu::Backends::VULKAN,
        Api::Metal => wgpu::Backends::METAL,
        Api::Dx12 => wgpu::Backends::DX12,
        _ => wgpu::Backends::GL,
    };
    if !wgpu::Instance::enabled_backend_features().contains(backend) {
        return Enumeration::default();
    }
    if wgpu::Backends::from_env().is_some_and(|allowed| !allowed.contains(backend)) {
        return Enumeration::failed("WGPU_BACKEND leaves it out");
    }
    // Only with this does Direct3D tell a kernel the `num_workgroups` that a buffer gave it.
    let flags = if api == Api::Dx12 {
        wgpu::InstanceFlags::VALIDATION_INDIRECT_CALL
    } else {
        wgpu::InstanceFlags::empty()
    };
    let mut routes = adapters(api, backend, flags);
    // wgpu hides non-conformant drivers, but one of them beats having no GPU at all.
    if api == Api::Vulkan && !routes.iter().any(|route| route.info.kind.is_gpu()) {
        let hidden =
            adapters(api, backend, wgpu::InstanceFlags::ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER);
        routes.extend(hidden.into_iter().filter(|route| route.info.kind.is_gpu()).map(
            |mut route| {
                route.info.caveat = Some(NONCONFORMANT.into());
                route
            },
        ));
    }
    if routes.is_empty() {
        Enumeration::failed("no driver offers an adapter that can compute")
    } else {
        Enumeration::of(routes)
    }
}

fn adapters(api: Api, backends: wgpu::Backends, flags: wgpu::InstanceFlags) -> Vec<Route> {
    let defaults = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags: flags.with_env(),
        ..defaults
    });
    let mut adapters = pollster::block_on(instance.enumerate_adapters(backends));
    adapters.retain(|adapter| {
        adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    // This sorts by type alone and accepts software drivers, so it only breaks ties in our ranking.
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let preferred = (adapters.len() > 1)
        .then(|| pollster::block_on(instance.request_adapter(&options)).ok())
        .flatten();
    let routes = adapters.into_iter().map(|adapter| {
        let info = adapter.get_info();
        let mut route =
            gpu::route(describe(api, &info, &adapter.limits(), adapter.features()), move || {
                open(&adapter)
            });
        route.high_performance =
            preferred.as_ref().is_some_and(|preferred| preferred.get_info() == info);
        route
    });
    without_shared_addresses(routes.collect())
}

/// Under Direct3D 12, wgpu finds an address by the card's model, so identical cards get the same.
pub(super) fn without_shared_addresses(mut routes: Vec<Route>) -> Vec<Route> {
    let addresses: Vec<_> = routes.iter().map(|route| route.info.pci_address.clone()).collect();
    for DeviceInfo { api, pci_address, .. } in routes.iter_mut().map(|route| &mut route.info) {
        if *api == Api::Dx12 && addresses.iter().filter(|&other| other == pci_address).count() > 1 {
            *pci_address = None;
        }
    }
    routes
}

fn matrix_units(adapter: &wgpu::Adapter) -> Option<MatrixUnits> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let needed = wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX | wgpu::Features::SHADER_F16;
    let offers = adapter
        .cooperative_matrix_properties()
        .into_iter()
        .filter(|_| adapter.features().contains(needed));
    let square = offers.filter(|offer| {
        (offer.ab_type, offer.cr_type) == (F16, F32)
            && [offer.n_size, offer.k_size] == [offer.m_size; 2]
    });
    let size = square.map(|offer| offer.m_size).filter(|size| [8, 16].contains(size)).max()?;
    Some(matrix_units_of(&adapter.get_info(), size))
}

pub(crate) fn matrix_units_of(adapter: &wgpu::AdapterInfo, size: u32) -> MatrixUnits {
    let is_metal = adapter.backend == wgpu::Backend::Metal;
    // For Metal wgpu gives the range of all Macs. Those with matrix units have 32.
    let subgroup = if is_metal { 32 } else { adapter.subgroup_max_size };
    MatrixUnits { size, subgroup, takes_bf16: false, takes_vectors: !is_metal }
}

pub(super) fn open(adapter: &wgpu::Adapter) -> Result<WgpuDriver, Fault> {
    let request = |matrix_units: Option<MatrixUnits>| {
        let mut descriptor = descriptor(adapter);
        if matrix_units.is_some() {
            descriptor.required_features |= wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
            // SAFETY: only our own kernel uses the feature, and only once it has passed a check.
            descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
        }
        pollster::block_on(adapter.request_device(&descriptor))
            .map(|(device, queue)| (device, queue, matrix_units))
    };
    let opened = request(matrix_units(adapter)).or_else(|_| request(None));
    let (device, queue, matrix_units) = opened.map_err(|error| Fault::Failed(error.to_string()))?;
    let mut driver = WgpuDriver::new(device.clone(), queue)?;
    driver.matrix_units = matrix_units;
    watch(&device, driver.lost.clone());
    Ok(driver)
}
