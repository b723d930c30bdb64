"""Verdicts beyond the interpreter, and what becomes of their findings."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import padfuzz
from padfuzz.store.corpus import Corpus

pytestmark = pytest.mark.lacking("Softsign", "Sin", "Cos", "Abs", "Exp")

RNG = np.random.default_rng(1)
IMAGE = RNG.normal(size=(1, 2, 6, 6)).astype("f")
W = RNG.normal(size=(2, 2, 3, 3)).astype("f")
HEAD = "g (float[1,2,6,6] x) => (float[?,?,?,?] y)"
GATED = f"{HEAD} {{ c = Conv<pads=[1,1,1,1]>(x, w) s = Softsign(c) y = Mul(c, s) }}"
BRANCHED = f"""{HEAD} <bool yes = {{1}}> {{ y = If(yes) <
    then_branch = a () => (float[1,2,6,6] t) {{ t = Softsign(x) }},
    else_branch = b () => (float[1,2,6,6] e) {{ e = Relu(x) }}> }}"""
SWAP = "if node.op_type == 'Softsign': node.op_type = 'Tanh'"
SWAP_IN_BRANCH = (
    "for a in node.attribute: a.name == 'then_branch' and setattr(a.g.node[0], 'op_type', 'Tanh')"
)
WRAPPED, SWAPPED = "m.onnx --input x.npy --target wrap.py", "m.onnx --input x.npy --target swap.py"


def junit():
    root = ElementTree.parse("reports/junit.xml").getroot()
    return int(root.get("failures")), int(root.get("errors"))


def exported_test(path):
    line = [sys.executable, "-m", "pytest", "-p", "no:padfuzz", str(path)]
    return subprocess.run(line, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("graph", "line", "target", "oracle", "node"),
    [
        (GATED, SWAP, "wrap.py", "witnesses", "S"),
        (GATED, SWAP, "swap.py", "original", "S"),
        (BRANCHED, SWAP_IN_BRANCH, "swap.py", "original", "Y"),
    ],
    ids=["runtime", "optimizer", "subgraph"],
)
@pytest.mark.campaign
def test_a_finding_is_reduced_saved_replayed_and_exported(
    audit, write, wrapping, swapping, graph, line, target, oracle, node
):
    make = wrapping if target == "wrap.py" else swapping
    make(line)
    write(graph, IMAGE, w=W)
    result = audit(f"m.onnx --input x.npy --target {target}", "repro")
    (finding,) = result.report["findings"]
    assert (result.status, result.places, finding["oracle"]) == (1, [("reproduced", [[node]])], oracle)
    entry = Corpus(Path("corpus")).get(finding["id"])
    assert entry.inputs["x"].size == 1 and not any(n.name for n in entry.model.graph.node)
    assert audit(finding["id"], "show").report["oracle"] == oracle
    assert audit(f"m.onnx --input x.npy --target {target}", "repro").status == 0

    def statuses():
        replayed = audit(f"--target {target} --jobs 1", "replay")
        return replayed.status, [line["status"] for line in replayed.report["findings"]]

    assert statuses() == (0, ["known"])
    for form in ("issue", "backend-test", "pytest"):
        (*_, path) = audit(f"{finding['id']} --format {form} --out .", "export").report["files"]
    assert "wrong-value: output 0" in exported_test(path).stdout
    make("pass")
    assert exported_test(path).returncode == 0
    assert statuses() == (0, ["fixed"])


@pytest.mark.campaign
def test_other_targets_replay_such_an_entry_too(audit, write, wrapping, swapping):
    swapping(SWAP)
    wrapping(SWAP)
    write(GATED, IMAGE, w=W)
    assert audit(SWAPPED, "repro").status == 1
    assert audit("--target onnxruntime --jobs 1", "replay").status == 0
    result = audit("--target wrap.py --jobs 1", "replay")
    assert (result.status, [line["oracle"] for line in result.report["findings"]]) == (1, ["witnesses"])


@pytest.mark.parametrize(("op", "rank"), [("Det", 2), ("Softsign", 4)], ids=["never covered", "hidden"])
def test_an_op_that_the_interpreter_lacks_is_judged_by_the_witnesses(audit, write, wrapping, op, rank):
    wrapping(after=f"if {op!r} in ops: y *= 1.1")
    write(f"g (float[1,2,6,6] x) => (float[{','.join('?' * rank)}] y) {{ y = {op}(x) }}", IMAGE)
    result = audit(WRAPPED)
    assert (result.status, [row["oracle"] for row in result.report["affected"]]) == (1, ["witnesses"])


@pytest.mark.parametrize("command", ["audit", "repro"])
def test_a_difference_with_one_witness_is_undecided(audit, write, wrapping, command):
    wrapping("if node.domain: node.op_type, node.domain = 'Relu', ''")
    write(f"{HEAD} {{ a = com.microsoft.QuickGelu(x) y = Relu(a) }}", IMAGE, imports=', "com.microsoft" : 1')
    result = audit(f"{WRAPPED} --reports reports", command)
    assert (result.status, result.places, junit()) == (3, [("undecided", [["A"]])], (0, 1))
    page = Path("reports/report.html").read_text()
    assert 'class="status-3"' in page and "1 undecided difference" in page
    with pytest.raises(padfuzz.PadfuzzError, match="only onnxruntime runs it"):
        padfuzz.check(onnx.load("m.onnx"), {"x": IMAGE}, "wrap.py")


@pytest.mark.pinned
@pytest.mark.lacking("GridSample")
def test_witnesses_that_disagree_accuse_nobody(audit, write):
    """They treat the border of a cubic GridSample differently."""
    grid = np.array([[[[1.6, -1.2], [-1.1, 0.95]]]], "f")
    write(f'{HEAD} {{ y = GridSample<mode="cubic", padding_mode="border">(x, grid) }}', IMAGE, 20, grid=grid)
    result = audit("m.onnx --input x.npy --target onnxruntime --target onnx-reference")
    assert (result.status, result.places) == (3, [("undecided", [["Y"]])] * 2)


@pytest.mark.parametrize("layout", ["channels", "last axis"])
@pytest.mark.lacking("Sigmoid")
def test_large_values_do_not_hide_small_ones(audit, write, swapping, layout):
    swapping("if node.op_type == 'Sigmoid': node.op_type = 'HardSigmoid'")
    join = f"y = Concat<axis={1 if layout == 'channels' else 3}>(b, s)"
    write(f"{HEAD} <float k = {{5000}}> {{ b = Mul(x, k) s = Sigmoid(x) {join} }}", IMAGE)
    result = audit(SWAPPED)
    assert (result.status, result.report["accounts"]["swap.py"]["whole"]["outcome"]) == (1, "differs")


def test_a_loud_channel_does_not_hide_a_quiet_one(audit, write, wrapping):
    wrapping(after="if ops == ['Conv'] and y.shape[1] == 2: y[:, 1] *= 1.01")
    weights, x = W * np.array([1e5, 1], "f").reshape(2, 1, 1, 1), RNG.normal(size=(1, 2, 32, 32)).astype("f")
    write("g (float[1,2,32,32] x) => (float[?,?,?,?] y) { y = Conv(x, w) }", x, w=weights)
    assert audit(WRAPPED).status == 1


def chain(layers, dtype="float"):
    lines = " ".join(f"c{i} = Conv<pads=[1,1,1,1]>(t{i}, w) t{i + 1} = Tanh(c{i})" for i in range(layers))
    return f"g ({dtype}[1,2,6,6] x) => ({dtype}[1,2,6,6] y) {{ t0 = Relu(x) {lines} y = Add(t{layers}, t0) }}"


def test_a_fault_that_needs_the_whole_depth_is_wrong_for_audit_and_check(audit, write, wrapping):
    wrapping("if name == 'Add' and len(ops) > 25: node.input[1] = node.input[0]")
    model = write(chain(13).replace("Tanh", "LeakyRelu"), IMAGE, w=W / 4)
    result = audit(WRAPPED)
    assert (result.status, result.report["affected"][0]["nodes"][-1], junit()) == (1, "Y", (1, 0))
    with pytest.raises(AssertionError, match="wrong-value"):
        padfuzz.check(model, {"x": IMAGE}, "wrap.py")


@pytest.mark.lacking("Tanh")
def test_the_rounding_of_a_deep_float16_model_is_no_fault(audit, write):
    write(chain(15, "float16"), IMAGE.astype("f2"), w=(W / 3).astype("f2"))
    result = audit("m.onnx --input x.npy --target onnxruntime-opt --target onnx-reference")
    largest = max(account["whole"]["difference"]["largest"] for account in result.report["accounts"].values())
    assert result.status == 0 and largest > 5e-4


def test_another_permitted_answer_is_named_and_followed(audit, write, wrapping):
    """The interpreter's first answer counts the overhang, and onnxruntime does not."""
    wrapping()
    pool = "AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1, count_include_pad=1>"
    model = write(f"{HEAD} {{ a = {pool}(x) y = Softsign(a) }}", IMAGE, 19)
    result = audit(WRAPPED)
    account = result.report["accounts"]["wrap.py"]
    assert (result.status, account["permitted"]) == (0, {"overhang-divisor": ["A"]})
    assert "overhang-divisor" in account["whole"]["detail"]
    assert padfuzz.check(model, {"x": IMAGE}, "wrap.py") == "ambiguous"
    wrapping(SWAP)
    assert audit(WRAPPED).places == [("reproduced", [["Y"]])]


