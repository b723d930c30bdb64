"""The public strategies, used as a maintainer would use them."""

import random
import subprocess
import sys

import onnx
import pytest
from hypothesis import HealthCheck, Phase, find, given, settings

from padfuzz import strategies
from padfuzz.errors import InputError
from padfuzz.ops import DRAWN
from padfuzz.strategies import chain, node

QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow])


def nodes_of(example):
    """The nodes that the first input reaches. The others only give constants, or belong to another input."""
    reached, nodes = {example.model.graph.input[0].name}, []
    for each in example.model.graph.node:
        if reached.intersection(each.input):
            reached.update(each.output)
            nodes.append(each)
    return nodes


def ops_of(example):
    return [each.op_type for each in nodes_of(example)]


@settings(QUICK, max_examples=300)
@given(strategies.cases())
def test_an_example_is_a_valid_model_with_its_inputs(example):
    model, inputs = example
    onnx.checker.check_model(model, full_check=True)
    assert list(inputs) == [info.name for info in model.graph.input]
    for info in model.graph.input:
        declared, x = info.type.tensor_type, inputs[info.name]
        assert declared.elem_type == onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        sizes = zip(declared.shape.dim, x.shape, strict=True)
        assert all(not d.HasField("dim_value") or d.dim_value == n for d, n in sizes)
        assert x.flags.writeable


@pytest.mark.parametrize("op", strategies.OPS)
def test_ops_and_opsets_narrow_the_draw(op):
    opsets = [DRAWN[op].until] if DRAWN[op].until else [11, 22]

    @settings(QUICK, max_examples=20)
    @given(strategies.cases(ops=[op], opsets=opsets))
    def check(example):
        assert op in [each.op_type for each in example.model.graph.node]
        assert example.model.opset_import[0].version in opsets

    check()


@QUICK
@given(strategies.single_nodes(ops=["MaxPool", "Conv"]), strategies.chains(ops=["MaxPool"], opsets=[10]))
def test_single_nodes_and_chains(single, padded):
    assert ops_of(single) in (["MaxPool"], ["Conv"])
    assert {"Pad", "MaxPool"} <= set(ops_of(padded))


def attribute(example, op, name):
    nodes = [each for each in example.model.graph.node if each.op_type == op]
    return [onnx.helper.get_attribute_value(a) for each in nodes for a in each.attribute if a.name == name]


def feeds(example, first, second):
    """Whether a `second` reads a `first`."""
    made = {y for each in example.model.graph.node if each.op_type == first for y in each.output}
    return any(each.op_type == second and each.input[0] in made for each in example.model.graph.node)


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
    assert not {"other", "x_sizes"} & example.inputs.keys()  # The inputs of decoys and of a hidden rank.


