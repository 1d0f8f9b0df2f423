"""The Python package beside NumPy, on the CPU. Each job is one function, which both libraries run.

pip install . && python benches/peers/arrays.py
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import anygpu
import numpy as np

TURNS = 7


def black_scholes(xp: ModuleType, price: Any, strike: Any, years: Any) -> Any:
    """Calls' prices, with Abramowitz and Stegun's polynomial, since NumPy has no `erf`."""

    def normal_share(d: Any) -> Any:
        k = 1 / (1 + 0.2316419 * xp.abs(d))
        terms = 1.781477937 + k * (-1.821255978 + k * 1.330274429)
        tail = 0.39894228 * xp.exp(-0.5 * d * d) * k * (0.31938153 + k * (-0.356563782 + k * terms))
        return xp.where(d > 0, 1 - tail, tail)

    rate, volatility = 0.02, 0.3
    spread = volatility * xp.sqrt(years)
    d = (xp.log(price / strike) + (rate + 0.5 * volatility**2) * years) / spread
    return price * normal_share(d) - strike * xp.exp(-rate * years) * normal_share(d - spread)


def stencil(xp: ModuleType, plate: Any) -> Any:
    u = plate.copy()
    for _ in range(20):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def k_means(xp: ModuleType, points: Any) -> Any:
    centres = points[:16]
    for _ in range(5):
        labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        members = (labels[:, None] == xp.arange(16)).astype(xp.float32)
        centres = members.T @ points / members.sum(axis=0)[:, None]
    return centres


def pairwise_distances(xp: ModuleType, points: Any) -> Any:
    squares = (points * points).sum(axis=1)
    return xp.sqrt(xp.maximum(squares[:, None] + squares - 2 * points @ points.T, 1))


def additions_in_a_chain(xp: ModuleType, x: Any, y: Any) -> Any:
    for _ in range(1000):
        x = x + y
    return x


def additions_one_by_one(xp: ModuleType, x: Any, y: Any) -> Any:
    # Either call does nothing more for a result that is there already.
    finish = anygpu.Array.eval if xp is anygpu else np.ndarray.__len__
    for _ in range(1000):
        z = x + y
        finish(z)
    return z


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> float:
    turns = [(seconds(ours), seconds(theirs)) for _ in range(TURNS)]
    own, other = (statistics.median(times) * 1e3 for times in zip(*turns, strict=True))
    print(f"| {name} | {own:.3f} | {other:.3f} | {other / own:.2f} |", flush=True)
    return float(other / own)


def compare_job(name: str, job: Callable[..., Any], *inputs: Any) -> float:
    arrays = [anygpu.asarray(x) for x in inputs]
    np.testing.assert_allclose(job(anygpu, *arrays), job(np, *inputs), rtol=2e-3, atol=2e-3)
    return compare(name, lambda: np.asarray(job(anygpu, *arrays)), lambda: job(np, *inputs))


def importing(module: str) -> Callable[[], object]:
    return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)


def main() -> None:
    anygpu.set_default_device("cpu")
    rng = np.random.default_rng(0)

    def uniform(*shape: int) -> Any:
        return rng.random(shape, np.float32)

    spans, least = np.array([[[25], [99], [9]], [[5], [1], [0.25]]], np.float32)
    options = uniform(3, 1 << 22) * spans + least
    clusters = uniform(100_000, 16) + np.tile(uniform(16, 16) * 9, (100_000 // 16, 1))
    print("| Work | anygpu, ms | NumPy, ms | Speed ratio |\n|---|--:|--:|--:|")
    ratios = [
        compare_job("Black-Scholes, 2^22 options", black_scholes, *options),
        compare_job("20 steps of a stencil, 1024 x 1024", stencil, uniform(1024, 1024)),
        compare_job("5 rounds of k-means, 100,000 x 16 into 16", k_means, clusters),
        compare_job("Pairwise distances, 4,096 x 32", pairwise_distances, uniform(4096, 32)),
    ]
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")
    compare_job("1,000 additions of 4 x 4, in a chain", additions_in_a_chain, *uniform(2, 4, 4))
    compare_job("1,000 additions of 4 x 4, each evaluated", additions_one_by_one, *uniform(2, 4, 4))
    compare("Starting Python, and `import`", importing("anygpu"), importing("numpy"))


if __name__ == "__main__":
    main()
