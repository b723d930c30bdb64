"""Conditions hold where their words say, and a feature's narrower words fit the step."""

import numpy as np
import pytest

from padfuzz.interpreter.trial import from_plan
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.plans.features import FEATURES

INT64_MAX = 2**63 - 1


def context_of(op, shape, *operands, data="positive", dtype="float32", ways=None, **attrs):
    step = Step(op, ("x", *operands), ("y",), attrs)
    step = step.with_storages(ways) if ways else step
    return from_plan(Plan(18, {"x": Tensor(shape, dtype, data)}, (step,), ("y",))).steps[0]


def ones(*shape):
    return Tensor(shape, "float32", np.ones(1))


def sliced(start, end, step=1):
    return context_of("Slice", (4,), starts=(start,), ends=(end,), steps=(step,))


def quantized(x):
    return context_of("QuantizeLinear", (1,), literal(2, "float32"), data=np.array([x]))


@pytest.mark.parametrize(
    ("id", "with_it", "without"),
    [
        ("constant_enlarges", context_of("Mul", (3, 1), ones(2)), context_of("Mul", (3, 2), ones(1, 1, 2))),
        ("matmul_vector", context_of("MatMul", (2,), ones(2, 2)), context_of("MatMul", (1, 2), ones(2, 2))),
        (
            "split_remainder",
            context_of("Split", (3,), num_outputs=2),
            context_of("Split", (3,), split=(2, 1)),
        ),
        ("flatten_no_rows", context_of("Flatten", (0, 2)), context_of("Flatten", (2, 0))),
        ("flatten_no_columns", context_of("Flatten", (2, 0)), context_of("Flatten", (0, 2))),
        ("flatten_moves_zero", context_of("Flatten", (1, 1, 0)), context_of("Flatten", (1, 0, 1))),
        (
            "concat_empty_across",
            context_of("Concat", (0, 1), ones(0, 2), axis=1),
            context_of("Concat", (2, 1), ones(2, 0), axis=1),
        ),
        ("slice_crossed", sliced(2, 1), sliced(1, 1)),
        ("slice_crossed", sliced(1, 2, -1), sliced(2, 1, -1)),
        ("slice_skips", sliced(2, 0, -1), sliced(3, 0, -1)),
        ("slice_huge_ends", sliced(0, 2**31), sliced(0, 2**31 - 1)),
        ("quantize_tie", quantized(-3), quantized(4)),
    ],
)
def test_a_feature_holds_where_its_words_say(id, with_it, without):
    assert (FEATURES[id].read(with_it), FEATURES[id].read(without)) == ("yes", "no")


@pytest.mark.parametrize(
    ("id", "context"), [("slice_huge_ends", sliced(1, INT64_MAX)), ("quantize_tie", quantized(1))]
)
def test_a_tie_or_a_huge_bound_can_be_taken_out(id, context):
    (plan,) = FEATURES[id].ways_to(context, "no")
    edited = from_plan(plan).steps[0]
    assert FEATURES[id].read(edited) == "no"
    assert edited.y.shape == context.y.shape


def conv(**more):
    return context_of("Conv", (1, 1, 2), ones(1, 1, 1), ones(1), **more)


@pytest.mark.parametrize(
    ("id", "context", "words"),
    [
        ("constant_along", context_of("Add", (2,), ones(2)), "a non-scalar constant"),
        ("constant_along", context_of("Add", (2, 2), ones(2, 1, 1)), "a constant along a new axis"),
        ("constant_along", context_of("Add", (2, 2), ones(2, 2)), ""),
        ("neutral_constant", context_of("Div", (2,), ones()), "an all-ones constant"),
        ("operand_count", context_of("Max", (2,), ones(), ones()), ""),
        (
            "operand_count",
            context_of("Max", (2,), ones(), ones(1)),
            "two constant operands of different shapes",
        ),
        ("slice_ends", sliced(0, -INT64_MAX), "an end below -dim"),
        ("slice_ends", sliced(0, 5), ""),
        ("slice_huge_ends", sliced(0, -INT64_MAX), "an end near INT64_MIN"),
        ("constants", conv(ways={1: "input", 2: "initializer"}), "non-constant W"),
        ("constants", conv(ways={1: "initializer", 2: "node"}), "B from a Constant node"),
        ("constants", conv(ways={1: "input", 2: "node"}), ""),
        ("constants", context_of("Max", (2,), ones(), ways={1: "input"}), ""),
        (
            "computed_constants",
            conv(ways={1: "computed", 2: "computed"}),
            "an operand from a Transpose without perm",
        ),
        (
            "input_defaults",
            conv(ways={1: "initializer", 2: "default"}),
            "an overridable initializer that defaults to 0",
        ),
        (
            "cast_to_integer",
            context_of("Cast", (2,), dtype="int8", data="negative", to=2),
            "an integer that the new type cannot hold",
        ),
        ("cast_to_integer", context_of("Cast", (2,), dtype="int8", to=2), ""),
        (
            "own_types",
            context_of(
                "BatchNormalization",
                (1, 1, 2),
                *[ones(1)] * 2,
                *[ones(1)._replace(dtype="float64")] * 2,
                own_types="statistics",
            ),
            "float64 mean and var for float32 X",
        ),
    ],
)
def test_narrower_words_fit_the_step(id, context, words):
    assert FEATURES[id].exactly(context) == words


