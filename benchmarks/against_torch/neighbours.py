"""The ops that are drawn around a window op, in PyTorch."""

from __future__ import annotations

from typing import Any

import torch
from onnx import helper
from torch.nn import functional

from padfuzz.model.plan import SWAPPED, Step


def _reshape(step: Step, opset: int, x: Any) -> list[Any]:
    copies = not step.attrs.get("allowzero")
    return [x.reshape([x.shape[i] if copies and not n else n for i, n in enumerate(step.attrs["shape"])])]


def _transpose(step: Step, opset: int, x: Any) -> list[Any]:
    return [x.permute(step.attrs.get("perm", tuple(reversed(range(x.ndim)))))]


def _relu(step: Step, opset: int, x: Any) -> list[Any]:
    return [x.relu()]


def _arithmetic(step: Step, opset: int, a: Any, b: Any) -> list[Any]:
    if step.attrs.get(SWAPPED):
        a, b = b, a
    return [getattr(torch, step.op.lower())(a, b)]


def _cast(step: Step, opset: int, x: Any) -> list[Any]:
    y = x.to(getattr(torch, helper.tensor_dtype_to_np_dtype(step.attrs["to"]).name))
    return [y.double() if y.is_floating_point() else y]


def _batch_norm(step: Step, opset: int, x: Any, gamma: Any, beta: Any, mean: Any, variance: Any) -> list[Any]:
    training = bool(step.attrs.get("training_mode"))
    return [
        functional.batch_norm(x, mean, variance, gamma, beta, training, eps=step.attrs.get("epsilon", 1e-5))
    ]


BY_TORCH = {
    "Reshape": _reshape,
    "Transpose": _transpose,
    "Relu": _relu,
    "Add": _arithmetic,
    "Sub": _arithmetic,
    "Mul": _arithmetic,
    "Cast": _cast,
    "BatchNormalization": _batch_norm,
}
