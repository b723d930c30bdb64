"""Cutting a model into blocks, and shrinking those."""

import pickle

import numpy as np
import pytest

from padfuzz.errors import InputError
from padfuzz.judge.measured import trial_for
from padfuzz.like import blocks as blocks_module
from padfuzz.like import blocks_of
from padfuzz.like.shrinking import regrouped
from padfuzz.model.decode import decode
from padfuzz.model.plan import Plan


def learnt(*shape):
    return np.random.RandomState(1).standard_normal(shape).astype(np.float32)


def ops(example):
    return [node.op_type for node in example.model.graph.node]


def test_a_small_example_keeps_its_nodes_sizes_and_constants(blocks, written):
    (block,) = blocks(
        """(float[1,2,5] x) => (float[1,2,5] y) <float three={3}, float zero={0}, float six={6}> {
        a = Add(x, three) c = Clip(a, zero, six) e = Erf(c) m = Mul(x, e) y = Div(m, six) }"""
    )
    example = written(block.example)
    assert ops(example) == ["Add", "Clip", "Erf", "Mul", "Div"]
    assert [x.shape for x in example.inputs.values()] == [(1, 2, 5)]
    assert [x.item() for x in decode(*example).initializers.values()] == [3, 0, 6, 6]


def test_a_block_is_a_plan_where_the_interpreter_covers_it(blocks):
    (block,) = blocks("(float[2,3] x) => (float[2,3] y) { a = Relu(x) y = Softmax(a) }")
    assert isinstance(block.example, Plan) and block.example.pattern == "like"
    assert [step.op for step in block.example.steps] == ["Relu", "Softmax"]


def test_nodes_that_compute_constants_stay_in_one_block_and_are_folded_in_another(blocks, written):
    exact, folded = blocks(
        """(float[2,3] x) => (float[2,3] y) <float[3] a={1,2,3}, float[3] b={2,2,4}> {
        t = Mul(a, b) y = Add(x, t) }"""
    )
    assert ops(written(exact.example)) == ["Mul", "Add"]
    assert ops(written(folded.example)) == ["Add"]


def test_a_real_layer_shrinks_and_stays_what_it_was(blocks, written):
    (block,) = blocks(
        """(float[1,96,56,56] x) => (float[1,24,28,28] y) <float half={0.5}> {
        a = Conv<group=96, strides=[2,2], pads=[2,2,2,2]>(x, w) b = Mul(a, half) y = Conv(b, v) }""",
        w=learnt(96, 1, 5, 5),
        v=learnt(24, 96, 1, 1),
    )
    case = decode(*written(block.example))
    (x,) = case.inputs.values()
    depthwise, half, pointwise = case.initializers.values()
    assert x.size < 500 and x.shape[2] == x.shape[3]
    assert case.nodes[0].attrs == {"group": x.shape[1], "strides": (2, 2), "pads": (2, 2, 2, 2)}
    assert x.shape[1] > 1 and depthwise.shape == (x.shape[1], 1, 5, 5) and pointwise.shape[2:] == (1, 1)
    assert half == 0.5 and all((w == w.round()).all() for w in (x, depthwise, pointwise))


@pytest.mark.parametrize(
    "op", [pytest.param("kept", marks=pytest.mark.lacking("LayerNormalization")), "covered"]
)
def test_shrinking_fits_shapes_and_constants(blocks, written, op):
    (block,) = blocks(
        """(float[1,196,96] x) => (float[1,3,196,32] y) <int64[4] s={1,196,3,32}> {
        n = LayerNormalization(x, g, b) r = Reshape(n, s) y = Transpose<perm=[0,2,1,3]>(r) }""",
        g=learnt(96),
        b=learnt(96),
    )
    case = decode(*written(block.example))
    (x,) = case.inputs.values()
    scale, bias, shape = case.initializers.values()
    assert x.size < 500 and scale.shape == bias.shape == x.shape[2:]
    assert tuple(shape[:2]) == x.shape[:2] and min(shape[2:]) > 1


@pytest.mark.parametrize(
    ("old_input", "old_output", "new_input", "expected"),
    [
        ((1, 56, 56, 96), (1, 8, 7, 8, 7, 96), (1, 4, 4, 6), (1, 2, 2, 2, 2, 6)),
        ((1, 64, 7, 7), (1, 3136), (1, 4, 3, 3), (1, 36)),
        ((6, 10), (4, 15), (2, 3), (2, 3)),
    ],
)
def test_a_new_shape_splits_and_merges_the_same_axes(old_input, old_output, new_input, expected):
    assert regrouped(old_input, old_output, new_input) == expected


