//! Finds two invocations that reach one scalar, at least one of them to write it, with no barrier between.
//!
//! Workgroups run one after the other. So it is enough to keep each scalar's last write, and two of its reads.

use naga::Barrier;
use rustc_hash::FxHashMap;

use super::Access;
use crate::backend::cpu::interpreter::{
    mask::{CHUNK, MAX_CHUNKS, Mask},
    subgroups,
};

/// Scalars are tracked so many at a time, and only where a kernel has been.
const PAGE: usize = 16;

/// One invocation's read or write.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    pub workgroup: u64,
    /// How many barriers had been passed.
    time: u64,
    pub site: u32,
    pub lane: u16,
}

impl Visit {
    fn subgroup(&self) -> usize {
        usize::from(self.lane) / subgroups::SIZE
    }

    fn shares_subgroup(&self, other: &Self) -> bool {
        self.workgroup == other.workgroup && self.subgroup() == other.subgroup()
    }
}

pub(super) struct Race {
    pub earlier: Visit,
    pub was_write: bool,
}

#[derive(Clone, Copy, Default)]
struct History {
    write: Option<Visit>,
    /// Of different subgroups if there are such, and else of different invocations.
    reads: [Option<Visit>; 2],
}

#[derive(PartialEq, Eq, Hash)]
struct PageKey {
    memory: usize,
    /// Of its scalars.
    bytes: u32,
    number: usize,
}

#[derive(Default)]
pub(super) struct Races {
    pages: FxHashMap<PageKey, Box<[History; PAGE]>>,
    clock: u64,
    /// The time of the last barrier for each kind of memory, and for each subgroup.
    storage_barrier: u64,
    workgroup_barrier: u64,
    subgroup_barriers: [u64; MAX_CHUNKS * CHUNK / subgroups::SIZE],
}

impl Races {
    pub fn start_workgroup(&mut self) {
        // It has workgroup memory of its own.
        self.clock += 1;
        self.workgroup_barrier = self.clock;
    }

    pub fn barrier(&mut self, barrier: Barrier, active: &Mask) {
        self.clock += 1;
        if barrier.contains(Barrier::STORAGE) {
            self.storage_barrier = self.clock;
        }
        if barrier.contains(Barrier::WORK_GROUP) {
            self.workgroup_barrier = self.clock;
        }
        if barrier.contains(Barrier::SUB_GROUP) {
            active
                .lanes()
                .for_each(|lane| self.subgroup_barriers[lane / subgroups::SIZE] = self.clock);
        }
    }

    pub fn visit(&self, workgroup: u64, lane: usize, site: usize) -> Visit {
        Visit { workgroup, time: self.clock, site: site as u32, lane: lane as u16 }
    }

    pub fn access(&mut self, access: &Access, offset: u32, visit: Visit) -> Result<(), Race> {
        let subgroup_barrier = self.subgroup_barriers[visit.subgroup()];
        // Whether a barrier has put it before all that is still to come.
        let is_settled = |earlier: &Visit| match access.is_workgroup_memory {
            true => earlier.time < self.workgroup_barrier,
            false => earlier.workgroup == visit.workgroup && earlier.time < self.storage_barrier,
        };
        let is_own =
            |earlier: &Visit| (earlier.workgroup, earlier.lane) == (visit.workgroup, visit.lane);
        let conflicts = |earlier: &Visit| {
            let is_ordered_in_subgroup =
                earlier.shares_subgroup(&visit) && earlier.time < subgroup_barrier;
            !(is_settled(earlier) || is_own(earlier) || is_ordered_in_subgroup)
        };
        for place in &access.places {
            let scalar = (offset as usize + place.fixed as usize) / place.bytes as usize;
            let key = PageKey { memory: place.memory, bytes: place.bytes, number: scalar / PAGE };
            let history = &mut self.pages.entry(key).or_default()[scalar % PAGE];
            if let Some(earlier) = history.write.filter(conflicts) {
                return Err(Race { earlier, was_write: true });
            }
            if access.is_write {
                if let Some(earlier) = history.reads.into_iter().flatten().find(conflicts) {
                    return Err(Race { earlier, was_write: false });
                }
                history.write = Some(visit);
                continue;
            }
            match history.reads.map(|read| read.filter(conflicts)) {
                [None, _] => history.reads[0] = Some(visit),
                // Any write will be in a race with one of these.
                [Some(first), Some(second)] if !first.shares_subgroup(&second) => {}
                _ => history.reads[1] = Some(visit),
            }
        }
        Ok(())
    }
}
