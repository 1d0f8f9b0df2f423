//! The guard around a driver: faults become errors, loss is remembered, and the queue is bounded.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Waker,
};

use super::{
    driver::{Capabilities, Driver, DriverResult, Fault, Handle, STAGE_BYTES},
    guarded::{self, Guarded},
    timing::Timing,
    waiter::{Block, Waiter},
};
use crate::{
    Api, DType, DeviceInfo, DeviceKind, Error, Result, interrupt,
    platform::{exit, process::Process, threads},
    storage::Counters,
};

/// Work is submitted in batches of at most this many launches.
const BATCH_LAUNCHES: u64 = 128;

/// The host waits for the device once it is this far ahead.
const MAX_QUEUED_LAUNCHES: u64 = 8192;
const MAX_STAGED_BYTES: u64 = 16 * STAGE_BYTES as u64;

/// About how many times faster matrix units multiply than the other cores do.
pub(super) const MATRIX_SPEEDUP: u64 = 8;

/// The cost of a multiplication, against one in f32. Most GPUs have few f64 units.
pub(super) fn relative_cost(dtype: DType) -> usize {
    if dtype == DType::F64 { 32 } else { 1 }
}

pub(super) fn is_serialized(info: &DeviceInfo) -> bool {
    info.api == Api::Gl
}

/// What a launch does.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    /// It takes about as long as this many multiplications.
    pub cost: u64,
    pub bytes: u64,
}

pub(super) struct Stream {
    pub driver: Arc<Guarded<Box<dyn Driver>>>,
    pub info: DeviceInfo,
    pub capabilities: Capabilities,
    /// The most cost in one submission. A watchdog resets a GPU that is busy for seconds.
    pub budget: u64,
    pub counters: Arc<Counters>,
    /// Where its waits are counted. A sibling's hold up the same host, so they are the original's.
    host_counters: Arc<Counters>,
    waiter: Waiter,
    pub process: Process,
    lost: Arc<OnceLock<String>>,
    pub timing: Arc<Timing>,
    /// How many of the counted launches are known to have ended.
    ended: AtomicU64,
    /// Since the last submission.
    batch_launches: AtomicU64,
    batch_cost: AtomicU64,
}

impl Stream {
    pub fn new(driver: Box<dyn Driver>, info: DeviceInfo) -> Arc<Self> {
        let timing = Arc::new(Timing::new(&info, driver.capabilities().has_clock));
        let driver = Arc::new(Guarded::new(driver, is_serialized(&info)));
        Self::over(driver, info, timing, None)
    }

    /// Another way into the same queue, with counts of its own for all but its waits.
    pub fn sibling(&self) -> Arc<Self> {
        Self::over(self.driver.clone(), self.info.clone(), self.timing.clone(), Some(self))
    }

    fn over(
        driver: Arc<Guarded<Box<dyn Driver>>>,
        info: DeviceInfo,
        timing: Arc<Timing>,
        original: Option<&Self>,
    ) -> Arc<Self> {
        let counters = Arc::<Counters>::default();
        let capabilities = driver.capabilities();
        let budget = match info.kind {
            DeviceKind::Software => u64::MAX,
            _ if !capabilities.has_watchdog => u64::MAX,
            DeviceKind::Discrete => 1 << 36,
            _ => 1 << 33,
        };
        let stream = Arc::new(Self {
            driver,
            info,
            capabilities,
            budget,
            host_counters: original.map_or(&counters, |original| &original.host_counters).clone(),
            waiter: Waiter::default(),
            process: Process::current(),
            counters,
            lost: original.map(|original| original.lost.clone()).unwrap_or_default(),
            timing,
            ended: AtomicU64::new(0),
            batch_launches: AtomicU64::new(0),
            batch_cost: AtomicU64::new(0),
        });
        exit::drain_at_exit(Arc::downgrade(&stream) as _);
        stream
    }

    pub fn check_process(&self) -> Result<()> {
        if self.process.is_current() {
            return Ok(());
        }
        Err(Error::Forked { device: self.info.to_string() })
    }

    pub fn health(&self) -> Result<()> {
        self.check_process()?;
        match self.lost.get().cloned().or_else(|| self.driver.loss()) {
            Some(reason) => Err(Error::DeviceLost { device: self.info.to_string(), reason }),
            None => Ok(()),
        }
    }

    /// `requested` is the size to report if memory runs out.
    pub fn call<T>(
        &self,
        requested: u64,
        call: impl FnOnce(&dyn Driver) -> DriverResult<T>,
    ) -> Result<T> {
        self.health()?;
        let _entered = guarded::enter(self.driver.is_serialized);
        // wgpu panics on some faults of the device, after which its state is unknown.
        let result = catch_unwind(AssertUnwindSafe(|| call(&***self.driver)))
            .unwrap_or_else(|_| Err(Fault::Lost("its driver crashed".into())));
        if let Err(Fault::Lost(reason)) = &result {
            self.lost.get_or_init(|| reason.clone());
        }
        self.health()?;
        result.map_err(|fault| match fault {
            Fault::OutOfMemory => {
                Error::out_of_memory(&self.info, requested, self.info.limits.max_buffer_bytes)
            }
            fault => Error::Driver { device: self.info.to_string(), reason: fault.to_string() },
        })
    }

