//! Fourier transforms, against their sums in f64.

use std::f64::consts::TAU;

use anygpu::{
    Complex32, Complex64, DType, Device, Result, Tensor,
    fft::{self, Norm, Options},
    ndarray::{Axis, Slice},
};
use fastrand::Rng;

use crate::{
    complex_reference::{Numbers, complex_dtypes, download, random, upload},
    isolated,
    reference::{assert_refused, assert_within, vector},
};

crate::cases! {
    Driver, Split: each_kind_of_length;
    Kernel, Split: real_signals, several_axes;
    Kernel: every_short_length, long_lines, ends_of_a_real_spectrum;
    Host: lengths_and_scales, frequencies_and_shifts, refusals;
    Host, GpuOnly: launches_and_passes;
    Sweep, Large: a_million_points;
}

/// The sum that defines a transform of `len` points. The direction is the exponent's sign.
fn by_sums(x: &Numbers, axis: usize, len: usize, direction: f64) -> Numbers {
    let roots = Vec::from_iter(
        (0..len).map(|power| Complex64::cis(direction * TAU * power as f64 / len as f64)),
    );
    let mut shape = x.shape().to_vec();
    shape[axis] = len;
    let mut y = Numbers::zeros(shape);
    for (line, mut spectrum) in x.lanes(Axis(axis)).into_iter().zip(y.lanes_mut(Axis(axis))) {
        for (frequency, sum) in spectrum.iter_mut().enumerate() {
            *sum = line
                .iter()
                .take(len)
                .enumerate()
                .map(|(at, z)| z * roots[at * frequency % len])
                .sum();
        }
    }
    y
}

/// The bound of `docs/linalg.md`, on the Euclidean norm of the error.
#[track_caller]
fn assert_accurate(what: &str, tensor: &Tensor, expected: &Numbers) {
    let found = download(tensor).unwrap();
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let norm = |all: &Numbers| all.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
    let error = norm(&(found - expected)) / norm(expected);
    let bound = if tensor.dtype().real() == DType::F64 { 1e-14 } else { 1e-6 };
    assert!(error <= bound, "{what}: {tensor:?} is off by {error:e}");
}

fn check_complex(shape: &[usize], axis: usize, dtype: DType, device: &Device) -> Result<()> {
    let (x, len) = (random(&mut Rng::with_seed(1), shape, dtype), shape[axis]);
    let spectrum = fft::fft(&upload(&x, dtype, device), axis as isize)?;
    assert_accurate("fft", &spectrum, &by_sums(&x, axis, len, -1.0));
    let inverse = by_sums(&download(&spectrum)?, axis, len, 1.0) / Complex64::from(len as f64);
    assert_accurate("ifft", &fft::ifft(&spectrum, axis as isize)?, &inverse);
    Ok(())
}

fn check_real(shape: &[usize], axis: usize, dtype: DType, device: &Device) -> Result<()> {
    let (x, len) = (random(&mut Rng::with_seed(2), shape, dtype), shape[axis]);
    let half =
        by_sums(&x, axis, len, -1.0).slice_axis(Axis(axis), Slice::from(..=len / 2)).to_owned();
    assert_accurate("rfft", &fft::rfft(&upload(&x, dtype, device), axis as isize)?, &half);
    let half = upload(&half, dtype.complex().unwrap(), device);
    assert_accurate(
        "irfft",
        &fft::irfft(&half, Options::along(&[axis as isize]).lengths(&[len]))?,
        &x,
    );
    Ok(())
}

/// A power of two, all the radices, and primes. With tiny limits the longer ones take the definition.
fn each_kind_of_length(device: &Device) -> Result<()> {
    for dtype in complex_dtypes(device) {
        for len in [32, 2 * 3 * 5 * 7, 11 * 13, 17, 251] {
            check_complex(&[3, len], 1, dtype, device)?;
        }
    }
    Ok(())
}

