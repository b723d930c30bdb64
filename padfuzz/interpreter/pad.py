"""Pad, in its attribute form and its input form."""

from __future__ import annotations

import numpy as np

from padfuzz.interpreter.semantics import Semantics
from padfuzz.interpreter.values import Undefined, Value, affordable, require, unjudged
from padfuzz.model.case import Node


def pad(
    sem: Semantics,
    node: Node,
    x: Value,
    pads: Value | None = None,
    value: Value | None = None,
    axes: Value | None = None,
) -> list[Value]:
    if sem.opset < 2:
        raise Undefined("pad1-layout")
    shape, mode = x.array.shape, node.attrs.get("mode", "constant")
    rank = len(shape)
    require((pads is None) == (sem.opset < 11), "Pad's pads are an attribute before opset 11, then an input")
    require(
        mode in ("constant", "reflect", "edge") or (mode == "wrap" and sem.opset >= 19), "unknown Pad mode"
    )
    amounts = list(node.attrs.get("pads", ())) if pads is None else pads.array.tolist()
    listed = range(rank) if axes is None else axes.array.tolist()
    require(len(amounts) == 2 * len(listed), "pads must have a begin and an end for each axis")
    begins, ends = amounts[: len(listed)], amounts[len(listed) :]
    if axes is not None:
        require(all(-rank <= a < rank for a in listed), "axes must be in range")
        place = {a % rank: i for i, a in enumerate(listed)}
        require(len(place) == len(listed), "axes may not repeat")
        begins, ends = ([side[place[a]] if a in place else 0 for a in range(rank)] for side in (begins, ends))
    out = tuple([n + b + e for n, b, e in zip(shape, begins, ends, strict=True)])
    require(min(out, default=0) >= 0, "Pad may not crop more than there is")
    affordable(out)
    if mode != "constant":
        return [_copied(sem, x, mode, begins, ends, out)]
    require(value is None or value.array.size == 1, "constant_value must be a scalar")
    require(value is None or value.array.dtype == x.array.dtype, "constant_value must have the data's type")
    fill = node.attrs.get("value", 0) if value is None else value.array.item()
    tolerance, doubt = None, 0 if value is None or value.tolerance is None else value.tolerance.item()
    if doubt or x.tolerance is not None:
        tolerance = _filled(np.zeros(shape) if x.tolerance is None else x.tolerance, doubt, begins, out)
    return [Value(_filled(x.array, fill, begins, out), tolerance)]


def _filled(x: np.ndarray, fill: float, begins: list[int], out: tuple[int, ...]) -> np.ndarray:
    y = np.empty(out, x.dtype)
    y[...] = fill
    source, target = [], []
    for n, b, m in zip(x.shape, begins, out, strict=True):
        start = max(b, 0)
        stop = max(start, min(n + b, m))
        target.append(slice(start, stop))
        source.append(slice(start - b, stop - b))
    y[tuple(target)] = x[tuple(source)]
    return y


def _sources(mode: str, at: np.ndarray, n: int) -> np.ndarray:
    if mode == "wrap":
        return at % n
    if mode == "edge" or n == 1:
        return np.minimum(np.maximum(at, 0), n - 1)
    return n - 1 - np.abs(at % (2 * n - 2) - (n - 1))


def _copied(
    sem: Semantics, x: Value, mode: str, begins: list[int], ends: list[int], out: tuple[int, ...]
) -> Value:
    wide = False
    for axis, (n, b, e) in enumerate(zip(x.array.shape, begins, ends, strict=True)):
        if not (b or e):
            continue
        first, left = max(-b, 0), n + min(b, 0) + min(e, 0)
        if left <= 0:
            raise Undefined("pad-from-nothing")
        wide |= mode == "reflect" and max(b, e) >= left
        at = np.arange(-b, n + e)
        index = _sources(mode, at - first, left) + first
        if b * e < 0 and sem.opset < 25 and not sem.strict:
            other = _sources(mode, at, n)
            if (other != index).any() and sem.choose("crop-order", "crop first", "pad first") == "pad first":
                index = other
        x = Value(x.array.take(index, axis), None if x.tolerance is None else x.tolerance.take(index, axis))
    if wide:
        sem.notes.add("wide-reflect")
        return Value(x.array, unjudged(None, True, out))
    return x
