//! The buffer behind a tensor, whichever back end made it.

mod check;
mod counters;
pub(crate) mod host;
mod pool;

use std::{any::Any, sync::Arc};

pub(crate) use self::{
    check::{Check, Checks},
    counters::{Counter, Counters},
    host::HostBuffer,
    pool::Pool,
};
use crate::DType;

pub(crate) enum Memory {
    Host(HostBuffer),
    Device(Lease),
}

/// A device's buffer. Only its lender knows what is inside.
pub(crate) type Block = Box<dyn Any + Send + Sync>;

pub(crate) trait Lender: Send + Sync {
    fn take_back(&self, block: Block);
}

/// A block that goes back to its lender when dropped.
pub(crate) struct Lease {
    block: Option<Block>,
    lender: Arc<dyn Lender>,
}

impl Lease {
    pub fn new(block: Block, lender: Arc<dyn Lender>) -> Self {
        Self { block: Some(block), lender }
    }

    pub fn get<T: Any>(&self) -> &T {
        self.block.as_ref().and_then(|block| block.downcast_ref()).expect(WRONG_DEVICE)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            self.lender.take_back(block);
        }
    }
}

/// Elements on some device. An empty storage is on the host, whatever its device.
pub(crate) struct Storage {
    pub dtype: DType,
    pub len: usize,
    pub memory: Memory,
    /// What must hold for these values to be right.
    pub checks: Checks,
    counters: Arc<Counters>,
}

const WRONG_DEVICE: &str = "a back end only sees the storage that it made";

impl Storage {
    #[inline]
    pub fn new(dtype: DType, len: usize, memory: Memory, counters: &Arc<Counters>) -> Self {
        let storage =
            Self { dtype, len, memory, checks: Checks::default(), counters: counters.clone() };
        counters.live_bytes.add(storage.bytes());
        storage
    }

    pub fn bytes(&self) -> u64 {
        (self.len * self.dtype.size()) as u64
    }

    /// The same bytes as another dtype, of which they are a whole number.
    pub fn relabelled(mut self, dtype: DType) -> crate::Result<Self> {
        if let Memory::Host(values) = &mut self.memory {
            *values = HostBuffer::from_bytes(dtype, values.bytes())?;
        }
        (self.len, self.dtype) = (self.len * self.dtype.size() / dtype.size(), dtype);
        Ok(self)
    }

    pub fn host_bytes(&self) -> &[u8] {
        self.host().bytes()
    }

    pub fn host(&self) -> &HostBuffer {
        match &self.memory {
            Memory::Host(buffer) => buffer,
            Memory::Device(_) => unreachable!("{WRONG_DEVICE}"),
        }
    }

    pub fn host_bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Host(buffer) => buffer.bytes_mut(),
            Memory::Device(_) => unreachable!("{WRONG_DEVICE}"),
        }
    }

    pub fn lease(&self) -> &Lease {
        match &self.memory {
            Memory::Device(lease) => lease,
            Memory::Host(_) => unreachable!("{WRONG_DEVICE}"),
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.counters.live_bytes.subtract(self.bytes());
    }
}
