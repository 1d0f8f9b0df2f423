"""What the node cases leave out: older opsets, rarer attributes, control flow and fusions."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from onnx_reference import assert_close, runtime
from onnx_support import Failure, floats, infer, model_of, parsed

import onnx
from onnx import helper


def ints(*values):
    return np.array(values, np.int64)


def singles(*values):
    return np.array(values, np.float32)


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape, dtype)


def single_node(operator, opset, *values, outputs=1, **attributes):
    names = ["" if value is None else f"x{at}" for at, value in enumerate(values)]
    inputs = {name: np.asarray(x) for name, x in zip(names, values, strict=True) if name}
    results = [f"y{at}" for at in range(outputs)]
    node = helper.make_node(operator, names, results, **attributes)
    return model_of([node], inputs, results, opset), inputs


def result(*arguments, **attributes):
    return infer(*single_node(*arguments, **attributes)).outputs[0]


def test_no_window_starts_in_the_padding():
    options = {"kernel_shape": [4, 4], "strides": [4, 4], "pads": [2] * 4, "ceil_mode": 1}
    for operator in ["MaxPool", "AveragePool"]:
        assert result(operator, 19, floats(1, 1, 9, 9), **options).shape == (1, 1, 3, 3)


def test_the_linear_resize_of_opset_10():
    assert result("Resize", 10, singles(1, 2), singles(2), mode="linear").tolist() == [1, 1.5, 2, 2]


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_softmax_had_longer_rows(opset, share):
    np.testing.assert_allclose(result("Softmax", opset, np.zeros((2, 3, 4), "f4")), share, 1e-6)


IMAGE = floats(2, 4, 7, 6)
F = np.float32


def other_cases():
    def case(*arguments, **attributes):
        return pytest.param(arguments, attributes, id=f"{arguments[0]}-{arguments[1]}")

    yield case("Clip", 7, IMAGE, min=-0.5)
    yield case("Slice", 9, IMAGE, starts=[1, -4], ends=[99, -1], axes=[1, 3])
    for start, end, step in itertools.product([-99, -2, 0, 3, 99], [-99, -1, 2, 2**62], [2, -3]):
        yield case("Slice", 13, IMAGE, ints(start), ints(end), ints(2), ints(step))
    yield case("Pad", 10, IMAGE, pads=[0, 1, -2, 3, 0, 0, 1, -1], value=2.5)
    yield case("Pad", 13, codes("u1", 3, 4), ints(1, -1, 0, 2), np.uint8(7))
    for limit, step in [(0.3, 0.1), (0.6, 0.2), (2.1, 0.3), (0.9, 0.3)]:
        yield case("Range", 11, F(0), F(limit), F(step))
    yield case("Split", 11, IMAGE, outputs=2, split=[3, 4], axis=-2)
    yield case("Squeeze", 11, floats(1, 3, 1))
    yield case("Unsqueeze", 11, IMAGE, axes=[-1, 0])
    yield case("TopK", 9, IMAGE, outputs=2, k=3, axis=2)
    yield case("ReduceSum", 11, IMAGE, axes=[-1, 1], keepdims=0)
    yield case("ReduceMean", 13, codes("i1", 5, 3).astype("i4"), axes=[0])
    yield case("ReduceL2", 17, IMAGE)
    yield case("LogSoftmax", 11, IMAGE, axis=2)
    yield case("Hardmax", 11, IMAGE)
    yield case("Div", 14, ints(7, -7, 7, -7, -(2**62)), ints(2, 2, -2, -2, 3))
    yield case("Gemm", 9, floats(3, 2), floats(4, 3), floats(2, 1), transA=1, transB=1, beta=0.5)
    yield case("GatherElements", 13, IMAGE, codes("u1", 1, 9, 5, 6).astype("i8") % 8 - 4, axis=1)
    yield case("GatherND", 13, IMAGE, codes("u1", 2, 3, 2).astype("i8") % 8 - 4, batch_dims=1)
    for reduction in ["add", "mul", "max", "min"]:
        places = codes("u1", 23, 1).astype("i8") % 6 - 3
        yield case("ScatterND", 18, floats(4, 2), places, floats(23, 2), reduction=reduction)
    yield case("Unique", 11, codes("i1", 3, 20) // 100, outputs=4, axis=1, sorted=0)

    statistics = [floats(4, seed=seed) ** 2 for seed in range(4)]
    yield case("BatchNormalization", 9, IMAGE, *statistics, epsilon=0.1)
    yield case("BatchNormalization", 15, floats(5, 4), *statistics)
    yield case("BatchNormalization", 7, IMAGE, *[floats(4, 7, 6) ** 2] * 4, spatial=0)
    yield case("LayerNormalization", 17, IMAGE, floats(7, 6), axis=-2)
    yield case("LRN", 13, IMAGE, size=3, alpha=2.0)

    for pad, stride in itertools.product(["SAME_UPPER", "SAME_LOWER", "VALID"], [1, 2]):
        window = {"auto_pad": pad, "strides": [stride, 3]}
        yield case("Conv", 11, IMAGE, floats(6, 2, 2, 3), floats(6), group=2, **window)
        yield case("ConvTranspose", 11, IMAGE, floats(4, 3, 3, 4), group=2, **window)
        yield case("MaxPool", 12, IMAGE, outputs=2, kernel_shape=[2, 4], **window)
        yield case("AveragePool", 11, IMAGE, kernel_shape=[3, 4], **window)
    uneven = {"strides": [3, 2], "pads": [2, 0, 1, 2]}
    yield case("ConvTranspose", 11, IMAGE, floats(4, 1, 3, 3), output_padding=[2, 1], **uneven)
    for counts in [0, 1]:
        window = {"kernel_shape": [3, 3], "ceil_mode": 1, **uneven}
        yield case("AveragePool", 19, IMAGE, count_include_pad=counts, **window)
        yield case("MaxPool", 12, IMAGE, outputs=2, storage_order=counts, **window)

    for mode, scales in itertools.product(["nearest", "linear"], [(2.5, 1.1), (0.6, 0.7)]):
        yield case("Resize", 10, floats(1, 2, 7, 10), singles(1, 1, *scales), mode=mode)
    yield case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5], mode="linear")
    ways = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    for mode, way in itertools.product(["nearest", "linear", "cubic"], ways):
        options = {"mode": mode, "coordinate_transformation_mode": way, "nearest_mode": "floor"}
        yield case("Resize", 13, IMAGE, None, None, ints(2, 4, 21, 4), **options)
    outsides = ["zeros", "border", "reflection"]
    for mode, outside, aligns in itertools.product(["bilinear", "nearest"], outsides, [0, 1]):
        options = {"mode": mode, "padding_mode": outside, "align_corners": aligns}
        yield case("GridSample", 16, IMAGE, floats(2, 5, 4, 2) * 2, **options)
    regions = singles(0, 1, 9, 7, 3.5, -4, 5, 30, 2, 2, 2, 2).reshape(3, 4)
    for opset, mode in itertools.product([10, 16], ["avg", "max"]):
        options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "mode": mode}
        yield case("RoiAlign", opset, IMAGE, regions, ints(1, 0, 1), **options)
    regions = np.concatenate([singles(1, 0, 1)[:, None], regions], 1)
    yield case("MaxRoiPool", 13, IMAGE, regions, pooled_shape=[2, 3], spatial_scale=0.7)
    boxes, scores = floats(2, 50, 4), floats(2, 3, 50)
    yield case("NonMaxSuppression", 11, boxes, scores, ints(9), singles(0.2), singles(-0.5))

    lengths = np.array([5, 2, 4], "i4")
    for (operator, gates), way in itertools.product(
        [("RNN", 1), ("GRU", 3), ("LSTM", 4)], ["reverse", "bidirectional"]
    ):
        n = 1 + (way == "bidirectional")
        weights = [floats(n, 2 * gates, 4), floats(n, 2 * gates, 2), floats(n, 4 * gates)]
        inputs = [floats(5, 3, 4), *weights, lengths, floats(n, 3, 2)]
        options = {"hidden_size": 2, "direction": way, "outputs": 2 + (gates == 4)}
        yield case(operator, 14, *inputs, **options)
        yield case(operator, 7, *inputs, clip=0.7, **options)
        if operator == "GRU":
            functions = {"activations": ["HardSigmoid", "Softsign"] * n}
            functions |= {"activation_alpha": [0.3] * n, "activation_beta": [0.4] * n}
            yield case(operator, 14, *inputs, linear_before_reset=1, **functions, **options)
        if operator == "LSTM":
            yield case(operator, 14, *inputs, floats(n, 3, 2), floats(n, 6), **options)
            yield case(operator, 14, *inputs, input_forget=1, **options)

    # Its sums pass 2^24, where f32 would round.
    full = np.full((2, 1500), 255, "u1")
    yield case("MatMulInteger", 10, full, np.vstack([full, codes("u1", 1, 1500)]).T.copy())
    yield case(
        "MatMulInteger", 10, codes("u1", 2, 3, 9), codes("u1", 9, 4), np.uint8(9), codes("u1", 4)
    )
    image, weight, zero = codes("u1", 2, 4, 7, 6), codes("u1", 6, 2, 3, 2), np.uint8(120)
    yield case("ConvInteger", 10, image, weight, zero, zero, group=2, **uneven)
    scales = [
        F(2**-5),
        zero,
        weight,
        singles(1, 2, 4, 1, 2, 4) / 512,
        np.full(6, zero),
        F(2**-4),
        zero,
    ]
    yield case("QLinearConv", 10, image, *scales, codes("i1", 6).astype("i4"), group=2, **uneven)
    yield case("DynamicQuantizeLinear", 11, np.zeros(4, "f4"), outputs=3)
    yield case("DFT", 17, floats(2, 7, 3, 1), np.array(10), onesided=1)


@pytest.mark.parametrize(("arguments", "attributes"), list(other_cases()))
def test_as_onnx_runtime(arguments, attributes):
    model, inputs = single_node(*arguments, **attributes)
    assert_close(infer(model, inputs).outputs, runtime(model, inputs))


def test_an_empty_cache_may_have_another_batch():
    model = parsed(
        "g (float[A,B] a, float[C,D] b) => (float[E,F] y) { y = Concat <axis = 1> (a, b) }"
    )
    inputs = {"a": floats(1, 0), "b": floats(3, 4)}
    assert_close(infer(model, inputs).outputs, runtime(model, inputs))


def test_random_values_have_their_distributions():
    def check(values, mean, deviation):
        np.testing.assert_allclose([values.mean(), values.std()], [mean, deviation], atol=0.03)

    shape = [200, 200]
    check(result("RandomNormal", 17, shape=shape, mean=3.0, scale=0.5, seed=1.0), 3, 0.5)
    check(result("RandomUniformLike", 17, floats(*shape), low=2.0, high=4.0, seed=1.0), 3, 3**-0.5)
    check(result("Bernoulli", 17, np.full(shape, 0.2, "f4"), seed=1.0), 0.2, 0.4)
    check(result("Multinomial", 17, np.log([[F(1), F(4)]]), sample_size=40000, seed=1.0), 0.8, 0.4)
    check(result("Dropout", 17, np.ones(shape, "f4"), F(0.2), True, seed=1), 1, 0.5)
    draws = [result("RandomNormal", 17, shape=[9], **seed) for seed in [{"seed": 1.0}, {}] * 2]
    assert (draws[0] == draws[2]).all() and (draws[1] != draws[3]).all()


X = floats(3, 4)
GRAPHS = {
    "a loop that ends by its values, and reads the graph around it": """
        g (float[3,4] x) => (float[3,4] y, float[N] sums) <float limit = {40.0}, bool go = {1}> {
            step = Abs(x)
            y, sums = Loop("", go, x) <body = b (int64 i, bool c, float[3,4] a)
                => (bool d, float[3,4] e, float s) {
                e = Add(a, step)
                s = ReduceSum <keepdims = 0> (e)
                d = Less(s, limit)
            }>
        }""",
    "a loop of no steps": """
        g (float[3,4] x) => (float[3,4] y, float[N,3,4] all) <int64 n = {0}> {
            y, all = Loop(n, "", x) <body = b (int64 i, bool c, float[3,4] a)
                => (bool d, float[3,4] e, float[3,4] s) {
                d = Identity(c)
                e = Neg(a)
                s = Abs(a)
            }>
        }""",
    "a branch within a loop that builds a sequence": """
        g (float[3,4] x) => (float[N,4] y) <int64 n = {3}, int64 one = {1}> {
            empty = SequenceEmpty()
            rows = Loop(n, "", empty) <body = b (int64 i, bool c, seq(float[4]) a)
                => (bool d, seq(float[4]) e) {
                d = Identity(c)
                odd = Equal(i, one)
                row = Gather(x, i)
                r = If(odd) <then_branch = t () => (float[4] p) { p = Neg(row) },
                             else_branch = f () => (float[4] q) { q = Exp(row) }>
                e = SequenceInsert(a, r)
            }>
            y = ConcatFromSequence <axis = 0, new_axis = 1> (rows)
        }""",
    "sequences": """
        g (float[3,4] x) => (float[3] y, int64 n) <int64 at = {-2}> {
            columns = SplitToSequence <axis = 1, keepdims = 0> (x)
            fewer = SequenceErase(columns)
            mapped = SequenceMap(fewer) <body = b (float[3] a) => (float[3] e) { e = Exp(a) }>
            y = SequenceAt(mapped, at)
            n = SequenceLength(mapped)
        }""",
    "a scan backwards along another axis": """
        g (float[3,4] x) => (float[3] last, float[3,4] y) <float[3] zeros = {0, 0, 0}> {
            last, y = Scan(zeros, x) <num_scan_inputs = 1, scan_input_axes = [1],
                scan_input_directions = [1],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[3] a, float[3] column) => (float[3] e, float[3] s) {
                    e = Add(a, column)
                    s = Identity(e)
                }>
        }""",
    "functions with attributes, defaults and inputs that are left out": """
        g (float[3,4] x) => (float[3,4] y, float[3,4] z) <float top = {0.5}> {
            y = local.Outer <slope = 0.3> (x)
            z = local.Inner(x, top)
        }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        Outer <slope> (a) => (b) { b = local.Inner <factor: float = @slope> (a) }
        <domain: "local", opset_import: ["": 17]>
        Inner <factor: float = 2.0> (a, high) => (b) {
            c = LeakyRelu <alpha: float = @factor> (a)
            b = Clip(c, "", high)
        }""",
    "an output that is an input's copy, and one that is a constant": """
        g (float[3,4] x) => (float[3,4] y, int64[2] z) {
            y = Identity(x)
            z = Constant <value_ints = [1, 2]> ()
        }""",
}


@pytest.mark.parametrize("adapter", ["cpu", "vulkan"])
@pytest.mark.parametrize("name", GRAPHS)
def test_control_flow(name, adapter):
    model = parsed(GRAPHS[name])
    assert_close(infer(model, {"x": X}, adapter).outputs, runtime(model, {"x": X}))


def test_a_loop_of_no_steps_guesses_no_type():
    model = parsed(GRAPHS["a loop of no steps"])
    model.graph.node[0].attribute[0].g.output[2].ClearField("type")
    with pytest.raises(Failure, match="gives no type for `s`"):
        infer(model, {"x": X})


def test_an_old_branch_lists_its_initializers_as_inputs():
    model = parsed("""g (float[3,4] x, bool c) => (float[3,4] y) {
        y = If(c) <then_branch = t (float k = {2}) => (float[3,4] p) { p = Mul(x, k) },
                   else_branch = f () => (float[3,4] q) { q = Neg(x) }>
    }""")
    model.ir_version = 3
    assert_close(infer(model, {"x": X, "c": np.array(True)}).outputs, [2 * X])


def graph_of(text, inputs, opset=14, outputs=("y",)):
    """Each line is `result = Operator a b key=value`. A number or a list stands for a constant."""
    nodes, constants = [], {}
    for line in text.strip().splitlines():
        output, _, operator, *words = line.split()
        pairs = [word.split("=") for word in words if "=" in word]
        names = [word for word in words if "=" not in word]
        for name in filter(lambda name: not name[0].isalpha(), names):
            value = np.array(eval(name, {"inf": np.inf}))
            constants[name] = value.astype("f4") if value.dtype == float else value
        nodes.append(helper.make_node(operator, names, [output], **{k: eval(v) for k, v in pairs}))
    weights = {name: inputs.pop(name) for name in list(inputs) if name.isupper()}
    return model_of(nodes, inputs, outputs, opset, constants | weights)


NORM = """m = ReduceMean x axes=[{axis}]
    d = Sub x m
    s = Pow d 2.0
    v = ReduceMean s axes=[{axis}]
    e = Add v 1e-3
    r = Sqrt e
    n = Div d r
    g = Mul G n
    y = Add g B"""
RMS = """s = Mul x x
    v = ReduceMean s axes=[2]
    e = Add 1e-3 v
    r = Sqrt e
    i = Div 1.0 r
    n = Mul x i
    c = Cast n to=1
    y = Mul G c"""
GELU = """d = Div x {root}
    e = Erf d
    s = Add e 1.0
    h = Mul s 0.5
    y = Mul x h"""
ATTENTION = """t = Transpose k perm=[0,1,3,2]
    a = Mul q 0.6
    b = Mul t 0.6
    p = MatMul a b
    {masking}
    w = Softmax m axis={axis}
    y = MatMul w v"""
ROWS = {"x": floats(2, 5, 40), "G": floats(40), "B": floats(40, seed=1)}
HEADS = {name: floats(2, 3, 5, 8, seed=seed) for seed, name in enumerate("qkv")}
# The second sentence is all padding, which gives the mean of its values.
HIDDEN = np.array([[0, 0, 0, 1, 1], [1] * 5], bool).reshape(2, 1, 1, 5)
LOWEST = np.finfo("f4").min
ADDED = {**HEADS, "mask": HIDDEN * LOWEST}
# Reading attention's result takes a copy.
FUSIONS = {
    "layer norm": (NORM.format(axis=-1), ROWS, {"normalize": 1}),
    "layer norm of another axis": (NORM.format(axis=1), ROWS, None),
    "layer norm with a wider gain": (NORM.format(axis=2), ROWS | {"G": floats(3, 1, 1, 40)}, None),
    "RMS norm": (RMS, {"x": ROWS["x"], "G": ROWS["G"]}, {"normalize": 1}),
    "GELU": (GELU.format(root=1.4142135), {"x": ROWS["x"]}, {"elementwise": 1}),
    "almost GELU": (GELU.format(root=1.41), {"x": ROWS["x"]}, None),
    "attention": (
        ATTENTION.format(masking="m = Add p mask", axis=-1),
        ADDED,
        {"attention": 1, "elementwise": 1},
    ),
    "attention over the queries": (ATTENTION.format(masking="m = Add mask p", axis=2), ADDED, None),
    "attention with a filled mask": (
        ATTENTION.format(masking=f"m = Where mask {float(LOWEST)} p", axis=3),
        {**HEADS, "mask": HIDDEN},
        {"attention": 1, "elementwise": 2},
    ),
    "attention whose mask adds a batch": (
        ATTENTION.format(masking="m = Add p mask", axis=-1),
        {name: x[:1] for name, x in HEADS.items()} | {"mask": floats(2, 1, 1, 5)},
        None,
    ),
    "convolution, batch norm and ReLU": (
        "c = Conv x W pads=[1,1,1,1]\nn = BatchNormalization c G B M V\ny = Relu n",
        {"x": IMAGE, "W": floats(8, 4, 3, 3)} | {n: floats(8, seed=ord(n)) ** 2 for n in "GBMV"},
        None,
    ),
}


@pytest.mark.parametrize("adapter", ["cpu", "vulkan"])
@pytest.mark.parametrize("name", FUSIONS)
def test_fusions_change_no_result(name, adapter):
    text, inputs, launches = FUSIONS[name]
    model = graph_of(text, inputs := dict(inputs))
    found = infer(model, inputs, adapter, ANYGPU_PROFILE="1")
    assert_close(found.outputs, runtime(model, inputs))
    if launches and adapter != "cpu":
        assert found.launches() == launches


def test_a_value_within_a_pattern_may_be_an_output():
    inputs = dict(ADDED)
    model = graph_of(FUSIONS["attention"][0], inputs, outputs=["y", "w"])
    assert_close(infer(model, inputs).outputs, runtime(model, inputs))


def test_a_pattern_takes_in_no_node_that_has_another_use():
    guard = """n = IsNaN w
        zero = CastLike 0.0 first
        g = Where n zero w
        y = MatMul g v"""
    text = FUSIONS["attention"][0].replace("y = MatMul w v", guard)
    model = graph_of(text, inputs := dict(ADDED), 15, ["y", "second"])
    model.graph.node.insert(0, helper.make_node("Split", ["v"], ["first", "second"]))
    assert_close(infer(model, inputs).outputs, runtime(model, inputs))


def test_the_manual_lists_every_operator():
    page = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
    implemented, refused = re.search(r"## Operators(.*)### Refused(.*?)\n##", page, re.S).groups()
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}
    rows = "".join(line for line in implemented.splitlines() if line.startswith("|"))
    listed = set(re.findall(r"`(\w+)`", rows))
    nodes = [helper.make_node(name, [], [name]) for name in standard]
    with pytest.raises(Failure) as error:
        infer(model_of(nodes, {}, ["Add"], onnx.defs.onnx_opset_version()), {})
    missing = set(re.findall(r"the operator (\w+)", str(error.value)))
    assert listed == standard - missing
    assert missing <= set(re.findall(r"`(\w+)`", refused))
