//! Tapes, on which operations on traced tensors leave the rules for their gradients.
//!
//! A tensor has a mark for each open tape that it is on. A tape is closed before it is played back,
//! so its rules compute as plain work, unless their tensors are also on an outer tape. That is how
//! gradients nest.
//!
//! An operation computes on detached tensors, and then gives its result a rule. [`Tensor::chain`] and
//! [`Tensor::stored`] refuse a traced tensor, so one with no rule fails, and loses no gradient.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Tensor;
use crate::{Error, Result};

/// Adds to the gradients of an operation's inputs, given that of its result. That has the result's dtype,
/// or the wide one.
type Rule = Arc<dyn Fn(Tensor, &mut Totals<'_>) -> Result<()> + Send + Sync>;

/// A [`Rule`] that has yet to be given its saved tensors. Rules are boxed at once, so that the code
/// which records them is not compiled again for each.
type OpenRule<const N: usize> =
    Box<dyn Fn(Tensor, &[Tensor; N], &mut Totals<'_>) -> Result<()> + Send + Sync>;
type Gradient<const N: usize> = Box<dyn Fn(&Tensor, &[Tensor; N]) -> Result<Tensor> + Send + Sync>;

#[derive(Default)]
struct Records {
    is_closed: AtomicBool,
    /// For each traced tensor, in the order that they were made.
    slots: Mutex<Vec<SmallVec<[Entry; 1]>>>,
}

struct Entry {
    inputs: SmallVec<[Option<Input>; 1]>,
    rule: Rule,
}

struct Input {
    slot: usize,
    /// Has its shape, dtype and device, and keeps none of its memory.
    zeros: Tensor,
}

#[derive(Clone)]
struct Mark {
    records: Arc<Records>,
    slot: usize,
}

/// The tapes that a tensor is on.
#[derive(Clone, Default)]
pub(super) struct Marks(Option<Arc<Vec<Mark>>>);

impl Marks {
    fn open(&self) -> impl Iterator<Item = &Mark> {
        self.0
            .iter()
            .flat_map(|marks| &**marks)
            .filter(|mark| !mark.records.is_closed.load(Relaxed))
    }

    fn slot_in(&self, records: &Arc<Records>) -> Option<usize> {
        let mut all = self.0.iter().flat_map(|marks| &**marks);
        all.find(|mark| Arc::ptr_eq(&mark.records, records)).map(|mark| mark.slot)
    }
}

impl Mark {
    fn next(records: &Arc<Records>) -> Self {
        let mut slots = records.slots.lock();
        slots.push(SmallVec::new());
        Self { records: records.clone(), slot: slots.len() - 1 }
    }
}

/// Dropping it closes it, and releases all that its rules have saved.
#[derive(Default)]
pub(crate) struct Tape(Arc<Records>);

impl Tape {
    /// The same values, as a variable of this tape.
    pub fn watch(&self, tensor: &Tensor) -> Tensor {
        let marks = tensor.marks.open().cloned().chain([Mark::next(&self.0)]).collect();
        Tensor { marks: Marks(Some(Arc::new(marks))), ..tensor.clone() }
    }

    pub fn has(&self, tensor: &Tensor) -> bool {
        tensor.marks.slot_in(&self.0).is_some()
    }

    /// The gradient of a scalar for each of the variables, which were watched before all else.
    pub fn gradients(self, loss: &Tensor, variables: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut slots = self.close();
        let mut totals = Vec::from_iter(slots.iter().map(|_| Total::default()));
        if let Some(slot) = loss.marks.slot_in(&self.0) {
            totals[slot] = Total { is_reached: true, sum: Some(loss.ones_like()) };
        }
        while slots.len() > variables.len() {
            let (Some(entries), Some(Total { is_reached: true, mut sum })) =
                (slots.pop(), totals.pop())
            else {
                continue;
            };
            let mut entries = entries.into_iter().peekable();
            while let Some(Entry { inputs, rule }) = entries.next() {
                for input in inputs.iter().flatten() {
                    totals[input.slot].is_reached = true;
                }
                // The last rule may change it in place.
                let gradient = if entries.peek().is_some() { sum.clone() } else { sum.take() };
                if let Some(gradient) = gradient {
                    rule(gradient, &mut Totals { inputs: &inputs, totals: &mut totals })?;
                }
            }
        }
        let finish = |(total, variable): (Total, &Tensor)| match total.sum {
            Some(sum) if sum.is_known_zero() => {
                variable.zero_gradient().with_identity_gradient(&sum).eval()
            }
            Some(sum) => sum.cast(variable.dtype()).eval(),
            None if total.is_reached => variable.zero_gradient().eval(),
            None => Ok(variable.absent_like()),
        };
        totals.into_iter().zip(variables).map(finish).collect()
    }

    fn close(&self) -> Vec<SmallVec<[Entry; 1]>> {
        self.0.is_closed.store(true, Relaxed);
        std::mem::take(&mut self.0.slots.lock())
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        self.close();
    }
}

/// One tensor's gradient so far.
#[derive(Default)]
struct Total {
    /// Whether the loss depends on it. Through a flat function such as `floor` it does, with no sum.
    is_reached: bool,
    /// In the wide dtype, once it has several parts.
    sum: Option<Tensor>,
}

/// The gradients so far of one operation's inputs.
pub(crate) struct Totals<'a> {
    inputs: &'a [Option<Input>],
    totals: &'a mut [Total],
}

impl Totals<'_> {
    /// Adds a gradient, if the input needs one. It is summed or repeated where either was broadcast.
    pub fn add(&mut self, input: usize, gradient: impl FnOnce() -> Result<Tensor>) -> Result<()> {
        let Some(input) = &self.inputs[input] else { return Ok(()) };
        self.accumulate(input, &gradient()?)
    }

    /// It is not generic, so that each rule does not compile a copy.
    fn accumulate(&mut self, Input { slot, zeros }: &Input, gradient: &Tensor) -> Result<()> {
        let mut part = gradient.summed_to(zeros.shape())?;
        if part.dtype() != zeros.dtype() {
            part = part.cast(zeros.dtype().wide());
        }
        let sum = &mut self.totals[*slot].sum;
        *sum = Some(match sum.take() {
            Some(sum) => sum.widened().try_add(part.widened())?,
            None => part,
        });
        Ok(())
    }

    /// Changes some of a gradient in place, so that many small parts cost no more than they hold. It
    /// has the wide dtype.
    pub fn update(
        &mut self,
        input: usize,
        change: impl FnOnce(&mut Tensor) -> Result<()>,
    ) -> Result<()> {
        let Some(Input { slot, zeros }) = &self.inputs[input] else { return Ok(()) };
        let sum = &mut self.totals[*slot].sum;
        let wide = match sum.take() {
            Some(sum) => sum.widened(),
            None => Tensor::zeros(zeros.shape(), zeros.dtype().wide(), zeros.device())?,
        };
        change(sum.insert(wide))
    }
}

