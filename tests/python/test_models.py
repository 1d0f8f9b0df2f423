"""`generate` and `classify`, against transformers and timm."""

import json
import re
import subprocess
from pathlib import Path

import inputs
import numpy as np
import pytest
from conftest import BUILT
from PIL import Image

REFERENCE = json.loads((Path(__file__).parent / "models_reference.json").read_text())
ADAPTERS = ["cpu", "wgpu", "opencl"]


@pytest.fixture
def tiny(run, tmp_path):
    def generate(*arguments, status=0, **changes):
        model = ["--model", inputs.tiny_llama(tmp_path, **changes), "--raw", "--strict"]
        return run("examples/generate", *model, *arguments, inputs.TINY_PROMPT, status=status)

    return generate


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_a_tiny_model_gives_the_tokens_of_transformers(tiny, adapter):
    output = json.loads(tiny("--adapter", adapter, "--tokens", 30, "--json").stdout)
    assert output["tokens"] == REFERENCE["tiny"]


@pytest.mark.parametrize("setting", ["rope_scaling", "rope_parameters"])
def test_the_rotations_of_llama_3(tiny, setting):
    output = tiny("--adapter", "cpu", "--tokens", 30, "--json", **{setting: inputs.LLAMA3_ROPE})
    assert json.loads(output.stdout)["tokens"] == REFERENCE["llama3"] != REFERENCE["tiny"]


def test_the_end_token_may_be_in_either_file(tiny, tmp_path):
    def tokens(settings):
        (tmp_path / "generation_config.json").write_text(json.dumps(settings))
        return json.loads(tiny("--adapter", "cpu", "--json", eos_token_id=third).stdout)["tokens"]

    first, second, third = REFERENCE["tiny"][:3]
    assert tokens({"do_sample": False}) == [first, second, third]
    assert tokens({"eos_token_id": [99, second]}) == [first, second]


def test_the_template_in_its_own_file_wins(run, tmp_path):
    def prompt_tokens():
        output = run("examples/generate", "--model", ".", "--adapter", "cpu", "--json", "w1").stdout
        return json.loads(output)["prompt_tokens"]

    inputs.tiny_llama(tmp_path)
    templates = [{"name": "tools", "template": "w1"}, {"name": "default", "template": "w1 w2"}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": templates}))
    assert prompt_tokens() == 2
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": "w1"}))
    (tmp_path / "chat_template.jinja").write_text("w1 w2 {{ messages[0].content }}")
    assert prompt_tokens() == 3


def test_text_is_streamed_until_the_context_is_full(tiny):
    finished = tiny()
    assert finished.stdout.startswith(" ".join(f"w{token}" for token in REFERENCE["tiny"]))
    assert re.search(r"35 tokens, [\d.]+ tokens a second\n$", finished.stdout)
    assert "context of 40 tokens is full" in finished.stderr


def test_sampling_follows_the_seed(tiny):
    def tokens(seed):
        return json.loads(tiny("--temperature", 1.5, "--seed", seed, "--json").stdout)["tokens"]

    assert tokens(1) == tokens(1) != tokens(2)


@pytest.mark.parametrize(
    "change",
    [{"rope_scaling": {"rope_type": "yarn"}}, {"model_type": "qwen2"}, {"attention_bias": True}],
)
def test_what_is_not_implemented_is_refused_by_name(tiny, change):
    assert f"`{next(iter(change))}` is" in tiny(status=1, **change).stderr


def test_weights_must_fit_the_configuration(tiny):
    assert "[50, 32]" in tiny(status=1, intermediate_size=50).stderr
    assert "model.layers.1." in tiny(status=1, num_hidden_layers=1).stderr


@pytest.mark.parametrize("adapter", ["cpu", "opencl"])
def test_the_default_model_gives_the_tokens_of_transformers(adapter):
    options = ["--adapter", adapter, "--strict", "--dtype", "f32", "--tokens", "12", "--json"]
    command = [BUILT / "examples/generate", *options, inputs.QUESTION]
    finished = subprocess.run(command, capture_output=True, text=True)
    if re.search("status code 40[13]|has no config.json", finished.stderr):
        pytest.skip(f"the hub lacks the model: {finished.stderr}")
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["tokens"] == REFERENCE["chat"]


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_classify_gives_the_logits_of_timm(run, tmp_path, adapter):
    np.save(tmp_path / "x.npy", inputs.prepared_image())
    output = run("examples/classify", "x.npy", "--adapter", adapter, "--strict", "--json").stdout
    np.testing.assert_allclose(json.loads(output)["logits"], REFERENCE["prepared"], atol=5e-4)


def test_classify_prepares_pictures_as_timm_does(run, tmp_path):
    inputs.picture().save(tmp_path / "rings.png")
    found = json.loads(run("examples/classify", "rings.png", "--json").stdout)["logits"]
    # Pillow rounds to bytes between the two passes of its resizing.
    np.testing.assert_allclose(found, REFERENCE["picture"], atol=0.1)

    # As a phone saves it: on its side, with a note of that.
    note = Image.Exif()
    note[0x0112] = 6
    inputs.picture().rotate(90, expand=True).save(tmp_path / "rings.JPG", quality=98, exif=note)
    rows = run("examples/classify", "rings.JPG").stdout.splitlines()
    assert len(rows) == 5 and int(rows[0].split()[1]) == np.argmax(REFERENCE["picture"])


def test_classify_puts_white_behind_a_picture(run, tmp_path):
    ink = inputs.picture().convert("L")
    black = Image.new("L", ink.size)
    Image.merge("LA", [black, ink]).save(tmp_path / "clear.png")
    ink.point(lambda alpha: 255 - alpha).save(tmp_path / "white.png")
    clear, white = (
        run("examples/classify", f"{name}.png", "--json") for name in ["clear", "white"]
    )
    assert clear.stdout == white.stdout


@pytest.mark.parametrize("progressive", [False, True])
def test_classify_refuses_half_a_jpeg(run, tmp_path, progressive):
    path = tmp_path / "x.jpg"
    inputs.picture().save(path, progressive=progressive, comment=b"a thumbnail's end: \xff\xd9")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert "cut short" in run("examples/classify", path, status=1).stderr
    # Phones append a film.
    path.write_bytes(whole + b"ftyp\xff\xda\x00")
    assert len(run("examples/classify", path).stdout.splitlines()) == 5


def test_classify_names_a_bad_file(run, tmp_path):
    np.save(tmp_path / "bytes.npy", np.zeros((224, 224, 3), np.uint8))
    assert "[224, 224, 3]" in run("examples/classify", "bytes.npy", status=1).stderr
    assert "absent.png" in run("examples/classify", "absent.png", status=1).stderr
