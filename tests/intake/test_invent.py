import numpy as np
import pytest
from onnx import numpy_helper

from padfuzz.errors import InputError
from padfuzz.intake import from_memory, load


def test_patterns(model):
    submission = from_memory(model, {})
    negative, mixed, positive, fractions = sets = [feeds["x"] for feeds in submission.input_sets]
    assert submission.has_made_up_inputs
    assert negative.max() < 0 < positive.min()
    assert mixed.min() < 0 < mixed.max()
    assert 0 < abs(fractions).min() < abs(fractions).max() < 1
    assert all(x.dtype == np.float32 and len(np.unique(x)) == 4 for x in sets)
    np.testing.assert_array_equal(sets, [feeds["x"] for feeds in from_memory(model, {}).input_sets])


def test_operands_get_valid_values(parse):
    graph = """g (float[1,1,3] x, float[1,1,3] z, int64[6] p, float s, int32[2] i, bool[4] b)
        => (uint8[?,?,?] y) {
        d = Sub(x, z)  t = Pad(d, p)  j = Cast <to = 7> (i)  u = Gather(t, j)  y = QuantizeLinear(u, s) }"""
    sets = from_memory(parse(graph), {}).input_sets
    for feeds in sets:
        assert (feeds["p"].tolist(), feeds["i"].tolist()) == ([0, 0, 1, 0, 0, 1], [0, 0])
        assert feeds["s"] > 0
        assert (feeds["x"] != feeds["z"]).any()
    assert sets[1]["b"].sum() == 2


@pytest.mark.parametrize(
    ("inputs", "node", "cause"),
    [
        ("float[4] x, int64[1] s", "Reshape(x, s)", "--input s=FILE"),
        ("string[4] x", "Identity(x)", "strings"),
        ("float[] x", "Relu(x)", "--shape x="),
        ("float[99999999999] x", "Relu(x)", "the limit is"),
        ("float[N] x", "MaxPool <kernel_shape = [2]> (x)", "no sizes for N"),
    ],
)
def test_what_cannot_be_made_up(parse, inputs, node, cause):
    with pytest.raises(InputError, match=cause):
        from_memory(parse(f"g ({inputs}) => (float[?] y) {{ y = {node} }}"), {})


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("y = Conv(x, w)", (1, 5, 8, 8)),
        ("y = MaxPool <kernel_shape = [9, 9], strides = [2, 2]> (x)", (1, 3, 16, 16)),
        ('y = Pad <mode = "reflect"> (x, p)', (1, 3, 32, 32)),
        ("c = Conv(x, w)  f = Flatten(c)  y = Gemm(f, m)", (1, 5, 13, 13)),
        ("t = Transpose <perm = [0, 3, 1, 2]> (x)  y = Conv(t, w)", (1, 8, 8, 5)),
    ],
)
def test_symbolic_sizes_suit_the_model(parse, body, shape):
    model = parse(f"g (float[N,?,H,?] x) => (float[] y) <int64[8] p = {{0,0,20,0,0,0,0,0}}> {{ {body} }}")
    for name, size in {"w": (2, 5, 3, 3), "m": (2 * 11 * 11, 1)}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.ones(size, "f"), name))
    submission = from_memory(model, {})
    assert submission.input_sets[0]["x"].shape == shape
    assert submission.model.graph.input == model.graph.input
    assert "N=1" in submission.notices[0]


def test_shape_options(write, parse):
    path = write("m.onnx", parse("g (float[N,3,W] x, float[] z) => (float[N,3,W] y) { y = Add(x, z) }"))
    for options, shape in [(["x=2x3x5"], (2, 3, 5)), (["x=2, 3, 5"], (2, 3, 5)), (["W=4"], (1, 3, 4))]:
        feeds = load(path, shapes=[*options, "z=1x1"]).input_sets[0]
        assert (feeds["x"].shape, feeds["z"].shape) == (shape, (1, 1))
    for options, cause in [
        (["x=2x4x5"], r"wants \[N, 3, W\]"),
        (["N=1", "x=2x3x5"], "N is already 1"),
        (["M=1"], "Unknown input or dimension"),
        (["W=1x2"], "one number"),
        (["W=-1"], "Cannot read"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(path, shapes=options)
