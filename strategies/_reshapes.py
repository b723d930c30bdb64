"""Drawing one Reshape that fits a given input."""

from __future__ import annotations

from typing import Any

from padfuzz.model.plan import Step
from padfuzz.strategies._tape import Tape

Shape = tuple[int, ...]


def _regrouped(t: Tape, shape: Shape) -> list[int]:
    """A shape of the same size, which keeps some leading axes so that a 0 can copy them."""
    kept = min(t.pick((0, 1, 1, 2)), len(shape))
    rest = [1] * t.pick((1, 2, 2, 3))
    for size in shape[kept:]:
        for factor in (2, size // 2) if size > 2 and size % 2 == 0 else (size,):
            rest[t.byte() % len(rest)] *= factor
    return [*shape[:kept], *rest]


def reshape(t: Tape, x: str, y: str, shape: Shape) -> tuple[Step, Shape]:
    attrs: dict[str, Any] = {}
    empty = 0 in shape
    if t.opset >= 14 and (flag := t.pick((None, 1, 1, 1) if empty else (None, None, 0, 1))) is not None:
        attrs["allowzero"] = flag
    if not empty:
        out = _regrouped(t, shape)
        copies = not attrs.get("allowzero") and t.chance(55)
        wanted = [0 if copies and shape[i : i + 1] == (size,) else size for i, size in enumerate(out)]
        if t.chance(50):
            wanted[-1 - t.byte() % len(out)] = -1
    else:
        out = [t.pick((1, 2, 3, 4)) for _ in range(t.pick((1, 2, 2, 3)))]
        at = t.byte() % len(out)
        out[at] = 0
        if attrs.get("allowzero"):
            out[t.byte() % len(out)] = 0
        wanted = list(out)
        if not attrs.get("allowzero") and shape[at : at + 1] != (0,):
            wanted[at] = -1
    attrs["shape"] = tuple(wanted)
    return Step("Reshape", (x,), (y,), attrs), tuple(out)
