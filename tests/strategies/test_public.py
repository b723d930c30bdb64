"""The public strategies, used as a maintainer would use them."""

import onnx
import pytest
from hypothesis import HealthCheck, Phase, find, given, settings

from padfuzz import strategies
from padfuzz.errors import InputError

QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow])


def ops_of(example):
    return [node.op_type for node in example.model.graph.node if node.op_type != "Constant"]


@settings(QUICK, max_examples=300)
@given(strategies.cases())
def test_an_example_is_a_valid_model_with_its_inputs(example):
    model, inputs = example
    onnx.checker.check_model(model, full_check=True)
    assert list(inputs) == [info.name for info in model.graph.input]
    for info in model.graph.input:
        declared, x = info.type.tensor_type, inputs[info.name]
        assert declared.elem_type == onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        assert all(d.dim_param or d.dim_value == n for d, n in zip(declared.shape.dim, x.shape, strict=True))
        assert x.flags.writeable


@pytest.mark.parametrize("op", strategies.OPS)
def test_ops_and_opsets_narrow_the_draw(op):
    @settings(QUICK, max_examples=20)
    @given(strategies.cases(ops=[op], opsets=[11, 22]))
    def check(example):
        assert op in ops_of(example)
        assert example.model.opset_import[0].version in (11, 22)

    check()


@QUICK
@given(strategies.single_nodes(ops=["MaxPool", "Conv"]), strategies.chains(ops=["MaxPool"], opsets=[10]))
def test_single_nodes_and_chains(single, chain):
    assert ops_of(single) in (["MaxPool"], ["Conv"])
    assert {"Pad", "MaxPool"} <= set(ops_of(chain))


def test_examples_shrink():
    shrinking = settings(QUICK, phases=[Phase.generate, Phase.shrink])
    example = find(
        strategies.single_nodes(ops=["MaxPool"]), lambda e: e.inputs["x"].size > 1, settings=shrinking
    )
    assert example.inputs["x"].size == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": ["Maxpool"]}, "Did you mean 'MaxPool'"),
        ({"opsets": [99]}, "Opset 99"),
        ({"ops": ["ConvInteger"], "opsets": [9]}, "ConvInteger at opset 9"),
    ],
)
def test_an_impossible_request_is_named(options, message):
    with pytest.raises(InputError, match=message):
        strategies.cases(**options)
