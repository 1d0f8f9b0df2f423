//! Computes a chain's steps a strip at a time, so that intermediate values stay in the cache.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use smallvec::SmallVec;

use super::{
    convert,
    evaluator::BLOCK,
    primitives::{self, Rule},
    reader::Reader,
    simd::{self, Line, Scratch},
};
use crate::{
    DType,
    op::{Action, Chain, Primitive, Step},
};

/// Elements of a long chain that go through the steps together. With more, memory would idle while they are
/// computed, and then the arithmetic would wait for memory.
const STRIP: usize = 128;

/// How far ahead of its use memory is asked for.
const PREFETCH_BYTES: usize = 2048;

/// Shorter chains are likely to be in the cache, where asking for memory early is a waste.
const PREFETCH_FROM: usize = 1 << 20;

/// The steps, with their rules looked up and their values placed.
pub(super) struct Program {
    /// The last gives the result.
    instructions: Vec<Instruction>,
    /// A strip of each step's values, in order, so that operands lie before their result.
    registers: Scratch,
    strip: usize,
    prefetches: bool,
    /// Those of the earlier steps whose values are wanted too.
    kept: Vec<Place>,
}

struct Instruction {
    rule: Rule,
    operands: [Place; 3],
    /// Where the result starts among the registers.
    start: usize,
    size: usize,
    rounding: Option<DType>,
}

/// Where a step's values are. `size` is that of one value.
#[derive(Clone, Copy)]
enum Place {
    Input { index: usize, size: usize },
    Register { start: usize, size: usize },
    Nowhere,
}

impl Program {
    pub fn new(chain: &Chain) -> Self {
        Self::keeping(chain, &[])
    }

    pub fn keeping(chain: &Chain, kept: &[usize]) -> Self {
        let (mut places, mut instructions) = (Vec::new(), Vec::new());
        let (mut registers, mut start) = (Scratch::default(), 0);
        let is_one_loop = chain.steps.iter().filter(|step| step.primitive().is_some()).count() < 2;
        let prefetches = chain.len() >= PREFETCH_FROM && !is_one_loop;
        let strip = if is_one_loop {
            BLOCK
        } else if prefetches {
            STRIP
        } else {
            2 * STRIP
        };
        let products = summed_products(&chain.steps, kept);
        for (number, &Step { ref action, dtype }) in chain.steps.iter().enumerate() {
            let size = convert::wide_size(dtype);
            let end = start + (chain.len().min(strip) * size).next_multiple_of(size_of::<Line>());
            let register = &mut registers.resized::<u8>(end)[start..];
            let mut compute = |rule, operands: &[usize], rounding| {
                let place = |n| operands.get(n).map_or(Place::Nowhere, |&step| places[step]);
                let operands = std::array::from_fn(place);
                instructions.push(Instruction { rule, operands, start, size, rounding });
            };
            match *action {
                Action::Input(index) => {
                    places.push(Place::Input { index, size });
                    continue;
                }
                Action::Scalar(index) if size == 1 => register.fill(chain.scalars[index] as u8),
                Action::Scalar(index) if size == 8 => {
                    cast_slice_mut(register).fill(chain.scalars[index])
                }
                Action::Scalar(index) => cast_slice_mut(register).fill(chain.scalars[index] as u32),
                Action::Apply(..) if products[number].is_some() => {
                    places.push(Place::Nowhere);
                    continue;
                }
                Action::Apply(primitive, ref operands) => {
                    match operands.iter().enumerate().find_map(|(n, &x)| Some((n, products[x]?))) {
                        Some((n, [a, b])) => {
                            compute(primitives::MULTIPLY_THEN_ADD, &[a, b, operands[1 - n]], None)
                        }
                        None => {
                            let from = chain.steps[operands[operands.len() - 1]].dtype;
                            let rule = primitives::rule(primitive, from, dtype);
                            compute(rule, operands, primitives::rounding(primitive, dtype))
                        }
                    }
                }
            }
            places.push(Place::Register { start, size });
            start = end;
        }
        if let [scalar @ Place::Register { size, .. }] = places[..] {
            let (rule, operands) = (primitives::COPY, [scalar, Place::Nowhere, Place::Nowhere]);
            instructions.push(Instruction { rule, operands, start, size, rounding: None });
        }
        let kept = kept.iter().map(|&step| places[step]).collect();
        Self { instructions, registers, strip, prefetches, kept }
    }

