//! Products in bf16, on processors that multiply two pairs of those and add both to an f32 in one instruction.

use std::{
    arch::x86_64::{__cpuid, _mm512_dpbf16_ps},
    sync::LazyLock,
};

use bytemuck::{cast, cast_slice, cast_slice_mut};
use ndarray::ArrayViewMut2;

use super::{matrix::Matrix, packed, panels, real::Real, tile::ROWS};
use crate::backend::cpu::{blocks::blocks, simd};

const LANES: usize = 16;
/// Across a tile.
const VECTORS: usize = 4;
const WIDTH: usize = VECTORS * LANES;

/// Along the inner axis, in one block.
const MAX_PAIRS: usize = 512;

/// The instruction takes a subnormal number for zero. From factors of 2^-56 or more, no sum is one.
const LEAST_BITS: u32 = (127 - 56) << 23;

type Sums = [f32; LANES];
/// The earlier term of each pair is in the low half of its word.
type Pairs = [u32; LANES];

/// Intel's processors have the instruction too, but it is no faster there than f32 is.
static IS_FAST: LazyLock<bool> = LazyLock::new(|| {
    let is_amd = __cpuid(0).ebx.to_le_bytes() == *b"Auth";
    is_amd && simd::name() == "AVX-512" && std::is_x86_feature_detected!("avx512bf16")
});

/// Returns whether it has computed the product. It leaves that to f32 if some value is tiny.
pub(super) fn multiply<T: Real>(
    lhs: Matrix<'_>,
    rhs: Matrix<'_>,
    out: &mut ArrayViewMut2<'_, T>,
) -> bool {
    #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512bf16")]
    fn run(lhs: Matrix<'_>, rhs: Matrix<'_>, out: Vec<&mut [f32]>) -> bool {
        multiply_with(lhs, rhs, out, |sums, a, b| {
            cast(_mm512_dpbf16_ps(cast(sums), cast(a), cast(b)))
        })
    }
    // SAFETY: that has seen that the processor has these.
    *IS_FAST
        && unsafe { run(lhs, rhs, panels::rows_of(out).into_iter().map(cast_slice_mut).collect()) }
}

#[inline(always)]
fn multiply_with(
    lhs: Matrix<'_>,
    rhs: Matrix<'_>,
    mut out: Vec<&mut [f32]>,
    dot: impl Fn(Sums, Pairs, Pairs) -> Sums,
) -> bool {
    let [mut wide, mut room] = packed::SCRATCH.take();
    let pairs = lhs.columns.div_ceil(2 * lhs.columns.div_ceil(2 * MAX_PAIRS));
    let panels = room.resized::<u32>(pairs * rhs.columns.next_multiple_of(WIDTH));
    let mut strip = [[0; MAX_PAIRS]; ROWS];
    let mut least = u32::MAX;
    for terms in blocks(0..lhs.columns, 2 * pairs) {
        for (number, rows) in blocks(terms.clone(), 2 * LANES).enumerate() {
            let block = rhs.block(rows.clone(), 0..rhs.columns).dense::<f32>(&mut wide);
            for (pair, row) in (number * LANES..).zip((0..rows.len()).step_by(2)) {
                let later = if row + 1 < rows.len() { block.row(row + 1) } else { &[] };
                for (panel, columns) in blocks(0..rhs.columns, WIDTH).enumerate() {
                    let out = &mut panels[(panel * pairs + pair) * WIDTH..][..WIDTH];
                    let later = later.get(columns.clone()).unwrap_or(&[0.0; WIDTH]);
                    for ((out, &a), &b) in out.iter_mut().zip(&block.row(row)[columns]).zip(later) {
                        *out = pair_of(a, b, &mut least);
                    }
                }
            }
        }
        for (rows, out) in blocks(0..lhs.rows, ROWS).zip(out.chunks_mut(ROWS)) {
            let band = lhs.block(rows.clone(), terms.clone()).dense::<f32>(&mut wide);
            for (row, strip) in strip.iter_mut().take(rows.len()).enumerate() {
                let (whole, rest) = band.row(row).as_chunks();
                for (out, &[a, b]) in strip.iter_mut().zip(whole) {
                    *out = pair_of(a, b, &mut least);
                }
                if let &[last] = rest {
                    strip[whole.len()] = pair_of(last, 0.0, &mut least);
                }
            }
            if least < LEAST_BITS - 1 {
                packed::SCRATCH.set([wide, room]);
                return false;
            }
            for (panel, columns) in panels.chunks(pairs * WIDTH).zip(blocks(0..rhs.columns, WIDTH))
            {
                let sums = tile(&strip, &panel[..terms.len().div_ceil(2) * WIDTH], &dot);
                for (out, sums) in out.iter_mut().zip(&sums) {
                    for (out, &sum) in out[columns.clone()].iter_mut().zip(sums.as_flattened()) {
                        *out = if terms.start == 0 { sum } else { *out + sum };
                    }
                }
            }
        }
    }
    packed::SCRATCH.set([wide, room]);
    true
}

