"""A finding says so where onnxruntime and onnx.reference agree against the output that it calls right."""

import numpy as np
import pytest

from padfuzz.campaign.session import close_sessions
from padfuzz.campaign.tasks import Setup, discovery_of
from padfuzz.environments.spec import parse
from padfuzz.interpreter.trial import from_plan
from padfuzz.judge.outputs import judge_outputs
from padfuzz.model.plan import Plan, Step, literal
from padfuzz.triage.cause import Cause
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.trigger import StepTrigger, Trigger

pytestmark = pytest.mark.pinned
WORDS = dict.fromkeys(("id", "title", "explanation", "rule", "message"), "a")
BY_THE_NODE_TEST = 35  # The one sample is halfway between 20 and 70. By the text, the maximum is 45.


@pytest.fixture(scope="module")
def setup():
    yield Setup("agreement", (parse("onnxruntime-opt"),))
    close_sessions()


def agreement(setup, name, output, *, strict, mode="max", opset=16):
    """What the finding says for a target that gives this output for one RoiAlign."""
    start = 0.5 if opset >= 16 else 0  # Older opsets do not shift a box.
    operands = ("x", literal([[start, 0, start + 1, 1]], "float32"), literal([0], "int64"))
    steps = (Step("RoiAlign", operands, ("y",), {"mode": mode}),)
    trial = from_plan(Plan(opset, {"x": literal([[[[20, 70]]]], "float32")}, steps, ("y",)), strict=strict)
    verdict = judge_outputs(trial, [np.full((1, 1, 1, 1), output, np.float32)])
    assert verdict.failed
    cause = Cause(
        target=name, kind=verdict.kind, trigger=Trigger(steps=[StepTrigger(ops=["RoiAlign"])]), **WORDS
    )
    target = setup.session(parse(name)).target
    return discovery_of(setup, target, 0, Explained(cause, Mismatch(trial, verdict))).finding.agreement


@pytest.mark.parametrize("name", ["onnxruntime", "onnxruntime-opt"])
def test_both_give_the_wrong_output_of_the_target(setup, name):
    said = str(agreement(setup, name, BY_THE_NODE_TEST, strict=True))
    assert said.startswith("onnxruntime 1") and " and onnx-reference 1" in said
    assert said.endswith("agree on this wrong output, against the text of the spec")


def test_a_fault_of_one_at_an_old_opset_does_not_hide_it(setup):
    """Before opset 16, onnx.reference misplaces the box."""
    found = agreement(setup, "onnxruntime", BY_THE_NODE_TEST, strict=True, opset=13)
    assert found.with_target and str(found).startswith("at opset 19, onnxruntime")


def test_both_give_another_wrong_output(setup):
    assert "agree on another wrong output" in str(agreement(setup, "onnxruntime-opt", 0, strict=True))


def test_both_take_a_permitted_side_that_is_not_shown(setup):
    assert agreement(setup, "onnxruntime-opt", 0, strict=False).readings == {"roi-max": "weighted corners"}


def test_nothing_is_said_where_they_are_right_or_differ(setup):
    assert agreement(setup, "onnxruntime-opt", 0, strict=True, mode="avg") is None
    assert agreement(setup, "onnxruntime", 0, strict=True) is None
