"""`embed` with other models and settings, against sentence-transformers."""

import json
import os
import subprocess
from pathlib import Path

import inputs
import numpy as np
import pytest
from conftest import BUILT

REFERENCE = json.loads((Path(__file__).parent / "models_reference.json").read_text())


@pytest.fixture(scope="module")
def minilm():
    subprocess.run([BUILT / "examples/embed", "--adapter", "cpu", "x"], check=True)
    home = Path(os.environ.get("HF_HOME", Path.home() / ".cache/huggingface"))
    folder = home / "hub" / f"models--{inputs.MINILM.replace('/', '--')}"
    return folder / "snapshots" / (folder / "refs/main").read_text()


def embed(run, model, status=0):
    options = ["--model", model, "--adapter", "cpu", "--json"]
    return run("examples/embed", *options, *inputs.SENTENCES, status=status)


def check(output, expected):
    np.testing.assert_allclose(np.array(json.loads(output.stdout))[:, ::16], expected, atol=1e-4)


def test_roberta_counts_positions_from_two(run):
    check(embed(run, inputs.ROBERTA), REFERENCE["roberta"])


@pytest.mark.parametrize("name", inputs.BERT_VARIANTS)
def test_settings_are_followed(run, tmp_path, minilm, name):
    folder = inputs.changed_model(minilm, tmp_path / "model", inputs.BERT_VARIANTS[name])
    check(embed(run, folder), REFERENCE["bert"][name])


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("config.json", {"position_embedding_type": "relative_key"}, "`position_embedding_type`"),
        ("config.json", {"hidden_act": "mish"}, "`hidden_act` is mish"),
        ("config.json", {"model_type": "mpnet"}, "`model_type` is mpnet"),
        ("config.json", {"num_hidden_layers": 3}, "`num_hidden_layers` is 3"),
        ("config.json", {"num_hidden_layers": 7}, "encoder.layer.6"),
        ("1_Pooling/config.json", {"pooling_mode_weightedmean_tokens": True}, "weightedmean"),
        ("modules.json", lambda old: [*old, {"type": "models.Dense", "path": "3"}], "Dense"),
        ("modules.json", lambda old: [old[0], old[1] | {"path": ".."}], "not within"),
    ],
)
def test_the_rest_is_refused_by_name(run, tmp_path, minilm, file, change, named):
    folder = inputs.changed_model(minilm, tmp_path / "model", {file: change})
    assert named in embed(run, folder, status=1).stderr
