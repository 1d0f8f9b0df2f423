//! `anygpu doctor`

use std::{io::IsTerminal, process::Command, time::Duration};

use anygpu::internals;

use crate::{Format, Outcome, output};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    format: Format,
    /// How many seconds to wait for a driver
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,
}

/// What the doctor asks of a child process.
#[derive(clap::Args)]
pub struct Question {
    api: usize,
    route: Option<usize>,
}

/// The exit status is 0 whatever is found: the report is the result.
pub fn run(options: &Options) -> Outcome {
    let program = std::env::current_exe()?;
    let child = || {
        let mut command = Command::new(&program);
        command.arg("probe");
        command
    };
    let report =
        internals::diagnose_in_children(&child, Duration::from_secs(options.timeout.into()));
    if options.format.json {
        return output::print_json(&report);
    }
    let is_coloured = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    output::print(if is_coloured { format!("{report:#}") } else { report.to_string() })
}

pub fn answer(question: &Question) -> Outcome {
    output::print(internals::answer_probe(question.api, question.route)?)
}
