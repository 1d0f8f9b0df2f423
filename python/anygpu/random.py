"""Random arrays, made on the device. A seed gives the same values on every device, to within
rounding, but not NumPy's values."""

from __future__ import annotations

import math
import operator
import os
import random as python_random

import numpy as np

from . import _core
from ._convert import ArrayLike, ShapeLike, as_count, as_inexact, as_shape, asarray, astype, beside
from ._core import Array, Device
from ._creation import arange
from ._devices import DeviceLike, as_device
from ._dtypes import DTypeLike, as_dtype, float32, float64, iinfo, int64
from ._manipulation import broadcast_shapes, reshape, take

__all__ = [
    "Generator",
    "choice",
    "default_rng",
    "exponential",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]


class Generator:
    """A source of random arrays on a device, or with no `device` on the default one.

    Floats are float32 unless `dtype` says otherwise, and with no `size` a result has no axes.
    """

    def __init__(self, seed: int | None = None, *, device: DeviceLike | None = None) -> None:
        if seed is not None and operator.index(seed) < 0:
            raise ValueError(f"the seed is {seed}; use one that is not negative")
        self._seeds = python_random.Random(None if seed is None else operator.index(seed))
        self._device = None if device is None else as_device(device)

    def next_seed(self) -> int:
        """64 random bits. Each array is made from a seed of its own."""
        return self._seeds.getrandbits(64)

    def _place(self, device: DeviceLike | None, *parameters: object) -> Device:
        own = next((x.device for x in parameters if isinstance(x, Array)), self._device)
        return as_device(device or own)

    def random(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike = float32,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Floats spread evenly over [0, 1)."""
        own = as_dtype(dtype)
        shape, target = _shape(size), self._place(device)
        if own is float32:
            return _core.uniform(shape, self.next_seed(), target)
        if own is float64:
            return astype(_core.randint(0, 2**53, shape, self.next_seed(), target), own) * 2.0**-53
        raise TypeError(f"random floats are float32 or float64, not {own}; convert with `astype`")

    def standard_normal(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike = float32,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Floats from the normal distribution with a mean of 0 and a deviation of 1."""
        if as_dtype(dtype) is float32:
            return _core.normal(_shape(size), self.next_seed(), self._place(device))
        radius = _core.sqrt(-2 * _core.log1p(-self.random(size, dtype, device=device)))
        return radius * _core.cos(math.tau * self.random(size, dtype, device=device))

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = float32,
        device: DeviceLike | None = None,
    ) -> Array:
        """Floats spread evenly from `low` to `high`."""
        x = self.random(_shape(size, low, high), dtype, device=self._place(device, low, high))
        return astype(x * high + (1 - x) * low, dtype, copy=False)

    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = float32,
        device: DeviceLike | None = None,
    ) -> Array:
        """Floats from the normal distribution with a mean of `loc` and a deviation of `scale`."""
        target = self._place(device, loc, scale)
        x = self.standard_normal(_shape(size, loc, scale), dtype, device=target)
        return astype(x * scale + loc, dtype, copy=False)

    def exponential(
        self,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = float32,
        device: DeviceLike | None = None,
    ) -> Array:
        """Floats from the exponential distribution with a mean of `scale`."""
        x = self.random(_shape(size, scale), dtype, device=self._place(device, scale))
        return astype(-_core.log1p(-x) * scale, dtype, copy=False)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Integers spread evenly from `low` to just before `high`, or from 0 if one is given."""
        start, stop = (0, low + endpoint) if high is None else (low, high + endpoint)
        limits = iinfo(dtype)
        if not limits.min <= start < stop <= min(limits.max + 1, 2**63 - 1):
            raise ValueError(f"{range(start, stop)} is empty, or past {limits.dtype} or int64")
        x = _core.randint(start, stop, _shape(size), self.next_seed(), self._place(device))
        return astype(x, dtype, copy=False)

    def permutation(
        self, x: ArrayLike, axis: int = 0, *, device: DeviceLike | None = None
    ) -> Array:
        """An array with the entries of an axis in a random order, or `arange(x)` in one."""
        values = self._population(x, device)
        order = _core.permutation(values.shape[axis], self.next_seed(), values.device)
        return take(values, order, axis)

    def shuffle(self, x: Array, axis: int = 0) -> None:
        """Puts the entries of an axis in a random order, in place."""
        if not isinstance(x, Array) or x.ndim == 0:
            raise TypeError("shuffle takes an anygpu array with an axis; use `permutation`")
        x[...] = self.permutation(x, axis)

    def choice(
        self,
        a: ArrayLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Random entries of an array's first axis, or of `arange(a)`, with probabilities `p`."""
        values = self._population(a, self._place(device, a, p))
        shape = _shape(size)
        count, entries = math.prod(shape), len(values)
        weights = None if p is None else as_inexact(beside(values, p))
        if weights is not None and weights.shape != (entries,):
            raise ValueError(f"p has the shape {weights.shape}; give one for each of {entries}")
        if replace and weights is None:
            indices = self.integers(entries, size=count, device=values.device)
        elif replace and weights is not None:
            indices = _core.verified(_core.choice(weights, count, self.next_seed()))
        elif count > (entries if weights is None else int((weights > 0).sum())):
            raise ValueError(f"there are not {count} entries to choose; use `replace=True`")
        elif weights is None:
            indices = _core.permutation(entries, self.next_seed(), values.device)[:count]
        else:
            # The first to arrive, of exponential waits with these rates.
            waits = self.exponential(size=entries, device=values.device) / weights
            indices = _core.argsort(waits, 0)[:count]
        return take(values, reshape(indices, shape), 0)

    def _population(self, x: ArrayLike, device: DeviceLike | None) -> Array:
        values = x if isinstance(x, int) else asarray(x, device=self._place(device, x))
        if isinstance(values, int) or values.ndim == 0:
            return arange(as_count(values), device=self._place(device))
        return values


def _shape(size: ShapeLike | None, *parameters: ArrayLike) -> tuple[int, ...]:
    return broadcast_shapes(*map(np.shape, parameters)) if size is None else as_shape(size)


def default_rng(seed: int | None = None, *, device: DeviceLike | None = None) -> Generator:
    """A new `Generator`. With no seed it takes one from the operating system."""
    return Generator(seed, device=device)


_global = Generator()
random = _global.random
standard_normal = _global.standard_normal
uniform = _global.uniform
normal = _global.normal
exponential = _global.exponential
randint = _global.integers
permutation = _global.permutation
shuffle = _global.shuffle
choice = _global.choice
_is_seeded = False


def seed(seed: int | None = None) -> None:
    """Seeds the generator behind this module's functions."""
    global _is_seeded
    _global._seeds = Generator(seed)._seeds
    _is_seeded = seed is not None


def rand(*shape: int, device: DeviceLike | None = None) -> Array:
    """As `random`, with the sizes one by one."""
    return random(shape, device=device)


def randn(*shape: int, device: DeviceLike | None = None) -> Array:
    """As `standard_normal`, with the sizes one by one."""
    return standard_normal(shape, device=device)


def _reseed() -> None:
    """Forked workers would otherwise all draw the same values."""
    if not _is_seeded:
        seed()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)
