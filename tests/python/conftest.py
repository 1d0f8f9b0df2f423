"""These tests run built programs: `cargo build --all-features --bins --examples` comes first."""

import subprocess
from pathlib import Path

import pytest

BUILT = Path(__file__).parents[2] / "target" / "debug"


@pytest.fixture
def run(tmp_path):
    def run(program, *arguments, status=0, typed=""):
        command = [BUILT / program, *map(str, arguments)]
        finished = subprocess.run(
            command, cwd=tmp_path, input=typed, capture_output=True, text=True
        )
        assert finished.returncode == status, finished.stderr
        return finished

    return run
