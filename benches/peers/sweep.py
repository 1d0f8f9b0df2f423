"""NumPy's side of the sweep in `sweep.rs`, which has the same names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

ELEMENTS = 4_000_000
Array = NDArray[Any]


@dataclass
class Operands:
    x: Array
    y: Array
    column: Array
    row: Array
    transposed: Array
    integers: Array
    mask: Array
    picks: Array
    rows: Array
    lookups: Array
    target: Array

    @classmethod
    def of(cls, columns: int) -> "Operands":
        rng, count = np.random.default_rng(1), ELEMENTS // columns

        def normal(*shape: int) -> Array:
            return rng.standard_normal(shape, dtype=np.float32)

        return cls(
            x=normal(count, columns),
            y=normal(count, columns),
            column=normal(count, 1),
            row=normal(columns),
            transposed=normal(columns, count).T,
            integers=rng.integers(-1000, 1000, (count, columns), dtype=np.int32),
            mask=normal(count, columns) > 0,
            picks=rng.integers(0, columns, (count, columns)),
            rows=rng.integers(0, count, count),
            lookups=rng.integers(0, ELEMENTS // 4, (count, columns)),
            target=normal(count, columns),
        )


def softmax(x: Array) -> Array:
    weights: Array = np.exp(x - x.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def layer_norm(x: Array) -> Array:
    centred: Array = x - x.mean(axis=1, keepdims=True)
    centred /= np.sqrt((centred * centred).mean(axis=1, keepdims=True) + np.float32(1e-5))
    return centred


def logsumexp(x: Array) -> Array:
    greatest = x.max(axis=1, keepdims=True)
    return np.asarray(np.log(np.exp(x - greatest).sum(axis=1)) + greatest[:, 0])


def top_k(x: Array) -> Array:
    k = min(5, x.shape[1])
    best = np.argpartition(x, -k, axis=1)[:, -k:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(x, best, 1), axis=1), 1)


def assign(o: Operands) -> None:
    o.target[:, : (o.x.shape[1] + 1) // 2] = o.x[:, o.x.shape[1] // 2 :]


WORK: dict[str, Callable[[Operands], object]] = {
    "add": lambda o: o.x + o.y,
    "times_column": lambda o: o.x * o.column,
    "minus_row": lambda o: o.x - o.row,
    "add_transposed": lambda o: o.x + o.transposed,
    "scale_transposed": lambda o: o.transposed * np.float32(2),
    "copy_transposed": lambda o: o.transposed.copy(),
    "where": lambda o: np.where(o.mask, o.x, o.row),
    "compare": lambda o: o.x < o.row,
    "logic": lambda o: o.mask ^ (o.column > 0),
    "cast": lambda o: o.x.astype(np.float16),
    "exp": lambda o: np.exp(o.x),
    "square": lambda o: o.x**2,
    "atan2": lambda o: np.arctan2(o.x, o.row),
    "floor_divide": lambda o: o.integers // 7,
    "bits": lambda o: (o.integers >> 3) & 5,
    "sum_rows": lambda o: o.x.sum(axis=1),
    "sum_columns": lambda o: o.x.sum(axis=0),
    "sum_transposed": lambda o: o.transposed.sum(axis=1),
    "max": lambda o: o.x.max(axis=1),
    "argmax": lambda o: o.x.argmax(axis=1),
    "argmax_columns": lambda o: o.x.argmax(axis=0),
    "any": lambda o: (o.x > 4).any(axis=1),
    "prod": lambda o: (o.x + np.float32(1)).prod(axis=1),
    "var": lambda o: o.x.var(axis=1),
    "logsumexp": lambda o: logsumexp(o.x),
    "softmax": lambda o: softmax(o.x),
    "layer_norm": lambda o: layer_norm(o.x),
    "cumsum_rows": lambda o: o.x.cumsum(axis=1),
    "cumsum_columns": lambda o: o.x.cumsum(axis=0),
    "sort": lambda o: np.sort(o.x, axis=1, kind="stable"),
    "argsort": lambda o: np.argsort(o.x, axis=1, kind="stable"),
    "top_k": lambda o: top_k(o.x),
    "searchsorted": lambda o: np.searchsorted(np.sort(o.row), o.x),
    "bincount": lambda o: np.bincount(o.picks.ravel(), minlength=o.x.shape[1]),
    "nonzero": lambda o: np.nonzero(o.mask),
    "extract": lambda o: o.x[o.mask],
    "take_vector": lambda o: np.take(o.x.ravel(), o.lookups),
    "take_rows": lambda o: np.take(o.x, o.rows, axis=0),
    "take_transposed": lambda o: o.transposed[o.rows],
    "take_along_axis": lambda o: np.take_along_axis(o.x, o.picks, 1),
    "put_along_axis": lambda o: np.put_along_axis(o.target, o.picks, o.x, 1),
    "index_add": lambda o: np.add.at(o.target, o.rows, o.x),
    "assign": assign,
    "concatenate": lambda o: np.concatenate([o.x, o.column], axis=1),
    "pad": lambda o: np.pad(o.x, 1),
    "flip": lambda o: np.flip(o.x, 1).copy(),
    "roll": lambda o: np.roll(o.x, 1, axis=0),
    "repeat": lambda o: np.repeat(o.column, o.x.shape[1], axis=1),
    "tile": lambda o: np.tile(o.row, (o.x.shape[0], 1)),
    "tril": lambda o: np.tril(o.x),
    "one_hot": lambda o: np.eye(o.x.shape[1], dtype=np.float32)[o.picks[:, 0]],
    "matvec": lambda o: o.x @ o.row,
    "einsum": lambda o: np.einsum("ij,ij->i", o.x, o.y),
    "normal": lambda o: np.random.default_rng(1).standard_normal(o.x.shape, dtype=np.float32),
    "randint": lambda o: np.random.default_rng(1).integers(0, 1000, o.x.shape),
}
