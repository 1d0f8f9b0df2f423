//! A checkpoint in several files, as `model.safetensors.index.json` lists them.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Component, Path},
};

use serde::Deserialize;

use super::{
    Failure, Metadata, invalid,
    tensor_file::{Shard, contents, format_of, open_input},
};
use crate::Result;

/// As for a safetensors header.
const MAX_BYTES: u64 = 100_000_000;

#[derive(Deserialize)]
struct Index {
    /// The file of each tensor.
    weight_map: BTreeMap<String, String>,
    metadata: Option<BTreeMap<String, serde_json::Value>>,
}

pub(super) fn open(path: &Path, file: &mut dyn Read) -> Result<(Vec<Shard>, Metadata)> {
    let Index { weight_map, metadata } = parse(file).map_err(|failure| failure.at(path))?;
    let mut names_by_file = BTreeMap::<&str, Vec<&str>>::new();
    for (name, file) in weight_map.iter() {
        names_by_file.entry(file).or_default().push(name);
    }
    let mut shards = Vec::new();
    let mut unlisted = BTreeSet::new();
    for (file, names) in names_by_file {
        let mut shard = open_shard(path, file)?;
        let entries = &mut shard.contents.entries;
        if let Some(missing) = names.iter().find(|&&name| !entries.contains_key(name)) {
            let reason = format!(
                "it puts `{missing}` in {file}, which has no such tensor; download both again"
            );
            return Err(invalid(reason).at(path));
        }
        // A tensor that the index leaves out is kept too, as transformers does.
        entries.retain(|name, _| {
            weight_map.get(name).map_or_else(|| unlisted.insert(name.clone()), |own| own == file)
        });
        shards.push(shard);
    }
    let text =
        |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    Ok((shards, metadata.into_iter().flatten().map(|(key, value)| (key, text(value))).collect()))
}

fn parse(file: &mut dyn Read) -> Result<Index, Failure> {
    let mut bytes = Vec::new();
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(invalid(format!(
            "it is JSON of over {MAX_BYTES} bytes, so no checkpoint's index"
        )));
    }
    serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| {
        invalid(format!(
            "it is JSON, but not a checkpoint's index ({error}); name model.safetensors or model.safetensors.index.json"
        ))
    })
}

/// Links are followed, since Hugging Face's cache is made of them. Only a name can lead astray.
fn open_shard(index: &Path, name: &str) -> Result<Shard> {
    let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if name.is_empty() || name.contains('\\') || !Path::new(name).components().all(stays_inside) {
        let reason = format!(
            "the shard `{name}` is not within its folder; put the shards beside it, and name them plainly"
        );
        return Err(invalid(reason).at(index));
    }
    let path = index.with_file_name(name);
    let opened =
        open_input(&path).and_then(|(mut file, len)| contents(format_of(&mut file)?, file, len));
    let of_index = |failure: Failure| failure.explained(&format!("a shard of {}", index.display()));
    Ok(Shard { contents: opened.map_err(|failure| of_index(failure).at(&path))?, path })
}
