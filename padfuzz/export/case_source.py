"""Writes an example's model and arrays as Python source, in as few lines as a layout asks for."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from enum import Enum, auto

import numpy as np
import onnx
from onnx import numpy_helper

from padfuzz.export import model_source, text
from padfuzz.store.finding import as_text

_WIDTH = 100
"""This leaves room for the indentation of a method's body."""
_MOST_NESTED_LINES = 5
"""A larger array is written flat, since nested brackets give each short row a line."""
_FEWEST_FOR_A_FORMULA = 9
"""Fewer elements are read more easily than a formula for them."""
_FEWEST_FOR_A_SHUFFLE = 65
"""Fewer elements take a few lines, and let a reader follow the computation."""
_BYTES_PER_LINE = 48
_LONGEST_COMMENT = 900
"""About ten lines, which is what the longest adapter's code leaves for the text of a model."""
_LONG_TENSOR_TEXT = re.compile(r"\{[^{}\n]{100,}\}")
"""The values of a tensor in ONNX's text format, if they would fill a line of a comment."""


class Layout(Enum):
    """How tightly an example is written. The first is the easiest to read, and the last the shortest."""

    ROOMY = auto()
    """A list that does not fit on one line has one item to a line."""
    DENSE = auto()
    """Items share lines."""
    LONG_LINES = auto()
    """Each array is one line however long, and so is the model, which is serialized."""