@pytest.mark.parametrize("command", ["audit", "repro"])
def test_one_nan_does_not_excuse_a_whole_layer(audit, write, wrapping, command):
    wrapping(after="if 'Conv' in ops: y *= 0")
    x = IMAGE.copy()
    x[0, 0, 0, 0] = np.nan
    write(f"{HEAD} {{ y = Conv(x, w) }}", x, w=W)
    assert audit(WRAPPED, command).status == 1


def test_a_rewrite_may_not_change_an_answer_that_the_spec_leaves_open(audit, write, swapping):
    swapping(
        "if node.op_type == 'Resize': node.attribute[0].s = b'linear'; node.attribute[1].s = b'half_pixel'"
    )
    resize = 'Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , , sizes)'
    write(f"{HEAD} <int64[4] sizes = {{1,2,1,1}}> {{ y = {resize} }}", IMAGE)
    result = audit(SWAPPED)
    assert (result.status, result.report["affected"][0]["oracle"]) == (1, "original")


@pytest.mark.parametrize(
    ("nodes", "status"),
    [
        ("r = RandomNormalLike(x) y = Add(x, r)", 1),
        ("r = RandomNormalLike(x) s = Shape(r) y = Reshape(x, s)", 0),
    ],
)
def test_a_rewrite_may_drop_a_random_op_only_if_its_values_are_not_used(
    audit, write, swapping, nodes, status
):
    swapping("if node.op_type == 'RandomNormalLike': node.op_type = 'Identity'")
    write(f"{HEAD} {{ {nodes} }}", IMAGE)
    assert audit(SWAPPED).status == status


