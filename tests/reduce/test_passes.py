"""Each reduction pass proposes the step that it is there for, and the driver runs each."""

import numpy as np
import pytest

from padfuzz.interpreter.trial import from_plan
from padfuzz.model.edits import with_step
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.model.spelling import Decoy, Spelling
from padfuzz.reduce import driver, joint_passes, passes
from padfuzz.reduce.refit import refit


def plan_of(x, *steps, opset=13, **more):
    x = x if isinstance(x, Tensor) else Tensor(x, "float32")
    names = ["x", *(f"t{i}" for i in range(len(steps) - 1)), "y"]
    made = [
        Step(op, (names[i], *operands), (names[i + 1],), attrs)
        for i, (op, attrs, *operands) in enumerate(steps)
    ]
    return Plan(opset, {"x": x}, tuple(made), ("y",), **more)


def pool(kernel=(1,), op="MaxPool", **attrs):
    return op, {"kernel_shape": kernel, **attrs}


def weights(*shape):
    return Tensor(shape, "float32", "weights")


def side_by_side(shape, *steps, inputs=("x", "x")):
    made = [
        Step(op, (name, *operands), (y,), attrs)
        for name, y, (op, attrs, *operands) in zip(inputs, ("y", "y1"), steps, strict=True)
    ]
    return Plan(13, dict.fromkeys(inputs, Tensor(shape, "float32")), tuple(made), ("y", "y1"))


def part(start, end):
    return "Slice", {"starts": (start,), "ends": (end,)}


