"""NumPy, DLPack, pickles, files and text."""

import copy
import ctypes
import io
import pickle

import anygpu as xp
import numpy as np
import pytest
import safetensors.numpy
from support import DTYPES, assert_same, values


@pytest.mark.parametrize("dtype", [*DTYPES, "float16"])
def test_every_dtype_goes_every_way(dtype, rng, device):
    for shape in [(), (0, 2), (3, 5)]:
        given = values(rng, shape, dtype)
        x = xp.asarray(given)
        copies = [pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x), xp.from_dlpack(x)]
        copies.append(xp.from_dlpack(given, device=device))
        for other in (x, *copies):
            assert other.device == device and other.tolist() == given.tolist()
            assert_same(other, given)
        assert np.array_equal(np.from_dlpack(x.T, device="cpu"), given.T)


def test_any_layout_comes_in(rng, device):
    x = values(rng, (4, 6))
    unaligned = np.frombuffer(b"\0" + x.tobytes(), "float32", offset=1)
    for given in (x.T, x[::-1, ::2], x.astype(">f4"), np.broadcast_to(x[0], (2, 6)), unaligned):
        assert xp.asarray(given).tolist() == given.tolist()
    assert xp.asarray([xp.ones(2), [2, 3], np.zeros(2, "int8").tolist()]).shape == (3, 2)


def test_pending_work_never_sees_a_later_write(device):
    ways = [xp.asarray, lambda x: xp.from_dlpack(x, device=device)]
    if device.api == "cpu":
        ways += [lambda x: xp.asarray(x, copy=False), lambda x: xp.from_dlpack(x, copy=False)]
    for way in ways:
        source = np.ones(3, "float32")
        pending = way(source) * 2
        source[0] = 9
        assert pending.tolist() == [2, 2, 2]


def test_numpy_gets_a_snapshot_without_a_copy(cpu):
    x = xp.asarray(np.arange(12.0).reshape(3, 4))
    seen = np.asarray(x)
    assert np.shares_memory(seen, np.asarray(x.T[::-1], copy=False))
    with pytest.raises(ValueError, match="read-only"):
        seen[0] = 1
    own = np.array(x)
    own[0] = 7
    x += 1
    x[0, 1] = 5
    assert seen[0].tolist() == [0, 1, 2, 3] and x[0].tolist() == [1, 5, 3, 4]


def test_dlpack_shares_memory_both_ways(cpu):
    x = xp.asarray(np.zeros((2, 3)))
    address = np.asarray(x).ctypes.data
    alias = np.from_dlpack(x[1])
    assert alias.ctypes.data == address + 24
    pending = x + 1
    alias[0] = 5
    x[1, 1] = 6
    x *= 2
    assert alias.tolist() == x[1].tolist() == [10, 12, 0] and pending.tolist() == [[1] * 3] * 2
    del alias
    assert np.asarray(x).ctypes.data == address

    source = np.zeros(3)
    xp.from_dlpack(source, copy=False)[1:] += 1
    assert source.tolist() == [0, 1, 1]


def test_exporting_spares_what_was_computed_before(cpu):
    x = xp.asarray([1.0, 2.0])
    pending, duplicate, snapshot = x * 2, x.copy(), np.asarray(x)
    np.from_dlpack(x)[:] = 0
    assert [pending.tolist(), duplicate.tolist(), snapshot.tolist()] == [[2, 4], [1, 2], [1, 2]]


