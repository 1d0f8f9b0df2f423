//! WGSL text: parsing it within limits, and errors that point into it.

use std::{error::Error as _, sync::Arc};

use naga::{
    Module, Span, WithSpan,
    valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator},
};

use super::{
    aliases,
    origins::{Origins, Section},
    tokens::{Token, tokens},
};
use crate::{Error, Result, platform::threads};

pub(super) const MAX_BYTES: usize = 1 << 20;

/// Of brackets in the text, and of blocks, `else if`s and calls taken together. A browser has a small stack.
pub(super) const MAX_NESTING: usize = if cfg!(web) { 48 } else { 200 };

/// In one expression. The parser makes each a level of its tree.
const MAX_OPERATORS: usize = if cfg!(web) { 200 } else { 4000 };
const OPERATORS: &[u8] = b"+-*/%&|^<>!~.";

#[derive(Clone)]
pub(crate) struct Source {
    /// The names of its files, for messages.
    pub label: Arc<str>,
    pub text: Arc<str>,
    sections: Arc<[Section]>,
}

impl Source {
    pub fn new(label: &str, text: &str) -> Self {
        let section = Section { label: label.into(), start: 0, own_start: 0 };
        Self { label: label.into(), text: text.into(), sections: [section].into() }
    }

    /// Several as one. Directives must come first, so those of all of them do.
    pub fn joined(parts: &[Self]) -> Self {
        if let [only] = parts {
            return only.clone();
        }
        let mut text = String::new();
        let mut sections = Vec::new();
        let mut start = 0;
        let mut add = |part: &Self, before: &str, own: &str| {
            let own_start = before.matches('\n').count();
            sections.push(Section { label: part.label.clone(), start, own_start });
            let column = before.chars().rev().take_while(|&c| c != '\n').count();
            text.extend([&" ".repeat(column), own, "\n"]);
            start += own.matches('\n').count() + 1;
        };
        for part in parts {
            add(part, "", part.split_directives().0);
        }
        for part in parts {
            let (directives, declarations) = part.split_directives();
            add(part, directives, declarations);
        }
        let labels: Vec<_> = parts.iter().map(|part| &*part.label).collect();
        Self { label: labels.join(", ").into(), text: text.into(), sections: sections.into() }
    }

    /// Positions stay right if every line keeps its number.
    pub(super) fn with_text(&self, text: String) -> Self {
        Self { text: text.into(), ..self.clone() }
    }

    /// Of the last of its files, which is likely to have the entry points.
    pub(super) fn last_label(&self) -> &str {
        self.sections.last().map_or("", |section| &section.label)
    }

