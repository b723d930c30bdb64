"""One passing example is enough to test a rewrite: its variants show a missing guard, and accuse no other."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from padfuzz.intake import from_memory
from padfuzz.interpreter.trial import from_plan
from padfuzz.judge.function import FunctionTarget
from padfuzz.judge.measured import trial_for
from padfuzz.judge.witnesses import Witnesses
from padfuzz.like import blocks_of, variant
from padfuzz.model.plan import Plan
from padfuzz.strategies._choices import SeededChoices

VARIANTS = 400


class Graph:
    """What a rewrite looks at. Like many a first draft, each matches only the whole graph."""

    def __init__(self, model):
        self.model = model
        self.graph = model.graph
        self.nodes = list(model.graph.node)
        self.opset = model.opset_import[0].version
        fed = {info.name for info in self.graph.input}
        self.constants = {
            t.name: numpy_helper.to_array(t) for t in self.graph.initializer if t.name not in fed
        }
        self.rank = len(self.graph.input[0].type.tensor_type.shape.dim)
        self.is_float = self.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT

    def is_chain(self, *ops):
        links = zip(self.nodes, self.nodes[1:], strict=False)
        return (
            tuple(node.op_type for node in self.nodes) == ops
            and all(first.output[0] in second.input for first, second in links)
            and [info.name for info in self.graph.output] == list(self.nodes[-1].output)
            and self.is_float
        )

    def attrs(self, index):
        return {a.name: helper.get_attribute_value(a) for a in self.nodes[index].attribute}

    def become(self, op, *inputs, **attrs):
        node = helper.make_node(op, inputs, list(self.nodes[-1].output), **attrs)
        del self.graph.node[:], self.graph.value_info[:]
        self.graph.node.append(node)


def merge_pools(g, guarded):
    """Two AveragePools, of which the first tiles its input. The mistake is in the stride."""
    if not g.is_chain("AveragePool", "AveragePool"):
        return
    a, b = g.attrs(0), g.attrs(1)
    if (a.keys() | b.keys()) - {"kernel_shape", "strides"} or a.get("strides") != a["kernel_shape"]:
        return
    first = np.array(a["kernel_shape"])
    strides = first * b.get("strides", 1) if guarded else np.array(b.get("strides", 1)) * b["kernel_shape"]
    g.become("AveragePool", g.nodes[0].input[0], kernel_shape=first * b["kernel_shape"], strides=strides)


def merge_convs(g, guarded):
    """A 1x1 Conv into the next. That must not pad if the first has a bias."""
    if not g.is_chain("Conv", "Conv"):
        return
    p, q = g.nodes
    a, b = g.attrs(0), g.attrs(1)
    if any(name not in g.constants for name in (*p.input[1:], *q.input[1:])):
        return
    w1, w2 = g.constants[p.input[1]], g.constants[q.input[1]]
    if set(w1.shape[2:]) != {1} or any(a.get("pads", [])) or set(a.get("strides", [1])) != {1}:
        return
    pads = any(b.get("pads", [])) or b.get("auto_pad", b"").startswith(b"SAME")
    if a.get("group", 1) > 1 or b.get("group", 1) > 1 or (guarded and pads):
        return
    b1, b2 = (
        g.constants[n.input[2]] if n.input[2:] else np.zeros(len(w), w.dtype) for n, w in ((p, w1), (q, w2))
    )
    weights = np.einsum("om...,mi->oi...", w2, w1.reshape(w1.shape[:2]))
    bias = b2 + w2.reshape(*w2.shape[:2], -1).sum(-1) @ b1
    g.graph.initializer.extend([numpy_helper.from_array(weights, "W"), numpy_helper.from_array(bias, "B")])
    g.become("Conv", p.input[0], "W", "B", **b)


def mean_as_pool(g, *, checks_keepdims, checks_rank):
    if not g.is_chain("ReduceMean"):
        return
    (node,), attrs = g.nodes, g.attrs(0)
    axes = list(g.constants.get(node.input[1], ())) if node.input[1:] else attrs.get("axes", [])
    if sorted(axes) not in ([2, 3], [-2, -1]) or (checks_rank and g.rank != 4):
        return
    if attrs.get("keepdims", 1) or not checks_keepdims:
        g.become("GlobalAveragePool", node.input[0])


def mean_ignoring_keepdims(g, guarded):
    mean_as_pool(g, checks_keepdims=guarded, checks_rank=True)


def mean_ignoring_rank(g, guarded):
    mean_as_pool(g, checks_keepdims=True, checks_rank=guarded)


def hard_swish(g, *, checks_operand, checks_alpha):
    if not g.is_chain("HardSigmoid", "Mul") or g.opset < 14:
        return
    (x,) = g.nodes[0].input
    attrs = {"alpha": 0.2, "beta": 0.5} | g.attrs(0)
    if attrs["beta"] != 0.5 or (checks_alpha and attrs["alpha"] != np.float32(1 / 6)):
        return
    if x in g.nodes[1].input or not checks_operand:
        g.become("HardSwish", x)


def hard_swish_of_any_operand(g, guarded):
    hard_swish(g, checks_operand=guarded, checks_alpha=True)


def hard_swish_of_any_alpha(g, guarded):
    hard_swish(g, checks_operand=True, checks_alpha=guarded)


def swish(g, guarded):
    """x * Sigmoid(x) as x / (1 + Exp(-x)). The mistake is to take any other factor for x."""
    if not g.is_chain("Sigmoid", "Mul") or (guarded and g.nodes[0].input[0] not in g.nodes[1].input):
        return
    (x,) = g.nodes[0].input
    g.graph.initializer.append(numpy_helper.from_array(np.float32(1), "one"))
    g.become("Div", x, "sum")
    for op, inputs, output in (("Add", ["exp", "one"], "sum"), ("Exp", ["neg"], "exp"), ("Neg", [x], "neg")):
        g.graph.node.insert(0, helper.make_node(op, inputs, [output]))


def log_softmax(g, guarded):
    """The mistake is to leave the axis behind."""
    if g.is_chain("Softmax", "Log"):
        g.become("LogSoftmax", g.nodes[0].input[0], **(g.attrs(0) if guarded else {}))


def transposes_around_relu(g, guarded):
    """The mistake is to take any two Transposes for each other's inverse."""
    if not g.is_chain("Transpose", "Relu", "Transpose"):
        return
    first, second = (g.attrs(index).get("perm", range(g.rank)[::-1]) for index in (0, 2))
    if [first[axis] for axis in second] == list(range(g.rank)) or not guarded:
        g.become("Relu", g.nodes[0].input[0])


