//! Which cases run on which routes.
//!
//! Software drivers take up to a second to compile each kernel, so they share the cases out. The CPU
//! and every real GPU get them all, and so does every route if `ANYGPU_TEST_ALL` is set.

use anygpu::{Api, Device};

use crate::family;

/// What a case's outcome can depend on.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Reach {
    /// As `Kernel`, over very many variants or very large sizes. Software drivers run it only on request.
    Sweep,
    /// Code that all GPU routes share: tapes, fusion, refusals, files and counts. One route runs it.
    Host,
    /// A built-in kernel's logic, at its edges. One route runs it as naga writes it, and the stand-in as C.
    Kernel,
    /// A driver or its compiler. Every route runs it, and these include a case of each kernel family.
    Driver,
}

pub struct Route {
    pub name: String,
    pub device: Device,
    /// It runs the cases of this reach and above.
    pub least_reach: Reach,
    /// With tiny limits, if it is to run the cases that are split.
    pub tight: Option<Device>,
}

pub fn open_routes() -> Vec<Route> {
    let opened = anygpu::internals::routes().collect::<Result<Vec<_>, _>>();
    let devices = opened.unwrap_or_else(|error| panic!("a listed route does not open: {error}"));
    let first = |families: &[&str]| {
        devices.iter().position(|device| families.contains(&&*family(device.info().api)))
    };
    // PoCL takes several times as long as the others to compile.
    let main_route = first(&["wgpu"]).or(first(&["cuda", "opencl"]));
    let wants_all = std::env::var_os("ANYGPU_TEST_ALL").is_some();

    let route = |(number, device): (usize, &Device)| {
        let info = device.info();
        let is_quick =
            info.api == Api::Cpu || (info.kind.is_gpu() && !info.name.contains("stand-in"));
        let least_reach = if is_quick || wants_all {
            Reach::Sweep
        } else if Some(number) == main_route {
            Reach::Host
        } else if info.api == Api::Cuda {
            Reach::Kernel
        } else {
            Reach::Driver
        };
        let mut name = info.api.to_string();
        if family(info.api) == "wgpu" {
            name.insert_str(0, "wgpu-");
        }
        let earlier = devices[..number].iter().filter(|other| other.info().api == info.api).count();
        if earlier > 0 {
            name += &format!("-{earlier}");
        }
        eprintln!("{name} is {info}");
        let tight = (least_reach <= Reach::Host && info.api != Api::Cpu).then(|| tight(device));
        Route { name, device: device.clone(), least_reach, tight }
    };
    devices.iter().enumerate().map(route).collect()
}

pub fn tight(device: &Device) -> Device {
    let mut limits = device.info().limits;
    (limits.max_binding_bytes, limits.max_bindings, limits.max_workgroups) = (2048, 4, [3, 2, 2]);
    (limits.max_workgroup_invocations, limits.max_workgroup_bytes) = (64, 16 << 10);
    device.with_limits(limits).unwrap()
}
