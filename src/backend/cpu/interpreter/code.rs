//! A kernel as a flat list of nodes over scalar values, each of which is defined once.
//!
//! Control flow is as in WebAssembly. Invocations *leave* a block for its end, and carry values there,
//! which become the block's results. No invocation reaches an end in any other way.

use std::ops::Range;

use naga::AtomicFunction;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{formula::Formula, subgroups::Exchange};
use crate::shader::{ir::Constant, scalar::Kind};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Value(pub u32);

pub(super) type ValueList = SmallVec<[Value; 4]>;

/// Names a block or a loop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Label(pub u32);

/// A scalar in memory, `fixed` bytes past the offset that its node is given.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    /// A slot's number. Workgroup memory follows the slots.
    pub memory: usize,
    pub fixed: u32,
    /// 1, 2 or 4.
    pub bytes: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Atomic {
    pub place: Place,
    pub function: AtomicFunction,
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Compute(Formula),
    /// Of an index and the values to choose from. Past them it gives zero.
    Pick,
    /// Reads one of the scalars of an invocation's own variables, or the one that lies an offset past it.
    Get(u32),
    /// Likewise writes its first operand.
    Set(u32),
    /// The variables of a function that has returned.
    Forget(Range<u32>),
    /// Of an offset.
    Load(Place),
    /// Of an offset and a value.
    Store(Place),
    /// Of an offset, a value, and what an exchange expects.
    Atomic(Atomic),
    Subgroup(Exchange),
    /// Shows its operands to the checker, as those of one of its sites.
    Observe(usize),
    Block(Label),
    /// Of a condition, and the values that are carried if it equals `when`.
    Leave {
        label: Label,
        when: bool,
    },
    End(Label),
    /// Its results are its operands at first, and then those of its `Repeat`.
    Loop(Label),
    Repeat(Label),
}

impl Action {
    /// Whether it does nothing but give its result.
    pub fn is_removable(&self) -> bool {
        matches!(
            self,
            Self::Compute(_) | Self::Pick | Self::Get(_) | Self::Load(_) | Self::Subgroup(_)
        )
    }
}

#[derive(Clone)]
pub(super) struct Node {
    pub action: Action,
    pub operands: ValueList,
    pub results: ValueList,
}

impl Node {
    /// For limits on the code's length. A node with many operands counts as several.
    pub fn size(&self) -> usize {
        1 + self.operands.len() / 8
    }

    pub fn new(action: Action, operands: &[Value], results: &[Value]) -> Self {
        Self { action, operands: operands.into(), results: results.into() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ValueInfo {
    /// Whether it takes 64 bits. Any other takes 32, and a bool is 0 or 1.
    pub is_wide: bool,
    pub constant: Option<u64>,
    /// Whether it is the same throughout a launch.
    pub is_invariant: bool,
}

impl ValueInfo {
    pub fn varying(is_wide: bool) -> Self {
        Self { is_wide, constant: None, is_invariant: false }
    }
}

#[derive(Default)]
pub(super) struct Values {
    pub all: Vec<ValueInfo>,
    constants: FxHashMap<ValueInfo, Value>,
}

impl Values {
    pub fn fresh(&mut self, is_wide: bool) -> Value {
        self.all.push(ValueInfo::varying(is_wide));
        Value(self.all.len() as u32 - 1)
    }

    pub fn of_bits(&mut self, bits: u64, is_wide: bool) -> Value {
        let info = ValueInfo { is_wide, constant: Some(bits), is_invariant: true };
        *self.constants.entry(info).or_insert_with(|| {
            self.all.push(info);
            Value(self.all.len() as u32 - 1)
        })
    }

    pub fn constant(&mut self, constant: Constant) -> Value {
        self.of_bits(constant.bits, constant.kind.bytes() == 8)
    }

    pub fn word(&mut self, word: u32) -> Value {
        self.of_bits(word.into(), false)
    }
}

impl std::ops::Index<Value> for Values {
    type Output = ValueInfo;

    fn index(&self, value: Value) -> &ValueInfo {
        &self.all[value.index()]
    }
}

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Label {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One scalar of a private or local variable.
#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub is_wide: bool,
    /// Whether it has to stay a variable, as those that are reached by a computed index do.
    pub is_kept: bool,
}

/// What the machine provides. These are the first values, and have the first registers.
#[derive(Clone, Copy)]
pub(super) enum Input {
    GlobalId(usize),
    LocalId(usize),
    WorkgroupId(usize),
    WorkgroupCount(usize),
    LocalIndex,
    /// Where the workgroup's own memory starts.
    WorkgroupMemory,
    /// Of a slot's runtime array.
    Length(usize),
}

impl Input {
    pub fn number(self) -> u32 {
        (match self {
            Self::GlobalId(axis) => axis,
            Self::LocalId(axis) => 3 + axis,
            Self::WorkgroupId(axis) => 6 + axis,
            Self::WorkgroupCount(axis) => 9 + axis,
            Self::LocalIndex => 12,
            Self::WorkgroupMemory => 13,
            Self::Length(slot) => 14 + slot,
        }) as u32
    }

    pub fn value(self) -> Value {
        Value(self.number())
    }
}

#[derive(Default)]
pub(super) struct Code {
    /// What is computed once, before any invocation runs.
    pub prologue: Vec<Node>,
    pub nodes: Vec<Node>,
    pub values: Values,
    pub variables: Vec<Variable>,
    /// How many there are of each.
    pub inputs: u32,
    pub labels: u32,
    pub workgroup_bytes: u32,
}
