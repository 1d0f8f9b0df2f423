//! An array: a region of some shared values. Tensors never change under their holders, so a write through any view
//! shows in all the others, and in nothing that was computed before.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use anygpu::{DType, Device, Region, Subscript, Tensor};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    base::{Access, Base, Values},
    call::{is_brief, run, run_sized},
    errors::OrRaise,
    memory,
};

/// An n-dimensional array of one dtype on one device. `asarray` makes one.
#[pyclass(frozen, weakref, module = "anygpu")]
#[derive(Clone)]
pub struct Array {
    pub base: Arc<Base>,
    pub region: Region,
    pub is_view: bool,
    /// Of complex numbers, if it shows only one.
    pub part: Option<Part>,
    pub is_read_only: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Real,
    Imaginary,
}

impl Part {
    fn of(self, z: &Tensor) -> Tensor {
        if self == Self::Real { z.real() } else { z.imag() }
    }

    fn replaced(self, z: &Tensor, values: &Tensor) -> anygpu::Result<Tensor> {
        if self == Self::Real {
            Tensor::complex(values, z.imag())
        } else {
            Tensor::complex(&z.real(), values)
        }
    }
}

impl From<Tensor> for Array {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        let region = Region::whole(tensor.shape()).expect("a tensor has that shape");
        let (dtype, len, device) = (tensor.dtype(), tensor.len(), tensor.device().clone());
        Self::over(Base::new(Values::Own(tensor), dtype, len, device), region)
    }
}

impl Array {
    /// All of some values.
    pub fn over(base: Arc<Base>, region: Region) -> Self {
        Self { base, region, is_view: false, part: None, is_read_only: false }
    }

    pub fn view(&self, region: Region) -> Self {
        Self { base: self.base.clone(), region, is_view: true, ..*self }
    }

    pub fn shape(&self) -> &[usize] {
        self.region.shape()
    }

    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn dtype(&self) -> DType {
        if self.part.is_some() { self.base.dtype.real() } else { self.base.dtype }
    }

    pub fn device(&self) -> &Device {
        &self.base.device
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.base, &other.base)
            && self.region == other.region
            && self.part == other.part
    }

    /// Whether copying it costs much less than copying its base.
    pub fn is_small_part(&self) -> bool {
        self.len() < self.base.len / 4
    }

    /// Its values as they are now.
    #[inline]
    pub fn tensor(&self, py: Python<'_>) -> PyResult<Tensor> {
        if !self.is_view
            && let Some(whole) = self.base.idle_tensor()
        {
            return Ok(whole);
        }
        self.read(py)
    }

    fn read(&self, py: Python<'_>) -> PyResult<Tensor> {
        let tensor = self.index(py, &[])?;
        // Pending work would hold all of the base, and so make each later write copy that.
        if self.is_view && self.is_small_part() && self.base.is_written.load(Relaxed) {
            return run_sized(py, is_brief(&tensor), || tensor.copy());
        }
        Ok(tensor)
    }

    pub fn index(&self, py: Python<'_>, subscripts: &[Subscript]) -> PyResult<Tensor> {
        let (whole, own_region) =
            self.base.with_values(py, |values| match values.access(py)? {
                Access::Tensor(tensor) => Ok((tensor.clone(), None)),
                Access::Shared(buffer) => {
                    let copy = self.copy_of(&buffer)?;
                    Ok((copy, Some(Region::whole(self.shape()).or_raise(py)?)))
                }
            })?;
        if !self.is_view && subscripts.is_empty() {
            return Ok(whole);
        }
        let region = own_region.as_ref().unwrap_or(&self.region);
        // A view takes no work, unless it has to be copied.
        let is_view = subscripts.is_empty() && region.strides().all(|stride| stride >= 0);
        run_sized(py, is_view, || {
            let values = whole.index_region(region, subscripts)?;
            Ok(if let Some(part) = self.part { part.of(&values) } else { values })
        })
    }

    fn copy_of(&self, buffer: &Bound<'_, PyAny>) -> PyResult<Tensor> {
        memory::from_numpy(
            &memory::ndarray(buffer, self.base.dtype, &self.region)?,
            self.base.dtype,
            self.device(),
        )
    }

    /// Lets `change` write to a region of a tensor, which stand for this array.
    pub fn update(
        &self,
        py: Python<'_>,
        are_operands_brief: bool,
        change: impl FnOnce(&mut Tensor, &Region) -> anygpu::Result<()> + Send,
    ) -> PyResult<()> {
        self.check_writable()?;
        let change = |whole: &mut Tensor, region: &Region| {
            let Some(part) = self.part else { return change(whole, region) };
            let old = whole.index_region(region, &[])?;
            let mut values = part.of(&old);
            change(&mut values, &Region::whole(region.shape())?)?;
            let new = part.replaced(&old, &values)?.eval()?;
            drop((old, values));
            whole.assign_region(region, &[], &new)
        };
        self.base.is_written.store(true, Relaxed);
        self.base.with_values(py, |values| match values.access(py)? {
            Access::Tensor(whole) => {
                run_sized(py, are_operands_brief && is_brief(whole), || change(whole, &self.region))
            }
            Access::Shared(buffer) => {
                let mut copy = self.copy_of(&buffer)?;
                run(py, || change(&mut copy, &Region::whole(self.shape())?))?;
                memory::copy_into(&memory::ndarray(&buffer, self.base.dtype, &self.region)?, &copy)
            }
        })
    }

    /// Lets `change` have a tensor of just these values, with no copy where that can be.
    pub fn edit(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut Tensor) -> PyResult<()>,
    ) -> PyResult<()> {
        self.check_writable()?;
        let mut change = Some(change);
        if !self.is_view {
            self.base.with_values(py, |values| match values.access(py)? {
                Access::Tensor(whole) => change.take().map_or(Ok(()), |change| change(whole)),
                Access::Shared(_) => Ok(()),
            })?;
        }
        let Some(change) = change else { return Ok(()) };
        let mut copy = self.tensor(py)?;
        change(&mut copy)?;
        self.update(py, false, |whole, region| whole.assign_region(region, &[], &copy))
    }

    /// Gives it these values, which have its shape, dtype and device.
    pub fn replace(&self, py: Python<'_>, values: Tensor) -> PyResult<()> {
        self.edit(py, |own| {
            *own = values;
            Ok(())
        })
    }

    /// Puts the base's values in row-major order, which every region can be a view of.
    pub fn make_base_contiguous(&self, py: Python<'_>) -> PyResult<()> {
        self.base.with_values(py, |values| {
            if let Access::Tensor(whole) = values.access(py)? {
                *whole = run_sized(py, is_brief(whole), || whole.contiguous())?;
            }
            Ok(())
        })
    }

    pub fn check_writable(&self) -> PyResult<()> {
        if self.is_read_only {
            return Err(PyValueError::new_err("the array is read-only; write to a `copy` of it"));
        }
        Ok(())
    }
}
