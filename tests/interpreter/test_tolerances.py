"""Tolerances admit every honest way of rounding, and little else."""

import numpy as np
import pytest

from padfuzz.interpreter import Unknown, interpret
from padfuzz.judge.compare import matches
from padfuzz.model.case import Case, Node


def admitted(truth, *candidates):
    (y,) = truth.answers[0].outputs
    return [matches(y, np.full_like(y.array, candidate)) for candidate in candidates]


def test_float16_sums_may_use_any_accumulator(solve):
    truth = solve("Conv", np.float16([[[2048, 1, 1]]]), np.ones((1, 1, 3), np.float16))
    assert admitted(truth, 2048, 2050, 2100) == [True, True, False]


def test_float32_sums_are_tight(solve):
    assert admitted(solve("Conv", [2048, 1, 1], [1, 1, 1]), 2050, 2049) == [True, False]


def test_max_is_exact_but_for_the_sign_of_zero(solve):
    assert admitted(solve("MaxPool", [-0.0, 0.0], k=(2,)), 0.0, -0.0, 1e-30) == [True, True, False]


def test_powers_may_underflow(solve):
    assert admitted(solve("LpPool", [3e-30, 4e-30], k=(2,)), 5e-30, 0, 1e-10) == [True, True, False]


def test_a_narrowing_cast_may_round_either_way(solve):
    assert admitted(solve("Cast", [2049], to=10), 2048, 2050, 2054) == [True, True, False]
    assert admitted(solve("Cast", [2048], to=10), 2048, 2050) == [True, False]


def test_normalization_may_overflow_on_the_way(solve):
    gamma, beta, mean, variance = np.float32([[4], [0], [0], [1e4]])
    assert admitted(solve("BatchNormalization", [-3e38], gamma, beta, mean, variance), -np.inf) == [True]
    assert admitted(solve("BatchNormalization", [-100], gamma, beta, mean, variance), -4, -5) == [True, False]


def test_the_default_epsilon_may_be_single_or_double(solve):
    truth = solve("BatchNormalization", np.ones((1, 1)), *np.float64([[1], [0], [0], [1]]))
    results = [(1 + epsilon) ** -0.5 for epsilon in (1e-5, float(np.float32(1e-5)), 1.001e-5)]
    assert admitted(truth, *results) == [True, True, False]


def test_float64_is_no_more_exact_than_a_float32_attribute(solve):
    truth = solve("LeakyRelu", np.float64([[[-38]]]))
    assert admitted(truth, -0.38, float(np.float32(-0.38)), -0.3801) == [True, True, False]
    truth = solve("HardSigmoid", np.float64([[[1]]]))
    assert admitted(truth, 0.7, float(np.float32(0.7)), 0.7001) == [True, True, False]


def test_requantizing_may_be_one_step_off(solve):
    x, one, zero = np.uint8([[[5]]]), np.float32(1), np.uint8(0)
    truth = solve("QLinearConv", x, one, zero, x, one, zero, np.float32(2), zero)
    assert admitted(truth, 12, 13, 15) == [True, True, False]


def after_a_sum(node):
    inputs = {"a": np.float32([0.1]), "x": np.float32([[[1]]]), "pads": np.int64([0, 0, 1, 0, 0, -1])}
    return interpret(Case(19, [Node("Add", ("a", "a"), ("b",), {}), node], inputs, {}, ("y",)))


def test_a_computed_pad_value_keeps_its_tolerance():
    truth = after_a_sum(Node("Pad", ("x", "pads", "b"), ("y",), {}))
    assert admitted(truth, np.nextafter(np.float32(0.2), 1), 0.21) == [True, False]


def test_a_tolerance_that_cannot_be_carried_gives_no_verdict():
    with pytest.raises(Unknown, match="inexact"):
        after_a_sum(Node("BatchNormalization", ("x", "b", "b", "b", "b"), ("y",), {}))


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_a_large_convolution_may_spread_its_rounding_within_a_channel_only(op):
    """Half the input is 0. The first output channel is loud, the second quiet, and a Relu follows."""
    x = np.float32([[[0.0] * 500 + [1.1] * 500]])
    w = np.float32([1000.1, 0.1]).reshape((2, 1, 1) if op == "Conv" else (1, 2, 1))
    nodes = [Node(op, ("x", "w"), ("sums",), {}), Node("Relu", ("sums",), ("y",), {})]

    def admits(x, error):
        (y,) = interpret(Case(19, nodes, {"x": x}, {"w": w}, ("y",))).answers[0].outputs
        return matches(y, y.array + np.float32(error).reshape(2, 1))

    assert admits(x, [1e-2, 1e-6])
    assert not admits(x, [0, 1e-4])
    assert not admits(x[..., 1:], [1e-2, 0])


def test_a_large_convolution_on_the_grid_stays_sharp(solve):
    (y,) = solve("Conv", [0] * 999 + [10_000], [1]).answers[0].outputs
    assert not matches(y, y.array + np.float32(0.5))
