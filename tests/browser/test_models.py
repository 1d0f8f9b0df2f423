"""ONNX models in a browser, against ONNX Runtime and the `onnx` package's own node cases."""

import base64
import io
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from onnx_reference import (
    MINILM,
    RANDOM,
    assert_close,
    inputs_and_outputs,
    node_cases,
    runtime,
    sentences,
)
from playwright.sync_api import Error

import onnx

RUN = """async ([selector, inputs]) => {
    const model = await (await fetch("model.onnx", { cache: "no-store" })).bytes();
    const outputs = table.run_model(selector, model, Uint8Array.fromBase64(inputs));
    return (await Promise.race([panic, outputs])).toBase64();
}"""
# These expect a transform to be right to 1e-7 beside values of 90, which f32 gives only by luck.
# So they are held to the bound of `docs/linalg.md`, on the norm of the error.
BY_NORM = ("test_dft_inverse", "test_dft_inverse_opset19")


def run(page, selector, model, inputs):
    archive = io.BytesIO()
    np.savez(archive, **inputs)
    # A large model does not fit in a message to the browser, so the page fetches it.
    Path(os.environ["TABLE"], "model.onnx").write_bytes(model)
    outputs = page.evaluate(RUN, [selector, base64.b64encode(archive.getvalue()).decode()])
    return np.load(io.BytesIO(base64.b64decode(outputs)))


@pytest.mark.parametrize("selector", ["cpu", "webgpu"])
def test_minilm(selector, table_page):
    path, inputs = Path(hf_hub_download(MINILM, "onnx/model.onnx")), sentences(19, 7)
    table_page.evaluate("(selector) => table.open(selector)", selector)
    found = run(table_page, selector, path.read_bytes(), inputs)
    assert_close(list(found.values()), runtime(path, inputs), 1e-4, 2e-5)


def outcome(page, case):
    inputs, outputs = inputs_and_outputs(case)
    try:
        found = run(page, "cpu", case.model.SerializeToString(), inputs)
        for name, expected in outputs.items():
            if case.name in BY_NORM:
                assert (found[name].dtype, found[name].shape) == (expected.dtype, expected.shape)
                assert np.linalg.norm(found[name] - expected) <= 1e-6 * np.linalg.norm(expected)
            else:
                assert_close([found[name]], [expected], case.rtol, case.atol)
    except (Error, AssertionError) as error:
        return "refused" if "anygpu does not implement" in str(error) else f"{case.name}: {error}"
    return "passed"


def test_node_cases_with_32_bit_sizes(table_page):
    # The later types are complex, or do not fit in an `.npz` file.
    cases = node_cases(onnx.TensorProto.UINT64)
    cases = [case for case in cases if not case.name.startswith(RANDOM)]
    counts = Counter(outcome(table_page, case) for case in cases)
    print(f"of {len(cases)}: {dict(counts)}")
    assert set(counts) <= {"passed", "refused"}
    assert counts["passed"] >= 0.95 * len(cases)
