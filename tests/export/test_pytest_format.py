"""The exported pytest file fails for the finding's reason, and passes once the target is fixed."""

import ast
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest

from padfuzz.export import as_one_text, case_source, export
from padfuzz.export.pytest_format import MOST_LINES
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.strategies._patterns import SINGLE_NODES
from padfuzz.targets import registry
from padfuzz.triage.evidence import Unsteady

RUNTIME = """import os, time
import numpy as np
import onnxruntime

def run(model, inputs):
    if len(model.graph.node) > 1:
        {}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
"""
OPTIMIZER = """from onnx import helper

def optimize(model):
    if len(model.graph.node) > 1:
        pool = model.graph.node[1]
        {}
    return model
"""
FOLD = (
    "pool.input[0] = 'x'; pool.attribute.append(helper.make_attribute('pads', {})); del model.graph.node[0]"
)
FAULTS = {
    "wrong-value": (RUNTIME, "return [np.array([[[-1, -2]]], 'float32')]"),
    "wrong-shape": (RUNTIME, "return [np.array([[-1, 0]], 'float32')]"),
    "wrong-dtype": (RUNTIME, "return [np.array([[[-1, 0]]], 'float64')]"),
    "error": (OPTIMIZER, "raise KeyError('pads')"),
    "crash": (RUNTIME, "os.kill(os.getpid(), 9)"),
    "hang": (RUNTIME, "time.sleep(600)"),
    "invalid-output": (OPTIMIZER, FOLD.format([0, -1])),
}
UNDEFINED = """<ir_version: 7, opset_import: ["" : 13]>
g (float[1,1,2] x) => (float[1,1,2] y) { t = NobodyDefinesThis (x)  y = Identity (t) }"""
CEIL = """<ir_version: 7, opset_import: ["" : 13]>
g (float[1,1,2] x) => (float[?,?,?] y) {
    t = Identity (x)
    y = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (t)
}"""


@pytest.fixture
def write(tmp_path):
    def write(frame, body):
        (tmp_path / "mine.py").write_text(frame.format(body))
        return tmp_path / "mine.py"

    return write


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.pinned
def test_fails_for_its_reason_until_fixed(kind, write, entry_of, outcome):
    frame, body = FAULTS[kind]
    entry = entry_of(path := write(frame, body))
    assert entry.finding.kind == kind
    failure = outcome(entry, seconds=1 if kind == "hang" else None, TARGET_FILE=path)
    assert failure.startswith("raises KeyError: 'pads'" if kind == "error" else f"{kind}: ")
    assert outcome(entry, TARGET_FILE=write(frame, "pass")) == "passed"
    declining = write(frame, "raise NotImplementedError('not supported')")
    assert "NotImplementedError" in outcome(entry, TARGET_FILE=declining)
    assert is_plain(entry) == (kind not in ("crash", "hang"))


def is_plain(entry):
    source = as_one_text(entry, "pytest")
    return len(source.splitlines()) <= MOST_LINES and "Popen" not in source and "meanings" not in source


@pytest.mark.parametrize("target", [*sorted(set(registry.NAMES) - {"sofie"}), "mine.py", "cmd:run it"])
def test_an_error_is_a_plain_test_on_every_target(target, drawn):
    assert all(is_plain(entry) for entry in drawn(SINGLE_NODES, 3, target, Kind.ERROR))


def test_a_rewrite_that_a_runtime_shows_needs_no_semantics(write, entry_of, outcome):
    entry = entry_of(path := write(OPTIMIZER, FOLD.format([0, 1])))
    assert is_plain(entry)
    assert outcome(entry, TARGET_FILE=path) == (
        "wrong-value: output 0 is [[[-1.0, -2.0]]] instead of [[[-1.0, 0.0]]]"
    )
    assert outcome(entry, TARGET_FILE=write(OPTIMIZER, "pass")) == "passed"


