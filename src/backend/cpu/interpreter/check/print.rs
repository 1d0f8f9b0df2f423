//! What `debugPrintf` prints. It goes to standard error, since a program's output may be data.

use std::io::{self, Write};

use half::f16;
use sprintf::{
    NumericParam, Printf,
    parser::{FormatElement, parse_format_string},
};

use crate::shader::scalar::Kind;

/// Of one launch.
const MAX_LINES: u64 = 1000;
/// Of a number, and of its fraction.
const MAX_WIDTH: i32 = 100;

#[derive(Default)]
pub(super) struct Printer {
    lines: u64,
}

impl Printer {
    /// Each argument is a type and its bits.
    pub fn print(&mut self, format: &str, arguments: impl Iterator<Item = (Kind, u64)>) {
        self.lines += 1;
        if self.lines <= MAX_LINES {
            let line =
                formatted(format, arguments).unwrap_or_else(|error| format!("{format}: {error}"));
            write_line(line.trim_end_matches('\n'));
        }
    }
}

impl Drop for Printer {
    fn drop(&mut self) {
        if let more @ 1.. = self.lines.saturating_sub(MAX_LINES) {
            write_line(&format!(
                "anygpu: {more} more lines of `debugPrintf` are left out, past a launch's limit of {MAX_LINES}; print in fewer invocations"
            ));
        }
    }
}

fn write_line(line: &str) {
    // A closed stream is no fault of the kernel's.
    let _ = writeln!(io::stderr(), "{line}");
}

fn formatted(
    format: &str,
    arguments: impl Iterator<Item = (Kind, u64)>,
) -> sprintf::Result<String> {
    let number = |(kind, bits): (Kind, u64)| -> Box<dyn Printf> {
        match kind {
            Kind::F16 => Box::new(f16::from_bits(bits as u16).to_f64()),
            Kind::F32 => Box::new(f32::from_bits(bits as u32)),
            Kind::F64 => Box::new(f64::from_bits(bits)),
            Kind::I32 => Box::new(bits as i32),
            Kind::I64 => Box::new(bits as i64),
            Kind::Bool | Kind::U32 | Kind::U64 => Box::new(bits),
        }
    };
    let numbers: Vec<_> = arguments.map(number).collect();
    let mut elements = parse_format_string(format)?;
    for element in &mut elements {
        if let FormatElement::Format(field) = element {
            for size in [&mut field.width, &mut field.precision] {
                if let NumericParam::Literal(digits) = size {
                    *digits = MAX_WIDTH.min(*digits);
                }
            }
        }
    }
    sprintf::vsprintfp(&elements, &numbers.iter().map(|number| &**number).collect::<Vec<_>>())
}
