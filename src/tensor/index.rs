//! Reading and writing by NumPy's subscripts.

use super::{
    Region, Subscript, Tensor,
    subscript::{OP, Pick, Positions, Selection},
};
use crate::{DType, Error, Result, op::Repeats};

impl Tensor {
    /// NumPy's `x[..]`, in all its forms. Integer tensors are treated as in [`take`](Self::take), and **a mask waits
    /// for the device**.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::arange(0..6, DType::I32, &device)?.reshape(&[2, 3])?;
    /// let columns = Tensor::from_vec(vec![2, 0], &[2], &device)?;
    /// assert_eq!(x.index(&[Subscript::REVERSED, (&columns).into()])?.to_vec::<i32>()?, [5, 3, 2, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn index(&self, subscripts: &[Subscript]) -> Result<Self> {
        self.index_region(&Region::whole(self.shape())?, subscripts)
    }

    /// NumPy's `x[..] = values`. Of repeated indices the last wins, and it copies only where [`assign`](Self::assign) would.
    ///
    /// An index out of range is an error of this call, and changes nothing. So **tensors among the subscripts wait for
    /// the device**, apart from a mask that is given one value, and indices from the host that are within `0..size`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let mut x = Tensor::arange(0..4, DType::I32, &device)?;
    /// x.assign_index(&[(&x.greater(1)).into()], &Tensor::full(&[], -1, &device)?)?;
    /// assert_eq!(x.to_vec::<i32>()?, [0, 1, -1, -1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn assign_index(&mut self, subscripts: &[Subscript], values: &Self) -> Result<()> {
        self.assign_region(&Region::whole(self.shape())?, subscripts, values)
    }

    /// As [`index`](Self::index), within a [`Region`]. With no subscripts it gives all of that.
    pub fn index_region(&self, region: &Region, subscripts: &[Subscript]) -> Result<Self> {
        region.check_within(OP, self)?;
        if subscripts.is_empty() {
            return self.read_region(region);
        }
        let selection = region.select(subscripts)?;
        let positions = selection.positions(self.device())?;
        let shape = selection.shape(&positions)?;
        match &positions[..] {
            [] => self.read_region(&selection.rest),
            _ if shape.contains(&0) => {
                Ok(Self::zeros(&shape, self.dtype(), self.device())?.flat_in(&[self]))
            }
            [Positions { tensor, axis }] => {
                let source = self.read_region(&selection.with_axis(*axis))?;
                let along = tensor.flatten()?.along(selection.place, source.ndim());
                source.pick(OP, &along, selection.place)?.reshape(&shape)
            }
            _ => {
                let flat = selection.flat_positions(&positions, &shape, self)?;
                self.flatten()?.pick(OP, &flat, 0)?.reshape(&shape)
            }
        }
    }

    /// As [`assign_index`](Self::assign_index), within a [`Region`]. With no subscripts it writes all of that.
    pub fn assign_region(
        &mut self,
        region: &Region,
        subscripts: &[Subscript],
        values: &Self,
    ) -> Result<()> {
        region.check_within("assign", self)?;
        self.check_compatible("assign", values)?;
        if region.repeats() {
            let reason = "a broadcast view is read-only; write to a `copy` of it";
            return Err(Error::shape("assign", region.shape(), reason));
        }
        let selection = region.select(subscripts)?;
        match &selection.picks[..] {
            [] => self.write_region(&selection.rest, &values.fitted_to(selection.rest.shape())?),
            [mask] if mask.tensor.dtype() == DType::Bool && values.len() == 1 => {
                self.fill_masked(&selection.rest, mask, values)
            }
            _ => self.write_picked(&selection, values),
        }
    }

    fn fill_masked(&mut self, rest: &Region, mask: &Pick<'_>, value: &Self) -> Result<()> {
        let region = rest.part(0, mask.axes.iter().copied().chain(rest.axes()));
        let ones = vec![1; rest.shape().len()];
        let mask = mask.tensor.reshape(&[mask.tensor.shape(), &ones].concat())?;
        let filled = mask.try_select(value.reshape(&[])?, self.read_region(&region)?)?;
        self.write_region(&region, &filled)
    }

    fn write_picked(&mut self, selection: &Selection<'_>, values: &Self) -> Result<()> {
        let positions = selection.positions(self.device())?;
        let shape = selection.shape(&positions)?;
        let values = values.fitted_to(&shape)?;
        for Positions { tensor, .. } in &positions {
            // A retry would make a new check, so there is no async form to name.
            self.device().engine().verify(&tensor.checks())?;
        }
        // Masks alone name no element twice.
        let are_masks = selection.picks.iter().all(|pick| pick.tensor.dtype() == DType::Bool);
        let repeats = if are_masks { Repeats::Absent } else { Repeats::LastWins };
        if values.is_empty() {
            return self.scatter(OP, &values, &values, 0, repeats);
        }
        if let [Positions { tensor, axis }] = &positions[..]
            && let region = selection.with_axis(*axis)
            && region.is_whole()
        {
            let mut rows = region.shape().to_vec();
            rows[selection.place] = tensor.len();
            let values = values.reshape(&rows)?;
            return self.change_reshaped(region.shape(), &values, |own, values| {
                own.scatter(OP, tensor, values, selection.place, repeats)
            });
        }
        let flat = selection.flat_positions(&positions, &shape, self)?;
        self.change_reshaped(&[self.len()], &values.flatten()?, |own, values| {
            own.scatter(OP, &flat, values, 0, repeats)
        })
    }

    /// Broadcasts values for a write, which may also drop leading axes of size 1.
    fn fitted_to(&self, shape: &[usize]) -> Result<Self> {
        let reason = "the values must broadcast to the second shape, which is written";
        let extra = self.ndim().saturating_sub(shape.len());
        let fitted = self.reshape(&self.shape()[extra..]).and_then(|x| x.broadcast_to(shape));
        fitted.map_err(|_| Error::shapes("assign", self.shape(), shape, reason))
    }
}
