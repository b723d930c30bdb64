"""The reductions, where ONNX's node tests say nothing: integers, empty sets, ties and inexact inputs."""

import numpy as np
import pytest

from padfuzz.interpreter import Unknown, Value
from padfuzz.judge.compare import matches
from padfuzz.model.case import Node
from padfuzz.ops import OPS
from padfuzz.ops.core.semantics import Semantics

IN_OWN_TYPE = {
    "ReduceSum": lambda x: np.cumsum(x, 1, x.dtype)[:, -1],
    "ReduceMean": lambda x: np.cumsum(x / x.dtype.type(x.shape[1]), 1, x.dtype)[:, -1],
    "ReduceProd": lambda x: np.cumprod(x, 1, x.dtype)[:, -1],
    "ReduceMax": lambda x: x.max(1),
    "ReduceMin": lambda x: x.min(1),
    "ReduceL1": lambda x: np.cumsum(np.abs(x), 1, x.dtype)[:, -1],
    "ReduceSumSquare": lambda x: np.cumsum(x * x, 1, x.dtype)[:, -1],
    "ReduceL2": lambda x: np.sqrt(np.cumsum(x * x, 1, x.dtype)[:, -1]),
    "ReduceLogSum": lambda x: np.log(np.cumsum(x, 1, x.dtype)[:, -1]),
    "ReduceLogSumExp": lambda x: x.max(1) + np.log(np.exp(x - x.max(1, keepdims=True)).sum(1)),
}
"""Each reduction along axis 1, as a plain runtime computes it."""


def evaluate(op, *operands, opset=11, **attrs):
    values = [x if isinstance(x, Value) else Value(x) for x in operands]
    with np.errstate(all="ignore"):
        return OPS[op].evaluate(Semantics(opset, {}), Node(op, (), ("y",), attrs), *values)[0]


@pytest.mark.parametrize("op", IN_OWN_TYPE)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_plain_runtime_is_accepted(op, dtype):
    rng = np.random.default_rng(0)
    for length in (1, 2, 5, 40):
        for inexactness in (0, 1e-2):
            x = (rng.normal(0.5, 1, (50, length)) * rng.choice([0, 1e-4, 1, 90], (50, 1))).astype(dtype)
            seen = (x * (1 + inexactness * rng.choice([-1, 1], x.shape))).astype(dtype)
            y = evaluate(op, Value(x, np.abs(seen.astype(np.float64) - x)), axes=(1,), keepdims=0)
            with np.errstate(all="ignore"):
                assert matches(y, IN_OWN_TYPE[op](seen))


@pytest.mark.parametrize("op", IN_OWN_TYPE)
def test_a_small_error_is_caught(op):
    y = evaluate(op, np.float32([[1.5, 2.1, 3.3]]), axes=(1,))
    assert not matches(y, y.array * np.float32(1.001))


def test_a_product_of_sizes_is_exact_until_it_overflows():
    y = evaluate("ReduceProd", np.int64([2**31 + 1, 2**30 + 1]), keepdims=0)
    assert (y.array.item(), y.tolerance) == ((2**31 + 1) * (2**30 + 1), None)
    assert np.isinf(evaluate("ReduceProd", np.int32([2**16, 2**16])).tolerance).all()


def test_the_mean_of_integers_may_round_either_way():
    y = evaluate("ReduceMean", np.int32([-1, -2]), keepdims=0)
    assert [n for n in range(-4, 2) if matches(y, np.array(n, np.int32))] == [-2, -1]


@pytest.mark.parametrize(
    ("op", "right"), [("ReduceSum", 0), ("ReduceProd", 1), ("ReduceMax", -(2**31)), ("ReduceMin", 2**31 - 1)]
)
def test_an_empty_set_of_integers(op, right):
    y = evaluate(op, np.zeros((2, 0), np.int32), axes=(1,), keepdims=0)
    assert (y.array.tolist(), y.tolerance) == ([right, right], None)


def test_the_mean_of_no_elements_has_a_shape_and_no_value():
    y = evaluate("ReduceMean", np.zeros((2, 0), np.float32), axes=(1,))
    assert y.array.shape == (2, 1)
    assert np.isinf(y.tolerance).all()


def test_without_axes_to_reduce_the_other_steps_are_still_taken():
    y = evaluate("ReduceSumSquare", np.float32([2, -3]), np.int64([]), opset=18, noop_with_empty_axes=1)
    assert y.array.tolist() == [4, 9]


def test_an_axis_that_is_listed_twice_is_not_judged():
    with pytest.raises(Unknown):
        evaluate("ReduceSum", np.float32([[1, 2]]), axes=(1, -1))


@pytest.mark.parametrize(
    ("tolerance", "attrs", "right"),
    [(0, {}, [1]), (0, {"select_last_index": 1}, [3]), (1e-6, {}, [1, 3]), (0.1, {}, [1, 2, 3])],
)
def test_argmax_accepts_each_element_that_may_be_the_largest(tolerance, attrs, right):
    y = evaluate("ArgMax", Value(np.float32([0, 5, 4.9, 5]), np.full(4, tolerance)), opset=13, **attrs)
    assert [i for i in range(4) if matches(y, np.int64([i]))] == right


def test_hardmax_may_choose_either_of_a_near_tie():
    y = evaluate("Hardmax", Value(np.float32([[5, 0, 4.99]]), np.full((1, 3), 0.1)))
    assert [matches(y, row[None]) for row in np.eye(3, dtype=np.float32)] == [True, False, True]


def test_einsum_carries_the_error_of_either_operand():
    a, b = np.float32([[1, 2]]), Value(np.float32([[3], [4]]), np.full((2, 1), 0.1))
    y = evaluate("Einsum", a, b, equation="...j, jk -> ...k")
    assert matches(y, np.float32([[11.29]]))
    assert not matches(y, np.float32([[11.31]]))
