//! Launches a user's kernel.

use std::sync::Arc;

use super::{Bindings, Gpu, Kernel, Work, driver::Binding, memory::handle};
use crate::{
    Api, DType, DeviceKind, Error, Result,
    backend::{Argument, Backend, Part},
    shader::{
        Needs, Shader,
        builtin::Halves,
        glsl,
        patch::{self, Patches},
        software, with_deep_stack,
    },
    storage::{Check, HostBuffer},
};

fn binding(part: Part<'_>) -> Binding<'_> {
    let bytes = part.bytes();
    Binding::Buffer(handle(part.storage.lease()), bytes.start as u64..bytes.end as u64)
}

fn is_raised(signal: &HostBuffer) -> bool {
    signal.bytes() != [0; 4]
}

impl Gpu {
    pub(super) fn run_user_kernel(
        &self,
        shader: &Arc<Shader>,
        arguments: &[Argument<'_>],
        workgroups: [u32; 3],
    ) -> Result<Option<Check>> {
        let kernel = self
            .user_kernels
            .get_or_compile(&shader.id, || with_deep_stack(|| self.compile_user_kernel(shader)))?;
        let status = (kernel.slots.len() > arguments.len())
            .then(|| self.allocate(DType::U32, 1))
            .transpose()?;
        let own = arguments.iter().map(|argument| match argument {
            Argument::Read(storage, range) => binding(Part { storage, range: range.clone() }),
            Argument::Write(storage) => binding(Part::whole(storage)),
            Argument::Uniform(bytes) => Binding::Inline(bytes),
        });
        let bindings: Bindings<'_> =
            own.chain(status.iter().map(Part::whole).map(binding)).collect();
        // Nothing says how long an invocation runs, so this is a guess on the safe side.
        let invocations = workgroups
            .iter()
            .chain(&shader.workgroup_size())
            .fold(1u64, |all, &count| all.saturating_mul(count.into()));
        let cost = invocations.saturating_mul(1024).min(self.stream.budget);
        self.launch(&kernel, &bindings, workgroups, Work { cost, ..Work::default() })?;
        drop(bindings);
        Ok(status.map(|status| {
            let message = format!(
                "{}: the driver of {} ended a loop early, as it does after 65,535 steps in one invocation; do less in each launch, or use another device, such as `cpu`",
                shader.name, self.stream.info
            );
            Check::new(Arc::new(status), move |words| if is_raised(&words) { Err(Error::kernel(&message)) } else { Ok(()) })
        }))
    }

    fn compile_user_kernel(&self, shader: &Shader) -> Result<Kernel> {
        let (needs, info) = (Needs::of(shader), &self.stream.info);
        needs.check(shader, self.stream.capabilities.numbers, info)?;
        if info.api == Api::Gl {
            glsl::check(shader)?;
        }
        if self.is_software_wgpu() && info.name.contains("llvmpipe") {
            // The versions that cut loops have the older compiler, too.
            let max_array_bytes = if self.cuts_loops()? { 4 << 10 } else { 16 << 10 };
            software::check_for_llvmpipe(shader, info, max_array_bytes)?;
        }
        if software::is_pocl(info) {
            software::check_for_pocl(shader, info)?;
        }
        let patches = Patches {
            canary: needs.loops && self.cuts_loops()?,
            glsl: info.api == Api::Gl,
            doubles: needs.has_f64() && self.is_software_wgpu(),
        };
        let patched = Api::WGPU.contains(&info.api).then(|| patch::apply(shader, patches));
        self.compile(patched.transpose()?.flatten().as_ref().unwrap_or(shader))
    }

    fn is_software_wgpu(&self) -> bool {
        self.stream.info.kind == DeviceKind::Software && Api::WGPU.contains(&self.stream.info.api)
    }

    /// Whether the driver ends long loops silently. Only software drivers have been seen to.
    fn cuts_loops(&self) -> Result<bool> {
        if !self.is_software_wgpu() {
            return Ok(false);
        }
        if let Some(&known) = self.cuts_loops.get() {
            return Ok(known);
        }
        let probe = self.probe(Halves::Integer);
        let (kernel, status) = (probe.compile(&patch::probe()?)?, probe.allocate(DType::U32, 1)?);
        probe.launch(&kernel, &[binding(Part::whole(&status))], [1; 3], Work::default())?;
        let words = probe.download(&[Part::whole(&status)])?.remove(0);
        Ok(*self.cuts_loops.get_or_init(|| is_raised(&words)))
    }
}
