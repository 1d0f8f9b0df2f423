//! Faults that no driver here can be made to show.

use std::{ops::Range, time::Duration};

use super::{driver::*, *};
use crate::{
    Api, Device, Kernel,
    shader::{NumberTypes, Subgroups},
};

struct CrashingCompiler;

impl Driver for CrashingCompiler {
    fn capabilities(&self) -> Capabilities {
        let numbers = NumberTypes { f16: true, i64: true, f64: Doubles::Full };
        Capabilities {
            alignment: 32,
            numbers,
            matrix_units: None,
            has_watchdog: false,
            bounds_its_queue: true,
            reads_grids: false,
            has_clock: false,
            subgroups: Subgroups::Nowhere,
        }
    }
    fn compile(&self, _: &Shader) -> DriverResult<Handle> {
        panic!("a compiler's bug")
    }
    fn sync(&self) -> DriverResult<()> {
        Ok(())
    }
    fn allocate(&self, _: u64) -> DriverResult<Handle> {
        unreachable!()
    }
    fn write(&self, _: &Handle, _: u64, _: &[u8]) -> DriverResult<u64> {
        unreachable!()
    }
    fn read(&self, _: &mut [Download<'_>]) -> DriverResult<()> {
        unreachable!()
    }
    fn launch(&self, _: &Handle, _: &[Binding<'_>], _: Grid<'_>, _: bool) -> DriverResult<()> {
        unreachable!()
    }
    fn launch_times(&self) -> DriverResult<Vec<Range<Duration>>> {
        unreachable!()
    }
    fn start_read(&self, _: &[Span<'_>]) -> DriverResult<Handle> {
        unreachable!()
    }
    fn poll_read(&self, _: &mut Handle) -> DriverResult<Option<Vec<u8>>> {
        unreachable!()
    }
    fn flush(&self) -> DriverResult<()> {
        unreachable!()
    }
}

#[test]
fn a_device_outlives_its_compilers_panic() {
    let info = DeviceInfo { api: Api::Cuda, ..Device::cpu().info().clone() };
    let gpu = Gpu::new(Stream::new(Box::new(CrashingCompiler), info));
    let kernel = Kernel::new("@compute @workgroup_size(1) fn idle() {}").unwrap();
    let outcome = gpu.dispatch(
        &kernel.shader(&Default::default()).unwrap(),
        &mut [],
        Workgroups::Given([1; 3]),
    );
    assert!(
        matches!(outcome, Err(Error::Kernel { message }) if message.contains("crashed on `idle`"))
    );
    gpu.sync().unwrap();
}
