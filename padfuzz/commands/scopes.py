"""The scopes that `sweep` enumerates. A case's number is its choices, read as the digits of a number."""

from __future__ import annotations

import math
from bisect import bisect_right
from functools import cache
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.opsets import has_attribute, versions_of
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.triage.example import Keep

_OPS = ("MaxPool", "AveragePool", "LpPool", "Conv")
_LAST_OPSET = 22  # A scope's cases are fixed, so that its statement means the same with every onnx.
_AUTO_PADS = ("VALID", "SAME_UPPER", "SAME_LOWER")


class _Block(NamedTuple):
    op: str
    opset: int
    choices: dict[str, list[Any]]


def _block(scope: str, op: str, opset: int) -> _Block:
    rank, size, kernel, stride, pad = (2, 3, 2, 2, 1) if scope == "2d" else (1, 6, 3, 3, 2)

    def per_axis(least: int, most: int, count: int = rank) -> list[Any]:
        return list(product(range(least, most + 1), repeat=count))

    choices: dict[str, list[Any]] = {
        "size": per_axis(1, size),
        "kernel_shape": per_axis(1, kernel),
        "strides": per_axis(1, stride),
        "padding": [*per_axis(0, pad, 2 * rank), *_AUTO_PADS],
    }
    optional = {"dilations": per_axis(1, 2), "ceil_mode": [0, 1], "count_include_pad": [0, 1]}
    choices |= {name: options for name, options in optional.items() if has_attribute(op, name, opset)}
    if scope == "fusions":
        choices["fill"] = [0.0, -math.inf, 1.0]
    return _Block(op, opset, choices)


@cache
def _blocks(scope: str) -> tuple[list[_Block], list[int]]:
    """The scope's blocks, and the number of each one's first case."""
    blocks = []
    for op in _OPS:
        opsets = [opset for opset in versions_of(op) if opset <= _LAST_OPSET]
        # Pad starts at opset 2. In 2-D only the newest opset is swept, which has every attribute.
        listed = opsets[-1:] if scope == "2d" else sorted({max(v, 1 + (scope == "fusions")) for v in opsets})
        blocks += [_block(scope, op, opset) for opset in listed]
    return blocks, [0, *accumulate(math.prod(map(len, block.choices.values())) for block in blocks)]


class Swept(NamedTuple):
    scope: str
    keep: Keep = Keep()

    @property
    def size(self) -> int:
        return _blocks(self.scope)[1][-1]

    def plan(self, index: int, max_opset: int) -> Plan:
        blocks, starts = _blocks(self.scope)
        place = bisect_right(starts, index) - 1
        (op, opset, choices), rest, attrs = blocks[place], index - starts[place], {}
        for name, options in choices.items():
            rest, digit = divmod(rest, len(options))
            attrs[name] = options[digit]
        padding, fill, sizes = attrs.pop("padding"), attrs.pop("fill", None), attrs.pop("size")
        attrs["auto_pad" if isinstance(padding, str) else "pads"] = padding
        weights = (Tensor((1, 1, *attrs["kernel_shape"]), "float32", "weights"),) if op == "Conv" else ()
        steps = [Step(op, ("x" if fill is None else "t", *weights), ("y",), attrs)]
        if fill is not None:
            steps.insert(
                0, Step("Pad", ("x",), ("t",), {"pads": (0, 0, 1, 0, 0, 1), "value": np.float32(fill)})
            )
        # Only negative data shows a maximum that has seen padding.
        x = Tensor((1, 1, *sizes), "float32", "negative" if op == "MaxPool" else "mixed")
        return Plan(opset, {"x": x}, tuple(steps), ("y",))
