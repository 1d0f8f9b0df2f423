//! Launches a user's kernel.

use std::sync::Arc;

use super::{
    Bindings, Gpu, Kernel, Work,
    driver::{Adaptation, Binding, Grid},
    memory::handle,
};
use crate::{
    DType, Error, Result,
    backend::{Argument, Backend, Part, Workgroups, reads::read_whole},
    layout::Layout,
    shader::{
        Needs, Shader, SlotKind,
        builtin::F16Mode,
        patch,
        piece::{self, Piece},
    },
    storage::{Check, HostBuffer},
};

/// One compiled form of a user's kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    /// Its id.
    shader: u64,
    is_in_pieces: bool,
}

fn binding(part: Part<'_>) -> Binding<'_> {
    let bytes = part.bytes();
    Binding::Buffer(handle(part.storage.lease()), bytes.start as u64..bytes.end as u64)
}

fn is_raised(signal: &HostBuffer) -> bool {
    signal.bytes().iter().any(|&byte| byte != 0)
}

impl Gpu {
    pub(super) fn run_user_kernel(
        &self,
        shader: &Arc<Shader>,
        arguments: &[Argument<'_>],
        workgroups: Workgroups<'_>,
    ) -> Result<Option<Check>> {
        let (all, stored) = match workgroups {
            Workgroups::Stored(counts) if self.stream.capabilities.reads_grids => {
                ([1; 3], Some(handle(counts.lease())))
            }
            _ => (workgroups.counts(self)?, None),
        };
        let most = self.stream.info.limits.max_workgroups;
        let pieces =
            Layout::contiguous(&[2, 1, 0].map(|axis| all[axis].div_ceil(most[axis]) as usize));
        let variant = Variant { shader: shader.id, is_in_pieces: pieces.len() > 1 };
        let kernel = self.user_kernels.get_or_compile(&variant, || {
            shader.source.with_stack(|| self.compile_user_kernel(shader, variant.is_in_pieces))
        })?;
        let has_signal = kernel.slots.last() == Some(&SlotKind::Signal) && pieces.len() > 0;
        let status = has_signal.then(|| self.allocate(DType::U32, pieces.len())).transpose()?;

        for number in 0..pieces.len() {
            let first = [0, 1, 2].map(|axis| {
                (number / pieces.strides[2 - axis] % pieces.shape[2 - axis]) as u32 * most[axis]
            });
            let counts = [0, 1, 2].map(|axis| most[axis].min(all[axis] - first[axis]));
            let padded = |[x, y, z]: [u32; 3]| [x, y, z, 0];
            let first_invocation =
                padded([0, 1, 2].map(|axis| first[axis] * shader.workgroup_size()[axis]));
            let piece =
                Piece { first_workgroup: padded(first), first_invocation, workgroups: padded(all) };
            let own = arguments.iter().map(|argument| match argument {
                Argument::Read(storage, range) => binding(Part { storage, range: range.clone() }),
                Argument::Write(storage) => binding(Part::whole(storage)),
                Argument::Uniform(bytes) => Binding::Inline(bytes),
            });
            // A kernel that reads no id has no use for the piece.
            let has_piece = kernel.slots.len() > arguments.len() + usize::from(has_signal);
            let bindings: Bindings<'_> = (own
                .chain(has_piece.then_some(Binding::Inline(bytemuck::bytes_of(&piece)))))
            .chain(
                status.iter().map(|storage| binding(Part { storage, range: number..number + 1 })),
            )
            .collect();
            // Nothing says how long an invocation runs, so this is a guess on the safe side.
            let invocations = counts.iter().fold(u64::from(shader.invocations()), |all, &count| {
                all.saturating_mul(count.into())
            });
            let cost = if stored.is_some() { u64::MAX } else { invocations.saturating_mul(1024) }
                .min(self.stream.budget);
            let work =
                Work { cost, bytes: if number == 0 { Argument::bytes(arguments) } else { 0 } };
            self.launch(
                &kernel,
                &bindings,
                stored.map_or(Grid::Given(counts), Grid::Stored),
                work,
            )?;
        }
        Ok(status.map(|status| {
            let message = format!(
                "{}: the driver of {} ended a loop early, as it does after 65,535 steps in one invocation; do less in each launch, or use another device, such as `cpu`",
                shader.name, self.stream.info
            );
            Check::new(Arc::new(status), &[0..=0], move |_| Error::kernel(&message))
        }))
    }

    pub(super) fn compile_user_kernel(
        &self,
        shader: &Shader,
        is_in_pieces: bool,
    ) -> Result<Kernel> {
        let needs = Needs::of(shader);
        let info = &self.stream.info;
        needs.check(shader, self.stream.capabilities.numbers, info)?;
        needs.check_subgroups(shader, self.stream.capabilities.subgroups, info)?;
        let adaptation = Adaptation { device: info, needs: &needs, cuts_loops: self.cuts_loops()? };
        let adapted = self.stream.driver.adapt(shader, adaptation)?;
        let whole = adapted.as_ref().unwrap_or(shader);
        let in_pieces = is_in_pieces.then(|| piece::shader_for_pieces(whole)).transpose()?;
        self.compile(in_pieces.as_ref().unwrap_or(whole))
    }

    /// Whether the driver ends long loops silently.
    fn cuts_loops(&self) -> Result<bool> {
        if !self.stream.capabilities.may_cut_loops {
            return Ok(false);
        }
        if let Some(&known) = self.cuts_loops.get() {
            return Ok(known);
        }
        let probe = self.probe(F16Mode::Integer);
        let kernel = probe.compile(&patch::probe()?)?;
        let status = probe.allocate(DType::U32, 1)?;
        probe.launch(
            &kernel,
            &[binding(Part::whole(&status))],
            Grid::Given([1; 3]),
            Work::default(),
        )?;
        let words = read_whole(&probe, status)?;
        Ok(*self.cuts_loops.get_or_init(|| is_raised(&words)))
    }
}
