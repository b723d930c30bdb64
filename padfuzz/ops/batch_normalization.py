"""BatchNormalization: https://onnx.ai/onnx/operators/onnx__BatchNormalization.html"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Step, Tensor
from padfuzz.ops.core import exported
from padfuzz.ops.core.base import Choices, Place
from padfuzz.ops.core.features import real
from padfuzz.ops.core.grid import grid_of, product, sharpened, total
from padfuzz.ops.core.misreading import misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import LARGEST, Unknown, Value, require, unjudged
from padfuzz.ops.elementwise import Elementwise, with_doubt

_IS_TEST_UNTIL = 6  # Up to here it trains unless `is_test` is set.
_EPSILONS = (None, None, 1e-5, 1e-3, 0.25, 0.5)
_SQUARES = (1, 4, 1)  # What the variance and epsilon add up to. Their roots are powers of two.


def batch_normalization(sem: Semantics, node: Node, x: Value, *statistics: Value) -> list[Value]:
    trains = not node.attrs.get("is_test") if sem.opset <= _IS_TEST_UNTIL else node.attrs.get("training_mode")
    if trains or any(node.outputs[1:]) or not node.attrs.get("spatial", 1):
        raise Unknown("BatchNormalization in training")
    channels = x.array.shape[1:2] or (1,)
    require(all(v.array.shape == channels for v in statistics), "statistics are per channel")
    gamma, beta, mean, variance = (
        v.array.astype(np.float64).reshape(-1, *[1] * (x.array.ndim - 2)) for v in statistics
    )
    epsilon = node.attrs.get("epsilon", 1e-5)
    factor = gamma / np.sqrt(variance + epsilon)
    centred, dtype = np.abs(x.array) + np.abs(mean), x.array.dtype
    y = sem.rounded((x.array - mean) * factor + beta, centred * np.abs(factor) + np.abs(beta), 6, dtype)
    if dtype == np.float64:
        # epsilon is a float32 attribute, so its default may be 1e-5 in either precision.
        drift = np.abs(factor) * epsilon * 2.0**-24 / (variance + epsilon)
        (y,) = with_doubt(y, np.where(np.isfinite(centred), centred * np.abs(drift), 0))
    # Scaling and dividing come in either order, and the first may overflow where the result would not.
    peak = centred * np.maximum(1, np.maximum(np.abs(gamma), np.nan_to_num(np.abs(factor / gamma))))
    if (overflow := np.isfinite(centred) & (peak >= LARGEST[dtype] / 2)).any():
        sem.notes.add("float-sum")
        y = Value(y.array, unjudged(y.tolerance, overflow, y.array.shape))
    (y,) = with_doubt(y, None if x.tolerance is None else x.tolerance * np.abs(factor))
    # The variance is stored with epsilon taken off, so the factor is a power of two only up to rounding.
    near = np.rint(factor * 64) / 64
    grid = total(product(total(grid_of(x), grid_of(mean)), grid_of(near)), grid_of(beta))
    if not grid or not (off := np.abs(factor - near) * centred).max(initial=0) <= grid.step / 16:
        return [y]
    return [sharpened(Value(((x.array - mean) * near + beta).astype(dtype), y.tolerance + off), grid)]


class BatchNormalization(Elementwise):
    evaluate = staticmethod(batch_normalization)
    exported: Any = staticmethod(exported.batch_normalization)
    since, lead_axes = 9, 2
    operand_names, operand_roles = ("gamma", "beta", "mean", "variance"), {"scale": (4,)}
    features = (real("epsilon", "epsilon", {"small": 1e-3, "large": 0.5}),)
    rule = "BatchNormalization gives (x - mean) / sqrt(variance + epsilon) * gamma + beta, for each channel."
    misreadings = (misread("ignored-epsilon", "epsilon were always 1e-5", rule, {"epsilon": None}),)

    def draw(self, c: Choices, place: Place) -> Step:
        epsilon, shape, dtype = c.pick(_EPSILONS), place.x.shape[1:2], place.x.dtype
        statistics = [
            Tensor(shape, dtype, name, most=3)
            for name in (c.pick(("weights", "signed-weights")), "mixed", "positive")
        ]
        variance = np.roll(_SQUARES, c.pick((0, 2))) - float(np.float32(epsilon or 1e-5))
        return place.step(self, {}, *statistics, Tensor(shape, dtype, variance)).edit(epsilon=epsilon)

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        for slot in range(1, len(inputs)):
            step = step.with_tensor(slot, shape=inputs[0].shape[1:2] or (1,), dtype=inputs[0].dtype)
        return step

    def plainest(self, like: Step, x: Tensor) -> Step:
        statistics = [Tensor(x.shape[1:2], x.dtype, np.array([value])) for value in (2, 1, 0, 1)]
        return like._replace(op=self.name, inputs=(like.inputs[0], *statistics), attrs={})

    def gain(self, step: Step) -> float:
        return 6


OPS = (BatchNormalization("BatchNormalization"),)
