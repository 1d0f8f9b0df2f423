//! One thread's registers. Each holds a scalar for every lane, in the cheapest form that can say them.

use std::cell::Cell;

use bytemuck::{Pod, cast};

use super::{
    affine::{self, Affine, Extent},
    code::ValueInfo,
    formula::{Formula, NOWHERE},
    mask::{Bits, CHUNK, Chunks, MAX_CHUNKS, Mask},
    rules::{Pass, Rule},
};
use crate::backend::cpu::simd;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Register(pub u32);

impl Register {
    /// The variable that lies an offset further on, unless that is out of range.
    pub fn past(self, offset: u32) -> Option<Self> {
        (offset != NOWHERE).then(|| Self(self.0 + offset))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    Uniform,
    Affine,
    Varying,
}

type Chunk = [Cell<u32>; CHUNK];

/// Enough for the most lanes of wide values, so that no chunk's number needs a check.
const WINDOW: usize = 2 * MAX_CHUNKS;

/// A register's values, lane by lane.
#[derive(Clone, Copy)]
pub(super) struct Lanes<'a> {
    chunks: &'a [Chunk; WINDOW],
    /// Zero if one chunk stands for all.
    mask: usize,
}

impl<'a> Lanes<'a> {
    #[inline(always)]
    fn cells<T>(self, chunk: usize) -> &'a [Cell<u32>] {
        let width = size_of::<T>() / 4;
        self.chunks[(chunk & self.mask) % MAX_CHUNKS * width..][..width].as_flattened()
    }

    #[inline(always)]
    pub fn read<T: Pod>(self, chunk: usize) -> [T; CHUNK] {
        let mut values = [T::zeroed(); CHUNK];
        let words: &mut [u32] = bytemuck::cast_slice_mut(&mut values);
        for (word, cell) in words.iter_mut().zip(self.cells::<T>(chunk)) {
            *word = cell.get();
        }
        values
    }

    #[inline(always)]
    pub fn write<T: Pod>(self, chunk: usize, values: [T; CHUNK]) {
        let words: &[u32] = bytemuck::cast_slice(&values);
        let each = Self { mask: usize::MAX, ..self };
        for (cell, &word) in each.cells::<T>(chunk).iter().zip(words) {
            cell.set(word);
        }
    }

    /// A chunk of values that are not wide.
    #[inline(always)]
    pub fn chunk(self, chunk: usize) -> &'a Chunk {
        &self.chunks[(chunk & self.mask) % MAX_CHUNKS]
    }

    /// All the lanes in a row, of values that are neither wide nor uniform.
    #[inline(always)]
    pub fn words(self) -> &'a [Cell<u32>] {
        self.chunks.as_flattened()
    }
}

#[repr(align(64))]
struct State {
    form: Cell<Form>,
    /// A uniform value, or the first of affine ones.
    bits: Cell<u64>,
    steps: Cell<[u32; 3]>,
    /// The chunks in which such a form has been spelled out.
    filled: Cell<Chunks>,
    is_wide: bool,
    /// The first word of its lanes, and of the chunk that a uniform value is spelled out in.
    start: usize,
    splat: usize,
}

impl ValueInfo {
    /// The words that a register takes for its lanes, and for a uniform value.
    pub fn words(self, chunks: usize) -> [usize; 2] {
        let chunk = CHUNK << usize::from(self.is_wide);
        [if self.is_invariant { 0 } else { chunks * chunk }, chunk]
    }
}

pub(super) struct Registers {
    states: Vec<State>,
    words: Vec<Cell<u32>>,
    extent: Extent,
    /// Each lane's place in the box, along each axis.
    positions: Vec<[[u32; CHUNK]; 3]>,
}

impl Registers {
    pub fn new(declarations: &[ValueInfo], chunks: usize) -> Self {
        let len: usize = declarations.iter().flat_map(|declared| declared.words(chunks)).sum();
        let words = vec![Cell::new(0); len + (WINDOW + 1) * CHUNK];
        let mut end = words.as_ptr().align_offset(size_of::<simd::Line>()).min(CHUNK);
        let state = |declared: &ValueInfo| {
            let [lanes, splat] = declared.words(chunks);
            let start = end;
            end += lanes + splat;
            State {
                form: Form::Uniform.into(),
                bits: declared.constant.unwrap_or(0).into(),
                steps: Cell::default(),
                filled: Cell::default(),
                is_wide: declared.is_wide,
                start,
                splat: start + lanes,
            }
        };
        let states = declarations.iter().map(state).collect();
        Self { states, words, extent: [0; 3], positions: vec![[[0; CHUNK]; 3]; chunks] }
    }

