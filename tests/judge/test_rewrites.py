from contextlib import closing

import numpy as np
import onnx
import pytest
from planted import plant

import padfuzz
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.measured import trial_for
from padfuzz.judge.outputs import has_open_elements
from padfuzz.judge.results import judge_result
from padfuzz.judge.rewrites import judge_rewrite
from padfuzz.judge.validity import ReturnedModel
from padfuzz.judge.witnesses import Witnesses
from padfuzz.ops import OPS

HEAD = "g (float[1,1,2] x) => (float[?,?,?] y)"


def padded(consumer):
    return f"{HEAD} <int64[6] p = {{0,0,0,0,0,1}}> {{ t = Pad(x, p)\n y = {consumer}(t) }}"


def rewritten(trial, node, refusal=None):
    text = f'<ir_version: 9, opset_import: ["" : {trial.case.opset}]> {HEAD} {{ y = {node}(x) }}'
    return judge_rewrite(trial, ReturnedModel(onnx.parser.parse_model(text).SerializeToString()), refusal)


def test_a_zero_pad_folds_into_max_pool_only_on_positive_data(trial_of):
    original, folded = padded("MaxPool<kernel_shape=[2]>"), "MaxPool<kernel_shape=[2], pads=[0,1]>"
    assert rewritten(trial_of(original, [[[1, 2]]]), folded).status == "passed"
    verdict = rewritten(trial_of(original, [[[-1, -2]]]), folded)
    assert (verdict.kind, verdict.actual[0].tolist()) == ("wrong-value", [[[-1, -2]]])


def test_a_result_that_permits_a_further_answer_is_at_fault(trial_of):
    pool = "AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1"
    original = "g (float[1,1,2] x) => (float[?,?,?] y) <int64[6] p = {0,0,1,0,0,1}> { t = Pad(x, p)\n y = "
    trial = trial_of(original + pool + ">(t) }", [[[1, 2]]])
    assert rewritten(trial, pool + ", pads=[1,1]>").status == "passed"
    verdict = rewritten(trial, pool + ", pads=[1,0]>")  # The last window now overhangs: 2/2 or 2/1.
    assert verdict.failed and verdict.opened == {"overhang-divisor"}


def test_a_result_that_leaves_a_boolean_open_is_at_fault(trial_of):
    graph = """g (float[2] x) => (bool[2] y) <int64[2] i = {{{}}}, bool[2] u = {{0, 1}}> {{
        nan = IsNaN(x) y = ScatterElements(nan, i, u) }}"""
    clashing = trial_of(graph.format("1, 1"), [1, 2])
    verdict = judge_rewrite(trial_of(graph.format("0, 1"), [1, 2]), ReturnedModel(clashing.model), None)
    assert verdict.failed and verdict.opened == {"scatter-clash"}


def test_a_shape_that_one_reading_gets_right_is_not_called_wrong(trial_of):
    original = padded("MaxPool<kernel_shape=[2], ceil_mode=1, strides=[1]>").replace(
        "0,0,0,0,0,1", "0,0,0,0,0,2"
    )
    folded = "MaxPool<kernel_shape=[2], ceil_mode=1, pads=[0,2]>"
    assert rewritten(trial_of(original, [[[-1, -2]]], 13), folded).kind == "wrong-value"
    assert rewritten(trial_of(original, [[[-1, -2]]], 22), folded).kind == "wrong-shape"


def test_a_result_with_no_answer_is_at_fault(trial_of):
    verdict = rewritten(
        trial_of(padded("MaxPool<kernel_shape=[3]>"), [[[1, 2]]]), "MaxPool<kernel_shape=[3]>"
    )
    assert verdict.failed and "has none" in verdict.message


