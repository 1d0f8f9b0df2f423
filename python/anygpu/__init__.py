"""NumPy's arrays on any GPU, or on the CPU, with no vendor's toolkit.

It follows the Python array API standard. Work runs on its arrays' `device`, and new arrays go to
the best one. `python -m anygpu doctor` explains why a GPU is not being used.
"""

from math import e, inf, nan, pi

from . import _core, _methods, fft, linalg, nn, onnx, optim, random
from ._convert import asarray, astype
from ._core import (
    Array,
    Device,
    abs,
    acos,
    acosh,
    add,
    angle,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    ceil,
    conj,
    copysign,
    cos,
    cosh,
    divide,
    equal,
    erf,
    exp,
    expm1,
    floor,
    floor_divide,
    greater,
    greater_equal,
    has_gpu,
    hypot,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    not_equal,
    positive,
    pow,
    reciprocal,
    remainder,
    rint,
    rsqrt,
    sigmoid,
    sign,
    signbit,
    sin,
    sinh,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
)
from ._creation import (
    arange,
    array,
    copy,
    diag,
    empty,
    empty_like,
    eye,
    from_dlpack,
    full,
    full_like,
    identity,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from ._devices import DeviceInfo, Stats, devices, get_default_device, set_default_device
from ._dtypes import (
    bfloat16,
    bool,
    can_cast,
    complex64,
    complex128,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    isdtype,
    result_type,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ._elementwise import (
    allclose,
    array_equal,
    clip,
    imag,
    interp,
    isclose,
    nan_to_num,
    real,
    round,
    where,
)
from ._errors import FallbackWarning, NoDeviceError
from ._files import load, save, savez
from ._gradients import custom_gradient, grad, value_and_grad
from ._info import __array_namespace_info__
from ._kernel import Kernel
from ._manipulation import (
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    concat,
    diagonal,
    expand_dims,
    flip,
    hstack,
    matrix_transpose,
    moveaxis,
    pad,
    permute_dims,
    ravel,
    repeat,
    reshape,
    roll,
    split,
    squeeze,
    stack,
    swapaxes,
    take,
    take_along_axis,
    tile,
    transpose,
    unstack,
    vstack,
)
from ._products import cross, dot, einsum, matmul, outer, tensordot, vecdot
from ._profile import KernelTotals, Profile, profile
from ._reductions import (
    all,
    any,
    argmax,
    argmin,
    bincount,
    count_nonzero,
    cumprod,
    cumsum,
    cumulative_prod,
    cumulative_sum,
    diff,
    histogram,
    logsumexp,
    max,
    mean,
    median,
    min,
    percentile,
    prod,
    quantile,
    std,
    sum,
    trace,
    var,
)
from ._searching import (
    argsort,
    flatnonzero,
    isin,
    nonzero,
    searchsorted,
    sort,
    top_k,
    unique,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from ._trees import eval, named_arrays

_methods.install()

__version__ = _core.__version__
__array_api_version__ = _methods.API_VERSIONS[-1]

newaxis = None

# NumPy's names, where the standard has others.
absolute = abs
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
concatenate = concat
left_shift = bitwise_left_shift
mod = remainder
ndarray = Array
power = pow
right_shift = bitwise_right_shift

__all__ = [
    "Array", "Device", "DeviceInfo", "FallbackWarning", "Kernel", "KernelTotals",
    "NoDeviceError", "Profile", "Stats", "__array_api_version__", "__array_namespace_info__",
    "abs", "absolute", "acos", "acosh", "add", "all", "allclose", "angle", "any", "arange",
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax",
    "argmin", "argsort", "array", "array_equal", "asarray", "asin", "asinh", "astype", "atan",
    "atan2", "atanh", "bfloat16", "bincount", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bool",
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "ceil", "clip",
    "complex128", "complex64", "concat", "concatenate", "conj", "copy", "copysign", "cos",
    "cosh", "count_nonzero", "cross", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum",
    "custom_gradient", "devices", "diag", "diagonal", "diff", "divide", "dot", "e", "einsum",
    "empty", "empty_like", "equal", "erf", "eval", "exp", "expand_dims", "expm1", "eye", "fft",
    "finfo", "flatnonzero", "flip", "float16", "float32", "float64", "floor", "floor_divide",
    "from_dlpack", "full", "full_like", "get_default_device", "grad", "greater",
    "greater_equal", "has_gpu", "histogram", "hstack", "hypot", "identity", "iinfo", "imag",
    "inf", "int16", "int32", "int64", "int8", "interp", "isclose", "isdtype", "isfinite",
    "isin", "isinf", "isnan", "left_shift", "less", "less_equal", "linalg", "linspace", "load",
    "log", "log10", "log1p", "log2", "logaddexp", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logsumexp", "matmul", "matrix_transpose", "max", "maximum", "mean",
    "median", "meshgrid", "min", "minimum", "mod", "moveaxis", "multiply", "named_arrays",
    "nan", "nan_to_num", "ndarray", "negative", "newaxis", "nextafter", "nn", "nonzero",
    "not_equal", "ones", "ones_like", "onnx", "optim", "outer", "pad", "percentile",
    "permute_dims", "pi", "positive", "pow", "power", "prod", "profile", "quantile", "random",
    "ravel", "real", "reciprocal", "remainder", "repeat", "reshape", "result_type",
    "right_shift", "rint", "roll", "round", "rsqrt", "save", "savez", "searchsorted",
    "set_default_device", "sigmoid", "sign", "signbit", "sin", "sinh", "sort", "split", "sqrt",
    "square", "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "tile", "top_k", "trace", "transpose",
    "tril", "triu", "trunc", "uint16", "uint32", "uint64", "uint8", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values", "unstack", "value_and_grad", "var",
    "vecdot", "vstack", "where", "zeros", "zeros_like",
]  # fmt: skip
