"""Other arrangements of the same values. Where NumPy gives a view, so do these."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import _core
from ._convert import (
    ArrayLike,
    ShapeLike,
    as_array,
    as_count,
    as_integers,
    as_shape,
    beside,
    checked,
    promoted,
)
from ._core import Array

Axes: TypeAlias = int | Sequence[int]

_ALL = slice(None)
# Each part takes memory on the host, even if it is empty.
_MAX_PARTS = 2**24


def as_axes(axis: Axes | None, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def along(axis: int, subscript: Any) -> tuple[Any, ...]:
    """The key that applies a subscript to one axis, and keeps a view a view."""
    return (*[_ALL] * axis, subscript, ...)


def reshape(x: ArrayLike, /, shape: ShapeLike, *, copy: bool | None = None) -> Array:
    """The same row-major values in another shape, of which one size may be -1."""
    x, sizes = as_array(x), as_integers(shape)
    if -1 in sizes:
        known = -math.prod(sizes)
        if sizes.count(-1) > 1 or known <= 0 or x.size % known:
            raise ValueError(f"cannot reshape an array of shape {x.shape} into {sizes}")
        sizes = tuple(x.size // known if size == -1 else size for size in sizes)
    sizes = as_shape(sizes)
    view = None if copy else x._reshaped(sizes)
    if view is None and copy is False:
        raise ValueError(f"no strides give this view the shape {sizes}; leave out `copy=False`")
    return _core.reshape(x, sizes) if view is None else view


def ravel(x: ArrayLike, /) -> Array:
    """All the values as a vector, in row-major order."""
    return reshape(x, -1)


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """With the axes in another order: the result's axis `i` is `axes[i]`."""
    x = as_array(x)
    return x._permuted(normalize_axis_tuple(axes, x.ndim))


