"""How the race counts the graphs that lie side by side in a model."""

from onnx.parser import parse_model
from race.parts import identity_of, is_part_rewritten, parts_of


def model_of(nodes):
    return parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> g (float[2] x) => (float[2] a, float[2] b, float[2] c) '
        f"<float one = {{1}}, float also_one = {{1}}, float two = {{2}}> {{ {nodes} }}"
    )


THREE = model_of("a = Mul(x, one) b = Mul(x, also_one) c = Mul(x, two)")


def test_graphs_that_share_a_computed_value_are_one():
    assert parts_of(THREE) == [(0,), (1,), (2,)]
    assert parts_of(model_of("t = Relu(x) a = Abs(t) b = Neg(x) c = Neg(t)")) == [(1,), (0, 2)]


def test_graphs_that_differ_only_in_names_are_not_distinct():
    first, renamed, other = (identity_of(THREE, part) for part in parts_of(THREE))
    assert first == renamed != other


def test_only_the_graph_that_changed_counts_as_rewritten():
    result = model_of("c = Mul(x, two) a = Identity(x) b = Mul(x, one)")
    assert [is_part_rewritten(THREE, result, part) for part in parts_of(THREE)] == [True, False, False]
