//! Results go to standard output, and all else to standard error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    path::Path,
    time::{Duration, Instant},
};

use anygpu::Tensor;
use indicatif::{ProgressBar, ProgressStyle};

use crate::Outcome;

/// Unlike `println!`, this does not panic when the reader has gone.
pub fn print(text: impl Display) -> Outcome {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn print_json(value: &impl serde::Serialize) -> Outcome {
    print(serde_json::to_string_pretty(value)?)
}

pub fn note(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Columns that line up, the first row being their titles.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter(|row| row.len() == rows[0].len())
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        row.iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell:0$}", width(column)))
            .collect::<Vec<_>>()
            .join("  ")
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// Saves in the format that the file's name asks for, or else as `.npy`. `-` is standard output.
pub fn save(tensor: &Tensor, name: &str, path: &Path) -> Outcome {
    match path.extension().map(std::ffi::OsStr::to_ascii_lowercase) {
        _ if path.as_os_str() == "-" && io::stdout().is_terminal() => {
            return Err(
                "`-` would write a .npy file to the terminal; redirect it, or name a file".into()
            );
        }
        _ if path.as_os_str() == "-" => return Ok(anygpu::internals::print_npy(tensor)?),
        Some(extension) if extension == "safetensors" || extension == "npz" => {
            anygpu::save(path, [(name, tensor)])?
        }
        _ => tensor.save_npy(path)?,
    }
    note(format_args!("saved {} {:?} to {}", tensor.dtype(), tensor.shape(), path.display()));
    Ok(())
}

/// A bar on a terminal, and elsewhere a line now and then. Short work shows nothing.
pub struct Progress {
    bar: ProgressBar,
    label: &'static str,
    last_line: Instant,
}

impl Progress {
    pub fn new(label: &'static str) -> Self {
        let style = ProgressStyle::with_template("{prefix} {bar:40} {percent}% {elapsed}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::new(1000).with_style(style).with_prefix(label),
            label,
            last_line: Instant::now(),
        }
    }

    pub fn show(&mut self, fraction: f64) {
        self.bar.set_position((1000.0 * fraction) as u64);
        if !io::stderr().is_terminal() && self.last_line.elapsed() > Duration::from_secs(2) {
            note(format_args!("{}: {:.0}%", self.label, 100.0 * fraction.min(1.0)));
            self.last_line = Instant::now();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
