"""The `onnx` package's own node cases. Each must pass, or be refused at load."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from onnx_reference import RANDOM, assert_close, inputs_and_outputs, node_cases
from onnx_support import GPU_ROUTES, Failure, infer

import onnx


@pytest.fixture(scope="module")
def cases():
    return node_cases(onnx.TensorProto.BFLOAT16)


def outcome(case, adapter):
    inputs, outputs = inputs_and_outputs(case)
    expected = list(outputs.values())
    try:
        found = infer(case.model, inputs, adapter)
        if case.name.startswith(RANDOM) and "zero_ratio" not in case.name:
            assert [(x.dtype, x.shape) for x in found.outputs] == [
                (x.dtype, x.shape) for x in expected
            ]
            return "random"
        for ours, theirs in zip(found.outputs, expected, strict=True):
            # As in the package's own runner.
            rtol = max(case.rtol, 2**-6) if theirs.dtype.name == "bfloat16" else case.rtol
            assert_close([ours], [theirs], rtol, case.atol)
    except Failure as error:
        if "anygpu does not implement" in str(error):
            return "refused"
        if adapter != "cpu" and " on f64: " in str(error):
            return "needs f64"
        return f"{case.name}: {error}"
    except AssertionError as error:
        return f"{case.name}: {error}"
    return "passed"


def count(cases, adapter):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = Counter(pool.map(lambda case: outcome(case, adapter), cases))
    wrong = [text for text in counts if text.startswith("test_")]
    assert not wrong, "\n".join(wrong)
    print(f"{adapter}, of {len(cases)}: {dict(counts)}")
    return counts


def test_on_the_cpu(cases):
    assert count(cases, "cpu")["passed"] >= 0.95 * len(cases)


@pytest.mark.parametrize("route", GPU_ROUTES)
def test_a_part_on_each_route(cases, route):
    """The routes share out the operators, and take the last case of each."""
    plain = [case for case in cases if len(case.model.graph.node) == 1]
    by_operator = {case.model.graph.node[0].op_type: case for case in plain}
    own = list(by_operator.values())[GPU_ROUTES.index(route) :: len(GPU_ROUTES)]
    assert count(own, route)["passed"] >= 0.8 * len(own)
