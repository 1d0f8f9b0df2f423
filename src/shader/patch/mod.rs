//! Amends a user's kernel for wgpu's drivers, which would otherwise crash, or give wrong results in silence.

mod bounds;
mod canary;
mod checked;
mod clear;
mod float_atomics;
mod fxc;
mod packing;

use naga::{BuiltIn, Expression, Function, Handle, Literal, Module};

pub(crate) use self::canary::probe;
use super::{Origin, Shader, UserModule, edit, pointers};
use crate::{Error, Result};

/// What to mend, besides the indices that every driver has guarded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Patches {
    /// lavapipe 22 ends long loops early.
    pub canary: bool,
    /// It also runs lanes that are no invocations. This comes only with `canary`, and takes a word of
    /// workgroup memory.
    pub spare_lanes: bool,
    /// naga's GLSL does not check integer arithmetic, and clears arrays slowly.
    pub glsl: bool,
    /// Direct3D's older compiler cannot assign through some indices.
    pub fxc: bool,
    /// The device cannot add floats atomically.
    pub float_atomics: bool,
    /// lavapipe 22 may truncate an f64 wrongly.
    pub doubles: bool,
    /// lavapipe 22 leaves a partial subgroup out of `num_subgroups`. This is its subgroups' size.
    pub subgroup_size: Option<u32>,
}

pub(crate) fn apply(shader: &Shader, patches: Patches) -> Result<Shader> {
    let needs_functions = patches.canary || patches.glsl || patches.doubles;
    let extended = needs_functions.then(|| with_functions(shader, patches)).transpose()?;
    let shader = extended.as_ref().unwrap_or(shader);
    let emulate = || shader.edited(|module| float_atomics::emulate(module, &shader.info));
    let emulated = patches.float_atomics.then(emulate).transpose()?;
    let shader = emulated.as_ref().unwrap_or(shader);
    let invocations = shader.invocations();
    let guarded = shader.edited(|module| {
        bounds::guard(module, &shader.info);
        packing::clamp_first(module);
        if let Some(size) = patches.subgroup_size.filter(|&size| !invocations.is_multiple_of(size))
        {
            let count = Expression::Literal(Literal::U32(invocations.div_ceil(size)));
            edit::inputs(module, |input, given, add| {
                if input == BuiltIn::NumSubgroups { add(count.clone()) } else { given }
            });
        }
    })?;
    match patches.fxc {
        true => guarded.edited(|module| fxc::rewrite_assignments(module, &guarded.info)),
        false => Ok(guarded),
    }
}

/// Applies the patches that are functions in WGSL, for which the source is parsed again.
fn with_functions(shader: &Shader, patches: Patches) -> Result<Shader> {
    let Origin::User(settings) = &shader.origin else {
        return Err(Error::kernel("built-in kernels need no patches"));
    };
    let clearing = patches.glsl.then(|| clear::function(&shader.module)).flatten();
    // A function must come before its callers in the module, and so in the text.
    let (directives, declarations) = shader.source.split_directives();
    let added = checked::functions(patches) + clearing.as_deref().unwrap_or_default();
    let text = format!("{directives}\n{}{added}{declarations}", canary::FUNCTIONS);
    let source = shader.source.with_text(text);
    let mut module = source.parse()?;
    pointers::resolve(&mut module, &source)?;
    module.entry_points.retain(|entry| entry.name == shader.entry_point().name);

    if patches.glsl || patches.doubles {
        checked::call(&mut module, &source)?;
    }
    if patches.canary {
        canary::call_at_each_end(&mut module);
    }
    if patches.spare_lanes {
        canary::dismiss_spare_lanes(&mut module);
    }
    clear::call(&mut module);
    let patched = UserModule::validated(source, module)?.specialize(settings)?;
    Ok(Shader { name: shader.name.clone(), needs_cleared_memory: clearing.is_none(), ..patched })
}

fn named(module: &Module, name: &str) -> Option<Handle<Function>> {
    module.functions.fetch_if(|function| function.name.as_deref() == Some(name))
}
