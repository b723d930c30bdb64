"""Drawing where the windows of a pool or a convolution lie."""

from __future__ import annotations

from typing import NamedTuple

from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Shape
from padfuzz.ops.core.base import Attrs, Choices, Place, Sizes
from padfuzz.ops.core.features import paired

_EXPLICIT = (*[None] * 8, "NOTSET", "NOTSET", "VALID")
_AUTO_PADS = (*_EXPLICIT, "VALID", *["SAME_UPPER", "SAME_LOWER"] * 2)
_KERNELS = (1, 2, 2, 3, 2, 3, 3, 4, 1, 2, 2, 3, 1, 2, 3, 5)
_STRIDES = (1, 2, 2, 3, 1, 2, 3, 4)
_DILATIONS = (1, 2, 2, 3)
_PADS = (0, 1, 1, 2, 0, 1, 2, 3)
_ODD_PADS = {Sizes.BLOCK: 45, Sizes.WIDE: 15}  # percent of the convolutions in layers
_ALL_DEFAULTS = ("strides", "dilations", "pads")
_WRITTEN_DEFAULTS = ((), (), (), ("strides",), ("dilations",), ("pads",), _ALL_DEFAULTS, _ALL_DEFAULTS)


class Row(NamedTuple):
    """One axis of a window."""

    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int


def draw_flag(c: Choices, name: str) -> Attrs:
    value = c.pick((None, None, None, 0, 1, 1, 1, 1))
    return {} if value is None else {name: value}


def margins_before(place: Place) -> list[tuple[int, int]]:
    """What the nearest Pad before this place has added to each spatial axis."""
    order = list(range(len(place.x.shape)))
    for step in place.upstream:
        if step.op == "Transpose":
            order = [step.attrs["perm"][axis] for axis in order]
        elif step.op == "Pad":
            return [paired(step.attrs["pads"])[axis] for axis in order[2:]]
    return []


def draw_rows(c: Choices, op: str, place: Place, margins: list[tuple[int, int]]) -> tuple[Attrs, list[Row]]:
    """The attributes that are there, still without their lists, and rows that may not fit the input yet.

    With `margins`, the kernel outreaches them and the node's own pads together, as where an exporter has
    split one padded pool in two. No other pool may absorb a Pad.
    """
    auto = c.pick(_EXPLICIT if margins else _AUTO_PADS)
    attrs: Attrs = {"auto_pad": auto} if auto else {}
    explicit, same = auto in (None, "NOTSET"), is_same(attrs)
    if has_attribute(op, "ceil_mode", place.opset):
        attrs |= draw_flag(c, "ceil_mode")
    can_dilate = has_attribute(op, "dilations", place.opset)
    strided, dilated = c.chance(65), can_dilate and c.chance(20 if same or margins else 40)
    padded = explicit and c.chance(40 if margins else 70)
    even, square, written = padded and c.chance(25), c.chance(20), c.pick(_WRITTEN_DEFAULTS)
    for name, allowed, used in (
        ("strides", True, strided),
        ("dilations", can_dilate, dilated),
        ("pads", explicit, padded),
    ):
        if used or (allowed and name in written):
            attrs[name] = ()
    rows = []
    for axis in range(len(place.x.shape) - 2):
        if axis == 0 or not square:
            kernel, begin = c.pick(_KERNELS), c.pick(_PADS) if padded else 0
            stride, dilation = c.pick(_STRIDES) if strided else 1, c.pick(_DILATIONS) if dilated else 1
            end = c.pick(_PADS) if padded and not even else begin
        least = max(margins[axis][0] + begin, margins[axis][1] + end) + 1 if margins else 1
        rows.append(Row(max(kernel, least), stride, dilation, begin, end))
    return attrs, rows


def is_same(attrs: Attrs) -> bool:
    return attrs.get("auto_pad", "").startswith("SAME")


def fitted(row: Row, room: int, *, wide_pads: bool) -> Row:
    """The row, narrowed until one window fits. Only with `wide_pads` may a pad reach the kernel's size."""
    k, s, d, b, e = row
    while (k - 1) * d >= room + (b + e if wide_pads else min(b, k - 1) + min(e, k - 1)):
        k, d = (k, d - 1) if d > k else (k - 1, d)
    return Row(k, s, d, b, e) if wide_pads else Row(k, s, d, min(b, k - 1), min(e, k - 1))


def written(attrs: Attrs, rows: list[Row]) -> tuple[Attrs, Shape]:
    """The attributes with their lists, and the kernel."""
    kernel, strides, dilations, begins, ends = zip(*rows, strict=True)
    lists = {"strides": strides, "dilations": dilations, "pads": begins + ends}
    return {name: lists.get(name, value) for name, value in attrs.items()}, kernel


def draw_layer(c: Choices, op: str, place: Place) -> tuple[Attrs, Shape] | None:
    """The geometry and the kernel of an ordinary layer, where the place calls for one."""
    if not (place.keeps_shape or place.sizes is Sizes.WIDE or (place.sizes is Sizes.BLOCK and c.chance(55))):
        return None
    sizes, pool = place.x.shape[2:], op.endswith("Pool")
    large = place.sizes is Sizes.WIDE and place.x.shape[1] <= 16 and not pool
    kernel = c.pick((3, 3, 2) if pool and not place.keeps_shape else (1, 1, 3, 3, 3, 7 if large else 1))
    stride = 1 if place.keeps_shape else c.pick((1, 1, 2) if place.sizes is Sizes.WIDE else (1, 2))
    begin = end = (kernel - 1) // 2 if place.keeps_shape or min(sizes) < kernel or c.chance(75) else 0
    # A path for one kind of layer, such as 1x1, may take its usual pads for granted.
    if not (place.keeps_shape or pool or "Transpose" in op) and c.chance(_ODD_PADS[place.sizes]):
        begin, end = c.pick(((begin + 1, end + 1), (begin + 1, end), (begin, end + 1)))
    attrs: Attrs = {"strides": (stride,) * len(sizes), "pads": (begin,) * len(sizes) + (end,) * len(sizes)}
    return attrs, tuple([min(kernel, size + begin + end) for size in sizes])
