"""Gradients, the operations of networks, optimisers and ONNX models, against formulas in NumPy."""

import anygpu as xp
import numpy as np
import onnx.parser
import pytest
import scipy.signal
import scipy.special
from anygpu import nn, optim
from support import assert_same, values


def test_gradients_have_their_arguments_structure(device):
    def loss(model, x):
        return (model["layers"][0] * x).sum() * model["gain"] + model["pair"][1][0] ** 2, "aux"

    tied = xp.asarray([1.0, 2.0])
    model = {"layers": [tied], "pair": ("name", tied), "gain": 3.0, "unused": xp.ones(1)}
    (value, aux), (gradients, of_x) = xp.value_and_grad(loss, (0, 1), has_aux=True)(
        model, xp.ones(2)
    )
    assert (value.item(), aux, of_x.tolist()) == (10, "aux", [3, 6])
    assert gradients["layers"][0].tolist() == gradients["pair"][1].tolist() == [5, 3]
    assert [gradients["gain"].item(), gradients["unused"].item(), gradients["pair"][0]] == [
        3,
        0,
        None,
    ]
    assert xp.grad(xp.grad(lambda x: x**3))(2.0).item() == 12


def test_gradients_pass_through_views_and_writes(rng, cpu):
    def loss(x, n=xp):
        y = x * 1
        y[0, ::-1] *= x[1]
        y.T[[0, 2], [1, 1]] = x[0, :2] ** 2
        y[y > 1] = 0.5
        return (y * n.broadcast_to(x[0], (2, 3))).reshape(-1)[[0, 0, 2, 3, 4]].sum()

    x = values(rng, (2, 3), "float64")
    steps = np.eye(6).reshape(6, 2, 3) * 1e-6
    slopes = [(loss(x + step, np) - loss(x - step, np)) / 2e-6 for step in steps]
    np.testing.assert_allclose(xp.grad(loss)(xp.asarray(x)).ravel(), slopes, atol=1e-8)


def test_a_kernel_with_a_custom_gradient(device):
    kernel = xp.Kernel("""
        @group(0) @binding(0) var<storage, read_write> x: array<f32>;
        @compute @workgroup_size(1)
        fn main(@builtin(global_invocation_id) id: vec3<u32>) { x[id.x] *= x[id.x]; }
    """)

    def forward(x, gain):
        kernel.launch(x.size, x=x)
        return {"y": x * gain}

    square = xp.custom_gradient(forward, lambda g, y, x, gain: (g["y"] * 2 * x * gain, None))
    x = xp.asarray([1.0, 3.0])
    value, gradient = xp.value_and_grad(lambda x: square(x, 2)["y"].sum())(x)
    assert (value.item(), gradient.tolist(), x.tolist()) == (20, [4, 12], [1, 3])
    with pytest.raises(ValueError, match="custom_gradient"):
        xp.grad(lambda x: forward(x, 1)["y"].sum())(x)


def test_errors_of_gradients(cpu):
    def fail(*arguments):
        raise KeyError("mine")

    x = xp.ones(2)
    for function in (fail, lambda x: xp.custom_gradient(xp.sin, fail)(x).sum()):
        with pytest.raises(KeyError, match="mine"):
            xp.grad(function)(x)
    with pytest.raises(ValueError, match="the function gives .* end it with `sum` or `mean`"):
        xp.grad(xp.sin)(x)
    with pytest.raises(TypeError, match="no floats"):
        xp.grad(xp.sum)(xp.arange(2))


def test_convolution_and_pools(rng, device):
    x, weight, bias = values(rng, (1, 2, 6, 6)), values(rng, (3, 2, 3, 3)), values(rng, (3,))
    padded = np.pad(x[0], ((0, 0), (1, 1), (1, 1)))
    planes = [scipy.signal.correlate(padded, w, "valid")[0, ::2, ::2] for w in weight]
    ours = [xp.asarray(own) for own in (x, weight, bias)]
    assert_same(nn.conv(*ours, stride=2, padding=1), np.stack(planes)[None] + bias[:, None, None])
    spread = scipy.signal.convolve(x[0, 0], weight[0, 0])[None, None]
    assert_same(nn.conv_transpose(ours[0][:, :1], ours[1][:1, :1]), spread)
    windows = x.reshape(1, 2, 3, 2, 3, 2)
    assert_same(nn.max_pool(ours[0], 2), windows.max((3, 5)))
    assert_same(nn.avg_pool(ours[0], (2, 2)), windows.mean((3, 5)))
    assert_same(nn.upsample_nearest(ours[0], 2), x.repeat(2, 2).repeat(2, 3))
    assert nn.resize_bilinear(xp.asarray([[[0.0, 2.0]]]), 3, True).tolist() == [[[0, 1, 2]]]