fn every_short_length(device: &Device) -> Result<()> {
    for len in 1..=70 {
        check_complex(&[len], 0, DType::C64, device)?;
        check_real(&[2, len], 1, DType::F32, device)?;
    }
    check_complex(&[700, 6], 1, DType::C64, device)
}

fn real_signals(device: &Device) -> Result<()> {
    for len in [16, 45, 37, 300, 263] {
        check_real(&[2, len], 1, DType::F32, device)?;
    }
    check_real(&[12, 35], 0, DType::F32, device)
}

/// These fill the larger tile, or take several passes, with and without a convolution.
fn long_lines(device: &Device) -> Result<()> {
    for dtype in complex_dtypes(device) {
        for len in [2039, 4096, 4290, 4099] {
            check_complex(&[len], 0, dtype, device)?;
        }
    }
    check_complex(&[4200, 2], 0, DType::C64, device)?;
    check_real(&[2, 4608], 1, DType::F32, device)?;
    check_real(&[2053], 0, DType::F32, device)
}

fn several_axes(device: &Device) -> Result<()> {
    let x = random(&mut Rng::with_seed(3), &[6, 19, 20], DType::F32);
    let tensor = upload(&x, DType::F32, device);
    let expected = by_sums(&by_sums(&x, 0, 6, -1.0), 1, 19, -1.0);
    assert_accurate("fft", &fft::fft(&tensor, [0, 1])?, &expected);
    let half = fft::rfft(&tensor.t(), [2, 0])?;
    assert_accurate(
        "rfft of a view",
        &half.t(),
        &expected.slice_axis(Axis(0), Slice::from(..4)).to_owned(),
    );
    assert_accurate("irfft", &fft::irfft(&half, [2, 0])?.t(), &x);
    Ok(())
}

/// The signal is a few waves, whose spectrum is known.
fn a_million_points(device: &Device) -> Result<()> {
    for len in [1 << 20, 1_000_003] {
        let waves = [(1, Complex64::new(1.0, 2.0)), (777_777, Complex64::new(-0.5, 0.25))];
        let wave = |at: usize, (frequency, size): (usize, Complex64)| {
            size * Complex64::cis(TAU * (at * frequency % len) as f64 / len as f64)
        };
        let x = Numbers::from_shape_fn(&[len][..], |at| {
            waves.into_iter().map(|own| wave(at[0], own)).sum()
        });
        let mut expected = Numbers::zeros(&[len][..]);
        waves.into_iter().for_each(|(frequency, size)| expected[frequency] = size);
        assert_accurate(
            "fft",
            &fft::fft(&upload(&x, DType::C64, device), Options::along(&[0]).norm(Norm::Forward))?,
            &expected,
        );
    }
    Ok(())
}

fn ends_of_a_real_spectrum(device: &Device) -> Result<()> {
    let of_length = |len| Options::along(&[0]).lengths(&[len]);
    let spectrum = fft::rfft(&vector(&[-9f32, 1., 3.], device), 0)?;
    assert_within(&fft::irfft(&spectrum, of_length(3))?, &[-9., 1., 3.], [1e-5, 1e-6]);
    let spectrum =
        vector(&[(1., 5.), (2., 1.), (3., 7.)].map(|(re, im)| Complex32::new(re, im)), device);
    assert_within(&fft::irfft(&spectrum, of_length(4))?, &[2., -1., 0., 0.], [1e-5, 1e-6]);
    Ok(())
}

