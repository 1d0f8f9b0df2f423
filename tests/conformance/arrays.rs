//! The operations that move, order and combine elements, alone and in random programs. Values are small
//! whole numbers, so that every result is exact in every dtype.

use anygpu::{
    Api, DType, Device, PadMode, Result, Side, Tensor,
    ndarray::{ArrayD, Axis, Dimension, IxDyn, Slice, Zip, concatenate},
};
use fastrand::Rng;

use crate::reference::{Pair, assert_exact, assert_refused, dtypes};

crate::cases! {
    Kernel, Split: each_on_a_view;
    Host: each_on_empty_tensors, pads_of_own_values;
    Host, Large: random_programs;
}

/// What a step works on: a tensor of at least two axes, and one of those.
struct Turn<'a> {
    rng: &'a mut Rng,
    x: Tensor,
    values: ArrayD<f64>,
    axis: usize,
}

impl Turn<'_> {
    /// The axis, counted from either end.
    fn signed(&mut self) -> isize {
        self.axis as isize - if self.rng.bool() { self.x.ndim() as isize } else { 0 }
    }

    fn size(&self) -> usize {
        self.x.shape()[self.axis]
    }

    fn shape_with(&self, size: usize) -> Vec<usize> {
        let mut shape = self.x.shape().to_vec();
        shape[self.axis] = size;
        shape
    }

    /// The reference for an operation that picks entries of the axis.
    fn entries(&self, picks: impl Iterator<Item = usize>) -> ArrayD<f64> {
        self.values.select(Axis(self.axis), &picks.collect::<Vec<_>>())
    }

    /// The reference for one that makes `len` values of each lane.
    fn lanes(&self, len: usize, work: impl Fn(Vec<f64>) -> Vec<f64>) -> ArrayD<f64> {
        let mut all = ArrayD::zeros(self.shape_with(len));
        Zip::from(all.lanes_mut(Axis(self.axis))).and(self.values.lanes(Axis(self.axis))).for_each(
            |mut out, lane| {
                out.iter_mut().zip(work(lane.to_vec())).for_each(|(out, value)| *out = value)
            },
        );
        all
    }

    fn other(&mut self, shape: &[usize]) -> Pair {
        input(self.rng, shape, self.x.dtype(), self.x.device())
    }

    /// Indices into the axis, some counted from its end, and where they point.
    fn indices(&mut self, shape: &[usize]) -> Result<(Tensor, ArrayD<usize>)> {
        let size = self.size();
        let picks = ArrayD::from_shape_simple_fn(shape, || self.rng.usize(..size));
        let signed = picks.mapv(|pick| pick as i64 - if self.rng.bool() { size as i64 } else { 0 });
        Ok((Tensor::from_ndarray(signed, self.x.device())?, picks))
    }

    fn count(&mut self) -> usize {
        self.rng.usize(1..9) * self.size().min(1)
    }

    fn with(&self, mut index: IxDyn, pick: usize) -> IxDyn {
        index[self.axis] = pick;
        index
    }

    /// In a dtype that holds sums and products.
    fn numbers(&self) -> Tensor {
        if self.x.dtype().size() < 4 { self.x.cast(DType::F32) } else { self.x.clone() }
    }
}

fn order(lane: &[f64], sign: f64) -> Vec<f64> {
    let mut order: Vec<_> = (0..lane.len()).collect();
    order.sort_by(|&a, &b| (sign * lane[a]).partial_cmp(&(sign * lane[b])).unwrap());
    order.into_iter().map(|at| at as f64).collect()
}

fn sorted(lane: Vec<f64>, sign: f64) -> Vec<f64> {
    order(&lane, sign).iter().map(|&at| lane[at as usize]).collect()
}

type Step = (&'static str, fn(&mut Turn<'_>) -> Result<(Tensor, ArrayD<f64>)>);

