//! A convolution by Winograd's method. A task takes whole rows of tiles.

use std::{
    cell::RefCell,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use bytemuck::cast_slice;
use pulp::{Simd, WithSimd};

use super::{
    MAX_TAP_RATIO, MAX_TILES, MIN_TILES, POINTS, plane_len,
    transforms::{self, Images, Tile},
};
use crate::{
    DType,
    backend::cpu::{
        blocks::blocks,
        matmul::{
            THREAD_WORK,
            contraction::Direct,
            matrix::Matrix,
            packed,
            panels::{self, Rows, Upcoming},
            real::Real,
            task::{self, Batches},
            tile,
            weights::{Form, WeightCache},
        },
        parallel,
        simd::{self, Scratch},
    },
    layout::{Layout, inverse},
    op::{Chain, Convolution, MatmulSize, View},
    storage::Storage,
};

/// A weight is a *hole* if it is less than this share of its 3x3 filter. Outliers could hide behind several
/// holes of one tap, where none of them has [`MAX_SHARE`].
const HOLE_SHARE: f32 = 1e-5;
const MAX_HOLES: f32 = 2.0;
/// The most that one input may be of all those in its tile.
const MAX_SHARE: f32 = 0.25;

thread_local!(pub(super) static SCRATCH: RefCell<[Scratch; 3]> = RefCell::default());

/// Returns whether the method suits the convolution, and so has computed it.
pub(in crate::backend::cpu::matmul) fn convolve(
    op: &Convolution,
    direct: Direct<'_>,
    epilogue: Option<&Chain>,
    weights: &WeightCache,
    outputs: &mut [Storage],
) -> bool {
    let ([down, along], &[n, channels, 3, 3]) = (&op.slides[..], &op.weight.layout.shape[..])
    else {
        return false;
    };
    let images = op.input.layout.shape[0];
    let size = [down.output, along.output];
    let grid = size.map(|size| size.div_ceil(2));
    let tiles = images * grid[0] * grid[1];
    let m = images * size[0] * size[1];
    let is_plain =
        op.groups == 1 && op.slides.iter().all(|slide| slide.stride == 1 && slide.dilation == 1);
    if !is_plain || op.input.storage.dtype == DType::F64 || !super::suits([channels, n], tiles, m) {
        return false;
    }

    let kept =
        weights.get(&op.weight, Form::Winograd, POINTS * channels * n * size_of::<f32>(), || {
            transform_filters(&op.weight)
        });
    let own;
    let filters = match &kept {
        Some(kept) => &kept.values,
        None => {
            own = transform_filters(&op.weight);
            &own
        }
    };
    let filters: &[f32] = cast_slice(filters.bytes());
    if filters.is_empty() {
        return false;
    }

    let threads = parallel::threads_for(tiles * POINTS * channels * n, THREAD_WORK);
    // Every task reads all the filters of its columns, so threads divide those if there are few tiles.
    let tile_rows = images * grid[0];
    let parts =
        tiles.div_ceil(MAX_TILES).next_multiple_of(threads).min(tiles / MIN_TILES).min(tile_rows);
    let columns = n.div_ceil(threads.div_ceil(parts)).next_multiple_of(tile::tile_columns::<f32>());
    let first_output =
        |tile_row: usize| (tile_row / grid[0] * size[0] + tile_row % grid[0] * 2) * size[1];
    let tile_row_of = |output: usize| {
        output / size[1] / size[0] * grid[0] + (output / size[1] % size[0]).div_ceil(2)
    };
    let rows = |start: usize| {
        let part = (tile_row_of(start) * parts).div_ceil(tile_rows);
        first_output((part + 1) * tile_rows / parts) - start
    };
    let zeros = &vec![0.0; channels];
    let product = MatmulSize { batches: 1, m, k: 9 * channels, n };
    task::with_whole::<f32>(product, Batches::SideBySide, epilogue, outputs, |whole| {
        let tasks = whole.split(1, rows).flat_map(|task| task.split(2, |_| columns));
        parallel::for_each(
            threads,
            tasks,
            || (),
            |(), task| {
                let origin @ [_, first_row, first_column] = task.origin;
                task.fill(|_, mut out| {
                    let tiles = tile_row_of(first_row) * grid[1]
                        ..tile_row_of(first_row + out.nrows()) * grid[1];
                    let has_succeeded = SCRATCH.with_borrow_mut(|[copy, inputs, sums]| {
                        let images = images_for(
                            op,
                            direct,
                            [tiles.start, tiles.end - 1].map(|number| Tile::numbered(number, grid)),
                            zeros,
                            copy,
                        );
                        let filters = &filters[first_column * POINTS * channels..];
                        simd::dispatch(Band {
                            images,
                            filters,
                            size,
                            tiles,
                            first_row,
                            out: panels::rows_of(&mut out),
                            inputs,
                            sums,
                        })
                    });
                    if !has_succeeded {
                        direct.fill(origin, out);
                    }
                })
            },
        )
    });
    true
}

/// The input where it lies, or else a copy of the rows that the tiles from the first to the last need.
fn images_for<'a>(
    op: &'a Convolution,
    direct: Direct<'_>,
    [first, last]: [Tile; 2],
    zeros: &'a [f32],
    copy: &'a mut Scratch,
) -> Images<'a> {
    let View { storage, layout } = &op.input;
    match direct.padded.filter(|_| storage.dtype != DType::F32 || layout.strides[1] != 1) {
        None => Images {
            values: cast_slice(storage.host_bytes()),
            offset: layout.offset,
            strides: [0, 2, 3].map(|axis| layout.strides[axis]),
            size: [layout.shape[2], layout.shape[3]],
            before: [op.slides[0].before, op.slides[1].before],
            zeros,
        },
        Some(padded) => {
            let Layout { shape, strides, .. } = padded.layout();
            let start = first.image * strides[1] + first.row * strides[2];
            let end = last.image * strides[1] + shape[2].min(last.row + 4) * strides[2];
            Images {
                values: padded.fill(start..end, copy),
                offset: start.wrapping_neg(),
                strides: [strides[1], strides[2], strides[3]],
                size: [shape[2], shape[3]],
                before: [0; 2],
                zeros,
            }
        }
    }
}

