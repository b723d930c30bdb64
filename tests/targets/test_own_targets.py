"""The example in docs/targets.md, as it is written there, and the tools in the onnx package."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from padfuzz.triage.probe import is_distinctive

PAGE = (Path(__file__).parents[2] / "docs/targets.md").read_text()
(PROGRAM,) = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@pytest.mark.campaign
def test_the_example_program_is_judged(command, tmp_path):
    (tmp_path / "my program.py").write_text(PROGRAM)
    spec = "cmd:" + shlex.join([sys.executable, "my program.py"])
    result = command("run --pattern flatten --opset 13 --cases 6 --seed 1 --json --target", spec)
    assert result.status == 0 and result.json["targets"][0]["passed"] == 6


@pytest.mark.parametrize(
    ("script", "status", "kind", "tells_the_cause"),
    [
        ("exit 77", "unsupported", None, False),
        ("exit 1", "mismatched", "error", False),
        ("echo the kernel is too wide >&2; exit 1", "mismatched", "error", True),
        ("true", "mismatched", "error", False),
        ("kill -SEGV $$", "mismatched", "crash", False),
    ],
)
def test_how_a_program_ends(trial_of, started, tmp_path, script, status, kind, tells_the_cause):
    (tmp_path / "good.py").write_text(PROGRAM)
    good = shlex.join([sys.executable, str(tmp_path / "good.py")])
    (tmp_path / "run.sh").write_text(f'if grep -q Relu "$1/model.onnx"; then {script}; else {good} "$1"; fi')
    verdict = started(f"cmd:sh {tmp_path / 'run.sh'}").judge(
        trial_of("g (float[1] x) => (float[1] y) { y = Relu(x) }", [1])
    )
    assert (verdict.status, verdict.kind) == (status, kind)
    assert is_distinctive(verdict) == tells_the_cause


def test_shape_inference_is_held_to_the_actual_shape(trial_of, started):
    target = started("onnx-shape-inference")
    graph = "g (float[1,1,2] x) => (float[?,?,?] y)"
    graph += "{ y = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x) }"
    assert target.judge(trial_of(graph, [[[1, 2]]], 19)).readings == (("last-window (MaxPool)", "kept"),)
    assert target.judge(trial_of(graph, [[[1, 2]]], 19, strict=True)).kind == "wrong-shape"


def test_the_converter_carries_pad_across_opset_11(trial_of, started):
    trial = trial_of("g (float[2] x) => (float[3] y) { y = Pad<pads=[1,0], value=5.0>(x) }", [1, 2], 10)
    verdict = started("onnx-version-converter").judge(trial, ["one-up"])
    assert verdict.status == "passed" and verdict.after
