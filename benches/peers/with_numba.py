"""The loops of the kernels in `wgsl/`, for Numba. `server.rs` gives the protocol."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import prange
from numpy.typing import NDArray
from peers import median_seconds

Array = NDArray[Any]
Loops = TypeVar("Loops", bound=Callable[..., Any])

f32 = np.float32
u32 = np.uint32


def compiled(loops: Loops) -> Loops:
    return cast(Loops, numba.njit(parallel=True, fastmath=True)(loops))


def inlined(function: Loops) -> Loops:
    return cast(Loops, numba.njit(inline="always")(function))


@compiled
def blur(image: Array, weights: Array, size: Array) -> Array:
    width, height = size
    result = np.empty_like(image)
    for y in prange(height):
        for x in range(width):
            total = f32(0)
            for dy in range(-2, 3):
                for dx in range(-2, 3):
                    row = min(max(y + dy, 0), height - 1)
                    column = min(max(x + dx, 0), width - 1)
                    total += weights[dy + 2, dx + 2] * image[row, column]
            result[y, x] = total
    return result


@compiled
def gravity(bodies: Array) -> Array:
    result = np.zeros_like(bodies)
    for own in prange(len(bodies)):
        x, y, z = bodies[own, 0], bodies[own, 1], bodies[own, 2]
        pull_x = pull_y = pull_z = f32(0)
        for other in range(len(bodies)):
            dx, dy, dz = bodies[other, 0] - x, bodies[other, 1] - y, bodies[other, 2] - z
            nearness = f32(1) / np.sqrt(dx * dx + dy * dy + dz * dz + f32(0.01))
            strength = bodies[other, 3] * nearness * nearness * nearness
            pull_x += dx * strength
            pull_y += dy * strength
            pull_z += dz * strength
        result[own, 0], result[own, 1], result[own, 2] = pull_x, pull_y, pull_z
    return result


@compiled
def julia(side: Array) -> Array:
    size = side[0]
    scale = f32(3) / f32(size)
    result = np.empty((size, size), u32)
    for row in prange(size):
        for column in range(size):
            x, y = f32(column) * scale - f32(1.5), f32(row) * scale - f32(1.5)
            steps = 0
            while steps < 256 and x * x + y * y <= f32(4):
                x, y = x * x - y * y - f32(0.8), f32(2) * x * y + f32(0.156)
                steps += 1
            result[row, column] = steps
    return result


@inlined
def hashed(seed: u32) -> u32:
    state = u32(seed * u32(747796405) + u32(2891336453))
    word = u32(u32(state >> u32((state >> u32(28)) + u32(4)) ^ state) * u32(277803737))
    return u32(word >> u32(22) ^ word)


@compiled
def monte_carlo(samples: Array) -> Array:
    result = np.empty(1 << 16, u32)
    for own in prange(len(result)):
        state = u32(own)
        hits = 0
        for _ in range(samples[0]):
            state = hashed(state)
            x = f32(state >> u32(8)) / f32(16777216)
            state = hashed(state)
            y = f32(state >> u32(8)) / f32(16777216)
            if x * x + y * y < f32(1):
                hits += 1
        result[own] = hits
    return result


@compiled
def product(a: Array, b: Array, side: Array) -> Array:
    result = np.empty_like(a)
    for row in prange(side[0]):
        for column in range(side[0]):
            total = f32(0)
            for k in range(side[0]):
                total += a[row, k] * b[k, column]
            result[row, column] = total
    return result


THREADS = numba.get_num_threads()


@compiled
def histogram(values: Array) -> Array:
    counts = np.zeros((THREADS, 256), u32)
    for thread in prange(THREADS):
        for value in values[
            thread * len(values) // THREADS : (thread + 1) * len(values) // THREADS
        ]:
            counts[thread, min(u32(value * f32(256)), u32(255))] += u32(1)
    result: Array = counts.sum(axis=0).astype(u32)
    return result


@compiled
def neighbours(points: Array, starts: Array, side: Array) -> Array:
    result = np.empty(len(points), u32)
    for own in prange(len(points)):
        own_x, own_y = points[own, 0], points[own, 1]
        count = 0
        for y in range(max(int(own_y) - 1, 0), min(int(own_y) + 2, side[0])):
            for x in range(max(int(own_x) - 1, 0), min(int(own_x) + 2, side[0])):
                for other in range(starts[y * side[0] + x], starts[y * side[0] + x + 1]):
                    dx, dy = points[other, 0] - own_x, points[other, 1] - own_y
                    if dx * dx + dy * dy < f32(1):
                        count += 1
        result[own] = count
    return result


def random(*shape: int) -> Array:
    return np.random.default_rng(1).random(shape, f32)


def sorted_points(count: int, side: int) -> dict[str, Array]:
    points = random(count, 2) * f32(side)
    cells = points[:, 1].astype(int) * side + points[:, 0].astype(int)
    order = np.argsort(cells)
    starts = np.searchsorted(cells[order], np.arange(side * side + 1)).astype(u32)
    return {"points": points[order], "starts": starts, "side": np.array([side], np.int32)}


@functools.cache
def prepared(name: str) -> functools.partial[Array]:
    match name:
        case "blur":
            size = np.array([2048, 2048], np.int32)
            return functools.partial(blur, image=random(*size), weights=random(5, 5), size=size)
        case "gravity":
            return functools.partial(gravity, bodies=random(4096, 4))
        case "julia":
            return functools.partial(julia, side=np.array([1024], u32))
        case "monte_carlo":
            return functools.partial(monte_carlo, samples=np.array([256], u32))
        case "product":
            a, b = random(2, 512, 512)
            return functools.partial(product, a=a, b=b, side=np.array([512], u32))
        case "histogram":
            return functools.partial(histogram, values=random(1 << 23))
        case "neighbours":
            return functools.partial(neighbours, **sorted_points(1 << 18, 128))
    raise ValueError(f"unknown work {name}")


def answer(request: str) -> str:
    match request.rstrip().split(maxsplit=2):
        case ["save", name, path]:
            np.savez(path, result=prepared(name)(), **prepared(name).keywords)
            return "saved"
        case [name, turn]:
            return str(median_seconds(prepared(name), float(turn)))
    raise ValueError(f"unknown request {request}")


if __name__ == "__main__":
    for line in sys.stdin:
        print(answer(line), flush=True)
