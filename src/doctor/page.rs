//! The report as text.

use std::fmt;

use unit_prefix::NumberPrefix;

use super::{DeviceReport, Report, RouteReport};
use crate::{CudaLibrary, Finding, Severity};

const COLUMNS: usize = 100;

/// The page that `anygpu doctor` prints. `{:#}` gives it a terminal's colours.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut page = Page { text: String::new(), is_coloured: f.alternate() };
        page.report(self);
        f.write_str(page.text.trim())
    }
}

/// As in `1.50 GiB`.
pub fn format_bytes(count: u64) -> String {
    match NumberPrefix::binary(count as f64) {
        NumberPrefix::Standalone(count) => format!("{count} B"),
        NumberPrefix::Prefixed(prefix, count) => format!("{count:.2} {prefix}B").replace(".00", ""),
    }
}

#[derive(Clone, Copy)]
enum Style {
    Plain = 0,
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

struct Page {
    text: String,
    is_coloured: bool,
}

impl Page {
    /// Writes a paragraph, wrapped, with its later lines indented further.
    fn write(&mut self, indent: usize, style: Style, text: &str) {
        for (number, line) in wrap(text, COLUMNS - indent - 2).iter().enumerate() {
            let margin = " ".repeat(if number == 0 { indent } else { indent + 2 });
            self.text += &if self.is_coloured {
                format!("{margin}\x1b[{}m{line}\x1b[0m\n", style as u8)
            } else {
                format!("{margin}{line}\n")
            };
        }
    }

    fn heading(&mut self, title: &str) {
        self.text.push('\n');
        self.write(0, Style::Bold, title);
    }

    fn report(&mut self, report: &Report) {
        self.heading("Devices, best first");
        for device in report.devices.iter() {
            self.device(device);
        }
        self.heading("`auto` takes");
        self.write(
            2,
            Style::Plain,
            &format!("{} through {}: {}", report.auto.name, report.auto.api, report.auto.reason),
        );
        if cfg!(target_os = "linux") {
            self.heading(if report.cards.is_empty() {
                "No GPU is on the PCI bus"
            } else {
                "GPUs on the PCI bus"
            });
        }
        for card in &report.cards {
            let (style, state) =
                if card.reached { (Style::Plain, "reached") } else { (Style::Red, "out of reach") };
            self.write(
                2,
                style,
                &format!(
                    "{} {}, kernel driver {}: {state}",
                    card.pci_address,
                    card.vendor,
                    card.kernel_driver.as_deref().unwrap_or("none")
                ),
            );
        }
        if !report.unavailable.is_empty() {
            self.heading("Unavailable");
        }
        for gap in report.unavailable.iter() {
            self.write(2, Style::Plain, &format!("{}: {}", gap.api, gap.reason));
        }
        if !report.cuda_libraries.is_empty() {
            self.heading("CUDA libraries");
        }
        for library in report.cuda_libraries.iter() {
            self.library(library);
        }
        let has_problem =
            report.findings.iter().any(|finding| finding.severity == Severity::Problem);
        self.heading(if has_problem { "Findings" } else { "No problems found" });
        for finding in report.findings.iter() {
            self.finding(finding);
        }
    }

    fn device(&mut self, device: &DeviceReport) {
        let memory = [(device.memory_bytes, "of memory"), (device.free_bytes, "free")]
            .into_iter()
            .filter_map(|(bytes, what)| Some(format!("{} {what}", format_bytes(bytes?))));
        let details: Vec<_> = [device.kind.to_string()]
            .into_iter()
            .chain(device.pci_address.clone())
            .chain(memory)
            .chain(device.hidden.iter().map(|setting| format!("hidden by {setting}")))
            .collect();
        self.write(2, Style::Bold, &format!("{}: {}", device.name, details.join(", ")));
        for route in device.routes.iter() {
            self.route(route);
        }
    }

    fn route(&mut self, RouteReport { api, driver, caveat, limits, self_test, .. }: &RouteReport) {
        self.write(4, Style::Plain, &format!("{api}: {driver}"));
        match self_test.as_ref().map(|test| (test.gflops, &test.error)) {
            Some((Some(gflops), _)) => {
                self.write(6, Style::Green, &format!("self-test passed, {gflops:.1} GFLOP/s"))
            }
            Some((_, Some(error))) => {
                self.write(6, Style::Red, &format!("self-test failed: {error}"))
            }
            _ => {}
        }
        let [buffer, binding, shared] =
            [limits.max_buffer_bytes, limits.max_binding_bytes, limits.max_workgroup_bytes.into()]
                .map(format_bytes);
        let text = format!(
            "limits: tensor {buffer}, {} bindings of {binding}, workgroups of {} with {shared}",
            limits.max_bindings, limits.max_workgroup_invocations
        );
        self.write(6, Style::Plain, &text);
        for caveat in caveat.iter() {
            self.write(6, Style::Yellow, caveat);
        }
    }

    fn library(&mut self, library: &CudaLibrary) {
        let text = match library.path.as_ref().zip(library.version.as_ref()) {
            Some((path, version)) => format!("{} {version}: {path}", library.name),
            None => format!("{}: not found in {}", library.name, library.searched.join(", ")),
        };
        self.write(2, Style::Plain, &text);
        for reason in library.rejected.iter() {
            self.write(4, Style::Yellow, &format!("rejected: {reason}"));
        }
    }

    fn finding(&mut self, finding: &Finding) {
        let (style, label) = if finding.severity == Severity::Problem {
            (Style::Red, "problem")
        } else {
            (Style::Yellow, "note")
        };
        self.write(2, style, &format!("{label}: {}", finding.summary));
        self.write(4, Style::Plain, &finding.advice);
        for command in &finding.commands {
            // A long command must still be one command when it is pasted.
            self.text += &format!("      {}\n", wrap(command, COLUMNS - 10).join(" \\\n        "));
        }
    }
}

/// Breaks between words, and within one only if it is longer than a line.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        for part in word.chars().collect::<Vec<_>>().chunks(width) {
            match lines.last_mut().filter(|line| line.chars().count() + 1 + part.len() <= width) {
                Some(line) => line.extend([' '].iter().chain(part)),
                None => lines.push(part.iter().collect()),
            }
        }
    }
    lines
}
