//! The depthwise kernel. Each column has operands of its own, so the columns are the lanes.

use bytemuck::Zeroable;
use pulp::Simd;

use super::real::Real;

/// Rows that share each load of a filter.
const ROWS: usize = 4;

/// Fills or adds to `out[row][column]` the sum of `lhs[starts[row] + offsets[term] + column] * filters[term][column]`.
#[inline(always)]
pub(super) fn multiply<T: Real, S: Simd>(
    simd: S,
    lhs: &[T],
    starts: &[usize],
    offsets: &[usize],
    filters: &[T],
    out: &mut [&mut [T]],
    accumulate: bool,
) {
    let n = out[0].len();
    let lanes = T::lanes::<S>();
    let whole = n / lanes * lanes;
    let span = offsets.iter().max().map_or(0, |last| last + n);
    for (starts, out) in starts.chunks(ROWS).zip(out.chunks_mut(ROWS)) {
        // With equal lengths, one check of an offset serves all the rows.
        let mut rows: [&[T]; ROWS] = [&[]; ROWS];
        for (number, row) in rows.iter_mut().enumerate() {
            *row = &lhs[starts[number.min(starts.len() - 1)]..][..span];
        }
        for first in (0..whole).step_by(lanes) {
            let mut sums = [T::Vector::<S>::zeroed(); ROWS];
            for (term, offset) in offsets.iter().enumerate() {
                let factors = T::load::<S>(&filters[term * n + first..]);
                for row in 0..ROWS {
                    sums[row] = T::mul_add(
                        simd,
                        T::load::<S>(&rows[row][offset + first..]),
                        factors,
                        sums[row],
                    );
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                if let Some(out) = out.get_mut(row) {
                    let out = &mut out[first..];
                    T::store::<S>(
                        if accumulate { T::add(simd, sum, T::load::<S>(out)) } else { sum },
                        out,
                    );
                }
            }
        }
        for (row, out) in rows.iter().zip(out) {
            for column in whole..n {
                let mut sum = T::zeroed();
                for (term, offset) in offsets.iter().enumerate() {
                    sum += row[offset + column] * filters[term * n + column];
                }
                if accumulate {
                    sum += out[column];
                }
                out[column] = sum;
            }
        }
    }
}
