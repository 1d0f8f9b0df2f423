//! What the machine runs.

use super::{
    code::{Atomic, Place},
    formula::Formula,
    registers::Register,
    rules::Rule,
    subgroups::Exchange,
};

#[derive(Clone, Copy)]
pub(super) struct Move {
    pub to: Register,
    pub from: Register,
}

/// What gives a result may give one to the inactive lanes too.
#[repr(u8)]
pub(super) enum Instruction {
    Compute {
        formula: Formula,
        rule: Rule,
        to: Register,
        from: [Register; 3],
    },
    /// Of a condition and two values.
    Select {
        rule: Rule,
        to: Register,
        from: [Register; 3],
    },
    Move(Move),
    Pick {
        to: Register,
        index: Register,
        table: Box<[Register]>,
    },
    /// These two reach a variable that lies an offset past `first`. Only the active lanes are set.
    Get {
        to: Register,
        first: Register,
        offset: Option<Register>,
    },
    Set {
        from: Register,
        first: Register,
        offset: Option<Register>,
    },
    Load {
        to: Register,
        place: Place,
        offset: Register,
    },
    Store {
        from: Register,
        place: Place,
        offset: Register,
    },
    /// Its operands are an offset, a value, and what an exchange expects.
    Atomic {
        to: Option<Register>,
        atomic: Atomic,
        from: [Register; 3],
    },
    Subgroup {
        to: Register,
        exchange: Exchange,
        from: [Register; 2],
    },
    Observe {
        site: usize,
        from: Box<[Register]>,
    },
    Leave(Leave),
    /// The lanes that wait at the end of the block of this depth go on.
    Join {
        depth: usize,
        otherwise: usize,
    },
    Jump(usize),
}

/// The lanes whose condition equals `when` go to wait at the end of the block of some depth.
pub(super) struct Leave {
    pub condition: Register,
    pub when: bool,
    pub depth: usize,
    pub carried: Box<[Move]>,
    /// Where to go on if no lane is then active.
    pub otherwise: usize,
}