def test_attention_norms_and_losses(rng, device):
    q, k, v = values(rng, (3, 1, 2, 4, 8))
    scores = np.where(np.tri(4, dtype=bool), q @ k.mT * np.float32(0.3), -np.inf)
    found = nn.attention(*map(xp.asarray, (q, k, v)), causal=True, scale=0.3)
    assert_same(found, scipy.special.softmax(scores, -1) @ v)

    x, gain = q[0, 0], v[0, 0, 0]
    ours, our_gain = xp.asarray(x), xp.asarray(gain)
    centred = x - x.mean(-1, keepdims=True)
    assert_same(nn.layer_norm(ours, our_gain), centred / np.sqrt(x.var(-1) + 1e-5)[:, None] * gain)
    assert_same(nn.rms_norm(ours), x / np.sqrt((x * x).mean(-1, keepdims=True)))
    assert_same(nn.linear(ours, ours, our_gain[:4]), x @ x.T + gain[:4])
    assert_same(nn.gelu(ours), x * scipy.special.ndtr(x))
    mean, variance = xp.zeros(8), xp.ones(8)
    normalised = nn.batch_norm(ours, mean, variance, training=True)
    assert_same(normalised, (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5))
    assert_same([mean, variance], [x.mean(0) * 0.1, x.var(0, ddof=1) * 0.1 + 0.9])

    losses = -scipy.special.log_softmax(x, -1)[range(4), [0, 7, 2, 2]]
    assert_same(nn.cross_entropy(ours, [0, 7, 2, 2], reduction="none"), losses)
    assert_same(nn.cross_entropy(ours, [0, 7, 2, 2], ignore_index=2), losses[:2].mean())
    assert_same(
        nn.binary_cross_entropy_with_logits(ours, ours > 0), np.log1p(np.exp(-abs(x))).mean()
    )
    assert_same(nn.mse_loss(ours, ours * 3, reduction="sum"), (4 * x * x).sum())
    assert xp.unique(nn.dropout(xp.ones(100), 0.75)).tolist() == [0, 4]


@pytest.mark.parametrize(
    "make, expected",
    [
        (lambda **more: optim.SGD(0.1, momentum=0.5, **more), 1 - 0.2 - 0.3),
        (lambda **more: optim.Adam(0.1, **more), 0.8),
        (lambda **more: optim.AdamW(0.1, weight_decay=1, **more), (0.9 - 0.1) * 0.9 - 0.1),
    ],
)
def test_optimisers_step_in_place_and_resume(make, expected, tmp_path, device):
    groups = [optim.ParameterGroup("body", frozen=True)]
    gradient = xp.grad(lambda model: (model["head"] * 2 + model["body"][0]).sum())
    model, optimizer = {"head": xp.ones(2), "body": [xp.ones(2)]}, make(groups=groups)
    optimizer.step(model, gradient(model))
    optimizer.save_checkpoint(tmp_path / "run.safetensors", model)

    head = xp.zeros(2)
    model, optimizer = {"head": head, "body": [xp.zeros(2)]}, make(groups=groups)
    optimizer.load_checkpoint(tmp_path / "run.safetensors", model)
    optimizer.step(model, gradient(model))
    assert head.tolist() == pytest.approx([expected] * 2) and model["body"][0].tolist() == [1, 1]
    assert optimizer.steps == 2

    gradients = gradient(model)
    assert optimizer.clip_grad_norm(gradients, 1).item() == pytest.approx(8**0.5)
    assert gradients["head"].tolist() == pytest.approx([0.5**0.5] * 2)


MODEL = """
    <ir_version: 8, opset_import: ["": 17]>
    line (float[batch, 2] input) => (float[batch, 1] output) <float[2, 1] weight = {2, -1}> {
        product = MatMul(input, weight)
        output = Relu(product)
    }
"""


def test_onnx_models(tmp_path, device):
    path = tmp_path / "model.onnx"
    path.write_bytes(onnx.parser.parse_model(MODEL).SerializeToString())
    model = xp.onnx.Model(path, device=device)
    assert model.inputs == [("input", xp.float32, ("batch", 2), False)]
    given = np.array([[3, 1], [0, 1]], "float32")
    for x in (given, xp.asarray(given), given.astype(int).tolist()):
        output = xp.onnx.Model(path.read_bytes()).run({"input": x})["output"]
        assert output.tolist() == [[5], [0]] and output.device == device

    loss = lambda weights: model.with_weights(weights).run({"input": given})["output"].sum()  # noqa: E731
    assert xp.grad(loss)(model.weights())["weight"].tolist() == [[3], [1]]
    with pytest.raises(ValueError, match="input"):
        model.run({"inptu": given})
    with pytest.raises(ValueError, match="no weight `bias`"):
        model.with_weights({"bias": xp.ones(1)})
