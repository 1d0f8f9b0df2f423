"""Subscripts and views, against NumPy."""

import anygpu as xp
import numpy as np
import pytest
from support import assert_same, random_shape, values


def random_key(rng, shape, with_arrays):
    key, axis, count = [], 0, rng.integers(0, 3)
    while axis < len(shape) and rng.random() < 0.85:
        size = shape[axis]
        kind = rng.choice(["slice", "int", "new", "dots", *["array", "mask"] * with_arrays])
        taken = 1
        if kind == "int" and size:
            key.append(int(rng.integers(-size, size)))
        elif kind == "array" and size:
            key.append(rng.integers(-size, size, [(), (count,), (2, 1)][rng.integers(3)]))
        elif kind == "mask":
            taken = rng.integers(0, len(shape) - axis + 1)
            key.append(np.asarray(rng.random(shape[axis : axis + taken]) < 0.6))
        elif kind == "new":
            key.append(None)
            taken = 0
        elif kind == "dots" and not any(part is ... for part in key):
            key.append(...)
            taken = rng.integers(0, len(shape) - axis + 1)
        else:
            start, stop = (None if rng.random() < 0.5 else int(rng.integers(-7, 7)) for _ in "ab")
            key.append(slice(start, stop, rng.choice([None, 1, 2, 9, -1, -2])))
        axis += taken
    return tuple(key)


def on_device(key):
    return tuple(xp.asarray(part) if isinstance(part, np.ndarray) else part for part in key)


def random_view(rng, ours, theirs):
    """The same view of each."""
    rank = theirs.ndim
    kind = rng.choice(["index", "permute", "reshape", "flip", "diagonal"])
    if kind == "permute":
        axes = rng.permutation(rank).tolist()
        return ours.transpose(axes), theirs.transpose(axes)
    if kind == "flip" and rank:
        return xp.flip(ours, -1), np.flip(theirs, -1)
    if kind == "diagonal" and rank > 1:
        offset = int(rng.integers(-2, 3))
        diagonal = theirs.diagonal(offset)
        diagonal.flags.writeable = True
        return ours.diagonal(offset), diagonal
    if kind == "reshape" and theirs.size:
        sizes = [size for size in (1, 2, 3, 4, 6) if theirs.size % size == 0]
        shape = [(-1, int(rng.choice(sizes))), (-1,), (int(rng.choice(sizes)), 1, -1)]
        shape = shape[rng.integers(3)]
        return ours.reshape(shape), theirs.reshape(shape)
    key = random_key(rng, theirs.shape, False)
    key = key if any(part is ... for part in key) else (*key, ...)
    return ours[key], theirs[key]


def rounds(device, on_cpu):
    return range(on_cpu if device.api == "cpu" else on_cpu // 40)


def test_reading_by_any_key(rng, device):
    for _ in rounds(device, 2000):
        x = values(rng, random_shape(rng, (0, 5), (1 - (rng.random() < 0.1), 5)), "int32")
        key = random_key(rng, x.shape, True)
        try:
            expected = x[key]
        except IndexError:
            with pytest.raises(IndexError):
                xp.asarray(x)[key]
            continue
        assert_same(xp.asarray(x)[on_device(key) if rng.random() < 0.5 else key], expected, key)


def test_writes_show_in_every_view_and_in_no_earlier_result(rng, device):
    for _ in rounds(device, 800):
        dtype = rng.choice(["int32", "uint8", "complex64"]) if device.api == "cpu" else "int32"
        whole = values(rng, random_shape(rng, (1, 4), (1, 7)), dtype)
        pairs = [(xp.asarray(whole), whole)]
        for _ in range(3):
            pairs.append(random_view(rng, *pairs[rng.integers(len(pairs))]))
        results = []
        for _ in range(3):
            ours, theirs = pairs[rng.integers(len(pairs))]
            results.append((ours * 2, theirs * 2))
            key = random_key(rng, theirs.shape, True)
            try:
                shape = theirs[key].shape
            except IndexError:
                continue
            new = values(rng, shape[rng.integers(len(shape) + 1) :], dtype)
            if rng.random() < 0.5:
                theirs[key] = new
                ours[on_device(key)] = xp.asarray(new)
            else:
                theirs[key] += new
                ours[key] += xp.asarray(new)
        for ours, theirs in pairs + results:
            assert_same(ours, theirs)


def test_numpys_habits(device):
    x = xp.zeros((2, 3))
    earlier = x + 1
    x[0][1] = 5
    row = x[1]
    row += 1
    for line in x:
        line *= 2
    assert x.tolist() == [[0, 10, 0], [2, 2, 2]] and earlier.tolist() == [[1] * 3] * 2
    x[0, 0], x[0, 1] = x[0, 1], x[0, 0]
    x[x == 2] = -1
    x[1, [0, 2]] = [7, 8]
    assert x.tolist() == [[10, 0, 0], [7, -1, 8]]

    steps = xp.arange(5)
    steps[1:] += steps[:-1]
    steps[::-1] = steps
    assert steps.tolist() == [7, 5, 3, 1, 0]

    z = xp.zeros(2, xp.complex64)
    z.real[0] = 1
    z.imag += 2
    assert z.tolist() == [1 + 2j, 2j]


def test_a_list_is_written_at_the_arrays_own_precision(cpu):
    x = xp.zeros(2, xp.float64)
    x[:] = [0.1, 0.2]
    assert x.tolist() == (xp.zeros(2, xp.float64) + [0.1, 0.2]).tolist() == [0.1, 0.2]


def test_a_failed_write_changes_nothing(device):
    x = xp.arange(4)
    failures = [
        (IndexError, 4, 0),
        (IndexError, xp.asarray([0, 2]) * 2, 9),
        (IndexError, [0, -5], 9),
        (IndexError, xp.ones(3) > 0, 9),
        (ValueError, slice(None), [1, 2]),
        (TypeError, 0, 1j),
        (TypeError, 0, "1"),
        (OverflowError, 0, 2**63),
    ]
    for kind, key, value in failures:
        with pytest.raises(kind):
            x[key] = value
    with pytest.raises(TypeError, match="float32 cannot be stored in int64"):
        x += 0.5
    with pytest.raises(ValueError, match="larger"):
        x += xp.zeros((2, 4), xp.int64)
    with pytest.raises(ValueError, match="read-only"):
        xp.broadcast_to(x, (2, 4))[0, 0] = 9
    device.sync()
    assert x.tolist() == [0, 1, 2, 3]


def test_writing_a_row_moves_only_the_row(device):
    x = xp.asarray(np.ones((500, 64), "float32"))
    x[0] = 2
    before = device.stats()
    kept = []
    for row in range(1, 20):
        kept.append(x[row] * 3)
        x[row] += 2 * x[row - 1]
        x[row, [1, 2]] = x[0, 0]
    assert device.stats().bytes_moved - before.bytes_moved < x.nbytes
    assert x[2, :2].tolist() == [11, 2] and kept[1][0] == 3