@pytest.mark.parametrize(("second", "words"), [(0, ""), (1, "differing keepdims")])
def test_keepdims_of_two_means_are_compared(second, words):
    steps = (
        Step("ReduceMean", ("x",), ("t",), {"axes": (0,), "keepdims": 0}),
        Step("ReduceMean", ("t",), ("y",), {"axes": (0,), "keepdims": second}),
    )
    trial = from_plan(Plan(18, {"x": Tensor((2, 2, 2), "float32", "mixed")}, steps, ("y",)))
    assert FEATURES["mean_keepdims"].exactly(trial.steps[0]) == words


def clipped(low, high, **more):
    return context_of("Clip", (1,), min=np.float32(low), max=np.float32(high), **more)


def test_a_default_can_cross_the_bounds_of_a_clip_and_become_its_constant():
    context = clipped(0, 0, ways={1: "default", 2: "initializer"})
    assert [FEATURES["min_above_max"].read(each) for each in (context, clipped(0, 0))] == ["yes", "no"]
    plans = FEATURES["input_defaults"].ways_to(context, "no")
    assert {"min": 1, "max": 0} in [plan.steps[0].attrs for plan in plans]


def test_crossed_bounds_can_change_their_sign_and_stay_crossed():
    _, crossed = FEATURES["clip_min"].ways_to(clipped(1, 0), "negative")
    assert crossed.steps[0].attrs == {"min": -2, "max": -3}


@pytest.mark.parametrize(
    ("id", "op", "operands", "first", "second"),
    [
        ("split_counts_differ", "Split", (), {"num_outputs": 2}, {"num_outputs": 1}),
        ("epsilons_differ", "InstanceNormalization", (ones(2), ones(2)), {}, {"epsilon": 0.25}),
    ],
)
def test_twins_that_differ_can_be_made_alike(id, op, operands, first, second):
    steps = (Step(op, ("x", *operands), ("y",), first), Step(op, ("x", *operands), ("y1",), second))
    contexts = from_plan(Plan(18, {"x": Tensor((2, 2, 2), "float32", "mixed")}, steps, ("y", "y1"))).steps
    assert [FEATURES[id].read(context) for context in contexts] == ["no", "yes"]
    (alike,) = FEATURES[id].ways_to(contexts[1], "no")
    assert FEATURES[id].read(from_plan(alike).steps[1]) == "no"


def test_allowzero_can_go_while_the_shape_keeps_a_zero():
    step = Step("Reshape", ("x",), ("y",), {"shape": (0,), "allowzero": 1})
    context = from_plan(Plan(18, {"x": Tensor((1, 0), "float32", "mixed")}, (step,), ("y",))).steps[0]
    plan = next(iter(FEATURES["allowzero"].ways_to(context, "absent")))
    assert from_plan(plan).steps[0].attrs == {"shape": (1, 0, 1)}


def test_a_further_axis_leaves_a_reshape_and_its_symbolic_axes_as_they_were():
    step = Step("Reshape", ("x",), ("y",), {"shape": (3, 2)})
    plan = Plan(18, {"x": Tensor((2, 3), "float32", "mixed")}, (step,), ("y",), symbolic=True)
    _, appended, _ = FEATURES["rank"].ways_to(from_plan(plan).steps[0], "3")
    assert appended.steps[0].attrs["shape"] == (3, 2, 1)
    assert appended.spelling.open_axes == "batch"
