//! What a user's kernel may contain, on any route.

use naga::{AddressSpace, Expression, Handle, Module, Span, Statement, Type, TypeInner};

use super::{Source, ir, scalar::Kind};
use crate::Result;

/// Refuses what is outside core compute WGSL. `module` has one entry point, and only what it uses.
pub(super) fn check(module: &Module, source: &Source) -> Result<()> {
    let refuse = |span: Span, what: &str| {
        Err(source.error_at(
            span,
            format!("{what} are not supported; kernels work on buffers, in core compute WGSL"),
        ))
    };
    for (handle, global) in module.global_variables.iter() {
        let what = match global.space {
            AddressSpace::Private
            | AddressSpace::WorkGroup
            | AddressSpace::Uniform
            | AddressSpace::Storage { .. } => unsupported_type(module, global.ty),
            AddressSpace::Handle => Some("textures and samplers"),
            _ => Some("immediates and payloads"),
        };
        what.map_or(Ok(()), |what| refuse(module.global_variables.get_span(handle), what))?;
    }
    for function in ir::functions(module) {
        for (handle, expression) in function.expressions.iter() {
            let span = function.expressions.get_span(handle);
            match expression {
                Expression::Derivative { .. } => refuse(span, "derivatives")?,
                Expression::Literal(literal) if is_short_integer(literal.scalar()) => {
                    refuse(span, "16-bit integers")?
                }
                Expression::As { target, .. } if is_short_integer(*target) => {
                    refuse(span, "16-bit integers")?
                }
                Expression::CooperativeLoad { .. } => refuse(span, "cooperative matrices")?,
                _ => {}
            }
        }
        for ir::Nested { statement, span, .. } in ir::statements(&function.body) {
            use Statement as S;
            match statement {
                S::Emit(_)
                | S::Block(_)
                | S::If { .. }
                | S::Switch { .. }
                | S::Loop { .. }
                | S::Break
                | S::Continue
                | S::Return { .. }
                | S::ControlBarrier(_)
                | S::MemoryBarrier(_)
                | S::Store { .. }
                | S::Atomic { .. }
                | S::WorkGroupUniformLoad { .. }
                | S::SubgroupBallot { .. }
                | S::SubgroupGather { .. }
                | S::SubgroupCollectiveOperation { .. }
                | S::Call { .. } => {}
                _ => refuse(span, "graphics, ray tracing and debugging statements")?,
            }
        }
    }
    let mut types = module
        .types
        .iter()
        .filter_map(|(handle, _)| Some((handle, unsupported_type(module, handle)?)));
    types.next().map_or(Ok(()), |(handle, what)| refuse(module.types.get_span(handle), what))
}

fn is_short_integer(scalar: naga::Scalar) -> bool {
    scalar.width == 2 && scalar.kind != naga::ScalarKind::Float
}

fn unsupported_type(module: &Module, ty: Handle<Type>) -> Option<&'static str> {
    match module.types[ty].inner {
        TypeInner::Atomic(scalar) => (!matches!(Kind::of(scalar), Kind::I32 | Kind::U32))
            .then_some("atomics other than i32 and u32"),
        TypeInner::Scalar(scalar) | TypeInner::Vector { scalar, .. } => {
            is_short_integer(scalar).then_some("16-bit integers")
        }
        TypeInner::Array { base, .. } => unsupported_type(module, base),
        TypeInner::Matrix { .. }
        | TypeInner::Struct { .. }
        | TypeInner::Pointer { .. }
        | TypeInner::ValuePointer { .. } => None,
        TypeInner::CooperativeMatrix { .. } => Some("cooperative matrices"),
        TypeInner::BindingArray { .. } => Some("binding arrays"),
        _ => Some("textures, samplers and ray tracing"),
    }
}
