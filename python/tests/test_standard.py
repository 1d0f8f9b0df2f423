"""The standard's functions against `array-api-strict`, and NumPy's others against NumPy."""

import inspect
import itertools
import operator

import anygpu as xp
import array_api_strict as strict
import numpy as np
import pytest
from support import DTYPES, INTEGERS, assert_same, random_shape, values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def functions(module):
    found = inspect.getmembers(module, inspect.isfunction)
    return {name: f for name, f in found if name[0] != "_" and "strict" not in name}


ELEMENTWISE = {
    name: f
    for name, f in functions(strict).items()
    if f.__module__.endswith("elementwise_functions")
}
UNARY = [name for name, f in ELEMENTWISE.items() if len(inspect.signature(f).parameters) == 1]
BINARY = [name for name, f in ELEMENTWISE.items() if len(inspect.signature(f).parameters) == 2]


def plain(result):
    if isinstance(result, tuple | list):
        return [plain(part) for part in result]
    return np.from_dlpack(result)


@pytest.mark.parametrize("name", ["", "linalg", "fft"])
def test_every_function_takes_the_standards_arguments(name):
    theirs, ours = (getattr(module, name, module) for module in (strict, xp))
    wanted = {key: f for key, f in functions(theirs).items() if key in theirs.__all__}
    assert len(wanted) > 10
    for key, function in wanted.items():
        own = inspect.signature(getattr(ours, key)).parameters
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.KEYWORD_ONLY:
                assert parameter.name in own, (key, parameter)


def test_everything_public_has_a_docstring():
    modules = [xp, xp.linalg, xp.fft, xp.random, xp.nn, xp.optim, xp.onnx]
    public = {(m.__name__, name): getattr(m, name) for m in modules for name in m.__all__}
    for owner in [value for value in public.values() if isinstance(value, type)]:
        if owner.__module__.startswith("anygpu") and not issubclass(owner, tuple):
            public |= {(owner, name): v for name, v in vars(owner).items() if name[0] != "_"}
    named = (callable(value) or inspect.isdatadescriptor(value) for value in public.values())
    assert [k for k in itertools.compress(public, named) if not public[k].__doc__] == []


@pytest.mark.parametrize("name", UNARY)
def test_unary(name, rng, cpu):
    compared = 0
    for dtype in DTYPES:
        x = values(rng, random_shape(rng, sizes=(1, 5)), dtype)
        try:
            expected = getattr(strict, name)(strict.asarray(x))
        except TypeError:
            continue
        assert_same(getattr(xp, name)(xp.asarray(x)), plain(expected), dtype)
        compared += 1
    assert compared


@pytest.mark.parametrize("name", BINARY)
def test_binary_with_promotion_and_broadcasting(name, rng, cpu):
    compared = 0
    for dtypes in itertools.product(DTYPES, repeat=2):
        x, y = values(rng, (3, 1, 2), dtypes[0]), values(rng, (4, 1), dtypes[1])
        if "shift" in name or (name == "pow" and y.dtype.kind == "i"):
            y = (abs(y) % 7).astype(y.dtype)
        try:
            expected = getattr(strict, name)(strict.asarray(x), strict.asarray(y))
        except TypeError:
            continue
        assert_same(getattr(xp, name)(xp.asarray(x), xp.asarray(y)), plain(expected), dtypes)
        compared += 1
    assert compared


OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_with_numbers_on_either_side(name, rng, cpu):
    function = getattr(operator, name)
    in_place = getattr(operator, f"i{name.rstrip('_')}", None)
    compared = 0
    for dtype, number in itertools.product(DTYPES, [True, 3, 2.5, 1 + 2j]):
        x = values(rng, (5,), dtype)
        x = abs(x) % 5 if x.dtype.kind == "i" else x
        if name in ("lt", "le", "gt", "ge") and isinstance(number, complex):
            continue
        try:
            expected = [function(strict.asarray(x), number), function(number, strict.asarray(x))]
        except TypeError:
            continue
        found = [function(xp.asarray(x), number), function(number, xp.asarray(x))]
        assert_same(found, plain(expected), (dtype, number))
        if in_place and found[0].dtype == dtype:
            changed = xp.asarray(x)
            assert in_place(changed, number) is changed
            assert_same(changed, plain(expected[0]))
        compared += 1
    assert compared


