//! What a user's kernel may contain, on any route.

use naga::{AddressSpace, Expression, Handle, Module, Span, Statement, Type, TypeInner};

use super::{Source, continuing, ir};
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
        if global.space == AddressSpace::WorkGroup && has_float_atomics(module, global.ty) {
            let message = "`atomic<f32>` works only in `var<storage, read_write>`; add there, or add integers here";
            return Err(source.error_at(module.global_variables.get_span(handle), message));
        }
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
            if continuing::reads_skipped(function, statement) {
                let message = "a `continue` skips a `let` that this loop's `continuing` block reads; move the `let` before it";
                return Err(source.error_at(span, message));
            }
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
                | S::DebugPrintf { .. }
                | S::Call { .. } => {}
                _ => refuse(span, "graphics and ray tracing statements")?,
            }
        }
    }
    let mut types = module
        .types
        .iter()
        .filter_map(|(handle, _)| Some((handle, unsupported_type(module, handle)?)));
    types.next().map_or(Ok(()), |(handle, what)| refuse(module.types.get_span(handle), what))
}

fn has_float_atomics(module: &Module, ty: Handle<Type>) -> bool {
    match &module.types[ty].inner {
        TypeInner::Atomic(scalar) => *scalar == naga::Scalar::F32,
        TypeInner::Array { base, .. } => has_float_atomics(module, *base),
        TypeInner::Struct { members, .. } => {
            members.iter().any(|member| has_float_atomics(module, member.ty))
        }
        _ => false,
    }
}

fn is_short_integer(scalar: naga::Scalar) -> bool {
    scalar.width == 2 && scalar.kind != naga::ScalarKind::Float
}

fn unsupported_type(module: &Module, ty: Handle<Type>) -> Option<&'static str> {
    match module.types[ty].inner {
        TypeInner::Atomic(scalar) => (scalar.width == 8).then_some("64-bit atomics"),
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
