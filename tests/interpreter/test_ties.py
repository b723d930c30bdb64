"""What the spec decides is judged exactly, and a tie that it leaves open permits its two sides alone."""

import numpy as np
import pytest

from padfuzz.interpreter import Unknown, interpret
from padfuzz.judge.compare import matches
from padfuzz.model.case import Case, Node

INF, NAN, LARGEST = np.inf, np.nan, float(np.finfo(np.float32).max)
ONE = np.float32(1)
TRANSFORM = "coordinate_transformation_mode"


def admits(truth, values, output=0):
    def fits(y):
        return matches(y, np.array(values, y.array.dtype).reshape(y.array.shape))

    return any(fits(answer.outputs[output]) for answer in truth.answers)


@pytest.mark.parametrize("scale", [1, 0.25, 3])
@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(1), np.int8(-3)])
def test_an_exact_tie_is_rounded_to_even_before_the_zero_point_is_added(solve, scale, zero):
    truth = solve("QuantizeLinear", np.float32([0.5, 1.5, 2.5]) * scale, np.float32(scale), zero)
    assert admits(truth, np.add([0, 2, 2], zero))
    for wrong in ([1, 2, 2], [0, 1, 2], [0, 2, 3], [0, 2, 1]):
        assert not admits(truth, np.add(wrong, zero))


def test_a_quotient_that_may_round_to_a_tie_permits_its_two_neighbours(solve):
    truth = solve("QuantizeLinear", np.float32([0.35]), np.float32(0.1), np.uint8(10))
    assert [n for n in range(256) if admits(truth, [n])] == [13, 14]


def test_a_tie_that_float16_cannot_hold_is_not_exact(solve):
    truth = solve("QuantizeLinear", np.float32([1026.5]), np.float16(1), np.uint16(0), opset=23)
    assert admits(truth, [1026]) and admits(truth, [1027]) and not admits(truth, [1030])


def test_every_finite_value_saturates(solve):
    truth = solve("QuantizeLinear", np.float32([3e9, -3e9, LARGEST]), np.float32(0.5), np.uint8(5))
    assert not truth.ambiguities
    assert admits(truth, [255, 0, 255])
    assert not any(admits(truth, wrong) for wrong in ([0, 0, 255], [254, 0, 255], [255, 1, 255]))


def test_requantizing_a_tie_permits_its_two_neighbours(solve):
    x, zero = np.uint8([[[5]]]), np.uint8(0)
    truth = solve("QLinearConv", x, ONE, zero, x, ONE, zero, np.float32(2), zero)
    assert [n for n in range(256) if admits(truth, [n])] == [12, 13]


def test_dynamic_quantization_decides_ties_and_the_scale_of_zeros(solve):
    outputs = {"outputs": ("y", "scale", "zero")}
    truth = solve("DynamicQuantizeLinear", [255, 0.5, 1.5], **outputs)
    assert admits(truth, [255, 0, 2]) and not admits(truth, [255, 1, 2])
    truth = solve("DynamicQuantizeLinear", [0, 0], **outputs)
    assert admits(truth, 1, output=1) and not admits(truth, 0, output=1)


def test_a_whole_scale_leaves_no_tie_that_rounding_cannot_reach(solve):
    truth = solve(
        "Resize", [1, 5], None, np.float32([1, 1, 3]), nearest_mode="floor", **{TRANSFORM: "asymmetric"}
    )
    assert not truth.ambiguities
    assert admits(truth, [1, 1, 1, 5, 5, 5]) and not admits(truth, [1, 1, 1, 1, 5, 5])


def test_ties_along_two_axes_permit_the_four_cells_around_them(solve):
    truth = solve("Resize", np.float32([[[[1, 3], [5, 7]]]]), None, None, np.int64([1, 1, 3, 3]))
    assert [n for n in range(9) if admits(truth, [1, 1, 3, 1, n, 3, 5, 5, 7])] == [1, 3, 5, 7]
    assert [n for n in range(9) if admits(truth, [1, n, 3, 1, 1, 3, 5, 5, 7])] == [1, 3]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_border_of_a_crop_is_inside_or_outside(solve, mode):
    roi, sizes = np.float32([0, 0, 0, 1, 1, 1]), np.int64([1, 1, 4])
    attrs = {TRANSFORM: "tf_crop_and_resize", "mode": mode, "extrapolation_value": 7.0}
    truth = solve("Resize", [3, 3], roi, None, sizes, **attrs)
    assert [n for n in (-9, 3, 7, 999) if admits(truth, [3, 3, 3, n])] == [3, 7]


