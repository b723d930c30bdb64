"""Checks the interpreter against PyTorch, on drawn cases that both can express.

Run it from the checkout, with a Python that has torch, onnx and hypothesis:

    PYTHONPATH=. python benchmarks/against_torch.py --cases 10000

PyTorch gets the ONNX attributes as its own arguments wherever it has them. Uneven and SAME pads are
written as an explicit `pad`. It computes in float64, so only the interpreter's tolerance is in play.
"""

from __future__ import annotations

import argparse
import itertools
import math
import sys
from collections import Counter
from typing import Any

import numpy as np
import torch
from onnx import helper
from torch.nn import functional

from padfuzz.interpreter import Invalid, Undefined, Unknown, Value
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.compare import matches
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.window.family import kernel_of
from padfuzz.strategies._scope import Scope

_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


class Inexpressible(Exception):
    """PyTorch has no way to say this."""


def _call(name: str, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of torch.nn.functional. If it refuses its arguments, the case is left out."""
    try:
        return getattr(functional, name)(*args, **kwargs)
    except (RuntimeError, NotImplementedError, ValueError) as error:
        raise Inexpressible(f"{name} refuses it") from error


def _last_axis_first(begins: Any, ends: Any) -> list[int]:
    """Pads in PyTorch's order: (begin, end) pairs from the last axis back."""
    return [amount for pair in zip(begins[::-1], ends[::-1], strict=True) for amount in pair]


def _pad(step: Step, x: Any) -> Any:
    pads = step.attrs["pads"]
    mode = _MODES[step.attrs.get("mode", "constant")]
    begins, ends = pads[: x.ndim], pads[x.ndim :]
    if mode == "constant":
        return _call("pad", x, _last_axis_first(begins, ends), value=float(step.attrs.get("value", 0)))
    # PyTorch copies along trailing axes only, and has its own order for a crop beside a pad.
    for axis, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        rows = functional.pad(x.movedim(axis, -1), (min(begin, 0), min(end, 0)))
        padded = _call("pad", rows.reshape(1, -1, rows.shape[-1]), (max(begin, 0), max(end, 0)), mode)
        x = padded.reshape(*rows.shape[:-1], -1).movedim(-1, axis)
    return x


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


def _pool(step: Step, x: Any) -> list[Any]:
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
        x = functional.pad(x, _last_axis_first(begins, ends), value=fill)
        begins = 0
    if step.op == "MaxPool":
        if attrs.get("storage_order"):
            raise Inexpressible("storage_order")
        y, index = _call("max" + suffix, x, kernel, strides, begins, dilations, ceil, return_indices=True)
        planes = torch.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *[1] * len(kernel))
        return [y, index + planes * math.prod(x.shape[2:])]
    if max(dilations) > 1:
        raise Inexpressible("a dilated mean or norm")
    if step.op == "AveragePool":
        return [_call("avg" + suffix, x, kernel, strides, begins, ceil, counted)]
    if ceil:
        raise Inexpressible("lp_pool scales up a window that overhangs")
    single = len(kernel) == 1
    size, stride = (kernel[0], strides[0]) if single else (kernel, strides)
    return [_call("lp" + suffix, x.abs(), attrs.get("p", 2), size, stride)]


def _conv(step: Step, x: Any, w: Any, bias: Any = None) -> Any:
    strides, dilations, begins, ends = _window(step, x)
    rank = x.ndim - 2
    group = step.attrs.get("group", 1)
    if step.op != "ConvTranspose":
        if begins != ends:
            x = functional.pad(x, _last_axis_first(begins, ends))
            begins = 0
        return _call(f"conv{rank}d", x, w, bias, strides, begins, dilations, group)
    if "output_shape" in step.attrs or step.attrs.get("auto_pad", "").startswith("SAME"):
        raise Inexpressible("ConvTranspose that works out its own pads")
    more = step.attrs.get("output_padding", 0)
    even = begins == ends
    y = _call(f"conv_transpose{rank}d", x, w, bias, strides, begins if even else 0, more, group, dilations)
    return y if even else functional.pad(y, [-amount for amount in _last_axis_first(begins, ends)])


