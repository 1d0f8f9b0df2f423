//! The tables that `shaders/fft.wgsl` reads. They are computed on the host in f64, since drivers' sines are inexact.

use std::{f64::consts::TAU, sync::Arc};

use anygpu_routines::fft::{FftDirection, Precision};
use num_complex::Complex64;

use super::plan::radices;
use crate::{
    DType, Result,
    backend::{gpu::Gpu, recent::Recent},
    storage::Storage,
};

pub(in crate::backend::gpu) type Tables = Recent<(Table, DType), Arc<Storage>>;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::backend::gpu) enum Table {
    /// For a pass of short transforms of `points`, over lines of `len`.
    Roots { points: usize, len: usize },
    /// For a signal whose convolution has length `len`.
    Chirp { signal_len: usize, len: usize },
}

/// A line's roots are products from two tables, of which the fine one has 2 to this power.
pub(super) fn fine_bits(len: usize) -> u32 {
    len.ilog2().div_ceil(2)
}

/// `exp(-2 pi i power / len)`, from an angle of at most a quarter turn, so that the axes' roots are exact.
fn root(power: usize, len: usize) -> Complex64 {
    let (quarters, rest) = (4 * power / len % 4, 4 * power % len);
    Complex64::cis(-TAU * rest as f64 / (4 * len) as f64) * (-Complex64::I).powu(quarters as u32)
}

impl Table {
    pub(super) fn points(self) -> usize {
        match self {
            Self::Roots { points, len } if points == len => 2 * points,
            Self::Roots { points, len } => {
                2 * points + (1 << fine_bits(len)) + len.div_ceil(1 << fine_bits(len))
            }
            Self::Chirp { signal_len, len } => signal_len + len,
        }
    }

    fn values(self) -> Vec<Complex64> {
        let mut values = Vec::with_capacity(self.points());
        match self {
            Self::Roots { points, len } => {
                values.extend((0..points).map(|power| root(power, points)));
                let radices = radices(points).expect("a pass has small factors");
                values.extend(
                    (0..points)
                        .map(|frequency| Complex64::from(reversed(frequency, &radices) as f64)),
                );
                if points < len {
                    let fine = 1 << fine_bits(len);
                    values.extend(
                        (0..fine).chain((0..len).step_by(fine)).map(|power| root(power, len)),
                    );
                }
            }
            Self::Chirp { signal_len, len } => {
                let period = 2 * signal_len;
                let square = |index: usize| (index as u64 * index as u64 % period as u64) as usize;
                values.extend((0..signal_len).map(|index| root(square(index), period)));
                values.resize(signal_len + len, Complex64::ZERO);
                let (chirp, filter) = values.split_at_mut(signal_len);
                for (index, value) in chirp.iter().enumerate() {
                    filter[index] = value.conj() / len as f64;
                    filter[(len - index) % len] = filter[index];
                }
                f64::complex(len, FftDirection::Forward).process(filter);
            }
        }
        values
    }
}

/// Where decimation in frequency leaves a frequency.
fn reversed(mut frequency: usize, radices: &[usize]) -> usize {
    let mut position = 0;
    for radix in radices {
        position = position * radix + frequency % radix;
        frequency /= radix;
    }
    position
}

impl Gpu {
    pub(super) fn table(&self, table: Table, dtype: DType) -> Result<Arc<Storage>> {
        self.fft_tables.get((table, dtype), 2 * table.points() * dtype.size(), || {
            let values = table.values();
            let doubles: &[f64] = bytemuck::cast_slice(&values);
            let stored = match dtype {
                DType::F64 => self.store(dtype, bytemuck::cast_slice(doubles)),
                _ => self.store(
                    dtype,
                    bytemuck::cast_slice(&Vec::from_iter(doubles.iter().map(|&part| part as f32))),
                ),
            };
            stored.map(Arc::new)
        })
    }
}
