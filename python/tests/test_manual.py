"""The manual's examples run, and print what it says."""

import re
from pathlib import Path

import onnx.parser
import pytest
from test_training import MODEL

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples(page, script, tmp_path, device):
    (tmp_path / "model.onnx").write_bytes(onnx.parser.parse_model(MODEL).SerializeToString())
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    program = "\n".join([f"import os; os.chdir({str(tmp_path)!r})", *blocks])
    printed = script(program, ANYGPU_DEVICE=device.selector).stdout.splitlines()
    promised = re.findall(r"^ *print\(.*\) +# => (.*)$", program, re.MULTILINE)
    assert promised and [line for line in printed if line in promised] == promised
