//! Work on whole sets of gradients or weights, between steps.

use crate::{DType, Device, Error, Parameters, Result, Tensor, Visitor};

/// Scales gradients so that their norm, as one vector, is at most `max_norm`, and returns what it was.
/// Nothing waits for the device.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let mut gradients = (Tensor::from_slice(&[3f32], &[1], &device)?, Tensor::from_slice(&[4f32], &[1], &device)?);
/// assert_eq!(optim::clip_grad_norm(&mut gradients, 1.0)?.item::<f32>()?, 5.0);
/// assert!((gradients.1.item::<f32>()? - 0.8).abs() < 1e-5);
/// # Ok::<(), Error>(())
/// ```
pub fn clip_grad_norm(gradients: &mut impl Parameters, max_norm: f64) -> Result<Tensor> {
    if max_norm.is_nan() || max_norm < 0.0 {
        return Err(Error::argument(
            "clip_grad_norm",
            format!("the bound is {max_norm}; use 0 or more"),
        ));
    }
    let mut squares = Vec::new();
    Visitor::trained(gradients, |_, gradient| {
        if !gradient.is_absent() {
            squares.push(gradient.widened().squared_magnitude().sum_all()?);
        }
        Ok(gradient.clone())
    })?;
    let Some(first) = squares.first() else {
        let any = gradients.named_tensors().into_values().next();
        return Tensor::zeros(
            &[],
            DType::F32,
            &any.map_or_else(Device::cpu, |x| x.device().clone()),
        );
    };
    let total = squares[1..].iter().try_fold(first.clone(), |total, square| {
        total.try_add(square.to(first.device())?.cast(first.dtype()))
    })?;
    let norm = total.sqrt().eval()?;
    let scale = (max_norm / (&norm + 1e-6)).minimum(1).eval()?;
    *gradients = Visitor::trained(gradients, |_, gradient| {
        Ok((gradient.widened() * scale.to(gradient.device())?.cast(gradient.dtype().wide()))
            .cast(gradient.dtype()))
    })?;
    Ok(norm)
}

/// Adds gradients to a total, which starts as `None`. The sums of 16-bit gradients are f32, and an optimiser
/// takes them so.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let mut total = None;
/// for _ in 0..300 {
///     optim::accumulate(&mut total, &Tensor::ones(&[], DType::BF16, &device)?)?;
/// }
/// assert_eq!(total.unwrap().item::<f32>()?, 300.);
/// # Ok::<(), Error>(())
/// ```
pub fn accumulate<P: Parameters>(total: &mut Option<P>, gradients: &P) -> Result<()> {
    *total = Some(match total {
        None => gradients
            .map_tensors(|_, x| Ok(if x.dtype().is_inexact() { x.widened() } else { x.clone() }))?,
        Some(total) => total.zip_tensors(gradients, |_, sum, x| match x.dtype().is_inexact() {
            true => sum.widened().try_add(x.widened()),
            false => Ok(sum.clone()),
        })?,
    });
    Ok(())
}

/// Moves an exponential moving average of a model towards it, and keeps the share `decay` of the old values.
/// The average of 16-bit floats is f32, since they would not move. Tensors that are not floats are copied.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let mut average = Tensor::full(&[], 8f32, &device)?;
/// optim::moving_average(&mut average, &Tensor::full(&[], 4f32, &device)?, 0.75)?;
/// assert_eq!(average.item::<f32>()?, 7.);
/// # Ok::<(), Error>(())
/// ```
pub fn moving_average<P: Parameters>(average: &mut P, model: &P, decay: f64) -> Result<()> {
    if !(0.0..=1.0).contains(&decay) {
        return Err(Error::argument("moving_average", format!("the decay is {decay}; use 0 to 1")));
    }
    *average = average.zip_tensors(model, |_, old, new| {
        if !new.dtype().is_inexact() {
            return Ok(new.clone());
        }
        let old = old.widened();
        let moved = new.widened().try_sub(&old)? * (1.0 - decay) + &old;
        // Infinities, as of a mask, have no difference.
        Ok(old.equal(new.widened()).select(&old, moved))
    })?;
    Ok(())
}
