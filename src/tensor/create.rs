//! Tensors made from a rule. They take no memory until something needs their values stored.

use std::ops::Range;

use super::{Tensor, checked_len, graph::Source};
use crate::{Api, DType, Device, Element, Error, Result, dtype::Scalar};

impl Tensor {
    /// All zeros.
    pub fn zeros(shape: &[usize], dtype: DType, device: &Device) -> Result<Self> {
        Self::constant("zeros", Scalar::Int(0), shape, dtype, device)
    }

    /// All ones.
    pub fn ones(shape: &[usize], dtype: DType, device: &Device) -> Result<Self> {
        Self::constant("ones", Scalar::Int(1), shape, dtype, device)
    }

    /// One value throughout. Its type gives the dtype, so write `0.5f32` for f32.
    pub fn full<T: Element>(shape: &[usize], value: T, device: &Device) -> Result<Self> {
        Self::constant("full", value.scalar(), shape, T::DTYPE, device)
    }

    /// The whole numbers in a range. Scale the result for another step.
    ///
    /// ```
    /// use anygpu::{DType, Device, Tensor};
    ///
    /// let halves = Tensor::arange(-1..3, DType::F32, &Device::auto())? * 0.5;
    /// assert_eq!(halves.to_vec::<f32>()?, [-0.5, 0., 0.5, 1.]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn arange(range: Range<i64>, dtype: DType, device: &Device) -> Result<Self> {
        if range.is_empty() {
            return Self::zeros(&[0], dtype, device);
        }
        Scalar::Int(range.start.into()).bits("arange", dtype)?;
        Scalar::Int((range.end - 1).into()).bits("arange", dtype)?;
        let len = usize::try_from(range.end.abs_diff(range.start)).unwrap_or(usize::MAX);
        let positions = Self::counter("arange", &[len], dtype, device)?;
        Ok(if range.start == 0 { positions } else { positions.cast(DType::I64) + range.start }
            .cast(dtype)
            .with_bounds(dtype.is_integer().then(|| range.start..=range.end - 1)))
    }

    /// `count` evenly spaced values, from `start` to exactly `end`. They are computed in f64 on the
    /// CPU, and so have the same bits on every device.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::linspace(0.0, 1.0, 3, DType::F32, &device)?.to_vec::<f32>()?, [0., 0.5, 1.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn linspace(
        start: f64,
        end: f64,
        count: usize,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let host = if device.info().api == Api::Cpu { device.clone() } else { Device::cpu() };
        let index = Self::counter("linspace", &[count], dtype, &host)?;
        let last = count.max(2) - 1;
        let values = index.cast(DType::F64) * ((end - start) / last as f64) + start;
        let values = index.equal(last as u32).select(end, values);
        if dtype.is_integer() { values.floor() } else { values }.cast(dtype).to(device)
    }

    /// Zeros of this tensor's shape, dtype and device.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![4, 5], &[2], &device)?.zeros_like().to_vec::<i32>()?, [0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn zeros_like(&self) -> Self {
        Self::pending(Source::Constant(0), self.shape(), self.dtype(), self.device())
    }

    /// Ones, likewise.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![4, 5], &[2], &device)?.ones_like().to_vec::<i32>()?, [1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn ones_like(&self) -> Self {
        self.full_like(1).expect("every dtype has 1")
    }

    /// One value, likewise. It is an error if the dtype does not hold it.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![4f32, 5.], &[2], &device)?.full_like(0.5)?.to_vec::<f32>()?, [0.5, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn full_like(&self, value: impl Element) -> Result<Self> {
        Self::filled("full_like", value.scalar(), self.shape(), self.dtype(), self.device())
    }

    /// The identity matrix with `size` rows.
    pub fn eye(size: usize, dtype: DType, device: &Device) -> Result<Self> {
        Self::eye_with(size, size, 0, dtype, device)
    }

    /// A matrix of zeros, with ones on a [`diagonal`](Self::diagonal).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::eye_with(2, 3, 1, DType::I32, &device)?.to_vec::<i32>()?, [0, 1, 0, 0, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn eye_with(
        rows: usize,
        columns: usize,
        diagonal: isize,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let zeros = Self::constant("eye", Scalar::Int(0), &[rows, columns], dtype, device)?;
        Ok(zeros.diagonals("eye", diagonal)?.equal(0).cast(dtype))
    }

    pub(super) fn constant(
        op: &'static str,
        value: Scalar,
        shape: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        device.engine().check_size(dtype, checked_len(op, shape)?)?;
        Self::filled(op, value, shape, dtype, device)
    }

    /// As [`Self::constant`], of a shape that needs no check.
    pub(super) fn filled(
        op: &'static str,
        value: Scalar,
        shape: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        if let Scalar::Complex(value) = value
            && dtype.is_complex()
        {
            let part = |value| Self::filled(op, Scalar::Float(value), shape, dtype.real(), device);
            return Ok(Self::from_parts(part(value.re)?, part(value.im)?));
        }
        Ok(Self::pending(Source::Constant(value.bits(op, dtype)?), shape, dtype, device))
    }

    /// Each element's row-major position, as a u32, on the way to a tensor of dtype `result`.
    pub(crate) fn counter(
        op: &'static str,
        shape: &[usize],
        result: DType,
        device: &Device,
    ) -> Result<Self> {
        let len = checked_len(op, shape)?;
        device.engine().check_size(result, len)?;
        if len > u32::MAX as usize {
            return Err(Error::shape(
                op,
                shape,
                format!("it counts to {len}, and the limit is {}; work in parts", u32::MAX),
            ));
        }
        Ok(Self::pending(Source::Counter, shape, DType::U32, device))
    }
}