impl Tensor {
    /// The same values, through which no gradient flows.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::full(&[], 3f32, &device)?;
    /// let (_, slope) = value_and_grad(&x, |x| Ok(x * x.detach()))?;
    /// assert_eq!(slope.item::<f32>()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn detach(&self) -> Self {
        Self { node: self.node.clone(), layout: self.layout.clone(), marks: Marks::default() }
    }

    /// Whether [`value_and_grad`](crate::value_and_grad) is recording what is computed from it.
    #[inline]
    pub fn is_traced(&self) -> bool {
        self.marks.0.is_some() && self.marks.open().next().is_some()
    }

    pub(crate) fn check_untraced(&self) -> Result<()> {
        if self.is_traced() {
            let reason = format!(
                "{self:?} reached an operation that has no gradient; `detach` it, or use `custom_gradient`"
            );
            return Err(Error::argument("value_and_grad", reason));
        }
        Ok(())
    }

    /// Stands for this tensor as an input, and keeps none of its memory.
    pub(super) fn stand_in(&self) -> Self {
        Self { marks: self.marks.clone(), ..self.zeros_like() }
    }

    /// Puts a result on every tape that one of its inputs is on. Its rules are to follow.
    pub(crate) fn traced_from<'a>(mut self, inputs: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut marks = Vec::<Mark>::new();
        for Mark { records, .. } in inputs.into_iter().flat_map(|input| input.marks.open()) {
            if self.dtype().is_inexact()
                && !marks.iter().any(|own| Arc::ptr_eq(&own.records, records))
            {
                marks.push(Mark::next(records));
            }
        }
        self.marks = Marks((!marks.is_empty()).then(|| Arc::new(marks)));
        self
    }

    /// Gives a result a rule for some of its inputs, which also gets the `saved` tensors.
    pub(crate) fn add_rule<const N: usize>(
        &self,
        inputs: &[&Self],
        saved: [&Self; N],
        rule: impl Fn(&Self, &[Self; N], &mut Totals<'_>) -> Result<()> + Send + Sync + 'static,
    ) {
        let dtype = self.dtype();
        self.add_owning_rule(inputs, saved, move |g, saved, totals| {
            rule(&g.cast(dtype), saved, totals)
        });
    }

    /// As [`Self::add_rule`], but the rule may change the gradient in place, and may get it in the wide dtype.
    pub(super) fn add_owning_rule<const N: usize>(
        &self,
        inputs: &[&Self],
        saved: [&Self; N],
        rule: impl Fn(Self, &[Self; N], &mut Totals<'_>) -> Result<()> + Send + Sync + 'static,
    ) {
        if self.needs_rule(inputs) {
            self.record_rule(inputs, saved, Box::new(rule));
        }
    }

    fn needs_rule(&self, inputs: &[&Self]) -> bool {
        self.is_traced() && inputs.iter().any(|input| input.is_traced())
    }

    fn record_rule<const N: usize>(&self, inputs: &[&Self], saved: [&Self; N], rule: OpenRule<N>) {
        let saved = saved.map(Self::saved);
        let rule: Rule = Arc::new(move |gradient, totals| rule(gradient, &saved, totals));
        for Mark { records, slot } in self.marks.open() {
            let input =
                |x: &&Self| Some(Input { slot: x.marks.slot_in(records)?, zeros: x.zeros_like() });
            let entry = Entry { inputs: inputs.iter().map(input).collect(), rule: rule.clone() };
            // Another thread may just have closed the tape.
            if let Some(entries) = records.slots.lock().get_mut(*slot) {
                entries.push(entry);
            }
        }
    }

    /// The form in which a rule keeps a tensor. Work that fails here fails again where it is needed.
    pub(crate) fn saved(&self) -> Self {
        if let Some(storage) = self.node.storage() {
            // A view would keep each version of a tensor that is filled piece by piece.
            if self.node.is_written
                && 2 * self.len() * self.dtype().size() <= storage.bytes() as usize
            {
                return self.copy().unwrap_or_else(|_| self.clone());
            }
        } else if self.node.is_pending_work() {
            // Left pending, each would be computed anew from far back, by a kernel of its own.
            let _ = self.node.evaluate();
        }
        self.clone()
    }

    /// Traces a result that depends on some inputs, with a gradient of zero.
    pub(crate) fn flat_in(self, inputs: &[&Self]) -> Self {
        let result = self.traced_from(inputs.iter().copied());
        result.add_owning_rule(inputs, [], |_, [], _| Ok(()));
        result
    }

    /// As [`Self::add_rule`], for the whole gradient of one input.
    pub(crate) fn add_gradient<const N: usize>(
        &self,
        input: &Self,
        saved: [&Self; N],
        rule: impl Fn(&Self, &[Self; N]) -> Result<Self> + Send + Sync + 'static,
    ) {
        if self.needs_rule(&[input]) {
            self.record_gradient(input, saved, Box::new(rule));
        }
    }

    fn record_gradient<const N: usize>(&self, input: &Self, saved: [&Self; N], rule: Gradient<N>) {
        self.add_rule(&[input], saved, move |g, saved, totals| totals.add(0, || rule(g, saved)));
    }

    /// Traces the result of an operation with one input.
    pub(crate) fn with_gradient<const N: usize>(
        self,
        input: &Self,
        saved: [&Self; N],
        rule: impl Fn(&Self, &[Self; N]) -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        if !input.is_traced() {
            return self;
        }
        let result = self.traced_from([input]);
        result.add_gradient(input, saved, rule);
        result
    }

    /// These values with the gradient of others, which are the same but for rounding or broadcasting.
    #[inline]
    pub(crate) fn with_identity_gradient(self, other: &Self) -> Self {
        if !other.is_traced() {
            return self;
        }
        let result = self.traced_from([other]);
        result.add_owning_rule(&[other], [], |g, [], totals| totals.add(0, || Ok(g)));
        result
    }

    /// Undoes a broadcast from `shape` by summing, or a sum with its axes kept by repeating.
    pub(super) fn summed_to(&self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self.clone());
        }
        let added = self.ndim().saturating_sub(shape.len());
        let was_repeated = |&axis: &usize| {
            self.shape()[axis] != 1
                && (axis < added || shape[axis + shape.len() - self.ndim()] == 1)
        };
        let axes: Vec<_> =
            (0..self.ndim()).filter(was_repeated).map(|axis| axis as isize).collect();
        let sums = self.sum_keepdims(&axes)?;
        sums.reshape(&sums.shape()[added..])?.broadcast_to(shape)
    }
}
