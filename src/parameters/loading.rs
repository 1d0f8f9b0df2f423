//! Loads the tensors that a model expects from a file.

use std::fmt;

use super::Named;
use crate::{DType, Device, Result, Tensor, TensorFile, TensorInfo};

/// The most entries of one list in a message, and the most characters of a name there.
const MAX_LISTED: usize = 3;
const MAX_NAME: usize = 100;

/// The options of [`Parameters::load_parameters_with`](super::Parameters::load_parameters_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LoadOptions {
    /// Empty, or ending in a dot.
    prefix: String,
    is_partial: bool,
}

impl LoadOptions {
    /// Loads the model's `NAME` from the file's `PREFIX.NAME`, and passes over the rest of the file.
    pub fn prefix(self, prefix: &str) -> Self {
        let prefix = prefix.trim_end_matches('.');
        Self {
            prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}.") },
            ..self
        }
    }

    /// Loads the tensors whose names and shapes fit, and keeps the model's others. It is still an error if none fits.
    pub fn partial(self) -> Self {
        Self { is_partial: true, ..self }
    }

    fn name_in_file(&self, name: &str) -> String {
        match name {
            "" => self.prefix.trim_end_matches('.').into(),
            _ => format!("{}{name}", self.prefix),
        }
    }
}

/// What was loaded, and what was not. It prints as one line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadReport {
    /// The model's tensors that were replaced.
    pub loaded: Vec<String>,
    /// The model's tensors that the file lacks.
    pub missing: Vec<String>,
    /// The model's tensors that the file has in another shape, or as floats where they are not.
    pub mismatched: Vec<String>,
    /// The file's tensors that the model has no place for.
    pub unused: Vec<String>,
}

impl fmt::Display for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "loaded {} tensors", self.loaded.len())?;
        for (kind, names) in
            [("missing", &self.missing), ("mismatched", &self.mismatched), ("unused", &self.unused)]
        {
            if !names.is_empty() {
                write!(f, "; {kind}: {}", first_few(names, kind, quoted))?;
            }
        }
        Ok(())
    }
}

/// A file's tensors by the names of `expected`, on their devices and in their dtypes.
pub(crate) fn load_matching(
    file: &mut TensorFile,
    expected: &Named,
    options: &LoadOptions,
) -> Result<(Named, LoadReport)> {
    let mut report = LoadReport::default();
    let mut unused = file.tensors().clone();
    for (name, own) in expected {
        let list = match unused.remove(&options.name_in_file(name)) {
            None => &mut report.missing,
            Some(info) if mismatch(&info, own).is_some() => &mut report.mismatched,
            Some(_) => &mut report.loaded,
        };
        list.push(name.clone());
    }
    report.unused = unused.into_keys().collect();

    let extra = Vec::from_iter(
        report.unused.iter().filter(|name| name.starts_with(&options.prefix)).cloned(),
    );
    let is_exact = report.loaded.len() == expected.len() && extra.is_empty();
    if !is_exact && (!options.is_partial || report.loaded.is_empty()) {
        let describe_mismatch = |name: &str| {
            let info = &file.tensors()[&options.name_in_file(name)];
            format!("{} {}", quoted(name), mismatch(info, &expected[name]).unwrap_or_default())
        };
        let mut problems = vec![
            first_few(&report.mismatched, "mismatched", describe_mismatch),
            first_few(&report.missing, "missing", |name| {
                format!("{} is missing", quoted(&options.name_in_file(name)))
            }),
            first_few(&extra, "extra", |name| format!("{} is extra", quoted(name))),
        ];
        problems.retain(|list| !list.is_empty());
        return Err(file.refusal(format!(
            "it does not fit the model: {}; load it into the model that saved it, or a part of it with `load_parameters_with`",
            problems.join("; ")
        )));
    }

    let mut loaded = Named::new();
    for name in &report.loaded {
        let own = &expected[name];
        // The device may have no arithmetic in the file's dtype.
        let stored = file.load(&options.name_in_file(name), &Device::cpu())?;
        let converted = stored.cast(own.dtype()).eval()?;
        if let Some(value) = first_lost(&stored, &converted)? {
            return Err(file.refusal(format!(
                "{} has the value {value}, which {} cannot hold; load it into a model of {}",
                quoted(name),
                own.dtype(),
                stored.dtype()
            )));
        }
        loaded.insert(name.clone(), converted.to(own.device())?);
    }
    Ok((loaded, report))
}

fn mismatch(info: &TensorInfo, own: &Tensor) -> Option<String> {
    if info.shape != own.shape() {
        return Some(format!("has shape {:?}, not {:?}", info.shape, own.shape()));
    }
    let is_too_general = |dtype: &DType| {
        (dtype.is_inexact() && !own.dtype().is_inexact())
            || (dtype.is_complex() && !own.dtype().is_complex())
    };
    let dtype = info.dtype.filter(is_too_general)?;
    Some(format!("is {dtype}, not {}", own.dtype()))
}

/// A value that has overflowed in a conversion. Rounding does not count.
fn first_lost(stored: &Tensor, converted: &Tensor) -> Result<Option<f64>> {
    if stored.dtype() == converted.dtype() {
        return Ok(None);
    }
    let is_lost = match converted.dtype().is_inexact() {
        true => stored.isfinite() & converted.isinf(),
        false => {
            let has_other_bits = stored.cast(DType::I64).not_equal(converted.cast(DType::I64));
            has_other_bits | (stored.less(0) ^ converted.less(0))
        }
    };
    if !is_lost.any_all()?.item::<bool>()? {
        return Ok(None);
    }
    stored.flatten()?.take(&is_lost.argmax_all()?, 0)?.cast(DType::F64).item().map(Some)
}

fn quoted(name: &str) -> String {
    match name.char_indices().nth(MAX_NAME) {
        Some((end, _)) => format!("`{}..`", &name[..end]),
        None => format!("`{name}`"),
    }
}

fn first_few(names: &[String], kind: &str, describe: impl Fn(&str) -> String) -> String {
    let listed =
        Vec::from_iter(names.iter().take(MAX_LISTED).map(|name| describe(name))).join(", ");
    match names.len().saturating_sub(MAX_LISTED) {
        0 => listed,
        more => format!("{listed}, and {more} more ({} {kind} in all)", names.len()),
    }
}
