import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest

RNG = np.random.default_rng(0)
IMAGE = RNG.normal(size=(1, 2, 6, 6)).astype("f")
HEAD = "g (float[1,2,6,6] x) => (float[?,?,?,?] y) <int64[8] p = {0,0,1,1,0,0,1,1}>"
PADDED_POOL = "t = Pad(a, p) y = MaxPool<kernel_shape=[3,3]>(t)"
OPTIMIZED = "m.onnx --input x.npy --target onnxoptimizer"
WRAPPED = "m.onnx --input x.npy --target wrap.py"
SWAPPED = "m.onnx --input x.npy --target swap.py"


def plainly(model, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]


@pytest.mark.pinned
def test_a_known_fault_fails_the_audit_with_its_nodes_and_a_workaround_that_works(audit, write, tmp_path):
    import onnxoptimizer

    model = write(f"{HEAD} {{ a = Tanh(x) {PADDED_POOL} }}", x := -abs(IMAGE))
    result = audit(OPTIMIZED)
    (row,), (finding,), (target,) = (result.report[key] for key in ("affected", "findings", "targets"))
    assert (result.status, row["nodes"], row["evidence"]) == (1, ["T", "Y"], "reproduced")
    assert (row["finding"], finding["status"], finding["hits"], target["mismatched"]) == (
        "3db83854",
        "known",
        1,
        1,
    )
    assert (result.report["nodes"], result.report["judged_nodes"]) == (3, 3)
    right, wrong = plainly(model, x), plainly(onnxoptimizer.optimize(model), x)
    assert row["error"]["largest"] == pytest.approx(np.abs(right - wrong).max())
    assert (
        result.report["accounts"]["onnxoptimizer"]["whole"]["difference"]["wrong_cells"]
        == (right != wrong).sum()
    )
    assert ElementTree.parse(tmp_path / "reports/junit.xml").getroot().get("failures") == "1"
    spared = eval(row["workaround"], {"onnxoptimizer": onnxoptimizer, "model": model})
    assert np.array_equal(plainly(spared, x), right)
    assert audit(f"m.onnx --input x.npy --target {row['workaround_target']} --latent").status == 0
    assert not (tmp_path / "corpus").exists()


@pytest.mark.pinned
@pytest.mark.parametrize(
    ("op", "ruled_out_by", "status"), [("Relu", ["A"], 0), ("Sigmoid", ["A"], 0), ("Tanh", [], 1)]
)
def test_a_latent_fault_fails_unless_the_model_rules_its_data_out(audit, write, op, ruled_out_by, status):
    write(f"{HEAD} {{ a = {op}(x) {PADDED_POOL} }}", abs(IMAGE))
    result = audit(OPTIMIZED)
    assert (result.status, result.places) == (status, [("latent", [["T", "Y"]])])
    assert result.report["affected"][0]["ruled_out_by"] == ruled_out_by
    assert audit(f"{OPTIMIZED} --latent").status == 1


@pytest.mark.parametrize(("op", "status"), [("HardSigmoid", 0), ("Relu", 1)])
def test_an_upper_bound_rules_out_a_fault_on_large_data(audit, write, with_body, op, status):
    with_body("if ops == ['MaxPool']: return [y.clip(max=1) for y in right(model, inputs)]")
    write(f"{HEAD} {{ a = {op}(x) y = MaxPool<kernel_shape=[2,2]>(a) }}", np.full_like(IMAGE, 0.9))
    result = audit("m.onnx --input x.npy --target target.py")
    assert (result.status, result.places) == (status, [("latent", [["Y"]])])


@pytest.mark.pinned
def test_a_corpus_is_written_only_on_request_and_never_turns_the_audit_green(audit, write, tmp_path):
    write(f"{HEAD} {{ a = Tanh(x) {PADDED_POOL} }}", -abs(IMAGE))
    runs = [audit(f"{OPTIMIZED} --corpus corpus") for _ in range(2)]
    assert [(run.status, run.report["findings"][0]["status"]) for run in runs] == [(1, "new"), (1, "known")]
    (tmp_path / "padfuzz.toml").write_text('corpus = "other"')
    assert audit(OPTIMIZED).status == 1 and not (tmp_path / "other").exists()


