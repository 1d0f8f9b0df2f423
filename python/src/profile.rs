//! The profiler.

use std::{collections::BTreeMap, path::PathBuf};

use anygpu::{KernelTotals, Profile};
use pyo3::prelude::*;

use crate::{call::run, device::Device};

/// It runs from when it is made until `finish`.
#[pyclass(module = "anygpu._core")]
pub struct Profiling {
    running: Option<anygpu::Profiling>,
    profile: Profile,
}

/// The fields of `anygpu.KernelTotals`.
#[derive(IntoPyObject)]
struct Totals {
    seconds: f64,
    launches: u64,
    bytes: u64,
}

fn totals(named: &BTreeMap<String, KernelTotals>) -> BTreeMap<&str, Totals> {
    let convert = |own: &KernelTotals| Totals {
        seconds: own.time.as_secs_f64(),
        launches: own.launches,
        bytes: own.bytes,
    };
    named.iter().map(|(name, own)| (name.as_str(), convert(own))).collect()
}

#[pymethods]
impl Profiling {
    #[new]
    fn new(py: Python<'_>, device: Device) -> PyResult<Self> {
        Ok(Self {
            running: Some(run(py, || device.0.start_profile())?),
            profile: Profile::default(),
        })
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<()> {
        if let Some(running) = self.running.take() {
            self.profile = run(py, || running.finish())?;
        }
        Ok(())
    }

    fn kernels(&self) -> BTreeMap<&str, Totals> {
        totals(&self.profile.kernels)
    }

    fn labels(&self) -> BTreeMap<&str, Totals> {
        totals(&self.profile.labels)
    }

    fn table(&self) -> String {
        self.profile.to_string()
    }

    fn save_trace(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        run(py, || self.profile.save_trace(path))
    }
}