def test_the_statistics_say_what_was_drawn(tmp_path):
    source = (
        "from hypothesis import HealthCheck, given, settings\nfrom padfuzz.strategies import cases\n"
        # An old Hypothesis counts its own first look at the project's constants as a slow draw.
        "@settings(derandomize=True, suppress_health_check=[HealthCheck.too_slow])\n"
    )
    (tmp_path / "test_it.py").write_text(source + "@given(cases(ops=['LpPool']))\ndef test_it(case): pass\n")
    command = [sys.executable, "-m", "pytest", "--hypothesis-show-statistics"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert all(event in printed for event in ("ops: LpPool", "dtype: float32", "auto_pad: absent"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": ["Maxpool"]}, "Did you mean 'MaxPool'"),
        ({"dtypes": ["float"]}, "Unknown dtype"),
        ({"ops": ["Conv"], "ranks": [9]}, "with these types and ranks"),
        ({"opsets": [99]}, "Opset 99"),
        ({"ops": ["ConvInteger"], "opsets": [9]}, "ConvInteger at opset 9"),
    ],
)
def test_an_impossible_request_is_named(options, message):
    with pytest.raises(InputError, match=message):
        strategies.cases(**options)


@settings(QUICK, max_examples=60)
@given(chain("Pad", ["MaxPool", "AveragePool"], "AveragePool", opsets=[10, 19], max_size=5))
def test_a_chain_is_just_its_ops_in_a_row(example):
    pad, first, second = nodes_of(example)
    assert (pad.op_type, second.op_type) == ("Pad", "AveragePool") and first.op_type.endswith("Pool")
    assert (first.input[0], second.input[0]) == (pad.output[0], first.output[0])
    assert example.model.opset_import[0].version in (10, 19) and max(example.inputs["x"].shape) <= 5


def test_a_chain_keeps_to_its_attributes_and_varies_within_them():
    pool = node("AveragePool", kernel_shape=[4, 3], strides=range(2, 4), pads=1, ceil_mode={None, 1})
    seen = set()

    @settings(QUICK, max_examples=60)
    @given(chain(node("Pad", mode="edge"), pool, node("Conv", kernel_shape=3, group=2, pads=None)))
    def check(example):
        onnx.checker.check_model(example.model, full_check=True)
        assert attribute(example, "Pad", "mode") == [b"edge"]
        assert attribute(example, "AveragePool", "kernel_shape") == [[4, 3]]
        assert attribute(example, "AveragePool", "pads") == [[1, 1, 1, 1]]
        assert attribute(example, "Conv", "kernel_shape") == [[3, 3]]
        assert attribute(example, "Conv", "group") == [2] and not attribute(example, "Conv", "pads")
        seen.update(map(tuple, attribute(example, "AveragePool", "strides")))
        seen.add(tuple(attribute(example, "AveragePool", "ceil_mode")))

    check()
    assert seen == {(2, 2), (2, 3), (3, 2), (3, 3), (), (1,)}


@pytest.mark.campaign
def test_a_chain_shrinks_to_a_small_plain_model():
    shrinking = settings(QUICK, phases=[Phase.generate, Phase.shrink])
    pools = chain("Pad", "MaxPool", "AveragePool")
    example = find(pools, lambda e: 1 in attribute(e, "AveragePool", "ceil_mode"), settings=shrinking)
    assert len(example.model.graph.node) == 3 and [x.size for x in example.inputs.values()] == [1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: chain(), "at least one op"),
        (lambda: chain("Pad", "Maxpool"), "Did you mean 'MaxPool'"),
        (lambda: chain("Pad", "Softsign"), "Example.then"),
        (lambda: chain("Pad", []), "an op's name"),
        (lambda: chain("Pad", 7), "an op's name"),
        (lambda: chain("Pad", dtypes=["float"]), "Unknown dtype"),
        (lambda: node("MaxPool", stride=2), "Did you mean 'strides'"),
        (lambda: node("MaxPool", ceil_mode="yes"), "has the type INT"),
        (lambda: node("MaxPool", strides=set()), "has the type INTS"),
        (lambda: chain(node("MaxPool", ceil_mode=1), opsets=[9]), "None of these opsets"),
        (lambda: chain("ConvInteger", "MaxPool"), "No valid chain ConvInteger → MaxPool"),
        (lambda: chain(node("MaxPool", kernel_shape=[2, 2]), ranks=[3]), "No valid chain"),
        (lambda: chain(node("Pad", mode="mirror"), ranks=[3]), "No valid chain"),
    ],
)
def test_an_impossible_chain_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


@settings(QUICK, max_examples=40)
@given(chain("Pad", "Conv", opsets=[13], dtypes=["float32", "float16"]))
def test_a_node_of_any_op_can_be_appended(example):
    before = example.model.SerializeToString()
    conv = example.model.graph.output[0].name
    longer = example.then("Softsign").then("Mul", conv).then("Pow", 2.0).then("ReduceSum", [-1], keepdims=0)
    onnx.checker.check_model(longer.model, full_check=True)
    *_, softsign, mul, power, total = longer.model.graph.node
    assert list(mul.input) == [softsign.output[0], conv] and power.input[0] == mul.output[0]
    (output,) = longer.model.graph.output
    assert output.name == total.output[0]
    assert len(output.type.tensor_type.shape.dim) == example.inputs["x"].ndim - 1
    assert example.model.SerializeToString() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Softsing"], "Did you mean 'Softsign'"),
        (["Gelu"], "needs opset 20, and this example has 13"),
        (["Not"], "This Not cannot follow"),
        (["Mul", "nowhere"], "This Mul cannot follow"),
    ],
)
def test_a_node_that_cannot_follow_is_named(arguments, message):
    text = '<ir_version: 7, opset_import: ["" : 13]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    with pytest.raises(InputError, match=message):
        strategies.Example(onnx.parser.parse_model(text), {}).then(*arguments)