def test_a_runtime_that_hides_the_fault_is_not_used(write, entry_of, outcome):
    """Both runtimes ignore these pads, which may not stand beside auto_pad."""
    body = "pool.attribute.extend(map(helper.make_attribute, ['auto_pad', 'pads'], ['VALID', [0, 0]]))"
    entry = entry_of(path := write(OPTIMIZER, body))
    assert outcome(entry, TARGET_FILE=path).startswith("invalid-output: ")
    assert outcome(entry, TARGET_FILE=write(OPTIMIZER, "pass")) == "passed"


def test_every_permitted_answer_passes_and_another_fails(drawn):
    for entry in drawn(SINGLE_NODES, 60, "onnx-reference"):
        assert is_plain(entry)
        names = {}
        exec(as_one_text(entry, "pytest"), names)
        (test,) = [value for name, value in names.items() if name.startswith("test_")]
        for answer in entry.truth.answers:
            names["attempt"] = lambda answer=answer: [value.array for value in answer.outputs]
            test()
        names["attempt"] = lambda answer=answer: [value.array[None] for value in answer.outputs]
        with pytest.raises(AssertionError, match=r"^wrong-shape: "):
            test()


def test_a_large_example_is_short_and_every_element_is_compared(write, entry_of, outcome):
    model = """<ir_version: 7, opset_import: ["" : 13]> g (float[1,8,20,20] x) => (float[?,?,?,?] y) {
        t = Identity (x)  y = Relu (t) }"""
    inputs = {"x": np.random.default_rng(0).normal(size=(1, 8, 20, 20)).astype("float32")}
    wrong = "y = np.maximum(inputs['x'], 0); y[0, 7, 19, 19] += 1; return [y]"
    entry = entry_of(path := write(RUNTIME, wrong), model, inputs)
    assert is_plain(entry)
    assert outcome(entry, TARGET_FILE=path).startswith("wrong-value: ")
    assert outcome(entry, TARGET_FILE=write(RUNTIME, "pass")) == "passed"


@pytest.mark.parametrize("layout", case_source.Layout)
@pytest.mark.parametrize(
    "x",
    [
        np.full((3, 4), -0.0, "float32"),
        np.full((9, 1), np.nan, "float16"),
        np.arange(250, 0, -10, dtype="uint8").reshape(5, 5),
        np.array([[-0.0], [1e20], [np.inf], [-np.inf], [0.1], [3], [1e-45], [7], [8]], "float32"),
        np.array([[2**63 - 1], [-(2**63)]] * 5),
        np.arange(12).reshape(12, 1) % 5 == 0,
        np.zeros((2, 0), "int8"),
    ],
)
def test_arrays_are_written_exactly(x, layout):
    y = eval(case_source.array(x, layout))
    assert (y.shape, y.dtype, y.tobytes()) == (x.shape, x.dtype, x.tobytes())


@pytest.mark.parametrize(
    "source",
    [
        "from pickle import load\nfrom engine import run",
        "from onnx import *\nfrom engine import *",
        "from subprocess import run\ndef optimize(model): return model",
        "from onnx import load\nfrom onnxoptimizer import optimize",
        "import engine\nrun = None\ndef load(model): return lambda inputs: engine.run(model, inputs)",
    ],
)
def test_a_stray_import_is_not_taken_for_the_target(source, tmp_path, entry_of, outcome):
    (tmp_path / "engine.py").write_text(RUNTIME.format("pass"))
    (tmp_path / "mine.py").write_text(source)
    assert outcome(entry_of("mine.py", verdict="error"), TARGET_FILE=tmp_path / "mine.py") == "passed"
    sys.modules.pop("engine", None)


