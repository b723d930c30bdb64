"""A cautious optimizer that fuses a convolution with its neighbours. Each of its faults is one lapse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.model.case import Node
from padfuzz.model.decode import decode
from planted.fault import FAULTS, Fault

for _name, _op, _origin, _summary in [
    ("fuse-mul-by-length", "Mul", "onnxslim", "A vector as long as the channels is taken to run along them."),
    ("fuse-add-of-higher-rank", "Add", "", "An Add is fused although its constant has a further axis."),
    ("fuse-mul-forgets-bias", "Mul", "", "A fused Mul scales the weights, and not the bias."),
    ("fuse-sub-either-way", "Sub", "", "A constant less the Conv is fused as the Conv less the constant."),
    (
        "fuse-default-epsilon",
        "BatchNormalization",
        "",
        "BatchNormalization is fused with an epsilon of 1e-5.",
    ),
    ("fuse-despite-graph-output", "Conv", "", "A Conv is changed although its own result is a graph output."),
    ("fuse-in-shared-weights", "Conv", "", "Weights are scaled in place although another node reads them."),
    ("fuse-relu-keeps-min", "Clip", "", "Relu is dropped before a Clip whose min is negative."),
    (
        "fuse-any-bias-scale",
        "QuantizeLinear",
        "onnxruntime",
        "A bias is added to the sums whatever its scale.",
    ),
    ("fuse-first-channel-scale", "QuantizeLinear", "", "QLinearConv gets only the first channel's scale."),
    (
        "fuse-pool-despite-zero-point",
        "QuantizeLinear",
        "",
        "MaxPool loses its Q and DQ if their scales agree.",
    ),
]:
    FAULTS[_name] = Fault(_name, _summary, (_op,), "optimizer", False, _origin)


def without_empty_names(node: Node) -> Node:
    """The node without the empty names after its last operand."""
    inputs = node.inputs
    while inputs and not inputs[-1]:
        inputs = inputs[:-1]
    return node._replace(inputs=inputs)


class Fuser:
    def __init__(self, has: Callable[[str], bool], model: onnx.ModelProto) -> None:
        self.has, self.model, self.case = has, model, decode(model, {})
        self.original_nodes = [without_empty_names(node) for node in self.case.nodes]
        self.nodes = list(self.original_nodes)
        fed = {info.name for info in model.graph.input}
        self.constants = {name: x for name, x in self.case.initializers.items() if name not in fed}
        self.defaults = {name: x for name, x in self.case.initializers.items() if name in fed}

    def result(self) -> onnx.ModelProto:
        rules = (self.into_conv, self.relu_into_clip, self.quantized_conv, self.quantized_pool)
        while any(rule(node) for node in list(self.nodes) for rule in rules if node.inputs):
            pass
        if [node.inputs for node in self.nodes] == [node.inputs for node in self.original_nodes]:
            return self.model
        needed, kept = set(self.case.outputs), list[Node]()
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                kept.insert(0, node)
        result = onnx.ModelProto()
        result.CopyFrom(self.model)
        graph = result.graph
        del graph.node[:], graph.initializer[:], graph.value_info[:]
        for op, inputs, outputs, attrs in kept:
            plain = {
                k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attrs.items()
            }
            graph.node.append(helper.make_node(op, inputs, outputs, **plain))
        graph.initializer.extend(
            numpy_helper.from_array(x, k) for k, x in self.constants.items() if k in needed
        )
        graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in self.defaults.items())
        return result

    def maker(self, name: str, op: str) -> Node | None:
        return next((node for node in self.nodes if node.op == op and node.outputs == (name,)), None)

    def uses(self, name: str) -> int:
        return sum(node.inputs.count(name) for node in self.nodes)

    def stored(self, array: np.ndarray) -> str:
        self.constants[name := f"fused{len(self.constants)}"] = array
        return name

    def replace(self, old: Node, new: Node) -> bool:
        self.nodes = [new if node is old else node for node in self.nodes]
        return True

    def per_channel(self, node: Node, name: str, weights: np.ndarray) -> np.ndarray | None:
        """A constant's value for each output channel, if it varies along nothing else."""
        x, maps = self.constants.get(name), len(weights)
        if x is None or (
            x.ndim > weights.ndim and not (node.op == "Add" and self.has("fuse-add-of-higher-rank"))
        ):
            return None
        shape = ((1,) * weights.ndim + x.shape)[-weights.ndim :]
        by_length = node.op == "Mul" and x.size == maps and self.has("fuse-mul-by-length")
        fits = x.size == 1 or x.size == shape[1] == maps or by_length
        return np.resize(x, maps).astype(np.float64) if fits else None

    def affine(self, node: Node, slot: int, weights: np.ndarray) -> tuple[Any, Any] | None:
        """What a node multiplies the Conv's channels by, and then adds."""
        is_inference = node.op == "BatchNormalization" and not node.attrs.get("training_mode")
        if is_inference and all(name in self.constants for name in node.inputs[1:]):
            gamma, beta, mean, variance = (
                self.constants[name].astype(np.float64) for name in node.inputs[1:]
            )
            epsilon = 1e-5 if self.has("fuse-default-epsilon") else node.attrs.get("epsilon", 1e-5)
            factor = gamma / np.sqrt(variance + epsilon)
            return factor, beta - mean * factor
        if (
            node.op not in ("Add", "Sub", "Mul")
            or (x := self.per_channel(node, node.inputs[1 - slot], weights)) is None
        ):
            return None
        if node.op == "Sub":
            return (-1, x) if slot and not self.has("fuse-sub-either-way") else (1, -x)
        return (x, 0) if node.op == "Mul" else (1, x)

    def into_conv(self, node: Node) -> bool:
        for slot, name in enumerate(node.inputs[:2]):
            conv = self.maker(name, "Conv")
            if not conv or self.uses(name) > 1 or not all(x in self.constants for x in conv.inputs[1:]):
                continue
            weights, exposed = self.constants[conv.inputs[1]], name in self.case.outputs
            if (exposed and not self.has("fuse-despite-graph-output")) or not (
                line := self.affine(node, slot, weights)
            ):
                continue
            factor, shift = (np.broadcast_to(part, len(weights)) for part in line)
            bias = self.constants[conv.inputs[2]] if conv.inputs[2:] else 0
            bias = bias * (1 if node.op == "Mul" and self.has("fuse-mul-forgets-bias") else factor) + shift
            scaled = (weights * factor.reshape(-1, *[1] * (weights.ndim - 1))).astype(weights.dtype)
            if self.has("fuse-in-shared-weights"):
                self.constants[conv.inputs[1]] = scaled
            fused = conv._replace(
                inputs=(conv.inputs[0], self.stored(scaled), self.stored(bias.astype(weights.dtype)))
            )
            self.replace(node, fused._replace(outputs=node.outputs))
            if exposed:
                self.replace(conv, fused)
            else:
                self.nodes = [other for other in self.nodes if other is not conv]
            return True
        return False

    def relu_into_clip(self, node: Node) -> bool:
        relu = self.maker(node.inputs[0], "Relu")
        if (
            node.op != "Clip"
            or not relu
            or len(node.inputs) < 3
            or not self.constants.keys() >= set(node.inputs[1:])
        ):
            return False
        low, high = (self.constants[name] for name in node.inputs[1:])
        if high < 0:
            return False
        low = low if self.has("fuse-relu-keeps-min") else np.asarray(np.maximum(low, 0), low.dtype)
        return self.replace(node, node._replace(inputs=(relu.inputs[0], self.stored(low), node.inputs[2])))

    def dequantized(self, name: str) -> tuple[str, ...] | None:
        """The integers behind a value, with their constant scale and zero point."""
        node = self.maker(name, "DequantizeLinear")
        return (
            node.inputs
            if node and len(node.inputs) == 3 and self.constants.keys() >= set(node.inputs[1:])
            else None
        )

    def quantized_conv(self, node: Node) -> bool:
        conv = self.maker(node.inputs[0], "Conv")
        if (
            node.op != "QuantizeLinear"
            or len(node.inputs) < 3
            or not conv
            or not all(parts := list(map(self.dequantized, conv.inputs)))
        ):
            return False
        x, w, *bias = (part for part in parts if part)
        x_scale, w_scale, w_zero = (self.constants[name] for name in (x[1], w[1], w[2]))
        if x_scale.dtype != np.float32:
            return False  # QLinearConv takes no other scales.
        output_zero = self.constants.get(node.inputs[2])
        if (
            output_zero is None
            or output_zero.dtype != self.constants[x[2]].dtype
            or len(set(w_zero.flat)) > 1
        ):
            return False  # onnxruntime has no kernel for these.
        if output_zero.dtype == np.int8 and w_zero.dtype == np.uint8:
            return False
        if (
            bias
            and (self.constants[bias[0][1]] != x_scale * w_scale).any()
            and not self.has("fuse-any-bias-scale")
        ):
            return False
        if self.has("fuse-first-channel-scale"):
            w = (w[0], self.stored(np.full_like(w_scale, w_scale.flat[0])), w[2])
        inputs = (*x, *w, *node.inputs[1:], *(part[0] for part in bias))
        return self.replace(node, Node("QLinearConv", inputs, node.outputs, conv.attrs))

    def quantized_pool(self, node: Node) -> bool:
        pool = self.maker(node.inputs[0], "MaxPool")
        if (
            node.op != "QuantizeLinear"
            or len(node.inputs) < 3
            or not pool
            or self.case.opset < 12
            or not (x := self.dequantized(pool.inputs[0]))
        ):
            return False
        scale, zero, new_scale, new_zero = (self.constants.get(name) for name in (*x[1:], *node.inputs[1:]))
        same_zero = zero == new_zero or self.has("fuse-pool-despite-zero-point")
        if scale != new_scale or not same_zero or getattr(zero, "dtype", 0) != getattr(new_zero, "dtype", 1):
            return False
        return self.replace(node, pool._replace(inputs=x[:1], outputs=node.outputs))
