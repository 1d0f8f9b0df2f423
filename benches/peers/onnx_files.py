"""ONNX Runtime on whole files, as `onnx_files.rs` runs them."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Opened(NamedTuple):
    path: str
    inputs: dict[str, Any]
    run: Callable[[], Any]
    # The growth of the peak, from loading the model and running it.
    mebibytes: int


def peak() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10


@functools.cache
def opened(name: str) -> Opened:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    if name == "minilm":
        path = str(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        ids = np.arange(1000, 1128)[None]
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    else:
        path = f"{os.environ['PEERS_EXPORTS']}/{name}.onnx"
        inputs = {key: x[:1] for key, x in np.load(Path(path).with_suffix(".npz")).items()}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    before = peak()
    run = functools.partial(onnxruntime.InferenceSession(path, options).run, None, inputs)
    for _ in range(5):
        run()
    return Opened(path, inputs, run, peak() - before)


def share(name: str, folder: str) -> str:
    """Saves a model's inputs and its output, and tells its memory and its path."""
    model = opened(name)
    np.savez(f"{folder}/inputs.npz", **model.inputs)
    np.save(f"{folder}/output.npy", model.run()[0])
    return f"{model.mebibytes} {model.path}"
