//! Subgroups' built-in values and functions.

use naga::{BuiltIn, GatherMode, Statement, SubgroupOperation};

use super::{Frame, Lowerer, Operand};
use crate::{
    backend::cpu::interpreter::{
        code::{Action, Input, Value},
        subgroups::{Exchange, SIZE},
    },
    shader::{
        ir::{self, Constant},
        scalar::{Kind, Op},
    },
};

impl<'a> Lowerer<'a> {
    pub(super) fn subgroup_input(&mut self, input: BuiltIn) -> Value {
        let index = Input::LocalIndex.value();
        let size = self.word(SIZE as u32);
        match input {
            BuiltIn::SubgroupInvocationId => self.compute_word(Op::Rem, index, size),
            BuiltIn::SubgroupId => self.compute_word(Op::Div, index, size),
            BuiltIn::NumSubgroups => self.word(self.shader.invocations().div_ceil(SIZE as u32)),
            _ => size,
        }
    }

    pub(super) fn subgroup_call(&mut self, frame: &mut Frame<'a>, statement: &Statement) {
        let mut source = None;
        let (argument, result, exchange) = match *statement {
            Statement::SubgroupBallot { result, predicate } => {
                let from =
                    predicate.map_or(self.word(1), |predicate| self.scalars(frame, predicate)[0]);
                let first = self.define(Action::Subgroup(Exchange::Ballot), &[from], Kind::U32);
                let zero = self.word(0);
                frame.values.insert(result, Operand::Scalars([first, zero, zero, zero].into()));
                return;
            }
            Statement::SubgroupCollectiveOperation { op, collective_op, argument, result } => {
                let scalar = self
                    .type_of(frame, argument)
                    .scalar()
                    .expect("subgroups exchange scalars and vectors");
                let identity = naga::Literal::new(u8::from(op == SubgroupOperation::Mul), scalar)
                    .expect("every scalar has 0 and 1");
                (argument, result, Exchange::Combine(op, collective_op, Constant::of(identity)))
            }
            Statement::SubgroupGather { mode: GatherMode::BroadcastFirst, argument, result } => {
                (argument, result, Exchange::First)
            }
            Statement::SubgroupGather { mode, argument, result } => {
                source = Some(self.source_lane(frame, mode));
                (argument, result, Exchange::Shuffle)
            }
            _ => unreachable!("other statements were refused"),
        };
        let leaves = ir::leaves(&self.shader.module, self.type_of(frame, argument));
        let scalars = self.scalars(frame, argument).into_iter().zip(leaves).map(|(from, leaf)| {
            self.define(
                Action::Subgroup(exchange),
                &[&[from], source.as_slice()].concat(),
                leaf.kind,
            )
        });
        frame.values.insert(result, Operand::Scalars(scalars.collect()));
    }

    fn source_lane(&mut self, frame: &Frame<'a>, mut mode: GatherMode) -> Value {
        let lane = self.subgroup_input(BuiltIn::SubgroupInvocationId);
        let index =
            ir::gather_index(&mut mode).map_or(lane, |index| self.scalars(frame, *index)[0]);
        match mode {
            GatherMode::ShuffleDown(_) => self.compute_word(Op::Add, lane, index),
            GatherMode::ShuffleUp(_) => self.compute_word(Op::Sub, lane, index),
            GatherMode::ShuffleXor(_) => self.compute_word(Op::Xor, lane, index),
            GatherMode::QuadSwap(direction) => {
                let flipped = self.word(direction as u32 + 1);
                self.compute_word(Op::Xor, lane, flipped)
            }
            GatherMode::QuadBroadcast(_) => {
                let quads = self.word(!3);
                let first = self.compute_word(Op::And, lane, quads);
                self.compute_word(Op::Add, first, index)
            }
            _ => index,
        }
    }
}
