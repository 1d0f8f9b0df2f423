//! Filters along one axis, whose taps the host works out.

use super::common::*;

#[derive(Clone, Copy)]
pub(super) struct Tap {
    pub index: usize,
    pub weight: f64,
}

/// The taps of each entry of the new axis.
pub(super) struct Filter(pub Vec<Vec<Tap>>);

impl Filter {
    /// The weighted taps, along a further axis after `axis`. `x` has floats.
    pub fn terms(&self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let width = self.0.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let (mut indices, mut weights) = (Vec::new(), Vec::new());
        for taps in &self.0 {
            let padding = std::iter::repeat(&Tap { index: 0, weight: 0.0 });
            for tap in taps.iter().chain(padding).take(width) {
                indices.push(tap.index as i64);
                weights.push(tap.weight);
            }
        }
        let mut shape = vec![1; x.ndim() + 1 - axis];
        (shape[0], shape[1]) = (self.0.len(), width);
        let taken = x.take(&Tensor::from_vec(indices, &shape[..2], x.device())?, axis as isize)?;
        let weights =
            Tensor::from_vec(weights, &shape, &Device::cpu())?.cast(x.dtype()).to(x.device())?;
        // A NaN spoils only the results that weigh it.
        weights.equal(0).try_select(0, taken.try_mul(&weights)?)
    }

    pub fn apply(&self, x: &Tensor, axis: usize) -> Result<Tensor> {
        self.terms(x, axis)?.sum(&[axis as isize + 1])
    }
}
