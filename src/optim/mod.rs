//! Optimisers, which match PyTorch's step for step.
//!
//! ```
//! # use anygpu::*;
//! # let device = Device::auto();
//! let (mut x, mut adam) = (Tensor::from_slice(&[1f32, -2.], &[2], &device)?, optim::Adam::new(0.5));
//! let (_, gradient) = value_and_grad(&x, |x| (x * x).sum_all())?;
//! adam.step(&mut x, &gradient)?;
//! assert!(x.allclose(&Tensor::from_slice(&[0.5f32, -1.5], &[2], &device)?, 1e-5, 0.0)?);
//! # Ok::<(), Error>(())
//! ```

mod methods;

use std::path::Path;

use self::methods::{Method, Moments, Momentum, Step};
use crate::{
    DType, Device, Error, Parameters, Result, Tensor, Visitor,
    parameters::{Named, matching},
};

/// Stochastic gradient descent, with no momentum unless it is given one.
pub type Sgd = Optimizer<Momentum>;
/// Adam. Its weight decay is added to the gradient.
pub type Adam = Optimizer<Moments<false>>;
/// Adam with decoupled weight decay, by default 0.01.
pub type AdamW = Optimizer<Moments<true>>;

/// What [`Sgd`], [`Adam`] and [`AdamW`] share. State is kept by each parameter's name, in f32 for 16-bit
/// parameters.
#[derive(Clone, Debug)]
pub struct Optimizer<M> {
    method: M,
    learning_rate: f64,
    weight_decay: f64,
    steps: u64,
    state: Named,
}

/// The name that PyTorch's flattened checkpoints have.
fn state_name(parameter: &str, part: &str) -> String {
    ["state", parameter, part]
        .into_iter()
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(".")
}

impl<M: Method> Optimizer<M> {
    /// With PyTorch's defaults.
    pub fn new(learning_rate: f64) -> Self {
        Self {
            method: M::default(),
            learning_rate,
            weight_decay: M::WEIGHT_DECAY,
            steps: 0,
            state: Named::new(),
        }
    }

    /// How much each trained tensor is pulled towards zero.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// That of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.learning_rate
    }

    /// Changes the learning rate, as a schedule does. It compiles nothing.
    pub fn set_learning_rate(&mut self, learning_rate: f64) {
        self.learning_rate = learning_rate;
    }

    /// How many steps it has taken, also before it was saved.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Updates and evaluates every trained tensor and its state, in one launch for each. After an
    /// error nothing has changed.
    pub fn step<P: Parameters>(&mut self, parameters: &mut P, gradients: &P) -> Result<()> {
        let (learning_rate, weight_decay) = (self.learning_rate, self.weight_decay);
        if !(self.method.is_valid()
            && [learning_rate, weight_decay].iter().all(|x| (0.0..f64::INFINITY).contains(x)))
        {
            let reason = format!(
                "got a learning rate of {learning_rate}, a weight decay of {weight_decay} and {:?}; each must be finite and at least 0, and a beta below 1",
                self.method
            );
            return Err(Error::argument("step", reason));
        }
        let (step, gradients) = (
            Step { number: self.steps + 1, learning_rate, weight_decay },
            gradients.named_tensors(),
        );
        let mut new_state = Named::new();
        *parameters = Visitor::trained(parameters, |name, old| {
            let gradient = gradients.get(name).filter(|gradient| gradient.shape() == old.shape()).ok_or_else(|| {
                Error::argument("step", format!("`{name}` is {old:?}, but its gradient is {:?}; pass this model's gradients", gradients.get(name)))
            })?;
            old.check_alike("step", gradient)?;
            let mut state = self.state_of(name, old)?;
            let mut new = self
                .method
                .update(step, old.widened(), gradient.widened(), &mut state)
                .cast(old.dtype());
            Tensor::eval_together(&mut state.iter_mut().chain([&mut new]).collect::<Vec<_>>())?;
            new_state.extend(
                self.method.state_names().iter().map(|part| state_name(name, part)).zip(state),
            );
            Ok(new)
        })?;
        self.state.extend(new_state);
        self.steps += 1;
        Ok(())
    }

    /// It follows its parameter to another device or dtype.
    fn state_of(&self, name: &str, parameter: &Tensor) -> Result<Vec<Tensor>> {
        let own = |part: &&str| match self.state.get(&state_name(name, part)) {
            None => Ok(parameter.widened().zeros_like()),
            Some(state) if state.shape() == parameter.shape() => {
                Ok(state.to(parameter.device())?.cast(parameter.dtype().wide()))
            }
            Some(state) => {
                let reason = format!(
                    "`{name}` had the first shape at an earlier step; give each model an optimiser of its own"
                );
                Err(Error::shapes("step", state.shape(), parameter.shape(), reason))
            }
        };
        self.method.state_names().iter().map(own).collect()
    }

    /// The parameters by their names, and each one's state as `state.NAME.exp_avg` and so on.
    fn checkpoint(&self, parameters: &impl Parameters) -> Result<Named> {
        let mut all = parameters.named_tensors();
        Visitor::trained(parameters, |name, x| {
            all.extend(
                self.method
                    .state_names()
                    .iter()
                    .map(|part| state_name(name, part))
                    .zip(self.state_of(name, x)?),
            );
            all.insert(
                state_name(name, "step"),
                Tensor::full(&[], self.steps as f64, &Device::cpu())?,
            );
            Ok(x.clone())
        })?;
        Ok(all)
    }

    /// Saves the parameters and this optimiser's state in one file, which is replaced in one step.
    /// Settings such as the learning rate are the program's, and are not saved.
    pub fn save_checkpoint(
        &self,
        path: impl AsRef<Path>,
        parameters: &impl Parameters,
    ) -> Result<()> {
        crate::save(path, self.checkpoint(parameters)?)
    }

    /// Restores both, so that training goes on to the same bits as if it had not stopped. It checks the
    /// file as [`Parameters::load_parameters`] does.
    pub fn load_checkpoint(
        &mut self,
        path: impl AsRef<Path>,
        parameters: &mut impl Parameters,
    ) -> Result<()> {
        let fresh = Self { state: Named::new(), method: self.method, ..*self };
        let (mut loaded, mut steps) = (matching(path.as_ref(), &fresh.checkpoint(parameters)?)?, 0);
        Visitor::trained(parameters, |name, x| {
            steps = loaded
                .remove(&state_name(name, "step"))
                .map_or(Ok(0.0), |count| count.item::<f64>())? as u64;
            Ok(x.clone())
        })?;
        *parameters = parameters
            .map_tensors(|name, x| Ok(loaded.remove(name).unwrap_or_else(|| x.clone())))?;
        (self.state, self.steps) = (loaded, steps);
        Ok(())
    }
}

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
        squares.push(gradient.widened().pow(2).sum_all()?);
        Ok(gradient.clone())
    })?;
    let Some(first) = squares.first() else {
        return Tensor::zeros(&[], DType::F32, &Device::cpu());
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