def test_promotion_beyond_the_standard(cpu):
    whole = xp.arange(3)
    assert xp.asarray([1.0]).dtype == xp.zeros(1).dtype == xp.linspace(0, 1).dtype == xp.float32
    assert xp.asarray(np.ones(1)).dtype == xp.asarray([np.float64(1)]).dtype == xp.float64
    for result in (whole / 2, whole * 0.5, whole + xp.ones(3), xp.sqrt(whole), whole.mean()):
        assert result.dtype == xp.float32
    assert (xp.ones(1) * np.sqrt(2)).dtype == xp.float32
    assert (xp.ones(1, xp.float16) + xp.ones(1, xp.bfloat16)).dtype == xp.float32
    assert xp.result_type(xp.uint64, xp.int8) == xp.float64
    truths = xp.asarray([True, False])
    assert (truths + truths[::-1]).tolist() == [True, True] and (truths * truths).dtype == xp.bool
    assert_same(truths + 1, np.array([2, 1]))
    assert (xp.ones(1) / 10**30).tolist() == [pytest.approx(1e-30, rel=1e-6, abs=0)]
    assert (xp.ones(1, xp.float64) / 10**50).tolist() == [pytest.approx(1e-50, rel=1e-15, abs=0)]


def test_integers_compare_exactly_with_any_number(device):
    x = xp.asarray([0, 255], xp.uint8)
    assert [(x > -1).tolist(), (x == 511).tolist(), (300 > x).tolist()] == [[1, 1], [0, 0], [1, 1]]
    assert (xp.asarray([2**24, 2**24 + 1]) == float(2**24)).tolist() == [True, False]


# `n` is either library. `x` is [4, 3], `y` is [3, 3], `v` is [3], and `k` has integers.
EXPRESSIONS = """
n.sum(x, axis=0), n.prod(x, axis=(0, 1), keepdims=True), n.max(x, axis=-1), n.min(x), n.mean(x, axis=1)
n.std(x, axis=0, correction=1), n.var(x, correction=0.5), n.argmax(x, axis=0), n.argmin(x, keepdims=True)
n.any(k > 3, axis=0), n.all(k > -9), n.count_nonzero(k, axis=1), n.sum(n.astype(n.abs(k), n.uint8))
n.cumulative_sum(x, axis=1, include_initial=True), n.cumulative_prod(v), n.diff(x, n=2, axis=0, prepend=y)
n.sort(k, axis=0, descending=True), n.argsort(k, descending=True), n.searchsorted(n.sort(v), x, side="right")
n.unique_all(k), n.nonzero(k > 0), n.isin(k, k[0, :]), n.where(k > 0, x, 2.0), n.clip(x, min=v)
n.concat([x, y]), n.concat([x, v], axis=None), n.stack([x, x], axis=-1), n.unstack(x, axis=1)
n.roll(x, (1, -1), axis=(0, 1)), n.roll(x, 5), n.flip(x), n.tile(x, (2, 1, 2)), n.repeat(x, n.abs(k[:, 0]), axis=0)
n.reshape(x.T, (2, -1)), n.moveaxis(n.expand_dims(x, axis=1), 0, -1), n.squeeze(x[:1, :], axis=0)
n.take(x, k[0, :] % 4, axis=0), n.take_along_axis(x, k % 3, axis=1), n.tril(x, k=1), n.triu(x)
n.meshgrid(v, x[:, 0]), n.broadcast_arrays(x, v), n.arange(9, -3, -2), n.eye(2, 3, k=1, dtype=n.int8)
n.linspace(0, 1, 4, endpoint=False, dtype=n.float32), n.full_like(k, 7), n.arange(0, 1, 0.3, dtype=n.float32)
x @ y, v @ y, n.tensordot(x, y, axes=([1], [0])), n.vecdot(x, v), n.linalg.cross(x, v), n.linalg.outer(v, v)
n.linalg.solve(y, v), n.linalg.inv(y), n.linalg.det(y), n.linalg.slogdet(y), n.linalg.cholesky(y.T @ y, upper=True)
n.linalg.svdvals(x), n.linalg.eigvalsh(y + y.T), n.linalg.pinv(x), n.linalg.matrix_power(y, -2)
n.linalg.matrix_norm(x, ord=1), n.linalg.vector_norm(x, axis=0, ord=3), n.linalg.trace(x, offset=-1)
n.linalg.matrix_rank(x, rtol=v[0] * 0 + 0.5), n.linalg.pinv(x, rtol=v[0] * 0 + 0.5), n.linalg.diagonal(x, offset=1)
n.fft.rfft(x, axis=0, norm="ortho"), n.fft.irfft(n.fft.rfft(v), n=3), n.fft.rfftn(x, s=(5, 2), axes=(0, 1))
n.fft.ifft(x + 1j, n=4), n.fft.hfft(x * 1j), n.fft.fftshift(x), n.fft.fftfreq(5, d=0.5, dtype=n.float32)
""".strip().splitlines()  # noqa: E501

