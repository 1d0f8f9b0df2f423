import anygpu as xp
import numpy as np
import pytest

SCALE = """
    @group(0) @binding(0) var<storage, read_write> values: array<f32>;
    @group(0) @binding(1) var<uniform> gain: f32;
    override bias = 0.0;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        if id.x < arrayLength(&values) { values[id.x] = values[id.x] * gain + bias; }
    }
"""

MIX = """
    struct Term { weight: f32, shift: vec2<i32> }
    @group(0) @binding(0) var<storage, read> source: array<f32>;
    @group(0) @binding(1) var<storage, read_write> low: array<f32>;
    @group(0) @binding(2) var<storage, read_write> high: array<f32>;
    @group(0) @binding(3) var<uniform> term: Term;
    @compute @workgroup_size(1)
    fn mix(@builtin(global_invocation_id) id: vec3<u32>) {
        low[id.x] = source[1u - id.x] * term.weight + f32(term.shift.x);
        high[id.x] += f32(term.shift.y);
    }
    @compute @workgroup_size(2)
    fn race() { low[0] += 1.0; }
"""


def test_a_launch_writes_in_place(tmp_path, device):
    x = xp.asarray(np.ones((2, 3), "float32"))
    row, earlier = x[1], x * 1
    xp.Kernel(SCALE).launch(x.size, values=x, gain=0.5)
    (tmp_path / "scale.wgsl").write_text(SCALE, "utf-8-sig")
    kernel = xp.Kernel(tmp_path / "scale.wgsl")
    kernel.launch_workgroups(xp.asarray([1]), values=x[:, ::2], gain=np.float32(4), bias=1)
    assert row.tolist() == [3, 0.5, 3] and earlier.tolist() == [[1] * 3] * 2
    before = device.stats()
    kernel.launch(x.size, values=x, gain=2)
    after = device.stats()
    assert (after.launches - before.launches, after.copies) == (1, before.copies)


def test_structs_and_views_of_one_array(device):
    x = xp.asarray([[1.0, 2], [3, 4]])
    term = {"weight": 10, "shift": (1, -1)}
    xp.Kernel(MIX, entry="mix").launch(2, source=x[0], low=x[0], high=x[1], term=term)
    assert x.tolist() == [[21, 11], [2, 3]]


def test_shared_memory_is_written(cpu):
    source = np.ones(2, "float32")
    xp.Kernel(SCALE).launch(2, values=xp.asarray(source, copy=False), gain=3)
    assert source.tolist() == [3, 3]


def test_the_checker(device):
    x = xp.zeros(2)
    with pytest.raises(ValueError, match=r"kernel:13:\d+: .*data race on `low`"):
        xp.Kernel(MIX, entry="race").checked().launch(2, low=x)
    with pytest.raises(ValueError, match="NaN"):
        xp.Kernel(SCALE).checked(nans=True).launch(2, values=x, gain=xp.inf)
    xp.Kernel(SCALE).checked().launch(2, values=x, gain=1, bias=2)
    assert x.tolist() == [2, 2] and x.device == device


def test_refusals(cpu):
    x, kernel = xp.ones(2), xp.Kernel(SCALE)
    refusals = [
        (ValueError, "`gain` is not bound; give it by its name", {"values": x}),
        (ValueError, "gian", {"values": x, "gian": 1}),
        (ValueError, r"astype\(float32\)", {"values": xp.arange(2), "gain": 1}),
        (ValueError, "holds 1 numbers", {"values": x, "gain": [1, 2]}),
        (ValueError, "read-only", {"values": xp.broadcast_to(x, (2, 2)), "gain": 1}),
        (TypeError, "asarray", {"values": np.ones(2), "gain": 1}),
    ]
    for kind, message, variables in refusals:
        with pytest.raises(kind, match=message):
            kernel.launch(2, **variables)
    with pytest.raises(ValueError, match="being written"):
        xp.Kernel(MIX, entry="mix").launch(2, source=x, low=x, high=x)
    with pytest.raises(ValueError, match="kernel:1:"):
        xp.Kernel("fn main( {")
    assert x.tolist() == [1, 1]
