"""Where a device's time went."""

from __future__ import annotations

import os
from typing import NamedTuple

from . import _core
from ._devices import DeviceLike, as_device


class KernelTotals(NamedTuple):
    """All the launches of one kernel, and the bytes that they read and wrote."""

    seconds: float
    launches: int
    bytes: int


class Profile:
    """Times each kernel that a device runs within a `with` block. Afterwards it prints as a table.

    It waits for the device at both ends. Pending work counts only once it is evaluated.
    """

    def __init__(self, device: DeviceLike | None = None) -> None:
        self._device = as_device(device)
        self._finished: _core.Profiling | None = None

    def __enter__(self) -> Profile:
        self._running = _core.Profiling(self._device)
        return self

    def __exit__(self, *details: object) -> None:
        self._running.finish()
        self._finished = self._running

    def _result(self) -> _core.Profiling:
        if self._finished is None:
            raise ValueError("the profile has no result until its `with` block has ended")
        return self._finished

    @property
    def kernels(self) -> dict[str, KernelTotals]:
        """By each kernel's name."""
        return {name: KernelTotals(**own) for name, own in self._result().kernels().items()}

    @property
    def labels(self) -> dict[str, KernelTotals]:
        """By the name of each node of an ONNX model."""
        return {name: KernelTotals(**own) for name, own in self._result().labels().items()}

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Saves the launches in the JSON trace format, which Perfetto opens."""
        self._result().save_trace(path)

    def __repr__(self) -> str:
        return f"Profile({self._device!r})" if self._finished is None else self._finished.table()


def profile(device: DeviceLike | None = None) -> Profile:
    """For `with anygpu.profile() as times:`, on the default device unless another is given."""
    return Profile(device)
