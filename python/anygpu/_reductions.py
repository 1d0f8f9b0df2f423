"""Sums, extremes and statistics over axes. With `axis=None` they go over all."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import _core
from ._convert import (
    ArrayLike,
    as_array,
    as_count,
    as_inexact,
    astype,
    beside,
    checked,
    promoted,
)
from ._core import Array
from ._creation import linspace, zeros
from ._dtypes import DType, DTypeLike, as_dtype, int64, uint64
from ._manipulation import Axes, as_axes, broadcast_to, concat, diagonal, ravel

Reduction = Callable[[Array, Sequence[int]], Array]


def reduce(function: Reduction, x: Array, axis: Axes | None, keepdims: bool) -> Array:
    axes = as_axes(axis, x.ndim)
    result = function(x, axes)
    if not keepdims:
        return result
    # Quantiles put an axis of their own first.
    added = result.shape[: result.ndim + len(axes) - x.ndim]
    kept = [1 if own in axes else size for own, size in enumerate(x.shape)]
    return _core.reshape(result, [*added, *kept])


def _accumulator(x: Array, dtype: DTypeLike | None) -> DType:
    if dtype is not None:
        return as_dtype(dtype)
    return x.dtype if x.dtype.kind in "fc" else uint64 if x.dtype.kind == "u" else int64


def _accumulate(function: Callable[[Array], Array], x: Array, dtype: DTypeLike | None) -> Array:
    result = function(x if dtype is None else astype(x, dtype, copy=False))
    wanted = _accumulator(x, dtype)
    return result if result.dtype is wanted else _core.cast(result, wanted)


def sum(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Array:
    """The sum. Integers add up in 64 bits, and floats as a tree, so the error stays small."""
    return _accumulate(lambda x: reduce(_core.sum, x, axis, keepdims), as_array(x), dtype)


def prod(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Array:
    """The product, with the dtype of `sum`."""
    return _accumulate(lambda x: reduce(_core.prod, x, axis, keepdims), as_array(x), dtype)


def trace(
    x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Array:
    """The sum of a diagonal."""
    return sum(diagonal(x, offset, axis1, axis2), -1, dtype)


def max(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The greatest value, or NaN if there is one."""
    return reduce(_core.max, as_array(x), axis, keepdims)


def min(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The least value, or NaN if there is one."""
    return reduce(_core.min, as_array(x), axis, keepdims)


def argmax(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Where the first greatest value or NaN is."""
    return reduce(_core.argmax, as_array(x), axis, keepdims)


def argmin(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Where the first least value or NaN is."""
    return reduce(_core.argmin, as_array(x), axis, keepdims)


def any(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """Whether any value is not zero."""
    return reduce(_core.any, as_array(x), axis, keepdims)


def all(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """Whether no value is zero."""
    return reduce(_core.all, as_array(x), axis, keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """How many values are not zero."""
    return reduce(_core.count_nonzero, as_array(x), axis, keepdims)


def logsumexp(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))`, without overflow."""
    return reduce(_core.logsumexp, as_inexact(x), axis, keepdims)


def _as_floats(x: ArrayLike, dtype: DTypeLike | None) -> Array:
    return as_inexact(x) if dtype is None else astype(x, dtype, copy=False)


def mean(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Array:
    """The mean. That of integers is float32, unless `dtype` is given."""
    return reduce(_core.mean, _as_floats(x, dtype), axis, keepdims)


def _spread(
    function: Callable[[Array, Sequence[int], int], Array], power: float, correction: float
) -> Reduction:
    def over(x: Array, axes: Sequence[int]) -> Array:
        count = math.prod(x.shape[axis] for axis in axes)
        if count <= correction:
            return function(x, axes, 0) * math.nan
        if correction >= 0 and correction == int(correction):
            return function(x, axes, int(correction))
        return function(x, axes, 0) * math.pow(count / (count - correction), power)

    return over


def var(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    """The squared deviations, over their number less `correction`, which NumPy calls `ddof`."""
    return reduce(_spread(_core.var, 1, correction or ddof), _as_floats(x, dtype), axis, keepdims)


def std(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    """The standard deviation, which is the square root of `var`."""
    function = _spread(_core.standard_deviation, 0.5, correction or ddof)
    return reduce(function, _as_floats(x, dtype), axis, keepdims)


def quantile(
    x: ArrayLike, q: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False
) -> Array:
    """The values below which these fractions lie, by linear interpolation."""
    fractions = np.asarray(q, float)
    listed = fractions.ravel().tolist()
    result = reduce(lambda x, axes: _core.quantile(x, axes, listed), as_inexact(x), axis, keepdims)
    return _core.reshape(result, fractions.shape + result.shape[1:])


def percentile(
    x: ArrayLike, q: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False
) -> Array:
    """As `quantile`, in hundredths."""
    return quantile(x, np.asarray(q, float) / 100, axis, keepdims=keepdims)


def median(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The middle value, or the mean of the middle two."""
    return quantile(x, 0.5, axis, keepdims=keepdims)


def _scan(
    function: Callable[[Array, int], Array],
    x: Array,
    axis: int | None,
    dtype: DTypeLike | None,
    initial: int | None,
) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} needs an `axis` to go along")
    x = ravel(x) if x.ndim == 0 else x
    own = normalize_axis_index(axis or 0, x.ndim)
    result = _accumulate(lambda x: function(x, own), x, dtype)
    if initial is None:
        return result
    widths = [(int(other == own), 0) for other in range(x.ndim)]
    return _core.pad(result, widths, (initial, result.dtype))


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running sum along an axis, which may start with 0."""
    return _scan(_core.cumsum, as_array(x), axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running product along an axis, which may start with 1."""
    return _scan(_core.cumprod, as_array(x), axis, dtype, 1 if include_initial else None)


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """As `cumulative_sum`, and with no axis over the flattened array."""
    return cumulative_sum(ravel(x) if axis is None else x, axis=axis, dtype=dtype)


def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """As `cumulative_prod`, and with no axis over the flattened array."""
    return cumulative_prod(ravel(x) if axis is None else x, axis=axis, dtype=dtype)


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Each entry of an axis less the one before it, taken `n` times over."""
    x = as_array(x)
    axis = normalize_axis_index(axis, x.ndim)
    if prepend is not None or append is not None:
        edge = [1 if own == axis else size for own, size in enumerate(x.shape)]
        parts = promoted(*(part for part in (prepend, x, append) if part is not None))
        x = concat([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    return _core.diff(x, as_count(n), axis)


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """How often each whole number from 0 occurs, or the sum of its weights. The greatest decides
    the result's length, so this waits for the device."""
    x = as_array(x)
    length = as_count(minlength)
    if x.size:
        if min(x) < 0:
            raise ValueError(f"bincount: the value {min(x)} is negative")
        length = builtins.max(length, int(max(x)) + 1)
    if weights is None:
        return checked(_core.bincount(x, length))
    values = as_inexact(beside(x, weights))
    return _core.index_add(zeros(length, values.dtype, device=x.device), x, values)


def histogram(
    x: ArrayLike, /, bins: int = 10, range: tuple[float, float] | None = None
) -> tuple[Array, Array]:
    """The counts in equal bins, and the bins' edges. With no range it waits for the device."""
    x = as_inexact(x)
    low, high = range or ((float(min(x)), float(max(x))) if x.size else (0.0, 1.0))
    if low == high:
        low, high = low - 0.5, high + 0.5
    edges = linspace(low, high, as_count(bins) + 1, dtype=x.dtype, device=x.device)
    return _core.histogram(x, bins, low, high), edges
