"""The ops that move pixels, computed by PyTorch and torchvision."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional
from torchvision.transforms.v2.functional import center_crop

from against_torch.calls import Inexpressible
from padfuzz.model.plan import Step
from padfuzz.ops.core.features import paired


def _max_unpool(step: Step, opset: int, x: Any, indices: Any, output_shape: Any = None) -> list[Any]:
    """PyTorch's indices restart in each plane, and it has one pad for both ends of an axis."""
    rank = x.ndim - 2
    kernel = step.attrs["kernel_shape"]
    strides = step.attrs.get("strides", (1,) * rank)  # PyTorch's default is the kernel.
    pads = paired(step.attrs.get("pads", (0, 0) * rank))
    if any((begin + end) % 2 for begin, end in pads):
        raise Inexpressible("MaxUnpool whose pads add up to an odd number")
    padding = [(begin + end) // 2 for begin, end in pads]  # The pads only decide the output's size.
    sizes = None if output_shape is None else output_shape.tolist()[2:]
    unpool = getattr(functional, f"max_unpool{rank}d")
    try:
        plane = unpool(x, torch.zeros_like(indices), kernel, strides, padding, sizes)[0, 0].numel()
    except ValueError as error:
        raise Inexpressible("an output_shape that is a stride or more from the default") from error
    starts = torch.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * rank) * plane
    return [unpool(x, indices - starts, kernel, strides, padding, sizes)]


def _depth_to_space(step: Step, opset: int, x: Any) -> list[Any]:
    """pixel_shuffle has the order CRD. For DCR, the channels are first regrouped."""
    block = step.attrs["blocksize"]
    if step.attrs.get("mode") != "CRD":
        x = functional.channel_shuffle(x, block**2)
    return [functional.pixel_shuffle(x, block)]


def _space_to_depth(step: Step, opset: int, x: Any) -> list[Any]:
    """pixel_unshuffle has the order CRD. For DCR, the channels are then regrouped."""
    y = functional.pixel_unshuffle(x, step.attrs["blocksize"])
    if step.attrs.get("mode") != "CRD":
        y = functional.channel_shuffle(y, x.shape[1])
    return [y]


def _upsample(step: Step, opset: int, x: Any) -> list[Any]:
    """The interpreter judges values only in nearest mode at whole scales, and otherwise only the shape."""
    scales = step.attrs["scales"]
    if scales[:2] != (1, 1):
        raise Inexpressible("Upsample of the batch or the channels")
    if step.attrs.get("mode") == "linear":
        mode = ("linear", "bilinear", "trilinear")[x.ndim - 3]
        return [functional.interpolate(x, scale_factor=scales[2:], mode=mode)]
    return [functional.interpolate(x.double(), scale_factor=scales[2:], mode="nearest").to(x.dtype)]


def _col2im(step: Step, opset: int, x: Any) -> list[Any]:
    """fold has one pad for both ends of an axis, so what one end has more is cropped afterwards."""
    attrs = step.attrs
    if len(attrs["image_shape"]) != 2:
        raise Inexpressible("Col2Im of more than 2 spatial axes")
    pads = paired(attrs.get("pads", (0, 0, 0, 0)))
    padding = [min(pair) for pair in pads]
    more = [(begin - both, end - both) for (begin, end), both in zip(pads, padding, strict=True)]
    sizes = [size + sum(pair) for size, pair in zip(attrs["image_shape"], more, strict=True)]
    y = functional.fold(
        x, sizes, attrs["block_shape"], attrs.get("dilations", 1), padding, attrs.get("strides", 1)
    )
    for axis, (size, (begin, _)) in enumerate(zip(attrs["image_shape"], more, strict=True), 2):
        y = y.narrow(axis, begin, size)
    return [y]


def _center_crop_pad(step: Step, opset: int, x: Any) -> list[Any]:
    """center_crop is applied to one axis after another.

    It rounds the start of a crop to the nearest even number, where ONNX rounds down.
    """
    for axis, size in zip(step.attrs.get("axes", range(x.ndim)), step.attrs["shape"], strict=True):
        cropped = x.shape[axis] - size
        if cropped > 0 and cropped % 4 == 3:
            raise Inexpressible("a crop whose start torchvision rounds up")
        moved = x.movedim(axis, -1)
        rows = center_crop(moved.reshape(1, -1, moved.shape[-1]), [math.prod(moved.shape[:-1]), size])
        x = rows.reshape(*moved.shape[:-1], size).movedim(-1, axis)
    return [x]


BY_TORCH = {
    "MaxUnpool": _max_unpool,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "Upsample": _upsample,
    "Col2Im": _col2im,
    "CenterCropPad": _center_crop_pad,
}
