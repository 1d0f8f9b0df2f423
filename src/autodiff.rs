//! Gradients, as a transform of a function.

use std::panic::Location;

use crate::{Error, Parameters, Result, Tensor, parameters::Visitor, tensor::trace::Tape};

/// A function's value, which is one float, and its gradient for each of the parameters.
///
/// The function gets the parameters *traced*: what is computed from them is recorded. Reading a traced
/// tensor gives plain values, so no gradient flows through what is made of those. Once this returns, no
/// tensor is traced any more. Calls may nest, for higher derivatives, and threads need no locks.
///
/// A parameter that is unused, [`Frozen`](crate::Frozen) or not of floats gets zeros.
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

/// As [`value_and_grad`], for a function that also returns something else, such as metrics or a
/// batch norm's new statistics.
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
    let (place, tape, mut variables) = (Location::caller(), Tape::default(), 0);
    // Evaluating here and at the end gives every step of a loop the same kernels.
    let traced = Visitor::trained(parameters, |_, x| {
        x.eval().map(|x| tape.watch(&x)).inspect(|_| variables += 1)
    })?;
    let (value, other) = function(&traced)?;
    if value.len() != 1 || !value.dtype().is_float() {
        let reason = format!(
            "the function at {place} gives {value:?}, and only one float has a gradient; end it with `sum_all` or `mean_all`"
        );
        return Err(Error::argument("value_and_grad", reason));
    }
    if !tape.has(&value) {
        log::warn!(
            "the function at {place} is computed from none of its parameters, so all its gradients are zero"
        );
    }
    let mut found = tape.gradients(&value, variables)?.into_iter();
    let gradients = Visitor::all(parameters, |leaf, x| {
        let gradient = if leaf.is_trained { found.next().flatten() } else { None };
        gradient.map_or_else(|| Ok(x.zeros_like()), |gradient| gradient.eval())
    })?;
    Ok(((value, other), gradients))
}

/// Gives a computation a gradient of your own, as a [`Kernel`](crate::Kernel) in a model needs.
///
/// `forward` gets the inputs untraced. `backward` gets the inputs, the result and the result's gradient,
/// and returns the inputs' gradients. It is traced in turn if gradients nest.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let rounded = |x: &Tensor| custom_gradient(x, |x| Ok(x.round()), |_, _, g| Ok(g.clone()));
/// let (_, gradient) = value_and_grad(&Tensor::from_slice(&[0.3f32, 1.6], &[2], &device)?, |x| rounded(x)?.sum_all())?;
/// assert_eq!(gradient.to_vec::<f32>()?, [1., 1.]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn custom_gradient<P: Parameters + Send + Sync + 'static>(
    inputs: &P,
    forward: impl FnOnce(&P) -> Result<Tensor>,
    backward: impl Fn(&P, &Tensor, &Tensor) -> Result<P> + Send + Sync + 'static,
) -> Result<Tensor> {
    let place = Location::caller();
    let refuse =
        move |reason: String| Error::argument("custom_gradient", format!("at {place}, {reason}"));
    let result = forward(&inputs.map_tensors(|_, x| Ok(x.detach()))?)?;
    if result.is_traced() {
        return Err(refuse(
            "`forward` uses a traced tensor that is not among the inputs; add it to them".into(),
        ));
    }
    let (named, saved) = (inputs.named_tensors(), inputs.map_tensors(|_, x| Ok(x.clone()))?);
    let result = result.traced_from(named.values());
    result.add_rule(&Vec::from_iter(named.values()), [&result], move |gradient, [result], totals| {
        let given = backward(&saved, result, gradient)?.named_tensors();
        saved.named_tensors().iter().enumerate().try_for_each(|(index, (name, input))| {
            totals.add(index, || match given.get(name) {
                Some(own) if own.shape() == input.shape() && own.device() == input.device() => Ok(own.clone()),
                own => Err(refuse(format!("`backward` gives {own:?} for the input `{name}`, which is {input:?}; make them alike"))),
            })
        })
    });
    Ok(result)
}
