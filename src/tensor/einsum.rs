//! Einstein's summation, as permutations, sums and matrix products.

use std::{borrow::Borrow, collections::BTreeMap};

use super::Tensor;
use crate::{DType, Error, Result, op::Reduction};

const OP: &str = "einsum";

/// As in NumPy. Choosing the order takes time that grows with the fourth power of their number.
const MAX_OPERANDS: usize = 64;

/// The name of an axis. Those that `...` stands for count back from its end, and sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Unnamed(isize),
    Letter(char),
}

type Sizes = BTreeMap<Label, usize>;

/// A tensor with a label for each axis, and none twice.
struct Term {
    tensor: Tensor,
    labels: Vec<Label>,
}

impl Tensor {
    /// NumPy's `einsum`: multiplies tensors, and sums over the labels that the result lacks.
    ///
    /// A label may repeat, for a diagonal, and `...` stands for axes that broadcast. Without `->`,
    /// the result has the labels that occur once, in alphabetical order. Of three to 64 tensors,
    /// the pair whose product shrinks the work most goes first. The result keeps their dtype.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2], &device)?;
    /// assert_eq!(Tensor::einsum("ij,kj->ik", &[&x, &x])?.to_vec::<i32>()?, [5, 11, 11, 25]);
    /// assert_eq!(Tensor::einsum("ii", &[&x])?.item::<i32>()?, 5);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn einsum(subscripts: &str, tensors: &[impl Borrow<Self>]) -> Result<Self> {
        let tensors: Vec<&Self> = tensors.iter().map(Borrow::borrow).collect();
        if tensors.len() > MAX_OPERANDS {
            let reason = format!(
                "got {} tensors, and the limit is {MAX_OPERANDS}; multiply them in several calls",
                tensors.len()
            );
            return Err(Error::argument(OP, reason));
        }
        let (inputs, output) = parse(subscripts, &tensors)?;
        tensors.iter().try_for_each(|tensor| tensors[0].check_compatible(OP, tensor))?;
        let sizes = sizes(&inputs, &tensors)?;
        let mut terms: Vec<_> = inputs
            .into_iter()
            .zip(tensors)
            .map(|(labels, x)| Term::new(x, labels, &sizes))
            .collect();
        while let Some([first, second]) = best_pair(&terms, &output, &sizes) {
            let kept = needed_without(&terms, [first, second], &output);
            let right = terms.remove(second);
            terms[first] = terms[first].times(&right, &kept, &sizes)?;
        }
        Ok(terms[0].summed(|label| output.contains(label))?.arranged(&output))
    }
}

/// The labels of each tensor, and of the result.
fn parse(subscripts: &str, tensors: &[&Tensor]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let refuse = |reason: String| Error::argument(OP, format!("in `{subscripts}`, {reason}"));
    let labels = |text: &str, unnamed: usize| {
        let (before, after) =
            text.split_once("...").map_or((text, None), |(before, after)| (before, Some(after)));
        let letter = |c: char| match c.is_ascii_alphabetic() {
            true => Ok(Label::Letter(c)),
            false => Err(refuse(format!(
                "`{c}` is no label; use letters, and `...` once for each tensor"
            ))),
        };
        let dots = (-(unnamed as isize)..0)
            .filter(|_| after.is_some())
            .map(|axis| Ok(Label::Unnamed(axis)));
        before
            .chars()
            .map(letter)
            .chain(dots)
            .chain(after.unwrap_or("").chars().map(letter))
            .collect::<Result<Vec<_>>>()
    };
    let text: String = subscripts.split_whitespace().collect();
    let (left, right) =
        text.split_once("->").map_or((&text[..], None), |(left, right)| (left, Some(right)));
    if left.split(',').count() != tensors.len() {
        return Err(refuse(format!(
            "there are labels for {} tensors, but {} are given",
            left.split(',').count(),
            tensors.len()
        )));
    }
    let mut inputs = Vec::new();
    for (text, tensor) in left.split(',').zip(tensors) {
        let own = labels(text, tensor.ndim().saturating_sub(labels(text, 0)?.len()))?;
        if own.len() != tensor.ndim() {
            return Err(refuse(format!(
                "`{text}` does not have a label for each axis of shape {:?}",
                tensor.shape()
            )));
        }
        inputs.push(own);
    }
    let mut counts = BTreeMap::new();
    for &label in inputs.iter().flatten() {
        *counts.entry(label).or_insert(0) += 1;
    }
    let unnamed = counts.keys().filter(|label| matches!(label, Label::Unnamed(_))).count();
    let Some(right) = right else {
        counts.retain(|label, count| *count == 1 || matches!(label, Label::Unnamed(_)));
        return Ok((inputs, counts.into_keys().collect()));
    };
    let output = labels(right, unnamed)?;
    if !output.iter().all(|label| counts.remove(label).is_some()) {
        return Err(refuse(format!("`{right}` repeats a label, or has one that no tensor has")));
    }
    if unnamed > 0 && !right.contains("...") {
        return Err(refuse(format!("`{right}` lacks the `...` of the tensors; add it")));
    }
    Ok((inputs, output))
}

