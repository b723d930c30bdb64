"""One mistake that is reached through several ops gives one finding, in one run and in the next."""

import numpy as np
import onnx
import pytest
from labelled import of_findings
from msgspec.structs import asdict
from onnx.parser import parse_model
from pairs import _load, judged_pairs
from planted import plant

from padfuzz.environments.spec import parse
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.triage.blame import _Score
from padfuzz.triage.cause import Known
from padfuzz.triage.evidence import StoredCase
from padfuzz.triage.location import as_plan
from padfuzz.triage.marks import mark_of
from padfuzz.triage.other_values import known_at_another_value
from padfuzz.triage.pipeline import explain
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.recognize import recognize
from padfuzz.triage.reduce import Keep
from padfuzz.triage.spread import is_same_release


def as_known(explained, *, stored):
    trial = explained.example.trial
    example = StoredCase.of(onnx.load_model_from_string(trial.model), trial.case.inputs)
    return Known(**asdict(explained.cause), example=example, stored=stored)


@pytest.mark.parametrize(("stored", "findings"), [(False, 1), (True, 2)])
def test_a_type_that_is_lost_on_any_empty_output(prober_of, node, stored, findings):
    """A user's function may have been changed since a finding was stored, so there the fault has spread."""
    right = plant("runtime", [])
    prober = prober_of(
        lambda model, inputs: [y if y.size else y.astype(np.int32) for y in right(model, inputs)]
    )
    for op in ("Flatten", "Identity"):
        explained = explain(prober, prober.mismatch(node(op, (2, 0))), Keep())
        prober.known.append(as_known(explained, stored=stored))
    assert len({cause.id for cause in prober.known}) == findings


def test_a_wrong_type_with_elements_has_no_mark(node):
    trial = node("Identity", (2,))
    verdict = Verdict(Status.MISMATCHED, Kind.WRONG_DTYPE, actual=[np.zeros(2, np.int32)])
    assert not mark_of(Mismatch(trial, verdict))


@pytest.mark.parametrize(("name", "marked"), [("x_min_1", True), ("x_min", False), ("val_1", False)])
def test_only_a_numbered_name_after_a_tensor_marks_a_clash(node, name, marked):
    after = parse_model(
        f'<ir_version: 9, opset_import: ["" : 19]> g (float[2] x) => (float[2] y) {{ y = Max(x, {name}) }}'
    )
    verdict = Verdict(Status.MISMATCHED, Kind.INVALID_OUTPUT, after=after.SerializeToString())
    assert bool(mark_of(Mismatch(node("Identity", (2,)), verdict))) is marked


@pytest.mark.campaign
@pytest.mark.pinned
def test_a_later_run_on_the_same_release_finds_no_duplicate_in_another_pass(started):
    prober = Prober(started("onnxscript"), [])
    x, bound = Tensor((2,), "float32", "mixed"), Tensor((), "float32", "positive")
    flattens = (Step("Flatten", ("x",), ("y",), {}), Step("Flatten", ("x",), ("z",), {}))
    chains = [("x", "s"), ("s", "y"), ("x", "t"), ("t", "z")]
    maxima = tuple(Step("Max", (source, bound), (result,), {}) for source, result in chains)
    for steps in (flattens, maxima):
        trial = from_plan(Plan(13, {"x": x}, steps, ("y", "z")))
        prober.known.append(as_known(explain(prober, prober.mismatch(trial), Keep()), stored=True))
    first, second = prober.known
    assert first.id == second.id and first.passes != second.passes


@pytest.mark.campaign
@pytest.mark.pinned
def test_the_same_failure_from_another_pass_is_no_hit_of_a_known_cause(started):
    prober = Prober(started("onnxoptimizer"), [])
    pad = Step("Pad", ("x",), ("padded",), {"pads": (0, 0, 1, 0, 0, 0)})
    pool = Step("MaxPool", ("padded",), ("y",), {"kernel_shape": (2,)})
    plan = Plan(13, {"x": Tensor((1, 1, 2), "float32", "negative")}, (pad, pool), ("y",))
    mismatch = prober.mismatch(from_plan(plan))
    cause = as_known(explain(prober, mismatch, Keep()), stored=True)
    prober.known.append(cause)
    assert cause.passes and recognize(prober, mismatch) is cause
    cause.passes = ["fuse_pad_into_conv"]
    assert recognize(prober, mismatch) is not cause


