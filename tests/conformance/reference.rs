//! Tensors paired with f64 arrays of the values that they should have.

use anygpu::{
    DType, Device, Result, Tensor, bf16, f16,
    ndarray::{ArrayD, Axis, IxDyn, Slice},
};
use fastrand::Rng;

/// The table in `docs/numerics.md`: a relative part, and an absolute one.
pub fn tolerance(dtype: DType) -> [f64; 2] {
    match dtype {
        DType::F32 => [1e-5, 1e-6],
        DType::F64 => [1e-12, 1e-14],
        DType::F16 => [1e-3, 1e-6],
        DType::BF16 => [8e-3, 1e-6],
        _ => [0.0; 2],
    }
}

pub fn has_f64(device: &Device) -> bool {
    match (Tensor::ones(&[1], DType::F64, device).unwrap() + 1.0).eval() {
        Err(error) if error.to_string().contains("only stores f64") => false,
        computed => computed.map(|_| true).unwrap(),
    }
}

/// The dtypes that a device computes in.
pub fn dtypes(device: &Device) -> Vec<DType> {
    ALL_DTYPES.into_iter().filter(|&dtype| dtype != DType::F64 || has_f64(device)).collect()
}

/// But for the complex ones, which `complex_reference` has.
pub const ALL_DTYPES: [DType; 13] = [
    DType::F32,
    DType::F16,
    DType::BF16,
    DType::F64,
    DType::I32,
    DType::U32,
    DType::I64,
    DType::U8,
    DType::Bool,
    DType::I8,
    DType::I16,
    DType::U16,
    DType::U64,
];

pub fn vector<T: anygpu::Element>(values: &[T], device: &Device) -> Tensor {
    Tensor::from_vec(values.to_vec(), &[values.len()], device).unwrap()
}

/// Makes a tensor with no help from the library's casts.
pub fn upload(values: &ArrayD<f64>, dtype: DType, device: &Device) -> Tensor {
    macro_rules! converted {
        ($convert:expr) => {
            Tensor::from_ndarray(values.mapv($convert), device).unwrap()
        };
    }
    match dtype {
        DType::F32 => converted!(|x| x as f32),
        DType::F16 => converted!(f16::from_f64),
        DType::BF16 => converted!(bf16::from_f64),
        DType::F64 => converted!(|x| x),
        DType::I32 => converted!(|x| x as i32),
        DType::U32 => converted!(|x| x as u32),
        DType::I64 => converted!(|x| x as i64),
        DType::U8 => converted!(|x| x as u8),
        DType::I8 => converted!(|x| x as i8),
        DType::I16 => converted!(|x| x as i16),
        DType::U16 => converted!(|x| x as u16),
        DType::U64 => converted!(|x| x as u64),
        _ => converted!(|x| x != 0.0),
    }
}

pub fn download(tensor: &Tensor) -> Result<ArrayD<f64>> {
    Ok(match tensor.dtype() {
        DType::F32 => tensor.to_ndarray::<f32>()?.mapv(f64::from),
        DType::F16 => tensor.to_ndarray::<f16>()?.mapv(f64::from),
        DType::BF16 => tensor.to_ndarray::<bf16>()?.mapv(f64::from),
        DType::F64 => tensor.to_ndarray::<f64>()?,
        DType::I32 => tensor.to_ndarray::<i32>()?.mapv(f64::from),
        DType::U32 => tensor.to_ndarray::<u32>()?.mapv(f64::from),
        DType::I64 => tensor.to_ndarray::<i64>()?.mapv(|x| x as f64),
        DType::U8 => tensor.to_ndarray::<u8>()?.mapv(f64::from),
        DType::I8 => tensor.to_ndarray::<i8>()?.mapv(f64::from),
        DType::I16 => tensor.to_ndarray::<i16>()?.mapv(f64::from),
        DType::U16 => tensor.to_ndarray::<u16>()?.mapv(f64::from),
        DType::U64 => tensor.to_ndarray::<u64>()?.mapv(|x| x as f64),
        _ => tensor.to_ndarray::<bool>()?.mapv(f64::from),
    })
}

#[derive(Clone)]
pub struct Pair {
    pub tensor: Tensor,
    pub values: ArrayD<f64>,
}

impl Pair {
    /// With the values rounded to the dtype.
    pub fn new(values: ArrayD<f64>, dtype: DType, device: &Device) -> Self {
        Self {
            tensor: upload(&values, dtype, device),
            values: download(&upload(&values, dtype, &Device::cpu())).unwrap(),
        }
    }

    pub fn list(values: impl IntoIterator<Item = f64>, dtype: DType, device: &Device) -> Self {
        Self::new(
            values.into_iter().collect::<anygpu::ndarray::Array1<f64>>().into_dyn(),
            dtype,
            device,
        )
    }

