"""The bug report: its script fails until the fault is fixed, and its text is fit for another project."""

import ast
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from check_exports import Failure, failure_of, is_for_the_reason
from markdown_it import MarkdownIt

from padfuzz.cli import main
from padfuzz.export import FORMATS, case_source, text
from padfuzz.export.issue import assertions
from padfuzz.interpreter import Value
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.store.corpus import Corpus
from padfuzz.targets import registry
from padfuzz.triage.evidence import Unsteady
from padfuzz.triage.trigger import Constraint, StepTrigger, Trigger

POOL = """<ir_version: 7, opset_import: ["" : 13]>
g (float[1,1,2] x) => (float[?,?,?] y) { y = MaxPool <kernel_shape = [2], pads = [0, 1]> (x) }"""
ROUNDING = """<ir_version: 7, opset_import: ["" : 13]>
g (float[1,1,2] x) => (float[?,?,?] y) {
    y = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)
}"""
RUNTIME = """
from onnx.reference import ReferenceEvaluator
import numpy as np
def run(model, inputs):
    (y,) = ReferenceEvaluator(model).run(None, inputs)
    return [{}]
"""
OPTIMIZER = """
import onnx
def optimize(model):
    return {}
"""


def issue_of(entry):
    (report,) = FORMATS["issue"](entry).values()
    return report.decode()


def scripts_of(report):
    return [token.content for token in MarkdownIt().parse(report) if token.info == "python"]


def mismatch(kind, *actual, after=None):
    outputs = [np.array(y, "float32") for y in actual] or None
    result = after and onnx.parser.parse_model(after).SerializeToString()
    return Verdict(Status.MISMATCHED, Kind(kind), "seen", actual=outputs, after=result)


