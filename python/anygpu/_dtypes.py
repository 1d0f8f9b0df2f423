"""Dtypes, which are NumPy's own objects, and what there is to know about them."""

from __future__ import annotations

import builtins
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core


class BFloat16:
    """The dtype `bfloat16`, which NumPy lacks."""

    name = "bfloat16"
    kind = "f"
    itemsize = 2

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


DType: TypeAlias = np.dtype[Any] | BFloat16
DTypeLike: TypeAlias = npt.DTypeLike | BFloat16

bool = np.dtype("bool")
int8 = np.dtype("int8")
int16 = np.dtype("int16")
int32 = np.dtype("int32")
int64 = np.dtype("int64")
uint8 = np.dtype("uint8")
uint16 = np.dtype("uint16")
uint32 = np.dtype("uint32")
uint64 = np.dtype("uint64")
float16 = np.dtype("float16")
bfloat16 = BFloat16()
float32 = np.dtype("float32")
float64 = np.dtype("float64")
complex64 = np.dtype("complex64")
complex128 = np.dtype("complex128")

_INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
STANDARD = (bool, *_INTEGERS, float32, float64, complex64, complex128)
_BY_NAME: dict[str, DType] = {dtype.name: dtype for dtype in STANDARD}
_BY_NAME |= {"float16": float16, "bfloat16": bfloat16}

# The standard's kinds, as NumPy's letters.
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def as_dtype(dtype: DTypeLike | _core.Array) -> DType:
    """Our object for a dtype, a name or a type, or for the dtype of an array."""
    if isinstance(dtype, _core.Array):
        return dtype.dtype
    if isinstance(dtype, BFloat16) or dtype == "bfloat16":
        return bfloat16
    name = "None" if dtype is None else np.dtype(dtype).name
    if name not in _BY_NAME:
        raise TypeError(f"anygpu has no dtype {name}; convert to one of {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


def in_numpy(dtype: DType) -> np.dtype[Any]:
    """The NumPy dtype that holds all of its values."""
    return float32 if isinstance(dtype, BFloat16) else dtype


def isdtype(dtype: DTypeLike, kind: DType | str | tuple[DType | str, ...]) -> builtins.bool:
    """Whether a dtype is another, or of a kind such as `"real floating"`, or any of several."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"there is no kind {kind!r}; use one of {list(_KINDS)}")
    return as_dtype(dtype).kind in _KINDS[kind]


def result_type(*arrays_and_dtypes: _core.Array | DTypeLike | complex) -> DType:
    """The dtype that operands promote to. A Python number counts only by its kind."""
    if not arrays_and_dtypes:
        raise ValueError("result_type needs at least one array or dtype")
    numbers = [x for x in arrays_and_dtypes if isinstance(x, int | float | complex)]
    dtypes = [as_dtype(x) for x in arrays_and_dtypes if not isinstance(x, int | float | complex)]
    return _core.promote(dtypes, numbers)


def can_cast(from_: _core.Array | DTypeLike, to: DTypeLike, /) -> builtins.bool:
    """Whether a dtype holds all the values of another, by NumPy's rule for safe casts."""
    source, target = as_dtype(from_), as_dtype(to)
    if isinstance(target, BFloat16):
        return source is target or source.itemsize == 1
    return np.can_cast(in_numpy(source), target)


class FloatInfo(NamedTuple):
    """The limits of a floating-point dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's other name for `smallest_normal`."""
        return self.smallest_normal


class IntegerInfo(NamedTuple):
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: _core.Array | DTypeLike, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of a complex one's parts."""
    dtype = as_dtype(type)
    if isinstance(dtype, BFloat16):
        greatest = (2 - 2.0**-7) * 2.0**127
        return FloatInfo(16, 2.0**-7, greatest, -greatest, 2.0**-126, dtype)
    info = np.finfo(dtype)
    limits = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    eps, greatest, least, smallest_normal = limits
    return FloatInfo(info.bits, eps, greatest, least, smallest_normal, as_dtype(info.dtype))


def iinfo(type: _core.Array | DTypeLike, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = as_dtype(type)
    info = np.iinfo(in_numpy(dtype))
    return IntegerInfo(info.bits, info.max, info.min, dtype)
