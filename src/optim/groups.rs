//! Settings for some of the parameters.

use std::{fmt, sync::Arc};

use super::{Optimizer, methods::Method};
use crate::{Error, Result, Tensor, parameters::Named};

type Filter = dyn Fn(&str, &Tensor) -> bool + Send + Sync;

/// Some parameters with their own learning rate or weight decay, or frozen.
///
/// A parameter may be in several groups. For each setting, the last group that has it wins. A group that has
/// none of a model's tensors is an error at the step.
///
/// ```
/// # use anygpu::{optim::*, *};
/// # let device = Device::auto();
/// let mut model = vec![nn::Linear::new(2, 2, 0, &device)?, nn::Linear::new(2, 1, 1, &device)?];
/// let mut adam = AdamW::new(1e-3)
///     .group(ParameterGroup::named("*bias*").weight_decay(0.0))
///     .group(ParameterGroup::named("1").learning_rate(1e-2))
///     .group(ParameterGroup::named("0").frozen());
/// let before = model.clone();
/// adam.step(&mut model, &before)?;
/// assert_eq!(model[0].weight.to_vec::<f32>()?, before[0].weight.to_vec::<f32>()?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ParameterGroup {
    pub(super) name: String,
    has: Arc<Filter>,
    learning_rate: Option<f64>,
    weight_decay: Option<f64>,
    is_frozen: bool,
}

impl ParameterGroup {
    /// The parameter of this name, and all below it: `encoder` has `encoder.0.weight`, but not `encoder2.weight`.
    /// A `*` stands for any text, so `*bias*` has `head.bias` and `lstm.bias_ih_l0`.
    pub fn named(pattern: &str) -> Self {
        let owned = pattern.trim_end_matches('.').to_owned();
        Self::matching(pattern, move |name, _| {
            let mut ends = name.match_indices('.').map(|(end, _)| end).chain([name.len()]);
            ends.any(|end| matches_pattern(&owned, &name[..end]))
        })
    }

    /// The parameters whose name and tensor a function accepts. `name` is the group's own.
    pub fn matching(
        name: &str,
        has: impl Fn(&str, &Tensor) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            has: Arc::new(has),
            learning_rate: None,
            weight_decay: None,
            is_frozen: false,
        }
    }

    /// Their rate, while the optimiser has the one that it was made with. A schedule scales both alike.
    pub fn learning_rate(self, learning_rate: f64) -> Self {
        Self { learning_rate: Some(learning_rate), ..self }
    }

    /// In place of the optimiser's.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay: Some(weight_decay), ..self }
    }

    /// Steps leave them and their state alone. See also [`Optimizer::clip_grad_norm`] and [`Optimizer::detach_frozen`].
    pub fn frozen(self) -> Self {
        Self { is_frozen: true, ..self }
    }
}

impl fmt::Debug for ParameterGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParameterGroup")
            .field("name", &self.name)
            .field("learning_rate", &self.learning_rate)
            .field("weight_decay", &self.weight_decay)
            .field("is_frozen", &self.is_frozen)
            .finish()
    }
}

fn matches_pattern(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// Those of one parameter.
pub(super) struct Settings {
    pub learning_rate: f64,
    pub weight_decay: f64,
    pub is_frozen: bool,
}

impl<M: Method> Optimizer<M> {
    pub(super) fn settings_of(&self, name: &str, parameter: &Tensor) -> Settings {
        let mut settings = Settings {
            learning_rate: self.learning_rate,
            weight_decay: self.weight_decay,
            is_frozen: false,
        };
        for group in self.groups.iter().filter(|group| (group.has)(name, parameter)) {
            if let Some(rate) = group.learning_rate {
                settings.learning_rate = rate * (self.learning_rate / self.first_learning_rate);
            }
            settings.weight_decay = group.weight_decay.unwrap_or(settings.weight_decay);
            settings.is_frozen |= group.is_frozen;
        }
        settings
    }

    pub(super) fn check_settings(&self, parameters: &Named) -> Result<()> {
        let refuse = |reason: String| Err(Error::argument("step", reason));
        let is_valid = |value: f64| (0.0..f64::INFINITY).contains(&value);
        let Self { learning_rate, weight_decay, first_learning_rate, method, .. } = *self;
        if !(method.is_valid() && is_valid(learning_rate) && is_valid(weight_decay)) {
            return refuse(format!(
                "got a learning rate of {learning_rate}, a weight decay of {weight_decay} and {method:?}; each must be finite and at least 0, and a beta below 1"
            ));
        }
        for group in &self.groups {
            if !group.learning_rate.into_iter().chain(group.weight_decay).all(is_valid) {
                return refuse(format!(
                    "got {group:?}; its settings must be finite and at least 0"
                ));
            }
            if group.learning_rate.is_some()
                && !(is_valid(first_learning_rate) && first_learning_rate > 0.0)
            {
                return refuse(format!(
                    "the rate of the group `{}` follows the optimiser's in proportion, but that began as {first_learning_rate}; make the optimiser with its peak rate",
                    group.name
                ));
            }
            if !parameters.iter().any(|(name, x)| (group.has)(name, x)) {
                let examples = Vec::from_iter(parameters.keys().take(3));
                return refuse(format!(
                    "the group `{}` has none of the {} parameters, whose names are such as {examples:?}; see `named_tensors`",
                    group.name,
                    parameters.len()
                ));
            }
        }
        Ok(())
    }
}
