"""Every value of every feature can be asked for, in every type that a user's model may have."""

import math
import warnings
from collections import defaultdict
from contextlib import suppress
from functools import cache

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.numpy_helper import to_array

from padfuzz.interpreter import Unknown
from padfuzz.interpreter.trial import Trial, from_plan, try_from_plan
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.edits import retyped
from padfuzz.model.plan import literal
from padfuzz.ops import DRAWN, OPS
from padfuzz.plans.features import OP, features_at
from padfuzz.reduce.refit import refit
from padfuzz.strategies._scope import Scope

TYPES = (
    *("float16", "float32", "float64", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
OPSET = 21
WITHOUT_DATA = {"Constant", UNDEFINED_OP}
FOREIGN = {op for op in OPS if not onnx.defs.has(op)}
"""onnx has no schema for these, so no edit of them is ever tried."""
EDITABLE = sorted(set(OPS) - WITHOUT_DATA - FOREIGN)


@cache
def node_tests():
    """By op, those of ONNX's own node tests that have that op alone, and only tensors of covered types."""
    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases(None)
    by_op = defaultdict(list)
    for test in tests:
        if test.model and len(test.model.graph.node) == 1:
            inputs = [to_array(x) if isinstance(x, onnx.TensorProto) else x for x in test.data_sets[0][0]]
            if all(isinstance(x, np.ndarray | np.generic) and x.dtype.name in TYPES for x in inputs):
                feeds = {
                    info.name: np.asarray(x) for info, x in zip(test.model.graph.input, inputs, strict=True)
                }
                by_op[test.model.graph.node[0].op_type].append((test.model, feeds))
    return by_op


def plan_of_a_node_test(op):
    """The smallest of ONNX's node tests for an op that the interpreter answers."""

    def size(test):
        """An empty tensor comes last, since no edit of it has an effect."""
        return sum(x.size or math.inf for x in test[1].values())

    for model, feeds in sorted(node_tests()[op], key=size):
        with suppress(Unknown):
            return Trial.of(model, feeds).lifted()
    raise AssertionError(f"the interpreter answers none of ONNX's node tests for {op}")


def plan_of(op):
    """A case of this op alone."""
    if op not in DRAWN:
        return plan_of_a_node_test(op)
    opset = next(n for n in range(OPSET, 0, -1) if not onnx.defs.get_schema(op, n).deprecated)
    scope = Scope([op], opsets=[opset])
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
