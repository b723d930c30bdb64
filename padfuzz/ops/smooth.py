"""The smooth activations that are drawn: https://onnx.ai/onnx/operators/onnx__Gelu.html and its neighbours.

Each `error` is so large that no runtime takes more than half of the tolerance, apart from its faults: see
benchmarks/approximations.py.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import FLOATS, Step
from padfuzz.ops.activations import Sloped
from padfuzz.ops.core.features import attribute, real
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Value
from padfuzz.ops.curves import formulas
from padfuzz.ops.curves.curve import NO_FINITE_RESULT, Curve, at, exponential, gated
from padfuzz.ops.elementwise import OFF_GRID_GAIN

_ALPHAS = (None, 1.0, 0.5, 2.0, 2.0)
# The functions that dip below 0 turn at their minimum.
_HARD_SWISH_DIP = -1.5
_MISH_DIP = -1.1924312
_GELU_BY_ERF = Curve(formulas.gelu, 1e-6, gated, at(-0.7517915))
_GELU_BY_TANH = Curve(formulas.gelu, 1e-4, gated, at(-0.7524614))

_ELU_RULE = "Elu gives alpha * (exp(x) - 1) for a negative x, and else x."
_CELU_RULE = "Celu gives alpha * (exp(x / alpha) - 1) for a negative x, and else x."
_GELU_RULE = 'Gelu gives x / 2 * (1 + erf(x / sqrt(2))), or with approximate="tanh" its estimate by tanh.'
_HARD_SWISH_RULE = "HardSwish gives x * max(0, min(1, x / 6 + 1 / 2))."
_SOFTPLUS_RULE = "Softplus gives ln(exp(x) + 1), which for a large x is about x."


def gelu(sem: Semantics, node: Node, x: Value) -> list[Value]:
    """Evaluates Gelu. A model that asks for the estimate gets a coarse tanh from some runtimes."""
    curve = _GELU_BY_TANH if node.attrs.get("approximate") == "tanh" else _GELU_BY_ERF
    return curve(sem, node, x)


class Smooth(Sloped):
    """A smooth activation, which is evaluated by a `Curve`."""

    traits = Trait.APPROXIMATED
    any_float_since: int = 1
    """Before this opset, it takes only float32."""

    def dtypes(self, opset: int) -> tuple[str, ...]:
        return FLOATS if opset >= self.any_float_since else ("float32",)

    def gain(self, step: Step) -> float:
        return OFF_GRID_GAIN


def _computed_as(op: str, other: str, name: str, as_if: str, rule: str, **more: Any) -> type[Misreading]:
    """Makes the misreading that computes `other` in the place of `op`, with the same attributes."""

    class ComputedAs(Misreading):
        """The part of such a misreading that replaces the op."""

        def read(self, node: Node, args: list[Any]) -> tuple[Node, list[Any]]:
            node, args = super().read(node, args)
            return (node._replace(op=other) if node.op == op else node), args

    return type(name, (ComputedAs,), {"name": name, "__doc__": as_if, "rule": rule, **more})


class OverflowingSoftplus(Misreading):
    """its result overflowed wherever exp(x) does"""

    name = "overflowing-softplus"
    rule = _SOFTPLUS_RULE
    predicate = "overflow for large inputs, where exp(x) does"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        results = super().write(node, args, results)
        if node.op != "Softplus":
            return results
        (y,) = results
        overflows = np.isinf(np.exp(args[0].array))
        return [y._replace(array=np.where(overflows, y.array.dtype.type(np.inf), y.array))]


class UnscaledCelu(Misreading):
    """exp(x / alpha) - 1 were not multiplied by alpha"""

    name = "unscaled-celu"
    rule = _CELU_RULE
    predicate = "omit the multiplication by alpha"
    implies = ("elu_alpha",)

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        results = super().write(node, args, results)
        if node.op != "Celu":
            return results
        (y,) = results
        # With a negative alpha, the term then comes to life for positive inputs instead of negative ones.
        x = args[0].array.astype(np.float64)
        unscaled = np.maximum(x, 0) + np.expm1(np.minimum(x / node.attrs.get("alpha", 1), 0))
        return [y._replace(array=np.asarray(unscaled, y.array.dtype))]


_ALPHA = real(
    "alpha",
    "elu_alpha",
    {"1": 1.0, "lt1": 0.5, "gt1": 2.0, "negative": -1.0},
    unusual=frozenset({"negative"}),
    phrases={"lt1 gt1": "alpha not 1", "lt1 gt1 negative": "alpha not 1"},
)
_IGNORED_ALPHA = misread(
    "ignored-elu-alpha",
    "alpha were always 1",
    "Elu and Celu approach -alpha for very negative inputs.",
    {"alpha": None},
    predicate="ignore alpha",
    implies=("elu_alpha",),
)

AMBIGUITIES = (NO_FINITE_RESULT,)
OPS = (
    Smooth(
        "Sigmoid",
        evaluate=Curve(formulas.sigmoid, 1e-6),
        value_range=(0, 1),
        since=6,
        rule="Sigmoid gives 1 / (1 + exp(-x)).",
    ),
    Smooth(
        "Tanh",
        evaluate=Curve(np.tanh, 1e-6),
        value_range=(-1, 1),
        since=6,
        rule="Tanh gives the hyperbolic tangent of x.",
    ),
    Smooth(
        "Erf",
        evaluate=Curve(formulas.erf, 2e-6),
        value_range=(-1, 1),
        since=9,
        rule="Erf gives the error function of x.",
    ),
    Smooth(
        "HardSwish",
        # Its only approximation is the 1/6, which the spec's function body holds as a float32.
        evaluate=Curve(formulas.hard_swish, 1e-7, gated, at(_HARD_SWISH_DIP)),
        traits=Trait(0),
        since=14,
        misreadings=(
            _computed_as(
                "HardSwish",
                "Relu",
                "hard-swish-as-relu",
                "it were Relu",
                _HARD_SWISH_RULE,
                predicate="compute Relu instead",
            ),
        ),
        rule=_HARD_SWISH_RULE,
    ),
    Smooth(
        "Gelu",
        evaluate=gelu,
        since=20,
        drawn={"approximate": (None, "none", "tanh", "tanh")},
        features=(attribute("approximate", ("none", "tanh"), id="gelu_approximate", words="approximate"),),
        misreadings=(
            misread(
                "gelu-always-tanh",
                'approximate were always "tanh"',
                _GELU_RULE,
                {"approximate": "tanh"},
                predicate="use the tanh approximation despite approximate=none",
                mentions=("gelu_approximate",),
            ),
            misread(
                "gelu-never-tanh",
                'approximate were always "none"',
                _GELU_RULE,
                {"approximate": None},
                predicate="ignore approximate=tanh",
                mentions=("gelu_approximate",),
            ),
        ),
        rule=_GELU_RULE,
    ),
    Smooth(
        "Mish",
        evaluate=Curve(formulas.mish, 1e-6, gated, at(_MISH_DIP)),
        since=18,
        rule="Mish gives x * tanh(ln(1 + exp(x))).",
    ),
    Smooth(
        "Softplus",
        evaluate=Curve(formulas.softplus, 2e-5),
        value_range=(0, math.inf),
        misreadings=(OverflowingSoftplus,),
        rule=_SOFTPLUS_RULE,
    ),
    Smooth(
        "Elu",
        evaluate=Curve(formulas.elu, 1e-6, exponential, at(0)),  # It turns if alpha is negative.
        since=6,
        drawn={"alpha": _ALPHAS},
        features=(_ALPHA,),
        misreadings=(_IGNORED_ALPHA,),
        rule=_ELU_RULE,
    ),
    Smooth(
        "Celu",
        evaluate=Curve(formulas.celu, 1e-6, exponential),
        since=12,
        any_float_since=28,
        drawn={"alpha": _ALPHAS},
        features=(_ALPHA,),
        misreadings=(
            _IGNORED_ALPHA,
            UnscaledCelu,
            _computed_as(
                "Celu",
                "Elu",
                "celu-as-elu",
                "x were not divided by alpha, as in Elu",
                _CELU_RULE,
                predicate="omit the division by alpha, as Elu does",
                implies=("elu_alpha",),
            ),
        ),
        rule=_CELU_RULE,
    ),
)