def test_an_open_output_that_nothing_reads_excuses_no_difference(audit, write, swapping):
    swapping("if node.op_type == 'Softsign' and len(model.graph.node) == 3: node.op_type = 'Tanh'")
    write(f"{HEAD} {{ a, mask = Dropout(x) b = Softsign(a) y = Sin(b) }}", IMAGE, opset=9)
    assert audit(SWAPPED).status == 1


@pytest.mark.parametrize(("source", "status"), [("x", 1), ("z", 3)])
def test_an_infinity_excuses_no_finite_difference(audit, write, swapping, source, status):
    swapping("if node.op_type == 'Softsign' and len(model.graph.node) > 4: node.op_type = 'Neg'")
    nodes = f"m = Add(x, k) z = Conv<pads = [1, 1]>(m, w) a = Sin({source}) b = Cos(a) y = Softsign(b)"
    weights = {"k": np.float32([np.inf, 0, 0, 0]), "w": np.float32([[[1, 0, 1]]])}
    graph = f"g (float[1,1,4] x) => (float[1,1,4] z, float[1,1,4] y) {{ {nodes} }}"
    write(graph, np.float32([[[1, 2, 3, 4]]]), **weights)
    assert audit(SWAPPED).status == status


def test_a_tie_that_rounding_breaks_accuses_nobody(audit, write, wrapping):
    wrapping(after="if ops == ['Abs', 'Exp', 'Softmax']: y[:] = 0; y[0, 77] = 1")
    graph = "g (float[1,500] x) => (float[1,500] y) { a = Abs(x) b = Exp(a) y = Softmax(b) }"
    write(graph, np.full((1, 500), 25, np.float32))
    assert audit(WRAPPED).status == 0


@pytest.mark.pinned
def test_a_conversion_that_keeps_an_answer_that_the_spec_leaves_open_is_right(audit, write):
    write(
        f'{HEAD} <float[4] scales = {{1,1,2,2}}> {{ y = Resize<mode="linear">(x, scales) }}', IMAGE, opset=10
    )
    assert audit("m.onnx --input x=x.npy --target onnx-version-converter", "repro").status == 0


@pytest.mark.parametrize("op", ["Relu", "Softsign"])
def test_a_result_must_take_the_same_inputs(audit, write, swapping, op):
    swapping("model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1")
    write(f"g (float[n,2,6,6] x) => (float[?,?,?,?] y) {{ y = {op}(x) }}", IMAGE)
    result = audit(SWAPPED)
    assert (result.status, [row["kind"] for row in result.report["affected"]]) == (1, ["invalid-output"])


@pytest.mark.campaign
def test_a_result_with_an_op_that_the_interpreter_lacks_is_judged_in_a_run(audit, swapping):
    swapping("if node.op_type == 'Relu': node.op_type = 'Abs'")
    result = audit("--target swap.py --op Relu --cases 30 --seed 1 --jobs 1", "run")
    assert result.status == 1 and {line["oracle"] for line in result.report["findings"]} == {"original"}


