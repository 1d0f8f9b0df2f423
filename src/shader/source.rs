//! WGSL text: parsing it within limits, and errors that point into it.

use std::sync::Arc;

use naga::{
    Module, Span,
    valid::{Capabilities, ModuleInfo, ValidationFlags, Validator},
};

use super::{
    aliases,
    tokens::{Token, tokens},
};
use crate::{Error, Result, platform::threads};

pub(super) const MAX_BYTES: usize = 1 << 20;

/// Of brackets in the text, and of blocks, `else if`s and calls taken together.
pub(super) const MAX_NESTING: usize = 200;

/// In one expression. The parser makes each a level of its tree.
const MAX_OPERATORS: usize = 4000;
const OPERATORS: &[u8] = b"+-*/%&|^<>!~.";

#[derive(Clone)]
pub(crate) struct Source {
    /// A file's name, for messages.
    pub label: Arc<str>,
    pub text: Arc<str>,
}

impl Source {
    pub(super) fn parse(&self) -> Result<Module> {
        let mut module = naga::front::wgsl::parse_str(&self.text).map_err(|error| {
            Error::kernel(error.emit_to_string_with_path(&self.text, &self.label).trim_end())
        })?;
        aliases::merge(&mut module);
        Ok(module)
    }

    pub(super) fn validate(&self, module: &Module) -> Result<ModuleInfo> {
        // What a route cannot do is refused later, in our own words.
        let result = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module);
        result.map_err(|error| {
            Error::kernel(error.emit_to_string_with_path(&self.text, &self.label).trim_end())
        })
    }

    /// An error with the position and the line of `span`.
    pub fn error_at(&self, span: Span, message: impl std::fmt::Display) -> Error {
        if !span.is_defined() || span.to_range().is_none_or(|range| self.text.get(range).is_none())
        {
            return Error::kernel(format!("{}: {message}", self.label));
        }
        let at = span.location(&self.text);
        let line = self.text.lines().nth(at.line_number as usize - 1).unwrap_or_default();
        let excerpt: String = line.trim().chars().take(96).collect();
        Error::kernel(format!(
            "{}:{}:{}: {message}\n    {excerpt}",
            self.label, at.line_number, at.line_position
        ))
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
