//! Random tensors. Each element is a function of the seed and its position, through Threefry-2x32.

use std::{f64::consts::TAU, ops::Range};

use super::{Side, Tensor};
use crate::{
    DType, Device, Error, Result,
    op::{Primitive, Reduction},
};

impl Tensor {
    /// f32 values spread evenly over `[0, 1)`. A seed gives the same bits on every device.
    ///
    /// ```
    /// use anygpu::{Device, Tensor};
    ///
    /// let here = Tensor::uniform(&[3], 7, &Device::auto())?.to_vec::<f32>()?;
    /// assert_eq!(here, Tensor::uniform(&[3], 7, &Device::cpu())?.to_vec::<f32>()?);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn uniform(shape: &[usize], seed: u64, device: &Device) -> Result<Self> {
        Self::counter("uniform", shape, DType::F32, device)?.fraction(Primitive::RandomLow, seed)
    }

    /// f32 values from the standard normal distribution. A seed gives the same values on every
    /// device, to within the tolerance of `log` and `cos`.
    pub fn normal(shape: &[usize], seed: u64, device: &Device) -> Result<Self> {
        let positions = Self::counter("normal", shape, DType::F32, device)?;
        // Box and Muller's transform.
        let radius = ((1f64 - positions.fraction(Primitive::RandomLow, seed)?).log() * -2.0).sqrt();
        Ok(radius * (positions.fraction(Primitive::RandomHigh, seed)? * TAU).cos())
    }

    /// i64 values spread evenly over a range. A seed gives the same values on every device.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let dice = Tensor::randint(1..7, &[100], 42, &device)?;
    /// assert_eq!([dice.min_all()?.item::<i64>()?, dice.max_all()?.item()?], [1, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn randint(range: Range<i64>, shape: &[usize], seed: u64, device: &Device) -> Result<Self> {
        if range.is_empty() {
            return Err(Error::argument(
                "randint",
                format!("{range:?} has no value to draw; end it above its start"),
            ));
        }
        let positions = Self::counter("randint", shape, DType::I64, device)?;
        let span = range.end.abs_diff(range.start);
        let bound = Self::full(shape, span as i64, device)?;
        let values = positions.draw_below(&bound, span >> 32 == 0, seed)? + range.start;
        Ok(values.with_bounds(Some(range.start..=range.end - 1)))
    }

    /// The i64 values `0..len` in a random order, which a seed makes the same on every device. They
    /// are shuffled on the CPU, and nothing waits for the device.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::permutation(3, 42, &device)?.sorted(0)?.to_vec::<i64>()?, [0, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn permutation(len: usize, seed: u64, device: &Device) -> Result<Self> {
        device.engine().check_size(DType::I64, len)?;
        let positions = Self::counter("permutation", &[len], DType::I64, &Device::cpu())?;
        let mut values = positions
            .draw_below(&(positions.cast(DType::I64) + 1), true, seed)?
            .into_vec::<i64>()?;
        // Fisher and Yates's shuffle, from the inside out. Each draw is used up as its place is filled.
        for next in 0..len {
            let place = values[next] as usize;
            values[next] = values[place];
            values[place] = next as i64;
        }
        Self::from_vec(values, &[len], device)
    }

    /// `count` draws, with replacement, from each row of probabilities: i64 indices into the last
    /// axis, which they replace. A row need not sum to 1.
    ///
    /// A row with a negative or infinite value, a NaN or only zeros is an error, as an index is in
    /// [`take`](Self::take). What is below 2^-32 of a row's greatest value is never drawn.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let probabilities = Tensor::from_vec(vec![0f32, 1., 3., 0.], &[2, 2], &device)?;
    /// assert_eq!(probabilities.choice(2, 42)?.to_vec::<i64>()?, [1, 1, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn choice(&self, count: usize, seed: u64) -> Result<Self> {
        const OP: &str = "choice";
        self.check_float(OP)?;
        let rows = self.detach().eval()?;
        let last = self.axis(OP, -1)?;
        let shape = [&rows.shape()[..last], &[count]].concat();
        let classes = rows.shape()[last];
        let positions = Self::counter(OP, &shape, DType::I64, self.device())?;
        let greatest = rows.reduce(OP, Reduction::Max, &[last], self.dtype().wide())?;
        if positions.is_empty() {
            return Ok(positions.cast(DType::I64));
        }
        // Sums of integers are exact, so no rounding can give a chance to what has none.
        let scale = 2f64.powi(32.min(61 - classes.ilog2() as i32));
        let sums = (rows.widened() / &greatest * scale).cast(DType::I64).cumsum(-1)?;
        let draws = positions.draw_below(
            &sums.part(last, classes - 1..classes).broadcast_to(&shape)?,
            false,
            seed,
        )?;
        let is_valid =
            rows.min_keepdims(&[-1])?.greater_equal(0) & greatest.greater(0) & greatest.isfinite();
        let reason = "a row has a negative or infinite value, a NaN, or only zeros; pass probabilities, as from `softmax`";
        let drawn = sums.search(OP, &draws, Side::Right)?.cast(DType::I64);
        drawn.with_check(&is_valid.all_all()?, &[1..=1], move |_| Error::argument(OP, reason))
    }

    /// For each of these positions, the upper half of 64 random bits times an unsigned `bound`.
    /// `is_short` says that it has 32 bits.
    fn draw_below(&self, bound: &Self, is_short: bool, seed: u64) -> Result<Self> {
        let word = |word| self.word(word, seed).map(|word| word.cast(DType::I64));
        let low = word(Primitive::RandomLow)?;
        let high = word(Primitive::RandomHigh)?;
        let lower = |x: &Self| x & u32::MAX;
        let upper = |x: &Self| lower(&(x >> 32));
        let middle = &high * lower(bound) + upper(&(&low * lower(bound)));
        Ok(match is_short {
            true => upper(&middle),
            false => {
                high * upper(bound) + upper(&middle) + upper(&(low * upper(bound) + lower(&middle)))
            }
        })
    }

    /// The low 24 bits of a random word, which is all that an f32 below 1 can hold evenly.
    fn fraction(&self, word: Primitive, seed: u64) -> Result<Self> {
        Ok((self.word(word, seed)? * 256).cast(DType::F32) * 0.5f64.powi(32))
    }

    fn word(&self, word: Primitive, seed: u64) -> Result<Self> {
        let [low, high] =
            [self.coerce("random", seed as u32)?, self.coerce("random", (seed >> 32) as u32)?];
        Self::record("random", word, &[self, &low, &high], DType::U32)
    }
}
