//! Keeps zero values out of vector constructors.
//!
//! naga counts the zero vector in `vec3(vec2f(), 1.0)` as one component (wgpu#9940). It folds such
//! expressions as it parses, so the text must be mended first. An argument `x` that may be part of a
//! zero value becomes `select(x, x, false)`, which naga folds into plain components.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use super::{
    Source,
    source::MAX_BYTES,
    tokens::{Token, tokens},
};
use crate::Result;

/// Every line keeps its number.
pub(super) fn expand(source: Source) -> Result<Source> {
    let tokens: Vec<_> = tokens(&source.text).collect();
    let outline = Outline::new(&tokens);
    let mut arguments = outline.doubtful_arguments();
    if arguments.is_empty() {
        return Ok(source);
    }
    if outline.functions.contains("select") {
        let message = "a zero value in a vector constructor needs WGSL's own `select`; rename your function, or write the zeros out";
        return Err(source.error_at(naga::Span::UNDEFINED, message));
    }
    // Inner ones go first, so that the copy of an outer one is mended too.
    arguments.sort_by_key(|argument| argument.len());
    let mut texts: Vec<String> = tokens.iter().map(|token| token.text.into()).collect();
    let mut added = 0;
    for argument in arguments {
        let mut copy = String::new();
        for at in argument.clone() {
            copy += if tokens[at].gap.is_empty() { "" } else { " " };
            copy += &texts[at];
        }
        texts[argument.start].insert_str(0, "select(");
        texts[argument.end - 1] += &format!(", {}, false)", copy.trim_start());
        added += copy.len();
        if added > MAX_BYTES {
            let message =
                "zero values are nested in too many vector constructors; write their zeros out";
            return Err(source.error_at(naga::Span::UNDEFINED, message));
        }
    }
    let text: String = tokens.iter().zip(&texts).flat_map(|(old, new)| [old.gap, new]).collect();
    Ok(source.with_text(text))
}

/// As much of a source's structure as it takes to find its constructors.
struct Outline<'a> {
    words: Vec<&'a str>,
    /// Where each bracket or list of template arguments closes.
    closings: HashMap<usize, usize>,
    /// The first word of what each alias stands for.
    aliases: HashMap<&'a str, &'a str>,
    structs: HashSet<&'a str>,
    functions: HashSet<&'a str>,
}

fn is_vector(name: &str) -> bool {
    matches!(name.as_bytes(), [b'v', b'e', b'c', b'2'..=b'4', suffix @ ..] if suffix.len() <= 1)
}

fn is_matrix(name: &str) -> bool {
    matches!(name.as_bytes(), [b'm', b'a', b't', b'2'..=b'4', b'x', b'2'..=b'4', ..])
}

impl<'a> Outline<'a> {
    fn new(tokens: &[Token<'a>]) -> Self {
        let words: Vec<_> = tokens.iter().map(|token| token.text).collect();
        let declared = |keyword: &'static str| {
            words.windows(4).filter(move |declaration| declaration[0] == keyword)
        };
        Self {
            closings: closings(&words),
            aliases: declared("alias").map(|words| (words[1], words[3])).collect(),
            structs: declared("struct").map(|words| words[1]).collect(),
            functions: declared("fn").map(|words| words[1]).collect(),
            words,
        }
    }

    /// The type that is constructed at a word, and the words between its parentheses.
    fn constructor(&self, at: usize) -> Option<(&'a str, Range<usize>)> {
        let mut open = at + 1;
        if self.words.get(open) == Some(&"<") {
            open = self.closings.get(&open)? + 1;
        }
        if self.words.get(open) != Some(&"(") || self.functions.contains(self.words[at]) {
            return None;
        }
        let names =
            std::iter::successors(Some(self.words[at]), |name| self.aliases.get(name).copied());
        // Aliases that go round in a circle are naga's to refuse.
        let name = names.take(self.aliases.len() + 1).last()?;
        Some((name, open + 1..*self.closings.get(&open)?))
    }

