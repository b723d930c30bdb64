"""A correct runtime, built on the interpreter's ops, with places for faults to hook in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnx

from padfuzz.interpreter import Invalid, Undefined, Unknown, Value
from padfuzz.model.case import UNDEFINED_OP, Node
from padfuzz.model.decode import decode
from padfuzz.ops import OPS
from padfuzz.ops.core.semantics import Axis, Semantics
from planted.fault import Fault

Hooks = dict[tuple[str, str], list[Callable[..., Any]]]


class Call(Semantics):
    """One node about to run. Each hook gets the call first, and the stages run in this order:

    before   edits `op`, `attrs`, `args` or `padding`, or raises
    axis     (number, Axis) -> the Axis to use
    divisor  (right divisor, real taps, taps that are not overhang, all taps) -> the divisor to use
    after    (first output) -> the output to give
    indices  (second output) -> the output to give
    """

    def __init__(self, opset: int, node: Node, args: list[Any], hooks: Hooks) -> None:
        super().__init__(opset, {})
        self.node, self.op, self.attrs, self.args, self.hooks = node, node.op, dict(node.attrs), args, hooks
        self.padding: float | None = None
        self.placed: list[Axis] = []

    @property
    def x(self) -> np.ndarray:
        return self.args[0]

    @property
    def rank(self) -> int:
        return self.x.ndim - 2

    @property
    def kernel(self) -> tuple[int, ...]:
        return self.attrs.get("kernel_shape") or self.args[1].shape[2:]

    @property
    def same(self) -> bool:
        return self.attrs.get("auto_pad", "").startswith("SAME")

    def each(self, name: str) -> tuple[int, ...]:
        """Strides or dilations, with their default."""
        return self.attrs.get(name, (1,) * self.rank)

    def operand(self, slot: int) -> Any:
        return self.args[slot] if slot < len(self.args) else None

    def hooked(self, stage: str, value: Any, *lead: Any, trail: tuple[Any, ...] = ()) -> Any:
        for hook in self.hooks.get((stage, self.node.op), ()):
            value = hook(self, *lead, value, *trail)
        return value

    def axes(self, node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[Axis]:
        self.placed = [self.hooked("axis", a, i) for i, a in enumerate(super().axes(node, sizes, kernel))]
        if any(axis.windows <= 0 for axis in self.placed):
            raise Undefined("zero-size")
        return self.placed

    def max_padding(self, dtype: np.dtype) -> float:
        return super().max_padding(dtype) if self.padding is None else self.padding

    def divisor(self, node: Node, real: np.ndarray, inside: np.ndarray, taps: int) -> np.ndarray | int:
        return self.hooked("divisor", super().divisor(node, real, inside, taps), trail=(real, inside, taps))

    def compute(self) -> list[np.ndarray]:
        for hook in self.hooks.get(("before", self.op), ()):
            hook(self)
        if self.op not in OPS or self.op == UNDEFINED_OP:
            raise NotImplementedError(f"the op {self.op}")
        node = self.node._replace(op=self.op, attrs=self.attrs)
        try:
            results = OPS[self.op].evaluate(self, node, *[x if x is None else Value(x) for x in self.args])
        except (Invalid, Undefined, Unknown) as error:
            raise NotImplementedError(f"no answer: {error}") from error
        outputs = [y.array for y in results]
        for slot, stage in enumerate(("after", "indices")[: len(outputs)]):
            outputs[slot] = self.hooked(stage, outputs[slot])
        return outputs


class Runtime:
    def __init__(self, faults: Iterable[Fault]) -> None:
        self.hooks: Hooks = defaultdict(list)
        for fault in faults:
            assert fault.hook
            for op in ("",) if fault.stage == "model" else fault.ops:
                self.hooks[fault.stage, op].append(fault.hook)

    def __call__(self, model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        for rewrite in self.hooks.get(("model", ""), ()):
            model = rewrite(model)
        case = decode(model, inputs)
        values = case.initializers | case.inputs
        with np.errstate(all="ignore"):
            for node in case.nodes:
                call = Call(case.opset, node, [values[x] if x else None for x in node.inputs], self.hooks)
                values.update(zip(node.outputs, call.compute(), strict=False))
        return [values[name] for name in case.outputs]
