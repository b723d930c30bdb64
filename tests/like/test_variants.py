"""Drawing variants of a block."""

from collections import Counter

import numpy as np
import onnx
import pytest

from padfuzz.like import described_variant, variant
from padfuzz.like.draft import NO_DRAFT, draft_of
from padfuzz.model.decode import decode, opset_of
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.strategies._choices import SeededChoices

MEAN = "(float[1,2,3,4] x) => (float[1,2,1,1] y) <int64[2] a={2,3}> { y = ReduceMean(x, a) }"
CONVS = """(float[1,1,4] x) => (float[1,1,2] y) <float[1,1,1] w={2}, float[1,1,3] v={1,2,3}> {
    a = Conv(x, w) y = Conv(a, v) }"""
MODELS = {
    "drawn ops": CONVS,
    "an operand of axes": MEAN,
    "constants for each channel": """(float[N,2,5] x) => (float[N,2,5] y)
        <float[2] s={1,2}, float[2] b={3,1}> {
        n = InstanceNormalization(x, s, b) y = Relu(n) }""",
    "quantized": """(float[1,1,4] x) => (float[1,1,3] y) <float s={0.5}, int8 z={1}, int8[1,1,2] w={3,-2}> {
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) v = DequantizeLinear(w, s, z)
        y = Conv(d, v) }""",
    "subgraphs": """(float[2,3] x, bool c) => (float[2,3] y) <float k={2}> { t = Relu(x) y = If(c) <
        then_branch = a () => (float[2,3] x1) { x1 = Mul(t, k) },
        else_branch = b () => (float[2,3] t1) { t1 = Neg(x) }> }""",
    "another domain": """(float[2,3] x) => (float[2,3] y) <float[2,3] t> {
        t = com.microsoft.Gelu(x) y = Relu(t) }""",
    "a first output left out": """(float[2,1,2] x) => (float[1,1,1] y)
        <float[1,1,2] w={1,2}, float[1,1,1] r={1}> {
        "", y = RNN<hidden_size=1>(x, w, r) }""",
    "a sequence": """(float[2,3] x) => (float[2,3] y) {
        s = SplitToSequence(x) y = ConcatFromSequence<axis=0>(s) }""",
}
LACKED_BY_ONNXRUNTIME = ("NOT_IMPLEMENTED", "not supported", "X_shape.NumDimensions() == 4")
"""What it says of a valid model that it has no kernel for. The last is about an LRN of another rank."""
WITH_KEPT_NODES = [
    pytest.param(name, marks=pytest.mark.lacking("ReduceMean", "InstanceNormalization"), id=f"{name}, kept")
    for name in ("an operand of axes", "constants for each channel")
]


class Simplest:
    def pick(self, options):
        return options[0]

    def chance(self, percent):
        return False


def drawn(block, count, **limits):
    return [described_variant(block, SeededChoices(3, index), **limits) for index in range(count)]


def key(example):
    return example.model.SerializeToString(), *(x.tobytes() for x in example.inputs.values())


@pytest.mark.parametrize("name", [*MODELS, *WITH_KEPT_NODES])
def test_variants_are_valid_and_differ_and_the_simplest_is_the_block(blocks, written, name):
    block, *_ = blocks(MODELS[name], imports=', "com.microsoft" : 1')
    assert key(written(variant(block, Simplest()))) == key(written(block.example))
    examples = [written(each.result) for each in drawn(block, 40)]
    for example in examples:
        onnx.checker.check_model(example.model, full_check=True)
        assert set(example.inputs) == {info.name for info in example.model.graph.input}
    assert len(set(map(key, examples))) >= 34
    assert [key(written(each.result)) for each in drawn(block, 5)] == list(map(key, examples[:5]))


@pytest.mark.campaign
@pytest.mark.lacking("ReduceMean", "InstanceNormalization")
@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_runs_the_variants_to_their_declared_shapes(blocks, written, name):
    import onnxruntime

    block, *_ = blocks(MODELS[name], imports=', "com.microsoft" : 1')
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    run = 0
    for each in drawn(block, 60, opsets=range(13, 22)):
        model, inputs = written(each.result)
        if isinstance(each.result, Plan):
            continue  # The interpreter vouches for a plan.
        try:
            outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
        except Exception as error:
            assert any(words in str(error) for words in LACKED_BY_ONNXRUNTIME), each.changes
            continue
        run += 1
        for info, y in zip(model.graph.output, outputs, strict=True):
            dims = info.type.tensor_type.shape.dim
            assert all(dim.dim_value in (0, size) for dim, size in zip(dims, y.shape, strict=True))
            assert not np.isnan(y).any()
    assert run >= 40 or isinstance(block.example, Plan)


