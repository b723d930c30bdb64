"""Which function of a user's file is the target, and what its version covers."""

import hashlib
import subprocess
import sys

import pytest

RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
ENGINE = """
from onnx.reference import ReferenceEvaluator

def make():
    return lambda model, inputs: ReferenceEvaluator(model).run(None, inputs)

run = make()
"""


@pytest.mark.parametrize(
    ("source", "role"),
    [
        ("from onnx import load\nimport engine\ndef run(m, x): return engine.run(m, x)", "runtime"),
        ("from json import load\nfrom engine import make\nrun = make()", "runtime"),
        ("from numpy import load\nfrom engine import run", "runtime"),
        ("from onnx import *\nfrom engine import *", "runtime"),
        ("from subprocess import run\ndef optimize(model): return model", "optimizer"),
        ("from onnx import load\nfrom onnxoptimizer import optimize", "optimizer"),
    ],
)
def test_a_stray_import_is_not_the_target(started, trial_of, tmp_path, source, role):
    (tmp_path / "engine.py").write_text(ENGINE)
    (tmp_path / "target.py").write_text(source)
    target = started(tmp_path / "target.py")
    assert target.role == role and target.judge(trial_of(RELU, [-1, 1])).right


@pytest.mark.campaign
def test_an_export_chooses_the_same_function(command, with_body, tmp_path):
    with_body("if 'Relu' in ops: return [inputs['x'] + 1]", "from pickle import load")
    (tmp_path / "relu.onnxtxt").write_text(f'<ir_version: 9, opset_import: ["" : 19]> {RELU}')
    (finding,) = command("repro relu.onnxtxt --target target.py --json").findings
    assert command(f"export {finding['id']} --format pytest --out .").status == 0
    (script,) = set(tmp_path.glob("*.py")) - {tmp_path / "target.py"}
    test = [sys.executable, "-m", "pytest", "-p", "no:padfuzz", script]
    assert subprocess.run(test, cwd=tmp_path, capture_output=True).returncode == 1
    with_body("pass", "from pickle import load")
    assert subprocess.run(test, cwd=tmp_path, capture_output=True).returncode == 0


def test_the_version_covers_the_users_own_modules(started, tmp_path):
    (tmp_path / "kernels").mkdir()
    sources = {
        "target.py": "__import__('by_name')\ndef run(m, x):\n    import engine\n    return engine.run(m, x)",
        "by_name.py": "",
        "engine.py": f"from kernels import pad\n{ENGINE}",
        "kernels/pad.py": "from . import shared",
        "kernels/shared.py": "",
        "unused.py": "",
    }
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    version = started(tmp_path / "target.py").version
    for name in ("by_name.py", "kernels/shared.py", "unused.py"):
        (tmp_path / name).write_text(f"# {name} was edited")
        before, version = version, started(tmp_path / "target.py").version
        assert (version == before) == (name == "unused.py")


def test_a_file_without_modules_of_its_own_has_the_hash_of_its_text(started, tmp_path):
    (tmp_path / "target.py").write_text(ENGINE)
    assert started(tmp_path / "target.py").version == f"sha-{hashlib.sha256(ENGINE.encode()).hexdigest()[:8]}"
