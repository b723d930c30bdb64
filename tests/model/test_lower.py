"""An opset is lowered only where that leaves the model valid and its meaning alone."""

import onnx
import pytest

from padfuzz.model.lower import lowered

# ReduceMax's axes became an input at opset 18, while Relu, If and Constant are the same at 17.
BODIES = {"changed": "axes = Constant<value_ints = [0]>() z = ReduceMax(x, axes)", "same": "z = Relu(x)"}
BRANCHES = """y = If(c) <
    then_branch = a () => (float[1] z) {{ {} }},
    else_branch = b () => (float[1] w) {{ w = Relu(x) }}
>"""
FUNCTION = '<domain: "local", opset_import: ["" : 18]> f (x, c) => (y) {{ {} }}'


def model_with(body, place):
    nodes = BRANCHES.format(body) if "subgraph" in place else f"{body} y = Relu(z)"
    graph, function = ("y = local.f(x, c)", FUNCTION.format(nodes)) if "function" in place else (nodes, "")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18, "local" : 1]>'
        f"g (float[1] x, bool c) => (float[1] y) {{ {graph} }} {function}"
    )
    onnx.checker.check_model(model, full_check=True)
    return model


@pytest.mark.parametrize("place", ["graph", "subgraph", "function", "subgraph of a function"])
@pytest.mark.parametrize(("body", "opset"), [("changed", 18), ("same", 17)])
def test_ops_count_wherever_they_are(place, body, opset):
    result = lowered(model_with(BODIES[body], place), 17, 8)
    onnx.checker.check_model(result, full_check=True)
    assert {owner.opset_import[0].version for owner in (result, *result.functions)} == {opset}