    /// Whether a zero value that may hold vectors starts at a word.
    fn is_zero_value(&self, at: usize) -> bool {
        self.constructor(at).is_some_and(|(name, arguments)| {
            arguments.is_empty()
                && (is_vector(name)
                    || is_matrix(name)
                    || name == "array"
                    || self.structs.contains(name))
        })
    }

    /// The words of a range that are outside the arguments of vector constructors. Those arguments are mended
    /// themselves, and naga's `select` panics on a vector that is made of others.
    fn outer_words(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let next = |&at: &usize| match self.constructor(at) {
            Some((name, arguments)) if is_vector(name) => Some(arguments.end),
            _ => Some(at + 1),
        };
        std::iter::successors(Some(range.start), next).take_while(move |&at| at < range.end)
    }

    /// The `const`s and `let`s that are computed from zero values. Scopes are ignored, which only adds some.
    fn names_of_zeros(&self) -> HashSet<&'a str> {
        let mut dependents: HashMap<&str, Vec<&str>> = HashMap::new();
        let mut unvisited = Vec::new();
        let mut declared = None;
        for at in self.outer_words(0..self.words.len()) {
            let word = self.words[at];
            match (word, declared) {
                ("const" | "let", _) => declared = self.words.get(at + 1).copied(),
                (";", _) => declared = None,
                (_, Some(name)) if self.is_zero_value(at) => unvisited.push(name),
                (_, Some(name)) => dependents.entry(word).or_default().push(name),
                (_, None) => {}
            }
        }
        let mut names = HashSet::new();
        while let Some(name) = unvisited.pop() {
            if names.insert(name) {
                unvisited.extend(dependents.get(name).into_iter().flatten());
            }
        }
        names
    }

    /// Whether a word calls a function that may have effects. naga never folds such a call.
    fn has_effects(&self, at: usize) -> bool {
        let word = self.words[at];
        let is_special =
            ["atomic", "subgroup", "quad", "workgroup"].iter().any(|stem| word.starts_with(stem))
                && !self.aliases.contains_key(word)
                && !self.structs.contains(word);
        self.words.get(at + 1) == Some(&"(") && (is_special || self.functions.contains(word))
    }

    /// Splits a list at its own commas.
    fn split(&self, list: Range<usize>) -> Vec<Range<usize>> {
        let mut items = Vec::new();
        let mut start = list.start;
        let mut at = start;
        while at < list.end {
            if self.words[at] == "," {
                items.push(start..at);
                start = at + 1;
            }
            at = self.closings.get(&at).unwrap_or(&at) + 1;
        }
        items.push(start..list.end);
        items
    }

    /// The arguments of vector constructors that naga may fold into a zero vector.
    fn doubtful_arguments(&self) -> Vec<Range<usize>> {
        let zeros = self.names_of_zeros();
        let is_doubtful = |argument: &Range<usize>| {
            self.outer_words(argument.clone())
                .any(|at| self.is_zero_value(at) || zeros.contains(self.words[at]))
                && !argument.clone().any(|at| self.has_effects(at))
        };
        (0..self.words.len())
            .filter_map(|at| self.constructor(at))
            .filter(|(name, _)| is_vector(name))
            .flat_map(|(_, list)| self.split(list))
            .filter(is_doubtful)
            .collect()
    }
}

fn closings(words: &[&str]) -> HashMap<usize, usize> {
    let is_generic =
        |name| is_vector(name) || is_matrix(name) || ["array", "bitcast"].contains(&name);
    let mut closings = HashMap::new();
    let mut open = Vec::new();
    for (at, &word) in words.iter().enumerate() {
        let is_template = |start: &mut usize| words[*start] == "<";
        match word {
            "(" | "[" => open.push(at),
            "<" if at > 0 && is_generic(words[at - 1]) => open.push(at),
            ">" => closings.extend(open.pop_if(is_template).map(|start| (start, at))),
            ")" | "]" | ";" | "{" => {
                // Any that is still open compared a variable with a type's name.
                while open.pop_if(is_template).is_some() {}
                if matches!(word, ")" | "]") {
                    closings.extend(open.pop().map(|start| (start, at)));
                }
            }
            _ => {}
        }
    }
    closings
}
