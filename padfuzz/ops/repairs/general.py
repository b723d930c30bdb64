"""Other ways to write a node's operands, and the ops around a window."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto, helper

from padfuzz.ops import CONSTANT
from padfuzz.ops.repairs.site import BROADCASTS_SINCE, Site, need

_BROADCASTING = ("Add", "Sub", "Mul", "Div", "PRelu")
_NAMED_TYPES_UNTIL = 5
_TYPED_BY_OPERANDS = ("QuantizeLinear", "DequantizeLinear", "QLinearConv", "ConvInteger", "Cast", "CastLike")


def _is_constant(site: Site, name: str) -> bool:
    return bool(name) and site.graph.is_constant(name)


def constants_copied(site: Site) -> None:
    """its constants as plain initializers of its own"""
    need(site.op != CONSTANT and any(_is_constant(site, name) for name in site.node.inputs))
    values = site.graph.values
    site.again(
        *(site.constant(values[x], values[x].dtype) if _is_constant(site, x) else x for x in site.node.inputs)
    )


def constant_at_full_rank(site: Site) -> None:
    """its constant at the rank of its result"""
    values, rank = site.graph.values, site.y.ndim
    short = [x for x in site.node.inputs if _is_constant(site, x) and values[x].ndim < rank]
    need(site.op in _BROADCASTING and site.opset >= BROADCASTS_SINCE and short)
    site.again(
        *(
            site.constant(np.array(values[x], ndmin=rank), values[x].dtype) if x in short else x
            for x in site.node.inputs
        )
    )


def shape_written_out(site: Site) -> None:
    """its shape written out"""
    need(site.op == "Reshape" and 0 not in site.y.shape)
    shape = site.known(site.operand(1)).tolist()
    copied = [site.size(axis) if size == 0 else size for axis, size in enumerate(shape)]
    need(copied != shape)
    site.again(site.data, site.constant(copied))


def computed_in_float(site: Site) -> None:
    """computed in float32, which holds each value of its type"""
    dtype, values = site.x.dtype, site.graph.values
    need(dtype.itemsize < 4 and site.op not in _TYPED_BY_OPERANDS and site.opset > _NAMED_TYPES_UNTIL)
    wide = [
        site.add("Cast", x, to=TensorProto.FLOAT) if x and values[x].dtype == dtype else x
        for x in site.node.inputs
    ]
    site.add("Cast", site.again(*wide), to=helper.np_dtype_to_tensor_dtype(dtype))


def kept_apart(site: Site) -> None:
    """a Sum of one operand before it, which keeps it from being fused"""
    inner = [x for x in site.node.inputs if x and site.graph.maker(x) and not _is_constant(site, x)]
    need(inner and all(site.graph.values[x].dtype.kind == "f" for x in inner))
    site.again(*(site.add("Sum", x) if x in inner else x for x in site.node.inputs))


def kept_apart_by_gather(site: Site) -> None:
    """a Gather of all cells before it, which keeps it from being fused"""
    fixed = [axis for axis in range(site.x.ndim) if site.graph.is_fixed(site.data, axis)]
    need(site.graph.maker(site.data) and not _is_constant(site, site.data) and fixed)
    axis = max(fixed, key=lambda axis: site.x.shape[axis] > 1)
    site.again(site.add("Gather", site.data, site.constant(np.arange(site.x.shape[axis])), axis=axis))
