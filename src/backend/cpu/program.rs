//! Computes a chain's steps a strip at a time, so that intermediate values stay in the cache.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use smallvec::{SmallVec, smallvec};

use super::{
    blocks::{BLOCK, blocks},
    convert,
    primitives::{self, Rule},
    reader::Reader,
    simd::{self, Line, Scratch},
};
use crate::{
    DType,
    op::{Action, Chain, Primitive, Step, StepList},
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
    instructions: SmallVec<[Instruction; 4]>,
    /// A strip of each step's values, in order, so that operands lie before their result.
    registers: Scratch,
    strip: usize,
    prefetches: bool,
    /// Those of the earlier steps whose values are wanted too.
    kept: SmallVec<[Place; 2]>,
}

struct Instruction {
    rule: Rule,
    operands: [Place; 3],
    /// Where the result starts among the registers.
    start: usize,
    size: usize,
    rounding: Option<DType>,
}

/// Where a step's values are. `size` is that of one value. A root follows the inputs.
#[derive(Clone, Copy)]
enum Place {
    Input { index: usize, size: usize },
    Register { start: usize, size: usize },
    Nowhere,
}

impl Program {
    pub fn new(chain: &Chain) -> Self {
        let is_one_loop = chain.steps.iter().filter(|step| step.primitive().is_some()).count() < 2;
        let prefetches = chain.len() >= PREFETCH_FROM && !is_one_loop;
        let strip = if is_one_loop {
            BLOCK
        } else if prefetches {
            STRIP
        } else {
            2 * STRIP
        };
        let register_len = chain.len().min(strip);
        let is_merged =
            if is_one_loop { smallvec![false; chain.steps.len()] } else { merged_products(chain) };
        let mut places = SmallVec::<[Place; 16]>::with_capacity(chain.steps.len());
        let mut instructions = SmallVec::new();
        let mut registers = Scratch::default();
        let mut start = 0;
        for (number, &Step { action, dtype }) in chain.steps.iter().enumerate() {
            let size = convert::wide_size(dtype);
            let end = start + (register_len * size).next_multiple_of(size_of::<Line>());
            let place = match action {
                Action::Input(index) => Place::Input { index, size },
                Action::Root => Place::Input { index: chain.inputs.len(), size },
                Action::Scalar(index) => {
                    splat(chain.scalars[index], size, &mut registers.resized(end)[start..]);
                    Place::Register { start, size }
                }
                Action::Apply(..) if is_merged[number] => Place::Nowhere,
                Action::Apply(primitive, operands) => {
                    let (rule, operands) = match operands.iter().position(|&step| is_merged[step]) {
                        Some(side) => {
                            let mut list = f32_operands(chain, operands[side], Primitive::Mul)
                                .expect("only products are merged");
                            list.push(operands[1 - side]);
                            (primitives::MULTIPLY_THEN_ADD, list)
                        }
                        None => {
                            let from = chain.steps[operands[operands.len() - 1]].dtype;
                            (primitives::rule(primitive, from, dtype), operands)
                        }
                    };
                    let place = |n| operands.get(n).map_or(Place::Nowhere, |&step| places[step]);
                    let rounding = primitives::rounding(primitive, dtype);
                    let operands = std::array::from_fn(place);
                    instructions.push(Instruction { rule, operands, start, size, rounding });
                    Place::Register { start, size }
                }
            };
            if let Place::Register { .. } = place {
                start = end;
            }
            places.push(place);
        }
        if chain.inputs.is_empty() && instructions.is_empty() {
            instructions.push(Instruction {
                rule: primitives::COPY,
                operands: [places[0], Place::Nowhere, Place::Nowhere],
                start,
                size: convert::wide_size(chain.dtype()),
                rounding: None,
            });
        }
        let kept = chain.kept.iter().map(|&step| places[step]).collect();
        Self { instructions, registers, strip, prefetches, kept }
    }

    /// Whether the chain only reads its input.
    pub fn is_empty(&self) -> bool {
        self.instructions.is_empty()
    }

    /// Writes the wide values at up to [`BLOCK`] positions. `keep` gets the number of each kept step, a
    /// part of the positions counted from the first, and its wide values there.
    pub fn run(
        &mut self,
        readers: &mut [Reader<'_>],
        root: &[u8],
        positions: Range<usize>,
        out: &mut [u8],
        mut keep: impl FnMut(usize, Range<usize>, &[u8]),
    ) {
        let Some((last, earlier)) = self.instructions.split_last() else { return };
        let mut inputs = SmallVec::<[&[u8]; 8]>::new();
        for reader in readers {
            inputs.push(reader.block(positions.clone()));
        }
        inputs.push(root);
        let registers = self.registers.resized(last.start);
        for part in blocks(0..positions.len(), self.strip) {
            let out = &mut out[part.start * last.size..part.end * last.size];
            let strip = Strip {
                blocks: &inputs,
                first: part.start,
                len: part.len(),
                prefetches: self.prefetches,
            };
            for instruction in earlier {
                let (before, rest) = registers.split_at_mut(instruction.start);
                strip.compute(instruction, before, &mut rest[..part.len() * instruction.size]);
            }
            strip.prefetch_after(out);
            strip.compute(last, registers, out);
            for (number, place) in self.kept.iter().enumerate() {
                keep(number, part.clone(), strip.values(place, registers));
            }
        }
    }
}

/// Fills a register with a scalar of some size.
fn splat(bits: u64, size: usize, register: &mut [u8]) {
    match size {
        1 => register.fill(bits as u8),
        8 => cast_slice_mut(register).fill(bits),
        _ => cast_slice_mut(register).fill(bits as u32),
    }
}

/// A step's operands, if it is that primitive in f32.
fn f32_operands(chain: &Chain, step: usize, wanted: Primitive) -> Option<StepList> {
    match chain.steps[step] {
        Step { action: Action::Apply(primitive, operands), dtype: DType::F32 } => {
            (primitive == wanted).then_some(operands)
        }
        _ => None,
    }
}

/// For each step, whether it is an f32 product that only one sum uses. The two are then computed in one loop.
fn merged_products(chain: &Chain) -> SmallVec<[bool; 64]> {
    let mut uses: SmallVec<[u16; 64]> = smallvec![0; chain.steps.len()];
    for &step in &chain.kept {
        uses[step] += 1;
    }
    for step in &chain.steps {
        if let Action::Apply(_, operands) = step.action {
            for &operand in operands.iter() {
                uses[operand] += 1;
            }
        }
    }
    let is_own_product =
        |&&step: &&usize| uses[step] == 1 && f32_operands(chain, step, Primitive::Mul).is_some();
    let mut is_merged = smallvec![false; chain.steps.len()];
    for step in 0..chain.steps.len() {
        if let Some(terms) = f32_operands(chain, step, Primitive::Add)
            && let Some(&product) = terms.iter().find(is_own_product)
        {
            is_merged[product] = true;
        }
    }
    is_merged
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
