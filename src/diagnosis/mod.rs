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
    facts::System,
    rules::{Case, Verdict, problem},
};
use crate::{
    Api, DeviceKind,
    backend::{Problem, Survey},
};

pub(crate) fn problems<'a>(survey: impl Fn(Api) -> &'a Survey) -> Vec<(Api, Problem)> {
    Api::ALL
        .into_iter()
        .flat_map(|api| survey(api).problems.iter().map(move |problem| (api, problem.clone())))
        .collect()
}

/// The likeliest reason why these APIs lack a GPU, in one line.
pub(crate) fn cause(verdicts: &[Verdict], apis: &[Api]) -> Option<String> {
    let is_relevant = |verdict: &&Verdict| match verdict.api {
        _ if apis.len() == Api::ALL.len() => verdict.finding.severity == Severity::Problem,
        Some(api) => apis.contains(&api),
        None => verdict.hides.is_some(),
    };
    verdicts.iter().find(is_relevant).map(one_line)
}

/// Why a better GPU than the chosen kind is out of reach, if there is one.
pub(crate) fn better_gpu(verdicts: &[Verdict], chosen: DeviceKind) -> Option<String> {
    verdicts
        .iter()
        .find(|verdict| verdict.hides.is_some_and(|hidden| hidden < chosen))
        .map(one_line)
}

fn one_line(Verdict { finding, .. }: &Verdict) -> String {
    match finding.commands.first() {
        Some(command) => format!("{}; try `{command}`", finding.summary),
        None => finding.summary.clone(),
    }
}
