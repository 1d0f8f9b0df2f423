//! Memory that goes to NumPy, and comes from it.

use std::{ffi::c_int, sync::Arc};

use anygpu::{Api, DType, Region, Tensor};
use pyo3::{
    buffer::PyBuffer,
    exceptions::{PyBufferError, PyValueError},
    ffi,
    prelude::*,
    sync::PyOnceLock,
};

use crate::{
    array::Array,
    base::{Access, Base, Values},
    call::run,
    device::{Device, HOST},
    dtype::Dtype,
    errors::OrRaise,
};

/// A CPU tensor's memory, which stays in place for as long as this lives.
pub struct Loan {
    /// If the memory is writable, nothing else holds this, and nothing reads it until the loan has ended.
    pub tensor: Tensor,
    address: usize,
    bytes: usize,
    is_writable: bool,
}

impl Loan {
    /// Of a tensor's values as they are now, in row-major order on the host.
    fn read_only(tensor: &Tensor) -> anygpu::Result<Self> {
        let is_on_host = tensor.device().info().api == Api::Cpu;
        let tensor =
            if is_on_host { tensor.detach().contiguous()? } else { tensor.detach().to(&HOST)? };
        let bytes = tensor.as_bytes()?;
        Ok(Self {
            address: bytes.as_ptr() as usize,
            bytes: bytes.len(),
            is_writable: false,
            tensor,
        })
    }

    /// The tensor gets memory that nothing else holds, and is to be dropped.
    fn writable(tensor: &mut Tensor) -> anygpu::Result<Self> {
        let bytes = tensor.as_bytes_mut()?;
        let address = bytes.as_mut_ptr() as usize;
        Ok(Self { address, bytes: bytes.len(), is_writable: true, tensor: tensor.clone() })
    }
}

/// A loan, with the buffer protocol.
#[pyclass(frozen, module = "anygpu._core")]
pub struct Memory(pub Arc<Loan>);

#[pymethods]
impl Memory {
    unsafe fn __getbuffer__(
        own: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Loan { address, bytes, is_writable, .. } = *own.get().0;
        // SAFETY: Python gives a view to fill, and that holds this object, which keeps the memory in place.
        let status = unsafe {
            ffi::PyBuffer_FillInfo(
                view,
                own.as_ptr(),
                address as _,
                bytes as _,
                (!is_writable).into(),
                flags,
            )
        };
        if status == 0 { Ok(()) } else { Err(PyErr::fetch(own.py())) }
    }
}

/// NumPy's view of a region of a buffer. bf16 shows as its bits.
pub fn ndarray<'py>(
    buffer: &Bound<'py, PyAny>,
    dtype: DType,
    region: &Region,
) -> PyResult<Bound<'py, PyAny>> {
    static NDARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let size = dtype.size();
    let dtype = Dtype(if dtype == DType::BF16 { DType::U16 } else { dtype });
    let strides = Vec::from_iter(region.strides().map(|stride| stride * size as isize));
    let arguments = (region.shape(), dtype, buffer, region.offset() * size, strides);
    NDARRAY.import(buffer.py(), "numpy", "ndarray")?.call1(arguments)
}

/// A read-only NumPy array of a region of a tensor, which shares its memory on the CPU.
fn to_numpy<'py>(py: Python<'py>, tensor: &Tensor, region: &Region) -> PyResult<Bound<'py, PyAny>> {
    let loan = run(py, || Loan::read_only(tensor))?;
    ndarray(Bound::new(py, Memory(Arc::new(loan)))?.as_any(), tensor.dtype(), region)
}

/// A copy of a NumPy array whose elements have the bits of `dtype`.
pub fn from_numpy(
    array: &Bound<'_, PyAny>,
    dtype: DType,
    device: &anygpu::Device,
) -> PyResult<Tensor> {
    let py = array.py();
    let shape: Vec<usize> = array.getattr("shape")?.extract()?;
    let buffer = PyBuffer::<u8>::get(&as_bytes(array)?)?;
    let bytes = match buffer.len_bytes() {
        0 => &[],
        // SAFETY: the buffer is contiguous, and holds its memory. As in NumPy, a thread that writes it meanwhile is at fault.
        len => unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast::<u8>(), len) },
    };
    run(py, || Tensor::from_reader(bytes, &shape, dtype, device))
}

