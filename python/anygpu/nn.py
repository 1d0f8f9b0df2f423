"""The operations of neural networks, as functions with PyTorch's conventions. All have gradients.

Images are `[batch, channels, sizes..]`. A window's setting is one number, or one for each axis.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from . import _core, random
from ._convert import ArrayLike, ShapeLike, as_array, as_count, as_shape, beside, checked
from ._core import Array, relu, sigmoid, silu, softplus
from ._creation import ones, ones_like, zeros_like
from ._dtypes import DTypeLike, as_dtype, float32

Reduction: TypeAlias = Literal["mean", "sum", "none"]

__all__ = [
    "attention",
    "avg_pool",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv",
    "conv_transpose",
    "cross_entropy",
    "dropout",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool",
    "mse_loss",
    "one_hot",
    "relu",
    "resize_bilinear",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "upsample_nearest",
]


def gelu(x: ArrayLike, /, approximate: Literal["none", "tanh"] = "none") -> Array:
    """`x` times the normal distribution's share below it, or the usual approximation."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is {approximate!r}; use 'none' or 'tanh'")
    return (_core.gelu if approximate == "none" else _core.gelu_tanh)(as_array(x))


def leaky_relu(x: ArrayLike, /, negative_slope: float = 0.01) -> Array:
    """`x` where it is positive, and `x * negative_slope` elsewhere."""
    return _core.leaky_relu(as_array(x), negative_slope)


def softmax(x: ArrayLike, /, axis: int = -1) -> Array:
    """`exp(x) / sum(exp(x))` along an axis, without overflow."""
    return _core.softmax(as_array(x), axis)


def log_softmax(x: ArrayLike, /, axis: int = -1) -> Array:
    """The logarithm of `softmax`, without underflow."""
    return _core.log_softmax(as_array(x), axis)


