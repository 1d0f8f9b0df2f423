"""Optimisers, which match PyTorch's step for step.

Parameters are an array, or nested dicts, lists and tuples of them, and are changed in place.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from . import _core
from ._core import Array
from ._trees import Tree, named_arrays, named_leaves

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "ParameterGroup"]


class ParameterGroup(NamedTuple):
    """Other settings for the parameters at or below a name, in which `*` stands for any text."""

    pattern: str
    lr: float | None = None
    weight_decay: float | None = None
    frozen: bool = False


def _changeable(tree: object) -> dict[str, Array]:
    for name, leaf in named_leaves(tree).items():
        if isinstance(leaf, np.ndarray | float | complex):
            raise TypeError(f"{name!r} is a {type(leaf).__name__}; make it an anygpu array")
    return named_arrays(tree)


class Optimizer:
    """What `SGD`, `Adam` and `AdamW` share. Each serves one model, and keeps its state by name."""

    def __init__(self, native: _core.Optimizer, groups: Iterable[ParameterGroup]) -> None:
        self._native = native
        for group in groups:
            self.set_group(group)

    @property
    def lr(self) -> float:
        """The next step's learning rate. Setting it changes the groups' rates in proportion."""
        return self._native.learning_rate()

    @lr.setter
    def lr(self, rate: float) -> None:
        self._native.set_learning_rate(rate)

    @property
    def steps(self) -> int:
        """How many steps it has taken."""
        return self._native.steps()

    def set_group(self, group: ParameterGroup) -> None:
        """Replaces the group with the same pattern, as to unfreeze it, or else adds this one."""
        self._native.set_group(group)

    def step(self, parameters: Tree, gradients: Tree) -> Tree:
        """Updates the parameters in place, and returns them. One that the loss did not use is left
        alone, and after an error nothing has changed."""
        self._native.step(_changeable(parameters), named_arrays(gradients))
        return parameters

    def clip_grad_norm(self, gradients: object, max_norm: float) -> Array:
        """Scales gradients in place, so that their norm as one vector is at most `max_norm`.
        Returns what it was."""
        return self._native.clip_grad_norm(_changeable(gradients), max_norm)

    def save_checkpoint(self, path: str | os.PathLike[str], parameters: object) -> None:
        """Saves the parameters and this optimiser's state, but not its settings, in one file."""
        self._native.save_checkpoint(path, _changeable(parameters))

    def load_checkpoint(self, path: str | os.PathLike[str], parameters: object) -> None:
        """Restores both, so that training goes on as if it had not stopped."""
        self._native.load_checkpoint(path, _changeable(parameters))


class SGD(Optimizer):
    """Stochastic gradient descent."""

    def __init__(
        self,
        lr: float = 1e-3,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        groups: Iterable[ParameterGroup] = (),
    ) -> None:
        super().__init__(_core.Optimizer.sgd(lr, weight_decay, momentum, nesterov), groups)


class Adam(Optimizer):
    """Adam. Its weight decay is added to the gradient."""

    def __init__(
        self,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        groups: Iterable[ParameterGroup] = (),
    ) -> None:
        super().__init__(_core.Optimizer.adam(lr, weight_decay, betas, eps), groups)


class AdamW(Optimizer):
    """Adam with decoupled weight decay."""

    def __init__(
        self,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        groups: Iterable[ParameterGroup] = (),
    ) -> None:
        super().__init__(_core.Optimizer.adamw(lr, weight_decay, betas, eps), groups)
