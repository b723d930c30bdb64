"""A cautious optimizer that folds Pads and merges Reshapes. Each of its faults is one lapse of caution."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from padfuzz.model.case import Node
from padfuzz.model.decode import decode
from padfuzz.ops.core.semantics import POOLS
from planted.fault import FAULTS, Fault
from planted.fusions import Fuser

for _name, _op, _origin, _summary in [
    ("fold-zero-into-maxpool", "Pad", "onnxoptimizer", "A Pad of 0 folds into MaxPool."),
    ("fold-needs-pads-input", "Pad", "onnxscript", "The Conv rule raises on a Pad from before opset 11."),
    ("fold-into-auto-pad", "Pad", "onnxoptimizer", "A Pad folds into a pool whose SAME then overrides it."),
    ("fold-misses-value-attribute", "Pad", "onnxoptimizer", "Before opset 11, every Pad counts as one of 0."),
    ("fold-pads-reach-kernel", "Pad", "onnxoptimizer, onnxsim", "A pool gets pads that onnxruntime refuses."),
    ("fold-keeps-divisor", "Pad", "", "AveragePool is not switched to count_include_pad."),
    ("fold-counts-old-pads", "Pad", "", "AveragePool is switched to count_include_pad despite its own pads."),
    ("fold-under-ceil", "Pad", "", "A Pad folds into a pool with ceil_mode, which may drop a window."),
    ("fold-any-mode", "Pad", "", "A Pad folds into Conv whatever its mode."),
    ("fold-replaces-pads", "Pad", "", "A folded Pad replaces Conv's own pads."),
    ("fold-ignores-axes-order", "Pad", "", "Pad's axes are taken to be in rising order."),
    ("fold-drops-shared-pad", "Pad", "", "A folded Pad is removed although something else uses it."),
    ("fold-ignores-zero-point", "ConvInteger", "", "A Pad of 0 folds into ConvInteger at any zero point."),
    (
        "fold-drops-channel-pad",
        "Pad",
        "",
        "A Pad of the batch or the channels is folded into Conv, and lost.",
    ),
    ("merge-copies-wrong-axis", "Reshape", "", "Two Reshapes merge although the second copies a dimension."),
]:
    FAULTS[_name] = Fault(_name, _summary, (_op,), "optimizer", False, _origin)


class _Padding(NamedTuple):
    pads: np.ndarray
    """The spatial begins, then the spatial ends."""
    value: float


class Optimizer:
    def __init__(self, faults: Iterable[str], *, fuses: bool = True) -> None:
        self.fuses = fuses
        self.has = frozenset(faults).__contains__

    def __call__(self, model: onnx.ModelProto) -> onnx.ModelProto:
        case, graph, result = decode(model, {}), model.graph, onnx.ModelProto()
        result.CopyFrom(model)
        fed = {info.name for info in graph.input}
        self.constants: dict[str, Any] = {name: x for name, x in case.initializers.items() if name not in fed}
        self.constants |= {n.outputs[0]: n.attrs.get("value") for n in case.nodes if n.op == "Constant"}
        self.opset, makers, bypassed = case.opset, {n.outputs[0]: n for n in case.nodes}, set()
        for node, proto in zip(case.nodes, result.graph.node, strict=True):
            before = makers.get(node.inputs[0]) if node.inputs else None
            if before is None or (attrs := self.absorb(before, node)) is None:
                continue
            bypassed.add(proto.input[0])
            proto.input[0] = before.inputs[0]
            del proto.attribute[:]
            proto.attribute.extend(helper.make_attribute(*item) for item in attrs.items())
        used = {name for node in result.graph.node for name in node.input} | set(case.outputs)
        if self.has("fold-drops-shared-pad"):
            used -= {name for name in bypassed if makers[name].op == "Pad"}
        for i in reversed(range(len(case.nodes))):
            if case.nodes[i].outputs[0] in bypassed - used:
                del result.graph.node[i]
        return Fuser(self.has, result).result() if self.fuses else result

    def absorb(self, before: Node, node: Node) -> dict[str, Any] | None:
        """The attributes with which `node` can do the work of `before` too, if it can."""
        if before.op == node.op == "Reshape" and self.opset >= 5:
            shape = self.constants.get(node.inputs[1])
            merges = shape is not None and (
                shape.all() or node.attrs.get("allowzero") or self.has("merge-copies-wrong-axis")
            )
            return node.attrs if merges else None
        if before.op != "Pad" or node.op not in (*POOLS, "Conv", "ConvInteger"):
            return None
        if node.op == "Conv" and self.opset < 11 and self.has("fold-needs-pads-input"):
            raise IndexError("Pad has no input 1")
        padding = self.padding(before, node)
        if padding is None:
            return None
        auto = node.attrs.get("auto_pad", "NOTSET")
        if auto != "NOTSET":
            overridden = auto != "VALID" and node.op in POOLS and self.has("fold-into-auto-pad")
            return node.attrs if overridden and padding.value == self.neutral(node) else None
        old = np.array(node.attrs.get("pads", 0))
        pads = padding.pads + (0 if node.op == "Conv" and self.has("fold-replaces-pads") else old)
        attrs = node.attrs | {"pads": pads.tolist()}
        zero_into_max = node.op == "MaxPool" and padding.value == 0 and self.has("fold-zero-into-maxpool")
        if padding.value != self.neutral(node) and not zero_into_max:
            return None
        return self.pool(node, attrs, bool(old.any())) if node.op in POOLS else attrs

    def neutral(self, node: Node) -> float | None:
        """The value that the node's own padding stands for."""
        if node.op == "ConvInteger" and any(node.inputs[2:3]) and not self.has("fold-ignores-zero-point"):
            zero = self.constants.get(node.inputs[2])
            return None if zero is None else zero.item()
        return -np.inf if node.op == "MaxPool" else 0

    def padding(self, pad: Node, node: Node) -> _Padding | None:
        """What a Pad adds, if that is a known constant around the spatial axes."""
        if pad.attrs.get("mode", "constant") != "constant" and not (
            node.op == "Conv" and self.has("fold-any-mode")
        ):
            return None
        if any(name and self.constants.get(name) is None for name in pad.inputs[1:]):
            return None
        listed, value, axes = (self.constants.get(name) for name in (*pad.inputs[1:], "", "", "")[:3])
        if listed is None:
            listed = np.array(pad.attrs["pads"])
            value = np.array(0 if self.has("fold-misses-value-attribute") else pad.attrs.get("value", 0))
        sides = listed.reshape(2, -1)
        if axes is not None:
            weights = self.constants.get(node.inputs[-1] if node.op in POOLS else node.inputs[1])
            kernel = node.attrs.get("kernel_shape", () if weights is None else weights.shape[2:])
            if not kernel:
                return None
            sides, axes = np.zeros((2, len(kernel) + 2), int), axes % (len(kernel) + 2)
            sides[:, np.sort(axes) if self.has("fold-ignores-axes-order") else axes] = listed.reshape(2, -1)
        lost = node.op == "Conv" and self.has("fold-drops-channel-pad")
        if (sides[:, :2].any() and not lost) or sides.min() < 0:
            return None
        return _Padding(sides[:, 2:].ravel(), 0 if value is None else value.item())

    def pool(self, node: Node, attrs: dict[str, Any], was_padded: bool) -> dict[str, Any] | None:
        if attrs.get("ceil_mode") and not self.has("fold-under-ceil"):
            return None
        wide = any(pad >= k for pad, k in zip(attrs["pads"], attrs["kernel_shape"] * 2, strict=True))
        if wide and not self.has("fold-pads-reach-kernel"):
            return None
        if node.op == "MaxPool":
            # Indices would shift, and a dilated window could lose its last real tap.
            return None if any(node.outputs[1:]) or max(attrs.get("dilations", (1,))) > 1 else attrs
        if node.op == "LpPool" or attrs.get("count_include_pad"):
            return attrs
        if self.opset < 7 or (was_padded and not self.has("fold-counts-old-pads")):
            return None
        return attrs if self.has("fold-keeps-divisor") else attrs | {"count_include_pad": 1}
