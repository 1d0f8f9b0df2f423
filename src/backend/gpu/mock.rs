//! A driver that runs nothing, for tests of made-up devices.

use std::{ops::Range, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{Gpu, driver::*, stream::Stream};
use crate::{
    Device, DeviceInfo,
    backend::{Engine, Route},
    shader::{Doubles, NumberTypes, Shader, Subgroups, builtin::F16Mode},
};

#[derive(Clone)]
pub(super) struct Mock {
    pub capabilities: Capabilities,
    pub f16_mode: F16Mode,
    /// It is shown each kernel that is compiled.
    pub compiler: Arc<dyn Fn(&Shader) + Send + Sync>,
    /// What its clock says of the next launches.
    pub times: Arc<Mutex<Vec<Range<Duration>>>>,
    /// No work ends while this is held.
    pub busy: Arc<Mutex<()>>,
}

impl Default for Mock {
    fn default() -> Self {
        let capabilities = Capabilities {
            alignment: 32,
            numbers: NumberTypes { f16: true, i64: true, f64: Doubles::None },
            matrix_units: None,
            has_watchdog: false,
            bounds_its_queue: true,
            can_wait: true,
            may_cut_loops: false,
            reads_grids: false,
            has_clock: true,
            subgroups: Subgroups::Anywhere,
            shuffle_lanes: None,
        };
        Self {
            capabilities,
            f16_mode: F16Mode::Native,
            compiler: Arc::new(|_| ()),
            times: Arc::default(),
            busy: Arc::default(),
        }
    }
}

impl Mock {
    pub fn gpu(self, info: DeviceInfo) -> Gpu {
        Gpu {
            f16_mode: self.f16_mode.into(),
            shuffle_bits: self.capabilities.shuffle_lanes.map(u32::ilog2).into(),
            ..Gpu::new(Stream::new(Box::new(self), info))
        }
    }

    pub fn device(self, info: DeviceInfo) -> Device {
        let route = Route::new(info, move |info| {
            let gpu = self.clone().gpu(info.clone());
            Ok(Engine::new(info, gpu.stream.counters.clone(), gpu))
        });
        Device::on_route(&Arc::new(route)).unwrap()
    }
}

impl Driver for Mock {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn allocate(&self, _: u64) -> DriverResult<Handle> {
        Ok(Handle::new(()))
    }

    fn write(&self, _: &Handle, _: u64, _: &[u8]) -> DriverResult<u64> {
        Ok(0)
    }

    fn adapt(&self, shader: &Shader, adaptation: Adaptation<'_>) -> crate::Result<Option<Shader>> {
        let is_wgpu = crate::Api::WGPU.contains(&adaptation.device.api);
        is_wgpu
            .then(|| {
                crate::backend::wgpu::quirks::adapt(shader, adaptation, wgpu::Features::empty())
            })
            .transpose()
    }

    fn compile(&self, shader: &Shader) -> DriverResult<Handle> {
        (self.compiler)(shader);
        Ok(Handle::new(()))
    }

    fn launch(&self, _: &Handle, _: &[Binding<'_>], _: Grid<'_>, _: bool) -> DriverResult<()> {
        Ok(())
    }

    fn launch_times(&self) -> DriverResult<Vec<Range<Duration>>> {
        Ok(std::mem::take(&mut self.times.lock()))
    }

    fn start_read(&self, spans: &[Span<'_>]) -> DriverResult<Handle> {
        Ok(Handle::new(spans.iter().map(Span::len).sum::<usize>()))
    }

    fn poll_read(&self, _: &Handle) -> DriverResult<bool> {
        Ok(!self.busy.is_locked())
    }

    fn wait_for_read(&self, _: &Handle) -> DriverResult<()> {
        self.sync()
    }

    fn finish_read(&self, read: &Handle, take: &mut dyn FnMut(&[u8])) -> DriverResult<()> {
        take(&vec![0; *read.get()]);
        Ok(())
    }

    fn flush(&self) -> DriverResult<()> {
        Ok(())
    }

    fn sync(&self) -> DriverResult<()> {
        assert!(self.capabilities.can_wait);
        drop(self.busy.lock());
        Ok(())
    }
}
