"""Merges a 1x1 Conv into the Conv that follows it.

The mistake is that the second one's padding is ignored. It pads with zeros, where the merged Conv acts as if
it padded with the first one's bias.
"""

from __future__ import annotations

import numpy as np
import onnx

from own_rewrites import graphs


def _weights_and_bias(graph: onnx.GraphProto, conv: onnx.NodeProto) -> tuple[np.ndarray, np.ndarray] | None:
    """A dense Conv's float32 constants. In float16, merged weights would round otherwise than the two did."""
    weights = graphs.constant(graph, conv.input[1])
    if weights is None or weights.dtype != np.float32 or graphs.attributes(conv).get("group", 1) != 1:
        return None
    bias_name = graphs.operand(conv, 2)
    bias = graphs.constant(graph, bias_name) if bias_name else np.zeros(len(weights), weights.dtype)
    if bias is None or not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        return None
    return weights.astype(np.float64), bias.astype(np.float64)


def optimize(model: onnx.ModelProto, *, corrected: bool) -> onnx.ModelProto:
    """Merges the first pair of Convs that can be merged."""
    for first, second in graphs.pairs(model.graph, "Conv"):
        inner, outer = _weights_and_bias(model.graph, first), _weights_and_bias(model.graph, second)
        if inner is None or outer is None:
            continue
        (mixing, inner_bias), (weights, outer_bias) = inner, outer
        attrs = graphs.attributes(first)
        if (
            set(mixing.shape[2:]) != {1}
            or set(attrs.get("strides", [1])) != {1}
            or any(attrs.get("pads", ()))
        ):
            continue
        if corrected and inner_bias.any() and not graphs.is_unpadded(graphs.attributes(second)):
            continue
        channels_last = np.moveaxis(weights, 1, -1)
        merged = np.moveaxis(channels_last @ mixing.reshape(mixing.shape[:2]), -1, 1)
        bias = outer_bias + (channels_last @ inner_bias).sum(axis=tuple(range(1, weights.ndim - 1)))
        second.input[:] = [
            first.input[0],
            graphs.add_initializer(model, "merged_weights", merged.astype(np.float32)),
            graphs.add_initializer(model, "merged_bias", bias.astype(np.float32)),
        ]
        graphs.remove(model.graph, first)
        break
    return model
