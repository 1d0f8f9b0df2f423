//! Loads the tensors that a model expects, and no others.

use std::{collections::BTreeMap, io::ErrorKind, path::Path};

use super::Parameters;
use crate::{Error, Result, Tensor, TensorFile};

pub(crate) type Named = BTreeMap<String, Tensor>;

/// A name may come twice, which saving refuses.
pub(crate) fn each_tensor(parameters: &impl Parameters) -> Result<Vec<(String, Tensor)>> {
    let mut all = Vec::new();
    parameters.map_tensors(|name, x| {
        all.push((name.to_owned(), x.clone()));
        Ok(x.clone())
    })?;
    Ok(all)
}

/// A file's tensors, which have exactly the names and shapes of `expected`, on their devices and in
/// their dtypes.
pub(crate) fn matching(path: &Path, expected: &Named) -> Result<Named> {
    let mut file = TensorFile::open(path)?;
    let found = file.tensors();
    let problem = |(name, own): (&String, &Tensor)| match found.get(name) {
        None => Some(format!("`{name}` is missing")),
        Some(info) if info.shape != own.shape() => {
            Some(format!("`{name}` has shape {:?}, not {:?}", info.shape, own.shape()))
        }
        Some(info) => (info.dtype)
            .filter(|dtype| dtype.is_float() && !own.dtype().is_float())
            .map(|dtype| format!("`{name}` is {dtype}, not {}", own.dtype())),
    };
    let extra = found.keys().filter(|name| !expected.contains_key(*name));
    let problems: Vec<_> = expected
        .iter()
        .filter_map(problem)
        .chain(extra.map(|name| format!("`{name}` is extra")))
        .collect();
    if !problems.is_empty() {
        let reason = format!(
            "it does not fit the model: {}; load it into the model that saved it",
            problems.join("; ")
        );
        return Err(Error::File { path: path.into(), kind: ErrorKind::InvalidData, reason });
    }
    let load = |(name, own): (&String, &Tensor)| {
        // The device may have no arithmetic in the file's dtype.
        let values = file.load(name, &crate::Device::cpu())?.cast(own.dtype());
        Ok((name.clone(), values.to(own.device())?.eval()?))
    };
    expected.iter().map(load).collect()
}
