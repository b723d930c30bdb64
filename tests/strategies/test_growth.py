"""Graphs that are grown freely: any op may meet any other, and each graph is valid."""

from collections import Counter

import onnx
import pytest

from padfuzz.interpreter.trial import from_plan
from padfuzz.strategies import OPS
from padfuzz.strategies._patterns import FREE
from padfuzz.strategies._scope import Scope


@pytest.fixture(scope="module")
def plans():
    scope = Scope(patterns=[FREE])
    return [scope.seeded(0, index) for index in range(3000)]


def in_a_row(plan):
    return [(step.op, reader.op) for step in plan.steps for reader in plan.readers(step.outputs[0])]


def test_grown_graphs_are_valid(plans):
    for plan in plans[:600]:
        onnx.checker.check_model(from_plan(plan).model, full_check=True)


def test_every_op_reads_and_is_read(plans):
    pairs = {pair for plan in plans for pair in in_a_row(plan)}
    assert {second for _, second in pairs} == set(OPS)
    assert {first for first, _ in pairs} >= set(OPS) - {"ConvInteger"}  # No op is drawn on its int32.
    assert {("AveragePool", "AveragePool"), ("Conv", "Conv"), ("Slice", "Slice")} <= pairs
    # A graph has about two pairs, so these are enough for a good third of all that there could be.
    assert len(pairs) > len(OPS) ** 2 / 3


def test_steps_stand_side_by_side_are_repeated_and_are_joined(plans):
    seen = Counter()
    for plan in plans:
        first = plan.readers("x")
        seen["side by side"] += len(first) > 1
        seen["repeated"] += (
            len({(step.op, str(step.attrs)) for step in first if step.attrs}) == 1 < len(first)
        )
        seen["joined"] += any(len(set(step.names_read)) > 1 for step in plan.steps)
    assert min(seen.values()) > 30


def test_a_grown_graph_keeps_to_the_limits():
    scope = Scope(["LRN"], [13], [FREE], dtypes=["float32"], ranks=[4], max_size=3)
    for plan in (scope.seeded(0, index) for index in range(100)):
        x = plan.feeds["x"]
        assert "LRN" in [step.op for step in plan.steps]
        assert (plan.opset, x.dtype, len(x.shape)) == (13, "float32", 4) and max(x.shape) <= 3
