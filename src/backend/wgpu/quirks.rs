//! What each of wgpu's back ends, and the drivers below them, need done to a user's kernel.

use crate::{
    Api, DeviceKind, Result,
    backend::gpu::driver::Adaptation,
    shader::{
        Shader, glsl,
        patch::{self, Patches},
        software,
    },
};

pub(crate) fn adapt(
    shader: &Shader,
    adaptation: Adaptation<'_>,
    features: wgpu::Features,
) -> Result<Shader> {
    let Adaptation { device, needs, cuts_loops } = adaptation;
    if device.api == Api::Gl {
        glsl::check(shader)?;
    }
    let is_software = device.kind == DeviceKind::Software;
    let float_atomics =
        needs.float_atomics && !features.contains(wgpu::Features::SHADER_FLOAT32_ATOMIC);
    let canary = (needs.loops || float_atomics) && cuts_loops;
    let has_room = shader.workgroup_bytes() < device.limits.max_workgroup_bytes.into();
    let subgroup_sizes = device.subgroup_sizes.filter(|_| needs.has_subgroups() && is_software);
    let patches = Patches {
        canary,
        // No SIMD vector has more lanes than this.
        spare_lanes: canary && has_room && !shader.workgroup_size()[0].is_multiple_of(16),
        glsl: device.api == Api::Gl,
        fxc: device.api == Api::Dx12,
        float_atomics,
        doubles: needs.has_f64() && is_software,
        subgroup_size: subgroup_sizes.map(|sizes| sizes.min),
    };
    let patched = patch::apply(shader, patches)?;
    if is_software && device.name.contains("llvmpipe") {
        // The versions that cut loops have the older compiler, too.
        let max_array_bytes = if cuts_loops { 4 << 10 } else { 16 << 10 };
        software::check_for_llvmpipe(&patched, device, max_array_bytes)?;
    }
    Ok(patched)
}