@pytest.mark.parametrize(
    ("target", "version", "same"),
    [("onnxscript", "1.0", True), ("onnxscript", "1.1", False), ("onnxscript", "1.0+ab", False)],
)
def test_only_a_release_is_known_to_be_the_same_code(prober_of, node, target, version, same):
    prober = prober_of(lambda model, inputs: [np.zeros(7, np.float32)])
    cause = explain(prober, prober.mismatch(node("Identity", (2,))), Keep()).cause
    cause.learnt_on = version if "+" in version else "1.0"
    assert not is_same_release(prober.target.spec, cause.learnt_on, cause)
    cause.target = target
    assert is_same_release(parse(target), version, cause) is same


@pytest.mark.parametrize(("value", "convincing"), [(0, False), (1, True)])
def test_a_misreading_is_not_named_for_predicting_only_zeros(node, value, convincing):
    verdict = Verdict(Status.MISMATCHED, Kind.WRONG_VALUE, actual=[np.array([0, value])])
    assert _Score(hits=[Mismatch(node("Identity", (2,)), verdict)] * 8).convincing is convincing


@pytest.mark.campaign
def test_the_labelled_findings_of_real_targets_are_never_merged_wrongly(tmp_path):
    of_findings.collect(tmp_path)
    pairs = judged_pairs([_load(folder) for folder in sorted(tmp_path.iterdir())])
    assert [(pair.a.name, pair.b.name) for pair in pairs if pair.merged and not pair.same] == []
    of_one_cause = [pair.merged for pair in pairs if pair.same]
    assert sum(of_one_cause) > len(of_one_cause) / 2


def twins(first, second):
    steps = (Step("LeakyRelu", ("x",), ("y",), first), Step("LeakyRelu", ("x",), ("z",), second))
    return from_plan(Plan(19, {"x": Tensor((3,), "float32", "negative")}, steps, ("y", "z")))


def test_merged_nodes_are_marked_only_if_that_gives_the_very_outputs():
    trial = twins({"alpha": 0.5}, {"alpha": 0.25})
    y, z = trial.expected

    def mark(*outputs):
        return mark_of(Mismatch(trial, Verdict(Status.MISMATCHED, Kind.WRONG_VALUE, actual=list(outputs))))

    assert mark(y, y) == mark(z, z) == "LeakyRelu nodes are merged though they differ in alpha"
    assert not mark(y, z + 1)


@pytest.mark.parametrize(("node_of_z", "marked"), [("Identity(y)", True), ("LeakyRelu(x)", False)])
def test_a_lost_shape_is_marked_only_if_a_twin_was_removed(node_of_z, marked):
    graph = f"g (float[3] x) => (float[3] y, float[] z) {{ y = LeakyRelu(x) z = {node_of_z} }}"
    after = parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {graph}').SerializeToString()
    verdict = Verdict(Status.MISMATCHED, Kind.INVALID_OUTPUT, after=after)
    assert bool(mark_of(Mismatch(twins({}, {}), verdict))) is marked


@pytest.mark.parametrize(("fill_for_wrap", "same"), [(77, True), (55, False)])
def test_two_modes_are_one_cause_if_their_wrong_outputs_are_the_same(prober_of, node, fill_for_wrap, same):
    right, fills = plant("runtime", []), {b"edge": 77}

    def run(model, inputs):
        modes = [a.s for node in model.graph.node for a in node.attribute if a.s in fills]
        return [np.full_like(y, fills[modes[0]]) if modes else y for y in right(model, inputs)]

    first = prober_of(run)
    edge, wrap = (node("Pad", (3,), pads=(0, 2), mode=mode) for mode in ("edge", "wrap"))
    known = as_known(explain(first, first.mismatch(edge), Keep()), stored=False)
    fills[b"wrap"] = fill_for_wrap
    prober = Prober(first.target, [known])
    assert (known_at_another_value(prober, prober.mismatch(wrap)) is known) is same


@pytest.mark.pinned
def test_a_pass_is_named_though_a_kernel_gets_the_first_example_wrong_too(started):
    """The kernel takes this end for an open one if the step is negative. The pass drops any such Slice."""
    text = """<ir_version: 7, opset_import: ["" : 13]> g (float[2] x, int64[n] sizes) => (float[?] y)
        <int64[1] start = {0}, int64[1] end = {9223372036854775807}, int64[1] step = {-1}> {
        r = Reshape(x, sizes) t = Slice(r, start, end, "", step) y = Relu(t) }"""
    inputs = {"x": np.array([1, 2], np.float32), "sizes": np.array([2])}
    prober = Prober(started("onnxruntime-opt"), [])
    mismatch = prober.mismatch(as_plan(Trial.of(parse_model(text), inputs)))
    keep = Keep(op_and_kind=True, symptom=True)
    prober.known.append(as_known(explain(prober, mismatch, keep), stored=False))
    prober.forget()
    second = explain(prober, mismatch, keep)
    assert (prober.known[0].passes, second.cause.passes) == ([], ["EliminateSlice"])
