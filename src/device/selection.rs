//! Picks the device for a request, and records why.

use std::{fmt, sync::Arc};

use super::{
    ranking::{Card, distinct, rank},
    visibility,
};
use crate::{
    Api, DeviceInfo, DeviceKind, Error, Result, Selector,
    backend::{Enumeration, Route},
    platform::variables,
};

/// How a [`Device`](crate::Device) came to be chosen.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Selection {
    /// What was asked for, after `ANYGPU_DEVICE` has replaced `auto`.
    pub requested: Selector,
    /// Why this device.
    pub reason: String,
    /// Present if the request could not be met.
    pub fallback: Option<Fallback>,
    /// Why each better route would not open.
    pub skipped: Vec<String>,
}

/// A request that nothing matched.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fallback {
    /// The likeliest cause, in one line.
    pub cause: String,
    /// The devices that there are, best first.
    pub found: Vec<DeviceInfo>,
}

impl Fallback {
    fn names(&self) -> Vec<String> {
        self.found.iter().map(DeviceInfo::to_string).collect()
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

/// The machine, as selection sees it. `T` is an opened route.
pub(crate) trait Machine<'a, T> {
    fn enumerate(&self, api: Api) -> &'a Enumeration;
    fn open(&self, route: &Route) -> Result<T>;
    /// Why some GPU is out of reach through these APIs, if one is.
    fn diagnose(&self, apis: &[Api]) -> Option<String>;

    /// Why there is no GPU at all, where the platform itself says.
    fn why_no_gpu(&self) -> Option<String> {
        None
    }

    fn visible_devices(&self) -> Option<String> {
        variables::raw(visibility::VARIABLE).map(|value| value.to_string_lossy().into_owned())
    }

    fn cards(&self, apis: &[Api]) -> Vec<Card<'a>> {
        let mut cards = rank(apis.iter().flat_map(|&api| &self.enumerate(api).routes));
        if let Some(value) = self.visible_devices().filter(|_| apis.contains(&Api::Cuda)) {
            visibility::hide(&mut cards, &value, self.enumerate(Api::Cuda));
        }
        cards
    }
}

pub(crate) struct Choice<'a, T> {
    pub opened: T,
    pub route: &'a Arc<Route>,
    pub info: DeviceInfo,
    pub selection: Selection,
}

/// What `ANYGPU_DEVICE` names, or `auto`.
pub(super) fn from_variable() -> Result<Selector> {
    match variables::text("ANYGPU_DEVICE").unwrap_or_default().trim() {
        "" => Ok(Selector::Auto),
        text => text.parse(),
    }
}

/// The best device, or what `ANYGPU_DEVICE` prefers.
pub(crate) fn auto<'a, T>(machine: &impl Machine<'a, T>) -> Choice<'a, T> {
    let selector = from_variable().unwrap_or_else(|error| {
        log::warn!(target: "anygpu::device", "ignoring ANYGPU_DEVICE: {error}");
        Selector::Auto
    });
    let mut choice = prefer(machine, &selector);
    if selector != Selector::Auto {
        choice.selection.reason += " (ANYGPU_DEVICE)";
    }
    choice
}

pub(super) fn require<'a, T>(
    machine: &impl Machine<'a, T>,
    selector: &Selector,
) -> Result<Choice<'a, T>> {
    let mut skipped = Vec::new();
    best_match(machine, selector, &mut skipped).ok_or_else(|| {
        let miss = explain(machine, selector, &skipped);
        Error::NoDevice { requested: selector.clone(), found: miss.names(), cause: miss.cause }
    })
}

pub(super) fn prefer<'a, T>(machine: &impl Machine<'a, T>, selector: &Selector) -> Choice<'a, T> {
    let mut skipped = Vec::new();
    if let Some(choice) = best_match(machine, selector, &mut skipped) {
        return choice;
    }
    let miss = explain(machine, selector, &skipped);
    let mut choice = best_match(machine, &Selector::Auto, &mut skipped)
        .expect("the CPU is always there, and always opens");
    log::warn!(
        target: "anygpu::device",
        "asked for `{selector}`, but {}. Found: {}. Using {}",
        miss.cause, miss.names().join(", "), choice.info
    );
    choice.selection.reason = format!("fallback from `{selector}`: {}", miss.cause);
    choice.selection.requested = selector.clone();
    choice.selection.fallback = Some(miss);
    choice
}

