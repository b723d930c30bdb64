"""Rewrites of a pool or a convolution. Each one's docstring is shown to users: see `__init__.py`."""

from __future__ import annotations

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Shape
from padfuzz.ops import OPS
from padfuzz.ops.core.semantics import POOLS, Axis, Semantics, is_same
from padfuzz.ops.repairs.pads import pad_of
from padfuzz.ops.repairs.site import BROADCASTS_SINCE, END, Site, need
from padfuzz.ops.window.family import Window, weight_slot
from padfuzz.ops.window.taps import tap_offsets

_PADS_ITS_INPUT = (*POOLS, "Conv", "ConvInteger", "QLinearConv")
"""Every op with a kernel but ConvTranspose, whose pads crop its output."""
_ZERO_POINT_SLOTS = {"ConvInteger": 2, "QLinearConv": 2}
_MOST_GROUPS = 8  # A depthwise layer would become hundreds of nodes.


def _kernel(site: Site) -> Shape:
    return site.attrs.get("kernel_shape") or site.graph.values[site.operand(weight_slot(site.node))].shape[2:]


def _axes(site: Site) -> list[Axis]:
    op = OPS[site.op]
    assert isinstance(op, Window)
    return op.place_windows(Semantics(site.opset, {}), site.attrs, site.x.shape[2:], _kernel(site))


def _is_explicit(site: Site) -> bool:
    """Whether the node's windows follow from its pads alone, without auto_pad, ceil_mode or output_shape."""
    attrs = site.attrs
    return (
        attrs.get("auto_pad", "NOTSET") == "NOTSET"
        and not attrs.get("ceil_mode")
        and "output_shape" not in attrs
    )


def _own_pads(site: Site) -> tuple[list[int], list[int]]:
    """The begins and ends that give the same windows without auto_pad, ceil_mode or output_shape."""
    rounds = site.op in _PADS_ITS_INPUT and (is_same(site.attrs) or site.attrs.get("ceil_mode"))
    begins, ends = [], []
    for i, axis in enumerate(_axes(site)):
        if "output_shape" in site.attrs or (rounds and axis.stride > 1):
            site.need_fixed(2 + i)  # The pads then depend on the input's size.
        begins.append(axis.begin)
        if rounds:
            ends.append(max(axis.last_start + axis.extent - axis.size, 0))
        else:
            ends.append(axis.end)
    need(min(begins + ends) >= 0)
    return begins, ends


def _fill(site: Site) -> object:
    """The value that the op's own padding stands for."""
    if site.op == "MaxPool":
        return Semantics(site.opset, {}).max_padding(site.x.dtype)
    if site.op not in _ZERO_POINT_SLOTS:
        return 0
    zero = site.operand(_ZERO_POINT_SLOTS[site.op])
    if not zero:
        return 0
    need(site.known(zero).size == 1)
    return site.known(zero).item()


def explicit_pads(site: Site) -> None:
    """explicit pads in place of auto_pad, ceil_mode or output_shape"""
    need(isinstance(OPS[site.op], Window) and not _is_explicit(site))
    begins, ends = _own_pads(site)
    site.again(pads=(*begins, *ends), auto_pad=None, ceil_mode=None, output_shape=None)


def padding_moved_out(site: Site) -> None:
    """its padding moved out into a Pad"""
    need(site.op in _PADS_ITS_INPUT and not any(site.node.outputs[1:]))
    begins, ends = _own_pads(site)
    need(any(begins + ends))
    padded = site.add_pad(site.data, [0, 0, *begins, 0, 0, *ends], _fill(site))
    y = site.again(padded, pads=None, auto_pad=None, ceil_mode=None)
    if site.op == "AveragePool" and not site.attrs.get("count_include_pad"):
        # The Pad's zeros are now counted, so each mean is scaled to the number of input elements in its
        # window.
        axes = _axes(site)
        plane = np.prod([site.size(2 + i) for i in range(len(axes))])
        offsets = tap_offsets(axes)
        real = (offsets < plane).sum(0).reshape(site.y.shape[2:])
        need(real.all())
        lead = (1, 1) if site.opset >= BROADCASTS_SINCE else (site.size(0), site.size(1))
        site.add(
            "Mul", y, site.constant(np.broadcast_to(len(offsets) / real, lead + real.shape), site.x.dtype)
        )