const STEPS: &[Step] = &[
    ("flip", |t| Ok((t.x.clone().flip(&[t.signed()])?, t.entries((0..t.size()).rev())))),
    ("step_by", |t| Ok((t.x.clone().step_by(t.signed(), 2)?, t.entries((0..t.size()).step_by(2))))),
    ("repeat", |t| {
        Ok((t.x.clone().repeat(2, t.signed())?, t.entries((0..2 * t.size()).map(|at| at / 2))))
    }),
    ("slice_signed", |t| {
        Ok((
            t.x.clone().slice_signed(t.signed(), -5..)?,
            t.entries(t.size().saturating_sub(5)..t.size()),
        ))
    }),
    ("roll", |t| {
        let (shift, size) = (t.rng.isize(-9..9), t.size() as isize);
        Ok((
            t.x.clone().roll(shift, t.signed())?,
            t.entries((0..size).map(|at| (at - shift).rem_euclid(size) as usize)),
        ))
    }),
    ("tile", |t| {
        let counts: Vec<_> =
            (t.axis..t.x.ndim()).map(|axis| 1 + usize::from(axis == t.axis)).collect();
        Ok((
            t.x.tile(&counts)?,
            concatenate(Axis(t.axis), &[t.values.view(), t.values.view()]).unwrap(),
        ))
    }),
    ("split_at", |t| {
        let start = t.size() / 3;
        Ok((t.x.clone().split_at(&[start], t.signed())?.remove(1), t.entries(start..t.size())))
    }),
    ("swapaxes", |t| {
        t.values.swap_axes(0, t.axis);
        Ok((t.x.clone().swapaxes(0, t.signed())?, t.values.clone()))
    }),
    ("pad", |t| {
        let widths: Vec<_> =
            t.x.shape().iter().map(|_| (t.rng.usize(..3), t.rng.usize(..2))).collect();
        let mut padded = ArrayD::ones(
            t.x.shape().iter().zip(&widths).map(|(size, (a, b))| a + size + b).collect::<Vec<_>>(),
        );
        let inner = |axis: usize| Slice::from(widths[axis].0..widths[axis].0 + t.x.shape()[axis]);
        padded.slice_each_axis_mut(|axis| inner(axis.axis.index())).assign(&t.values);
        Ok((t.x.pad(&widths, 1)?, padded))
    }),
    ("assign", |t| {
        let starts: Vec<_> = t.x.shape().iter().map(|size| t.rng.usize(..=size / 2)).collect();
        let sizes: Vec<_> = t.x.shape().iter().map(|size| size.div_ceil(2)).collect();
        let block = t.other(&sizes);
        t.x.assign(&starts, &block.tensor)?;
        let inner = |axis: usize| Slice::from(starts[axis]..starts[axis] + sizes[axis]);
        t.values.slice_each_axis_mut(|axis| inner(axis.axis.index())).assign(&block.values);
        Ok((t.x.clone(), t.values.clone()))
    }),
    ("take", |t| {
        let count = t.count();
        let (indices, picks) = t.indices(&[count])?;
        Ok((t.x.clone().take(&indices, t.signed())?, t.entries(picks.into_iter())))
    }),
    ("take_along_axis", |t| {
        let count = t.count();
        let (indices, picks) = t.indices(&t.shape_with(count))?;
        let expected =
            ArrayD::from_shape_fn(picks.shape(), |at| t.values[t.with(at.clone(), picks[at])]);
        Ok((t.x.clone().take_along_axis(&indices, t.signed())?, expected))
    }),
    ("put_along_axis", |t| {
        let (count, axis) = (t.count(), t.signed());
        let ((indices, picks), new) =
            (t.indices(&t.shape_with(count))?, t.other(&t.shape_with(count)));
        t.x.put_along_axis(&indices, &new.tensor, axis)?;
        for (at, &pick) in picks.indexed_iter() {
            let target = t.with(at.clone(), pick);
            t.values[target] = new.values[at];
        }
        Ok((t.x.clone(), t.values.clone()))
    }),
    ("index_add", |t| {
        t.x = if t.x.dtype() == DType::Bool { t.numbers() } else { t.x.clone() };
        let (count, axis) = (t.count(), t.signed());
        let ((indices, picks), new) = (t.indices(&[count])?, t.other(&t.shape_with(count)));
        t.x.index_add(&indices, &new.tensor, axis)?;
        for (at, value) in new.values.indexed_iter() {
            let target = t.with(at.clone(), picks[at[t.axis]]);
            t.values[target] += value;
        }
        Ok((t.x.clone(), t.values.clone()))
    }),
    ("compress", |t| {
        let mask: Vec<_> = (0..t.size()).map(|_| t.rng.u8(..3) > 0).collect();
        let expected = t.entries((0..t.size()).filter(|&at| mask[at]));
        Ok((
            t.x.clone()
                .compress(&Tensor::from_vec(mask, &[t.size()], t.x.device())?, t.signed())?,
            expected,
        ))
    }),
    ("triu", |t| {
        let (diagonal, last) = (t.rng.isize(-2..3), t.x.ndim() - 1);
        let is_kept = |at: &IxDyn| at[last] as isize - at[last - 1] as isize >= diagonal;
        Ok((
            t.x.triu(diagonal)?,
            ArrayD::from_shape_fn(t.x.shape(), |at| if is_kept(&at) { t.values[at] } else { 0.0 }),
        ))
    }),
    ("diagonal", |t| {
        let (rows, shape) = (t.x.ndim() - 2, t.x.shape());
        let len = shape[rows].saturating_sub(1).min(shape[rows + 1]);
        let source = |at: IxDyn| {
            t.values[&[&at.slice()[..rows], &[at[rows + 1] + 1, at[rows + 1]]].concat()[..]]
        };
        Ok((
            t.x.diagonal(-1)?.expand_dims(-2)?,
            ArrayD::from_shape_fn([&shape[..rows], &[1, len]].concat(), source),
        ))
    }),
    ("sorted", |t| {
        Ok((t.x.clone().sorted(t.signed())?, t.lanes(t.size(), |lane| sorted(lane, 1.0))))
    }),
    ("argsort", |t| {
        Ok((t.x.clone().argsort(t.signed())?, t.lanes(t.size(), |lane| order(&lane, 1.0))))
    }),
    ("top_k", |t| {
        let k = t.size().div_ceil(2);
        let (values, indices) = t.x.clone().top_k(k, t.signed())?;
        assert_exact("top_k's indices", &indices, &t.lanes(k, |lane| order(&lane, -1.0)));
        Ok((values, t.lanes(k, |lane| sorted(lane, -1.0))))
    }),
    ("searchsorted", |t| {
        let (edges, side) = (
            sorted(t.other(&[6]).values.into_iter().collect(), 1.0),
            [Side::Left, Side::Right][t.rng.usize(..2)],
        );
        let place = |x: f64| {
            edges.iter().filter(|&&edge| edge < x || (edge == x && side == Side::Right)).count()
                as f64
        };
        Ok((
            Pair::list(edges.clone(), t.x.dtype(), t.x.device()).tensor.searchsorted(&t.x, side)?,
            t.values.mapv(place),
        ))
    }),
    ("cumsum", |t| {
        let sums = |lane: Vec<f64>| (1..=lane.len()).map(|end| lane[..end].iter().sum()).collect();
        Ok((t.numbers().cumsum(t.signed())?, t.lanes(t.size(), sums)))
    }),
    ("prod", |t| {
        let signs =
            |lane: Vec<f64>| vec![lane.iter().map(|&x| if x > 0.0 { 1.0 } else { -1.0 }).product()];
        Ok((
            (t.x.greater(0).cast(DType::I32) * 2 - 1).prod_keepdims(&[t.signed()])?,
            t.lanes(1, signs),
        ))
    }),
    ("any", |t| {
        Ok((
            t.x.clone().any_keepdims(&[t.signed()])?,
            t.lanes(1, |lane| vec![lane.iter().any(|&x| x != 0.0).into()]),
        ))
    }),
    ("all", |t| {
        Ok((
            t.x.clone().all_keepdims(&[t.signed()])?,
            t.lanes(1, |lane| vec![lane.iter().all(|&x| x != 0.0).into()]),
        ))
    }),
    ("remainder", |t| {
        Ok((t.x.cast(DType::I32).remainder(3), t.values.mapv(|x| x.rem_euclid(3.0))))
    }),
    ("sign", |t| {
        Ok((t.numbers().sign(), t.values.mapv(|x| if x == 0.0 { x } else { x.signum() })))
    }),
];