NUMPYS = """
x.sum(0), x.mean(), x.std(ddof=1), x.max(1, keepdims=True), x.argmin(0), x.cumsum(), x.T.flatten(), x.dot(v)
x.reshape(-1, 2), x.transpose(1, 0), x.astype("float16"), x.clip(-1, 1), x.round(1), (k * 5).round(-1), x.view("int32")
n.median(x, 0), n.quantile(x, [0.25, 0.5], 1).astype("float32"), n.unique(k, return_counts=True), n.bincount(abs(k[0]))
n.isin(k, k[0], invert=True), n.hstack([x, x]), n.vstack([x, v]), n.split(x, [1, 3]), n.pad(x, 1), n.pad(x, ((1, 0), (0, 2)), "reflect"), n.diag(v)
n.einsum("ij,j->i", x, v), n.outer(x, v), n.trace(y), n.linalg.norm(x), n.linalg.norm(x, 1), n.linalg.norm(x, axis=0)
n.linalg.lstsq(x, x[:, 0])[0], n.fft.irfft2(n.fft.rfft2(x), x.shape), n.isclose(x, v), n.nan_to_num(x / 0), divmod(k, 4)
n.histogram(x, 3)[0], n.interp(x, n.sort(v), v).astype("float32"), (k > 0) @ (k > 0).T, n.diff(v, prepend=0.0).astype("float32")
""".strip().splitlines()  # noqa: E501


def evaluate(text, library, rng):
    arrays = {"x": values(rng, (4, 3)), "v": values(rng, (3,)), "k": values(rng, (4, 3), "int64")}
    arrays["y"] = values(rng, (3, 3)) + np.eye(3, dtype="float32") * 4
    return eval(text, {"n": library} | {name: library.asarray(x) for name, x in arrays.items()})


@pytest.mark.parametrize("text", EXPRESSIONS + NUMPYS, ids=lambda text: text[:24])
def test_functions(text, device):
    for seed in range(10 if device.api == "cpu" else 1):
        found = evaluate(text, xp, np.random.default_rng(seed))
        expected = evaluate(text, np if text in NUMPYS else strict, np.random.default_rng(seed))
        assert_same(found, expected if text in NUMPYS else plain(expected), seed)
        assert all(part.device == device for part in found if isinstance(part, xp.Array))


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "any", "all", "count_nonzero"])
def test_reductions_of_any_shape(name, rng, cpu):
    for _ in range(100):
        x = values(rng, random_shape(rng), rng.choice([*INTEGERS, "float32", "float64"]))
        axes = tuple(rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)].tolist())
        options = {"axis": axes if rng.random() < 0.8 else None, "keepdims": rng.random() < 0.5}
        try:
            expected = getattr(strict, name)(strict.asarray(x), **options)
        except ValueError:
            with pytest.raises(ValueError):
                getattr(xp, name)(xp.asarray(x), **options)
        else:
            assert_same(getattr(xp, name)(xp.asarray(x), **options), plain(expected), options)


