//! Attention as data.

use std::sync::Arc;

use super::View;
use crate::{layout::Layout, storage::Storage};

/// `softmax(scale * queries x keys^T + mask) x values`. Every layout has the axes `[batch, key heads,
/// query heads of each, tokens, features]`, but that a mask's last is the keys.
pub(crate) struct Attention {
    pub queries: View,
    pub keys: View,
    pub values: View,
    /// Bools, of which false hides a key, or floats to add.
    pub mask: Option<View>,
    /// It lies as `[batch, tokens, heads, features]`, as the next layer wants it.
    pub output: Layout,
    /// Whether the queries are the last tokens, and see no later key.
    pub is_causal: bool,
    pub scale: f32,
}

impl Attention {
    pub fn key_count(&self) -> usize {
        self.keys.layout.shape[3]
    }

    /// Of a query or of a value, whichever has more.
    pub fn max_features(&self) -> usize {
        self.queries.layout.shape[4].max(self.output.shape[4])
    }

    /// How many of the first keys a query sees.
    pub fn visible(&self, token: usize) -> usize {
        let later = if self.is_causal { self.output.shape[3] - 1 - token } else { 0 };
        self.key_count().saturating_sub(later)
    }
}

/// The gradients of the queries, the keys and the values, given that of the result. They are stored one
/// after another, each row-major and starting on a whole pack.
pub(crate) struct AttentionGradient {
    /// Its `output` is the layout of `gradient`.
    pub forward: Attention,
    pub gradient: Arc<Storage>,
}

impl AttentionGradient {
    /// Where each of the three lies. Those of the keys and the values have one query head.
    pub fn places(&self) -> [Layout; 3] {
        let Attention { queries, keys, values, .. } = &self.forward;
        let mut end = 0usize;
        [(queries, queries.layout.shape[2]), (keys, 1), (values, 1)].map(|(view, heads)| {
            let mut shape = view.layout.shape.clone();
            shape[2] = heads;
            let place = Layout { offset: end.next_multiple_of(8), ..Layout::contiguous(&shape) };
            end = place.offset + place.len();
            place
        })
    }

    pub fn len(&self) -> usize {
        let [.., last] = self.places();
        last.offset + last.len()
    }
}