fn lengths_and_scales(device: &Device) -> Result<()> {
    let x = random(&mut Rng::with_seed(4), &[9, 3], DType::C64);
    let tensor = upload(&x, DType::C64, device);
    for len in [4, 23] {
        let sums = |direction| by_sums(&x, 0, len, direction);
        let size = len as f64;
        for (norm, [forward, inverse]) in [
            (Norm::Backward, [1.0, size]),
            (Norm::Ortho, [size.sqrt(); 2]),
            (Norm::Forward, [size, 1.0]),
        ] {
            let options = Options::along(&[0]).lengths(&[len]).norm(norm);
            assert_accurate(
                "fft",
                &fft::fft(&tensor, options.clone())?,
                &(sums(-1.0) / Complex64::from(forward)),
            );
            assert_accurate(
                "ifft",
                &fft::ifft(&tensor, options.clone())?,
                &(sums(1.0) / Complex64::from(inverse)),
            );

            let mut symmetric = x.slice_axis(Axis(0), Slice::from(..9.min(len / 2 + 1))).to_owned();
            for (bin, mut row) in symmetric.outer_iter_mut().enumerate() {
                row.mapv_inplace(
                    |z| if bin == 0 || 2 * bin == len { z.re.into() } else { z * 2.0 },
                );
            }
            let spectrum =
                by_sums(&symmetric, 0, len, -1.0).mapv(|z| Complex64::from(z.re / forward));
            assert_accurate("hfft", &fft::hfft(&tensor, options.clone())?, &spectrum);
            let half = by_sums(&x.mapv(|z| z.re.into()), 0, len, 1.0)
                .slice_axis(Axis(0), Slice::from(..=len / 2))
                .mapv(|z| z / inverse);
            assert_accurate("ihfft", &fft::ihfft(&tensor.real(), options)?, &half);
        }
    }
    assert_eq!(fft::rfft(&Tensor::zeros(&[0, 8], DType::F32, device)?, 1)?.shape(), [0, 5]);
    Ok(())
}

fn frequencies_and_shifts(device: &Device) -> Result<()> {
    let frequencies = fft::fftfreq(5, 0.1, DType::F32, device)?;
    assert_within(&frequencies, &[0., 2., 4., -4., -2.], [1e-5, 0.0]);
    assert_within(&fft::rfftfreq(5, 0.1, DType::F32, device)?, &[0., 2., 4.], [1e-5, 0.0]);
    let shifted = fft::fftshift(&frequencies, &[0])?;
    assert_within(&shifted, &[-4., -2., 0., 2., 4.], [1e-5, 0.0]);
    assert_eq!(fft::ifftshift(&shifted, &[0])?.to_vec::<f32>()?, frequencies.to_vec::<f32>()?);
    Ok(())
}

fn refusals(device: &Device) -> Result<()> {
    let x = Tensor::ones(&[1, 4], DType::F32, device)?;
    assert_refused(fft::fft(&x.cast(DType::F16), 0), &["fft", "f16", "cast"]);
    assert_refused(fft::rfft(&x.cast(DType::C64), 0), &["rfft", "c64", "real()"]);
    assert_refused(fft::fft(&x, 2), &["axis 2"]);
    assert_refused(fft::fft(&x, [1, -1]), &["twice"]);
    assert_refused(fft::irfft(&x, 0), &["lengths [0]"]);
    assert_refused(fft::fft(&x, Options::along(&[0]).lengths(&[2, 2])), &["lengths [2, 2]"]);
    #[cfg(target_pointer_width = "64")]
    assert_refused(fft::fft(&x, Options::along(&[1]).lengths(&[1 << 50])), &["out of memory"]);
    assert_refused(fft::fftfreq(0, 1.0, DType::F32, device), &["length is 0"]);
    Ok(())
}

fn launches_and_passes(device: &Device) -> Result<()> {
    let device = &isolated(device);
    for (shape, most) in [([9, 2048], 1), ([9, 2039], 1), ([9, 1000], 1), ([1, 1 << 20], 3)] {
        let x = Tensor::zeros(&shape, DType::C64, device)?.eval()?;
        let before = device.stats();
        fft::fft(&x, -1)?;
        let after = device.stats();
        assert!(after.launches - before.launches <= most, "{shape:?}: {after:?}");
        assert!(
            after.bytes_moved - before.bytes_moved <= most * 16 * x.len() as u64,
            "{shape:?}: {after:?}"
        );
        assert_eq!(after.waits, before.waits);
    }
    Ok(())
}
