"""The elementwise functions that are not native all the way."""

from __future__ import annotations

import builtins

from . import _core
from ._convert import ArrayLike, as_array, as_inexact, astype, beside, promoted
from ._core import Array
from ._creation import zeros_like
from ._dtypes import bool as bool_dtype
from ._dtypes import finfo, iinfo, int64


def real(x: ArrayLike, /) -> Array:
    """A view of the real parts."""
    x = as_array(x)
    return x._part(True) if x.dtype.kind == "c" else x


def imag(x: ArrayLike, /) -> Array:
    """A view of the imaginary parts. Those of real numbers are read-only zeros."""
    x = as_array(x)
    return x._part(False) if x.dtype.kind == "c" else zeros_like(x)._read_only()


def round(x: ArrayLike, /, decimals: int = 0) -> Array:
    """Rounded to so many decimals. Halfway, the even digit wins."""
    x = as_array(x)
    if decimals == 0 or (decimals > 0 and x.dtype.kind not in "fc"):
        return _core.rint(x)
    if x.dtype.kind not in "fc":
        unit: int = 10 ** builtins.min(-decimals, 19)
        quotient, rest = astype(x, int64) // unit, astype(x, int64) % unit
        goes_up = (2 * rest > unit) | ((2 * rest == unit) & (quotient % 2 == 1))
        return astype((quotient + goes_up) * unit, x.dtype)
    scale = 10.0 ** builtins.abs(decimals)
    return _core.rint(x * scale) / scale if decimals > 0 else _core.rint(x / scale) * scale


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere."""
    accept, reject = promoted(x1, x2, like=condition if isinstance(condition, Array) else None)
    return _core.select(astype(beside(accept, condition), bool_dtype, copy=False), accept, reject)


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """Each element, brought within bounds. A bound of `None` is no bound."""
    x = as_array(x)
    if x.dtype.kind in "iu":
        limits = iinfo(x)
        min = None if isinstance(min, int) and min <= limits.min else min
        max = None if isinstance(max, int) and max >= limits.max else max
    if min is None:
        return x.copy() if max is None else _core.minimum(x, max)
    return _core.maximum(x, min) if max is None else _core.clamp(*promoted(x, min, max))


def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`."""
    first, second = map(as_inexact, promoted(a, b))
    return _core.isclose(first, second, rtol, atol)


def allclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    """Whether `isclose` holds everywhere. This waits for the device."""
    return bool(isclose(a, b, rtol, atol).all())


def array_equal(a: ArrayLike, b: ArrayLike) -> bool:
    """Whether two arrays have the same shape and values. This waits for the device."""
    first, second = promoted(a, b)
    return first.shape == second.shape and bool((first == second).all())


def nan_to_num(
    x: ArrayLike, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    """With numbers for NaN and the infinities, which are by default the dtype's ends."""
    x = as_array(x)
    if x.dtype.kind == "c":
        z = x.copy()
        z.real = nan_to_num(x.real, nan=nan, posinf=posinf, neginf=neginf)
        z.imag = nan_to_num(x.imag, nan=nan, posinf=posinf, neginf=neginf)
        return z
    if x.dtype.kind != "f":
        return x.copy()
    y = where(x == float("inf"), finfo(x).max if posinf is None else posinf, x)
    y = where(x == -float("inf"), finfo(x).min if neginf is None else neginf, y)
    return where(_core.isnan(x), nan, y)


def interp(x: ArrayLike, xp: ArrayLike, fp: ArrayLike) -> Array:
    """At each `x`, the value of the straight lines through some points, whose `xp` ascend."""
    return _core.interp(*map(as_inexact, promoted(x, xp, fp)))
