//! Subgroups: each 32 neighbouring lanes of a workgroup, of which the active ones take part.

use std::ops::Range;

use half::f16;
use naga::{BuiltIn, CollectiveOperation, GatherMode, Statement, SubgroupOperation};

use super::{
    compile::{Compiler, Frame},
    expression::Value,
    instruction::{Instruction, Register},
};
use crate::{
    SubgroupSizes,
    shader::{
        ir::{self, Constant},
        scalar::{Kind, Op},
    },
};

const SIZE: usize = SubgroupSizes::WARP.max as usize;

#[derive(Clone, Copy)]
pub(super) struct SubgroupCall {
    pub to: Register,
    pub from: Register,
    exchange: Exchange,
}

#[derive(Clone, Copy)]
enum Exchange {
    /// From the lane that a register names.
    Shuffle(Register),
    First,
    Ballot,
    /// With the value that a scan starts from.
    Combine(SubgroupOperation, CollectiveOperation, Constant),
}

impl<'a> Compiler<'a> {
    pub fn subgroup_input(&mut self, input: BuiltIn) -> Register {
        let index = self.inputs.local_index;
        let size = self.word(SIZE as u32);
        match input {
            BuiltIn::SubgroupInvocationId => self.compute_word(Op::Rem, index, size),
            BuiltIn::SubgroupId => self.compute_word(Op::Div, index, size),
            BuiltIn::NumSubgroups => self.word(self.shader.invocations().div_ceil(SIZE as u32)),
            _ => size,
        }
    }

    pub fn subgroup_call(&mut self, frame: &mut Frame<'a>, statement: &Statement) {
        let (argument, result, exchange) = match *statement {
            Statement::SubgroupBallot { result, predicate } => {
                let from =
                    predicate.map_or(self.word(1), |predicate| self.scalars(frame, predicate)[0]);
                let first = self.exchange(from, Kind::U32, Exchange::Ballot);
                let zero = self.word(0);
                frame.values.insert(result, Value::Scalars(vec![first, zero, zero, zero]));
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
                (argument, result, Exchange::Shuffle(self.source_lane(frame, mode)))
            }
            _ => unreachable!("other statements were refused"),
        };
        let leaves = ir::leaves(&self.shader.module, self.type_of(frame, argument));
        let scalars = self
            .scalars(frame, argument)
            .into_iter()
            .zip(leaves)
            .map(|(from, leaf)| self.exchange(from, leaf.kind, exchange));
        frame.values.insert(result, Value::Scalars(scalars.collect()));
    }

    fn source_lane(&mut self, frame: &Frame<'a>, mut mode: GatherMode) -> Register {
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

    fn exchange(&mut self, from: Register, kind: Kind, exchange: Exchange) -> Register {
        let to = self.register(kind);
        self.push(Instruction::Subgroup(SubgroupCall { to, from, exchange }));
        to
    }
}

impl SubgroupCall {
    /// `read` gives a register's words, and workgroups have so many `invocations`.
    pub fn run<'a>(
        self,
        out: &mut [u32],
        read: impl Fn(Register) -> &'a [u32],
        active: &[u32],
        invocations: usize,
    ) {
        let values = read(self.from);
        let get = |lane: usize| {
            if self.from.is_wide {
                u64::from(values[2 * lane]) | u64::from(values[2 * lane + 1]) << 32
            } else {
                values[lane].into()
            }
        };
        let mut set = |lane: usize, bits: u64| match self.to.is_wide {
            true => out[2 * lane..][..2].copy_from_slice(&[bits as u32, (bits >> 32) as u32]),
            false => out[lane] = bits as u32,
        };
        for lanes in subgroups(active.len(), invocations) {
            let present = lanes.clone().filter(|&lane| active[lane] != 0);
            let shared = match self.exchange {
                Exchange::Shuffle(sources) => {
                    present.for_each(|lane| {
                        set(
                            lane,
                            get(lanes.start + (read(sources)[lane] as usize).min(lanes.len() - 1)),
                        )
                    });
                    continue;
                }
                Exchange::First => present.clone().next().map(get),
                Exchange::Ballot => {
                    Some(present.clone().map(|lane| get(lane) << (lane - lanes.start)).sum())
                }
                Exchange::Combine(op, CollectiveOperation::Reduce, Constant { kind, .. }) => {
                    present.clone().map(get).reduce(|a, b| combine(op, kind, a, b))
                }
                Exchange::Combine(op, scan, Constant { kind, bits }) => {
                    present.fold(bits, |before, lane| {
                        let after = combine(op, kind, before, get(lane));
                        set(
                            lane,
                            if scan == CollectiveOperation::InclusiveScan { after } else { before },
                        );
                        after
                    });
                    continue;
                }
            };
            present.for_each(|lane| set(lane, shared.unwrap_or(0)));
        }
    }
}

fn subgroups(lanes: usize, invocations: usize) -> impl Iterator<Item = Range<usize>> {
    use crate::backend::cpu::blocks::blocks;
    blocks(0..lanes, invocations).flat_map(|workgroup| blocks(workgroup, SIZE))
}

/// Of two values' bits.
fn combine(op: SubgroupOperation, kind: Kind, a: u64, b: u64) -> u64 {
    use SubgroupOperation::*;
    // One operation in f64, rounded, is the same as in a narrower float.
    let of_floats = |a: f64, b: f64| match op {
        Add => a + b,
        Mul => a * b,
        Min => a.min(b),
        _ => a.max(b),
    };
    // Flipping the sign bit gives signed numbers the order of unsigned ones.
    let flip = u64::from(kind.is_signed()) << (8 * kind.bytes() - 1);
    match (kind, op) {
        (Kind::F16, _) => f16::from_f64(of_floats(
            f16::from_bits(a as u16).into(),
            f16::from_bits(b as u16).into(),
        ))
        .to_bits()
        .into(),
        (Kind::F32, _) => {
            (of_floats(f32::from_bits(a as u32).into(), f32::from_bits(b as u32).into()) as f32)
                .to_bits()
                .into()
        }
        (Kind::F64, _) => of_floats(f64::from_bits(a), f64::from_bits(b)).to_bits(),
        (_, Add) => a.wrapping_add(b),
        (_, Mul) => a.wrapping_mul(b),
        (_, Min) => (a ^ flip).min(b ^ flip) ^ flip,
        (_, Max) => (a ^ flip).max(b ^ flip) ^ flip,
        (_, All | And) => a & b,
        (_, Any | Or) => a | b,
        (_, Xor) => a ^ b,
    }
}
