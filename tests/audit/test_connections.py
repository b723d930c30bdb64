"""What each node of a graph reads, with the values that its subgraphs capture."""

import subprocess
import sys

import onnx
from onnx import helper

from padfuzz.graphs.network import Network

HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
NESTED = """g (float[2] x, bool c) => (float[2] y, int64[1] n) {
    a = Relu(x)
    b = Neg(x)
    unused = Abs(a)
    y = If(c) <
        then_branch = t () => (float[2] u) {
            own = Neg(a)
            u = If(c) <then_branch = tt () => (float[2] v) { v = Add(own, b) },
                       else_branch = te () => (float[2] own) {}>
        },
        else_branch = e () => (float[2] x) {}>
    n = If(c) <then_branch = t () => (int64[1] own) { own = Shape(a) },
               else_branch = e () => (int64[1] u) { u = Shape(b) }>
}"""


def network_of(text):
    return Network(onnx.parser.parse_model(HEADER + text), ())


def test_a_node_reads_what_its_subgraphs_capture_at_any_depth():
    network = network_of(NESTED)
    assert set(network.reads[3]) == {"c", "a", "b", "x"}
    assert set(network.reads[4]) == {"c", "a", "b"}
    assert network.producers == {"a": 0, "b": 1, "unused": 2, "y": 3, "n": 4}
    assert (network.consumers("a"), network.consumers("x")) == ([3, 4], [0, 1, 3])
    assert network.live == (0, 1, 3, 4)


def test_a_branch_that_reads_only_a_shape_does_not_depend_on_the_elements():
    network = network_of(NESTED)
    assert network.reached_from(["x"], ignoring=["Shape"]) == {"x", "a", "b", "unused", "y"}
    assert network.reached_at_any_depth(["b"]) == {"b", "y", "n", "own", "u", "v"}


def test_sparse_tensors_and_bytes_that_are_not_text_are_no_obstacle(caplog):
    model = onnx.parser.parse_model(
        HEADER + "g (float[2] x) => (float[2] y) { k = Constant() y = Sum(x, k, s) }"
    )
    values = helper.make_tensor("s", onnx.TensorProto.FLOAT, [1], [1])
    sparse = helper.make_sparse_tensor(values, helper.make_tensor("i", onnx.TensorProto.INT64, [1], [0]), [2])
    model.graph.sparse_initializer.append(sparse)
    model.graph.node[0].attribute.append(helper.make_attribute("sparse_value", sparse))
    model.graph.node[1].attribute.append(helper.make_attribute("junk", [b"\xff"]))
    network = Network(model, ())
    assert [network.consumers(name) for name in "xks"] == [[1], [1], [1]]
    assert not caplog.records


def test_evaluating_a_graph_without_subgraphs_does_not_import_onnx_ir():
    """A campaign does this with an optimizer's results, and the import would slow down each of its jobs."""
    script = f"""
import sys, numpy, onnx
import padfuzz.campaign.engine, padfuzz.cli
from padfuzz.graphs.cut import cut
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.witnesses import Witnesses
text = '{HEADER} g (float[2] x) => (float[2] y) {{ k = Constant<value = float {{1}}>() y = Add(x, k) }}'
trial = MeasuredTrial(onnx.parser.parse_model(text), {{"x": numpy.ones(2, "float32")}})
values = trial.evaluation(Witnesses()).values
assert cut(trial.network, (1,), values, ["y"], folded=values)[1].keys() == {{"x"}}
assert "onnx_ir" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
