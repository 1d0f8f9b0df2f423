"""Choosing devices, and the default one."""

from __future__ import annotations

import functools
import os
import sys
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from . import _core
from ._core import Device

DeviceLike: TypeAlias = Device | str

_chosen: Device | None = None
# Those of the `with` blocks that are open, outermost first.
_entered: ContextVar[tuple[Device, ...]] = ContextVar("anygpu.devices", default=())

_required = functools.cache(Device)
_best = functools.cache(Device.prefer)

# NVIDIA's wheels are installed beside this one, where no variable may lead. The working directory
# is never searched.
_core.search_packages(
    [os.path.dirname(os.path.dirname(__file__))]
    + [path for path in sys.path if str(path).endswith("-packages") and os.path.isabs(path)]
)

if hasattr(os, "register_at_fork"):
    # A forked child cannot use its parent's GPU, and so chooses again.
    os.register_at_fork(after_in_child=_best.cache_clear)


def as_device(device: DeviceLike | None) -> Device:
    if isinstance(device, Device):
        return device
    if device is None:
        return get_default_device()
    if not isinstance(device, str):
        raise TypeError(f'expected a Device or a selector such as "cpu", but got {device!r}')
    return _required(device)


def get_default_device() -> Device:
    """Where new arrays go: the best device, unless `ANYGPU_DEVICE`, `set_default_device` or a
    `with device:` block says otherwise."""
    entered = _entered.get()
    return entered[-1] if entered else _chosen or _best()


def set_default_device(device: DeviceLike | None) -> None:
    """Chooses where new arrays go, on all threads. `None` goes back to the best device."""
    global _chosen
    _chosen = None if device is None else as_device(device)


class DeviceInfo(NamedTuple):
    """A description of a device."""

    name: str
    kind: str
    """`discrete`, `integrated`, `other`, `cpu` or `software`."""
    api: str
    """The one in use, or the one that would be tried first."""
    routes: list[str]
    """Every API that reaches it, best first."""
    driver: str
    memory_bytes: int | None
    pci_address: str | None
    caveat: str | None
    """A reason for care with this route."""
    limits: dict[str, int | list[int]]
    subgroup_sizes: dict[str, int] | None
    hidden: str | None = None
    """The setting of `CUDA_VISIBLE_DEVICES` that hides it, if one does."""


class Stats(NamedTuple):
    """What a device has done so far, and the memory that it holds now."""

    launches: int
    compiles: int
    submissions: int
    uploads: int
    downloads: int
    copies: int
    waits: int
    allocations: int
    bytes_moved: int
    live_bytes: int
    reserved_bytes: int


def devices() -> list[DeviceInfo]:
    """Every device, best first, without opening any. The CPU is always among them."""
    return [DeviceInfo(**fields) for fields in _core.devices()]


def restore_device(selector: str) -> Device:
    """Pickles name this function. They open on any machine, with a warning if it differs."""
    return _best(selector)


def enter(device: Device) -> Device:
    _entered.set((*_entered.get(), device))
    return device


def leave() -> None:
    _entered.set(_entered.get()[:-1])
