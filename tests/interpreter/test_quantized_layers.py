"""The ops that onnxruntime's quantizer writes, against onnxruntime."""

import numpy as np
import onnx
import pytest

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.outputs import judge_outputs

RNG = np.random.default_rng(0)
BYTES = RNG.integers(0, 256, (2, 40, 50), np.uint8)
CASES = {
    "(float[40,50] x) => (uint8[40,50] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear(x) }": {
        "x": RNG.normal(size=(40, 50)).astype("f")
    },
    """(uint8[40,50] a, uint8[50,40] b) => (int32[40,40] y) <uint8 p = {3}, uint8 q = {130}>
    { y = MatMulInteger(a, b, p, q) }""": {"a": BYTES[0], "b": BYTES[1].T.copy()},
    """(uint8[40,50] a, uint8[40,50] b) => (uint8[40,50] y)
    <float r = {0.3}, float s = {0.11}, float t = {0.37}, uint8 p = {3}, uint8 q = {130}>
    { y = com.microsoft.QLinearAdd(a, r, p, b, s, q, t, p) }""": {"a": BYTES[0], "b": BYTES[1]},
}


@pytest.mark.parametrize("graph", CASES, ids=["dynamic", "matmul", "add"])
def test_onnxruntime_is_right_and_one_step_more_is_not(started, graph):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]> g {graph}'
    )
    trial = Trial.of(model, CASES[graph])
    assert started("onnxruntime").judge(trial).right
    assert judge_outputs(trial, [trial.expected[0] ^ 1, *trial.expected[1:]]).failed
