//! What a kernel shows to the checker. Without one, none of this adds anything.

use naga::{Expression, Handle, RelationalFunction, Span, Statement, TypeInner};

use super::{
    Frame, Lowerer, Operand,
    places::{Pointer, Space},
};
use crate::{
    backend::cpu::interpreter::{
        check::{Access, Event, Site},
        code::{Action, Value},
    },
    shader::{
        SlotKind, ir,
        scalar::{Kind, Op, Operation, Shape},
    },
};

#[derive(Clone)]
pub(super) struct IndexUse<'a> {
    span: Span,
    /// Of what it is an index into.
    name: &'a str,
    kind: Kind,
    operands: [Value; 2],
}

impl<'a> Lowerer<'a> {
    pub(super) fn watch(
        &mut self,
        span: Span,
        variable: &str,
        operands: &[Value],
        event: impl FnOnce() -> Event,
    ) {
        if self.shader.check().is_some() {
            self.push(Action::Observe(self.sites.len()), operands, &[]);
            self.sites.push(Site { span, variable: variable.into(), event: event() });
        }
    }

    /// The operands are the index and the length.
    pub(super) fn index_use(
        &self,
        frame: &Frame<'a>,
        access: Handle<Expression>,
        whole: &Operand<'a>,
        kind: Kind,
        operands: [Value; 2],
    ) -> Option<IndexUse<'a>> {
        _ = self.shader.check()?;
        let span = frame.function.expressions.get_span(access);
        // naga forgets the names of some constants.
        let written = span.to_range().and_then(|range| self.shader.source.text.get(range));
        let name = match whole {
            Operand::Pointer(pointer) => pointer.name,
            Operand::Scalars(_) => {
                written.and_then(|text| text.split('[').next()).unwrap_or_default()
            }
        };
        Some(IndexUse { span, name, kind, operands })
    }

    pub(super) fn watch_indices(&mut self, indices: &[IndexUse<'a>]) {
        for used in indices {
            self.watch(used.span, used.name, &used.operands, || Event::Index(used.kind));
        }
    }

    /// Atomics cannot race, and nor can what is never written.
    pub(super) fn watch_access(
        &mut self,
        pointer: &Pointer<'a>,
        ty: &TypeInner,
        is_write: bool,
        span: Span,
    ) {
        self.watch_indices(&pointer.indices);
        let Space::Memory(memory) = pointer.space else { return };
        let slot = self.shader.slots.get(memory);
        if self.shader.check().is_none()
            || matches!(ty, TypeInner::Atomic(_))
            || slot.is_some_and(|slot| slot.kind != SlotKind::Write)
        {
            return;
        }
        let places = self.leaves(ty).into_iter().map(|leaf| pointer.place(leaf)).collect();
        let access = Access { places, is_write, is_workgroup_memory: slot.is_none() };
        let offset = self.offset(pointer);
        self.watch(span, pointer.name, &[offset], || Event::Access(access));
    }

    /// `rest` has the statements from the one that computes the expression.
    pub(super) fn watch_for_nan(
        &mut self,
        frame: &Frame<'a>,
        handle: Handle<Expression>,
        rest: &[Statement],
    ) {
        let expression = &frame.function.expressions[handle];
        if !self.shader.check().is_some_and(|options| options.finds_nans)
            || matches!(
                Operation::of(&self.shader.module, expression),
                None | Some(Operation::Bitcast(_))
            )
            || !self.has_floats(frame, handle)
        {
            return;
        }
        let operands =
            [self.any_nan(frame, &[handle]), self.any_nan(frame, &ir::operands(expression))];
        let name = self.assigned_name(frame, handle, rest);
        self.watch(frame.function.expressions.get_span(handle), name, &operands, || Event::Nan);
    }

    fn has_floats(&self, frame: &Frame<'a>, handle: Handle<Expression>) -> bool {
        Shape::of(self.type_of(frame, handle)).is_some_and(|shape| shape.kind.is_float())
    }

    fn any_nan(&mut self, frame: &Frame<'a>, handles: &[Handle<Expression>]) -> Value {
        let mut any = self.word(0);
        for &handle in handles {
            if self.has_floats(frame, handle) {
                for is_nan in self.operation(
                    frame,
                    Operation::Relational(RelationalFunction::IsNan),
                    &[handle],
                ) {
                    any = self.compute_word(Op::Or, any, is_nan);
                }
            }
        }
        any
    }

    pub(super) fn print(
        &mut self,
        frame: &Frame<'a>,
        format: &str,
        arguments: &[Handle<Expression>],
        span: Span,
    ) {
        let values: Vec<_> =
            arguments.iter().map(|&argument| self.scalars(frame, argument)[0]).collect();
        let kinds = arguments
            .iter()
            .map(|&argument| self.leaves(self.type_of(frame, argument))[0].kind)
            .collect();
        self.watch(span, "", &values, || Event::Print { format: format.into(), kinds });
    }

    /// Of the variable that a pointer leads into.
    fn root_name(&self, frame: &Frame<'a>, pointer: Handle<Expression>) -> &'a str {
        let function = frame.function;
        let name = match function.expressions[pointer] {
            Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => {
                return self.root_name(frame, base);
            }
            Expression::GlobalVariable(global) => &self.shader.module.global_variables[global].name,
            Expression::LocalVariable(local) => &function.local_variables[local].name,
            Expression::FunctionArgument(index) => &function.arguments[index as usize].name,
            _ => &None,
        };
        name.as_deref().unwrap_or_default()
    }

    /// Of the `let` or the variable that an expression is computed for. It may be empty.
    fn assigned_name(
        &self,
        frame: &Frame<'a>,
        handle: Handle<Expression>,
        rest: &[Statement],
    ) -> &'a str {
        for statement in rest {
            match statement {
                Statement::Emit(handles) => {
                    let mut later = handles.clone().filter(|&other| other >= handle);
                    if let Some(name) =
                        later.find_map(|other| frame.function.named_expressions.get(&other))
                    {
                        return name;
                    }
                }
                Statement::Store { pointer, .. } => return self.root_name(frame, *pointer),
                _ => break,
            }
        }
        ""
    }
}
