import anygpu as xp
import numpy as np

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float32", "float64", "complex64", "complex128"]
TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-11}


def values(rng, shape, dtype="float32"):
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        low, high = {"b": (0, 2), "i": (-9, 10), "u": (0, 10)}[dtype.kind]
        return rng.integers(low, high, shape).astype(dtype)
    real, imaginary = rng.normal(size=(2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def random_shape(rng, ranks=(0, 4), sizes=(0, 5)):
    return tuple(rng.integers(*sizes, rng.integers(*ranks)).tolist())


def assert_same(found, expected, what="", scale=1):
    """In shape, dtype and values. Floats may differ by rounding."""
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected), what
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, what, scale)
        return
    assert isinstance(found, xp.Array), what
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), what
    tolerance = scale * TOLERANCES.get(expected.real.dtype.name, 0)
    if tolerance:
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=str(what))
    else:
        np.testing.assert_array_equal(found, expected, err_msg=str(what))
