//! Expressions, and the places that pointers name.

use naga::{AtomicFunction, Expression, Handle, TypeInner};

use super::{
    Body,
    names::{bare, is_simple},
    types::{LANES, member_names},
};
use crate::shader::{ir, scalar::Operation};

/// C text for an expression. For a pointer, it names the place pointed to.
#[derive(Clone, Default)]
pub(super) struct Rendered {
    pub text: String,
    /// The qualifiers of the place's memory.
    qualifiers: String,
    /// The variable with the length of the runtime array in that memory.
    len: String,
    /// Unless this holds the place is out of bounds: it reads as zero, and writes to it are dropped.
    pub guard: Option<String>,
}

impl Rendered {
    pub fn plain(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub fn address(&self) -> String {
        self.pointer().map_or_else(|| format!("&{}", self.text), String::from)
    }

    /// The pointer, if the place is just what one points to.
    fn pointer(&self) -> Option<&str> {
        self.text.strip_prefix("(*")?.strip_suffix(')').filter(|name| is_simple(name))
    }

    pub fn followed_by(&self, suffix: &str) -> Self {
        let text = match self.pointer().zip(suffix.strip_prefix('.')) {
            Some((pointer, member)) => format!("{pointer}->{member}"),
            None => format!("{}{suffix}", self.text),
        };
        Self { text, ..self.clone() }
    }
}

impl<'a> Body<'a, '_> {
    pub(super) fn type_of(&self, handle: Handle<Expression>) -> &'a TypeInner {
        self.info[handle].ty.inner_with(&self.unit.module.types)
    }

    /// The type of a value, or of what a pointer points to.
    pub(super) fn target_type(&self, handle: Handle<Expression>) -> TypeInner {
        ir::target_type(self.unit.module, self.type_of(handle))
    }

    pub(super) fn value(&mut self, handle: Handle<Expression>) -> String {
        self.render(handle).text
    }

    /// Puts a value in a new constant, and returns its name.
    pub(super) fn keep(&mut self, name: &Option<String>, ty: &TypeInner, value: &str) -> String {
        let name = self.names.fresh(name);
        let (ty, value) = (self.unit.type_name(ty), bare(value));
        match &mut self.hoisted {
            Some(declarations) => {
                *declarations += &format!("    {ty} {name};\n");
                self.line(format_args!("{name} = {value};"));
            }
            None => self.line(format_args!("const {ty} {name} = {value};")),
        }
        name
    }

    /// Text for a value that can be repeated.
    pub(super) fn simple(&mut self, handle: Handle<Expression>) -> String {
        let value = self.value(handle);
        if is_simple(&value) { value } else { self.keep(&None, self.type_of(handle), &value) }
    }

    pub(super) fn render(&mut self, handle: Handle<Expression>) -> Rendered {
        if let Some(rendered) = self.rendered.get(&handle) {
            return rendered.clone();
        }
        let module = self.unit.module;
        let expression = &self.function.expressions[handle];
        let ty = self.type_of(handle);
        Rendered::plain(match *expression {
            Expression::Literal(literal) => self.unit.literal(ir::Constant::of(literal)),
            Expression::ZeroValue(_) => self.unit.zero(ty),
            Expression::Constant(constant) => self.constant(constant, ty),
            Expression::FunctionArgument(index) if ty.pointer_space().is_some() => {
                format!("(*{})", self.arguments[index as usize])
            }
            Expression::FunctionArgument(index) => self.arguments[index as usize].clone(),
            Expression::LocalVariable(local) => self.locals[local.index()].clone(),
            Expression::GlobalVariable(global) => {
                let name = &self.unit.globals[global.index()];
                let is_array = ir::sequence(module, &self.target_type(handle))
                    .is_some_and(|array| array.len.is_none());
                let text = if is_array { name.clone() } else { format!("(*{name})") };
                return Rendered {
                    text,
                    qualifiers: self.unit.qualifiers(global),
                    len: format!("{name}len"),
                    guard: None,
                };
            }
            Expression::Access { base, index } => {
                let signed = self.type_of(index).scalar_kind() == Some(naga::ScalarKind::Sint);
                let index =
                    if self.unit.is_checked() { self.simple(index) } else { self.value(index) };
                let index = if signed { format!("(u32){index}") } else { index };
                return self.access(handle, base, index, None);
            }
            Expression::AccessIndex { base, index } => {
                return self.access(handle, base, format!("{index}u"), Some(index as usize));
            }
            Expression::Load { pointer } => self.load(pointer),
            Expression::ArrayLength(pointer) => self.render(pointer).len,
            Expression::Splat { size, value } => {
                let lanes = vec![self.simple(value); size as usize];
                self.unit.compose(ty, &lanes)
            }
            Expression::Swizzle { size, vector, pattern } => {
                let vector = self.simple(vector);
                let lanes: Vec<_> = pattern[..size as usize]
                    .iter()
                    .map(|&lane| format!("{vector}.{}", LANES[lane as usize]))
                    .collect();
                self.unit.compose(ty, &lanes)
            }
            Expression::Compose { ref components, .. } => self.compose(ty, components),
            Expression::CooperativeLoad { role, data, .. } => self.load_matrix(role, data),
            Expression::CooperativeMultiplyAdd { a, b, c } => self.multiply_matrices([a, b, c]),
            _ => {
                let operation =
                    Operation::of(module, expression).expect("other expressions were refused");
                let operands = ir::operands(expression);
                let types: Vec<_> = operands.iter().map(|&operand| self.type_of(operand)).collect();
                let values: Vec<_> = operands.iter().map(|&operand| self.value(operand)).collect();
                self.unit.operation(operation, &types, &values, ty)
            }
        })
    }

    fn compose(&mut self, ty: &TypeInner, components: &[Handle<Expression>]) -> String {
        let mut parts = Vec::new();
        for &component in components {
            match (ty, self.type_of(component)) {
                (TypeInner::Vector { .. }, &TypeInner::Vector { size, .. }) => {
                    let vector = self.simple(component);
                    parts.extend(
                        LANES[..size as usize].iter().map(|lane| format!("{vector}.{lane}")),
                    );
                }
                _ => parts.push(self.value(component)),
            }
        }
        self.unit.compose(ty, &parts)
    }

    /// An array is declared once, since it may be a large table. Anything else is written in place.
    fn constant(&mut self, handle: Handle<naga::Constant>, ty: &TypeInner) -> String {
        let module = self.unit.module;
        let scalars =
            ir::constant(module, &module.global_expressions, module.constants[handle].init);
        let scalars: Vec<_> = scalars.into_iter().map(|scalar| self.unit.literal(scalar)).collect();
        if !matches!(ty, TypeInner::Array { .. }) {
            return self.unit.compose_scalars(ty, scalars);
        }
        self.unit.declare(self.unit.constants[handle.index()].clone(), |unit, name| {
            let qualifiers = unit.dialect.pick("static __device__ const", "__constant");
            let type_name = unit.type_name(ty);
            format!(
                "{qualifiers} {type_name} {name} = {};",
                unit.initializer_of_scalars(ty, &mut scalars.into_iter())
            )
        })
    }

    /// A part of a value or a place. In a user's kernel, an index that may be out of range is guarded.
    fn access(
        &mut self,
        access: Handle<Expression>,
        base: Handle<Expression>,
        index: String,
        fixed: Option<usize>,
    ) -> Rendered {
        let mut whole = self.render(base);
        let ty = self.target_type(base);
        let Some(sequence) = ir::sequence(self.unit.module, &ty) else {
            let (TypeInner::Struct { members, .. }, Some(member)) = (&ty, fixed) else {
                unreachable!("only structs have other parts")
            };
            return whole.followed_by(&format!(".{}", member_names(members)[member]));
        };
        if self.unit.is_checked()
            && !ir::stays_in_range(self.unit.module, self.function, access, sequence.len)
        {
            let len = sequence.len.map_or(whole.len.clone(), |len| format!("{len}u"));
            let outer = whole.guard.map(|outer| format!("{outer} && ")).unwrap_or_default();
            whole.guard = Some(format!("{outer}{index} < {len}"));
        }
        let index = bare(&index);
        let part = match (&ty, fixed) {
            (TypeInner::Vector { .. }, Some(lane)) => {
                whole.followed_by(&format!(".{}", LANES[lane]))
            }
            (TypeInner::Vector { .. }, None) if self.type_of(base).pointer_space().is_some() => {
                let text = format!(
                    "(({}{}*){})[{index}]",
                    whole.qualifiers,
                    self.unit.type_name(&sequence.element),
                    whole.address()
                );
                Rendered { text, ..whole }
            }
            (TypeInner::Vector { .. }, None) => {
                let vector = self.unit.type_name(&ty);
                let element = self.unit.type_name(&sequence.element);
                let pick = self.unit.declare(format!("lane_{vector}"), |_, name| {
                    format!("FUNCTION {element} {name}({vector} a, u32 lane) {{\n    return (({element}*)&a)[lane];\n}}")
                });
                Rendered { text: format!("{pick}({}, {index})", bare(&whole.text)), ..whole }
            }
            _ => whole.followed_by(&self.unit.subscript(&sequence, index)),
        };
        if self.type_of(access).pointer_space().is_some() {
            return part;
        }
        Rendered::plain(self.guarded(&part, part.text.clone(), &sequence.element))
    }

    pub(super) fn load(&mut self, pointer: Handle<Expression>) -> String {
        let place = self.render(pointer);
        let ty = self.target_type(pointer);
        let value = match ty {
            TypeInner::Atomic(_) => {
                let name = self.unit.atomic(AtomicFunction::InclusiveOr, &ty);
                format!("{name}({}, {})", place.address(), self.unit.zero(&ty))
            }
            _ => place.text.clone(),
        };
        self.guarded(&place, value, &ty)
    }

    /// `value`, or zero if the place is out of bounds.
    pub(super) fn guarded(&mut self, place: &Rendered, value: String, ty: &TypeInner) -> String {
        match &place.guard {
            Some(guard) => format!("({guard} ? {value} : {})", self.unit.zero(ty)),
            None => value,
        }
    }
}
