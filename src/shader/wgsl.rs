//! Writes a shader as WGSL for a browser, mending what naga's writer would get wrong.

use std::{collections::HashMap, error::Error};

use naga::{
    Arena, Expression, Handle, Module, Span, Statement, Type, TypeInner, back::wgsl,
    proc::Layouter, valid::ModuleInfo,
};

use super::{Shader, edit};

/// Starts the name of a member that needs `@size`, and the size follows.
const SIZED: &str = "anygpu_size_";

pub(crate) fn write(shader: &Shader) -> Result<String, Box<dyn Error>> {
    if shader.module.special_types.predeclared_types.is_empty() {
        return write_module(shader.module.clone(), &shader.info);
    }
    let rebuilt = shader.edited(|module| rebuild_results(module, &shader.info))?;
    write_module(rebuilt.module, &rebuilt.info)
}

fn write_module(mut module: Module, info: &ModuleInfo) -> Result<String, Box<dyn Error>> {
    name_operations(&mut module);
    name_padded_members(&mut module)?;
    // naga then declares these like any other struct.
    module.special_types.predeclared_types.clear();
    let text = wgsl::write_string(&module, info, wgsl::WriterFlags::empty())?;
    // Only a member's declaration starts with its name.
    let with_size = |line: &str| {
        let (size, _) = line.trim_start().strip_prefix(SIZED)?.split_once('_')?;
        line.ends_with(',').then(|| format!("@size({size}) {line}"))
    };
    let lines = text.split_inclusive('\n');
    Ok(lines.map(|line| with_size(line.trim_end()).unwrap_or_else(|| line.into())).collect())
}

/// The structs that `modf`, `frexp` and `atomicCompareExchangeWeak` return have no names in WGSL, and
/// naga would give one to a variable or an array. So each is copied into a declared struct for those.
fn rebuild_results(module: &mut Module, info: &ModuleInfo) {
    let results = Vec::from_iter(module.special_types.predeclared_types.values().copied());
    let infos = Vec::from_iter(module.functions.iter().map(|(handle, _)| &info[handle]));
    let infos = infos.into_iter().chain([info.get_entry_point(0)]);
    for (function, info) in edit::functions(module).zip(infos) {
        let result_type =
            |old: Handle<Expression>| info[old].ty.handle().filter(|ty| results.contains(ty));
        let mut types = HashMap::new();
        edit::expressions(function, |old, expression, arena| {
            if let Expression::Compose { components, .. } = expression {
                for component in components {
                    if let Some(&ty) = types.get(&component.index()) {
                        *component = rebuilt(*component, ty, arena);
                    }
                }
            }
            types.extend(result_type(old).map(|ty| (arena.len(), ty)));
        });
        let arena = &mut function.expressions;
        edit::statements(&mut function.body, &mut |statement| match statement {
            Statement::Store { pointer, value } if types.contains_key(&value.index()) => {
                let start = arena.len();
                let value = rebuilt(value, types[&value.index()], arena);
                vec![Statement::Emit(arena.range_from(start)), Statement::Store { pointer, value }]
            }
            other => vec![other],
        });
    }
}

/// All those structs have two members.
fn rebuilt(
    base: Handle<Expression>,
    ty: Handle<Type>,
    arena: &mut Arena<Expression>,
) -> Handle<Expression> {
    let mut add = |expression| arena.append(expression, Span::UNDEFINED);
    let components = [0, 1].map(|index| add(Expression::AccessIndex { base, index })).into();
    add(Expression::Compose { ty, components })
}

/// Gives each result of a binary operator a `let` of its own. naga would bracket each one in a long
/// sum, and Tint parses only 128 levels of brackets.
fn name_operations(module: &mut Module) {
    for function in edit::functions(module) {
        for (handle, expression) in function.expressions.iter() {
            if matches!(expression, Expression::Binary { .. }) {
                function.named_expressions.entry(handle).or_insert_with(|| "term".into());
            }
        }
    }
}

/// naga leaves out `@align` and `@size`, which would move the later members. So each member with
/// more padding than WGSL gives by default carries its size in its name, for [`write_module`] to declare.
fn name_padded_members(module: &mut Module) -> Result<(), naga::proc::LayoutError> {
    let mut layouts = Layouter::default();
    layouts.update(module.to_ctx())?;
    for (handle, mut ty) in Vec::from_iter(module.types.iter().map(|(at, ty)| (at, ty.clone()))) {
        let TypeInner::Struct { members, span } = &mut ty.inner else { continue };
        if module.special_types.predeclared_types.values().any(|&result| result == handle) {
            continue;
        }
        let (mut next, mut alignment) = (*span, layouts[handle].alignment);
        for member in members.iter_mut().rev() {
            let is_fixed = !module.types[member.ty].inner.is_dynamically_sized(&module.types);
            if is_fixed && alignment.round_up(member.offset + layouts[member.ty].size) != next {
                member.name = Some(format!("{SIZED}{}_member", next - member.offset));
            }
            (next, alignment) = (member.offset, layouts[member.ty].alignment);
        }
        if ty != module.types[handle] {
            module.types.replace(handle, ty);
        }
    }
    Ok(())
}
