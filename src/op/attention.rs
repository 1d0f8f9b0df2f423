//! Attention as data.

use super::View;
use crate::layout::Layout;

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

    /// How many of the first keys a query sees.
    pub fn visible(&self, token: usize) -> usize {
        let later = if self.is_causal { self.output.shape[3] - 1 - token } else { 0 };
        self.key_count().saturating_sub(later)
    }
}
