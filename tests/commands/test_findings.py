"""What a maintainer reads: severities, sources, shared faults, and causes that hold for their cases."""

from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import padfuzz
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.triage.location import as_plan
from padfuzz.triage.pipeline import explain
from padfuzz.triage.probe import Prober
from padfuzz.triage.recognize import recognize
from padfuzz.triage.reduce import Keep

RUN = "run --target target.py --jobs 1 --json --seed 1"
TWO_ERRORS = """
    if ops == ["AveragePool"] and inputs["x"].ndim == 5:
        raise ValueError("the window does not fit this input")
    if ops == ["MaxPool"] and inputs["x"].dtype == "float64":
        raise ValueError("the window does not fit this input")
"""


def saved(path, graph, x):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {graph}'), path / "m.onnx")
    np.save(path / "x.npy", x)
    return "m.onnx --input x=x.npy"


@pytest.mark.campaign
def test_errors_from_two_lines_are_two_findings_and_the_worst_leads(command, with_body):
    lines = with_body(TWO_ERRORS).read_text().splitlines()
    raising = [f"target.py:{i} in run" for i, line in enumerate(lines, 1) if "raise" in line]
    findings = command(f"{RUN} --cases 400 --pattern pool").findings
    assert [(f["severity"], f["source"]) for f in findings] == list(
        zip(("medium", "low"), raising, strict=True)
    )
    shown = command(f"show {findings[0]['id']}").out
    assert f"Raised in    {raising[0]}" in shown and f"numpy {np.__version__}" in shown


@pytest.mark.campaign
@pytest.mark.parametrize(("severity", "failures"), [("high", 0), ("MEDIUM", 1), ("low", 2)])
def test_fail_on_sets_what_fails_a_night(command, with_body, tmp_path, severity, failures):
    with_body(TWO_ERRORS)
    result = command(f"{RUN} --cases 400 --pattern pool --fail-on {severity}")
    assert (result.status, len(result.findings)) == (int(failures > 0), 2)
    suites = ElementTree.parse(tmp_path / "reports/junit.xml").getroot()
    assert suites.get("failures") == str(failures) and "skipped" not in suites.attrib
    assert [case.get("name") for case in suites.iter("testcase")][1:] == [f["id"] for f in result.findings]


@pytest.mark.campaign
def test_fail_on_is_a_setting_too(command, with_body, tmp_path):
    with_body(TWO_ERRORS)
    (tmp_path / "padfuzz.toml").write_text('fail-on = "critical"')
    result = command(f"{RUN} --cases 400 --pattern pool")
    assert (result.status, result.json["fail_on"], len(result.findings)) == (0, "critical", 2)


@pytest.mark.campaign
def test_a_wrong_value_points_at_the_line_where_its_cases_part(command, with_body):
    target = with_body("""
        y = right(model, inputs)
        if ops == ["Pad"] and inputs["x"].ndim == 2 and inputs["x"].dtype == "float32":
            y[0] = y[0] + 100
        return y
    """)
    (finding,) = command(f"{RUN} --cases 100 --pattern pad").findings
    (line,) = [i for i, text in enumerate(target.read_text().splitlines(), 1) if "+ 100" in text]
    assert finding["source"] == f"target.py:{line} in run"


@pytest.mark.campaign
@pytest.mark.pinned
def test_show_names_the_rule_s_own_class(command):
    result = command(
        "run --target onnxscript --op ConvInteger --pattern pad-conv --cases 150 --seed 1 --json"
    )
    (finding,) = [f for f in result.findings if "can change the result of Pad→ConvInteger" in f["title"]]
    shown = " ".join(command(f"show {finding['id']}").out.split())
    assert "_fuse_pad_into_conv.py:" in shown and "in FuseConvIntegerPad." in shown
    assert "rests on ONNX's node test" in shown


@pytest.mark.installs
def test_a_finding_points_into_its_pass_and_not_at_code_that_reads_the_result(command, tmp_path):
    graph = """g (float[1,1,1,1] x) => (float[?,?,?,?] y)
        <int64[4] pads = {0,0,0,0}, int64[2] axes = {3,2}, float[1,1,1,1] w = {1}> {
        t = Pad(x, pads, "", axes)
        y = Conv(t, w)
    }"""
    files = saved(tmp_path, graph, np.ones((1, 1, 1, 1), "float32"))
    (finding,) = command(f"repro {files} --target onnxslim==0.1.99 --json").findings
    assert finding["source"].startswith("onnxslim/core/pattern/fusion/padconv.py:")


