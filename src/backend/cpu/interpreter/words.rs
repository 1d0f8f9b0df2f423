//! A word of memory, which is constant, a thread's own, or shared.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use naga::AtomicFunction;

use crate::shader::scalar::Kind;

pub(super) trait Readable {
    fn read(&self) -> u32;
}

/// What changes a word returns its old value.
pub(super) trait Writable: Readable {
    fn write(&self, value: u32);

    fn modify(&self, change: impl Fn(u32) -> u32) -> u32;

    #[inline(always)]
    fn add_integer(&self, value: u32) -> u32 {
        self.modify(|old| old.wrapping_add(value))
    }

    #[inline(always)]
    fn add(&self, value: u32, kind: Kind) -> u32 {
        match kind {
            Kind::F32 => self.modify(|old| (f32::from_bits(old) + f32::from_bits(value)).to_bits()),
            _ => self.add_integer(value),
        }
    }

    #[inline(always)]
    fn apply(&self, function: AtomicFunction, kind: Kind, [value, expected]: [u32; 2]) -> u32 {
        const SIGN: u32 = 1 << 31;
        // Flipping the sign bit gives signed numbers the order of unsigned ones.
        let flip = if kind.is_signed() { SIGN } else { 0 };
        match function {
            AtomicFunction::Add => self.add(value, kind),
            AtomicFunction::Subtract if kind.is_float() => self.add(value ^ SIGN, kind),
            AtomicFunction::Subtract => self.add_integer(value.wrapping_neg()),
            AtomicFunction::And => self.modify(|old| old & value),
            AtomicFunction::InclusiveOr => self.modify(|old| old | value),
            AtomicFunction::ExclusiveOr => self.modify(|old| old ^ value),
            AtomicFunction::Min => self.modify(|old| (old ^ flip).min(value ^ flip) ^ flip),
            AtomicFunction::Max => self.modify(|old| (old ^ flip).max(value ^ flip) ^ flip),
            AtomicFunction::Exchange { compare: None } => self.modify(|_| value),
            AtomicFunction::Exchange { .. } => {
                self.modify(|old| if old == expected { value } else { old })
            }
        }
    }
}

impl Readable for u32 {
    #[inline(always)]
    fn read(&self) -> u32 {
        *self
    }
}

impl Readable for Cell<u32> {
    #[inline(always)]
    fn read(&self) -> u32 {
        self.get()
    }
}

impl Readable for AtomicU32 {
    #[inline(always)]
    fn read(&self) -> u32 {
        self.load(Relaxed)
    }
}

impl Writable for Cell<u32> {
    #[inline(always)]
    fn write(&self, value: u32) {
        self.set(value);
    }

    #[inline(always)]
    fn modify(&self, change: impl Fn(u32) -> u32) -> u32 {
        self.replace(change(self.get()))
    }
}

impl Writable for AtomicU32 {
    #[inline(always)]
    fn write(&self, value: u32) {
        self.store(value, Relaxed);
    }

    /// A word that would stay as it is, as a running maximum mostly does, is only read.
    #[inline(always)]
    fn modify(&self, change: impl Fn(u32) -> u32) -> u32 {
        let changed = |old| Some(change(old)).filter(|&new| new != old);
        self.try_update(Relaxed, Relaxed, changed).unwrap_or_else(|old| old)
    }

    #[inline(always)]
    fn add_integer(&self, value: u32) -> u32 {
        self.fetch_add(value, Relaxed)
    }
}
