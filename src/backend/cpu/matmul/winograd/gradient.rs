//! The gradient of a convolution's weight by Winograd's method. At each point it is a sum over all the tiles.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::{Simd, WithSimd};

use super::{
    MAX_TAP_RATIO, MAX_TILES, POINTS,
    forward::SCRATCH,
    plane_len,
    transforms::{self, Images, Magnitudes, Tile},
};
use crate::{
    DType,
    backend::cpu::{
        blocks::blocks,
        matmul::{
            THREAD_WORK,
            panels::{Rows, Upcoming},
            real::Real,
            tile,
        },
        parallel,
        simd::{self, Scratch},
    },
    op::Contraction,
    storage::Storage,
};

/// Each thread has sums of its own, which are worth their memory only for so many tiles.
const MIN_TILES_EACH: usize = 4 * MAX_TILES;
/// The most that one value may be of the sum of an average channel.
const MAX_SHARE: f32 = 0.25;

/// Returns whether the contraction is such a gradient and suits the method, and so has been computed.
pub(in crate::backend::cpu::matmul) fn weight_gradient(
    product: &Contraction,
    output: &mut Storage,
) -> bool {
    let Contraction { lhs, rhs, .. } = product;
    // The rows are the taps and the input channel, and the inner axes are the output's pixels.
    let &[1, 3, 3, channels, n, images, height, width] = &product.output.shape[..] else {
        return false;
    };
    let [x, y] = [&lhs.layout.strides, &rhs.layout.strides];
    let is_plain = product.column == 4
        && !product.is_depthwise
        && x[1..3] == x[6..8]
        && x[3] == 1
        && y[4] == 1;
    let grid = [height.div_ceil(2), width.div_ceil(2)];
    let tiles = images * grid[0] * grid[1];
    if !is_plain
        || rhs.storage.dtype != DType::F32
        || tiles < MIN_TILES_EACH
        || !super::suits([channels, n], tiles, images * height * width)
    {
        return false;
    }

    let zeros = vec![0.0; channels.max(n)];
    let [inputs, gradients] =
        [(lhs, channels, 2), (rhs, n, 0)].map(|(view, channels, margin)| Images {
            values: cast_slice(view.storage.host_bytes()),
            offset: view.layout.offset,
            strides: [5, 6, 7].map(|axis| view.layout.strides[axis]),
            size: [height + margin, width + margin],
            before: [0; 2],
            zeros: &zeros[..channels],
        });
    let threads = parallel::threads_for(tiles * POINTS * channels * n, THREAD_WORK)
        .min(tiles / MIN_TILES_EACH);
    let mut parts: Vec<_> = blocks(0..tiles, tiles.div_ceil(threads))
        .map(|tiles| Part { tiles, sums: Scratch::default(), magnitudes: Default::default() })
        .collect();
    parallel::for_each(
        threads,
        parts.iter_mut(),
        || (),
        |(), part| {
            SCRATCH.with_borrow_mut(|scratch| {
                simd::dispatch(Summing {
                    inputs: &inputs,
                    gradients: &gradients,
                    grid,
                    part,
                    scratch,
                })
            })
        },
    );

    let (all, others) = parts.split_first_mut().expect("there are tiles");
    let sums = all.sums.resized::<f32>(POINTS * channels * n);
    for other in others {
        for (sum, more) in sums.iter_mut().zip(cast_slice::<u8, f32>(other.sums.bytes())) {
            *sum += more;
        }
        for (own, more) in all.magnitudes.iter_mut().zip(other.magnitudes) {
            own.merge(more);
        }
    }
    let is_even = all.magnitudes[0].are_even(MAX_SHARE / channels as f32)
        && all.magnitudes[1].are_even(MAX_SHARE / n as f32);
    if !is_even {
        return false;
    }
    let out = cast_slice_mut(output.host_bytes_mut());
    simd::dispatch(Finishing { sums, out });
    // A tap that is far below another is the difference of sums that were rounded at the other's size.
    let masses = out.chunks(channels * n).map(|tap| tap.iter().map(|sum| sum.abs()).sum::<f32>());
    let masses = Vec::from_iter(masses);
    masses.iter().all(|mass| masses.iter().all(|other| *mass <= MAX_TAP_RATIO * other))
}

struct Part {
    tiles: Range<usize>,
    /// As `[point, input channel, output channel]`.
    sums: Scratch,
    /// Of the inputs, and of the output's gradients.
    magnitudes: [Magnitudes; 2],
}

struct Summing<'a> {
    inputs: &'a Images<'a>,
    gradients: &'a Images<'a>,
    grid: [usize; 2],
    part: &'a mut Part,
    scratch: &'a mut [Scratch; 3],
}

impl WithSimd for Summing<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { inputs, gradients, grid, part, scratch: [_, left, right] } = self;
        let channels = inputs.zeros.len();
        let n = gradients.zeros.len();
        let mut out: Vec<_> =
            part.sums.resized::<f32>(POINTS * channels * n).chunks_mut(n).collect();
        let offsets: Vec<_> = (0..MAX_TILES).map(|tile| tile * channels).collect();
        for tiles in blocks(part.tiles.clone(), MAX_TILES) {
            let tiles: Vec<_> = tiles.map(|number| Tile::numbered(number, grid)).collect();
            let left_len = plane_len(tiles.len(), channels);
            let left = left.resized::<f32>(POINTS * left_len);
            for (number, &tile) in tiles.iter().enumerate() {
                part.magnitudes[0].merge(transforms::input(
                    simd,
                    inputs,
                    tile,
                    &mut left[number * channels..],
                    left_len,
                ));
            }
            for columns in blocks(0..n, tile::tile_columns::<f32>()) {
                let gradients = Images {
                    offset: gradients.offset + columns.start,
                    zeros: &gradients.zeros[columns.clone()],
                    ..*gradients
                };
                let right_len = plane_len(tiles.len(), columns.len());
                let right = right.resized::<f32>(POINTS * right_len);
                for (number, &tile) in tiles.iter().enumerate() {
                    part.magnitudes[1].merge(transforms::output_gradient(
                        simd,
                        &gradients,
                        tile,
                        &mut right[number * columns.len()..],
                        right_len,
                    ));
                }
                for ((left, right), out) in
                    left.chunks(left_len).zip(right.chunks(right_len)).zip(out.chunks_mut(channels))
                {
                    let offsets = &offsets[..tiles.len()];
                    let rows = Rows {
                        values: left,
                        start: |channel| channel,
                        span: offsets[tiles.len() - 1] + 1,
                        offsets: Some(offsets),
                    };
                    rows.multiply(
                        simd,
                        &right[..tiles.len() * columns.len()],
                        Upcoming::Nothing,
                        out,
                        columns.clone(),
                        true,
                    );
                }
            }
        }
    }
}

/// From the sums at each point to those of each tap.
struct Finishing<'a> {
    sums: &'a [f32],
    out: &'a mut [f32],
}

impl WithSimd for Finishing<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let len = self.sums.len() / POINTS;
        for at in (0..len).step_by(S::F32_LANES) {
            let taps = transforms::filter_gradient(simd, &self.sums[at..], len);
            for (tap, &sums) in taps.as_flattened().iter().enumerate() {
                f32::store::<S>(sums, &mut self.out[tap * len + at..]);
            }
        }
    }
}
