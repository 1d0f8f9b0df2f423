//! Where a tensor's elements lie in its buffer.

use std::{cmp::Reverse, ops::Range};

use tinyvec::TinyVec;

/// One number for each axis. Every operation clones several, which takes a `SmallVec` much longer.
pub(crate) type Dims = TinyVec<[usize; 5]>;

#[inline]
pub(crate) fn zeros(rank: usize) -> Dims {
    Dims::with_initial_len(rank)
}

/// `TinyVec::insert` takes several times as long.
#[inline]
fn insert(all: &mut Dims, axis: usize, mut value: usize) {
    for own in &mut all[axis..] {
        std::mem::swap(own, &mut value);
    }
    all.push(value);
}

/// Leaves one axis.
#[inline]
pub(crate) fn set_single(all: &mut Dims, value: usize) {
    all.clear();
    all.push(value);
}

/// Several lists of sizes, one after the other.
#[inline]
pub(crate) fn joined<const N: usize>(parts: [&[usize]; N]) -> Dims {
    let mut all = Dims::new();
    for &size in parts.into_iter().flatten() {
        all.push(size);
    }
    all
}

/// Element `[i, j, ..]` is at `offset + i * strides[0] + j * strides[1] + ..`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: Dims,
    pub strides: Dims,
    pub offset: usize,
}

/// Elements that are evenly spaced in a buffer.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub offset: usize,
    pub stride: usize,
    pub len: usize,
}

impl Layout {
    /// Row-major. The shape has passed [`element_count`].
    #[inline(always)]
    pub fn contiguous(shape: &[usize]) -> Self {
        let mut layout = Self { shape: zeros(shape.len()), strides: zeros(shape.len()), offset: 0 };
        let own = layout.shape.iter_mut().zip(&mut layout.strides);
        let mut len = 1;
        for ((own_size, stride), &size) in own.zip(shape).rev() {
            (*own_size, *stride) = (size, len);
            len *= size.max(1);
        }
        layout
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Size and stride of the axes that have more than one element, outermost first.
    #[inline]
    fn long_axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let axes = self.shape.iter().copied().zip(self.strides.iter().copied());
        axes.filter(|&(size, _)| size > 1)
    }

    /// The part of the buffer that holds the elements, if they lie there in row-major order.
    #[inline]
    pub fn as_range(&self) -> Option<Range<usize>> {
        let mut len = 1;
        let mut is_dense = true;
        for (&size, &stride) in self.shape.iter().zip(self.strides.iter()).rev() {
            is_dense &= size == 1 || stride == len;
            len *= size;
        }
        if len == 0 { Some(0..0) } else { is_dense.then(|| self.offset..self.offset + len) }
    }

    /// Whether this and another layout of the same shape address the same elements.
    pub fn has_same_elements(&self, other: &Self) -> bool {
        self.offset == other.offset && self.long_axes().eq(other.long_axes())
    }

    /// Whether broadcasting makes some element appear more than once.
    #[inline]
    pub fn repeats(&self) -> bool {
        self.long_axes().any(|(_, stride)| stride == 0)
    }

    /// How many elements there are, counting those that broadcasting repeats once.
    #[inline]
    pub fn distinct(&self) -> usize {
        self.long_axes().filter(|&(_, stride)| stride != 0).map(|(size, _)| size).product()
    }

    /// The distance from the first element to just past the last. The layout is not empty.
    #[inline]
    pub fn span(&self) -> usize {
        1 + self.long_axes().map(|(size, stride)| (size - 1) * stride).sum::<usize>()
    }

    /// The axes from outermost to innermost in memory, unless that is their order already. Those of
    /// size 1 keep their places.
    pub fn other_memory_order(&self) -> Option<Dims> {
        if self.len() == 0 || self.long_axes().is_sorted_by_key(|(_, stride)| Reverse(stride)) {
            return None;
        }
        let is_long = |axis: &usize| self.shape[*axis] > 1;
        let mut long: Dims = (0..self.rank()).filter(is_long).collect();
        long.sort_by_key(|&axis| Reverse(self.strides[axis]));
        let mut long = long.into_iter();
        (0..self.rank()).map(|axis| if is_long(&axis) { long.next() } else { Some(axis) }).collect()
    }

    /// Every `step`th entry of an axis, from the first.
    pub fn step_by(mut self, axis: usize, step: usize) -> Self {
        self.strides[axis] *= step.min(self.shape[axis].max(1));
        self.shape[axis] = self.shape[axis].div_ceil(step);
        self
    }

