"""HardSigmoid, alone and as a gate: https://onnx.ai/onnx/operators/onnx__HardSigmoid.html"""

from __future__ import annotations

from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Step
from padfuzz.ops.activations import Sloped, in_single_precision, unjudged_where
from padfuzz.ops.core.base import Attrs, Choices, StepRequest
from padfuzz.ops.core.features import Sort, condition, real
from padfuzz.ops.core.grid import either, grid_of, product, sharpened, total
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value, widened
from padfuzz.ops.elementwise import OFF_GRID_GAIN

_SIXTH = float(np.float32(1 / 6))
_GATES = (
    *[(_SIXTH, 0.5)] * 9,  # As PyTorch's exporters write it.
    (_SIXTH, None),
    (0.2, 0.5),  # As in Keras 2.
    (None, None),
    (0.17, 0.5),
    (_SIXTH, 0.4),
)
"""The (alpha, beta) to draw before a Mul. Only the first two make a HardSwish of it. None leaves one out."""


def hard_sigmoid(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates HardSigmoid."""
    alpha = float(np.float32(node.attrs.get("alpha", 0.2)))
    beta = float(np.float32(node.attrs.get("beta", 0.5)))
    scaled = alpha * x.array.astype(np.float64)
    # A larger product is clipped, so its rounding does not reach the result.
    magnitude = np.minimum(np.abs(scaled), 1 + abs(beta)) + abs(beta)
    y = sem.rounded(np.clip(scaled + beta, 0, 1), magnitude, 1, x.array.dtype)
    y = in_single_precision(y, magnitude)
    if x.tolerance is not None:
        y = widened(y, x.tolerance * abs(alpha))
    grid = total(product(grid_of(x), grid_of(alpha)), either([grid_of(beta), grid_of(1.0)]))
    return unjudged_where(sharpened(y, grid), ~np.isfinite(x.array))


def _is_gate_of_hard_swish(attrs: Attrs) -> bool:
    """Whether a HardSigmoid has HardSwish's constants, both written out as fusions look for them."""
    return float(np.float32(attrs.get("alpha", 0))) == _SIXTH and attrs.get("beta") == 0.5


class GateAsHardSwish(Misreading):
    """HardSigmoid(a) * b were HardSwish(a)"""

    name = "gate-as-hard-swish"
    rule = "HardSigmoid(a) * b is HardSwish(a) only if b is a, alpha is 1/6 and beta is 0.5."
    predicate = "compute HardSigmoid(a) * b as HardSwish(a)"
    _gates: tuple[tuple[str, Value], ...] = ()
    """For each such HardSigmoid so far, the name of its output and the value of its input."""

    def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
        node, args = super().read(node, args)
        if node.op == "HardSigmoid" and _is_gate_of_hard_swish(node.attrs):
            self._gates += ((node.outputs[0], args[0]),)
        if node.op == "Mul":
            for name, x in self._gates:
                if name in node.inputs:
                    return node._replace(op="HardSwish"), [x]
        return node, args


class HardSigmoid(Sloped):
    """The HardSigmoid op. Where only a Mul reads it, it is a gate, and mostly has an exporter's constants."""

    evaluate = staticmethod(hard_sigmoid)
    traits = Trait.CONFINES
    value_range = (0, 1)
    since = 6
    drawn = {"alpha": (None, 0.125, 0.125, 0.25), "beta": (None, 0.5, 0.25)}
    features = (
        real("alpha", "sigmoid_alpha", {"given": 0.125}),
        real("beta", "sigmoid_beta", {"given": 0.25}),
        condition(
            "hard_swish_constants",
            "alpha 1/6 and beta 0.5",
            lambda context: _is_gate_of_hard_swish(context.attrs),
            Sort.COINCIDENCE,
        ),
    )
    misreadings = (GateAsHardSwish,)
    rule = "HardSigmoid gives alpha * x + beta, kept between 0 and 1."

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        if request.readers != ("Mul",):
            return super().draw(choices, request)
        alpha, beta = choices.pick(_GATES)
        return request.step(self, {}).edit(alpha=alpha, beta=beta)

    def gain(self, step: Step) -> float:
        if grid_of(step.attrs.get("alpha")) is None:
            return OFF_GRID_GAIN
        return super().gain(step)


OPS = (HardSigmoid("HardSigmoid"),)