def test_a_model_that_is_declined_fails_with_its_nodes_and_is_repaired(audit, write, wrapping):
    wrapping("if name == 'Pad': raise RuntimeError('Pad is not supported')")
    pads = "<int64[8] p = {0,0,1,1,0,0,1,1}>"
    write(f'{HEAD} {pads} {{ t = Pad<mode="edge">(x, p) c = Conv(t, w) y = Pad(c, p) }}', IMAGE, w=W)
    result = audit(f"{WRAPPED} --repair fixed.onnx")
    assert (result.status, result.places, junit()) == (1, [("reproduced", [["T"], ["Y"]])], (1, 0))
    assert "The model does not run on wrap.py" in Path("reports/report.html").read_text()
    assert audit("fixed.onnx --input x.npy --target wrap.py").status == 0


def test_a_hang_on_a_large_layer_fails_with_its_nodes(audit, write, wrapping):
    wrapping("if name == 'Conv' and inputs['x'].size > 1000: time.sleep(600)")
    x = RNG.normal(size=(1, 2, 60, 60)).astype("f")
    write("g (float[1,2,60,60] x) => (float[?,?,?,?] y) { c = Conv(x, w) y = Softsign(c) }", x, w=W)
    result = audit(f"{WRAPPED} --timeout 0.5s")
    assert (result.status, result.places) == (1, [("reproduced", [["C"]])])
    assert "no answer within" in result.report["affected"][0]["message"]


def test_output_that_varies_is_a_fault_even_where_the_spec_permits_any(audit, write, wrapping):
    wrapping(after="if 'Resize' in ops: y += np.random.default_rng().normal()")
    resize = 'Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , , sizes)'
    write(f"{HEAD} <int64[4] sizes = {{1,2,1,1}}> {{ a = {resize} y = Softsign(a) }}", IMAGE)
    result = audit(WRAPPED)
    assert result.status == 1 and "varies from run to run" in json.dumps(result.report["affected"])


def test_a_fault_that_needs_a_batch_is_found_in_a_dynamic_model(audit, write, wrapping):
    wrapping(after="if 'Softsign' in ops: y[1:] = y[:1]")
    write("g (float[n,2,6,6] x) => (float[n,2,6,6] y) { y = Softsign(x) }")
    result = audit("m.onnx --target wrap.py")
    assert (result.status, result.report["accounts"]["wrap.py"]["whole"]["inputs"]) == (
        1,
        {"x": [2, 2, 6, 6]},
    )


@pytest.mark.pinned
@pytest.mark.parametrize("sizes", ["-1,-1", "H,W"])
def test_a_repair_fixes_no_size_that_may_change(audit, write, sizes):
    pool = 'MaxPool<kernel_shape=[3,3], dilations=[2,2], strides=[2,2], auto_pad="SAME_UPPER">'
    write(
        f"g (float[1,2,{sizes}] x) => (float[1,2,a,b] y) <float[1,2,6,6] t> {{ t = Tanh(x) y = {pool}(t) }}",
        IMAGE,
    )
    result = audit("m.onnx --input x.npy --target onnxruntime --repair fixed.onnx")
    assert (result.status, result.report["repair"]["path"]) == (1, None)


def test_the_target_also_gets_the_model_with_its_functions(audit, wrapping):
    wrapping("if model.functions: model.functions[0].node[0].op_type = 'Abs'")
    text = f"""<ir_version: 8, opset_import: ["" : 17, "mine" : 1]> {HEAD} {{ y = mine.Gate(x) }}
        <domain: "mine", opset_import: ["" : 17]> Gate (p) => (q) {{ q = Relu(p) }}"""
    Path("m.onnxtxt").write_text(text)
    result = audit("m.onnxtxt --target wrap.py", "repro")
    assert result.status == 1 and "a local function" in result.report["findings"][0]["title"]


def test_the_report_says_how_a_target_was_run_otherwise(audit, write):
    write(f"{HEAD} {{ y = Relu(x) }}", IMAGE)
    (remark,) = audit("m.onnx --target onnxruntime").report["accounts"]["onnxruntime"]["unlike_default"]
    assert "optimizations off" in remark and remark in Path("reports/report.html").read_text()


def test_a_window_larger_than_its_input_gets_no_made_up_output(audit, write):
    head = "g (float[1,2,1,1] x) => (float[?,?,?,?] y)"
    write(f"{head} {{ c = Conv(x, w) y = Softsign(c) }}", IMAGE[..., :1, :1], w=W)
    result = audit("m.onnx --input x.npy --target onnxruntime")
    assert "padfuzz itself failed" not in result.err
    assert any("does not run C" in notice for notice in result.report["notices"])
