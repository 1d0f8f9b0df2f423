//! Subgroups: each 32 neighbouring lanes of a workgroup, of which the active ones take part.

use half::f16;
use naga::{CollectiveOperation, SubgroupOperation};

use super::{
    mask::Mask,
    registers::{Register, Registers},
};
use crate::{
    SubgroupSizes,
    backend::cpu::blocks::blocks,
    shader::{ir::Constant, scalar::Kind},
};

pub(super) const SIZE: usize = SubgroupSizes::WARP.max as usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Exchange {
    /// From the lane that its second operand names.
    Shuffle,
    First,
    Ballot,
    /// With the value that a scan starts from.
    Combine(SubgroupOperation, CollectiveOperation, Constant),
}

impl Exchange {
    /// Workgroups have so many `invocations`.
    pub fn run(
        self,
        registers: &Registers,
        to: Register,
        [from, sources]: [Register; 2],
        active: &Mask,
        invocations: usize,
    ) {
        registers.output(to);
        let get = |lane: usize| registers.get(from, lane);
        let set = |lane: usize, bits: u64| registers.set(to, lane, bits);
        let all = 0..registers.extent().iter().product::<u32>() as usize;
        for lanes in blocks(all, invocations).flat_map(|workgroup| blocks(workgroup, SIZE)) {
            let present = lanes.clone().filter(|&lane| active.has(lane));
            let shared = match self {
                Self::Shuffle => {
                    for lane in present {
                        let source = lanes.start
                            + (registers.get(sources, lane) as usize).min(lanes.len() - 1);
                        set(lane, if active.has(source) { get(source) } else { 0 });
                    }
                    continue;
                }
                Self::First => present.clone().next().map(get),
                Self::Ballot => {
                    Some(present.clone().map(|lane| get(lane) << (lane - lanes.start)).sum())
                }
                Self::Combine(op, CollectiveOperation::Reduce, Constant { kind, .. }) => {
                    present.clone().map(get).reduce(|a, b| combine(op, kind, a, b))
                }
                Self::Combine(op, scan, Constant { kind, bits }) => {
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
