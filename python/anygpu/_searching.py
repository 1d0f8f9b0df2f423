"""Sorting, searching and sets."""

from __future__ import annotations

from typing import Literal, NamedTuple

from numpy.lib.array_utils import normalize_axis_index

from . import _core
from ._convert import ArrayLike, as_array, as_count, beside, promoted
from ._core import Array
from ._manipulation import ravel


def sort(
    x: ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """The values in order along an axis. It is always stable, and NaN is the greatest."""
    x, axis = _along(x, axis)
    return _core.top_k(x, x.shape[axis], axis)[0] if descending else _core.sort(x, axis)


def argsort(
    x: ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """The indices that `sort` takes."""
    x, axis = _along(x, axis)
    return _core.top_k(x, x.shape[axis], axis)[1] if descending else _core.argsort(x, axis)


def _along(x: ArrayLike, axis: int | None) -> tuple[Array, int]:
    x = ravel(x) if axis is None else as_array(x)
    return x, normalize_axis_index(axis or 0, x.ndim)


def top_k(x: ArrayLike, k: int, /, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` greatest values along an axis, greatest first, and their indices."""
    x, axis = _along(x, axis)
    values, indices = _core.top_k(x, as_count(k), axis)
    return values, indices


def searchsorted(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> Array:
    """For each value of `x2`, the index at which it would go into the sorted vector `x1`."""
    ordered, values = promoted(x1, x2)
    if sorter is not None:
        ordered = ordered[beside(ordered, sorter)]
    return _core.searchsorted(ordered, values, side)


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero. This waits for the device."""
    return tuple(_core.nonzero(as_array(x)))


def flatnonzero(x: ArrayLike, /) -> Array:
    """The row-major positions of the elements that are not zero. This waits for the device."""
    return nonzero(ravel(x))[0]


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` is among those of `x2`."""
    found = _core.isin(*promoted(x1, x2))
    return ~found if invert else found


class UniqueAll(NamedTuple):
    """The distinct values, where each first occurs, each element's value, and their counts."""

    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    """The distinct values, and how often each occurs."""

    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    """The distinct values, and for each element the index of its own."""

    values: Array
    inverse_indices: Array


def unique_values(x: ArrayLike, /) -> Array:
    """The distinct values in ascending order, and then every NaN. This waits for the device."""
    return _core.unique(as_array(x))


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """As `unique_values`, with where and how often each occurs."""
    return UniqueAll(*_core.unique_all(as_array(x)))


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """As `unique_values`, with how often each occurs."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """As `unique_values`, with the indices that make `x` of them."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique(
    x: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Array | tuple[Array, ...]:
    """NumPy's form of `unique_values` and `unique_all`."""
    wanted = (True, return_index, return_inverse, return_counts)
    if not any(wanted[1:]):
        return unique_values(x)
    return tuple(part for part, is_wanted in zip(unique_all(x), wanted, strict=True) if is_wanted)
