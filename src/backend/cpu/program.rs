//! Computes a chain's steps a strip at a time, so that intermediate values stay in the cache.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use smallvec::{SmallVec, smallvec};

use super::{
    blocks::{BLOCK, blocks},
    convert,
    primitives::{self, Rule},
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
    result: Place,
    rounding: Option<DType>,
}

/// Where a step's values are.
#[derive(Clone, Copy)]
struct Place {
    bank: Bank,
    /// Of one value.
    size: u8,
    /// The first byte among the registers, or the input's number. A root follows the inputs.
    at: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Bank {
    Inputs,
    Registers,
}

impl Place {
    const NOWHERE: Self = Self { bank: Bank::Inputs, size: 0, at: 0 };

    fn new(bank: Bank, at: usize, size: usize) -> Self {
        Self { bank, size: size as u8, at: at as u32 }
    }
}

impl Program {
    pub fn new(chain: &Chain) -> Self {
        let len = chain.len();
        let is_one_loop = chain.steps.iter().filter(|step| step.primitive().is_some()).count() < 2;
        let prefetches = len >= PREFETCH_FROM && !is_one_loop;
        // Merging saves a short chain less than it costs.
        let is_merged = (!is_one_loop && len > STRIP).then(|| merged_products(chain));
        let is_merged = |step: usize| is_merged.as_ref().is_some_and(|all| all[step]);
        let mut program = Self {
            instructions: Vec::with_capacity(chain.steps.len()),
            registers: Scratch::default(),
            strip: match (is_one_loop, prefetches) {
                (true, _) => BLOCK,
                (false, true) => STRIP,
                (false, false) => 2 * STRIP,
            },
            prefetches,
            kept: Vec::new(),
        };
        let register_len = len.min(program.strip);
        let mut places = Vec::with_capacity(chain.steps.len());
        let mut start = 0;
        for (number, &Step { action, dtype }) in chain.steps.iter().enumerate() {
            let size = convert::wide_size(dtype);
            let end = start + (register_len * size).next_multiple_of(size_of::<Line>());
            let register = Place::new(Bank::Registers, start, size);
            let place = match action {
                Action::Input(index) => Place::new(Bank::Inputs, index, size),
                Action::Root => Place::new(Bank::Inputs, chain.inputs.len(), size),
                Action::Scalar(index) => {
                    splat(chain.scalars[index], size, &mut program.registers.room(end)[start..]);
                    register
                }
                Action::Apply(..) if is_merged(number) => Place::NOWHERE,
                Action::Apply(primitive, steps) => {
                    let (rule, steps) = match steps.iter().find(|&step| is_merged(step)) {
                        Some(product) => {
                            let factors = f32_operands(chain, product, Primitive::Mul)
                                .expect("only products are merged");
                            let addend = steps.iter().filter(|&step| step != product);
                            (primitives::MULTIPLY_THEN_ADD, factors.iter().chain(addend).collect())
                        }
                        None => {
                            let last = steps.iter().next_back().expect("it has operands");
                            (primitives::rule(primitive, chain.steps[last].dtype, dtype), steps)
                        }
                    };
                    let mut operands = [Place::NOWHERE; 3];
                    for (operand, step) in operands.iter_mut().zip(steps.iter()) {
                        *operand = places[step];
                    }
                    let rounding = primitives::rounding(primitive, dtype);
                    program.instructions.push(Instruction {
                        rule,
                        operands,
                        result: register,
                        rounding,
                    });
                    register
                }
            };
            if place.bank == Bank::Registers {
                start = end;
            }
            places.push(place);
        }
        if chain.inputs.is_empty() && program.is_empty() {
            program.instructions.push(Instruction {
                rule: primitives::COPY,
                operands: [places[0], Place::NOWHERE, Place::NOWHERE],
                result: Place::new(Bank::Registers, start, convert::wide_size(chain.dtype())),
                rounding: None,
            });
        }
        for &step in &chain.kept {
            program.kept.push(places[step]);
        }
        program
    }

    /// Whether the chain only reads its input.
    pub fn is_empty(&self) -> bool {
        self.instructions.is_empty()
    }

    /// Writes some wide values, from those of each input and then of the root. `keep` gets the number
    /// of each kept step, a part of the positions, and its wide values there.
    pub fn run(
        &mut self,
        inputs: &[&[u8]],
        out: &mut [u8],
        mut keep: impl FnMut(usize, Range<usize>, &[u8]),
    ) {
        let Some((last, earlier)) = self.instructions.split_last() else { return };
        let registers = self.registers.room(last.result.at as usize);
        let size = usize::from(last.result.size);
        for part in blocks(0..out.len() / size, self.strip) {
            let out = &mut out[part.start * size..part.end * size];
            let strip = Strip {
                blocks: inputs,
                first: part.start,
                len: part.len(),
                prefetches: self.prefetches,
            };
            for instruction in earlier {
                let Place { at, size, .. } = instruction.result;
                let (before, rest) = registers.split_at_mut(at as usize);
                strip.compute(instruction, before, &mut rest[..part.len() * usize::from(size)]);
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
    simd::vectorize(
        #[inline(always)]
        || match size {
            1 => register.fill(bits as u8),
            8 => cast_slice_mut(register).fill(bits),
            _ => cast_slice_mut(register).fill(bits as u32),
        },
    );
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
            for operand in operands.iter() {
                uses[operand] += 1;
            }
        }
    }
    let is_own_product =
        |&step: &usize| uses[step] == 1 && f32_operands(chain, step, Primitive::Mul).is_some();
    let mut is_merged = smallvec![false; chain.steps.len()];
    for step in 0..chain.steps.len() {
        if let Some(terms) = f32_operands(chain, step, Primitive::Add)
            && let Some(product) = terms.iter().find(is_own_product)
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
        let (at, size) = (place.at as usize, usize::from(place.size));
        match place.bank {
            Bank::Registers => &registers[at..][..self.len * size],
            Bank::Inputs if size == 0 => &[],
            Bank::Inputs => {
                let values = &self.blocks[at][self.first * size..][..self.len * size];
                self.prefetch_after(values);
                values
            }
        }
    }

    #[inline(always)]
    fn prefetch_after(&self, values: &[u8]) {
        if self.prefetches {
            simd::prefetch_beyond(values, PREFETCH_BYTES);
        }
    }
}
