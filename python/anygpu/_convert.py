"""Makes arrays of what users give, and brings operands to one dtype."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core, _dlpack
from ._core import Array, Device
from ._devices import DeviceLike, as_device
from ._dtypes import DType, DTypeLike, as_dtype, float32, in_numpy

ArrayLike: TypeAlias = Array | npt.ArrayLike | Sequence[Array]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

_NUMBERS = (int, float, complex)
_SEQUENCES = (list, tuple)
_NARROWER = {"float64": "float32", "complex128": "complex64"}


def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Array:
    """An array of numbers, nested lists, or any library's array. Python's floats give float32.

    One of our arrays stays on its device, and all else goes to the default one. With `copy=False`
    the result shares the memory of a contiguous NumPy array on the CPU.
    """
    if isinstance(obj, Array):
        return _converted(obj, dtype, device, copy)
    if type(obj) in (*_NUMBERS, bool, range) or isinstance(obj, _SEQUENCES):
        if copy is False:
            raise ValueError(f"a {type(obj).__name__} has to be copied; leave out `copy=False`")
        return from_literal(obj, dtype, device)
    if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        values, own = _dlpack.take(obj, may_move=device is not None and copy is not False)
    else:
        values = np.asarray(obj, copy=False if copy is False else None)
        own = None
    return from_numpy(values, own, dtype, as_device(device), copy)


def from_numpy(
    values: npt.NDArray[Any],
    own: DType | None,
    dtype: DTypeLike | None,
    device: Device,
    copy: bool | None = None,
) -> Array:
    """`own` is the dtype whose bits the values hold, if that is not NumPy's."""
    if own is None and values.dtype.kind == "O" and dtype is not None:
        values = values.astype(in_numpy(as_dtype(dtype)))
    own = own or as_dtype(values.dtype)
    wanted = own if dtype is None else as_dtype(dtype)
    is_native = values.dtype.isnative
    if copy is False:
        if not (wanted is own and is_native and values.flags.c_contiguous and device.api == "cpu"):
            raise ValueError(
                "only a C-contiguous array in its own dtype can be shared, and only on the CPU; "
                "leave out `copy=False`"
            )
        return _core.borrow_from_numpy(values, own, device)
    if isinstance(own, np.dtype) and (wanted is not own or not is_native):
        # On the host, since the device may lack the old dtype.
        _check_cast(own, wanted)
        own = in_numpy(wanted)
        values = values.astype(own)
    x = _core.copy_from_numpy(values, own, device)
    return x if wanted is own else _core.cast(x, wanted)


def from_literal(
    obj: Any, dtype: DTypeLike | None, device: DeviceLike | None, keeps_doubles: bool = False
) -> Array:
    """Of a number, or of nested sequences of numbers and arrays."""
    types = _leaf_types(obj)
    if Array in types:
        parts = obj if device is None else [asarray(part, dtype, device=device) for part in obj]
        return asarray(_core.stack(promoted(*parts, like=_first_array(parts)), 0), dtype)
    if dtype is not None:
        values = np.asarray(obj, in_numpy(as_dtype(dtype)))
    else:
        values = np.asarray(obj)
        is_untyped = types <= {*_NUMBERS, bool, range}
        if is_untyped and not keeps_doubles and values.dtype.name in _NARROWER:
            values = values.astype(_NARROWER[values.dtype.name])
    return from_numpy(values, None, dtype, as_device(device))


def _leaf_types(obj: object) -> set[type]:
    if not isinstance(obj, _SEQUENCES):
        return {type(obj)}
    types: set[type] = set(map(type, obj))
    if any(issubclass(own, _SEQUENCES) for own in types):
        return set().union(*map(_leaf_types, obj))
    return types


def _first_array(obj: Any) -> Array:
    if isinstance(obj, Array):
        return obj
    return _first_array(next(part for part in obj if Array in _leaf_types(part)))


def _converted(
    x: Array, dtype: DTypeLike | None, device: DeviceLike | None, copy: bool | None
) -> Array:
    wanted = x.dtype if dtype is None else as_dtype(dtype)
    target = x.device if device is None else as_device(device)
    if wanted is x.dtype and target == x.device:
        return x.copy() if copy else x
    if copy is False:
        raise ValueError("another dtype or device takes a copy; leave out `copy=False`")
    _check_cast(x.dtype, wanted)
    # The CPU converts if either end is there, since it has every dtype.
    if target.api == "cpu":
        return _core.cast(_core.transfer(x, target), wanted)
    return _core.transfer(_core.cast(x, wanted), target)