def transpose(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    """As `permute_dims`, and by default with the axes reversed."""
    x = as_array(x)
    return permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def swapaxes(x: ArrayLike, axis1: int, axis2: int, /) -> Array:
    """With two axes exchanged."""
    x = as_array(x)
    first, second = normalize_axis_tuple((axis1, axis2), x.ndim, allow_duplicate=True)
    axes = list(range(x.ndim))
    axes[first], axes[second] = second, first
    return x._permuted(axes)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """With the last two axes exchanged."""
    return swapaxes(x, -2, -1)


def moveaxis(x: ArrayLike, source: Axes, destination: Axes, /) -> Array:
    """With some axes in new places. The others keep their order."""
    x = as_array(x)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError(f"moveaxis: got {source} and {destination}; give as many of each")
    moved = dict(zip(destinations, sources, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return x._permuted([moved[axis] if axis in moved else next(others) for axis in range(x.ndim)])


def expand_dims(x: ArrayLike, /, axis: Axes = 0) -> Array:
    """With new axes of size 1, at these places in the result."""
    x = as_array(x)
    ndim = x.ndim + len(as_integers(axis))
    new = as_axes(axis, ndim)
    return x[tuple(None if own in new else _ALL for own in range(ndim))]


def squeeze(x: ArrayLike, /, axis: Axes | None = None) -> Array:
    """Without some axes of size 1, and by default without them all."""
    x = as_array(x)
    ones = {own for own, size in enumerate(x.shape) if size == 1}
    dropped = ones if axis is None else set(as_axes(axis, x.ndim))
    if not dropped <= ones:
        raise ValueError(f"squeeze on shape {x.shape}: only axes of size 1 can go, not {axis}")
    return x[(*(0 if own in dropped else _ALL for own in range(x.ndim)), ...)]


def flip(x: ArrayLike, /, axis: Axes | None = None) -> Array:
    """With some axes reversed, and by default all."""
    x = as_array(x)
    axes = as_axes(axis, x.ndim)
    return x[(*(slice(None, None, -1) if own in axes else _ALL for own in range(x.ndim)), ...)]


def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A diagonal over two axes, as a new last axis. 1 is the one above the main diagonal."""
    return moveaxis(x, (axis1, axis2), (-2, -1))._diagonal(offset)


def broadcast_shapes(*shapes: ShapeLike) -> tuple[int, ...]:
    """The shape that some shapes broadcast to."""
    return np.broadcast_shapes(*map(as_shape, shapes))


def broadcast_to(x: ArrayLike, /, shape: ShapeLike) -> Array:
    """A view that repeats axes of size 1, and adds leading ones. If it repeats, it is read-only."""
    return as_array(x)._broadcast(as_shape(shape))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """Each array, broadcast to the shape that they have together."""
    converted = [as_array(x) for x in arrays]
    shape = broadcast_shapes(*(x.shape for x in converted))
    return tuple(x._broadcast(shape) for x in converted)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The entries of an axis, each without that axis."""
    x = as_array(x)
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(x[along(axis, index)] for index in range(x.shape[axis]))


def split(x: ArrayLike, sections: int | Sequence[int], /, axis: int = 0) -> list[Array]:
    """An axis in so many equal parts, or in parts that start at these indices."""
    x = as_array(x)
    axis = normalize_axis_index(axis, x.ndim)
    size = x.shape[axis]
    if np.ndim(sections) == 0:
        (count,) = as_integers(sections)
        if not 1 <= count <= _MAX_PARTS or size % count:
            raise ValueError(
                f"split: {size} entries do not make {count} equal parts, or it is too many"
            )
        sections = [size // count * part for part in range(1, count)]
    bounds = itertools.pairwise([0, *as_integers(sections), size])
    return [x[along(axis, slice(start, stop))] for start, stop in bounds]


def concat(arrays: Sequence[ArrayLike] | Array, /, axis: int | None = 0) -> Array:
    """Joins arrays along an axis, or with `None` as one vector."""
    parts = promoted(*arrays)
    if axis is None:
        return _core.concatenate([ravel(x) for x in parts], 0)
    return _core.concatenate(parts, normalize_axis_index(axis, parts[0].ndim) if parts else 0)


def stack(arrays: Sequence[ArrayLike] | Array, /, axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    parts = promoted(*arrays)
    return _core.stack(parts, normalize_axis_index(axis, parts[0].ndim + 1) if parts else 0)


def hstack(arrays: Sequence[ArrayLike], /) -> Array:
    """Joins vectors end to end, and other arrays along their second axis."""
    parts = [x[None] if x.ndim == 0 else x for x in promoted(*arrays)]
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(arrays: Sequence[ArrayLike], /) -> Array:
    """Joins arrays along their first axis. A vector counts as a row."""
    return concat([reshape(x, (1, x.size)) if x.ndim < 2 else x for x in promoted(*arrays)])


def tile(x: ArrayLike, repetitions: ShapeLike, /) -> Array:
    """The whole array several times along each of the last axes."""
    return _core.tile(as_array(x), as_shape(repetitions))


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: int | None = None) -> Array:
    """Each entry of an axis several times in a row. An array of counts waits for the device."""
    x = ravel(x) if axis is None else as_array(x)
    axis = normalize_axis_index(axis or 0, x.ndim)
    if isinstance(repeats, int | np.integer):
        return _core.repeat(x, as_count(repeats), axis)
    return _core.repeat_each(x, broadcast_to(beside(x, repeats), x.shape[axis]), axis)


def roll(x: ArrayLike, /, shift: ShapeLike, axis: Axes | None = None) -> Array:
    """Moves entries on along some axes. Those that pass one end come in at the other."""
    x = as_array(x)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    axes = normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    x = x.copy()
    for distance, own in np.broadcast(as_integers(shift), axes):
        x = _core.roll(x, int(distance), int(own))
    return x


def pad(
    x: ArrayLike,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
    *,
    constant_values: complex = 0,
) -> Array:
    """With more entries before and after each axis."""
    x = as_array(x)
    pairs = np.broadcast_to(pad_width, (x.ndim, 2))
    widths = [(as_count(before), as_count(after)) for before, after in pairs]
    if mode == "constant":
        return _core.pad(x, widths, (constant_values, x.dtype))
    return _core.pad_with(x, widths, mode)


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """The entries of an axis at integer indices, or with no axis those of the flattened array."""
    x = ravel(x) if axis is None else as_array(x)
    return x[along(normalize_axis_index(axis or 0, x.ndim), indices)].copy()


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int = -1) -> Array:
    """For each index, the element that it names along an axis, at its own place on the others."""
    x = as_array(x)
    return checked(_core.take_along_axis(x, beside(x, indices), normalize_axis_index(axis, x.ndim)))
