"""Rewrites of a Resize. Each one's docstring is shown to users: see `__init__.py`."""

from __future__ import annotations

import numpy as np

from padfuzz.ops.core.base import Attrs
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.repairs.site import Site, need
from padfuzz.ops.resampling.meaning import (
    COORDINATES_SINCE,
    CROP,
    TRANSFORM,
    axis_weights,
    resized_axes,
    step_attributes,
)

_IDENTITY_TRANSFORMS = (None, CROP, "half_pixel", "asymmetric", "align_corners")
"""The transforms that are sure to leave an axis alone that is not resized."""
_MOST_WEIGHTS = 1 << 20  # A larger matrix would cost more than the rest of the model.


def _attributes(site: Site) -> Attrs:
    """A Resize's attributes, with its operands among them. Any other op is unsuitable."""
    need(site.op == "Resize")
    return step_attributes(site.node, site.known_operands(), site.x.shape)


def _add_product(site: Site, x: str, matrix: np.ndarray, axis: int) -> str:
    """Adds the nodes that multiply a matrix into one axis. MatMul needs that axis to be the last."""
    last = site.x.ndim - 1
    if axis == last:
        return site.add("MatMul", x, site.constant(matrix.T, site.x.dtype))
    swap = list(range(last + 1))
    swap[axis], swap[last] = last, axis
    x = site.add("Transpose", x, perm=tuple(swap))
    x = site.add("MatMul", x, site.constant(matrix.T, site.x.dtype))
    return site.add("Transpose", x, perm=tuple(swap))


def sizes_written_out(site: Site) -> None:
    """its sizes written out for every axis"""
    attrs = _attributes(site)
    need(site.opset >= COORDINATES_SINCE and ("sizes" not in attrs or "axes" in attrs))
    site.need_fixed(*range(site.x.ndim))
    roi = site.constant(attrs.get("roi", ()), np.float32)
    scales = site.constant((), np.float32)
    site.again(site.data, roi, scales, site.constant(site.y.shape), axes=None, keep_aspect_ratio_policy=None)


def resize_without_resize(site: Site) -> None:
    """the Resize as a Gather or a MatMul along each axis"""
    attrs = _attributes(site)
    x = site.data
    last = site.x.ndim - 1
    inside = np.ones([1] * site.x.ndim, bool)
    for axis, along in enumerate(resized_axes(attrs, site.x.shape)):
        if "sizes" in attrs or not along.is_kept:
            site.need_fixed(axis)
        if along.is_kept and attrs.get(TRANSFORM) in _IDENTITY_TRANSFORMS:
            continue
        need(along.size * along.out <= _MOST_WEIGHTS)
        matrix, _, outside = axis_weights(Semantics(site.opset, {}), attrs, along)
        inside = inside & ~outside.reshape(-1, *[1] * (last - axis))
        if attrs.get("mode", "nearest") == "nearest":
            x = site.add("Gather", x, site.constant(matrix.argmax(1)), axis=axis)
        elif not np.array_equal(matrix, np.eye(along.size)):
            need(site.x.dtype.kind == "f")
            x = _add_product(site, x, matrix, axis)
    if not inside.all():  # A crop reaches outside the input, where the extrapolation value goes.
        need(site.x.dtype.kind == "f")
        fill = np.where(inside, 0, attrs.get("extrapolation_value", 0))
        site.add(
            "Add", site.add("Mul", x, site.constant(inside, site.x.dtype)), site.constant(fill, site.x.dtype)
        )
    if not site.nodes:
        site.add("Identity", x)
