"""Products of vectors and matrices."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from . import _core
from ._convert import ArrayLike, as_integers, promoted
from ._core import Array
from ._dtypes import bool as bool_dtype
from ._dtypes import int32
from ._manipulation import ravel


def _product(function: Callable[..., Array], *operands: ArrayLike) -> Array:
    """Of bools, as in NumPy, it is whether any term holds."""
    arrays = promoted(*operands)
    if arrays and arrays[0].dtype is bool_dtype:
        return function(*(_core.cast(x, int32) for x in arrays)) != 0
    return function(*arrays)


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 @ x2`. The last two axes are the matrices, and the others broadcast."""
    return _product(_core.matmul, x1, x2)


def dot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """NumPy's `dot`, which for vectors and matrices is `matmul`."""
    return _product(_core.dot, x1, x2)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix of each element of one times each of the other."""
    column, row = promoted(x1, x2)
    return ravel(column)[:, None] * ravel(row)


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[int | Sequence[int]] = 2
) -> Array:
    """The sums of products over pairs of axes: two lists, or so many last and first ones."""
    if isinstance(axes, int):
        if not 0 <= axes <= min(np.ndim(x1), np.ndim(x2)):
            raise ValueError(f"tensordot: axes is {axes}; give a count that both arrays have")
        axes = (range(-axes, 0), range(axes))
    first, second = map(as_integers, axes)
    return _product(lambda a, b: _core.tensordot(a, b, first, second), x1, x2)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The dot products of the vectors along an axis, with those of `x1` conjugated."""
    return _product(lambda a, b: _core.vecdot(a, b, axis), x1, x2)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors along an axis of size 3."""
    first, second = promoted(x1, x2)
    return _core.cross(first, second, axis)


def einsum(subscripts: str, /, *operands: ArrayLike, optimize: object = True) -> Array:
    """Multiplies arrays, and sums over the labels that the result lacks. It always optimises."""
    return _product(lambda *arrays: _core.einsum(subscripts, arrays), *operands)
