from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from padfuzz.targets.model_file import ParsedGraph, ParsedNode, ParsedValueInfo, on_disk, without_symbols


def graph(nodes=(), inputs=(), initializers=()):
    return ParsedGraph(
        helper.make_model(helper.make_graph(nodes, "g", inputs, [], initializers)).SerializeToString()
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_tensors_read_the_same_raw_or_listed(dtype, shape):
    x = np.resize([-3, 100, 0, -128, 7, 1], shape).astype(dtype)
    listed = helper.make_tensor("listed", helper.np_dtype_to_tensor_dtype(x.dtype), shape, x.ravel())
    read = graph(initializers=[numpy_helper.from_array(x, "raw"), listed]).initializers()
    for name in ("raw", "listed"):
        np.testing.assert_array_equal(read[name], x, strict=True)


def test_nodes_keep_attributes_and_skipped_operands():
    attributes = {"mode": "edge", "pads": [-1, 300], "value": -np.inf, "axis": -2, "scales": [0.5]}
    node = helper.make_node("Pad", ["x", "", "axes"], ["y"], **attributes)
    assert graph([node]).nodes() == [ParsedNode("Pad", ["x", "", "axes"], ["y"], attributes)]


def test_a_size_of_zero_is_not_taken_for_a_symbol():
    shapes = [[0, "n", None, 2], [], None]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape) for shape in shapes]
    expected = [ParsedValueInfo("x", np.dtype("float32"), shape) for shape in [(0, None, None, 2), (), None]]
    assert graph(inputs=inputs).inputs() == expected


def test_a_type_that_numpy_lacks_is_refused():
    with pytest.raises(NotImplementedError, match="element type 16"):
        graph(inputs=[helper.make_tensor_value_info("x", TensorProto.BFLOAT16, [1])]).inputs()


def test_on_disk_holds_the_model():
    with on_disk(b"model") as path:
        assert Path(path).read_bytes() == b"model"


def test_symbols_become_unknown_sizes_at_every_depth():
    text = """<ir_version: 9, opset_import: ["" : 20]>
        g (float[{0},200] x, bool c) => (float[{0},200] y) <float[{0},200] t> {{
            t = LeakyRelu<alpha = 0.5>(x)
            y = If(c) <
                then_branch = a () => (float[{0},200] u) {{ u = Relu(t) }},
                else_branch = b () => (float[{0},200] v) {{ v = Abs(t) }}
            >
        }}"""
    symbolic, unknown = (parser.parse_model(text.format(size)) for size in ("n" * 150, "?"))
    assert without_symbols(symbolic.SerializeToString()) == unknown.SerializeToString()
