"""Rewrites of a Pad. Each one's docstring is shown to users: see `__init__.py`."""

from __future__ import annotations

from typing import Any

import numpy as np

from padfuzz.ops import OPS
from padfuzz.ops.core.base import ComputedValues
from padfuzz.ops.repairs.site import END, Site, need

_NUMPY_MODES = ("edge", "reflect", "wrap")  # NumPy's modes of these names are ONNX's.


def pad_of(site: Site) -> tuple[list[int], list[int], Any, str]:
    """A Pad's begins and ends for every axis, its value and its mode. Any other op is unsuitable."""
    need(site.op == "Pad")
    attrs = OPS["Pad"].read(site.node, [site.x, *site.known_operands()], ComputedValues())
    pads = list(attrs["pads"])
    rank = site.x.ndim
    return pads[:rank], pads[rank:], attrs.get("value", 0), attrs.get("mode", "constant")


def _cropped(site: Site, x: str, begins: list[int], ends: list[int]) -> str:
    """Adds a Slice of `x` that does what the negative pads do, if there are any."""
    axes = [axis for axis in range(site.x.ndim) if min(begins[axis], ends[axis]) < 0]
    if not axes:
        return x
    starts = [max(-begins[axis], 0) for axis in axes]
    stops = [ends[axis] if ends[axis] < 0 else END for axis in axes]
    return site.add_slice(x, starts, stops, axes)


def _shape_left(site: Site, begins: list[int], ends: list[int]) -> list[int]:
    """The data's shape after the crops. They can come before the pads only if they leave an element."""
    shape = [
        size + min(begin, 0) + min(end, 0)
        for size, begin, end in zip(site.x.shape, begins, ends, strict=True)
    ]
    need(min(shape, default=0) > 0)
    return shape


def crop_as_slice(site: Site) -> None:
    """its negative pads as a Slice"""
    begins, ends, fill, mode = pad_of(site)
    need(_shape_left(site, begins, ends) and min(begins + ends) < 0)
    x = _cropped(site, site.data, begins, ends)
    if max(begins + ends) > 0:
        site.add_pad(x, [max(n, 0) for n in begins + ends], fill, mode)


def crop_as_later_slice(site: Site) -> None:
    """its negative pads as a Slice after it"""
    begins, ends, fill, mode = pad_of(site)
    need(min(begins + ends) < 0 < max(begins + ends) and mode == "constant")
    _cropped(site, site.add_pad(site.data, [max(n, 0) for n in begins + ends], fill), begins, ends)


def _border(site: Site, shape: list[int], axis: int, width: int, fill: Any) -> list[str]:
    """Adds the constant that pads a tensor of this shape along an axis.

    Returns its name, or none for no width.
    """
    if width == 0:
        return []
    return [site.constant(np.full([*shape[:axis], width, *shape[axis + 1 :]], fill), site.x.dtype)]


def pad_without_pad(site: Site) -> None:
    """the Pad as a Concat or a Gather"""
    begins, ends, fill, mode = pad_of(site)
    x = _cropped(site, site.data, begins, ends)
    shape = _shape_left(site, begins, ends)
    for axis, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        widths = (max(begin, 0), max(end, 0))
        if any(widths) and mode in _NUMPY_MODES:
            site.need_fixed(axis)
            elements = np.pad(np.arange(shape[axis]), widths, mode)  # type: ignore[call-overload]
            x = site.add("Gather", x, site.constant(elements), axis=axis)
        elif any(widths):
            site.need_fixed(*[other for other in range(len(shape)) if other != axis])
            before = _border(site, shape, axis, widths[0], fill)
            after = _border(site, shape, axis, widths[1], fill)
            x = site.add("Concat", *before, x, *after, axis=axis)
        shape[axis] += sum(widths)
    if not site.nodes:
        site.add("Identity", x)
