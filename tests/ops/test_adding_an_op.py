"""The page on adding an op, followed in a copy of the package."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TARGET = """
def optimize(model):
    for node in model.graph.node:
        if node.op_type == "Neg" and model.opset_import[0].version >= 19:
            node.op_type = "Identity"
    return model
"""


@pytest.mark.campaign
def test_one_file_and_one_line_are_enough(tmp_path):
    page, package = (ROOT / "docs/adding-an-op.md").read_text(), tmp_path / "lib/padfuzz"
    shutil.copytree(ROOT / "padfuzz", package, ignore=shutil.ignore_patterns("*-*"))
    (package / "ops/neg.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    table = package / "ops/piecewise.py"
    without_neg, rows = re.subn(r' *Op\("Neg".*\n', "", table.read_text())
    assert rows == 1
    table.write_text(without_neg)
    line, patterns = re.search(r'Pattern\("neg".*', page)[0], package / "strategies/_patterns/core.py"
    patterns.write_text(patterns.read_text().replace("SINGLE_NODES = (", f"SINGLE_NODES = ({line},"))
    (tmp_path / "target.py").write_text(TARGET)

    def run(line):
        settings = os.environ | {"PYTHONPATH": str(package.parent)}
        return subprocess.run(
            [sys.executable, "-m", *line.split()], cwd=tmp_path, env=settings, capture_output=True
        )

    (finding,) = json.loads(run("padfuzz run --target target.py --op Neg --cases 20 --seed 1 --json").stdout)[
        "findings"
    ]
    assert finding["title"].startswith("Neg can give wrong values from opset 19")
    assert "[1] x" in (tmp_path / finding["path"] / "model.onnxtxt").read_text()
    assert run(f"padfuzz export {finding['id']} --format pytest --out .").returncode == 0
    assert b"wrong-value" in run(f"pytest {next(tmp_path.glob('test_*.py'))}").stdout
