//! Losses of logits, whose last axis is the classes.

use super::{Tensor, indices::Negatives};
use crate::{DType, Error, Result};

impl Tensor {
    /// The mean over rows of `-log(softmax(row))` at each row's label.
    ///
    /// The targets are integer labels, one for each row, or probabilities of the logits' shape. A
    /// label out of range is an error, as an index is in [`take`](Self::take).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let loss = Tensor::from_slice(&[3f32, 3.], &[1, 2], &device)?.cross_entropy(&Tensor::from_slice(&[1], &[1], &device)?)?;
    /// assert!((loss.item::<f32>()? - 2f32.ln()).abs() < 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cross_entropy(&self, targets: &Self) -> Result<Self> {
        Ok(self.row_losses(targets, None)?.mean_all()?.cast(self.dtype()))
    }

    /// As [`cross_entropy`](Self::cross_entropy), over the rows whose label is not `ignored`. With no
    /// such row it is NaN, as in PyTorch.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let loss = Tensor::from_slice(&[3f32, 3., 0., 9.], &[2, 2], &device)?.cross_entropy_ignoring(&Tensor::from_slice(&[1, -100], &[2], &device)?, -100)?;
    /// assert!((loss.item::<f32>()? - 2f32.ln()).abs() < 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cross_entropy_ignoring(&self, labels: &Self, ignored: i64) -> Result<Self> {
        let total = self.row_losses(labels, Some(ignored))?.sum_all()?;
        let count = labels.saturated_i64().not_equal(ignored).cast(total.dtype()).sum_all()?;
        Ok((total / count).cast(self.dtype()))
    }

    /// The cross entropy of each row, or 0 where its label is `ignored`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_slice(&[0f32, 200., 0., 9.], &[2, 2], &device)?.cross_entropy_rows(&Tensor::from_slice(&[0, 7], &[2], &device)?, Some(7))?.to_vec::<f32>()?, [200., 0.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cross_entropy_rows(&self, targets: &Self, ignored: Option<i64>) -> Result<Self> {
        Ok(self.row_losses(targets, ignored)?.cast(self.dtype()))
    }

    /// The mean cross entropy of `sigmoid` of each element, against probabilities of the same shape.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let loss = Tensor::from_slice(&[-200f32, 200.], &[2], &device)?.binary_cross_entropy_with_logits(&Tensor::from_slice(&[1f32, 1.], &[2], &device)?)?;
    /// assert_eq!(loss.item::<f32>()?, 100.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn binary_cross_entropy_with_logits(&self, targets: &Self) -> Result<Self> {
        Ok(self.binary_losses(targets)?.mean_all()?.cast(self.dtype()))
    }

    /// As [`binary_cross_entropy_with_logits`](Self::binary_cross_entropy_with_logits), for each element.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_slice(&[-200f32, 200.], &[2], &device)?.binary_cross_entropy_each(&Tensor::from_slice(&[1f32, 1.], &[2], &device)?)?.to_vec::<f32>()?, [200., 0.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn binary_cross_entropy_each(&self, targets: &Self) -> Result<Self> {
        Ok(self.binary_losses(targets)?.cast(self.dtype()))
    }

    /// In the wide dtype.
    fn binary_losses(&self, targets: &Self) -> Result<Self> {
        const OP: &str = "binary_cross_entropy";
        self.check_float(OP)?;
        self.check_probabilities(OP, targets)?;
        let [x, t] = [self, targets].map(|x| x.detach().widened());
        let losses = (x.relu() - &x * t + (-x.abs()).exp().log1p()).traced_from([self, targets]);
        losses.add_gradient(self, [self, targets], |g, [x, t]| {
            Ok((x.widened().sigmoid() - t.widened()) * g)
        });
        losses.add_gradient(targets, [self], |g, [x]| Ok(-x.widened() * g));
        Ok(losses)
    }

    fn check_probabilities(&self, op: &'static str, targets: &Self) -> Result<()> {
        self.check_compatible(op, targets)?;
        if targets.shape() != self.shape() {
            let reason = "probabilities need the shape of the logits";
            return Err(Error::shapes(op, self.shape(), targets.shape(), reason));
        }
        Ok(())
    }

    /// In the wide dtype.
    fn row_losses(&self, targets: &Self, ignored: Option<i64>) -> Result<Self> {
        const OP: &str = "cross_entropy";
        self.check_float(OP)?;
        let last = self.axis(OP, -1)?;
        if targets.dtype().is_float() && ignored.is_none() {
            self.check_probabilities(OP, targets)?;
            let logarithms = self.widened().log_softmax(-1)?;
            // A class that is ruled out by both costs nothing.
            let logarithms = (logarithms.isinf() & targets.equal(0)).select(0, &logarithms);
            return (-logarithms * targets.widened()).sum(&[-1]);
        }
        self.device().check_same(targets.device(), OP)?;
        targets.check_integer(OP)?;
        if targets.shape() != &self.shape()[..last] {
            let reason = "each row of logits needs one label, and the classes are the last axis; `permute` or `reshape` them";
            return Err(Error::shapes(OP, self.shape(), targets.shape(), reason));
        }
        let classes = self.shape()[last];
        let labels = targets.expand_dims(-1)?;
        let is_ignored = |ignored: i64| labels.saturated_i64().equal(ignored);
        let checked =
            ignored.map_or(labels.clone(), |ignored| is_ignored(ignored).select(0, &labels));
        let mut chosen = checked.positions(OP, classes, Negatives::Refused)?;
        if let Some(ignored) = ignored {
            chosen = is_ignored(ignored).select(u32::MAX, chosen);
        }
        // The gradient of a mask fuses with that of the softmax, where a gather's would be a scatter.
        let is_chosen = chosen.equal(Self::counter(OP, &[classes], DType::U8, self.device())?);
        is_chosen.select(-self.widened().log_softmax(-1)?, 0).sum(&[-1])
    }
}
