//! Makes an alias the same type as what it names.
//!
//! naga gives each alias a type of its own. Mostly it lets the two mix, and its back ends then write
//! SPIR-V and Metal that are ill typed. But its parser refuses to mix arrays of the two.

use std::collections::HashMap;

use naga::{Module, TypeInner};

use super::{
    Source,
    source::{MAX_BYTES, MAX_NESTING},
    tokens::{Token, tokens},
    types,
};

pub(super) fn merge(module: &mut Module) {
    types::amend(module, |ty| {
        if !matches!(ty.inner, TypeInner::Struct { .. }) {
            ty.name = None;
        }
    });
}

/// The source with each alias replaced by what it stands for, on the same line. `None` if that changes
/// nothing, or has no end.
pub(super) fn spelled_out(source: &Source) -> Option<Source> {
    let tokens: Vec<_> = tokens(&source.text).collect();
    let definitions = definitions(&tokens);
    let mut text = String::new();
    spell(&tokens, &definitions, 0, &mut text)?;
    (!definitions.is_empty()).then(|| source.with_text(text))
}

type Definitions<'a> = HashMap<&'a str, &'a [Token<'a>]>;

/// Of the aliases that mean the same in every scope, since none of their words is declared twice.
fn definitions<'a>(tokens: &'a [Token<'a>]) -> Definitions<'a> {
    let mut declarations: HashMap<&str, usize> = HashMap::new();
    for [before, name, after] in tokens.array_windows() {
        let follows_keyword = ["alias", "const", "let", "override", "var"].contains(&before.text);
        let ends_var = before.text == ">" && ["=", ";"].contains(&after.text);
        *declarations.entry(name.text).or_default() +=
            usize::from(follows_keyword || ends_var || after.text == ":");
    }
    let statements = tokens.split(|token| [";", "}"].contains(&token.text));
    let aliases = statements.filter_map(|statement| match statement {
        [keyword, name, _, ty @ ..] if keyword.text == "alias" => Some((name, ty)),
        _ => None,
    });
    let is_unique =
        |token: &Token<'_>| declarations.get(token.text).is_none_or(|&count| count <= 1);
    aliases
        .filter(|(name, ty)| is_unique(name) && ty.iter().all(is_unique))
        .map(|(name, ty)| (name.text, ty))
        .collect()
}

fn spell(
    tokens: &[Token<'_>],
    definitions: &Definitions<'_>,
    depth: usize,
    text: &mut String,
) -> Option<()> {
    let mut before = "";
    for token in tokens {
        *text += if depth == 0 || token.gap.is_empty() { token.gap } else { " " };
        match definitions.get(token.text).filter(|_| before != "alias" && before != ".") {
            Some(_) if depth > MAX_NESTING || text.len() > 2 * MAX_BYTES => return None,
            Some(ty) => spell(ty, definitions, depth + 1, text)?,
            None => *text += token.text,
        }
        before = token.text;
    }
    Some(())
}
