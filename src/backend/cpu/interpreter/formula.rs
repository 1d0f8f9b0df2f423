//! What one instruction computes in each lane.

use crate::shader::scalar::{Kind, Op};

/// The offset of an element that is out of range. It is past the end of any memory.
pub(super) const NOWHERE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Formula {
    Plain(Op, Kind),
    Fused(Fusion),
    /// `index * stride`, of an index, a length and a stride, or else [`NOWHERE`].
    Offset,
    /// Of two offsets.
    Sum,
    /// A wide value, from its low word and its high one.
    Pair,
}

/// Two operations in one pass. The inner one takes the first two operands, and the outer one the third.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Fusion {
    pub inner: Op,
    pub outer: Op,
    pub on: Kind,
    /// Whether the inner result is on the outer operation's right.
    pub is_right: bool,
}

impl Formula {
    /// Where signs make no difference the type is unsigned, so that equal work looks equal.
    pub fn of(op: Op, on: Kind) -> Self {
        use Op::*;
        let ignores_sign =
            matches!(op, Add | Sub | Mul | And | Or | Xor | Not | Shl | Equal | NotEqual);
        let is_unsigned = op == Select || (on.is_signed() && ignores_sign);
        Self::Plain(op, if is_unsigned { on.unsigned() } else { on })
    }
}
