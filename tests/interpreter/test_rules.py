"""What the spec decides, with values worked out on paper."""

import numpy as np
import pytest

from padfuzz.interpreter import Invalid, Unknown

INF = np.inf
GRID = [[1, 2, 3], [4, 5, 6]]
ROW = np.float32([1, 2, 3])


def ints(*values):
    return np.array(values, np.int64)


def bytes_(*values):
    return np.array([[values]], np.uint8)


WINDOWS = {
    "all-begins-then-all-ends": ("MaxPool", [GRID], {"k": (2, 2), "pads": (0, 1, 0, 1)}, [4, 5, 6, 6]),
    "max-ignores-padding": ("MaxPool", [[-1, -2]], {"k": (2,), "pads": (1, 1)}, [-1, -1, -2]),
    "floor": ("MaxPool", [[1, 2, 3]], {"k": (2,), "strides": (2,)}, [2]),
    "ceil": ("MaxPool", [[1, 2, 3]], {"k": (2,), "strides": (2,), "ceil_mode": 1}, [2, 3]),
    "ceil-of-a-negative": ("MaxPool", [[1, 2]], {"k": (3,), "strides": (2,), "ceil_mode": 1}, [2]),
    "valid": ("MaxPool", [[1, 2, 3]], {"k": (2,), "auto_pad": "VALID"}, [2, 3]),
    "same-upper": ("MaxPool", [[1, 2, 3]], {"k": (2,), "auto_pad": "SAME_UPPER"}, [2, 3, 3]),
    "same-lower": ("MaxPool", [[1, 2, 3]], {"k": (2,), "auto_pad": "SAME_LOWER"}, [1, 2, 3]),
    "same-dilated": (
        "MaxPool",
        [[1, 2, 3, 4]],
        {"k": (2,), "dilations": (2,), "auto_pad": "SAME_UPPER"},
        [2, 3, 4, 3],
    ),
    "same-strided": (
        "AveragePool",
        [[1, 2, 3]],
        {"k": (2,), "strides": (2,), "auto_pad": "SAME_UPPER", "opset": 11},
        [1.5, 3],
    ),
    "max-of-minus-infinity": ("MaxPool", [[-INF, -INF]], {"k": (2,)}, [-INF]),
    "mean-of-real-taps": ("AveragePool", [[2, 4]], {"k": (2,), "pads": (1, 0)}, [2, 3]),
    "mean-with-padding": (
        "AveragePool",
        [[2, 4]],
        {"k": (2,), "pads": (1, 0), "count_include_pad": 1},
        [1, 3],
    ),
    "same-counts-as-padding": (
        "AveragePool",
        [[2, 4]],
        {"k": (2,), "auto_pad": "SAME_UPPER", "count_include_pad": 1},
        [3, 2],
    ),
    "divisor-is-the-kernel": (
        "AveragePool",
        [[2, 9, 4]],
        {"k": (2,), "dilations": (2,), "count_include_pad": 1},
        [3],
    ),
    "overhang-is-not-real": (
        "AveragePool",
        [[1, 2, 3]],
        {"k": (2,), "strides": (2,), "ceil_mode": 1},
        [1.5, 3],
    ),
    "norm-2": ("LpPool", [[3, -4]], {"k": (2,), "pads": (0, 1)}, [5, 4]),
    "norm-1": ("LpPool", [[3, -4]], {"k": (2,), "p": 1}, [7]),
    "global-max": ("GlobalMaxPool", [GRID], {}, [6]),
    "global-mean": ("GlobalAveragePool", [GRID], {}, [3.5]),
    "global-norm": ("GlobalLpPool", [GRID], {"p": 1}, [21]),
    "cross-correlation": ("Conv", [[1, 2, 3], [1, 10], np.float32([100])], {"pads": (1, 0)}, [110, 121, 132]),
    "groups": (
        "Conv",
        [np.float32([[[1], [2], [3], [4]]]), np.float32([[[1], [10]], [[2], [20]]])],
        {"group": 2},
        [21, 86],
    ),
    "transposed": ("ConvTranspose", [[1, 2], [1, 10, 100]], {"strides": (2,)}, [1, 10, 102, 20, 200]),
    "transposed-pads-crop": (
        "ConvTranspose",
        [[1, 2], [1, 10]],
        {"strides": (2,), "pads": (1, 0), "output_padding": (1,)},
        [10, 2, 20, 0],
    ),
    "transposed-same-upper": ("ConvTranspose", [[1, 2], [1, 10]], {"auto_pad": "SAME_UPPER"}, [1, 12]),
    "transposed-same-lower": ("ConvTranspose", [[1, 2], [1, 10]], {"auto_pad": "SAME_LOWER"}, [12, 20]),
    "transposed-output-shape": ("ConvTranspose", [[1, 2], [1, 10]], {"output_shape": (2,)}, [12, 20]),
    "zero-point-pads": (
        "ConvInteger",
        [bytes_(5, 7), bytes_(1, 10), np.uint8(3)],
        {"pads": (1, 0)},
        [20, 42],
    ),
}