RELU, RAMP = ("Relu", {}), np.arange(5000.0)
BIASED = plan_of((1, 1, 1), ("Conv", {}, weights(1, 1, 1), weights(1)))
POINT = literal([[[[0.5, 0]]]], "float32")
SAMPLED = plan_of((1, 1, 2, 2), ("GridSample", {}, POINT), opset=19)
CASES = {
    passes.held_coordinates: [
        (
            plan_of((1, 1, 2, 2), ("GridSample", {}, "grid"), opset=19)._replace(
                feeds=SAMPLED.feeds | {"grid": POINT}
            ),
            SAMPLED,
        )
    ],
    passes.fewer_steps: [
        (plan_of((1, 1, 2), RELU, pool(), RELU), plan_of((1, 1, 2), RELU, pool())),
        (plan_of((1, 1, 2), pool(), RELU, pool()), plan_of((1, 1, 2), pool(), pool())),
        (plan_of((1, 1, 2), pool((2,)), RELU), plan_of(literal([[[2]]], "float32"), RELU)),
    ],
    passes.all_at_once: [
        (
            plan_of((2, 3, 9), pool((4,), strides=(3,)), symbolic=True),
            plan_of((1, 1, 2), pool((2,), strides=(2,))),
        ),
    ],
    passes.fewer_decoys: [
        (
            plan_of((1,), RELU, spelling=Spelling(decoys=(Decoy("x", "_min"), Decoy("x", "_max")))),
            plan_of((1,), RELU, spelling=Spelling(decoys=(Decoy("x", "_max"),))),
        )
    ],
    passes.plain_storage: [
        (
            with_step(BIASED, 0, BIASED.steps[0]._replace(constants="input")),
            with_step(BIASED, 0, BIASED.steps[0].with_storages({1: "initializer", 2: "input"})),
        )
    ],
    passes.fewer_axes: [(plan_of((1, 1, 2, 3), pool((2, 3))), plan_of((1, 1, 3), pool((3,))))],
    passes.plain_values: [
        (plan_of(literal([0.3, 0.7], "float32"), RELU), plan_of((2,), RELU)),
        (plan_of(literal([0.3, 0.7], "float32"), RELU), plan_of(literal([1, 0.7], "float32"), RELU)),
        (
            plan_of((1, 1, 1), ("Conv", {}, literal([[[0.3]]], "float32"))),
            plan_of((1, 1, 1), ("Conv", {}, weights(1, 1, 1))),
        ),
    ],
    passes.plain_steps: [
        (
            plan_of((1, 1, 1), ("Conv", {}, weights(1, 1, 1), weights(1))),
            plan_of((1, 1, 1), ("Conv", {}, weights(1, 1, 1))),
        ),
        (plan_of((2,), ("Reshape", {"shape": (1, 2)})), plan_of((2,), ("Reshape", {"shape": (2,)}))),
    ],
    passes.far_halves: [
        (plan_of(literal(RAMP, "float32"), RELU), plan_of(literal(RAMP[2500:], "float32"), RELU))
    ],
    passes.plain_features: [
        (plan_of((1, 1, 2), pool(ceil_mode=1)), plan_of((1, 1, 2), pool())),
        (plan_of((1, 1, 2), pool(), opset=21), plan_of((1, 1, 2), pool())),
    ],
    passes.plain_features_resized: [(plan_of((1, 1, 2), pool(ceil_mode=1)), plan_of((1, 1, 3), pool()))],
    passes.plain_op: [
        (
            plan_of((1, 1, 3), ("Conv", {"strides": (2,)}, weights(1, 1, 2))),
            plan_of((1, 1, 3), pool((2,), strides=(2,))),
        )
    ],
    passes.wider_windows: [
        (
            plan_of((1, 1, 2), pool(strides=(2,), ceil_mode=1)),
            plan_of((1, 1, 2), pool((2,), strides=(2,), ceil_mode=1)),
        )
    ],
    passes.smaller_numbers: [
        (plan_of((1, 1, 9), pool()), plan_of((1, 1, 8), pool())),
        (plan_of((5,), ("Pad", {"pads": (-2, 0)})), plan_of((5,), ("Pad", {"pads": (-1, 0)}))),
    ],
    passes.smaller_equals: [
        (
            plan_of((1, 6, 6), ("Mul", {}, weights(6))),
            plan_of((1, 2, 2), ("Mul", {}, weights(2))),
        )
    ],
    passes.every_smaller_size: [(plan_of((1, 1, 40), pool()), plan_of((1, 1, 17), pool()))],
    passes.smaller_together: [(plan_of((1, 1, 3), pool((3,))), plan_of((1, 1, 2), pool((2,))))],
    joint_passes.fewer_steps_same_inputs: [
        (
            side_by_side((1,), RELU, RELU, inputs=("x", "x1")),
            plan_of((1,), RELU)._replace(feeds=dict.fromkeys(("x", "x1"), Tensor((1,), "float32"))),
        )
    ],
    joint_passes.plain_fillers: [
        (side_by_side((1,), *[("Mul", {}, weights(1))] * 2), side_by_side((1,), RELU, RELU)),
        (plan_of((1, 1, 1), pool(), ("Mul", {}, weights(1))), plan_of((1, 1, 1), pool(), RELU)),
    ],
    joint_passes.plain_features_together: [
        (side_by_side((1, 1, 1), *[pool(ceil_mode=1)] * 2), side_by_side((1, 1, 1), pool(), pool()))
    ],
    joint_passes.halved_together: [
        (side_by_side((9,), part(0, 4), part(4, 9)), side_by_side((5,), part(0, 2), part(2, 5)))
    ],
}


def content(trial):
    """What a case computes, whatever its values are called."""
    case = trial.case
    arrays = [(x.shape, x.tolist()) for x in (*case.inputs.values(), *case.initializers.values())]
    return case.opset, case.symbolic, [(node.op, node.attrs) for node in case.nodes], arrays, len(case.inputs)


@pytest.mark.parametrize(
    ("propose", "before", "after"),
    [
        pytest.param(p, *pair, id=f"{p.__name__}-{i}")
        for p, pairs in CASES.items()
        for i, pair in enumerate(pairs)
    ],
)
def test_a_pass_proposes_a_simpler_case_and_the_driver_takes_it(propose, before, after):
    start, wanted = from_plan(before), content(from_plan(after))
    assert wanted in [content(trial) for trial in map(refit, propose(start)) if trial]
    assert content(driver.minimize(start, lambda trial: content(trial) == wanted, 5000)) == wanted


def test_every_pass_has_a_case():
    assert set(CASES) == {*driver._BOLD, *driver._SIZES_FIRST, *driver._COSTLY}
