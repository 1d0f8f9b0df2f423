//! Counts of steps, of which the last few may yet turn out to have failed on the device.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use super::methods::Method;
use crate::{DType, Device, Result, Tensor, tensor::Gate};

#[derive(Clone, Debug, Default)]
pub(super) struct StepCount {
    /// Those that are known to have been taken.
    least: u64,
    /// Parameters that have taken the same steps share it.
    unsure: Option<Arc<Unsure>>,
}

#[derive(Debug)]
struct Unsure {
    /// One for each further step.
    gates: Vec<Arc<Gate>>,
    /// The true count, as an i64 on the device.
    count: Tensor,
}

impl StepCount {
    pub fn exactly(steps: u64) -> Self {
        Self { least: steps, unsure: None }
    }

    pub fn most(&self) -> u64 {
        self.least + self.gates().filter(|gate| gate.result() != Some(false)).count() as u64
    }

    /// The true count. This may wait for the device.
    pub fn read(&self) -> Result<u64> {
        let settled = self.settled();
        match &settled.unsure {
            Some(unsure) => Ok(unsure.count.item::<i64>()? as u64),
            None => Ok(settled.least),
        }
    }

    fn gates(&self) -> impl Iterator<Item = &Arc<Gate>> {
        self.unsure.iter().flat_map(|unsure| &unsure.gates)
    }

    /// With the results that have arrived.
    fn settled(&self) -> Self {
        let Some(unsure) = &self.unsure else { return self.clone() };
        let mut least = self.least;
        let mut gates = Vec::new();
        for gate in &unsure.gates {
            match gate.result() {
                Some(has_passed) => least += u64::from(has_passed),
                None => gates.push(gate.clone()),
            }
        }
        let unsure =
            (!gates.is_empty()).then(|| Arc::new(Unsure { gates, count: unsure.count.clone() }));
        Self { least, unsure }
    }

    fn key(&self) -> Key {
        Key { least: self.least, unsure: self.unsure.as_ref().map(Arc::as_ptr) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    least: u64,
    unsure: Option<*const Unsure>,
}

/// Does one step's work on counts, once for all the parameters that share a count.
pub(super) struct Counting {
    gate: Option<Arc<Gate>>,
    advanced: HashMap<Key, StepCount>,
    corrections: HashMap<(Key, DType), Tensor>,
}

impl Counting {
    pub fn new(gate: Option<Arc<Gate>>) -> Self {
        Self { gate, advanced: HashMap::new(), corrections: HashMap::new() }
    }

    /// The count after this step.
    pub fn advance(&mut self, before: &StepCount) -> Result<StepCount> {
        if let Some(after) = self.advanced.get(&before.key()) {
            return Ok(after.clone());
        }
        let StepCount { least, unsure } = before.settled();
        let after = match (&self.gate, unsure) {
            (None, None) => StepCount::exactly(least + 1),
            (None, Some(unsure)) => {
                let unsure =
                    Unsure { gates: unsure.gates.clone(), count: (&unsure.count + 1).eval()? };
                StepCount { least: least + 1, unsure: Some(Arc::new(unsure)) }
            }
            (Some(gate), unsure) => {
                let (mut gates, old) = match unsure {
                    Some(unsure) => (unsure.gates.clone(), unsure.count.to(gate.device())?),
                    None => (Vec::new(), Tensor::from_vec(vec![least as i64], &[], gate.device())?),
                };
                gates.push(gate.clone());
                let mut count = gate.choose(&(&old + 1), &old)?;
                Gate::clear(&mut count, &old)?;
                StepCount { least, unsure: Some(Arc::new(Unsure { gates, count })) }
            }
        };
        self.advanced.insert(before.key(), after.clone());
        Ok(after)
    }

    /// The method's bias corrections for a parameter's next step, as scalars.
    pub fn corrections(
        &mut self,
        before: &StepCount,
        method: &impl Method,
        parameter: &Tensor,
    ) -> Result<Vec<Tensor>> {
        let dtype = parameter.dtype().wide();
        let device = parameter.device();
        let StepCount { least, unsure } = before.settled();
        let next = method.corrections(least + 1);
        let Some(unsure) = unsure.filter(|_| !next.is_empty()) else {
            let scalar = Tensor::zeros(&[], dtype, device)?;
            return next.into_iter().map(|value| scalar.full_like(value)).collect();
        };
        let row = match self.corrections.entry((before.key(), dtype)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                // The device picks from the host's values, so the bits do not depend on when results arrive.
                let numbers = least + 1..=least + 1 + unsure.gates.len() as u64;
                let table = Vec::from_iter(numbers.flat_map(|number| method.corrections(number)));
                let table =
                    Tensor::from_vec(table, &[unsure.gates.len() + 1, next.len()], &Device::cpu())?;
                let index =
                    (unsure.count.to(device)? - least as i64).cast(DType::U32).reshape(&[1, 1])?;
                place.insert(table.cast(dtype).to(device)?.pick("step", &index, 0)?)
            }
        };
        let row = row.to(device)?;
        (0..next.len() as isize).map(|column| row.at(&[0, column])).collect()
    }
}
