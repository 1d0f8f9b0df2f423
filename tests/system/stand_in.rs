//! What the CUDA stand-in has seen of this process. See `tests/cuda_stand_in/stand_in.h`.

#![cfg(target_os = "linux")]

use std::ffi::{CStr, c_long, c_void};

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Counts {
    /// Calls that would have blocked.
    pub blocked: c_long,
    pub bytes_loaded: c_long,
    pub bytes_stored: c_long,
}

fn symbol(name: &CStr) -> *mut c_void {
    // SAFETY: the names end in zeros, and the library is loaded already.
    let address = unsafe {
        let library = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        libc::dlsym(library, name.as_ptr())
    };
    assert!(!address.is_null(), "the stand-in is not loaded");
    address
}

pub fn counts() -> Counts {
    // SAFETY: this is its signature.
    let counts: extern "C" fn() -> Counts =
        unsafe { std::mem::transmute(symbol(c"stand_in_counts")) };
    counts()
}

/// Lets the device catch up with the work that it has held back.
pub fn finish() {
    // SAFETY: this is its signature.
    let finish: extern "C" fn() = unsafe { std::mem::transmute(symbol(c"stand_in_finish")) };
    finish();
}
