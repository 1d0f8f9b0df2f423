//! Fourier transforms, by `rustfft` and `realfft`. Threads share out the lines.

use std::{any::Any, sync::Arc};

use anygpu_routines::fft::{self, ComplexToReal, FftDirection, Precision, RealToComplex};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ndarray::{ArrayViewMut2, ArrayViewMut3, Axis, NdFloat};
use num_complex::Complex;
use parking_lot::Mutex;

use super::{blocks::blocks, parallel, simd};
use crate::{
    DType, Result,
    backend::recent::Recent,
    op::{Fft, FftKind},
    storage::HostBuffer,
};

/// The least points in a task.
const TASK: usize = 1 << 13;

/// So many neighbouring columns are transformed together, so that whole cache lines are read and written.
const COLUMNS: usize = 16;

/// So many points of each of those columns are transposed together, so that their cache misses overlap.
const POINTS: usize = 8;

/// Keeps the lines in a buffer out of each other's sets of the cache.
const GAP: usize = 16;

#[derive(PartialEq)]
pub(super) struct PlanKey {
    kind: FftKind,
    len: usize,
    dtype: DType,
}

pub(super) type Plans = Recent<PlanKey, Arc<dyn Any + Send + Sync>>;

trait Real: Precision + NdFloat + Pod {}
impl<T: Precision + NdFloat + Pod> Real for T {}

enum Plan<T> {
    Complex(Arc<dyn fft::Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

impl<T: Real> Plan<T> {
    fn new(kind: FftKind, len: usize) -> Self {
        match kind {
            FftKind::Forward => Self::Complex(T::complex(len, FftDirection::Forward)),
            FftKind::Inverse => Self::Complex(T::complex(len, FftDirection::Inverse)),
            FftKind::FromReal => Self::FromReal(T::real_to_complex(len)),
            FftKind::ToReal => Self::ToReal(T::complex_to_real(len)),
        }
    }

    fn scratch_points(&self) -> usize {
        match self {
            Self::Complex(plan) => plan.get_outofplace_scratch_len(),
            Self::FromReal(plan) => plan.get_scratch_len(),
            Self::ToReal(plan) => plan.get_scratch_len(),
        }
    }

    /// It spoils the source.
    fn run(&self, source: &mut [T], output: &mut [T], scratch: &mut [Complex<T>], scale: T) {
        const FITS: &str = "the buffers have the plan's lengths";
        match self {
            Self::Complex(plan) => plan.process_outofplace_with_scratch(
                cast_slice_mut(source),
                cast_slice_mut(output),
                scratch,
            ),
            Self::FromReal(plan) => {
                plan.process_with_scratch(source, cast_slice_mut(output), scratch).expect(FITS)
            }
            Self::ToReal(plan) => {
                source[1] = T::zero();
                if output.len().is_multiple_of(2) {
                    source[output.len() + 1] = T::zero();
                }
                plan.process_with_scratch(cast_slice_mut(source), output, scratch).expect(FITS)
            }
        }
        if scale != T::one() {
            simd::vectorize(
                #[inline(always)]
                || output.iter_mut().for_each(|value| *value *= scale),
            );
        }
    }
}

pub(super) fn run(op: &Fft, plans: &Plans, output: &mut [u8]) -> Result<()> {
    match op.source.storage.dtype {
        DType::F32 => transform::<f32>(op, plans, cast_slice_mut(output)),
        _ => transform::<f64>(op, plans, cast_slice_mut(output)),
    }
}

/// Some of the output, as `[outer, points, parts of inner]`, and where it starts.
struct Task<'a, T> {
    outer: usize,
    inner: usize,
    output: ArrayViewMut3<'a, T>,
}

fn transform<T: Real>(op: &Fft, plans: &Plans, output: &mut [T]) -> Result<()> {
    let &Fft { kind, len, scale, ref source } = op;
    let dtype = source.storage.dtype;
    let key = PlanKey { kind, len, dtype };
    let plan =
        plans.get(key, 8 * len * dtype.size(), || Ok(Arc::new(Plan::<T>::new(kind, len))))?;
    let plan: &Plan<T> = plan.downcast_ref().expect("its key has the dtype");
    let scale = T::from(scale).expect("both are floats");

    let (outer, inner) = (source.layout.shape[0], source.layout.shape[2]);
    let (points, parts) = (kind.output_points(len), kind.output_parts());
    let (source_len, output_len) = (kind.source_points(len) * kind.source_parts(), points * parts);
    let columns = inner.min(COLUMNS);
    let rows = TASK.div_ceil(len * columns);
    let threads = parallel::threads_for(outer * inner * len, TASK)
        .min(outer.div_ceil(rows) * inner.div_ceil(columns));

    let sources_len = columns * (source_len + GAP);
    let outputs_len = if inner == 1 { 0 } else { columns * (output_len + GAP) };
    let buffer =
        |_| HostBuffer::allocate(dtype, 2 * plan.scratch_points() + sources_len + outputs_len);
    let spare = Mutex::new((0..threads).map(buffer).collect::<Result<Vec<_>>>()?);
    let whole = ArrayViewMut3::from_shape([outer, points, inner * parts], output)
        .expect("that is its shape");
    let tasks = pieces(whole, Axis(0), rows).enumerate().flat_map(|(row, view)| {
        let task =
            move |(column, output)| Task { outer: row * rows, inner: column * columns, output };
        pieces(view, Axis(2), columns * parts).enumerate().map(task)
    });
    parallel::for_each(
        threads,
        tasks,
        || spare.lock().pop().expect("there is one for each thread"),
        |buffer, mut task| {
            let (scratch, lines) =
                cast_slice_mut::<u8, T>(buffer.bytes_mut()).split_at_mut(2 * plan.scratch_points());
            let (scratch, (sources, outputs)) =
                (cast_slice_mut(scratch), lines.split_at_mut(sources_len));
            for (outer, mut output) in (task.outer..).zip(task.output.outer_iter_mut()) {
                let sources = &mut sources[..output.ncols() / parts * (source_len + GAP)];
                match kind.source_parts() {
                    1 => gather::<T, 1>(op, [outer, task.inner], sources),
                    _ => gather::<T, 2>(op, [outer, task.inner], sources),
                }
                if inner == 1 {
                    let output = output.as_slice_mut().expect("it is one whole line");
                    plan.run(&mut sources[..source_len], output, scratch, scale);
                    continue;
                }
                for (source, line) in
                    sources.chunks_mut(source_len + GAP).zip(outputs.chunks_mut(output_len + GAP))
                {
                    plan.run(&mut source[..source_len], &mut line[..output_len], scratch, scale);
                }
                match parts {
                    1 => scatter::<T, 1>(outputs, output_len + GAP, output),
                    _ => scatter::<T, 2>(outputs, output_len + GAP, output),
                }
            }
        },
    );
    Ok(())
}

fn pieces<T>(
    view: ArrayViewMut3<'_, T>,
    axis: Axis,
    size: usize,
) -> impl Iterator<Item = ArrayViewMut3<'_, T>> {
    let mut rest = Some(view);
    std::iter::from_fn(move || {
        let view = rest.take().filter(|view| view.len_of(axis) > 0)?;
        let size = size.min(view.len_of(axis));
        let (piece, later) = view.split_at(axis, size);
        rest = Some(later);
        Some(piece)
    })
}

