//! Device buffers, recycled through a pool.
//!
//! A released buffer can be reused at once: the stream is ordered, so its next user cannot overtake
//! the work that is still queued on it. Freeing one has to wait, so that happens only when the pool
//! is past its budget, memory runs out, or the user asks.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{driver::Handle, stream::Stream};
use crate::{
    DeviceKind, Error, Result,
    storage::{Block, Lease, Lender, Pool},
};

/// Buffers and windows end on a multiple of this, so that a last pack of any dtype is within them.
pub(super) const PADDING: u64 = 32;

/// The least budget of a device whose memory is the host's, or of unknown size.
const MIN_BUDGET: u64 = 2 << 30;

/// The user is warned of this much memory for kernels' variables.
const LARGE_SCRATCH: u64 = 1 << 30;

pub(super) struct Allocator {
    ledger: Mutex<Ledger>,
    stream: Arc<Stream>,
}

struct Ledger {
    /// By capacity.
    pool: Pool<u64, Block>,
    lent: u64,
    /// What the driver holds for kernels' variables. It is part of `lent`.
    scratch: u64,
    /// For lent and pooled bytes together. It grows to twice the most that was ever lent.
    budget: u64,
    /// The user's, likewise.
    limit: u64,
}

struct Buffer {
    handle: Handle,
    capacity: u64,
    /// Counts the buffers that were made before it.
    number: u64,
}

pub(super) fn handle(lease: &Lease) -> &Handle {
    &lease.get::<Buffer>().handle
}

impl Allocator {
    pub fn new(stream: Arc<Stream>) -> Arc<Self> {
        let own = stream.info.memory_bytes.filter(|_| stream.info.kind == DeviceKind::Discrete);
        let budget = own.map_or(MIN_BUDGET, |total| total / 2);
        let ledger = Ledger { pool: Pool::default(), lent: 0, scratch: 0, budget, limit: u64::MAX };
        Arc::new(Self { ledger: Mutex::new(ledger), stream })
    }

    pub fn allocate(self: &Arc<Self>, bytes: u64) -> Result<Lease> {
        let mut ledger = self.ledger.lock();
        let most =
            self.stream.info.limits.max_buffer_bytes.min(ledger.limit.saturating_sub(ledger.lent));
        let needed = bytes.next_multiple_of(PADDING);
        // Eight sizes to each doubling, so that similar tensors share buffers and waste little.
        let rounded = needed.next_multiple_of((needed.next_power_of_two() / 16).max(256));
        let capacity = if rounded <= most { rounded } else { needed };
        if ledger.lent.saturating_add(capacity) > ledger.limit {
            let limit = ledger.limit;
            let has_scratch = ledger.scratch > 0;
            drop(ledger);
            return match has_scratch {
                true => self.release().and_then(|()| self.allocate(bytes)),
                false => Err(Error::out_of_memory(&self.stream.info, bytes, limit)),
            };
        }
        ledger.lent += capacity;
        if let Some(block) = ledger.pool.take(&capacity) {
            return Ok(Lease::new(block, self.clone()));
        }
        let (lent, pooled) = (ledger.lent, ledger.pool.bytes());
        let room = ledger.budget.max(2 * lent).min(ledger.limit) - lent;
        drop(ledger);

        // Making twice the room keeps these waits rare.
        let shrunk = if pooled > room { self.shrink_pool(room / 2) } else { Ok(()) };
        let fresh = || self.stream.call(bytes, |driver| driver.allocate(capacity));
        let handle = shrunk.and_then(|()| self.retrying(fresh));
        let handle = handle.inspect_err(|_| self.ledger.lock().lent -= capacity)?;
        let mut ledger = self.ledger.lock();
        ledger.budget = ledger.budget.max(2 * lent);
        let number = self.stream.counters.allocations.next();
        self.stream.counters.reserved_bytes.add(capacity);
        Ok(Lease::new(Box::new(Buffer { handle, capacity, number }), self.clone()))
    }

    /// Accounts for the memory that the driver is about to take for a kernel's variables.
    pub fn reserve_scratch(&self, kernel: &str, bytes: u64) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let mut ledger = self.ledger.lock();
        let more = bytes.saturating_sub(ledger.scratch);
        if more == 0 {
            return Ok(());
        }
        let free = self.stream.call(0, |driver| driver.free_bytes())?.unwrap_or(u64::MAX);
        let allowed = ledger.limit.saturating_sub(ledger.lent + ledger.pool.bytes());
        let device = self.stream.info.to_string();
        if more > free.min(allowed) {
            let limit = free.min(allowed) + ledger.scratch;
            return Err(Error::OutOfMemory {
                device,
                requested: bytes,
                limit,
                kernel: Some(kernel.into()),
            });
        }
        ledger.lent += more;
        ledger.scratch = bytes;
        drop(ledger);
        self.stream.counters.reserved_bytes.add(more);
        let level = if bytes >= LARGE_SCRATCH { log::Level::Warn } else { log::Level::Debug };
        log::log!(
            level,
            "{device} sets {bytes} bytes aside for the variables of `{kernel}`, until tensors need them; keep large arrays in a buffer"
        );
        // The driver would wait as it makes the room.
        self.stream.catch_up()
    }

    /// Gives back all the memory that no tensor holds.
    pub fn release(&self) -> Result<()> {
        self.shrink_pool(0)?;
        let mut ledger = self.ledger.lock();
        if ledger.scratch > 0 {
            self.stream.call(0, |driver| driver.release_scratch())?;
            let scratch = std::mem::take(&mut ledger.scratch);
            ledger.lent -= scratch;
            self.stream.counters.reserved_bytes.subtract(scratch);
        }
        Ok(())
    }

    /// If memory runs out, releases what it can and tries once more.
    pub fn retrying<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(Error::OutOfMemory { .. }) => self.release().and_then(|()| attempt()),
            other => other,
        }
    }

    pub fn set_limit(&self, limit: u64) -> Result<()> {
        let mut ledger = self.ledger.lock();
        ledger.limit = limit;
        let room = limit.saturating_sub(ledger.lent);
        let pooled = ledger.pool.bytes();
        let has_too_much_scratch = ledger.scratch > 0 && ledger.lent > limit;
        drop(ledger);
        if has_too_much_scratch {
            return self.release();
        }
        if pooled > room { self.shrink_pool(room) } else { Ok(()) }
    }

    /// Frees the oldest buffers, and waits until the driver has their memory back.
    fn shrink_pool(&self, bytes: u64) -> Result<()> {
        let mut ledger = self.ledger.lock();
        let before = ledger.pool.bytes();
        let evicted = ledger.pool.shrink_to(bytes);
        self.stream.counters.reserved_bytes.subtract(before - ledger.pool.bytes());
        drop(ledger);
        drop(evicted);
        self.stream.catch_up()
    }
}

impl Lender for Allocator {
    fn take_back(&self, block: Block) {
        let Some(&Buffer { capacity, number, .. }) = block.downcast_ref() else { return };
        // Another thread may have held the lock at a fork.
        if !self.stream.process.is_current() {
            return;
        }
        let mut ledger = self.ledger.lock();
        ledger.lent -= capacity;
        // The oldest buffer is reused first, whatever the order of their release. So each round of a
        // loop gets the same ones, and what a driver has prepared for them serves again.
        ledger.pool.put_with_priority(capacity, capacity, u64::MAX - number, block);
    }
}
