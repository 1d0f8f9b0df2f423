//! Gradients, as a transform of a function.

use std::{cell::OnceCell, panic::Location};

use crate::{
    Error, Parameters, Result, Tensor,
    parameters::Visitor,
    tensor::{Gate, Identity, trace::Tape},
};

/// A function's value, which is one float, and its gradient for each of the parameters.
///
/// The function gets the parameters *traced*: what is computed from them is recorded. Reading a traced
/// tensor gives plain values, so no gradient flows through what is made of those. Once this returns, no
/// tensor is traced any more. Calls may nest, for higher derivatives, and threads need no locks.
///
/// A parameter that is unused, [`Frozen`](crate::Frozen) or not of floats gets an
/// [absent](Tensor::is_absent) gradient, which reads as zeros. A value that depends on none of the traced
/// parameters is an error.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let x = Tensor::from_slice(&[1f32, 2.], &[2], &device)?;
/// let (loss, gradient) = value_and_grad(&x, |x| (x * x).sum_all())?;
/// assert_eq!((loss.item::<f32>()?, gradient.to_vec::<f32>()?), (5., vec![2., 4.]));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn value_and_grad<P: Parameters>(
    parameters: &P,
    function: impl FnOnce(&P) -> Result<Tensor>,
) -> Result<(Tensor, P)> {
    let ((value, ()), gradients) =
        value_and_grad_with(parameters, |traced| Ok((function(traced)?, ())))?;
    Ok((value, gradients))
}

/// As [`value_and_grad`], for a function that also returns something else, such as metrics.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let x = Tensor::from_slice(&[1f32, 2.], &[2], &device)?;
/// let ((_, squares), _) = value_and_grad_with(&x, |x| Ok((x.sum_all()?, x * x)))?;
/// assert_eq!(squares.to_vec::<f32>()?, [1., 4.]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn value_and_grad_with<P: Parameters, T>(
    parameters: &P,
    function: impl FnOnce(&P) -> Result<(Tensor, T)>,
) -> Result<((Tensor, T), P)> {
    differentiate(parameters, |traced| function(&traced))
}

/// As [`value_and_grad`], for a function that changes the model's untrained tensors, as batch norm does.
/// The model keeps those changes, unless there is an error, or the value carries a check that fails.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let mut norm = nn::BatchNorm::new(1, &device)?;
/// let x = Tensor::from_slice(&[10f32, 30.], &[2, 1], &device)?;
/// let (_, gradients) = value_and_grad_mut(&mut norm, |norm| norm.forward_training(&x)?.sum_all())?;
/// assert_eq!((norm.running_mean.item::<f32>()?, gradients.bias.item::<f32>()?), (2., 2.));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn value_and_grad_mut<P: Parameters>(
    model: &mut P,
    function: impl FnOnce(&mut P) -> Result<Tensor>,
) -> Result<(Tensor, P)> {
    let place = Location::caller();
    let ((value, changed), gradients) =
        differentiate(model, |mut traced| Ok((function(&mut traced)?, traced)))?;
    let before = model.named_tensors();
    let gate = OnceCell::new();
    *model = Visitor::all(&changed, |leaf, new| {
        let old = before.get(leaf.name);
        if let Some(old) = old.filter(|old| Identity::of(old).is(new)) {
            return Ok(old.clone());
        }
        if leaf.is_trained {
            let reason = format!(
                "the function at {place} changes `{}`, which is trained; change it between calls, or make it `Frozen`",
                leaf.name
            );
            return Err(Error::argument("value_and_grad_mut", reason));
        }
        let Some(old) =
            old.filter(|old| old.shape() == new.shape() && new.device() == value.device())
        else {
            return new.eval();
        };
        // The optimiser's step reports it.
        if value.has_failed_check() {
            return Ok(old.clone());
        }
        let Some(gate) = gate.get_or_init(|| Gate::of([&value])).as_ref().map_err(Error::clone)?
        else {
            return new.eval();
        };
        let mut chosen = gate.choose(new, &old.cast(new.dtype()))?;
        Gate::clear(&mut chosen, old).map(|()| chosen)
    })?;
    Ok((value, gradients))
}

#[track_caller]
fn differentiate<P: Parameters, T>(
    parameters: &P,
    function: impl FnOnce(P) -> Result<(Tensor, T)>,
) -> Result<((Tensor, T), P)> {
    let place = Location::caller();
    let refuse =
        |reason| Error::argument("value_and_grad", format!("the function at {place} {reason}"));
    let tape = Tape::default();
    let mut variables = Vec::new();
    // Evaluating here and at the end gives every step of a loop the same kernels.
    let traced = Visitor::trained(parameters, |_, x| {
        variables.push(x.clone());
        Ok(tape.watch(&x.eval()?))
    })?;
    let (value, other) = function(traced)?;
    if value.len() != 1 || !value.dtype().is_float() {
        let advice =
            if value.dtype().is_complex() { "`real` or `abs`" } else { "`sum_all` or `mean_all`" };
        return Err(refuse(format!(
            "gives {value:?}, and only one float has a gradient; end it with {advice}"
        )));
    }
    if !variables.is_empty() && !tape.has(&value) {
        return Err(refuse(
            "is computed from none of its parameters; use those that it is given, and not the model outside it".into(),
        ));
    }
    let mut found = tape.gradients(&value, &variables)?.into_iter();
    let gradients = Visitor::all(parameters, |leaf, x| {
        let gradient = if leaf.is_trained { found.next() } else { None };
        Ok(match gradient {
            None => x.absent_like(),
            // For an outer call, a constant gradient has a derivative too.
            Some(gradient) if !gradient.is_traced() => gradient.flat_in(&[&value]),
            Some(gradient) => gradient,
        })
    })?;
    Ok(((value, other), gradients))
}
