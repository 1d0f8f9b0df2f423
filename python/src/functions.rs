//! Making, joining, reducing and searching arrays. Python has promoted their dtypes.

use anygpu::{PadMode, Side, Tensor, Unique};
use pyo3::prelude::*;

use crate::{
    device::Device,
    dtype::Dtype,
    operand::{Number, Scalar, with_scalar},
    table::{Input, table, words},
};

type Axes = Vec<isize>;
type Shape = Vec<usize>;

words!(Sides(Side) { "left" => Side::Left, "right" => Side::Right });
words!(PadModes(PadMode) { "reflect" => PadMode::Reflect, "edge" => PadMode::Edge, "wrap" => PadMode::Wrap });

/// A Python number and the dtype that it is to have.
struct Typed {
    value: Scalar,
    dtype: Dtype,
}

impl FromPyObject<'_, '_> for Typed {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (number, dtype): (Number, Dtype) = object.extract()?;
        Ok(Self { value: number.to(dtype.0)?, dtype })
    }
}

table! {
    full(shape: Shape, fill: Typed, device: Device) = fill.value.full_like(&Tensor::zeros(&shape, fill.dtype.0, &device.0)?);
    arange(start: i64, stop: i64, dtype: Dtype, device: Device) = Tensor::arange(start..stop, dtype.0, &device.0);
    eye(rows: usize, columns: usize, k: isize, dtype: Dtype, device: Device) = Tensor::eye_with(rows, columns, k, dtype.0, &device.0);
    tril(x: Input, k: isize) = x.tril(k);
    triu(x: Input, k: isize) = x.triu(k);
    uniform(shape: Shape, seed: u64, device: Device) = Tensor::uniform(&shape, seed, &device.0);
    normal(shape: Shape, seed: u64, device: Device) = Tensor::normal(&shape, seed, &device.0);
    randint(low: i64, high: i64, shape: Shape, seed: u64, device: Device) = Tensor::randint(low..high, &shape, seed, &device.0);
    permutation(len: usize, seed: u64, device: Device) = Tensor::permutation(len, seed, &device.0);
    choice(weights: Input, count: usize, seed: u64) = weights.choice(count, seed);

    cast(x: Input, dtype: Dtype) = Ok(x.cast(dtype.0));
    bitcast(x: Input, dtype: Dtype) = x.view(dtype.0);
    transfer(x: Input, device: Device) = x.to(&device.0);
    detach(x: Input) = Ok(x.detach());
    verified(x: Input) = x.verify().map(|()| x.0);
    reshape(x: Input, shape: Shape) = x.reshape(&shape);
    concatenate(arrays: Vec<Input>, axis: isize) = Tensor::concatenate(&arrays, axis);
    stack(arrays: Vec<Input>, axis: isize) = Tensor::stack(&arrays, axis);
    tile(x: Input, counts: Shape) = x.tile(&counts);
    repeat(x: Input, count: usize, axis: isize) = x.repeat(count, axis);
    repeat_each(x: Input, counts: Input, axis: isize) = x.repeat_interleave(&counts, axis);
    roll(x: Input, shift: isize, axis: isize) = x.roll(shift, axis);
    pad(x: Input, widths: Vec<(usize, usize)>, fill: Typed) = with_scalar!(fill.value, value => x.pad(&widths, value));
    pad_with(x: Input, widths: Vec<(usize, usize)>, mode: PadModes) = x.pad_with(&widths, mode.0);
    take_along_axis(x: Input, indices: Input, axis: isize) = x.take_along_axis(&indices, axis);
    select(mask: Input, accept: Input, reject: Input) = mask.try_select(accept.0, reject.0);
    clamp(x: Input, low: Input, high: Input) = x.try_clamp(low.0, high.0);
    isclose(x: Input, other: Input, relative: f64, absolute: f64) = x.isclose(other.0, relative, absolute);

    sum(x: Input, axes: Axes) = x.sum(&axes);
    prod(x: Input, axes: Axes) = x.prod(&axes);
    mean(x: Input, axes: Axes) = x.mean(&axes);
    max(x: Input, axes: Axes) = x.max(&axes);
    min(x: Input, axes: Axes) = x.min(&axes);
    argmax(x: Input, axes: Axes) = x.argmax(&axes);
    argmin(x: Input, axes: Axes) = x.argmin(&axes);
    any(x: Input, axes: Axes) = x.any(&axes);
    all(x: Input, axes: Axes) = x.all(&axes);
    count_nonzero(x: Input, axes: Axes) = x.count_nonzero(&axes);
    logsumexp(x: Input, axes: Axes) = x.logsumexp(&axes);
    var(x: Input, axes: Axes, correction: usize) = x.var(&axes, correction);
    standard_deviation(x: Input, axes: Axes, correction: usize) = x.std(&axes, correction);
    vector_norm(x: Input, axes: Axes, order: f64) = x.vector_norm(order, &axes);
    quantile(x: Input, axes: Axes, fractions: Vec<f64>) = x.quantile(&fractions, &axes);
    cumsum(x: Input, axis: isize) = x.cumsum(axis);
    cumprod(x: Input, axis: isize) = x.cumprod(axis);
    diff(x: Input, order: usize, axis: isize) = x.diff(order, axis);
    bincount(x: Input, len: usize) = x.bincount(len);
    index_add(x: Input, indices: Input, values: Input) = { let mut sums = x.0; sums.index_add(&indices, &values, 0).map(|()| sums) };
    histogram(x: Input, bins: usize, low: f64, high: f64) = x.histogram(bins, low..=high);
    interp(x: Input, xs: Input, ys: Input) = x.interp(&xs, &ys);

    sort(x: Input, axis: isize) = x.sorted(axis);
    argsort(x: Input, axis: isize) = x.argsort(axis);
    top_k(x: Input, k: usize, axis: isize) = x.top_k(k, axis).map(<[Tensor; 2]>::from);
    searchsorted(sorted: Input, values: Input, side: Sides) = sorted.searchsorted(&values, side.0);
    nonzero(x: Input) = x.nonzero();
    isin(x: Input, values: Input) = x.isin(&values);
    unique(x: Input) = x.unique();
    unique_all(x: Input) = x.unique_all().map(|Unique { values, indices, inverse_indices, counts, .. }| [values, indices, inverse_indices, counts]);

    matmul(x: Input, other: Input) = x.matmul(&other);
    dot(x: Input, other: Input) = x.dot(&other);
    tensordot(x: Input, other: Input, axes: Axes, other_axes: Axes) = x.tensordot(&other, &axes, &other_axes);
    vecdot(x: Input, other: Input, axis: isize) = x.vecdot(&other, axis);
    cross(x: Input, other: Input, axis: isize) = x.cross(&other, axis);
    einsum(subscripts: String, arrays: Vec<Input>) = Tensor::einsum(&subscripts, &arrays);
}
