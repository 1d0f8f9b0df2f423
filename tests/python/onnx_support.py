"""Builds ONNX models, and runs them with `anygpu infer`."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
from conftest import BUILT

import onnx
from onnx import helper, numpy_helper

GPU_ROUTES = ["vulkan", "gl", "opencl", "cuda"]
DTYPES = {"BOOL": bool, "BF16": ml_dtypes.bfloat16} | {
    f"{kind.upper()}{8 * size}": f"{kind}{size}" for kind in "fiu" for size in [1, 2, 4, 8]
}


class Failure(Exception):
    """The command has given an error, and has not crashed."""


class Run(NamedTuple):
    outputs: list
    stderr: str

    def launches(self):
        """By kernel, on the device that was asked for, where `ANYGPU_PROFILE` was set."""
        return launches(self.stderr)


def launches(stderr):
    device = re.search(r"^device: (.*?) \(", stderr, re.M)[1]
    table = re.search(rf"^{re.escape(device)}.*\nkernel .*\n((?:.+\n)*)", stderr, re.M)[1]
    rows = re.findall(r"^(\S+) +[\d.]+ +[\d.]+ +(\d+)", table, re.M)
    return {name: int(count) for name, count in rows if not name.startswith("probe")}


def command(*arguments, program="anygpu", **variables):
    environment = os.environ | {"LD_LIBRARY_PATH": os.environ.get("STAND_IN_FOLDER", "")}
    finished = subprocess.run(
        [BUILT / program, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment | variables,
        timeout=600,
    )
    assert finished.returncode in (0, 1), finished.stderr
    if finished.returncode:
        raise Failure(finished.stderr)
    return finished


def infer(model, inputs, adapter="cpu", **variables):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        if isinstance(model, onnx.ModelProto):
            path.write_bytes(model.SerializeToString())
        else:
            path, model = model, onnx.load(model, load_external_data=False)
        arguments = ["infer", path, "--strict", "--adapter", adapter]
        for number, (name, value) in enumerate(inputs.items()):
            file = f"{folder}/in{number}.safetensors"
            safetensors.numpy.save_file({"x": np.array(value, order="C")}, file)
            arguments += ["--bind", f"{name}={file}"]
        files = [Path(folder) / f"out{n}.safetensors" for n in range(len(model.graph.output))]
        for output, file in zip(model.graph.output, files, strict=True):
            arguments += ["--save", f"{output.name}={file}"]
        stderr = command(*arguments, **variables).stderr
        return Run([read(file) for file in files], stderr)


def read(file):
    [(_, tensor)] = safetensors.deserialize(file.read_bytes())
    return np.frombuffer(tensor["data"], DTYPES[tensor["dtype"]]).reshape(tensor["shape"])


def port(name, value):
    kind = helper.np_dtype_to_tensor_dtype(np.asarray(value).dtype)
    return helper.make_tensor_value_info(name, kind, np.shape(value))


def model_of(nodes, inputs, outputs=("y",), opset=17, weights=None, **fields):
    graph = helper.make_graph(
        nodes,
        "test",
        [port(name, value) for name, value in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()],
    )
    fields.setdefault("opset_imports", [helper.make_opsetid("", opset)])
    return helper.make_model(graph, ir_version=10, **fields)


def parsed(text, opset=17):
    """From ONNX's own text form."""
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>{text}'
    )


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("f4")
