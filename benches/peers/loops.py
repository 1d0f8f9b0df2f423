"""NumPy's side of `loops.rs`."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

STEPS = 100
TIME = 0.01


def ramp(rows: int, columns: int) -> Array:
    size = rows * columns
    return (1 + np.arange(size, dtype=np.float32) / size).reshape(rows, columns).astype(np.float32)


def lorenz(x: Array, y: Array, z: Array) -> list[Array]:
    return [(y - x) * 10.0, x * (28.0 - z) - y, x * y - z * (8.0 / 3.0)]


def runge_kutta(state: list[Array], slope: Callable[..., list[Array]]) -> list[Array]:
    def ahead(slopes: Sequence[Array], time: float) -> list[Array]:
        return [value + k * time for value, k in zip(state, slopes, strict=True)]

    for _ in range(STEPS):
        k1 = slope(*state)
        k2 = slope(*ahead(k1, TIME / 2))
        k3 = slope(*ahead(k2, TIME / 2))
        k4 = slope(*ahead(k3, TIME))
        sums = [a + b * 2.0 + c * 2.0 + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True)]
        state = ahead(sums, TIME / 6)
    return state


def lorenz_apart(trajectories: int) -> Array:
    return np.array(runge_kutta(list(ramp(3, trajectories)), lorenz))


def lorenz_stacked(trajectories: int) -> Array:
    def slope(state: Array) -> list[Array]:
        return [np.array(lorenz(state[0], state[1], state[2]))]

    return runge_kutta([ramp(3, trajectories)], slope)[0]


def poisson(side: int) -> Array:
    def laplacian(u: Array) -> Array:
        p = np.zeros((side + 2, side + 2), np.float32)
        p[1:-1, 1:-1] = u
        return u * 4.0 - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]

    residual = ramp(side, side)
    x = np.zeros_like(residual)
    direction = residual.copy()
    size = (residual * residual).sum()
    for _ in range(STEPS):
        image = laplacian(direction)
        step = size / (direction * image).sum()
        x += step * direction
        residual -= step * image
        new_size = (residual * residual).sum()
        direction = residual + new_size / size * direction
        size = new_size
    return x


def additions(count: int) -> Array:
    a, b = np.ones((2, 4, 4), np.float32)
    for _ in range(count):
        total: Array = a + b
    return total


WORK = {work.__name__: work for work in [lorenz_apart, lorenz_stacked, poisson, additions]}
