"""Merges two AveragePools whose first has windows that lie side by side.

The mistake is that the merged pool takes the second one's stride, and not the product of both strides. It
does not show where the first pool has a stride of 1, or the result has one window.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper

from own_rewrites import graphs


def _is_plain(attrs: dict) -> bool:
    """Whether all of a pool's windows are whole, and lie inside its input."""
    return (
        graphs.is_unpadded(attrs) and not attrs.get("ceil_mode") and set(attrs.get("dilations", [1])) == {1}
    )


def optimize(model: onnx.ModelProto, *, corrected: bool) -> onnx.ModelProto:
    """Merges the first pair of pools that can be merged."""
    for first, second in graphs.pairs(model.graph, "AveragePool"):
        inner, outer = graphs.attributes(first), graphs.attributes(second)
        ones = [1] * len(inner["kernel_shape"])
        if not (_is_plain(inner) and _is_plain(outer)) or inner.get("strides", ones) != inner["kernel_shape"]:
            continue
        kernel = np.multiply(inner["kernel_shape"], outer["kernel_shape"]).tolist()
        strides = outer.get("strides", ones)
        if corrected:
            strides = np.multiply(inner["kernel_shape"], strides).tolist()
        merged = helper.make_node(
            "AveragePool", first.input, second.output, kernel_shape=kernel, strides=strides
        )
        second.CopyFrom(merged)
        graphs.remove(model.graph, first)
        break
    return model
