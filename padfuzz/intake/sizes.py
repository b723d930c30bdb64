"""Choosing sizes for symbolic dimensions at which the model is valid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from padfuzz.errors import InputError
from padfuzz.intake import limits
from padfuzz.intake.signature import Feeds, Shape, Slot
from padfuzz.intake.trace import Tracer
from padfuzz.ops import CONSTANT, OPS
from padfuzz.ops.across.foreign import MOVES_CHANNELS
from padfuzz.ops.window.family import Window, weight_slot

# Roomy sizes first; the rest are for models that fit one size only, as a flatten before a Gemm does.
_SPATIAL = (
    8,
    16,
    32,
    64,
    128,
    224,
    256,
    *range(1, 65),
    96,
    112,
    227,
    299,
    320,
    384,
    416,
    448,
    512,
    640,
    1024,
)
_BATCHES = (1, 2, 4)
_MOST_STEPS = 50_000


def shape_at(slot: Slot, sizes: Mapping[str, int]) -> Shape:
    return tuple(dim if isinstance(dim, int) else sizes[dim] for dim in slot.dims or ())


def _channels(tracer: Tracer) -> list[int]:
    """What the first convolutions expect, then common counts."""
    case, counts = tracer.case, list[int]()
    constants = case.initializers | {
        n.outputs[0]: n.attrs.get("value") for n in case.nodes if n.op == CONSTANT
    }
    for node in case.nodes:
        if isinstance(op := OPS.get(node.op), Window) and (slot := weight_slot(node)) < len(node.inputs):
            shape: Shape = getattr(constants.get(node.inputs[slot]), "shape", ())
            counts += [op.input_channels(node.attrs, shape) or 0] if len(shape) > 2 else []
    return [count for count in dict.fromkeys([*counts[:2], 3, 1]) if count > 0]


def choose(tracer: Tracer, slots: Sequence[Slot], fixed: Mapping[str, int], feeds: Feeds) -> dict[str, int]:
    """Sizes for the symbols of `slots` that are not `fixed`. `feeds` has the model's other inputs."""
    kinds: dict[str, int] = {}  # 0 for a batch, 1 for channels, 2 for a spatial size
    transposed = {node.inputs[0] for node in tracer.case.nodes if node.op == MOVES_CHANNELS}
    for slot in slots:
        if slot.dims is None:
            raise InputError(
                f"The input {slot.name!r} declares no shape. Give one, as in --shape {slot.name}=1x3x8x8."
            )
        rank = len(slot.dims)
        channel = None if rank < 3 else rank - 1 if slot.name in transposed else 1
        for axis, dim in enumerate(slot.dims):
            if isinstance(dim, str) and dim not in fixed:
                kinds.setdefault(dim, 0 if axis == 0 and rank > 1 else 1 if axis == channel else 2)
    if not kinds:
        return {}
    options = [
        sizes if i in kinds.values() else (1,)
        for i, sizes in enumerate((_BATCHES, _channels(tracer), _SPATIAL))
    ]
    problem, steps = "the inputs would be past the limit of made-up elements", 0
    for attempt, choice in enumerate(dict.fromkeys(itertools.product(*options))):
        sizes = {symbol: choice[kind] for symbol, kind in kinds.items()}
        shapes = {slot.name: shape_at(slot, {**fixed, **sizes}) for slot in slots}
        if sum(math.prod(n or 1 for n in shape) for shape in shapes.values()) > limits.MADE_UP_ELEMENTS:
            continue
        hollow = {slot.name: np.broadcast_to(np.ones((), slot.dtype), shapes[slot.name]) for slot in slots}
        trace = tracer.trace(hollow | feeds, stop=True)
        if not trace.problems:
            return sizes
        if not attempt:
            problem = f"with {', '.join(f'{k}={v}' for k, v in sizes.items())}, {trace.problems[0]}"
        steps += len(trace.forms) - len(tracer.case.initializers)
        if steps > _MOST_STEPS:
            break
    raise InputError(
        f"Found no sizes for {', '.join(kinds)} at which the model is valid ({problem}). "
        "Set them with --shape."
    )
