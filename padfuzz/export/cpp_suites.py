"""Exports a finding as a test in the style of onnxruntime or SOFIE, whose suites are in C++.

Each format takes a corpus entry, and returns the contents of its files by their names.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from padfuzz.export import cpp_source
from padfuzz.export.expected import permitted_answers
from padfuzz.export.onnxruntime_homes import home_of
from padfuzz.export.render import (
    cannot,
    caveats,
    name_of,
    one_answer,
    open_elements,
    render,
    tolerance,
)
from padfuzz.interpreter import Value, interpret
from padfuzz.judge.compare import all_match
from padfuzz.judge.verdict import Kind
from padfuzz.ops import CONSTANT
from padfuzz.store.entry import Entry

_DEFAULT_TOLERANCES = {
    "float16": (0.0025, 1e-3),
    "bfloat16": (0.02, 0.01),
    "float32": (1e-5, 1e-4),
    "float64": (1e-5, 1e-5),
}
"""The absolute and the relative tolerance of an `OpTester`, from onnxruntime's unittest_util/checkers.cc."""
_OPEN = -1.0
"""In a custom verifier, the tolerance of an element that has several right values."""
_LEAST_SOFIE_TOLERANCE = 1e-6
"""That suite compares floats only within a tolerance, so even an exact answer gets a small one."""


def onnxruntime(entry: Entry) -> dict[str, bytes]:
    """Exports an entry as an `OpTester` test. Raises InputError unless its model is one such op."""
    one_answer(entry, "onnxruntime")
    nodes = [node for node in entry.model.graph.node if node.op_type != CONSTANT]
    is_fusion = entry.finding.target == "onnxruntime-opt" and entry.finding.passes
    if len(nodes) != 1 or is_fusion:
        why = (
            "an OpTester holds one operator and tests no fusion. For a model to put in "
            "onnxruntime/test/testdata/transform/fusion/, there is --format backend-test"
        )
        raise cannot(entry, "onnxruntime", why)
    (node,) = nodes
    if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type):
        raise cannot(entry, "onnxruntime", "its op is not one of ONNX's own")
    if not all(map(_attribute, node.attribute)):
        raise cannot(entry, "onnxruntime", "padfuzz does not write a tensor or a graph as a C++ attribute")
    outputs = _outputs_of(entry, node)
    operands = [entry.truth.values[name] for name in node.input if name]
    for array in [*operands, *(value.array for value in outputs.values())]:
        if array.dtype.name not in cpp_source.TYPES:
            raise cannot(entry, "onnxruntime", f"padfuzz does not write {array.dtype} in C++")
    verified = _custom_verification(entry, outputs)
    source = render(
        "onnxruntime.cc",
        entry,
        title=_test_name(entry),
        home=home_of(node.op_type),
        op=node.op_type,
        calls=_op_tester_calls(entry, node, outputs, sets_tolerances=not verified),
        verified=verified,
        caveats=caveats(entry),
    )
    return {f"{name_of(entry)}_for_onnxruntime.cc": source.encode()}


def sofie(entry: Entry) -> dict[str, bytes]:
    """Exports an entry as a model generator and a test for SOFIE. Raises InputError if it does not fit."""
    right, *further_outputs = _definite_answer(entry, "sofie")
    arrays = [right.array, *entry.inputs.values()]
    if further_outputs or not entry.inputs or any(array.dtype != np.float32 for array in arrays):
        raise cannot(entry, "sofie", "the test takes float32 inputs and one float32 output")
    if not all(np.isfinite(array).all() for array in arrays):
        raise cannot(entry, "sofie", "that suite's reference files cannot hold an infinity or a NaN")
    if entry.finding.target == "sofie" and _only_the_shape_is_wrong(entry, right):
        raise cannot(entry, "sofie", "only the shape is wrong, and that suite's references are flat")
    shared = {"title": _test_name(entry), "caveats": caveats(entry), "y": right.array}
    allowed_error = np.float32(max(tolerance(right), _LEAST_SOFIE_TOLERANCE))
    generator = render("sofie.py", entry, **shared, model=_model_for_sofie(entry))
    test = render("sofie.cxx", entry, **shared, tolerance=cpp_source.scalar(allowed_error))
    name = name_of(entry)
    return {f"{name}_for_sofie.py": generator.encode(), f"{name}_for_sofie.cxx": test.encode()}


