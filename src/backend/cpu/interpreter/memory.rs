//! Buffers and workgroup memory as a kernel sees them.
//!
//! Workgroups on different threads may race on a buffer, so writable memory is atomic words. Out of
//! bounds, memory reads as zero and drops writes.

use std::{
    borrow::Cow,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use naga::AtomicFunction;

use crate::{
    Error, Result,
    backend::{Argument, cpu::simd},
    shader::ir::RuntimeArray,
};

/// So many lanes are checked at a time for addresses that are equal or neighbours, as most are.
pub(super) const GANG: usize = 16;

/// Whether each offset is `step` bytes after the one before.
#[inline(always)]
fn has_step(offsets: &[u32; GANG], step: u32) -> bool {
    let mut differs = 0;
    for (lane, offset) in offsets.iter().enumerate() {
        differs |= offset ^ offsets[0].wrapping_add(step * lane as u32);
    }
    differs == 0
}

/// The words of a gang whose offsets are neighbours, and within bounds.
#[inline(always)]
fn neighbours<'a, T>(words: &'a [T], offsets: &[u32; GANG], fixed: u32) -> Option<&'a [T; GANG]> {
    words
        .get(offsets[0].wrapping_add(fixed) as usize / 4..)?
        .first_chunk()
        .filter(|_| has_step(offsets, 4))
}

#[inline(always)]
fn load_gangs<T>(
    words: &[T],
    read: impl Fn(&T) -> u32,
    offsets: &[u32],
    fixed: u32,
    out: &mut [u32],
) {
    let one = |offset: u32| words.get(offset.wrapping_add(fixed) as usize / 4).map_or(0, &read);
    for (out, offsets) in out.as_chunks_mut::<GANG>().0.iter_mut().zip(offsets.as_chunks().0) {
        if let Some(words) = neighbours(words, offsets, fixed) {
            (0..GANG).for_each(|lane| out[lane] = read(&words[lane]));
        } else if has_step(offsets, 0) {
            *out = [one(offsets[0]); GANG];
        } else {
            (0..GANG).for_each(|lane| out[lane] = one(offsets[lane]));
        }
    }
}

pub(super) struct Memory<'a> {
    pub words: Words<'a>,
    /// Of its runtime array.
    pub len: u32,
}

pub(super) enum Words<'a> {
    ReadOnly(Cow<'a, [u32]>),
    Writable(&'a [AtomicU32]),
}

impl<'a> Memory<'a> {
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

impl Words<'_> {
    #[inline(always)]
    pub fn word(&self, address: u32) -> u32 {
        match self {
            Self::ReadOnly(words) => words.get(address as usize / 4).copied().unwrap_or(0),
            Self::Writable(words) => {
                words.get(address as usize / 4).map_or(0, |word| word.load(Relaxed))
            }
        }
    }

    #[inline(always)]
    fn writable(&self, address: u32) -> Option<&AtomicU32> {
        if let Self::Writable(words) = self { words.get(address as usize / 4) } else { None }
    }

    #[inline(always)]
    pub fn set_word(&self, address: u32, value: u32) {
        if let Some(word) = self.writable(address) {
            word.store(value, Relaxed);
        }
    }

    /// Reads a word for each lane.
    pub fn load_lanes(&self, offsets: &[u32], fixed: u32, out: &mut [u32]) {
        simd::vectorize(
            #[inline(always)]
            move || match self {
                Self::ReadOnly(words) => load_gangs(words, |&word| word, offsets, fixed, out),
                Self::Writable(words) => {
                    load_gangs(words, |word| word.load(Relaxed), offsets, fixed, out)
                }
            },
        );
    }

    /// Writes a word for each active lane.
    pub fn store_lanes(&self, offsets: &[u32], fixed: u32, values: &[u32], active: &[u32]) {
        let Self::Writable(words) = *self else { return };
        let [offsets, values, active] =
            [offsets, values, active].map(|lanes| lanes.as_chunks::<GANG>().0);
        simd::vectorize(
            #[inline(always)]
            move || {
                for ((offsets, values), active) in offsets.iter().zip(values).zip(active) {
                    match neighbours(words, offsets, fixed) {
                        Some(words) if *active == [1; GANG] => {
                            (0..GANG).for_each(|lane| words[lane].store(values[lane], Relaxed));
                        }
                        _ => (0..GANG).filter(|&lane| active[lane] != 0).for_each(|lane| {
                            self.set_word(offsets[lane].wrapping_add(fixed), values[lane]);
                        }),
                    }
                }
            },
        );
    }

    /// Reads 1 or 2 bytes.
    pub fn part(&self, address: u32, bytes: u32) -> u32 {
        (self.word(address) >> (address % 4 * 8)) & ((1 << (8 * bytes)) - 1)
    }

    /// Writes 1 or 2 bytes, leaving the rest of the word to whoever else writes it.
    pub fn set_part(&self, address: u32, bytes: u32, value: u32) {
        let shift = address % 4 * 8;
        let mask = (1 << (8 * bytes)) - 1;
        if let Some(word) = self.writable(address) {
            word.update(Relaxed, Relaxed, |old| {
                (old & !(mask << shift)) | ((value & mask) << shift)
            });
        }
    }

    /// Returns the old value.
    pub fn atomic(
        &self,
        address: u32,
        function: AtomicFunction,
        is_signed: bool,
        value: u32,
        expected: u32,
    ) -> u32 {
        let Some(word) = self.writable(address) else { return 0 };
        // Flipping the sign bit gives signed numbers the order of unsigned ones.
        let flip = u32::from(is_signed) << 31;
        match function {
            AtomicFunction::Add => word.fetch_add(value, Relaxed),
            AtomicFunction::Subtract => word.fetch_sub(value, Relaxed),
            AtomicFunction::And => word.fetch_and(value, Relaxed),
            AtomicFunction::InclusiveOr => word.fetch_or(value, Relaxed),
            AtomicFunction::ExclusiveOr => word.fetch_xor(value, Relaxed),
            AtomicFunction::Min => {
                word.update(Relaxed, Relaxed, |old| (old ^ flip).min(value ^ flip) ^ flip)
            }
            AtomicFunction::Max => {
                word.update(Relaxed, Relaxed, |old| (old ^ flip).max(value ^ flip) ^ flip)
            }
            AtomicFunction::Exchange { compare: None } => word.swap(value, Relaxed),
            AtomicFunction::Exchange { .. } => {
                word.compare_exchange(expected, value, Relaxed, Relaxed).unwrap_or_else(|old| old)
            }
        }
    }
}
