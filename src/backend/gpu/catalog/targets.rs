//! The made-up hardware, and the code that wgpu or our own writer would hand to its driver.

use std::{fs, path::Path};

use naga::{
    back::{hlsl, msl, spv, wgsl},
    proc::{BoundsCheckPolicies, BoundsCheckPolicy},
};

use super::{Entry, Mock};
use crate::{
    Api, DeviceInfo, DeviceKind, Limits, SubgroupSizes,
    backend::{tuning::MatrixUnits, wgpu::native::matrix_units_of},
    shader::{Doubles, Needs, Origin, Scope, Shader, SlotKind, Subgroups, builtin::F16Mode, c},
};

pub(super) struct Target {
    /// Of its folder.
    pub name: &'static str,
    pub info: DeviceInfo,
    pub mock: Mock,
    /// Writes a kernel's files, given their path with no extension.
    pub write: fn(&Entry, &Path),
}

impl Target {
    fn new(
        name: &'static str,
        api: Api,
        invocations: u32,
        workgroup_bytes: u32,
        write: fn(&Entry, &Path),
    ) -> Self {
        let limits = Limits {
            max_buffer_bytes: 8 << 30,
            max_binding_bytes: Limits::ADDRESSABLE_BYTES,
            max_uniform_bytes: 64 << 10,
            max_bindings: 30,
            max_workgroups: [65_535; 3],
            max_workgroup_size: [invocations, invocations, 64],
            max_workgroup_invocations: invocations,
            max_workgroup_bytes: workgroup_bytes,
        };
        let mut info = DeviceInfo::new(name, DeviceKind::Discrete, api, "made up", limits);
        info.subgroup_sizes = Some(SubgroupSizes { min: 8, max: 64 });
        Self { name, info, mock: Mock::default(), write }
    }
}

fn matrix_units(backend: wgpu::Backend, size: u32) -> Option<MatrixUnits> {
    let adapter = wgpu::AdapterInfo::new(wgpu::DeviceType::DiscreteGpu, backend);
    Some(matrix_units_of(&wgpu::AdapterInfo { subgroup_max_size: 64, ..adapter }, size))
}

pub(super) fn all() -> [Target; 5] {
    let mut amd = Target::new("amd", Api::Vulkan, 1024, 64 << 10, write_spirv);
    amd.mock.f16_mode = F16Mode::NativeDecode;
    amd.mock.capabilities.numbers.f64 = Doubles::Arithmetic;
    amd.mock.capabilities.matrix_units = matrix_units(wgpu::Backend::Vulkan, 16);

    let mut apple = Target::new("apple", Api::Metal, 1024, 32 << 10, write_metal);
    apple.mock.capabilities.matrix_units = matrix_units(wgpu::Backend::Metal, 8);

    // WebGPU's default limits.
    let mut browser = Target::new("browser", Api::Vulkan, 256, 16 << 10, |entry, path| {
        write_wgsl(entry, path);
        write_spirv(entry, path);
    });
    browser.info.limits.max_bindings = 8;
    browser.mock.f16_mode = F16Mode::Integer;

    let mut direct3d = Target::new("direct3d", Api::Dx12, 1024, 32 << 10, write_hlsl);
    direct3d.mock.f16_mode = F16Mode::NativeDecode;

    let mut intel = Target::new("intel", Api::OpenCl, 512, 64 << 10, write_opencl);
    intel.mock.capabilities.numbers.f64 = Doubles::Full;
    intel.mock.capabilities.subgroups = Subgroups::InUniformFlow(Scope::Subgroup);

    for (target, lanes) in [(&mut amd, 32), (&mut apple, 32), (&mut direct3d, 32), (&mut intel, 8)]
    {
        target.mock.capabilities.shuffle_lanes = Some(lanes);
    }
    [amd, apple, browser, direct3d, intel]
}

fn is_users(shader: &Shader) -> bool {
    shader.origin != Origin::Builtin
}

fn bounds_checks(shader: &Shader) -> BoundsCheckPolicies {
    let policy =
        if is_users(shader) { BoundsCheckPolicy::Restrict } else { BoundsCheckPolicy::Unchecked };
    BoundsCheckPolicies { index: policy, buffer: policy, ..Default::default() }
}

/// Beside it goes a line with its entry point, and a `u` or an `s` for each uniform or storage buffer.
fn write_spirv(Entry { shader, .. }: &Entry, path: &Path) {
    let options = spv::Options {
        lang_version: (1, 5),
        flags: spv::WriterFlags::empty(),
        bounds_check_policies: bounds_checks(shader),
        force_loop_bounding: is_users(shader),
        emit_int_div_checks: is_users(shader),
        zero_initialize_workgroup_memory: match shader.needs_cleared_memory {
            true => spv::ZeroInitializeWorkgroupMemoryMode::Polyfill,
            false => spv::ZeroInitializeWorkgroupMemoryMode::None,
        },
        ..Default::default()
    };
    let words = spv::write_vec(&shader.module, &shader.info, &options, None).unwrap();
    fs::write(path.with_extension("spv"), bytemuck::cast_slice::<u32, u8>(&words)).unwrap();
    let letter = |kind| if matches!(kind, SlotKind::Read | SlotKind::Write) { 's' } else { 'u' };
    let slots: String = shader.slots.iter().map(|slot| letter(slot.kind)).collect();
    fs::write(path.with_extension("slots"), format!("{} {slots}\n", shader.entry_point().name))
        .unwrap();
}

fn write_metal(Entry { shader, .. }: &Entry, path: &Path) {
    let options = msl::Options {
        lang_version: (3, 0),
        bounds_check_policies: bounds_checks(shader),
        force_loop_bounding: is_users(shader),
        emit_int_div_checks: is_users(shader),
        zero_initialize_workgroup_memory: shader.needs_cleared_memory,
        ..Default::default()
    };
    let (text, _) =
        msl::write_string(&shader.module, &shader.info, &options, &Default::default()).unwrap();
    fs::write(path.with_extension("metal"), text).unwrap();
}

fn write_hlsl(Entry { shader, .. }: &Entry, path: &Path) {
    let options = hlsl::Options {
        restrict_indexing: is_users(shader),
        force_loop_bounding: is_users(shader),
        zero_initialize_workgroup_memory: shader.needs_cleared_memory,
        ..Default::default()
    };
    let mut text = String::new();
    let pipeline = hlsl::PipelineOptions::default();
    hlsl::Writer::new(&mut text, &options, &pipeline)
        .write(&shader.module, &shader.info, None)
        .unwrap();
    fs::write(path.with_extension("hlsl"), text).unwrap();
}

/// As it was written, and as naga writes it back for a browser.
fn write_wgsl(Entry { shader, text, .. }: &Entry, path: &Path) {
    // A browser's WGSL has no atomics of floats, so it only sees their emulation.
    if !text.contains("atomic<f32>") {
        fs::write(path.with_extension("wgsl"), text).unwrap();
    }
    let back =
        wgsl::write_string(&shader.module, &shader.info, wgsl::WriterFlags::empty()).unwrap();
    // naga does not know these directives.
    let directive = if Needs::of(shader).has_subgroups() {
        "enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n"
    } else {
        ""
    };
    fs::write(path.with_extension("naga.wgsl"), format!("{directive}{back}")).unwrap();
}

fn write_opencl(Entry { shader, .. }: &Entry, path: &Path) {
    let has_subgroups = Needs::of(shader).has_subgroups();
    let dialect = if has_subgroups { c::Dialect::OpenClWithShuffles } else { c::Dialect::OpenCl };
    fs::write(path.with_extension("cl"), c::write(shader, dialect)).unwrap();
}
