//! Running sums and products, and differences.

use super::Tensor;
use crate::{
    DType, Result,
    layout::{Dims, Layout},
    op::{Op, Scan},
};

impl Tensor {
    /// The running sum along an axis. It has the dtype and the small error of [`sum`](Self::sum).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3], &[3], &device)?;
    /// assert_eq!(x.cumsum(0)?.to_vec::<i64>()?, [1, 3, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        let terms = self.detach().as_terms();
        let sums = terms.widened().scan("cumsum", self.axis("cumsum", axis)?, None)?;
        let backwards =
            move |g: &Self, []: &[Self; 0]| g.flip(&[axis])?.cumsum(axis)?.flip(&[axis]);
        Ok(sums.cast(terms.dtype()).with_gradient(self, [], backwards))
    }

    /// The running product along an axis. It has the dtype of [`prod`](Self::prod), and is a tree too.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![2, 3, 4], &[3], &device)?.cumprod(0)?.to_vec::<i64>()?, [2, 6, 24]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cumprod(&self, axis: isize) -> Result<Self> {
        let axis = self.axis("cumprod", axis)?;
        let factors = self.as_terms();
        Ok(factors.widened().running_product(axis)?.cast(factors.dtype()))
    }

    /// The running product of the pairs gives every other result. Nothing is divided, so zeros have
    /// the right gradient.
    fn running_product(&self, axis: usize) -> Result<Self> {
        let size = self.shape()[axis];
        if size == 1 || self.is_empty() {
            return Ok(self.clone());
        }
        let (pairs, signed) = (size.div_ceil(2), axis as isize);
        let whole = if size % 2 == 1 { self.pad_axis(axis, (0, 1), 1)? } else { self.eval()? };
        let firsts = whole.step_by(signed, 2)?;
        let seconds = whole.part(axis, 1..2 * pairs).step_by(signed, 2)?;
        let through = (&firsts * seconds).running_product(axis)?;
        let before = through.part(axis, 0..pairs - 1).pad_axis(axis, (1, 0), 1)?;
        let both = Self::stack(&[before * firsts, through], signed + 1)?;
        Ok(both.flatten_axes(signed, signed + 1)?.part(axis, 0..size))
    }

    /// Each entry of an axis less the one before it, taken `order` times over. Bools give whether they differ.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1, 4, 9, 16], &[4], &device)?.diff(2, 0)?.to_vec::<i32>()?, [2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn diff(&self, order: usize, axis: isize) -> Result<Self> {
        let axis = self.axis("diff", axis)?;
        let size = self.shape()[axis];
        if order >= size || self.is_empty() {
            return Ok(self.part(axis, order.min(size)..size));
        }
        (0..order).try_fold(self.clone(), |x, done| {
            let x = x.eval()?;
            let (later, earlier) = (x.part(axis, 1..size - done), x.part(axis, 0..size - done - 1));
            Ok(if x.dtype() == DType::Bool { later ^ earlier } else { later - earlier })
        })
    }

    /// Of a wide dtype. `keys` is a sorted u32 vector along the axis, where each change starts a new sum.
    ///
    /// A long axis is scanned in chunks, and then their totals are, so no workgroup waits for another.
    pub(super) fn scan(&self, op: &'static str, axis: usize, keys: Option<&Self>) -> Result<Self> {
        let (len, last) = (self.shape()[axis], self.ndim() - 1);
        if len == 1 || self.is_empty() {
            return Ok(self.clone());
        }
        if self.dtype().is_complex() {
            return Ok(self.as_reals()?.scan(op, axis, keys)?.paired());
        }
        let chunk = len.min(self.device().engine().backend.longest_scan(self.len() / len));
        let Some(within) = self.scan_chunks(op, axis, keys, chunk)? else {
            // With every stride 1, a chunk always fits.
            let dense = self.moved(axis, last).copy()?;
            let keys = keys.map(Self::copy).transpose()?;
            return Ok(dense.scan(op, last, keys.as_ref())?.moved(last, axis));
        };
        let chunks = len.div_ceil(chunk);
        if chunks == 1 {
            return Ok(within.without_axes(&[axis]));
        }
        let totals = within.part(axis, 0..chunks - 1).part(axis + 1, chunk - 1..chunk);
        let last_keys =
            keys.map(|keys| keys.part(0, chunk - 1..len - 1).step_by(0, chunk)).transpose()?;
        let carried = totals.scan(op, axis, last_keys.as_ref())?.pad_axis(axis, (1, 0), 0)?;
        let mut sums = &within + carried;
        if let (Some(keys), Some(last_keys)) = (keys, last_keys) {
            let shape = [&[chunks, chunk], &vec![1; last - axis][..]].concat();
            let keys = keys.pad_axis(0, (0, chunks * chunk - len), 0)?.reshape(&shape)?;
            sums = keys
                .equal(last_keys.pad_axis(0, (1, 0), 0)?.along(0, shape.len()))
                .select(sums, within);
        }
        Ok(sums.flatten_axes(axis as isize, axis as isize + 1)?.part(axis, 0..len))
    }

    /// The sums within each chunk, with the axis split in two. A short last chunk ends in any values.
    /// `None` if the axis's stride is too much for the device.
    fn scan_chunks(
        &self,
        op: &'static str,
        axis: usize,
        keys: Option<&Self>,
        chunk: usize,
    ) -> Result<Option<Self>> {
        let len = self.shape()[axis];
        let engine = self.device().engine();
        let mut shape = Dims::from(self.shape());
        shape[axis] = chunk;
        shape.insert(axis, len.div_ceil(chunk));
        let mut output = engine.allocate(self.dtype(), shape.iter().product())?;
        let whole = len / chunk * chunk;
        for part in [0..whole, whole..len].into_iter().filter(|part| !part.is_empty()) {
            let chunks = part.start / chunk..part.end.div_ceil(chunk);
            let place = Layout::contiguous(&shape)
                .slice(axis, chunks)
                .slice(axis + 1, 0..part.len().min(chunk));
            let view = |x: &Self| x.part(axis, part.clone()).reshape(&place.shape);
            let keys = keys.map(|keys| {
                view(&keys.along(axis, self.ndim()).broadcast_to(self.shape())?)?.stored()
            });
            let keys = keys.transpose()?;
            let done = view(self)?.try_with_chain(|chain| {
                let scan = Scan { chain, axis: axis + 1, keys, place: place.clone() };
                let what = format_args!("{op}{} {:?}", scan.chain.as_operand(), self.shape());
                engine.try_update(Op::Scan(&scan), &mut output, what)
            })?;
            if done.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(Self::from_storage(output, &shape, self.device())))
    }
}
