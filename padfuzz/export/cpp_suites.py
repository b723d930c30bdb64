"""Tests in the house style of onnxruntime and SOFIE, whose suites are in C++."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from onnx import helper

from padfuzz.export.render import cannot, caveats, name_of, one_answer, open_cells, render, tolerance
from padfuzz.interpreter import Value
from padfuzz.ops import CONSTANT
from padfuzz.store.entry import Entry
from padfuzz.targets.onnxruntime import TEST_HOMES

_TYPES = {"float16": "MLFloat16", "float32": "float", "float64": "double", "bool": "bool"}


def _title(entry: Entry) -> str:
    words = "".join(word.capitalize() for word in name_of(entry).split("_"))
    return words if words[:1].isalpha() else f"Case{words}"


def _type(dtype: np.dtype) -> str:
    return _TYPES.get(dtype.name, f"{dtype}_t")


def _scalar(x: Any) -> str:
    if x.dtype == np.float16:
        return f"MLFloat16({_scalar(np.float32(x))})"
    limits = f"std::numeric_limits<{_type(x.dtype)}>::"
    if x.dtype.kind != "f":
        return f"{limits}min()" if x.item() == -(2**63) else str(x).lower() + "u" * (x.item() >= 2**63)
    if np.isfinite(x):
        return str(x) + "f" * (x.dtype == np.float32)
    return f"{limits}quiet_NaN()" if np.isnan(x) else f"{'-' * bool(x < 0)}{limits}infinity()"


def _braced(x: Any) -> str:
    values = ", ".join(map(_scalar, np.asarray(x).ravel()))
    return "{" + "\n      ".join(textwrap.wrap(values, 90, break_on_hyphens=False)) + "}"


def _string(text: str) -> str:
    return '"' + re.sub(rb"\W", lambda byte: b"\\%03o" % ord(byte[0]), text.encode()).decode() + '"'


def _attribute(value: Any) -> str:
    if isinstance(value, str):
        return f"std::string({_string(value)})"
    if isinstance(value, tuple):
        return f"std::vector<int64_t>{_braced(value)}"
    return _scalar(np.float32(value)) if isinstance(value, float) else f"int64_t{{{value}}}"


def _operand(name: str, x: np.ndarray) -> str:
    values = _braced(x) if x.dtype == bool else f"std::vector<{_type(x.dtype)}>{_braced(x)}"
    return f'<{_type(x.dtype)}>("{name}", std::vector<int64_t>{_braced(x.shape)}, {values}'


def _settled(entry: Entry, form: str) -> list[Value]:
    answer = one_answer(entry, form)
    if any(open_cells(value) is not None for value in answer):
        raise cannot(entry, form, "the spec leaves some values open, and that suite compares every one")
    return answer


def onnxruntime(entry: Entry) -> dict[str, bytes]:
    case, truth, finding = entry.trial.case, entry.truth, entry.finding
    answer = dict(zip(case.outputs, _settled(entry, "onnxruntime"), strict=True))
    nodes = [node for node in case.nodes if node.op != CONSTANT]
    if len(nodes) != 1 or (finding.target == "onnxruntime-opt" and finding.passes):
        why = (
            "an OpTester holds one operator and tests no fusion. For a model to put in "
            "onnxruntime/test/testdata/transform/fusion/, there is --format backend-test"
        )
        raise cannot(entry, "onnxruntime", why)
    (node,) = nodes
    if node.op not in TEST_HOMES or set(filter(None, node.outputs)) != set(answer):
        raise cannot(
            entry, "onnxruntime", "it is not about the outputs of an op whose test file padfuzz knows"
        )
    schema = onnx.defs.get_schema(node.op, case.opset)
    calls = [f"AddAttribute({_string(key)}, {_attribute(value)})" for key, value in node.attrs.items()]
    for formal, name in zip(schema.inputs, node.inputs, strict=False):
        if name:
            constant = "" if name in case.inputs else ", /*is_initializer=*/true"
            calls.append(f"AddInput{_operand(formal.name, truth.values[name])}{constant})")
        else:
            calls.append(f"AddOptionalInputEdge<{_type(truth.values[node.inputs[0]].dtype)}>()")
    for formal, name in zip(schema.outputs, filter(None, node.outputs), strict=False):
        value = answer[name]
        calls.append(f"AddOutput{_operand(formal.name, value.array)})")
        if slack := tolerance(value):
            calls.append(f'SetOutputAbsErr("{formal.name}", {_scalar(np.float32(slack))})')
    file, suite = TEST_HOMES[node.op]
    facts = {"file": file, "suite": suite, "op": node.op, "calls": calls, "caveats": caveats(entry)}
    source = render("onnxruntime.cc", entry, title=_title(entry), **facts)
    return {f"{name_of(entry)}_for_onnxruntime.cc": source.encode()}


def _numbered(entry: Entry) -> onnx.ModelProto:
    """SOFIE makes C++ identifiers of names, and a symbolic size would be a further argument of `infer`."""
    alias: dict[str, str] = defaultdict(lambda: f"t{len(alias)}", {"": ""})
    model = onnx.load_model_from_string(entry.trial.model)
    graph, values = model.graph, entry.truth.values
    del graph.value_info[:]
    for info in (*graph.input, *graph.output):
        x = values[info.name]
        info.type.CopyFrom(helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape))
    for named in (*graph.input, *graph.initializer, *graph.output):
        named.name = alias[named.name]
    for node in graph.node:
        node.name = ""
        node.input[:], node.output[:] = [alias[x] for x in node.input], [alias[y] for y in node.output]
    return model


def sofie(entry: Entry) -> dict[str, bytes]:
    value, *others = _settled(entry, "sofie")
    y, actual = value.array, entry.finding.actual
    if others or not entry.inputs or any(x.dtype != np.float32 for x in (y, *entry.inputs.values())):
        raise cannot(entry, "sofie", "the test takes float32 inputs and one float32 output")
    if not all(np.isfinite(x).all() for x in (y, *entry.inputs.values())):
        raise cannot(entry, "sofie", "that suite's reference files cannot hold an infinity or a NaN")
    seen = actual[0].array().ravel() if entry.finding.target == "sofie" and actual else None
    if seen is not None and seen.size == y.size and np.allclose(seen, y.ravel(), 0, tolerance(value)):
        raise cannot(entry, "sofie", "only the shape is wrong, and that suite's references are flat")
    facts = {"title": _title(entry), "caveats": caveats(entry), "y": y}
    generator = render("sofie.py", entry, **facts, model=_numbered(entry))
    test = render("sofie.cxx", entry, **facts, tolerance=_scalar(np.float32(max(tolerance(value), 1e-6))))
    name = name_of(entry)
    return {f"{name}_for_sofie.py": generator.encode(), f"{name}_for_sofie.cxx": test.encode()}
