"""What the strategies really draw, judged from the ONNX models and not from the plans behind them."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from padfuzz.interpreter import Undefined
from padfuzz.interpreter.trial import from_plan, try_from_plan
from padfuzz.model.opsets import NEWEST
from padfuzz.strategies._patterns import PATTERNS
from padfuzz.strategies._scope import Scope, campaign_scope

DRAWS = 12000
POOLS = ("MaxPool", "AveragePool", "LpPool")
WINDOWED = (*POOLS, "Conv", "ConvTranspose")
CORE = ("Pad", *WINDOWED, "Reshape")
FLOATS = ("float32", "float64", "float16")


def each(subjects, *features):
    return {f"{subject} {feature}" for subject in subjects for feature in features}


def versions(op):
    # Pad-1 contradicts itself, and LpPool-1 has no agreed kernel.
    first = 2 if op in ("Pad", "LpPool") else 1
    return {f"{op}-{onnx.defs.get_schema(op, opset).since_version}" for opset in range(first, NEWEST + 1)}


WANTED = {
    "single nodes": each(CORE, "alone"),
    "versions": {f"opset {NEWEST}"}.union(*map(versions, CORE)),
    "ranks": each(("Pad", *WINDOWED), "1-D", "2-D", "3-D"),
    "types": each(CORE, *FLOATS) | each(("Pad", "MaxPool", "Reshape"), "int8", "uint8"),
    "constants": each(("Pad", "Conv", "Reshape"), "from initializer", "from Constant", "from input"),
    "dimensions": {"static", "symbolic"},
    "pad forms": each(["Pad"], "attributes", "inputs", "axes", "negative axes", "from Cast"),
    "pad modes": each(["Pad mode"], "absent", "constant", "reflect", "edge", "wrap"),
    "pad values": each(["Pad value"], "absent", "0.0", "-0.0", "finite", "lowest", "-inf", "inf"),
    "pad amounts": each(["Pad"], "negative", "on batch", "on channels", "uneven", "differs by axis"),
    "window pads": each(WINDOWED, "uneven", "differs by axis", "pads reach kernel"),
    "auto_pad": each(each(WINDOWED, "auto_pad"), "absent", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    "defaults": each(
        each(WINDOWED, "strides", "dilations", "pads")
        | each(POOLS, "ceil_mode")
        | each(("Conv", "ConvTranspose"), "group")
        | {"AveragePool count_include_pad", "MaxPool storage_order", "LpPool p", "Reshape allowzero"},
        *("absent", "default", "set"),
    ),
    "edges": each(POOLS, "ceil_mode adds a window", "last window starts past the input", "stride > kernel"),
    "indices": {"MaxPool indices"},
    "convolutions": each(
        ("Conv", "ConvTranspose"), "bias", "no bias", "kernel_shape absent", "kernel_shape set"
    )
    | each(["ConvTranspose"], "output_padding set", "output_shape set"),
    "reshapes": each(["Reshape"], "0", "-1", "0 and -1", "attributes", "empty", "literal 0", "computed"),
    "chains": {f"Pad>{op}" for op in (*POOLS, "Conv")}
    | {f"Pad>{middle}>{op}" for middle in ("Pad", "Cast") for op in ("MaxPool", "AveragePool", "Conv")}
    | {"Reshape>Reshape", "empty Reshape>Reshape", "Pad with two consumers", "Pad consumed and output"},
    "computed pads": {"ConstantOfShape>Concat>Reshape", "Reshape>Slice>Transpose", "Transpose>Reshape>Cast"},
    "neighbours": {"Transpose>Pad>Transpose", "Pad>Transpose>Conv", "Relu>Pad>MaxPool", "Pad>Relu>MaxPool"}
    | {"BatchNormalization>Pad", "Pad>BatchNormalization", "Pad>Conv>BatchNormalization"}
    | {f"Pad>Global{op}" for op in POOLS},
    "blocks": {"Conv>Relu>MaxPool", "Conv>Add", "two inputs"},
    "quantized": {"DequantizeLinear>Pad>QuantizeLinear"}
    | each(("Pad>ConvInteger", "Pad>QLinearConv"), "with the zero point", "with another value"),
}


class Model:
    def __init__(self, model, inputs):
        self.graph, self.opset = model.graph, model.opset_import[0].version
        self.makers = {y: node for node in self.graph.node for y in node.output}
        self.known = inputs | {t.name: numpy_helper.to_array(t) for t in self.graph.initializer}
        self.origins = dict.fromkeys(self.known, "initializer") | dict.fromkeys(inputs, "input")
        self.origins |= {y: node.op_type for y, node in self.makers.items()}
        for node in self.graph.node:
            if node.op_type == "Constant":
                self.known[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)

    def operand(self, node, slot):
        return self.known.get(node.input[slot]) if slot < len(node.input) else None

    def features(self):
        yield f"opset {self.opset}"
        dims = self.graph.input[0].type.tensor_type.shape.dim
        yield "symbolic" if any(dim.dim_param for dim in dims) else "static"
        yield "two inputs" if "x1" in self.origins else "one input"
        nodes = [node for node in self.graph.node if node.op_type != "Constant"]
        for node in nodes:
            yield from self.chains(node)
            if node.op_type in CORE:
                yield f"{node.op_type}-{onnx.defs.get_schema(node.op_type, self.opset).since_version}"
                yield from (f"{node.op_type} {feature}" for feature in self.of_node(node, len(nodes) == 1))

    def chains(self, node):
        if parent := self.makers.get(node.input[0] if node.op_type != "Concat" else node.input[-1]):
            pair = f"{parent.op_type}>{node.op_type}"
            yield pair
            if parent.input and (
                older := self.makers.get(parent.input[-1 if parent.op_type == "Concat" else 0])
            ):
                yield f"{older.op_type}>{pair}"
            if pair == "Reshape>Reshape" and np.size(self.operand(parent, 0)) == 0:
                yield f"empty {pair}"
            if pair in ("Pad>ConvInteger", "Pad>QLinearConv") and (zero := self.operand(node, 2)):
                value = "the zero point" if zero == self.operand(parent, 2) else "another value"
                yield f"{pair} with {value}"
        if node.op_type == "Pad":
            users = sum(node.output[0] in other.input for other in self.graph.node)
            if users > 1:
                yield "Pad with two consumers"
            if users and node.output[0] in [y.name for y in self.graph.output]:
                yield "Pad consumed and output"

    def of_node(self, node, alone):
        attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        defaults = {"strides": 1, "dilations": 1, "pads": 0, "ceil_mode": 0, "group": 1, "p": 2}
        defaults |= {"count_include_pad": 0, "storage_order": 0, "allowzero": 0}
        for name in (*defaults, "kernel_shape", "output_padding", "output_shape"):
            usual = name in attrs and set(np.ravel(attrs[name])) == {defaults.get(name)}
            yield f"{name} {'default' if usual else 'set' if name in attrs else 'absent'}"
        yield from (f"{name} {attrs.get(name, b'absent').decode()}" for name in ("mode", "auto_pad"))
        yield from ("inputs", f"from {self.origins[node.input[1]]}") if node.input[1:] else ["attributes"]
        if (x := self.operand(node, 0)) is not None:
            yield from (x.dtype.name, f"{x.ndim - 2}-D")
            describe = {"Pad": self.of_pad, "Reshape": self.of_reshape}.get(node.op_type, self.of_window)
            flags = describe(node, attrs, x) | {"alone": alone}
            yield from (name for name, holds in flags.items() if holds)

    def of_pad(self, node, attrs, x):
        pads, value, axes = (self.operand(node, slot) for slot in (1, 2, 3))
        pads, value = attrs.get("pads", pads), attrs.get("value", value)
        if axes is not None:
            return {"axes": True, "negative axes": axes.min() < 0}
        if pads is None or x.ndim < 3 or len(pads) != 2 * x.ndim:  # Computed axes may list fewer.
            return {}
        sides = np.reshape(pads, (2, -1))
        kind = "absent" if value is None else "finite"
        if value is not None and x.dtype.kind == "f":
            special = value == 0 or np.isinf(value)
            kind = str(float(value)) if special else "lowest" if value == np.finfo(x.dtype).min else kind
        flags = {"negative": sides.min() < 0, "on batch": sides[:, 0].any(), "on channels": sides[:, 1].any()}
        return flags | evenness(sides[:, 2:]) | {f"value {kind}": True}

    def of_reshape(self, node, attrs, x):
        shape = attrs.get("shape", self.operand(node, 1))
        if shape is None:
            return {"computed": True}
        shape = list(shape)
        flags = {"0": 0 in shape, "-1": -1 in shape, "0 and -1": 0 in shape and -1 in shape}
        return flags | {"empty": x.size == 0, "literal 0": 0 in shape and attrs.get("allowzero")}

    def of_window(self, node, attrs, x):
        n = np.array(x.shape[2:])
        if "kernel_shape" not in attrs and self.operand(node, 1) is None:
            return {}  # Its weights are computed.
        k = np.array(attrs["kernel_shape"] if "kernel_shape" in attrs else self.operand(node, 1).shape[2:])
        s, d = (np.array(attrs.get(name, 1)) for name in ("strides", "dilations"))
        sides = np.reshape(attrs.get("pads", [0, 0] * len(n)), (2, -1))
        span = n + sides.sum(0) - (k - 1) * d - 1
        ceil = attrs.get("ceil_mode") and attrs.get("auto_pad", b"NOTSET") == b"NOTSET"
        past = -(-span // s) * s >= n + sides[0]
        return evenness(sides) | {
            "pads reach kernel": (sides >= k).any(),
            "stride > kernel": (s > k).any(),
            "ceil_mode adds a window": ceil and ((span % s > 0) & ~past).any(),
            "last window starts past the input": ceil and past.any(),
            "indices": len(node.output) == 2,
            "bias" if len(node.input) == 3 else "no bias": True,
        }


def evenness(sides):
    return {"uneven": (sides[0] != sides[1]).any(), "differs by axis": (sides != sides[:, :1]).any()}


@pytest.fixture(scope="module")
def drawn():
    scope, models = Scope(), []
    for index in range(DRAWS):
        try:
            trial = from_plan(scope.seeded(0, index))
        except Undefined:
            continue
        models.append((onnx.load_model_from_string(trial.model), trial.case.inputs))
    return models


@pytest.fixture(scope="module")
def seen(drawn):
    return Counter(feature for example in drawn for feature in Model(*example).features())


@pytest.mark.campaign
@pytest.mark.parametrize("group", WANTED)
def test_every_feature_is_drawn(seen, group):
    assert sorted(WANTED[group] - set(seen)) == []


@pytest.mark.campaign
def test_hardly_a_draw_is_without_an_answer(drawn):
    assert len(drawn) >= 0.995 * DRAWS


@pytest.mark.campaign
def test_every_model_passes_the_full_check(drawn):
    for model, _ in drawn:
        onnx.checker.check_model(model, full_check=True)


@pytest.mark.campaign
def test_the_ir_version_is_the_lowest_for_the_opset(drawn):
    found = {model.opset_import[0].version: model.ir_version for model, _ in drawn}
    # IR 3 has no constant initializers, so 4 is the floor.
    lowest = {1: 4, 9: 4, 10: 5, 11: 6, 13: 7, 18: 8, 19: 9, 22: 10, 23: 11, 24: 12}
    assert lowest.items() <= found.items()


def test_a_seed_and_a_number_stand_for_a_case():
    def models(seed, indices):
        scope = Scope()
        return {i: trial.model for i in indices if (trial := try_from_plan(scope.seeded(seed, i)))}

    first = models(5, range(30))
    assert first == models(5, reversed(range(30))) and len(set(first.values())) == len(first) > 25
    assert not set(first.values()) & set(models(6, range(30)).values())


def test_the_core_keeps_its_share_and_wide_layers_get_theirs():
    scope = campaign_scope((), ())
    drawn = Counter(scope.seeded(0, index).pattern for index in range(3000))
    core, wide = (sum(drawn[p.name] for p in PATTERNS[group]) / 3000 for group in ("core", "wide"))
    assert core >= 0.4 and 0.05 < wide < 0.1


def test_an_op_that_is_asked_for_often_stands_alone():
    scope = Scope(ops=["Pad"])
    assert sum(len(scope.seeded(1, i).steps) == 1 for i in range(600)) > 170
