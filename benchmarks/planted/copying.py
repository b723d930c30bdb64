"""Faults in Pad and Reshape."""

from __future__ import annotations

import numpy as np

from planted.fault import fault
from planted.runtime import Call


def _sides(c: Call) -> np.ndarray:
    """A Pad's begins and ends, for every axis."""
    sides, axes = np.zeros((2, c.x.ndim), np.int64), c.operand(3)
    listed = c.attrs["pads"] if c.opset < 11 else c.args[1]
    sides[:, slice(None) if axes is None else axes] = np.reshape(listed, (2, -1))
    return sides


def _set_sides(c: Call, sides: np.ndarray) -> None:
    if c.opset < 11:
        c.attrs["pads"] = tuple(sides.ravel().tolist())
    else:
        c.args = [c.x, sides.ravel(), c.operand(2)]


def _outside(c: Call, y: np.ndarray, margin: tuple[int, ...] | None = None) -> np.ndarray:
    """For each element, the number of axes on which it lies further than `margin` outside the input."""
    count = np.zeros(y.shape, int)
    for axis, begin in enumerate(_sides(c)[0]):
        at, reach = np.indices(y.shape)[axis] - begin, margin[axis] if margin else 0
        count += (at < -reach) | (at >= c.x.shape[axis] + reach)
    return count


@fault("Pad", stage="after", origin="onnxruntime 1.20 to 1.23")
def wrap_goes_round_once(c: Call, y: np.ndarray) -> np.ndarray:
    """A wrap pad wider than the input is 0 beyond the first copy."""
    return np.where(_outside(c, y, c.x.shape), 0, y) if c.attrs.get("mode") == "wrap" else y


@fault("Pad", stage="after")
def edge_corners_unwritten(c: Call, y: np.ndarray) -> np.ndarray:
    """Edge mode extends each axis from the input alone, so the corners stay 0."""
    return np.where(_outside(c, y) > 1, 0, y) if c.attrs.get("mode") == "edge" else y


@fault("Pad", stage="after", catalogued=True)
def reflect_repeats_border(c: Call, y: np.ndarray) -> np.ndarray:
    """Reflect mode mirrors about the border, not about the outermost element."""
    if c.attrs.get("mode") != "reflect":
        return y
    sides = _sides(c).T
    kept = c.x[tuple(slice(max(-b, 0), n + min(e, 0)) for n, (b, e) in zip(c.x.shape, sides, strict=True))]
    return np.pad(kept, sides.clip(0), "symmetric")


@fault("Pad", catalogued=True)
def crops_ignored(c: Call) -> None:
    """Negative pads count as 0."""
    _set_sides(c, _sides(c).clip(0))


@fault("Pad", catalogued=True)
def value_attribute_ignored(c: Call) -> None:
    """Only the input form of Pad's value is read, so before opset 11 it is always 0."""
    c.attrs.pop("value", None)


@fault("Pad", catalogued=True)
def negative_axes_off_by_one(c: Call) -> None:
    """A negative axis of Pad is counted from the last axis, not from one past it."""
    if (axes := c.operand(3)) is not None:
        c.args[3] = np.where(axes < 0, axes + c.x.ndim - 1, axes)


@fault("Pad")
def axes_sorted(c: Call) -> None:
    """Pad sorts its axes and leaves the pads as they were listed."""
    if (axes := c.operand(3)) is not None:
        c.args[3] = np.sort(axes % c.x.ndim)


@fault("Pad")
def batch_never_padded(c: Call) -> None:
    """A Pad of rank 4 skips the batch axis."""
    if c.x.ndim == 4:
        _set_sides(c, _sides(c) * (0, 1, 1, 1))


@fault("Pad")
def value_through_an_integer(c: Call) -> None:
    """Pad's finite value passes through an integer variable."""
    if (value := c.operand(2)) is not None and value.dtype.kind == "f":
        c.args[2] = np.asarray(np.trunc(value))


@fault("Reshape", catalogued=True)
def allowzero_ignored(c: Call) -> None:
    """A 0 in the shape always copies."""
    c.attrs.pop("allowzero", None)


@fault("Reshape", stage="after")
def reshape_keeps_channels_last(c: Call, y: np.ndarray) -> np.ndarray:
    """Rank-4 tensors are stored channels last, and Reshape to rank 2 does not put them back in order."""
    return c.x.transpose(0, 2, 3, 1).reshape(y.shape) if (c.x.ndim, y.ndim) == (4, 2) else y
