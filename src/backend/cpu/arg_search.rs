//! Finds where values are.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{
    blocks::{BLOCK, blocks},
    evaluator::Evaluator,
    parallel, simd,
};
use crate::{
    DType,
    op::{ArgSearch, Chain, SearchKind},
};

/// Values that are compared side by side.
const LANES: usize = 32;

/// The least elements in a task.
const TASK: usize = 64 * BLOCK;

pub(super) fn supports(ArgSearch { chain, kind }: &ArgSearch) -> bool {
    matches!(kind, SearchKind::Nonzero { .. }) || chain.shape[chain.shape.len() - 1] >= LANES
}

pub(super) fn run(&ArgSearch { ref chain, kind }: &ArgSearch, output: &mut [u8]) {
    let output = cast_slice_mut(output);
    macro_rules! of {
        ($T:ty) => {
            match kind {
                SearchKind::Greatest => best(chain, output, |a: $T, b: $T| a > b),
                _ => best(chain, output, |a: $T, b: $T| a < b),
            }
        };
    }
    match chain.dtype().wide() {
        _ if matches!(kind, SearchKind::Nonzero { .. }) => nonzero(chain, output),
        DType::F32 => of!(f32),
        DType::F64 => of!(f64),
        DType::I32 => of!(i32),
        DType::I64 => of!(i64),
        DType::U64 => of!(u64),
        _ => of!(u32),
    }
}

fn nonzero(chain: &Chain, output: &mut [i64]) {
    let mut evaluator = Evaluator::new(chain);
    let mut flags = [0; BLOCK];
    let mut found = 0;
    for block in blocks(0..chain.len(), BLOCK) {
        flags[block.len()..].fill(0);
        evaluator.store(block.clone(), &mut flags[..block.len()]);
        for (start, flags) in block.step_by(64).zip(flags.as_chunks::<64>().0) {
            // The product moves the low bits of eight bytes into the highest one.
            let byte = |eight: &[u8; 8]| {
                u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56
            };
            let mut bits =
                flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | byte(eight));
            for out in output.iter_mut().skip(found).take(bits.count_ones() as usize) {
                *out = (start + bits.trailing_zeros() as usize) as i64;
                (bits, found) = (bits & (bits - 1), found + 1);
            }
        }
    }
}

/// Finds each block's best value in SIMD, and looks for its place only if it is the best so far.
fn best<T: bytemuck::Pod + PartialOrd>(
    chain: &Chain,
    output: &mut [i64],
    beats: impl Fn(T, T) -> bool + Sync,
) {
    let columns = chain.shape[chain.shape.len() - 1];
    let rows = TASK.div_ceil(columns);
    parallel::for_each(
        parallel::threads_for(chain.len(), 4 * TASK),
        output.chunks_mut(rows).zip((0..).step_by(rows * columns)),
        || Evaluator::new(chain),
        |evaluator, (output, first)| {
            for (out, start) in output.iter_mut().zip((first..).step_by(columns)) {
                let mut leader = None;
                for block in blocks(start..start + columns, BLOCK) {
                    let (before, values): (_, &[T]) =
                        (block.start - start, cast_slice(evaluator.block(block)));
                    let found = simd::vectorize(
                        #[inline(always)]
                        || challenge(values, leader, &beats),
                    );
                    let Some(at) = found else { continue };
                    (*out, leader) = ((before + at) as i64, Some(values[at]));
                    if is_nan(values[at]) {
                        break;
                    }
                }
            }
        },
    );
}

#[inline(always)]
#[expect(clippy::eq_op, reason = "this holds of any type that is compared")]
fn is_nan<T: PartialOrd>(value: T) -> bool {
    value != value
}

/// Where the first NaN is, or else the first best value if that beats the leader.
#[inline(always)]
fn challenge<T: Copy + PartialOrd>(
    values: &[T],
    leader: Option<T>,
    beats: &impl Fn(T, T) -> bool,
) -> Option<usize> {
    let better = |best: T, value: T| if beats(value, best) { value } else { best };
    let (mut lanes, (groups, rest)) = ([values[0]; LANES], values.as_chunks::<LANES>());
    for group in groups {
        for lane in 0..LANES {
            lanes[lane] = better(lanes[lane], group[lane]);
        }
    }
    if values.iter().fold(false, |any, &value| any | is_nan(value)) {
        return values.iter().position(|&value| is_nan(value));
    }
    let best = lanes.iter().chain(rest).fold(values[0], |best, &value| better(best, value));
    if leader.is_some_and(|leader| !beats(best, leader)) {
        return None;
    }
    let lacks_it =
        |group: &&[T; LANES]| !group.iter().fold(false, |any, &value| any | (value == best));
    let passed = LANES * groups.iter().take_while(lacks_it).count();
    values[passed..].iter().position(|&value| value == best).map(|at| passed + at)
}
