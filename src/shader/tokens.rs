//! WGSL text as words and punctuation, for the changes that must come before naga's parser.

use super::source::comment_len;

pub(super) struct Token<'a> {
    /// The space and comments before it.
    pub gap: &'a str,
    /// A word, or one other character.
    pub text: &'a str,
}

pub(super) fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let mut start = rest.trim_start();
        while start.starts_with("//") || start.starts_with("/*") {
            start = start[comment_len(start.as_bytes())..].trim_start();
        }
        let word_len = start.find(|c: char| !c.is_alphanumeric() && c != '_');
        let len = word_len.unwrap_or(start.len()).max(start.chars().next()?.len_utf8());
        let gap = &rest[..rest.len() - start.len()];
        rest = &start[len..];
        Some(Token { gap, text: &start[..len] })
    })
}
