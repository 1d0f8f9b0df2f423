"""Files, which hold values only, and so open on any device."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import IO, Any, TypeAlias

import numpy as np

from . import _core
from ._convert import ArrayLike, asarray
from ._core import Array
from ._devices import DeviceLike, as_device
from ._trees import named_leaves

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def load(file: File, /, *, device: DeviceLike | None = None) -> Any:
    """The array in a `.npy` file, or a dict of those in a `.npz` or safetensors file."""
    source = file if isinstance(file, str | os.PathLike) else file.read()
    return _core.load(source, as_device(device))


def save(file: File, values: ArrayLike | Mapping[str, Any], /) -> None:
    """Saves an array as `.npy`. Saves a dict as `.npz` if its name ends so, or else as safetensors.

    Nested dicts and lists are saved under names such as `blocks.0.weight`. A named file is replaced
    in one step, so a failure leaves the old one whole.
    """
    if isinstance(values, Mapping):
        if not isinstance(file, str | os.PathLike):
            raise TypeError("a dict is saved to a path; use `savez` for an open file")
        _core.save(file, {name: _on_any_device(x) for name, x in named_leaves(values).items()})
    elif isinstance(file, str | os.PathLike):
        _core.save_npy(_ending_in(file, ".npy"), _on_any_device(values))
    else:
        np.save(file, np.asarray(values), allow_pickle=False)


def savez(file: File, /, *arrays: ArrayLike, **named: ArrayLike) -> None:
    """Saves arrays as `.npz`. Those without names are `arr_0` and so on."""
    numbered = {f"arr_{index}": x for index, x in enumerate(arrays)}
    if clashes := numbered.keys() & named:
        raise ValueError(f"two arrays are named {min(clashes)!r}; rename one")
    everything: dict[str, Any] = numbered | named
    if isinstance(file, str | os.PathLike):
        _core.save(_ending_in(file, ".npz"), {k: _on_any_device(x) for k, x in everything.items()})
    else:
        np.savez(file, **everything)


def _on_any_device(x: ArrayLike) -> Array:
    return x if isinstance(x, Array) else asarray(x, device="cpu")


def _ending_in(path: str | os.PathLike[str], suffix: str) -> str:
    """NumPy adds it too."""
    name = os.fspath(path)
    return name if name.lower().endswith(suffix) else name + suffix
