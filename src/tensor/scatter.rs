//! Writing into a tensor.

use super::{
    Tensor,
    indices::{NOWHERE, Negatives},
};
use crate::{
    DType, Error, Result,
    layout::{Dims, Layout, MAX_RANK, joined},
    op::{Op, Repeats, Scatter},
};

impl Tensor {
    /// Overwrites a block, which starts at `starts` and has the shape of `values`. Those may leave
    /// out leading axes of size 1.
    ///
    /// If nothing else holds this tensor's storage, only the block moves. Otherwise the tensor is
    /// copied first, so its clones and views keep their values.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let mut cache = Tensor::zeros(&[3, 2], DType::I32, &device)?;
    /// cache.assign(&[1, 0], &Tensor::from_vec(vec![7, 8], &[2], &device)?)?;
    /// assert_eq!(cache.to_vec::<i32>()?, [0, 0, 7, 8, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn assign(&mut self, starts: &[usize], values: &Self) -> Result<()> {
        self.check_compatible("assign", values)?;
        let refuse = |reason| Err(Error::shapes("assign", self.shape(), values.shape(), reason));
        if starts.len() != self.ndim() || values.ndim() > self.ndim() {
            return refuse(format!(
                "got starts {starts:?}; give one for each of the tensor's axes, and values with no more"
            ));
        }
        let sizes = joined([&[1; MAX_RANK][values.ndim()..self.ndim()], values.shape()]);
        let mut place = Layout::contiguous(self.shape());
        for (axis, (&start, &size)) in starts.iter().zip(&sizes).enumerate() {
            if start.saturating_add(size) > self.shape()[axis] {
                return refuse(format!(
                    "from {starts:?} the block passes the end of axis {axis}; `slice` it, or start earlier"
                ));
            }
            place = place.slice(axis, start..start + size);
        }
        self.write_at(&place, &values.reshape(&sizes)?)
    }

    /// Overwrites a place among this tensor's row-major elements.
    pub(super) fn write_at(&mut self, place: &Layout, values: &Self) -> Result<()> {
        if values.is_empty() {
            self.trace_empty_write(values);
            return Ok(());
        }
        let old = self.change_untraced(values, |own, values| {
            let chain = own.apart_from(values)?.as_reals()?.chain()?;
            let device = own.device().clone();
            let place = if own.dtype().is_complex() { place.of_parts() } else { place.clone() };
            device.engine().write(chain, own.storage_mut()?, place)
        })?;
        let (Some(old), place) = (old, place.clone()) else { return Ok(()) };
        self.add_owning_rule(&[&old, values], [], move |mut g, [], totals| {
            g = g.contiguous()?;
            // A view would share the gradient, which would then be copied to be written.
            totals.add(1, || g.at_place(&place)?.copy())?;
            totals.add(0, || {
                g.write_at(&place, &Self::zeros(&place.shape, g.dtype(), g.device())?)?;
                Ok(g)
            })
        });
        Ok(())
    }

    /// As [`Self::write_at`], but adds to what is there, in this tensor's dtype.
    pub(super) fn add_at(&mut self, place: &Layout, values: &Self) -> Result<()> {
        let sums = self.at_place(place)? + values.cast(self.dtype());
        self.write_at(place, &sums)
    }

    /// What no values were taken from still has a gradient, of zero.
    fn trace_empty_write(&mut self, values: &Self) {
        if values.is_traced() {
            let old = self.stand_in();
            *self = self.detach().traced_from([&old, values]);
            self.add_owning_rule(&[&old, values], [], |g, [], totals| totals.add(0, || Ok(g)));
        }
    }

    /// Lets `change` see neither tensor traced. If one was, this then is, and the old one's stand-in is
    /// given for its rule.
    fn change_untraced(
        &mut self,
        values: &Self,
        change: impl FnOnce(&mut Self, &Self) -> Result<()>,
    ) -> Result<Option<Self>> {
        if !self.is_traced() && !values.is_traced() {
            return change(self, values).map(|()| None);
        }
        let old = self.stand_in();
        *self = self.detach();
        let outcome = change(self, &values.detach());
        *self = match outcome {
            Ok(()) => self.clone().traced_from([&old, values]),
            Err(_) => self.clone().with_identity_gradient(&old),
        };
        outcome.map(|()| Some(old))
    }

    /// The reverse of [`take_along_axis`](Self::take_along_axis). The values broadcast to the
    /// indices, and of repeated indices the last wins. It copies only where `assign` would.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let mut x = Tensor::zeros(&[2, 2], DType::I32, &device)?;
    /// let columns = Tensor::from_vec(vec![1, 0], &[2, 1], &device)?;
    /// x.put_along_axis(&columns, &Tensor::full(&[], 5, &device)?, 1)?;
    /// assert_eq!(x.to_vec::<i32>()?, [0, 5, 5, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn put_along_axis(&mut self, indices: &Self, values: &Self, axis: isize) -> Result<()> {
        const OP: &str = "put_along_axis";
        self.check_compatible(OP, values)?;
        let axis = self.axis(OP, axis)?;
        let shape = self.shape_with_indices(OP, indices, axis)?;
        if (0..self.ndim()).any(|other| other != axis && shape[other] != self.shape()[other]) {
            return Err(Error::shapes(
                OP,
                self.shape(),
                indices.shape(),
                format!("the indices may be longer only on axis {axis}"),
            ));
        }
        let values = values.stretched(OP, &shape)?;
        self.scatter_each(
            OP,
            &self.positions_along(OP, indices, axis)?,
            &values,
            axis,
            Repeats::LastWins,
        )
    }

    /// Adds each entry of `values` along an axis to the entry that a vector of indices names, as
    /// PyTorch's `index_add` and NumPy's `add.at`.
    ///
    /// Repeated indices all add, in a fixed order. The values broadcast, indices are treated as in
    /// [`take`](Self::take), and it copies only where `assign` would.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let mut counts = Tensor::zeros(&[3], DType::F32, &device)?;
    /// let indices = Tensor::from_vec(vec![0, 2, 0], &[3], &device)?;
    /// counts.index_add(&indices, &Tensor::full(&[], 1f32, &device)?, 0)?;
    /// assert_eq!(counts.to_vec::<f32>()?, [2., 0., 1.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn index_add(&mut self, indices: &Self, values: &Self, axis: isize) -> Result<()> {
        const OP: &str = "index_add";
        self.check_number(OP)?;
        self.check_compatible(OP, values)?;
        let axis = self.axis(OP, axis)?;
        let mut shape = Dims::from(self.shape());
        if indices.ndim() > 1 {
            return Err(Error::shape(
                OP,
                indices.shape(),
                "the indices must be a vector; `flatten` them",
            ));
        }
        shape[axis] = indices.len();
        let values = values.stretched(OP, &shape)?;
        self.scatter(OP, &self.positions_along(OP, indices, axis)?, &values, axis, Repeats::Add)
    }

    /// How often each of `0..len` occurs, as i64. The length is given so that nothing waits for the
    /// device. Any other value is an error, as an index is in [`take`](Self::take).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![0, 2, 0], &[3], &device)?;
    /// assert_eq!(x.bincount(4)?.to_vec::<i64>()?, [2, 0, 1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn bincount(&self, len: usize) -> Result<Self> {
        let positions = self.positions("bincount", len, Negatives::Refused)?;
        if len == 0 && !self.is_empty() {
            return Err(Error::argument(
                "bincount",
                "a length of 0 has no place for any value; give a larger one",
            ));
        }
        // Nothing here counts further.
        let mut counts = Self::zeros(&[len], DType::U32, self.device())?;
        let ones = Self::counter("bincount", &[self.len()], DType::U8, self.device())?.ones_like();
        counts.scatter("bincount", &positions, &ones, 0, Repeats::Add)?;
        Ok(counts.cast(DType::I64))
    }

    fn stretched(&self, op: &'static str, shape: &[usize]) -> Result<Self> {
        let reason = "the values must broadcast to the second shape, which the indices give";
        self.broadcast_to(shape).map_err(|_| Error::shapes(op, self.shape(), shape, reason))
    }

    /// Pending values may be all that shares this tensor's storage. Once stored, they let go of it.
    fn apart_from(&mut self, values: &Self) -> Result<Self> {
        self.eval()?;
        if self.is_shared() && values.node.is_pending_work() {
            values.eval()
        } else {
            Ok(values.clone())
        }
    }

    /// Where each value has a position of its own along the axis.
    pub(super) fn scatter_each(
        &mut self,
        op: &'static str,
        positions: &Self,
        values: &Self,
        axis: usize,
        repeats: Repeats,
    ) -> Result<()> {
        if values.is_empty() {
            self.trace_empty_write(values);
            return Ok(());
        }
        let whole = Layout::contiguous(self.shape());
        let starts = Self::counter(op, self.shape(), self.dtype(), self.device())?.part(axis, 0..1);
        let flat = positions
            .equal(NOWHERE)
            .select(positions, positions * whole.strides[axis] as u32 + starts);
        let flat = flat.broadcast_to(values.shape())?;
        self.change_reshaped(&[self.len()], &values.flatten()?, |own, values| {
            own.scatter(op, &flat, values, 0, repeats)
        })
    }

    /// Lets `change` write some values to this tensor, in place, while it has another shape.
    pub(super) fn change_reshaped(
        &mut self,
        shape: &[usize],
        values: &Self,
        change: impl FnOnce(&mut Self, &Self) -> Result<()>,
    ) -> Result<()> {
        let values = self.apart_from(values)?;
        let own = self.layout.shape.clone();
        self.storage_mut()?;
        *self = self.reshape(shape)?;
        let outcome = change(self, &values);
        *self = self.reshape(&own)?;
        outcome
    }

    /// The u32 positions, in row-major order, go with the entries of the values' axis.
    pub(super) fn scatter(
        &mut self,
        op: &'static str,
        positions: &Self,
        values: &Self,
        axis: usize,
        repeats: Repeats,
    ) -> Result<()> {
        if values.is_empty() {
            self.trace_empty_write(values);
            return Ok(());
        }
        let positions = &positions.flatten()?.contiguous()?;
        let old = self.change_untraced(values, |own, values| {
            own.scatter_untraced(op, positions, values, axis, repeats)
        })?;
        let Some(old) = old else { return Ok(()) };
        self.add_owning_rule(&[&old, values], [positions], move |mut g, [positions], totals| {
            let new = g.pick(op, &positions.along(axis, g.ndim()), axis)?;
            if repeats == Repeats::Add {
                totals.add(1, || Ok(new))?;
                return totals.add(0, || Ok(g));
            }
            totals.add(1, || {
                // Of each entry, the number of the value that it was given last. Only those are read.
                let numbers = Self::counter(op, positions.shape(), DType::U32, g.device())?;
                let size = g.shape()[axis];
                let unwritten = g.device().engine().allocate(DType::U32, size)?;
                let mut writers = Self::from_storage(unwritten, &[size], g.device());
                writers.scatter(op, positions, &numbers, 0, repeats)?;
                let has_won = writers.pick(op, positions, 0)?.equal(numbers);
                Ok(has_won.along(axis, g.ndim()).select(&new, 0))
            })?;
            totals.add(0, || {
                g.scatter(op, positions, &new.zeros_like(), axis, repeats)?;
                Ok(g)
            })
        });
        Ok(())
    }

    /// The positions are a dense vector.
    fn scatter_untraced(
        &mut self,
        op: &'static str,
        positions: &Self,
        values: &Self,
        axis: usize,
        repeats: Repeats,
    ) -> Result<()> {
        if self.dtype().is_complex() {
            let values = values.as_reals()?;
            let mut parts = self.as_reals()?;
            // This tensor lets go of its storage, so that the parts are written in place.
            *self = self.zeros_like();
            let outcome = parts.scatter_untraced(op, positions, &values, axis, repeats);
            *self = parts.paired();
            return outcome;
        }
        let device = self.device().clone();
        let repeats = if positions.len() == 1 && repeats == Repeats::LastWins {
            Repeats::Absent
        } else {
            repeats
        };
        let shape = self.layout.shape.clone();
        let values = &self.apart_from(values)?;
        let done = values.try_with_chain(|chain| {
            let indices = positions.stored()?;
            let scatter = Scatter { values: chain, axis, indices, size: shape[axis], repeats };
            let what = format_args!("{op} {:?} into {shape:?}", values.shape());
            device.engine().try_update(Op::Scatter(&scatter), self.storage_mut()?, what)
        })?;
        if done.is_some() {
            return Ok(());
        }
        self.scatter_by_sorting(op, positions, values, axis, repeats)
    }

    /// Sorting brings equal positions together, in their order. The last of each run then speaks for
    /// it, so the time does not depend on how many are equal.
    fn scatter_by_sorting(
        &mut self,
        op: &'static str,
        positions: &Self,
        values: &Self,
        axis: usize,
        repeats: Repeats,
    ) -> Result<()> {
        let (count, rank) = (positions.len(), self.ndim());
        let order = positions.ascending_order(op, count)?;
        let sorted = positions.pick(op, &order, 0)?;
        let next = sorted.part(0, 1..count).pad_axis(0, (0, 1), NOWHERE)?;
        let targets = sorted.equal(next).select(NOWHERE, &sorted);
        let mut values = values.pick(op, &order.along(axis, rank), axis)?;
        if repeats == Repeats::Add {
            let sums = values.widened().scan(op, axis, Some(&sorted))?;
            let old = self.pick(op, &sorted.along(axis, rank), axis)?;
            values = (old.widened() + sums).cast(self.dtype());
        }
        self.scatter(op, &targets, &values, axis, Repeats::Absent)
    }
}
