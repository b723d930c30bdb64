"""Reading input values that are written as JSON. They take their element type from the model."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from padfuzz.errors import InputError
from padfuzz.intake import files, limits
from padfuzz.intake.signature import GraphInput

_NON_FINITE = {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "nan")}
"""The strings that may stand for a float. They are passed to NumPy as they are, so it must parse each."""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object as a dict. A repeated key is an error, where `json` would keep the last."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} appears twice")
        result[key] = value
    return result


def read_json(path: Path) -> Any:
    """The values in a JSON file: nested lists, or an object of them by name, perhaps under "inputs"."""
    try:
        document = json.loads(files.read_text(path), object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise InputError(f"{path} is truncated or not valid JSON: {error}.") from error
    wrapped = isinstance(document, dict) and isinstance(document.get("inputs"), dict)
    return document["inputs"] if wrapped else document


def _fits(element: Any, dtype: np.dtype) -> bool:
    """Whether a JSON value can be an element of this type."""
    if dtype.kind == "O":
        return isinstance(element, str)
    if dtype.kind == "b":
        return element in (0, 1)
    if "int" in dtype.name:
        return type(element) is int or (type(element) is float and element.is_integer())
    return type(element) in (int, float) or (isinstance(element, str) and element.lower() in _NON_FINITE)


def _in_words(element: Any) -> str:
    if element is None:
        return "null"
    return f"the text {element!r}" if isinstance(element, str) else repr(element)


def from_lists(value: Any, graph_input: GraphInput, source: object) -> np.ndarray:
    """Nested lists as an array of the graph input's type. `source` is named in errors."""
    subject = f"{source}: the value for {graph_input.name!r}"
    shape: list[int] = []
    elements = [value]
    while any(isinstance(element, list | tuple) for element in elements):
        if len({len(element) if isinstance(element, list | tuple) else None for element in elements}) > 1:
            raise InputError(f"{subject} has no shape: its lists differ in length along axis {len(shape)}.")
        shape.append(len(elements[0]))
        limits.at_most(limits.RANK, len(shape), subject, "axes")
        elements = [item for element in elements for item in element]
    if not elements:  # Lists cannot show the axes that follow an empty one.
        shape += [dim if isinstance(dim, int) else 1 for dim in (graph_input.dims or ())[len(shape) :]]
    for element in elements:
        if not _fits(element, graph_input.dtype):
            shown = _in_words(element)
            raise InputError(
                f"{subject} holds {shown:.60}, which the dtype {graph_input.dtype.name} cannot take."
            )
    try:
        with np.errstate(over="raise"):
            if "float" in graph_input.dtype.name:
                return np.array(elements, np.float64).astype(graph_input.dtype).reshape(shape)
            return np.array([int(c) if type(c) is float else c for c in elements], graph_input.dtype).reshape(
                shape
            )
    except (ArithmeticError, ValueError, TypeError) as error:
        raise InputError(
            f"{subject} is out of range for the dtype {graph_input.dtype.name}: {error}."
        ) from error
