//! Standard WGSL that naga's parser does not know by name, though the rest of naga can take it.

use super::Source;

/// Each name in a directive, and a harmless one that the parser accepts in its place.
const STAND_INS: [(&str, &str); 4] = [
    ("subgroups", "wgpu_f64"),
    ("subgroup_id", "pointer_composite_access"),
    ("subgroup_uniformity", "pointer_composite_access"),
    ("unrestricted_pointer_parameters", "pointer_composite_access"),
];

pub(super) const ELECT: &str = "subgroupElect";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Every line keeps its number.
pub(super) fn spelled_for_naga(source: Source) -> Source {
    let (directives, declarations) = source.split_directives();
    let stand_in = |token: &str| {
        let known = STAND_INS.iter().find(|(name, _)| words(token).eq([*name]));
        known.map_or(token.into(), |(name, other)| token.replace(name, other))
    };
    let mut text: String = directives
        .split_inclusive(|c: char| !c.is_alphanumeric() && c != '_')
        .map(stand_in)
        .collect();
    text += declarations;
    let pairs = words(declarations).zip(words(declarations).skip(1));
    let before_each: Vec<_> = pairs.filter(|pair| pair.1 == ELECT).map(|pair| pair.0).collect();
    if !before_each.is_empty() && !before_each.contains(&"fn") {
        text += &format!("\nfn {ELECT}() -> bool {{ return subgroupExclusiveAdd(1u) == 0u; }}\n");
    }
    source.with_text(text)
}
