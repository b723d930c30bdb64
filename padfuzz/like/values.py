"""The values of a block's inputs and constants: small enough to be exact, and where its activations bend."""

from __future__ import annotations

import math

import numpy as np

from padfuzz.like.kept import kept_in, op_of
from padfuzz.model.edits import with_feeds, with_steps
from padfuzz.model.plan import DTYPES, FLOATS, SIGNS, Plan, Step, Tensor, literal
from padfuzz.ops import DRAWN, OPS, operand_roles, ops_with
from padfuzz.ops.core.grid import grid_of
from padfuzz.ops.core.traits import Trait
from padfuzz.strategies._sizes import with_small_values

LARGEST_CONSTANT = 5
"""The largest value in a constant that is given a pattern, unless the constant is a layer's weights."""
_FEW_ELEMENTS = 4  # A constant of so few may be a setting, such as a mean for each colour.
_MOST_GRID_STEPS = 256  # A constant that spans no more was written by hand, and its sums are exact.
_MOST_HANDWRITTEN = 256  # The elements in such a constant.
_POOL = 113  # The distinct values of an input with fractions. Each is exact in float16.
FINEST_STEPS = (2.0**-4, 2.0**-6, 2.0**-8)
"""The spacings of inputs with fractions. They reach about 7, which is past the bend of ReLU6, 2 and 0.5."""


def _is_layer_weights(step: Step, slot: int) -> bool:
    return slot in OPS[step.op].operand_roles.get("weights", ())


def _plain_constant(step: Step, slot: int, x: Tensor) -> Tensor:
    """A constant with a pattern of the same signs in place of learnt values.

    What a rewrite may look at stays: a setting, one value throughout, or values that were written by hand.
    """
    values = x.array()
    roles = operand_roles(op_of(step))
    if not values.size or any(slot in roles.get(role, ()) for role in ("structure", "index", "coordinates")):
        return x
    is_weights = _is_layer_weights(step, slot)
    grid = grid_of(values.ravel()[:_MOST_HANDWRITTEN])
    is_handwritten = grid is not None and grid.reach <= grid.step * _MOST_GRID_STEPS
    if values.min() == values.max() and (is_handwritten or not is_weights):
        return x._replace(data=values.ravel()[:1].copy())
    if x.dtype not in DTYPES or (values.size <= _FEW_ELEMENTS and not is_weights):
        return x
    if is_handwritten and values.size <= _MOST_HANDWRITTEN and not x.quantized:
        return x
    if x.quantized and x.quantized.per_channel:
        x = x._replace(quantized=x.quantized._replace(scales=tuple(map(_power_of_two, x.quantized.scales))))
    return x._replace(data="weights" if values.min() >= 0 else "signed-weights", most=LARGEST_CONSTANT)


def _power_of_two(scale: float) -> float:
    return 2.0 ** round(math.log2(scale)) if 0 < scale < math.inf else scale


def with_plain_constants(step: Step) -> Step:
    """The step with patterns in place of its learnt constants."""
    for slot, x in enumerate(step.inputs):
        if isinstance(x, Tensor):
            step = step.with_input(slot, _plain_constant(step, slot, x))
    return step


def is_data(x: Tensor) -> bool:
    """Whether any values will do for a graph input. Whole numbers may be indices, and a scalar a setting."""
    return x.dtype in DTYPES and len(x.shape) > 0


def bends(step: Step) -> bool:
    """Whether a step may give the same result for all large inputs, as Sigmoid and QuantizeLinear do."""
    if kept := kept_in(step):
        return kept.op not in ops_with(Trait.EXACT)
    op = DRAWN[step.op]
    quantizes = op.converts_to and not set(op.converts_to) & set(FLOATS)
    return bool(quantizes) or (op.value_range is not None and math.isfinite(op.value_range[1]))


def with_inputs(plan: Plan, signs: str, step: float = 1, offset: float = 0) -> Plan:
    """The plan with a pattern of these signs in its data inputs. A `step` below 1 gives them fractions."""

    def filled(x: Tensor) -> Tensor:
        if not is_data(x):
            return x
        if step == 1 or x.dtype not in FLOATS:
            return Tensor(x.shape, x.dtype, signs)
        return Tensor(x.shape, x.dtype, Tensor((_POOL,), "float64", signs).array() * step + offset)

    plan = with_feeds(plan, filled)
    # Inputs of one shape would be equal, and a rewrite could then take one for another unseen.
    feeds = {
        name: x._replace(data=np.roll(x.data, 7 * index)) if is_data(x) and not isinstance(x.data, str) else x
        for index, (name, x) in enumerate(plan.feeds.items())
    }
    return plan._replace(feeds=feeds)


def _told_apart(plan: Plan) -> Plan:
    """The plan in which no two inputs have the same pattern, which would make them equal."""
    feeds = dict(plan.feeds)
    seen = set[str]()
    for name, x in plan.feeds.items():
        if isinstance(x.data, str) and x.data in SIGNS:
            if x.data in seen:
                feeds[name] = literal(np.roll(x.array(), len(seen) + list(feeds).index(name)), x.dtype)
            seen.add(x.data)
    return plan._replace(feeds=feeds)


def within_exact_range(plan: Plan) -> Plan:
    """The plan with the patterns of its inputs and weights as large as keeps it exact in its present type."""

    def unlimited(step: Step) -> Step:
        for slot, x in enumerate(step.inputs):
            if isinstance(x, Tensor) and x.dtype in FLOATS and _is_layer_weights(step, slot):
                step = step.with_tensor(slot, most=x.most if x.quantized else 0)
        return step

    if all(isinstance(x.data, str) for x in plan.feeds.values()):
        plan = with_feeds(with_steps(plan, unlimited), lambda x: x._replace(most=0))
        return _told_apart(with_small_values(plan))

    def limited(step: Step) -> Step:
        for slot, x in enumerate(step.inputs):
            if isinstance(x, Tensor) and not x.most:
                step = step.with_tensor(slot, most=LARGEST_CONSTANT)
        return step

    return _told_apart(with_small_values(with_steps(plan, limited)))
