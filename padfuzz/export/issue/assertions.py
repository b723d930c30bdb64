"""Writes the statements with which a report's script checks the list `outputs`.

They accept every answer that the spec permits, so that any right fix passes. Their messages begin with the
kind of the fault, as those of an exported test do.
"""

from __future__ import annotations

import math
import textwrap

import numpy as np
import onnx

from padfuzz.export.case_source import Layout, array, listing
from padfuzz.export.render import rounded_up
from padfuzz.export.rewrite_checks import attributes_of
from padfuzz.export.text import python
from padfuzz.interpreter import Value
from padfuzz.judge.compare import matches
from padfuzz.judge.verdict import Kind
from padfuzz.model.decode import opset_of

_MOST_INCIDENTAL = 25
"""The elements of an output that are still worth spelling out where its values are not the fault."""
_USUAL_TOLERANCE = 1e-5
"""A tolerance is raised to this or to a further power of ten, as a person would write it, if it may be."""
_LOOSE = 0.1
"""A tolerance checks little once it is this part of an element, or of 1 for a smaller element."""
_KINDS_OF_OUTPUT = (Kind.WRONG_SHAPE, Kind.WRONG_DTYPE, Kind.WRONG_VALUE)

OF_THE_INPUTS = """\
def needed_inputs(graph):
    defaults = {tensor.name for tensor in graph.initializer}
    types = {x.name: x.type.tensor_type for x in graph.input if x.name not in defaults}
    return {
        name: (t.elem_type, [d.dim_value if d.HasField("dim_value") else None for d in t.shape.dim])
        for name, t in types.items()
    }


before, after = needed_inputs(model.graph), needed_inputs(result.graph)
assert after.items() <= before.items(), f"invalid-output: the inputs are {after} instead of {before}"
""".strip()
"""Statements that fail if `result` needs other inputs than `model`. It may drop those that it never reads."""


def wrong_outputs(answers: list[list[Value]], actual: list[np.ndarray]) -> list[int]:
    """The indices of the outputs that fit no answer. If that cannot be told, all of them."""
    every = list(range(len(answers[0])))
    if len(actual) != len(every):
        return every
    return [i for i in every if not any(matches(answer[i], actual[i]) for answer in answers)] or every


def against_answers(answers: list[list[Value]], actual: list[np.ndarray], kind: Kind) -> str:
    """Statements that compare `outputs` with literal values. `actual` has the wrong ones, if any."""
    if _mixes_readings(answers, actual):
        return _of_one_reading(answers, actual, kind)
    blocks = []
    for i in _symptom_first(answers, actual, kind):
        values = _distinct([answer[i] for answer in answers])
        wrong = actual[i] if i < len(actual) else None
        lines = [f"actual = outputs[{i}]"]
        shown = _symptom(values, wrong, kind)
        if shown is Kind.WRONG_SHAPE:
            shapes = list(dict.fromkeys(value.array.shape for value in values))
            test = f"== {shapes[0]}" if len(shapes) == 1 else f"in {shapes}"
            lines.append(f'assert actual.shape {test}, f"wrong-shape: {{actual.shape}}"')
        elif shown is Kind.WRONG_DTYPE:
            lines.append(
                f'assert actual.dtype == "{values[0].array.dtype}", f"wrong-dtype: {{actual.dtype}}"'
            )
        else:
            lines += _value_checks(values, wrong)
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _mixes_readings(answers: list[list[Value]], actual: list[np.ndarray]) -> bool:
    """Whether each of several wrong outputs is right by some reading, and they are only wrong together."""
    if not 1 < len(actual) == len(answers[0]):
        return False
    return all(any(matches(answer[i], y) for answer in answers) for i, y in enumerate(actual))


def _of_one_reading(answers: list[list[Value]], actual: list[np.ndarray], kind: Kind) -> str:
    """Statements that require all of `outputs` to be right by the same reading of the spec."""
    blocks = ["fits = []  # For each reading of the spec, whether every output follows it."]
    for answer in answers:
        lines = ["fits.append(True)"]
        for i, (value, wrong) in enumerate(zip(answer, actual, strict=True)):
            setup, test = _comparison(value, wrong, "")
            lines += [f"actual, expected = outputs[{i}], {array(value.array)}", *setup]
            lines.append(f"fits[-1] &= actual.shape == expected.shape and {test}")
        blocks.append("\n".join(lines))
    return "\n\n".join([*dict.fromkeys(blocks), f'assert any(fits), f"{kind}: {{outputs}}"'])


