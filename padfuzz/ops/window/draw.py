"""Drawing where the windows of a pool or a convolution lie."""

from __future__ import annotations

from typing import NamedTuple

from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Shape
from padfuzz.ops.core.base import Attrs, Choices, Sizes, StepRequest
from padfuzz.ops.core.features import paired
from padfuzz.ops.core.semantics import is_same

# In these tables, an option that is listed twice is twice as likely.
_AUTO_PADS_BUT_SAME = (*[None] * 8, "NOTSET", "NOTSET", "VALID")
_AUTO_PADS = (*_AUTO_PADS_BUT_SAME, "VALID", *["SAME_UPPER", "SAME_LOWER"] * 2)
_KERNELS = (1, 2, 2, 3, 2, 3, 3, 4, 1, 2, 2, 3, 1, 2, 3, 5)
_STRIDES = (1, 2, 2, 3, 1, 2, 3, 4)
_DILATIONS = (1, 2, 2, 3)
_PADS = (0, 1, 1, 2, 0, 1, 2, 3)
_ALL_DEFAULTS = ("strides", "dilations", "pads")
_WRITTEN_DEFAULTS = ((), (), (), ("strides",), ("dilations",), ("pads",), _ALL_DEFAULTS, _ALL_DEFAULTS)
"""The attributes to write out although they have their default values."""
_ODD_PADS_PERCENT = {Sizes.BLOCK: 45, Sizes.WIDE: 15}
"""How often an ordinary convolution layer gets more padding than its kernel calls for."""
_MOST_STEM_CHANNELS = 16
"""Only a layer with few input channels, like a network's first, gets a 7x7 kernel."""
_REGROUPING_OPS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
"""The ops through which an axis cannot be followed back to a Pad."""


class AxisSettings(NamedTuple):
    """The attributes of a window op along one spatial axis."""

    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int


def draw_flag(choices: Choices, name: str) -> Attrs:
    """Draws an attribute that is absent, 0 or 1."""
    value = choices.pick((None, None, None, 0, 1, 1, 1, 1))
    return {} if value is None else {name: value}


def margins_before(request: StepRequest) -> list[tuple[int, int]]:
    """What the nearest Pad before the requested step adds to each of its spatial axes. Empty without one."""
    rank = len(request.x.shape)
    order = list(range(rank))
    for step in request.upstream:
        if step.op in _REGROUPING_OPS:
            return []
        # Broadcasting may have added axes since a step, which then has a shorter list.
        if step.op == "Transpose":
            perm = step.attrs.get("perm", range(rank)[::-1])
            if len(perm) != rank:
                return []
            order = [perm[axis] for axis in order]
        elif step.op == "Pad":
            pads = paired(step.attrs["pads"])
            return [pads[axis] for axis in order[2:]] if len(pads) == rank else []
    return []


def draw_geometry(
    choices: Choices, op: str, request: StepRequest, margins: list[tuple[int, int]]
) -> tuple[Attrs, list[AxisSettings]]:
    """Draws any geometry, however unusual. It may not fit the input yet: see `fitted`.

    Returns the attributes that the node is to have, and the settings of each axis. The attributes that are
    lists are still empty: see `written`.

    `margins` are those of a Pad before a pool. The kernel is then larger than they and the node's own pads
    together, as where an exporter has split one padded pool in two. Only such a pool can absorb its Pad.
    """
    auto_pad = choices.pick(_AUTO_PADS_BUT_SAME if margins else _AUTO_PADS)
    attrs: Attrs = {"auto_pad": auto_pad} if auto_pad else {}
    if has_attribute(op, "ceil_mode", request.opset):
        attrs |= draw_flag(choices, "ceil_mode")
    can_pad = auto_pad in (None, "NOTSET")
    can_dilate = has_attribute(op, "dilations", request.opset)
    # Only with strides can folding a Pad change which window is the last.
    strided = choices.chance(85 if margins else 65)
    dilated = can_dilate and choices.chance(20 if is_same(attrs) or margins else 40)
    padded = can_pad and choices.chance(50 if margins else 70)
    even_pads = padded and choices.chance(25)
    axes_alike = choices.chance(20)
    written_defaults = choices.pick(_WRITTEN_DEFAULTS)
    if strided or "strides" in written_defaults:
        attrs["strides"] = ()
    if dilated or (can_dilate and "dilations" in written_defaults):
        attrs["dilations"] = ()
    if padded or (can_pad and "pads" in written_defaults):
        attrs["pads"] = ()

    settings = []
    for axis in range(len(request.x.shape) - 2):
        if axis == 0 or not axes_alike:
            kernel = choices.pick(_KERNELS)
            begin = choices.pick(_PADS) if padded else 0
            stride = choices.pick(_STRIDES) if strided else 1
            dilation = choices.pick(_DILATIONS) if dilated else 1
            end = choices.pick(_PADS) if padded and not even_pads else begin
        least_kernel = 1
        if margins:
            least_kernel += max(margins[axis][0] + begin, margins[axis][1] + end)
        settings.append(AxisSettings(max(kernel, least_kernel), stride, dilation, begin, end))
    return attrs, settings