@pytest.mark.pinned
def test_a_fault_that_comes_and_goes_is_asked_for_again(write, entry_of, outcome):
    wrong = "return [np.array([[[-1, -2]]], 'float32')]"
    entry = entry_of(write(RUNTIME, wrong), unsteady=Unsteady(failed=20, calls=200))
    seventh = (
        f"os.environ['N'] = os.environ.get('N', '') + '.'\n        if len(os.environ['N']) == 7: {wrong}"
    )
    assert outcome(entry, TARGET_FILE=write(RUNTIME, seventh)).startswith("wrong-value: ")
    assert outcome(entry, TARGET_FILE=write(RUNTIME, "pass")) == "passed"


def test_an_error_just_beyond_the_tolerance_fails(write, entry_of, outcome):
    model = """<ir_version: 7, opset_import: ["" : 13]> g (float[1,1,3] x) => (float[?,?,?] y) {
        t = Identity (x)  y = AveragePool <kernel_shape = [3]> (t) }"""
    inputs = {"x": np.array([[[1000, -999.7, 0.1]]], "float32")}
    (right,) = Trial.of(onnx.parser.parse_model(model), inputs).truth.answers[0].outputs
    off = (right.array + 1.005 * right.tolerance).tolist()
    entry = entry_of(path := write(RUNTIME, f"return [np.array({off}, 'float32')]"), model, inputs)
    assert outcome(entry, TARGET_FILE=path).startswith("wrong-value: ")


def test_result_that_onnxruntime_refuses(write, entry_of, outcome, pad_pool):
    pad_pool.graph.node[1].attribute[0].ints[0] = 1
    entry = entry_of(path := write(OPTIMIZER, FOLD.format([0, 1])), pad_pool)
    assert outcome(entry, TARGET_FILE=path).startswith("breaks-runtime: ")
    assert outcome(entry, TARGET_FILE=write(OPTIMIZER, "pass")) == "passed"


def test_undefined_op_must_be_refused(write, entry_of, outcome):
    entry = entry_of(path := write(RUNTIME, "return [inputs['x']]"), UNDEFINED)
    assert outcome(entry, TARGET_FILE=path).startswith("accepts-invalid: ")
    assert outcome(entry, TARGET_FILE=write(RUNTIME, "pass")) == "passed"


def test_any_permitted_answer_is_a_fix(write, entry_of, outcome):
    answer = "return [np.array([[{}]], 'float32')]"
    entry = entry_of(path := write(RUNTIME, answer.format([5, 5])), CEIL)
    assert outcome(entry, TARGET_FILE=path).startswith("wrong-value: ")
    for fix in ([-1], [-1, 77]):
        assert outcome(entry, TARGET_FILE=write(RUNTIME, answer.format(fix))) == "passed"


def test_result_that_leaves_the_answer_open(write, entry_of, outcome):
    """The added ceil_mode changes nothing by the newest text, but permits a second window."""
    body = "pool.attribute.append(helper.make_attribute('ceil_mode', 1))"
    entry = entry_of(path := write(OPTIMIZER, body), CEIL.replace(", ceil_mode = 1", ""))
    assert (entry.finding.kind, entry.finding.actual) == ("makes-ambiguous", None)
    assert outcome(entry, TARGET_FILE=path).startswith("makes-ambiguous: ")


def test_converter_may_refuse_to_go_down(entry_of, outcome, pad_pool):
    pad_pool.opset_import[0].version = 11
    entry = entry_of("onnx-version-converter", verdict="error", passes=["one-down"], model=pad_pool)
    with pytest.raises((RuntimeError, onnx.version_converter.ConvertError)):
        onnx.version_converter.convert_version(entry.model, 10)
    assert outcome(entry, "one-down") == "passed"


