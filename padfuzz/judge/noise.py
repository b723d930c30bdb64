"""ONNX nodes that move each element of a value a little, at random."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_NO_RANDOM_OPS_SINCE = 22  # onnxruntime has no kernel for them from here on, so a table is repeated instead.
_TABLE_LENGTH = 1021  # A prime, so that it falls differently on each row and channel.
_SEEDS = 1 << 24  # The attribute is a float32. Small seeds would all start with nearly the same number.


class NoiseNodes:
    """Builds the nodes that move one value. They compute in float32, which every runtime has.

    `fresh` gives an unused name for a value.
    """

    def __init__(self, opset: int, rng: np.random.Generator, fresh: Callable[[], str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._opset = opset
        self._rng = rng
        self._fresh = fresh

    def move_quantized(self, name: str, elem_type: int, steps: float) -> None:
        """Moves an 8-bit value by up to so many steps, and rounds it again."""
        x = self._add("Cast", name, to=onnx.TensorProto.FLOAT)
        scale = self._constant(1, np.float32)
        zero = self._add("Constant", value=helper.make_tensor("", elem_type, (), [0]))
        self._add("QuantizeLinear", self._add("Add", x, self._uniform(x, -steps, steps)), scale, zero)

    def move_float(self, name: str, elem_type: int, relative: float, absolute: float) -> None:
        """Moves a float by up to a share of its size, and then raises it by up to `absolute`."""
        x = self._add("Cast", name, to=onnx.TensorProto.FLOAT)
        x = self._add("Mul", x, self._uniform(x, 1 - relative, 1 + relative))
        if absolute:
            x = self._add("Add", x, self._uniform(x, 0.0, absolute))
        self._add("Cast", x, to=elem_type)

    def _add(self, op: str, *operands: str, **attributes: Any) -> str:
        """Appends a node, and returns the name of its output."""
        self.nodes.append(helper.make_node(op, operands, [self._fresh()], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, x: object, dtype: type = np.int64) -> str:
        return self._add("Constant", value=numpy_helper.from_array(np.asarray(x, dtype)))

    def _uniform(self, like: str, low: float, high: float) -> str:
        """Appends nodes that give random numbers in a range, in the shape of the value `like`."""
        add, constant = self._add, self._constant
        if self._opset < _NO_RANDOM_OPS_SINCE:
            seed = float(self._rng.integers(1, _SEEDS))
            return add("RandomUniformLike", like, low=low, high=high, seed=seed)
        table = constant(self._rng.uniform(low, high, _TABLE_LENGTH), np.float32)
        positions = add("Range", constant(0), add("Size", like), constant(1))
        flat = add("Gather", table, add("Mod", positions, constant(_TABLE_LENGTH)))
        return add("Reshape", flat, add("Shape", like), allowzero=1)
