//! Processes that work together, on one machine or many.

mod agreement;
mod link;
mod messages;
#[cfg(feature = "mpi")]
mod mpi;

use std::{cell::Cell, fmt};

use self::{agreement::Intent, link::Link};
use crate::{
    Device, Error, Parameters, Result, Selector, Tensor, parameters::each_tensor,
    storage::HostBuffer,
};

/// The processes that `mpirun` or `srun` started. Started alone, or built without the `mpi` feature, a
/// program is a group of one.
///
/// Every rank makes the same calls in the same order, from the thread that joined. Tensors go through the
/// host, so each rank may have any device, and gets its results there. If the ranks disagree on a call,
/// a shape or a dtype, or one has failed or left, all get an error that says so.
///
/// ```
/// # use anygpu::*;
/// let group = Group::join()?;
/// let ones = Tensor::ones(&[2], DType::F32, &group.device())?;
/// assert_eq!(group.all_reduce(&ones, ReduceOp::Sum)?.to_vec::<f32>()?, [group.size() as f32; 2]);
/// # Ok::<(), Error>(())
/// ```
pub struct Group {
    link: Box<dyn Link>,
    /// A rank that has left, after which nothing is sent.
    departed: Cell<Option<usize>>,
}

/// How [`Group::all_reduce`] combines the ranks' values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReduceOp {
    /// Of bools, whether any is true.
    Sum,
    /// Of floats only.
    Mean,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

impl Group {
    /// Joins the others. Under a launcher a process does this once, and leaves when the group is dropped.
    pub fn join() -> Result<Self> {
        let link = link::connect()?;
        if let Some(started) = link::processes_started().filter(|&count| count > link.size()) {
            let cause = match cfg!(feature = "mpi") {
                true => "use the launcher of the MPI that it was built with",
                false => "build it with anygpu's `mpi` feature",
            };
            log::warn!("{started} processes were started, but this one works alone; {cause}");
        }
        Ok(Self { link, departed: Cell::new(None) })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.link.rank()
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.link.size()
    }

    /// This process's number among those on its machine.
    pub fn local_rank(&self) -> usize {
        self.link.local_rank()
    }

    /// As [`Device::auto`], but a machine's ranks take its GPUs in turn.
    pub fn device(&self) -> Device {
        self.prefer(Selector::Auto)
    }

    /// As [`Device::prefer`], but a machine's ranks take the matching GPUs in turn.
    pub fn prefer(&self, selector: Selector) -> Device {
        let device = Device::prefer(selector.for_local_rank(self.local_rank()));
        self.announce(&device);
        device
    }

    /// As [`Device::require`], but a machine's ranks take the matching GPUs in turn.
    pub fn require(&self, selector: Selector) -> Result<Device> {
        Device::require(selector.for_local_rank(self.local_rank()))
            .inspect(|device| self.announce(device))
    }

    fn announce(&self, device: &Device) {
        log::info!("{self}, number {} on its machine, uses {device}", self.local_rank());
    }

    /// Returns once every rank has called it. It does not wait for any device.
    ///
    /// ```
    /// anygpu::Group::join()?.barrier()?;
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn barrier(&self) -> Result<()> {
        self.agree("barrier", Intent::call("barrier", []), Ok(()))
    }

    /// Combines a tensor, or each of some [`Parameters`], with the other ranks'. All get the same bits.
    pub fn all_reduce<P: Parameters>(&self, tensors: &P, op: ReduceOp) -> Result<P> {
        let check = |x: &Tensor| match op {
            ReduceOp::Mean => x.check_inexact("all_reduce").map(|()| true),
            _ => Ok(true),
        };
        self.exchange("all_reduce", tensors, check, Transfer::Reduce(op))
    }