def _step(step: Step, x: Any, *rest: Any) -> list[Any]:
    """The outputs of one step, computed by PyTorch."""
    attrs = step.attrs
    plane = tuple(range(2, x.ndim))
    match step.op:
        case "Pad":
            return [_pad(step, x)]
        case "MaxPool" | "AveragePool" | "LpPool":
            return _pool(step, x)
        case "Conv" | "ConvTranspose":
            return [_conv(step, x, *rest)]
        case "ConvInteger":
            w, x_zero, w_zero = (*rest, 0, 0)[:3]
            return [_conv(step, x - x_zero, w - w_zero)]
        case "GlobalMaxPool":
            return [x.amax(plane, keepdim=True)]
        case "GlobalAveragePool":
            return [x.mean(plane, keepdim=True)]
        case "GlobalLpPool":
            return [torch.linalg.vector_norm(x, attrs.get("p", 2), plane, keepdim=True)]
        case "Reshape":
            copies = not attrs.get("allowzero")
            return [x.reshape([x.shape[i] if copies and not n else n for i, n in enumerate(attrs["shape"])])]
        case "Transpose":
            return [x.permute(attrs["perm"])]
        case "Relu":
            return [x.relu()]
        case "Add" | "Sub" | "Mul":
            return [getattr(torch, step.op.lower())(x, *rest)]
        case "Cast":
            return [x.to(getattr(torch, helper.tensor_dtype_to_np_dtype(attrs["to"]).name)).double()]
        case "BatchNormalization":
            gamma, beta, mean, variance = rest
            return [functional.batch_norm(x, mean, variance, gamma, beta)]
    raise Inexpressible(step.op)


def by_torch(plan: Plan) -> list[np.ndarray]:
    """The outputs of a plan, computed by PyTorch in float64."""

    def load(tensor: Tensor) -> Any:
        return torch.from_numpy(tensor.array().astype(np.float64))

    values = {name: load(tensor) for name, tensor in plan.feeds.items()}
    for step in plan.steps:
        operands = [load(x) if isinstance(x, Tensor) else values[x] for x in step.inputs]
        values.update(zip(step.outputs, _step(step, *operands), strict=False))
    return [values[name].numpy() for name in plan.outputs]


def _agrees(trial: Trial, outputs: list[np.ndarray]) -> bool:
    """Whether these outputs are one of the answers that the interpreter permits."""

    def same(value: Value, y: np.ndarray) -> bool:
        with np.errstate(all="ignore"):
            return matches(value, y.astype(value.array.dtype))

    return any(all(map(same, answer.outputs, outputs)) for answer in trial.truth.answers)


def main() -> int:
    """Compares drawn cases, and prints a table by op. The exit status is 1 if any differs."""
    parser = argparse.ArgumentParser(description="Check the interpreter against PyTorch.")
    parser.add_argument("--cases", type=int, default=10_000, help="how many cases to compare")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    scope = Scope()
    compared = 0
    agreed = Counter[str]()
    differed = Counter[str]()
    skipped = Counter[str]()
    for index in itertools.count():
        if compared == options.cases:
            break
        plan = scope.seeded(options.seed, index)
        try:
            trial = from_plan(plan)
            if all(
                y.tolerance is not None and np.isinf(y.tolerance).all()
                for y in trial.truth.answers[0].outputs
            ):
                raise Undefined
            outputs = by_torch(plan)
        except (Invalid, Undefined, Unknown, Inexpressible) as error:
            skipped[str(error) if isinstance(error, Inexpressible) else "the spec gives no value"] += 1
            continue
        compared += 1
        rows = {step.op for step in plan.steps} | {"all cases"}
        if _agrees(trial, outputs):
            agreed.update(rows)
        else:
            differed.update(rows)
            print(f"Case {index} differs: {plan}", file=sys.stderr)
    print(f"PyTorch {torch.__version__}, seed {options.seed}\n\n{'cases with':20}{'agree':>8}{'differ':>8}")
    for op, _ in (agreed + differed).most_common():
        print(f"{op:20}{agreed[op]:8}{differed[op]:8}")
    print("\nLeft out:", *(f"{count:6}  {reason}" for reason, count in skipped.most_common()), sep="\n")
    return 1 if differed else 0


if __name__ == "__main__":
    sys.exit(main())