@pytest.mark.pinned
def test_the_line_for_onnxscript_turns_its_rule_off(audit, write, monkeypatch):
    import onnxscript.optimizer

    conv = 'y = Conv<auto_pad="SAME_UPPER", dilations=[2,2]>(x, w)'
    model = write(
        f"g (float[1,2,6,6] x) => (float[1,2,6,6] y) {{ {conv} }}", IMAGE, w=np.ones((2, 2, 2, 2), "f")
    )
    (row,) = audit("m.onnx --input x.npy --target onnxscript").report["affected"]
    monkeypatch.setattr(
        onnxscript.rewriter, "_DEFAULT_REWRITE_RULES", onnxscript.rewriter._DEFAULT_REWRITE_RULES
    )
    assert b"SAME_UPPER" not in onnxscript.optimizer.optimize(model).SerializeToString()
    exec(row["workaround"], {"onnxscript": onnxscript, "model": model})
    assert b"SAME_UPPER" in onnxscript.optimizer.optimize(model).SerializeToString()


def test_each_block_is_judged_with_its_own_weights(audit, write, wrapping):
    wrapping("if name == 'Conv' and not weights(node)[0].any(): weights(node, weights(node)[..., ::-1])")
    lines = " ".join(f"c{i} = Conv<pads=[1,1,1,1]>(t{i}, w{i}) t{i + 1} = Tanh(c{i})" for i in range(3))
    weights = {f"w{i}": RNG.normal(size=(2, 2, 3, 3)).astype("f") for i in range(3)}
    weights["w2"][0] = 0
    write(f"g (float[1,2,6,6] x) => (float[1,2,6,6] t3) {{ t0 = Tanh(x) {lines} }}", IMAGE, **weights)
    assert audit(WRAPPED).places == [("reproduced", [["C2"]])]


def test_every_place_of_a_fault_is_named(audit, write, with_faults):
    with_faults("max-pads-with-zero")
    pool = "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>"
    write(f"{HEAD} {{ a = {pool}(x) b = Add(a, x) y = {pool}(b) }}", -abs(IMAGE))
    assert audit("m.onnx --input x.npy --target target.py").places == [("reproduced", [["A"], ["Y"]])]


@pytest.mark.lacking("Tanh")
def test_a_fault_between_distant_nodes_is_found_in_the_whole_model(audit, write, swapping):
    swapping('if node.op_type == "Add" and "Sqrt" in str(model): node.op_type = "Sub"')
    lines = " ".join(f"t{i + 1} = Tanh(t{i})" for i in range(20))
    write(f"{HEAD} {{ t0 = Sqrt(x) {lines} y = Add(t20, x) }}", abs(IMAGE))
    assert audit(SWAPPED).places == [("reproduced", [["T0", "Y"]])]


@pytest.mark.lacking("Tanh")
def test_a_wrong_value_counts_even_if_only_a_block_alone_gives_it(audit, write, swapping):
    swapping('if node.op_type == "Add" and "Tanh" not in str(model): node.op_type = "Sub"')
    write(f"{HEAD} {{ a = Tanh(x) y = Add(a, x) }}", IMAGE)
    result = audit(SWAPPED)
    assert (result.status, result.places) == (1, [("reproduced", [["Y"]])])


@pytest.mark.lacking("Tanh")
def test_an_error_that_only_a_block_alone_gives_is_not_held_against_the_model(audit, write, swapping):
    swapping('if node.op_type == "Add" and "Tanh" not in str(model): 1 / 0')
    write(f"{HEAD} {{ a = Tanh(x) y = Add(a, x) }}", IMAGE)
    result = audit(SWAPPED)
    assert (result.status, result.places) == (0, [])
    assert "Y fails when cut out" in result.report["notices"][-1]


