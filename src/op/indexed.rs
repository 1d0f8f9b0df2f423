//! Reading and writing at indices. Those are u32. One out of range writes nothing, and reads anything.

use super::{Chain, View};

/// Each element is the source's, moved by its index along an axis that the layout leaves out.
pub(crate) struct Gather {
    /// This and `indices` have the output's shape.
    pub source: View,
    pub indices: View,
    /// Of that axis.
    pub size: usize,
    pub stride: usize,
}

/// `output[.., indices[j], ..] = values[.., j, ..]`, in a row-major output that has values already.
pub(crate) struct Scatter {
    pub values: Chain,
    pub axis: usize,
    /// A dense vector.
    pub indices: View,
    /// Of the output's axis.
    pub size: usize,
    pub repeats: Repeats,
}

/// What becomes of values that have the same index.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Repeats {
    /// There are none. Every back end supports this.
    Absent,
    LastWins,
    /// They are added to what is there, in a fixed order, and rounded once.
    Add,
}
