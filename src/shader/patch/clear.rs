//! Clears workgroup memory in loops. naga's GLSL assigns one literal with every element in it, which
//! takes Mesa minutes to compile.

use naga::{
    AddressSpace, Binding, Block, BuiltIn, Expression, FunctionArgument, Handle, Module, Scalar,
    Span, Statement, Type, TypeInner,
};

use super::{edit, named};
use crate::shader::{ir, scalar::Kind};

/// Up to this, naga's way is quick.
const SMALL_BYTES: u32 = 256;

/// The WGSL of `anygpu_clear`, if the module needs it.
pub(super) fn function(module: &Module) -> Option<String> {
    let all = || module.global_variables.iter().map(|(_, global)| global);
    let shared = || all().filter(|global| global.space == AddressSpace::WorkGroup);
    shared().find(|global| ir::size_of(module, global.ty) > SMALL_BYTES)?;
    let invocations = module.entry_points[0].workgroup_size.iter().product();
    let body = shared().map(|global| {
        zero(module, global.ty, global.name.as_deref().unwrap_or_default(), Some(invocations))
    });
    let body: String = body.collect();
    Some(format!("fn anygpu_clear(anygpu_own: u32) {{ {body} workgroupBarrier(); }}\n"))
}

/// Statements that clear `place`, with the number of invocations that are to share the work.
fn zero(module: &Module, ty: Handle<Type>, place: &str, sharers: Option<u32>) -> String {
    let name = |scalar| Kind::of(scalar).name();
    let inner = &module.types[ty].inner;
    let statement = match *inner {
        TypeInner::Struct { ref members, .. } => {
            let each = members.iter().map(|member| {
                let place = format!("{place}.{}", member.name.as_deref().unwrap_or_default());
                zero(module, member.ty, &place, sharers)
            });
            return each.collect();
        }
        TypeInner::Array { base, .. } => {
            let len = ir::sequence(module, inner).and_then(|array| array.len).unwrap_or(0);
            let i = format!("anygpu_i{}", place.matches('[').count());
            let (first, step) = sharers.map_or(("0u", 1), |sharers| ("anygpu_own", sharers));
            let body = zero(module, base, &format!("{place}[{i}]"), None);
            return format!("for (var {i} = {first}; {i} < {len}u; {i} += {step}u) {{ {body} }}");
        }
        TypeInner::Atomic(_) => format!("atomicStore(&{place}, 0);"),
        TypeInner::Matrix { columns, rows, scalar } => {
            format!("{place} = mat{}x{}<{}>();", columns as u8, rows as u8, name(scalar))
        }
        TypeInner::Vector { size, scalar } => {
            format!("{place} = vec{}<{}>();", size as u8, name(scalar))
        }
        _ => format!("{place} = {}();", inner.scalar().map(name).unwrap_or_default()),
    };
    if sharers.is_some() { format!("if anygpu_own == 0u {{ {statement} }}") } else { statement }
}

/// Makes the entry point start with `anygpu_clear`, if the module has it.
pub(super) fn call(module: &mut Module) {
    let Some(function) = named(module, "anygpu_clear") else { return };
    let mut start = Block::new();
    let arguments = vec![local_index(module, &mut start)];
    start.push(Statement::Call { function, arguments, result: None }, Span::UNDEFINED);
    module.entry_points[0].function.body.splice(..0, start);
}

/// The entry point may already take it, by itself or in a struct, and must not take it twice.
fn local_index(module: &mut Module, start: &mut Block) -> Handle<Expression> {
    let wanted = BuiltIn::LocalInvocationIndex;
    let arguments = &module.entry_points[0].function.arguments;
    let taken = arguments.iter().zip(0..).find_map(|(argument, number)| {
        let member = ir::inputs(module, argument).iter().position(|&input| input == wanted)?;
        Some((number, argument.binding.is_none().then_some(member as u32)))
    });
    let entry = &mut module.entry_points[0].function;
    let (number, member) = taken.unwrap_or_else(|| {
        let word = Type { name: None, inner: TypeInner::Scalar(Scalar::U32) };
        let ty = module.types.insert(word, Span::UNDEFINED);
        let binding = Some(Binding::BuiltIn(wanted));
        entry.arguments.push(FunctionArgument { name: None, ty, binding });
        (entry.arguments.len() as u32 - 1, None)
    });
    let base = entry.expressions.append(Expression::FunctionArgument(number), Span::UNDEFINED);
    member.map_or(base, |index| {
        let member =
            entry.expressions.append(Expression::AccessIndex { base, index }, Span::UNDEFINED);
        start.push(edit::emit(member), Span::UNDEFINED);
        member
    })
}
