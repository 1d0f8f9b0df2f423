"""The methods of arrays and devices that are not native. `_core.pyi` has their types."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from . import _core, _devices, _dlpack, _exchange
from . import _elementwise as elementwise
from . import _manipulation as manipulation
from . import _products as products
from . import _reductions as reductions
from . import _searching as searching
from ._convert import ArrayLike, ShapeLike, as_operand, asarray, astype
from ._core import Array, Device
from ._devices import DeviceInfo, DeviceLike, Stats
from ._dtypes import DTypeLike, as_dtype

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _with_out(function: Callable[..., Array]) -> Callable[..., Array]:
    """`numpy.sum(x)` and its like call the array's method, with `out=None`."""

    @functools.wraps(function)
    def method(*arguments: Any, out: None = None, **options: Any) -> Array:
        if out is not None:
            raise TypeError(f"{function.__name__} takes no `out`; assign its result")
        return function(*arguments, **options)

    return method


def _one_or_many(values: tuple[Any, ...]) -> Any:
    """Of `x.reshape(2, 3)` or `x.reshape((2, 3))`."""
    return values[0] if len(values) == 1 else values


def reshape(x: Array, *shape: ShapeLike, copy: bool | None = None) -> Array:
    """As the function, with the sizes in a tuple or one by one."""
    return manipulation.reshape(x, _one_or_many(shape), copy=copy)


def transpose(x: Array, *axes: Any) -> Array:
    """As the function, with the axes in a tuple or one by one."""
    return manipulation.transpose(x, _one_or_many(axes) if axes else None)


def flatten(x: Array) -> Array:
    """A copy of all the values as a vector."""
    return manipulation.reshape(x, -1, copy=True)


def view(x: Array, dtype: DTypeLike) -> Array:
    """The same bits as another dtype. Unlike NumPy's, it is a read-only copy."""
    return _core.bitcast(x, as_dtype(dtype))._read_only()


def fill(x: Array, value: ArrayLike) -> None:
    """Writes one value throughout."""
    x[...] = value


def sort(x: Array, axis: int = -1) -> None:
    """Sorts along an axis, in place."""
    x[...] = searching.sort(x, axis)


def tolist(x: Array) -> Any:
    """The values as nested lists of Python's numbers. This waits for the device."""
    return _exchange.to_numpy(x).tolist()


def to_device(x: Array, device: DeviceLike, /, *, stream: None = None) -> Array:
    """The same values on another device, or this array if it is there already."""
    if stream is not None:
        raise ValueError("each device has one stream; leave out `stream`")
    return asarray(x, device=_devices.as_device(device))


def detach(x: Array) -> Array:
    """A copy through which no gradient flows."""
    return _core.detach(x)


def __array_namespace__(x: Array, /, *, api_version: str | None = None) -> ModuleType:
    """The module `anygpu`."""
    if api_version not in (None, *API_VERSIONS):
        raise ValueError(f"there is no array API {api_version!r}; use one of {API_VERSIONS}")
    return sys.modules["anygpu"]


def __len__(x: Array) -> int:
    if x.ndim == 0:
        raise TypeError("an array with no axes has no length")
    return x.shape[0]


def __iter__(x: Array) -> Iterator[Array]:
    return map(x.__getitem__, range(len(x)))


def __contains__(x: Array, value: ArrayLike) -> bool:
    return bool(reductions.any(x == value))


def __bool__(x: Array, /) -> bool:
    if x.size != 1:
        raise ValueError(f"an array of shape {x.shape} has no truth value; use `any` or `all`")
    return bool(x.item())


def _number(x: Array) -> Any:
    if x.size != 1:
        raise TypeError(f"an array of shape {x.shape} is not one number; reduce it first")
    return x.item()


def __int__(x: Array, /) -> int:
    return int(_number(x))


def __float__(x: Array, /) -> float:
    return float(_number(x))


def __complex__(x: Array, /) -> complex:
    return complex(_number(x))


def __index__(x: Array, /) -> int:
    if x.dtype.kind not in "iu" or x.ndim:
        raise TypeError(f"an array of {x.dtype} and shape {x.shape} is not an index")
    return operator.index(_number(x))