/// Fills `lines` with neighbouring lines of the source, each padded with zeros and followed by a [`GAP`].
fn gather<T: Real, const PARTS: usize>(op: &Fft, [outer, inner]: [usize; 2], lines: &mut [T]) {
    let layout = &op.source.layout;
    let (points, stride, inner_stride) = (layout.shape[1], layout.strides[1], layout.strides[2]);
    let start = layout.offset + outer * layout.strides[0] + inner * inner_stride;
    let source = &cast_slice::<u8, T>(op.source.storage.host_bytes())[start..];
    let pitch = op.kind.source_points(op.len) * PARTS + GAP;
    for (column, line) in lines.chunks_exact_mut(pitch).enumerate() {
        line[points * PARTS..].fill(T::zero());
        if stride == PARTS {
            line[..points * PARTS]
                .copy_from_slice(&source[column * inner_stride..][..points * PARTS]);
        }
    }
    if stride == PARTS {
        return;
    }
    let columns = lines.len() / pitch;
    let mut tile = [[[T::zero(); PARTS]; COLUMNS]; POINTS];
    for block in blocks(0..points, POINTS) {
        for (row, point) in tile.iter_mut().zip(block.clone()) {
            let values = &source[point * stride..];
            if inner_stride == PARTS && columns == COLUMNS {
                row.as_flattened_mut().copy_from_slice(&values[..COLUMNS * PARTS]);
                continue;
            }
            for (column, value) in row[..columns].iter_mut().enumerate() {
                value.copy_from_slice(&values[column * inner_stride..][..PARTS]);
            }
        }
        for (column, line) in (0..COLUMNS).zip(lines.chunks_exact_mut(pitch)) {
            for (value, row) in line.as_chunks_mut().0[block.clone()].iter_mut().zip(&tile) {
                *value = row[column];
            }
        }
    }
}

/// Writes each line to a column.
fn scatter<T: Real, const PARTS: usize>(
    lines: &[T],
    pitch: usize,
    mut output: ArrayViewMut2<'_, T>,
) {
    let mut tile = [[[T::zero(); PARTS]; COLUMNS]; POINTS];
    for block in blocks(0..output.nrows(), POINTS) {
        for (column, line) in (0..COLUMNS).zip(lines.chunks_exact(pitch)) {
            for (value, row) in line.as_chunks().0[block.clone()].iter().zip(&mut tile) {
                row[column] = *value;
            }
        }
        for (row, point) in tile.iter().zip(block) {
            let own = output.row_mut(point).into_slice().expect("its last axis is dense");
            own.copy_from_slice(&row.as_flattened()[..own.len()]);
        }
    }
}
