"""Exports of faults that may not show in one run."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from markdown_it import MarkdownIt

from padfuzz.export import FORMATS
from padfuzz.export.repeats import hang_seconds, repeats_for
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.triage.evidence import Earlier, OnlySlow, Unsteady

RUNTIME = """import os, signal
import numpy as np

def run(model, inputs):
    os.environ["SEEN"] = seen = os.environ.get("SEEN", "") + model.graph.node[-1].op_type[0]
    if {crashes}:
        os.kill(os.getpid(), signal.SIGSEGV)
    return [np.array([[[-1, {value}]]], "float32")]
"""
RELU = '<ir_version: 7, opset_import: ["" : 13]> g (float[2] z) => (float[2] w) { w = Relu(z) }'
SEGMENTATION_FAULT = Verdict(Status.MISMATCHED, Kind.CRASH, "killed by SIGSEGV")


@pytest.fixture
def crashes(outcome, tmp_path, monkeypatch):
    """Whether an entry's test and its script crash on a runtime. If one does not, it has to pass."""
    monkeypatch.setenv("SEEN", "")

    def run(entry, when, value=0):
        (tmp_path / "mine.py").write_text(RUNTIME.format(crashes=when, value=value))
        failure = outcome(entry, TARGET_FILE=tmp_path / "mine.py")
        (report,) = FORMATS["issue"](entry).values()
        (script,) = [token.content for token in MarkdownIt().parse(report.decode()) if token.info == "python"]
        (tmp_path / "script.py").write_text(script)
        status = subprocess.run([sys.executable, "-B", "script.py"], cwd=tmp_path).returncode
        assert status <= 0 and failure in ("passed", "crash: killed by SIGSEGV")
        return failure != "passed", status < 0

    return run


def test_a_memory_fault_is_run_until_it_crashes_whatever_the_other_runs_give(entry_of, crashes):
    entry = entry_of("mine.py", verdict=SEGMENTATION_FAULT)
    assert crashes(entry, "len(seen) == 7", value=5) == (True, True)
    assert crashes(entry, "False") == (False, False)


def test_the_model_that_has_to_come_first_is_run_first(entry_of, crashes):
    relu = Earlier.of(Trial.of(onnx.parser.parse_model(RELU), {"z": np.ones(2, "float32")}))
    unsteady = Unsteady(failed=9, calls=9, stateful=True, earlier=relu)
    entry = entry_of("mine.py", verdict=SEGMENTATION_FAULT, unsteady=unsteady)
    assert crashes(entry, "seen == 'RM'") == (True, True)


def test_only_a_fault_that_may_hide_is_repeated(entry_of):
    aborted = SEGMENTATION_FAULT._replace(message="killed by SIGABRT")
    assert not repeats_for(entry_of("tract", verdict=aborted, printed="panicked").finding)
    assert repeats_for(entry_of("tract", verdict=aborted, printed="free(): invalid pointer").finding)
    assert repeats_for(entry_of("opencv", verdict="wrong-value", varies=True).finding)


def test_a_hang_is_waited_for_as_long_as_its_title_says(entry_of):
    assert hang_seconds(entry_of("tvm", verdict="hang", sighting=OnlySlow(2.0)).finding) == 2
