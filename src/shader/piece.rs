//! Lets a launch with too many workgroups run in pieces, each of which sees the ids of the whole.

use naga::{
    AddressSpace, BinaryOperator, BuiltIn, Expression, GlobalVariable, Module, ResourceBinding,
    Scalar, Span, StructMember, Type, TypeInner, VectorSize,
};

use super::{Shader, SlotKind, edit};
use crate::Result;

/// The uniform that such a kernel has after its own slots. Each vector is padded.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Piece {
    pub first_workgroup: [u32; 4],
    pub first_invocation: [u32; 4],
    pub workgroups: [u32; 4],
}

pub(crate) fn shader_for_pieces(shader: &Shader) -> Result<Shader> {
    shader.edited(|module| offset_ids(shader, module))
}

fn offset_ids(shader: &Shader, module: &mut Module) {
    let own = shader.slots.iter().filter(|slot| slot.kind != SlotKind::Signal).count() as u32;
    for slot in shader.slots.iter().filter(|slot| slot.kind == SlotKind::Signal) {
        module.global_variables[slot.global].binding =
            Some(ResourceBinding { group: 0, binding: own + 1 });
    }
    let piece = declare(module, own);

    edit::inputs(module, |input, left, add| {
        let members = [BuiltIn::WorkGroupId, BuiltIn::GlobalInvocationId, BuiltIn::NumWorkGroups];
        let Some(member) = members.iter().position(|&own| own == input) else { return left };
        let base = add(Expression::GlobalVariable(piece));
        let pointer = add(Expression::AccessIndex { base, index: member as u32 });
        let right = add(Expression::Load { pointer });
        if input == BuiltIn::NumWorkGroups {
            return right;
        }
        add(Expression::Binary { op: BinaryOperator::Add, left, right })
    });
}

fn declare(module: &mut Module, binding: u32) -> naga::Handle<GlobalVariable> {
    let mut insert = |name: Option<&str>, inner| {
        module.types.insert(Type { name: name.map(Into::into), inner }, Span::UNDEFINED)
    };
    let ty = insert(None, TypeInner::Vector { size: VectorSize::Tri, scalar: Scalar::U32 });
    let member = |(name, offset): (&str, u32)| StructMember {
        name: Some(name.into()),
        ty,
        binding: None,
        offset,
    };
    let members =
        [("first_workgroup", 0), ("first_invocation", 16), ("workgroups", 32)].map(member).into();
    let global = GlobalVariable {
        name: Some("anygpu_piece".into()),
        space: AddressSpace::Uniform,
        binding: Some(ResourceBinding { group: 0, binding }),
        ty: insert(
            Some("AnygpuPiece"),
            TypeInner::Struct { members, span: size_of::<Piece>() as u32 },
        ),
        init: None,
        memory_decorations: naga::MemoryDecorations::empty(),
    };
    module.global_variables.append(global, Span::UNDEFINED)
}
