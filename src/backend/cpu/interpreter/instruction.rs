//! What the machine runs.

use std::sync::Arc;

use naga::AtomicFunction;

use super::{subgroups::SubgroupCall, tight::TightLoop};
use crate::{
    backend::cpu::primitives::Rule,
    shader::scalar::{Kind, Op},
};

/// One scalar for each lane. Bools are 0 or 1, and they and f16 take a word.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Register {
    /// In words for each lane.
    pub start: u32,
    pub is_wide: bool,
    pub is_constant: bool,
}

/// The lanes that are on the current path.
pub(super) const ACTIVE: Register = Register { start: 0, is_wide: false, is_constant: false };

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Space {
    Slot(usize),
    Workgroup,
}

/// A byte offset in some memory.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub space: Space,
    pub offset: Offset,
}

/// A fixed part, and a part that each lane has for itself.
#[derive(Clone, Copy, Default)]
pub(super) struct Offset {
    pub fixed: u32,
    pub varying: Option<Register>,
    /// Whether each lane's indices were in range before they were clamped, if some may not have been.
    pub guard: Option<Register>,
}

pub(super) enum Instruction {
    /// For all lanes. What the inactive ones get is never used.
    Compute {
        rule: Rule,
        /// What the rule does, and to which kind.
        meaning: (Op, Kind),
        to: Register,
        from: [Register; 3],
    },
    /// For the active lanes only.
    Assign {
        to: Register,
        from: Register,
    },
    /// Each lane reads from, or writes to, its own choice of register.
    Pick {
        to: Register,
        table: Arc<[Register]>,
        first: usize,
        index: Register,
    },
    Put {
        from: Register,
        table: Arc<[Register]>,
        first: usize,
        index: Register,
    },
    Load {
        to: Register,
        address: Address,
        kind: Kind,
    },
    Store {
        from: Register,
        address: Address,
        kind: Kind,
    },
    Atomic {
        to: Register,
        address: Address,
        function: AtomicFunction,
        is_signed: bool,
        value: Register,
        expected: Register,
    },
    /// `waiting` holds the lanes of the arm that is not running.
    If {
        condition: Register,
        waiting: Register,
        accept: Vec<Instruction>,
        reject: Vec<Instruction>,
    },
    /// The lanes that leave the body gather in `left`, and go on after it.
    Scope {
        left: Register,
        body: Vec<Instruction>,
    },
    /// The lanes whose condition equals `when` leave for the end of a scope.
    Leave {
        left: Register,
        condition: Register,
        when: bool,
    },
    /// Until every lane has left.
    Loop(Vec<Instruction>),
    /// Likewise, of a body that only computes.
    TightLoop(TightLoop),
    Subgroup(SubgroupCall),
}
