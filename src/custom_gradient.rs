//! Gradients that users define.

use std::{collections::BTreeMap, panic::Location, sync::Arc};

use parking_lot::Mutex;

use crate::{DType, Device, Error, Parameters, Result, Tensor, Visitor};

/// Gives a computation a gradient of your own, as a [`Kernel`](crate::Kernel) in a model needs.
///
/// `forward` gets the inputs untraced, and returns a tensor, or several as any [`Parameters`]. `backward` gets
/// the inputs, the results and the results' gradients, and returns the inputs' gradients. It runs once for all
/// the results, with zeros for any that the loss does not use. It is traced in turn if gradients nest.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let rounded = |x: &Tensor| custom_gradient(x, |x| Ok(x.round()), |_, _, g| Ok(g.clone()));
/// let (_, gradient) = value_and_grad(&Tensor::from_slice(&[0.3f32, 1.6], &[2], &device)?, |x| rounded(x)?.sum_all())?;
/// assert_eq!(gradient.to_vec::<f32>()?, [1., 1.]);
///
/// let sin_cos = |x: &Tensor| {
///     custom_gradient(x, |x| Ok((x.sin(), x.cos())), |_, (sin, cos), (a, b)| Ok(cos * a - sin * b))
/// };
/// let (_, slope) = value_and_grad(&Tensor::full(&[], 0f32, &device)?, |x| Ok(sin_cos(x)?.0))?;
/// assert_eq!(slope.round().item::<f32>()?, 1.);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn custom_gradient<P, R>(
    inputs: &P,
    forward: impl FnOnce(&P) -> Result<R>,
    backward: impl Fn(&P, &R, &R) -> Result<P> + Send + Sync + 'static,
) -> Result<R>
where
    P: Parameters + Send + Sync + 'static,
    R: Parameters + Send + Sync + 'static,
{
    let call = Call::new(inputs)?;
    let results = call.trace(&forward(&inputs.map_tensors(|_, x| Ok(x.detach()))?)?)?;
    if call.junction.is_traced() {
        let kept = results.map_tensors(|_, x| Ok(x.saved()))?;
        call.finish(inputs, &results, move |inputs, gradients| backward(inputs, &kept, gradients))?;
    }
    Ok(results)
}

/// As [`custom_gradient`], where `forward` also returns some values to save, which `backward` gets in place
/// of the results.
///
/// Those have no gradient, so a second derivative through them is an error. Make them results, if you need one.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let relu = |x: &Tensor| {
///     custom_gradient_with(x, |x| Ok((x.maximum(0), x.greater(0))), |_, is_on, g| Ok(is_on.select(g, 0)))
/// };
/// let (_, gradient) = value_and_grad(&Tensor::from_slice(&[-1f32, 2.], &[2], &device)?, |x| relu(x)?.sum_all())?;
/// assert_eq!(gradient.to_vec::<f32>()?, [0., 1.]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn custom_gradient_with<P, R, S>(
    inputs: &P,
    forward: impl FnOnce(&P) -> Result<(R, S)>,
    backward: impl Fn(&P, &S, &R) -> Result<P> + Send + Sync + 'static,
) -> Result<R>
where
    P: Parameters + Send + Sync + 'static,
    R: Parameters + Send + Sync + 'static,
    S: Parameters + Send + Sync + 'static,
{
    let call = Call::new(inputs)?;
    let (results, saved) = forward(&inputs.map_tensors(|_, x| Ok(x.detach()))?)?;
    let results = call.trace(&results)?;
    if call.junction.is_traced() {
        let saved = saved.map_tensors(|_, x| call.without_gradient(x))?;
        call.finish(inputs, &results, move |inputs, gradients| {
            backward(inputs, &saved, gradients)
        })?;
    }
    Ok(results)
}

struct Call {
    place: &'static Location<'static>,
    /// Lies between the inputs and the results on a tape, so its rule runs once all of theirs have.
    junction: Tensor,
    /// The results' gradients, by name, from their rules until the junction's.
    gradients: Arc<Mutex<BTreeMap<String, Tensor>>>,
}

fn refusal(place: &Location<'_>, reason: &str) -> Error {
    Error::argument("custom_gradient", format!("at {place}, {reason}"))
}

impl Call {
    #[track_caller]
    fn new(inputs: &impl Parameters) -> Result<Self> {
        let junction = Tensor::zeros(&[], DType::F32, &Device::cpu())?;
        Ok(Self {
            place: Location::caller(),
            junction: junction.traced_from(inputs.named_tensors().values()),
            gradients: Arc::default(),
        })
    }

    fn follow(&self, x: &Tensor) -> Result<Tensor> {
        if x.is_traced() {
            let reason =
                "`forward` uses a traced tensor that is not among the inputs; add it to them";
            return Err(refusal(self.place, reason));
        }
        Ok(x.clone().traced_from([&self.junction]))
    }

    fn trace<R: Parameters>(&self, results: &R) -> Result<R> {
        Visitor::trained(results, |name, x| {
            let result = self.follow(x)?;
            let name = name.to_owned();
            let gradients = self.gradients.clone();
            let zero = self.junction.detach();
            result.add_gradient(&self.junction, [], move |gradient, []| {
                gradients.lock().insert(name.clone(), gradient.clone());
                Ok(zero.clone())
            });
            Ok(result)
        })
    }

    fn without_gradient(&self, x: &Tensor) -> Result<Tensor> {
        let saved = self.follow(&x.saved())?;
        let place = self.place;
        saved.add_gradient(&self.junction, [], move |_, []| {
            Err(refusal(
                place,
                "a second derivative passes through a saved value; make that one of the results",
            ))
        });
        Ok(saved)
    }

    fn finish<P, R>(
        self,
        inputs: &P,
        results: &R,
        backward: impl Fn(&P, &R) -> Result<P> + Send + Sync + 'static,
    ) -> Result<()>
    where
        P: Parameters + Send + Sync + 'static,
        R: Parameters + Send + Sync + 'static,
    {
        let Self { place, junction, gradients } = self;
        let named = inputs.named_tensors();
        let inputs = inputs.map_tensors(|_, x| Ok(x.saved()))?;
        let zeros = results.map_tensors(|_, x| Ok(x.zeros_like()))?;
        junction.add_rule(&Vec::from_iter(named.values()), [], move |_, [], totals| {
            let mut found = std::mem::take(&mut *gradients.lock());
            let gradients = zeros.map_tensors(|name, zeros| Ok(found.remove(name).unwrap_or_else(|| zeros.clone())))?;
            let given = backward(&inputs, &gradients)?.named_tensors();
            for (index, (name, input)) in inputs.named_tensors().iter().enumerate() {
                totals.add(index, || match given.get(name) {
                    Some(own) if own.shape() == input.shape() && own.device() == input.device() => Ok(own.clone()),
                    own => Err(refusal(place, &format!("`backward` gives {own:?} for the input `{name}`, which is {input:?}; make them alike"))),
                })?;
            }
            Ok(())
        });
        Ok(())
    }
}
