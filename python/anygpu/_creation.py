"""New arrays."""

from __future__ import annotations

import math
from typing import Any, Literal, SupportsIndex

import numpy as np

from . import _core, _dlpack
from ._convert import (
    ArrayLike,
    ShapeLike,
    as_array,
    as_count,
    as_operand,
    as_shape,
    asarray,
    beside,
    from_numpy,
)
from ._core import Array
from ._devices import DeviceLike, as_device
from ._dtypes import DTypeLike, as_dtype, float32, iinfo, in_numpy, int64, result_type
from ._manipulation import broadcast_arrays, broadcast_to, reshape


def array(
    obj: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = True,
) -> Array:
    """As `asarray`, but a copy by default."""
    return asarray(obj, dtype, device=device, copy=copy)


def copy(x: ArrayLike, /) -> Array:
    """The same values in an array of their own."""
    return asarray(x, copy=True)


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Array:
    """The values of another library's array, on the CPU unless `device` is given.

    They are copied, so that pending work cannot see a later write to them. With `copy=False` the
    two arrays share their memory, and each operation copies what it reads.
    """
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    values, dtype = _dlpack.take(x, may_move=device is not None and copy is not False)
    return from_numpy(values, dtype, None, as_device(device or "cpu"), copy)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """One value throughout, or an array broadcast to the shape."""
    if isinstance(fill_value, np.generic) or not isinstance(fill_value, int | float | complex):
        return broadcast_to(asarray(fill_value, dtype, device=device), shape).copy()
    own = result_type(fill_value) if dtype is None else as_dtype(dtype)
    return _core.full(as_shape(shape), (fill_value, own), as_device(device))


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Array:
    """All zeros."""
    return full(shape, 0.0, dtype, device=device)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Array:
    """All ones."""
    return full(shape, 1.0, dtype, device=device)


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Array:
    """An array to be filled. It starts as zeros, which take no memory until they are used."""
    return zeros(shape, dtype, device=device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """One value, with an array's shape, and by default its dtype and device."""
    x = as_array(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype, device=device or x.device)


def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Array:
    """Zeros, as `full_like`."""
    return full_like(x, 0, dtype, device=device)


def ones_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Array:
    """Ones, as `full_like`."""
    return full_like(x, 1, dtype, device=device)


def empty_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Array:
    """An array to be filled, as `full_like`."""
    return zeros_like(x, dtype, device=device)


def _as_number(value: Any) -> Any:
    """A NumPy scalar, or an array of one element, as a Python number."""
    return value.item() if isinstance(value, Array) else as_operand(value)


def arange(
    start: float | Array,
    /,
    stop: float | Array | None = None,
    step: float | Array = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """Values `step` apart, from `start` to just before `stop`. Floats are worked out in float64 on
    the host, and so are the same on every device."""
    first, end, stride = map(_as_number, (0, start, step) if stop is None else (start, stop, step))
    if stride == 0:
        raise ValueError("arange: the step cannot be zero")
    are_whole = all(isinstance(number, int) for number in (first, end, stride))
    own = as_dtype((int64 if are_whole else float32) if dtype is None else dtype)
    target = as_device(device)
    if not are_whole or max(abs(first), abs(end), abs(stride)) >= 2**62:
        if are_whole and own.kind in "iu":
            return asarray(range(first, end, stride), own, device=target)
        count = max(0, math.ceil((end - first) / stride))
        return asarray(float(first) + np.arange(count) * float(stride), own, device=target)
    values = range(first, end, stride)
    if values and own.kind in "iu":
        limits = iinfo(own)
        if not all(limits.min <= value <= limits.max for value in (first, values[-1])):
            raise OverflowError(f"arange: {own} does not hold {values}; use a wider dtype")
    if stride == 1 and own.kind != "b":
        return _core.arange(first, end, own, target)
    return _core.cast(_core.arange(0, len(values), int64, target) * stride + first, own)


def linspace(
    start: complex | Array,
    stop: complex | Array,
    /,
    num: SupportsIndex = 50,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Array:
    """Evenly spaced values. They are worked out in float64 on the host."""
    ends = [_as_number(start), _as_number(stop)]
    own = result_type(0.0, *ends) if dtype is None else as_dtype(dtype)
    first, last = (float(end) if isinstance(end, int) else end for end in ends)
    values = np.linspace(first, last, as_count(num), endpoint=endpoint, dtype=in_numpy(own))
    return asarray(values, own, device=device)


def eye(
    n_rows: SupportsIndex,
    n_cols: SupportsIndex | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """A matrix of zeros with ones on a diagonal: 0 is the main one, and 1 the next above it."""
    rows, columns = as_shape((n_rows, n_rows if n_cols is None else n_cols))
    own = float32 if dtype is None else as_dtype(dtype)
    return _core.eye(rows, columns, max(-rows, min(k, columns)), own, as_device(device))


def identity(
    n: SupportsIndex, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype, device=device)


def diag(x: ArrayLike, /, k: int = 0) -> Array:
    """A matrix with a vector on a diagonal, or a view of a matrix's diagonal."""
    x = as_array(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag on shape {x.shape}: it takes a vector or a matrix")
    if x.ndim == 2:
        return x._diagonal(k)
    matrix = zeros((x.size + abs(k),) * 2, x.dtype, device=x.device)
    matrix._diagonal(k)[...] = x
    return matrix


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix with zeros above a diagonal."""
    return _core.tril(as_array(x), k)


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix with zeros below a diagonal."""
    return _core.triu(as_array(x), k)


def meshgrid(*arrays: ArrayLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    """For each vector, its coordinate at every point of the grid that they span."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is {indexing!r}; use 'xy' or 'ij'")
    axes = list(range(len(arrays)))
    if indexing == "xy" and len(arrays) > 1:
        axes[:2] = 1, 0
    vectors = [
        reshape(
            beside(as_array(arrays[0]), x), [-1 if own == axis else 1 for own in range(len(axes))]
        )
        for x, axis in zip(arrays, axes, strict=True)
    ]
    return tuple(grid.copy() for grid in broadcast_arrays(*vectors))
