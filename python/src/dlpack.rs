//! NumPy makes and takes DLPack's capsules for us. It has no bf16, so that travels through it as uint16.

use std::ffi::c_void;

use pyo3::{prelude::*, types::PyCapsule};

/// Of `DLDataTypeCode`.
const UNSIGNED: u8 = 1;
const BRAIN_FLOAT: u8 = 4;

/// `DLTensor`, as far as its dtype. The older kind of capsule starts with it.
#[repr(C)]
struct Header {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
}

/// `DLManagedTensorVersioned`, likewise.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    context: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Header,
}

/// Changes the dtype in an unused capsule from one of 16 bits to another. Returns whether it had the first.
fn relabel(capsule: &Bound<'_, PyCapsule>, from: u8, to: u8) -> PyResult<bool> {
    let header = if capsule.is_valid_checked(Some(c"dltensor")) {
        capsule.pointer_checked(Some(c"dltensor"))?.cast::<Header>().as_ptr()
    } else {
        let versioned = capsule.pointer_checked(Some(c"dltensor_versioned"))?.cast::<Versioned>();
        // SAFETY: a capsule of that name holds this struct, which no version starts otherwise.
        if unsafe { (*versioned.as_ptr()).major } != 1 {
            return Ok(false);
        }
        // SAFETY: version 1 has all of it.
        unsafe { &raw mut (*versioned.as_ptr()).tensor }
    };
    // SAFETY: the capsule keeps it alive, and nobody else has been given that.
    let header = unsafe { &mut *header };
    let matches = header.code == from && header.bits == 16;
    if matches {
        header.code = to;
    }
    Ok(matches)
}

#[pyfunction]
fn hide_bfloat16(capsule: &Bound<'_, PyCapsule>) -> PyResult<bool> {
    relabel(capsule, BRAIN_FLOAT, UNSIGNED)
}

#[pyfunction]
fn show_bfloat16(capsule: &Bound<'_, PyCapsule>) -> PyResult<bool> {
    relabel(capsule, UNSIGNED, BRAIN_FLOAT)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(hide_bfloat16, module)?)?;
    module.add_function(wrap_pyfunction!(show_bfloat16, module)?)
}
