"""Files from the real NumPy and safetensors packages, in both directions."""

import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

CODES = ["f2", "f4", "f8", "c8", "c16", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
IDLE = """@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(1) fn main() {}"""


@pytest.fixture
def copy(run, tmp_path):
    """Loads a file, and saves it under another name."""
    (tmp_path / "idle.wgsl").write_text(IDLE)

    def copy(source, target, status=0):
        options = ["--workgroups", 1, "--bind", f"x={source}", "--save", f"x={target}"]
        return run("anygpu", "run", "idle.wgsl", *options, "--adapter", "cpu", status=status)

    return copy


def sample(code):
    values = np.arange(24).reshape(2, 3, 4) * 5 - (0 if "u" in code else 40)
    return (values * (1 - 2j) if "c" in code else values).astype(code)


def assert_same(found, original):
    np.testing.assert_array_equal(found, original.astype(original.dtype.str[1:]), strict=True)


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize(
    ("version", "endian", "order"), [(1, "<", "C"), (2, ">", "C"), (3, "<", "F")]
)
def test_npy(copy, tmp_path, code, version, endian, order):
    array = sample(code).astype(endian + code, order=order)
    with open(tmp_path / "données.NPY", "wb") as file:
        np.lib.format.write_array(file, array, version=(version, 0))
    copy("données.NPY", "out.npy")
    assert_same(np.load(tmp_path / "out.npy"), array)


@pytest.mark.parametrize("array", [np.array(2.5), np.zeros((0, 3), "f4"), np.arange(5)])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(copy, tmp_path, array, save):
    with open(tmp_path / "archive", "wb") as file:
        save(file, größe=array)
    copy("archive", "out.npz")
    assert_same(np.load(tmp_path / "out.npz")["x"], array)


@pytest.mark.parametrize(
    "array",
    [*(sample(code) for code in CODES if code != "c16"), np.array(1.5), np.zeros((0, 2), "f2")],
)
def test_safetensors(copy, tmp_path, array):
    safetensors.numpy.save_file({"größe": array}, tmp_path / "in.bin", metadata={"format": "pt"})
    copy("in.bin", "out.safetensors")
    [found] = safetensors.numpy.load_file(tmp_path / "out.safetensors").values()
    assert_same(found, array)


def test_safetensors_has_no_complex128(copy, tmp_path):
    np.save(tmp_path / "in.npy", sample("c16"))
    assert ".npz" in copy("in.npy", "out.safetensors", status=1).stderr


def test_bfloat16(copy, tmp_path):
    array = sample("f4").astype(ml_dtypes.bfloat16)
    safetensors.numpy.save_file({"x": array}, tmp_path / "in.safetensors")
    copy("in.safetensors", "out.safetensors")
    found = safetensors.numpy.load_file(tmp_path / "out.safetensors")["x"]
    np.testing.assert_array_equal(found, array, strict=True)


def test_refusals(copy, tmp_path):
    np.save(tmp_path / "ragged.npy", np.array([[1], [2, 3]], dtype=object))
    (tmp_path / "array.pkl").write_bytes(pickle.dumps(sample("f4")))
    np.savez(tmp_path / "two.npz", a=sample("f4"), b=sample("f4"))
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    for name, cause in [
        ("ragged.npy", "object array"),
        ("array.pkl", "pickle"),
        ("model.pt", "torch.save"),
        ("two.npz", "2 tensors"),
    ]:
        assert cause in copy(name, "out.npy", status=1).stderr


@pytest.mark.parametrize("code", CODES)
def test_matmul_agrees_with_numpy(run, tmp_path, code):
    a = (np.arange(120).reshape(2, 5, 12) % 3).astype(code)
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", a[0].T)
    run("anygpu", "matmul", "a.npy", "b.npy", "-o", "c.npy", "--adapter", "cpu")
    assert_same(np.load(tmp_path / "c.npy"), a @ a[0].T)


def test_long_products_go_in_bands(run, tmp_path):
    a = (np.arange(1700 * 1700).reshape(1700, 1700) % 7).astype("f4")
    np.save(tmp_path / "a.npy", a)
    run("anygpu", "matmul", "a.npy", "a.npy", "-o", "c.npy", "--adapter", "cpu")
    assert_same(np.load(tmp_path / "c.npy"), a @ a)
