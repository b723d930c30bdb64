"""A way of holding an operand that a runtime never takes is a gap, and excuses no other way."""

import pytest

from padfuzz.interpreter.trial import from_plan
from padfuzz.model.plan import STORAGES, Plan, Step, Tensor

ONLY_CONSTANTS = """
made = {name for node in model.graph.node if node.op_type != "Constant" for name in node.output}
if any(name in made for node in model.graph.node if node.op_type == "Conv" for name in node.input[1:]):
    raise KeyError("w")
"""
NO_DEFAULTS = "if any(tensor.name in inputs for tensor in model.graph.initializer): raise KeyError('w')"


@pytest.mark.parametrize(
    ("body", "lacking", "words"),
    [(NO_DEFAULTS, "default", "is an input with a default"), (ONLY_CONSTANTS, "computed", "a node computes")],
)
def test_only_the_way_that_never_runs_is_a_gap(started, with_body, body, lacking, words):
    fails_on_sevens = "if inputs['x'].shape[-1] == 7: raise IndexError('7')\n"
    target = started(with_body(fails_on_sevens + body))

    def verdict(storage, size):
        conv = Step("Conv", ("x", Tensor((1, 1, 2), "float32", "weights")), ("y",), {}, storage)
        return target.judge(from_plan(Plan(18, {"x": Tensor((1, 1, size), "float32")}, (conv,), ("y",))))

    assert verdict(lacking, 3).message == f"Conv with an operand that {words}"
    for storage in set(STORAGES) - {lacking}:
        assert verdict(storage, 3).right and verdict(storage, 7).failed
