"""The normalizations and Softmax: their tolerances admit every right method, and no common mistake."""

from functools import cache

import numpy as np
import pytest

from padfuzz.interpreter import Invalid, Unknown, Value, interpret
from padfuzz.interpreter.trial import from_plan
from padfuzz.judge.compare import all_match, matches
from padfuzz.model.case import Case, Node
from padfuzz.ops import MISREADINGS, OPS
from padfuzz.ops.core.semantics import Semantics
from padfuzz.strategies._patterns import PATTERNS
from padfuzz.strategies._scope import Scope

NORMALIZATIONS = ("InstanceNormalization", "GroupNormalization", "LayerNormalization")


def evaluate(op, *operands, opset=23, outputs=("y",), **attrs):
    values = [x if isinstance(x, Value) else Value(x) for x in operands]
    with np.errstate(all="ignore"):
        return OPS[op].evaluate(Semantics(opset, {}), Node(op, (), outputs, attrs), *values)


def running_mean(x):
    """The mean of each row, added up one element at a time in the type of `x`."""
    return np.cumsum(x, -1, x.dtype)[..., -1:] * x.dtype.type(1 / x.shape[-1])


def one_pass(x):
    mean = running_mean(x)
    return mean, running_mean(x * x) - mean * mean


def two_passes(x):
    mean = running_mean(x)
    return mean, running_mean((x - mean) * (x - mean))


def welford(x):
    mean = np.zeros_like(x[..., :1])
    squares = np.zeros_like(mean)
    for i in range(x.shape[-1]):
        step = x[..., i : i + 1] - mean
        mean = mean + step / x.dtype.type(i + 1)
        squares = squares + step * (x[..., i : i + 1] - mean)
    return mean, squares / x.dtype.type(x.shape[-1])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("method", [one_pass, two_passes, welford])
def test_every_right_method_is_accepted(method, dtype):
    rng = np.random.default_rng(0)
    spreads = np.array([0, 1e-4, 1e-2, 1, 30]).reshape(-1, 1, 1)
    means = np.array([0, 1e-3, 0.7, 11, 250, 1e4]).reshape(1, -1, 1)
    scale, bias = rng.normal(size=(2, means.size)).astype(dtype)
    for length in (1, 2, 3, 7, 64, 300):
        for epsilon, inexactness in ((1e-5, 0), (0.5, 0), (1e-5, 1e-3)):
            x = (means + spreads * rng.normal(size=(spreads.size, means.size, length))).astype(dtype)
            seen = (x * (1 + inexactness * rng.choice([-1, 1], x.shape))).astype(dtype)
            given = Value(x, np.abs(seen.astype(np.float64) - x))
            (y,) = evaluate("InstanceNormalization", given, scale, bias, epsilon=epsilon)
            with np.errstate(all="ignore"):
                mean, variance = method(seen)
                factor = scale[:, None] / np.sqrt(variance + dtype(np.float32(epsilon)))
                assert matches(y, (seen - mean) * factor + bias[:, None])
                assert matches(y, seen * factor + (bias[:, None] - mean * factor))


@pytest.mark.parametrize(("dtype", "most"), [(np.float32, 1e-3), (np.float16, 0.03)])
def test_a_real_layer_is_judged_narrowly(dtype, most):
    x = np.random.default_rng(1).normal(size=(4, 768)).astype(dtype)
    (y, *_) = evaluate("LayerNormalization", x, np.ones(768, dtype))
    assert y.tolerance.max() < most


def test_only_a_row_whose_variance_can_be_lost_is_open():
    x = np.float32([[1000, 1000, 1000], [0, 0, 0], [1, 2, 3]])
    node = Node("LayerNormalization", ("x", "scale"), ("y",), {})
    truth = interpret(Case(17, [node], {"x": x}, {"scale": np.ones(3, np.float32)}, ("y",)))
    assert truth.ambiguities == {"lost-variance"}
    assert np.isinf(truth.answers[0].outputs[0].tolerance).all(1).tolist() == [True, False, False]


def test_stash_type_decides_whether_float16_squares_may_overflow():
    x, one = np.float16([[[300, -300]]]), np.float16([1])
    (in_single,) = evaluate("GroupNormalization", x, one, one, num_groups=1)
    (in_half,) = evaluate("GroupNormalization", x, one, one, num_groups=1, stash_type=10)
    assert matches(in_single, np.float16([[[2, 0]]]))
    assert not matches(in_single, np.float16([[[1, 1]]]))
    assert matches(in_half, np.float16([[[1, 1]]]))
    with pytest.raises(Unknown):
        evaluate("GroupNormalization", x, one, one, num_groups=1, stash_type=16)


def test_the_scale_of_a_group_normalization_is_per_group_before_opset_21():
    x = np.float32([0, 2, 5, 7]).reshape(1, 4, 1)
    scale, bias = np.float32([[2, 3], [10, 20]])
    (y,) = evaluate("GroupNormalization", x, scale, bias, opset=18, num_groups=2, epsilon=0.0)
    assert y.array.ravel().tolist() == [8, 12, 17, 23]
    with pytest.raises(Invalid, match="per channel from then on"):
        evaluate("GroupNormalization", x, scale, bias, opset=21, num_groups=2)


def test_a_scale_may_not_enlarge_the_result():
    with pytest.raises(Invalid, match="must broadcast"):
        evaluate("LayerNormalization", np.float32([[1, 2]]), np.ones((2, 2), np.float32))


@cache
def lone_cases(op):
    scope = Scope([op], patterns=(*PATTERNS["normalization"], *PATTERNS["softmax"]), one_graph=True)
    return [from_plan(scope.seeded(5, index)) for index in range(80)]


@pytest.mark.parametrize("op", NORMALIZATIONS)
@pytest.mark.parametrize("name", ["unbiased-variance", "epsilon-after-root", "ignored-norm-epsilon"])
def test_a_mistake_shows_on_most_drawn_cases(op, name):
    caught = 0
    for trial in lone_cases(op):
        wrong = interpret(trial.case, semantics=MISREADINGS[name]).answers[0].outputs
        if not all_match(trial.truth.answers[0].outputs, [y.array for y in wrong]):
            caught += 1
    assert caught > len(lone_cases(op)) / 2


@pytest.mark.parametrize(("opset", "each"), [(12, 0.25), (13, 0.5)])
def test_softmax_spans_the_later_axes_only_before_opset_13(opset, each):
    (y,) = evaluate("Softmax", np.zeros((1, 2, 2), np.float32), opset=opset, axis=1)
    assert (y.array == each).all()


def test_the_error_of_a_masked_logit_leaves_its_row_judged():
    (y,) = evaluate("Softmax", Value(np.float32([0, 0, -1e9]), np.array([0, 0, 1e3])))
    assert matches(y, np.float32([0.5, 0.5, 0]))
    assert not matches(y, np.float32([0.501, 0.499, 0]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("inexactness", [0, 0.01, 2])
def test_softmax_of_inexact_logits_is_accepted(dtype, inexactness):
    rng = np.random.default_rng(2)
    x = (rng.normal(size=(60, 9)) * rng.choice([1, 8, 500], (60, 1))).astype(dtype)
    seen = (x + inexactness * rng.choice([-1, 1], x.shape)).astype(dtype)
    given = Value(x, np.abs(seen.astype(np.float64) - x))
    shifted = seen - seen.max(1, keepdims=True)
    total = np.cumsum(np.exp(shifted), 1, dtype)[:, -1:]
    assert matches(evaluate("Softmax", given)[0], np.exp(shifted) / total)
    assert matches(evaluate("LogSoftmax", given)[0], shifted - np.log(total))
