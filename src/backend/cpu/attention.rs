//! Attention with a running softmax, in the tiles of the packed product.
//!
//! A task's queries are the lanes. So scores and sums are transposed, the softmax needs nothing across
//! lanes, and keys and values are the operands that are read where they lie.

use std::{cell::RefCell, ops::Range};

use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::{ArrayViewMut4, Axis};
use pulp::{Simd, WithSimd};

use super::{
    addresses::Stretch,
    blocks::blocks,
    convert, math,
    matmul::{
        matrix::Matrix,
        tile::{self, Prefetch, ROWS, Strip},
    },
    parallel,
    simd::{self, Scratch},
};
use crate::{
    DType,
    layout::Run,
    op::{Attention, View},
};

/// In a block. Their scores stay in the first cache.
const KEYS: usize = 16 * ROWS;
/// The most queries in a task, on any CPU.
const MAX_LANES: usize = 64;
/// The least multiplications worth a thread.
const THREAD_WORK: usize = 1 << 16;

/// Some tokens of the query heads that share one key head.
struct Task<'a> {
    batch: usize,
    heads: Range<usize>,
    tokens: Range<usize>,
    /// As `[1, tokens, heads, bytes]`.
    output: ArrayViewMut4<'a, u8>,
}

fn parts<'a>(
    view: ArrayViewMut4<'a, u8>,
    axis: usize,
    lens: impl Fn(usize) -> usize,
) -> Vec<(Range<usize>, ArrayViewMut4<'a, u8>)> {
    let mut all = Vec::new();
    let mut rest = view;
    let mut start = 0;
    while rest.len_of(Axis(axis)) > 0 {
        let len = lens(start).min(rest.len_of(Axis(axis)));
        let (part, later) = rest.split_at(Axis(axis), len);
        all.push((start..start + len, part));
        (rest, start) = (later, start + len);
    }
    all
}

pub(super) fn run(op: &Attention, output: &mut [u8]) {
    let [batches, key_heads, group, tokens, width] = op.output.shape[..] else {
        unreachable!("it has five axes")
    };
    let lanes = tile::tile_columns::<f32>().min(MAX_LANES);
    let shape = [batches, tokens, key_heads * group, width * op.queries.storage.dtype.size()];
    let mut tasks = Vec::new();
    for (batch, output) in
        parts(ArrayViewMut4::from_shape(shape, output).expect("it has that many bytes"), 0, |_| 1)
    {
        for (heads, output) in
            parts(output, 2, |head| (lanes / tokens).clamp(1, group - head % group))
        {
            // The last tokens see the most keys, so they start first.
            let each = parts(output, 1, |_| lanes).into_iter().rev();
            tasks.extend(each.map(|(tokens, output)| Task {
                batch: batch.start,
                heads: heads.clone(),
                tokens,
                output,
            }));
        }
    }
    let threads =
        parallel::threads_for(op.output.len().saturating_mul(op.key_count()), THREAD_WORK);
    parallel::for_each(
        threads,
        tasks.into_iter(),
        || (),
        |(), task| {
            thread_local!(static SCRATCH: RefCell<[Scratch; 4]> = RefCell::default());
            SCRATCH.with_borrow_mut(|scratch| simd::dispatch(Work { op, task, scratch }))
        },
    );
}

struct Work<'a, 'b> {
    op: &'a Attention,
    task: Task<'b>,
    scratch: &'a mut [Scratch; 4],
}

impl WithSimd for Work<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { op, mut task, scratch: [queries, scores, sums, converted] } = self;
        let features = op.queries.layout.shape[4];
        let width = op.output.shape[4];
        let count = task.heads.len() * task.tokens.len();
        let first_matrix = task.batch * op.output.shape[1] * op.output.shape[2] + task.heads.start;
        let lanes = count.next_multiple_of(S::F32_LANES);

        let queries = queries.resized::<f32>(features * lanes);
        queries.fill(0.0);
        for head in 0..task.heads.len() {
            let own = Matrix::of(&op.queries, first_matrix + head)
                .block(task.tokens.clone(), 0..features);
            own.transposed().copy_to(&mut queries[head * task.tokens.len()..], lanes);
        }
        queries.iter_mut().for_each(|x| *x *= op.scale);

        let sums = sums.resized::<f32>(width * lanes);
        sums.fill(0.0);
        let mut softmax = Softmax { greatest: [f32::MIN; MAX_LANES], total: [0.0; MAX_LANES] };
        for keys in blocks(0..op.visible(task.tokens.end - 1), KEYS) {
            let scores = scores.resized::<f32>(keys.len() * lanes);
            let own = Matrix::of(&op.keys, first_matrix)
                .block(keys.clone(), 0..features)
                .dense(converted);
            multiply(simd, |key| own.row(key), None, queries, scores, lanes, false);
            if op.mask.is_some() || op.visible(task.tokens.start) < keys.end {
                hide(op, &task, first_matrix, &keys, scores, converted);
            }
            if S::F32_LANES > 1 {
                softmax.absorb::<true>(scores, sums, lanes)
            } else {
                softmax.absorb::<false>(scores, sums, lanes)
            }

            let own = Matrix::of(&op.values, first_matrix)
                .block(keys.clone(), 0..width)
                .dense::<f32>(converted);
            let offsets: [usize; KEYS] = std::array::from_fn(|key| key * own.stride);
            let offsets = &offsets[..keys.len()];
            multiply(
                simd,
                |feature| own.column(feature, keys.len()),
                Some(offsets),
                scores,
                sums,
                lanes,
                true,
            );
        }

        let factors = softmax.total.map(|total| if total == 0.0 { 0.0 } else { 1.0 / total });
        for sums in sums.chunks_exact_mut(lanes) {
            sums.iter_mut().zip(&factors).for_each(|(sum, factor)| *sum *= factor);
        }
        let results =
            Matrix::of_rows(sums, width, count, lanes).transposed().dense::<f32>(converted);
        task.output.swap_axes(1, 2);
        for (lane, out) in
            task.output.rows_mut().into_iter().filter_map(|row| row.into_slice()).enumerate()
        {
            convert::narrow(op.queries.storage.dtype, cast_slice(results.row(lane)), out);
        }
    }
}

