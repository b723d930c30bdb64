"""Drawing one Pad."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from padfuzz.model.plan import FLOATS, Step, lowest
from padfuzz.strategies._tape import Tape

Shape = tuple[int, ...]
_MODES = (None, None, "constant", "constant", "reflect", "edge", "wrap", "wrap")
_VALUES = (None, None, 0.0, 0.0, -0.0, 1.0, -2.5, 7.0, "lowest", -math.inf, -math.inf, math.inf)
_FOLDABLE_VALUES = (None, None, None, 0.0, 0.0, 0.0, -0.0, 1.0, -2.5, 7.0, "lowest", -math.inf, -math.inf)


def _value(t: Tape, dtype: str, options: tuple[Any, ...]) -> Any:
    value = t.pick(options)
    if value is None:
        return None
    if value == "lowest":
        # Before opset 11 the value is a float32 attribute.
        value = lowest("float32" if dtype == "float64" and t.opset < 11 else dtype)
    elif dtype not in FLOATS:
        limits = np.iinfo(dtype)
        value = int(min(max(value, limits.min), limits.max))
    return np.dtype(dtype).type(value)


def _amounts(t: Tape, size: int, mode: str | None, crops: bool, least: int) -> tuple[int, int]:
    """Pads for one axis that leave `least` elements, and something to copy from where the mode copies."""
    options = (0, 1, -1, 2, -1, -2, 0, 3) if crops else (0, 1, 1, 2, 0, 1, 2, 3)
    begin, end = t.pick(options), t.pick(options)
    if mode in (None, "constant"):
        return begin, max(end, least - size - begin)
    begin = max(begin, 1 - size)
    end = max(end, 1 - size - min(begin, 0))
    if mode == "reflect":
        widest = size + min(begin, 0) + min(end, 0) - 1
        return min(begin, widest), min(end, widest)
    return begin, end


def pad(t: Tape, x: str, y: str, shape: Shape, dtype: str, *, alone: bool = False) -> tuple[Step, Shape]:
    """Before a consumer, most Pads are of the kind that optimizers fold, or wrongly think they may."""
    rank, attrs = len(shape), dict[str, Any]()
    unusual = t.chance(85 if alone else 30)
    mode = t.pick(_MODES if unusual else (None, "constant"))
    if mode == "wrap" and t.opset < 19:
        mode = t.pick(("reflect", "edge"))
    crops = unusual and t.chance(35)
    first = 0 if rank < 3 or (unusual and t.chance(30)) else 2
    pairs = [(0, 0)] * first + [_amounts(t, size, mode, crops, not alone) for size in shape[first:]]
    pads = attrs["pads"] = tuple([pair[side] for side in (0, 1) for pair in pairs])
    if mode is not None:
        attrs["mode"] = mode
    if mode in (None, "constant") or t.chance(15):
        value = _value(t, dtype, _VALUES if unusual else _FOLDABLE_VALUES)
        if value is not None:
            attrs["value"] = value
    if t.opset >= 18 and t.chance(35):
        axes = [axis for axis in range(rank) if pads[axis] or pads[rank + axis]] or [rank - 1]
        style = t.byte()
        attrs["axes"] = tuple([axis - rank * (style & 1) for axis in (axes[::-1] if style & 2 else axes)])
        # onnx's full check cannot read a constant of int32 axes, though the spec allows one.
        attrs["axes_type"] = "int32" if style >= 128 and t.constants == "input" else "int64"
    elif t.opset >= 11 and t.chance(4 if alone else 8):
        attrs["computed"] = True
    return Step("Pad", (x,), (y,), attrs), tuple([n + b + e for n, (b, e) in zip(shape, pairs, strict=True)])
