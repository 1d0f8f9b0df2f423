//! Discrete Fourier transforms of f32 and f64, along any axes and for every length. It needs the feature `fft`.
//!
//! Each transform takes an axis, an array of axes, or [`Options`]. So `fft(&x, [0, 1])` is NumPy's `fft2`.

mod definition;
mod transform;

use self::transform::Transform;
use crate::{DType, Device, Error, Result, Tensor, op::FftKind};

/// Which direction divides by the number of points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Norm {
    /// The inverse transform does, as in NumPy.
    #[default]
    Backward,
    /// Both divide by its square root, and so keep the Euclidean norm.
    Ortho,
    /// The forward transform does.
    Forward,
}

/// The axes of a transform, its length along each, and its scale.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let x = Tensor::ones(&[3], DType::F32, &device)?;
/// let options = fft::Options::along(&[0]).lengths(&[4]).norm(fft::Norm::Forward);
/// assert_eq!(fft::rfft(&x, options)?.at(&[0])?.real().item::<f32>()?, 0.75);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    axes: Vec<isize>,
    lengths: Option<Vec<usize>>,
    norm: Norm,
}

impl Options {
    /// A real transform keeps half of the frequencies along the last of these axes.
    pub fn along(axes: &[isize]) -> Self {
        Self { axes: axes.into(), lengths: None, norm: Norm::default() }
    }

    /// The length of the signal along each axis, which is NumPy's `n` or `s`. The input is cut to it, or
    /// padded with zeros.
    pub fn lengths(self, lengths: &[usize]) -> Self {
        Self { lengths: Some(lengths.into()), ..self }
    }

    /// Another scale than NumPy's default.
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }

    /// With the scale of the other direction.
    fn reversed(self) -> Self {
        let norm = match self.norm {
            Norm::Backward => Norm::Forward,
            Norm::Ortho => Norm::Ortho,
            Norm::Forward => Norm::Backward,
        };
        self.norm(norm)
    }
}

impl From<isize> for Options {
    fn from(axis: isize) -> Self {
        Self::along(&[axis])
    }
}

impl<const N: usize> From<[isize; N]> for Options {
    fn from(axes: [isize; N]) -> Self {
        Self::along(&axes)
    }
}

/// The Fourier transform of real or complex numbers.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let x = Tensor::from_vec(vec![1f32, 2., 3., 4.], &[4], &device)?;
/// assert_eq!(fft::fft(&x, -1)?.to_string(), "[10+0i, -2+2i, -2+0i, -2-2i]");
/// # Ok::<(), Error>(())
/// ```
pub fn fft(x: &Tensor, options: impl Into<Options>) -> Result<Tensor> {
    along_each("fft", x, FftKind::Forward, options.into())
}

/// The inverse of [`fft`].
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let x = Tensor::normal(&[3, 5], 0, &device)?;
/// assert!(fft::ifft(&fft::fft(&x, [0, 1])?, [0, 1])?.real().allclose(&x, 1e-5, 1e-5)?);
/// # Ok::<(), Error>(())
/// ```
pub fn ifft(x: &Tensor, options: impl Into<Options>) -> Result<Tensor> {
    along_each("ifft", x, FftKind::Inverse, options.into())
}

/// The transform of real numbers. Along the last of its axes it gives the `n / 2 + 1` frequencies that are not negative.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// assert_eq!(fft::rfft(&Tensor::normal(&[6, 8], 0, &device)?, [0, 1])?.shape(), [6, 5]);
/// # Ok::<(), Error>(())
/// ```
pub fn rfft(x: &Tensor, options: impl Into<Options>) -> Result<Tensor> {
    along_each("rfft", x, FftKind::FromReal, options.into())
}

/// The inverse of [`rfft`]. From `m` frequencies it gives `2 * (m - 1)` points, so an odd length has to be given.
/// It ignores the imaginary parts that a real signal cannot have.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let x = Tensor::from_vec(vec![-9f32, 1., 3.], &[3], &device)?;
/// let back = fft::irfft(&fft::rfft(&x, 0)?, fft::Options::along(&[0]).lengths(&[3]))?;
/// assert!(back.allclose(&x, 1e-5, 0.0)?);
/// # Ok::<(), Error>(())
/// ```
pub fn irfft(x: &Tensor, options: impl Into<Options>) -> Result<Tensor> {
    along_each("irfft", x, FftKind::ToReal, options.into())
}

/// The real spectrum of a signal with Hermitian symmetry, of which half is given, as for [`irfft`].
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let half = Tensor::from_vec(vec![1f32, 2., 3.], &[3], &device)?;
/// assert_eq!(fft::hfft(&half, 0)?.to_vec::<f32>()?, [8., -2., 0., -2.]);
/// # Ok::<(), Error>(())
/// ```
pub fn hfft(x: &Tensor, options: impl Into<Options>) -> Result<Tensor> {
    along_each("hfft", &x.conj(), FftKind::ToReal, options.into().reversed())
}

/// The inverse of [`hfft`].
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let spectrum = Tensor::from_vec(vec![8f32, -2., 0., -2.], &[4], &device)?;
/// assert_eq!(fft::ihfft(&spectrum, 0)?.real().to_vec::<f32>()?, [1., 2., 3.]);
/// # Ok::<(), Error>(())
/// ```
pub fn ihfft(x: &Tensor, options: impl Into<Options>) -> Result<Tensor> {
    Ok(along_each("ihfft", x, FftKind::FromReal, options.into().reversed())?.conj())
}

