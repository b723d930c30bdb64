"""Which values are moved to measure a model's rounding."""

import numpy as np
import onnx

from padfuzz.graphs.network import Network
from padfuzz.judge.disturbance import Disturbance


def test_constant_coordinates_are_moved_and_weights_are_not():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
    g (float[1,1,1,2] x) => (float[?,?,?,?] y) <float[1,1,1,2] grid = {16777216, 0}, float w = {3}> {
        t = GridSample <padding_mode = "reflection"> (x, grid)
        y = Mul (t, w)
    }""")
    inputs = {"x": np.float32([[[[1, 2]]]])}
    disturbed, _ = Disturbance(Network(model, inputs), inputs).applied(seed=0)
    grid, w = map(onnx.numpy_helper.to_array, disturbed.graph.initializer[:2])
    assert grid.flat[0] != 2**24 and w == 3
