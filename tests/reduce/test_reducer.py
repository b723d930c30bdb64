import numpy as np
import pytest

from padfuzz.interpreter.trial import from_plan, try_from_plan
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.reduce.driver import complexity, minimize
from padfuzz.reduce.features import OPSET
from padfuzz.reduce.passes import sited_features
from padfuzz.reduce.refit import refit
from padfuzz.reduce.regions import narrowed
from padfuzz.reduce.site import Site
from padfuzz.reduce.tapes import shrink_tape
from padfuzz.strategies._blocks import tape_of
from padfuzz.strategies._scope import Scope


def drawn(count, **scope):
    return list(filter(None, (try_from_plan(Scope(**scope).plan(tape_of(5, i))) for i in range(count))))


def dilated_conv(trial):
    return any(node.op == "Conv" and max(node.attrs.get("dilations", [1])) > 1 for node in trial.case.nodes)


def test_different_starts_reach_one_minimum():
    starts = list(filter(dilated_conv, drawn(60, ops=["Conv"])))[:8]
    minima = {minimize(trial, dilated_conv, 700).model for trial in starts}
    smallest = Step("Conv", ("x", Tensor((1, 1, 1), "float32", "weights")), ("y",), {"dilations": (2,)})
    assert len(starts) == 8
    assert minima == {
        from_plan(Plan(13, {"x": Tensor((1, 1, 1), "float32", "positive")}, (smallest,), ("y",))).model
    }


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


def test_every_feature_can_be_set_to_something_else():
    reached, seen = set(), set()
    for trial in drawn(150):
        for site, feature in sited_features(trial):
            seen.add(feature.name)
            for value in (v for v in feature.values if v != feature.of(site) and feature.name not in reached):
                for edited in filter(None, map(refit, feature.write(site, value))):
                    if any(f is feature and f.of(s) == value for s, f in sited_features(edited)):
                        reached.add(feature.name)
    assert reached == seen and len(seen) > 30


def test_hypothesis_zeroes_the_choices_that_do_not_matter():
    tape = bytes(range(1, 97))
    shrunk = shrink_tape(tape, lambda data: data[50] == tape[50], 500)
    assert shrunk[50] == tape[50] and shrunk[:4] == tape[:4] and shrunk.count(0) == 96 - 4 - 3


@pytest.mark.parametrize("guilty", [[0], [41, 42], [99], [97, 98, 99]])
def test_halving_finds_the_guilty_run_of_nodes(guilty):
    assert narrowed(list(range(100)), lambda nodes: set(guilty) <= set(nodes)) == guilty


def test_a_form_that_the_old_opset_lacked_does_not_appear_at_the_new_one():
    pad = Step("Pad", ("x",), ("y",), {"pads": (1, 0), "computed": True, "axes": (0,)})
    start = from_plan(Plan(10, {"x": Tensor((1,), "float32", "positive")}, (pad,), ("y",), constants="input"))
    case = refit(*OPSET.write(Site(start, 0), "19")).case
    assert (case.opset, len(case.nodes), list(case.inputs), list(case.initializers)) == (
        19,
        1,
        ["x"],
        ["pads"],
    )
