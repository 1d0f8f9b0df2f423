//! Loads, stores and atomics for all the lanes of a batch. Out of bounds, memory reads as zero and drops writes.

use std::{cell::Cell, sync::atomic::AtomicU32};

use naga::AtomicFunction;

use super::{
    affine::Affine,
    code::{Atomic, Place},
    mask::{Bits, CHUNK, Mask},
    registers::{Form, Lanes, Register, Registers},
    words::{Readable, Writable},
};
use crate::{backend::cpu::simd, shader::scalar::Kind};

/// Rows of a batch are copied whole if they have a multiple of this many lanes.
pub(super) const VECTOR: usize = 8;

/// A chunk with fewer active lanes gathers only those.
const FEW_LANES: u32 = 8;

/// One thread's view of a buffer, or of its workgroups' memory.
pub(super) enum Memory<'a> {
    ReadOnly(&'a [u32]),
    Shared(&'a [AtomicU32]),
    Own(Vec<Cell<u32>>),
    Totals(Totals<'a>),
}

/// Stands in for a buffer that is only added to, so that threads do not contend for it.
pub(super) struct Totals<'a> {
    own: Vec<Cell<u32>>,
    shared: &'a [AtomicU32],
    kind: Kind,
}

impl Drop for Totals<'_> {
    fn drop(&mut self) {
        for (own, shared) in self.own.iter().zip(self.shared).filter(|(own, _)| own.get() != 0) {
            shared.add(own.get(), self.kind);
        }
    }
}

/// Where each active lane reads or writes.
#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub registers: &'a Registers,
    pub active: &'a Mask,
    pub place: Place,
    pub offset: Register,
}

/// Evaluates `$body` with the words of a memory that can be written.
macro_rules! with_writable {
    ($memory:expr, $words:ident => $body:expr) => {
        match $memory {
            Memory::ReadOnly(_) => unreachable!("the validator allows no writes there"),
            Memory::Shared($words) => $body,
            Memory::Own($words) | Memory::Totals(Totals { own: $words, .. }) => $body,
        }
    };
}

impl<'a> Memory<'a> {
    pub fn own(bytes: usize) -> Self {
        Self::Own(vec![Cell::new(0); bytes / 4])
    }

    pub fn totals(shared: &'a [AtomicU32], kind: Kind) -> Self {
        Self::Totals(Totals { own: vec![Cell::new(0); shared.len()], shared, kind })
    }

    pub fn clear(&self) {
        with_writable!(self, words => words.iter().for_each(|word| word.write(0)));
    }

    #[inline(always)]
    pub fn load(&self, access: Access<'_>, to: Register) {
        match self {
            Self::ReadOnly(words) => access.load(words, to),
            other => with_writable!(other, words => access.load(words, to)),
        }
    }

    pub fn store(&self, access: Access<'_>, from: Register, is_every_lane: bool) {
        with_writable!(self, words => access.store(words, from, is_every_lane));
    }

    /// `from` has a value, and what an exchange expects.
    pub fn update(
        &self,
        access: Access<'_>,
        atomic: Atomic,
        from: [Register; 2],
        to: Option<Register>,
    ) {
        simd::vectorize(
            #[inline(always)]
            move || with_writable!(self, words => access.update(words, atomic, from, to)),
        );
    }
}

impl Place {
    #[inline(always)]
    fn address(self, offset: u32) -> usize {
        offset.saturating_add(self.fixed) as usize
    }

    /// Of the words of a chunk's lanes.
    #[inline(always)]
    fn indices(self, offsets: Lanes<'_>, chunk: usize) -> [u32; CHUNK] {
        let mut indices: [u32; CHUNK] = offsets.read(chunk);
        for at in &mut indices {
            *at = self.address(*at) as u32 / 4;
        }
        indices
    }

    /// The bits of its word that a scalar takes.
    #[inline(always)]
    fn field(self, address: usize) -> (u32, u32) {
        (address as u32 % 4 * 8, u32::MAX >> (32 - 8 * self.bytes))
    }