@pytest.fixture
def failure(tmp_path, monkeypatch):
    """Runs a report's script, on a target file with this source if one is given. Returns what it raises."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("TARGET_FILE", str(tmp_path / "mine.py"))

    def run(script, source=""):
        (tmp_path / "mine.py").write_text(source)
        try:
            exec(script, {"__file__": str(tmp_path / "script.py")})
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    return run


@pytest.mark.parametrize(
    ("verdict", "faulty"),
    [
        (mismatch("wrong-value", [[[-1, -2]]]), "y - [0, 2]"),
        (mismatch("wrong-shape", [[[-1]]]), "y[..., :1]"),
    ],
)
def test_a_runtime_s_script_fails_until_the_fault_is_fixed(verdict, faulty, entry_of, failure):
    (script,) = scripts_of(issue_of(entry_of("mine.py", verdict=verdict)))
    assert failure(script, RUNTIME.format(faulty)).startswith(f"AssertionError: {verdict.kind}: ")
    assert failure(script, RUNTIME.format("y")) is None


def test_the_script_accepts_each_answer_that_the_spec_permits(entry_of, failure):
    report = issue_of(entry_of("mine.py", ROUNDING, verdict=mismatch("wrong-value", [[[5]]])))
    (script,) = scripts_of(report)
    outcomes = {
        y: failure(script, f"import numpy as np\ndef run(model, inputs): return [np.float32([[{y}]])]")
        for y in ("[-1]", "[-1, 9]", "[5]")
    }
    assert [y for y, raised in outcomes.items() if raised] == ["[5]"]
    assert "accepts every output that the spec permits" in report


def test_the_script_accepts_both_sides_of_a_rounding_tie(entry_of, failure):
    model = """<ir_version: 7, opset_import: ["" : 13]>
    g (float[1,1,2] x) => (uint8[?,?,?] y) <float[1,1,1] w = {0.1}, float scale = {0.1}> {
        t = Conv (x, w)
        y = QuantizeLinear (t, scale)
    }"""
    wrong = Verdict(Status.MISMATCHED, Kind.WRONG_VALUE, "seen", actual=[np.uint8([[[9, 1]]])])
    entry = entry_of("mine.py", model, {"x": np.float32([[[3.5, 1]]])}, verdict=wrong)
    (script,) = scripts_of(issue_of(entry))
    source = "import numpy as np\ndef run(model, inputs): return [np.uint8([[[{}, 1]]])]"
    assert [first for first in (2, 3, 4, 9) if not failure(script, source.format(first))] == [3, 4]


@pytest.mark.parametrize(
    ("kind", "result", "raised", "shown"),
    [
        ("wrong-value", POOL, "AssertionError: wrong-value: ", "= [[[-1.0, -2.0]]]"),
        ("invalid-output", POOL.replace("pads", "pad"), "ValidationError", "`onnx.checker` rejects it"),
        ("breaks-runtime", POOL.replace("0, 1", "0, 2"), "smaller than kernel", "onnxruntime fails on it"),
    ],
)
def test_an_optimizer_s_script_shows_the_fault_with_public_tools(
    kind, result, raised, shown, entry_of, failure
):
    report = issue_of(entry_of("mine.py", verdict=mismatch(kind, after=result)))
    (script,) = scripts_of(report)
    assert raised in failure(script, OPTIMIZER.format(f"onnx.parser.parse_model({result!r})"))
    assert failure(script, OPTIMIZER.format("model")) is None
    assert shown in report.partition("## Actual")[2]


def test_a_converter_s_script_names_the_opset_and_may_be_refused(entry_of, failure, monkeypatch):
    model = """<ir_version: 9, opset_import: ["" : 19]>
    g (float[1,1,2] x) => (float[?,?,?] y) <int64[6] pads = {0,0,0,0,0,1}> {
        y = Pad <mode = "wrap"> (x, pads)
    }"""
    result = model.replace("19", "18")
    verdict = mismatch("invalid-output", after=result)
    report = issue_of(entry_of("onnx-version-converter", model, verdict=verdict, passes=["one-down"]))
    (script,) = scripts_of(report)
    assert "one-down" not in report and "convert_version(model, 18)" in script and "#pad-18" in report

    def refuse(*_):
        raise RuntimeError("no adapter")

    monkeypatch.setattr(onnx.version_converter, "convert_version", lambda *_: onnx.parser.parse_model(result))
    assert failure(script).startswith("AssertionError: invalid-output: ")
    monkeypatch.setattr(onnx.version_converter, "convert_version", refuse)
    with pytest.raises(SystemExit) as ended:
        failure(script)
    assert not ended.value.code


def test_a_conversion_may_keep_the_node_if_it_repairs_the_graph_around_it(entry_of, failure, monkeypatch):
    model = ROUNDING.replace("13", "22").replace("ir_version: 7", "ir_version: 10")
    faulty = model.replace("22", "21")
    fixed = faulty.replace("    y =", "    t =").replace(
        "(x)\n",
        "(x)\n zero = Constant <value_ints = [0]> () one = Constant <value_ints = [1]> ()"
        " two = Constant <value_ints = [2]> () y = Slice (t, zero, one, two)",
    )
    verdict = mismatch("makes-ambiguous", after=faulty)
    report = issue_of(entry_of("onnx-version-converter", model, verdict=verdict, passes=["one-down"]))
    assert "x: float32[1, 1, 2] = [[[-1.0, -2.0]]]" in report
    for result, fails in [(faulty, True), (fixed, False)]:
        converted = onnx.parser.parse_model(result)
        monkeypatch.setattr(onnx.version_converter, "convert_version", lambda *_, it=converted: it)
        assert bool(failure(scripts_of(report)[0])) == fails


def test_a_result_that_no_tool_faults_may_keep_any_one_of_its_nodes(entry_of, failure):
    faulty = POOL.replace("y = MaxPool", "t = Identity (x) y = MaxPool").replace("> (x)", "> (t)")
    fixed = faulty.replace("t = Identity (x)", "s = Identity (x) t = Identity (s)")
    (script,) = scripts_of(
        issue_of(entry_of("mine.py", POOL, verdict=mismatch("makes-ambiguous", after=faulty)))
    )
    for result, fails in [(faulty, True), (fixed, False), (POOL, False)]:
        assert bool(failure(script, OPTIMIZER.format(f"onnx.parser.parse_model({result!r})"))) == fails


def test_a_runtime_that_is_wrong_about_the_original_accepts_its_old_and_the_right_output(failure):
    checks = assertions.against_answers([[Value(np.float32([2]))]], [np.float32([1])], Kind.WRONG_VALUE)
    script = "import numpy as np\noriginal, outputs = [np.float32([0])], [np.float32([Y])]\n"
    script += assertions.unless_unchanged(checks)
    assert [y for y in "012" if failure(script.replace("Y", y))] == ["1"]


@pytest.mark.parametrize(("kind", "actual"), [(Kind.CRASH, []), (Kind.WRONG_VALUE, [np.float32([1e20, 2])])])
def test_one_huge_tolerance_is_not_applied_to_a_whole_output(kind, actual):
    value = Value(np.float32([19, 4]), np.array([1e-6, 1e16]))
    assert not re.search(r"atol=\d", assertions.against_answers([[value]], actual, kind))


@pytest.mark.parametrize("period", [31, 2039])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_large_shuffled_array_is_written_as_its_formula(period, sign):
    x = sign * (np.random.RandomState(201).permutation(200) % period + 1).astype("float32").reshape(2, 100)
    source = case_source.array(x)
    assert len(source) < 110 and eval(source).tobytes() == x.tobytes()
    x[0, 0] += 0.5
    assert eval(case_source.array(x)).tobytes() == x.tobytes()


def test_the_script_for_shape_inference_accepts_an_unknown_size(entry_of, failure, monkeypatch):
    (script,) = scripts_of(issue_of(entry_of("onnx-shape-inference", POOL, verdict="wrong-shape")))
    assert failure(script) is None
    for shape, is_wrong in [("1,?,2", False), ("1,1,3", True), ("1,2", True)]:
        inferred = onnx.parser.parse_model(POOL.replace("?,?,?", shape))
        monkeypatch.setattr(
            onnx.shape_inference, "infer_shapes", lambda *_, inferred=inferred, **__: inferred
        )
        assert bool(failure(script)) == is_wrong


def test_a_fault_that_comes_and_goes_is_said_to_and_is_run_again(entry_of, failure):
    unsteady = Unsteady(failed=3, calls=10)
    report = issue_of(entry_of("mine.py", verdict=mismatch("wrong-value", [[[0, 1]]]), unsteady=unsteady))
    assert "varies between runs: it failed in 3 of 10" in report
    always = issue_of(entry_of("mine.py", verdict="crash", unsteady=Unsteady(failed=9, calls=9)))
    assert "in all 9 runs" in always and "varies" not in always
    fifth_call = "calls = iter(range(99))" + RUNTIME.format("y + (next(calls) == 4)")
    assert failure(scripts_of(report)[0], fifth_call).startswith("AssertionError: wrong-value")


def test_every_target_s_script_has_the_imports_that_it_uses_and_no_others(entry_of, tmp_path):
    scripts = {}
    for number, target in enumerate([*registry.NAMES, "onnxruntime+cuda", "mine.py", "cmd:run it"]):
        (scripts[target],) = scripts_of(issue_of(entry_of(target, verdict="error", fails_on=["9.0"])))
        (tmp_path / f"script{number}.py").write_text(scripts[target])
        ast.parse(scripts[target])
    line = "-m ruff check --isolated --select F401,F821 --output-format concise ."
    done = subprocess.run([sys.executable, *line.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    quiet = {target for target, script in scripts.items() if "ORT_DISABLE_TELEMETRY" in script}
    assert quiet >= {"onnxruntime", "onnxruntime-opt", "onnxsim", "mine.py"} and "onnx-reference" not in quiet


def test_the_script_selects_the_kernels_of_an_older_processor(entry_of):
    reports = {
        device: issue_of(entry_of("openvino", verdict="wrong-value", device=device))
        for device in ("CPU (AVX2)", "CPU (AVX-512 with VNNI)")
    }
    (script,) = scripts_of(reports["CPU (AVX2)"])
    assert 0 < script.find('os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"') < script.find("import openvino")
    (test,) = FORMATS["pytest"](entry_of("openvino", verdict="wrong-value", device="CPU (AVX2)")).values()
    assert b"ONEDNN_MAX_CPU_ISA" in test
    assert "ONEDNN" not in reports["CPU (AVX-512 with VNNI)"]
    assert all(f"Device: {device}" in report for device, report in reports.items())


def test_the_rule_is_that_of_the_symptom_at_the_op_s_version(entry_of):
    def expected(model, verdict, *steps):
        entry = entry_of("tvm", *model, verdict=verdict, trigger=Trigger(steps=list(steps)), rule="stale")
        return issue_of(entry).partition("## Expected")[2].partition("## Actual")[0]

    pool = StepTrigger(ops=["AveragePool", "MaxPool"])
    of_values, of_shape = (expected([POOL], kind, pool) for kind in ("wrong-value", "wrong-shape"))
    link = "[MaxPool-12](https://onnx.ai/onnx/operators/onnx__MaxPool.html#maxpool-12)"
    assert f"See {link}." in of_values
    assert "MaxPool gives the largest" in of_values and "stale" not in of_values
    assert "Each spatial axis of the output has" in of_shape and link in of_shape

    # Nothing says which of two ops goes wrong, so neither's rule is cited.
    of_a_chain = expected(
        [], "wrong-value", StepTrigger(ops=["Pad"]), StepTrigger(ops=["MaxPool"], after=[0])
    )
    assert "See [" not in of_a_chain and link in of_a_chain and "[[[-1.0, -2.0, 0.0]]]" in of_a_chain

    fed = {"constants": Constraint(["input"], harmless=["initializer"], needed=True)}
    typed = {"dtype": Constraint(["float16"], harmless=["float32"], needed=True)}
    for features in (fed, typed):
        assert "See [" not in expected([POOL], "wrong-value", StepTrigger(ops=["MaxPool"], features=features))


def test_the_report_has_only_names_that_the_project_knows(entry_of):
    facts = {
        "fails_on": ["1.24.0+1600a98a", "1.24.0", "1.25.0+g12.0badf00d"],
        "passes_on": ["1.24.0+aaaabbbb"],
        "right_on": ["onnxruntime 1.30.0+12345678", "onnxoptimizer 0.4.2"],
        "title": "a*b in __init__ & #12 by @you",
    }
    report = issue_of(entry_of("onnx-reference", verdict="wrong-value", **facts))
    assert not re.search(r"[0-9a-f]{8}|&#?\w+;|onnx-reference|onnxoptimizer|Works with", report)
    assert "- onnx 1.24.0\n" in report and "onnxruntime 1.30.0 (local build) with graph" in report


@pytest.mark.parametrize(
    "words",
    [
        "a * b_c < d",
        "*a* _b_ <i>c</i> [d e](f) ![g][h]",
        "`a` b` ``c \\`d` &amp; &#35;",
        "# a",
        "- a",
        "1. a",
        "> a",
    ],
)
def test_prose_is_shown_as_it_was_written(words):
    (paragraph,) = [token for token in MarkdownIt().parse(text.prose(words)) if token.type == "inline"]
    assert {child.type for child in paragraph.children} <= {"text", "code_inline"}
    assert "".join(child.content for child in paragraph.children).replace("`", "") == words.replace("`", "")


@pytest.mark.campaign
@pytest.mark.parametrize(("error", "varies"), [("1", False), ("1 + random.random()", True)])
def test_a_reduced_example_comes_with_an_ordinary_layer(error, varies, tmp_path, failure, monkeypatch):
    source = """
