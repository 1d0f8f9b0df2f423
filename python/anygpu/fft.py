"""Fourier transforms, of any length. `n` and `s` cut a signal, or pad it with zeros."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from . import _core
from ._convert import ArrayLike, as_array, as_inexact, as_shape, asarray
from ._core import Array
from ._devices import DeviceLike
from ._dtypes import DTypeLike, float32
from ._manipulation import Axes, as_axes

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Sizes: TypeAlias = Sequence[int] | None

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


_Native: TypeAlias = Callable[[Array, Sequence[int], Sizes, str], Array]


def _over(function: _Native, x: ArrayLike, s: Sizes, axes: Sizes, norm: Norm) -> Array:
    x = as_inexact(x)
    if axes is None:
        axes = range(x.ndim) if s is None else range(-len(s), 0)
    axes = normalize_axis_tuple(axes, x.ndim, allow_duplicate=True)
    if s is not None:
        if len(s) != len(axes):
            raise ValueError(f"got the lengths {s} for the axes {axes}; give one for each")
        s = as_shape([x.shape[axis] if n == -1 else n for n, axis in zip(s, axes, strict=True)])
    return function(x, axes, s, norm or "backward")


def _along(function: _Native, x: ArrayLike, n: int | None, axis: int, norm: Norm) -> Array:
    return _over(function, x, None if n is None else as_shape(n), [axis], norm)


def fft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The transform along one axis."""
    return _along(_core.fftn, x, n, axis, norm)


def ifft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `fft`."""
    return _along(_core.ifftn, x, n, axis, norm)


def rfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The transform of real numbers, as its `n // 2 + 1` frequencies that are not negative."""
    return _along(_core.rfftn, x, n, axis, norm)


def irfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `rfft`. An odd length has to be given."""
    return _along(_core.irfftn, x, n, axis, norm)


def hfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The real spectrum of a signal with Hermitian symmetry, of which half is given."""
    return _along(_core.hfftn, x, n, axis, norm)


def ihfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `hfft`."""
    return _along(_core.ihfftn, x, n, axis, norm)


def fftn(x: ArrayLike, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Array:
    """As `fft`, over several axes, and by default over all."""
    return _over(_core.fftn, x, s, axes, norm)


def fft2(
    x: ArrayLike, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward"
) -> Array:
    """As `fftn`, and by default over the last two axes."""
    return fftn(x, s, axes, norm)


def ifftn(x: ArrayLike, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Array:
    """As `ifft`, over several axes, and by default over all."""
    return _over(_core.ifftn, x, s, axes, norm)


def ifft2(
    x: ArrayLike, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward"
) -> Array:
    """As `ifftn`, and by default over the last two axes."""
    return ifftn(x, s, axes, norm)


def rfftn(x: ArrayLike, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Array:
    """As `rfft`, over several axes, and by default over all."""
    return _over(_core.rfftn, x, s, axes, norm)


def rfft2(
    x: ArrayLike, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward"
) -> Array:
    """As `rfftn`, and by default over the last two axes."""
    return rfftn(x, s, axes, norm)


def irfftn(x: ArrayLike, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Array:
    """As `irfft`, over several axes, and by default over all."""
    return _over(_core.irfftn, x, s, axes, norm)


def irfft2(
    x: ArrayLike, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward"
) -> Array:
    """As `irfftn`, and by default over the last two axes."""
    return irfftn(x, s, axes, norm)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """The frequency of each point of an `fft` of `n` samples that are `d` apart."""
    return asarray(np.fft.fftfreq(n, d), float32 if dtype is None else dtype, device=device)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """The frequency of each point of an `rfft` of `n` samples that are `d` apart."""
    return asarray(np.fft.rfftfreq(n, d), float32 if dtype is None else dtype, device=device)


def fftshift(x: ArrayLike, /, axes: Axes | None = None) -> Array:
    """Moves the frequency 0 to the middle of some axes."""
    x = as_array(x)
    return _core.fftshift(x, as_axes(axes, x.ndim))


def ifftshift(x: ArrayLike, /, axes: Axes | None = None) -> Array:
    """The inverse of `fftshift`."""
    x = as_array(x)
    return _core.ifftshift(x, as_axes(axes, x.ndim))
