"""What some misreadings of padding, resampling and quantized ops give on a small case."""

import numpy as np
import pytest

from padfuzz.ops.core.misreading import SPECIAL_CASES
from padfuzz.triage.predict import predicts

REQUANTIZED = "q = QuantizeLinear(x, scale, zero) t = DequantizeLinear(q, scale, zero)"
CASES = {
    "ignored-pad-axes": (
        "(float[1,2] x) => (float[1,3] y) <int64[4] pads = {0,0,1,0}, int64[2] axes = {1,0}>"
        "{ y = Pad(x, pads, , axes) }",
        [[1, 2]],
        [[1, 2], [0, 0]],
    ),
    "pad-copied-unless-larger": (
        "(float[2,2] x) => (float[2,1] y) <int64[4] pads = {0,-2,0,1}> { y = Pad(x, pads) }",
        [[1, 2], [3, 4]],
        [[1], [2]],
    ),
    "ignored-roi": (
        "(float[3] x) => (float[2] y) <float[2] roi = {0,0.5}, int64[1] sizes = {2}>"
        '{ y = Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, roi, , sizes) }',
        [1, 2, 3],
        [1, 3],
    ),
    "norm-of-mean": ("(float[1,1,2] x) => (float[1,1,1] y) { y = GlobalLpPool(x) }", [[[1, 7]]], [[[5]]]),
    "zero-point-before-rounding": (
        f"(float[3] x) => (float[3] t) <float scale = {{1}}, uint8 zero = {{1}}> {{ {REQUANTIZED} }}",
        [0.5, 1.5, 2.25],
        [1, 1, 2],
    ),
    "mean-pads-with-integer-zero": (
        f"(float[1,1,2] x) => (float[1,1,2] y) <float scale = {{2}}, uint8 zero = {{3}}> {{ {REQUANTIZED}"
        " y = AveragePool<kernel_shape=[2], pads=[0,1], count_include_pad=1>(t) }",
        [[[2, 4]]],
        [[[3, -1]]],
    ),
    "bias-rounded-to-sums": (
        "(float[1,1,1] x) => (float[1,1,1] y)"
        "<float scale = {2}, uint8 zero = {0}, int8[1,1,1] integers = {1}, float[1] b = {3}>"
        f"{{ {REQUANTIZED} w = DequantizeLinear(integers, scale) y = Conv(t, w, b) }}",
        [[[2]]],
        [[[8]]],
    ),
}


def test_a_pad_that_is_copied_loses_the_shift_of_one_axis_while_another_grows(trial_of):
    graph = "g (float[2,1] x) => (float[2,2] y) <int64[4] pads = {1,0,-1,1}> { y = Pad(x, pads) }"
    assert predicts(
        ("pad-copied-unless-larger",), trial_of(graph, [[1], [2]]), [np.float32([[1, 0], [2, 0]])]
    )


def test_a_softmax_of_one_axis_is_no_special_case_of_opset_13(trial_of):
    trial = trial_of("g (float[1,1,2] x) => (float[1,1,2] y) { y = Softmax(x) }", [[[1, 2]]], opset=11)
    outputs = [np.float32([[[1, 1]]])]
    assert predicts(("softmax-one-axis",), trial, outputs)
    assert not predicts(("softmax-as-13",), trial, outputs)
    assert "softmax-one-axis" not in SPECIAL_CASES


@pytest.mark.parametrize("name", CASES)
def test_a_misreading_predicts_the_wrong_answer_and_not_the_right_one(trial_of, name):
    graph, x, wrong = CASES[name]
    trial = trial_of(f"g {graph}", x)
    assert predicts((name,), trial, [np.float32(wrong)])
    assert not predicts((name,), trial, list(trial.expected))