@pytest.mark.parametrize("command", ["audit", "repro"])
@pytest.mark.parametrize(("failure", "kind"), [("1 / 0", "error"), ("__import__('os').abort()", "crash")])
@pytest.mark.lacking("Tanh", "Erf")
def test_a_failure_on_an_op_that_the_interpreter_lacks_is_a_finding(
    audit, write, swapping, command, failure, kind
):
    swapping(f'if node.op_type == "Erf": {failure}')
    write(f"{HEAD} {{ a = Tanh(x) b = Erf(a) y = Relu(b) }}", IMAGE)
    result = audit(SWAPPED, command)
    assert (result.status, result.places) == (1, [("reproduced", [["B"]])])
    assert [finding["kind"] for finding in result.report["findings"]] == [kind]


def test_raising_on_an_op_of_another_domain_is_no_bug_but_the_model_cannot_ship(audit, write, swapping):
    swapping("if node.domain: raise KeyError(node.op_type)")
    write(f"{HEAD} {{ a = com.microsoft.Gelu(x) y = Relu(a) }}", IMAGE, imports=', "com.microsoft" : 1')
    result = audit(SWAPPED)
    assert (result.status, result.places, result.report["findings"]) == (1, [("reproduced", [["A"]])], [])
    assert result.report["affected"][0]["kind"] == "unsupported"


def test_random_ops_and_unused_outputs_are_no_disagreement(audit, write, with_body):
    with_body(
        """
        from onnx.reference import ReferenceEvaluator
        outputs = ReferenceEvaluator(model).run(None, inputs)
        return [~y if y.dtype == bool else y for y in outputs]
        """
    )
    write(f"{HEAD} {{ r = RandomNormalLike(x) a = Add(x, r) y, mask = Dropout(a) }}", IMAGE)
    result = audit("m.onnx --input x.npy --target target.py")
    assert (result.status, result.report["accounts"]["target.py"]["whole"]["outcome"]) == (0, "agrees")
    assert [(row["op"], row["reason"]) for row in result.report["unjudged"]] == [
        ("RandomNormalLike", "it is random")
    ]


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (1.5, 1)])
def test_a_long_float16_sum_is_judged_by_its_measured_rounding(audit, write, wrapping, factor, status):
    wrapping(f"if name == 'Conv': weights(node, weights(node) * {factor})")
    weights, x = (RNG.normal(size=shape).astype("f2") for shape in ((8, 512, 3, 3), (1, 512, 4, 4)))
    write("g (float16[1,512,4,4] x) => (float16[1,8,2,2] y) { y = Conv(x, w) }", x, w=weights)
    result = audit(WRAPPED)
    assert (result.status, result.report["judged_nodes"]) == (status, 1)


@pytest.mark.parametrize(
    ("rounding", "status"),
    [("np.rint(x)", 0), ("np.floor(x)", 1), ("np.rint(x) + (np.arange(50) == 0)", 1)],
)
def test_a_large_quantized_layer_is_judged_element_by_element(audit, write, with_body, rounding, status):
    answer = f"return [({rounding}).astype('u1')]"
    with_body(f"if (x := inputs.get('x', np.empty(0))).size > 9999: {answer}", "import numpy as np")
    x = RNG.uniform(1, 250, (1, 4, 50, 50)).astype("f")
    write("g (float[1,4,50,50] x) => (uint8[1,4,50,50] y) <float s = {1}> { y = QuantizeLinear(x, s) }", x)
    assert audit("m.onnx --input x.npy --target target.py").status == status


@pytest.mark.lacking("Tanh")
def test_a_target_is_never_its_own_witness(audit, write):
    """onnxruntime has no Tanh at opset 5."""
    write(
        "g (float[1,2,6,6] x) => (float[?,?,?,?] y) { a = Tanh(x) y = MaxPool<kernel_shape=[2,2]>(a) }",
        IMAGE,
        5,
    )
    report = audit("m.onnx --input x.npy --target onnx-reference").report
    assert [row["op"] for row in report["unjudged"]] == ["Tanh"] and report["judged_nodes"] == 1
    assert report["accounts"]["onnx-reference"]["whole"]["outcome"] == "not compared"


