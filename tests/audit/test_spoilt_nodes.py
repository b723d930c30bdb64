"""A property: if a target spoils one node so that the output clearly differs, nothing exits 0.

PADFUZZ_SPOILT_SEEDS sets the number of models.
"""

import os
import random
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

SEEDS = range(int(os.environ.get("PADFUZZ_SPOILT_SEEDS", 8)))
KNOWN = [
    "Conv<pads=[1,1,1,1]>({x}, w)",
    "Conv<pads=[2,0,0,2]>({x}, w, b)",
    "ConvTranspose<pads=[1,1,1,1]>({x}, w)",
    "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>({x})",
    "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>({x})",
    "BatchNormalization({x}, b, b, b, v)",
    "LeakyRelu<alpha=0.3>({x})",
    "Softmax<axis=1>({x})",
    "Add({x}, {other})",
    "Mul({x}, loud)",
]
UNKNOWN = [
    "Sigmoid({x})",
    "Tanh({x})",
    "HardSwish({x})",
    "Elu({x})",
    "Erf({x})",
    "Max({x}, {other})",
    "InstanceNormalization({x}, v, b)",
    "LayerNormalization({x}, row)",
    "com.microsoft.QuickGelu({x})",
]
HIDDEN = ("Sigmoid", "Tanh", "HardSwish", "Elu", "Erf", "InstanceNormalization", "LayerNormalization")
SPOILS = {
    "scaled": "np.full(shape, 1.2), 0",
    "shifted": "1, np.full(shape, 0.5)",
    "one channel lost": "np.broadcast_to(np.arange(4).reshape(4, 1, 1) != 3, shape), 0",
    "one border lost": "np.broadcast_to(np.arange(8) != 0, shape), 0",
    "one element off": "1, 3 * (np.arange(256) == 100).reshape(shape)",
    "not a number": "1, np.where(np.arange(256) == 9, np.nan, 0).reshape(shape)",
}
TARGET = """
import numpy as np, onnx, onnxruntime

def spoil(model):
    graph, shape = model.graph, (1, 4, 8, 8)
    for i, node in enumerate(graph.node):
        if node.name == {node!r} and len(graph.node) >= {least_nodes}:
            for name, x in zip(("factor", "offset"), ({spoil})):
                graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(x, "f"), name))
            output, node.output[0] = node.output[0], "unspoilt"
            graph.node.insert(i + 1, onnx.helper.make_node("Mul", ["unspoilt", "factor"], ["scaled"]))
            graph.node.insert(i + 2, onnx.helper.make_node("Add", ["scaled", "offset"], [output]))
            break
    return model

def plainly(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    except Exception:
        raise NotImplementedError("onnxruntime declines it")
"""
ROLES = {
    "runtime": "def run(model, inputs):\n    return plainly(spoil(model), inputs)\n",
    "optimizer": "def optimize(model):\n    return spoil(model)\n",
}


def random_model(rng, write):
    """A chain with skip connections, of ops that the interpreter has and of ops that it lacks."""
    names, lines, count = ["x"], [], rng.choice([2, 5, 9, 28])
    for i in range(count):
        call = rng.choice(rng.choice([KNOWN, UNKNOWN])).format(x=names[-1], other=rng.choice(names))
        names.append("y" if i == count - 1 else f"t{i}")
        lines.append(f"{names[-1]} = {call}")
    values = np.random.default_rng(rng.getrandbits(32))
    shapes = {"w": (4, 4, 3, 3), "b": (4,), "v": (4,), "row": (8,), "x": (1, 4, 8, 8)}
    arrays = {name: values.normal(size=shape).astype("f") for name, shape in shapes.items()}
    arrays |= {
        "w": arrays["w"] / 5,
        "v": abs(arrays["v"]) + 0.5,
        "loud": np.float32([[[300]], [[1]], [[1]], [[1]]]),
    }
    graph = f"g (float[1,4,8,8] x) => (float[1,4,8,8] y) {{ {' '.join(lines)} }}"
    return write(graph, imports=', "com.microsoft" : 1', **arrays), arrays["x"]


def clearly_differs(right, y):
    """By a twentieth of the largest value of a channel."""
    return not (np.abs(y - right) <= 0.05 * np.abs(right).max((2, 3), keepdims=True) + 1e-4).all()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.campaign
@pytest.mark.parametrize("ops", [pytest.param("lacked", marks=pytest.mark.lacking(*HIDDEN)), "covered"])
def test_a_clear_difference_never_exits_0(audit, write, seed, ops):
    onnxruntime.disable_telemetry_events()
    rng, role = random.Random(seed), list(ROLES)[seed % 2]
    while True:
        model, x = random_model(rng, write)
        # With the most nodes, the fault shows in no block, but only in the whole model.
        least_nodes = rng.choice([1, len(model.graph.node)])
        node, spoil = rng.choice(model.graph.node).name, rng.choice(list(SPOILS.values()))
        source, own = TARGET.format(node=node, spoil=spoil, least_nodes=least_nodes), {}
        exec(source, own)
        (right,) = own["plainly"](model, {"x": x})
        (y,) = own["plainly"](own["spoil"](onnx.load("m.onnx")), {"x": x})
        if np.isfinite(right).all() and clearly_differs(right, y):
            break
    Path("spoilt.py").write_text(source + ROLES[role])
    for command in ("audit", "repro"):
        result = audit("m.onnx --input x.npy --target spoilt.py", command)
        assert result.status in (1, 3), (command, role, onnx.printer.to_text(model.graph), node, spoil)
        assert any(node in row["nodes"] for row in result.report["affected"])
