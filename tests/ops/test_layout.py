"""The ops that only rearrange elements: Split's meaning, computed operands, and the near misses drawn."""

from functools import cache

import numpy as np
import pytest

from padfuzz.interpreter import interpret
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.model.case import Case, Node
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.core.values import Invalid, Unknown
from padfuzz.ops.shaping.computed import COMPUTED_SHAPE, FORMS
from padfuzz.plans.edits import repaired
from padfuzz.reduce.driver import minimize
from padfuzz.strategies._scope import campaign_scope


def lone(op, sizes, opset=18, **attrs):
    return Plan(opset, {"x": Tensor(sizes, "float32")}, (Step(op, ("x",), ("y",), attrs),), ("y",))


def output_shape_at(plan, shape):
    """What the plan's nodes give for an input of other sizes."""
    case = from_plan(plan).case._replace(inputs={"x": np.ones(shape, np.float32)})
    return Trial(case).expected[0].shape


def part_lengths(opset, size, count, operand=None, **attrs):
    constants = {} if operand is None else {"split": np.array(operand, np.int64)}
    outputs = tuple(f"y{i}" for i in range(count))
    node = Node("Split", ("x", *constants), outputs, attrs)
    values = interpret(Case(opset, [node], {"x": np.arange(size)}, constants, outputs)).values
    assert np.concatenate([values[name] for name in outputs]).tolist() == list(range(size))
    return [len(values[name]) for name in outputs]


@cache
def drawn(pattern, count):
    scope = campaign_scope((), (), (pattern,))
    return [from_plan(scope.seeded(1, index)) for index in range(count)]


def test_split_follows_the_text_of_each_opset():
    assert part_lengths(2, 6, 3) == [2, 2, 2]
    assert part_lengths(11, 5, 3, split=(1, 0, 4), axis=-1) == [1, 0, 4]
    assert part_lengths(13, 5, 2, [2, 3]) == [2, 3]
    assert part_lengths(18, 7, 3, num_outputs=3) == [3, 3, 1]


@pytest.mark.parametrize(
    ("arguments", "attrs", "error"),
    [
        ((13, 5, 2), {}, Invalid),
        ((13, 5, 2, [2, 2]), {}, Invalid),
        ((13, 5, 3, [2, 3]), {}, Invalid),
        ((18, 4, 2), {}, Invalid),
        ((18, 4, 2, [2, 2]), {"num_outputs": 2}, Invalid),
        ((18, 4, 3), {"num_outputs": 3}, Unknown),
        ((10, 4, 2), {"axis": -1}, Unknown),
    ],
)
def test_split_has_no_answer_where_the_spec_gives_none(arguments, attrs, error):
    with pytest.raises(error):
        part_lengths(*arguments, **attrs)


def test_a_split_keeps_the_outputs_that_nothing_reads():
    trial = from_plan(lone("Split", (6,), 13, num_outputs=3))
    assert len(trial.case.nodes[0].outputs) == 3
    assert trial.expected[0].shape == (2,)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("taken", [(1, 2, None, 0), (-2, -1, None, -3)])
@pytest.mark.parametrize("form", FORMS)
def test_a_computed_shape_follows_the_input(form, taken, opset):
    plan = lone("Reshape", (2, 3, 4), opset, shape=(3, 4, 1, 2), taken=taken, taken_by=form)
    assert output_shape_at(plan, (5, 6, 7)) == (6, 7, 1, 5)
    resized = repaired(plan._replace(feeds={"x": Tensor((5, 6, 7), "float32")}))
    assert resized.steps[0].attrs["shape"] == (6, 7, 1, 5)


def test_a_computed_shape_is_reduced_to_a_constant_only_if_the_fault_allows():
    trial = from_plan(lone("Reshape", (2, 3, 4), shape=(4, 3, 2), taken=(2, 1, 0), taken_by="sliced"))
    assert len(minimize(trial, lambda t: t.plan.steps[0].op == "Reshape", 300).case.nodes) == 1
    least = minimize(trial, lambda t: len(t.case.nodes) > 1, 300)
    assert COMPUTED_SHAPE.read(least.steps[0]) in FORMS
    assert least.steps[0].x.size == 1


@pytest.mark.parametrize("axes", [{}, {"axes": (-1,)}])
def test_pads_computed_from_shape_are_same_padding_at_any_size(axes):
    """For a kernel of 3 and a stride of 2, that makes the length odd, and one more than twice the windows."""
    plan = lone("Pad", (1, 1, 4), pads=(0, 0, 0, 0, 0, 1), computed=True, input_shape=(1, 1, 4), **axes)
    assert [output_shape_at(plan, (2, 1, size))[2] for size in range(3, 9)] == [5, 5, 7, 7, 9, 9]


@pytest.mark.parametrize("pads", [(2, 0, -1, 3), (-1, -2, 0, 1), (0, 3, 0, -3)])
def test_any_pads_can_be_computed_from_shape(pads):
    plain = lone("Pad", (4, 5), pads=pads)
    computed = lone("Pad", (4, 5), pads=pads, computed=True, input_shape=(4, 5))
    np.testing.assert_array_equal(from_plan(computed).expected[0], from_plan(plain).expected[0])


def of_two_steps(trials):
    return [trial for trial in trials if len(trial.steps) == 2]


def test_two_slices_halve_axes_of_odd_and_even_length_in_either_order():
    seen = set()
    for trial in of_two_steps(drawn("slice-halves", 400)):
        x = trial.steps[0].x
        halves = np.split(x, [x.shape[-1] // 2], -1)
        for order in (1, -1):
            if all(np.array_equal(c.y, half) for c, half in zip(trial.steps, halves[::order], strict=True)):
                seen.add((x.shape[-1] % 2, order))
    assert seen == {(0, 1), (0, -1), (1, 1), (1, -1)}


@pytest.mark.parametrize("op", ["Slice", "Pad", "Transpose", "Reshape", "Expand", "Concat"])
def test_a_node_that_does_nothing_is_drawn_and_so_is_one_that_does(op):
    firsts = [trial.steps[0] for trial in drawn("slice-whole" if op == "Slice" else "idle", 150)]
    assert {np.array_equal(c.x, c.y) for c in firsts if c.step.op == op} == {True, False}


def test_two_transposes_often_cancel_and_often_do_not_commute():
    kinds = []
    for trial in of_two_steps(drawn("transpose-transpose", 240)):
        first, second = (c.attrs.get("perm", range(c.x.ndim)[::-1]) for c in trial.steps)
        both = [first[axis] for axis in second]
        if both == sorted(both):
            kinds.append("cancel")
        elif both != [second[axis] for axis in first]:
            kinds.append("order matters")
    assert min(kinds.count("cancel"), kinds.count("order matters")) >= 10


@pytest.mark.parametrize("pattern", ["view-computed", "pad-same"])
def test_what_is_computed_from_shape_is_read_back_as_it_was_written(pattern):
    def outline(trial):
        return [(node.op, node.attrs) for node in trial.case.nodes]

    scope, computed = campaign_scope((), (), (pattern,)), 0
    for index in range(150):
        trial = from_plan(scope.seeded(0, index))
        if "Shape" in [node.op for node in trial.case.nodes]:
            computed += 1
            again = from_plan(Trial(trial.case, strict=False).lifted())
            np.testing.assert_equal(outline(again), outline(trial))
    assert computed > 30
