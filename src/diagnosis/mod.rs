//! Says why a GPU is not being used, and how to fix that.

mod absence;
mod compute;
mod facts;
mod finding;
pub(crate) mod packages;
mod rules;
#[cfg(test)]
mod tests;
mod variables;

pub use self::finding::*;
pub(crate) use self::{
    facts::{Facts, System},
    rules::{Case, Diagnosis, problem},
};
use crate::{
    Api, DeviceKind,
    backend::{Enumeration, Problem},
};

pub(crate) fn problems<'a>(enumerate: impl Fn(Api) -> &'a Enumeration) -> Vec<(Api, Problem)> {
    Api::ALL
        .into_iter()
        .flat_map(|api| enumerate(api).problems.iter().map(move |problem| (api, problem.clone())))
        .collect()
}

/// The likeliest reason why these APIs lack a GPU, in one line.
pub(crate) fn cause(diagnoses: &[Diagnosis], apis: &[Api]) -> Option<String> {
    let is_relevant = |diagnosis: &&Diagnosis| match diagnosis.api {
        _ if apis.len() == Api::ALL.len() => diagnosis.finding.severity == Severity::Problem,
        Some(api) => apis.contains(&api),
        None => diagnosis.hides.is_some(),
    };
    diagnoses.iter().find(is_relevant).map(one_line)
}

/// Why a better GPU than the chosen kind is out of reach, if there is one.
pub(crate) fn better_gpu(diagnoses: &[Diagnosis], chosen: DeviceKind) -> Option<String> {
    diagnoses
        .iter()
        .find(|diagnosis| diagnosis.hides.is_some_and(|hidden| hidden < chosen))
        .map(one_line)
}

fn one_line(Diagnosis { finding, .. }: &Diagnosis) -> String {
    match finding.commands.first() {
        Some(command) => format!("{}; try `{command}`", finding.summary),
        None => finding.summary.clone(),
    }
}
