//! Real and complex tensors, as arrays of complex f64.

use anygpu::{Complex32, Complex64, DType, Device, Result, Tensor, ndarray::ArrayD};
use fastrand::Rng;

use crate::reference::{self, has_f64, tolerance};

pub type Numbers = ArrayD<Complex64>;

/// The complex dtypes that a device computes in.
pub fn complex_dtypes(device: &Device) -> Vec<DType> {
    if has_f64(device) { vec![DType::C64, DType::C128] } else { vec![DType::C64] }
}

/// A real dtype takes the real parts.
pub fn upload(values: &Numbers, dtype: DType, device: &Device) -> Tensor {
    match dtype {
        DType::C64 => {
            Tensor::from_ndarray(values.mapv(|z| Complex32::new(z.re as f32, z.im as f32)), device)
                .unwrap()
        }
        DType::C128 => Tensor::from_ndarray(values.view(), device).unwrap(),
        _ => reference::upload(&values.mapv(|z| z.re), dtype, device),
    }
}

pub fn download(tensor: &Tensor) -> Result<Numbers> {
    Ok(match tensor.dtype() {
        DType::C64 => {
            tensor.to_ndarray::<Complex32>()?.mapv(|z| Complex64::new(z.re.into(), z.im.into()))
        }
        DType::C128 => tensor.to_ndarray()?,
        _ => reference::download(tensor)?.mapv(Complex64::from),
    })
}

/// The values that a dtype holds in their place.
pub fn rounded(values: &Numbers, dtype: DType) -> Numbers {
    download(&upload(values, dtype, &Device::cpu())).unwrap()
}

/// Values of a dtype, with parts in -2..2.
pub fn random(rng: &mut Rng, shape: &[usize], dtype: DType) -> Numbers {
    let part = |rng: &mut Rng| 4.0 * rng.f64() - 2.0;
    rounded(&Numbers::from_shape_simple_fn(shape, || Complex64::new(part(rng), part(rng))), dtype)
}

/// Within the tolerance of the parts' dtype, where `scale` gives the scale of each expected value.
#[track_caller]
pub fn assert_near(
    what: &str,
    tensor: &Tensor,
    expected: &Numbers,
    scale: impl Fn(Complex64) -> f64,
) {
    let [relative, absolute] = tolerance(tensor.dtype().real());
    let found = download(tensor).unwrap_or_else(|error| panic!("{what}: {error}"));
    assert_eq!(found.shape(), expected.shape(), "{what}");
    for (index, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let is_near =
            found == expected || (found - expected).norm() <= relative * scale(expected) + absolute;
        assert!(is_near, "{what}: element {index} of {tensor:?} is {found:e}, not {expected:e}");
    }
}

#[track_caller]
pub fn assert_same(what: &str, tensor: &Tensor, expected: &Numbers) {
    assert_eq!(download(tensor).unwrap(), expected, "{what}");
}