/// The frequency of each point of an [`fft`] of `len` samples that are `spacing` apart.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// assert_eq!(fft::fftfreq(4, 0.5, DType::F32, &device)?.to_vec::<f32>()?, [0., 0.5, -1., -0.5]);
/// # Ok::<(), Error>(())
/// ```
pub fn fftfreq(len: usize, spacing: f64, dtype: DType, device: &Device) -> Result<Tensor> {
    let bins = Tensor::counter("fftfreq", &[len], dtype, device)?.cast(DType::I64);
    let signed = bins.less(len.div_ceil(2) as i64).select(&bins, &bins - len as i64);
    frequencies("fftfreq", &signed, len, spacing, dtype)
}

/// As [`fftfreq`], for an [`rfft`].
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// assert_eq!(fft::rfftfreq(4, 0.5, DType::F32, &device)?.to_vec::<f32>()?, [0., 0.5, 1.]);
/// # Ok::<(), Error>(())
/// ```
pub fn rfftfreq(len: usize, spacing: f64, dtype: DType, device: &Device) -> Result<Tensor> {
    let bins = Tensor::counter("rfftfreq", &[len / 2 + 1], dtype, device)?;
    frequencies("rfftfreq", &bins, len, spacing, dtype)
}

fn frequencies(
    op: &'static str,
    bins: &Tensor,
    len: usize,
    spacing: f64,
    dtype: DType,
) -> Result<Tensor> {
    bins.cast(dtype).check_float(op)?;
    if len == 0 || spacing == 0.0 {
        return Err(Error::argument(
            op,
            format!("the length is {len} and the spacing {spacing}; neither may be 0"),
        ));
    }
    Ok((bins.cast(dtype.wide()) * (1.0 / (len as f64 * spacing))).cast(dtype))
}

/// Moves the frequency 0 to the middle of some axes.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let bins = Tensor::from_vec(vec![0, 1, 2, -2, -1], &[5], &device)?;
/// assert_eq!(fft::fftshift(&bins, &[0])?.to_vec::<i32>()?, [-2, -1, 0, 1, 2]);
/// # Ok::<(), Error>(())
/// ```
pub fn fftshift(x: &Tensor, axes: &[isize]) -> Result<Tensor> {
    roll_by_halves("fftshift", x, axes, 1)
}

/// The inverse of [`fftshift`].
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let bins = Tensor::from_vec(vec![-2, -1, 0, 1, 2], &[5], &device)?;
/// assert_eq!(fft::ifftshift(&bins, &[0])?.to_vec::<i32>()?, [0, 1, 2, -2, -1]);
/// # Ok::<(), Error>(())
/// ```
pub fn ifftshift(x: &Tensor, axes: &[isize]) -> Result<Tensor> {
    roll_by_halves("ifftshift", x, axes, -1)
}

fn roll_by_halves(
    op: &'static str,
    x: &Tensor,
    axes: &[isize],
    direction: isize,
) -> Result<Tensor> {
    let roll =
        |x: Tensor, axis: usize| x.roll(direction * (x.shape()[axis] / 2) as isize, axis as isize);
    x.axes(op, axes)?.into_iter().try_fold(x.clone(), roll)
}

/// `kind` is that of the last axis. The others are complex, in the same direction.
fn along_each(op: &'static str, x: &Tensor, kind: FftKind, options: Options) -> Result<Tensor> {
    let complex = x.dtype().complex().ok_or_else(|| {
        Error::dtype(
            op,
            x.dtype(),
            "it needs f32, f64 or complex numbers; convert with `cast(DType::F32)`",
        )
    })?;
    let axes = x.axes(op, &options.axes)?;
    let lengths = options.lengths.unwrap_or_else(|| {
        let mut sizes = Vec::from_iter(axes.iter().map(|&axis| x.shape()[axis]));
        if let (FftKind::ToReal, Some(last)) = (kind, sizes.last_mut()) {
            *last = 2 * last.saturating_sub(1);
        }
        sizes
    });
    if axes.is_empty() || lengths.len() != axes.len() || lengths.contains(&0) {
        let reason = format!(
            "got axes {:?} with lengths {lengths:?}; give at least one axis, and a length of 1 or more for each",
            options.axes
        );
        return Err(Error::shape(op, x.shape(), reason));
    }

    let is_forward = matches!(kind, FftKind::Forward | FftKind::FromReal);
    let others = if is_forward { FftKind::Forward } else { FftKind::Inverse };
    let mut order = Vec::from_iter(0..axes.len());
    if kind != FftKind::ToReal {
        order.reverse();
    }
    let mut y = if kind == FftKind::FromReal {
        x.check_real(op).map(|()| x.clone())?
    } else {
        x.cast(complex)
    };
    for index in order {
        let len = lengths[index];
        let scale = match options.norm {
            Norm::Ortho => 1.0 / (len as f64).sqrt(),
            norm if (norm == Norm::Forward) == is_forward => 1.0 / len as f64,
            _ => 1.0,
        };
        let kind = if index + 1 == axes.len() { kind } else { others };
        y = Transform { op, kind, len, scale }.apply(&y, axes[index])?;
    }
    Ok(y)
}