def scale_into_norm(g, guarded):
    """A Mul into an InstanceNormalization. The mistake is to read only the factor's first element."""
    if not g.is_chain("InstanceNormalization", "Mul"):
        return
    norm, mul = g.nodes
    if any(name not in g.constants for name in (*norm.input[1:], mul.input[1])):
        return
    factor = g.constants[mul.input[1]]
    if factor.ndim > g.rank or (guarded and factor.size > 1):
        return
    for name, old in zip("SB", norm.input[1:], strict=True):
        g.graph.initializer.append(numpy_helper.from_array(g.constants[old] * factor.flat[0], name))
    g.become("InstanceNormalization", norm.input[0], "S", "B", **g.attrs(0))


def square(g, guarded):
    """The mistake is to round the exponent."""
    exponent = g.constants.get(g.nodes[0].input[1]) if g.is_chain("Pow") else None
    if exponent is None or exponent.ndim:
        return
    if exponent == 2 or (round(float(exponent)) == 2 and not guarded):
        g.become("Mul", g.nodes[0].input[0], g.nodes[0].input[0])


MEAN = "(float[1,2,3,4] x) => (float[1,2,1,1] y) <int64[2] a={2,3}> { y = ReduceMean(x, a) }"
GATED = "(float[1,2,4] x) => (float[1,2,4] y) {{ s = {}(x) y = Mul(x, s) }}"
EXAMPLES = {
    merge_pools: """(float[1,2,8,8] x) => (float[1,2,3,3] y) {
        a = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x) y = AveragePool<kernel_shape=[2,2]>(a) }""",
    merge_convs: """(float[1,1,4] x) => (float[1,1,2] y) <float[1,1,1] w={2}, float[1,1,3] v={1,2,3}> {
        a = Conv(x, w) y = Conv(a, v) }""",
    mean_ignoring_keepdims: MEAN,
    mean_ignoring_rank: MEAN,
    hard_swish_of_any_operand: GATED.format("HardSigmoid<alpha=0.16666667>"),
    hard_swish_of_any_alpha: GATED.format("HardSigmoid<alpha=0.16666667>"),
    swish: GATED.format("Sigmoid"),
    log_softmax: "(float[2,3,4] x) => (float[2,3,4] y) { s = Softmax(x) y = Log(s) }",
    transposes_around_relu: """(float[2,3,4] x) => (float[2,3,4] y) {
        a = Transpose<perm=[1,2,0]>(x) b = Relu(a) y = Transpose<perm=[2,0,1]>(b) }""",
    scale_into_norm: """(float[1,2,5] x) => (float[1,2,5] y)
        <float[2] s={1,2}, float[2] b={3,1}, float k={2}> {
        n = InstanceNormalization(x, s, b) y = Mul(n, k) }""",
    square: "(float[2,3] x) => (float[2,3] y) <float two={2}> { y = Pow(x, two) }",
}


@pytest.fixture(scope="module")
def witnesses():
    witnesses = Witnesses()
    yield witnesses
    witnesses.close()


def rewritten(model, rewrite, guarded):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    rewrite(Graph(copy), guarded)
    return copy


def verdicts(rewrite, guarded, trials, witnesses):
    """The verdicts on those trials that the corrected rewrite changes, or on which the faulty one differs."""

    def optimize(model):
        return rewritten(model, rewrite, guarded)

    def matters(trial):
        model = onnx.load_model_from_string(trial.model)
        return optimize(model) != (model if guarded else rewritten(model, rewrite, True))

    target = FunctionTarget(optimize, witnesses).start()
    return [target.judge(trial) for trial in trials if matters(trial)]


@pytest.mark.campaign
@pytest.mark.parametrize("rewrite", EXAMPLES, ids=lambda rewrite: rewrite.__name__)
def test_variants_of_one_passing_example_show_a_missing_guard_and_nothing_else(rewrite, witnesses):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> g {EXAMPLES[rewrite]}')
    inputs = from_memory(model).input_sets[0]
    target = FunctionTarget(lambda model: rewritten(model, rewrite, False), witnesses).start()
    on_the_example = target.judge(trial_for(model, inputs))
    assert on_the_example.right and on_the_example.after

    (block,) = blocks_of(model, inputs)
    variants = [variant(block, SeededChoices(1, index)) for index in range(VARIANTS)]
    trials = [from_plan(each) if isinstance(each, Plan) else trial_for(*each) for each in variants]
    faulty, corrected = (verdicts(rewrite, guarded, trials, witnesses) for guarded in (False, True))
    assert sum(verdict.failed for verdict in faulty) >= VARIANTS / 100
    assert len(corrected) >= VARIANTS / 10
    assert [verdict.message for verdict in corrected if verdict.failed] == []
