"""Mismatches without a plan have one cause for each fault, however they are written."""

import numpy as np
import onnx
import pytest
from msgspec.structs import asdict, replace

from padfuzz.judge.measured import trial_for
from padfuzz.judge.verdict import Kind, mismatch
from padfuzz.triage.cause import Way
from padfuzz.triage.evidence import StoredCase
from padfuzz.triage.known_models import KnownModels
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.planless import decided, model_of, vetted
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of

# Three faults: Sigmoid is replaced, a ReduceMean loses `keepdims`, and its negative axes lose their sign.
OPTIMIZER = """
def optimize(model):
    for node in model.graph.node:
        if node.op_type == "Sigmoid":
            node.op_type = "HardSigmoid"
        for attribute in node.attribute if node.op_type == "ReduceMean" else ():
            if attribute.name == "keepdims":
                attribute.i = 1
            attribute.ints[:] = [abs(axis) for axis in attribute.ints]
    return model
"""
AXES = "a = Constant<value = int64[1] {2}>()"


def trial(nodes, rank=3, opset=17, dtype="float", shape=(2, 3, 4)):
    x = (np.arange(np.prod(shape)).reshape(shape) / 8 + 1).astype({"float": "f", "double": "d"}[dtype])
    head = f'<ir_version: 8, opset_import: ["" : {opset}]>'
    text = f"{head} g ({dtype}{list(shape)} x) => ({dtype}[{','.join('?' * rank)}] y) {{ {nodes} }}"
    return trial_for(onnx.parser.parse_model(text), {"x": x})


@pytest.fixture
def target(started, tmp_path):
    (tmp_path / "optimizer.py").write_text(OPTIMIZER)
    return started(tmp_path / "optimizer.py")


@pytest.mark.campaign
def test_each_fault_has_one_cause_and_a_known_one_hides_no_other(target):
    models = KnownModels(target, [])

    def cause(case):
        """The number of the case's cause. Each is stored under an id that no release would give it."""
        found = cause_of(Prober(target, []), Mismatch(case, target.judge(case)), [], Keep(), models)
        if isinstance(found, Explained):
            example = StoredCase.of(*model_of(found.example.trial))
            found = Way(**asdict(replace(found.cause, id=str(len(models.causes)))), example=example)
            models.causes.append(found)
        return int(found.id)

    assert cause(trial("t = Tanh(x) s = Sigmoid(t) y = Mul(t, s)")) == 0
    assert cause(trial("y = Sigmoid(x)", rank=1, shape=(5,))) == 0
    assert cause(trial("y = Sigmoid(x)", dtype="double")) == 0
    assert (
        cause(trial("c = Constant<value = double[1] {2}>() s = Sigmoid(c) y = Mul(x, s)", dtype="double"))
        == 0
    )
    assert cause(trial("s = Sigmoid(x) y = ReduceMean<axes = [1], keepdims = 0>(s)", rank=2)) == 1
    assert cause(trial(f"{AXES} y = ReduceMean<keepdims = 0>(x, a)", rank=2, opset=18)) == 1
    assert cause(trial("y = ReduceMean<axes = [-1]>(x)")) == 2
    assert cause(trial("t = ReduceMean<axes = [-2], keepdims = 1>(x) y = Tanh(t)")) == 2
    assert [way.sighting.ops for way in models.causes] == [["Sigmoid"], ["ReduceMean"], ["ReduceMean"]]
    assert [way.sighting.settings for way in models.causes] == [
        [],
        ["keepdims 0"],
        ["a negative axis", "axes"],
    ]


def test_a_difference_that_is_near_rounding_is_decided_on_other_inputs(target):
    model, _ = model_of(trial("s = Sigmoid(x) y = Mul(x, s)", rank=1, shape=(4,)))
    # Sigmoid nears 1, which is HardSigmoid's value, so the difference shrinks with each step.
    cases = (trial_for(model, {"x": np.full(4, x / 4, "f")}) for x in range(28, 60))
    case = next(case for case in cases if target.judge(case).undecided)
    other, verdict = decided(target, case, target.judge(case))
    assert verdict.kind is Kind.WRONG_VALUE and verdict.failed and other.model == case.model


def test_a_crash_on_an_invalid_variant_accuses_nobody(target):
    crash = mismatch(Kind.CRASH, "killed by SIGSEGV")
    assert vetted(target, trial("y = Sigmoid(x)"), crash).failed
    beyond_the_axis = "i = Constant<value = int64[1,1,1] {9}>() y = GatherElements(x, i)"
    assert not vetted(target, trial(beyond_the_axis), crash).failed
