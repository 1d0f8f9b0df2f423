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

mod checkpoint;
mod gradients;
mod groups;
mod methods;
mod state;
mod step_count;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

pub use self::{
    gradients::{accumulate, clip_grad_norm, moving_average},
    groups::ParameterGroup,
};
use self::{
    groups::Settings,
    methods::{Method, Moments, Momentum, Step},
    state::State,
    step_count::{Counting, StepCount},
};
use crate::{
    Error, Parameters, Result, Tensor, Visitor, parameters::trained_tensors, tensor::Gate,
};

/// Stochastic gradient descent, with no momentum unless it is given one.
pub type Sgd = Optimizer<Momentum>;
/// Adam. Its weight decay is added to the gradient.
pub type Adam = Optimizer<Moments<false>>;
/// Adam with decoupled weight decay, by default 0.01.
pub type AdamW = Optimizer<Moments<true>>;

/// What [`Sgd`], [`Adam`] and [`AdamW`] share. State is kept by each parameter's name. For a 16-bit
/// parameter it is f32, and has an f32 copy of the parameter, so that small updates add up.
#[derive(Clone, Debug)]
pub struct Optimizer<M> {
    method: M,
    first_learning_rate: f64,
    learning_rate: f64,
    weight_decay: f64,
    groups: Vec<ParameterGroup>,
    steps: StepCount,
    states: BTreeMap<String, State>,
    /// Of the steps whose result no later one has seen, oldest first.
    gates: VecDeque<Arc<Gate>>,
}

impl<M: Method> Optimizer<M> {
    /// With PyTorch's defaults.
    pub fn new(learning_rate: f64) -> Self {
        Self {
            method: M::default(),
            first_learning_rate: learning_rate,
            learning_rate,
            weight_decay: M::WEIGHT_DECAY,
            groups: Vec::new(),
            steps: StepCount::default(),
            states: BTreeMap::new(),
            gates: VecDeque::new(),
        }
    }

    /// How much each trained tensor is pulled towards zero.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// With other settings for some parameters. See [`ParameterGroup`].
    #[must_use]
    pub fn group(mut self, group: ParameterGroup) -> Self {
        self.set_group(group);
        self
    }

    /// Replaces the group of the same name, as to unfreeze it, or else adds this one.
    pub fn set_group(&mut self, group: ParameterGroup) {
        match self.groups.iter_mut().find(|own| own.name == group.name) {
            Some(own) => *own = group,
            None => self.groups.push(group),
        }
    }

    /// Detaches the parameters of frozen groups. Within [`value_and_grad_mut`](crate::value_and_grad_mut), that
    /// spares the work of their gradients.
    pub fn detach_frozen<P: Parameters>(&self, parameters: &mut P) -> Result<()> {
        self.replace_frozen(parameters, Tensor::detach)
    }

    /// As [`clip_grad_norm`], but the gradients of frozen groups become absent, and so do not count.
    pub fn clip_grad_norm<P: Parameters>(
        &self,
        gradients: &mut P,
        max_norm: f64,
    ) -> Result<Tensor> {
        self.replace_frozen(gradients, Tensor::absent_like)?;
        clip_grad_norm(gradients, max_norm)
    }

    fn replace_frozen<P: Parameters>(
        &self,
        tensors: &mut P,
        replace: fn(&Tensor) -> Tensor,
    ) -> Result<()> {
        *tensors = Visitor::trained(tensors, |name, x| {
            Ok(if self.settings_of(name, x).is_frozen { replace(x) } else { x.clone() })
        })?;
        Ok(())
    }

    /// That of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.learning_rate
    }

    /// Changes the learning rate, as a schedule does, and the groups' rates in proportion. It compiles nothing.
    pub fn set_learning_rate(&mut self, learning_rate: f64) {
        self.learning_rate = learning_rate;
    }

    /// How many steps it has taken, also before it was saved. A step counts until it is known to have failed.
    pub fn steps(&self) -> u64 {
        self.steps.most()
    }

    /// Updates and evaluates the trained tensors and their state, in one launch for each. One that is in a
    /// frozen group, or whose gradient is [absent](Tensor::is_absent), is left alone, and so is its state. The
    /// gradient of a 16-bit parameter may be f32. After an error nothing has changed.
    ///
    /// Gradients that carry a failed check, as of a label out of range, change nothing. A GPU decides that by
    /// itself, so that nothing waits, and the error then comes from a later step, or from a sync.
    pub fn step<P: Parameters>(&mut self, parameters: &mut P, gradients: &P) -> Result<()> {
        self.report_failed_steps()?;
        let updates = self.plan(parameters, gradients)?;
        let gate = Gate::of(updates.values().map(|update| &update.gradient))?.map(Arc::new);
        let mut counting = Counting::new(gate.clone());
        let mut new_states = Vec::new();
        let stepped = Visitor::trained(parameters, |name, old| {
            let Some(Update { gradient, settings }) = updates.get(name) else {
                return Ok(old.clone());
            };
            let mut state = self.state_of(name, old)?;
            state.check_same_model(name, old)?;
            let step = Step {
                corrections: counting.corrections(&state.steps, &self.method, &old.real())?,
                learning_rate: settings.learning_rate,
                weight_decay: settings.weight_decay,
            };
            let new = state.update(&self.method, &step, old, gradient, gate.as_deref())?;
            state.steps = counting.advance(&state.steps)?;
            new_states.push((name.to_owned(), state));
            Ok(new)
        })?;
        let steps = counting.advance(&self.steps)?;
        if let Some(gate) = &gate {
            gate.ask()?;
        }
        self.steps = steps;
        self.states.extend(new_states);
        self.gates.extend(gate);
        *parameters = stepped;
        Ok(())
    }

    fn report_failed_steps(&mut self) -> Result<()> {
        while let Some(gate) = self.gates.pop_front() {
            if !gate.poll()? {
                self.gates.push_front(gate);
                break;
            }
        }
        Ok(())
    }

    /// Checks the settings and the gradients, and picks the parameters that are to change.
    fn plan<P: Parameters>(
        &self,
        parameters: &P,
        gradients: &P,
    ) -> Result<BTreeMap<String, Update>> {
        self.check_settings(&parameters.named_tensors())?;
        let gradients = gradients.named_tensors();
        let mut updates = BTreeMap::new();
        for (name, x) in trained_tensors(parameters)? {
            let Some(gradient) =
                gradients.get(&name).filter(|gradient| gradient.shape() == x.shape())
            else {
                let reason = format!(
                    "`{name}` is {x:?}, but its gradient is {:?}; pass this model's gradients",
                    gradients.get(&name)
                );
                return Err(Error::argument("step", reason));
            };
            x.device().check_same(gradient.device(), "step")?;
            if ![x.dtype(), x.dtype().wide()].contains(&gradient.dtype()) {
                return Err(Error::dtypes("step", x.dtype(), gradient.dtype()));
            }
            let settings = self.settings_of(&name, &x);
            if !settings.is_frozen && !gradient.is_absent() {
                updates.insert(name, Update { gradient: gradient.clone(), settings });
            }
        }
        Ok(updates)
    }

    fn state_of(&self, name: &str, parameter: &Tensor) -> Result<State> {
        self.states.get(name).cloned().unwrap_or_default().fitted(
            name,
            &parameter.as_reals()?,
            self.method.state_names().len(),
        )
    }
}

struct Update {
    gradient: Tensor,
    settings: Settings,
}