/// A contiguous vector of an array's bytes, which is a copy only if it has to be.
fn as_bytes<'py>(array: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    array.call_method0("ravel")?.call_method1("view", (Dtype(DType::U8),))
}

pub fn copy_into(target: &Bound<'_, PyAny>, values: &Tensor) -> PyResult<()> {
    let py = target.py();
    if values.is_traced() {
        let reason = "an array that shares its memory cannot hold a gradient's trace; write to a `copy` of it";
        return Err(PyValueError::new_err(reason));
    }
    target.set_item(
        py.Ellipsis(),
        to_numpy(py, values, &Region::whole(values.shape()).or_raise(py)?)?,
    )
}

#[pyfunction]
fn copy_from_numpy(array: &Bound<'_, PyAny>, dtype: Dtype, device: Device) -> PyResult<Array> {
    from_numpy(array, dtype.0, &device.0).map(Array::from)
}

/// An array over the memory of a C-contiguous NumPy array.
#[pyfunction]
fn borrow_from_numpy(array: &Bound<'_, PyAny>, dtype: Dtype, device: Device) -> PyResult<Array> {
    let shape: Vec<usize> = array.getattr("shape")?.extract()?;
    let region = Region::whole(&shape).or_raise(array.py())?;
    let is_writable = array.getattr("flags")?.getattr("writeable")?.is_truthy()?;
    let values = Values::Borrowed(as_bytes(array)?.unbind());
    let base = Base::new(values, dtype.0, shape.iter().product(), device.0);
    Ok(Array { is_read_only: !is_writable, ..Array::over(base, region) })
}

/// A read-only NumPy array of the values as they are now. Unless `must_share`, a small part of a larger array is
/// copied, so that the larger one can be freed, or written in place.
#[pyfunction]
fn numpy_snapshot<'py>(
    py: Python<'py>,
    x: &Array,
    must_share: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let can_share = x.device().info().api == Api::Cpu && x.part.is_none();
    if can_share && (must_share || !x.is_small_part()) {
        x.make_base_contiguous(py)?;
        let view = x.base.with_values(py, |values| match values.access(py)? {
            Access::Tensor(whole) => to_numpy(py, whole, &x.region).map(Some),
            Access::Shared(buffer) if must_share => {
                ndarray(&buffer, x.dtype(), &x.region).map(Some)
            }
            Access::Shared(_) => Ok(None),
        })?;
        if let Some(view) = view {
            return Ok(view);
        }
    } else if must_share {
        return Err(PyValueError::new_err(
            "NumPy cannot have these values without a copy; leave out `copy=False`",
        ));
    }
    let tensor = x.tensor(py)?;
    let own = if can_share && x.is_view { run(py, || tensor.detach().copy())? } else { tensor };
    to_numpy(py, &own, &Region::whole(x.shape()).or_raise(py)?)
}

/// A NumPy array that shares this array's memory, so that each sees the other's writes.
#[pyfunction]
fn numpy_alias<'py>(py: Python<'py>, x: &Array) -> PyResult<Bound<'py, PyAny>> {
    let refuse = |reason: &str| Err(PyBufferError::new_err(format!("the array {reason}")));
    if x.device().info().api != Api::Cpu {
        return refuse("is not on the CPU");
    }
    // PyTorch ignores that an array is read-only, and aborts on a negative stride.
    if x.is_read_only {
        return refuse("is read-only");
    }
    if x.part.is_some() || x.region.strides().any(|stride| stride < 0) {
        return refuse("is reversed, or is a part of complex numbers");
    }
    x.base.with_values(py, |values| {
        let whole = match values.access(py)? {
            Access::Shared(buffer) => return ndarray(&buffer, x.dtype(), &x.region),
            Access::Tensor(whole) if whole.is_traced() => {
                return refuse("is traced for a gradient");
            }
            Access::Tensor(whole) => whole,
        };
        let loan = Arc::new(run(py, || Loan::writable(whole))?);
        *values = Values::Lent(loan.clone());
        ndarray(Bound::new(py, Memory(loan))?.as_any(), x.dtype(), &x.region)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(copy_from_numpy, module)?)?;
    module.add_function(wrap_pyfunction!(borrow_from_numpy, module)?)?;
    module.add_function(wrap_pyfunction!(numpy_snapshot, module)?)?;
    module.add_function(wrap_pyfunction!(numpy_alias, module)?)
}
