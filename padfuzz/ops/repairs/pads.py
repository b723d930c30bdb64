"""Other ways to write a Pad."""

from __future__ import annotations

from typing import Any

import numpy as np

from padfuzz.ops import OPS
from padfuzz.ops.repairs.site import END, Site, need

_NUMPY_MODES = ("edge", "reflect", "wrap")  # NumPy's modes of these names are ONNX's.


def pad_of(site: Site) -> tuple[list[int], list[int], Any, str]:
    """Its begins and ends for every axis, its value and its mode."""
    need(site.op == "Pad")
    operands = [site.x, *(site.known(name) if name else None for name in site.node.inputs[1:])]
    attrs, rank = OPS["Pad"].read(site.node, operands, ()), site.x.ndim
    pads = list(attrs["pads"])
    return pads[:rank], pads[rank:], attrs.get("value", 0), attrs.get("mode", "constant")


def _cropped(site: Site, x: str, begins: list[int], ends: list[int]) -> str:
    axes = [axis for axis in range(site.x.ndim) if min(begins[axis], ends[axis]) < 0]
    starts, stops = [max(-begins[a], 0) for a in axes], [min(ends[a], 0) or END for a in axes]
    return site.add_slice(x, starts, stops, axes) if axes else x


def _shape_left(site: Site, begins: list[int], ends: list[int]) -> list[int]:
    """After the crops. They can come first only if they leave a cell."""
    shape = [n + min(b, 0) + min(e, 0) for n, b, e in zip(site.x.shape, begins, ends, strict=True)]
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


def pad_without_pad(site: Site) -> None:
    """the Pad as a Concat or a Gather"""
    begins, ends, fill, mode = pad_of(site)
    x = _cropped(site, site.data, begins, ends)
    shape = _shape_left(site, begins, ends)
    for axis, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        widths = (max(begin, 0), max(end, 0))
        if any(widths) and mode in _NUMPY_MODES:
            site.size(axis)
            cells = np.pad(np.arange(shape[axis]), widths, mode)  # type: ignore[call-overload]
            x = site.add("Gather", x, site.constant(cells), axis=axis)
        elif any(widths):
            for other in set(range(len(shape))) - {axis}:
                site.size(other)
            before, after = (
                [site.constant(np.full([*shape[:axis], n, *shape[axis + 1 :]], fill), site.x.dtype)]
                if n
                else []
                for n in widths
            )
            x = site.add("Concat", *before, x, *after, axis=axis)
        shape[axis] += sum(widths)
    if not site.nodes:
        site.add("Identity", x)
