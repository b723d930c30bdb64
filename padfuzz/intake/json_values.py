"""Input values written as JSON, which take their type from the model."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from padfuzz.errors import InputError
from padfuzz.intake import files, limits
from padfuzz.intake.signature import Slot

_NON_FINITE = {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "nan")}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} appears twice")
        result[key] = value
    return result


def read_json(path: Path) -> Any:
    """Nested lists, or an object of them by name."""
    try:
        document = json.loads(files.read_text(path), object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise InputError(f"{path} is truncated or not valid JSON: {error}.") from error
    wrapped = isinstance(document, dict) and isinstance(document.get("inputs"), dict)
    return document["inputs"] if wrapped else document


def _fits(cell: Any, dtype: np.dtype) -> bool:
    if dtype.kind == "O":
        return isinstance(cell, str)
    if dtype.kind == "b":
        return cell in (0, 1)
    if "int" in dtype.name:
        return type(cell) is int or (type(cell) is float and cell.is_integer())
    return type(cell) in (int, float) or (isinstance(cell, str) and cell.lower() in _NON_FINITE)


def from_lists(value: Any, slot: Slot, source: object) -> np.ndarray:
    subject = f"{source}: the value for {slot.name!r}"
    shape: list[int] = []
    cells = [value]
    while any(isinstance(cell, list | tuple) for cell in cells):
        if len({len(cell) if isinstance(cell, list | tuple) else None for cell in cells}) > 1:
            raise InputError(f"{subject} has no shape: its lists differ in length along axis {len(shape)}.")
        shape.append(len(cells[0]))
        limits.at_most(limits.RANK, len(shape), subject, "axes")
        cells = [item for cell in cells for item in cell]
    if not cells:  # Lists cannot show the axes that follow an empty one.
        shape += [dim if isinstance(dim, int) else 1 for dim in (slot.dims or ())[len(shape) :]]
    for cell in cells:
        if not _fits(cell, slot.dtype):
            shown = "null" if cell is None else f"the text {cell!r}" if isinstance(cell, str) else repr(cell)
            raise InputError(f"{subject} holds {shown:.60}, which the dtype {slot.dtype.name} cannot take.")
    try:
        with np.errstate(over="raise"):
            if "float" in slot.dtype.name:
                return np.array(cells, np.float64).astype(slot.dtype).reshape(shape)
            return np.array([int(c) if type(c) is float else c for c in cells], slot.dtype).reshape(shape)
    except (ArithmeticError, ValueError, TypeError) as error:
        raise InputError(f"{subject} is out of range for the dtype {slot.dtype.name}: {error}.") from error
