//! WGSL text as words and punctuation, for the changes that must come before naga's parser.

use super::source::{comment_len, string_len};

pub(super) struct Token<'a> {
    /// The space and comments before it.
    pub gap: &'a str,
    /// A word, a string, or one other character.
    pub text: &'a str,
}

pub(super) fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let mut start = rest.trim_start();
        while start.starts_with("//") || start.starts_with("/*") {
            start = start[comment_len(start.as_bytes())..].trim_start();
        }
        let word_len = start.find(|c: char| !c.is_alphanumeric() && c != '_');
        let len = match start.chars().next()? {
            '"' => string_len(start.as_bytes()),
            first => word_len.unwrap_or(start.len()).max(first.len_utf8()),
        };
        let gap = &rest[..rest.len() - start.len()];
        rest = &start[len..];
        Some(Token { gap, text: &start[..len] })
    })
}
