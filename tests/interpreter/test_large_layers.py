"""A large layer is computed in bands of windows, which must change nothing."""

import numpy as np
import pytest

from padfuzz.interpreter import Undefined, Unknown, interpret
from padfuzz.model.case import Case, Node
from padfuzz.ops.window import taps
from padfuzz.plans.build import build
from padfuzz.strategies._scope import campaign_scope


def max_pool(x, **attrs):
    case = Case(17, [Node("MaxPool", ("x",), ("y",), attrs)], {"x": x}, {}, ("y",))
    return interpret(case).values["y"]


def test_a_wide_pool_of_a_detector_is_computed():
    x = np.zeros((1, 512, 40, 40), np.float32)
    x[0, 7, 20, 39] = 1
    right = np.zeros_like(x)
    right[0, 7, 14:27, 33:] = 1
    assert np.array_equal(max_pool(x, kernel_shape=(13, 13), pads=(6,) * 4), right)


def test_a_layer_that_would_take_hours_is_declined():
    with pytest.raises(Unknown, match="taps"):
        max_pool(np.zeros((1, 1, 2000, 2000), np.float32), kernel_shape=(1000, 1000))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool", "Conv", "ConvTranspose", "QLinearConv"])
def test_bands_give_the_answers_of_the_whole(monkeypatch, op):
    scope, compared = campaign_scope((op,), ()), 0
    for index in range(40):
        case = build(scope.seeded(0, index, 22))
        try:
            whole = interpret(case)
        except Undefined:
            continue
        with monkeypatch.context() as patch:
            patch.setattr(taps, "_BAND_TAPS", max(7, next(iter(case.inputs.values())).size // 3))
            banded = interpret(case)
        assert banded.ambiguities == whole.ambiguities
        for a, b in zip(whole.answers, banded.answers, strict=True):
            for one, other in zip(a.outputs, b.outputs, strict=True):
                for field in ("array", "tolerance", "ties"):
                    left, right = getattr(one, field), getattr(other, field)
                    assert (left is None) == (right is None)
                    if left is not None:
                        np.testing.assert_allclose(left, right, rtol=1e-6)
        compared += 1
    assert compared > 30
