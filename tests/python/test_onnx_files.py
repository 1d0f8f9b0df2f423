"""Models as people save them, damaged ones, and what the command says."""

import os
import subprocess

import numpy as np
import pytest
from conftest import BUILT
from onnx_reference import assert_close, runtime
from onnx_support import Failure, command, floats, infer, model_of, parsed

import onnx
from onnx import TensorProto, helper, numpy_helper

X, WEIGHT = {"x": floats(2, 30)}, floats(30, 40)


def product():
    return model_of(
        [helper.make_node("MatMul", ["x", "w"], ["y"], "layer")], X, weights={"w": WEIGHT}
    )


def refusal(*arguments):
    with pytest.raises(Failure) as error:
        command("infer", *arguments)
    return str(error.value)


def saved(tmp_path, model):
    path = tmp_path / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path


def with_external(tmp_path, **entries):
    model = product()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    return saved(tmp_path, model)


@pytest.mark.parametrize("location", ["parts/w.bin", "parts\\w.bin", "./link"])
def test_external_data(tmp_path, location):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/w.bin").write_bytes(b"odd" + WEIGHT.tobytes())
    (tmp_path / "link").symlink_to("parts/w.bin")
    found = infer(with_external(tmp_path, location=location, offset=3), X)
    assert_close(found.outputs, [X["x"] @ WEIGHT])