def linear(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`x @ weight.T + bias`, for a weight of `[outputs, inputs]`."""
    x = as_array(x)
    return _core.linear(x, beside(x, weight), None if bias is None else beside(x, bias))


def one_hot(labels: ArrayLike, classes: int, dtype: DTypeLike = float32) -> Array:
    """With a new last axis of `classes` entries, which is 1 at each label and 0 elsewhere."""
    return checked(_core.one_hot(as_array(labels), as_count(classes), as_dtype(dtype)))


def dropout(x: ArrayLike, p: float = 0.5, *, rng: random.Generator | None = None) -> Array:
    """Zeroes each element with probability `p`, and scales the others so that the mean stays."""
    return _core.dropout(as_array(x), p, (rng or random._global).next_seed())


class _Window(NamedTuple):
    stride: tuple[int, ...] | None
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    output_padding: tuple[int, ...] | None = None
    groups: int = 1


def _with_bias(y: Array, bias: ArrayLike | None, weight: Array) -> Array:
    return y if bias is None else y + beside(y, bias).reshape(-1, *[1] * (weight.ndim - 2))


def conv(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Array:
    """A convolution in one to three dimensions. The weight is
    `[outputs, channels / groups, sizes..]`."""
    x = as_array(x)
    weight = beside(x, weight)
    window = _Window(
        as_shape(stride), as_shape(padding), as_shape(dilation), None, as_count(groups)
    )
    return _with_bias(_core.conv(x, weight, window), bias, weight)


def conv_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Array:
    """The transpose of `conv`. The weight is `[channels, outputs / groups, sizes..]`."""
    x = as_array(x)
    weight = beside(x, weight)
    window = _Window(
        as_shape(stride),
        as_shape(padding),
        as_shape(dilation),
        as_shape(output_padding),
        as_count(groups),
    )
    return _with_bias(_core.conv_transpose(x, weight, window), bias, weight)


def _for_each_axis(x: Array, sizes: ShapeLike) -> tuple[int, ...]:
    """One number is for all the axes after the batch and the channels."""
    return as_shape(sizes) * (max(x.ndim - 2, 1) if isinstance(sizes, int) else 1)


def max_pool(
    x: ArrayLike,
    size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
) -> Array:
    """The greatest value in each window. By default the windows lie side by side."""
    x = as_array(x)
    steps = None if stride is None else as_shape(stride)
    window = _Window(steps, as_shape(padding), as_shape(dilation))
    return _core.max_pool(x, _for_each_axis(x, size), window)


def avg_pool(
    x: ArrayLike, size: ShapeLike, stride: ShapeLike | None = None, padding: ShapeLike = 0
) -> Array:
    """The mean of each window, as in `max_pool`. Padding counts as zeros."""
    x = as_array(x)
    window = _Window(None if stride is None else as_shape(stride), as_shape(padding), (1,))
    return _core.avg_pool(x, _for_each_axis(x, size), window)


def upsample_nearest(x: ArrayLike, factors: ShapeLike) -> Array:
    """Repeats each element along the last axes."""
    x = as_array(x)
    return _core.upsample_nearest(x, _for_each_axis(x, factors))


def resize_bilinear(x: ArrayLike, sizes: ShapeLike, align_corners: bool = False) -> Array:
    """Gives the last axes new sizes, by linear interpolation."""
    x = as_array(x)
    return _core.resize_bilinear(x, _for_each_axis(x, sizes), align_corners)


class _Attention(NamedTuple):
    mask: Array | None
    is_causal: bool
    scale: float | None


def attention(
    queries: ArrayLike,
    keys: ArrayLike,
    values: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Array:
    """`softmax(q @ k.mT * scale + mask) @ v`, of `[batch, heads, tokens, features]`, in memory that
    is linear in the tokens.

    Keys and values may have fewer heads. In a mask of bools, true attends. With `causal`, the
    queries are the last tokens, as when the keys are a cache.
    """
    q = as_array(queries)
    options = _Attention(None if mask is None else beside(q, mask), causal, scale)
    return _core.attention(q, beside(q, keys), beside(q, values), options)


def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` along the last axis."""
    x = as_array(x)
    if weight is None:
        y = _core.layer_norm(x, eps)
        return y if bias is None else y + bias
    gain = beside(x, weight)
    return _core.layer_norm_affine(
        x, gain, zeros_like(gain) if bias is None else beside(x, bias), eps
    )


def rms_norm(x: ArrayLike, weight: ArrayLike | None = None, eps: float = 2.0**-23) -> Array:
    """`x / sqrt(mean(x * x) + eps) * weight` along the last axis."""
    x = as_array(x)
    gain = ones(x.shape[-1:], x.dtype, device=x.device) if weight is None else beside(x, weight)
    return _core.rms_norm(x, gain, eps)


class _BatchNorm(NamedTuple):
    weight: Array
    bias: Array
    running_mean: Array
    running_var: Array
    momentum: float
    epsilon: float


def batch_norm(
    x: ArrayLike,
    running_mean: Array,
    running_var: Array,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalises each channel by the running statistics. In `training` it uses the batch's own, and
    moves the running ones towards them in place. So keep those out of what is differentiated."""
    x = as_array(x)
    gain = ones_like(running_mean) if weight is None else beside(x, weight)
    shift = zeros_like(running_mean) if bias is None else beside(x, bias)
    layer = _BatchNorm(gain, shift, running_mean, running_var, momentum, eps)
    y, mean, variance = _core.batch_norm(x, layer, training)
    if training:
        running_mean[...] = mean
        running_var[...] = variance
    return y


def _reduced(losses: Array, reduction: Reduction) -> Array:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is {reduction!r}; use 'mean', 'sum' or 'none'")
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def cross_entropy(
    logits: ArrayLike,
    targets: ArrayLike,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """`-log(softmax(row))` at each row's label. Classes are the last axis, and the targets are
    integer labels or probabilities."""
    logits = as_array(logits)
    targets = beside(logits, targets)
    if reduction == "mean":
        return checked(_core.cross_entropy(logits, targets, ignore_index))
    return checked(_reduced(_core.cross_entropy_rows(logits, targets, ignore_index), reduction))


def binary_cross_entropy_with_logits(
    logits: ArrayLike, targets: ArrayLike, *, reduction: Reduction = "mean"
) -> Array:
    """The cross entropy of `sigmoid` of each element, against probabilities of the same shape."""
    logits = as_array(logits)
    targets = beside(logits, targets).astype(logits.dtype, copy=False)
    if reduction == "mean":
        return _core.binary_cross_entropy(logits, targets)
    return _reduced(_core.binary_cross_entropy_each(logits, targets), reduction)


def mse_loss(x: ArrayLike, targets: ArrayLike, *, reduction: Reduction = "mean") -> Array:
    """The squared differences between two arrays of one shape."""
    x = as_array(x)
    targets = beside(x, targets)
    if x.shape != targets.shape:
        raise ValueError(f"mse_loss: shapes {x.shape} and {targets.shape} differ; `reshape` one")
    return _reduced(_core.square(x - targets), reduction)
