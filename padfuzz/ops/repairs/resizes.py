"""Other ways to write a Resize."""

from __future__ import annotations

import numpy as np

from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.repairs.site import Site, need
from padfuzz.ops.resampling.meaning import COORDINATES_SINCE, CROP, TRANSFORM, Line, held, lines, weights

_KEEPING_PLACES = (None, CROP, "half_pixel", "asymmetric", "align_corners")  # On an axis that is not resized.
_MATRIX_CELLS = 1 << 20  # A larger matrix would cost more than the rest of the model.


def _held(site: Site) -> Attrs:
    need(site.op == "Resize")
    return held(
        site.node, [site.known(name) if name else None for name in site.node.inputs[1:]], site.x.shape
    )


def sizes_written_out(site: Site) -> None:
    """its sizes written out for every axis"""
    attrs = _held(site)
    need(site.opset >= COORDINATES_SINCE and ("sizes" not in attrs or "axes" in attrs))
    for axis in range(site.x.ndim):
        site.size(axis)
    roi, scales = site.constant(attrs.get("roi", ()), np.float32), site.constant((), np.float32)
    site.again(site.data, roi, scales, site.constant(site.y.shape), axes=None, keep_aspect_ratio_policy=None)


def resize_without_resize(site: Site) -> None:
    """the Resize as a Gather or a MatMul along each axis"""
    attrs, x, last = _held(site), site.data, site.x.ndim - 1
    inside = np.ones([1] * site.x.ndim, bool)
    for axis, line in enumerate(lines(attrs, site.x.shape)):
        whole = Line(line.size, line.size, 1.0)
        if "sizes" in attrs or line != whole:
            site.size(axis)
        if line == whole and attrs.get(TRANSFORM) in _KEEPING_PLACES:
            continue
        need(line.size * line.out <= _MATRIX_CELLS)
        matrix, _, outside = weights(Semantics(site.opset, {}), attrs, line)
        inside = inside & ~outside.reshape(-1, *[1] * (last - axis))
        if attrs.get("mode", "nearest") == "nearest":
            x = site.add("Gather", x, site.constant(matrix.argmax(1)), axis=axis)
        elif not np.array_equal(matrix, np.eye(line.size)):
            need(site.x.dtype.kind == "f")
            swap = tuple({axis: last, last: axis}.get(i, i) for i in range(last + 1))
            x = x if axis == last else site.add("Transpose", x, perm=swap)
            x = site.add("MatMul", x, site.constant(matrix.T, site.x.dtype))
            x = x if axis == last else site.add("Transpose", x, perm=swap)
    if not inside.all():
        need(site.x.dtype.kind == "f")
        fill = np.where(inside, 0, attrs.get("extrapolation_value", 0))
        site.add(
            "Add", site.add("Mul", x, site.constant(inside, site.x.dtype)), site.constant(fill, site.x.dtype)
        )
    if not site.nodes:
        site.add("Identity", x)
