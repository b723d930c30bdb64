"""The nodes by which exporters compute a Pad's pads.

They start from a constant list, or from the input's Shape if the step has the attribute `input_shape`. That
holds the sizes at which those nodes give the step's `pads`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from padfuzz.model.plan import Shape, Step
from padfuzz.ops.core.base import ComputedValues, Writer
from padfuzz.ops.core.features import paired

_STRIDE = 2  # Only a stride above 1 makes SAME padding depend on the sizes.


def _write_from_pairs(writer: Writer, pads: Sequence[int]) -> str:
    """Writes the nodes by which PyTorch's exporter computes pads, and returns the name of their result.

    They start from PyTorch's own list, which has (begin, end) pairs from the last axis back.
    """
    pairs = [amount for pair in paired(pads)[::-1] for amount in pair]
    while len(pairs) > 2 and pairs[-2:] == [0, 0]:
        del pairs[-2:]
    count = writer.constant("count", [len(pads) - len(pairs)])
    zeros = writer.node("ConstantOfShape", count, value=np.zeros(1, np.int64))
    joined = writer.node("Concat", writer.constant("pairs", pairs), zeros, axis=0)
    table = writer.node("Reshape", joined, writer.constant("two_columns", [-1, 2]))
    bounds = {"start": -1, "end": 1 - 2**63, "axis": 0, "step": -1}
    flipped = writer.node("Slice", table, *(writer.constant(stem, [v]) for stem, v in bounds.items()))
    transposed = writer.node("Transpose", flipped, perm=(1, 0))
    flat = writer.node("Reshape", transposed, writer.constant("one_row", [-1]))
    return writer.node("Cast", flat, to=TensorProto.INT64)


def _write_from_sizes(writer: Writer, sizes: str, known: Shape, pads: Sequence[int]) -> str:
    """Writes the nodes of dynamic SAME padding, and returns the name of their result.

    An axis is padded to a multiple of the stride and then by the kernel's overhang, and half of that goes
    before it. The overhang is chosen so that the `known` sizes get these pads. Where the halves differ from
    them, a constant moves the difference to the other side.
    """
    pairs = paired(pads)
    strides = np.array([_STRIDE if any(pair) else 1 for pair in pairs])
    begins = np.array([begin for begin, _ in pairs])
    totals = np.array([begin + end for begin, end in pairs])
    overhangs = totals - -np.array(known) % strides
    shifts = begins - np.trunc(totals / 2).astype(np.int64)  # Div rounds integers towards 0.

    stride = writer.constant("strides", strides)
    windows = writer.node("Div", writer.node("Add", sizes, writer.constant("rounding", strides - 1)), stride)
    missing = writer.node("Sub", writer.node("Mul", windows, stride), sizes)
    total = writer.node("Add", missing, writer.constant("overhangs", overhangs))
    begin = writer.node("Div", total, writer.constant("two", 2))
    if shifts.any():
        begin = writer.node("Add", begin, writer.constant("shifts", shifts))
    return writer.node("Concat", begin, writer.node("Sub", total, begin), axis=0)


def write_computed_pads(writer: Writer, step: Step, pads: Sequence[int], axes: Sequence[int] | None) -> str:
    """Writes the nodes that compute a step's pads for these axes, or for all. Returns their result's name."""
    x, known = step.inputs[0], step.attrs.get("input_shape")
    if known is None or not isinstance(x, str) or not pads:
        return _write_from_pairs(writer, pads)
    sizes = writer.node("Shape", x)
    if axes is not None:
        sizes = writer.node("Gather", sizes, writer.constant("padded_axes", axes), axis=0)
        known = tuple([known[axis] for axis in axes])
    return _write_from_sizes(writer, sizes, known, pads)


def is_from_the_shape(name: str, computed: ComputedValues) -> bool:
    """Whether a Shape is among the nodes that compute a value."""
    waiting, seen = [name], {name}
    while waiting:
        maker = computed.makers.get(waiting.pop())
        if maker is None:
            continue
        if maker.op == "Shape":
            return True
        waiting += set(maker.inputs) - seen
        seen.update(maker.inputs)
    return False
