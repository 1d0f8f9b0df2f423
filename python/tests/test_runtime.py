"""Errors, the log, threads, signals, forks and the command."""

import json
import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

import anygpu as xp
import numpy as np
import pytest

ERRORS = [
    (ValueError, r"\[2\] and \[3\]", lambda: xp.ones(2) + xp.ones(3)),
    (ValueError, "matmul", lambda: xp.ones((2, 3)) @ xp.ones((2, 3))),
    (ValueError, "-1", lambda: xp.zeros(-1)),
    (ValueError, "limit", lambda: xp.zeros((2**40, 2**40))),
    (ValueError, "reshape", lambda: xp.ones(5).reshape(2, -1)),
    (ValueError, "truth value", lambda: bool(xp.ones(2))),
    (ValueError, "selector", lambda: xp.ones(1, device="abacus")),
    (ValueError, "no power -1", lambda: xp.arange(3) ** -1),
    (ValueError, "ortho", lambda: xp.fft.fft(xp.ones(2), norm="none")),
    (IndexError, "axis 2", lambda: xp.ones(2).sum(axis=2)),
    (IndexError, "index 2 ", lambda: xp.ones(2)[2]),
    (IndexError, "index -3 ", lambda: xp.ones(2)[[0, -3]]),
    (IndexError, "index 2 ", lambda: xp.ones(2)[xp.arange(2) * 2].tolist()),
    (IndexError, "2 axes", lambda: xp.ones(2)[0, 0]),
    (IndexError, "astype", lambda: xp.ones(2)[xp.ones(1)]),
    (IndexError, "1.5 is not", lambda: xp.ones(2)[1.5]),
    (TypeError, r"astype\(int64\)", lambda: xp.ones(2) << 1),
    (TypeError, "no dtype str", lambda: xp.asarray(["a"])),
    (TypeError, "unsupported operand", lambda: xp.ones(2) - None),
    (TypeError, "real", lambda: xp.asarray([1j]).astype(xp.float32)),
    (TypeError, "unhashable", lambda: {xp.ones(1)}),
    (OverflowError, "300", lambda: xp.ones(2, xp.uint8) + 300),
    (MemoryError, "4000000000000000 bytes", lambda: xp.zeros(10**15)),
    (xp.linalg.LinAlgError, "singular", lambda: xp.linalg.solve(xp.ones((2, 2)), xp.ones(2))),
    (xp.linalg.LinAlgError, "definite", lambda: xp.linalg.cholesky([[1.0, 2], [2, 1]])),
    (xp.NoDeviceError, "python -m anygpu doctor", lambda: xp.ones(1, device="name:absent")),
]


@pytest.mark.parametrize("kind, message, fail", ERRORS)
def test_errors_are_pythons_own(kind, message, fail, device):
    with pytest.raises(kind, match=message):
        fail()
    device.sync()


def test_a_device_without_float64_says_what_to_do(gpu):
    x = xp.asarray(np.ones(2), device=gpu)
    assert x.dtype == xp.float64 and x.tolist() == [1, 1]
    with pytest.raises(TypeError, match=r'astype\(float32\).*device="cpu"'):
        xp.exp(x).tolist()


@pytest.mark.filterwarnings("ignore")
def test_no_arguments_make_a_panic(rng, cpu):
    """Every function, on a few of all sorts."""
    arrays = [xp.ones(()), xp.ones(0), xp.ones((2, 0)), xp.arange(3), xp.eye(2) * 1j, xp.eye(3) > 0]
    arrays += [xp.eye(2, dtype=xp.bfloat16), xp.ones((1, 2, 3, 3)), xp.asarray([7], xp.uint64)]
    others = [None, True, 0, 2, -1, 2**63, 0.5, float("nan"), (), (0, 0), [1, -2], "a", xp.int8]
    modules = (xp, xp.linalg, xp.fft, xp.nn, xp.random)
    functions = [getattr(m, name) for m in modules for name in m.__all__]
    functions = [f for f in functions if callable(f) and not isinstance(f, type)]
    changing = (xp.save, xp.savez, xp.load, xp.set_default_device, xp.random.seed)
    for function in (f for f in functions if f not in changing):
        for _ in range(60):
            pools = [arrays if rng.random() < 0.6 else others for _ in range(rng.integers(1, 5))]
            arguments = [pool[rng.integers(len(pool))] for pool in pools]
            try:
                with np.errstate(all="ignore"):
                    xp.eval(function(*arguments))
            except Exception as error:
                assert "anygpu itself" not in str(error), (function, arguments)


