"""The public strategies, used as a maintainer would use them."""

import random
import subprocess
import sys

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


def attribute(example, op, name):
    nodes = [node for node in example.model.graph.node if node.op_type == op]
    return [onnx.helper.get_attribute_value(a) for node in nodes for a in node.attribute if a.name == name]


def feeds(example, first, second):
    """Whether a `second` reads a `first`."""
    made = {y for node in example.model.graph.node if node.op_type == first for y in node.output}
    return any(node.op_type == second and node.input[0] in made for node in example.model.graph.node)


FAILURES = {
    "AveragePool with ceil_mode": (1, lambda e: 1 in attribute(e, "AveragePool", "ceil_mode")),
    "a dilated Conv": (1, lambda e: any(max(d) > 1 for d in attribute(e, "Conv", "dilations"))),
    "a reflecting Pad": (1, lambda e: b"reflect" in attribute(e, "Pad", "mode")),
    "Pad, then MaxPool": (2, lambda e: feeds(e, "Pad", "MaxPool")),
    "Pad, then a strided Conv": (
        2,
        lambda e: feeds(e, "Pad", "Conv") and any(max(s) > 1 for s in attribute(e, "Conv", "strides")),
    ),
    "Pad, Cast and a reader": (
        3,
        lambda e: (
            feeds(e, "Pad", "Cast") and any(feeds(e, "Cast", op) for op in ("MaxPool", "AveragePool", "Conv"))
        ),
    ),
}


ASKED_FOR = {"Pad, Cast and a reader": ["Cast"]}
"""The ops to ask for where a graph is so rare that a search of all cases might not meet it."""


@pytest.mark.campaign
def test_a_failing_test_ends_at_the_fewest_nodes():
    shrinking = settings(QUICK, phases=[Phase.generate, Phase.shrink], max_examples=3000, derandomize=False)
    missed = []
    for name, (fewest, fails) in FAILURES.items():
        cases = strategies.cases(ops=ASKED_FOR.get(name, ()))
        for seed in range(3):
            example = find(cases, fails, settings=shrinking, random=random.Random(seed))
            if len(example.model.graph.node) != fewest:
                missed.append((name, seed))
    assert len(missed) <= 1, missed


def test_sizes_shrink():
    shrinking = settings(QUICK, phases=[Phase.generate, Phase.shrink])
    example = find(
        strategies.single_nodes(ops=["MaxPool"]), lambda e: e.inputs["x"].size > 1, settings=shrinking
    )
    assert example.inputs["x"].size == 2


@QUICK
@given(strategies.cases(dtypes=["float16", "int8"], ranks=[4], max_size=3))
def test_types_ranks_and_sizes_can_be_limited(example):
    x = next(iter(example.inputs.values()))
    assert x.dtype.name in ("float16", "int8") and x.ndim == 4 and max(x.shape) <= 3


def test_the_statistics_say_what_was_drawn(tmp_path):
    source = "from hypothesis import given\nfrom padfuzz.strategies import cases\n"
    (tmp_path / "test_it.py").write_text(source + "@given(cases(ops=['LpPool']))\ndef test_it(case): pass\n")
    command = [sys.executable, "-m", "pytest", "--hypothesis-show-statistics"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert all(event in printed for event in ("ops: LpPool", "dtype: float32", "auto_pad: absent"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": ["Maxpool"]}, "Did you mean 'MaxPool'"),
        ({"dtypes": ["float"]}, "Unknown dtype"),
        ({"ops": ["Conv"], "ranks": [2]}, "with these types and ranks"),
        ({"opsets": [99]}, "Opset 99"),
        ({"ops": ["ConvInteger"], "opsets": [9]}, "ConvInteger at opset 9"),
    ],
)
def test_an_impossible_request_is_named(options, message):
    with pytest.raises(InputError, match=message):
        strategies.cases(**options)
