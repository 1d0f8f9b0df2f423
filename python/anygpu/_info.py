"""The array API standard's inspection."""

from __future__ import annotations

import contextlib
import functools
from typing import TypedDict

from . import _core, _dtypes
from ._core import Device
from ._creation import ones
from ._devices import DeviceLike, as_device, devices, get_default_device
from ._dtypes import DType
from ._errors import NoDeviceError

Capabilities = TypedDict(
    "Capabilities", {"boolean indexing": bool, "data-dependent shapes": bool, "max dimensions": int}
)


@functools.cache
def _has_float64(device: Device) -> bool:
    """Whether all functions take it there. Some devices only store it, or only have arithmetic."""
    try:
        _core.exp(ones(1, _dtypes.float64, device=device)).eval()
    except TypeError:
        return False
    return True


class Info:
    """What this machine's arrays can do."""

    def capabilities(self) -> Capabilities:
        """The optional parts of the standard."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """Where new arrays go."""
        return get_default_device()

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """They are the same on every device."""
        return {
            "real floating": _dtypes.float32,
            "complex floating": _dtypes.complex64,
            "integral": _dtypes.int64,
            "indexing": _dtypes.int64,
        }

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes that a device computes all functions in."""
        lacking = () if _has_float64(as_device(device)) else (_dtypes.float64, _dtypes.complex128)
        own = (dtype for dtype in _dtypes.STANDARD if dtype not in lacking)
        return {dtype.name: dtype for dtype in own if kind is None or _dtypes.isdtype(dtype, kind)}

    def devices(self) -> tuple[Device, ...]:
        """Every device that opens, with the default one first."""
        opened = [get_default_device()]
        for rank in range(len(devices())):
            with contextlib.suppress(NoDeviceError):
                opened.append(as_device(f"auto:{rank}"))
        return tuple(dict.fromkeys(opened))


def __array_namespace_info__() -> Info:
    """The devices, dtypes and capabilities of this machine's arrays."""
    return Info()
