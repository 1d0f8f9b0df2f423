//! Recognises a tensor, without keeping its memory.

use std::sync::{Arc, Weak};

use super::{Tensor, graph::Node};
use crate::layout::Layout;

/// A tensor and its clones have it, until they are changed.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    node: Weak<Node>,
    layout: Layout,
}

impl Identity {
    pub fn of(tensor: &Tensor) -> Self {
        Self { node: Arc::downgrade(&tensor.node), layout: tensor.layout.clone() }
    }

    pub fn is(&self, tensor: &Tensor) -> bool {
        self.node.as_ptr() == Arc::as_ptr(&tensor.node) && self.layout == tensor.layout
    }

    /// Whether anything still holds the tensor.
    pub fn is_alive(&self) -> bool {
        self.node.strong_count() > 0
    }
}
