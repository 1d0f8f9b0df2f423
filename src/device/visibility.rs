//! `CUDA_VISIBLE_DEVICES` says which of NVIDIA's cards are this program's, through whichever API.

use super::ranking::Card;
use crate::{Api, Vendor, backend::Enumeration};

pub(super) const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

/// Marks the cards that a value of the variable leaves out, and puts them last. A card that cannot be
/// shown to be among those named is hidden.
pub(super) fn hide(cards: &mut [Card<'_>], value: &str, cuda: &Enumeration) {
    let is_nvidia = |card: &&mut Card<'_>| {
        let info = card.info();
        info.api == Api::Cuda
            || (info.kind.is_gpu()
                && Vendor::Nvidia.is_named_in(&format!("{} {}", info.name, info.driver)))
    };
    let mut nvidia: Vec<_> = cards.iter_mut().filter(is_nvidia).collect();
    nvidia.sort_by_key(|card| {
        card.info().pci_address.map_or((true, String::new()), |address| (false, address))
    });
    let without_route: Vec<_> =
        cuda.problems.iter().filter_map(|problem| problem.pci_address.as_ref()).collect();
    // CUDA's own answer is the best, since only it knows its numbering.
    let named = if cuda.routes.is_empty() && without_route.is_empty() {
        named(&nvidia, value)
    } else {
        Vec::new()
    };
    for (position, card) in nvidia.into_iter().enumerate() {
        let info = card.info();
        let is_visible = named.contains(&position)
            || info.routes.contains(&Api::Cuda)
            || info.pci_address.is_some_and(|address| without_route.contains(&&address));
        card.hidden = (!is_visible).then(|| format!("{VARIABLE}={value:?}"));
    }
    cards.sort_by_key(|card| card.hidden.is_some());
}

/// The positions that a list of numbers and of starts of UUIDs gives. It ends at its first bad entry.
fn named(cards: &[&mut Card<'_>], value: &str) -> Vec<usize> {
    let position = |entry: &str| match entry.strip_prefix("GPU-") {
        None => entry.parse().ok().filter(|&number| number < cards.len()),
        Some(start) => cards.iter().position(|card| {
            let start = start.replace('-', "").to_lowercase();
            let mut uuids = card.routes.iter().filter_map(|route| route.uuid);
            uuids.any(|uuid| format!("{:032x}", u128::from_be_bytes(uuid)).starts_with(&start))
        }),
    };
    value.split(',').map_while(|entry| position(entry.trim())).collect()
}
