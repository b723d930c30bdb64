"""Every value of every feature can be asked for, in every type that a user's model may have."""

import onnx
import pytest

from padfuzz.interpreter.trial import Trial, from_plan, try_from_plan
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.edits import retyped
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.ops import DRAWN, OPS
from padfuzz.plans.features import OP, features_at
from padfuzz.reduce.refit import refit
from padfuzz.strategies._scope import Scope

TYPES = (
    *("float16", "float32", "float64", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
OPSET = 21
X, W = Tensor((2, 3), "float32"), Tensor((3, 3), "float32", "weights")
BYTES, SCALE, ZERO = X._replace(dtype="uint8"), literal(0.5, "float32"), literal(3, "uint8")
# For each op that is never drawn: its first input, and its other operands.
NEVER_DRAWN = {
    "CastLike": (X, Tensor((), "float16")),
    "ConstantOfShape": (literal([2, 3], "int64"),),
    "DynamicQuantizeLinear": (X,),
    "Gather": (X, literal([1, 0], "int64")),
    "MatMulInteger": (BYTES, W._replace(dtype="uint8"), ZERO, ZERO),
    "Shape": (X,),
    "Softmax": (X,),
    "Sqrt": (X,),
    "Sum": (X, X),
}
ATTRIBUTES: dict[str, dict] = {}
WITHOUT_DATA = {"Constant", UNDEFINED_OP}
FOREIGN = {op for op in OPS if "." in op}
"""onnx has no schema for these, so no edit of them is ever tried."""
EDITABLE = sorted(set(OPS) - WITHOUT_DATA - FOREIGN)


def plan_of(op):
    """A case of this op alone."""
    if op not in DRAWN:
        x, *operands = NEVER_DRAWN[op]
        outputs = ("y", "scale", "zero") if op == "DynamicQuantizeLinear" else ("y",)
        return Plan(OPSET, {"x": x}, (Step(op, ("x", *operands), outputs, ATTRIBUTES.get(op, {})),), outputs)
    scope = Scope([op], opsets=[DRAWN[op].until or OPSET])
    trials = filter(None, (try_from_plan(scope.seeded(3, index)) for index in range(20)))
    context = next(context for trial in trials for context in trial.steps if context.step.op == op)
    arrays = {name: context.value(name) for name in context.step.names_read}
    feeds = {name: literal(x, x.dtype.name) for name, x in arrays.items()}
    return context.plan._replace(feeds=feeds, steps=(context.step,), outputs=context.step.outputs)


def in_every_type(plan):
    """The case in each type that its op takes, as it is read from a user's model."""
    old = next(iter(plan.feeds.values())).dtype
    for dtype in TYPES:
        if trial := refit(retyped(plan, old, dtype), grow=False):
            read = Trial.of(onnx.load_model_from_string(trial.model), trial.case.inputs)
            yield from_plan(read.lifted())


def read_all(trial):
    return {f.id: f.read(context) for context in trial.steps for f in features_at(context, 0)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("op", EDITABLE)
def test_every_value_of_every_feature_can_be_asked_for_in_every_type(op):
    """An edit may be impossible, as a negative bound is in uint8, but it may not raise or spoil the model."""
    trials = list(in_every_type(plan_of(op)))
    assert trials
    for trial in trials:
        (context,) = trial.steps
        assert trial.plan.feeds
        for feature in (OP, *features_at(context, 0)):
            plans = (plan for value in feature.values for plan in feature.ways_to(context, value))
            for edited in filter(None, map(refit, plans)):
                onnx.checker.check_model(edited.model)
                assert read_all(edited)


def test_the_types_are_more_than_those_drawn():
    assert {trial.steps[0].x.dtype.name for trial in in_every_type(plan_of("Clip"))} == set(TYPES) - {"bool"}


def test_an_input_after_a_constant_node_stays_the_data(trial_of):
    graph = "g (float[2] x) => (float[2] y) { c = Constant<value = float {1}>() y = Sub(c, x) }"
    assert list(trial_of(graph, [1, 2]).lifted().feeds) == ["x"]
