//! What an optimiser keeps for one parameter.

use super::{
    methods::{Method, Step},
    step_count::StepCount,
};
use crate::{
    Error, Result, Tensor,
    tensor::{Gate, Identity},
};

#[derive(Clone, Debug, Default)]
pub(super) struct State {
    pub steps: StepCount,
    /// In the order of [`Method::state_names`].
    pub moments: Vec<Tensor>,
    /// A 16-bit parameter before its rounding, in f32.
    pub master: Option<Tensor>,
    /// The parameter that the last step gave.
    latest: Option<Identity>,
    /// Those that earlier steps gave, and that the next step did not go on from.
    passed_over: Vec<Identity>,
}

impl State {
    pub fn restored(steps: u64, moments: Vec<Tensor>, master: Option<Tensor>) -> Self {
        Self { steps: StepCount::exactly(steps), moments, master, ..Self::default() }
    }

    /// It follows its parameter to another device or dtype. Moments that it lacks start as zeros.
    pub fn fitted(mut self, name: &str, parameter: &Tensor, moments: usize) -> Result<Self> {
        let wide = parameter.dtype().wide();
        self.master
            .take_if(|master| parameter.dtype() == wide || master.shape() != parameter.shape());
        for part in self.moments.iter_mut().chain(&mut self.master) {
            if part.shape() != parameter.shape() {
                let reason = format!(
                    "`{name}` had the first shape at an earlier step; give each model an optimiser of its own"
                );
                return Err(Error::shapes("step", part.shape(), parameter.shape(), reason));
            }
            *part = part.to(parameter.device())?.cast(wide);
        }
        self.moments.resize(moments, Tensor::zeros(parameter.shape(), wide, parameter.device())?);
        Ok(self)
    }

    /// A model may be changed between steps, or go back to a copy. But to return to a model that was passed
    /// over, while the last one is still in use, is to train two in turn.
    pub fn check_same_model(&self, name: &str, parameter: &Tensor) -> Result<()> {
        let has_values = !self.moments.is_empty() || self.master.is_some();
        if has_values
            && self.latest.as_ref().is_some_and(Identity::is_alive)
            && self.passed_over.iter().any(|earlier| earlier.is(parameter))
        {
            let reason = format!(
                "this optimiser is stepping two models in turn, which would mix their state for `{name}`; give each model an optimiser of its own"
            );
            return Err(Error::argument("step", reason));
        }
        Ok(())
    }

    /// Returns the new parameter. Behind a gate that fails, all keeps its old values.
    pub fn update(
        &mut self,
        method: &impl Method,
        step: &Step,
        parameter: &Tensor,
        gradient: &Tensor,
        gate: Option<&Gate>,
    ) -> Result<Tensor> {
        // As in PyTorch, the parts of a complex number are two parameters.
        let stepped =
            self.update_reals(method, step, &parameter.as_reals()?, &gradient.as_reals()?, gate)?;
        let stepped = if parameter.dtype().is_complex() { stepped.paired() } else { stepped };
        self.passed_over.extend(self.latest.replace(Identity::of(&stepped)));
        self.passed_over.retain(|earlier| earlier.is_alive() && !earlier.is(parameter));
        Ok(stepped)
    }

    fn update_reals(
        &mut self,
        method: &impl Method,
        step: &Step,
        parameter: &Tensor,
        gradient: &Tensor,
        gate: Option<&Gate>,
    ) -> Result<Tensor> {
        let dtype = parameter.dtype();
        let exact = match &self.master {
            // Where the user has changed the parameter, that counts.
            Some(master) => master.cast(dtype).equal(parameter).select(master, parameter.widened()),
            None => parameter.widened(),
        };
        let mut new = self.moments.clone();
        let stepped = method.update(step, exact.clone(), gradient.widened(), &mut new);
        new.push(stepped);
        if let Some(gate) = gate {
            for (new, old) in new.iter_mut().zip(self.moments.iter().chain([&exact])) {
                *new = gate.choose(new, old)?;
            }
        }
        if dtype != dtype.wide() {
            new.push(new[new.len() - 1].cast(dtype));
        }
        Tensor::eval_together(&mut new)?;
        if gate.is_some() {
            new.iter_mut().try_for_each(|chosen| Gate::clear(chosen, parameter))?;
        }

        let stepped = new.remove(new.len() - 1);
        self.master = if dtype == dtype.wide() { None } else { new.pop() };
        self.moments = new;
        Ok(stepped)
    }
}