def test_the_log_names_each_operations_device(caplog, device):
    x = xp.asarray([1.0, 2.0])
    (x * 2).tolist()
    assert not [record for record in caplog.records if record.levelno == logging.DEBUG]
    with caplog.at_level(logging.DEBUG, "anygpu"):
        x.sum().eval()
    (record,) = [record for record in caplog.records if "sum" in record.message]
    assert device.name in record.message and record.pathname == __file__


def test_a_fallback_warns_once_at_the_users_line(script):
    program = "import anygpu\nprint(anygpu.ones(1).device.reason, anygpu.ones(1).item())"
    finished = script(program, ANYGPU_DEVICE="name:absent")
    assert "fallback from `name:absent`" in finished.stdout
    assert finished.stderr.count("asked for `name:absent`") == 1
    assert "program.py:2: FallbackWarning" in finished.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_importing_and_the_cpu_load_no_driver(script):
    program = """
        import anygpu
        anygpu.ones(2, device="cpu").sum().item()
        print(open("/proc/self/maps").read())
    """
    loaded = script(program).stdout
    assert "_core" in loaded
    assert not [name for name in ("vulkan", "OpenCL", "libcuda", "EGL") if name in loaded]


SLOW = """
    @group(0) @binding(0) var<storage, read_write> x: array<u32>;
    @group(0) @binding(1) var<uniform> steps: u32;
    @compute @workgroup_size(1)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        var value = x[id.x];
        for (var step = 0u; step < steps; step++) { value = value * value + step; }
        x[id.x] = value;
    }
"""


@pytest.mark.parametrize("wait", ["x.tolist()", "x.device.sync()", "x[x > 0]"])
@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_ends_a_wait_and_other_threads_run_meanwhile(wait, script, device):
    """Only another thread, which needs the GIL, can end work that would take hours."""
    program = f"""
        import os, signal, threading
        import anygpu as xp
        xp.set_default_device("{device.selector}")
        x, kernel = xp.zeros(1 << 22, xp.uint32), xp.Kernel({SLOW!r})
        kernel.launch(1, x=x, steps=1)
        {wait}
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            for _ in range(50):
                kernel.launch(x.size, x=x, steps=60_000)
            {wait}
        except KeyboardInterrupt:
            print("interrupted", xp.ones(2, device="cpu").sum(), flush=True)
            os._exit(0)
    """
    assert script(program).stdout == "interrupted 2.0\n"