def against_original(
    right: list[Value], before: list[np.ndarray], after: list[np.ndarray], kind: Kind
) -> str:
    """Statements that compare `outputs` with the list `original`, which the script has computed.

    `before` and `after` are those two lists as they were seen, or are empty. `right` gives the tolerances.
    """
    if before:
        right = [_around(value, y) for value, y in zip(right, before, strict=True)]
    blocks = []
    for i in _symptom_first([right], after, kind):
        wrong = after[i] if i < len(after) else None
        shown = _symptom([right[i]], wrong, kind)
        lines = [f"expected, actual = original[{i}], outputs[{i}]"]
        if shown is Kind.WRONG_VALUE:
            setup, test = _comparison(right[i], wrong, "")
            lines += [*setup, f'assert {test}, f"wrong-value: {{actual}} != {{expected}}"']
        else:
            part = "shape" if shown is Kind.WRONG_SHAPE else "dtype"
            message = f"{shown}: {{actual.{part}}} != {{expected.{part}}}"
            lines.append(f'assert actual.{part} == expected.{part}, f"{message}"')
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def unless_unchanged(checks: str) -> str:
    """Statements that make these checks only if `outputs` differs from the list `original`."""
    return (
        "# The runtime gets the original wrong, so leaving the model as it is has to pass too.\n"
        "if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(outputs, original)):\n"
    ) + textwrap.indent(checks, "    ")


def of_the_nodes(original: onnx.ModelProto, faulty: onnx.ModelProto, kind: Kind, model: str = "model") -> str:
    """Statements that fail if `result` is the faulty graph, for a fault that no tool shows.

    They look at the whole graph, since a right result may have any one of its nodes. `model` is the
    expression for the original.
    """
    if is_unchanged(original, faulty):
        return (
            "def contents(graph):\n"
            "    nodes = [(n.op_type, {a.name: helper.get_attribute_value(a) for a in n.attribute}) "
            "for n in graph.node]\n"
            "    return nodes, {t.name: onnx.numpy_helper.to_array(t).tobytes() for t in graph.initializer}\n"
            "\n\n"
            f'assert contents(result.graph) != contents({model}.graph), "{kind}: only the opset has changed"'
        )
    nodes = [f"({python(node.op_type)}, {_plain_attributes(node)})" for node in faulty.graph.node]
    return (
        f"faulty = {listing(nodes, Layout.DENSE)}\n"
        "nodes = [\n"
        "    (n.op_type, {a.name: helper.get_attribute_value(a) for a in n.attribute "
        "if a.type not in (a.TENSOR, a.GRAPH)})\n"
        "    for n in result.graph.node\n"
        "]\n"
        f'assert nodes != faulty, "{kind}: the result has the faulty nodes"'
    )


def _plain_attributes(node: onnx.NodeProto) -> str:
    """A dictionary of a node's attributes, without tensors and graphs."""
    items = [
        f"{python(attribute.name)}: {python(onnx.helper.get_attribute_value(attribute))}"
        for attribute in node.attribute
        if attribute.type not in (attribute.TENSOR, attribute.GRAPH)
    ]
    return listing(items, Layout.LONG_LINES, "{}")


def is_unchanged(original: onnx.ModelProto, result: onnx.ModelProto) -> bool:
    """Whether a conversion has kept all the nodes and constants, and changed only the opset."""

    def contents(graph: onnx.GraphProto) -> tuple[list, dict]:
        nodes = [(node.op_type, attributes_of(node)) for node in graph.node]
        return nodes, {t.name: onnx.numpy_helper.to_array(t).tobytes() for t in graph.initializer}

    return opset_of(original) != opset_of(result) and contents(original.graph) == contents(result.graph)


def of_inferred_types(answers: list[list[Value]], kind: Kind) -> str:
    """Statements that check what shape inference has written into `result`. An unknown size is not wrong."""
    blocks = []
    for i, value in enumerate(answers[0]):
        lines = [f"inferred = result.graph.output[{i}].type.tensor_type"]
        if kind is Kind.WRONG_DTYPE:
            dtype = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(value.array.dtype))
            test = f"inferred.elem_type in (TensorProto.{dtype}, TensorProto.UNDEFINED)"
            lines.append(f'assert {test}, f"wrong-dtype: {{inferred.elem_type}}"')
        else:
            shapes = list(dict.fromkeys(answer[i].array.shape for answer in answers))
            lines += [
                'dims = [dim.dim_value if dim.HasField("dim_value") else None for dim in inferred.shape.dim]',
                'assert not inferred.HasField("shape") or any(',
                "    len(dims) == len(shape) and all(dim in (None, n) for dim, n in zip(dims, shape))",
                f"    for shape in {shapes}",
                '), f"wrong-shape: {dims}"',
            ]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _around(value: Value, y: np.ndarray) -> Value:
    """A runtime's own output, with twice the tolerance of the right one, since both sides now round."""
    if value.tolerance is None or value.array.shape != y.shape:
        return Value(y)
    return Value(y, 2 * np.nan_to_num(value.tolerance, posinf=0))


def _symptom_first(answers: list[list[Value]], actual: list[np.ndarray], kind: Kind) -> list[int]:
    """The indices of the wrong outputs, first those that are wrong in the way that the title names."""

    def is_otherwise_wrong(i: int) -> bool:
        return i < len(actual) and _symptom([answer[i] for answer in answers], actual[i], kind) is not kind

    return sorted(wrong_outputs(answers, actual), key=is_otherwise_wrong)