import random
import onnxruntime
def run(model, inputs):
    outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    return [y + {} if any(node.op_type == "LpPool" for node in model.graph.node) else y for y in outputs]
"""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "faulty.py").write_text(source.format(error))
    (tmp_path / "case.onnxtxt").write_text(POOL.replace("MaxPool", "LpPool"))
    with pytest.raises(SystemExit, match="1"):
        main(["repro", "case.onnxtxt", "--target", "faulty.py", "--corpus", "corpus"])
    (entry,) = Corpus.existing(tmp_path / "corpus").entries()
    layer = entry.with_ordinary_example()
    assert entry.inputs["x"].size == 1 and min(layer.inputs["x"].shape[2:]) >= 4
    assert layer.trial.case.nodes[0].attrs["kernel_shape"] == (3, 3)
    assert any(name.startswith("onnxruntime ") for name in layer.finding.right_on)
    report = issue_of(entry)
    assert ("varies between runs" in report) == varies
    _, script = scripts_of(report)
    assert failure(script, source.format(1)).startswith("AssertionError: wrong-value")
    assert failure(script, source.format(0)) is None


def test_the_check_of_exports_tells_the_title_s_reason_from_another(entry_of):
    def raising(type, message, line=""):
        return failure_of(
            {"status": 0, "printed": "", "failure": {"type": type, "message": message, "line": line}}
        )

    error = entry_of("tvm", verdict="error", message="ValueError: axis 2 is out of bounds").finding
    assert is_for_the_reason(raising("ValueError", "axis 3 is out of bounds"), error)
    assert not is_for_the_reason(raising("ModuleNotFoundError", "No module named 'tvm'"), error)
    assert not is_for_the_reason(raising("AssertionError", "wrong-value: [1]"), error)
    invalid = entry_of("onnxoptimizer", verdict="invalid-output").finding
    checks = "onnx.checker.check_model({}, full_check=True)"
    assert is_for_the_reason(raising("ValidationError", "bad", checks.format("result")), invalid)
    assert not is_for_the_reason(raising("ValidationError", "bad", checks.format("model")), invalid)
    assert failure_of({"status": -11, "printed": "", "failure": None}) == Failure("crash", "SIGSEGV")


def test_a_rule_names_no_attribute_that_the_op_s_version_lacks(entry_of):
    def report(opset):
        model = re.sub(r'"" ?: ?\d+', f'"" : {opset}', POOL)
        return issue_of(entry_of("tvm", model, verdict="wrong-shape", misreading="always-ceil-mode"))

    assert "ceil_mode=1" in report(10) and "ceil_mode" not in report(9)


def test_another_runtime_with_the_same_wrong_output_is_named(entry_of):
    entry = entry_of("tvm", POOL, verdict="wrong-value", wrong_alike_on=["onnxruntime 1.20.0"])
    assert "onnxruntime 1.20.0 also gives the output reported below" in issue_of(entry)


@pytest.mark.campaign
def test_a_crash_is_reported_with_what_the_process_printed(tmp_path, monkeypatch):
    source = """