class WithByteOffset:
    """A producer whose capsule starts before its values, as those of GPU libraries may."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__()
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        words = (ctypes.c_uint64 * 6).from_address(
            get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        )
        words[0] -= 8
        words[5] += 8
        return capsule


@pytest.mark.parametrize("may_copy", [None, True, False])
def test_dlpack_of_reversed_offset_and_read_only_arrays(may_copy, cpu):
    source = np.arange(12, dtype="float32").reshape(3, 4)
    frozen = source.copy()
    frozen.flags.writeable = False
    cases = [(source[:, ::-1],) * 2, (WithByteOffset(source[1:]), source[1:]), (frozen, frozen)]
    for producer, expected in cases:
        if may_copy is False and not expected.flags.c_contiguous:
            with pytest.raises(ValueError, match="contiguous"):
                xp.from_dlpack(producer, copy=False)
            continue
        x = xp.from_dlpack(producer, copy=may_copy)
        assert_same(x, expected)
        if may_copy is False:
            with pytest.raises(ValueError, match="read-only"):
                x += 1
            with pytest.raises(BufferError, match="read-only"):
                x.__dlpack__(copy=False)
            np.from_dlpack(x, copy=True)[...] = -1
        else:
            x += 1
            assert_same(x, expected + 1)
    assert source.ravel().tolist() == frozen.ravel().tolist() == list(range(12))


def test_no_consumer_gets_a_negative_stride(cpu):
    exported = np.from_dlpack(xp.arange(6).reshape(2, 3)[:, ::-1])
    assert exported.tolist() == [[2, 1, 0], [5, 4, 3]] and min(exported.strides) > 0


def test_bfloat16(cpu):
    class Foreign:
        __dlpack__ = xp.asarray([1.5, -3], xp.bfloat16).__dlpack__
        __dlpack_device__ = xp.zeros(1).__dlpack_device__

    x = pickle.loads(pickle.dumps(xp.from_dlpack(Foreign())))
    assert x.dtype == xp.bfloat16 != xp.float32
    assert_same(x.astype("float32"), np.asarray(x))
    assert x.tolist() == [1.5, -3]


def test_mixing_devices_is_an_error(gpu):
    here, there = xp.ones(2, device="cpu"), xp.ones(2, device=gpu)
    mixtures = [
        lambda: here + there,
        lambda: there * np.ones(2),
        lambda: np.ones(2) - there,
        lambda: there @ here,
        lambda: xp.concat([here, there]),
        lambda: xp.asarray([here, there]),
        lambda: xp.where(there > 0, here, 0),
        lambda: there[here > 0],
        lambda: there.__setitem__(..., here),
    ]
    for mixture in mixtures:
        with pytest.raises(ValueError, match="to_device|asarray"):
            mixture()
    with pytest.raises(BufferError, match='device="cpu"'):
        np.from_dlpack(there)
    with pytest.raises(TypeError, match="numpy.asarray"):
        np.cbrt(there)
    for result in (
        here.to_device(gpu) + there,
        np.sin(there),
        np.float64(2) * there,
        np.sum(there),
    ):
        assert result.device == gpu and result.dtype == xp.float32


# As the first release with this package writes it, from a machine with another GPU.
STORED = (
    b"canygpu._exchange\nrestore_array\n(C\x04\x01\x00\xff\xffVint16\n(K\x01K\x02tVname:absent\ntR."
)


def test_a_stored_pickle_opens_without_its_device():
    with pytest.warns(xp.FallbackWarning, match="name:absent"):
        assert_same(pickle.loads(STORED), np.array([[1, -1]], "int16"))


def test_files(rng, tmp_path, device):
    given = values(rng, (2, 3))
    x = xp.asarray(given)
    xp.save(tmp_path / "one", x.T)
    xp.savez(tmp_path / "two", x, named=given)
    xp.save(tmp_path / "model.safetensors", {"layers": [{"weight": x}]})
    assert np.array_equal(np.load(tmp_path / "one.npy"), given.T)
    assert np.array_equal(np.load(tmp_path / "two.npz")["arr_0"], given)
    stored = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    assert np.array_equal(stored["layers.0.weight"], given)

    np.savez_compressed(tmp_path / "theirs.npz", np.asfortranarray(given))
    assert_same(xp.load(tmp_path / "theirs.npz")["arr_0"], given)
    opened = io.BytesIO()
    xp.save(opened, x)
    loaded = xp.load(io.BytesIO(opened.getvalue()))
    assert loaded.device == device and loaded.tolist() == given.tolist()
    with pytest.raises(FileNotFoundError, match="absent.npy"):
        xp.load(tmp_path / "absent.npy")
    with pytest.raises(ValueError, match="cut off"):
        xp.load(io.BytesIO(opened.getvalue()[:-1]))


def test_text(device):
    name = device.selector
    assert repr(xp.asarray([1.5, 2])) == f"Array([1.5, 2. ], dtype=float32, device={name!r})"
    assert f"{xp.asarray(0.25):.1e} {xp.asarray(3)}" == "2.5e-01 3"
    assert str(xp.arange(6000).reshape(2, 30, 100)) == str(np.arange(6000).reshape(2, 30, 100))
    assert "shape=(1000000, 1000000)" in repr(xp.broadcast_to(xp.ones(1), (10**6, 10**6)))