def fitted(settings: AxisSettings, size: int, *, wide_pads: bool) -> AxisSettings:
    """Lowers the kernel and the dilation until one window fits an axis of this size.

    Unless `wide_pads`, the pads are lowered too, to less than the kernel's size.
    """
    kernel, stride, dilation, begin, end = settings
    while True:
        if not wide_pads:
            begin, end = min(begin, kernel - 1), min(end, kernel - 1)
        if (kernel - 1) * dilation < size + begin + end:
            return AxisSettings(kernel, stride, dilation, begin, end)
        if dilation > kernel:
            dilation -= 1
        else:
            kernel -= 1


def written(attrs: Attrs, settings: list[AxisSettings]) -> tuple[Attrs, Shape]:
    """Fills in the lists among the attributes of `draw_geometry`. Returns those attributes and the kernel."""
    kernel, strides, dilations, begins, ends = zip(*settings, strict=True)
    lists = {"strides": strides, "dilations": dilations, "pads": begins + ends}
    return {name: lists.get(name, value) for name, value in attrs.items()}, kernel


def _wants_a_layer(choices: Choices, request: StepRequest) -> bool:
    if request.keeps_shape or request.sizes is Sizes.WIDE:
        return True
    return request.sizes is Sizes.BLOCK and choices.chance(55)


def draw_layer(choices: Choices, op: str, request: StepRequest) -> tuple[Attrs, Shape] | None:
    """Draws the attributes and the kernel of an ordinary layer, as deployed networks have them.

    Returns None if this step is to get an arbitrary geometry instead.
    """
    if not _wants_a_layer(choices, request):
        return None
    sizes = request.x.shape[2:]
    is_pool = op.endswith("Pool")
    is_wide = request.sizes is Sizes.WIDE
    if is_pool and not request.keeps_shape:
        kernel = choices.pick((3, 3, 2))
    else:
        is_stem = is_wide and request.x.shape[1] <= _MOST_STEM_CHANNELS and not is_pool
        kernel = choices.pick((1, 1, 3, 3, 3, 7 if is_stem else 1))
    stride = 1
    if not request.keeps_shape:
        stride = choices.pick((1, 1, 2) if is_wide else (1, 2))
    begin = end = 0
    if request.keeps_shape or min(sizes) < kernel or choices.chance(75):
        begin = end = (kernel - 1) // 2
    # A runtime's fast path for one kind of layer, such as 1x1, may take its usual pads for granted.
    may_be_odd = not (request.keeps_shape or is_pool or op == "ConvTranspose")
    if may_be_odd and choices.chance(_ODD_PADS_PERCENT[request.sizes]):
        begin, end = choices.pick(((begin + 1, end + 1), (begin + 1, end), (begin, end + 1)))
    attrs: Attrs = {"strides": (stride,) * len(sizes), "pads": (begin,) * len(sizes) + (end,) * len(sizes)}
    return attrs, tuple([min(kernel, size + begin + end) for size in sizes])
