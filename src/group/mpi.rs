//! A link through MPI.

use std::sync::atomic::{AtomicBool, Ordering};

use mpi::{
    Threading,
    environment::{self, Universe},
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives, Root},
};

use super::link::{Link, processes_started};
use crate::{Error, Result, platform::variables};

pub(super) struct Mpi {
    /// A copy, so that our messages never meet the application's. It must be dropped before the universe.
    world: SimpleCommunicator,
    local_rank: usize,
    /// `None` if the application started MPI, and so ends it.
    _universe: Option<Universe>,
}

impl Mpi {
    /// `None` for a process that no launcher started, where MPI would start a daemon for nothing.
    pub fn join() -> Result<Option<Self>> {
        static HAS_JOINED: AtomicBool = AtomicBool::new(false);
        let has_launcher = processes_started()
            .map_or_else(|| variables::raw("PMIX_RANK").is_some(), |count| count > 1);
        if !has_launcher && !environment::is_initialized() {
            return Ok(None);
        }
        if HAS_JOINED.swap(true, Ordering::Relaxed) || environment::is_finalized() {
            let reason =
                "MPI starts only once in a process; keep the first group, and lend it".into();
            return Err(Error::Group { op: "join", reason });
        }
        let universe =
            mpi::initialize_with_threading(Threading::Funneled).map(|(universe, _)| universe);
        let world = SimpleCommunicator::world().duplicate();
        let local_rank = world.split_shared(world.rank()).rank() as usize;
        Ok(Some(Self { world, local_rank, _universe: universe }))
    }
}

impl Link for Mpi {
    fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    fn size(&self) -> usize {
        self.world.size() as usize
    }

    fn local_rank(&self) -> usize {
        self.local_rank
    }

    fn broadcast(&self, bytes: &mut [u8], root: usize) {
        self.world.process_at_rank(root as i32).broadcast_into(bytes);
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8]) {
        self.world.all_gather_into(own, all);
    }

    fn all_to_all(&self, outgoing: &[u8], incoming: &mut [u8]) {
        self.world.all_to_all_into(outgoing, incoming);
    }
}