@pytest.mark.parametrize(("op", "operands", "attrs", "right"), WINDOWS.values(), ids=WINDOWS)
def test_windows(answers, op, operands, attrs, right):
    assert answers(op, *operands, **attrs) == [right]


@pytest.mark.parametrize(("order", "right"), [(0, [4, 5]), (1, [3, 5])])
def test_indices_address_the_unpadded_input(answers, order, right):
    attrs = {"k": (2, 3), "pads": (0, 1, 0, 0), "storage_order": order, "outputs": ("y", "i")}
    assert answers("MaxPool", GRID, **attrs) == [right]


def test_indices_count_batch_and_channel(answers):
    x = np.float32([[[2, 1], [1, 2]], [[2, 1], [1, 2]]])
    assert answers("MaxPool", x, k=(2,), outputs=("y", "i")) == [[0, 3, 4, 7]]


def test_the_lowest_integer_beats_the_padding(answers):
    assert answers("MaxPool", np.int8([[[-128]]]), k=(2,), pads=(1, 0), outputs=("y", "i")) == [[0]]


@pytest.mark.parametrize(
    ("mode", "pads", "right"),
    [
        ("constant", (1, 2), [0, 1, 2, 3, 0, 0]),
        ("constant", (-1, 1), [2, 3, 0]),
        ("constant", (-4, 2), [0]),
        ("constant", (-3, 0), []),
        ("edge", (2, 1), [1, 1, 1, 2, 3, 3]),
        ("reflect", (2, 1), [3, 2, 1, 2, 3, 2]),
        ("wrap", (4, 1), [3, 1, 2, 3, 1, 2, 3, 1]),
    ],
)
def test_pad(answers, mode, pads, right):
    assert answers("Pad", ROW, ints(*pads), mode=mode) == [right]


def test_pad_attributes_before_opset_11(answers):
    assert answers("Pad", ROW, opset=10, pads=(1, -1), value=7.0) == [[7, 1, 2]]


def test_pad_axes_in_any_order(answers):
    x = np.float32([[1]])
    assert answers("Pad", x, ints(1, 0, 0, 1), np.float32(7), ints(-1, 0)) == [[7, 1, 7, 7]]


@pytest.mark.parametrize(
    ("old", "wanted", "allowzero", "right"),
    [
        ((2, 3, 4), (0, -1), 0, (2, 12)),
        ((0, 3), (3, 0), 1, (3, 0)),
        ((0, 3), (2, -1), 0, (2, 0)),
        ((1, 1), (), 0, ()),
    ],
)
def test_reshape(solve, old, wanted, allowzero, right):
    assert solve("Reshape", np.zeros(old), ints(*wanted), allowzero=allowzero).values["y"].shape == right


def test_reshape_attribute_before_opset_5(solve):
    assert solve("Reshape", np.zeros((2, 3)), opset=4, shape=(-1, 2)).values["y"].shape == (3, 2)


def test_an_empty_batch_has_an_answer(solve):
    x = np.zeros((0, 1, 3), np.float32)
    assert solve("MaxPool", x, k=(2,), outputs=("y", "i")).values["i"].shape == (0, 1, 2)
    assert solve("AveragePool", x, k=(2,)).values["y"].shape == (0, 1, 2)
    assert solve("Conv", x, [1, 1]).values["y"].shape == (0, 1, 2)
    assert solve("ConvTranspose", x, [1, 1]).values["y"].shape == (0, 1, 4)


INVALID = {
    "auto-and-pads": ("MaxPool", [[1, 2]], {"k": (2,), "auto_pad": "SAME_UPPER", "pads": (0, 0)}),
    "negative-pool-pads": ("MaxPool", [[1, 2]], {"k": (1,), "pads": (-1, 0)}),
    "kernel-against-weights": ("Conv", [[1, 2], [1]], {"k": (2,)}),
    "wrap-before-19": ("Pad", [ROW, ints(1, 1)], {"mode": "wrap", "opset": 18}),
    "negative-size": ("Pad", [ROW, ints(-4, 0)], {}),
    "repeated-axes": ("Pad", [ROW, ints(1, 1, 1, 1), None, ints(0, -1)], {}),
    "two-inferred": ("Reshape", [ROW, ints(-1, -1)], {}),
    "allowzero-and-inferred": ("Reshape", [np.zeros((0, 2)), ints(0, -1)], {"allowzero": 1}),
    "other-size": ("Reshape", [ROW, ints(2)], {}),
}


@pytest.mark.parametrize(("op", "operands", "attrs"), INVALID.values(), ids=INVALID)
def test_invalid(solve, op, operands, attrs):
    with pytest.raises(Invalid):
        solve(op, *operands, **attrs)


@pytest.mark.parametrize(("op", "x"), [("Det", ROW), ("Identity", np.complex64([1]))])
def test_unknown(solve, op, x):
    with pytest.raises(Unknown):
        solve(op, x)
