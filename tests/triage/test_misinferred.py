"""A shape that an optimizer infers wrongly is one finding, whatever reads it. No pass is blamed for it."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.targets.base import Role
from padfuzz.triage.cause import Cause
from padfuzz.triage.misinferred import blame_shape_inference
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.trigger import Constraint, StepTrigger, Trigger

MODEL = """<ir_version: 9, opset_import: ["" : 19]> g (float[1, 2, 3] x) => (float[?, ?] y) {
    t = Flatten<axis = 2>(x) y = Transpose<perm = [1, 0]>(t) }"""


def blamed(declared, kind, passes=(), actual=None):
    """The cause of Flatten then Transpose, on an optimizer that declares these shapes."""

    def ask(verb, model, inputs, passes):
        result = onnx.load_model_from_string(model)
        for name, shape in declared.items():
            result.graph.value_info.append(onnx.helper.make_tensor_value_info(name, 1, shape))
        return SimpleNamespace(status="model", value=result.SerializeToString())

    target = SimpleNamespace(role=Role.OPTIMIZER, ask=ask, readable=lambda trial: trial.model)
    trial = Trial.of(onnx.parser.parse_model(MODEL), {"x": np.ones((1, 2, 3), np.float32)})
    perm = {"transpose_perm": Constraint(["swaps"], ["identity"], needed=True)}
    steps = [StepTrigger(ops=["Flatten"]), StepTrigger(ops=["Transpose"], after=[0], features=perm)]
    words = dict.fromkeys(("id", "rule", "message"), "a")
    trigger = Trigger(steps=steps, main=1)
    cause = Cause(**words, target="onnxslim", kind=kind, passes=list(passes), trigger=trigger)
    blame_shape_inference(target, cause, Mismatch(trial, Verdict(Status.MISMATCHED, kind, actual=actual)))
    return cause


@pytest.mark.parametrize(
    ("declared", "op"),
    [({"t": [1, 6], "y": [6, 1]}, "Flatten"), ({"t": [2, 3], "y": [6]}, "Transpose"), ({"t": ["n", 3]}, "")],
)
def test_the_first_wrong_shape_is_blamed_and_later_settings_are_no_condition(declared, op):
    cause = blamed(declared, Kind.INVALID_OUTPUT)
    assert cause.misinferred == op
    assert cause.trigger.steps[1].features["transpose_perm"].incidental is (op == "Flatten")


@pytest.mark.parametrize(
    ("declared", "passes"), [({"y": [2, 3]}, []), ({"y": [6]}, ["p"]), ({"t": [2]}, ["p"])]
)
def test_a_pass_is_cleared_only_if_it_gives_the_output_its_inferred_shape(declared, passes):
    assert blamed(declared, Kind.WRONG_SHAPE, ["p"], [np.ones((2, 3))]).passes == passes


def test_a_pass_that_makes_an_invalid_graph_stays_to_blame():
    cause = blamed({"t": [1, 6]}, Kind.INVALID_OUTPUT, ["p"])
    assert (cause.passes, cause.misinferred) == (["p"], "")


def test_the_title_blames_shape_inference():
    assert blamed({"t": [1, 6]}, Kind.INVALID_OUTPUT).title.startswith("Shape inference can make Flatten")
