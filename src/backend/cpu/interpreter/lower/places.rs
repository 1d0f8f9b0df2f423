//! Pointers, the parts of composites, and reads and writes.

use std::ops::Range;

use naga::{Expression, Handle, Span, TypeInner};

use super::{Frame, Lowerer, Operand, watch::IndexUse};
use crate::{
    backend::cpu::interpreter::{
        code::{Action, Input, Place, Value},
        formula::Formula,
    },
    shader::{
        ir::{self, Leaf},
        scalar::{Kind, Op},
    },
};

/// Its offsets count bytes in memory, and scalars in a variable.
#[derive(Clone)]
pub(super) struct Pointer<'a> {
    /// Of the variable that it points into.
    pub name: &'a str,
    pub space: Space,
    pub fixed: u32,
    pub offset: Option<Value>,
    /// For the checker. One that is out of range does no harm until the pointer is followed.
    pub indices: Vec<IndexUse<'a>>,
}

#[derive(Clone)]
pub(super) enum Space {
    /// As [`Place::memory`].
    Memory(usize),
    Variable(Range<u32>),
}

/// Which part of a composite is meant.
#[derive(Clone, Copy)]
pub(super) enum Index {
    Fixed(u32),
    Computed(Handle<Expression>),
}

impl<'a> Pointer<'a> {
    pub fn new(name: &'a str, space: Space, fixed: u32) -> Self {
        Self { name, space, fixed, offset: None, indices: Vec::new() }
    }

    fn memory(&self) -> usize {
        let Space::Memory(memory) = self.space else {
            unreachable!("the validator expects memory here")
        };
        memory
    }

    pub fn runtime_length(&self) -> Value {
        Input::Length(self.memory()).value()
    }

    /// Of a wide scalar, that of its low word.
    pub fn place(&self, leaf: Leaf) -> Place {
        Place {
            memory: self.memory(),
            fixed: self.fixed + leaf.offset,
            bytes: leaf.kind.bytes().min(4),
        }
    }
}

fn high_word(low: Place) -> Place {
    Place { fixed: low.fixed + 4, ..low }
}

impl<'a> Lowerer<'a> {
    fn target_type(&self, frame: &Frame<'a>, handle: Handle<Expression>) -> TypeInner {
        ir::target_type(&self.shader.module, self.type_of(frame, handle))
    }

    pub(super) fn offset(&mut self, pointer: &Pointer<'a>) -> Value {
        pointer.offset.unwrap_or_else(|| self.word(0))
    }

