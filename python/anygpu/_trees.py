"""Nested dicts, lists and tuples, whose leaves are arrays."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from ._core import Array

Tree = TypeVar("Tree")


def map_leaves(function: Callable[[str, Any], Any], tree: Any, name: str = "") -> Any:
    """The same structure, with each leaf replaced by a function of its name and itself. Leaves are
    named as PyTorch names them: `blocks.0.weight`."""

    def part(key: object, value: Any) -> Any:
        return map_leaves(function, value, f"{name}.{key}" if name else str(key))

    if isinstance(tree, dict):
        rebuilt = copy.copy(tree)
        rebuilt.update((key, part(key, value)) for key, value in tree.items())
        return rebuilt
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*map(part, tree._fields, tree))
    if isinstance(tree, list | tuple):
        return type(tree)(part(index, value) for index, value in enumerate(tree))
    return function(name, tree)


def named_leaves(tree: object) -> dict[str, Any]:
    named: dict[str, Any] = {}

    def add(name: str, leaf: object) -> None:
        if name in named:
            raise ValueError(f"two values are named {name!r}; rename one")
        named[name] = leaf

    map_leaves(add, tree)
    return named


def named_arrays(tree: object) -> dict[str, Array]:
    """Each array among nested dicts, lists and tuples, by a name such as `blocks.0.weight`."""
    return {name: leaf for name, leaf in named_leaves(tree).items() if isinstance(leaf, Array)}


def with_leaves(tree: Tree, named: dict[str, Any]) -> Tree:
    replaced: Tree = map_leaves(lambda name, leaf: named.get(name, leaf), tree)
    return replaced


def eval(tree: Tree, /) -> Tree:
    """Starts the pending work of an array, or of all those in nested dicts, lists and tuples."""
    for x in named_arrays(tree).values():
        x.eval()
    return tree
