"""Arrays to NumPy, to text and to pickles."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _core
from ._convert import from_numpy
from ._core import Array
from ._devices import restore_device
from ._dlpack import host_copy
from ._dtypes import as_dtype, bfloat16, float32, in_numpy, uint16

# NumPy's names for our functions, where they differ.
_UFUNCS = {"invert": "bitwise_invert", "conjugate": "conj", "fabs": "abs"}


def to_numpy(
    x: Array, dtype: npt.DTypeLike | None = None, copy: bool | None = None
) -> npt.NDArray[Any]:
    """The values as they are now, for `numpy.asarray`. They are read-only unless they are a `copy`,
    since on the CPU they are the array's own memory. bfloat16 becomes float32."""
    if x.dtype is bfloat16 and copy is not False:
        x = _core.cast(x, float32)
    elif x.dtype is bfloat16:
        raise ValueError("NumPy has no bfloat16, so it takes a copy; leave out `copy=False`")
    values = host_copy(x) if copy else _core.numpy_snapshot(x, copy is False)
    return np.asarray(values, dtype, copy=False if copy is False else None)


def apply_ufunc(x: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """Runs a NumPy function such as `numpy.sin` where the array is."""
    own = getattr(sys.modules["anygpu"], _UFUNCS.get(ufunc.__name__, ufunc.__name__), None)
    if own is not None and method == "__call__" and not options:
        return own(*inputs)
    written = inputs[:1] if method == "at" else options.get("out", ())
    if any(isinstance(array, Array) for array in written):
        raise TypeError(f"numpy.{ufunc.__name__} cannot write to an anygpu array; assign to it")
    if any(isinstance(array, Array) and array.device.api != "cpu" for array in inputs):
        raise TypeError(
            f"numpy.{ufunc.__name__} cannot run like this on {x.device!r}; "
            "use anygpu's functions, or move the values with `numpy.asarray`"
        )

    def on_host(value: object) -> object:
        return to_numpy(value) if isinstance(value, Array) else value

    options = {name: on_host(value) for name, value in options.items()}
    return getattr(ufunc, method)(*map(on_host, inputs), **options)


def _text(x: Array, **layout: Any) -> str:
    """As NumPy prints. Of a large array it fetches only what is shown."""
    options = np.get_printoptions()
    edge = options["edgeitems"]
    if x.size <= options["threshold"]:
        return np.array2string(to_numpy(x), **layout)
    # One more entry stands for those that are left out.
    kept = [[*range(edge + 1), *range(n - edge, n)] if n > 2 * edge else range(n) for n in x.shape]
    return np.array2string(to_numpy(x[np.ix_(*kept)]), threshold=0, **layout)


def to_str(x: Array) -> str:
    return str(to_numpy(x)) if x.ndim == 0 else _text(x)


def to_repr(x: Array) -> str:
    values = _text(x, separator=", ", prefix="Array(")
    hides_shape = x.size > np.get_printoptions()["threshold"] or (x.size == 0 and x.ndim > 1)
    shape = f", shape={x.shape}" if hides_shape else ""
    return f"Array({values}{shape}, dtype={x.dtype}, device={x.device.selector!r})"


def reduce_for_pickle(x: Array) -> tuple[Callable[..., Array], tuple[object, ...]]:
    values = _core.numpy_snapshot(x, False).tobytes()
    return restore_array, (values, x.dtype.name, x.shape, x.device.selector)


def restore_array(values: bytes, name: str, shape: tuple[int, ...], selector: str) -> Array:
    """Pickles name this function. The values are row-major and little-endian."""
    dtype = as_dtype(name)
    bits = np.frombuffer(values, uint16 if dtype is bfloat16 else in_numpy(dtype))
    return from_numpy(bits.reshape(shape), dtype, None, restore_device(selector))
