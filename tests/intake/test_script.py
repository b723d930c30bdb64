import pytest
from numpy.testing import assert_array_equal

from padfuzz.errors import InputError
from padfuzz.intake import limits, load

PRELUDE = "import numpy as np, onnx\nfrom onnxruntime import InferenceSession as Session\n"


def test_a_script_runs_only_on_request(write, tmp_path):
    script = write("repro.py", f"open({str(tmp_path / 'ran')!r}, 'w')\nimport absent_module")
    with pytest.raises(InputError, match="--run-script"):
        load(script)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match=r"handed no model.*absent_module"):
        load(script, run_script=True)
    assert (tmp_path / "ran").exists()


def test_a_failing_script_with_files_beside_it(write, model, x, tmp_path, capfd):
    original = write("m.onnx", model).read_bytes()
    write("x.npy", x)
    body = """
x = np.load("x.npy")
session = Session("m.onnx")
print(session.run(None, {"x": x}), session.run(None, {"x": x}))
session.run(None, input_feed={"x": (-x).tolist()})
open("m.onnx", "w").write("overwritten")
assert False, "wrong output"
"""
    submission = load(write("repro.py", PRELUDE + body), run_script=True)
    assert (submission.model, submission.has_made_up_inputs) == (model, False)
    assert_array_equal([feeds["x"] for feeds in submission.input_sets], [x, -x])
    assert "AssertionError: wrong output" in submission.notices[0]
    assert (tmp_path / "m.onnx").read_bytes() == original
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "repro.py", "x.npy"]
    assert capfd.readouterr().out == ""


def test_a_zipped_script_that_dies_before_it_runs_its_model(write, model, text):
    body = f"Session(onnx.parser.parse_model({text!r}).SerializeToString())\nimport os\nos._exit(7)"
    submission = load(write("bug.zip", {"bug/repro.py": PRELUDE + body}), run_script=True)
    assert (submission.model, submission.has_made_up_inputs) == (model, True)
    assert "status 7" in submission.notices[0]


def test_the_time_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "SCRIPT_SECONDS", 0.2)
    with pytest.raises(InputError, match="time limit"):
        load(write("repro.py", "import time\ntime.sleep(600)"), run_script=True)


def test_a_syntax_error(write):
    with pytest.raises(InputError, match="not valid Python"):
        load(write("repro.py", "def ("), run_script=True)
