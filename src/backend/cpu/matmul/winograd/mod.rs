//! Winograd's minimal filtering (Lavin and Gray, 2016), for 3x3 windows with a stride of 1.
//!
//! A *tile* of 2x2 outputs comes from 4x4 inputs with 16 multiplications for each pair of channels, in place of
//! 36. Each of those 16 *points* is a matrix product over all the tiles. Larger tiles would save more,
//! but would mix into an output values that lie outside its window.
//!
//! Rounding errors follow the largest values of a window, even those whose weights are zero. So outliers,
//! NaNs, infinities and masked weights go to the direct kernel.

mod forward;
mod gradient;
mod transforms;

use std::ops::RangeInclusive;

pub(super) use self::{forward::convolve, gradient::weight_gradient};

const POINTS: usize = 16;
/// With fewer the transforms cost more than they save, and with more the tiles leave the cache.
const CHANNELS: RangeInclusive<usize> = 32..=320;
/// With fewer, reading the larger weights costs more than the arithmetic that they save.
const MIN_TILES: usize = 32;
/// The most that are transformed together.
const MAX_TILES: usize = 66;

/// The most that one tap's weights, or their gradients, may outweigh another's.
const MAX_TAP_RATIO: f32 = 64.0;

/// `tiles` cover `outputs`, and may reach past their edges.
fn suits(channels: [usize; 2], tiles: usize, outputs: usize) -> bool {
    channels.iter().all(|count| CHANNELS.contains(count) && count.is_multiple_of(16))
        && tiles >= MIN_TILES
        && 3 * tiles <= outputs
}

/// The room for one point of some tiles. A cache line more keeps the points out of one cache set.
fn plane_len(tiles: usize, channels: usize) -> usize {
    tiles * channels + 16
}
