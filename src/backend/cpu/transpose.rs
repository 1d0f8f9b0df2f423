//! Transposes a matrix, a square of registers at a time.

use bytemuck::Pod;

use super::{blocks::blocks, simd};

/// The rows of the output that are filled together, and so stay in the cache.
const BAND: usize = 64;

/// Copies a matrix whose columns are dense and `stride` apart to one whose rows are `out_stride` apart.
pub(super) fn transpose<T: Pod>(
    source: &[T],
    stride: usize,
    size: [usize; 2],
    out: &mut [T],
    out_stride: usize,
) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx) = simd::avx2().filter(|_| size_of::<T>() == 4 && size[0].min(size[1]) >= 8) {
        return avx.vectorize(
            #[inline(always)]
            || {
                in_squares(
                    source,
                    stride,
                    size,
                    out,
                    out_stride,
                    #[inline(always)]
                    |square| eight_by_eight(avx, square),
                )
            },
        );
    }
    if size[0].min(size[1]) >= 4 {
        let four_by_four =
            |[a, b, c, d]: [[T; 4]; 4]| [0, 1, 2, 3].map(|i| [a[i], b[i], c[i], d[i]]);
        return in_squares(source, stride, size, out, out_stride, four_by_four);
    }
    for (row, out) in out.chunks_mut(out_stride).take(size[0]).enumerate() {
        (0..size[1]).for_each(|column| out[column] = source[column * stride + row]);
    }
}

/// The last square each way overlaps the one before it.
#[inline(always)]
fn in_squares<T: Pod, const N: usize>(
    source: &[T],
    stride: usize,
    [rows, columns]: [usize; 2],
    out: &mut [T],
    out_stride: usize,
    transpose: impl Fn([[T; N]; N]) -> [[T; N]; N],
) {
    for band in blocks(0..rows, BAND) {
        for j in (0..columns).step_by(N).map(|j| j.min(columns - N)) {
            // The CPU sees no pattern in such strides, so it is told of the next band, or of later columns.
            let ahead = if rows > BAND { BAND } else { 2 * N * stride };
            for column in j..j + N {
                simd::prefetch_beyond(
                    &source[column * stride..][band.clone()],
                    ahead * size_of::<T>(),
                );
            }
            for i in band.clone().step_by(N).map(|i| i.min(rows - N)) {
                let source = &source[j * stride + i..];
                let mut square = [[T::zeroed(); N]; N];
                for (column, values) in square.iter_mut().enumerate() {
                    values.copy_from_slice(&source[column * stride..][..N]);
                }
                let out = &mut out[i * out_stride + j..];
                for (row, values) in transpose(square).iter().enumerate() {
                    out[row * out_stride..][..N].copy_from_slice(values);
                }
            }
        }
    }
}

/// Of 32-bit values, which the compiler would move one by one.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn eight_by_eight<T: Pod>(
    pulp::x86::V3 { avx, .. }: pulp::x86::V3,
    square: [[T; 8]; 8],
) -> [[T; 8]; 8] {
    let rows: [std::arch::x86_64::__m256; 8] = bytemuck::cast(square);
    let mut pairs = rows;
    let mut quads = rows;
    let mut columns = rows;
    for i in [0, 2, 4, 6] {
        pairs[i] = avx._mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = avx._mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
        quads[to] = avx._mm256_shuffle_ps::<0x44>(pairs[from], pairs[from + 2]);
        quads[to + 1] = avx._mm256_shuffle_ps::<0xee>(pairs[from], pairs[from + 2]);
    }
    for i in 0..4 {
        columns[i] = avx._mm256_permute2f128_ps::<0x20>(quads[i], quads[i + 4]);
        columns[i + 4] = avx._mm256_permute2f128_ps::<0x31>(quads[i], quads[i + 4]);
    }
    bytemuck::cast(columns)
}
