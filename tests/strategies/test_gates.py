"""The gates and stems: they are drawn as exporters write them, expose wrong fusions, and reduce."""

from functools import cache

import numpy as np
import onnx
import pytest

from padfuzz.interpreter.trial import from_plan
from padfuzz.judge.compare import all_match
from padfuzz.model.edits import with_steps
from padfuzz.reduce.driver import minimize
from padfuzz.strategies._patterns import PATTERNS
from padfuzz.strategies._patterns.gates import GATES
from padfuzz.strategies._scope import Scope
from padfuzz.triage.predict import changes_answer


@cache
def drawn(pattern, count=30):
    scope = Scope(opsets=[20], patterns=PATTERNS[pattern], dtypes=["float32"], one_graph=True)
    return [from_plan(scope.seeded(5, index)) for index in range(count)]


def last(trial, op):
    return [context for context in trial.steps if context.step.op == op][-1]


@pytest.mark.parametrize("pattern", GATES, ids=lambda pattern: pattern.name)
def test_each_pattern_is_drawn_valid(pattern):
    scope = Scope(patterns=[pattern])
    for index in range(8):
        onnx.checker.check_model(from_plan(scope.seeded(5, index)).model, full_check=True)


@pytest.mark.parametrize("pattern", ["squeeze-excite", "channel-gate"])
def test_a_channel_gate_broadcasts_over_the_blocks_input(pattern):
    products = [last(trial, "Mul") for trial in drawn(pattern)]
    for product in products:
        gate = product.value(product.step.inputs[1])
        assert gate.shape == (*product.x.shape[:2], *[1] * (gate.ndim - 2))
    assert sum(product.x[0, 0].size > 1 and product.x.shape[1] > 1 for product in products) > 10


@pytest.mark.parametrize("pattern", ["focus", "focus-by-axis"])
def test_a_stem_is_mostly_yolos_and_sometimes_nearly(pattern):
    is_yolos = []
    for trial in drawn(pattern, 60):
        x = trial.case.inputs["x"]
        if x.shape[2] % 2 == x.shape[3] % 2 == 0:
            phases = [x[..., ::2, ::2], x[..., 1::2, ::2], x[..., ::2, 1::2], x[..., 1::2, 1::2]]
            is_yolos.append(np.array_equal(last(trial, "Concat").y, np.concatenate(phases, 1)))
    assert len(is_yolos) / 3 < sum(is_yolos) < len(is_yolos)


@pytest.mark.parametrize(("right", "wrong"), [("Sigmoid", "HardSigmoid"), ("Sigmoid", "Tanh")])
def test_most_silus_expose_another_gate(right, wrong):
    def exposes(trial):
        plan = with_steps(trial.plan, lambda step: step._replace(op=wrong) if step.op == right else step)
        return not all_match(trial.truth.answers[0].outputs, from_plan(plan).expected)

    assert sum(map(exposes, drawn("silu"))) >= 25


def test_most_layers_expose_hard_swish_computed_as_relu():
    scope = Scope(["HardSwish"], patterns=PATTERNS["window-smooth"], one_graph=True)
    trials = [from_plan(scope.seeded(5, index)) for index in range(30)]
    assert sum(changes_answer("hard-swish-as-relu", trial) for trial in trials) >= 18


def test_a_gate_taken_for_hard_swish_reduces_to_its_two_nodes():
    def fails(trial):
        return changes_answer("gate-as-hard-swish", trial)

    least = minimize(next(filter(fails, drawn("squeeze-excite"))), fails, 200)
    assert [step.op for step in least.plan.steps] == ["HardSigmoid", "Mul"]
    assert sum(x.size for x in least.case.inputs.values()) <= 3


def test_a_value_times_its_own_gate_is_hard_swish():
    assert not any(changes_answer("gate-as-hard-swish", trial) for trial in drawn("hard-swish"))


def test_a_stem_reduces_to_the_slices_that_a_fault_needs():
    def fails(trial):
        slices = {step.outputs[0] for step in trial.plan.steps if step.op == "Slice"}
        joins = [step for step in trial.plan.steps if step.op == "Concat"]
        return any(len(slices.intersection(step.names_read)) >= 2 for step in joins)

    for trial in drawn("focus")[:3]:
        least = minimize(trial, fails, 300)
        assert [step.op for step in least.plan.steps] == ["Slice", "Slice", "Concat"]
        assert len(least.plan.steps[-1].inputs) == 2
        assert sum(x.size for x in least.case.inputs.values()) <= 4
