"""ONNX models in a browser, against ONNX Runtime and the `onnx` package's own node cases."""

import base64
import io
import os
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx.backend.test.case.node import collect_testcases
from playwright.sync_api import Error

import onnx

RUN = """async ([selector, inputs]) => {
    const model = await (await fetch("model.onnx", { cache: "no-store" })).bytes();
    const outputs = table.run_model(selector, model, Uint8Array.fromBase64(inputs));
    return (await Promise.race([panic, outputs])).toBase64();
}"""
# Their expected values are NumPy's draws.
RANDOM = ("test_bernoulli", "test_training_dropout")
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


def assert_close(found, expected, rtol, atol):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if found.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected)
    else:
        np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol, atol)


@pytest.mark.parametrize("selector", ["cpu", "webgpu"])
def test_minilm(selector, table_page):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    mask = (np.arange(19) < np.array([[19], [7]])).astype(np.int64)
    tokens = np.random.default_rng(0).integers(1000, 20000, mask.shape) * mask
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": mask * 0}
    [expected] = onnxruntime.InferenceSession(path).run(None, inputs)

    table_page.evaluate("(selector) => table.open(selector)", selector)
    [found] = run(table_page, selector, Path(path).read_bytes(), inputs).values()
    assert_close(found, expected, 1e-4, 2e-5)


def fits_an_archive(case):
    ports = [*case.model.graph.input, *case.model.graph.output]
    numbers = set(range(1, onnx.TensorProto.COMPLEX64)) - {onnx.TensorProto.STRING}
    return {port.type.tensor_type.elem_type for port in ports} <= numbers


def by_name(ports, values):
    def as_array(value):
        is_proto = isinstance(value, onnx.TensorProto)
        return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)

    return {port.name: as_array(value) for port, value in zip(ports, values, strict=True)}


def outcome(page, case):
    [(inputs, outputs)] = case.data_sets
    graph = case.model.graph
    try:
        found = run(page, "cpu", case.model.SerializeToString(), by_name(graph.input, inputs))
        for name, expected in by_name(graph.output, outputs).items():
            if case.name in BY_NORM:
                assert (found[name].dtype, found[name].shape) == (expected.dtype, expected.shape)
                assert np.linalg.norm(found[name] - expected) <= 1e-6 * np.linalg.norm(expected)
            else:
                assert_close(found[name], expected, case.rtol, case.atol)
    except (Error, AssertionError) as error:
        return "refused" if "anygpu does not implement" in str(error) else f"{case.name}: {error}"
    return "passed"


def test_node_cases_with_32_bit_sizes(table_page):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases() if fits_an_archive(case)]
    cases = [case for case in cases if not case.name.startswith(RANDOM)]
    counts = Counter(outcome(table_page, case) for case in cases)
    print(f"of {len(cases)}: {dict(counts)}")
    assert set(counts) <= {"passed", "refused"}
    assert counts["passed"] >= 0.95 * len(cases)
