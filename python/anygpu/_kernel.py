"""Users' own kernels."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._convert import ShapeLike, as_shape
from ._core import Array, Device
from ._devices import DeviceLike, as_device


class _Grid(NamedTuple):
    elements: tuple[int, ...]


class _Workgroups(NamedTuple):
    workgroups: tuple[int, ...]


class _Check(NamedTuple):
    nans: bool
    max_loop_steps: int


@dataclass
class _Arguments:
    size: _Grid | _Workgroups | Array
    entry: str | None
    check: _Check | None
    device: Device | None
    reads: list[tuple[str, Array]] = field(default_factory=list)
    writes: list[tuple[str, Array]] = field(default_factory=list)
    fields: list[tuple[str, list[complex]]] = field(default_factory=list)
    overrides: list[tuple[str, float]] = field(default_factory=list)


class Kernel:
    """A WGSL compute shader, which runs on any device.

    It runs where its arrays are, or on `device` if it has none. `entry` chooses among several entry
    points, and `name` is what profiles and logs call it.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        entry: str | None = None,
        name: str | None = None,
        device: DeviceLike | None = None,
    ) -> None:
        """`source` is the text, or a `pathlib.Path` to it."""
        is_text = isinstance(source, str)
        native = _core.Kernel.parse(str(source)) if is_text else _core.Kernel.read([source])
        self._native = native if name is None else native.named(name)
        self._entry = entry
        self._device = None if device is None else as_device(device)
        self._check: _Check | None = None

    def checked(self, *, nans: bool = False, max_loop_steps: int = 10_000_000) -> Kernel:
        """The same kernel under the checker, which runs it on the CPU, wherever its arrays are.

        A data race, an index out of range or an endless loop is then a `ValueError` with its line,
        and the arrays stay as they were. With `nans`, so is the first NaN that the kernel makes.
        """
        kernel = copy.copy(self)
        kernel._check = _Check(nans, max_loop_steps)
        return kernel

    def launch(self, grid: ShapeLike, /, **variables: Any) -> None:
        """Queues enough workgroups for `global_invocation_id` to cover one to three sizes.

        Each variable is given by its name. A buffer takes an array, which is written in place. A
        uniform takes a number, a list, or a dict for a struct, and an override a number.
        """
        self._run(_Grid(_three(grid)), variables)

    def launch_workgroups(self, counts: ShapeLike | Array, /, **variables: Any) -> None:
        """As `launch`, for so many workgroups. The counts may be an array on the device."""
        self._run(counts if isinstance(counts, Array) else _Workgroups(_three(counts)), variables)

    def _run(self, size: _Grid | _Workgroups | Array, variables: dict[str, Any]) -> None:
        arguments = _Arguments(size, self._entry, self._check, self._device)
        for name, value in variables.items():
            kind = self._native.variable(name)
            if kind == "override":
                arguments.overrides.append((name, value))
            elif kind == "uniform" or (kind is None and not isinstance(value, Array)):
                arguments.fields.extend(_fields(name, value))
            elif not isinstance(value, Array):
                raise TypeError(
                    f"`{name}` is a buffer, but is given a {type(value).__name__}; "
                    "make an array with `anygpu.asarray`"
                )
            else:
                (arguments.writes if kind == "write" else arguments.reads).append((name, value))
        if self._device is None and not (arguments.reads or arguments.writes):
            arguments.device = size.device if isinstance(size, Array) else as_device(None)
        self._native.launch(arguments)


def _three(sizes: ShapeLike) -> tuple[int, ...]:
    given = as_shape(sizes)
    if not 1 <= len(given) <= 3 or max(given) >= 2**32:
        raise ValueError(f"a launch has one to three sizes below 2**32, but got {given}")
    return (*given, 1, 1)[:3]


def _fields(path: str, value: Any) -> Iterator[tuple[str, list[complex]]]:
    if isinstance(value, Mapping):
        for name, member in value.items():
            yield from _fields(f"{path}.{name}", member)
    elif isinstance(value, list | tuple) and any(isinstance(own, Mapping) for own in value):
        for index, element in enumerate(value):
            yield from _fields(f"{path}[{index}]", element)
    else:
        # As objects, integers stay exact beside floats.
        numbers = np.asarray(value, object).ravel()
        yield path, [own.item() if hasattr(own, "item") else own for own in numbers]
