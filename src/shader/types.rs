//! Changes to a module's types.

use naga::{Arena, ArraySize, Expression, Handle, Module, Type, TypeInner, proc::IndexableLength};

use super::edit;

/// Gives each array whose length is an override that length. The overrides have been applied.
pub(super) fn resolve_lengths(module: &mut Module) {
    if module.overrides.is_empty() {
        return;
    }
    let original = module.clone();
    amend(module, |ty| {
        if let TypeInner::Array { size, .. } = &mut ty.inner
            && let Ok(IndexableLength::Known(len)) = size.resolve(original.to_ctx())
            && let Ok(len) = len.try_into()
        {
            *size = ArraySize::Constant(len);
        }
    });
}

/// Lets `change` alter each type, and merges those that come out the same.
pub(super) fn amend(module: &mut Module, change: impl Fn(&mut Type)) {
    let originals = std::mem::take(&mut module.types);
    let mut merged: Vec<Handle<Type>> = Vec::new();
    for (handle, ty) in originals.iter() {
        let mut ty = ty.clone();
        match &mut ty.inner {
            TypeInner::Struct { members, .. } => {
                for member in members {
                    member.ty = merged[member.ty.index()];
                }
            }
            TypeInner::Array { base, .. }
            | TypeInner::BindingArray { base, .. }
            | TypeInner::Pointer { base, .. } => *base = merged[base.index()],
            _ => {}
        }
        change(&mut ty);
        merged.push(module.types.insert(ty, originals.get_span(handle)));
    }
    for ty in mentions(module) {
        *ty = merged[ty.index()];
    }
    for function in edit::functions(module) {
        let arguments = function.arguments.iter_mut().map(|argument| &mut argument.ty);
        let result = function.result.iter_mut().map(|result| &mut result.ty);
        let locals = function.local_variables.iter_mut().map(|(_, local)| &mut local.ty);
        let named = expression_types(&mut function.expressions);
        for ty in arguments.chain(result).chain(locals).chain(named) {
            *ty = merged[ty.index()];
        }
    }
}

/// The types that a module names outside its functions.
fn mentions(module: &mut Module) -> impl Iterator<Item = &mut Handle<Type>> {
    let constants = module.constants.iter_mut().map(|(_, constant)| &mut constant.ty);
    let overrides = module.overrides.iter_mut().map(|(_, value)| &mut value.ty);
    let globals = module.global_variables.iter_mut().map(|(_, global)| &mut global.ty);
    let special = &mut module.special_types;
    // Ray queries and external textures are refused, but only once the module has been validated.
    let unsupported = [
        &mut special.ray_desc,
        &mut special.ray_intersection,
        &mut special.ray_vertex_return,
        &mut special.external_texture_params,
        &mut special.external_texture_transfer_function,
    ];
    (constants.chain(overrides).chain(globals))
        .chain(special.predeclared_types.values_mut())
        .chain(unsupported.into_iter().flatten())
        .chain(expression_types(&mut module.global_expressions))
}

fn expression_types(arena: &mut Arena<Expression>) -> impl Iterator<Item = &mut Handle<Type>> {
    arena.iter_mut().filter_map(|(_, expression)| match expression {
        Expression::ZeroValue(ty)
        | Expression::Compose { ty, .. }
        | Expression::Bitcast { ty, .. }
        | Expression::AtomicResult { ty, .. }
        | Expression::WorkGroupUniformLoadResult { ty }
        | Expression::SubgroupOperationResult { ty } => Some(ty),
        _ => None,
    })
}
