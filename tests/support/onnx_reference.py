"""What ONNX models should give, from ONNX Runtime and from the `onnx` package's node cases."""

import warnings

import numpy as np
import onnxruntime
from onnx.backend.test.case.node import collect_testcases

import onnx

MINILM = "Xenova/all-MiniLM-L6-v2"
# Their expected values are NumPy's draws. `test_onnx_operators.py` checks the distributions.
RANDOM = ("test_bernoulli", "test_training_dropout")


def runtime(model, inputs):
    """Node by node, so that it shares none of our fusions."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def sentences(*lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    tokens = np.random.default_rng(0).integers(1000, 20000, mask.shape) * mask
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": mask * 0}


def node_cases(last_type):
    """The cases whose inputs and outputs are all tensors of numbers, up to that element type."""
    numbers = set(range(1, last_type + 1)) - {onnx.TensorProto.STRING}

    def types(graph):
        return {port.type.tensor_type.elem_type for port in [*graph.input, *graph.output]}

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases() if types(case.model.graph) <= numbers]


def inputs_and_outputs(case):
    """Each is a dictionary of arrays, by name and in the graph's order."""

    def as_array(value):
        is_proto = isinstance(value, onnx.TensorProto)
        return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)

    def by_name(ports, values):
        return {port.name: as_array(value) for port, value in zip(ports, values, strict=True)}

    [(inputs, outputs)] = case.data_sets
    return by_name(case.model.graph.input, inputs), by_name(case.model.graph.output, outputs)


def assert_close(found, expected, rtol=1e-4, atol=1e-5):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
        else:
            np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol, atol)
