"""The models of `scripts/export_models.py`, against ONNX Runtime. `.ci/run exports` runs this."""

import os
from pathlib import Path

import numpy as np
import pytest
from onnx_reference import assert_close, runtime
from onnx_support import infer

FOLDER = Path(os.environ["EXPORTS"])
# Each with how often it has attention, and how often a norm.
MODELS = {
    "resnet50": (0, 0),
    "resnet50_old": (0, 0),
    "vit": (12, 25),
    "vit_old": (12, 25),
    "whisper": (12, 22),
    "llama": (2, 5),
    "llama_old": (2, 5),
}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_results_and_fusions(name, batch):
    inputs = {key: x[:batch] for key, x in np.load(FOLDER / f"{name}.npz").items()}
    found = infer(FOLDER / f"{name}.onnx", inputs, ANYGPU_PROFILE="1")
    expected = runtime(FOLDER / f"{name}.onnx", inputs)
    assert_close(found.outputs, expected, 0, 1e-4 * np.abs(expected[0]).max())
    launches = found.launches()
    assert (launches.get("attention", 0), launches.get("normalize", 0)) == MODELS[name]
