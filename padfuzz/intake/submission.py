"""Completing a checked model and whatever inputs came with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.intake import functions, repair, sizes
from padfuzz.intake.invent import Inventor
from padfuzz.intake.signature import Feeds, apply_shapes, conform, required, slots_of
from padfuzz.intake.trace import Tracer


class Submission(NamedTuple):
    model: onnx.ModelProto
    """Has its external data loaded, its local functions inlined, and passes the basic checker."""
    input_sets: list[dict[str, np.ndarray]]
    """Each is complete, in the graph's order, with the declared dtypes and shapes."""
    searched: bool
    """Some of the inputs were made up."""
    notices: list[str]
    as_written: onnx.ModelProto
    """The same model with its functions kept. It is `model` itself if there are none."""
    other_size: list[Feeds]
    """For an audit of a dynamic model, one more set of inputs, at a second size. Otherwise it is empty."""


def complete(
    written: onnx.ModelProto, given: Sequence[Feeds], shapes: Sequence[str], notices: list[str]
) -> Submission:
    model = functions.inlined(written)
    if model is not written:
        repair.check(model, notices)  # The checker does not see what a call passes to a function.
    slots, tracer = slots_of(model.graph), Tracer(model)
    chosen = apply_shapes(slots, shapes)
    sets: list[Feeds] = []
    searched = False
    for partial in given or [{}]:
        known = dict(chosen)
        feeds = {name: conform(slots[name], array, known) for name, array in partial.items()}
        missing = [slots[name] for name in required(slots) if name not in feeds]
        made_up: list[Feeds] = [{}]
        if missing:
            searched = True
            inventor = Inventor(tracer.case, missing)
            filled = sizes.choose(tracer, missing, known, feeds | inventor.operands())
            made_up = inventor.sets({slot.name: sizes.shape_at(slot, known | filled) for slot in missing})
            if filled:
                spelt = ", ".join(f"{symbol}={size}" for symbol, size in filled.items())
                notices.append(f"Filled in the symbolic dimensions: {spelt}. Set others with --shape.")
            notices.append(f"Made up values for {', '.join(repr(slot.name) for slot in missing)}.")
        for i, values in enumerate(made_up):
            # Patterns coincide in types that have no sign or no fractions.
            if not any(
                all(np.array_equal(x, earlier[k]) for k, x in values.items()) for earlier in made_up[:i]
            ):
                whole = feeds | values
                sets.append({name: whole[name] for name in slots if name in whole})
    functions.copy_declarations(model, written, repair.declare(tracer, sets, notices))
    return Submission(model, sets, searched, list(dict.fromkeys(notices)), written, [])
