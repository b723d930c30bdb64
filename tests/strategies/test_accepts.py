"""The generator gives an op only the inputs that it accepts."""

import hypothesis
import onnx
import pytest

from padfuzz import strategies
from padfuzz.errors import InputError
from padfuzz.interpreter.trial import try_from_plan
from padfuzz.ops import DRAWN
from padfuzz.ops.core.base import Sizes
from padfuzz.strategies._patterns import Pattern
from padfuzz.strategies._scope import Scope


def inputs_of(op, pattern):
    """The shapes that an op is given in some cases of a pattern."""
    scope = Scope(patterns=[pattern])
    trials = filter(None, (try_from_plan(scope.seeded(0, index)) for index in range(60)))
    return [context.x.shape for trial in trials for context in trial.steps if context.step.op == op]


@pytest.mark.parametrize("sizes", Sizes)
def test_the_graph_is_drawn_again_until_a_later_op_accepts_its_input(monkeypatch, sizes):
    monkeypatch.setattr(DRAWN["Relu"], "accepts", lambda x: len(x.shape) == 4 and x.shape[1] % 4 == 0)
    shapes = inputs_of("Relu", Pattern("picky", {"Conv": 1}, "Relu", sizes=sizes))
    assert len(shapes) > 50
    assert all(len(shape) == 4 and shape[1] % 4 == 0 for shape in shapes)


def test_a_block_keeps_to_the_ranks_of_its_ops(monkeypatch):
    monkeypatch.setattr(DRAWN["Resize"], "ranks", (3,))
    shapes = inputs_of("Resize", Pattern("one-rank", {"Conv": 1}, "Resize", sizes=Sizes.BLOCK))
    assert {len(shape) for shape in shapes} == {3}


def test_another_op_of_the_step_takes_what_one_does_not_accept(monkeypatch):
    monkeypatch.setattr(DRAWN["Relu"], "accepts", lambda x: False)
    pattern = Pattern("either", {"MaxPool": 1}, ("Relu", "Clip"))
    assert inputs_of("Clip", pattern)
    assert not inputs_of("Relu", pattern)


def test_a_pattern_that_no_input_suits_is_an_error(monkeypatch):
    monkeypatch.setattr(DRAWN["Relu"], "accepts", lambda x: False)
    with pytest.raises(InputError, match="pattern never accept none"):
        Scope(patterns=[Pattern("never", {"MaxPool": 1}, "Relu")]).seeded(0, 0)


def test_hypothesis_too_gives_only_inputs_that_are_accepted(monkeypatch):
    monkeypatch.setattr(DRAWN["LRN"], "accepts", lambda x: x.shape[1] > 2)
    settings = hypothesis.settings(database=None, derandomize=True, phases=[hypothesis.Phase.generate])
    example = hypothesis.find(strategies.single_nodes(ops=["LRN"]), lambda _: True, settings=settings)
    onnx.checker.check_model(example.model)
    assert example.inputs["x"].shape[1] > 2