def _definite_answer(entry: Entry, suite: str) -> list[Value]:
    """The right outputs, for a suite that compares every element. Raises InputError if any is left open."""
    answer = one_answer(entry, suite)
    if any(open_elements(value) is not None for value in answer):
        raise cannot(entry, suite, "the spec leaves some values open, and that suite compares every one")
    return answer


def _outputs_of(entry: Entry, node: onnx.NodeProto) -> dict[str, Value]:
    """The right value of each output of the node. An `OpTester` needs those that the graph drops too."""
    case = entry.trial.case
    names = [name for name in node.output if name]
    answer = dict(zip(case.outputs, permitted_answers(entry)[0], strict=True))
    if not answer.keys() <= set(names) or (entry.finding.measured and len(answer) < len(names)):
        raise cannot(entry, "onnxruntime", "the graph's outputs are not those of its operator")
    if len(answer) < len(names):
        whole = interpret(case._replace(outputs=tuple(names)), strict=entry.finding.strict)
        answer = dict(zip(names, whole.answers[0].outputs, strict=True)) | answer
    return {name: answer[name] for name in names}


def _custom_verification(entry: Entry, outputs: dict[str, Value]) -> list[dict[str, str]]:
    """The literals with which a custom verifier compares each output, if `OpTester` cannot do that itself.

    It cannot if it would fail a permitted value, or pass the finding's wrong one.
    """

    def hides_the_fault(tolerances: dict[str, np.ndarray]) -> bool:
        answer = [Value(outputs[name].array, tolerances[name]) for name in entry.trial.case.outputs]
        return entry.finding.kind is Kind.WRONG_VALUE and all_match(answer, entry.finding.wrong_outputs())

    is_too_strict = False
    built_in, custom = {}, {}
    for name, value in outputs.items():
        is_open = open_elements(value)
        own = np.broadcast_to(0.0 if value.tolerance is None else value.tolerance, value.array.shape)
        custom[name] = own if is_open is None else np.where(is_open, np.inf, own)
        absolute, relative = _DEFAULT_TOLERANCES.get(value.array.dtype.name, (0, 0))
        size = np.nan_to_num(np.abs(value.array.astype(np.float64)), posinf=0)
        built_in[name] = max(absolute, tolerance(value)) + relative * size
        if is_open is not None or (own.any() and not relative):
            is_too_strict = True
    if not is_too_strict and not hides_the_fault(built_in):
        return []
    if hides_the_fault(custom):
        raise cannot(entry, "onnxruntime", "the fault is in elements that have several right values")
    return [
        {
            "type": cpp_source.TYPES[value.array.dtype.name],
            "shape": cpp_source.braced(np.array(value.array.shape, np.int64)),
            "expected": cpp_source.braced(value.array.astype(np.float64)),
            "tolerance": cpp_source.braced(np.where(np.isinf(custom[name]), _OPEN, custom[name])),
        }
        for name, value in outputs.items()
    ]


def _op_tester_calls(
    entry: Entry, node: onnx.NodeProto, outputs: dict[str, Value], sets_tolerances: bool
) -> list[str]:
    """The calls that give an `OpTester` the node's attributes, inputs and right outputs."""
    case = entry.trial.case
    schema = onnx.defs.get_schema(node.op_type, case.opset)
    calls = ["AddShapeToTensorData(false)"] if case.symbolic else []
    for attribute in node.attribute:
        calls.append(f"AddAttribute({cpp_source.string(attribute.name.encode())}, {_attribute(attribute)})")
    for formal, name in zip(_formal_names(schema.inputs, len(node.input)), node.input, strict=True):
        if not name:
            calls.append("AddOptionalInputEdge<float>()")  # The type of an absent input is not checked.
        elif name in case.inputs:
            calls.append(_tensor_call("AddInput", formal, case.inputs[name]))
        else:
            calls.append(
                _tensor_call("AddInput", formal, entry.truth.values[name], "/*is_initializer=*/true")
            )
    for formal, name in zip(_formal_names(schema.outputs, len(node.output)), node.output, strict=True):
        if not name:
            calls.append("AddOptionalOutputEdge<float>()")
            continue
        right = outputs[name]
        calls.append(_tensor_call("AddOutput", formal, right.array))
        default, _ = _DEFAULT_TOLERANCES.get(right.array.dtype.name, (0, 0))
        if sets_tolerances and tolerance(right) > default:
            calls.append(f'SetOutputAbsErr("{formal}", {cpp_source.scalar(np.float32(tolerance(right)))})')
    return calls


