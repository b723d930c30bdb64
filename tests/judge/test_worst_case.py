"""Where the worst case of rounding opens every element of a real layer, a wrong answer does not pass."""

import numpy as np
import onnx
import pytest

from padfuzz.judge.measured import trial_for
from padfuzz.judge.outputs import permits_anything

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.normal(size=(1, 2, 64, 64)).astype(np.float16)
SEVENS = """
import numpy as np
from onnx.reference import ReferenceEvaluator

def run(model, inputs):
    outputs = ReferenceEvaluator(model).run(None, inputs)
    if any(node.op_type in ("InstanceNormalization", "ReduceMean", "Softmax") for node in model.graph.node):
        return [np.full_like(y, 7) for y in outputs]
    return outputs
"""
LAYERS = {
    "normalization": (
        "(float16[1,2,64,64] x, float16[2] s) => (float16[1,2,64,64] y) "
        "{ y = InstanceNormalization(x, s, s) }",
        {"x": IMAGE, "s": np.ones(2, np.float16)},
    ),
    "mean": (
        "(float16[1,2,64,64] x) => (float16[1,2,1,1] y) { y = ReduceMean<axes = [2, 3]>(x) }",
        {"x": IMAGE + np.float16(10)},
    ),
    "attention mask": (
        "(float[2,4] x, float[4] m) => (float[2,4] y) { a = Add(x, m) y = Softmax(a) }",
        {"x": RANDOM.normal(size=(2, 4)).astype(np.float32), "m": np.float32([0, 0, 0, -3.4e38])},
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_sevens_do_not_pass_and_onnxruntime_does(name, started, tmp_path):
    graph, inputs = LAYERS[name]
    trial = trial_for(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> g {graph}'), inputs)
    assert permits_anything(trial.truth)
    (tmp_path / "sevens.py").write_text(SEVENS)
    verdict = started(tmp_path / "sevens.py").judge(trial)
    assert verdict.failed or verdict.undecided
    assert started("onnxruntime").judge(trial).right
