"""The meaning of Pad: https://onnx.ai/onnx/operators/onnx__Pad.html"""

from __future__ import annotations

from functools import partial

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape
from padfuzz.ops.core.grid import either, grid_of
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Undefined, Value, affordable, require, unjudged

INPUTS_SINCE = 11
"""The opset from which the pads and the value are operands, not attributes."""
AXES_SINCE = 18
WRAP_SINCE = 19
COPYING_MODES = ("edge", "reflect", "wrap")
"""The modes that fill the padding with elements of the input."""


def pad(
    sem: Semantics,
    node: Node,
    x: Value,
    pads: Value | None = None,
    value: Value | None = None,
    axes: Value | None = None,
) -> list[Value]:
    """Evaluates Pad."""
    if sem.opset < 2:
        raise Undefined("pad1-layout")
    mode = node.attrs.get("mode", "constant")
    require(
        (pads is None) == (sem.opset < INPUTS_SINCE),
        "Pad's pads are an attribute before opset 11, then an input",
    )
    require(
        mode in ("constant", "reflect", "edge") or (mode == "wrap" and sem.opset >= WRAP_SINCE),
        "unknown Pad mode",
    )
    amounts = list(node.attrs.get("pads", ())) if pads is None else pads.array.tolist()
    begins, ends = _for_every_axis(amounts, axes, x.array.ndim)
    out = tuple([size + begin + end for size, begin, end in zip(x.array.shape, begins, ends, strict=True)])
    require(min(out, default=0) >= 0, "Pad may not crop more than there is")
    affordable(out)
    if mode != "constant":
        return [_copied(sem, x, mode, begins, ends, out)]

    fill = node.attrs.get("value", 0)
    fill_tolerance = 0
    if value is not None:
        require(value.array.size == 1, "constant_value must be a scalar")
        require(value.array.dtype == x.array.dtype, "constant_value must have the data's type")
        fill = value.array.item()
        if value.tolerance is not None:
            fill_tolerance = value.tolerance.item()
    tolerance = None
    if fill_tolerance or x.tolerance is not None:
        inner = np.zeros(x.array.shape) if x.tolerance is None else x.tolerance
        tolerance = _filled(inner, fill_tolerance, begins, out)
    grid = None
    if x.grid is not None:
        grid = either([x.grid, grid_of(fill if value is None else value)])
    return [Value(_filled(x.array, fill, begins, out), tolerance, grid=grid)]


def _for_every_axis(amounts: list[int], axes: Value | None, rank: int) -> tuple[list[int], list[int]]:
    """The begin and the end pads of all axes, from pads that may cover only the listed `axes`."""
    listed = range(rank) if axes is None else axes.array.tolist()
    require(len(amounts) == 2 * len(listed), "pads must have a begin and an end for each axis")
    if axes is None:
        return amounts[:rank], amounts[rank:]
    require(all(-rank <= axis < rank for axis in listed), "axes must be in range")
    require(len({axis % rank for axis in listed}) == len(listed), "axes may not repeat")
    begins, ends = [0] * rank, [0] * rank
    for i, axis in enumerate(listed):
        begins[axis] = amounts[i]
        ends[axis] = amounts[len(listed) + i]
    return begins, ends


def _filled(x: np.ndarray, fill: float, begins: list[int], out: Shape) -> np.ndarray:
    """Constant mode: an array of the shape `out`, with `x` at the offset `begins` and `fill` around it."""
    y = np.empty(out, x.dtype)
    y[...] = fill
    source, target = [], []
    for size, begin, out_size in zip(x.shape, begins, out, strict=True):
        start = max(begin, 0)
        stop = max(start, min(size + begin, out_size))
        target.append(slice(start, stop))
        source.append(slice(start - begin, stop - begin))
    y[tuple(target)] = x[tuple(source)]
    return y


def _sources(mode: str, at: np.ndarray, size: int) -> np.ndarray:
    """The input positions that a copying mode reads for the positions `at`, which may lie outside
    the axis.
    """
    if mode == "wrap":
        return at % size
    if mode == "edge" or size == 1:
        return np.minimum(np.maximum(at, 0), size - 1)
    last = size - 1
    return last - np.abs(at % (2 * last) - last)


def _copied(sem: Semantics, x: Value, mode: str, begins: list[int], ends: list[int], out: Shape) -> Value:
    """The copying modes, one axis after another."""
    reflects_too_far = False
    for axis, (size, begin, end) in enumerate(zip(x.array.shape, begins, ends, strict=True)):
        if begin == end == 0:
            continue
        first_kept = max(-begin, 0)
        kept = size + min(begin, 0) + min(end, 0)
        if kept <= 0:
            raise Undefined("pad-from-nothing")
        if mode == "reflect" and max(begin, end) >= kept:
            reflects_too_far = True
        at = np.arange(-begin, size + end)
        sources = _sources(mode, at - first_kept, kept) + first_kept
        if begin * end < 0:  # One end is cropped, so the other may copy what the crop removes.
            padded_first = _sources(mode, at, size)
            differs = (padded_first != sources).any()
            if differs and sem.choose("crop-order", "crop first", "pad first") == "pad first":
                sources = padded_first
        x = x.moved(partial(np.take, indices=sources, axis=axis))
    if reflects_too_far:
        sem.notes.add("wide-reflect")
        return Value(x.array, unjudged(None, True, out))
    return x