/// Whole numbers, as a part of a transpose.
fn input(rng: &mut Rng, shape: &[usize], dtype: DType, device: &Device) -> Pair {
    Pair::view_of(rng, shape, |rng, stored| {
        let integers = if dtype.is_float() { DType::I32 } else { dtype };
        Pair::new(Pair::random(rng, stored, integers, &Device::cpu()).values, dtype, device)
    })
}

fn apply(step: &Step, rng: &mut Rng, Pair { tensor, values }: Pair, axis: usize) -> Pair {
    let what = format!("{} of {tensor:?} along {axis}", step.0);
    let outcome = step.1(&mut Turn { rng, x: tensor, values, axis });
    let (tensor, values) = outcome.unwrap_or_else(|error| panic!("{what}: {error}"));
    assert_eq!(tensor.shape(), values.shape(), "{what}");
    Pair { tensor, values }
}

fn each_on_a_view(device: &Device) -> Result<()> {
    let (mut rng, dtypes) = (Rng::with_seed(1), dtypes(device));
    // Each kernel is one more to compile, so only the CPU gets every dtype for every step.
    let turns = if device.info().api == Api::Cpu { 3 * dtypes.len() } else { 1 };
    for (number, step) in STEPS.iter().enumerate() {
        for turn in number..number + turns {
            let x = input(&mut rng, &[3, 19, 12], dtypes[turn % dtypes.len()], device);
            let before = x.clone();
            let result = apply(step, &mut rng, x, (turn + turn / dtypes.len()) % 3);
            assert_exact(step.0, &result.tensor, &result.values);
            assert!(
                turns == 1 || crate::reference::download(&before.tensor)? == before.values,
                "{} changed a clone",
                step.0
            );
        }
    }
    Ok(())
}