def test_factorisations(rng, device):
    x = xp.asarray(values(rng, (2, 5, 3)))
    square = x.mT @ x
    u, s, vh = xp.linalg.svd(x, full_matrices=False)
    q, r = xp.linalg.qr(x)
    eigenvalues, vectors = xp.linalg.eigh(square)
    general = xp.linalg.eig(x[:, :3])
    assert_same([u * s[:, None] @ vh, q @ r], [np.asarray(x)] * 2)
    assert_same(vectors * eigenvalues[:, None] @ vectors.mT, np.asarray(square), scale=10)
    scaled = general.eigenvectors * general.eigenvalues[:, None]
    assert_same(x[:, :3] @ general.eigenvectors, np.asarray(scaled))


def test_inspection(device):
    info = xp.__array_namespace_info__()
    assert xp.ones(1).__array_namespace__() is xp
    assert info.default_device() == device and device in info.devices()
    assert info.default_dtypes()["real floating"] == xp.float32
    assert ("float64" in info.dtypes(kind="real floating")) == (device.api == "cpu")
    assert xp.finfo(xp.complex64).eps == 2.0**-23 and xp.iinfo(xp.ones(1, xp.int8)).min == -128
    assert xp.asarray(xp.finfo(xp.bfloat16).max, xp.bfloat16).item() == 3.3895313892515355e38
    for pair in itertools.product(DTYPES, repeat=2):
        theirs = [getattr(strict, name) for name in pair]
        if strict.can_cast(*theirs):
            assert xp.can_cast(*pair) and xp.result_type(*pair) == pair[1]


def test_random_numbers(device):
    generator = xp.random.default_rng(1)
    assert 0.49 < generator.random(10_000).mean() < 0.51
    assert 1.95 < generator.normal(3, 2, 10_000).std() < 2.05
    assert 3.85 < generator.exponential(4, 10_000).mean() < 4.15
    assert xp.unique(generator.integers(-2, 2, 100, endpoint=True)).tolist() == [-2, -1, 0, 1, 2]
    assert 0.78 < generator.choice([0, 1], 10_000, p=[0.2, 0.8]).mean() < 0.82
    assert sorted(generator.choice(4, 2, False, [0, 0.5, 0, 0.5]).tolist()) == [1, 3]
    x = xp.arange(50)
    generator.shuffle(x)
    assert x.tolist() != sorted(x.tolist()) == list(range(50))
    xp.random.seed(7)
    drawn = xp.random.rand(2, 3)
    assert drawn.device == device and not xp.array_equal(drawn, xp.random.rand(2, 3))
    assert drawn.tolist() == xp.random.default_rng(7, device="cpu").random((2, 3)).tolist()


def test_random_doubles_have_all_their_bits(cpu):
    generator = xp.random.default_rng(0)
    x = generator.random(1000, xp.float64)
    assert (x != x.astype(xp.float32)).all() and 0.45 < x.mean() < 0.55
    assert 0.97 < generator.standard_normal(10_000, xp.float64).std() < 1.03


def test_special_values(device):
    parts = np.array([0, -0.0, 0.5, -2, np.inf, -np.inf, np.nan], "float32")
    z = np.stack(np.meshgrid(parts, parts), -1).view("complex64").ravel()
    for name in "exp sqrt log sin cos sinh cosh asin acos atan asinh acosh atanh".split():
        found, expected = np.asarray(getattr(xp, name)(xp.asarray(z))), getattr(np, name)(z)
        # Beside a NaN, or with no angle, C leaves some signs open.
        is_open = np.isnan(z) | (np.isinf(z.real) & np.isinf(z.imag)) | np.isnan(expected)
        for part in (np.real, np.imag):
            ours, theirs = (
                np.where(is_open, abs(part(own)), part(own)) for own in (found, expected)
            )
            np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6, err_msg=name)

    x, y = np.meshgrid(parts[:4], parts[2:6])
    for name in ("floor_divide", "remainder"):
        found, expected = getattr(xp, name)(xp.asarray(x), xp.asarray(y)), getattr(np, name)(x, y)
        assert_same([found, xp.signbit(found)], [expected, np.signbit(expected)], name)