/// Of two values that were bf16. `least` follows the least magnitude that is not zero, less one.
#[inline(always)]
fn pair_of(earlier: f32, later: f32, least: &mut u32) -> u32 {
    let [a, b] = [earlier.abs().to_bits(), later.abs().to_bits()];
    *least = (*least).min(a.wrapping_sub(1)).min(b.wrapping_sub(1));
    earlier.to_bits() >> 16 | later.to_bits()
}

/// Rows and columns past the product's edge hold old values, whose sums nobody reads.
#[inline(always)]
fn tile(
    strip: &[[u32; MAX_PAIRS]; ROWS],
    panel: &[u32],
    dot: impl Fn(Sums, Pairs, Pairs) -> Sums,
) -> [[Sums; VECTORS]; ROWS] {
    let panel: &[[Pairs; VECTORS]] = cast_slice(panel);
    let mut sums = [[[0.0; LANES]; VECTORS]; ROWS];
    for (pair, columns) in panel[..panel.len().min(MAX_PAIRS)].iter().enumerate() {
        for i in 0..ROWS {
            for j in 0..VECTORS {
                sums[i][j] = dot(sums[i][j], [strip[i][pair]; LANES], columns[j]);
            }
        }
    }
    // A copy, since the caller's indexing would keep the sums out of registers.
    std::hint::black_box(sums)
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    /// The instruction as Intel's manual defines it, for processors that lack it.
    fn emulated(sums: Sums, a: Pairs, b: Pairs) -> Sums {
        let flushed = |x: f32| if x.is_subnormal() { 0.0 } else { x };
        std::array::from_fn(|lane| {
            [0, 16].into_iter().fold(sums[lane], |sum, shift| {
                let factor = |pairs: Pairs| flushed(f32::from_bits(pairs[lane] << shift & !0xffff));
                flushed(factor(a).mul_add(factor(b), sum))
            })
        })
    }

    /// From the emulation, and from the instruction where there is one.
    fn products(a: &Array2<f32>, b: &Array2<f32>) -> Vec<Option<Array2<f32>>> {
        let [lhs, rhs] =
            [a, b].map(|x| Matrix::of_rows(x.as_slice().unwrap(), x.nrows(), x.ncols(), x.ncols()));
        let product = |is_emulated: bool| {
            let mut out = Array2::from_elem([a.nrows(), b.ncols()], f32::NAN);
            let is_done = match is_emulated {
                true => multiply_with(lhs, rhs, panels::rows_of(&mut out.view_mut()), emulated),
                false => multiply(lhs, rhs, &mut out.view_mut()),
            };
            is_done.then_some(out)
        };
        [true].into_iter().chain(IS_FAST.then_some(false)).map(product).collect()
    }

    #[test]
    fn small_integers_multiply_exactly_at_every_edge() {
        let mut rng = fastrand::Rng::with_seed(1);
        for [m, k, n] in [[6, 64, 64], [7, 1, 3], [13, 33, 65], [5, 2051, 130]] {
            let [a, b] = [[m, k], [k, n]]
                .map(|shape| Array2::from_shape_fn(shape, |_| rng.i8(-9..9).into()));
            assert!(
                products(&a, &b).into_iter().all(|found| found == Some(a.dot(&b))),
                "{m} {k} {n}"
            );
        }
    }

    #[test]
    fn tiny_values_are_left_to_f32() {
        let filled = |exponent| Array2::from_elem([2, 2], 2f32.powi(exponent));
        assert!(
            products(&filled(-56), &filled(-56))
                .into_iter()
                .all(|found| found == Some(filled(-111)))
        );
        assert!(products(&filled(0), &filled(-57)).iter().all(Option::is_none));
        assert!(products(&filled(-57), &filled(0)).iter().all(Option::is_none));
    }
}
