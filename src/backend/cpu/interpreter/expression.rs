//! Turns expressions into instructions. A value of any type is the registers of its scalars.

use std::{collections::HashMap, sync::Arc};

use naga::{Expression, Handle, TypeInner};

use super::{
    compile::{Compiler, Frame},
    instruction::{Address, Instruction, Offset, Register, Space},
};
use crate::shader::{
    ir::{self, Leaf},
    scalar::{Op, Operation, Shape, Source},
};

#[derive(Clone)]
pub(super) enum Value {
    Scalars(Vec<Register>),
    Pointer(Pointer),
}

#[derive(Clone)]
pub(super) enum Pointer {
    /// The offset counts scalars.
    Variable {
        table: Arc<[Register]>,
        offset: Offset,
    },
    Memory(Address),
}

/// Which part of a composite is meant.
#[derive(Clone, Copy)]
enum Index {
    Fixed(u32),
    Varying(Register),
}

impl<'a> Compiler<'a> {
    pub fn type_of(&self, frame: &Frame<'a>, handle: Handle<Expression>) -> &'a TypeInner {
        frame.info[handle].ty.inner_with(&self.shader.module.types)
    }

    fn target_type(&self, frame: &Frame<'a>, handle: Handle<Expression>) -> TypeInner {
        ir::target_type(&self.shader.module, self.type_of(frame, handle))
    }

    fn leaves(&self, ty: &TypeInner) -> Vec<Leaf> {
        ir::leaves(&self.shader.module, ty)
    }

    /// A load of a variable is at first just the variable's own registers. It is copied only if it
    /// is still wanted after these expressions, when the variable may change.
    pub fn emit(&mut self, frame: &mut Frame<'a>, handles: &[Handle<Expression>]) {
        let mut uses_here: HashMap<_, usize> = HashMap::new();
        for operand in
            handles.iter().flat_map(|&handle| ir::operands(&frame.function.expressions[handle]))
        {
            *uses_here.entry(operand).or_default() += 1;
        }
        let first_fresh = self.top;
        for &handle in handles {
            frame.values.remove(&handle);
            let mut value = self.value(frame, handle);
            if let Value::Scalars(scalars) = &mut value
                && frame.info[handle].ref_count > uses_here.get(&handle).copied().unwrap_or(0)
            {
                for scalar in scalars
                    .iter_mut()
                    .filter(|scalar| !scalar.is_constant && scalar.start < first_fresh)
                {
                    *scalar = self.copy(*scalar);
                }
            }
            frame.values.insert(handle, value);
        }
    }

    pub fn scalars(&mut self, frame: &Frame<'a>, handle: Handle<Expression>) -> Vec<Register> {
        let Value::Scalars(scalars) = self.value(frame, handle) else {
            unreachable!("the validator expects a value here")
        };
        scalars
    }

    fn pointer(&mut self, frame: &Frame<'a>, handle: Handle<Expression>) -> Pointer {
        let Value::Pointer(pointer) = self.value(frame, handle) else {
            unreachable!("the validator expects a pointer here")
        };
        pointer
    }

    pub fn value(&mut self, frame: &Frame<'a>, handle: Handle<Expression>) -> Value {
        if let Some(value) = frame.values.get(&handle) {
            return value.clone();
        }
        let module = &self.shader.module;
        let expression = &frame.function.expressions[handle];
        Value::Scalars(match *expression {
            Expression::Literal(_) | Expression::Constant(_) | Expression::ZeroValue(_) => {
                ir::constant(module, &frame.function.expressions, handle)
                    .into_iter()
                    .map(|constant| self.constant(constant))
                    .collect()
            }
            Expression::FunctionArgument(index) => return frame.arguments[index as usize].clone(),
            Expression::GlobalVariable(global) => {
                return Value::Pointer(self.globals[global.index()].clone());
            }
            Expression::LocalVariable(local) => {
                return Value::Pointer(frame.locals[local.index()].clone());
            }
            Expression::AccessIndex { base, index } => {
                return self.access(frame, handle, base, Index::Fixed(index));
            }
            Expression::Access { base, index } => {
                let index = self.scalars(frame, index)[0];
                return self.access(frame, handle, base, Index::Varying(index));
            }
            Expression::Load { pointer } => self.load(frame, pointer),
            Expression::ArrayLength(pointer) => {
                let pointer = self.pointer(frame, pointer);
                vec![self.length(&pointer)]
            }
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
        })
    }

    fn operation(
        &mut self,
        frame: &Frame<'a>,
        operation: Operation,
        operands: &[Handle<Expression>],
    ) -> Vec<Register> {
        let shapes: Vec<_> = operands
            .iter()
            .filter_map(|&operand| Shape::of(self.type_of(frame, operand)))
            .collect();
        let operands: Vec<_> =
            operands.iter().map(|&operand| self.scalars(frame, operand)).collect();
        let recipe = operation.recipe(&shapes);
        let mut values: Vec<Register> = Vec::new();
        for line in &recipe.lines {
            values.push(match &line.source {
                Source::Operand { operand, scalar } => operands[*operand][*scalar],
                Source::Constant(constant) => self.constant(*constant),
                Source::Apply { op, on, arguments } => self.compute(
                    *op,
                    *on,
                    line.kind,
                    &arguments.iter().map(|&line| values[line]).collect::<Vec<_>>(),
                ),
            });
        }
        recipe.results.iter().map(|&line| values[line]).collect()
    }

    fn length(&self, array: &Pointer) -> Register {
        let Pointer::Memory(Address { space: Space::Slot(slot), .. }) = array else {
            unreachable!("runtime arrays are in buffers")
        };
        self.inputs.lengths[*slot]
    }

    fn access(
        &mut self,
        frame: &Frame<'a>,
        access: Handle<Expression>,
        base: Handle<Expression>,
        index: Index,
    ) -> Value {
        let module = &self.shader.module;
        let ty = self.target_type(frame, base);
        let whole = self.value(frame, base);
        let mut pointer = match &whole {
            Value::Pointer(pointer) => pointer.clone(),
            Value::Scalars(scalars) => {
                Pointer::Variable { table: scalars[..].into(), offset: Offset::default() }
            }
        };
        let in_bytes = matches!(pointer, Pointer::Memory(_));
        let (part, step) = match (&ty, ir::sequence(module, &ty), index) {
            (TypeInner::Struct { members, .. }, _, Index::Fixed(index)) => {
                let before = &members[..index as usize];
                let member = &members[index as usize];
                let scalars = || {
                    before
                        .iter()
                        .map(|member| self.leaves(&module.types[member.ty].inner).len() as u32)
                        .sum()
                };
                (
                    module.types[member.ty].inner.clone(),
                    Offset {
                        fixed: if in_bytes { member.offset } else { scalars() },
                        ..Offset::default()
                    },
                )
            }
            (_, Some(sequence), _) => {
                let stride = if in_bytes {
                    sequence.stride
                } else {
                    self.leaves(&sequence.element).len() as u32
                };
                // An index into a runtime array stops just past its end, where memory reads as zero.
                let last = match sequence.len {
                    Some(len) => self.word(len - 1),
                    None => self.length(&pointer),
                };
                let step = match index {
                    Index::Fixed(index) if sequence.len.is_some() => {
                        Offset { fixed: index * stride, ..Offset::default() }
                    }
                    Index::Varying(index) if sequence.len.is_some() => {
                        let is_safe =
                            ir::stays_in_range(module, frame.function, access, sequence.len);
                        let guard =
                            (!is_safe).then(|| self.compute_word(Op::LessEqual, index, last));
                        Offset { guard, ..self.scaled(index, last, stride) }
                    }
                    Index::Fixed(index) => {
                        let index = self.word(index);
                        self.scaled(index, last, stride)
                    }
                    Index::Varying(index) => self.scaled(index, last, stride),
                };
                (sequence.element, step)
            }
            _ => unreachable!("only composites have parts"),
        };
        let (Pointer::Variable { offset, .. } | Pointer::Memory(Address { offset, .. })) =
            &mut pointer;
        offset.fixed += step.fixed;
        offset.varying = self.combined(Op::Add, offset.varying, step.varying);
        offset.guard = self.combined(Op::And, offset.guard, step.guard);
        match whole {
            Value::Pointer(_) => Value::Pointer(pointer),
            Value::Scalars(_) => Value::Scalars(self.read(&pointer, &part)),
        }
    }

    fn combined(&mut self, op: Op, a: Option<Register>, b: Option<Register>) -> Option<Register> {
        a.zip(b).map(|(a, b)| self.compute_word(op, a, b)).or(a).or(b)
    }

    /// `min(index, last) * stride`
    fn scaled(&mut self, index: Register, last: Register, stride: u32) -> Offset {
        let bounded = self.compute_word(Op::Min, index, last);
        let stride = self.word(stride);
        Offset { varying: Some(self.compute_word(Op::Mul, bounded, stride)), ..Offset::default() }
    }

    pub fn load(&mut self, frame: &Frame<'a>, pointer: Handle<Expression>) -> Vec<Register> {
        let ty = self.target_type(frame, pointer);
        let pointer = self.pointer(frame, pointer);
        self.read(&pointer, &ty)
    }

    fn read(&mut self, pointer: &Pointer, ty: &TypeInner) -> Vec<Register> {
        let each =
            self.leaves(ty).into_iter().enumerate().map(|(number, Leaf { kind, offset })| {
                let value = match pointer {
                    Pointer::Variable { table, offset: Offset { fixed, varying: None, .. } } => {
                        table[*fixed as usize + number]
                    }
                    Pointer::Variable {
                        table,
                        offset: Offset { fixed, varying: Some(index), .. },
                    } => {
                        let to = self.register(kind);
                        self.push(Instruction::Pick {
                            to,
                            table: table.clone(),
                            first: *fixed as usize + number,
                            index: *index,
                        });
                        to
                    }
                    Pointer::Memory(address) => {
                        let to = self.register(kind);
                        self.push(Instruction::Load { to, address: address.plus(offset), kind });
                        to
                    }
                };
                self.or_zero(pointer.guard(), value, kind)
            });
        each.collect()
    }

    pub fn store(
        &mut self,
        frame: &Frame<'a>,
        pointer: Handle<Expression>,
        value: Handle<Expression>,
    ) {
        let leaves = self.leaves(&self.target_type(frame, pointer));
        let pointer = self.pointer(frame, pointer);
        let values = self.scalars(frame, value);
        self.guarded(pointer.guard(), |compiler| compiler.write(&pointer, values, leaves));
    }

    fn write(&mut self, pointer: &Pointer, values: Vec<Register>, leaves: Vec<Leaf>) {
        for (number, (from, Leaf { kind, offset })) in values.into_iter().zip(leaves).enumerate() {
            self.push(match pointer {
                Pointer::Variable { table, offset: Offset { fixed, varying: None, .. } } => {
                    Instruction::Assign { to: table[*fixed as usize + number], from }
                }
                Pointer::Variable { table, offset: Offset { fixed, varying: Some(index), .. } } => {
                    Instruction::Put {
                        from,
                        table: table.clone(),
                        first: *fixed as usize + number,
                        index: *index,
                    }
                }
                Pointer::Memory(address) => {
                    Instruction::Store { from, address: address.plus(offset), kind }
                }
            });
        }
    }
}

impl Pointer {
    fn guard(&self) -> Option<Register> {
        let (Self::Variable { offset, .. } | Self::Memory(Address { offset, .. })) = self;
        offset.guard
    }
}

impl Address {
    fn plus(self, bytes: u32) -> Self {
        Self { offset: Offset { fixed: self.offset.fixed + bytes, ..self.offset }, ..self }
    }
}
