"""BatchNormalization: https://onnx.ai/onnx/operators/onnx__BatchNormalization.html"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import FLOATS, Plan, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, StepRequest, Writer
from padfuzz.ops.core.features import Feature, StepContext, Tag, real, switch
from padfuzz.ops.core.further_outputs import (
    further_outputs_are_read,
    replaced_with_outputs,
    with_further_outputs,
)
from padfuzz.ops.core.grid import grid_of, holds_exactly, product, sharpened, total
from padfuzz.ops.core.misreading import misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import EPSILON, LARGEST, TINIEST, Unknown, Value, require, unjudged, widened
from padfuzz.ops.elementwise import Elementwise
from padfuzz.ops.statistics.family import SQUARES_OVERFLOW

_IS_TEST_UNTIL = 6  # Up to this opset it trains unless `is_test` is set.
_EPSILONS = (None, None, 1e-5, 1e-3, 0.25, 0.5)
_SQUARES = (1, 4, 1)  # What a drawn variance and epsilon add up to. Their roots are powers of two.
_ROUNDINGS = 6  # The operations in the formula, each of which may round.
_TRAINING_MODE_SINCE = 14  # The older texts do not say what the further outputs of training hold.
_RUNNING = ("mean", "variance")
_OWN_TYPES = "own_types"
"""The attribute of a step that says which operands have another type than the data: a key of `_OWN_SLOTS`."""
_OWN_SLOTS = {"statistics": (3, 4), "scale": (1, 2), "both": (1, 2, 3, 4)}
_OWN_TYPES_SINCE = {"statistics": 14, "scale": 15, "both": 15}
_SINGLE = EPSILON[np.dtype(np.float32)]


def _is_training(sem: Semantics, node: Node) -> bool:
    if any(node.outputs[1:]):
        return True
    if sem.opset <= _IS_TEST_UNTIL:
        return not node.attrs.get("is_test")
    return bool(node.attrs.get("training_mode"))


def batch_normalization(sem: Semantics, node: Node, x: Value, *operands: Value) -> list[Value]:
    """Evaluates BatchNormalization."""
    is_training = _is_training(sem, node)
    if (is_training and sem.opset < _TRAINING_MODE_SINCE) or not node.attrs.get("spatial", 1):
        raise Unknown("BatchNormalization in training before opset 14")
    channels = x.array.shape[1:2] or (1,)
    require(all(v.array.shape == channels for v in operands), "statistics are per channel")
    if not is_training:
        return [_in_inference(sem, node, x, operands)]
    require(node.attrs.get("training_mode"), "BatchNormalization has further outputs only in training mode")
    return _in_training(sem, node, x, operands)


def _per_channel(x: Value, operands: Sequence[Value]) -> list[np.ndarray]:
    """The operands in float64, shaped to run along the channels of `x`."""
    return [v.array.astype(np.float64).reshape(-1, *[1] * (x.array.ndim - 2)) for v in operands]


def _coarsest_type(*values: Value) -> np.dtype:
    """The least precise type of these values. The spec does not say in which of them to compute."""
    return max((v.array.dtype for v in values), key=lambda dtype: EPSILON[dtype])


def _normalized(
    sem: Semantics, x: Value, mean: np.ndarray, factor: np.ndarray, beta: np.ndarray, coarsest: np.dtype
) -> Value:
    """Computes (x - mean) * factor + beta, with the rounding of the coarsest type."""
    exact = (x.array - mean) * factor + beta
    magnitude = (np.abs(x.array) + np.abs(mean)) * np.abs(factor) + np.abs(beta)
    tolerance = sem.rounded(exact, magnitude, _ROUNDINGS, coarsest).tolerance
    return Value(exact.astype(x.array.dtype), tolerance)


def _in_training(sem: Semantics, node: Node, x: Value, operands: Sequence[Value]) -> list[Value]:
    """Normalizes by the statistics of the input itself, and blends those into the running ones."""
    if not x.array.size or not np.isfinite(x.array).all():
        raise Unknown("BatchNormalization in training, of an input that is empty or not finite")
    gamma, beta, *_ = _per_channel(x, operands)
    coarsest = _coarsest_type(x, *operands)
    axes = tuple(axis for axis in range(x.array.ndim) if axis != 1)

    def average(array: np.ndarray) -> np.ndarray:
        return array.mean(axes, keepdims=True)

    data = x.array.astype(np.float64)
    mean = average(data)
    distance = np.abs(data - mean)
    variance = average(distance**2)

    # The spec has the sums in float32, whatever the data's type. Their results may be stored in any type.
    summing = (data.size // mean.size + 4) * _SINGLE
    inherited = np.zeros(data.shape) if x.tolerance is None else x.tolerance
    mean_error = average(inherited) + (summing + EPSILON[coarsest]) * average(np.abs(data))
    distance_error = inherited + mean_error
    variance_error = average(distance_error * (2 * distance + distance_error))
    variance_error += 3 * summing * average(data**2)  # One pass takes the squared mean off the mean square.
    variance_error += 4 * EPSILON[coarsest] * variance + TINIEST[coarsest]

    epsilon = node.attrs.get("epsilon", 1e-5)
    factor = gamma / np.sqrt(variance + epsilon)
    least_square = np.maximum(variance - variance_error, 0) + epsilon * (1 - _SINGLE)
    largest_factor = np.abs(gamma) / np.sqrt(least_square)
    error = distance_error * largest_factor + distance * (largest_factor - np.abs(factor))
    overflow = ~(variance + variance_error < LARGEST[coarsest] / 2)
    if overflow.any():
        sem.notes.add("float-sum")
    results = [widened(_normalized(sem, x, mean, factor, beta, coarsest), np.where(overflow, np.inf, error))]

    momentum = node.attrs.get("momentum", 0.9)
    currents = ((mean, mean_error), (variance, np.where(overflow, np.inf, variance_error)))
    for old, (current, current_error) in zip(operands[2:], currents, strict=True):
        before = old.array.astype(np.float64)
        exact = before * momentum + current.ravel() * (1 - momentum)
        magnitude = (np.abs(before) + np.abs(current.ravel())) * max(1, abs(momentum))
        running = sem.rounded(exact, magnitude, 2, old.array.dtype)
        # momentum is a float32 attribute, so its default may be 0.9 in either precision.
        results.append(widened(running, current_error.ravel() * abs(1 - momentum) + magnitude * _SINGLE))
    return results


def _in_inference(sem: Semantics, node: Node, x: Value, operands: Sequence[Value]) -> Value:
    """Normalizes by the statistics that are given."""
    dtype = x.array.dtype
    coarsest = _coarsest_type(x, *operands)
    gamma, beta, mean, variance = _per_channel(x, operands)
    epsilon = node.attrs.get("epsilon", 1e-5)
    factor = gamma / np.sqrt(variance + epsilon)
    centred_bound = np.abs(x.array) + np.abs(mean)
    y = _normalized(sem, x, mean, factor, beta, coarsest)
    if dtype == np.float64:
        # epsilon is a float32 attribute, so its default may be 1e-5 in either precision.
        drift = np.abs(factor) * epsilon * 2.0**-24 / (variance + epsilon)
        y = widened(y, np.where(np.isfinite(centred_bound), centred_bound * np.abs(drift), 0))

    # Scaling and dividing come in either order, and the first may overflow where the result would not.
    peak = centred_bound * np.maximum(1, np.maximum(np.abs(gamma), np.nan_to_num(np.abs(factor / gamma))))
    overflow = np.isfinite(centred_bound) & (peak >= LARGEST[coarsest] / 2)
    if overflow.any():
        sem.notes.add("float-sum")
        y = Value(y.array, unjudged(y.tolerance, overflow, y.array.shape))
    if x.tolerance is not None:
        y = widened(y, x.tolerance * np.abs(factor))

    # A drawn variance is stored with epsilon taken off, so its factor lies on a grid only up to rounding. If
    # the nearest factor on a grid moves the result by far less than a step, the result takes that one.
    grid_factor = np.rint(factor * 64) / 64
    grid = total(product(total(grid_of(x), grid_of(mean)), grid_of(grid_factor)), grid_of(beta))
    if grid is None or (coarsest != dtype and not holds_exactly(coarsest, grid)):
        return y
    moved = np.abs(factor - grid_factor) * centred_bound
    if not moved.max(initial=0) <= grid.step / 16:  # This is also true of a NaN.
        return y
    on_grid = ((x.array - mean) * grid_factor + beta).astype(dtype)
    return sharpened(Value(on_grid, y.tolerance + moved), grid)


def _write_training(context: StepContext, value: str) -> list[Plan]:
    if value == "yes":
        return [context.edited(training_mode=1)]
    step = with_further_outputs(context.step, ()).edit(training_mode=None, momentum=None)
    return [replaced_with_outputs(context, step)]


def _write_running(context: StepContext, value: str) -> Iterator[Plan]:
    if context.attrs.get("training_mode"):
        stems = _RUNNING if value == "yes" else ()
        yield replaced_with_outputs(context, with_further_outputs(context.step, stems))


def _own_type_in_words(context: StepContext) -> str:
    """The operands' own type, since a target may lack that type and not mind the mix."""
    form = context.attrs.get(_OWN_TYPES)
    if form not in ("statistics", "scale"):
        return ""
    dtype = context.value(context.step.inputs[_OWN_SLOTS[form][0]]).dtype.name
    operands = "mean and var" if form == "statistics" else "scale and B"
    return f"{dtype} {operands} for {context.x.dtype.name} X"