def array(x: np.ndarray, layout: Layout = Layout.ROOMY) -> str:
    """An expression that gives this array exactly."""
    if x.size >= _FEWEST_FOR_A_FORMULA and (formula := _formula(x)):
        return formula
    nested = text.python(x)
    most_lines = _MOST_NESTED_LINES if layout is Layout.ROOMY else 1
    if len(nested.splitlines()) <= most_lines:
        return nested
    values = ", ".join(map(_element, x.ravel()))
    flat = f'np.array([{values}], "{x.dtype}"){_reshape(x)}'
    if layout is Layout.LONG_LINES:
        return flat
    return textwrap.fill(flat, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def _element(value: np.generic) -> str:
    """One element, without the ".0" of a whole number. A negative zero needs it to keep its sign."""
    written = re.sub("inf|nan", r"np.\g<0>", str(value))
    return written if written == "-0.0" else written.removesuffix(".0")


def _reshape(x: np.ndarray) -> str:
    return "" if x.ndim == 1 else f".reshape{x.shape}"


def _formula(x: np.ndarray) -> str:
    """An expression for an array of equal, evenly spaced or shuffled elements. Empty for any other."""
    first, second = x.ravel()[:2]
    if np.full_like(x, first).tobytes() == x.tobytes():
        return f'np.full({x.shape}, {_element(first)}, "{x.dtype}")'
    if x.dtype.kind not in "iuf" or not (np.abs(x.astype(np.float64)) < 2**31).all():  # No count overflows.
        return ""
    start, step = int(first), int(second) - int(first)
    stop = start + step * x.size
    ends_alike = step != 0 and int(x.flat[-1]) == stop - step
    if ends_alike and np.arange(start, stop, step).astype(x.dtype).tobytes() == x.tobytes():
        return f'np.arange({start}, {stop}, {step}).astype("{x.dtype}"){_reshape(x)}'
    return _shuffle_formula(x) if x.size >= _FEWEST_FOR_A_SHUFFLE else ""


def _shuffle_formula(x: np.ndarray) -> str:
    """An expression for an array of shuffled whole numbers, as padfuzz draws them. Empty for any other.

    NumPy guarantees that `RandomState` gives the same numbers in every release.
    """
    least, period = int(x.min()), int(x.max()) - int(x.min()) + 1
    for seed in (x.size, x.size + 1):
        counts = np.random.RandomState(seed).permutation(x.size) % period
        shuffle = f"np.random.RandomState({seed}).permutation({x.size})"
        if period < x.size:
            shuffle += f" % {period}"
        candidates = {
            f"{shuffle} {'-' if least < 0 else '+'} {abs(least)}": counts + least,
            f"{least + period - 1} - {shuffle}": least + period - 1 - counts,
        }
        for formula, values in candidates.items():
            if values.astype(x.dtype).tobytes() == x.tobytes():
                return f'({formula}).astype("{x.dtype}"){_reshape(x)}'
    return ""


def listing(items: Sequence[str], layout: Layout, brackets: str = "[]") -> str:
    """A list of these expressions, or what other brackets make of them."""
    opening, closing = brackets[0], brackets[1]
    joined = ", ".join(items)
    if layout is Layout.LONG_LINES or not items or ("\n" not in joined and len(joined) < _WIDTH - 15):
        return f"{opening}{joined}{closing}"
    if layout is Layout.ROOMY:
        body = textwrap.indent("".join(f"{item},\n" for item in items), "    ")
        return f"{opening}\n{body}{closing}"
    lines = [items[0]]
    for item in items[1:]:
        if len(lines[-1].rpartition("\n")[2]) + len(item) < _WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return opening + ",\n".join(lines).replace("\n", "\n    ") + closing


def named_arrays(arrays: Mapping[str, np.ndarray], layout: Layout = Layout.ROOMY) -> str:
    """A dictionary of arrays, such as the graph inputs."""
    return listing([f"{text.python(name)}: {array(x, layout)}" for name, x in arrays.items()], layout, "{}")


def model_statements(
    model: onnx.ModelProto, layout: Layout, module: str = "helper.", prefix: str = ""
) -> str:
    """The statements that make `model`.

    `module` precedes the functions of `onnx.helper`, and `prefix` the variables `inputs` and `outputs`.
    """
    graph = model.graph
    nodes = [f"{module}make_node({model_source.node(node)})" for node in graph.node]
    lines = [f"nodes = {listing(nodes, layout)}"]
    for index, name, kind in model_source.empty_lists(graph):
        lines.append(
            f"nodes[{index}].attribute.add(name={text.python(name)}, type=onnx.AttributeProto.{kind})"
        )

    def declare(variable: str, infos: Sequence[onnx.ValueInfoProto]) -> None:
        calls = [f"{module}make_tensor_value_info({model_source.value_info(info)})" for info in infos]
        lines.append(f"{variable} = {listing(calls, layout)}")

    declare(f"{prefix}inputs", graph.input)
    declare(f"{prefix}outputs", graph.output)
    arguments = f'nodes, "test", {prefix}inputs, {prefix}outputs'
    if graph.initializer:
        tensors = [
            f"onnx.numpy_helper.from_array({array(numpy_helper.to_array(t), layout)}, {text.python(t.name)})"
            for t in graph.initializer
        ]
        lines.append(f"initializers = {listing(tensors, layout)}")
        arguments += ", initializers"
    if graph.value_info:
        declare("value_info", graph.value_info)
        arguments += ", value_info=value_info"
    lines.append(f"graph = {module}make_graph({arguments})")
    opsets = [f"{module}make_opsetid({text.python(o.domain)}, {o.version})" for o in model.opset_import]
    arguments = f"graph, opset_imports=[{', '.join(opsets)}], ir_version={model.ir_version}"
    if model.functions:
        arguments += f", functions=[{', '.join(map(model_source.serialized, model.functions))}]"
    lines.append(f"model = {module}make_model({arguments})")
    return "\n".join(lines)


def model_comment(model: bytes, layout: Layout) -> str:
    """A comment that shows a serialized model in ONNX's text format, without the values of large tensors."""
    printed = _LONG_TENSOR_TEXT.sub("{...}", as_text(model))
    header, _, graph = printed.partition("\n>\n")
    lines = [" ".join(header.split()) + " >", *graph.rstrip().replace("\n{\n", " {\n", 1).split("\n")]
    if layout is Layout.ROOMY:
        return text.comment("\n".join(lines))
    running = "  ".join(line.strip() for line in lines)
    if layout is Layout.LONG_LINES and len(running) > _LONGEST_COMMENT:
        running = f"{running[:_LONGEST_COMMENT]} ... (onnx.printer.to_text shows the rest)"
    return text.comment(running)


def model_bytes(model: bytes, layout: Layout) -> str:
    """An expression that gives a serialized model."""
    if layout is Layout.LONG_LINES:
        return f'bytes.fromhex("{model.hex()}")'
    starts = range(0, len(model), _BYTES_PER_LINE)
    rows = "".join(f'    "{model[at : at + _BYTES_PER_LINE].hex()}"\n' for at in starts)
    return f"bytes.fromhex(\n{rows})"
