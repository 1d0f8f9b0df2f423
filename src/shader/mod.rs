//! From WGSL to what a device runs: templates, checks, and the C writer.

mod aliases;
pub(crate) mod builtin;
#[cfg(any(cuda, opencl))]
pub(crate) mod c;
mod cache;
mod check_options;
mod constructs;
mod continuing;
mod edit;
mod extensions;
mod extent;
pub(crate) mod glsl;
pub(crate) mod ir;
mod limits;
mod needs;
mod origins;
pub(crate) mod patch;
pub(crate) mod piece;
mod pointers;
pub(crate) mod scalar;
pub(crate) mod software;
mod source;
mod tokens;
mod types;
mod uniformity;
mod user;
#[cfg(web)]
pub(crate) mod wgsl;
mod zero_vectors;

use std::sync::atomic::{AtomicU64, Ordering};

use naga::{
    AddressSpace, GlobalVariable, Handle, Module, ResourceBinding, StorageAccess, valid::ModuleInfo,
};

pub use self::check_options::CheckOptions;
pub(crate) use self::{
    cache::ShaderCache,
    needs::{Doubles, Needs, NumberTypes, Subgroups},
    source::Source,
    uniformity::Scope,
    user::{Settings, UserModule},
};
use crate::{
    Result,
    platform::{files, variables},
};

/// One compute entry point and all that it uses, validated, with no overrides left.
#[cfg_attr(test, derive(Clone))]
pub(crate) struct Shader {
    /// Unique in this process.
    pub id: u64,
    pub name: String,
    pub source: Source,
    pub module: Module,
    pub info: ModuleInfo,
    /// In the order of a launch's arguments. Slot `i` is `@group(0) @binding(i)` in the module.
    pub slots: Vec<Slot>,
    pub origin: Origin,
    /// Whether the f16 in its cooperative matrices stands for bf16, which WGSL cannot say.
    #[cfg_attr(not(any(cuda, opencl)), expect(dead_code))]
    pub has_bf16_matrices: bool,
    /// How many of its workgroups should fit on one multiprocessor, where a compiler can be told.
    #[cfg_attr(not(any(cuda, opencl)), expect(dead_code))]
    pub min_resident: u32,
    /// Whether it counts on workgroup memory to start at zero.
    pub needs_cleared_memory: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Origin {
    /// Ours: it stays in bounds and writes workgroup memory before reading it, so needs no checks.
    Builtin,
    User(Settings),
}

/// A buffer that a shader is given.
#[derive(Clone)]
pub(crate) struct Slot {
    pub name: String,
    pub global: Handle<GlobalVariable>,
    pub kind: SlotKind,
    /// The size of its type, with one element in a runtime-sized array.
    pub min_bytes: u32,
    pub tail: Option<ir::RuntimeArray>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SlotKind {
    Read,
    Write,
    /// Small enough to travel with the launch, and not in a buffer.
    InlineUniform,
    Uniform,
    /// A texture, whose first texel goes to the launch's buffer afterwards. Only wgpu has it.
    Signal,
}

/// OpenCL promises 1024 bytes for all of a kernel's arguments.
const MAX_ARGUMENT_BYTES: u32 = 1024;
/// A buffer there is a pointer, an offset and a length.
const BUFFER_ARGUMENT_BYTES: u32 = 24;
/// Uniforms get this much of them, or in a built-in kernel whatever its buffers leave.
const MAX_INLINE_BYTES: u32 = 512;

impl Shader {
    /// `module` is valid and has one entry point.
    fn new(name: String, source: Source, mut module: Module, origin: Origin) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
        let mut bound: Vec<_> = module
            .global_variables
            .iter()
            .filter_map(|(handle, global)| Some((global.binding?, handle)))
            .collect();
        bound.sort();
        let room = match origin {
            Origin::Builtin => {
                MAX_ARGUMENT_BYTES.saturating_sub(BUFFER_ARGUMENT_BYTES * bound.len() as u32)
            }
            Origin::User(_) => MAX_INLINE_BYTES,
        };
        let mut inline_bytes = 0;
        let mut slots = Vec::new();
        for (binding, (_, handle)) in (0..).zip(bound) {
            module.global_variables[handle].binding = Some(ResourceBinding { group: 0, binding });
            let global = &module.global_variables[handle];
            let min_bytes = ir::size_of(&module, global.ty);
            let kind = match global.space {
                AddressSpace::Storage { access } if access.contains(StorageAccess::STORE) => {
                    SlotKind::Write
                }
                AddressSpace::Storage { .. } => SlotKind::Read,
                AddressSpace::Handle => SlotKind::Signal,
                _ if inline_bytes + min_bytes > room => SlotKind::Uniform,
                _ => {
                    inline_bytes += min_bytes.next_multiple_of(16);
                    SlotKind::InlineUniform
                }
            };
            let name = global.name.clone().unwrap_or_default();
            slots.push(Slot {
                name,
                global: handle,
                kind,
                min_bytes,
                tail: ir::runtime_array(&module, global.ty),
            });
        }
        let info = source.validate(&module)?;
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            name,
            source,
            module,
            info,
            slots,
            needs_cleared_memory: origin != Origin::Builtin,
            origin,
            has_bf16_matrices: false,
            min_resident: 1,
        })
    }

    /// The same kernel after a change to its module.
    fn edited(&self, edit: impl FnOnce(&mut Module)) -> Result<Self> {
        let mut module = self.module.clone();
        edit(&mut module);
        let edited =
            Self::new(self.name.clone(), self.source.clone(), module, self.origin.clone())?;
        Ok(Self { needs_cleared_memory: self.needs_cleared_memory, ..edited })
    }

    /// Those of the checker, if it is to run under that.
    pub fn check(&self) -> Option<CheckOptions> {
        if let Origin::User(settings) = &self.origin { settings.check } else { None }
    }

    pub fn entry_point(&self) -> &naga::EntryPoint {
        &self.module.entry_points[0]
    }

    pub fn workgroup_size(&self) -> [u32; 3] {
        self.entry_point().workgroup_size
    }

    /// In a workgroup.
    pub fn invocations(&self) -> u32 {
        self.workgroup_size().iter().fold(1, |all, &count| all.saturating_mul(count))
    }

    /// Writes a form of this shader into the folder that `ANYGPU_DUMP` names, if it names one.
    pub fn dump(&self, extension: &str, text: &str) {
        let Some(folder) = variables::path("ANYGPU_DUMP") else { return };
        let stem: String =
            self.name.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
        let hash = files::cache::digest(&[self.source.text.as_bytes()]) as u32;
        let name = format!("{stem}-{hash:08x}.{extension}");
        if let Err(error) = files::write_in(&folder, &name, text.as_bytes()) {
            log::warn!("ANYGPU_DUMP: cannot write {}: {error}", folder.join(name).display());
        }
    }
}
