"""Which steps exporters do not write, and the conditions that depend on values or on earlier steps."""

import numpy as np
import pytest

from padfuzz.interpreter.trial import from_plan
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.ops import OPS
from padfuzz.plans.features import FEATURES, features_at

X = Tensor((1, 1, 6), "float32")
KERNEL = {"kernel_shape": (2,)}
DOUBLED = {"scales": (1.0, 1.0, 2.0)}
PADS = {"pads": (0, 0, 1, 0, 0, 1)}


def alone(op, attrs, x=X, outputs=("y",)):
    inputs = ("x", Tensor((1, 1, 3), "float32", "weights")) if op == "ConvTranspose" else ("x",)
    return from_plan(Plan(19, {"x": x}, (Step(op, inputs, outputs, attrs),), outputs)).steps[0]


@pytest.mark.parametrize(
    ("op", "usual", "change"),
    [
        ("AveragePool", KERNEL | {"dilations": (1,)}, {"dilations": (2,)}),
        ("LpPool", KERNEL, {"dilations": (2,)}),
        ("MaxPool", KERNEL | {"dilations": (2,), "ceil_mode": 1}, {"auto_pad": "VALID"}),
        ("AveragePool", KERNEL | {"auto_pad": "SAME_UPPER"}, {"count_include_pad": 1}),
        ("ConvTranspose", {"strides": (2,), "output_padding": (1,)}, {"output_shape": (12,)}),
        ("ConvTranspose", {"strides": (2,), "output_shape": (12,)}, {"output_padding": (1,)}),
        ("Pad", PADS | {"value": np.float32(7)}, {"mode": "edge"}),
        ("Resize", DOUBLED | {"exclude_outside": 0}, {"exclude_outside": 1}),
        ("Resize", DOUBLED | {"mode": "cubic", "exclude_outside": 1}, {"mode": "linear"}),
        ("Resize", DOUBLED | {"mode": "linear", "antialias": 1, "exclude_outside": 1}, {"mode": "nearest"}),
        ("Resize", DOUBLED | {"cubic_coeff_a": -0.75}, {"cubic_coeff_a": -0.5}),
        ("Resize", DOUBLED | {"mode": "linear", "nearest_mode": "floor"}, {"extrapolation_value": 7.0}),
    ],
)
def test_one_more_attribute_makes_a_step_unusual(op, usual, change):
    assert not OPS[op].is_unusual(alone(op, usual))
    assert OPS[op].is_unusual(alone(op, usual | change))


@pytest.mark.parametrize(("dtype", "unusual"), [("float32", False), ("uint8", True), ("int8", True)])
def test_indices_are_unusual_on_8_bit_types(dtype, unusual):
    x = X._replace(dtype=dtype)
    assert not OPS["MaxPool"].is_unusual(alone("MaxPool", KERNEL, x))
    assert OPS["MaxPool"].is_unusual(alone("MaxPool", KERNEL, x, ("y", "indices"))) == unusual


@pytest.mark.parametrize(("op", "attrs"), [("MaxPool", KERNEL), ("GlobalMaxPool", {})])
@pytest.mark.parametrize(
    ("dtype", "bottom"), [("float32", -np.inf), ("float16", -65504), ("int8", -128), ("uint8", 0)]
)
def test_a_window_of_nothing_but_the_lowest_value(op, attrs, dtype, bottom):
    feature = FEATURES["lowest_maximum"]
    whole = alone(op, attrs, literal([[[bottom, bottom]]], dtype))
    half = alone(op, attrs, literal([[[bottom, 1]]], dtype))
    assert feature in features_at(whole, 0)
    assert (feature.read(whole), feature.read(half)) == ("yes", "no")
    assert OPS[op].is_unusual(whole) == (dtype != "uint8")
    assert not OPS[op].is_unusual(half)


@pytest.mark.parametrize(
    ("chain", "met"),
    [
        ([{"min": 0, "max": 1}, {"min": 2}], {"min_above_earlier_max"}),
        ([{"max": -1}, "Relu"], {"min_above_earlier_max"}),
        ([{"max": 1}, "Relu", {"min": 2}], {"min_above_earlier_max"}),
        (["Relu", {"max": -1}], {"max_below_earlier_min"}),
        ([{"min": 0, "max": 2}, {"min": 2, "max": 6}], set()),
        ([{"max": 1}, "LeakyRelu", {"min": 2}], set()),
        ([{"min": 2}], set()),
    ],
)
def test_bounds_that_do_not_overlap(chain, met):
    steps = []
    for i, link in enumerate(chain):
        if isinstance(link, str):
            steps.append(Step(link, (f"t{i}",), (f"t{i + 1}",), {}))
        else:
            bounds = {name: np.float32(bound) for name, bound in link.items()}
            steps.append(Step("Clip", (f"t{i}",), (f"t{i + 1}",), bounds))
    last = from_plan(Plan(19, {"t0": X}, tuple(steps), steps[-1].outputs)).steps[-1]
    assert {f.id for f in OPS[last.step.op].features if f.read(last) == "yes"} == met
