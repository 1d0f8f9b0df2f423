//! A model and its optimiser's state in one file.
//!
//! The parameters have their own names, and their state has those of PyTorch's flattened checkpoints.

use std::{collections::BTreeMap, path::Path};

use super::{Optimizer, methods::Method, state::State, step_count::StepCount};
use crate::{
    DType, Device, LoadOptions, Parameters, Result, Tensor, TensorFile,
    parameters::{each_tensor, load_matching, trained_tensors},
};

const STEP: &str = "step";
const MASTER: &str = "master";

/// The optimiser's own count. It is saved only if no parameter has taken part in every step.
const ALL_STEPS: &str = "state.steps";

fn state_name(parameter: &str, part: &str) -> String {
    if parameter.is_empty() { format!("state.{part}") } else { format!("state.{parameter}.{part}") }
}

fn count(steps: u64) -> Result<Tensor> {
    Tensor::full(&[], steps as f64, &Device::cpu())
}

impl<M: Method> Optimizer<M> {
    /// Saves the parameters and this optimiser's state in one file, which is replaced in one step.
    /// Settings such as the learning rate and the groups are the program's, and are not saved.
    pub fn save_checkpoint(
        &self,
        path: impl AsRef<Path>,
        parameters: &impl Parameters,
    ) -> Result<()> {
        crate::save(path, self.checkpoint(parameters)?)
    }

    /// The tensors that [`save_checkpoint`](Self::save_checkpoint) saves, as for [`save_bytes`](crate::save_bytes).
    /// In a browser, await [`Device::sync_async`] first, so that the outcome of each step is known.
    pub fn checkpoint(&self, parameters: &impl Parameters) -> Result<Vec<(String, Tensor)>> {
        self.tensors(parameters).map_err(|error| error.with_async_form("sync_async"))
    }

    fn tensors(&self, parameters: &impl Parameters) -> Result<Vec<(String, Tensor)>> {
        let trained = trained_tensors(parameters)?;
        let mut all = each_tensor(parameters)?;
        let mut most_steps = None;
        for (name, x) in parameters.named_tensors() {
            if !self.states.contains_key(&name) && !trained.contains_key(&name) {
                continue;
            }
            let state = self.state_of(&name, &x)?;
            let steps = state.steps.read()?;
            most_steps = most_steps.max(Some(steps));
            all.push((state_name(&name, STEP), count(steps)?));
            if steps > 0 {
                let moments = self.method.state_names().iter().copied().zip(state.moments);
                let parts = moments.chain(state.master.map(|master| (MASTER, master)));
                all.extend(parts.map(|(part, values)| (state_name(&name, part), values)));
            }
        }
        let steps = self.steps.read()?;
        if most_steps != Some(steps) {
            all.push((ALL_STEPS.into(), count(steps)?));
        }
        Ok(all)
    }

    /// Restores both, so that training goes on to the same bits as if it had not stopped. It checks the
    /// file as [`Parameters::load_parameters`] does. Parameters may have been frozen or unfrozen meanwhile.
    pub fn load_checkpoint(
        &mut self,
        path: impl AsRef<Path>,
        parameters: &mut impl Parameters,
    ) -> Result<()> {
        self.load_checkpoint_from(&mut TensorFile::open(path)?, parameters)
    }

    /// As [`load_checkpoint`](Self::load_checkpoint), from a file that is open, or from [bytes](TensorFile::from_bytes).
    pub fn load_checkpoint_from(
        &mut self,
        file: &mut TensorFile,
        parameters: &mut impl Parameters,
    ) -> Result<()> {
        let named = parameters.named_tensors();

        let mut counts = BTreeMap::new();
        for key in named.keys().map(|name| state_name(name, STEP)).chain([ALL_STEPS.into()]) {
            if file.tensors().get(&key).is_some_and(|info| info.shape.is_empty()) {
                let steps = file.load(&key, &Device::cpu())?.cast(DType::F64).item::<f64>()?;
                if !(0.0..2f64.powi(53)).contains(&steps) || steps.fract() != 0.0 {
                    return Err(
                        file.refusal(format!("`{key}` is {steps}, which is no count of steps"))
                    );
                }
                counts.insert(key, steps as u64);
            }
        }

        let mut expected = named.clone();
        for (key, &steps) in &counts {
            expected.insert(key.clone(), count(steps)?);
        }
        for (name, x) in &named {
            let Some(&steps) = counts.get(&state_name(name, STEP)) else { continue };
            for &part in self.method.state_names().iter().chain([&MASTER]) {
                let key = state_name(name, part);
                if file.tensors().contains_key(&key) || (steps > 0 && part != MASTER) {
                    expected.insert(key, x.zeros_like().as_reals()?.widened().zeros_like());
                }
            }
        }
        let (mut loaded, _) = load_matching(file, &expected, &LoadOptions::default())?;
        let Some(&steps) = counts.values().max() else {
            return Err(file.refusal(
                "it has no optimiser's state, such as `state.NAME.step`; use `load_parameters`",
            ));
        };

        let mut states = BTreeMap::new();
        for name in named.keys() {
            let Some(&steps) = counts.get(&state_name(name, STEP)) else { continue };
            let mut take = |part: &str| loaded.remove(&state_name(name, part));
            let moments = self.method.state_names().iter().map_while(|part| take(part)).collect();
            states.insert(name.clone(), State::restored(steps, moments, take(MASTER)));
        }
        *parameters =
            parameters.map_tensors(|name, x| Ok(loaded.get(name).unwrap_or(x).clone()))?;
        self.states = states;
        self.steps = StepCount::exactly(steps);
        self.gates.clear();
        Ok(())
    }
}
