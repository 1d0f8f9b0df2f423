//! Integers that rise evenly across the lanes, as ids and most indices do. Work on them is done once, and not in each lane.

use super::formula::{Formula, NOWHERE};
use crate::shader::scalar::{Kind, Op};

/// The lanes of a batch form a box of these sizes, of which the first is innermost.
pub(super) type Extent = [u32; 3];

/// `first + steps · position`, wrapping.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Affine {
    pub first: u32,
    pub steps: [u32; 3],
}

#[derive(Clone, Copy)]
struct Bounds {
    least: i64,
    greatest: i64,
}

impl Affine {
    #[inline(always)]
    pub fn uniform(value: u32) -> Self {
        Self { first: value, steps: [0; 3] }
    }

    #[inline(always)]
    pub fn as_uniform(self) -> Option<u32> {
        (self.steps[0] | self.steps[1] | self.steps[2] == 0).then_some(self.first)
    }

    #[inline(always)]
    fn zip(self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        let step = |axis: usize| combine(self.steps[axis], other.steps[axis]);
        Self { first: combine(self.first, other.first), steps: [step(0), step(1), step(2)] }
    }

    #[inline(always)]
    fn times(self, factor: u32) -> Self {
        self.zip(self, |own, _| own.wrapping_mul(factor))
    }

    /// `None` if it wraps.
    #[inline(always)]
    fn bounds(self, extent: Extent, is_signed: bool) -> Option<Bounds> {
        let lowest = if is_signed { i32::MIN.into() } else { 0 };
        let first = if is_signed { i64::from(self.first as i32) } else { self.first.into() };
        let mut bounds = Bounds { least: first, greatest: first };
        if self.as_uniform().is_some() {
            return Some(bounds);
        }
        for (step, size) in self.steps.into_iter().zip(extent) {
            let reach = i64::from(step as i32) * i64::from(size - 1);
            bounds.least += reach.min(0);
            bounds.greatest += reach.max(0);
        }
        (bounds.least >= lowest && bounds.greatest < lowest + (1 << 32)).then_some(bounds)
    }
}

/// `None` unless the result is affine too.
#[inline(always)]
pub(super) fn apply(formula: Formula, [a, b, c]: [Affine; 3], extent: Extent) -> Option<Affine> {
    match formula {
        Formula::Plain(op, on) => binary(op, on, a, b, extent),
        // Every outer operation on integers is commutative, so the order does not matter.
        Formula::Fused(fusion) => {
            let inner = binary(fusion.inner, fusion.on, a, b, extent)?;
            binary(fusion.outer, fusion.on, inner, c, extent)
        }
        Formula::Offset => {
            (a.bounds(extent, false)?.greatest < b.first.into()).then(|| a.times(c.first))
        }
        Formula::Sum if [a, b].contains(&Affine::uniform(NOWHERE)) => {
            Some(Affine::uniform(NOWHERE))
        }
        Formula::Sum => Some(a.zip(b, u32::wrapping_add)),
        Formula::Pair => None,
    }
}

#[inline(always)]
fn binary(op: Op, on: Kind, a: Affine, b: Affine, extent: Extent) -> Option<Affine> {
    match op {
        _ if !matches!(on, Kind::U32 | Kind::I32) => return None,
        Op::Add => return Some(a.zip(b, u32::wrapping_add)),
        Op::Sub => return Some(a.zip(b, u32::wrapping_sub)),
        Op::Mul if a.as_uniform().is_some() => return Some(b.times(a.first)),
        Op::Mul => return Some(a.times(b.as_uniform()?)),
        Op::Shl => return Some(a.times(1u32.wrapping_shl(b.as_uniform()?))),
        _ => {}
    }
    let left = a.bounds(extent, on.is_signed())?;
    let right = b.bounds(extent, on.is_signed())?;
    let is_below = left.greatest < right.least;
    let is_at_most = left.greatest <= right.least;
    let is_above = left.least > right.greatest;
    let is_at_least = left.least >= right.greatest;
    let decided =
        |holds: bool, fails: bool| (holds || fails).then(|| Affine::uniform(holds.into()));
    // The quotient, if all lanes have the same one, as positions in one row of an image do.
    let quotient = |divisor: i64| {
        let is_plain = b.as_uniform().is_some() && divisor > 0 && left.least >= 0;
        let quotient = is_plain.then(|| left.least / divisor)?;
        (left.greatest < (quotient + 1) * divisor).then_some(quotient)
    };
    let remainder = |divisor: i64| {
        Some(Affine { first: a.first.wrapping_sub((quotient(divisor)? * divisor) as u32), ..a })
    };
    match op {
        Op::Less => decided(is_below, is_at_least),
        Op::LessEqual => decided(is_at_most, is_above),
        Op::Equal => decided(false, is_below || is_above),
        Op::NotEqual => decided(is_below || is_above, false),
        Op::Min if is_at_most => Some(a),
        Op::Max if is_at_least => Some(a),
        Op::Min | Op::Max if is_at_most || is_at_least => Some(b),
        Op::Div => Some(Affine::uniform(quotient(right.least)? as u32)),
        Op::Shr => Some(Affine::uniform(quotient(1 << (b.first % 32))? as u32)),
        Op::Rem => remainder(right.least),
        Op::And if b.first & b.first.wrapping_add(1) == 0 => remainder(right.least + 1),
        _ => None,
    }
}
