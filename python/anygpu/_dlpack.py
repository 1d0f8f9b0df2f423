"""DLPack. NumPy makes and takes the capsules, and so deals with their strides and offsets."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from . import _core
from ._core import Array
from ._devices import as_device
from ._dtypes import DType, bfloat16

# Of DLDeviceType.
_CPU = 1
_WEBGPU = 15
_DEVICE_TYPES = {"cpu": _CPU, "cuda": 2, "opencl": 4, "vulkan": 7, "metal": 8}


class _Producer:
    """Stands for another library's array, and hides from NumPy that it is bfloat16."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.dtype: DType | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.array.__dlpack__(**options)
        if _core.hide_bfloat16(capsule):
            self.dtype = bfloat16
        return capsule


def take(array: Any, may_move: bool) -> tuple[npt.NDArray[Any], DType | None]:
    """NumPy's view of the values on the host, and their dtype if NumPy's is not it."""
    is_on_host = array.__dlpack_device__()[0] == _CPU
    if not is_on_host and not may_move:
        raise BufferError("the array is on another library's GPU; pass `device=` to copy it over")
    producer = _Producer(array)
    return np.from_dlpack(producer, device=None if is_on_host else "cpu"), producer.dtype


def host_copy(x: Array) -> npt.NDArray[Any]:
    """A writable NumPy array of its own. bfloat16 shows as its bits."""
    own = _core.detach(x)
    if x.device.api != "cpu":
        own = _core.transfer(own, as_device("cpu"))
    return _core.numpy_alias(own)


def device_of(x: Array) -> tuple[int, int]:
    """DLPack's code for the kind of device, and 0."""
    return _DEVICE_TYPES.get(x.device.api, _WEBGPU), 0


def export(
    x: Array,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule of the values on the host. On the CPU it shares the array's memory if it can."""
    target = device_of(x) if dl_device is None else tuple(dl_device)
    if target != (_CPU, 0):
        raise BufferError(
            f"an array on {x.device!r} is exported only to the CPU; ask for that with "
            '`device="cpu"`, or call `to_device("cpu")` first'
        )
    try:
        values = host_copy(x) if copy else _core.numpy_alias(x)
    except BufferError as error:
        if copy is False:
            raise BufferError(f"{error}, and so has to be copied") from None
        values = host_copy(x)
    capsule = values.__dlpack__(stream=stream, max_version=max_version)
    if x.dtype is bfloat16:
        _core.show_bfloat16(capsule)
    return capsule