def __format__(x: Array, specification: str) -> str:
    return format(_number(x), specification) if specification else str(x)


def __round__(x: Array, decimals: int | None = None) -> Any:
    return round(_number(x), decimals) if x.ndim == 0 else elementwise.round(x, decimals or 0)


def __matmul__(x: Array, other: ArrayLike, /) -> Any:
    operand = as_operand(other, x.device, x.dtype)
    return NotImplemented if operand is None else products.matmul(x, operand)


def __rmatmul__(x: Array, other: ArrayLike, /) -> Any:
    operand = as_operand(other, x.device, x.dtype)
    return NotImplemented if operand is None else products.matmul(operand, x)


def __imatmul__(x: Array, other: ArrayLike, /) -> Array:
    product = products.matmul(x, other)
    if product.shape != x.shape or product.dtype.kind != x.dtype.kind:
        raise ValueError(f"the product is {product.dtype} {product.shape}; use the plain `@`")
    x[...] = product
    return x


def __divmod__(x: Array, other: ArrayLike) -> tuple[Array, Array]:
    return x // other, x % other


def __rdivmod__(x: Array, other: ArrayLike) -> tuple[Array, Array]:
    return _core.floor_divide(other, x), _core.remainder(other, x)


def _part(get: Callable[[Array], Array]) -> property:
    return property(get, lambda x, values: fill(get(x), values), doc=get.__doc__)


_OWN: list[Callable[..., Any]] = [
    *(reshape, transpose, flatten, view, fill, sort, tolist, to_device, detach),
    *(__array_namespace__, __len__, __iter__, __contains__, __format__, __round__),
    *(__bool__, __int__, __float__, __complex__, __index__),
    *(__matmul__, __rmatmul__, __imatmul__, __divmod__, __rdivmod__),
    *(astype, manipulation.ravel, manipulation.squeeze, manipulation.swapaxes),
    *(manipulation.diagonal, manipulation.repeat, searching.argsort, searching.nonzero),
]
_WITH_OUT: list[Callable[..., Array]] = [
    *(reductions.sum, reductions.prod, reductions.mean, reductions.var, reductions.std),
    *(reductions.max, reductions.min, reductions.argmax, reductions.argmin, reductions.trace),
    *(reductions.any, reductions.all, reductions.cumsum, reductions.cumprod),
    *(elementwise.clip, elementwise.round, manipulation.take, products.dot),
]

ARRAY: dict[str, object] = {
    **{function.__name__: function for function in _OWN},
    **{function.__name__: _with_out(function) for function in _WITH_OUT},
    "conj": functools.wraps(_core.conj)(lambda x: _core.conj(x)),
    "T": property(manipulation.transpose, doc="A view with the axes reversed."),
    "mT": property(manipulation.matrix_transpose),
    "real": _part(elementwise.real),
    "imag": _part(elementwise.imag),
    "itemsize": property(lambda x: x.dtype.itemsize, doc="The bytes of one element."),
    "nbytes": property(lambda x: x.size * x.dtype.itemsize, doc="The bytes of all the elements."),
    "__array__": _exchange.to_numpy,
    "__array_ufunc__": _exchange.apply_ufunc,
    "__dlpack__": _dlpack.export,
    "__dlpack_device__": _dlpack.device_of,
    "__reduce__": _exchange.reduce_for_pickle,
    "__repr__": _exchange.to_repr,
    "__str__": _exchange.to_str,
    "__copy__": Array.copy,
    "__deepcopy__": lambda x, memo: x.copy(),
}


def stats(self: Device) -> Stats:
    """What it has done so far, and the memory that it holds now."""
    return Stats(**self._stats())


DEVICE: dict[str, object] = {
    "info": property(lambda device: DeviceInfo(**device._info()), doc="Its kind and limits."),
    "stats": stats,
    "__enter__": _devices.enter,
    "__exit__": lambda device, *details: _devices.leave(),
    "__reduce__": lambda device: (_devices.restore_device, (device.selector,)),
    "__deepcopy__": lambda device, memo: device,
}


def install() -> None:
    for owner, members in ((Array, ARRAY), (Device, DEVICE)):
        for name, member in members.items():
            setattr(owner, name, member)