def test_a_target_that_does_not_start_is_no_all_clear(audit, write, tmp_path):
    write(f"{HEAD} {{ y = Relu(x) }}", IMAGE)
    (tmp_path / "gone.py").write_text("import no_such_package")
    result = audit("m.onnx --target gone.py --target onnxruntime")
    assert result.status == 3 and "missing" in result.err and result.report["judged_nodes"] == 1


def test_an_invalid_model_is_refused(audit, write):
    write(f'{HEAD} {{ y = MaxPool<kernel_shape=[2,2], auto_pad="VALID", pads=[1,1,1,1]>(x) }}', IMAGE)
    result = audit(OPTIMIZED)
    assert result.status == 2 and "Y: pads and auto_pad" in result.report["error"]


def test_names_stay_text(audit, write, swapping, tmp_path):
    swapping('if node.op_type == "Relu": node.op_type = "Identity"')
    model = write(f"{HEAD} {{ y = Relu(x) }}", IMAGE)
    model.graph.node[0].name = "/a/b/<script>|\x1b[2J\n**"
    onnx.save(model, "m.onnx")
    assert audit(SWAPPED).report["affected"][0]["nodes"] == [model.graph.node[0].name]
    page, summary = (Path("reports", name).read_text() for name in ("report.html", "summary.md"))
    assert "&lt;script&gt;" in page and "<script>" not in page and "\x1b" not in page + summary
    assert r"/a/b/\<script\>\|" in summary and ElementTree.parse("reports/junit.xml")


def test_time_running_out_is_no_all_clear(audit, write, with_body):
    with_body("if 'Sqrt' in ops: time.sleep(600)")
    write(f"{HEAD} {{ y = Sqrt(x) }}", abs(IMAGE))
    result = audit("m.onnx --input x.npy --target target.py --timeout 10m --time 4s")
    assert result.status == 3 and result.report["timed_out"] and "Time ran out" in result.err
    assert [row["op"] for row in result.report["unjudged"]] == ["Sqrt"]


def test_ctrl_c_gives_the_faults_so_far(write, with_body, tmp_path):
    with_body(
        """
        if 'Sqrt' in ops: open('begun', 'w'); time.sleep(600)
        if ops == ['Relu']: return list(inputs.values())
        """
    )
    nodes = "a = Relu(x) b = com.microsoft.QuickGelu(a) y = Sqrt(b)"  # No block reaches across the second.
    write(f"{HEAD} {{ {nodes} }}", IMAGE, imports=', "com.microsoft" : 1')
    line = "-m padfuzz audit m.onnx --input x.npy --target target.py --timeout 10m"
    run = subprocess.Popen(
        [sys.executable, *line.split()],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while run.poll() is None and not (tmp_path / "begun").exists():
        time.sleep(0.1)
    run.send_signal(signal.SIGINT)
    printed = run.communicate()[0]
    assert (
        run.returncode == 1
        and "at A\n" in printed
        and "Interrupted" in printed
        and "Judged 1 of 3" in printed
    )


def test_a_node_that_raises_on_a_wrong_shape_is_not_a_second_fault(audit, write, with_body):
    with_body(
        """
        if ops[-2:] == ['Sqrt', 'Transpose']: raise IndexError('axes do not match')
        if ops[-1:] == ['Sqrt']: return [y.ravel() for y in right(model, inputs)]
        """
    )
    write(f"{HEAD} {{ a = Sqrt(x) y = Transpose(a) }}", abs(IMAGE))
    assert audit("m.onnx --input x.npy --target target.py").places == [("reproduced", [["A"]])]


def test_a_fault_that_needs_an_overridden_initializer_is_traced_to_its_node(audit, write, swapping):
    swapping("if node.op_type == 'Add' and model.graph.initializer: node.op_type = 'Sub'")
    head = "g (float[1,2,6,6] x, float[1] c) => (float[?,?,?,?] y)"
    write(f"{head} {{ a = Tanh(x) b = Add(a, c) y = Relu(b) }}", IMAGE, c=np.zeros(1, "f"))
    np.save("c.npy", np.ones(1, "f"))
    result = audit("m.onnx --input x=x.npy --input c=c.npy --target swap.py")
    assert (result.status, result.places) == (1, [("reproduced", [["B"]])])
