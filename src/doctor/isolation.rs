//! Talks to drivers in child processes, so that one that hangs or crashes is only a finding.

use std::{process::Command, time::Duration};

use super::{Probe, Report, RouteTest, report, test_routes};
use crate::{Api, Error, Result, platform::child};

/// Starts the answer's line, since drivers print to standard output too.
const MARK: &str = "anygpu-probe:";

/// As [`diagnose`](crate::diagnose), with a test of each route. `child` makes a command that passes one or two
/// more arguments to [`answer_probe`], and prints the result.
pub fn diagnose_in_children(child: &(dyn Fn() -> Command + Sync), timeout: Duration) -> Report {
    let list = |api: usize| {
        ask(child(), &[api], timeout).unwrap_or_else(|how| Probe::crashed(Api::ALL[api], &how))
    };
    let mut probes = std::thread::scope(|scope| {
        let listings = Api::ALL.map(|api| (api as usize, scope.spawn(move || list(api as usize))));
        listings.map(|(api, listing)| listing.join().unwrap_or_else(|_| list(api)))
    });
    // One at a time, since each test is timed.
    test_routes(&mut probes, |api, route| {
        ask(child(), &[api, route], timeout).unwrap_or_else(|how| RouteTest::crashed(&how))
    });
    report(&probes)
}

/// The child's side: lists the routes of the API at this position, or tests one.
pub fn answer_probe(api: usize, route: Option<usize>) -> Result<String> {
    let refuse = |reason| Error::argument("probe", reason);
    let api = *Api::ALL.get(api).ok_or_else(|| refuse(format!("there is no API {api}")))?;
    let answer = match route {
        Some(route) => serde_json::to_string(&RouteTest::of(api, route)),
        None => serde_json::to_string(&Probe::of(api)),
    };
    Ok(format!("\n{MARK}{}", answer.map_err(|error| refuse(error.to_string()))?))
}

fn ask<T: serde::de::DeserializeOwned>(
    mut command: Command,
    arguments: &[usize],
    timeout: Duration,
) -> Result<T, String> {
    let json = child::ask(command.args(arguments.iter().map(usize::to_string)), MARK, timeout)?;
    serde_json::from_slice(&json).map_err(|error| format!("garbled the answer ({error})"))
}
