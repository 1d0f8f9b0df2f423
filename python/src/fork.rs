//! Lets no thread be inside the library at a fork, since the child would inherit its locks.

use std::{
    cell::Cell,
    marker::PhantomData,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use pyo3::prelude::*;

/// Threads that may hold a lock while they lack the GIL. Both counts change only under the GIL.
static BUSY: AtomicUsize = AtomicUsize::new(0);
/// Threads that are about to fork.
static FORKING: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The holds that this thread has. Its own fork counts as one, so other hooks may use the library.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Holds off other threads' forks for as long as it lives.
pub struct Hold<'py>(PhantomData<Python<'py>>);

pub fn hold_off(py: Python<'_>) -> Hold<'_> {
    if DEPTH.get() == 0 {
        wait_until(py, || FORKING.load(SeqCst) == 0);
        BUSY.fetch_add(1, SeqCst);
    }
    DEPTH.set(DEPTH.get() + 1);
    Hold(PhantomData)
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            BUSY.fetch_sub(1, SeqCst);
        }
    }
}

fn wait_until(py: Python<'_>, holds: impl Fn() -> bool) {
    while !holds() {
        py.detach(|| std::thread::sleep(Duration::from_micros(200)));
    }
}

#[pyfunction]
fn before_fork(py: Python<'_>) {
    FORKING.fetch_add(1, SeqCst);
    let own = usize::from(DEPTH.replace(DEPTH.get() + 1) > 0);
    wait_until(py, || BUSY.load(SeqCst) == own);
}

#[pyfunction]
fn after_fork_in_parent() {
    DEPTH.set(DEPTH.get() - 1);
    FORKING.fetch_sub(1, SeqCst);
}

#[pyfunction]
fn after_fork_in_child() {
    DEPTH.set(DEPTH.get() - 1);
    FORKING.store(0, SeqCst);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    if cfg!(unix) {
        let hooks = pyo3::types::PyDict::new(module.py());
        hooks.set_item("before", wrap_pyfunction!(before_fork, module)?)?;
        hooks.set_item("after_in_parent", wrap_pyfunction!(after_fork_in_parent, module)?)?;
        hooks.set_item("after_in_child", wrap_pyfunction!(after_fork_in_child, module)?)?;
        module.py().import("os")?.call_method("register_at_fork", (), Some(&hooks))?;
    }
    Ok(())
}