def _check_cast(own: DType, wanted: DType) -> None:
    if own.kind == "c" and wanted.kind not in "cb":
        raise TypeError(f"{wanted} cannot hold complex numbers; take their `real` parts")


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Array:
    """The values in another dtype. A float loses its fraction as an integer, and saturates."""
    return asarray(x, as_dtype(dtype), device=device, copy=copy or None)


def as_array(x: ArrayLike) -> Array:
    return x if type(x) is Array else asarray(x)


def as_inexact(x: ArrayLike) -> Array:
    x = as_array(x)
    return x if x.dtype.kind in "fc" else _core.cast(x, float32)


def as_operand(
    obj: object, device: Device | None = None, dtype: DType | None = None
) -> Array | complex | None:
    """What an object is beside an array of this device and dtype, or `None` if it is no operand."""
    if isinstance(obj, np.generic | np.ndarray) and obj.ndim == 0:
        obj = obj.item()
    if isinstance(obj, (Array, *_NUMBERS)):
        return obj
    if isinstance(obj, (*_SEQUENCES, range)):
        keeps_doubles = dtype is not None and dtype.name in _NARROWER
        return from_literal(obj, None, None if Array in _leaf_types(obj) else device, keeps_doubles)
    if not hasattr(obj, "__array__"):
        return None
    if device is not None and device.api != "cpu":
        raise ValueError(
            f"one operand is on {device!r} and the other is a {type(obj).__name__} on the host; "
            "move it with `anygpu.asarray(values, device=x.device)`"
        )
    return asarray(obj, device=device)


def beside(x: Array, other: ArrayLike) -> Array:
    """An operand that does not promote with `x`, on the same device."""
    operand = as_operand([other] if isinstance(other, _NUMBERS) else other, x.device, x.dtype)
    if not isinstance(operand, Array):
        return asarray(other, device=x.device)
    return operand[0] if isinstance(other, _NUMBERS) else operand


def promoted(*operands: object, like: Array | None = None) -> list[Array]:
    """As arrays of one dtype. Numbers and lists join the first array, or else `like`."""
    like = next((x for x in operands if isinstance(x, Array)), like)
    device, own = (None, None) if like is None else (like.device, like.dtype)
    arrays, numbers, converted = [], [], []
    for given in operands:
        operand = given if isinstance(given, Array) else as_operand(given, device, own)
        if operand is None:
            raise TypeError(f"expected an array or a number, but got {type(given)}")
        if isinstance(operand, Array):
            arrays.append(operand.dtype)
        else:
            numbers.append(operand)
        converted.append(operand)
    dtype = _core.promote(arrays, numbers)
    return [
        (x if x.dtype is dtype else _core.cast(x, dtype))
        if isinstance(x, Array)
        else _core.full((), (x, dtype), as_device(device))
        for x in converted
    ]


def as_subscript(obj: Any, device: Device) -> int | Array:
    if Array in _leaf_types(obj):
        return from_literal(obj, None, None)
    values = np.asarray(obj)
    if values.dtype.kind == "b" or (values.ndim and values.dtype.kind in "iufc"):
        # An empty list has no dtype of its own.
        is_untyped = values.size == 0 and values.dtype.kind == "f"
        return asarray(values, "int64" if is_untyped else None, device=device)
    try:
        return operator.index(obj)
    except TypeError:
        raise IndexError(
            f"{obj!r} is not an index; use integers, slices, `...`, None, "
            "or arrays of integers or bools"
        ) from None


def as_integers(values: ShapeLike) -> tuple[int, ...]:
    if isinstance(values, Sequence) or getattr(values, "ndim", 0) > 0:
        return tuple(map(operator.index, values))  # type: ignore[arg-type]
    return (operator.index(values),)


def as_shape(shape: ShapeLike) -> tuple[int, ...]:
    sizes = as_integers(shape)
    if sizes and not 0 <= min(sizes) <= max(sizes) <= sys.maxsize:
        raise ValueError(f"got sizes {sizes}; each must be from 0 to {sys.maxsize}")
    return sizes


def as_count(count: SupportsIndex) -> int:
    return as_shape(operator.index(count))[0]


def checked(x: Array) -> Array:
    """Raises now for an index out of range, if that takes no wait."""
    return _core.verified(x) if x.device.api == "cpu" else x
