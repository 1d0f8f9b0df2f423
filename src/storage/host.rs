//! Values in host memory.

use std::{
    any::Any,
    ops::RangeInclusive,
    sync::{Arc, LazyLock, OnceLock},
};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::Pool;
use crate::{
    DType, Element, Error, Result,
    dtype::{Stored, with_element},
    platform::{memory, process::PerProcess},
};

/// A `Vec` of any element type, which a user's own `Vec` can become and come back from.
pub(crate) struct HostBuffer {
    dtype: DType,
    values: Box<dyn Values>,
    recycle: bool,
    derived: Derived,
}

/// What a back end has made from some values. It is dropped when they are written.
pub(crate) type Derived = OnceLock<Arc<dyn Any + Send + Sync>>;

trait Values: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl<T: Pod + Send + Sync> Values for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Size {
    dtype: &'static str,
    bytes: usize,
}

/// Large blocks come fresh from the kernel, and faulting them in costs more than most operations.
static RELEASED: LazyLock<PerProcess<Mutex<Released>>> = LazyLock::new(PerProcess::default);
type Released = Pool<Size, Box<dyn Values>>;
const MAX_RELEASED_BYTES: u64 = 256 << 20;
const RECYCLED_FROM_BYTES: usize = 16 << 10;

impl HostBuffer {
    /// A buffer with unspecified contents.
    pub fn allocate(dtype: DType, len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(dtype.size());
        let recycle = bytes >= RECYCLED_FROM_BYTES;
        let limit = memory::TOTAL_BYTES.unwrap_or(isize::MAX as u64);
        let fresh = || with_element!(dtype, T => zeroed::<<T as Stored>::Plain>(bytes));
        let released =
            if recycle { RELEASED.lock().take(&Size { dtype: dtype.name(), bytes }) } else { None };
        let values = match released {
            None if bytes as u64 <= limit => fresh().or_else(|| {
                release();
                fresh()
            }),
            released => released,
        };
        let values = values.ok_or_else(|| Error::out_of_memory("the host", bytes as u64, limit))?;
        Ok(Self { dtype, values, recycle, derived: Derived::new() })
    }

    pub fn from_vec<T: Element>(values: Vec<T>) -> Self {
        Self {
            dtype: T::DTYPE,
            values: Box::new(T::into_plain(values)),
            recycle: false,
            derived: Derived::new(),
        }
    }

    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::allocate(dtype, bytes.len() / dtype.size())?;
        buffer.bytes_mut().copy_from_slice(bytes);
        Ok(buffer)
    }

    /// The values, without a copy. `T` is the buffer's dtype.
    pub fn into_vec<T: Element>(mut self) -> Vec<T> {
        self.recycle = false;
        let values: &mut dyn Any = &mut *self.values;
        T::from_plain(std::mem::take(values.downcast_mut().expect("the caller checked the dtype")))
    }

    /// Complex numbers as their parts, or the reverse. Both are kept as a `Vec` of parts.
    pub fn regrouped(mut self, dtype: DType) -> Self {
        debug_assert_eq!(dtype.real(), self.dtype.real());
        self.dtype = dtype;
        self
    }

    /// Frees the memory now, so that loading a model onto a GPU holds one tensor at a time.
    pub fn discard(mut self) {
        self.recycle = false;
    }

    /// The least and the greatest value, if they are integers that i64 holds.
    pub fn bounds(&self) -> Option<RangeInclusive<i64>> {
        fn of<T: Pod + Ord + Into<i64>>(bytes: &[u8]) -> Option<RangeInclusive<i64>> {
            let values = bytemuck::cast_slice::<u8, T>(bytes).iter().copied();
            Some(values.clone().min()?.into()..=values.max()?.into())
        }
        match self.dtype {
            DType::I32 => of::<i32>(self.bytes()),
            DType::U32 => of::<u32>(self.bytes()),
            DType::I64 => of::<i64>(self.bytes()),
            DType::U8 => of::<u8>(self.bytes()),
            DType::I8 => of::<i8>(self.bytes()),
            DType::I16 => of::<i16>(self.bytes()),
            DType::U16 => of::<u16>(self.bytes()),
            _ => None,
        }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn len(&self) -> usize {
        self.bytes().len() / self.dtype.size()
    }

    pub fn bytes(&self) -> &[u8] {
        self.values.bytes()
    }

    pub fn derived(&self) -> &Derived {
        &self.derived
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.derived.take();
        self.values.bytes_mut()
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        if self.recycle {
            let size = Size { dtype: self.dtype.name(), bytes: self.bytes().len() };
            let bytes = size.bytes as u64;
            let values = std::mem::replace(&mut self.values, Box::new(Vec::<u8>::new()));
            if bytes <= MAX_RELEASED_BYTES {
                let mut released = RELEASED.lock();
                released.put(size, bytes, values);
                let evicted = released.shrink_to(MAX_RELEASED_BYTES);
                drop(released);
                drop(evicted);
            }
        }
    }
}

/// Frees the buffers that are kept for reuse.
pub(crate) fn release() {
    let released = RELEASED.lock().shrink_to(0);
    drop(released);
}

fn zeroed<T: Pod + Send + Sync>(bytes: usize) -> Option<Box<dyn Values>> {
    let mut values: Box<dyn Values> =
        Box::new(bytemuck::allocation::try_zeroed_vec::<T>(bytes / size_of::<T>()).ok()?);
    memory::request_huge_pages(values.bytes_mut());
    Some(values)
}