def test_threads_lose_no_write(device):
    x = xp.zeros((5, 5000), xp.int32)

    def add(row):
        for _ in range(50):
            x[row] += 1
            x[4].__iadd__(1)
            assert x[row].sum() > 0

    threads = [threading.Thread(target=add, args=(row,)) for row in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert x.min(axis=1).tolist() == x.max(axis=1).tolist() == [50, 50, 50, 50, 200]


@pytest.mark.parametrize("method", ["fork", "spawn"] if hasattr(os, "fork") else ["spawn"])
def test_multiprocessing_beside_a_busy_thread(method, script, gpu):
    program = """
        import multiprocessing, sys, threading
        import anygpu as xp
        shared = xp.ones((300, 300), device="cpu")

        def work(x):
            shared[0] = 1
            return x @ x + shared[0, 0]

        def keep_busy():
            while True:
                shared[1:] = shared[1:] @ xp.eye(300, device="cpu")

        def try_the_gpu():
            try:
                print(on_gpu.sum().item())
            except RuntimeError as error:
                print("spawn" in str(error), xp.ones(1).item(), flush=True)

        if __name__ == "__main__":
            on_gpu = xp.ones(2, device="wgpu").eval()
            threading.Thread(target=keep_busy, daemon=True).start()
            context = multiprocessing.get_context(sys.argv[1])
            with context.Pool(2, maxtasksperchild=1) as pool:
                inputs = [xp.full(2, value, device="cpu") for value in range(6)]
                print([result.item() for result in pool.map(work, inputs, 1)], flush=True)
            if sys.argv[1] == "fork":
                child = context.Process(target=try_the_gpu)
                child.start()
                child.join()
    """
    printed = script(program, method).stdout.splitlines()
    assert printed == ["[1.0, 3.0, 9.0, 19.0, 33.0, 51.0]", *["True 1.0"] * (method == "fork")]


def test_exit_with_work_in_flight(script, device):
    program = f"""
        import sys, threading
        import anygpu as xp
        x = xp.ones((200, 200), device="{device.selector}")
        has_started = threading.Event()

        def keep_busy():
            while True:
                xp.tanh(x @ x).sum().item()
                has_started.set()

        threading.Thread(target=keep_busy, daemon=True).start()
        has_started.wait()
        unread = [xp.exp(x @ x).eval() for _ in range(20)], x @ x
        sys.exit(3)
    """
    assert "anygpu" not in script(program, status=3).stderr


def test_devices(device):
    assert xp.get_default_device() == xp.Device(device.selector) == xp.ones(1).device
    assert device.name in [own.name for own in xp.devices()] and device.info.api == device.api
    assert xp.has_gpu() == any(own.kind not in ("cpu", "software") for own in xp.devices())
    with xp.Device("cpu"):
        assert xp.ones(1).device.api == "cpu"
    device.set_memory_limit(1 << 20)
    try:
        with pytest.raises(MemoryError):
            xp.ones(1 << 24).eval()
    finally:
        device.set_memory_limit(None)


def test_the_profiler(tmp_path, device):
    x = xp.ones((8, 100))
    with xp.profile() as profile:
        xp.nn.softmax(x)
    assert profile.kernels["normalize"].launches == 1 and "normalize" in str(profile)
    profile.save_trace(tmp_path / "trace.json")
    assert len(json.loads((tmp_path / "trace.json").read_text())["traceEvents"]) == 2


def command(*arguments, **options):
    finished = subprocess.run(
        [sys.executable, "-m", "anygpu", *arguments], capture_output=True, text=True, **options
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_the_command():
    assert "cpu" in command("devices")
    page = command("doctor")
    assert "self-test passed" in page and "self-test failed" not in page


@pytest.mark.skipif("STAND_IN_FOLDER" not in os.environ, reason="it needs the CUDA stand-in")
def test_nvidias_wheels_are_found_with_no_settings(tmp_path):
    stand_in = Path(os.environ["STAND_IN_FOLDER"])
    packages = tmp_path / "site-packages"
    for package, name in (("cuda_nvrtc", "libnvrtc.so.12"), ("cublas", "libcublas.so.12")):
        (packages / "nvidia" / package / "lib").mkdir(parents=True)
        (packages / "nvidia" / package / "lib" / name).symlink_to(stand_in / name)
    (tmp_path / "libcuda.so.1").symlink_to(stand_in / "libcuda.so.1")
    program = f"""if True:
        import sys
        sys.path.append({str(packages)!r})
        import anygpu as xp
        x = xp.ones((64, 64), device="cuda")
        with xp.profile("cuda") as profile:
            print((x @ x)[0, 0])
        print(*profile.kernels)
    """
    variables = {"LD_LIBRARY_PATH": str(tmp_path), "PATH": "/usr/bin:/bin"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True)
    assert printed.startswith("64.0") and "cublas" in printed.lower()
