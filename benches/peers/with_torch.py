"""PyTorch as a peer. `server.rs` gives the protocol."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from peers import Work, median_seconds, model_folder
from torch import Tensor, nn
from torch.nn import functional

# How often; inputs, outputs, window and stride; and the input's side.
RESNET_18 = [
    (1, 3, 64, 7, 2, 224),
    (4, 64, 64, 3, 1, 56),
    (1, 64, 128, 3, 2, 56),
    (1, 64, 128, 1, 2, 56),
    (3, 128, 128, 3, 1, 28),
    (1, 128, 256, 3, 2, 28),
    (1, 128, 256, 1, 2, 28),
    (3, 256, 256, 3, 1, 14),
    (1, 256, 512, 3, 2, 14),
    (1, 256, 512, 1, 2, 14),
    (3, 512, 512, 3, 1, 7),
]
# How many blocks; their inputs and outputs; and their stride.
MOBILENET = [
    (1, 16, 24, 2),
    (1, 24, 24, 1),
    (1, 24, 32, 2),
    (2, 32, 32, 1),
    (1, 32, 64, 2),
    (3, 64, 64, 1),
    (1, 64, 96, 1),
    (2, 96, 96, 1),
    (1, 96, 160, 2),
    (2, 160, 160, 1),
    (1, 160, 320, 1),
]


def training(optimizer: torch.optim.Optimizer, loss: Callable[[], Tensor]) -> Work:
    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def layer(inputs: int, outputs: int, side: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def residual(batch: int) -> Work:
    """The `alphazero` example's network."""
    stem, neck, policy = layer(3, 64, 3), layer(64, 16, 1), nn.Linear(336, 7)
    blocks = [nn.Sequential(layer(64, 64, 3), nn.ReLU(True), layer(64, 64, 3)) for _ in range(5)]
    value = nn.Sequential(nn.Linear(336, 64), nn.ReLU(True), nn.Linear(64, 1), nn.Tanh())
    boards, values = torch.rand(batch, 3, 6, 7).round(), torch.rand(batch, 1)
    policies = torch.full((batch, 7), 1 / 7)

    def loss() -> Tensor:
        x = stem(boards).relu_()
        for block in blocks:
            x = (block(x) + x).relu_()
        first, second = neck(x).relu_().flatten(1).chunk(2, 1)
        moves = functional.cross_entropy(policy(first), policies)
        return moves + functional.mse_loss(value(second), values)

    parameters = nn.ModuleList([stem, neck, policy, value, *blocks]).parameters()
    return training(torch.optim.AdamW(parameters), loss)


def mlp(batch: int) -> Work:
    layers = [nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)]
    net, x, labels = nn.Sequential(*layers), torch.randn(batch, 784), torch.randint(10, (batch,))
    optimizer = torch.optim.Adam(net.parameters(), 1e-5)
    return training(optimizer, lambda: functional.cross_entropy(net(x), labels))


def convolutions(batch: int) -> Work:
    layers = [
        (torch.randn(batch, inputs, side, side), torch.randn(outputs, inputs, size, size), stride)
        for count, inputs, outputs, size, stride, side in RESNET_18
        for _ in range(count)
    ]

    def work() -> None:
        for x, weight, stride in layers:
            functional.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)

    return work


def product(dtype: torch.dtype, *shape: int) -> Work:
    a, b = torch.randn(2, *shape, dtype=dtype)
    return lambda: a @ b


def mobilenet(side: int) -> Work:
    layers: list[nn.Module] = []
    for count, inputs, outputs, stride in MOBILENET:
        wide = 6 * inputs
        for _ in range(count):
            layers += [
                nn.Conv2d(inputs, wide, 1, bias=False),
                nn.ReLU6(True),
                nn.Conv2d(wide, wide, 3, stride, 1, groups=wide, bias=False),
                nn.ReLU6(True),
                nn.Conv2d(wide, outputs, 1, bias=False),
            ]
    for weight in nn.ModuleList(layers).parameters():
        nn.init.normal_(weight, std=weight.shape[1] ** -0.5)
    net = nn.Sequential(*layers).to(memory_format=torch.channels_last).requires_grad_(False)
    image = torch.randn(1, side, side, 16).permute(0, 3, 1, 2)
    return lambda: net(image)


def language_model(dtype: torch.dtype, prompt: int, new: int) -> Work:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=dtype)
    ids = torch.arange(1000, 1000 + prompt)[None]
    limits = {"min_new_tokens": new, "max_new_tokens": new}
    return lambda: model.generate(ids, attention_mask=ids * 0 + 1, do_sample=False, **limits)


def attention(tokens: int) -> Work:
    operands = torch.randn(3, 1, 12, tokens, 64)
    return lambda: functional.scaled_dot_product_attention(*operands)


def export_resnet(path: str) -> None:
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    torch.onnx.export(model, torch.zeros(1, 3, 224, 224), path, input_names=["image"], dynamo=False)


def memory() -> int:
    """The growth of the peak, in MiB."""

    def peak() -> int:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10

    step, before = residual(256), peak()
    for _ in range(5):
        step()
    return peak() - before


@functools.lru_cache(maxsize=2)
def prepared(name: str, size: int) -> Work:
    makers: dict[str, Callable[[int], Work]] = {
        "residual": residual,
        "mlp": mlp,
        "convolutions": convolutions,
        "attention": attention,
        "generate_bf16": functools.partial(language_model, torch.bfloat16, 1),
        "small_products": lambda count: product(torch.float32, count, 3, 3),
        "matmul_bf16": lambda side: product(torch.bfloat16, side, side),
        "mobilenet": mobilenet,
        "prompt": lambda tokens: language_model(torch.float32, tokens, 1),
    }
    work = makers[name](size)
    work()
    return work


def answer(request: list[str]) -> object:
    match request:
        case ["folder", model]:
            return model_folder(model)
        case ["export", path]:
            export_resnet(path)
            return path
        case ["memory"]:
            return memory()
        case [name, size, turn]:
            return median_seconds(prepared(name, int(size)), float(turn))
    raise ValueError(f"unknown request {request}")


if __name__ == "__main__":
    for line in sys.stdin:
        print(answer(line.split()), flush=True)
