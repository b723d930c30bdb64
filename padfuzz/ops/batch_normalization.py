"""BatchNormalization: https://onnx.ai/onnx/operators/onnx__BatchNormalization.html"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Step, Tensor
from padfuzz.ops.core.base import Choices, StepRequest
from padfuzz.ops.core.features import real
from padfuzz.ops.core.grid import grid_of, product, sharpened, total
from padfuzz.ops.core.misreading import misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import LARGEST, Unknown, Value, require, unjudged, widened
from padfuzz.ops.elementwise import Elementwise

_IS_TEST_UNTIL = 6  # Up to this opset it trains unless `is_test` is set.
_EPSILONS = (None, None, 1e-5, 1e-3, 0.25, 0.5)
_SQUARES = (1, 4, 1)  # What a drawn variance and epsilon add up to. Their roots are powers of two.
_ROUNDINGS = 6  # The operations in the formula, each of which may round.


def _is_training(sem: Semantics, node: Node) -> bool:
    if any(node.outputs[1:]):
        return True
    if sem.opset <= _IS_TEST_UNTIL:
        return not node.attrs.get("is_test")
    return bool(node.attrs.get("training_mode"))


def batch_normalization(sem: Semantics, node: Node, x: Value, *statistics: Value) -> list[Value]:
    """Evaluates BatchNormalization in inference mode."""
    if _is_training(sem, node) or not node.attrs.get("spatial", 1):
        raise Unknown("BatchNormalization in training")
    dtype = x.array.dtype
    channels = x.array.shape[1:2] or (1,)
    require(all(v.array.shape == channels for v in statistics), "statistics are per channel")
    gamma, beta, mean, variance = (
        v.array.astype(np.float64).reshape(-1, *[1] * (x.array.ndim - 2)) for v in statistics
    )
    epsilon = node.attrs.get("epsilon", 1e-5)
    factor = gamma / np.sqrt(variance + epsilon)
    centred_bound = np.abs(x.array) + np.abs(mean)
    magnitude = centred_bound * np.abs(factor) + np.abs(beta)
    y = sem.rounded((x.array - mean) * factor + beta, magnitude, _ROUNDINGS, dtype)
    if dtype == np.float64:
        # epsilon is a float32 attribute, so its default may be 1e-5 in either precision.
        drift = np.abs(factor) * epsilon * 2.0**-24 / (variance + epsilon)
        y = widened(y, np.where(np.isfinite(centred_bound), centred_bound * np.abs(drift), 0))

    # Scaling and dividing come in either order, and the first may overflow where the result would not.
    peak = centred_bound * np.maximum(1, np.maximum(np.abs(gamma), np.nan_to_num(np.abs(factor / gamma))))
    overflow = np.isfinite(centred_bound) & (peak >= LARGEST[dtype] / 2)
    if overflow.any():
        sem.notes.add("float-sum")
        y = Value(y.array, unjudged(y.tolerance, overflow, y.array.shape))
    if x.tolerance is not None:
        y = widened(y, x.tolerance * np.abs(factor))

    # A drawn variance is stored with epsilon taken off, so its factor lies on a grid only up to rounding. If
    # the nearest factor on a grid moves the result by far less than a step, the result takes that one.
    grid_factor = np.rint(factor * 64) / 64
    grid = total(product(total(grid_of(x), grid_of(mean)), grid_of(grid_factor)), grid_of(beta))
    if grid is None:
        return [y]
    moved = np.abs(factor - grid_factor) * centred_bound
    if not moved.max(initial=0) <= grid.step / 16:  # This is also true of a NaN.
        return [y]
    on_grid = ((x.array - mean) * grid_factor + beta).astype(dtype)
    return [sharpened(Value(on_grid, y.tolerance + moved), grid)]


class BatchNormalization(Elementwise):
    """The BatchNormalization op, in inference mode."""

    evaluate = staticmethod(batch_normalization)
    since = 9
    lead_axes = 2
    operand_names = ("gamma", "beta", "mean", "variance")
    operand_roles = {"scale": (4,)}
    features = (real("epsilon", "epsilon", {"small": 1e-3, "large": 0.5}),)
    rule = "BatchNormalization gives (x - mean) / sqrt(variance + epsilon) * gamma + beta, for each channel."
    misreadings = (misread("ignored-epsilon", "epsilon were always 1e-5", rule, {"epsilon": None}),)

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        shape, dtype = request.x.shape[1:2], request.x.dtype
        epsilon = choices.pick(_EPSILONS)
        gamma = Tensor(shape, dtype, choices.pick(("weights", "signed-weights")), most=3)
        beta = Tensor(shape, dtype, "mixed", most=3)
        mean = Tensor(shape, dtype, "positive", most=3)
        squares = np.roll(_SQUARES, choices.pick((0, 2)))
        variance = Tensor(shape, dtype, squares - float(np.float32(epsilon or 1e-5)))
        return request.step(self, {}, gamma, beta, mean, variance).edit(epsilon=epsilon)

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
