//! Moves elements between buffers and the wide types that they are computed in.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::{bf16, f16, slice::HalfFloatSliceExt};

use super::{
    addresses::Stretch,
    simd::{self, map_lanes},
};
use crate::{DType, layout::Run};

/// Evaluates `$body` with `$T` as the unsigned integer of a dtype's size.
macro_rules! with_bits {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype.size() {
            1 => {
                type $T = u8;
                $body
            }
            2 => {
                type $T = u16;
                $body
            }
            4 => {
                type $T = u32;
                $body
            }
            _ => {
                type $T = u64;
                $body
            }
        }
    };
}
pub(super) use with_bits;

/// The size of a dtype's wide values here, where bools stay bytes.
pub(super) fn wide_size(dtype: DType) -> usize {
    if dtype == DType::Bool { 1 } else { dtype.wide().size() }
}

fn gather<A: Pod, B: Pod>(
    source: &[u8],
    from: Stretch<'_>,
    out: &mut [u8],
    convert: impl Fn(A) -> B,
) {
    let (source, out) =
        (cast_slice::<u8, A>(source), &mut cast_slice_mut::<u8, B>(out)[..from.len()]);
    match from {
        Stretch::Run(Run { offset, stride: 0, .. }) => {
            let value = convert(source[offset]);
            simd::vectorize(
                #[inline(always)]
                || out.fill(value),
            )
        }
        Stretch::Run(Run { offset, stride: 1, len }) => {
            let source = &source[offset..][..len];
            map_lanes!(out, |source: A| -> B { convert(source) })
        }
        // As the parts of complex numbers lie. The last may end its buffer.
        Stretch::Run(Run { offset, stride: 2, len: len @ 1.. }) => simd::vectorize(
            #[inline(always)]
            || {
                let (pairs, last) = source[offset..][..2 * len - 1].as_chunks::<2>();
                out.iter_mut().zip(pairs).for_each(|(out, pair)| *out = convert(pair[0]));
                out[len - 1] = convert(last[0]);
            },
        ),
        Stretch::Rows { first: Run { offset, stride: stride @ (0 | 1), len }, step, .. } => {
            simd::vectorize(
                #[inline(always)]
                || {
                    for (row, out) in out.chunks_exact_mut(len).enumerate() {
                        let source = &source[offset + row * step..];
                        if stride == 0 && len > 4 * VECTOR {
                            out.fill(convert(source[0]));
                        } else if stride == 0 {
                            in_vectors(out, |_, out| *out = [convert(source[0]); VECTOR]);
                        } else {
                            map_row(&source[..len], out, &convert);
                        }
                    }
                },
            )
        }
        _ => from.zip(out.iter_mut(), |out, at| *out = convert(source[at])),
    }
}

/// No row of a [`Stretch::Rows`] is shorter.
const VECTOR: usize = 8;

/// Covers a row with vectors, of which the last may overlap. So a short row needs no scalar loop.
#[inline(always)]
fn in_vectors<T>(row: &mut [T], mut write: impl FnMut(usize, &mut [T; VECTOR])) {
    let (vectors, rest) = row.as_chunks_mut();
    for (number, vector) in vectors.iter_mut().enumerate() {
        write(number * VECTOR, vector);
    }
    if !rest.is_empty() {
        write(row.len() - VECTOR, row.last_chunk_mut().expect("it has a vector"));
    }
}

#[inline(always)]
fn map_row<A: Copy, B>(source: &[A], out: &mut [B], convert: &impl Fn(A) -> B) {
    if out.len() >= 4 * VECTOR {
        return out.iter_mut().zip(source).for_each(|(out, &value)| *out = convert(value));
    }
    in_vectors(out, |start, out| {
        let values: [A; VECTOR] =
            *source[start..].first_chunk().expect("the rows are equally long");
        *out = values.map(convert);
    });
}

/// Copies a stretch's bits to the start of `out`.
pub(super) fn copy(dtype: DType, source: &[u8], from: Stretch<'_>, out: &mut [u8]) {
    with_bits!(dtype, T => gather(source, from, out, |bits: T| bits))
}

/// The reverse of [`copy`], into an output that starts at the address `origin`.
pub(super) fn spread(dtype: DType, values: &[u8], to: Stretch<'_>, origin: usize, out: &mut [u8]) {
    with_bits!(dtype, T => {
        let out: &mut [T] = cast_slice_mut(out);
        let values: &[T] = cast_slice(values);
        match to {
            Stretch::Rows { first: Run { offset, stride: 1, len }, step, .. } => simd::vectorize(
                #[inline(always)]
                || for (row, values) in values.chunks_exact(len).enumerate() {
                    map_row(values, &mut out[offset + row * step - origin..][..len], &|value| value);
                },
            ),
            _ => to.zip(values.iter(), |&value, at| out[at - origin] = value),
        }
    })
}

/// Reads a stretch to the start of `out`, in the dtype's wide type.
pub(super) fn widen(dtype: DType, source: &[u8], from: Stretch<'_>, out: &mut [u8]) {
    match (dtype, from) {
        (DType::F16, Stretch::Run(Run { offset, stride: 1, len })) => simd::widen_halves(
            &cast_slice(source)[offset..][..len],
            &mut cast_slice_mut(out)[..len],
        ),
        (DType::F16, Stretch::Rows { first: first @ Run { stride: 1, .. }, count, step }) => {
            for (row, out) in out.chunks_mut(4 * first.len).take(count).enumerate() {
                widen(
                    dtype,
                    source,
                    Stretch::Run(Run { offset: first.offset + row * step, ..first }),
                    out,
                );
            }
        }
        (DType::F16, _) => gather(source, from, out, f16::to_f32),
        (DType::BF16, _) => gather(source, from, out, |bits: u16| u32::from(bits) << 16),
        (DType::U8, _) => gather(source, from, out, |byte: u8| u32::from(byte)),
        (DType::U16, _) => gather(source, from, out, |value: u16| u32::from(value)),
        (DType::I8, _) => gather(source, from, out, |value: i8| i32::from(value)),
        (DType::I16, _) => gather(source, from, out, |value: i16| i32::from(value)),
        _ => copy(dtype, source, from, out),
    }
}

/// Stores wide values as `dtype`. The two slices have as many elements.
pub(super) fn narrow(dtype: DType, wide: &[u8], out: &mut [u8]) {
    match dtype {
        DType::F16 => cast_slice_mut::<u8, f16>(out).convert_from_f32_slice(cast_slice(wide)),
        DType::BF16 => map_lanes!(out, |wide: f32| -> bf16 { bf16::from_f32(wide) }),
        DType::U8 | DType::I8 => map_lanes!(out, |wide: u32| -> u8 { wide as u8 }),
        DType::U16 | DType::I16 => map_lanes!(out, |wide: u32| -> u16 { wide as u16 }),
        _ => out.copy_from_slice(wide),
    }
}

/// Replaces wide values by the nearest that a narrower `dtype` holds. Integers wrap.
pub(super) fn round(dtype: DType, wide: &mut [u8]) {
    let mut stored = [0u16; 256];
    for wide in wide.chunks_mut(stored.len() * 4) {
        let len = wide.len() / 4;
        let stored = &mut cast_slice_mut(&mut stored)[..len * dtype.size()];
        narrow(dtype, wide, stored);
        widen(dtype, stored, Stretch::Run(Run { offset: 0, stride: 1, len }), wide);
    }
}
