"""Linear algebra. The last two axes of an array are its matrices, and the others are a batch.

`solve`, `inv` and `cholesky` wait for the device, so that they can raise `LinAlgError`.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from numpy.linalg import LinAlgError

from . import _core, _manipulation, _reductions
from ._convert import ArrayLike, as_array, as_inexact, beside, promoted
from ._core import Array
from ._dtypes import DTypeLike
from ._elementwise import where
from ._manipulation import Axes, matrix_transpose
from ._products import cross, matmul, outer, tensordot, vecdot

__all__ = [
    "EigResult",
    "LinAlgError",
    "LstsqResult",
    "QRResult",
    "SVDResult",
    "SlogdetResult",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EigResult(NamedTuple):
    """Eigenvalues, and a column of length 1 for each."""

    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    """Orthonormal columns, and an upper triangle."""

    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    """A matrix as `U @ diag(S) @ Vh`."""

    U: Array
    S: Array
    Vh: Array


class LstsqResult(NamedTuple):
    """The best fit, its squared errors, and the matrix's rank and singular values."""

    solution: Array
    residuals: Array
    rank: Array
    singular_values: Array


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Array:
    """The triangular factor of a positive definite matrix. Only that triangle is read."""
    return _core.verified(_core.cholesky(as_inexact(x), upper))


def det(x: ArrayLike, /) -> Array:
    """The determinant."""
    return _core.det(as_inexact(x))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The determinant's sign and logarithm, which do not overflow."""
    return SlogdetResult(*_core.slogdet(as_inexact(x)))


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A view of a diagonal of each matrix. 1 is the one above the main diagonal."""
    return _manipulation.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of a diagonal of each matrix."""
    return _reductions.trace(x, offset, -2, -1, dtype)


def eig(x: ArrayLike, /) -> EigResult:
    """The eigenvalues and vectors of any square matrix. They are complex, and in no order."""
    return EigResult(*_core.eig(as_inexact(x)))


def eigh(x: ArrayLike, /) -> EigResult:
    """Those of a Hermitian matrix, in ascending order. Only the lower triangle is read."""
    return EigResult(*_core.eigh(as_inexact(x)))


def eigvals(x: ArrayLike, /) -> Array:
    """The eigenvalues of `eig`."""
    return _core.eigvals(as_inexact(x))


def eigvalsh(x: ArrayLike, /) -> Array:
    """The eigenvalues of `eigh`."""
    return _core.eigvalsh(as_inexact(x))


def inv(x: ArrayLike, /) -> Array:
    """The inverse. To apply it, `solve` is faster and more exact."""
    return _core.verified(_core.inv(as_inexact(x)))


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The `x` for which `x1 @ x` is `x2`, which is one vector or a batch of matrices."""
    return _core.verified(_core.solve(*map(as_inexact, promoted(x1, x2))))


def solve_triangular(
    a: ArrayLike, b: ArrayLike, /, *, lower: bool = False, unit_diagonal: bool = False
) -> Array:
    """As `solve`, for a matrix of which only one triangle is read."""
    matrix, values = map(as_inexact, promoted(a, b))
    return _core.verified(_core.solve_triangular(matrix, values, not lower, unit_diagonal))


def lstsq(a: ArrayLike, b: ArrayLike, /, rcond: float | None = None) -> LstsqResult:
    """The `x` of least norm that brings `a @ x` nearest to `b`."""
    matrix, values = map(as_inexact, promoted(a, b))
    return LstsqResult(*_core.lstsq(matrix, values, rcond))


def matrix_power(x: ArrayLike, n: int, /) -> Array:
    """A square matrix times itself. A negative power is one of the inverse."""
    return _core.matrix_power(as_array(x), n) if n >= 0 else _core.matrix_power(inv(x), -n)


def _is_significant(values: Array, rtol: ArrayLike) -> Array:
    return values > beside(values, rtol).astype(values.dtype)[..., None] * values[..., :1]


def matrix_rank(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """How many singular values are greater than `rtol` times the largest. By default that is the
    dtype's epsilon times the longer side."""
    if rtol is None or isinstance(rtol, int | float):
        return _core.matrix_rank(as_inexact(x), rtol)
    return _reductions.count_nonzero(_is_significant(svdvals(x), rtol), -1)


def pinv(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """The pseudo-inverse. Singular values count as they do in `matrix_rank`."""
    if rtol is None or isinstance(rtol, int | float):
        return _core.pinv(as_inexact(x), rtol)
    u, s, vh = svd(x, full_matrices=False)
    inverses = where(_is_significant(s, rtol), 1 / s, 0)
    return (vh.conj().mT * inverses[..., None, :]) @ u.conj().mT


def qr(x: ArrayLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """The QR factorisation."""
    return QRResult(*_core.qr(as_inexact(x), mode))


def svd(x: ArrayLike, /, full_matrices: bool = True) -> SVDResult:
    """The singular value decomposition, with the values in descending order."""
    return SVDResult(*_core.svd(as_inexact(x), "complete" if full_matrices else "reduced"))


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values of `svd`, which are faster to find alone."""
    return _core.svdvals(as_inexact(x))


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    """A norm of each matrix: `"fro"`, `"nuc"`, or plus or minus 1, 2 or infinity."""
    norms = _core.matrix_norm(as_inexact(x), ord if isinstance(ord, str) else f"{ord:g}")
    return norms[..., None, None] if keepdims else norms


def vector_norm(
    x: ArrayLike, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """The norm of any order over some axes."""
    return _reductions.reduce(
        lambda x, axes: _core.vector_norm(x, axes, ord), as_inexact(x), axis, keepdims
    )


def norm(
    x: ArrayLike,
    /,
    ord: float | str | None = None,
    axis: Axes | None = None,
    keepdims: bool = False,
) -> Array:
    """NumPy's `norm`: `vector_norm` over one axis, and `matrix_norm` over two."""
    x = as_array(x)
    axes = _manipulation.as_axes(axis, x.ndim)
    if ord is None or (len(axes) == 1 and not isinstance(ord, str)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"norm: the order {ord!r} does not apply to the axes {axes}")
    norms = matrix_norm(_manipulation.moveaxis(x, axes, (-2, -1)), ord=ord)
    return _manipulation.expand_dims(norms, axes) if keepdims else norms