def pad_moved_in(site: Site) -> None:
    """the Pad before it moved into its own pads"""
    before = site.graph.maker(site.data)
    need(site.op in _PADS_ITS_INPUT and _is_explicit(site) and not any(site.node.outputs[1:]))
    need(before and before.op == "Pad")
    assert before
    begins, ends, fill, mode = pad_of(Site(site.graph, before))
    own = site.attrs.get("pads", (0, 0) * (site.x.ndim - 2))
    need(
        mode == "constant"
        and fill == _fill(site)
        and min(begins + ends) >= 0
        and not any(begins[:2] + ends[:2])
    )
    counted = {}
    if site.op == "AveragePool":
        need(has_attribute(site.op, "count_include_pad", site.opset))
        need(site.attrs.get("count_include_pad") or not any(own))
        counted = {"count_include_pad": 1}
    pads = tuple(a + b for a, b in zip(own, begins[2:] + ends[2:], strict=True))
    site.again(before.inputs[0], pads=pads, auto_pad=None, **counted)


def cropped_afterwards(site: Site) -> None:
    """its pads taken off by a Slice after it"""
    need(site.op == "ConvTranspose")
    begins, ends = _own_pads(site)
    need(any(begins + ends))
    whole = site.again(pads=None, auto_pad=None, output_shape=None)
    site.add_slice(whole, begins, [-end if end > 0 else END for end in ends], list(range(2, site.x.ndim)))


def defaults_written_out(site: Site) -> None:
    """its defaults written out"""
    need(isinstance(OPS[site.op], Window))
    ones = (1,) * (site.x.ndim - 2)
    defaults = {"strides": ones, "dilations": ones, "kernel_shape": _kernel(site), "group": 1}
    if _is_explicit(site):
        defaults["pads"] = (0, 0) * len(ones)
    missing = {
        k: v for k, v in defaults.items() if k not in site.attrs and has_attribute(site.op, k, site.opset)
    }
    need(missing)
    site.again(**missing)


def idle_dilation(site: Site) -> None:
    """a dilation along an axis where the kernel is one element wide, which selects another kernel"""
    need(site.op in POOLS and has_attribute(site.op, "dilations", site.opset) and _is_explicit(site))
    kernel = _kernel(site)
    need(1 in kernel and max(site.attrs.get("dilations", (1,))) == 1)
    site.again(dilations=tuple(2 if k == 1 else 1 for k in kernel))


def idle_storage_order(site: Site) -> None:
    """a storage_order for indices that it does not give, which selects another kernel"""
    need(site.op == "MaxPool" and has_attribute(site.op, "storage_order", site.opset))
    need(not any(site.node.outputs[1:]) and not site.attrs.get("storage_order"))
    site.again(storage_order=1)


def indices_looked_up(site: Site) -> None:
    """its indices in row order, and a Gather that gives their column order"""
    need(site.op == "MaxPool" and any(site.node.outputs[1:]) and site.attrs.get("storage_order"))
    batch, channels, *plane = map(site.size, range(site.x.ndim))
    table = (
        np.arange(site.x.size).reshape(batch * channels, *plane[::-1]).transpose(0, *range(len(plane), 0, -1))
    )
    (y, indices) = site.node.outputs
    by_row = site.again(storage_order=None)
    site.nodes[-1] = site.nodes[-1]._replace(outputs=(y, by_row))
    site.nodes.append(Node("Gather", (site.constant(table.ravel()), by_row), (indices,), {}))


def bias_added_afterwards(site: Site) -> None:
    """its bias as an Add after it"""
    need(site.op in ("Conv", "ConvTranspose") and site.opset >= BROADCASTS_SINCE)
    bias = site.known(site.operand(2)).reshape(1, -1, *[1] * (site.x.ndim - 2))
    y = site.add(site.op, *site.node.inputs[:2], **site.attrs)
    site.add("Add", y, site.constant(bias, bias.dtype))


def one_node_per_group(site: Site) -> None:
    """one node for each of its groups"""
    groups = site.attrs.get("group", 1)
    need(1 < groups <= _MOST_GROUPS)
    transposed = site.op == "ConvTranspose"
    width = site.x.shape[1] // groups
    maps = site.y.shape[1]
    parts = []
    for group in range(groups):
        operands = [site.add_slice(site.data, [group * width], [(group + 1) * width], [1])]
        for slot, name in enumerate(site.node.inputs[1:], 1):
            x = site.graph.values[name] if name else np.empty(())
            # The weights, and each operand with a value per output channel, are split between the groups.
            if x.ndim > 0 and (len(x) == maps or (transposed and slot == 1)):
                name = site.constant(np.split(site.known(name), groups)[group], x.dtype)
            operands.append(name)
        parts.append(site.again(*operands, group=None))
    site.add("Concat", *parts, axis=1)
