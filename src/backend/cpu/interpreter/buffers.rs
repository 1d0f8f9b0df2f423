//! A launch's arguments, as words that all its threads share.

use std::{borrow::Cow, sync::atomic::AtomicU32};

use crate::{Error, Result, backend::Argument, shader::ir::RuntimeArray};

pub(super) struct Buffer<'a> {
    pub words: Words<'a>,
    /// Of its runtime array.
    pub len: u32,
}

pub(super) enum Words<'a> {
    ReadOnly(Cow<'a, [u32]>),
    /// Workgroups on different threads may race on them.
    Writable(&'a [AtomicU32]),
}

impl<'a> Buffer<'a> {
    pub fn of(argument: &'a mut Argument<'_>, tail: Option<RuntimeArray>) -> Result<Self> {
        let bytes = match argument {
            Argument::Read(storage, range) => range.len() * storage.dtype.size(),
            Argument::Write(storage) => storage.len * storage.dtype.size(),
            Argument::Uniform(bytes) => bytes.len(),
        };
        let len = tail.map_or(0, |tail| (bytes as u32 - tail.offset) / tail.stride);
        let used = tail
            .map_or(bytes, |tail| (tail.offset + len * tail.stride) as usize)
            .next_multiple_of(4)
            .min(bytes);
        let read_only =
            |bytes: &'a [u8]| {
                Words::ReadOnly(bytemuck::try_cast_slice(bytes).map_or_else(
                    |_| Cow::Owned(bytemuck::pod_collect_to_vec(bytes)),
                    Cow::Borrowed,
                ))
            };
        let words = match argument {
            Argument::Read(storage, range) => {
                read_only(&storage.host_bytes()[range.start * storage.dtype.size()..][..used])
            }
            Argument::Uniform(bytes) => read_only(bytes),
            Argument::Write(storage) => {
                let words: &mut [u32] = bytemuck::try_cast_slice_mut(&mut storage.host_bytes_mut()[..used])
                    .map_err(|_| Error::kernel("the allocator gave a tensor memory that is not aligned to 4 bytes; use a 32-bit dtype"))?;
                // SAFETY: `AtomicU32` has the size and alignment of `u32`, and the borrow is exclusive.
                Words::Writable(unsafe { &*(std::ptr::from_mut(words) as *const [AtomicU32]) })
            }
        };
        Ok(Self { words, len })
    }
}
