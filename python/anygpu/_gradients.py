"""Gradients, as transforms of functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _core
from ._convert import asarray, beside
from ._core import Array
from ._creation import zeros_like
from ._trees import map_leaves, named_arrays, named_leaves, with_leaves


def _variables(tree: object) -> dict[str, Array]:
    """Python's floats and NumPy's arrays count too, and join the first of our arrays."""
    first = next(iter(named_arrays(tree).values()), None)
    variables = {
        name: asarray(leaf) if first is None else beside(first, leaf)
        for name, leaf in named_leaves(tree).items()
        if isinstance(leaf, Array | float | complex | np.ndarray | np.inexact)
    }
    if not any(x.dtype.kind in "fc" for x in variables.values()):
        raise TypeError("the argument has no floats to differentiate by; convert it with `astype`")
    return variables


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Makes a function give its value, which is one float, and that value's gradient.

    The gradient is for the argument at `argnums`, or a tuple for several. Each is an array, or
    nested dicts, lists and tuples. Its gradient has the same structure, with `None` for what is no
    array or float. With `has_aux`, the function's value is a pair, whose first part counts.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function)
    def differentiated(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        if not all(-len(arguments) <= position < len(arguments) for position in positions):
            raise TypeError(f"argnums is {argnums}, but there are {len(arguments)} arguments")
        chosen = tuple(arguments[position] for position in positions)
        variables = _variables(chosen)
        # An array that occurs twice is one variable, as tied weights are.
        distinct = {id(x): x for x in variables.values()}
        others: list[Any] = []

        def by_name(arrays: list[Array]) -> dict[str, Array]:
            by_identity = dict(zip(distinct, arrays, strict=True))
            return {name: by_identity[id(x)] for name, x in variables.items()}

        def call(traced: list[Array]) -> Array:
            replaced = list(arguments)
            for position, tree in zip(positions, with_leaves(chosen, by_name(traced)), strict=True):
                replaced[position] = tree
            value = function(*replaced, **options)
            if has_aux and isinstance(value, tuple):
                value, others[:] = value[0], value[1:]
            if not isinstance(value, Array) or len(others) != has_aux:
                wanted = "a pair that starts with an array" if has_aux else "an array"
                raise TypeError(f"the function must return {wanted}, but gave a {type(value)}")
            return value

        value, flat = _core.value_and_grad(call, list(distinct.values()))
        found = by_name(flat)
        gradients = map_leaves(lambda name, _: found.get(name), chosen)
        return (
            (value, *others) if has_aux else value,
            gradients[0] if isinstance(argnums, int) else gradients,
        )

    return differentiated


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """As `value_and_grad`, for the gradient alone. With `has_aux` it gives `(gradient, aux)`."""
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function)
    def differentiated(*arguments: Any, **options: Any) -> Any:
        value, gradient = both(*arguments, **options)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def custom_gradient(
    forward: Callable[..., Any], backward: Callable[..., Any]
) -> Callable[..., Any]:
    """Gives a function a gradient of your own, as a `Kernel` in a model needs.

    `forward(*arguments)` gives the result. `backward(gradient, result, *arguments)` gives the
    argument's gradient, or a tuple if there are several, in which `None` stands for zeros.
    Arguments and results may be nested dicts, lists and tuples.
    """

    @functools.wraps(forward)
    def function(*arguments: Any) -> Any:
        inputs = named_arrays(arguments)
        # These keep the structures for `backward`, and none of the arrays.
        skeleton = with_leaves(arguments, dict.fromkeys(inputs))
        input_names = list(inputs)
        result_names: list[str] = []
        result_skeleton: Any = None

        def as_arguments(arrays: list[Array]) -> tuple[Any, ...]:
            return with_leaves(skeleton, dict(zip(input_names, arrays, strict=True)))

        def as_result(arrays: list[Array]) -> Any:
            return with_leaves(result_skeleton, dict(zip(result_names, arrays, strict=True)))

        def flat_forward(arrays: list[Array]) -> list[Array]:
            nonlocal result_skeleton
            result = forward(*as_arguments(arrays))
            named = named_arrays(result)
            result_names.extend(named)
            result_skeleton = with_leaves(result, dict.fromkeys(named))
            return list(named.values())

        def flat_backward(
            arrays: list[Array], results: list[Array], gradients: list[Array]
        ) -> list[Array]:
            given = backward(as_result(gradients), as_result(results), *as_arguments(arrays))
            named = named_leaves((given,) if len(skeleton) == 1 else given)
            missing = [name for name in input_names if name not in named]
            if missing:
                raise ValueError(f"`backward` gives no gradient for the arguments {missing}")
            pairs = zip(input_names, arrays, strict=True)
            return [zeros_like(x) if named[name] is None else named[name] for name, x in pairs]

        return as_result(_core.custom_gradient(list(inputs.values()), flat_forward, flat_backward))

    return function
