"""The examples under Open MPI."""

import os
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from conftest import BUILT
from safetensors.numpy import load_file

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--timeout", "600"]


def job(example, *ranks):
    """A command with one rank for each list of arguments."""
    parts = ([":", "-n", 1, BUILT / "examples" / example, *own] for own in ranks)
    return MPIRUN + [str(word) for part in parts for word in part][1:]


def finish(command, folder, **variables):
    environment = os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("adapters", [["cpu", "opencl"], ["wgpu", "cpu", "opencl"]])
def test_ranks_end_with_the_weights_of_one_process(run, tmp_path, adapters):
    steps = ["--steps", 12, "--save-every", 1, "--strict"]
    alone = run("examples/data_parallel", *steps, "--adapter", "cpu", "--save", "one.safetensors")
    losses = re.findall(r"loss ([\d.]+)", alone.stdout)
    assert "rank 0 of 1" in alone.stderr and float(losses[-1]) < float(losses[0]) / 2
    ranks = ([*steps, "--adapter", own, "--save", "all.safetensors"] for own in adapters)
    together = finish(job("data_parallel", *ranks), tmp_path)
    assert together.returncode == 0, together.stderr
    for rank, adapter in enumerate(adapters):
        assert re.search(f"rank {rank} of {len(adapters)}.*`{adapter}`", together.stderr)
    one, many = (load_file(tmp_path / f"{name}.safetensors") for name in ["one", "all"])
    assert one.keys() == many.keys()
    for name in one:
        np.testing.assert_allclose(many[name], one[name], rtol=0, atol=1e-5)


def test_each_rank_takes_its_own_card(tmp_path):
    if "STAND_IN_FOLDER" not in os.environ:
        pytest.skip("it needs the CUDA stand-in")
    variables = {"LD_LIBRARY_PATH": os.environ["STAND_IN_FOLDER"], "STAND_IN_CARDS": "2"}
    own = ["--steps", 1, "--hidden", 8, "--batch", 8, "--adapter", "cuda"]
    log = finish(job("data_parallel", own, own), tmp_path, RUST_LOG="anygpu=info", **variables)
    assert log.returncode == 0, log.stderr
    assert re.search("rank 1 of 2, number 1 on its machine, uses .*`cuda:1`", log.stderr)


def test_ranks_that_disagree_all_say_so(tmp_path):
    finished = finish(job("data_parallel", ["--hidden", 8], ["--hidden", 9]), tmp_path)
    assert finished.returncode != 0
    assert len(re.findall(r"rank 0 has `0.weight` as f32 \[8, 32\]", finished.stderr)) == 2


def test_a_failing_rank_ends_the_job(tmp_path):
    finished = finish(job("data_parallel", [], ["--adapter", "name:absent", "--strict"]), tmp_path)
    assert finished.returncode != 0
    assert "no device matches" in finished.stderr and "rank 1 has left" in finished.stderr


@pytest.mark.parametrize("victim", [0, 1])
def test_a_kill_ends_the_job_and_leaves_the_checkpoint_whole(tmp_path, victim):
    own = ["--adapter", "cpu", "--steps", 10**9, "--save-every", 1, "--batch", 4]
    command, path = job("data_parallel", own, own), tmp_path / "data_parallel.safetensors"
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as launcher:
        while not path.exists():
            assert launcher.poll() is None
            time.sleep(0.05)
        with open(f"/proc/{launcher.pid}/task/{launcher.pid}/children") as children:
            os.kill(int(children.read().split()[victim]), signal.SIGKILL)
        assert launcher.wait(60) != 0
    weights = load_file(path)
    assert len(weights) == 6 and all(np.isfinite(values).all() for values in weights.values())


def test_alphazero_trains_on_two_ranks_and_resumes_on_one(run, tmp_path):
    own = ["train", "--adapter", "cpu", "--steps", 3]
    finished = finish(job("alphazero", own, own), tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert len(re.findall(r"step 3, loss \d", finished.stdout)) == 1
    assert run("examples/alphazero", *own).stdout.startswith("starting at step 3")
