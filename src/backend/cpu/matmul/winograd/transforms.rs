//! The transforms of one tile, a vector of channels at a time. Each is the same along both axes.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use pulp::Simd;

/// Images whose channels are neighbours in memory.
pub(super) struct Images<'a> {
    pub values: &'a [f32],
    /// Of the first pixel. It wraps below zero if `values` has only some later ones.
    pub offset: usize,
    /// From one image, row and column to the next.
    pub strides: [usize; 3],
    pub size: [usize; 2],
    /// The padding above and to the left.
    pub before: [usize; 2],
    /// One for each channel.
    pub zeros: &'a [f32],
}

/// Where a tile's first output lies.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub image: usize,
    pub row: usize,
    pub column: usize,
}

impl Tile {
    /// Counting row by row through images of so many tiles.
    pub fn numbered(number: usize, [rows, columns]: [usize; 2]) -> Self {
        Self {
            image: number / columns / rows,
            row: 2 * (number / columns % rows),
            column: 2 * (number % columns),
        }
    }
}

impl Images<'_> {
    /// The channels of `N` by `N` pixels, with zeros for those outside the image.
    #[inline(always)]
    fn pixels<const N: usize>(&self, tile: Tile) -> [[&[f32]; N]; N] {
        let mut pixels = [[self.zeros; N]; N];
        for (i, pixels) in pixels.iter_mut().enumerate() {
            for (j, pixel) in pixels.iter_mut().enumerate() {
                let row = (tile.row + i).wrapping_sub(self.before[0]);
                let column = (tile.column + j).wrapping_sub(self.before[1]);
                if row < self.size[0] && column < self.size[1] {
                    let at = tile.image * self.strides[0]
                        + row * self.strides[1]
                        + column * self.strides[2];
                    *pixel = &self.values[self.offset.wrapping_add(at)..][..self.zeros.len()];
                }
            }
        }
        pixels
    }
}

/// The sum and the greatest of some absolute values.
#[derive(Clone, Copy, Default)]
pub(super) struct Magnitudes {
    pub sum: f32,
    pub greatest: f32,
}

impl Magnitudes {
    pub fn merge(&mut self, other: Self) {
        self.sum += other.sum;
        self.greatest = self.greatest.max(other.greatest);
    }

    /// Whether none has more than this share of the sum, which is far from overflow and no NaN.
    pub fn are_even(self, share: f32) -> bool {
        self.sum < 1e18 && self.greatest <= share * self.sum
    }
}

/// Transforms a square along both axes, and writes each point to its plane.
#[inline(always)]
fn forward<S: Simd, const N: usize>(
    simd: S,
    pixels: [[&[f32]; N]; N],
    line: impl Fn([S::f32s; N]) -> [S::f32s; 4],
    planes: &mut [f32],
    plane_len: usize,
) -> Magnitudes {
    let zero = S::f32s::zeroed();
    let mut sum = zero;
    let mut greatest = zero;
    // With equal lengths, one check of a position serves them all.
    let len = pixels[0][0].len() / S::F32_LANES;
    let mut vectors: [[&[S::f32s]; N]; N] = [[&[]; N]; N];
    for (vectors, pixel) in vectors.as_flattened_mut().iter_mut().zip(pixels.as_flattened()) {
        *vectors = &cast_slice(pixel)[..len];
    }
    let planes: &mut [S::f32s] = cast_slice_mut(planes);
    let plane_len = plane_len / S::F32_LANES;
    for channel in 0..len {
        let mut rows = [[zero; 4]; N];
        for i in 0..N {
            let mut values = [zero; N];
            let mut row_sum = zero;
            let mut row_greatest = zero;
            for j in 0..N {
                values[j] = vectors[i][j][channel];
                row_sum = simd.add_f32s(row_sum, simd.abs_f32s(values[j]));
                row_greatest = simd.max_f32s(row_greatest, simd.abs_f32s(values[j]));
            }
            sum = simd.add_f32s(sum, row_sum);
            greatest = simd.max_f32s(greatest, row_greatest);
            rows[i] = line(values);
        }
        for j in 0..4 {
            let mut column = [zero; N];
            for (value, row) in column.iter_mut().zip(&rows) {
                *value = row[j];
            }
            for (i, point) in line(column).into_iter().enumerate() {
                planes[(4 * i + j) * plane_len + channel] = point;
            }
        }
    }
    Magnitudes { sum: simd.reduce_sum_f32s(sum), greatest: simd.reduce_max_f32s(greatest) }
}

