//! Loops that only compute. No lane of theirs depends on another, so they run a few lanes at a time,
//! each few only as long as it needs. Their steps are flat, and the commonest take no call.

use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut, cast};

use super::instruction::{ACTIVE, Instruction, Register};
use crate::{
    backend::cpu::{primitives::Rule, simd},
    shader::scalar::{Kind, Op},
};

/// The lanes that run together.
pub(super) const LANES: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Values(pub [u32; LANES]);

/// A loop's own copy of its registers. A byte can name no other, so no index is checked.
pub(super) type File = [Values; 256];

pub(super) struct TightLoop {
    steps: Vec<Step>,
    /// Those of the file, which starts with [`ACTIVE`].
    pub registers: Vec<Use>,
}

pub(super) struct Use {
    pub register: Register,
    /// Whether it has a value before the loop writes one. If not, it is the loop's own.
    pub is_outer: bool,
    pub is_written: bool,
}

#[derive(Clone, Copy)]
struct Step {
    action: Action,
    to: u8,
    from: [u8; 3],
    /// Where to go on if no lane is then active.
    otherwise: usize,
}

#[derive(Clone, Copy)]
enum Action {
    AddFloats,
    SubtractFloats,
    MultiplyFloats,
    LessFloats,
    LessEqualFloats,
    Add,
    Less,
    And,
    Copy,
    Other(Rule),
    Assign,
    Clear,
    Divert { when: bool },
    Swap,
    Rejoin,
    Jump,
}

impl TightLoop {
    /// `None` if the body touches memory or other lanes, or has wide or too many registers.
    pub fn of(body: &[Instruction]) -> Option<Self> {
        let mut tight = Self { steps: Vec::new(), registers: Vec::new() };
        tight.slot(ACTIVE, true, true)?;
        tight.flatten(body)?;
        tight.push(Action::Jump, ACTIVE, [ACTIVE; 3])?;
        tight.steps.last_mut()?.otherwise = 0;
        Some(tight)
    }

    fn slot(&mut self, register: Register, is_read: bool, is_written: bool) -> Option<u8> {
        let known = self.registers.iter().position(|known| known.register == register);
        self.registers.extend(known.is_none().then_some(Use {
            register,
            is_outer: is_read,
            is_written,
        }));
        let slot = known.unwrap_or(self.registers.len() - 1);
        self.registers[slot].is_written |= is_written;
        u8::try_from(slot).ok().filter(|_| !register.is_wide)
    }

    fn push(&mut self, action: Action, to: Register, [a, b, c]: [Register; 3]) -> Option<()> {
        let from =
            [self.slot(a, true, false)?, self.slot(b, true, false)?, self.slot(c, true, false)?];
        let to = self.slot(to, matches!(action, Action::Assign | Action::Divert { .. }), true)?;
        self.steps.push(Step { action, to, from, otherwise: usize::MAX });
        Some(())
    }

    /// Where no lane is left in a part that began at `start`, it goes on from here.
    fn end_part(&mut self, start: usize) {
        let end = self.steps.len();
        self.steps[start..]
            .iter_mut()
            .filter(|step| step.otherwise == usize::MAX)
            .for_each(|step| step.otherwise = end);
    }

    fn flatten(&mut self, code: &[Instruction]) -> Option<()> {
        code.iter().try_for_each(|instruction| {
            let start = self.steps.len();
            match *instruction {
                Instruction::Compute { rule, meaning, to, from } => {
                    self.push(action(rule, meaning), to, from)
                }
                Instruction::Assign { to, from } => self.push(Action::Assign, to, [from; 3]),
                Instruction::Leave { left, condition, when } => {
                    self.push(Action::Divert { when }, left, [condition; 3])
                }
                Instruction::If { condition, waiting, ref accept, ref reject } => {
                    self.push(Action::Clear, waiting, [ACTIVE; 3])?;
                    self.push(Action::Divert { when: false }, waiting, [condition; 3])?;
                    self.flatten(accept)?;
                    self.end_part(start);
                    if !reject.is_empty() {
                        self.push(Action::Swap, waiting, [ACTIVE; 3])?;
                        self.flatten(reject)?;
                        self.end_part(start);
                    }
                    self.push(Action::Rejoin, waiting, [ACTIVE; 3])
                }
                Instruction::Scope { left, ref body } => {
                    self.push(Action::Clear, left, [ACTIVE; 3])?;
                    self.flatten(body)?;
                    self.end_part(start);
                    self.push(Action::Rejoin, left, [ACTIVE; 3])
                }
                _ => None,
            }
        })
    }

