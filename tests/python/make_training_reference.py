"""Writes `tests/conformance/pytorch.json`. It needs PyTorch."""

import json
import math
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

VOCABULARY, WIDTH, HEADS, TOKENS, STEPS, BATCHES = 11, 8, 2, 6, 12, 2


def wave(shape, number):
    """Values that the Rust tests compute too."""
    values = [0.4 * math.sin((index + 1) ** 2 * 0.37 + number) for index in range(math.prod(shape))]
    return torch.tensor(values).reshape(shape)


def filled(model):
    for number, (_, parameter) in enumerate(sorted(model.named_parameters())):
        parameter.data = wave(parameter.shape, number)
    return model


def listed(x):
    return [float(f"{value:.7g}") for value in x.flatten().tolist()]


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.up = nn.Linear(WIDTH, 2 * WIDTH)
        self.down = nn.Linear(2 * WIDTH, WIDTH)
        self.pooler = nn.Linear(WIDTH, WIDTH)

    def forward(self, tokens):
        x = self.embedding(tokens)
        heads = self.qkv(self.norm(x)).unflatten(2, (3 * HEADS, -1)).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(*heads.chunk(3, 1), is_causal=True)
        x = x + mixed.transpose(1, 2).flatten(2)
        x = x + self.down(F.gelu(self.up(x)))
        return F.linear(x, self.embedding.weight)


def fine_tuning():
    model = filled(Transformer())
    rest = [p for p in model.parameters() if p is not model.embedding.weight]
    groups = [
        {"params": [p for p in rest if p.ndim == 2]},
        {"params": [p for p in rest if p.ndim < 2], "weight_decay": 0},
        {"params": [model.embedding.weight], "lr": 0.01},
    ]
    adam = torch.optim.AdamW(groups, lr=0.03, weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: 1 - step / (2 * STEPS))
    losses = []
    for step in range(STEPS):
        model.embedding.requires_grad_(step >= STEPS // 2)
        adam.zero_grad()
        for batch in range(BATCHES):
            first = (step * BATCHES + batch) * 5
            text = (torch.arange(3 * (TOKENS + 1)) * 3 + first).reshape(3, -1) % VOCABULARY
            loss = F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
            (loss / BATCHES).backward()
            losses.append(loss.detach())
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        adam.step()
        schedule.step()
    return {"losses": listed(torch.stack(losses)), "embedding": listed(model.embedding.weight)}


def recurrent(layer, state):
    model = filled(layer(2, 3, num_layers=2, bidirectional=True, batch_first=True))
    outputs, state = model(wave((2, 3, 2), 50), state)
    outputs.square().sum().backward()
    return {
        "outputs": listed(outputs),
        "state": listed(state[-1] if isinstance(state, tuple) else state),
        "gradient": listed(model.weight_hh_l0_reverse.grad),
    }


def resized(align_corners):
    return listed(F.interpolate(wave((1, 1, 3, 5), 0), (7, 2), None, "bilinear", align_corners))


reference = {
    "fine_tuning": fine_tuning(),
    "lstm": recurrent(nn.LSTM, (wave((4, 2, 3), 51), wave((4, 2, 3), 52))),
    "gru": recurrent(nn.GRU, None),
    "resized": {"edges": resized(False), "corners": resized(True)},
}
(Path(__file__).parents[1] / "conformance/pytorch.json").write_text(json.dumps(reference) + "\n")