@pytest.mark.parametrize(("high", "status"), [(-1, "ambiguous"), (-2, "mismatched")])
def test_a_result_that_only_the_newest_text_answers_is_held_to_that(high, status):
    def model(constants, nodes):
        return onnx.parser.parse_model(
            f'<ir_version: 7, opset_import: ["" : 12]> {HEAD} <{constants}> {{ {nodes} }}'
        )

    original = model("float high = {-1}", 't = Relu(x)\n y = Clip(t, "", high)')
    result = model(f"float low = {{0}}, float high = {{{high}}}", "y = Clip(x, low, high)")
    trial = Trial.of(original, {"x": np.float32([[[1, 2]]])})
    assert judge_rewrite(trial, ReturnedModel(result.SerializeToString()), None).status == status


def test_settling_an_ambiguity_is_no_fault(trial_of):
    trial = trial_of(f"{HEAD} {{ y = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x) }}", [[[1, 2]]])
    assert rewritten(trial, "MaxPool<kernel_shape=[1], strides=[2]>").status == "ambiguous"
    assert rewritten(trial, "MaxPool<kernel_shape=[2], strides=[2]>").kind == "wrong-value"


@pytest.mark.parametrize(
    "attributes", ['auto_pad="VALID", pads=[0,1]', "pads=[0,1], nonsense=1", "pads=[0,-1]"]
)
def test_an_invalid_result(trial_of, attributes):
    trial = trial_of(padded("MaxPool<kernel_shape=[2]>"), [[[1, 2]]])
    assert rewritten(trial, f"MaxPool<kernel_shape=[2], {attributes}>").kind == "invalid-output"


def test_a_refusal_counts_only_if_the_original_loads(trial_of):
    trial, folded = (
        trial_of(padded("LpPool<kernel_shape=[1]>"), [[[1, 2]]]),
        "LpPool<kernel_shape=[1], pads=[0,1]>",
    )
    assert (
        rewritten(trial, folded, lambda model: "" if model == trial.model else "no").kind == "breaks-runtime"
    )
    assert rewritten(trial, folded, lambda model: "no").status == "passed"


def test_an_exception_of_the_interpreter_accuses_nobody(trial_of, monkeypatch):
    trial = trial_of(padded("MaxPool<kernel_shape=[2]>"), [[[1, 2]]])
    monkeypatch.setattr(type(OPS["MaxPool"]), "evaluate", lambda *_: {}["oops"])
    assert rewritten(trial, "MaxPool<kernel_shape=[2], pads=[0,1]>").status == "ambiguous"


def test_a_result_need_not_load_if_the_original_loads_and_does_not_run():
    """onnxruntime has no cubic Resize of three axes, and says so on loading if the scales are constant."""

    def model(scales):
        text = f"""<ir_version: 7, opset_import: ["" : 13]> {HEAD} <float[3] stored = {{1, 1, 2}}>
            {{ scales = Identity(stored)  y = Resize<mode = "cubic">(x, "", {scales}) }}"""
        return onnx.parser.parse_model(text)

    assert padfuzz.check(model("scales"), None, lambda _: model("stored")) == "passed"