fn each_on_empty_tensors(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for step in STEPS {
        for axis in [0, 1] {
            let x = input(&mut rng, &[0, 3], DType::I32, device);
            let result = apply(step, &mut rng, x, axis);
            assert_exact(step.0, &result.tensor, &result.values);
        }
    }
    Ok(())
}

/// Nothing is read between the steps, so they meet pending work and views of it.
fn random_programs(device: &Device) -> Result<()> {
    let dtypes = dtypes(device);
    for seed in 0..if device.info().api == Api::Cpu { 1500 } else { 3 } {
        let mut rng = Rng::with_seed(seed);
        let shape: Vec<_> = (0..rng.usize(2..5))
            .map(|axis| rng.usize(1..if axis == seed as usize % 4 { 70 } else { 6 }))
            .collect();
        let mut x = input(&mut rng, &shape, dtypes[seed as usize % dtypes.len()], device);
        let mut names = format!("seed {seed}:");
        for _ in 0..4 {
            let (step, axis) = (&STEPS[rng.usize(..STEPS.len())], rng.usize(..shape.len()));
            (x, names) = (apply(step, &mut rng, x, axis), format!("{names} {}", step.0));
        }
        assert_exact(&names, &x.tensor, &x.values);
    }
    Ok(())
}

fn pads_of_own_values(device: &Device) -> Result<()> {
    let x = Tensor::from_vec(vec![1, 2, 3], &[1, 3], device)?;
    for (mode, row) in [
        (PadMode::Reflect, [2, 1, 2, 3, 2, 1, 2, 3, 2]),
        (PadMode::Edge, [1, 1, 1, 1, 1, 1, 2, 3, 3]),
        (PadMode::Wrap, [2, 3, 1, 2, 3, 1, 2, 3, 1]),
    ] {
        assert_eq!(
            x.pad_with(&[(1, 0), (5, 1)], mode)?.to_vec::<i32>()?,
            row.repeat(2),
            "{mode:?}"
        );
        assert_refused(
            x.slice(1, ..0)?.pad_with(&[(0, 0), (1, 0)], mode),
            &["axis 1", "no values"],
        );
    }
    Ok(())
}