def test_a_nan_may_win_a_tie(solve):
    truth = solve("Resize", [1, NAN], None, None, np.int64([1, 1, 3]))
    assert admits(truth, [1, NAN, NAN]) and admits(truth, [1, 1, NAN]) and not admits(truth, [NAN] * 3)


def after_a_tie(op, *operands, **attrs):
    """The middle element of `t` is 0 or 4."""
    nodes = [Node("Resize", ("x", "", "", "sizes"), ("t",), {}), Node(op, ("t", *operands), ("y",), attrs)]
    constants = {"sizes": np.int64([1, 1, 3]), "w": np.float32([[[2]]]), "pads": np.zeros(6, np.int64)}
    return interpret(Case(19, nodes, {"x": np.float32([[[0, 4]]])}, constants, ("y",)))


@pytest.mark.parametrize("node", [["Relu"], ["Clip"], ["Flatten"], ["Transpose"], ["Pad", "pads"]])
def test_a_tie_stays_exact_through_ops_that_select(node):
    truth = after_a_tie(*node)
    assert [n for n in range(-9, 9) if admits(truth, [0, n, 4])] == [0, 4]


@pytest.mark.parametrize(("node", "last"), [(["Conv", "w"], 8), (["Add", "t"], 8), (["Mul", "t"], 16)])
def test_a_tie_becomes_a_bound_in_arithmetic(node, last):
    truth = after_a_tie(*node)
    assert admits(truth, [0, 0, last]) and admits(truth, [0, last, last])
    assert not admits(truth, [0, 2 * last, last]) and not admits(truth, [1, 0, last])


def test_antialias_stretches_the_filter_with_aligned_corners_too(solve):
    attrs = {TRANSFORM: "align_corners", "mode": "linear", "antialias": 1}
    truth = solve("Resize", list(range(8)), None, None, np.int64([1, 1, 4]), **attrs)
    assert admits(truth, [0.25, 7 / 3, 14 / 3, 6.75]) and not admits(truth, [0.25, 2, 4, 6])


def test_a_missing_bound_is_the_largest_number_or_none(solve):
    truth = solve("Clip", np.float64([1e300, -1e300]), opset=6, min=0.0)
    assert [n for n in (1e300, LARGEST, 1e100, 0) if admits(truth, [n, 0])] == [1e300, LARGEST]
    assert not admits(solve("Clip", np.float64([1e300]), opset=11), [LARGEST])
    truth = solve("Clip", np.float32([INF]))
    assert [n for n in (INF, LARGEST, 0) if admits(truth, [n])] == [INF, LARGEST]


@pytest.mark.parametrize(("opset", "may_spread"), [(13, True), (29, False)])
def test_a_beta_of_zero_leaves_c_out(solve, opset, may_spread):
    a, b, c = np.float32([[2]]), np.float32([[3, 4]]), np.float32([NAN, 1])
    truth = solve("Gemm", a, b, c, beta=0.0, opset=opset)
    assert admits(truth, [6, 8]) and admits(truth, [NAN, 8]) == may_spread
    assert not admits(truth, [6, NAN])


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_integers_are_divided_towards_zero_from_the_lowest_on(answers, solve, dtype):
    lowest = int(np.iinfo(dtype).min)
    a, b = np.array([lowest, lowest, 5, lowest, -7, 7], dtype), np.array([2, 3, lowest, lowest, 2, -2], dtype)
    assert answers("Div", a, b) == [[lowest // 2, -(-lowest // 3), 0, 1, -3, -3]]
    with pytest.raises(Unknown, match="overflows"):
        solve("Div", a[:1], np.array([-1], dtype))


def test_batch_normalization_trains_at_opset_6_unless_told_otherwise(solve):
    operands = [[1, 2], *np.float32([[1], [0], [0], [1]])]
    assert admits(solve("BatchNormalization", *operands, opset=6, is_test=1, epsilon=0.0), [1, 2])
    with pytest.raises(Unknown, match="training"):
        solve("BatchNormalization", *operands, opset=6)
