"""Each named ambiguity: what is permitted, and that the rest is still judged."""

import numpy as np
import onnx
import pytest

import padfuzz
from padfuzz.interpreter import Undefined, interpret
from padfuzz.judge.compare import matches
from padfuzz.model.case import Case, Node
from padfuzz.ops import AMBIGUITIES

INF, NAN = np.inf, np.nan
LAST = {"k": (1,), "strides": (2,), "ceil_mode": 1}
CEIL = {"k": (2,), "strides": (2,), "ceil_mode": 1}
SPARSE = {"strides": (4,), "auto_pad": "SAME_UPPER"}
HOLLOW = {"k": (2,), "dilations": (2,), "pads": (1, 1)}
ASYMMETRIC = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "round_prefer_ceil"}
SMOOTH = {"mode": "linear", "antialias": 1}
BOTH = {"outputs": ("y", "i")}
ROW, PEAKS = np.float32([1, 2, 3, 4]), np.float32([[[[0, 9], [1, 2]]] * 2])
UNPOOLED = [[[7]], np.int64([[[[1]]]]), np.int64([1, 1, 2, 2])]

# The name that must be noted (None where there is one answer), the node, and every permitted answer.
UNSCALED = [[1, 2, 3], np.float32([]), np.float32([1, 1, 1])]
SHIFTING = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "opset": 11}
TRIPLED, REPEATED = [[1, 2], np.float32([1, 1, 3])], [1, 1, 1, 2, 2, 2]
BACKWARDS = [ROW, *np.int64([[-10], [-20], [0], [-1]])]
LINE, FIRST_IMAGE = [10, 20, 70, 40], np.int64([0])
IMAGE = np.float32([[[LINE]]])
NEAREST = {"mode": "nearest", "opset": 20}
CUBIC_BORDER = {"mode": "cubic", "padding_mode": "border", "opset": 20}
PERMITTED = [
    ("grid-tie", "GridSample", [IMAGE, np.float32([[[[0, 0]]]])], NEAREST | {"opset": 16}, [[70]]),
    (None, "GridSample", [LINE, [0]], NEAREST, [[70]]),
    ("cubic-border", "GridSample", [LINE, [1.125]], CUBIC_BORDER, [[38.9453125], [40]]),
    ("sample-nowhere", "GridSample", [LINE, [NAN]], NEAREST, [[None]]),
    ("sample-position", "GridSample", [LINE, [1e10]], NEAREST | {"padding_mode": "reflection"}, [[None]]),
    (
        "roi-max",
        "RoiAlign",
        [IMAGE, np.float32([[1.5, 0, 2.5, 1]]), FIRST_IMAGE],
        {"mode": "max"},
        [[45], [35]],
    ),
    (
        "roi-small",
        "RoiAlign",
        [IMAGE, np.float32([[1, 0, 1.5, 1]]), FIRST_IMAGE],
        {"opset": 10},
        [[45], [32.5]],
    ),
    ("roi-outside", "RoiAlign", [IMAGE, np.float32([[6, 0, 7, 1]]), FIRST_IMAGE], {}, [[0], [40]]),
    ("roi-empty", "RoiAlign", [IMAGE, np.float32([[3, 0, 1, 1]]), FIRST_IMAGE], {}, [[None]]),
    (
        "affine-lone-element",
        "AffineGrid",
        [np.eye(2, 3, dtype="f")[None], np.int64([1, 1, 1, 1])],
        {"align_corners": 1, "opset": 20},
        [[None, None]],
    ),
    ("last-window", "MaxPool", [[1, 2]], LAST, [[1], [1, None]]),
    ("last-window", "LpPool", [[1, 2]], LAST | {"opset": 22}, [[1], [1, None]]),
    ("last-window", "LpPool", [[1, 2]], LAST | {"strict": True}, [[1], [1, None]]),
    (None, "MaxPool", [[1, 2]], LAST | {"opset": 22}, [[1]]),
    (None, "AveragePool", [[1, 2]], LAST | {"strict": True}, [[1]]),
    ("overhang-divisor", "AveragePool", [[1, 2, 3]], CEIL | {"count_include_pad": 1}, [[1.5, 1.5], [1.5, 3]]),
    ("empty-window", "MaxPool", [[5]], HOLLOW, [[None]]),
    ("empty-window", "MaxPool", [[1, 2]], {"k": (1,), "pads": (1, 0)} | BOTH, [[None, 0, 1]]),
    ("empty-window", "AveragePool", [[1, 2]], {"k": (1,), "pads": (1, 0)}, [[None, 1, 2]]),
    (None, "AveragePool", [[5]], HOLLOW | {"count_include_pad": 1}, [[0]]),
    (None, "LpPool", [[5]], HOLLOW, [[0]]),
    (None, "Conv", [[5], [1, 1], np.float32([7])], HOLLOW, [[7]]),
    ("negative-same", "MaxPool", [[1, 2, 3, 4]], SPARSE | {"k": (1,)}, [[1], [2], [3]]),
    ("negative-same", "Conv", [[1, 2, 3, 4], [1]], SPARSE, [[1], [2], [3]]),
    (None, "Conv", [[1, 2, 3, 4], [1, 0, 0]], SPARSE, [[1]]),
    ("valid-ceil", "MaxPool", [[1, 2, 3]], CEIL | {"auto_pad": "VALID"}, [[2], [2, 3]]),
    (None, "MaxPool", [[1, 2, 3]], CEIL | {"auto_pad": "VALID", "strict": True}, [[2]]),
    ("same-ceil", "MaxPool", [[1, 2]], LAST | {"auto_pad": "SAME_UPPER"}, [[1], [2], [1, None], [2, None]]),
    (None, "MaxPool", [[1, 2, 3]], CEIL | {"auto_pad": "SAME_UPPER"}, [[2, 3]]),
    ("no-finite-result", "Log", [[-1, 0, 1]], {}, [[None, None, 0]]),
    ("nan-max", "MaxPool", [[NAN, 1, 2]], {"k": (2,)}, [[None, 2]]),
    ("zero-times-inf", "Conv", [[-INF, 1, 2], [0, 1]], {}, [[None, None]]),
    ("index-tie", "MaxPool", [[7, 7]], {"k": (2,)} | BOTH, [[0]]),
    ("column-major", "MaxPool", [PEAKS], {"k": (2, 2), "storage_order": 1} | BOTH, [[2, 6], [4, 5]]),
    ("float-sum", "LpPool", [np.float16([[[300, 400, 3, 4]]])], {"k": (2,), "strides": (2,)}, [[None, 5]]),
    ("float-sum", "AveragePool", [[-3e38, -3e38, INF, 1, 1]], {"k": (3,)}, [[None, None, INF]]),
    (None, "AveragePool", [[-INF, 1, 3]], {"k": (2,)}, [[-INF, 2]]),
    ("wide-reflect", "Pad", [ROW[:2], np.int64([2, 0])], {"mode": "reflect"}, [[None] * 4]),
    ("crop-order", "Pad", [ROW, np.int64([-1, 2])], {"mode": "wrap"}, [[2, 3, 4, 2, 3], [2, 3, 4, 1, 2]]),
    *(
        (
            "crop-order",
            "Pad",
            [ROW, np.int64([-1, 2])],
            {"mode": "wrap"} | newest,
            [[2, 3, 4, 2, 3], [2, 3, 4, 1, 2]],
        )
        for newest in ({"opset": 25}, {"strict": True})
    ),
    (
        "same-output-padding",
        "ConvTranspose",
        [[1, 2], [1, 2, 3]],
        {"strides": (2,), "auto_pad": "SAME_UPPER", "output_padding": (1,)},
        [[2, 5, 4, 6], [1, 2, 5, 4, 6]],
    ),
    ("transpose-split", "ConvTranspose", [[1, 2], [1]], {"output_shape": (3,)}, [[None] * 3]),
    ("transpose-split", "ConvTranspose", [[1, 2], [1, 1]], {"output_shape": (2,), "opset": 10}, [[None] * 2]),
    ("unpool-frame", "MaxUnpool", UNPOOLED, {"k": (2, 1)}, [[0, 7, 0, 0], [0, 0, 7, 0]]),
    ("unpool-clash", "MaxUnpool", [[7, 8], np.int64([[[1, 1]]])], {"k": (2,)}, [[0, None, 0]]),
    (None, "MaxUnpool", [[7, 7], np.int64([[[1, 1]]])], {"k": (2,)}, [[0, 7, 0]]),
    ("scatter-clash", "ScatterElements", [[0, 0], np.int64([[[1, -1]]]), [7, 8]], {"axis": 2}, [[0, None]]),
    (None, "ScatterElements", [[0, 0], np.int64([[[1, 0]]]), [7, 8]], {"axis": 2}, [[8, 7]]),
    ("unsorted-top", "TopK", [[1, 2, 3], np.int64([2])], {"sorted": 0}, [[None, None]]),
    ("cast-range", "Cast", [np.float32([300, 1.5, 2])], {"to": 3}, [[None, None, 2]]),
    (
        "resize-scale",
        "Resize",
        [[0, 1, 2, 3, 4, 5, 6], None, np.float32([1, 1, 0.75])],
        ASYMMETRIC,
        [[0, 1, 3, 4, 5], [0, 1, 3, 4, 6]],
    ),
    ("resize-tie", "Resize", [[1, 2], None, None, np.int64([1, 1, 3])], {}, [[1, 1, 2]]),
    ("resize-transform", "Resize", TRIPLED, {"opset": 10}, [REPEATED, [1, 1, 2, 2, 2, 2], REPEATED]),
    (None, "Resize", TRIPLED, {"opset": 10, "strict": True}, [REPEATED]),
    ("slice-start", "Slice", BACKWARDS, {"opset": 10}, [[1], []]),
    ("slice-start", "Slice", BACKWARDS, {"opset": 12}, [[1], []]),
    (None, "Slice", BACKWARDS, {"opset": 13}, [[1]]),
    (None, "Slice", BACKWARDS, {"opset": 12, "strict": True}, [[1]]),
    ("clip-default", "Clip", [[INF, 1]], {}, [[INF, 1]]),
    (None, "Resize", [[1, 2], None, None, np.int64([1, 1, 1])], {}, [[1]]),
    ("resize-cell", "Resize", [[1, 2], np.float32([1, 1, 1.5])], {"opset": 10}, [[None] * 3]),
    (None, "Resize", [[1, 2], np.float32([1, 1, 2])], {"opset": 10}, [[1, 1, 2, 2]]),
    (
        "antialias-border",
        "Resize",
        [[0, 0, 0, 56], None, np.float32([1, 1, 0.5])],
        SMOOTH,
        [[0, 28], [0, 24]],
    ),
    (
        "antialias-scale",
        "Resize",
        [[7, 7, 7], None, np.float32([1, 1, 0.75])],
        SMOOTH | {"coordinate_transformation_mode": "align_corners", "exclude_outside": 1},
        [[7, 7]] * 4,
    ),
    ("unscaled-axis", "Resize", UNSCALED, SHIFTING | {"nearest_mode": "ceil"}, [[2, 3, 3], [1, 2, 3]]),
    (None, "Resize", UNSCALED, SHIFTING, [[1, 2, 3]]),
    ("empty-reduction", "ReduceMean", [np.float32([])], {}, [[None]]),
    ("integer-mean", "ReduceMean", [np.int32([1, 2])], {}, [[1]]),
    ("nan-extremum", "ReduceMax", [np.float32([[1, NAN], [1, 2]]), np.int64([1])], {}, [[None, 2]]),
    ("lost-variance", "LayerNormalization", [[1000, 1000], [1, 1]], {}, [[None, None]]),
]
NO_ANSWER = [
    ("resize-size", "Resize", [[1, 2, 3], None, np.float32([1, 1, 1 / 3])], {}),
    ("crossed-bounds", "Clip", [ROW, np.float32(2), np.float32(1)], {"opset": 12}),
    ("big-pads", "MaxPool", [[1, 2]], {"k": (1,), "pads": (0, 2), "ceil_mode": 1, "opset": 22}),
    ("big-pads", "MaxPool", [[1, 2]], {"k": (1,), "pads": (0, 1), "opset": 22}),
    ("zero-size", "MaxPool", [[1, 2]], {"k": (3,), "strides": (2,)}),
    ("zero-size", "Conv", [[], [1]], {"pads": (1, 1)}),
    ("pad-from-nothing", "Pad", [ROW, np.int64([-4, 1])], {"mode": "edge"}),
    ("repeated-crop-axis", "CenterCropPad", [ROW, np.int64([2, 2])], {"axes": (0, -1)}),
    ("pad1-layout", "Pad", [ROW], {"paddings": (1, 0), "opset": 1}),
    ("transpose-split", "ConvTranspose", [[1, 2], [1]], {"strides": (2,), "auto_pad": "SAME_UPPER"}),
    ("transpose-split", "ConvTranspose", [[1, 2], [1]], {"output_padding": (1,), "opset": 10}),
]