import os
import onnxruntime
print("starting", flush=True)
def run(model, inputs):
    if any(node.op_type == "LpPool" for node in model.graph.node):
        os.write(2, os.path.expanduser("~/pool.c: assertion p > 2 failed").encode())
        os.abort()
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
"""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "faulty.py").write_text(source)
    (tmp_path / "case.onnxtxt").write_text(POOL.replace("MaxPool", "LpPool"))
    with pytest.raises(SystemExit, match="1"):
        main(["repro", "case.onnxtxt", "--target", "faulty.py", "--corpus", "corpus"])
    (entry,) = Corpus.existing(tmp_path / "corpus").entries()
    assert entry.finding.printed == "~/pool.c: assertion p > 2 failed"
    assert entry.finding.message == "killed by SIGABRT"
    report = issue_of(entry)
    assert entry.finding.printed in report and "A larger example" not in report


@pytest.mark.pinned
def test_a_constant_that_onnxruntime_folded_wrongly_is_said_to_be_and_is_not_expected(entry_of):
    """onnxruntime ignores dilations in SAME padding."""
    head = '<ir_version: 7, opset_import: ["" : 13]> g (float[1] x) => (float[?,?,?] y)'
    model = f"""{head} <float[1,1,3] c = {{2, 1, 3}}> {{
        t = MaxPool <kernel_shape = [2], dilations = [3], auto_pad = "SAME_UPPER"> (c)  y = Add (t, x) }}"""
    folded = f"{head} <float[1,1,1] t = {{2}}> {{ y = Add (t, x) }}"
    verdict = mismatch("wrong-shape", [[[3]]], after=folded)
    inputs, dependencies = {"x": np.ones(1, "float32")}, {"onnxruntime": "1"}
    report = issue_of(entry_of("onnxsim", model, inputs, verdict, dependencies=dependencies))
    assert "It folds constants with onnxruntime" in report
    assert "For the original model, onnxruntime" not in report
    assert "folds constants" not in issue_of(entry_of("onnxoptimizer", model, inputs, verdict))


def test_an_error_is_not_shown_with_the_type_that_only_the_adapter_gives_it(entry_of):
    verdict = Verdict(Status.MISMATCHED, Kind.ERROR, "RuntimeError: bad rank")
    report = issue_of(entry_of("iree", verdict=verdict))
    assert "```text\nbad rank\n```" in report and "outputs = outputs" not in report
    assert "RuntimeError: bad rank" in issue_of(entry_of("openvino", verdict=verdict))


def test_a_fault_that_was_seen_with_threads_may_need_several_cores(entry_of, pad_pool):
    pad_pool.doc_string = "padfuzz: threaded."
    assert "single core" in issue_of(entry_of("openvino", pad_pool, verdict="crash"))
