//! Complex numbers. They are stored as interleaved parts, and taken apart into real operations, so no
//! back end knows them and their chains fuse.
//!
//! The gradient for `x + iy` is `dL/dx + i dL/dy`, as in PyTorch.

mod arithmetic;
mod functions;
mod parts;

pub(super) use self::{
    arithmetic::{apply, has_rule, matmul, sign, whole_power},
    functions::{acos, acosh, asin, asinh, atan, atanh, cosh, sinh},
};
use super::{Operand, Tensor, elementwise::methods, operand::or_panic};
use crate::{Error, Result};

methods! {
    /// The angle of each number in the complex plane, in radians from -pi to pi.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let z = Tensor::from_vec(vec![Complex32::new(0., 2.)], &[1], &device)?;
    /// assert!(z.angle().allclose(1.5708, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn angle / try_angle(z) { z.check_inexact("angle").map(|()| z.imag().atan2(z.real())) }
}

impl Tensor {
    /// Complex numbers from their parts, which are f32 or f64, and broadcast.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32, 2.], &[2], &device)?;
    /// assert_eq!(Tensor::complex(&x, &-&x)?.to_string(), "[1-1i, 2-2i]");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn complex(real: &Self, imaginary: impl Operand) -> Result<Self> {
        const OP: &str = "complex";
        real.check_part(OP)?;
        let imaginary = real.coerce(OP, imaginary)?;
        let shape = Self::common_shape(OP, [real.shape(), imaginary.shape()])?;
        Ok(Self::from_parts(real.broadcast_to(&shape)?, imaginary.broadcast_to(&shape)?))
    }

    /// The real parts. Real numbers stay as they are.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::full(&[], Complex32::new(1., 2.), &device)?.real().item::<f32>()?, 1.);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn real(&self) -> Self {
        if !self.dtype().is_complex() {
            return self.clone();
        }
        let [real, _] = self.untraced_parts();
        real.with_gradient(self, [], |g, []| Ok(Self::from_parts(g.clone(), g.zeros_like())))
    }

    /// The imaginary parts, which are zeros for real numbers.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::full(&[], Complex32::new(1., 2.), &device)?.imag().item::<f32>()?, 2.);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn imag(&self) -> Self {
        if !self.dtype().is_complex() {
            return self.zeros_like().flat_in(&[self]);
        }
        let [_, imaginary] = self.untraced_parts();
        imaginary.with_gradient(self, [], |g, []| Ok(Self::from_parts(g.zeros_like(), g.clone())))
    }

    /// The complex conjugates. Real numbers stay as they are.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let z = Tensor::full(&[], Complex32::new(1., 2.), &device)?;
    /// assert_eq!(z.conj().item::<Complex32>()?, Complex32::new(1., -2.));
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn conj(&self) -> Self {
        if !self.dtype().is_complex() {
            return self.clone();
        }
        let [real, imaginary] = self.untraced_parts();
        Self::from_parts(real, -imaginary).with_gradient(self, [], |g, []| Ok(g.conj()))
    }

    /// The conjugate transpose of each matrix.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let z = Tensor::full(&[1, 2], Complex32::new(1., 2.), &device)?;
    /// assert_eq!(z.adjoint().to_string(), "[[1-2i],\n [1-2i]]");
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn adjoint(&self) -> Self {
        self.conj().t()
    }

    /// Complex numbers' parts, along a new last axis of size 2. Once they are stored, this copies nothing.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let z = Tensor::full(&[], Complex32::new(1., 2.), &device)?;
    /// assert_eq!(z.view_as_real()?.to_vec::<f32>()?, [1., 2.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn view_as_real(&self) -> Result<Self> {
        if !self.dtype().is_complex() {
            let reason = "it needs complex numbers; convert with `cast(DType::C64)`";
            return Err(Error::dtype("view_as_real", self.dtype(), reason));
        }
        self.as_reals()
    }

    /// The reverse of [`view_as_real`](Self::view_as_real).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32, 2.], &[2], &device)?;
    /// assert_eq!(x.view_as_complex()?.item::<Complex32>()?, Complex32::new(1., 2.));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn view_as_complex(&self) -> Result<Self> {
        const OP: &str = "view_as_complex";
        self.check_part(OP)?;
        if self.shape().last() != Some(&2) {
            let reason =
                "the last axis must hold the two parts; `reshape` it, or use `Tensor::complex`";
            return Err(Error::shape(OP, self.shape(), reason));
        }
        Ok(self.eval()?.paired())
    }

    fn check_part(&self, op: &'static str) -> Result<()> {
        self.check_real(op)?;
        if self.dtype().complex().is_none() {
            let reason = "parts are f32 or f64; convert with `cast(DType::F32)`";
            return Err(Error::dtype(op, self.dtype(), reason));
        }
        Ok(())
    }

    /// `abs(x)` squared, with no root.
    pub(crate) fn squared_magnitude(&self) -> Self {
        if self.dtype().is_complex() {
            self.real().square() + self.imag().square()
        } else {
            self * self
        }
    }

    /// A function of real numbers, of each part.
    pub(crate) fn by_parts(&self, function: impl Fn(&Self) -> Self) -> Self {
        match self.dtype().is_complex() {
            true => Self::from_parts(function(&self.real()), function(&self.imag())),
            false => function(self),
        }
    }

    /// Times the imaginary unit.
    pub(crate) fn times_i(&self) -> Self {
        Self::from_parts(-self.imag(), self.real())
    }
}