_MIXED_TYPES = Feature(
    _OWN_TYPES,
    ("none", *_OWN_SLOTS),
    lambda context: context.attrs.get(_OWN_TYPES, "none"),
    # `repair` then gives the operands their type.
    lambda context, value: [context.edited(**{_OWN_TYPES: None if value == "none" else value})],
    words="operands of another type than the data",
    exactly=_own_type_in_words,
    only_if_used=True,
    phrases={
        "statistics": "mean and var of another type than X",
        "scale": "scale and B of another type than X",
        "statistics both": "mean and var of another type than X",
        "scale both": "scale and B of another type than X",
        "both": "all parameters of another type than X",
        "statistics scale both": "scale or mean of another type than X",
    },
    tags=Tag.ABOUT_TYPES,
)


class BatchNormalization(Elementwise):
    """The BatchNormalization op. In the style "unusual", it mostly trains or has operands of two types."""

    evaluate = staticmethod(batch_normalization)
    since = 9
    lead_axes = 2
    operand_names = ("gamma", "beta", "mean", "variance")
    operand_roles = {"scale": (4,)}
    features = (
        real("epsilon", "epsilon", {"small": 1e-3, "large": 0.5}),
        switch(
            "training",
            lambda context: context.attrs.get("training_mode"),
            _write_training,
            words="training mode",
            only_if_used=True,
            phrases={"yes": "training_mode=1"},
        ),
        switch(
            "running_statistics",
            further_outputs_are_read,
            _write_running,
            words="running statistics that are read",
            only_if_used=True,
        ),
        _MIXED_TYPES,
        SQUARES_OVERFLOW,
    )
    rule = "BatchNormalization gives (x - mean) / sqrt(variance + epsilon) * gamma + beta, for each channel."
    misreadings = (
        misread(
            "ignored-epsilon",
            "epsilon were always 1e-5",
            rule,
            {"epsilon": None},
            predicate="ignore epsilon",
            implies=("epsilon",),
        ),
    )

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        shape, dtype = request.x.shape[1:2], request.x.dtype
        epsilon = choices.pick(_EPSILONS)
        gamma = Tensor(shape, dtype, choices.pick(("weights", "signed-weights")), most=3)
        beta = Tensor(shape, dtype, "mixed", most=3)
        mean = Tensor(shape, dtype, "positive", most=3)
        squares = np.roll(_SQUARES, choices.pick((0, 2)))
        variance = Tensor(shape, dtype, squares - float(np.float32(epsilon or 1e-5)))
        step = request.step(self, {}, gamma, beta, mean, variance).edit(epsilon=epsilon)
        percent = 45 if request.style == "unusual" else 3
        if request.opset >= _TRAINING_MODE_SINCE and choices.chance(percent):
            return self._draw_training(choices, request, step)
        if choices.chance(2 * percent):
            return self._draw_own_types(choices, request, step)
        return step

    def _draw_training(self, choices: Choices, request: StepRequest, step: Step) -> Step:
        """Puts a step into training mode, unless a channel has too few elements to have a variance."""
        if math.prod(request.x.shape) <= request.x.shape[1]:
            return step
        step = step.edit(training_mode=1, momentum=choices.pick((None, 0.5, 0.75)))
        return with_further_outputs(step, _RUNNING) if choices.chance(40) else step

    def _draw_own_types(self, choices: Choices, request: StepRequest, step: Step) -> Step:
        """Gives the scale and the bias, the statistics, or both another type, as far as the opset allows."""
        dtype = choices.pick([dtype for dtype in FLOATS if dtype != request.x.dtype])
        options = [which for which in (*_OWN_SLOTS, "both") if request.opset >= _OWN_TYPES_SINCE[which]]
        if not options:
            return step
        which = choices.pick(options)
        for slot in _OWN_SLOTS[which]:
            step = step.with_tensor(slot, dtype=dtype)
        return step.edit(**{_OWN_TYPES: which})

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        return step.edit(**{_OWN_TYPES: None}).attrs, []

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        own = tuple(slot for slot, x in enumerate(operands) if x.dtype != operands[0].dtype)
        for which, slots in _OWN_SLOTS.items():
            if slots == own:
                return node.attrs | {_OWN_TYPES: which}
        return node.attrs

    def least_outputs(self, step: Step, opset: int) -> int:
        return 1 + len(_RUNNING) if step.attrs.get("training_mode") else 1

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [inputs[0], *inputs[3:]]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Gives the operands the data's type, or keeps them apart from it if they are to have their own."""
        x = inputs[0]
        own_slots = _OWN_SLOTS.get(step.attrs.get(_OWN_TYPES, ""), ())
        for slot in range(1, len(inputs)):
            dtype = x.dtype
            if slot in own_slots:
                dtype = next(own for own in (inputs[slot].dtype, "float32", "float16") if own != x.dtype)
            step = step.with_tensor(slot, shape=x.shape[1:2] or (1,), dtype=dtype)
        return step

    def rule_for(self, needs: Collection[str], *, wrong_shape: bool, absorbed: Collection[str]) -> str:
        if "training" in needs and not wrong_shape:
            return "In training mode, BatchNormalization uses the mean and the variance of its input."
        return super().rule_for(needs, wrong_shape=wrong_shape, absorbed=absorbed)

    def plainest(self, like: Step, x: Tensor) -> Step:
        statistics = [Tensor(x.shape[1:2], x.dtype, np.array([value])) for value in (2, 1, 0, 1)]
        return like._replace(op=self.name, inputs=(like.inputs[0], *statistics), attrs={})

    def gain(self, step: Step) -> float:
        return 6


OPS = (BatchNormalization("BatchNormalization"),)
