//! OpenCL 1.2 and later, loaded at run time.

mod driver;
mod read;
mod shuffles;

use opencl3::{
    device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device, get_device_data},
    error_codes::{CL_DEVICE_NOT_FOUND, ClError},
    platform::{Platform, get_platforms},
};

use self::driver::OpenClDriver;
use super::{Enumeration, Problem, Route, gpu, hardware};
use crate::{Api, DeviceInfo, DeviceKind, Limits, shader::software};

/// From `cl_khr_pci_bus_info`: the domain, bus, device and function.
const DEVICE_PCI_BUS_INFO: u32 = 0x410f;

/// Walks the platforms one by one, since one bad platform would fail a query of them all.
pub(crate) fn enumerate() -> Enumeration {
    let platforms = match get_platforms() {
        Ok(platforms) if !platforms.is_empty() => platforms,
        Ok(_) => return Enumeration::failed("no platform is installed"),
        Err(error) => {
            return Enumeration::failed(format!(
                "no OpenCL library or platform is installed ({error})"
            ));
        }
    };
    let mut found = Enumeration::default();
    for platform in platforms {
        let name = platform.name().unwrap_or_else(|_| "(unnamed)".into());
        let mut skip = |reason: &dyn std::fmt::Display| {
            found.problems.push(Problem::other(format!("platform `{name}`: {reason}")))
        };
        match platform.get_devices(CL_DEVICE_TYPE_ALL) {
            Ok(ids) if !ids.is_empty() => {
                for id in ids {
                    match route(&platform, Device::new(id)) {
                        Ok(route) => found.routes.push(route.into()),
                        Err(reason) => skip(&reason),
                    }
                }
            }
            Ok(_) | Err(ClError(CL_DEVICE_NOT_FOUND)) => skip(&"it has no devices"),
            Err(error) => skip(&error),
        }
    }
    found
}

fn route(platform: &Platform, device: Device) -> Result<Route, Box<dyn std::error::Error>> {
    // AMD's own name for a card is that of its chip, such as `gfx1030`.
    let name = device
        .board_name_amd()
        .ok()
        .filter(|name| !name.is_empty())
        .map_or_else(|| device.name(), Ok)?;
    let version = device.version()?;
    if ["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old)) {
        return Err(format!("`{name}` has {version}, and 1.2 is needed").into());
    }
    if !(device.available()? && device.compiler_available()? && device.endian_little()?) {
        return Err(format!("`{name}` is unavailable, big-endian or has no compiler").into());
    }
    let claimed = match device.dev_type()? {
        bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Software,
        bits if bits & CL_DEVICE_TYPE_GPU == 0 => DeviceKind::Other,
        _ if device.host_unified_memory().unwrap_or(false) => DeviceKind::Integrated,
        _ => DeviceKind::Discrete,
    };
    let kind = hardware::kind(claimed, &name, (1..=0xffff).contains(&device.vendor_id()?));
    let sizes = device.max_work_item_sizes()?;
    let max_buffer_bytes = device.max_mem_alloc_size()? / 256 * 256;
    let narrow = |size: u64| size.min(u32::MAX.into()) as u32;
    let limits = Limits {
        max_buffer_bytes,
        max_binding_bytes: max_buffer_bytes.min(Limits::ADDRESSABLE_BYTES),
        max_uniform_bytes: 64 << 10,
        // A binding takes up to 24 bytes of arguments, and inline uniforms may take 512.
        max_bindings: narrow(device.max_parameter_size()?.saturating_sub(512) as u64 / 24).min(64),
        max_workgroups: [1 << 22, 65_535, 65_535],
        max_workgroup_size: [0, 1, 2]
            .map(|axis| sizes.get(axis).map_or(1, |&size| narrow(size as u64))),
        max_workgroup_invocations: narrow(device.max_work_group_size()? as u64),
        max_workgroup_bytes: narrow(device.local_mem_size()?),
    };
    let mut info = DeviceInfo::new(
        &name,
        kind,
        Api::OpenCl,
        &format!("{} {}", platform.name()?, device.driver_version()?),
        limits,
    );
    info.memory_bytes = Some(device.global_mem_size()?);
    info.subgroup_sizes =
        shuffles::Shuffles::of(&device, kind).map(|own| own.sizes).or(info.subgroup_sizes);
    let extensions = device.extensions()?;
    let address = extensions
        .contains("cl_khr_pci_bus_info")
        .then(|| get_device_data(device.id(), DEVICE_PCI_BUS_INFO).ok())
        .flatten();
    info.pci_address = (address
        .and_then(|bytes| bytemuck::try_pod_read_unaligned::<[u32; 4]>(&bytes).ok()))
    .map(|[domain, bus, slot, function]| format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"));
    let is_pocl = software::is_pocl(&info);
    let mut route = gpu::route(info, move || OpenClDriver::open(device, kind, is_pocl));
    route.uuid =
        extensions.contains("cl_khr_device_uuid").then(|| device.uuid_khr().ok()).flatten();
    Ok(route)
}