def _formal_names(formals: Sequence[onnx.defs.OpSchema.FormalParameter], count: int) -> list[str]:
    """The schema's names for so many inputs or outputs. Those of a variadic one are numbered."""
    names = [formal.name for formal in formals]
    if formals[-1].option == onnx.defs.OpSchema.FormalParameterOption.Variadic:
        variadic = names.pop()
        names += [f"{variadic}_{index}" for index in range(count - len(names))]
    return names[:count]


def _tensor_call(method: str, name: str, array: np.ndarray, *further_arguments: str) -> str:
    """A call of `AddInput` or `AddOutput`."""
    element_type = cpp_source.TYPES[array.dtype.name]
    # std::vector<bool> is packed into bits, which an OpTester cannot read.
    container = "std::initializer_list" if array.dtype == bool else "std::vector"
    shape = f"std::vector<int64_t>{cpp_source.braced(np.array(array.shape, np.int64))}"
    arguments = [
        f'"{name}"',
        shape,
        f"{container}<{element_type}>{cpp_source.braced(array)}",
        *further_arguments,
    ]
    return f"{method}<{element_type}>({', '.join(arguments)})"


def _only_the_shape_is_wrong(entry: Entry, right: Value) -> bool:
    """Whether the target's output, once flattened, is the right one."""
    outputs = entry.finding.wrong_outputs()
    if not outputs or outputs[0].size != right.array.size:
        return False
    return np.allclose(outputs[0].ravel(), right.array.ravel(), rtol=0, atol=tolerance(right))


def _model_for_sofie(entry: Entry) -> onnx.ModelProto:
    """The model with fixed sizes, and with values named t1, t2 and so on.

    SOFIE makes C++ identifiers of names, and a symbolic size would be a further argument of `infer`.
    """
    aliases = {"": ""}  # An optional input or output that is left out keeps its empty name.

    def alias(name: str) -> str:
        return aliases.setdefault(name, f"t{len(aliases)}")

    model = onnx.load_model_from_string(entry.trial.model)
    graph = model.graph
    del graph.value_info[:]
    for info in (*graph.input, *graph.output):
        array = entry.truth.values[info.name]
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        info.type.CopyFrom(helper.make_tensor_type_proto(element_type, array.shape))
    for value in (*graph.input, *graph.initializer, *graph.output):
        value.name = alias(value.name)
    for node in graph.node:
        node.name = ""
        node.input[:] = [alias(name) for name in node.input]
        node.output[:] = [alias(name) for name in node.output]
    return model


# C++ literals


def _test_name(entry: Entry) -> str:
    """The entry's name in CamelCase, which GoogleTest wants since it reserves underscores."""
    name = "".join(word.capitalize() for word in name_of(entry).split("_"))
    return name if name[:1].isalpha() else f"Case{name}"


def _attribute(attribute: onnx.AttributeProto) -> str:
    """An attribute's value, with the type that selects the right overload of `AddAttribute`.

    It is empty for a tensor, a graph or a type, which no drawn op has.
    """
    match attribute.type:
        case onnx.AttributeProto.INT:
            return f"int64_t{{{cpp_source.scalar(np.int64(attribute.i))}}}"
        case onnx.AttributeProto.FLOAT:
            return cpp_source.scalar(np.float32(attribute.f))
        case onnx.AttributeProto.STRING:
            return f"std::string({cpp_source.string(attribute.s)})"
        case onnx.AttributeProto.INTS:
            return f"std::vector<int64_t>{cpp_source.braced(np.array(attribute.ints, np.int64))}"
        case onnx.AttributeProto.FLOATS:
            return f"std::vector<float>{cpp_source.braced(np.array(attribute.floats, np.float32))}"
        case onnx.AttributeProto.STRINGS:
            return f"std::vector<std::string>{{{', '.join(map(cpp_source.string, attribute.strings))}}}"
    return ""
