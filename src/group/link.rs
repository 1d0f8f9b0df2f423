//! What a group needs of MPI, and the group of one that needs none.

use crate::{Result, platform::variables};

/// Every rank passes as many bytes as the others, and fewer than 2 GiB.
pub(super) trait Link {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    fn local_rank(&self) -> usize;
    fn broadcast(&self, bytes: &mut [u8], root: usize);
    /// Fills `all` with each rank's bytes in turn.
    fn all_gather(&self, own: &[u8], all: &mut [u8]);
    /// Sends each rank its share of `outgoing`, and receives one from each.
    fn all_to_all(&self, outgoing: &[u8], incoming: &mut [u8]);
}

pub(super) fn connect() -> Result<Box<dyn Link>> {
    #[cfg(feature = "mpi")]
    if let Some(link) = super::mpi::Mpi::join()? {
        return Ok(Box::new(link));
    }
    Ok(Box::new(Alone))
}

/// What the launcher of Open MPI, MPICH or Slurm says, if one started this process.
pub(super) fn processes_started() -> Option<usize> {
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]
        .into_iter()
        .find_map(|name| variables::text(name)?.parse().ok())
}

struct Alone;

impl Link for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn local_rank(&self) -> usize {
        0
    }

    fn broadcast(&self, _: &mut [u8], _: usize) {}

    fn all_gather(&self, own: &[u8], all: &mut [u8]) {
        all.copy_from_slice(own);
    }

    fn all_to_all(&self, outgoing: &[u8], incoming: &mut [u8]) {
        incoming.copy_from_slice(outgoing);
    }
}
