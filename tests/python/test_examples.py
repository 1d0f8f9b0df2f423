"""The examples, as a user runs them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

REFERENCE = json.loads((Path(__file__).parent / "minilm_reference.json").read_text())["embeddings"]


@pytest.mark.parametrize("adapter", ["cpu", "wgpu", "opencl"])
def test_embed_matches_onnx_runtime(run, adapter):
    output = run("examples/embed", "--adapter", adapter, "--strict", "--json", *REFERENCE).stdout
    np.testing.assert_allclose(json.loads(output), list(REFERENCE.values()), rtol=0, atol=1e-4)


def test_embed_prints_similarities(run):
    rows = run("examples/embed", "--adapter", "cpu", *REFERENCE).stdout.splitlines()
    vectors = np.array(list(REFERENCE.values()))
    found = [[float(word) for word in row.split()[:3]] for row in rows]
    np.testing.assert_allclose(found, vectors @ vectors.T, atol=1e-3)


def test_matmul_warns_or_fails_without_its_device(run):
    finished = run("examples/matmul", "--adapter", "name:absent", "--size", 200)
    assert "[[22, 28],\n [49, 64]]" in finished.stdout and "GFLOP/s" in finished.stdout
    assert re.search("asked for `name:absent`.*Found: .*Using ", finished.stderr)
    assert (
        "no device"
        in run("examples/matmul", "--adapter", "name:absent", "--strict", status=1).stderr
    )


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_matmul_names_its_kernel(run, dtype):
    output = run("examples/matmul", "--adapter", "wgpu", "--size", 64, "--dtype", dtype).stdout
    assert "kernel: matmul_" in output and f"64 in {dtype}:" in output


def test_custom_kernel(run):
    table = run("examples/custom_kernel").stdout.split("\n", 1)[1]
    assert json.loads(table) == [[group] * 10 for group in range(5)]


def test_pictures(run, tmp_path):
    run("examples/heat", "--steps", 50)
    losses = re.findall(r"loss (\S+)", run("examples/vae", "--steps", 200).stdout)
    assert float(losses[-1]) < float(losses[0]) / 2
    run("examples/vae", "--decode-only", "--adapter", "cpu", "-o", "again.png")
    for name in ["heat.png", "vae.png", "again.png"]:
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_fluid_loses_energy_slowly_and_alike_on_every_route(run, tmp_path):
    energies = []
    for adapter in ["cpu", "wgpu", "opencl"]:
        options = ["--adapter", adapter, "--strict", "--size", 48, "--steps", 20]
        output = run("examples/fluid", *options).stdout
        energies.append([float(value) for value in re.findall(r"energy (\S+)", output)])
        assert Image.open(tmp_path / "fluid.png").size == (48, 48)
    first, last = energies[0]
    assert 0.9 * first < last < first
    np.testing.assert_allclose(energies, [energies[0]] * 3, rtol=1e-4)


@pytest.mark.parametrize("adapter", ["cpu", "wgpu"])
def test_kmeans_waits_for_nothing_and_finds_exact_colours(run, adapter):
    output = run("examples/kmeans", "--adapter", adapter, "--colours", 5, "--steps", 5).stdout
    assert "with 0 waits" in output and 5 < float(re.search(r"error of (\S+)", output)[1]) < 50
    again = run("examples/kmeans", "kmeans.png", "--adapter", adapter, "-o", "again.png").stdout
    assert "error of 0.0 " in again
    assert "absent.png" in run("examples/kmeans", "absent.png", status=1).stderr


def test_heat_collects_frames(run, tmp_path):
    run("examples/heat", "--adapter", "wgpu", "--steps", 60, "--film", "film.png")
    film, last = (np.array(Image.open(tmp_path / name)) for name in ["film.png", "heat.png"])
    frames = np.split(film, 8, axis=1)
    assert (frames[-1] == last).all() and (frames[0] != last).any()


def test_alphazero_plays(run):
    run("examples/alphazero", "train", "--adapter", "cpu", "--minutes", 0)
    match = ["match", "alphazero.safetensors", "--games", 6, "--json", "--adapter", "cpu"]
    for opponent in ["untrained", "rollouts"]:
        score = json.loads(run("examples/alphazero", *match, "--against", opponent).stdout)
        assert list(score) == ["won", "drawn", "lost"] and sum(score.values()) == 6
    moves = "9\n" + "1\n2\n3\n4\n5\n6\n7\n" * 6
    game = run("examples/alphazero", "play", "alphazero.safetensors", typed=moves).stdout
    assert "Type one of" in game and re.search("(You win|You lose|A draw).\n$", game)


def test_with_no_gpu_auto_loads_no_driver(run, monkeypatch):
    if any(Path("/dev").glob("dri")) or any(Path("/dev").glob("nvidia*")):
        pytest.skip("this machine may have a GPU")
    for name in ["VK_INSTANCE_LAYERS", "VK_LAYER_SETTINGS_PATH"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LD_DEBUG", "files")
    finished = run("examples/custom_kernel")
    assert "no usable GPU" in finished.stdout
    assert "libc.so" in finished.stderr and not re.search("vulkan|EGL|OpenCL", finished.stderr)


def test_alphazero_goes_on_from_a_released_file(run, tmp_path):
    released = Path(__file__).parents[1] / "released/53a1d6a/alphazero.safetensors"
    (tmp_path / "net").write_bytes(released.read_bytes())
    output = run("examples/alphazero", "train", "--adapter", "cpu", "--steps", 3, "--save", "net")
    assert "starting at step 3" in output.stdout
    before, after = load_file(released), load_file(tmp_path / "net")
    assert before.keys() == after.keys()
    assert all(np.array_equal(before[name], after[name]) for name in before)
