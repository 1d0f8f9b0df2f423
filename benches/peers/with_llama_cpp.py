"""llama.cpp as a peer, built for this processor. `server.rs` gives the protocol."""

import json
import os
import sys
import tempfile
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
from numpy.typing import NDArray
from peers import median_seconds, model_folder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def convert(folder: Path, path: Path) -> None:
    """Writes the checkpoint's own bf16 weights, and no tokenizer."""
    config = json.loads((folder / "config.json").read_text())
    width = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    for key, setting in [
        ("block_count", "num_hidden_layers"),
        ("context_length", "max_position_embeddings"),
        ("embedding_length", "hidden_size"),
        ("feed_forward_length", "intermediate_size"),
        ("attention.head_count", "num_attention_heads"),
        ("attention.head_count_kv", "num_key_value_heads"),
        ("vocab_size", "vocab_size"),
    ]:
        writer.add_uint32(f"llama.{key}", config[setting])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("none")

    contents = memoryview((folder / "model.safetensors").read_bytes())
    start = 8 + int.from_bytes(contents[:8], "little")
    entries = json.loads(bytes(contents[8:start]))
    entries.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, entry in entries.items():
        first, end = entry["data_offsets"]
        bits = np.frombuffer(contents[start + first : start + end], np.uint16)
        theirs = names.get_name(name, [".weight"])
        if len(entry["shape"]) == 1:
            writer.add_tensor(theirs, (bits.astype(np.uint32) << 16).view(np.float32))
            continue
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring features, and not the two halves of a head.
            bits = bits.reshape(-1, 2, width // 2, entry["shape"][1]).transpose(0, 2, 1, 3)
        bf16 = gguf.GGMLQuantizationType.BF16
        writer.add_tensor(theirs, bits.reshape(entry["shape"]), raw_dtype=bf16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def logits(model: llama_cpp.Llama) -> NDArray[np.float32]:
    return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(model.ctx, -1), [model.n_vocab()])


def generate(model: llama_cpp.Llama, tokens: int) -> int:
    model.reset()
    token = 1000
    for _ in range(tokens):
        model.eval([token])
        token = int(logits(model).argmax())
    return token


def answer(model: llama_cpp.Llama, request: list[str]) -> object:
    match request:
        case ["folder", name]:
            return model_folder(name)
        case ["logits", *tokens]:
            model.reset()
            model.eval([int(token) for token in tokens])
            return json.dumps(logits(model).tolist())
        case ["generate", count, turn]:
            return median_seconds(lambda: generate(model, int(count)), float(turn))
    raise ValueError(f"unknown request {request}")


def main() -> None:
    with tempfile.NamedTemporaryFile(suffix=".gguf") as file:
        convert(Path(model_folder(MODEL)), Path(file.name))
        model = llama_cpp.Llama(file.name, n_threads=os.cpu_count(), use_mmap=False, verbose=False)
    for line in sys.stdin:
        print(answer(model, line.split()), flush=True)


if __name__ == "__main__":
    main()
