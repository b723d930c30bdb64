import numpy as np
import pytest

from padfuzz.interpreter.trial import from_plan, try_from_plan
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.plans.features import OPSET
from padfuzz.reduce.driver import complexity, minimize
from padfuzz.reduce.refit import refit
from padfuzz.reduce.regions import narrowed
from padfuzz.strategies._patterns import PATTERNS
from padfuzz.strategies._scope import Scope


def drawn(count, **scope):
    return list(filter(None, (try_from_plan(Scope(**scope).seeded(5, i)) for i in range(count))))


def dilated_conv(trial):
    return any(node.op == "Conv" and max(node.attrs.get("dilations", [1])) > 1 for node in trial.case.nodes)


def test_different_starts_reach_one_minimum():
    starts = list(filter(dilated_conv, drawn(120, ops=["Conv"])))[:8]
    minima = {minimize(trial, dilated_conv, 700).model for trial in starts}
    smallest = Step("Conv", ("x", Tensor((1, 1, 1), "float32", "weights")), ("y",), {"dilations": (2,)})
    assert len(starts) == 8
    assert minima == {
        from_plan(Plan(13, {"x": Tensor((1, 1, 1), "float32", "positive")}, (smallest,), ("y",))).model
    }


def test_padding_that_only_makes_a_size_is_taken_out():
    conv = Step("Conv", ("x", Tensor((5, 1, 1), "float32", "weights")), ("y",), {"pads": (0, 4)})
    start = from_plan(Plan(13, {"x": Tensor((1, 1, 1), "float32")}, (conv,), ("y",)))
    smallest = minimize(start, lambda trial: trial.expected[0].shape[1:] == (5, 5), 700)
    assert not smallest.plan.steps[0].attrs


def test_the_budget_is_kept_and_every_step_is_simpler():
    start, asked = max(drawn(30), key=complexity), []
    minimize(start, lambda trial: asked.append(complexity(trial)) or True, 5)
    assert len(asked) == 5 and asked == sorted(set(asked), reverse=True) and asked[0] < complexity(start)


def test_a_users_values_survive_only_where_the_fault_needs_them():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(8, 8, 3, 3))
    weights[5, 6, 1, 2] = 1234.5
    conv = Step("Conv", ("x", literal(weights, "float32")), ("y",), {})
    start = from_plan(Plan(13, {"x": literal(rng.normal(size=(1, 8, 9, 9)), "float32")}, (conv,), ("y",)))

    def values(trial):
        return {
            v
            for x in (*trial.case.inputs.values(), *trial.case.initializers.values())
            for v in x.ravel().tolist()
        }

    kept = values(minimize(start, lambda trial: 1234.5 in values(trial), 700, keep_op=True))
    assert kept & values(start) == {1234.5}


@pytest.mark.parametrize("guilty", [[0], [41, 42], [99], [97, 98, 99]])
def test_halving_finds_the_guilty_run_of_nodes(guilty):
    assert narrowed(list(range(100)), lambda nodes: set(guilty) <= set(nodes)) == guilty


def test_a_form_that_the_old_opset_lacked_does_not_appear_at_the_new_one():
    pad = Step("Pad", ("x",), ("y",), {"pads": (1, 0), "computed": True, "axes": (0,)}, "input")
    start = from_plan(Plan(10, {"x": Tensor((1,), "float32", "positive")}, (pad,), ("y",)))
    case = refit(*OPSET.write(start.steps[0], "19")).case
    assert (case.opset, len(case.nodes), list(case.inputs), list(case.initializers)) == (
        19,
        1,
        ["x"],
        ["pads"],
    )


def test_no_case_that_the_reducer_tries_has_a_scale_of_0():
    scales = []

    def keeps_its_ops(trial, start):
        nodes = [node for node in trial.case.nodes if "uantize" in node.op or node.op == "QLinearConv"]
        scales.extend(np.abs(trial.truth.values[node.inputs[1]]).min() for node in nodes)
        return len(trial.plan.steps) == len(start.plan.steps)

    for start in drawn(6, patterns=PATTERNS["quantized"]):
        minimize(start, lambda trial, start=start: keeps_its_ops(trial, start), 200, keep_op=True)
    assert len(scales) > 50 and min(scales) > 0
