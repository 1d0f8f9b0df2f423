//! Amends a user's kernel for a driver that would otherwise crash, or give wrong results in silence.

mod checked;
mod clear;
mod indices;

use naga::{BuiltIn, Expression, Function, Handle, Literal, Module, Span, Statement};

use super::{Origin, Shader, Source, UserModule, edit, pointers};
use crate::{Error, Result};

/// What to mend.
#[derive(Clone, Copy)]
pub(crate) struct Patches {
    /// lavapipe 22 allows an invocation 65,535 loop steps in all, and then leaves every loop after
    /// one step. A last loop, whose bound is only known at run time, then comes up short. It says
    /// so through a slot of its own, after the user's.
    pub canary: bool,
    /// naga's GLSL checks neither indices nor integer arithmetic, and clears arrays slowly.
    pub glsl: bool,
    /// lavapipe 22 may truncate an f64 wrongly.
    pub doubles: bool,
    /// lavapipe 22 leaves a partial subgroup out of `num_subgroups`. This is its subgroups' size.
    pub subgroup_size: Option<u32>,
}

const CANARY: &str = include_str!("../../../shaders/canary.wgsl");

/// A kernel that runs more steps than such a driver allows.
pub(crate) fn probe() -> Result<Shader> {
    let source = Source { label: "canary".into(), text: CANARY.into() };
    let module = source.parse()?;
    Shader::new("canary".into(), source, module, Origin::Builtin)
}

/// `None` if the kernel will do as it is.
pub(crate) fn apply(shader: &Shader, patches: Patches) -> Result<Option<Shader>> {
    let Origin::User(settings) = &shader.origin else {
        return Err(Error::kernel("built-in kernels need no patches"));
    };
    let Patches { canary, glsl, doubles, subgroup_size } = patches;
    if !(canary || glsl || doubles || subgroup_size.is_some()) {
        return Ok(None);
    }
    let clearing = glsl.then(|| clear::function(&shader.module)).flatten();
    // A function must come before its callers in the module, and so in the text.
    let (directives, declarations) = shader.source.split_directives();
    let added = checked::functions(patches) + clearing.as_deref().unwrap_or_default();
    let text = format!("{directives}\n{CANARY}{added}{declarations}");
    let source = Source { label: shader.source.label.clone(), text: text.into() };
    let mut module = source.parse()?;
    pointers::resolve(&mut module, &source)?;
    module.entry_points.retain(|entry| entry.name == shader.entry_point().name);

    if glsl || doubles {
        checked::call(&mut module, &source)?;
    }
    if canary {
        call_at_each_end(&mut module, "anygpu_canary");
    }
    clear::call(&mut module);
    let mut patched = UserModule::validated(source, module)?.specialize(settings)?;
    // The lengths of arrays are known only now.
    let invocations = patched.invocations();
    let partial = subgroup_size.filter(|&size| !invocations.is_multiple_of(size));
    if glsl || partial.is_some() {
        let Shader { name, source, mut module, info, origin, .. } = patched;
        if glsl {
            indices::clamp(&mut module, &info);
        }
        if let Some(size) = partial {
            let count = Expression::Literal(Literal::U32(invocations.div_ceil(size)));
            edit::inputs(&mut module, |input, given, add| {
                if input == BuiltIn::NumSubgroups { add(count.clone()) } else { given }
            });
        }
        patched = Shader::new(name, source, module, origin)?;
    }
    patched.needs_cleared_memory = clearing.is_none();
    Ok(Some(patched))
}

fn named(module: &Module, name: &str) -> Option<Handle<Function>> {
    module.functions.fetch_if(|function| function.name.as_deref() == Some(name))
}

fn call_at_each_end(module: &mut Module, name: &str) {
    let Some(function) = named(module, name) else { return };
    let call = Statement::Call { function, arguments: Vec::new(), result: None };
    let body = &mut module.entry_points[0].function.body;
    edit::statements(body, &mut |statement| match statement {
        Statement::Return { .. } => vec![call.clone(), statement],
        _ => vec![statement],
    });
    body.push(call, Span::UNDEFINED);
}