    /// The chosen axes, in that order.
    pub fn select_axes(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let (shape, strides) = (&self.shape[..], &self.strides[..]);
        let mut chosen = Self { shape: Dims::new(), strides: Dims::new(), offset: self.offset };
        for axis in axes {
            chosen.shape.push(shape[axis]);
            chosen.strides.push(strides[axis]);
        }
        chosen
    }

    #[inline]
    pub fn insert_axis(mut self, axis: usize, size: usize, stride: usize) -> Self {
        insert(&mut self.shape, axis, size);
        insert(&mut self.strides, axis, stride);
        self
    }

    #[inline]
    pub fn slice(mut self, axis: usize, range: Range<usize>) -> Self {
        self.offset += range.start * self.strides[axis];
        self.shape[axis] = range.len();
        self
    }

    pub fn remove_axis(mut self, axis: usize) -> Self {
        self.shape.remove(axis);
        self.strides.remove(axis);
        self
    }

    /// That of complex numbers' interleaved parts, which are along a new last axis.
    pub fn of_parts(&self) -> Self {
        let strides = self.strides.iter().map(|stride| 2 * stride).collect();
        Self { shape: self.shape.clone(), strides, offset: 2 * self.offset }.insert_axis(
            self.rank(),
            2,
            1,
        )
    }

    /// The reverse of [`Self::of_parts`], if each pair lies as a complex number does.
    pub fn of_pairs(&self) -> Option<Self> {
        let last = self.rank() - 1;
        let pairs = self.clone().remove_axis(last);
        let is_aligned = pairs.offset.is_multiple_of(2)
            && pairs.long_axes().all(|(_, stride)| stride.is_multiple_of(2));
        let strides = pairs.strides.iter().map(|stride| stride / 2).collect();
        (self.strides[last] == 1 && is_aligned).then_some(Self {
            strides,
            offset: pairs.offset / 2,
            shape: pairs.shape,
        })
    }

    /// Stretches axes of size 1, and adds leading ones.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let added = shape.len().checked_sub(self.rank())?;
        let mut stretched = Self { offset: self.offset, ..Self::contiguous(shape) };
        let (leading, strides) = stretched.strides.split_at_mut(added);
        leading.fill(0);
        for (axis, (&size, &stride)) in self.shape.iter().zip(self.strides.iter()).enumerate() {
            strides[axis] = match size {
                _ if size == shape[added + axis] => stride,
                1 => 0,
                _ => return None,
            };
        }
        Some(stretched)
    }

    /// The layout of `view`, which addresses a row-major copy of these elements, in this layout's
    /// own buffer. `None` where no strides can say it.
    pub fn compose(&self, view: &Self) -> Option<Self> {
        if view.len() == 0 {
            return Some(Self::contiguous(&view.shape));
        }
        if let Some(range) = self.as_range() {
            return Some(Self { offset: range.start + view.offset, ..view.clone() });
        }
        let mut result =
            Self { shape: view.shape.clone(), strides: zeros(view.rank()), offset: self.offset };
        let groups = self.coalesced();
        // Each step of the view must stay within one group, and never carry into the next.
        let mut unit = 1;
        for (size, stride) in groups.long_axes().rev() {
            let first = view.offset / unit % size;
            let mut last = first;
            result.offset += first * stride;
            for axis in 0..view.rank() {
                let step = view.strides[axis];
                if view.shape[axis] > 1 && (unit..unit * size).contains(&step) {
                    if !step.is_multiple_of(unit) {
                        return None;
                    }
                    last += step / unit * (view.shape[axis] - 1);
                    result.strides[axis] = step / unit * stride;
                }
            }
            if last >= size {
                return None;
            }
            unit *= size;
        }
        Some(result)
    }

    /// Puts elements that lie in row-major order on one axis.
    #[inline]
    pub fn flatten(&mut self, len: usize) {
        set_single(&mut self.shape, len);
        set_single(&mut self.strides, 1);
    }

    /// The same elements in the same order, on as few axes as possible.
    #[inline]
    pub fn coalesced(&self) -> Self {
        let mut layout = self.clone();
        if layout.rank() != 1 || layout.shape[0] == 1 {
            coalesce(&mut [&mut layout]);
        }
        layout
    }

    /// Where the element at a row-major position lies.
    pub fn locate(&self, mut position: usize) -> usize {
        let mut offset = self.offset;
        for axis in (1..self.rank()).rev() {
            offset += position % self.shape[axis] * self.strides[axis];
            position /= self.shape[axis];
        }
        offset + self.strides.first().map_or(0, |stride| position * stride)
    }

    /// The elements at a range of row-major positions. The layout has at least one axis.
    pub fn runs(&self, mut positions: Range<usize>) -> impl Iterator<Item = Run> {
        let columns = self.shape[self.rank() - 1];
        let stride = self.strides[self.rank() - 1];
        std::iter::from_fn(move || {
            (!positions.is_empty()).then(|| {
                let len = positions.len().min(columns - positions.start % columns);
                let offset = self.locate(positions.start);
                positions.start += len;
                Run { offset, stride, len }
            })
        })
    }
}

