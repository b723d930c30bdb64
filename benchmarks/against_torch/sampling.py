"""GridSample in PyTorch, and RoiAlign in torchvision."""

from __future__ import annotations

from typing import Any

import torch
import torchvision

from against_torch.calls import Inexpressible, call
from padfuzz.model.plan import Step

_MODES = {"linear": "bilinear", "nearest": "nearest", "cubic": "bicubic"}


def _grid_sample(step: Step, opset: int, x: Any, grid: Any) -> list[Any]:
    mode = _MODES[step.attrs.get("mode", "linear")]
    padding = step.attrs.get("padding_mode", "zeros")
    align_corners = bool(step.attrs.get("align_corners"))
    if x.ndim == 5 and mode == "bicubic":
        raise Inexpressible("a cubic filter in three dimensions")
    if x.ndim != 3:
        return [call("grid_sample", x.double(), grid, mode, padding, align_corners)]
    # A line is an image of one row, which is sampled at its centre.
    points = torch.cat([grid, torch.zeros_like(grid)], -1)[:, None]
    return [call("grid_sample", x.double()[:, :, None], points, mode, padding, align_corners)[:, :, 0]]


def _roi_align(step: Step, opset: int, x: Any, boxes: Any, images: Any) -> list[Any]:
    attrs = step.attrs
    if attrs.get("mode") == "max":
        raise Inexpressible("RoiAlign's mode max")
    aligned = opset >= 16 and attrs.get("coordinate_transformation_mode") != "output_half_pixel"
    if aligned and (boxes[:, 2:] < boxes[:, :2]).any():
        raise Inexpressible("a reversed box")
    size = (attrs.get("output_height", 1), attrs.get("output_width", 1))
    indexed = torch.cat([images[:, None].double(), boxes], 1)
    scale, ratio = attrs.get("spatial_scale", 1.0), attrs.get("sampling_ratio", 0)
    return [torchvision.ops.roi_align(x, indexed, size, scale, ratio, aligned)]


BY_TORCH = {"GridSample": _grid_sample, "RoiAlign": _roi_align}
