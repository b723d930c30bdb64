"""Rules of the spec that onnx's checker does not enforce, for telling whether a user's model is valid."""

from __future__ import annotations

from collections.abc import Sequence

from padfuzz.model.case import Node
from padfuzz.ops import OPS

BRANCHING = "If"
"""The one op with subgraphs that a trace of shapes follows."""
LOOKUP = "Gather"
"""The op whose indices are valid up to the length of its first input, as token ids are in an embedding."""

# "" is not in the spec, but some exporters write it and runtimes read it as NOTSET.
_AUTO_PAD = ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "")
_WORDS = {
    ("BitShift", "direction"): ("LEFT", "RIGHT"),
    ("DepthToSpace", "mode"): ("DCR", "CRD"),
    ("Gelu", "approximate"): ("none", "tanh"),
    ("GridSample", "mode"): ("linear", "nearest", "cubic"),
    ("GridSample", "padding_mode"): ("zeros", "border", "reflection"),
    ("Pad", "mode"): ("constant", "reflect", "edge", "wrap"),
    ("Resize", "coordinate_transformation_mode"): (
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
        *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
    ),
    ("Resize", "keep_aspect_ratio_policy"): ("stretch", "not_larger", "not_smaller"),
    ("Resize", "mode"): ("nearest", "linear", "cubic"),
    ("Resize", "nearest_mode"): ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    ("RoiAlign", "coordinate_transformation_mode"): ("half_pixel", "output_half_pixel"),
    ("RoiAlign", "mode"): ("avg", "max"),
    ("SpaceToDepth", "mode"): ("DCR", "CRD"),
    ("Upsample", "mode"): ("nearest", "linear", "bilinear"),
    **{(op, "direction"): ("forward", "reverse", "bidirectional") for op in ("GRU", "LSTM", "RNN")},
}
"""The values that each string attribute may have, from https://onnx.ai/onnx/operators/.

Those of every opset are listed together, because runtimes take a value before its opset: PyTorch's circular
padding is exported as `wrap` at opset 18.
"""
_GRID_SAMPLE_RENAMED = 20
"""The opset that renamed GridSample's modes. Runtimes take only the names of the model's own opset."""


def permitted_words(op: str, attribute: str, opset: int) -> Sequence[str] | None:
    """The values of a string attribute of one of ONNX's own ops, if they are a known list."""
    if attribute == "auto_pad":
        return _AUTO_PAD
    if (op, attribute) == ("GridSample", "mode") and opset < _GRID_SAMPLE_RENAMED:
        return ("bilinear", "nearest", "bicubic")
    return _WORDS.get((op, attribute))


def size_misfit(node: Node, shapes: Sequence[Sequence[int | None] | None]) -> str:
    """A rule about sizes that the node breaks, if any. `shapes` are those of its operands."""
    # Gemm takes stacks of matrices in the newest opsets, and the rule is about the matrices.
    matrices = [shape[-2:] if shape and len(shape) > 1 else None for shape in shapes]
    if node.op in OPS and (broken := OPS[node.op].broken_size_rule(node, shapes[0] or ())):
        return broken
    return _inner_misfit(node, matrices)


def _inner_misfit(node: Node, shapes: Sequence[Sequence[int | None] | None]) -> str:
    """Why a Gemm cannot multiply matrices of these shapes, if it cannot."""
    if node.op != "Gemm":
        return ""
    a, b = (shape or (None, None) for shape in shapes[:2])
    inner = {a[0 if node.attrs.get("transA") else 1], b[1 if node.attrs.get("transB") else 0]}
    return "the inner sizes differ" if len(inner - {None}) > 1 else ""
