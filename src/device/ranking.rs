//! From the routes that the APIs list to devices in order of rank. Nothing here touches a driver.

use std::{cmp::Reverse, sync::Arc};

use crate::{Api, DeviceInfo, DeviceKind, backend::Route};

/// One device, with its routes, best first.
#[derive(Clone)]
pub(crate) struct Card<'a> {
    pub routes: Vec<&'a Arc<Route>>,
    /// As [`DeviceInfo::hidden`].
    pub hidden: Option<String>,
    /// Whether it is one of the other cards over again, through a route that cannot tell which.
    pub is_duplicate: bool,
}

impl Card<'_> {
    /// OpenGL often cannot tell, so any route that can is believed.
    pub fn kind(&self) -> DeviceKind {
        self.routes
            .iter()
            .map(|route| route.info.kind)
            .find(|&kind| kind != DeviceKind::Other)
            .unwrap_or(DeviceKind::Other)
    }

    /// One route's description, with what the others add to it.
    pub fn describe(&self, route: &Route) -> DeviceInfo {
        let infos = || self.routes.iter().map(|route| &route.info);
        DeviceInfo {
            kind: self.kind(),
            routes: infos().map(|info| info.api).collect(),
            memory_bytes: infos().find_map(|info| info.memory_bytes),
            pci_address: infos().find_map(|info| info.pci_address.clone()),
            hidden: self.hidden.clone(),
            ..route.info.clone()
        }
    }

    pub fn info(&self) -> DeviceInfo {
        self.describe(self.routes[0])
    }

    /// Whether a route may lead here too: none of ours says otherwise, and one agrees.
    fn may_have(&self, route: &Route) -> bool {
        let diagnoses = || self.routes.iter().map(|own| compare(own, route));
        diagnoses().all(|diagnosis| diagnosis != Some(false))
            && diagnoses().any(|diagnosis| diagnosis == Some(true))
    }
}

pub(crate) fn distinct<'a, 'b>(cards: &'b [Card<'a>]) -> impl Iterator<Item = &'b Card<'a>> {
    cards.iter().filter(|card| !card.is_duplicate)
}

pub(crate) fn is_hidden(cards: &[Card<'_>], route: &Arc<Route>) -> bool {
    let hidden = cards.iter().filter(|card| card.hidden.is_some());
    hidden.flat_map(|card| &card.routes).any(|own| Arc::ptr_eq(own, route))
}

pub(super) fn rank<'a>(routes: impl IntoIterator<Item = &'a Arc<Route>>) -> Vec<Card<'a>> {
    let routes: Vec<_> = routes.into_iter().collect();
    let mut cards: Vec<Card<'a>> = Vec::new();
    for api in Api::ALL {
        let new: Vec<_> = routes.iter().copied().filter(|route| route.info.api == api).collect();
        let candidates: Vec<Vec<usize>> = new
            .iter()
            .map(|route| {
                (0..cards.len())
                    .filter(|&card| !cards[card].is_duplicate && cards[card].may_have(route))
                    .collect()
            })
            .collect();
        for (position, (&route, own)) in new.iter().zip(&candidates).enumerate() {
            let is_rival = |other: &&Vec<usize>| other.iter().any(|card| own.contains(card));
            match own[..] {
                [card] if candidates.iter().filter(is_rival).count() == 1 => {
                    cards[card].routes.push(route)
                }
                _ => {
                    // Routes beyond the number of such cards must lead to further ones.
                    let is_duplicate =
                        candidates[..position].iter().filter(is_rival).count() < own.len();
                    cards.push(Card { routes: vec![route], hidden: None, is_duplicate })
                }
            }
        }
    }
    for card in &mut cards {
        card.routes.sort_by_key(|route| route.info.caveat.is_some());
    }
    // The name comes last so that the order of listing decides nothing between different cards.
    cards.sort_by_cached_key(|card| {
        let info = card.info();
        let high_performance = card.routes.iter().any(|route| route.high_performance);
        (
            info.kind,
            card.is_duplicate,
            info.caveat.is_some(),
            info.api,
            Reverse(info.memory_bytes),
            !high_performance,
            info.name,
        )
    });
    cards
}

/// Whether two routes lead to the same device, by the best evidence that both have.
fn compare(a: &Route, b: &Route) -> Option<bool> {
    if a.info.kind.is_gpu() != b.info.kind.is_gpu()
        || a.info.kind == DeviceKind::Cpu
        || b.info.kind == DeviceKind::Cpu
    {
        return Some(false);
    }
    let by_uuid = a.uuid.zip(b.uuid).map(|(a, b)| a == b);
    let by_address =
        a.info.pci_address.as_ref().zip(b.info.pci_address.as_ref()).map(|(a, b)| a == b);
    // APIs spell names their own ways, so different names prove nothing.
    by_uuid.or(by_address).or((model(&a.info.name) == model(&b.info.name)).then_some(true))
}

/// A name without what drivers add to it, as in `Mesa Intel(R) UHD Graphics 620 (KBL GT2)` and
/// `NVIDIA GeForce RTX 3080/PCIe/SSE2`.
fn model(name: &str) -> Vec<String> {
    let mut depth = 0;
    let outside_brackets = name.chars().filter(|&c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && c != ')'
    });
    let name = outside_brackets.take_while(|&c| c != '/').collect::<String>().to_lowercase();
    name.split_whitespace()
        .filter(|word| !["mesa", "nvidia"].contains(word))
        .map(String::from)
        .collect()
}