def layers(count):
    """The text and the weights of a network that repeats one gated layer with a shortcut."""
    lines = [
        f"c{i} = Conv<pads=[1,1,1,1]>(t{i}, w{i}) s{i} = Sigmoid(c{i}) m{i} = Mul(c{i}, s{i}) "
        f"t{i + 1} = Add(m{i}, t{i})"
        for i in range(count)
    ]
    text = f"(float[N,16,32,32] t0) => (float[N,16,32,32] t{count}) {{ {' '.join(lines)} }}"
    return text, {f"w{i}": learnt(16, 16, 3, 3) + i / 100 for i in range(count)}


def test_a_large_model_gives_each_small_structure_once(blocks, written):
    (text, weights), (longer_text, more_weights) = layers(7), layers(20)
    found = blocks(text, **weights)
    examples = [written(block.example) for block in found]
    assert len(set(found)) == len(found) and set(found) == set(blocks(longer_text, **more_weights))
    assert {len(ops(example)) for example in examples} == {2, 3, 4, 5}
    assert ["Conv", "Sigmoid", "Mul"] in map(ops, examples)
    assert all(x.size < 500 for example in examples for x in example.inputs.values())
    assert "Sigmoid→Mul at Sigmoid:s0" in [block.label for block in found]


def test_the_number_of_blocks_is_limited(blocks, monkeypatch):
    monkeypatch.setattr(blocks_module, "MOST_BLOCKS", 3)
    text, weights = layers(7)
    assert len(blocks(text, **weights)) == 3


@pytest.mark.lacking("Tanh")
def test_a_block_from_another_process_can_be_judged(blocks):
    (block,) = blocks("(float[3] x) => (float[3] y) { y = Tanh(x) }")
    copy = pickle.loads(pickle.dumps(block))
    assert copy == block and not trial_for(*copy.example).obstacle


def test_a_model_with_a_function_is_a_block_both_inlined_and_as_written(blocks, written):
    inlined, as_written = blocks(
        """(float[3] x) => (float[3] y) { y = own.Gate(x) }
        <domain: "own", opset_import: ["" : 18]> Gate (a) => (b) { s = Sigmoid(a) b = Mul(a, s) }""",
        imports=', "own" : 1',
    )
    assert ops(written(inlined.example)) == ["Sigmoid", "Mul"]
    assert ops(as_written.example) == ["Gate"]


def test_the_initializers_of_an_old_model_are_constants_although_they_are_inputs(blocks, written):
    (block,) = blocks(
        "(float[1,1,4] x, float[1,1,2] w) => (float[1,1,3] y) { y = Conv(x, w) }", 8, ir=3, w=learnt(1, 1, 2)
    )
    graph = written(block.example).model.graph
    assert len(graph.input) == len(graph.initializer) == 1


@pytest.mark.parametrize("op", ["Log", "Sqrt", "Acos", "Acosh", "Reciprocal"])
def test_inputs_lie_where_an_op_is_defined(blocks, written, op):
    (block,) = blocks(f"(float[40] x) => (float[40] y) {{ y = {op}(x) }}")
    (x,) = written(block.example).inputs.values()
    function = {"Acos": np.arccos, "Acosh": np.arccosh}.get(op) or getattr(np, op.lower())
    assert np.isfinite(function(x)).all() and len(set(x)) == x.size


def test_inputs_do_not_saturate_an_activation_after_a_wide_layer(blocks, written):
    (block,) = blocks(
        "(float[1,64,32,32] x) => (float[1,64,30,30] y) { c = Conv(x, w) y = Sigmoid(c) }",
        w=learnt(64, 64, 3, 3),
    )
    case = decode(*written(block.example))
    (x,), (w,) = case.inputs.values(), case.initializers.values()
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    assert np.median(np.abs(np.einsum("nchwij,mcij->nmhw", windows, w))) <= 6


def test_a_model_with_nothing_to_vary_is_refused_with_the_cause(parsed):
    with pytest.raises(InputError, match="computed from an input"):
        blocks_of(parsed("() => (float y) { y = Constant<value_float=1.0>() }"), {})
    with pytest.raises(InputError, match="x has the type object"):
        blocks_of(
            parsed("(string[1] x) => (string[1] y) { y = Identity(x) }"), {"x": np.array(["a"], object)}
        )