    /// Until every lane has left.
    pub fn run(&self, file: &mut File) {
        simd::vectorize(
            #[inline(always)]
            || {
                let mut next = 0;
                while let Some(step) = self.steps.get(next) {
                    next = if step.run(file) { next + 1 } else { step.otherwise };
                }
            },
        );
    }
}

fn action(rule: Rule, meaning: (Op, Kind)) -> Action {
    match meaning {
        (Op::Add, Kind::F32) => Action::AddFloats,
        (Op::Sub, Kind::F32) => Action::SubtractFloats,
        (Op::Mul, Kind::F32) => Action::MultiplyFloats,
        (Op::Less, Kind::F32) => Action::LessFloats,
        (Op::LessEqual, Kind::F32) => Action::LessEqualFloats,
        (Op::Add, Kind::U32 | Kind::I32) => Action::Add,
        (Op::Less, Kind::U32) => Action::Less,
        (Op::And, _) => Action::And,
        (Op::Bitcast(Kind::U32), _) => Action::Copy,
        _ => Action::Other(rule),
    }
}

impl Step {
    /// Returns whether to go on with the next.
    #[inline(always)]
    fn run(&self, file: &mut File) -> bool {
        let (to, [a, b, c]) = (usize::from(self.to), self.from.map(usize::from));
        macro_rules! set {
            ($to:expr, |$($x:ident: $T:ty = $from:tt),*| $value:expr) => {{
                let mut result = Values::zeroed();
                for lane in 0..LANES {
                    $(let $x: $T = cast(file[$from].0[lane]);)*
                    result.0[lane] = cast($value);
                }
                file[$to] = result;
            }};
        }
        match self.action {
            Action::AddFloats => set!(to, |x: f32 = a, y: f32 = b| x + y),
            Action::SubtractFloats => set!(to, |x: f32 = a, y: f32 = b| x - y),
            Action::MultiplyFloats => set!(to, |x: f32 = a, y: f32 = b| x * y),
            Action::LessFloats => set!(to, |x: f32 = a, y: f32 = b| u32::from(x < y)),
            Action::LessEqualFloats => set!(to, |x: f32 = a, y: f32 = b| u32::from(x <= y)),
            Action::Add => set!(to, |x: u32 = a, y: u32 = b| x.wrapping_add(y)),
            Action::Less => set!(to, |x: u32 = a, y: u32 = b| u32::from(x < y)),
            Action::And => set!(to, |x: u32 = a, y: u32 = b| x & y),
            Action::Copy => file[to] = file[a],
            Action::Clear => file[to] = Values::zeroed(),
            Action::Assign => {
                set!(to, |active: u32 = 0, new: u32 = a, old: u32 = to| std::hint::select_unpredictable(active != 0, new, old))
            }
            Action::Other(rule) => {
                let mut result = Values::zeroed();
                rule(
                    bytes_of_mut(&mut result),
                    [bytes_of(&file[a]), bytes_of(&file[b]), bytes_of(&file[c])],
                );
                file[to] = result;
            }
            Action::Divert { when } => {
                set!(to, |active: u32 = 0, holds: u32 = a, gone: u32 = to| gone | active & u32::from((holds != 0) == when));
                set!(0, |active: u32 = 0, gone: u32 = to| active & !gone);
                return is_any(&file[0]);
            }
            Action::Swap => {
                (file[0], file[to]) = (file[to], file[0]);
                return is_any(&file[0]);
            }
            Action::Rejoin => {
                set!(0, |active: u32 = 0, waiting: u32 = to| active | waiting);
                return is_any(&file[0]);
            }
            Action::Jump => return false,
        }
        true
    }
}

#[inline(always)]
pub(super) fn is_any(mask: &Values) -> bool {
    mask.0.iter().fold(0, |any, lane| any | lane) != 0
}