    #[inline(always)]
    fn read(self, words: &[impl Readable], offset: u32) -> u32 {
        let address = self.address(offset);
        let (shift, mask) = self.field(address);
        words.get(address / 4).map_or(0, |word| word.read() >> shift & mask)
    }
}

/// Whether each index is one more than the last.
#[inline(always)]
fn are_neighbours(indices: &[u32; CHUNK]) -> bool {
    let mut differences = 0;
    for (lane, at) in (0..).zip(indices) {
        differences |= at.wrapping_sub(lane) ^ indices[0];
    }
    differences == 0
}

impl Access<'_> {
    /// Visits each row of the batch, with its first lane and its first word, if the offsets are affine and those
    /// of a row are neighbours or equal. Such offsets are in range. Returns whether it has.
    #[inline(always)]
    fn for_each_row(
        self,
        width: usize,
        steps_wanted: &[u32],
        mut visit: impl FnMut(usize, usize),
    ) -> bool {
        let [_, height, depth] = self.registers.extent();
        let Affine { first, steps } = self.registers.affine(self.offset);
        if self.registers.form(self.offset) != Form::Affine
            || self.place.bytes != 4
            || !steps_wanted.contains(&steps[0])
            || !width.is_multiple_of(VECTOR)
        {
            return false;
        }
        let mut lane = 0;
        for z in 0..depth {
            let mut address =
                self.place.address(first.wrapping_add(z.wrapping_mul(steps[2]))) as u32;
            for _ in 0..height {
                visit(lane, address as usize / 4);
                lane += width;
                address = address.wrapping_add(steps[1]);
            }
        }
        true
    }

    #[inline(always)]
    fn load(self, words: &[impl Readable], to: Register) {
        match self.registers.uniform(self.offset) {
            Some(offset) => {
                self.registers.set_uniform(to, self.place.read(words, offset as u32).into());
            }
            None => self.load_lanes(words, to),
        }
    }

    #[inline(always)]
    fn load_rows(self, words: &[impl Readable], out: Lanes<'_>, width: usize) -> bool {
        let is_repeated = self.registers.affine(self.offset).steps[0] == 0;
        self.for_each_row(
            width,
            &[0, 4],
            #[inline(always)]
            |lane, word| match is_repeated {
                true => fill(&out.words()[lane..lane + width], words[word].read()),
                false => copy(&out.words()[lane..lane + width], &words[word..word + width]),
            },
        )
    }

    #[inline(never)]
    fn load_lanes(self, words: &[impl Readable], to: Register) {
        let Self { registers, active, place, offset } = self;
        let width = registers.extent()[0] as usize;
        let out = registers.output(to);
        simd::vectorize(
            #[inline(always)]
            move || {
                // A loop over so few vectors would take longer to set up than to run.
                let is_done = match width {
                    8 => self.load_rows(words, out, 8),
                    16 => self.load_rows(words, out, 16),
                    _ => self.load_rows(words, out, width),
                };
                if is_done {
                    return;
                }
                let offsets = registers.lanes(offset, active.chunks);
                for chunk in active.chunks {
                    let (out, lanes) = (out.chunk(chunk), Bits(active.words[chunk]));
                    let each = offsets.chunk(chunk);
                    if place.bytes != 4 || lanes.0.count_ones() < FEW_LANES {
                        lanes.for_each(|lane| out[lane].set(place.read(words, each[lane].get())));
                        continue;
                    }
                    let indices = place.indices(offsets, chunk);
                    match words.get(indices[0] as usize..).and_then(<[_]>::first_chunk::<CHUNK>) {
                        Some(words) if are_neighbours(&indices) => copy(out, words),
                        _ => gather(out, words, &indices),
                    }
                }
            },
        );
    }

    fn store(self, words: &[impl Writable], from: Register, is_every_lane: bool) {
        let Self { registers, active, place, offset } = self;
        let width = registers.extent()[0] as usize;
        let values = registers.lanes(from, active.chunks);
        simd::vectorize(
            #[inline(always)]
            move || {
                let is_done = is_every_lane
                    && self.for_each_row(
                        width,
                        &[4],
                        #[inline(always)]
                        |lane, word| match registers.uniform(from) {
                            Some(bits) => fill(&words[word..][..width], bits as u32),
                            None => copy(&words[word..][..width], &values.words()[lane..][..width]),
                        },
                    );
                if is_done {
                    return;
                }
                let offsets = registers.lanes(offset, active.chunks);
                for chunk in active.chunks {
                    for lane in Bits(active.words[chunk]) {
                        let address = place.address(offsets.chunk(chunk)[lane].get());
                        let value = values.chunk(chunk)[lane].get();
                        match words.get(address / 4) {
                            Some(word) if place.bytes == 4 => word.write(value),
                            // The rest of the word is left to whoever else writes it.
                            Some(word) => {
                                let (shift, mask) = place.field(address);
                                word.modify(|old| old & !(mask << shift) | (value & mask) << shift);
                            }
                            None => {}
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn update(
        self,
        words: &[impl Writable],
        atomic: Atomic,
        from: [Register; 2],
        to: Option<Register>,
    ) {
        let Self { registers, active, place, offset } = self;
        let Atomic { function, kind, .. } = atomic;
        let offsets = registers.lanes(offset, active.chunks);
        let [values, expected] = from.map(|register| registers.lanes(register, active.chunks));
        let out = to.map(|to| registers.output(to));
        let value = |lane: usize| values.chunk(lane / CHUNK)[lane % CHUNK].get();
        let is_count = function == AtomicFunction::Add && !kind.is_float();

        // Lanes that claim places in one list ask for them all at once.
        if let (true, Some(offset)) = (is_count, registers.uniform(offset))
            && let Some(word) = words.get(place.address(offset as u32) / 4)
        {
            let mut old = word.add(active.lanes().map(value).fold(0, u32::wrapping_add), kind);
            if let Some(out) = out {
                for lane in active.lanes() {
                    out.words()[lane].set(old);
                    old = old.wrapping_add(value(lane));
                }
            }
            return;
        }
        for chunk in active.chunks {
            let indices = place.indices(offsets, chunk);
            let values = values.chunk(chunk);
            let word = |lane: usize| words.get(indices[lane] as usize);
            let lanes = Bits(active.words[chunk]);
            if is_count && out.is_none() && lanes == Bits::first(CHUNK) {
                add_each(words, &indices, values);
                continue;
            }
            for lane in lanes {
                let operands = [values[lane].get(), expected.chunk(chunk)[lane].get()];
                let old = word(lane).map_or(0, |word| word.apply(function, kind, operands));
                if let Some(out) = out {
                    out.chunk(chunk)[lane].set(old);
                }
            }
        }
    }
}

#[inline(always)]
fn fill(row: &[impl Writable], value: u32) {
    for vector in row.as_chunks::<VECTOR>().0 {
        vector.iter().for_each(|word| word.write(value));
    }
}

#[inline(always)]
fn copy(to: &[impl Writable], from: &[impl Readable]) {
    for (to, from) in to.as_chunks::<VECTOR>().0.iter().zip(from.as_chunks::<VECTOR>().0) {
        let mut values = [0; VECTOR];
        (0..VECTOR).for_each(|lane| values[lane] = from[lane].read());
        (0..VECTOR).for_each(|lane| to[lane].write(values[lane]));
    }
}

/// Reading is harmless at any offset, so the inactive lanes are not worth skipping.
///
/// This and [`add_each`] are apart from their callers, which then find all the indices with a few vectors.
#[inline(never)]
fn gather(out: &[Cell<u32>; CHUNK], words: &[impl Readable], indices: &[u32; CHUNK]) {
    for (out, &at) in out.iter().zip(indices) {
        match words.get(at as usize) {
            Some(word) => out.set(word.read()),
            None => {
                std::hint::cold_path();
                out.set(0);
            }
        }
    }
}

#[inline(never)]
fn add_each(words: &[impl Writable], indices: &[u32; CHUNK], values: &[Cell<u32>; CHUNK]) {
    for (&at, value) in indices.iter().zip(values) {
        if let Some(word) = words.get(at as usize) {
            word.add_integer(value.get());
        }
    }
}
