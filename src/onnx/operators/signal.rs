//! Fourier transforms, and the windows and filters that go with them.

use std::f64::consts::TAU;

use super::common::*;

pub(super) const OPERATORS: &[Operator] = &[
    operator("HannWindow", 1..=1, |node| window(node, [0.5, 0.5, 0.0])),
    operator("BlackmanWindow", 1..=1, |node| window(node, [0.42, 0.5, 0.08])),
    operator("HammingWindow", 1..=1, |node| {
        let [alpha, beta] = if node.opset < 29 {
            [25.0 / 46.0, 21.0 / 46.0]
        } else {
            [node.float("alpha", 0.54), node.float("beta", 0.46)]
        };
        window(node, [alpha, beta, 0.0])
    }),
    operator("MelWeightMatrix", 5..=5, mel_weights),
    operator("DFT", 1..=3, transforms::dft),
    operator("STFT", 2..=4, transforms::stft),
];

/// A sum of cosines with these coefficients. It is a table, so the host computes it, in f64.
fn window(node: &mut Attributes<'_>, [constant, first, second]: [f64; 3]) -> Built {
    let (dtype, is_periodic) =
        (node.dtype("output_datatype").unwrap_or(DType::F32), node.flag("periodic", true));
    one(move |call| {
        let size = call.size(0)?;
        let period = if is_periodic { size as f64 } else { size as f64 - 1.0 };
        let angles = counter(size, call.host())?.cast(DType::F64) * TAU / period;
        ((&angles * 2).cos() * second - angles.cos() * first + constant)
            .cast(dtype)
            .to(call.device())
    })
}

fn mel_weights(node: &mut Attributes<'_>) -> Built {
    let dtype = node.dtype("output_datatype").unwrap_or(DType::F32);
    one(move |call| {
        let (bands, len, rate) = (call.size(0)?, call.size(1)?, call.scalar::<f64>(2)?);
        let [low, high] =
            [call.scalar::<f64>(3)?, call.scalar(4)?].map(|hertz| (hertz / 700.0).ln_1p());
        let numbers = |count| Ok::<_, Error>(counter(count, call.host())?.cast(DType::F64));
        let hertz = (numbers(bands + 2)? * ((high - low) / (bands + 2) as f64) + low).expm1() * 700;
        let edges = (hertz * (len as f64 + 1.0) / rate).floor().eval()?;
        let [left, center, right] =
            [edges.slice(0, ..bands)?, edges.slice(0, 1..bands + 1)?, edges.slice(0, 2..)?];
        let bins = numbers(len / 2 + 1)?.expand_dims(1)?;
        let offsets = bins.try_sub(&center)?;
        let widths = offsets.less(0).select(&center - left, right - &center);
        let weights = offsets.equal(0).select(1, (1f64 - offsets.abs() / widths).maximum(0));
        weights.cast(dtype).to(call.device())
    })
}

#[cfg(feature = "fft")]
mod transforms {
    use super::super::common::*;
    use crate::fft::{self, Options};

    /// Of a last axis that has the real part, and perhaps the imaginary one.
    fn signal(x: &Tensor) -> Result<Tensor> {
        if size_along(x, -1)? == 1 { widened(x).squeeze(-1) } else { widened(x).view_as_complex() }
    }

    /// Half of a real signal's spectrum mirrors the other half, which is also half the work.
    fn full_spectrum(x: &Tensor, axis: isize, len: Option<usize>) -> Result<Tensor> {
        let len = len.map_or_else(|| size_along(x, axis), Ok)?;
        let options = Options::along(&[axis]).lengths(&[len]);
        if x.dtype().is_complex() {
            return fft::fft(x, options);
        }
        let half = fft::rfft(x, options)?;
        Tensor::concatenate(
            &[&half, &half.slice(axis, 1..len.div_ceil(2))?.flip(&[axis])?.conj()],
            axis,
        )
    }

    fn parts(x: &Tensor, dtype: DType) -> Result<Tensor> {
        Ok(if x.dtype().is_complex() { x.view_as_real() } else { x.expand_dims(-1) }?.cast(dtype))
    }

    pub fn dft(node: &mut Attributes<'_>) -> Built {
        let own_axis = node.is_before(20, 2).then(|| node.axis("axis").unwrap_or(1));
        let (is_inverse, is_one_sided) =
            (node.flag("inverse", false), node.flag("onesided", false));
        one(move |call| {
            let x = call.floats(0)?;
            let axis = own_axis.or(call.optional(2, Call::scalar)?.map(as_axis)).unwrap_or(-2);
            let (axis, len) = (axis_of(&x, axis)? as isize, call.optional(1, Call::size)?);
            let options =
                len.iter().fold(Options::along(&[axis]), |options, &len| options.lengths(&[len]));
            let result = match (is_inverse, is_one_sided) {
                (false, false) => full_spectrum(&signal(&x)?, axis, len),
                (false, true) => fft::rfft(&signal(&x)?, options),
                (true, false) => fft::ifft(&signal(&x)?, options),
                (true, true) => fft::irfft(&signal(&x)?, options),
            };
            parts(&result?, x.dtype())
        })
    }

    pub fn stft(node: &mut Attributes<'_>) -> Built {
        let is_one_sided = node.flag("onesided", true);
        one(move |call| {
            let (x, step, window) =
                (call.floats(0)?, call.size(1)?, call.optional(2, Call::floats)?);
            let samples = size_along(&x, 1)?;
            let len = call
                .optional(3, Call::size)?
                .or(window.as_ref().map(Tensor::len))
                .unwrap_or(samples);
            let Some(last) = samples.checked_sub(len).and_then(|room| room.checked_div(step))
            else {
                return Err(bad_shape(
                    &x,
                    format!("it has no frames of {len} that are {step} apart"),
                ));
            };
            let starts = (counter(last + 1, x.device())? * step as i64).expand_dims(1)?;
            // PyTorch leaves out a real signal's last axis.
            let signal = if x.ndim() == 2 { widened(&x) } else { signal(&x)? };
            sizes_of::<2>(&signal)?;
            let mut frames = signal.take(&starts.try_add(counter(len, x.device())?)?, 1)?;
            if let Some(window) = window {
                check_shape(&window, "the window", &[len])?;
                frames *= window.cast(frames.dtype());
            }
            parts(
                &if is_one_sided {
                    fft::rfft(&frames, -1)
                } else {
                    full_spectrum(&frames, -1, None)
                }?,
                x.dtype(),
            )
        })
    }
}

#[cfg(not(feature = "fft"))]
mod transforms {
    pub(super) use self::dft as stft;
    use super::super::common::*;

    pub fn dft(node: &mut Attributes<'_>) -> Built {
        node.refuse("without anygpu's feature `fft`")
    }
}