    fn origins(&self) -> Origins<'_> {
        Origins::new(&self.text, &self.sections)
    }

    pub(super) fn parse(&self) -> Result<Module> {
        let mut module = naga::front::wgsl::parse_str(&self.text).map_err(|error| {
            let notes = error.notes().map(|note| format!("note: {note}")).collect();
            Error::kernel(self.origins().report(error.message(), error.labels(), notes))
        })?;
        aliases::merge(&mut module);
        Ok(module)
    }

    pub(super) fn validate(&self, module: &Module) -> Result<ModuleInfo> {
        // What a route cannot do is refused later, in our own words.
        let result = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module);
        result.map_err(|error| self.invalid(&error))
    }

    pub(super) fn invalid(&self, error: &WithSpan<ValidationError>) -> Error {
        let causes = std::iter::successors(error.as_inner().source(), |&cause| cause.source());
        let labels = error.spans().map(|(span, text)| (*span, &text[..]));
        Error::kernel(self.origins().report(
            error,
            labels,
            causes.map(ToString::to_string).collect(),
        ))
    }

    /// As `FILE:LINE:COLUMN`, as far as that is known.
    pub fn position(&self, span: Span) -> String {
        self.origins().position(span).unwrap_or_else(|| self.label.to_string())
    }

    /// An error with the position and the line of `span`.
    pub fn error_at(&self, span: Span, message: impl std::fmt::Display) -> Error {
        let origins = self.origins();
        let Some((position, line)) = origins.position(span).zip(origins.line(span)) else {
            return Error::kernel(format!("{}: {message}", self.label));
        };
        let excerpt: String = line.trim().chars().take(96).collect();
        Error::kernel(format!("{position}: {message}\n    {excerpt}"))
    }

    /// Runs a compiler's recursive passes over this source on a stack that is deep enough for it.
    pub fn with_stack<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        const BASE_BYTES: usize = 8 << 20;
        const BYTES_PER_LEVEL: usize = 64 << 10;
        // Each level of a syntax tree takes an operator or a bracket.
        let levels =
            self.text.bytes().filter(|byte| OPERATORS.contains(byte) || b"([{".contains(byte));
        let bytes = BASE_BYTES + BYTES_PER_LEVEL * levels.take(MAX_OPERATORS).count();
        match threads::with_stack(bytes, work) {
            Ok(Some(result)) => result,
            Ok(None) => Err(Error::kernel(
                "the shader compiler crashed on this kernel; simplify it, and please report it",
            )),
            Err(error) => {
                Err(Error::kernel(format!("cannot start a thread to compile on: {error}")))
            }
        }
    }

    /// The directives, which must come first, and the rest.
    pub(super) fn split_directives(&self) -> (&str, &str) {
        let mut end = 0;
        let mut is_within = false;
        for Token { gap, text } in tokens(&self.text) {
            if !is_within && !["enable", "requires", "diagnostic"].contains(&text) {
                break;
            }
            is_within = text != ";";
            end += gap.len() + text.len();
        }
        self.text.split_at(end)
    }

    /// Refuses text that would send the parser too deep, before it sees any.
    pub(super) fn check_size(&self) -> Result<()> {
        let bytes = self.text.as_bytes();
        if bytes.len() > MAX_BYTES {
            let message = format!(
                "the source has {} bytes, and the limit is {MAX_BYTES}; pass data in tensors",
                bytes.len()
            );
            return Err(self.error_at(Span::UNDEFINED, message));
        }
        // Operators so far in the expression at each level of brackets, with those around it.
        let mut operators = vec![0];
        let mut at = 0;
        let mut branches = vec![0];
        while at < bytes.len() {
            let level = operators.len() - 1;
            match &bytes[at..] {
                [b'/', b'/' | b'*', ..] => at += comment_len(&bytes[at..]) - 1,
                [b'"', ..] => at += string_len(&bytes[at..]) - 1,
                [b'(' | b'[' | b'{', ..] => {
                    operators[level] = if bytes[at] == b'{' { 0 } else { operators[level] + 1 };
                    operators.push(operators[level]);
                    branches.push(0);
                }
                [b')' | b']' | b'}', ..] if level > 0 => {
                    operators.pop();
                    branches.pop();
                }
                [b';' | b',', ..] => {
                    operators[level] = level.checked_sub(1).map_or(0, |outer| operators[outer]);
                    branches[level] = 0;
                }
                [b'e', b'l', b's', b'e', ..] => branches[level] += 1,
                [byte, ..] if OPERATORS.contains(byte) => operators[level] += 1,
                _ => {}
            }
            let excess =
                if operators.len() > MAX_NESTING || branches[branches.len() - 1] > MAX_OPERATORS {
                    format!("nesting is deeper than the limit of {MAX_NESTING}; flatten it")
                } else if operators[operators.len() - 1] > MAX_OPERATORS {
                    format!(
                        "an expression has more than {MAX_OPERATORS} operators; split it with `let`"
                    )
                } else {
                    at += 1;
                    continue;
                };
            return Err(self.error_at(Span::new(at as u32, at as u32 + 1), excess));
        }
        Ok(())
    }
}

/// The length of the comment that `text` starts with. Block comments nest.
pub(super) fn comment_len(text: &[u8]) -> usize {
    if text.starts_with(b"//") {
        let breaks = ["\n", "\x0b", "\x0c", "\r", "\u{85}", "\u{2028}", "\u{2029}"];
        return (0..text.len())
            .find(|&at| breaks.iter().any(|end| text[at..].starts_with(end.as_bytes())))
            .unwrap_or(text.len());
    }
    let mut at = 2;
    let mut depth = 1;
    while depth > 0 && at < text.len() {
        (at, depth) = match text[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

/// The length of the string that `text` starts with, as `debugPrintf` takes. One with no end is all the rest.
pub(super) fn string_len(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != b'"' {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    text.len().min(at + 1)
}