/// As `[panel, point, input channel, column of the panel]`. It is empty if the weights do not suit the method.
fn transform_filters(weight: &View) -> Scratch {
    let n = weight.layout.shape[0];
    let channels = weight.layout.shape[1];
    let width = tile::tile_columns::<f32>();
    // A filter's weights are gathered in the order that they lie in, which is fastest.
    let filter = weight.layout.select_axes(1..4);
    let order = filter.other_memory_order().unwrap_or_else(|| (0..3).collect());
    let filter = filter.select_axes(order.iter().copied());
    let gathered = Layout::contiguous(&filter.shape).select_axes(inverse(&order));
    let filter = filter.coalesced();

    let mut all = Scratch::default();
    let is_even = AtomicBool::new(true);
    let panels = all
        .resized::<f32>(POINTS * channels * n)
        .chunks_mut(POINTS * channels * width)
        .zip(blocks(0..n, width));
    parallel::for_each(
        parallel::threads_for(channels * n, 1 << 12),
        panels,
        Scratch::default,
        |scratch, (planes, columns)| {
            let block = |run| {
                Matrix::of_run(&weight.storage, run, n, weight.layout.strides[0])
                    .block(0..run.len, columns.clone())
            };
            let weights = scratch.resized::<f32>(9 * channels * columns.len());
            packed::pack(
                &filter.runs(0..9 * channels).map(block).collect::<Vec<_>>(),
                width,
                weights,
            );
            is_even.fetch_and(
                simd::dispatch(Filters { weights, gathered: &gathered, planes }),
                Relaxed,
            );
        },
    );
    if is_even.into_inner() { all } else { Scratch::default() }
}

/// One panel's filters.
struct Filters<'a> {
    /// A row of output channels for each input channel and tap.
    weights: &'a [f32],
    /// Numbers those rows.
    gathered: &'a Layout,
    planes: &'a mut [f32],
}