/// The share of a machine's process of this rank, or `None` if there are no GPUs to choose among.
///
/// Ranks move in step, so only the best kind of GPU is dealt out. Half of a discrete one beats an
/// integrated one.
pub(super) fn for_local_rank<'a, T>(
    machine: &impl Machine<'a, T>,
    selector: Selector,
    local_rank: usize,
) -> Option<Selector> {
    let cards = matches(machine, &selector).0;
    let best = cards.first().map(Card::kind).filter(|kind| kind.is_gpu())?;
    let gpus = cards.iter().take_while(|card| card.kind() == best && !card.is_duplicate).count();
    (gpus > 1 && !matches!(selector, Selector::Nth(..))).then(|| selector.nth(local_rank % gpus))
}

/// The cards that match, and what hides any others that would.
fn matches<'a, T>(
    machine: &impl Machine<'a, T>,
    selector: &Selector,
) -> (Vec<Card<'a>>, Option<String>) {
    let mut cards = machine.cards(selector.apis());
    cards.retain(|card| card.routes.iter().any(|route| selector.accepts(card.kind(), &route.info)));
    let hidden: Vec<_> = cards
        .extract_if(.., |card| card.hidden.is_some() && selector.passes_over_hidden())
        .collect();
    let names: Vec<_> = distinct(&hidden).map(|card| card.info().name).collect();
    let setting = hidden.into_iter().find_map(|card| card.hidden);
    (cards, setting.map(|setting| format!("{setting} hides {}", names.join(", "))))
}

fn best_match<'a, T>(
    machine: &impl Machine<'a, T>,
    selector: &Selector,
    skipped: &mut Vec<String>,
) -> Option<Choice<'a, T>> {
    let (cards, hiding) = matches(machine, selector);
    let count = distinct(&cards).count();
    // A duplicate serves only when the routes before it do not open.
    let wanted = match *selector {
        Selector::Nth(_, index) => std::slice::from_ref(distinct(&cards).nth(index)?),
        _ => &cards,
    };
    for (card, &route) in
        wanted.iter().flat_map(|card| card.routes.iter().map(move |route| (card, route)))
    {
        let opened = match machine.open(route).map_err(|error| error.to_string()) {
            Ok(opened) => opened,
            Err(why) if skipped.contains(&why) => continue,
            Err(why) => {
                log::warn!(target: "anygpu::device", "skipping a route: {why}");
                skipped.push(why);
                continue;
            }
        };
        let info = card.describe(route);
        let reason: String = match selector {
            Selector::Auto if info.kind == DeviceKind::Cpu => match machine.why_no_gpu() {
                Some(cause) => format!("no usable GPU was found: {cause}"),
                None => "no usable GPU was found".into(),
            },
            Selector::Auto => format!("the highest ranked of {count} devices"),
            _ if wanted.len() == 1 => format!("asked for `{selector}`"),
            _ => format!("the highest ranked of {count} matches for `{selector}`"),
        };
        let selection = Selection {
            requested: selector.clone(),
            reason: hiding.map_or(reason.clone(), |hiding| format!("{reason} ({hiding})")),
            fallback: None,
            skipped: skipped.clone(),
        };
        return Some(Choice { opened, route, info, selection });
    }
    None
}

fn explain<'a, T>(
    machine: &impl Machine<'a, T>,
    selector: &Selector,
    skipped: &[String],
) -> Fallback {
    let found = distinct(&machine.cards(&Api::ALL)).map(Card::info).collect();
    let (apis, (cards, hiding)) = (selector.apis(), matches(machine, selector));
    let count = distinct(&cards).count();
    let problems = || {
        apis.iter().flat_map(|&api| {
            machine
                .enumerate(api)
                .problems
                .iter()
                .map(move |problem| format!("{api}: {}", problem.message))
        })
    };
    let absence = match selector {
        Selector::Name(part) => format!("no device has `{part}` in its name"),
        Selector::Discrete => "no discrete GPU was found".into(),
        Selector::Integrated => "no integrated GPU was found".into(),
        _ if apis.len() == Api::ALL.len() => "no GPU was found".into(),
        _ => problems().next().unwrap_or_else(|| "this platform does not have that API".into()),
    };
    let cause = match (skipped.first(), selector) {
        (Some(failure), _) => failure.clone(),
        (None, Selector::Nth(inner, _)) if count > 0 => {
            format!("the index counts from 0, and the last for `{inner}` is {}", count - 1)
        }
        _ => hiding
            .or_else(|| machine.why_no_gpu().filter(|_| apis.len() == Api::ALL.len()))
            .or_else(|| machine.diagnose(apis))
            .map_or(absence.clone(), |diagnosis| format!("{absence} ({diagnosis})")),
    };
    Fallback { cause, found }
}
