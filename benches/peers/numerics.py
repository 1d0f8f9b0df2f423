"""NumPy's linear algebra and SciPy's transforms, as `numerics.rs` runs them."""

import functools
import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Work = Callable[[], object]


def factorisation(name: str, count: int, size: int) -> Work:
    """In f64, which NumPy computes in whatever it is given."""
    rng = np.random.default_rng(0)
    a = rng.standard_normal((count, size, size))
    if name == "solve":
        return functools.partial(np.linalg.solve, a, rng.standard_normal((count, size, 1)))
    if name in ("cholesky", "eigh"):
        a = a @ a.mT + np.eye(size)
    return functools.partial(getattr(np.linalg, name), a)


def transform(name: str, rows: int, columns: int) -> Work:
    import scipy.fft

    rng = np.random.default_rng(0)
    real = rng.standard_normal((rows, columns), dtype=np.float32)
    x: NDArray[np.generic] = real if name == "rfft2" else real + 1j * real[::-1, ::-1]
    return functools.partial(getattr(scipy.fft, name), x, workers=os.cpu_count())
