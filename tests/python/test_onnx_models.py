"""Published ONNX models, against ONNX Runtime."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from onnx_reference import MINILM, assert_close, runtime, sentences
from onnx_support import command, infer, launches

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@pytest.mark.parametrize("adapter", ["cpu", "vulkan"])
def test_minilm(adapter):
    model, inputs = hf_hub_download(MINILM, "onnx/model.onnx"), sentences(19, 7)
    assert_close(infer(model, inputs, adapter).outputs, runtime(model, inputs), 1e-4, 2e-5)


def test_quantised_minilm():
    """A value near a step may round either way, so the two agree only as far as quantising does."""
    inputs = sentences(19, 7)
    [exact] = runtime(hf_hub_download(MINILM, "onnx/model.onnx"), inputs)
    model = hf_hub_download(MINILM, "onnx/model_quantized.onnx")
    [ours], [theirs] = infer(model, inputs).outputs, runtime(model, inputs)
    assert np.linalg.norm(ours - theirs) < np.linalg.norm(theirs - exact)
    assert np.linalg.norm(ours - exact) < 1.1 * np.linalg.norm(theirs - exact)


def test_minilm_takes_about_the_launches_of_the_example():
    dry = {"ANYGPU_PROFILE": "1", "STAND_IN_DRY": "1"}
    text = ["--strict", "--adapter", "cuda", "a short sentence of nine tokens here"]
    by_hand = launches(command(*text, program="examples/embed", **dry).stderr)
    ours = infer(hf_hub_download(MINILM, "onnx/model.onnx"), sentences(9), "cuda", **dry).launches()
    print(f"{sum(ours.values())} launches, and {sum(by_hand.values())} in the example")
    assert sum(ours.values()) <= 1.2 * sum(by_hand.values())


def test_a_voice_with_no_noise():
    model = hf_hub_download("rhasspy/piper-voices", VOICE)
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    inputs = {
        "input": phonemes,
        "input_lengths": np.array([phonemes.size]),
        "scales": np.array([0, 1, 0], "f4"),
    }
    expected = runtime(model, inputs)
    assert np.abs(expected[0]).max() > 0.05
    assert_close(infer(model, inputs).outputs, expected, 0, 1e-4)