@pytest.mark.parametrize(("name", "op", "operands", "attrs", "right"), PERMITTED)
def test_permitted_answers(solve, answers, name, op, operands, attrs, right):
    assert answers(op, *operands, **attrs) == right
    noted = solve(op, *operands, **attrs).ambiguities
    assert name in noted if name else not noted


@pytest.mark.parametrize(("name", "op", "operands", "attrs"), NO_ANSWER)
def test_no_answer(solve, name, op, operands, attrs):
    with pytest.raises(Undefined, match=name):
        solve(op, *operands, **attrs)


def test_every_ambiguity_is_tested():
    assert {"near-tie", *[row[0] for row in PERMITTED + NO_ANSWER]} - {None} == set(AMBIGUITIES)


def test_either_of_two_nearly_equal_results_may_be_the_largest():
    nodes = [Node("Mul", ("x", "x"), ("t",), {}), Node("ArgMax", ("t",), ("y",), {})]
    truth = interpret(Case(13, nodes, {"x": np.float32([0.3, 0.1, 0.30000004])}, {}, ("y",)))
    assert truth.ambiguities == {"near-tie"}
    assert [matches(truth.answers[0].outputs[0], np.int64([i])) for i in range(3)] == [True, False, True]


def test_any_tied_index_is_right_and_no_other(solve):
    indices = solve("MaxPool", [7, 1, 7], k=(3,), **BOTH).answers[0].outputs[1]
    assert [matches(indices, np.int64([[[i]]])) for i in range(3)] == [True, False, True]


