import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from audit_planted import measure

from padfuzz.audit.patches import patched, patches_for
from padfuzz.graphs.network import Namer
from padfuzz.interpreter import Undefined
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.rewrites import judge_rewrite
from padfuzz.judge.validity import ReturnedModel
from padfuzz.ops.repairs import REWRITES
from padfuzz.store.corpus import Corpus
from padfuzz.strategies._scope import campaign_scope

X = -np.arange(1, 73, dtype="f").reshape(1, 2, 6, 6)
GRAPH = """g (float[N,2,H,W] x) => (float[N,2,?,?] y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
    a = Tanh(x) t = Pad(a, p) m = MaxPool<kernel_shape=[3,3]>(t) y = AveragePool<kernel_shape=[2,2]>(m) }"""


def answer(model, x):
    return Trial.of(model, {"x": x}).expected[0]


@pytest.mark.pinned
def test_the_copy_is_equal_at_other_sizes_too_and_keeps_all_else(audit, write):
    import onnxoptimizer

    model = write(GRAPH.replace("Tanh", "LeakyRelu"), X)
    model.doc_string = model.graph.node[1].doc_string = model.graph.node[2].doc_string = "kept"
    onnx.helper.set_model_props(model, {"licence": "mine"})
    onnx.save(model, "m.onnx")
    before = Path("m.onnx").read_bytes()
    result = audit(
        "m.onnx --input x.npy --target onnxoptimizer --target onnxruntime-opt --repair out/fixed.onnx"
    )
    assert (result.status, result.report["affected"][0]["repaired"]) == (1, True)
    fixed, other = onnx.load("out/fixed.onnx"), np.resize(X, (2, 2, 4, 9))
    assert not np.array_equal(answer(onnxoptimizer.optimize(model), other), answer(model, other))
    assert np.array_equal(answer(onnxoptimizer.optimize(fixed), other), answer(model, other))
    nodes = {node.name: node for node in fixed.graph.node}
    assert nodes["A"] == model.graph.node[0] and nodes["Y"] == model.graph.node[3]
    assert nodes["T"].doc_string == nodes["M"].doc_string == fixed.doc_string == "kept"
    assert (fixed.metadata_props, fixed.graph.input) == (model.metadata_props, model.graph.input)
    assert Path("m.onnx").read_bytes() == before


def test_what_cannot_be_repaired_is_said_and_nothing_is_written(audit, write, swapping):
    swapping('if node.op_type == "Relu": node.op_type = "Identity"')
    write("g (float[1,2,6,6] x) => (float[1,2,6,6] y) { y = Relu(x) }", X)
    repair = audit("m.onnx --input x.npy --target swap.py --repair out.onnx").report["repair"]
    assert [row["nodes"] for row in repair["unrepaired"]] == [["Y"]]
    assert repair["path"] is None and not Path("out.onnx").exists()


@pytest.mark.parametrize("out", ["m.onnx", "link.onnx", "x.npy", "m.onnx/below.onnx"])
def test_no_input_is_overwritten(audit, write, out):
    write(GRAPH, X)
    os.link("m.onnx", "link.onnx")
    before = [path.read_bytes() for path in (Path("m.onnx"), Path("x.npy"))]
    assert audit(f"m.onnx --input x.npy --repair {out}").status == 2
    assert [path.read_bytes() for path in (Path("m.onnx"), Path("x.npy"))] == before


@pytest.mark.campaign
def test_each_rewrite_keeps_the_meaning_of_drawn_cases():
    """An audit discards a rewrite that does not, so a broken one would only lose repairs, unseen."""
    seldom_drawn = (
        "(float[1,2,6,6] y) { y = Softmax(x) }",
        "(float[1,2,12,12] y) <float[0] r = {}, float[4] s = {1,1,2,2}> { y = Resize(x, r, s) }",
        "(float[1,2,5,4] y, int64[1,2,5,4] i) { y, i = MaxPool<kernel_shape=[2,3], storage_order=1>(x) }",
    )
    head, scope = '<ir_version: 6, opset_import: ["" : 11]> g (float[1,2,6,6] x) =>', campaign_scope((), ())
    trials = [Trial.of(onnx.parser.parse_model(f"{head} {rest}"), {"x": X}) for rest in seldom_drawn]
    for index in range(500):
        try:
            trials.append(from_plan(scope.seeded(0, index, 22)))
        except Undefined:
            continue
    equal, unequal = set(), []
    for trial in (t for t in trials if t.truth.ambiguities <= {"column-major"} and not t.must_refuse):
        model = onnx.load_model_from_string(trial.model)
        for patch in patches_for(model, trial, Namer(model, "repair")):
            verdict = judge_rewrite(trial, ReturnedModel(patched(model, [patch]).SerializeToString()), None)
            if verdict.right:
                equal.add(patch.words)
            elif verdict.actual is not None and not verdict.opened:
                unequal.append((patch.words, verdict.message, onnx.printer.to_text(model)[:700]))
    assert unequal == [] and equal == {rewrite.__doc__ for rewrite in REWRITES}


@pytest.mark.pinned
def test_the_benchmark_plants_names_and_repairs_a_finding(started, tmp_path):
    entry = Corpus(Path(__file__).parents[1] / "compatibility/corpus").get("4855f999")
    result = measure(entry, started("onnxruntime"), [], tmp_path, True)
    assert result["shows in the network"] and result["named"] and result["repaired"]
    assert len(onnx.load(tmp_path / "net.onnx").graph.node) == 50