    /// Whether the chain only reads its input.
    pub fn is_empty(&self) -> bool {
        self.instructions.is_empty()
    }

    /// Writes the wide values at some positions.
    pub fn run(&mut self, readers: &mut [Reader<'_>], positions: Range<usize>, out: &mut [u8]) {
        self.run_and_keep(readers, positions, out, |_, _, _| ());
    }

    /// `keep` gets the number of each kept step, a part of the positions, and its wide values there.
    pub fn run_and_keep(
        &mut self,
        readers: &mut [Reader<'_>],
        positions: Range<usize>,
        out: &mut [u8],
        mut keep: impl FnMut(usize, Range<usize>, &[u8]),
    ) {
        let Some((last, earlier)) = self.instructions.split_last() else { return };
        let blocks: SmallVec<[_; 8]> =
            readers.iter_mut().map(|reader| reader.block(positions.clone())).collect();
        let (registers, prefetches) = (self.registers.resized(last.start), self.prefetches);
        for (first, out) in (0..).step_by(self.strip).zip(out.chunks_mut(self.strip * last.size)) {
            let len = self.strip.min(positions.len() - first);
            let strip = Strip { blocks: &blocks, first, len, prefetches };
            for instruction in earlier {
                let (before, rest) = registers.split_at_mut(instruction.start);
                strip.compute(instruction, before, &mut rest[..len * instruction.size]);
            }
            strip.prefetch_after(out);
            strip.compute(last, registers, out);
            for (number, place) in self.kept.iter().enumerate() {
                keep(number, first..first + len, strip.values(place, registers));
            }
        }
    }
}

/// For each step, its factors if it is an f32 product that only one sum uses. The two are then
/// computed in one loop.
fn summed_products(steps: &[Step], kept: &[usize]) -> Vec<Option<[usize; 2]>> {
    let operands_of = |step: usize, wanted: Primitive| match &steps[step] {
        Step { action: Action::Apply(primitive, operands), dtype: DType::F32 }
            if *primitive == wanted =>
        {
            Some([operands[0], operands[1]])
        }
        _ => None,
    };
    let mut uses = vec![0; steps.len()];
    kept.iter().for_each(|&step| uses[step] += 1);
    for step in steps {
        if let Action::Apply(_, operands) = &step.action {
            operands.iter().for_each(|&operand| uses[operand] += 1);
        }
    }
    let mut products = vec![None; steps.len()];
    for terms in (0..steps.len()).filter_map(|step| operands_of(step, Primitive::Add)) {
        let is_own_product = |&x: &usize| uses[x] == 1 && operands_of(x, Primitive::Mul).is_some();
        if let Some(product) = terms.into_iter().find(is_own_product) {
            products[product] = operands_of(product, Primitive::Mul);
        }
    }
    products
}

/// A part of the inputs' blocks.
struct Strip<'a> {
    blocks: &'a [&'a [u8]],
    first: usize,
    len: usize,
    prefetches: bool,
}

impl<'a> Strip<'a> {
    #[inline(always)]
    fn compute(&self, instruction: &Instruction, registers: &[u8], out: &mut [u8]) {
        let [a, b, c] = &instruction.operands;
        let operands =
            [self.values(a, registers), self.values(b, registers), self.values(c, registers)];
        (instruction.rule)(out, operands);
        if let Some(dtype) = instruction.rounding {
            convert::round(dtype, out);
        }
    }

    #[inline(always)]
    fn values(&self, place: &Place, registers: &'a [u8]) -> &'a [u8] {
        match *place {
            Place::Register { start, size } => &registers[start..][..self.len * size],
            Place::Input { index, size } => {
                let values = &self.blocks[index][self.first * size..][..self.len * size];
                self.prefetch_after(values);
                values
            }
            Place::Nowhere => &[],
        }
    }

    #[inline(always)]
    fn prefetch_after(&self, values: &[u8]) {
        if self.prefetches {
            simd::prefetch_beyond(values, PREFETCH_BYTES);
        }
    }
}