def chain(x, *nodes, outputs=("y",), **constants):
    return interpret(Case(19, [Node(*node) for node in nodes], {"x": np.float32([[x]])}, constants, outputs))


def test_a_tie_stays_open_in_later_nodes():
    pool = ("MaxPool", ("x",), ("t", "i"), {"kernel_shape": (2,)})
    (y,) = chain([7, 7, 1], pool, ("Flatten", ("i",), ("y",), {})).answers[0].outputs
    assert matches(y, np.int64([[1, 1]]))
    assert not matches(y, np.int64([[1, 2]]))


def test_each_op_may_be_read_in_its_own_way():
    attrs = {"kernel_shape": (1,), "strides": (2,), "ceil_mode": 1}
    pools = ("MaxPool", ("x",), ("y",), attrs), ("AveragePool", ("x",), ("z",), attrs)
    truth = chain([1, 2], *pools, outputs=("y", "z"))
    sizes = {tuple(y.array.size for y in answer.outputs) for answer in truth.answers}
    assert sizes == {(1, 1), (1, 2), (2, 1), (2, 2)}


@pytest.mark.parametrize("size", [1, 2])
def test_a_later_node_may_rule_a_reading_out(size):
    pool = ("MaxPool", ("x",), ("t",), {"kernel_shape": (1,), "strides": (2,), "ceil_mode": 1})
    truth = chain([1, 2], pool, ("Reshape", ("t", "shape"), ("y",), {}), shape=np.int64([size]))
    assert [answer.outputs[0].array.shape for answer in truth.answers] == [(size,)]


def test_the_scale_of_align_corners_is_read_apart_from_that_of_other_transforms():
    """onnxruntime takes the given scale for half_pixel, and the rounded length for align_corners."""
    model = onnx.parser.parse_model("""<ir_version: 7, opset_import: ["" : 13]>
        g (float[1,1,2,2] x) => (float[?,?,?,?] y) <float[4] a = {1,1,3,1.25}, float[4] b = {1,1,0.75,1}> {
            t = Resize<mode = "linear">(x, "", a)
            y = Resize<coordinate_transformation_mode = "align_corners">(t, "", b)
        }""")
    assert padfuzz.check(model, {"x": np.float32([[[[1, 2], [1, 3]]]])}, "onnxruntime") == "passed"