    /// The mean of the ranks' gradients, in a few large messages. Tensors that are not floats stay as they are.
    /// A gradient that is [absent](Tensor::is_absent) on every rank stays so, and otherwise counts as zeros where it is.
    ///
    /// ```
    /// # use anygpu::*;
    /// let group = Group::join()?;
    /// let layer = nn::Linear::new(3, 1, 0, &group.device())?;
    /// let own_rows = Tensor::normal(&[8, 3], group.rank() as u64, layer.weight.device())?;
    /// let (_, gradients) = value_and_grad(&layer, |layer| layer.forward(&own_rows)?.mean_all())?;
    /// assert_eq!(group.average(&gradients)?.weight.shape(), [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn average<P: Parameters>(&self, gradients: &P) -> Result<P> {
        let is_float = |x: &Tensor| Ok(x.dtype().is_inexact());
        self.exchange("average", gradients, is_float, Transfer::Reduce(ReduceOp::Mean))
    }

    /// The values that rank `root` passes. The others pass tensors of the same shapes and dtypes.
    ///
    /// ```
    /// # use anygpu::*;
    /// let group = Group::join()?;
    /// let own = Tensor::full(&[], group.rank() as u32 + 7, &group.device())?;
    /// assert_eq!(group.broadcast(&own, 0)?.item::<u32>()?, 7);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn broadcast<P: Parameters>(&self, tensors: &P, root: usize) -> Result<P> {
        let check = |_: &Tensor| match root < self.size() {
            true => Ok(true),
            false => Err(Error::argument(
                "broadcast",
                format!("there is no rank {root}; use 0 to {}", self.size() - 1),
            )),
        };
        self.exchange("broadcast", tensors, check, Transfer::Broadcast { root })
    }

    /// Every rank's tensor, stacked along a new first axis.
    ///
    /// ```
    /// # use anygpu::*;
    /// let group = Group::join()?;
    /// let own = Tensor::ones(&[3], DType::I64, &group.device())?;
    /// assert_eq!(group.all_gather(&own)?.shape(), [group.size(), 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn all_gather(&self, tensor: &Tensor) -> Result<Tensor> {
        let stage = || {
            let stacked =
                tensor.expand_dims(0)?.broadcast_to(&[&[self.size()], tensor.shape()].concat())?;
            tensor.check_untraced()?;
            tensor.device().engine().check_size(tensor.dtype(), stacked.len())?;
            Ok((tensor.to_host()?, HostBuffer::allocate(tensor.dtype(), stacked.len())?, stacked))
        };
        let intent = Intent::call("all_gather", [("", tensor)]);
        let (own, mut all, stacked) = self.agree("all_gather", intent, stage())?;
        messages::all_gather(&*self.link, own.bytes(), all.bytes_mut());
        Tensor::from_host(all, stacked.shape(), tensor.device())
    }

    /// Brings the tensors that `travels` accepts to the host, transfers them, and puts them back.
    fn exchange<P: Parameters>(
        &self,
        op: &'static str,
        tensors: &P,
        travels: impl Fn(&Tensor) -> Result<bool>,
        transfer: Transfer,
    ) -> Result<P> {
        let call = &match transfer {
            Transfer::Broadcast { root } => format!("{op} from rank {root}"),
            Transfer::Reduce(reduction) if op == "all_reduce" => format!("{op} of {reduction:?}"),
            Transfer::Reduce(_) => op.into(),
        };
        let named = each_tensor(tensors)?;
        let check = |(_, x): &(String, Tensor)| x.check_untraced().and_then(|()| travels(x));
        let intent = Intent::call(call, named.iter().map(|(name, x)| (&name[..], x)));
        let travelling: Vec<bool> = self.agree(op, intent, named.iter().map(check).collect())?;
        if self.size() == 1 {
            return tensors.map_tensors(|_, x| Ok(x.clone()));
        }

        let mut present = HostBuffer::from_vec(named.iter().map(|(_, x)| !x.is_absent()).collect());
        let of_flags = match transfer {
            Transfer::Reduce(_) => Transfer::Reduce(ReduceOp::Max),
            broadcast => broadcast,
        };
        let outcome = of_flags.run(&*self.link, vec![&mut present]);
        let present = present.into_vec::<bool>();
        let stage = |(index, (_, x)): (usize, &(String, Tensor))| {
            (travelling[index] && present[index]).then(|| x.to_host()).transpose()
        };
        let staged = outcome.and_then(|()| named.iter().enumerate().map(stage).collect());
        let mut staged: Vec<_> = self.agree(op, Intent::call(call, []), staged)?;
        let outcome = transfer.run(&*self.link, staged.iter_mut().flatten().collect());
        self.agree(op, Intent::call(call, []), outcome)?;

        let mut received = staged.into_iter().zip(travelling);
        tensors.map_tensors(|_, x| match received.next() {
            Some((Some(values), _)) => Tensor::from_host(values, x.shape(), x.device()),
            Some((None, true)) => Ok(x.absent_like()),
            _ => Ok(x.clone()),
        })
    }
}

#[derive(Clone, Copy)]
enum Transfer {
    Reduce(ReduceOp),
    Broadcast { root: usize },
}

impl Transfer {
    fn run(self, link: &dyn Link, buffers: Vec<&mut HostBuffer>) -> Result<()> {
        match self {
            Self::Reduce(op) => messages::all_reduce(link, buffers, op)?,
            Self::Broadcast { root } => messages::broadcast(link, buffers, root),
        }
        Ok(())
    }
}

impl ReduceOp {
    /// Along the first axis.
    fn apply(self, rows: &Tensor) -> Result<Tensor> {
        match self {
            Self::Sum => rows.sum(&[0]),
            Self::Mean => rows.mean(&[0]),
            Self::Min => rows.min(&[0]),
            Self::Max => rows.max(&[0]),
        }
    }
}

impl Drop for Group {
    /// A rank that is in a call then gets an error, where it would wait for ever.
    fn drop(&mut self) {
        drop(self.agree("drop", Intent::Leave, Ok(())));
    }
}

/// As in `rank 1 of 4`.
impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.size())
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group({self})")
    }
}