/// Merges the neighbouring axes that every layout crosses evenly, and drops those of size 1. The
/// layouts have one shape, and keep at least one axis.
pub(crate) fn coalesce(layouts: &mut [&mut Layout]) {
    coalesce_axes(layouts, 0..layouts[0].rank());
}

/// As [`coalesce`], for all but the last `kept` axes, on which the shapes may differ.
pub(crate) fn coalesce_leading(layouts: &mut [&mut Layout], kept: usize) {
    coalesce_axes(layouts, 0..layouts[0].rank() - kept);
}

/// As [`coalesce`], for only some axes.
pub(crate) fn coalesce_axes(layouts: &mut [&mut Layout], axes: Range<usize>) {
    if axes.len() == 1 && layouts[0].shape[axes.start] != 1 {
        return;
    }
    let mut end = axes.start;
    for axis in axes.clone() {
        let size = layouts[0].shape[axis];
        if size == 1 {
            continue;
        }
        let joins = end > axes.start
            && layouts.iter().all(|l| l.strides[end - 1] == l.strides[axis] * size);
        end += usize::from(!joins);
        for layout in layouts.iter_mut() {
            let (shape, strides) = (&mut layout.shape[..], &mut layout.strides[..]);
            shape[end - 1] = if joins { shape[end - 1] * size } else { size };
            strides[end - 1] = strides[axis];
        }
    }
    for layout in layouts {
        for all in [&mut layout.shape, &mut layout.strides] {
            let rank = all.len() - (axes.end - end);
            for axis in end..rank {
                all[axis] = all[axis + axes.end - end];
            }
            all.truncate(rank);
            if end == axes.start {
                insert(all, end, 1);
            }
        }
    }
}

/// The axes of a rank, with one of them moved to the end.
pub(crate) fn with_last(rank: usize, last: usize) -> Dims {
    (0..rank).filter(|&axis| axis != last).chain([last]).collect()
}

/// The order of axes that undoes another.
pub(crate) fn inverse(order: &[usize]) -> Dims {
    let mut inverse: Dims = (0..order.len()).collect();
    inverse.sort_by_key(|&position| order[position]);
    inverse
}

/// The shape that both broadcast to, by NumPy's rules.
pub(crate) fn broadcast_shapes(lhs: &[usize], rhs: &[usize]) -> Option<Dims> {
    let (long, short) = if lhs.len() < rhs.len() { (rhs, lhs) } else { (lhs, rhs) };
    let mut shape = Dims::from(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

/// The most elements in a shape: few enough that no count of bytes overflows.
pub(crate) const MAX_ELEMENTS: usize = isize::MAX as usize / 8;

/// As in NumPy.
pub(crate) const MAX_RANK: usize = 64;

/// The product of a shape, or `None` if it is past [`MAX_RANK`], or the product of its non-zero
/// sizes is past [`MAX_ELEMENTS`].
pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    let bound = shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size.max(1)))?;
    (bound <= MAX_ELEMENTS && shape.len() <= MAX_RANK).then(|| shape.iter().product())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_view(rng: &mut fastrand::Rng, shape: &[usize]) -> Layout {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        rng.shuffle(&mut order);
        let layout = Layout::contiguous(shape).select_axes(order);
        let axis = rng.usize(..shape.len());
        let size = layout.shape[axis];
        let start = rng.usize(..size);
        layout.slice(axis, start..rng.usize(start + 1..=size))
    }

    #[test]
    fn composing_equals_looking_up_twice() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut composed = 0;
        for _ in 0..5000 {
            let shape: Vec<usize> = (0..3).map(|_| rng.usize(1..5)).collect();
            let base = random_view(&mut rng, &shape);
            let mut reshaped = base.shape.to_vec();
            if rng.bool() {
                rng.shuffle(&mut reshaped);
            }
            let view = random_view(&mut rng, &reshaped);
            let Some(both) = base.compose(&view) else {
                assert_ne!(reshaped, base.shape.to_vec(), "only a reshape can fail to compose");
                continue;
            };
            composed += 1;
            for position in 0..view.len() {
                assert_eq!(both.locate(position), base.locate(view.locate(position)));
            }
        }
        assert!(composed > 2500);
    }
}
