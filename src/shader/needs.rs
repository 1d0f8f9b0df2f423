//! The optional things that a user's kernel needs, against those that a route offers.

use naga::{Function, Module, Span, Statement, TypeInner};

use super::{Scope, Shader, Source, extent::MAX_PRIVATE_BYTES, ir, scalar::Kind, uniformity};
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

/// Where a route can run subgroup calls.
#[derive(Clone, Copy)]
pub(crate) enum Subgroups {
    Nowhere,
    /// Where all the invocations of a scope arrive together.
    #[cfg_attr(not(opencl), allow(dead_code))]
    InUniformFlow(Scope),
    Anywhere,
}

/// The optional things that a shader uses, each with the first place that does.
#[derive(Default)]
pub(crate) struct Needs {
    pub loops: bool,
    pub float_atomics: bool,
    f16: Option<Span>,
    i64: Option<Span>,
    f64: Option<Span>,
    huge_value: Option<Span>,
    subgroups: Option<Span>,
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
            let call = ir::statements(&function.body)
                .into_iter()
                .find(|nested| ir::is_subgroup_call(nested.statement));
            let input = function.expressions.iter().find(|(_, expression)| {
                matches!(expression, naga::Expression::FunctionArgument(number) if ir::inputs(module, &function.arguments[*number as usize]).iter().any(ir::is_subgroup_input))
            });
            // The entry point comes last, and its lines are surely the user's.
            needs.subgroups = call
                .map(|call| call.span)
                .or(input.map(|(handle, _)| function.expressions.get_span(handle)))
                .or(needs.subgroups);
        }
        for (handle, ty) in module.types.iter() {
            needs.float_atomics |= ty.inner == TypeInner::Atomic(naga::Scalar::F32);
            needs.note(&ty.inner, module.types.get_span(handle));
        }
        needs
    }

    fn scan(&mut self, module: &Module, function: &Function, info: &naga::valid::FunctionInfo) {
        for (handle, _) in function.expressions.iter() {
            let ty = info[handle].ty.inner_with(&module.types);
            let span = function.expressions.get_span(handle);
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

    pub fn has_subgroups(&self) -> bool {
        self.subgroups.is_some()
    }

    pub fn has_f64(&self) -> bool {
        self.f64.is_some()
    }

    pub fn check_subgroups(
        &self,
        shader: &Shader,
        offered: Subgroups,
        device: &DeviceInfo,
    ) -> Result<()> {
        let (span, problem) = match offered {
            Subgroups::Anywhere => return Ok(()),
            Subgroups::Nowhere => (self.subgroups, "has no subgroups; use workgroup memory".into()),
            Subgroups::InUniformFlow(scope) => {
                let whole = if scope == Scope::Workgroup { "workgroup" } else { "subgroup" };
                let first = uniformity::divergent_subgroup_calls(&shader.module, scope)
                    .first()
                    .map(|call| call.span);
                (
                    first,
                    format!(
                        "runs a subgroup call only where the whole {whole} arrives, and the way here depends on an invocation's id or on writable memory; move it out of that branch"
                    ),
                )
            }
        };
        span.map_or(Ok(()), |span| {
            Err(shader
                .source
                .error_at(span, format!("{device} {problem}, or run on `cpu`, `cuda` or `vulkan`")))
        })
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
