import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from padfuzz.graphs.declarations import size_of
from padfuzz.intake import from_memory, load, sizes
from padfuzz.intake.trace import ShapeTracer
from padfuzz.interpreter import Unknown
from padfuzz.model.walk import subgraph_declarations
from padfuzz.ops import OPS

HALVE = "MaxPool <kernel_shape = [2, 2], strides = [2, 2]>"
U_NET = f"""s = Constant <value_floats = [1.0, 1.0, 8.0, 8.0]> ()
    a = {HALVE} (x)  b = {HALVE} (a)  c = {HALVE} (b)  u = Resize(c, "", s)  y = Add(x, u)"""


@pytest.fixture
def audited(write, parse):
    """Reads a graph as an audit does. Its weights are ones, of the shapes given."""

    def audited(inputs, body, *, given=None, shapes=(), output="float[] y", **weights):
        model = parse(f"g ({inputs}) => ({output}) {{ {body} }}")
        for name, shape in weights.items():
            model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, "f"), name))
        options = [f"{name}={write(f'{name}.npy', x)}" for name, x in (given or {}).items()]
        return load(write("m.onnx", model), options, shapes, realistic=True)

    return audited


def both_shapes(submission, name="x"):
    return [feeds[name].shape for feeds in (submission.input_sets[0], *submission.other_size)]


def declared(info):
    return [dim.dim_param or size_of(dim) for dim in info.type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    ("x", "body", "first", "second"),
    [
        ("[N,3,H,W]", "y = Relu(x)", (1, 3, 224, 224), (2, 3, 225, 223)),
        ("[1,3,-1,-1]", "y = Relu(x)", (1, 3, 224, 224), (1, 3, 225, 223)),
        ("[N,3,S,S]", "y = Relu(x)", (1, 3, 224, 224), (2, 3, 225, 225)),
        ("[N,H,W,3]", "y = Relu(x)", (1, 224, 224, 3), (2, 225, 223, 3)),
        ("[?,?,?,?]", "y = Conv(x, w)", (1, 5, 224, 224), (2, 5, 225, 223)),
        ("[N,1,L]", "y = Relu(x)", (1, 1, 4096), (2, 1, 4097)),
        ("[N,T,80]", "y = Relu(x)", (1, 48, 80), (2, 49, 80)),
        ("[T,batch,80]", "y = Relu(x)", (48, 1, 80), (49, 2, 80)),
        ("[N,3,H,W]", U_NET, (1, 3, 224, 224), (2, 3, 232, 216)),
        ("[N,3,H,W]", "y = SpaceToDepth <blocksize = 2> (x)", (1, 3, 224, 224), (2, 3, 226, 222)),
        # The sides must be equal.
        (
            "[1,1,H,W]",
            "t = Transpose <perm = [0, 1, 3, 2]> (x)  y = Add(x, t)",
            (1, 1, 224, 224),
            (1, 1, 225, 225),
        ),
        # Only a batch of 1 is valid.
        (
            "[N,3,H,W]",
            "a = Constant <value_ints = [0]> ()  y = Squeeze(x, a)",
            (1, 3, 224, 224),
            (1, 3, 225, 223),
        ),
    ],
)
def test_the_two_sizes(audited, x, body, first, second):
    submission = audited(f"float{x} x", body, w=(2, 5, 3, 3))
    assert both_shapes(submission) == [first, second]
    assert 0 < np.abs(submission.other_size[0]["x"]).max() < 1
    assert any(notice.startswith("The second size is") for notice in submission.notices)


def test_there_is_no_second_size_unless_it_is_asked_for_and_possible(audited, write, parse):
    assert audited("float[1,3,8,8] x", "y = Relu(x)").other_size == []
    path = write("d.onnx", parse("g (float[N,3,H,W] x) => (float[] y) { y = Relu(x) }"))
    assert both_shapes(load(path)) == [(1, 3, 8, 8)]
    pinned = audited("float[1,1,H,W] x", "f = Flatten(x)  y = Gemm(f, w)", w=(49, 1))
    assert both_shapes(pinned) == [(1, 1, 7, 7)]
    assert any("no other valid size" in notice for notice in pinned.notices)


def test_a_costly_model_gets_a_smaller_size(audited, monkeypatch):
    monkeypatch.setattr(sizes, "_MOST_PRODUCTS", 100 * 100 * 2 * 27)
    assert both_shapes(audited("float[1,3,H,W] x", "y = Conv(x, w)", w=(2, 3, 3, 3)))[0] == (1, 3, 96, 96)


def test_sizes_that_are_computed_by_ops_beyond_the_interpreter(audited):
    body = """s = Shape(x)  k = Constant <value_ints = [9, 9, 4]> ()  r = Mod(s, k)  t = Sub(s, r)
        one = Constant <value_ints = [1]> ()  c = Max(t, one)  z = ConstantOfShape(c)  y = Add(x, z)"""
    assert both_shapes(audited("float[1,1,L] x", body)) == [(1, 1, 4096), (1, 1, 4100)]


