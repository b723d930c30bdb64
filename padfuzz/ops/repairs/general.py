"""Rewrites that suit many ops: other ways to write a node's operands, or to keep it from being fused.

Each docstring is shown to users: see `__init__.py`.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto, helper

from padfuzz.model.case import Node
from padfuzz.ops import CONSTANT
from padfuzz.ops.repairs.site import BROADCASTS_SINCE, Site, need

_BROADCASTING = ("Add", "Sub", "Mul", "Div", "PRelu")
_NAMED_TYPES_UNTIL = 5
"""Up to this opset, Cast's `to` is a string."""
_TYPED_BY_OPERANDS = ("QuantizeLinear", "DequantizeLinear", "QLinearConv", "ConvInteger", "Cast", "CastLike")
"""The ops whose meaning depends on their operands' types, which therefore cannot be widened."""


def _is_constant(site: Site, name: str) -> bool:
    return bool(name) and site.graph.is_constant(name)


def constants_copied(site: Site) -> None:
    """its constants as plain initializers of its own"""
    need(site.op != CONSTANT and any(_is_constant(site, name) for name in site.node.inputs))
    values = site.graph.values
    inputs = []
    for name in site.node.inputs:
        if _is_constant(site, name):
            name = site.constant(values[name], values[name].dtype)
        inputs.append(name)
    site.again(*inputs)


def constant_at_full_rank(site: Site) -> None:
    """its constant at the rank of its result"""
    values = site.graph.values
    rank = site.y.ndim
    short = [x for x in site.node.inputs if _is_constant(site, x) and values[x].ndim < rank]
    need(site.op in _BROADCASTING and site.opset >= BROADCASTS_SINCE and short)
    inputs = []
    for name in site.node.inputs:
        if name in short:
            name = site.constant(np.array(values[name], ndmin=rank), values[name].dtype)
        inputs.append(name)
    site.again(*inputs)


def shape_written_out(site: Site) -> None:
    """its shape written out"""
    need(site.op == "Reshape" and 0 not in site.y.shape)
    shape = site.known(site.operand(1)).tolist()
    copied = [site.size(axis) if size == 0 else size for axis, size in enumerate(shape)]
    need(copied != shape)
    site.again(site.data, site.constant(copied))


def computed_in_float(site: Site) -> None:
    """computed in float32, which holds each value of its type"""
    dtype = site.x.dtype
    values = site.graph.values
    need(dtype.itemsize < 4 and site.op not in _TYPED_BY_OPERANDS and site.opset > _NAMED_TYPES_UNTIL)
    wide = [
        site.add("Cast", x, to=TensorProto.FLOAT) if x and values[x].dtype == dtype else x
        for x in site.node.inputs
    ]
    site.again(*wide)
    wide_outputs = [site.graph.fresh(y) if y and values[y].dtype == dtype else y for y in site.node.outputs]
    site.nodes[-1] = site.nodes[-1]._replace(outputs=tuple(wide_outputs))
    for wide_output, output in zip(wide_outputs, site.node.outputs, strict=True):
        if wide_output != output:
            to = helper.np_dtype_to_tensor_dtype(dtype)
            site.nodes.append(Node("Cast", (wide_output,), (output,), {"to": to}))


def kept_apart(site: Site) -> None:
    """a Sum of one operand before it, which keeps it from being fused"""
    inner = [x for x in site.node.inputs if x and site.graph.maker(x) and not _is_constant(site, x)]
    need(inner and all(site.graph.values[x].dtype.kind == "f" for x in inner))
    site.again(*(site.add("Sum", x) if x in inner else x for x in site.node.inputs))


def kept_apart_by_gather(site: Site) -> None:
    """a Gather of all elements before it, which keeps it from being fused"""
    fixed = [axis for axis in range(site.x.ndim) if site.graph.is_fixed(site.data, axis)]
    need(site.graph.maker(site.data) and not _is_constant(site, site.data) and fixed)
    # A Gather along an axis of one element is easily optimized away, so a longer axis is better.
    longer = [axis for axis in fixed if site.x.shape[axis] > 1]
    axis = longer[0] if longer else fixed[0]
    site.again(site.add("Gather", site.data, site.constant(np.arange(site.x.shape[axis])), axis=axis))