#[inline(always)]
pub(super) fn input<S: Simd>(
    simd: S,
    images: &Images<'_>,
    tile: Tile,
    planes: &mut [f32],
    plane_len: usize,
) -> Magnitudes {
    forward(
        simd,
        images.pixels::<4>(tile),
        #[inline(always)]
        |[a, b, c, d]| {
            [simd.sub_f32s(a, c), simd.add_f32s(b, c), simd.sub_f32s(c, b), simd.sub_f32s(b, d)]
        },
        planes,
        plane_len,
    )
}

/// `taps` has a value for each output channel.
#[inline(always)]
pub(super) fn filter<S: Simd>(
    simd: S,
    taps: [[&[f32]; 3]; 3],
    planes: &mut [f32],
    plane_len: usize,
) {
    forward(
        simd,
        taps,
        #[inline(always)]
        |[a, b, c]| {
            let half = simd.splat_f32s(0.5);
            let ends = simd.add_f32s(a, c);
            [
                a,
                simd.mul_f32s(simd.add_f32s(ends, b), half),
                simd.mul_f32s(simd.sub_f32s(ends, b), half),
                c,
            ]
        },
        planes,
        plane_len,
    );
}

/// The transpose of [`output`].
#[inline(always)]
pub(super) fn output_gradient<S: Simd>(
    simd: S,
    images: &Images<'_>,
    tile: Tile,
    planes: &mut [f32],
    plane_len: usize,
) -> Magnitudes {
    forward(
        simd,
        images.pixels::<2>(tile),
        #[inline(always)]
        |[a, b]| [a, simd.add_f32s(a, b), simd.sub_f32s(a, b), simd.neg_f32s(b)],
        planes,
        plane_len,
    )
}

/// Reads a vector from each plane, and transforms them along both axes.
#[inline(always)]
fn backward<S: Simd, const N: usize>(
    line: impl Fn([S::f32s; 4]) -> [S::f32s; N],
    planes: &[f32],
    plane_len: usize,
) -> [[S::f32s; N]; N] {
    let zero = S::f32s::zeroed();
    let planes: &[S::f32s] = cast_slice(planes);
    let plane_len = plane_len / S::F32_LANES;
    let mut rows = [[zero; 4]; N];
    for j in 0..4 {
        let mut column = [zero; 4];
        for (i, point) in column.iter_mut().enumerate() {
            *point = planes[(4 * i + j) * plane_len];
        }
        for (row, value) in rows.iter_mut().zip(line(column)) {
            row[j] = value;
        }
    }
    let mut square = [[zero; N]; N];
    for (out, row) in square.iter_mut().zip(rows) {
        *out = line(row);
    }
    square
}

#[inline(always)]
pub(super) fn output<S: Simd>(simd: S, planes: &[f32], plane_len: usize) -> [[S::f32s; 2]; 2] {
    backward::<S, 2>(
        #[inline(always)]
        |[a, b, c, d]| {
            [simd.add_f32s(a, simd.add_f32s(b, c)), simd.sub_f32s(simd.sub_f32s(b, c), d)]
        },
        planes,
        plane_len,
    )
}

/// The transpose of [`filter`].
#[inline(always)]
pub(super) fn filter_gradient<S: Simd>(
    simd: S,
    planes: &[f32],
    plane_len: usize,
) -> [[S::f32s; 3]; 3] {
    backward::<S, 3>(
        #[inline(always)]
        |[a, b, c, d]| {
            let half = simd.splat_f32s(0.5);
            let mean = simd.mul_f32s(simd.add_f32s(b, c), half);
            [
                simd.add_f32s(a, mean),
                simd.mul_f32s(simd.sub_f32s(b, c), half),
                simd.add_f32s(mean, d),
            ]
        },
        planes,
        plane_len,
    )
}
