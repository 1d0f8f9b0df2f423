"""Models from ONNX files."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import NamedTuple

from . import _core
from ._convert import ArrayLike, asarray
from ._core import Array, Device
from ._devices import DeviceLike, as_device
from ._dtypes import DType

__all__ = ["Model", "Port"]


class Port(NamedTuple):
    """An input or an output, as the model declares it. `None` stands for what it does not say."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    is_optional: bool


class Model:
    """A model and its weights on a device, from a file's path or contents. Threads may share it."""

    def __init__(
        self, file: str | os.PathLike[str] | bytes, device: DeviceLike | None = None
    ) -> None:
        self._device = as_device(device)
        if isinstance(file, bytes):
            self._native = _core.Model.from_bytes(file, self._device)
        else:
            self._native = _core.Model.load(file, self._device)
        self._dtypes = {port.name: port.dtype for port in self.inputs}

    @property
    def device(self) -> Device:
        """Where its weights are, and where it runs."""
        return self._device

    @property
    def inputs(self) -> list[Port]:
        """In the file's order."""
        return self._native.inputs()

    @property
    def outputs(self) -> list[Port]:
        """In the file's order."""
        return self._native.outputs()

    @property
    def metadata(self) -> dict[str, str]:
        """The text that its author has stored in it, such as the names of classes."""
        return self._native.metadata()

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Computes every output from the named inputs, which may be NumPy's arrays or ours."""
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs go by name; give a dict with the keys {list(self._dtypes)}")
        outputs = self._native.run({name: self._input(name, x) for name, x in inputs.items()})
        return {port.name: outputs[port.name] for port in self.outputs}

    def _input(self, name: str, x: ArrayLike) -> Array:
        if isinstance(x, Array):
            return x
        # Python's own numbers have no dtype, and so take the declared one.
        is_typed = hasattr(x, "dtype")
        return asarray(x, None if is_typed else self._dtypes.get(name), device=self._device)

    def weights(self) -> dict[str, Array]:
        """Copies of its weights, under the file's names."""
        return self._native.weights()

    def with_weights(self, weights: Mapping[str, Array]) -> Model:
        """The same model with some weights replaced. Gradients flow to them, for fine-tuning."""
        model = copy.copy(self)
        model._native = self._native.with_weights(dict(weights))
        return model

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in own] for own in (self.inputs, self.outputs))
        return f"Model({inputs} -> {outputs}, device={self._device.selector!r})"