/// A size of 1 broadcasts, though not within one tensor.
fn sizes(inputs: &[Vec<Label>], tensors: &[&Tensor]) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    for (labels, tensor) in inputs.iter().zip(tensors) {
        let mut own = Sizes::new();
        for (axis, (&label, &size)) in labels.iter().zip(tensor.shape()).enumerate() {
            let here = *own.entry(label).or_insert(size);
            let known = sizes.entry(label).or_insert(size);
            *known = if *known == 1 { size } else { *known };
            if size != here || ![1, *known].contains(&size) {
                let other = if size == here { *known } else { here };
                let reason = format!(
                    "axis {axis} has size {size}, but its label has {other} elsewhere; make them equal"
                );
                return Err(Error::shape(OP, tensor.shape(), reason));
            }
        }
    }
    Ok(sizes)
}

/// The labels that are still wanted once a pair is multiplied.
fn needed_without(terms: &[Term], pair: [usize; 2], output: &[Label]) -> Vec<Label> {
    let others = terms.iter().enumerate().filter(|(index, _)| !pair.contains(index));
    others.flat_map(|(_, term)| &term.labels).chain(output).copied().collect()
}

/// Of the pairs that share a label, the one that leaves the fewest elements, and then multiplies least.
fn best_pair(terms: &[Term], output: &[Label], sizes: &Sizes) -> Option<[usize; 2]> {
    let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    pairs.min_by_key(|&pair| {
        let ([a, b], kept) = (pair.map(|index| &terms[index]), needed_without(terms, pair, output));
        let both = || {
            sizes.iter().filter(|(label, _)| a.labels.contains(label) || b.labels.contains(label))
        };
        let product = |all: &mut dyn Iterator<Item = (&Label, &usize)>| {
            all.fold(1i128, |all, (_, &size)| all.saturating_mul(size as i128))
        };
        let growth = product(&mut both().filter(|(label, _)| kept.contains(label)))
            - (a.tensor.len() + b.tensor.len()) as i128;
        (!a.labels.iter().any(|label| b.labels.contains(label)), growth, product(&mut both()))
    })
}

impl Term {
    /// Takes diagonals, and drops the axes that broadcast.
    fn new(tensor: &Tensor, mut labels: Vec<Label>, sizes: &Sizes) -> Self {
        let mut tensor = tensor.clone();
        for axis in (0..labels.len()).rev() {
            tensor = match labels[..axis].iter().position(|&label| label == labels[axis]) {
                Some(first) => tensor.diagonal_of(first, axis),
                None if tensor.shape()[axis] != sizes[&labels[axis]] => {
                    tensor.without_axes(&[axis])
                }
                None => continue,
            };
            labels.remove(axis);
        }
        Self { tensor, labels }
    }

    fn summed(&self, is_kept: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes: Vec<_> = (0..)
            .zip(&self.labels)
            .filter(|(_, label)| !is_kept(label))
            .map(|(axis, _)| axis)
            .collect();
        let (x, dtype) = (&self.tensor, self.tensor.dtype());
        let sum =
            if dtype == DType::Bool && !x.is_empty() { Reduction::Max } else { Reduction::Sum };
        Ok(Self {
            tensor: x.reduce(OP, sum, &axes, dtype)?.without_axes(&axes),
            labels: self.labels.iter().copied().filter(is_kept).collect(),
        })
    }

    /// With its axes in the order of some labels, which include its own. The others get size 1.
    fn arranged(&self, labels: &[Label]) -> Tensor {
        let axis = |label| self.labels.iter().position(|own| own == label);
        let ordered = self.tensor.permuted(labels.iter().filter_map(axis));
        let absent = labels.iter().enumerate().filter(|(_, label)| axis(label).is_none());
        absent.fold(ordered, |x, (axis, _)| x.with_repeated_axis(axis, 1))
    }

    fn times(&self, other: &Self, kept: &[Label], sizes: &Sizes) -> Result<Self> {
        let lhs = self.summed(|label| kept.contains(label) || other.labels.contains(label))?;
        let rhs = other.summed(|label| kept.contains(label) || self.labels.contains(label))?;
        let (shared, rows): (Vec<_>, Vec<_>) =
            lhs.labels.iter().partition(|label| rhs.labels.contains(label));
        let (batch, inner): (Vec<_>, Vec<_>) =
            shared.iter().partition(|label| kept.contains(label));
        let columns: Vec<_> =
            rhs.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let labels = [&batch[..], &rows, &columns].concat();
        if inner.is_empty() || (rows.is_empty() && columns.is_empty()) {
            // With no matrices, the product runs inside its sum.
            let labels = [labels, inner].concat();
            let [a, b] = [&lhs, &rhs].map(|term| term.arranged(&labels).widened());
            let product = Self { tensor: a.try_mul(b)?, labels };
            let sum = product.summed(|label| kept.contains(label))?;
            return Ok(Self { tensor: sum.tensor.cast(lhs.tensor.dtype()), ..sum });
        }
        let shape = |labels: &[Label]| labels.iter().map(|label| sizes[label]).collect::<Vec<_>>();
        let matrices = |term: &Self, groups: [&[Label]; 2]| {
            let merged = groups.map(|group| shape(group).iter().product());
            term.arranged(&[&batch[..], groups[0], groups[1]].concat())
                .reshape(&[&shape(&batch)[..], &merged].concat())
        };
        let product =
            matrices(&lhs, [&rows, &inner])?.matmul(&matrices(&rhs, [&inner, &columns])?)?;
        Ok(Self { tensor: product.reshape(&shape(&labels))?, labels })
    }
}