def test_mostly_one_thing_changes(blocks):
    (block,) = blocks(CONVS)
    counts = Counter(len(set(each.changes) - {"input values"}) for each in drawn(block, 200))
    assert counts[1] > 100 and counts[2] > 30 and counts[3] > 0 and counts[0] < 10


@pytest.mark.parametrize("op", [pytest.param("kept", marks=pytest.mark.lacking("ReduceMean")), "covered"])
def test_the_settings_of_a_node_vary_in_each_way(blocks, written, op):
    (block,) = blocks(MEAN)
    seen = set()
    for each in drawn(block, 300):
        case = decode(*written(each.result))
        node = case.nodes[0]
        if [node.op for node in case.nodes] == ["ReduceMean"]:
            operands = [(case.initializers | case.inputs)[name] for name in node.inputs[1:] if name]
            seen.add(tuple(operands[0]) if operands else node.attrs.get("axes", "no axes"))
            seen.update(node.attrs.items())
    assert {(3, 2), (-2, -1), (2,), (1, 2, 3), "no axes", ("keepdims", 0), ("keepdims", 1)} <= seen
    assert {("noop_with_empty_axes", 1), ("axes", (2, 3))} <= seen
    assert not seen & {("keepdims", 2), ("noop_with_empty_axes", 2), (2, 2), (3, 3)}


@pytest.mark.parametrize("op", [pytest.param("kept", marks=pytest.mark.lacking("Gelu")), "covered"])
def test_a_string_takes_the_values_that_its_schema_lists(blocks, written, op):
    (block,) = blocks("(float[3] x) => (float[3] y) { y = Gelu(x) }", 20, ir=9)
    nodes = [node for each in drawn(block, 40) for node in decode(*written(each.result)).nodes]
    assert {node.attrs.get("approximate") for node in nodes} == {None, "none", "tanh"}


@pytest.mark.parametrize("text", [MEAN, CONVS])
def test_variants_keep_to_the_opsets_that_are_asked_for(blocks, written, text):
    (block,) = blocks(text)
    assert {opset_of(written(each.result).model) for each in drawn(block, 15, opsets=[11])} == {11}
    assert max(opset_of(written(each.result).model) for each in drawn(block, 15, max_opset=13)) == 13


def test_a_block_that_no_allowed_opset_has_keeps_its_own(blocks, written):
    (block,) = blocks("(float[3] x) => (float[3] y) { y = Mish(x) }")
    assert opset_of(written(variant(block, Simplest(), max_opset=13)).model) == 18


def indices_drawn(blocks, written, text, count):
    """The constant indices of each variant whose last node still has the block's op."""
    block, *_ = blocks(text)
    op = written(block.example).model.graph.node[-1].op_type
    for each in drawn(block, count):
        model = written(each.result).model
        constants = {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}
        node = model.graph.node[-1]
        if node.op_type == op and node.input[1] in constants:
            yield constants[node.input[1]]


@pytest.mark.parametrize(
    ("text", "ranks"),
    [
        ("(float[2,3] x) => (float[2] y) <int64 i={1}> { y = Gather<axis=1>(x, i) }", {0, 1}),
        ("(float[2,3] x) => (float[1,2] y) <int64[1,2] i={1,0}> { y = GatherElements(x, i) }", {2}),
        ("(float[2,3] x) => (float[1] y) <int64[1,2] i={1,0}> { y = GatherND(x, i) }", {1, 2, 3}),
    ],
)
@pytest.mark.pinned  # An older onnx.reference cannot run this GatherElements.
def test_indices_become_negative_and_change_their_rank(blocks, written, text, ranks):
    found = list(indices_drawn(blocks, written, text, 80))
    assert any(indices.min() < 0 for indices in found)
    assert {indices.ndim for indices in found} >= ranks


def test_no_changed_index_makes_a_scatter_write_an_element_twice(blocks, written):
    text = """(float[3] x) => (float[3] y) <int64[2] i={0,2}, float[2] u={5,7}> {
        y = ScatterElements(x, i, u) }"""
    block, *_ = blocks(text)
    for result, changes in drawn(block, 120):
        model, inputs = written(result)
        stored = [onnx.numpy_helper.to_array(x) for x in model.graph.initializer if x.data_type == 7]
        if stored and [x.shape for x in inputs.values()] == [(3,)] and "sizes" not in " ".join(changes):
            assert len(set(stored[0].ravel() % 3)) == stored[0].size, changes


def test_a_layer_that_an_edit_has_left_without_weights_is_no_draft():
    conv = Step("Conv", ("x", Tensor((1, 0, 1), "float32", "weights")), ("y",), {})
    with pytest.raises(NO_DRAFT):
        draft_of(Plan(13, {"x": Tensor((1, 0, 2), "float32")}, (conv,), ("y",)), repairs=False)
