"""NumPy with OpenBLAS, ONNX Runtime and CLBlast as peers. `server.rs` gives the protocol."""

import ctypes
import functools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable

import loops
import numerics
import numpy as np
import onnx_files
import sweep
from numpy.typing import NDArray

Array = NDArray[np.float32]
Work = Callable[[], object]


def random(*shape: int) -> Array:
    return np.random.default_rng().standard_normal(shape, dtype=np.float32)


def check_product(a: Array, b: Array, product: Array) -> None:
    np.testing.assert_allclose(product[-1], a[-1].astype(float) @ b.astype(float), atol=1e-2)


def matmul(m: int, k: int, n: int) -> Work:
    a, b, product = random(m, k), random(k, n), random(m, n)
    check_product(a, b, a @ b)
    return lambda: np.matmul(a, b, out=product)


def chain(size: int) -> Work:
    a, b, c = random(size), random(size), random(size)
    return lambda: np.tanh(a * b + c) * np.float32(0.5) + a


def softmax(side: int) -> Work:
    x = random(side, side)

    def work() -> Array:
        weights: Array = x - x.max(axis=1, keepdims=True)
        np.exp(weights, out=weights)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    return work


def total(size: int) -> Work:
    return random(size).sum


def argsort(size: int) -> Work:
    return functools.partial(np.argsort, random(size), kind="stable")


def cumsum(size: int) -> Work:
    return random(size).cumsum


operands = functools.lru_cache(maxsize=1)(sweep.Operands.of)


def embed(tokens: int) -> Callable[[], Array]:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options)
    ids = np.arange(1000, 1000 + tokens)[None]
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}

    def work() -> Array:
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean))

    return work


def classify(side: int) -> Callable[[], Array]:
    """ResNet-18, as `with_torch.py` has exported it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(os.environ["PEERS_RESNET"], options)
    image = np.sin(np.arange(3 * side * side, dtype=np.float32)).reshape(1, 3, side, side)
    return lambda: np.asarray(session.run(None, {"image": image})[0][0])


def model_folder(model: str) -> str:
    from huggingface_hub import hf_hub_download

    paths = [hf_hub_download(model, name) for name in ["config.json", "model.safetensors"]]
    return str(os.path.dirname(paths[0]))


def clblast(m: int, k: int, n: int) -> Work:
    """On the first device of the first platform."""
    cl, blas = ctypes.CDLL("libOpenCL.so.1"), ctypes.CDLL("libclblast.so.1")
    handle, size, number, ref = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_float, ctypes.byref
    for function in (cl.clCreateContext, cl.clCreateCommandQueue, cl.clCreateBuffer):
        function.restype = handle
    platform, device = handle(), handle()
    cl.clGetPlatformIDs(1, ref(platform), None)
    cl.clGetDeviceIDs(platform, size(0xFFFFFFFF), 1, ref(device), None)
    context = handle(cl.clCreateContext(None, 1, ref(device), None, None, None))
    queue = handle(cl.clCreateCommandQueue(context, device, size(0), None))

    def upload(array: Array) -> ctypes.c_void_p:
        copy_host_pointer, start = size(33), handle(array.ctypes.data)
        return handle(
            cl.clCreateBuffer(context, copy_host_pointer, size(array.nbytes), start, None)
        )

    a, b, product = random(m, k), random(k, n), random(m, n)
    lhs, rhs, output = ((upload(x), size(0), size(x.shape[1])) for x in (a, b, product))
    shape = (101, 111, 111, size(m), size(n), size(k))  # Row-major, and neither transposed.

    def work() -> None:
        blas.CLBlastSgemm(*shape, number(1), *lhs, *rhs, number(0), *output, ref(queue), None)
        cl.clFinish(queue)

    work()
    start = handle(product.ctypes.data)
    cl.clEnqueueReadBuffer(queue, output[0], 1, size(0), size(product.nbytes), start, 0, None, None)
    check_product(a, b, product)
    return work


@functools.lru_cache(maxsize=1)
def prepared(name: str, *sizes: int) -> Work:
    makers: dict[str, Callable[..., Work]] = {
        "matmul": matmul,
        "chain": chain,
        "softmax": softmax,
        "sum": total,
        "argsort_all": argsort,
        "cumsum_all": cumsum,
        "embed": embed,
        "classify": classify,
        "clblast": clblast,
    }
    if name.startswith("sweep_"):
        work: Work = functools.partial(sweep.WORK[name.removeprefix("sweep_")], operands(*sizes))
    elif name.startswith("double_"):
        doubles = np.abs(random(*sizes), dtype=np.float64) + 0.01
        work = functools.partial(getattr(np, name.removeprefix("double_")), doubles)
    elif name.startswith("linalg_"):
        work = numerics.factorisation(name.removeprefix("linalg_"), *sizes)
    elif name.startswith("fft_"):
        work = numerics.transform(name.removeprefix("fft_"), *sizes)
    elif name.startswith("file_"):
        work = onnx_files.opened(name.removeprefix("file_")).run
    elif name in loops.WORK:
        work = functools.partial(loops.WORK[name], *sizes)
    else:
        work = makers[name](*sizes)
    work()
    return work


def median_seconds(work: Work, turn: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + turn
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def answer(request: list[str]) -> str:
    match request:
        case ["folder", model]:
            return model_folder(model)
        case ["result", name, size]:
            return str(np.abs(loops.WORK[name](int(size))).sum())
        case ["open", name, folder]:
            return onnx_files.share(name, folder)
        case ["logits"]:
            return json.dumps(classify(224)().tolist())
        case ["embedding"]:
            return json.dumps(embed(128)().tolist())
        case [name, *sizes, turn]:
            return str(median_seconds(prepared(name, *map(int, sizes)), float(turn)))
    raise ValueError(f"unknown request {request}")


if __name__ == "__main__":
    for line in sys.stdin:
        print(answer(line.split()), flush=True)