    /// Queues one launch, which is told whether it is to be timed.
    pub fn launch(
        &self,
        kernel: &str,
        work: Work,
        launch: impl FnOnce(&dyn Driver, bool) -> DriverResult<()>,
    ) -> Result<()> {
        if self.batch_cost.load(Relaxed).saturating_add(work.cost) > self.budget {
            self.flush()?;
        }
        match self.timing.profiler.is_on() {
            true => self.timing.launch(self, kernel, work.bytes, launch)?,
            false => self.call(0, |driver| launch(driver, false))?,
        }
        self.counters.launches.add(1);
        self.counters.bytes_moved.add(work.bytes);
        self.batch_cost.fetch_add(work.cost, Relaxed);
        let is_full = self.batch_launches.fetch_add(1, Relaxed) + 1 >= BATCH_LAUNCHES;
        let is_far_ahead = self.backlog() >= MAX_QUEUED_LAUNCHES;
        if is_far_ahead && !self.capabilities.bounds_its_queue && self.capabilities.can_wait {
            self.sync()
        } else if is_full {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Goes before each call that starts work, so that a wait for room can be interrupted.
    pub fn poll_for_room(&self) -> Result<()> {
        interrupt::poll_first(|| self.call(0, |driver| driver.is_full()).map(|is_full| !is_full))
    }

    pub fn flush(&self) -> Result<()> {
        self.poll_for_room()?;
        self.end_batch();
        self.call(0, |driver| driver.flush())
    }

    pub fn sync(&self) -> Result<()> {
        if !self.capabilities.can_wait {
            let _running = self.begin_wait();
            let marker = self.call(0, |driver| driver.start_read(&[]))?;
            self.wait_for_read(&marker)?;
            return self.call(0, |driver| driver.finish_read(&marker, &mut |_| ()));
        }
        if interrupt::is_possible() {
            self.poll_for_room()?;
            self.poll_first(&self.call(0, |driver| driver.start_read(&[]))?)?;
        }
        let _running = self.begin_wait();
        self.call(0, |driver| driver.sync())?;
        self.timing.collect(self)
    }

    pub fn wait_for_read(&self, read: &Handle) -> Result<()> {
        if self.capabilities.can_wait {
            self.poll_first(read)?;
            return self.call(0, |driver| driver.wait_for_read(read));
        }
        while !self.call(0, |driver| driver.poll_read(read))? {
            threads::SUSPEND.get().ok_or_else(|| self.would_block())?();
        }
        Ok(())
    }

    pub fn would_block(&self) -> Error {
        Error::WouldBlock { device: self.info.to_string(), async_form: None }
    }

    /// Has a task woken when there is reason to poll this read again.
    pub fn wake_after(self: &Arc<Self>, read: &Arc<Handle>, waker: &Waker) -> Result<()> {
        if self.capabilities.can_wait {
            self.waiter.wake_after(self, read, waker);
            return Ok(());
        }
        self.call(0, |driver| {
            driver.wake_on_progress(waker);
            Ok(())
        })
    }

    fn poll_first(&self, read: &Handle) -> Result<()> {
        interrupt::poll_first(|| self.call(0, |driver| driver.poll_read(read)))
    }

    /// Lets the device catch up with the host, by waiting for it if that is allowed.
    pub fn catch_up(&self) -> Result<()> {
        if self.capabilities.can_wait { self.sync() } else { self.flush() }
    }

    /// Does what has been put off until the host had waited for a read.
    pub fn after_wait(&self) -> Result<()> {
        self.call(0, |driver| driver.tidy())?;
        self.timing.collect(self)
    }

    /// So many of the first launches have ended.
    pub fn note_ended(&self, launches: u64) {
        self.ended.fetch_max(launches, Relaxed);
    }

    fn backlog(&self) -> u64 {
        self.counters.launches.get().saturating_sub(self.ended.load(Relaxed))
    }

    pub fn end_batch(&self) {
        self.batch_cost.store(0, Relaxed);
        self.counters.submissions.add(u64::from(self.batch_launches.swap(0, Relaxed) > 0));
    }

    pub fn count_wait(&self) {
        self.host_counters.waits.add(1);
    }

    /// Forgets the backlog. An exit meanwhile must wait for it all the same, hence the guard.
    fn begin_wait(&self) -> exit::Running {
        let running = exit::enter();
        self.end_batch();
        self.note_ended(self.counters.launches.get());
        self.count_wait();
        running
    }

    /// Writes from the buffer's start, and fills up the last word with zeros.
    pub fn write(&self, buffer: &Handle, bytes: &[u8]) -> Result<()> {
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        let mut last = [0; 4];
        last[..rest.len()].copy_from_slice(rest);
        let mut offset = 0;
        for part in words.chunks(STAGE_BYTES).chain((!rest.is_empty()).then_some(&last[..])) {
            let staged =
                self.call(bytes.len() as u64, |driver| driver.write(buffer, offset, part))?;
            if staged > MAX_STAGED_BYTES {
                self.catch_up()?;
            }
            offset += part.len() as u64;
        }
        Ok(())
    }
}

impl Block for Stream {
    fn block_on(&self, read: &Handle) {
        // The task meets the same failure when it polls.
        let _ = self.wait_for_read(read);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.process.is_current() {
            // Nobody is left to hear of a failure.
            let _ = self.timing.collect(self);
        }
    }
}

impl exit::Queue for Stream {
    fn drain(&self) {
        // A driver that has had no launch since the last wait is left alone.
        if self.backlog() > 0 || self.timing.profiler.is_on() {
            // Nobody is left to hear of a failure.
            let _ = self.sync();
        }
    }
}
