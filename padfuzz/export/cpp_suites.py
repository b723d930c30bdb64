"""Exports a finding as a test in the style of onnxruntime or SOFIE, whose suites are in C++.

Each format takes a corpus entry, and returns the contents of its files by their names.
"""

from __future__ import annotations

import re
import textwrap
from typing import Any

import numpy as np
import onnx
from onnx import helper

from padfuzz.export.render import cannot, caveats, name_of, one_answer, open_elements, render, tolerance
from padfuzz.interpreter import Value
from padfuzz.model.case import Node
from padfuzz.ops import CONSTANT
from padfuzz.store.entry import Entry
from padfuzz.targets.onnxruntime import TEST_HOMES

_CPP_TYPES = {"float16": "MLFloat16", "float32": "float", "float64": "double", "bool": "bool"}
"""By NumPy's name. The integer types are named alike in both, but for `_t`."""
_INT64_MIN = -(2**63)
_INT64_MAX = 2**63 - 1
_LINE_WIDTH = 90
_LEAST_SOFIE_TOLERANCE = 1e-6
"""That suite compares floats only within a tolerance, so even an exact answer gets a small one."""


def onnxruntime(entry: Entry) -> dict[str, bytes]:
    """Exports an entry as an `OpTester` test. Raises InputError unless its model is one such op."""
    case = entry.trial.case
    answer = dict(zip(case.outputs, _definite_answer(entry, "onnxruntime"), strict=True))
    nodes = [node for node in case.nodes if node.op != CONSTANT]
    is_fusion = entry.finding.target == "onnxruntime-opt" and entry.finding.passes
    if len(nodes) != 1 or is_fusion:
        why = (
            "an OpTester holds one operator and tests no fusion. For a model to put in "
            "onnxruntime/test/testdata/transform/fusion/, there is --format backend-test"
        )
        raise cannot(entry, "onnxruntime", why)
    (node,) = nodes
    if node.op not in TEST_HOMES or {name for name in node.outputs if name} != set(answer):
        why = "it is not about the outputs of an op whose test file padfuzz knows"
        raise cannot(entry, "onnxruntime", why)
    file, suite = TEST_HOMES[node.op]
    source = render(
        "onnxruntime.cc",
        entry,
        title=_test_name(entry),
        file=file,
        suite=suite,
        op=node.op,
        calls=_op_tester_calls(entry, node, answer),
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
    test = render("sofie.cxx", entry, **shared, tolerance=_scalar(allowed_error))
    name = name_of(entry)
    return {f"{name}_for_sofie.py": generator.encode(), f"{name}_for_sofie.cxx": test.encode()}


def _definite_answer(entry: Entry, suite: str) -> list[Value]:
    """The right outputs, for a suite that compares every element. Raises InputError if any is left open."""
    answer = one_answer(entry, suite)
    if any(open_elements(value) is not None for value in answer):
        raise cannot(entry, suite, "the spec leaves some values open, and that suite compares every one")
    return answer


def _op_tester_calls(entry: Entry, node: Node, answer: dict[str, Value]) -> list[str]:
    """The calls that give an `OpTester` the node's attributes, inputs and right outputs."""
    case = entry.trial.case
    values = entry.truth.values
    schema = onnx.defs.get_schema(node.op, case.opset)
    calls = [f"AddAttribute({_string(name)}, {_attribute(value)})" for name, value in node.attrs.items()]
    for formal, name in zip(schema.inputs, node.inputs, strict=False):
        if not name:
            calls.append(f"AddOptionalInputEdge<{_cpp_type(values[node.inputs[0]].dtype)}>()")
        elif name in case.inputs:
            calls.append(_tensor_call("AddInput", formal.name, values[name]))
        else:
            calls.append(_tensor_call("AddInput", formal.name, values[name], "/*is_initializer=*/true"))
    outputs = [name for name in node.outputs if name]
    for formal, name in zip(schema.outputs, outputs, strict=False):
        calls.append(_tensor_call("AddOutput", formal.name, answer[name].array))
        allowed_error = tolerance(answer[name])
        if allowed_error:
            calls.append(f'SetOutputAbsErr("{formal.name}", {_scalar(np.float32(allowed_error))})')
    return calls


def _tensor_call(method: str, name: str, array: np.ndarray, *further_arguments: str) -> str:
    """A call of `AddInput` or `AddOutput`."""
    element_type = _cpp_type(array.dtype)
    # std::vector<bool> is packed into bits, so booleans go as an initializer list.
    values = _braced(array) if array.dtype == bool else f"std::vector<{element_type}>{_braced(array)}"
    arguments = [f'"{name}"', f"std::vector<int64_t>{_braced(array.shape)}", values, *further_arguments]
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


def _cpp_type(dtype: np.dtype) -> str:
    return _CPP_TYPES.get(dtype.name, f"{dtype}_t")


def _scalar(value: Any) -> str:
    """A C++ expression for a NumPy scalar."""
    if value.dtype == np.float16:
        return f"MLFloat16({_scalar(np.float32(value))})"
    limits = f"std::numeric_limits<{_cpp_type(value.dtype)}>"
    if value.dtype.kind != "f":
        if value.item() == _INT64_MIN:  # A literal has no sign, and this one's magnitude does not fit.
            return f"{limits}::min()"
        suffix = "u" if value.item() > _INT64_MAX else ""
        return str(value).lower() + suffix
    if np.isnan(value):
        return f"{limits}::quiet_NaN()"
    if np.isinf(value):
        sign = "-" if value < 0 else ""
        return f"{sign}{limits}::infinity()"
    suffix = "f" if value.dtype == np.float32 else ""
    return str(value) + suffix


def _braced(values: Any) -> str:
    """The elements of an array or a tuple, flat and wrapped, as an initializer list."""
    listed = ", ".join(map(_scalar, np.asarray(values).ravel()))
    return "{" + "\n      ".join(textwrap.wrap(listed, _LINE_WIDTH, break_on_hyphens=False)) + "}"


def _string(text: str) -> str:
    """A string literal, in which all but letters, digits and underscores are octal escapes."""
    escaped = re.sub(rb"\W", lambda found: b"\\%03o" % ord(found[0]), text.encode())
    return f'"{escaped.decode()}"'


def _attribute(value: Any) -> str:
    """An attribute's value, with the type that selects the right overload of `AddAttribute`."""
    if isinstance(value, str):
        return f"std::string({_string(value)})"
    if isinstance(value, tuple):
        return f"std::vector<int64_t>{_braced(value)}"
    if isinstance(value, float):
        return _scalar(np.float32(value))
    return f"int64_t{{{value}}}"