impl WithSimd for Filters<'_> {
    /// Whether all the taps weigh about the same, and have few holes.
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        let channels = self.gathered.shape[0];
        let strides = &self.gathered.strides;
        let width = self.weights.len() / self.gathered.len();
        let mut masses = vec![0f32; 9 * width];
        let mut holes = masses.clone();
        let mut totals = vec![0f32; width];
        for channel in 0..channels {
            let mut taps: [[&[f32]; 3]; 3] = Default::default();
            totals.fill(0.0);
            for (tap, masses) in masses.chunks_exact_mut(width).enumerate() {
                let row = &self.weights[(channel * strides[0]
                    + tap / 3 * strides[1]
                    + tap % 3 * strides[2])
                    * width..][..width];
                taps[tap / 3][tap % 3] = row;
                for ((mass, total), weight) in masses.iter_mut().zip(&mut totals).zip(row) {
                    *mass += weight.abs();
                    *total += weight.abs();
                }
            }
            for (holes, row) in holes.chunks_exact_mut(width).zip(taps.as_flattened()) {
                for ((holes, total), weight) in holes.iter_mut().zip(&totals).zip(*row) {
                    *holes += if weight.abs() < HOLE_SHARE * total { 1.0 } else { 0.0 };
                }
            }
            transforms::filter(simd, taps, &mut self.planes[channel * width..], channels * width);
        }
        holes.iter().all(|&count| count <= MAX_HOLES)
            && (0..width).all(|column| {
                let mut masses = masses[column..].iter().step_by(width);
                let least = masses.clone().fold(f32::INFINITY, |least, &mass| least.min(mass));
                masses.all(|&mass| mass < 1e18 && mass <= MAX_TAP_RATIO * least)
            })
    }
}

/// Some rows of tiles, for some output channels.
struct Band<'a, 'b> {
    images: Images<'a>,
    /// From the first of those channels on.
    filters: &'a [f32],
    /// Of an output image.
    size: [usize; 2],
    tiles: Range<usize>,
    /// The number of the first output pixel, which `out` starts with.
    first_row: usize,
    out: Vec<&'b mut [f32]>,
    inputs: &'a mut Scratch,
    sums: &'a mut Scratch,
}

impl WithSimd for Band<'_, '_> {
    /// Whether its inputs suit the method.
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) -> bool {
        let channels = self.images.zeros.len();
        let [height, width] = self.size;
        let grid = self.size.map(|size| size.div_ceil(2));
        let each = self.tiles.len().div_ceil(self.tiles.len().div_ceil(MAX_TILES + MAX_TILES / 2));
        for tiles in blocks(self.tiles.clone(), each) {
            let tiles: Vec<_> = tiles.map(|number| Tile::numbered(number, grid)).collect();
            let input_len = plane_len(tiles.len(), channels);
            let inputs = self.inputs.resized::<f32>(POINTS * input_len);
            for (number, &tile) in tiles.iter().enumerate() {
                if !transforms::input(
                    simd,
                    &self.images,
                    tile,
                    &mut inputs[number * channels..],
                    input_len,
                )
                .are_even(MAX_SHARE)
                {
                    return false;
                }
            }
            for columns in blocks(0..self.out[0].len(), tile::tile_columns::<f32>()) {
                let sum_len = plane_len(tiles.len(), columns.len());
                let sums = self.sums.resized::<f32>(POINTS * sum_len);
                let filters = self.filters[columns.start * POINTS * channels..]
                    .chunks(channels * columns.len());
                let mut out = Vec::with_capacity(tiles.len());
                for ((inputs, sums), panel) in
                    inputs.chunks(input_len).zip(sums.chunks_mut(sum_len)).zip(filters)
                {
                    out.clear();
                    out.extend(sums.chunks_exact_mut(columns.len()).take(tiles.len()));
                    let rows = Rows {
                        values: inputs,
                        start: |tile| tile * channels,
                        span: channels,
                        offsets: None,
                    };
                    rows.multiply(
                        simd,
                        panel,
                        Upcoming::after(panel),
                        &mut out,
                        0..columns.len(),
                        false,
                    );
                }
                for (number, tile) in tiles.iter().enumerate() {
                    let first =
                        (tile.image * height + tile.row) * width + tile.column - self.first_row;
                    for column in (0..columns.len()).step_by(S::F32_LANES) {
                        let square = transforms::output(
                            simd,
                            &sums[number * columns.len() + column..],
                            sum_len,
                        );
                        for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                            if tile.row + i < height && tile.column + j < width {
                                f32::store::<S>(
                                    square[i][j],
                                    &mut self.out[first + i * width + j][columns.start + column..],
                                );
                            }
                        }
                    }
                }
            }
        }
        true
    }
}