    pub fn extent(&self) -> Extent {
        self.extent
    }

    /// For a batch of another size. What is not uniform means nothing afterwards.
    pub fn set_extent(&mut self, extent: Extent) {
        self.extent = extent;
        let mut lane = 0;
        for z in 0..extent[2] {
            for y in 0..extent[1] {
                for x in 0..extent[0] {
                    for (axis, at) in self.positions[lane / CHUNK].iter_mut().zip([x, y, z]) {
                        axis[lane % CHUNK] = at;
                    }
                    lane += 1;
                }
            }
        }
    }

    #[inline(always)]
    fn state(&self, register: Register) -> &State {
        &self.states[register.0 as usize]
    }

    #[inline(always)]
    fn window(&self, start: usize, mask: usize) -> Lanes<'_> {
        let chunks = self.words[start..][..WINDOW * CHUNK].as_chunks().0;
        Lanes { chunks: chunks.try_into().expect("it has that many"), mask }
    }

    #[inline(always)]
    pub fn form(&self, register: Register) -> Form {
        self.state(register).form.get()
    }

    #[inline(always)]
    pub fn uniform(&self, register: Register) -> Option<u64> {
        let state = self.state(register);
        (state.form.get() == Form::Uniform).then(|| state.bits.get())
    }

    /// Of a register that is neither varying nor wide.
    #[inline(always)]
    pub fn affine(&self, register: Register) -> Affine {
        self.state(register).affine()
    }

    #[inline(always)]
    pub fn set_uniform(&self, register: Register, bits: u64) {
        self.state(register).set(Form::Uniform, bits);
    }

    #[inline(always)]
    pub fn set_affine(&self, register: Register, value: Affine) {
        let state = self.state(register);
        let form = if value.as_uniform().is_some() { Form::Uniform } else { Form::Affine };
        state.set(form, value.first.into());
        state.steps.set(value.steps);
    }

    /// Its values in some chunks.
    #[inline(always)]
    pub fn lanes(&self, register: Register, chunks: Chunks) -> Lanes<'_> {
        let state = self.state(register);
        let form = state.form.get();
        if form != Form::Varying && chunks.0 & !state.filled.get().0 != 0 {
            self.fill(state, chunks);
        }
        match form {
            Form::Uniform => self.window(state.splat, 0),
            _ => self.window(state.start, usize::MAX),
        }
    }

    /// Where to write new values. The old ones are lost.
    #[inline(always)]
    pub fn output(&self, register: Register) -> Lanes<'_> {
        let state = self.state(register);
        state.form.set(Form::Varying);
        self.window(state.start, usize::MAX)
    }

    fn fill(&self, state: &State, chunks: Chunks) {
        let Affine { first, steps } = state.affine();
        simd::vectorize(
            #[inline(always)]
            move || match (state.form.get(), state.is_wide) {
                (Form::Uniform, is_wide) => {
                    let splat = self.window(state.splat, 0);
                    match is_wide {
                        true => splat.write(0, [state.bits.get(); CHUNK]),
                        false => splat.write(0, [first; CHUNK]),
                    }
                    state.filled.set(Bits(u32::MAX));
                }
                _ => {
                    let lanes = self.window(state.start, usize::MAX);
                    for chunk in chunks {
                        let mut values = [first; CHUNK];
                        for (positions, step) in self.positions[chunk].iter().zip(steps) {
                            for (value, at) in values.iter_mut().zip(positions) {
                                *value = value.wrapping_add(at.wrapping_mul(step));
                            }
                        }
                        lanes.write(chunk, values);
                    }
                    state.filled.set(Bits(state.filled.get().0 | chunks.0));
                }
            },
        );
    }

    /// One lane's bits.
    #[inline(always)]
    pub fn get(&self, register: Register, lane: usize) -> u64 {
        let state = self.state(register);
        let word = |at: usize| self.words[state.start + at].get();
        match state.form.get() {
            Form::Uniform => state.bits.get(),
            Form::Affine => {
                self.lanes(register, Bits(1 << (lane / CHUNK))).words()[lane].get().into()
            }
            Form::Varying if state.is_wide => cast([word(2 * lane), word(2 * lane + 1)]),
            Form::Varying => word(lane).into(),
        }
    }

    /// Of a register that is varying.
    #[inline(always)]
    pub fn set(&self, register: Register, lane: usize, bits: u64) {
        let state = self.state(register);
        if state.is_wide {
            let [low, high] = cast(bits);
            self.words[state.start + 2 * lane].set(low);
            self.words[state.start + 2 * lane + 1].set(high);
        } else {
            self.words[state.start + lane].set(bits as u32);
        }
    }

    #[inline(always)]
    pub fn compute(
        &self,
        formula: &Formula,
        rule: &Rule,
        to: Register,
        from: [Register; 3],
        chunks: Chunks,
    ) {
        let [a, b, c] = [self.state(from[0]), self.state(from[1]), self.state(from[2])];
        let form = a.form.get().max(b.form.get()).max(c.form.get());
        if form == Form::Uniform {
            return self
                .set_uniform(to, (rule.uniform)([a.bits.get(), b.bits.get(), c.bits.get()]));
        }
        if form == Form::Varying || !self.compute_affine(formula, to, [a, b, c]) {
            self.compute_lanes(rule, to, from, chunks);
        }
    }

    #[inline(always)]
    pub fn compute_lanes(
        &self,
        rule: &Rule,
        to: Register,
        [a, b, c]: [Register; 3],
        chunks: Chunks,
    ) {
        let from = [self.lanes(a, chunks), self.lanes(b, chunks), self.lanes(c, chunks)];
        (rule.lanes)(&Pass { chunks, from, to: self.output(to) });
    }

    /// Returns whether the result is affine.
    fn compute_affine(&self, formula: &Formula, to: Register, [a, b, c]: [&State; 3]) -> bool {
        let result = affine::apply(*formula, [a.affine(), b.affine(), c.affine()], self.extent);
        result.map(|result| self.set_affine(to, result)).is_some()
    }

    /// The other chunks are lost.
    #[inline(always)]
    pub fn copy(&self, to: Register, from: Register, chunks: Chunks) {
        let source = self.state(from);
        match source.form.get() {
            Form::Uniform => self.set_uniform(to, source.bits.get()),
            Form::Affine => self.set_affine(to, source.affine()),
            Form::Varying => self.spell_out(to, from, chunks),
        }
    }

    /// As [`Self::copy`], in the varying form.
    fn spell_out(&self, to: Register, from: Register, chunks: Chunks) {
        let is_wide = self.state(to).is_wide;
        let from = self.lanes(from, chunks);
        let to = self.output(to);
        simd::vectorize(
            #[inline(always)]
            move || match is_wide {
                true => chunks.for_each(|chunk| to.write::<u64>(chunk, from.read(chunk))),
                false => chunks.for_each(|chunk| to.write::<u32>(chunk, from.read(chunk))),
            },
        );
    }

    /// Gets a register ready for some of its lanes to be written. Its values in these chunks are kept.
    #[inline(always)]
    pub fn make_varying(&self, register: Register, kept: Chunks) {
        if self.form(register) != Form::Varying {
            self.spell_out(register, register, kept);
        }
    }

    /// Copies some lanes. The others keep their values, as far as they are in the chunks `kept`.
    pub fn blend(&self, to: Register, from: Register, mask: &Mask, kept: Chunks) {
        if self.uniform(to).is_some() && self.uniform(to) == self.uniform(from) {
            return;
        }
        self.make_varying(to, kept);
        let is_wide = self.state(to).is_wide;
        let from = self.lanes(from, mask.chunks);
        let to = self.output(to);
        simd::vectorize(
            #[inline(always)]
            move || {
                if is_wide { blend::<u64>(to, from, mask) } else { blend::<u32>(to, from, mask) }
            },
        );
    }
}

impl State {
    #[inline(always)]
    fn set(&self, form: Form, bits: u64) {
        self.form.set(form);
        self.bits.set(bits);
        self.filled.set(Chunks::default());
    }

    #[inline(always)]
    fn affine(&self) -> Affine {
        let steps = if self.form.get() == Form::Affine { self.steps.get() } else { [0; 3] };
        Affine { first: self.bits.get() as u32, steps }
    }
}

#[inline(always)]
fn blend<T: Pod>(to: Lanes<'_>, from: Lanes<'_>, mask: &Mask) {
    for chunk in mask.chunks {
        let new: [T; CHUNK] = from.read(chunk);
        let mut values: [T; CHUNK] = to.read(chunk);
        for lane in 0..CHUNK {
            let is_chosen = mask.words[chunk] & 1 << lane != 0;
            values[lane] = std::hint::select_unpredictable(is_chosen, new[lane], values[lane]);
        }
        to.write(chunk, values);
    }
}
