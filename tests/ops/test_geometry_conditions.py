"""The conditions on where windows, crops and samples lie, and edits that keep the rest of a step."""

import numpy as np
import pytest

from padfuzz.interpreter.trial import from_plan
from padfuzz.model.plan import Plan, Quantization, Step, Tensor, literal
from padfuzz.plans.features import FEATURES
from padfuzz.reduce.refit import refit


def alone(op, attrs, shape=(1, 1, 6), operands=()):
    step = Step(op, ("x", *operands), ("y",), attrs)
    return from_plan(Plan(19, {"x": Tensor(shape, "float32")}, (step,), ("y",))).steps[0]


def first_way(id, context, value):
    return refit(next(iter(FEATURES[id].ways_to(context, value)))).steps[0]


def window(kernel, stride=1, **more):
    return {"kernel_shape": (kernel,), "strides": (stride,), **more}


@pytest.mark.parametrize(
    ("id", "op", "lacks", "change"),
    [
        ("last_window_overhangs", "MaxPool", window(3, 2), {"ceil_mode": 1}),
        ("last_window_overhangs", "MaxPool", window(1, 2, ceil_mode=1), {"kernel_shape": (3,)}),
        ("negative_same", "MaxPool", window(3, 3, auto_pad="SAME_UPPER"), {"kernel_shape": (2,)}),
        ("negative_same", "MaxPool", window(2, 3), {"auto_pad": "SAME_LOWER"}),
        ("odd_total_padding", "MaxPool", window(3, auto_pad="SAME_UPPER"), {"strides": (2,)}),
        ("strided_unit_kernel", "MaxPool", window(2, 3), {"kernel_shape": (1,)}),
        ("window_in_padding", "MaxPool", window(2, pads=(1, 1)), {"pads": (2, 0)}),
        ("window_in_padding", "MaxPool", window(2, 3, pads=(0, 1)), {"pads": (0, 2)}),
        ("only_end_pads", "MaxPool", window(3, pads=(1, 2)), {"pads": (0, 2)}),
        ("only_begin_pads", "MaxPool", window(3), {"pads": (1, 0)}),
        ("spaced", "MaxPool", window(2), {"strides": (2,)}),
        ("spaced", "MaxPool", window(2), {"dilations": (2,)}),
        ("one_position", "MaxPool", window(5), {"kernel_shape": (6,)}),
        ("crop_above_length", "Pad", {"pads": (0, 0, -6, 0, 0, 8)}, {"pads": (0, 0, -7, 0, 0, 8)}),
        ("resize_before_start", "Resize", {"scales": (1.0, 1.0, 0.5)}, {"scales": (1.0, 1.0, 2.0)}),
        ("pad_some_axes", "Pad", {"pads": (0, 0, 1, 0, 0, 1), "axes": (0, 1, 2)}, {"axes": (2,)}),
        ("resize_some_axes", "Resize", {"scales": (1.0, 1.0, 2.0)}, {"axes": (-1,)}),
    ],
)
def test_one_change_brings_a_condition_about(id, op, lacks, change):
    assert FEATURES[id].read(alone(op, lacks)) == "no"
    assert FEATURES[id].read(alone(op, lacks | change)) == "yes"


@pytest.mark.parametrize(("some", "every"), [((1,), (0, 1, 2)), ((-2,), (-3, -2, -1)), ((2, 1), (0, 2, 1))])
def test_listing_every_axis_keeps_their_sign_and_their_order(some, every):
    context = alone("Pad", {"pads": (0, 1, 0, 0, 1, 0), "axes": some})
    assert first_way("pad_some_axes", context, "no").attrs["axes"] == every


def every_way(id, context, value):
    return [refit(plan).steps[0] for plan in FEATURES[id].ways_to(context, value)]


@pytest.mark.parametrize(("kernel", "strides"), [(1, [1, 2]), (2, [1])])
def test_only_a_dilation_without_effect_is_also_traded_for_a_stride(kernel, strides):
    ways = every_way("dilations", alone("MaxPool", window(kernel, dilations=(2,))), "absent")
    assert [way.axes[0].stride for way in ways] == strides
    assert not any("dilations" in way.attrs for way in ways)


@pytest.mark.parametrize(("pads", "batches"), [((0, 1), [1, 2]), ((0, 0), [1])])
def test_a_bias_is_also_taken_from_two_images_if_a_window_has_nothing_else(pads, batches):
    operands = (Tensor((1, 1, 1), "float32", "weights"), Tensor((1,), "float32", "weights"))
    ways = every_way("bias", alone("Conv", {"pads": pads}, operands=operands), "no")
    assert [len(way.x) for way in ways] == batches


@pytest.mark.parametrize(("length", "lengths"), [(1, [1, 3]), (2, [2])])
def test_a_mode_is_also_tried_on_more_than_one_element(length, lengths):
    context = alone("Resize", {"scales": (1.0, 1.0, 1.0), "mode": "linear"}, (1, 1, length))
    assert [way.x.size for way in every_way("resize_mode", context, "nearest")] == lengths


@pytest.mark.parametrize(("value", "words"), [(-7.0, "a negative Pad value"), (7.0, ""), (-np.inf, "")])
def test_a_negative_pad_value_has_words_of_its_own(value, words):
    context = alone("Pad", {"pads": (0, 0, 1, 0, 0, 1), "value": np.float32(value)})
    assert FEATURES["pad_value"].exactly(context) == words


@pytest.mark.parametrize(
    ("dtype", "zero", "named"), [("uint8", 0, True), ("uint8", 3, False), ("int8", 0, False)]
)
def test_weights_that_cannot_be_negative_have_words_of_their_own(dtype, zero, named):
    weights = Tensor((1, 1, 1), "float32", "weights", quantized=Quantization(dtype, (1.0,), (zero,)))
    assert bool(FEATURES["weight_type"].exactly(alone("Conv", {}, operands=(weights,)))) is named


def test_resized_channels_stay_resized_in_the_other_direction():
    context = alone("Resize", {"scales": (1.0, 2.0, 1.0)})
    assert first_way("resize_direction", context, "down").attrs["scales"] == (1, 0.5, 1)


@pytest.mark.parametrize(("coordinate", "reaches"), [(0.5, "no"), (1e10, "yes")])
def test_a_point_outside_reaches_outside_even_an_input_of_one_element(coordinate, reaches):
    grid = literal([[[[0, coordinate]]]], "float32")
    context = alone("GridSample", {"align_corners": 1}, (1, 1, 1, 1), (grid,))
    assert FEATURES["grid_reads_padding"].read(context) == reaches