/// Fills or adds to the rows of `out`, each with the product of a `line` and the panel.
#[inline(always)]
fn multiply<'a, S: Simd>(
    simd: S,
    line: impl Fn(usize) -> &'a [f32],
    offsets: Option<&[usize]>,
    panel: &[f32],
    out: &mut [f32],
    lanes: usize,
    accumulate: bool,
) {
    for (first, out) in (0..).step_by(ROWS).zip(out.chunks_mut(ROWS * lanes)) {
        let rows = out.len() / lanes;
        let mut strip = Strip {
            lhs: [&[]; ROWS],
            offsets,
            out: Default::default(),
            accumulate,
            prefetch: Prefetch::default(),
        };
        for row in 0..ROWS {
            strip.lhs[row] = line(first + row.min(rows - 1));
        }
        strip.out.iter_mut().zip(out.chunks_mut(lanes)).for_each(|(row, out)| *row = out);
        strip.multiply(simd, rows, 0..lanes, panel);
    }
}

/// Applies the mask and causality to the scores of some keys.
#[inline(always)]
fn hide(
    op: &Attention,
    task: &Task<'_>,
    first_matrix: usize,
    keys: &Range<usize>,
    scores: &mut [f32],
    scratch: &mut Scratch,
) {
    let lanes = scores.len() / keys.len();
    let tokens = op.output.shape[3];
    for lane in 0..task.heads.len() * task.tokens.len() {
        let matrix = first_matrix + lane / task.tokens.len();
        let token = task.tokens.start + lane % task.tokens.len();
        if let Some(View { storage, layout }) = &op.mask {
            let offset = layout.locate((matrix * tokens + token) * op.key_count() + keys.start);
            let run = Run { offset, stride: layout.strides[4], len: keys.len() };
            let row = scratch.resized::<f32>(keys.len());
            convert::widen(
                storage.dtype,
                storage.host_bytes(),
                Stretch::Run(run),
                cast_slice_mut(row),
            );
            let own = scores[lane..].iter_mut().step_by(lanes);
            match storage.dtype {
                DType::Bool => own.zip(cast_slice::<f32, u8>(row)).for_each(|(score, &is_seen)| {
                    *score = if is_seen != 0 { *score } else { f32::NEG_INFINITY }
                }),
                _ => own.zip(row).for_each(|(score, bias)| *score += *bias),
            }
        }
        for key in op.visible(token).saturating_sub(keys.start)..keys.len() {
            scores[key * lanes + lane] = f32::NEG_INFINITY;
        }
    }
}

/// For each lane. The origin stays finite, so that hidden keys add nothing, and not NaN.
struct Softmax {
    greatest: [f32; MAX_LANES],
    total: [f32; MAX_LANES],
}

impl Softmax {
    /// Turns scores into weights, and scales the earlier sums to their origin.
    #[inline(always)]
    fn absorb<const FUSED: bool>(&mut self, scores: &mut [f32], sums: &mut [f32], lanes: usize) {
        match lanes {
            64 => self.absorb_lanes::<FUSED, 64>(scores, sums, lanes),
            _ if lanes.is_multiple_of(16) => self.absorb_lanes::<FUSED, 16>(scores, sums, lanes),
            _ if lanes.is_multiple_of(4) => self.absorb_lanes::<FUSED, 4>(scores, sums, lanes),
            _ => self.absorb_lanes::<FUSED, 1>(scores, sums, lanes),
        }
    }

    /// `N` lanes at a time, whose running values stay in registers.
    #[inline(always)]
    fn absorb_lanes<const FUSED: bool, const N: usize>(
        &mut self,
        scores: &mut [f32],
        sums: &mut [f32],
        lanes: usize,
    ) {
        let scores = scores.as_chunks_mut::<N>().0;
        let sums = sums.as_chunks_mut::<N>().0;
        let step = lanes / N;
        for part in 0..step {
            let old = &mut self.greatest.as_chunks_mut::<N>().0[part];
            let total = &mut self.total.as_chunks_mut::<N>().0[part];
            let mut origin = *old;
            let mut added = [0.0; N];
            let mut fade = [0.0; N];
            for row in scores.chunks_exact(step) {
                for lane in 0..N {
                    origin[lane] =
                        if row[part][lane] > origin[lane] { row[part][lane] } else { origin[lane] };
                }
            }
            for row in scores.chunks_exact_mut(step) {
                for lane in 0..N {
                    row[part][lane] =
                        math::exp_of_negative::<FUSED>(row[part][lane] - origin[lane]);
                    added[lane] += row[part][lane];
                }
            }
            for lane in 0..N {
                fade[lane] = math::exp_of_negative::<FUSED>(old[lane] - origin[lane]);
                total[lane] = total[lane] * fade[lane] + added[lane];
            }
            *old = origin;
            for row in sums.chunks_exact_mut(step) {
                for lane in 0..N {
                    row[part][lane] *= fade[lane];
                }
            }
        }
    }
}
