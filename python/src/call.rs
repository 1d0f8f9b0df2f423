//! Every call into the library goes through here, for the GIL, Ctrl-C, panics and the log.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
};

use anygpu::{Api, Error, Tensor, internals::has_pending_product};
use pyo3::{exceptions::PyRuntimeError, prelude::*};

use crate::{errors, fork, logging};

/// Work on so few elements takes less time than it may take to get the GIL back.
const BRIEF_LEN: usize = 4096;

thread_local! {
    /// What Python raised within the library's call, which then ends with `Error::Interrupted`.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs work without the GIL. Ctrl-C ends its waits.
pub fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> anygpu::Result<T> + Send,
) -> PyResult<T> {
    attached(py, || {
        let _hold = fork::hold_off(py);
        py.detach(|| anygpu::interruptible(has_signal, work))
    })
}

/// As [`run`], but work that [is brief](is_brief) keeps the GIL.
#[inline]
pub fn run_sized<T: Send>(
    py: Python<'_>,
    is_brief: bool,
    work: impl FnOnce() -> anygpu::Result<T> + Send,
) -> PyResult<T> {
    if is_brief { attached(py, work) } else { run(py, work) }
}

/// Whether elementwise work on a tensor may keep the GIL. On a GPU, even a little may compile or wait.
#[inline]
pub fn is_brief(x: &Tensor) -> bool {
    x.len() <= BRIEF_LEN && x.device().info().api == Api::Cpu && !has_pending_product(x)
}

/// Runs work with the GIL.
#[inline]
fn attached<T>(py: Python<'_>, work: impl FnOnce() -> anygpu::Result<T>) -> PyResult<T> {
    logging::follow_level(py)?;
    let outcome = catch_unwind(AssertUnwindSafe(work));
    // The library may have put off the work that was interrupted, and so give no error.
    let raised = RAISED.take();
    logging::deliver(py)?;
    match (raised, outcome) {
        (Some(raised), _) => Err(raised),
        (None, Ok(result)) => result.map_err(|error| errors::to_python(py, &error)),
        (None, Err(panic)) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(PyRuntimeError::new_err(format!(
                "a fault in anygpu itself: {text}; please report it"
            )))
        }
    }
}

/// Calls Python from within the library. Its exception is raised again once the library has returned.
pub fn callback<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> anygpu::Result<T> {
    Python::attach(work).map_err(|raised| {
        RAISED.set(Some(raised));
        Error::Interrupted
    })
}

fn has_signal() -> bool {
    Python::try_attach(|_| callback(|py| py.check_signals()).is_err()).unwrap_or(false)
}
