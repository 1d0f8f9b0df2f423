//! Refuses the users' kernels that naga's GLSL would run wrongly, and in silence.

use naga::{AddressSpace, Function, Handle, Module, Type, TypeInner, VectorSize};

use super::{Shader, continuing, ir};
use crate::{Error, Result};

pub(crate) fn check(shader: &Shader) -> Result<()> {
    let module = &shader.module;
    let refuse = |what: &str, way_out: &str| {
        Err(Error::kernel(format!(
            "OpenGL cannot run {what}. {way_out}, or choose another device, such as `vulkan` or `cpu`"
        )))
    };
    for (_, variable) in module.global_variables.iter() {
        // GLSL lays out uniforms by std140, and storage by std430.
        let least_alignment = match variable.space {
            AddressSpace::Uniform => 16,
            AddressSpace::Storage { .. } => 1,
            _ => continue,
        };
        if shared_layout(module, variable.ty, least_alignment).is_none() {
            let name = variable.name.as_deref().unwrap_or_default();
            return refuse(
                &format!("a kernel with the memory layout of `{name}`"),
                "Use padding members for `@align` and `@size`, and `vec4` for a uniform's two-row matrices",
            );
        }
    }
    if ir::functions(module).any(continuing_reads_body) {
        return refuse(
            "a `continuing` block that reads a `let` of its loop",
            "Keep the value in a `var` declared before the loop",
        );
    }
    Ok(())
}

struct Layout {
    size: u32,
    alignment: u32,
}

/// A type's layout in GLSL, if it puts every value where WGSL does.
fn shared_layout(module: &Module, ty: Handle<Type>, least_alignment: u32) -> Option<Layout> {
    let vector_alignment =
        |rows, width: u8| u32::from(width) * if rows == VectorSize::Bi { 2 } else { 4 };
    let size = ir::size_of(module, ty);
    let alignment = match module.types[ty].inner {
        TypeInner::Struct { ref members, .. } => {
            let mut end = 0u32;
            let mut alignment = least_alignment;
            for member in members {
                let layout = shared_layout(module, member.ty, least_alignment)?;
                if end.next_multiple_of(layout.alignment) != member.offset {
                    return None;
                }
                end = member.offset + layout.size;
                alignment = alignment.max(layout.alignment);
            }
            return Some(Layout { size: end.next_multiple_of(alignment), alignment });
        }
        TypeInner::Array { base, stride, .. } => {
            let element = shared_layout(module, base, least_alignment)?;
            Some(element.alignment.max(least_alignment))
                .filter(|&alignment| element.size.next_multiple_of(alignment) == stride)?
        }
        TypeInner::Matrix { rows, scalar, .. } => Some(vector_alignment(rows, scalar.width))
            .filter(|&alignment| alignment >= least_alignment)?,
        TypeInner::Vector { size, scalar } => vector_alignment(size, scalar.width),
        _ => size,
    };
    Some(Layout { size, alignment })
}

/// naga writes `continuing` ahead of the body, where it evaluates the body's values anew.
fn continuing_reads_body(function: &Function) -> bool {
    let statements = ir::statements(&function.body);
    statements.iter().any(|nested| continuing::reads_body(function, nested.statement))
}
