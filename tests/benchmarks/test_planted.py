"""The planted faults are real, and the targets that carry them are otherwise right."""

import pickle
import runpy
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import onnx
import pytest

ROLES = ("runtime", "optimizer")


@pytest.fixture(scope="module")
def planted():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        import_module("planted.exposure")
        yield import_module("planted")


def witness(planted, name):
    fault, exposure = planted.FAULTS[name], planted.exposure
    target = planted.plant(fault.role, [name])
    trials = (t for t in exposure.drawn(0, 5000).values() if any(n.op in fault.ops for n in t.case.nodes))
    return next((trial for trial in trials if exposure.exposes(trial, fault.role, target)), None)


@pytest.mark.parametrize("role", ROLES)
def test_a_target_without_faults_is_right(planted, role):
    target, trials = planted.plant(role, []), list(planted.exposure.drawn(0, 5000).values())[:1500]
    assert [trial.plan for trial in trials if planted.exposure.exposes(trial, role, target)] == []


def test_every_fault_shows_on_a_drawn_case(planted):
    assert len(planted.FAULTS) >= 45
    assert [name for name in planted.FAULTS if witness(planted, name) is None] == []


def test_a_target_file_carries_its_fault(planted, tmp_path):
    target = runpy.run_path(planted.write_target(tmp_path / "t.py", "runtime", ["pads-interleaved"]))["run"]
    assert planted.exposure.exposes(witness(planted, "pads-interleaved"), "runtime", target)


def test_the_crash_is_a_real_one(planted, tmp_path):
    trial = witness(planted, "kernel-beyond-input-crashes")
    planted.write_target(tmp_path / "t.py", "runtime", ["kernel-beyond-input-crashes"])
    script = "import pickle, sys, t; t.run(*pickle.load(sys.stdin.buffer))"
    job = pickle.dumps((onnx.load_model_from_string(trial.model), trial.case.inputs))
    assert (
        subprocess.run([sys.executable, "-c", script], input=job, cwd=tmp_path).returncode == -signal.SIGSEGV
    )


def test_faults_that_mask_each_other_are_not_planted_together(planted):
    assert planted.exposure.compatible(["pads-interleaved", "crops-ignored"], 1000)
    assert not planted.exposure.compatible(["same-unpadded", "conv-same-sides-swapped"], 1000)
