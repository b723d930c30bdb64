"""Pad, the pools and the convolutions in PyTorch. Uneven and SAME pads are written as an explicit `pad`."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional

from against_torch.calls import Inexpressible, call, last_axis_first
from padfuzz.model.plan import Step
from padfuzz.ops.window.family import kernel_of

_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _pad(step: Step, opset: int, x: Any) -> list[Any]:
    pads = step.attrs["pads"]
    mode = _MODES[step.attrs.get("mode", "constant")]
    begins, ends = pads[: x.ndim], pads[x.ndim :]
    if mode == "constant":
        return [call("pad", x, last_axis_first(begins, ends), value=float(step.attrs.get("value", 0)))]
    # PyTorch copies along trailing axes only, and has its own order for a crop beside a pad.
    for axis, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        rows = functional.pad(x.movedim(axis, -1), (min(begin, 0), min(end, 0)))
        padded = call("pad", rows.reshape(1, -1, rows.shape[-1]), (max(begin, 0), max(end, 0)), mode)
        x = padded.reshape(*rows.shape[:-1], -1).movedim(-1, axis)
    return [x]


def _window(step: Step, x: Any) -> tuple[Any, Any, Any, Any]:
    """A step's strides, dilations, begin pads and end pads, with SAME worked out."""
    rank = x.ndim - 2
    attrs = step.attrs
    strides = attrs.get("strides", (1,) * rank)
    dilations = attrs.get("dilations", (1,) * rank)
    pads = attrs.get("pads", (0, 0) * rank)
    auto = attrs.get("auto_pad", "")
    if not auto.startswith("SAME"):
        return strides, dilations, pads[:rank], pads[rank:]
    rows = zip(x.shape[2:], kernel_of(step), strides, dilations, strict=True)
    totals = [max(0, d * (k - 1) + 1 - (n % s or s)) for n, k, s, d in rows]
    less, more = tuple(t // 2 for t in totals), tuple((t + 1) // 2 for t in totals)
    return (strides, dilations, less, more) if auto == "SAME_UPPER" else (strides, dilations, more, less)


def _pool(step: Step, opset: int, x: Any) -> list[Any]:
    x = x.double()  # Padding with -inf needs a float.
    strides, dilations, begins, ends = _window(step, x)
    kernel = kernel_of(step)
    attrs = step.attrs
    suffix = f"_pool{x.ndim - 2}d"
    ceil = bool(attrs.get("ceil_mode")) and not attrs.get("auto_pad", "").startswith("SAME")
    counted = bool(attrs.get("count_include_pad"))
    indices = len(step.outputs) > 1
    native = begins == ends and all(2 * b <= k for b, k in zip(begins, kernel, strict=True))
    if any(begins + ends) and (not native or step.op == "LpPool"):
        # Once padding is data, ceil_mode, the divisor and the indices can no longer tell it apart.
        if ceil or indices or (step.op == "AveragePool" and not counted):
            raise Inexpressible("uneven or wide pads")
        fill = -math.inf if step.op == "MaxPool" else 0.0
        x = functional.pad(x, last_axis_first(begins, ends), value=fill)
        begins = 0
    if step.op == "MaxPool":
        if attrs.get("storage_order"):
            raise Inexpressible("storage_order")
        y, index = call("max" + suffix, x, kernel, strides, begins, dilations, ceil, return_indices=True)
        planes = torch.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *[1] * len(kernel))
        return [y, index + planes * math.prod(x.shape[2:])]
    if max(dilations) > 1:
        raise Inexpressible("a dilated mean or norm")
    if step.op == "AveragePool":
        return [call("avg" + suffix, x, kernel, strides, begins, ceil, counted)]
    if ceil:
        raise Inexpressible("lp_pool scales up a window that overhangs")
    single = len(kernel) == 1
    size, stride = (kernel[0], strides[0]) if single else (kernel, strides)
    return [call("lp" + suffix, x.abs(), attrs.get("p", 2), size, stride)]


def _convolved(step: Step, x: Any, w: Any, bias: Any = None) -> Any:
    strides, dilations, begins, ends = _window(step, x)
    rank = x.ndim - 2
    group = step.attrs.get("group", 1)
    if step.op != "ConvTranspose":
        if begins != ends:
            x = functional.pad(x, last_axis_first(begins, ends))
            begins = 0
        return call(f"conv{rank}d", x, w, bias, strides, begins, dilations, group)
    if "output_shape" in step.attrs or step.attrs.get("auto_pad", "").startswith("SAME"):
        raise Inexpressible("ConvTranspose that works out its own pads")
    more = step.attrs.get("output_padding", 0)
    even = begins == ends
    y = call(f"conv_transpose{rank}d", x, w, bias, strides, begins if even else 0, more, group, dilations)
    return y if even else functional.pad(y, [-amount for amount in last_axis_first(begins, ends)])


def _conv(step: Step, opset: int, *operands: Any) -> list[Any]:
    return [_convolved(step, *operands)]


def _conv_integer(
    step: Step, opset: int, x: Any, w: Any, x_zero: Any = None, w_zero: Any = None
) -> list[Any]:
    def centred(values: Any, zero: Any) -> Any:
        if zero is None:
            return values.double()
        # The weights may have a zero point for each output channel, which is their first axis.
        return values.double() - zero.double().reshape(-1, *[1] * (values.ndim - 1))

    return [_convolved(step, centred(x, x_zero), centred(w, w_zero))]


def _global_pool(step: Step, opset: int, x: Any) -> list[Any]:
    plane = tuple(range(2, x.ndim))
    if step.op == "GlobalMaxPool":
        return [x.amax(plane, keepdim=True)]
    if step.op == "GlobalAveragePool":
        return [x.mean(plane, keepdim=True)]
    return [torch.linalg.vector_norm(x, step.attrs.get("p", 2), plane, keepdim=True)]


BY_TORCH = {
    "Pad": _pad,
    "MaxPool": _pool,
    "AveragePool": _pool,
    "LpPool": _pool,
    "Conv": _conv,
    "ConvTranspose": _conv,
    "ConvInteger": _conv_integer,
    "GlobalMaxPool": _global_pool,
    "GlobalAveragePool": _global_pool,
    "GlobalLpPool": _global_pool,
}