def test_an_open_output_does_not_narrow_the_tolerance_of_another():
    """Folding the normalization leaves 2.5e-6 where the original's Relu gives 0, on whatever input."""
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
        g (float[1,1,1] x, float[1,1,1] x1) => (float[?,?,?] y, float[?,?,?] y1)
        <float[1,1,1] w = {1}, float[2,1,1] v = {1,2}, float[2] gamma = {1,2}, float[2] beta = {-1,2},
         float16[2] mean = {15360,16384}, float16[2] variance = {15360,17408}> {
            y = Conv(x, w)  t = Conv<pads = [1, 0]>(x1, v)
            u = BatchNormalization(t, gamma, beta, mean, variance)  y1 = Relu(u)
        }""")
    inputs = {"x": np.full((1, 1, 1), np.finfo(np.float32).min), "x1": np.float32([[[-1]]])}
    trial = from_plan(Trial.of(model, inputs).lifted())
    result = plant("optimizer", [])(onnx.load_model_from_string(trial.model)).SerializeToString()
    with closing(Witnesses()) as witnesses:
        verdict = judge_result(trial, ReturnedModel(result), witnesses, must_run=True)
    assert has_open_elements(trial.truth) and verdict.after and verdict.right


def test_bytes_that_are_no_model_are_an_invalid_output(trial_of):
    trial = trial_of("g (float[2] x) => (float[2] y) { y = Relu(x) }", [1, 2])
    assert judge_rewrite(trial, ReturnedModel(b"\xff"), None).kind == "invalid-output"


def judged_on(witnesses, original, result, x):
    """The verdict on a rewrite of one node, given as a file and as a plan."""

    def model(node):
        head = f"g (float{list(x.shape)} x) => (float[{','.join('?' * x.ndim)}] y)"
        return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {head} {{ {node} }}')

    read = trial_for(model(original), {"x": x})
    returned = ReturnedModel(model(result).SerializeToString())
    return [judge_result(t, returned, witnesses, must_run=True) for t in (read, from_plan(read.lifted()))]


@pytest.mark.pinned
def test_a_right_result_that_does_not_load_accuses_only_if_onnxruntime_gets_the_original_right():
    """onnxruntime ignores dilations in SAME padding, and refuses a pad as large as the kernel."""
    x = np.float32([[[2, 1, 3]]])
    padded_pool = "y = MaxPool<kernel_shape = [2], dilations = [3], pads = [1, 2]>(x)"
    same = 'y = MaxPool<kernel_shape = [2], dilations = [3], auto_pad = "SAME_UPPER">(x)'
    after_a_pad = """pads = Constant<value = int64[6] {0, 0, 1, 0, 0, 2}>()  t = Pad(x, pads)
        y = MaxPool<kernel_shape = [2], dilations = [3]>(t)"""
    with closing(Witnesses()) as witnesses:
        assert all(verdict.undecided for verdict in judged_on(witnesses, same, padded_pool, x))
        for verdict in judged_on(witnesses, after_a_pad, padded_pool, x):
            assert verdict.failed and verdict.kind == "breaks-runtime"


@pytest.mark.pinned
def test_a_result_that_is_wrong_by_the_spec_is_not_excused_by_a_fault_of_onnxruntime():
    """onnxruntime's maximum of -inf is finite. The result has a window of padding alone."""
    original = """pads = Constant<value = int64[6] {0, 0, 0, 0, 0, 1}>()
        fill = Constant<value = float {-inf}>()  t = Pad(x, pads, fill)  y = MaxPool<kernel_shape = [1]>(t)"""
    fused = "y = MaxPool<kernel_shape = [1], pads = [0, 1]>(x)"
    with closing(Witnesses()) as witnesses:
        assert all(verdict.failed for verdict in judged_on(witnesses, original, fused, np.float32([[[1]]])))


def test_what_onnxruntime_reads_at_an_infinite_coordinate_is_no_standard():
    grid = "grid = Constant<value = float[1,1,1,2] {0, -inf}>()  y = GridSample(x, grid)"
    not_a_number = "nan = Constant<value = float {nan}>()  y = Mul(x, nan)"
    with closing(Witnesses()) as witnesses:
        verdicts = judged_on(witnesses, grid, not_a_number, np.ones((1, 1, 1, 1), "float32"))
    assert not any(verdict.failed for verdict in verdicts)


def test_a_newer_opset_that_leaves_the_same_nodes_without_an_answer_accuses_nobody(trial_of):
    graph = """g (float[1,1,1] x) => (float[?,?,?] y) {
        y = AveragePool<kernel_shape=[1], pads=[0,1], count_include_pad=1>(x) }"""
    trial = trial_of(graph, [[[1]]], 13)
    result = onnx.load_model_from_string(trial.model)
    result.opset_import[0].version = 22
    verdict = judge_rewrite(trial, ReturnedModel(result.SerializeToString()), None)
    assert not verdict.failed
    assert "big-pads" in verdict.message