    pub(super) fn access(
        &mut self,
        frame: &Frame<'a>,
        access: Handle<Expression>,
        base: Handle<Expression>,
        index: Index,
    ) -> Operand<'a> {
        let module = &self.shader.module;
        let ty = self.target_type(frame, base);
        let whole = self.operand(frame, base);
        let in_bytes = matches!(whole, Operand::Pointer(Pointer { space: Space::Memory(_), .. }));
        let part = self.target_type(frame, access);
        let scalars_in = |ty: &TypeInner| ir::leaf_count(module, ty);
        let fixed_part = |fixed: u32| match whole.clone() {
            Operand::Pointer(pointer) => {
                Operand::Pointer(Pointer { fixed: pointer.fixed + fixed, ..pointer })
            }
            Operand::Scalars(all) => {
                Operand::Scalars(all[fixed as usize..][..scalars_in(&part) as usize].into())
            }
        };
        if let (TypeInner::Struct { members, .. }, Index::Fixed(index)) = (&ty, index) {
            let before = members[..index as usize]
                .iter()
                .map(|member| scalars_in(&module.types[member.ty].inner));
            return fixed_part(if in_bytes {
                members[index as usize].offset
            } else {
                before.sum()
            });
        }
        let sequence = ir::sequence(module, &ty).expect("only composites have parts");
        let stride = if in_bytes { sequence.stride } else { scalars_in(&part) };
        let (index, kind) = match index {
            Index::Fixed(index) if sequence.len.is_some() => return fixed_part(index * stride),
            Index::Fixed(index) => (self.word(index), Kind::U32),
            Index::Computed(index) => {
                (self.scalars(frame, index)[0], self.leaves(self.type_of(frame, index))[0].kind)
            }
        };
        let position = self.position(index);
        let len = match (sequence.len, &whole) {
            (None, Operand::Pointer(array)) => array.runtime_length(),
            (len, _) => self.word(len.unwrap_or(0)),
        };
        let used = self.index_use(frame, access, &whole, kind, [index, len]);
        match whole {
            Operand::Pointer(mut pointer) => {
                pointer.indices.extend(used);
                Operand::Pointer(self.element(pointer, position, len, stride))
            }
            Operand::Scalars(all) => {
                self.watch_indices(used.as_slice());
                Operand::Scalars(self.pick(&all, position, &self.leaves(&part)).into())
            }
        }
    }

    /// An index as a word. A wide one that does not fit stays out of range.
    fn position(&mut self, index: Value) -> Value {
        if !self.code.values[index].is_wide {
            return index;
        }
        let most = self.code.values.of_bits(u32::MAX.into(), true);
        let bounded = self.compute(Op::Min, Kind::U64, Kind::U64, &[index, most]);
        self.compute(Op::Convert(Kind::U32), Kind::U64, Kind::U32, &[bounded])
    }

    fn element(
        &mut self,
        array: Pointer<'a>,
        index: Value,
        len: Value,
        stride: u32,
    ) -> Pointer<'a> {
        if let Space::Variable(scalars) = &array.space
            && !self.code.variables[scalars.start as usize].is_kept
        {
            scalars.clone().for_each(|scalar| self.code.variables[scalar as usize].is_kept = true);
        }
        let stride = self.word(stride);
        let mut offset =
            self.define(Action::Compute(Formula::Offset), &[index, len, stride], Kind::U32);
        if let Some(outer) = array.offset {
            offset = self.define(Action::Compute(Formula::Sum), &[outer, offset], Kind::U32);
        }
        Pointer { offset: Some(offset), ..array }
    }

    /// An element of a sequence that is a value.
    fn pick(&mut self, all: &[Value], index: Value, element: &[Leaf]) -> Vec<Value> {
        let pick = |(first, leaf): (usize, &Leaf)| {
            let choices = all[first..].iter().step_by(element.len()).copied();
            self.define(
                Action::Pick,
                &Vec::from_iter([index].into_iter().chain(choices)),
                leaf.kind,
            )
        };
        element.iter().enumerate().map(pick).collect()
    }

    pub(super) fn load(
        &mut self,
        frame: &Frame<'a>,
        pointer: Handle<Expression>,
        span: Span,
    ) -> Vec<Value> {
        let ty = self.target_type(frame, pointer);
        let pointer = self.pointer(frame, pointer);
        self.watch_access(&pointer, &ty, false, span);
        self.read(&pointer, &self.leaves(&ty))
    }

    pub(super) fn store(
        &mut self,
        frame: &Frame<'a>,
        pointer: Handle<Expression>,
        value: Handle<Expression>,
        span: Span,
    ) {
        let ty = self.target_type(frame, pointer);
        let pointer = self.pointer(frame, pointer);
        let values = self.scalars(frame, value);
        self.watch_access(&pointer, &ty, true, span);
        self.write(&pointer, &self.leaves(&ty), &values);
    }

    pub(super) fn read(&mut self, pointer: &Pointer<'a>, leaves: &[Leaf]) -> Vec<Value> {
        let read = |(scalar, &leaf): (u32, &Leaf)| {
            if let Space::Variable(_) = pointer.space {
                return self.define(Action::Get(scalar), pointer.offset.as_slice(), leaf.kind);
            }
            let offset = self.offset(pointer);
            let low = self.define(Action::Load(pointer.place(leaf)), &[offset], Kind::U32);
            if leaf.kind.bytes() < 8 {
                return low;
            }
            let high =
                self.define(Action::Load(high_word(pointer.place(leaf))), &[offset], Kind::U32);
            self.define(Action::Compute(Formula::Pair), &[low, high], leaf.kind)
        };
        (pointer.fixed..).zip(leaves).map(read).collect()
    }

    pub(super) fn write(&mut self, pointer: &Pointer<'a>, leaves: &[Leaf], values: &[Value]) {
        for (scalar, (&leaf, &value)) in (pointer.fixed..).zip(leaves.iter().zip(values)) {
            if let Space::Variable(_) = pointer.space {
                self.push(
                    Action::Set(scalar),
                    &[&[value], pointer.offset.as_slice()].concat(),
                    &[],
                );
                continue;
            }
            let offset = self.offset(pointer);
            let place = pointer.place(leaf);
            if leaf.kind.bytes() < 8 {
                self.push(Action::Store(place), &[offset, value], &[]);
                continue;
            }
            let shift = self.word(32);
            let high = self.compute(Op::Shr, Kind::U64, Kind::U64, &[value, shift]);
            for (place, bits) in [(place, value), (high_word(place), high)] {
                let word = self.compute(Op::Convert(Kind::U32), Kind::U64, Kind::U32, &[bits]);
                self.push(Action::Store(place), &[offset, word], &[]);
            }
        }
    }
}
