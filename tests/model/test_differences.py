"""The differences between two cases are complete, or there are none to tell."""

import numpy as np
import onnx
import pytest

from padfuzz.model.decode import decode
from padfuzz.model.differences import CaseDifference, differences

SLICE = """(float[2,3] x) => (float[?,?] y)
    <int64[1] starts = {0}, int64[1] ends = {1}, int64[1] axes = {0}> {
    t = Slice (x, starts, ends, axes)
    y = LeakyRelu <alpha = 0.5> (t)
}"""


def case(text, opset=13, **given):
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : {opset}]> g {text}')
    inputs = {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        shape = [dim.dim_value or 2 for dim in tensor.shape.dim]
        inputs[info.name] = np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return decode(model, inputs | given, model.SerializeToString())


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("alpha = 0.5", "alpha = 0.1", [CaseDifference("attribute", "alpha", "0.1", "y")]),
        ("<alpha = 0.5>", "", [CaseDifference("attribute", "alpha", node="y")]),
        ("ends, axes)", "ends)", [CaseDifference("operand", "axes", node="t")]),
        ("ends = {1}", "ends = {-1}", [CaseDifference("values", "ends", "[-1]")]),
        ("[2,3] x", "[2,5] x", [CaseDifference("shape", "x", "[2, 5]")]),
        ("[2,3] x", "[N,3] x", [CaseDifference("declared shape", "x", '["N", 3]')]),
        ("float[", "double[", [CaseDifference("types", "float32", "float64")]),
        ("int64[1] axes", "int32[1] axes", [CaseDifference("type", "axes", "int32")]),
        ("starts", "begins", []),
    ],
)
def test_each_edit_is_told_by_the_old_names(old, new, expected):
    assert differences(case(SLICE), case(SLICE.replace(old, new))) == expected


def test_an_initializer_that_became_an_input_is_told():
    fed = SLICE.replace("int64[1] ends = {1}, ", "").replace("[2,3] x", "[2,3] x, int64[1] ends")
    assert differences(case(SLICE), case(fed)) == [CaseDifference("storage", "ends", "input")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LeakyRelu", "Elu"),
        ("ends, axes)", "ends, starts)"),  # One tensor serves for two.
        ("ends, axes)", "ends, axes, ends)"),
        ("ends, axes)", 'ends, "")'),
        ("(t)", "(x)"),
        ("[?,?] y)", "[?,?] y, float[?,?] t)"),
        ("[2,3] x", "[2,3] x, int64[1] ends"),  # It overrides its initializer.
    ],
)
def test_another_graph_has_no_differences_to_tell(old, new):
    assert differences(case(SLICE), case(SLICE.replace(old, new))) is None


def test_other_data_or_another_opset_is_not_told():
    assert differences(case(SLICE), case(SLICE, x=np.zeros((2, 3), "float32"))) is None
    assert differences(case(SLICE), case(SLICE, opset=14)) is None
