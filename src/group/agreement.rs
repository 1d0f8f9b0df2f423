//! Before values travel, the ranks tell each other what they mean to do. MPI would hang or corrupt
//! memory if that differed.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::{Group, link::Link};
use crate::{Error, Result, Tensor};

#[derive(Hash, Serialize, Deserialize)]
pub(super) enum Intent {
    /// With a description of each tensor.
    Call {
        name: String,
        tensors: Vec<String>,
    },
    Fail {
        message: String,
    },
    Leave,
}

impl Intent {
    pub fn call<'a>(name: &str, tensors: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Self {
        let describe = |(name, x): (&str, &Tensor)| match name {
            "" => format!("{} {:?}", x.dtype(), x.shape()),
            _ => format!("`{name}` as {} {:?}", x.dtype(), x.shape()),
        };
        Self::Call { name: name.into(), tensors: tensors.into_iter().map(describe).collect() }
    }

    /// Every rank's, in order. Only a hash travels, unless they differ.
    fn share(self, link: &dyn Link) -> serde_json::Result<Vec<Self>> {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let mut text = serde_json::to_vec(&self)?;
        let own = [hasher.finish(), text.len() as u64];
        let mut all = vec![[0u64; 2]; link.size()];
        link.all_gather(bytemuck::bytes_of(&own), bytemuck::cast_slice_mut(&mut all));
        if all.iter().all(|other| *other == own) {
            return Ok(vec![self]);
        }
        text.resize(all.iter().fold(0, |longest, [_, len]| longest.max(*len)) as usize, b' ');
        let mut texts = vec![0; text.len() * link.size()];
        link.all_gather(&text, &mut texts);
        texts.chunks(text.len()).map(serde_json::from_slice).collect()
    }
}

impl Group {
    /// Gives back what this rank has prepared, if every rank has prepared the same call.
    pub(super) fn agree<T>(
        &self,
        op: &'static str,
        intent: Intent,
        prepared: Result<T>,
    ) -> Result<T> {
        let error = |reason| Error::Group { op, reason };
        let has_left =
            |rank| error(format!("rank {rank} has left the group; see its output for the cause"));
        if let Some(rank) = self.departed.get() {
            return Err(has_left(rank));
        }
        let own = prepared
            .as_ref()
            .err()
            .map_or(intent, |error| Intent::Fail { message: error.to_string() });
        let all = own.share(&*self.link).map_err(|cause| {
            error(format!("a rank's message cannot be read ({cause}); run one program on all"))
        })?;
        self.departed.set(all.iter().position(|intent| matches!(intent, Intent::Leave)));
        let prepared = prepared?;
        match self.departed.get() {
            Some(rank) => Err(has_left(rank)),
            None => failure(&all)
                .or_else(|| difference(&all))
                .map_or(Ok(prepared), |why| Err(error(why))),
        }
    }
}

fn failure(all: &[Intent]) -> Option<String> {
    all.iter().enumerate().find_map(|(rank, intent)| match intent {
        Intent::Fail { message } => Some(format!("rank {rank} failed: {message}")),
        _ => None,
    })
}

/// The first way in which some rank's call differs from rank 0's.
fn difference(all: &[Intent]) -> Option<String> {
    let mut calls = all.iter().enumerate().filter_map(|(rank, intent)| match intent {
        Intent::Call { name, tensors } => Some((rank, name, tensors)),
        _ => None,
    });
    let (_, first_name, first) = calls.next()?;
    calls.find_map(|(rank, name, tensors)| {
        if name != first_name {
            return Some(format!("rank 0 calls {first_name} and rank {rank} calls {name}; make the same calls in the same order"));
        }
        let at = (0..first.len().max(tensors.len())).find(|&at| first.get(at) != tensors.get(at))?;
        let [ours, theirs] = [first, tensors].map(|all| all.get(at).map_or("no more tensors", String::as_str));
        Some(format!("rank 0 has {ours} and rank {rank} has {theirs}; give every rank the same shapes and dtypes"))
    })
}