def test_an_invalid_conversion_that_the_checker_accepts_has_a_plain_test(entry_of, outcome, monkeypatch):
    model = """<ir_version: 9, opset_import: ["" : 19]>
    g (float[1,1,2] x) => (float[?,?,?] y) <int64[6] pads = {0,0,0,0,0,1}> {
        y = Pad <mode = "wrap"> (x, pads)
    }"""
    invalid, valid = (model.replace("19", "18").replace("wrap", mode) for mode in ("wrap", "edge"))
    facts = {"verdict": "invalid-output", "passes": ["to-newest"], "graph_after": invalid}
    entry = entry_of("onnx-version-converter", model, **facts)
    source = as_one_text(entry, "pytest")
    assert len(source.splitlines()) <= MOST_LINES and '"conversion", ["one-down"]' in source
    for result, expected in ((invalid, "invalid-output: "), (valid, "passed")):
        converted = onnx.parser.parse_model(result)
        monkeypatch.setattr(onnx.version_converter, "convert_version", lambda *_, to=converted: to)
        assert outcome(entry, "one-down").startswith(expected)


def test_command_is_named_by_the_user(tmp_path, entry_of, outcome):
    entry = entry_of("cmd:false", verdict="error")
    with pytest.raises(FileNotFoundError, match="TARGET_COMMAND"):
        outcome(entry, TARGET_COMMAND="")
    assert outcome(entry, TARGET_COMMAND="false") == "raises RuntimeError: exit status 1"
    crashed = entry_of("cmd:false", verdict="crash")
    assert outcome(crashed, TARGET_COMMAND="sh -c 'kill -9 $$'").startswith("crash: ")
    copy = "import shutil, sys; shutil.copy(sys.argv[1], sys.argv[2] + '/test_data_set_0')"
    fixed = [sys.executable, "-c", copy, str(entry.folder / "test_data_set_0/output_0.pb")]
    assert outcome(entry, TARGET_COMMAND=shlex.join(fixed)) == "passed"


def test_missing_file_is_an_error_even_where_a_refusal_would_pass(tmp_path, entry_of, run_pytest):
    (path,) = export(entry_of("mine.py", UNDEFINED, verdict="accepts-invalid"), "pytest", tmp_path / "out")
    done = run_pytest(path)
    assert done.returncode == 2 and "set TARGET_FILE" in done.stdout
    (path.parent / "mine.py").write_text(RUNTIME.format("pass"))
    assert run_pytest(path).returncode == 0


@pytest.mark.parametrize("target", [*registry.DEFAULT, "onnx-shape-inference"])
def test_passes_where_the_target_is_right(target, entry_of, outcome):
    positive = {"x": np.array([[[1, 2]]], "float32")}
    assert outcome(entry_of(target, inputs=positive, verdict="wrong-value")) == "passed"


@pytest.mark.parametrize("target", [*registry.NAMES, "mine.py", "cmd:run it"])
def test_every_target_and_kind_gives_whole_python(target, tmp_path, entry_of):
    for kind in Kind:
        model = {"model": UNDEFINED} if kind == "accepts-invalid" else {}
        export(entry_of(target, verdict=kind, **model), "pytest", tmp_path / "out")
    for path in (tmp_path / "out").iterdir():
        imports = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Import)]
        assert not any("padfuzz" in ast.unparse(node) for node in imports)
    undefined = subprocess.run(
        [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F401,F821", "out"], cwd=tmp_path
    )
    assert undefined.returncode == 0


@pytest.mark.parametrize(("dims", "wrong"), [("1,1,3", True), ("1,2", True), ("1,?,2", False)])
def test_inferred_shape_may_be_unknown_but_not_wrong(dims, wrong, entry_of, pad_pool, tmp_path):
    (path,) = export(entry_of("onnx-shape-inference", verdict="wrong-shape"), "pytest", tmp_path)
    names = {"__name__": "exported"}
    exec(path.read_text(), names)
    inferred = onnx.parser.parse_model(onnx.printer.to_text(pad_pool).replace("?,?,?", dims))
    names["attempt"] = lambda: inferred
    if wrong:
        with pytest.raises(AssertionError, match=r"^wrong-shape: "):
            names[path.stem]()
    else:
        names[path.stem]()
