//! The optional things that a user's kernel needs, against those that a route offers.

use naga::{Function, Module, Span, Statement, TypeInner};

use super::{Shader, Source, extent::MAX_PRIVATE_BYTES, ir, scalar::Kind};
use crate::{DeviceInfo, Result};

/// The optional types that a route has. Built-in kernels need only f64, and only for f64.
#[derive(Clone, Copy)]
pub(crate) struct NumberTypes {
    pub f16: bool,
    pub i64: bool,
    pub f64: Doubles,
}

/// How much of f64 a route gets right.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Doubles {
    None,
    /// All but the exponential, logarithmic and trigonometric functions.
    Arithmetic,
    Full,
}

/// The optional things that a shader uses, each with the first place that does.
#[derive(Default)]
pub(crate) struct Needs {
    pub loops: bool,
    f16: Option<Span>,
    i64: Option<Span>,
    f64: Option<Span>,
    huge_value: Option<Span>,
}

impl Needs {
    pub fn of(shader: &Shader) -> Self {
        let Shader { module, info, .. } = shader;
        let mut needs = Self::default();
        for (function, info) in ir::functions(module).zip(ir::infos(module, info)) {
            needs.loops |= ir::statements(&function.body)
                .iter()
                .any(|nested| matches!(nested.statement, Statement::Loop { .. }));
            needs.scan(module, function, info);
        }
        for (handle, ty) in module.types.iter() {
            needs.note(&ty.inner, module.types.get_span(handle));
        }
        needs
    }

    fn scan(&mut self, module: &Module, function: &Function, info: &naga::valid::FunctionInfo) {
        for (handle, _) in function.expressions.iter() {
            let (ty, span) =
                (info[handle].ty.inner_with(&module.types), function.expressions.get_span(handle));
            self.note(ty, span);
            if ty.try_size(module.to_ctx()).is_none_or(|bytes| u64::from(bytes) > MAX_PRIVATE_BYTES)
            {
                self.huge_value.get_or_insert(span);
            }
        }
    }

    fn note(&mut self, ty: &TypeInner, span: Span) {
        let first = match ty.scalar().filter(|scalar| !scalar.is_abstract()).map(Kind::of) {
            Some(Kind::F16) => &mut self.f16,
            Some(Kind::I64 | Kind::U64) => &mut self.i64,
            Some(Kind::F64) => &mut self.f64,
            _ => return,
        };
        *first = first.filter(Span::is_defined).or(Some(span));
    }

    pub fn has_f64(&self) -> bool {
        self.f64.is_some()
    }

    pub(super) fn check_values(&self, source: &Source) -> Result<()> {
        let message = format!(
            "this value is past the limit of {MAX_PRIVATE_BYTES} bytes; work on its elements"
        );
        self.huge_value.map_or(Ok(()), |span| Err(source.error_at(span, message)))
    }

    pub fn check(&self, shader: &Shader, offered: NumberTypes, device: &DeviceInfo) -> Result<()> {
        let lacks = |span: Span, what: &str| {
            Err(shader.source.error_at(
                span,
                format!("{device} {what}; use a 32-bit type, or run on `cpu`, `cuda` or `opencl`"),
            ))
        };
        match *self {
            Self { f16: Some(span), .. } if !offered.f16 => lacks(span, "has no f16"),
            Self { i64: Some(span), .. } if !offered.i64 => lacks(span, "has no 64-bit integers"),
            Self { f64: Some(span), .. } if offered.f64 == Doubles::None => {
                lacks(span, "has no f64")
            }
            _ => Ok(()),
        }
    }
}
