//! Expressions.

use naga::{Expression, Handle, TypeInner};

use super::{
    Frame, Lowerer, Operand,
    places::{Index, Pointer},
};
use crate::{
    backend::cpu::interpreter::code::Value,
    shader::{
        ir,
        scalar::{Operation, Shape, Source},
    },
};

impl<'a> Lowerer<'a> {
    pub(super) fn type_of(&self, frame: &Frame<'a>, handle: Handle<Expression>) -> &'a TypeInner {
        frame.info[handle].ty.inner_with(&self.shader.module.types)
    }

    pub(super) fn scalars(&mut self, frame: &Frame<'a>, handle: Handle<Expression>) -> Vec<Value> {
        let Operand::Scalars(scalars) = self.operand(frame, handle) else {
            unreachable!("the validator expects a value here")
        };
        scalars.to_vec()
    }

    pub(super) fn pointer(&mut self, frame: &Frame<'a>, handle: Handle<Expression>) -> Pointer<'a> {
        let Operand::Pointer(pointer) = self.operand(frame, handle) else {
            unreachable!("the validator expects a pointer here")
        };
        pointer
    }

    pub(super) fn operand(&mut self, frame: &Frame<'a>, handle: Handle<Expression>) -> Operand<'a> {
        if let Some(value) = frame.values.get(&handle) {
            return value.clone();
        }
        let module = &self.shader.module;
        let expressions = &frame.function.expressions;
        let expression = &expressions[handle];
        let scalars = match *expression {
            Expression::Literal(_) | Expression::Constant(_) | Expression::ZeroValue(_) => {
                let constants = ir::constant(module, expressions, handle).into_iter();
                constants.map(|constant| self.code.values.constant(constant)).collect()
            }
            Expression::FunctionArgument(index) => return frame.arguments[index as usize].clone(),
            Expression::GlobalVariable(global) => {
                return Operand::Pointer(self.globals[global.index()].clone());
            }
            Expression::LocalVariable(local) => {
                return Operand::Pointer(frame.storage.locals[local.index()].clone());
            }
            Expression::AccessIndex { base, index } => {
                return self.access(frame, handle, base, Index::Fixed(index));
            }
            Expression::Access { base, index } => {
                return self.access(frame, handle, base, Index::Computed(index));
            }
            Expression::Load { pointer } => self.load(frame, pointer, expressions.get_span(handle)),
            Expression::ArrayLength(pointer) => vec![self.pointer(frame, pointer).runtime_length()],
            Expression::Compose { ref components, .. } => {
                components.iter().flat_map(|&part| self.scalars(frame, part)).collect()
            }
            Expression::Splat { size, value } => self.scalars(frame, value).repeat(size as usize),
            Expression::Swizzle { size, vector, pattern } => {
                let lanes = self.scalars(frame, vector);
                pattern[..size as usize].iter().map(|&lane| lanes[lane as usize]).collect()
            }
            _ => self.operation(
                frame,
                Operation::of(module, expression).expect("other expressions were refused"),
                &ir::operands(expression),
            ),
        };
        Operand::Scalars(scalars.into())
    }

    pub(super) fn operation(
        &mut self,
        frame: &Frame<'a>,
        operation: Operation,
        operands: &[Handle<Expression>],
    ) -> Vec<Value> {
        let shapes: Vec<_> = operands
            .iter()
            .filter_map(|&operand| Shape::of(self.type_of(frame, operand)))
            .collect();
        let operands: Vec<_> =
            operands.iter().map(|&operand| self.scalars(frame, operand)).collect();
        let recipe = operation.recipe(&shapes);
        let mut values: Vec<Value> = Vec::new();
        for line in &recipe.lines {
            values.push(match &line.source {
                Source::Operand { operand, scalar } => operands[*operand][*scalar],
                Source::Constant(constant) => self.code.values.constant(*constant),
                Source::Apply { op, on, arguments } => {
                    let arguments: Vec<_> = arguments.iter().map(|&line| values[line]).collect();
                    self.compute(*op, *on, line.kind, &arguments)
                }
            });
        }
        recipe.results.iter().map(|&line| values[line]).collect()
    }
}