def test_a_limit_that_only_a_run_shows(audited):
    """A table of 48 positions. The tokens are looked up too, and differ between the samples."""
    body = """zero = Constant <value_int = 0> ()  one = Constant <value_int = 1> ()
        s = Shape(x)  n = Gather(s, one)  r = Range(zero, n, one)  p = Gather(places, r)
        e = Gather(words, x)  y = Add(e, p)"""
    submission = audited("int64[N,T] x", body, places=(48, 8), words=(10, 8))
    assert both_shapes(submission) == [(1, 48), (2, 47)]
    assert any("does not run the model at N=2, T=49" in notice for notice in submission.notices)
    tokens = submission.other_size[0]["x"]
    assert 0 <= tokens.min() < tokens.max() < 10
    assert (tokens[0] != tokens[1]).any()


def test_given_inputs_are_tiled(audited):
    x, pads = np.arange(100, 148, dtype="f").reshape(1, 1, 6, 8), np.array([0, 0, 1, 2] * 2)
    inputs = "float[N,1,H,W] x, int64[P] pads"
    submission = audited(inputs, "y = Pad(x, pads)", given={"x": x, "pads": pads}, shapes=["H=6"])
    (second,) = submission.other_size
    assert not submission.has_made_up_inputs
    assert second["x"].shape == (2, 1, 6, 9)
    assert set(second["x"].flat) == set(x.flat)
    assert (second["x"][0] != second["x"][1]).any()
    np.testing.assert_array_equal(second["pads"], pads)
    np.testing.assert_array_equal(submission.input_sets[0]["x"], x)


def test_a_declaration_that_is_true_of_the_first_size_only(audited):
    body = f's = Constant <value_floats = [1.0, 1.0, 2.0, 2.0]> ()  a = {HALVE} (x)  y = Resize(a, "", s)'
    submission = audited("float[N,3,H,W] x", body, output="float[1,3,H,W] y")
    assert declared(submission.model.graph.output[0]) == [None, 3, None, None]


@pytest.mark.parametrize(
    ("stale", "body", "repaired"),
    [
        ("[1,3,8,8]", "t = Tanh(x)", [None, 3, None, None]),
        # It is 1x1 at 8, 9 and 16 alike.
        ("[N,3,1,1]", "t = MaxPool <kernel_shape = [1, 1], strides = [64, 64]> (x)", ["N", 3, None, None]),
        ("[N,3,1,1]", "t = GlobalMaxPool(x)", ["N", 3, 1, 1]),
        (
            "[N,3,L]",
            """s = Shape <end = 2> (x)  m = Constant <value_ints = [-1]> ()
            c = Concat <axis = 0> (s, m)  t = Reshape(x, c)""",
            ["N", 3, "L"],
        ),
        ("[N,3,8,8]", "t = vendor.Op(x)", ["N", None, None, None]),
    ],
)
def test_no_inner_value_keeps_a_size_that_follows_a_symbol(parse, stale, body, repaired):
    model = parse(
        f"g (float[N,3,H,W] x) => (float y) <float{stale} t> {{ {body}  y = ReduceSum <keepdims = 0> (t) }}"
    )
    model.opset_import.add(domain="vendor", version=1)
    assert declared(from_memory(model).model.graph.value_info[0]) == repaired


def test_the_sizes_in_branches(audited):
    body = f"""c = Constant <value = bool {{1}}> ()  y = If(c) <
        then_branch = t () => (float[1,3,224,224] r) {{ {U_NET.replace("c = ", "d = ").replace("(c,", "(d,")}
            r = Relu(y0) }},
        else_branch = e () => (float[1,3,224,224] n) {{ n = Neg(x) }}>""".replace("y = Add", "y0 = Add")
    submission = audited("float[1,3,H,W] x", body)
    assert both_shapes(submission) == [(1, 3, 224, 224), (1, 3, 232, 216)]
    for info in subgraph_declarations(submission.model.graph.node):
        assert declared(info) == [1, 3, None, None]
    onnx.checker.check_model(submission.model, full_check=True)
    (y,) = onnxruntime.InferenceSession(submission.model.SerializeToString()).run(
        None, submission.other_size[0]
    )
    assert y.shape == (1, 3, 232, 216)


def test_placeholders_are_declared_unknown(parse):
    model = parse("g (float[-1,A,B] x) => (float[-1,A,B] y) { y = Relu(x) }")
    for info in (*model.graph.input, *model.graph.output):
        for dim in info.type.tensor_type.shape.dim[1:]:
            dim.dim_param = "?"
    assert from_memory(model).model == parse("g (float[?,?,?] x) => (float[?,?,?] y) { y = Relu(x) }")


def test_a_size_is_followed_through_a_node_that_the_interpreter_declines(parse, monkeypatch):
    def decline(*_):
        raise Unknown("this form")

    monkeypatch.setattr(OPS["Abs"], "evaluate", decline)
    model = parse("g (float[N,3] x) => (float[?,?] y) { s = Shape(x)  t = Abs(s)  y = ConstantOfShape(t) }")
    trace = ShapeTracer(model).trace({"x": np.zeros((5, 3), np.float32)})
    assert trace.tensor_types["y"].dims == (5, 3)
