"""Time the jobs of `anygpu bench --full` in eager PyTorch, with TF32 off, and compare.

    bench_torch.py RESULTS.json.. [--device cuda]

Each file is the output of `anygpu bench --full --json`. Above a ratio of 1, anygpu is faster.
"""

import argparse
import functools
import itertools
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F

Work = Callable[[], object]
Random = Callable[..., torch.Tensor]
Layer2d = Callable[[torch.Tensor], torch.Tensor]

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f64": torch.float64}
WIDTH, HEADS, LAYERS, WORDS = 768, 12, 12, 50257
PICKS = 16384
BATCH_SECONDS = 0.03


class Dense:
    def __init__(self, inputs: int, outputs: int, random: Random) -> None:
        self.weight, self.bias = random(inputs, outputs) * 0.1, random(outputs)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.bias, x, self.weight)


@dataclass
class Layer:
    qkv: Dense
    output: Dense
    up: Dense
    down: Dense
    keys: torch.Tensor
    values: torch.Tensor


def gpt2(new: int, past: int, random: Random) -> Work:
    def layer() -> Layer:
        return Layer(
            qkv=Dense(WIDTH, 3 * WIDTH, random),
            output=Dense(WIDTH, WIDTH, random),
            up=Dense(WIDTH, 4 * WIDTH, random),
            down=Dense(4 * WIDTH, WIDTH, random),
            keys=random(1, HEADS, past, WIDTH // HEADS),
            values=random(1, HEADS, past, WIDTH // HEADS),
        )

    layers = [layer() for _ in range(LAYERS)]
    start, gain, words = random(new, WIDTH), random(WIDTH), random(WORDS, WIDTH)

    def norm(x: torch.Tensor) -> torch.Tensor:
        return F.layer_norm(x, [WIDTH], gain, gain)

    def next_token() -> object:
        x = start
        for own in layers:
            q, k, v = own.qkv(norm(x)).view(new, 3, 1, HEADS, -1).permute(1, 2, 3, 0, 4)
            keys, values = torch.cat([own.keys, k], 2), torch.cat([own.values, v], 2)
            mixed = F.scaled_dot_product_attention(q, keys, values, is_causal=past == 0)
            x = x + own.output(mixed[0].transpose(0, 1).reshape(new, WIDTH))
            x = x + own.down(F.gelu(own.up(norm(x))))
        return (norm(x[-1:]) @ words.T).argmax(-1).item()

    return next_token


def llama(new: int, past: int, random: Random) -> Work:
    """Of the size of SmolLM2-135M."""
    shapes = [(960, 576), (576, 576), (3072, 576), (576, 1536)]
    layers = [[random(*shape) * 0.1 for shape in shapes] for _ in range(30)]
    caches = random(len(layers), 2, 1, 3, past + new, 64)
    words, gain, (cos, sin) = random(49152, 576), random(576), random(2, new, 64)

    def norm(x: torch.Tensor) -> torch.Tensor:
        return F.rms_norm(x, [576], gain, 1e-5)

    def next_token() -> object:
        x = words[torch.ones(new, dtype=torch.long).to(words.device)]
        for (qkv, output, gate_and_up, down), (keys, values) in zip(layers, caches, strict=True):
            heads = F.linear(norm(x), qkv).view(1, new, 15, 64).transpose(1, 2)
            rotated = heads[:, :12] * cos + heads[:, :12].roll(32, -1) * sin
            keys[:, :, past:], values[:, :, past:] = rotated[:, 9:], heads[:, 12:]
            mixed = F.scaled_dot_product_attention(
                rotated[:, :9], keys, values, is_causal=past == 0, enable_gqa=True
            )
            x = x + F.linear(mixed.transpose(1, 2).reshape(new, 576), output)
            gate, up = F.linear(norm(x), gate_and_up).chunk(2, -1)
            x = x + F.linear(F.silu(gate) * up, down)
        return F.linear(norm(x[-1]), words).argmax().item()

    return next_token


def resnet18(batch: int, side: int, random: Random) -> Work:
    """With its batch norms folded into the convolutions."""

    def conv(outputs: int, inputs: int, size: int) -> Layer2d:
        weight, bias = random(outputs, inputs, size, size) * 0.1, random(outputs)
        stride = 1 if inputs == outputs else 2
        return lambda x: F.conv2d(x, weight, bias, stride, size // 2)

    def block(inputs: int, outputs: int) -> Layer2d:
        first, second = conv(outputs, inputs, 3), conv(outputs, outputs, 3)
        shortcut = torch.nn.Identity() if inputs == outputs else conv(outputs, inputs, 1)
        return lambda x: (second(first(x).relu_()) + shortcut(x)).relu_()

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem, blocks = conv(64, 3, 7), [block(*pair) for pair in itertools.pairwise(widths)]
    images, head = random(batch, 3, side, side), Dense(512, 1000, random)

    def logits() -> object:
        x = F.max_pool2d(stem(images), 3, 2, 1).relu_()
        for own in blocks:
            x = own(x)
        return head(x.mean([2, 3]))

    return logits


def product(kind: str, m: int, k: int, n: int, random: Random) -> Work:
    x, bias = random(m, k), random(n)
    matrix = random(k, n) if kind == "matmul" else random(n, k).T
    if kind == "linear_gelu":
        return lambda: F.gelu(F.linear(x, matrix.T, bias))
    return lambda: x @ matrix


def layer_work(kind: str, sizes: list[int], random: Random) -> Work:
    function: Callable[..., torch.Tensor] = F.scaled_dot_product_attention
    outer, *inputs = (random(*sizes) for _ in range(4))
    if kind.startswith("conv"):
        function = functools.partial(F.conv2d, padding=1)
        filters = random(sizes[3], 3, 3, sizes[3])
        outer, *inputs = (x.permute(0, 3, 1, 2) for x in (outer, inputs[0], filters))
    if kind == "conv":
        return lambda: function(*inputs)
    inputs = [x.requires_grad_() for x in inputs]
    return lambda: torch.autograd.grad((function(*inputs) * outer).sum(), inputs)


def prepare(job: str, device: str) -> Work:
    kind, dtype, text = job.split()
    sizes = [int(size) for size in text.split("x")]

    def random(*shape: int) -> torch.Tensor:
        return (torch.rand(shape, device=device) - 0.5).to(DTYPES[dtype])

    if kind in ("matmul", "matmul_nt", "linear_gelu"):
        return product(kind, sizes[0], sizes[1], sizes[2], random)
    if kind in ("conv", "conv_gradient", "attention_gradient"):
        return layer_work(kind, sizes, random)
    models = {"gpt2": gpt2, "llama": llama, "resnet18": resnet18}
    if kind in models:
        return models[kind](sizes[0], sizes[1], random)
    a, b, c, row = random(*sizes), random(*sizes), random(*sizes), random(sizes[-1])
    picks = torch.arange(PICKS, device=device) * 7919 % sizes[0]
    on_host = a.cpu() if kind == "upload" else a
    works: dict[str, Work] = {
        "add": lambda: a + b,
        "chain": lambda: (a * b + c).tanh() * 0.5 + a,
        "bias_gelu": lambda: F.gelu(a + row),
        "transpose": lambda: a.T.contiguous(),
        "concatenate": lambda: torch.cat([a, b], 1),
        "take": lambda: a.index_select(0, picks),
        "normal": lambda: torch.randn_like(a),
        "sum_all": lambda: a.sum(),
        "sum_rows": lambda: a.sum(-1),
        "sum_columns": lambda: a.sum(0),
        "argmax": lambda: a.argmax(-1),
        "softmax": lambda: a.softmax(-1),
        "layer_norm": lambda: F.layer_norm(a, sizes[-1:], row, row),
        "attention": lambda: F.scaled_dot_product_attention(a, b, c),
        "read_one": lambda: (a + b).cpu(),
        "upload": lambda: on_host.to(device),
        "download": lambda: a.cpu(),
    }
    return works[kind]


def seconds(work: Work, device: str) -> float:
    """By the method of `anygpu bench --full`."""

    def batch(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / runs

    batch(1)
    once = batch(1)
    if once > 10 * BATCH_SECONDS:
        return once
    runs = min(1000, max(1, int(BATCH_SECONDS / once)))
    return statistics.median(batch(runs) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False
    routes = [route for path in options.results for route in json.loads(path.read_bytes())]
    print(f"{'JOB':38}{'TORCH us':>12}", *(f"{route['api']:>8}" for route in routes))
    for rows in zip(*(route["jobs"] for route in routes), strict=True):
        job = rows[0]["job"]
        theirs = 1e6 * seconds(prepare(job, options.device), options.device)
        ratios = ("failed" if r["error"] else f"{theirs / r['microseconds']:.2f}" for r in rows)
        print(f"{job:38}{theirs:12.1f}", *(f"{ratio:>8}" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
