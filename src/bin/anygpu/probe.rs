//! Talks to drivers in child processes, so that one that hangs or crashes is only a finding.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use anygpu::internals::{APIS, Probe, RouteTest};

use crate::{Outcome, output};

/// Starts the answer's line, since drivers print to standard output too.
const MARK: &str = "anygpu-probe:";

#[derive(clap::Args)]
pub struct Options {
    /// The API's position among all of them
    #[arg(value_parser = clap::value_parser!(u8).range(..APIS.len() as i64))]
    api: u8,
    /// Tests this route, in place of listing them
    route: Option<usize>,
}

/// The child's side.
pub fn run(options: &Options) -> Outcome {
    let api = APIS[usize::from(options.api)];
    let answer = match options.route {
        Some(route) => serde_json::to_string(&RouteTest::of(api, route))?,
        None => serde_json::to_string(&Probe::of(api))?,
    };
    output::print(format_args!("\n{MARK}{answer}"))
}

/// Lists the APIs side by side, and then tests one route at a time, since each test is timed.
pub fn all(timeout: Duration) -> [Probe; APIS.len()] {
    let list = move |api: usize| {
        ask(&[api], timeout).unwrap_or_else(|how| Probe::crashed(APIS[api], &how))
    };
    let listings: [_; APIS.len()] =
        std::array::from_fn(|api| (api, std::thread::spawn(move || list(api))));
    let mut probes = listings.map(|(api, listing)| listing.join().unwrap_or_else(|_| list(api)));
    anygpu::internals::test_routes(&mut probes, |api, route| {
        ask(&[api, route], timeout).unwrap_or_else(|how| RouteTest::crashed(&how))
    });
    probes
}

/// The child's answer, or how it failed to give one.
fn ask<T: serde::de::DeserializeOwned>(
    arguments: &[usize],
    timeout: Duration,
) -> Result<T, String> {
    let start = |program| {
        Command::new(program)
            .arg("probe")
            .args(arguments.iter().map(usize::to_string))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
    };
    let mut child = std::env::current_exe()
        .and_then(start)
        .map_err(|error| format!("could not be probed ({error})"))?;
    let (stdout, (sender, receiver)) = (child.stdout.take(), mpsc::channel());
    std::thread::spawn(move || {
        let mut lines = stdout
            .into_iter()
            .flat_map(|stdout| BufReader::new(stdout).split(b'\n').map_while(Result::ok));
        sender.send(lines.find_map(|line| line.strip_prefix(MARK.as_bytes()).map(<[u8]>::to_vec)))
    });
    let answer = receiver.recv_timeout(timeout);
    // A process that is stuck in the kernel may never end, so the wait for it is short.
    let mut wait = || {
        (0..100).find_map(|_| {
            child.try_wait().ok().flatten().or_else(|| {
                std::thread::sleep(Duration::from_millis(5));
                None
            })
        })
    };
    let status = if answer.is_ok() { wait() } else { None };
    if status.is_none() {
        // It may have ended by itself since.
        let _ = child.kill();
    }
    match answer {
        Ok(Some(json)) => {
            serde_json::from_slice(&json).map_err(|error| format!("garbled the answer ({error})"))
        }
        Ok(None) => Err(status.map_or("crashed".into(), |status| format!("crashed ({status})"))),
        Err(_) => Err(format!("hung for {} seconds", timeout.as_secs())),
    }
}
