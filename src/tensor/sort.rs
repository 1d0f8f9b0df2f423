//! Order. NaN is the greatest value, and the two zeros are equal. Complex numbers go by their real
//! parts, and then by their imaginary ones.
//!
//! What is sorted is *ranks*: i64 values of which the high word orders as an element does, and the low
//! word is its position. No two are equal, so any sort of them is stable.

use super::Tensor;
use crate::{
    DType, Error, Result,
    op::{Op, Primitive, Repeats, Sort},
};

/// Where [`Tensor::searchsorted`] puts a value among those that equal it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Ascending,
    Descending,
}

impl Tensor {
    /// The values in ascending order along an axis, with NaN last.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![3, 1, 2], &[3], &device)?;
    /// assert_eq!(x.sorted(0)?.to_vec::<i32>()?, [1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn sorted(&self, axis: isize) -> Result<Self> {
        let x = self.eval()?;
        let axis = self.axis("sorted", axis)?;
        if x.shape()[axis] == 1 {
            return Ok(x);
        }
        x.pick(
            "sorted",
            &x.order_along("sorted", axis, x.shape()[axis], Direction::Ascending)?,
            axis,
        )
    }

    /// The i64 indices that sort an axis. Equal values keep their order, and NaN is last.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![3, 1, 3], &[3], &device)?;
    /// assert_eq!(x.argsort(0)?.to_vec::<i64>()?, [1, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn argsort(&self, axis: isize) -> Result<Self> {
        let axis = self.axis("argsort", axis)?;
        Ok(self
            .order_along("argsort", axis, self.shape()[axis], Direction::Ascending)?
            .cast(DType::I64))
    }

    /// The `k` greatest values along an axis, greatest first, and their i64 indices. NaN is the
    /// greatest, and among equals the lower index comes first.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![3, 2, 3, 1], &[4], &device)?;
    /// let (values, indices) = x.top_k(2, 0)?;
    /// assert_eq!((values.to_vec::<i32>()?, indices.to_vec::<i64>()?), (vec![3, 3], vec![0, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn top_k(&self, k: usize, axis: isize) -> Result<(Self, Self)> {
        let x = self.eval()?;
        let axis = self.axis("top_k", axis)?;
        if k > x.shape()[axis] {
            let reason = format!(
                "k is {k}, but axis {axis} has {} entries; ask for no more",
                x.shape()[axis]
            );
            return Err(Error::shape("top_k", x.shape(), reason));
        }
        let order = x.order_along("top_k", axis, k, Direction::Descending)?;
        Ok((x.pick("top_k", &order, axis)?, order.cast(DType::I64)))
    }

    /// For each value, the i64 index at which it would go into this sorted vector.
    ///
    /// As in PyTorch, this may also be sorted rows, and the values then have the same leading axes.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let edges = Tensor::from_vec(vec![10, 20, 30], &[3], &device)?;
    /// assert_eq!(edges.searchsorted(&Tensor::from_vec(vec![5, 20, 99], &[3], &device)?, Side::Right)?.to_vec::<i64>()?, [0, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn searchsorted(&self, values: &Self, side: Side) -> Result<Self> {
        const OP: &str = "searchsorted";
        self.check_compatible(OP, values)?;
        let last = self.axis(OP, -1)?;
        let rows = if last == 0 { values.flatten()? } else { values.clone() };
        if rows.ndim() != self.ndim() || rows.shape()[..last] != self.shape()[..last] {
            let reason = "only their last axes may differ, unless the first is a vector";
            return Err(Error::shapes(OP, self.shape(), values.shape(), reason));
        }
        self.search(OP, &rows, side)?.cast(DType::I64).reshape(values.shape())
    }

    /// A binary search of each row for all its values at once, to u32 positions.
    pub(super) fn search(&self, op: &'static str, values: &Self, side: Side) -> Result<Self> {
        let sorted = self.detach().eval()?;
        let values = values.detach().eval()?;
        let last = self.ndim() - 1;
        let goes_after = |pivots: &Self| match side {
            Side::Left => precedes(pivots, &values),
            Side::Right => !precedes(&values, pivots),
        };
        let size = Self::counter(op, &self.shape()[last..], DType::U8, self.device())?.len();
        let mut low = values.cast(DType::U32).zeros_like();
        let mut choices = size + 1;
        while choices > 1 {
            let step = choices / 2;
            let pivots = match choices > size {
                true => sorted.part(last, step - 1..step),
                false => sorted.part(last, step - 1..size).pick(op, &low, last)?,
            };
            (low, choices) = (goes_after(&pivots).select(&low + step as u32, low), choices - step);
        }
        Ok(low)
    }

    /// The u32 positions of the least `keep` values of each row.
    pub(super) fn ascending_order(&self, op: &'static str, keep: usize) -> Result<Self> {
        self.order(op, keep, Direction::Ascending)
    }

    fn order_along(
        &self,
        op: &'static str,
        axis: usize,
        keep: usize,
        direction: Direction,
    ) -> Result<Self> {
        let last = self.ndim() - 1;
        Ok(self.detach().moved(axis, last).order(op, keep, direction)?.moved(last, axis))
    }

    fn order(&self, op: &'static str, keep: usize, direction: Direction) -> Result<Self> {
        let (last, device) = (self.ndim() - 1, self.device());
        let columns = self.shape()[last];
        if self.is_empty() || keep == 0 || columns == 1 {
            return Self::zeros(&[&self.shape()[..last], &[keep]].concat(), DType::U32, device);
        }
        if self.dtype().is_complex() {
            let x = self.eval()?;
            let by_imaginary = x.imag().order(op, columns, direction)?;
            let real = x.real().pick(op, &by_imaginary, last)?;
            return by_imaginary.pick(op, &real.order(op, keep, direction)?, last);
        }
        if self.dtype().size() == 8 {
            // A rank has no room for such a value, so its low word is sorted by, and then its high one.
            let keys = self.as_ordered_integers()?;
            let by_low = keys.cast(DType::U32).order(op, columns, direction)?;
            let high = (keys >> 32).cast(DType::I32).pick(op, &by_low, last)?;
            return by_low.pick(op, &high.order(op, keep, direction)?, last);
        }
        let positions = Self::counter(op, &[columns], DType::U8, device)?;
        let values = self.widened();
        let ranks = match direction {
            Direction::Descending => values.reversed().ranks(op, positions)?,
            // Ranks put NaN first.
            Direction::Ascending if values.dtype().is_float() => {
                !values.reversed().ranks(op, !positions.broadcast_to(self.shape())?)?
            }
            Direction::Ascending => values.ranks(op, positions)?,
        };
        Ok(ranks.sort_rows(op, keep)?.cast(DType::U32))
    }

    /// Of a wide dtype of 32 bits.
    pub(super) fn ranks(&self, op: &'static str, positions: Self) -> Result<Self> {
        Self::record(op, Primitive::Rank, &[&positions, self], DType::I64)
    }

    /// Wide values in the opposite order. Negation would leave the least integer as it is.
    pub(super) fn reversed(&self) -> Self {
        if self.dtype().is_float() { -self } else { !self }
    }

    /// i64 values that order as these do. It takes no arithmetic in f64, which a device may lack.
    fn as_ordered_integers(&self) -> Result<Self> {
        match self.dtype() {
            DType::I64 => return self.eval(),
            DType::U64 => return (self.cast(DType::I64) ^ i64::MIN).eval(),
            _ => {}
        }
        let bits = self.view(DType::I64)?;
        let size = &bits & i64::MAX;
        let is_nan = size.greater(f64::INFINITY.to_bits() as i64);
        is_nan.select(i64::MAX, bits.less(0).select(-&size, size)).eval()
    }

    /// Of distinct i64 values. Rows that are too long for the device are merged from their halves.
    fn sort_rows(&self, op: &'static str, keep: usize) -> Result<Self> {
        let last = self.ndim() - 1;
        let engine = self.device().engine();
        let columns = self.shape()[last];
        let sorted = self.try_with_chain(|chain| {
            engine.try_compute(
                Op::Sort(&Sort { chain, keep }),
                format_args!("{op} {:?}", self.shape()),
            )
        })?;
        if let Some(sorted) = sorted {
            let shape = [&self.shape()[..last], &[keep]].concat();
            return Ok(Self::from_storage(sorted, &shape, self.device()));
        }
        let half = |range: std::ops::Range<usize>| {
            self.part(last, range.clone()).sort_rows(op, keep.min(range.len()))
        };
        let halves = [half(0..columns / 2)?, half(columns / 2..columns)?];
        let mut merged = Self::concatenate(&halves, -1)?;
        for (own, other) in [(&halves[0], &halves[1]), (&halves[1], &halves[0])] {
            let before = Self::counter(op, &own.shape()[last..], DType::U8, self.device())?;
            merged.scatter_each(
                op,
                &(other.search(op, own, Side::Left)? + before),
                own,
                last,
                Repeats::Absent,
            )?;
        }
        Ok(merged.part(last, 0..keep))
    }
}

fn precedes(a: &Tensor, b: &Tensor) -> Tensor {
    if a.dtype().is_complex() {
        let is_tie_won = !precedes(&b.real(), &a.real()) & precedes(&a.imag(), &b.imag());
        return precedes(&a.real(), &b.real()) | is_tie_won;
    }
    (a.less(b) | b.isnan()) & !a.isnan()
}