    /// Floats in -2..2, or small whole numbers.
    pub fn random(rng: &mut Rng, shape: &[usize], dtype: DType, device: &Device) -> Self {
        let values = ArrayD::from_shape_simple_fn(shape, || match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => rng.i32(-9..10).into(),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => rng.i32(0..10).into(),
            DType::Bool => rng.bool().into(),
            _ => 4.0 * rng.f64() - 2.0,
        });
        Self::new(values, dtype, device)
    }

    /// Random values of this shape, as a slice of a permutation of something larger.
    pub fn strided(rng: &mut Rng, shape: &[usize], dtype: DType, device: &Device) -> Self {
        Self::view_of(rng, shape, |rng, stored| Self::random(rng, stored, dtype, device))
    }

    /// Likewise, of what `make` gives for a shape.
    pub fn view_of(
        rng: &mut Rng,
        shape: &[usize],
        make: impl Fn(&mut Rng, &[usize]) -> Self,
    ) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        rng.shuffle(&mut order);
        let mut stored = vec![0; shape.len()];
        order.iter().zip(shape).for_each(|(&axis, size)| stored[axis] = size + rng.usize(..3));
        let whole = make(rng, &stored).permute(&order);
        (0..shape.len()).fold(whole, |pair, axis| {
            let start = rng.usize(..=pair.values.shape()[axis] - shape[axis]);
            pair.slice(axis, start..start + shape[axis])
        })
    }

    pub fn permute(&self, axes: &[usize]) -> Self {
        let signed: Vec<_> = axes.iter().map(|&axis| axis as isize).collect();
        Self {
            tensor: self.tensor.permute(&signed).unwrap(),
            values: self.values.clone().permuted_axes(axes),
        }
    }

    pub fn slice(&self, axis: usize, range: std::ops::Range<usize>) -> Self {
        Self {
            tensor: self.tensor.slice(axis as isize, range.clone()).unwrap(),
            values: self.values.slice_axis(Axis(axis), Slice::from(range)).to_owned(),
        }
    }

    pub fn reshape(&self, shape: &[usize]) -> Self {
        Self {
            tensor: self.tensor.reshape(shape).unwrap(),
            values: self.values.to_shape(IxDyn(shape)).unwrap().into_owned(),
        }
    }

    pub fn broadcast(&self, shape: &[usize]) -> Self {
        Self {
            tensor: self.tensor.broadcast_to(shape).unwrap(),
            values: self.values.broadcast(shape).unwrap().to_owned(),
        }
    }
}

/// Within the tolerance for functions.
#[track_caller]
pub fn assert_close(what: &str, tensor: &Tensor, expected: &ArrayD<f64>) {
    assert_scaled(what, tensor, expected, &expected.abs());
}

/// Within the tolerance for sums, where `scale` is the sum of the terms' magnitudes.
#[track_caller]
pub fn assert_scaled(what: &str, tensor: &Tensor, expected: &ArrayD<f64>, scale: &ArrayD<f64>) {
    compare(what, tensor, expected, scale, tolerance(tensor.dtype()));
}

/// Of the values in row-major order, within `relative * |expected| + absolute`.
#[track_caller]
pub fn assert_within(tensor: &Tensor, expected: &[f64], tolerance: [f64; 2]) {
    let expected = ArrayD::from_shape_vec(tensor.shape(), expected.to_vec()).unwrap();
    compare("values", tensor, &expected, &expected, tolerance);
}

#[track_caller]
pub fn assert_exact(what: &str, tensor: &Tensor, expected: &ArrayD<f64>) {
    compare(what, tensor, expected, expected, [0.0; 2]);
}

#[track_caller]
fn compare(
    what: &str,
    tensor: &Tensor,
    expected: &ArrayD<f64>,
    scale: &ArrayD<f64>,
    [relative, absolute]: [f64; 2],
) {
    let found = download(tensor).unwrap_or_else(|error| panic!("{what}: {error}"));
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let rounded = download(&upload(expected, tensor.dtype(), &Device::cpu())).unwrap();
    for (index, (((&found, &expected), &scale), &rounded)) in
        found.iter().zip(expected).zip(scale).zip(&rounded).enumerate()
    {
        let is_right = match expected {
            _ if expected.is_nan() => found.is_nan(),
            _ if rounded.is_infinite() => found == rounded,
            _ => (found - expected).abs() <= relative * scale.abs() + absolute,
        };
        assert!(is_right, "{what}: element {index} of {tensor:?} is {found:e}, not {expected:e}");
    }
}

/// The message of a call that must fail, which must contain each of `parts`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let message =
        result.err().unwrap_or_else(|| panic!("expected an error with {parts:?}")).to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
}
