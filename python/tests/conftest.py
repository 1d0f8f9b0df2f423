"""These test the installed package. Each that has a `device` runs on the CPU and through wgpu."""

import os
import subprocess
import sys
import textwrap
import zlib

import anygpu as xp
import numpy as np
import pytest

# SciPy reads it when it is imported.
os.environ["SCIPY_ARRAY_API"] = "1"


def opened(selector):
    try:
        return xp.Device(selector)
    except xp.NoDeviceError as error:
        if selector in os.environ.get("ANYGPU_TEST_REQUIRE", "").split(","):
            raise
        pytest.skip(str(error))


@pytest.fixture(params=["cpu", "wgpu"])
def device(request):
    with opened(request.param) as device:
        yield device


@pytest.fixture
def cpu():
    with xp.Device("cpu") as device:
        yield device


@pytest.fixture
def gpu():
    return opened("wgpu")


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.originalname.encode()))


@pytest.fixture
def script(tmp_path):
    """Runs a program in a process of its own, and gives what it printed."""

    def run(text, *arguments, status=0, **variables):
        path = tmp_path / "program.py"
        path.write_text(textwrap.dedent(text))
        finished = subprocess.run(
            [sys.executable, path, *arguments],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert finished.returncode == status, finished.stderr
        return finished

    return run