@pytest.mark.parametrize(
    ("entries", "named"),
    [
        ({"location": "../w.bin"}, "not within the model's folder"),
        ({"location": "..\\w.bin"}, "not within the model's folder"),
        ({"location": "{parent}/w.bin"}, "not within the model's folder"),
        ({"location": "gone.bin"}, "external data, for `w`"),
        ({"location": "pipe"}, "regular file"),
        ({"location": "pointer"}, "Git LFS"),
        ({"location": "w.bin", "offset": 8}, "cut off, with 4800 bytes where 4808"),
        ({"location": "w.bin", "offset": -1}, "offset of `w`"),
        ({"location": "w.bin", "length": 12}, "has 12 bytes, where f32 [30, 40] needs 4800"),
    ],
)
def test_bad_external_data(tmp_path, entries, named):
    folder = tmp_path / "model"
    folder.mkdir()
    for place in [tmp_path, folder]:
        (place / "w.bin").write_bytes(WEIGHT.tobytes())
    os.mkfifo(folder / "pipe")
    (folder / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    entries = entries | {"location": entries["location"].format(parent=tmp_path)}
    assert named in refusal(with_external(folder, **entries), "--save", f"y={tmp_path}/y.npy")


def peak_bytes(*arguments):
    child = subprocess.Popen([BUILT / "anygpu", *map(str, arguments)])
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@pytest.mark.parametrize("is_external", [False, True])
def test_a_model_past_2_gib_is_held_once(tmp_path, is_external):
    size = 9 << 28
    model = model_of([helper.make_node("Gather", ["w", "at"], ["y"])], {}, weights={"at": [0, -1]})
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[size // 4])
    if is_external:
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="w.bin")
        model.graph.initializer.append(weight)
        path, data = saved(tmp_path, model), tmp_path / "w.bin"
    else:
        # Protobuf's own writer stops at 2 GiB. This is a second graph, which merges with the first.
        start = weight.SerializeToString() + b"\x4a" + varint(size)
        for tag in [b"\x2a", b"\x3a"]:
            start = tag + varint(len(start) + size) + start
        path = data = saved(tmp_path, model.SerializeToString() + start)
    with data.open("ab") as file:
        file.truncate(file.tell() + size - 4)
        file.write(np.float32(7).tobytes())
    peak = peak_bytes("infer", path, "--adapter", "cpu", "--save", f"y={tmp_path}/y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == [0, 7]
    assert size < peak < 1.1 * size


@pytest.mark.parametrize(
    "code", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]
)
def test_values_in_typed_fields(code):
    values = (
        (floats(3, 30) * 50).astype("i8").astype(code)
        if code[0] != "f"
        else floats(3, 30).astype(code)
    )
    model = model_of([helper.make_node("Identity", ["w"], ["y"])], {})
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", kind, values.shape, values, raw=False))
    assert_close(infer(model, {}).outputs, [values], 0, 0)


@pytest.mark.parametrize("places", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(places):
    model = model_of([helper.make_node("Neg", ["w"], ["y"])], {})
    values = numpy_helper.from_array(np.array([3, 4], "f4"), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(places)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    assert infer(model, {}).outputs[0].tolist() == [[0, -3, 0], [0, 0, -4]]


@pytest.mark.parametrize(("kind", "least"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_weights_of_four_bits(kind, least):
    node = helper.make_node("DequantizeLinear", ["w", "s", "z"], ["y"], block_size=4)
    model = model_of([node], {}, opset=21, weights={"s": floats(3, 2)})
    for name, shape in [("w", [3, 7]), ("z", [3, 2])]:
        values = np.arange(np.prod(shape)) * 5 % 16 + least
        model.graph.initializer.append(helper.make_tensor(name, kind, shape, values))
    assert_close(infer(model, {}).outputs, runtime(model, {}))


def test_nodes_in_any_order_and_defaults_of_inputs():
    model = parsed("g (float[1] x, float[1] k = {2}) => (float[1] y) { y = Add(x, b) b = Neg(k) }")
    x = np.array([10], "f4")
    assert [infer(model, {"x": x} | more).outputs[0] for more in [{}, {"k": x}]] == [8, 0]


def nested(depth):
    def field(number, contents):
        return varint(number << 3 | 2) + varint(len(contents)) + contents

    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(6, graph)))
    return field(7, graph)


def with_shape(*sizes):
    model = product()
    model.graph.initializer[0].dims[:] = sizes
    return model


def functions(*bodies):
    heading = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    texts = [f"{heading} F{at} (a) => (b) {{ {body} }}" for at, body in enumerate(bodies)]
    return parsed("g (float x) => (float y) { y = local.F0(x) }" + "".join(texts))


def with_long_names():
    """Each of a function's values is named after its call."""
    outputs = ", ".join(f"v{at}" for at in range(20_000))
    model = functions(f"{outputs}, b = Split(a)")
    model.graph.node[0].name = "n" * 200_000
    return model


DOUBLING = [f"c = local.F{at}(a) b = local.F{at}(c)" for at in range(1, 29)]
DAMAGED = {
    "it is empty": b"",
    "cut off": product().SerializeToString()[:3000],
    "names no opset": product().SerializeToString()[:-6],
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "web page": b"\n<!DOCTYPE html><html>",
    "torch.onnx.export": b"PK\x03\x04" + bytes(50),
    "no ONNX model": bytes(range(200)),
    "nested too deeply": nested(5000),
    "a cycle": parsed("g (float x) => (float y) { y = Add(x, z) z = Neg(y) }"),
    "`z` is used, but nothing defines it": parsed("g (float x) => (float y) { y = Neg(z) }"),
    "`y` is defined twice": parsed("g (float x) => (float y) { y = Neg(x) y = Abs(x) }"),
    "has 4800 bytes, where f32 [1099511627776] needs": with_shape(1 << 40),
    "impossible shape [-30, -40]": with_shape(-30, -40),
    "impossible shape [4611686018427387904, 8]": with_shape(1 << 62, 8),
    "calls itself": functions("b = local.F0(a)"),
    "expand to more than": functions(*DOUBLING, "b = Neg(a)"),
    "more than 256 MiB of nodes": with_long_names(),
}


@pytest.mark.parametrize("named", DAMAGED)
def test_damaged_files(tmp_path, named):
    assert named in refusal(saved(tmp_path, DAMAGED[named]), "--save", f"y={tmp_path}/y.npy")


def test_one_error_lists_all_that_is_missing(tmp_path):
    model = parsed("""g (float[2] x, string s, bool c) => (float[2] y) {
        a = com.microsoft.FastGelu(x)
        b = Relu <slope = 2.0> (a)
        d = Cast <to = 17> (b)
        e = Pad <mode = "mirror"> (d, d)
        y = If(c) <then_branch = t () => (float[2] p) { p = StringConcat(e, e) },
                   else_branch = f () => (float[2] q) { q = Concat(e) }>
    }""")
    message = refusal(saved(tmp_path, model))
    for part in [
        "strings as inputs or outputs",
        "the operator com.microsoft.FastGelu",
        "Relu with the attribute `slope`",
        "Cast with 8-bit floats as its `to`",
        "Pad with `mode` = mirror",
        "the operator StringConcat",
        "Concat without `axis`",
    ]:
        assert part in message


@pytest.mark.parametrize("opset", [6, onnx.defs.onnx_opset_version() + 50])
def test_other_opsets_are_refused(tmp_path, opset):
    model = parsed("g (float x) => (float y) { y = Neg(x) }", opset)
    assert f"opset {opset} (convert it" in refusal(saved(tmp_path, model))


SUM = parsed("g (float[batch,3] a, float[batch,3] b) => (float[batch,3] y) { y = Add(a, b) }")


def test_a_description(tmp_path):
    assert command("infer", saved(tmp_path, SUM)).stdout.splitlines()[:6] == [
        "opset 17",
        "inputs:",
        "  a: f32 [batch, 3]",
        "  b: f32 [batch, 3]",
        "outputs:",
        "  y: f32 [batch, 3]",
    ]
    assert "no output `z`; it gives y" in refusal(saved(tmp_path, SUM), "--save", "z=z.npy")


@pytest.mark.parametrize(
    ("others", "named"),
    [
        ({}, "also give b: f32 [batch, 3]"),
        ({"c": floats(2, 3)}, "no input `c`; it takes a: f32 [batch, 3], b: f32 [batch, 3]"),
        ({"b": floats(2, 4)}, "`b` must be f32 [batch, 3], but is f32 [2, 4]"),
        (
            {"b": np.ones((2, 3))},
            "`b` must be f32 [batch, 3], but is f64 [2, 3]; convert it to f32",
        ),
        ({"b": floats(5, 3)}, "`batch` is 2 in the input `a`, but 5 in `b`"),
    ],
)
def test_wrong_inputs(others, named):
    with pytest.raises(Failure) as error:
        infer(SUM, {"a": floats(2, 3)} | others)
    assert named in str(error.value)


def test_errors_and_profiles_name_their_node():
    assert "\nlayer " in infer(product(), X, ANYGPU_PROFILE="1").stderr
    with pytest.raises(
        Failure, match=r"in the node `layer` \(MatMul\), .*\[2, 30\] and \[40, 30\]"
    ):
        infer(with_shape(40, 30), X)