def _distinct(values: list[Value]) -> list[Value]:
    by_contents = {(value.array.shape, value.array.tobytes()): value for value in reversed(values)}
    return list(reversed(by_contents.values()))


def _symptom(values: list[Value], wrong: np.ndarray | None, kind: Kind) -> Kind:
    """What to check of one output: that which is wrong with it.

    After an error or a crash, which is the fault itself, only a small, precise output is spelt out.
    """
    if wrong is not None:
        if all(value.array.shape != wrong.shape for value in values):
            return Kind.WRONG_SHAPE
        return Kind.WRONG_VALUE if values[0].array.dtype == wrong.dtype else Kind.WRONG_DTYPE
    if kind in _KINDS_OF_OUTPUT:
        return kind
    first = values[0]
    is_plain = len(values) == 1 and (
        first.tolerance is None or not _is_loose(first.tolerance, first.array).any()
    )
    return Kind.WRONG_VALUE if is_plain and 0 < first.array.size <= _MOST_INCIDENTAL else Kind.WRONG_SHAPE


def _is_loose(tolerance: np.ndarray | float, y: np.ndarray) -> np.ndarray:
    """For each element, whether a comparison with this tolerance would say little about it."""
    return tolerance >= _LOOSE * np.fmax(np.abs(y.astype(np.float64)), 1)


def _value_checks(values: list[Value], wrong: np.ndarray | None) -> list[str]:
    """The statements that require `actual` to be one of these values."""
    lines, tests = [], []
    several_shapes = len({value.array.shape for value in values}) > 1
    for number, value in enumerate(values, 1):
        suffix = "" if number == 1 else f"_{number}"
        remark = "" if number == 1 else "  # The spec allows this too."
        setup, test = _comparison(value, wrong, suffix)
        lines += [f"expected{suffix} = {array(value.array)}{remark}", *setup]
        tests.append(f"(actual.shape == expected{suffix}.shape and {test})" if several_shapes else test)
    condition = tests[0] if len(tests) == 1 else "(\n    " + "\n    or ".join(tests) + "\n)"
    return [*lines, f'assert {condition}, f"wrong-value: {{actual}}"']


def _open_elements(value: Value) -> np.ndarray:
    if value.tolerance is None:
        return np.zeros(value.array.shape, bool)
    return np.broadcast_to(np.isinf(value.tolerance), value.array.shape)


def _comparison(value: Value, wrong: np.ndarray | None, suffix: str) -> tuple[list[str], str]:
    """A condition that `actual` is close to `expected`, with the statements that must come before it."""
    lines, operands = [], f"actual, expected{suffix}"
    settled = ~_open_elements(value)
    if not settled.all():
        name = f"defined{suffix}"
        lines.append(f"{name} = {array(np.asarray(settled))}  # The spec leaves the rest open.")
        operands = f"actual[{name}], expected{suffix}[{name}]"
    nan = ", equal_nan=True" if (value.array != value.array).any() else ""
    setup, atol = _tolerance(value, wrong, suffix)
    lines += setup
    if value.ties is not None and value.has_ties:
        name, part = f"ties{suffix}", "" if settled.all() else f"[defined{suffix}]"
        lines.append(f"{name} = {array(value.ties)}  # These values are just as right.")
        is_near = f"(actual{part} == expected{suffix}{part})"
        if atol or nan:
            is_near = f"np.isclose({operands}, rtol=0, atol={atol or 0}{nan})"
        return lines, f"({is_near} | ({name} == actual[..., None]).any(-1){part}).all()"
    if not atol:
        return lines, f"np.array_equal({operands}{nan})"
    return lines, f"np.allclose({operands}, rtol=0, atol={atol}{nan})"


def _tolerance(value: Value, wrong: np.ndarray | None, suffix: str) -> tuple[list[str], str]:
    """An expression for the tolerance of the settled elements, with the statements that must come before it.

    It is empty if they are exact.
    """
    settled = ~_open_elements(value)
    tolerance = np.broadcast_to(0 if value.tolerance is None else value.tolerance, value.array.shape)[settled]
    is_whole = value.array.dtype.kind in "iu"
    if is_whole:
        tolerance = np.floor(tolerance)
    if not tolerance.any():
        return [], ""
    largest = float((tolerance if is_whole else rounded_up(tolerance)).max())
    is_strict = ~_is_loose(tolerance, value.array[settled])
    for one in (max(10.0 ** math.ceil(math.log10(largest)), _USUAL_TOLERANCE), largest):
        if _is_loose(one, value.array[settled][is_strict]).any() or (one > largest and not is_strict.all()):
            continue
        if wrong is None or not matches(value._replace(tolerance=np.where(settled, one, np.inf)), wrong):
            return [], f"{one:g}"
    # One tolerance for all would hide the fault, or check nothing of the elements that round less.
    each = tolerance.reshape(value.array.shape) if settled.all() else tolerance
    return [f"atol{suffix} = {array(each)}"], f"atol{suffix}"
