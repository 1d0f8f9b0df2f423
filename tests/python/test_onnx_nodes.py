"""The `onnx` package's own node cases. Each must pass, or be refused at load."""

import os
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx_support import GPU_ROUTES, Failure, assert_close, infer

import onnx

LAST_PLAIN_TYPE = onnx.TensorProto.BFLOAT16
# Their expected values are NumPy's draws. `test_onnx_operators.py` checks the distributions.
RANDOM = ("test_bernoulli", "test_training_dropout")


def is_plain(case):
    ports = [*case.model.graph.input, *case.model.graph.output]
    kinds = {port.type.tensor_type.elem_type for port in ports}
    return kinds <= set(range(1, LAST_PLAIN_TYPE + 1)) - {onnx.TensorProto.STRING}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases() if is_plain(case)]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outcome(case, adapter):
    [(inputs, expected)] = case.data_sets
    names = [port.name for port in case.model.graph.input]
    expected = [np.asarray(as_array(value)) for value in expected]
    try:
        found = infer(case.model, dict(zip(names, map(as_array, inputs), strict=True)), adapter)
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
