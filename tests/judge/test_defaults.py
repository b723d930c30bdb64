"""A graph input that has a default is no constant, unless an optimizer openly freezes it."""

import numpy as np
import onnx
import pytest

import padfuzz

HEAD = '<ir_version: 9, opset_import: ["" : 18]> g '
INPUTS = {"x": np.float32([1, 2]), "c": np.float32([3])}


def check(op, result):
    """Judges a result for `op(x) + c`, where c is 5 by default."""
    graph = f"(float[2] x, float[1] c) => (float[2] y) <float[1] c = {{5}}> {{ t = {op}(x) y = Add(t, c) }}"
    rewritten = onnx.parser.parse_model(HEAD + result.replace("OP", op))
    return padfuzz.check(onnx.parser.parse_model(HEAD + graph), INPUTS, lambda model: rewritten)


@pytest.mark.parametrize("op", ["Relu", pytest.param("Softsign", marks=pytest.mark.lacking("Softsign"))])
class TestWithAndWithoutTheInterpreter:
    def test_an_input_that_is_still_listed_must_count(self, op):
        ignored = "<float[1] c = {5}, float[1] k = {5}> { t = OP(x) y = Add(t, k) }"
        with pytest.raises(AssertionError, match="wrong-value"):
            check(op, f"(float[2] x, float[1] c) => (float[2] y) {ignored}")

    def test_an_input_may_be_frozen_at_its_default(self, op):
        assert (
            check(op, "(float[2] x) => (float[2] y) <float[1] k = {5}> { t = OP(x) y = Add(t, k) }")
            == "passed"
        )

    def test_an_input_may_not_be_frozen_at_another_value(self, op):
        with pytest.raises(AssertionError, match="wrong-value"):
            check(op, "(float[2] x) => (float[2] y) <float[1] k = {3}> { t = OP(x) y = Add(t, k) }")
