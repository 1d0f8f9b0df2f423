//! The formula of each optimiser.

use std::fmt::Debug;

use super::{Optimizer, Sgd};
use crate::Tensor;

pub struct Step {
    /// From [`Method::corrections`], as scalars.
    pub corrections: Vec<Tensor>,
    pub learning_rate: f64,
    pub weight_decay: f64,
}

impl Step {
    fn with_decay(&self, parameter: &Tensor, gradient: Tensor) -> Tensor {
        if self.weight_decay == 0.0 { gradient } else { parameter * self.weight_decay + gradient }
    }
}

/// Not exported, so that there are no others.
pub trait Method: Copy + Debug + Default {
    const WEIGHT_DECAY: f64;

    /// Of the tensors that it keeps for each parameter, which start as zeros.
    fn state_names(&self) -> &'static [&'static str];

    fn is_valid(&self) -> bool;

    /// The factors that depend on a parameter's count of steps, of which the first is number 1.
    fn corrections(&self, _number: u64) -> Vec<f64> {
        Vec::new()
    }

    /// The new parameter. All the tensors are alike.
    fn update(
        &self,
        step: &Step,
        parameter: Tensor,
        gradient: Tensor,
        state: &mut [Tensor],
    ) -> Tensor;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Momentum {
    momentum: f64,
    is_nesterov: bool,
}

impl Sgd {
    /// The share of the last update that each keeps.
    #[must_use]
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.method.momentum = momentum;
        self
    }

    /// Uses Nesterov's form of momentum.
    #[must_use]
    pub fn nesterov(mut self) -> Self {
        self.method.is_nesterov = true;
        self
    }
}

impl Method for Momentum {
    const WEIGHT_DECAY: f64 = 0.0;

    fn state_names(&self) -> &'static [&'static str] {
        if self.momentum == 0.0 { &[] } else { &["momentum_buffer"] }
    }

    fn is_valid(&self) -> bool {
        (0.0..f64::INFINITY).contains(&self.momentum)
    }

    fn update(
        &self,
        step: &Step,
        parameter: Tensor,
        gradient: Tensor,
        state: &mut [Tensor],
    ) -> Tensor {
        let mut direction = step.with_decay(&parameter, gradient);
        if let [velocity] = state {
            *velocity = &*velocity * self.momentum + &direction;
            direction = if self.is_nesterov {
                &*velocity * self.momentum + direction
            } else {
                velocity.clone()
            };
        }
        parameter + direction * -step.learning_rate
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Moments<const DECOUPLED: bool> {
    betas: [f64; 2],
    epsilon: f64,
}

impl<const DECOUPLED: bool> Default for Moments<DECOUPLED> {
    fn default() -> Self {
        Self { betas: [0.9, 0.999], epsilon: 1e-8 }
    }
}

impl<const DECOUPLED: bool> Optimizer<Moments<DECOUPLED>> {
    /// How slowly the means of the gradient and of its square change: by default 0.9 and 0.999.
    #[must_use]
    pub fn betas(mut self, first: f64, second: f64) -> Self {
        self.method.betas = [first, second];
        self
    }

    /// What is added to the denominator: by default 1e-8.
    #[must_use]
    pub fn epsilon(mut self, epsilon: f64) -> Self {
        self.method.epsilon = epsilon;
        self
    }
}

impl<const DECOUPLED: bool> Method for Moments<DECOUPLED> {
    const WEIGHT_DECAY: f64 = if DECOUPLED { 0.01 } else { 0.0 };

    fn state_names(&self) -> &'static [&'static str] {
        &["exp_avg", "exp_avg_sq"]
    }

    fn is_valid(&self) -> bool {
        self.betas.iter().all(|beta| (0.0..1.0).contains(beta))
            && (0.0..f64::INFINITY).contains(&self.epsilon)
    }

    /// The means start at zero, and so fall short.
    fn corrections(&self, number: u64) -> Vec<f64> {
        let [first, second] = self.betas.map(|beta| 1.0 - beta.powf(number as f64));
        vec![first.recip(), second.powf(-0.5)]
    }

    fn update(
        &self,
        step: &Step,
        parameter: Tensor,
        gradient: Tensor,
        state: &mut [Tensor],
    ) -> Tensor {
        let (gradient, parameter) = match DECOUPLED {
            true => (gradient, parameter * (1.0 - step.learning_rate * step.weight_decay)),
            false => (step.with_decay(&parameter, gradient), parameter),
        };
        let [first, second] = self.betas;
        state[0] = &state[0] * first + &gradient * (1.0 - first);
        state[1] = &state[1] * second + &gradient * (1.0 - second) * &gradient;
        let spread = state[1].sqrt() * &step.corrections[1] + self.epsilon;
        parameter + &state[0] * &step.corrections[0] / spread * -step.learning_rate
    }
}
