"""Exports published models to ONNX with PyTorch, for the tests and the benchmarks.

    export_models.py FOLDER [NAME...]

Beside each `NAME.onnx` it saves some inputs, as `NAME.npz`.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers


class Export(NamedTuple):
    load: Callable[[], Any]
    inputs: dict[str, Any]
    # With the exporter that PyTorch had before `torch.export`, and in this opset.
    old_opset: int | None = None


def logits_of(model: Any, names: list[str]) -> Any:
    def forward(*inputs: Any) -> Any:
        return model(**dict(zip(names, inputs, strict=True))).logits

    model.config.use_cache = False
    wrapper = torch.nn.Sequential(model)
    wrapper.forward = forward
    return wrapper.eval()


def classifier(name: str) -> Callable[[], Any]:
    return lambda: transformers.AutoModelForImageClassification.from_pretrained(name)


def whisper() -> Any:
    return transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def small_llama() -> Any:
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 100}
    heads = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **heads))


torch.manual_seed(0)
IMAGES = {"pixel_values": torch.randn(2, 3, 224, 224)}
TOKENS = torch.randint(100, (2, 9))
TEXT = {"input_ids": TOKENS, "attention_mask": (TOKENS > 20).long()}
SPEECH = {"input_features": torch.randn(2, 80, 3000), "decoder_input_ids": TOKENS}
EXPORTS = {
    "resnet50": Export(classifier("microsoft/resnet-50"), IMAGES),
    "resnet50_old": Export(classifier("microsoft/resnet-50"), IMAGES, 12),
    "vit": Export(classifier("google/vit-base-patch16-224"), IMAGES),
    "vit_old": Export(classifier("google/vit-base-patch16-224"), IMAGES, 14),
    "whisper": Export(whisper, SPEECH),
    "llama": Export(small_llama, TEXT),
    "llama_old": Export(small_llama, TEXT, 14),
}


def export(
    path: Path, load: Callable[[], Any], inputs: dict[str, Any], old_opset: int | None
) -> None:
    names, batch = list(inputs), {0: "batch"}
    options: dict[str, Any] = {"dynamic_shapes": (tuple(batch for _ in names),), "verbose": False}
    if old_opset:
        options = {"dynamo": False, "opset_version": old_opset}
        options["dynamic_axes"] = dict.fromkeys(names, batch)
    model, arguments = logits_of(load(), names), tuple(inputs.values())
    torch.onnx.export(model, arguments, path, input_names=names, output_names=["logits"], **options)
    np.savez(path.with_suffix(".npz"), **{name: x.numpy() for name, x in inputs.items()})


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or EXPORTS:
        if not (folder / f"{name}.npz").exists():
            export(folder / f"{name}.onnx", *EXPORTS[name])