@pytest.mark.campaign
@pytest.mark.pinned
@pytest.mark.parametrize(
    ("known", "other"),
    [
        (
            ("<kernel_shape=[2], pads=[0,1]>", (1, 1, 2)),
            ("<kernel_shape=[2,2], pads=[0,1,0,0]>", (1, 1, 2, 2)),
        ),
        (
            ('<kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER">', (1, 1, 5)),
            ('<kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER">', (1, 1, 4)),
        ),
    ],
)
def test_a_case_is_not_put_down_to_a_cause_that_is_untrue_of_it(command, tmp_path, known, other):
    found = []
    for attributes, shape in (known, other):
        sizes, unknown = ",".join(map(str, shape)), ",".join("?" * len(shape))
        graph = f"g (float[{sizes}] x) => (float[{unknown}] y) {{ y = MaxPool {attributes} (x) }}"
        x = np.arange(1, np.prod(shape) + 1, dtype="float32").reshape(shape)
        found += command(f"repro {saved(tmp_path, graph, x)} --target onnx-reference --json").findings
    assert [f["status"] for f in found] == ["new", "new"] and found[0]["title"] != found[1]["title"]


@pytest.mark.campaign
@pytest.mark.pinned
def test_a_fault_that_two_targets_share_is_shown_once(command, tmp_path):
    run = "run --op MaxPool --pattern pool --opset 19 --cases 300 --seed 1 --json --target onnxruntime-opt"
    (alone,) = [f for f in command(run).findings if f["misreading"] == "same-ignores-dilations"]
    assert alone["shared_with"].startswith("onnxruntime ")
    for status in ("new", "known"):
        result = command(f"{run} --target onnxruntime")
        (both,) = [f for f in result.findings if f["misreading"] == "same-ignores-dilations"]
        assert (both["target"], both["status"]) == ("onnxruntime", status)
        assert [f["id"] for f in both["shared_by"]] == [alone["id"]]
    assert len(list(tmp_path.glob("corpus/*same-ignores-dilations*"))) == 1
    assert f"onnxruntime-opt ({alone['id']})" in command(f"show {both['id']}").out
    assert command(f"show {alone['id']} --json").json["target"] == "onnxruntime-opt"
    merged = command("merge . --corpus merged --reports merged-reports --json")
    assert [f["id"] for f in merged.findings] == [f["id"] for f in result.findings]
    assert len(list(tmp_path.glob("merged/*same-ignores-dilations*/shared/*"))) == 1


@pytest.mark.campaign
@pytest.mark.pinned
def test_an_optimizer_s_example_can_be_run_before_and_after(command, started):
    result = command("run --target onnxoptimizer --pattern pad-pool --cases 1500 --seed 1 --json")
    silent = [f for f in result.findings if f["kind"].startswith("wrong")]
    assert len(silent) >= 4 and len({f["title"] for f in result.findings}) == len(result.findings)
    loader = started("onnxoptimizer")
    for finding in silent:
        after = onnx.parser.parse_model(command(f"show {finding['id']} --json").json["graph_after"])
        assert not loader.refusal(after.SerializeToString()), finding["title"]


@pytest.mark.pinned
def test_an_optimization_that_takes_another_side_where_the_spec_is_ambiguous(started):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
        g (uint8[1,1,3] x) => (uint8[?,?,?] y) <float s = {1}, uint8 z = {0}> {
            t = DequantizeLinear (x, s, z)
            u = AveragePool <kernel_shape = [2], strides = [2], ceil_mode = 1, count_include_pad = 1> (t)
            y = QuantizeLinear (u, s, z)
        }""")
    inputs = {"x": np.uint8([[[4, 4, 6]]])}
    verdict = started("onnxruntime-opt").judge(Trial.of(model, inputs))
    assert (verdict.kind, verdict.actual) == ("changes-reading", None)
    with pytest.raises(AssertionError, match=r"changes-reading.*overhang-divisor"):
        padfuzz.check(model, inputs, "onnxruntime-opt")


def test_export_prints_without_a_folder(command):
    printed = command("export 3db83854 --format pytest")
    (path,) = command("export 3db83854 --format pytest --out tests --json").json["files"]
    assert printed.status == 0 and "def test_" in printed.out and path.endswith(".py")
    refused = command("export 3db83854 --format backend-test")
    assert refused.status == 2 and "give --out" in refused.err


@pytest.mark.pinned
def test_an_error_about_a_node_that_computes_pads_is_that_node_s(started):
    pad = Step("Pad", ("x",), ("y",), {"pads": (0, 1), "computed": True}, "input")
    trial = from_plan(Plan(13, {"x": Tensor((1,), "float32")}, (pad,), ("y",), declared=True))
    prober = Prober(started("onnxscript"), [])
    cause = explain(prober, prober.mismatch(trial), Keep()).cause
    assert "Reshape" in cause.title and cause.kind == "invalid-output"
    prober.known.append(cause)
    assert recognize(prober, prober.mismatch(trial)) is cause


@pytest.mark.pinned
def test_a_title_does_not_blame_one_of_two_geometries_that_lead_to_a_misreading(started, trial_of):
    pool = 'MaxPool<auto_pad="SAME_LOWER", dilations=[3], kernel_shape=[2]>'
    trial = as_plan(trial_of(f"g (float[1,1,4] x) => (float[?,?,?] y) {{ y = {pool}(x) }}", [[[1, 2, 3, 4]]]))
    prober = Prober(started("onnx-reference"), [])
    assert explain(prober, prober.mismatch(trial), Keep()).cause.title.endswith("SAME_LOWER as SAME_UPPER")
