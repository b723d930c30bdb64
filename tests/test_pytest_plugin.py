import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

TARGET = """import numpy as np
import onnxruntime

VERSION = {version!r}

def run(model, inputs):
    if [node.op_type for node in model.graph.node] != ["Reshape"] or model.opset_import[0].version != 13:
        raise NotImplementedError("not written yet")
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    {body}
    return [y]
"""
FAULT = "y = np.maximum(y, y.dtype.type(0))"


def write(folder, name="mine.py", version="1.0", body=FAULT):
    (folder / name).write_text(TARGET.format(version=version, body=body))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """A corpus of one finding of mine.py, and the same as a finding of another target."""
    folder = tmp_path_factory.mktemp("found")
    write(folder)
    options = "--target mine.py --pattern reshape --opset 13 --cases 60 --seed 1 --jobs 1"
    subprocess.run(
        [sys.executable, "-m", "padfuzz", "run", *options.split()], cwd=folder, capture_output=True
    )
    (entry,) = (folder / "corpus").iterdir()
    edit(shutil.copytree(entry, entry.with_name("other-1")), target="tvm", id="1")
    return folder / "corpus"


@pytest.fixture
def folder(found, tmp_path):
    shutil.copytree(found, tmp_path / "corpus")
    return tmp_path


def edit(entry, **facts):
    path = entry / "finding.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | facts))


def run(folder, *options):
    """The exit status, each test's outcome, and what was printed."""
    command = [sys.executable, "-m", "pytest", "-rs", "--junitxml=report.xml", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    tests = ElementTree.parse(folder / "report.xml").iter("testcase") if done.returncode < 2 else ()
    outcomes = [test[0].get("type", test[0].tag) if len(test) else "passed" for test in tests]
    return done.returncode, [name.removeprefix("pytest.") for name in outcomes], done.stdout + done.stderr


def test_known_faults_are_xfails_and_the_same_fault_elsewhere_fails(folder):
    write(folder)
    write(folder, "stranger.py")
    status, outcomes, _ = run(folder, "--padfuzz-target=mine.py", "--padfuzz-target=stranger.py")
    assert (status, outcomes) == (1, ["xfail", "xfail", "failure", "failure"])


@pytest.mark.campaign
def test_a_fix_must_be_recorded_and_then_must_last(folder):
    write(folder, version="2.0", body="")
    _, outcomes, printed = run(folder, "--padfuzz-target=mine.py")
    assert outcomes == ["failure", "passed"] and "XPASS(strict)" in printed
    edit(next((folder / "corpus").glob("mine*")), state="fixed", passes_on=["2.0"])
    assert run(folder, "--padfuzz-target=mine.py")[:2] == (0, ["passed", "passed"])
    write(folder, version="3.0")
    assert run(folder, "--padfuzz-target=mine.py")[:2] == (1, ["failure", "failure"])


def test_unsupported_is_a_skip_and_selection_works(folder):
    write(folder, body="if y.min() < 0: raise NotImplementedError('no negatives')")
    status, outcomes, printed = run(folder, "--padfuzz-target=mine.py", "-k", "not other")
    assert (status, outcomes) == (0, ["skip"]) and "no negatives" in printed


def test_missing_target_is_an_error(folder):
    assert run(folder, "--padfuzz-target=burn")[:2] == (1, ["error", "error"])


def test_bad_usage(tmp_path):
    for options, message in [(["tvn"], "Did you mean"), (["tvm", "--padfuzz-corpus=."], "no entries")]:
        status, _, printed = run(tmp_path, "--padfuzz-target", *options)
        assert status == pytest.ExitCode.USAGE_ERROR and message in printed


def test_does_nothing_without_the_option(folder):
    (folder / "test_light.py").write_text(
        "import sys\n\ndef test():\n"
        "    assert 'padfuzz.pytest_plugin' in sys.modules and not {'onnx', 'numpy'} & set(sys.modules)\n"
    )
    assert run(folder)[:2] == (0, ["passed"])
