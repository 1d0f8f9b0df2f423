//! The values that an array and its views share.

use std::{
    cell::RefCell,
    sync::{Arc, atomic::AtomicBool},
};

use anygpu::{DType, Device, Tensor, internals::has_pending_product};
use parking_lot::ReentrantMutex;
use pyo3::{exceptions::PyValueError, prelude::*, sync::MutexExt};

use crate::{
    fork,
    memory::{Loan, Memory},
};

pub struct Base {
    pub dtype: DType,
    pub device: Device,
    pub len: usize,
    /// Whether a part of it has been written, as is then likely to happen again.
    pub is_written: AtomicBool,
    /// Reentrant, so that a signal's handler which uses an array that is being written gets an error, and does not hang.
    values: ReentrantMutex<RefCell<Values>>,
}

/// Memory that another library can write is no tensor's, since pending work would see the write. Each use copies it.
pub enum Values {
    Own(Tensor),
    /// To another library, for as long as that holds the loan.
    Lent(Arc<Loan>),
    /// An object with the buffer protocol.
    Borrowed(Py<PyAny>),
}

/// How to get at some [`Values`].
pub enum Access<'a, 'py> {
    Tensor(&'a mut Tensor),
    /// Row-major, with the buffer protocol.
    Shared(Bound<'py, PyAny>),
}

impl Values {
    pub fn access<'py>(&mut self, py: Python<'py>) -> PyResult<Access<'_, 'py>> {
        if let Self::Lent(loan) = self
            && Arc::strong_count(loan) == 1
        {
            *self = Self::Own(loan.tensor.clone());
        }
        Ok(match self {
            Self::Own(tensor) => Access::Tensor(tensor),
            Self::Lent(loan) => Access::Shared(Bound::new(py, Memory(loan.clone()))?.into_any()),
            Self::Borrowed(buffer) => Access::Shared(buffer.bind(py).clone()),
        })
    }
}

impl Base {
    #[inline]
    pub fn new(values: Values, dtype: DType, len: usize, device: Device) -> Arc<Self> {
        let values = ReentrantMutex::new(RefCell::new(values));
        Arc::new(Self { dtype, device, len, is_written: AtomicBool::new(false), values })
    }

    /// The usual case of [`Self::with_values`], for a read. It never lets go of the GIL, and so costs less.
    #[inline]
    pub fn idle_tensor(&self) -> Option<Tensor> {
        match &*self.values.try_lock()?.try_borrow().ok()? {
            Values::Own(tensor) => Some(tensor.clone()),
            _ => None,
        }
    }

    /// Keeps other threads from the values while `work` runs.
    pub fn with_values<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Values) -> PyResult<T>,
    ) -> PyResult<T> {
        let _hold = fork::hold_off(py);
        let guard = self.values.lock_py_attached(py);
        let mut values = guard.try_borrow_mut().map_err(|_| {
            PyValueError::new_err("the array is being written already; use a `copy` of it")
        })?;
        work(&mut values)
    }
}

impl Drop for Base {
    /// A product that is dropped is computed, so that takes time.
    fn drop(&mut self) {
        if let Values::Own(tensor) = self.values.get_mut().get_mut()
            && has_pending_product(tensor)
        {
            let nothing = tensor.zeros_like();
            let tensor = std::mem::replace(tensor, nothing);
            Python::try_attach(|py| {
                let _hold = fork::hold_off(py);
                py.detach(|| drop(tensor));
            });
        }
    }
}
