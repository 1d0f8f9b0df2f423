//! Imports point down the list of layers in `docs/architecture.md`.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The first name of each path that starts with `crate::`, outside comments and tests.
fn imports(source: &str) -> Vec<String> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if at == 0 || (c == ',' && depth == 1) {
                names.extend(words(&rest[at..]).next().map(String::from));
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn imports_point_down() {
    let page = read("docs/architecture.md");
    let list = page.split("```").nth(1).unwrap().lines().skip(1);
    let layers: Vec<_> =
        list.flat_map(|line| line.split("  ").next().unwrap().split_whitespace()).collect();
    let modules = layers.iter().map(|layer| words(layer).next().unwrap());
    let mut depths: HashMap<_, _> = modules.zip(0..).collect();

    let root = read("src/lib.rs");
    let exports = root.split("pub use crate::{").nth(1).unwrap().split(';').next().unwrap();
    let mut module = "";
    for piece in exports.split_inclusive([',', '{']) {
        if piece.contains("::") {
            module = words(piece).next().unwrap();
        }
        for name in words(piece) {
            let depth = depths[module];
            depths.entry(name).or_insert(depth);
        }
    }

    let source = Path::new(ROOT).join("src");
    for path in files(source.clone()) {
        let name = path.strip_prefix(&source).unwrap().to_str().unwrap();
        let is_outside =
            words(name).any(|part| ["bin", "lib", "tests", "mock", "catalog"].contains(&part));
        if is_outside || !name.ends_with(".rs") {
            continue;
        }
        let own = depths
            .get(words(name).next().unwrap())
            .unwrap_or_else(|| panic!("{name} is in no layer"));
        for import in imports(&read(&path)) {
            assert!(
                depths.get(&*import).is_none_or(|depth| depth >= own),
                "{name} imports {import}"
            );
        }
    }
}
