"""Completing a checked model and whatever inputs came with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.errors import InputError
from padfuzz.graphs.declarations import Feeds
from padfuzz.intake import functions, repair
from padfuzz.intake.dry_run import DryRunner
from padfuzz.intake.invent import Inventor
from padfuzz.intake.other_size import OtherSize
from padfuzz.intake.signature import Slot, apply_shapes, bind, conform, required, slots_of, spell_sizes
from padfuzz.intake.sizes import SizeChooser
from padfuzz.intake.trace import Trace, Tracer
from padfuzz.intake.type_rules import check_types


class Submission(NamedTuple):
    model: onnx.ModelProto
    """Has its external data loaded and its functions inlined. It passes the checker's rules on types."""
    input_sets: list[dict[str, np.ndarray]]
    """Each is complete, in the graph's order, with the declared dtypes and shapes."""
    searched: bool
    """Some of the inputs were made up."""
    notices: list[str]
    as_written: onnx.ModelProto
    """The same model with its functions kept. It is `model` itself if there are none."""
    other_size: list[Feeds]
    """For an audit of a dynamic model, one more set of inputs, at a second size. Otherwise it is empty."""
    files: frozenset[Path] = frozenset()
    """The files that were read for it, with their links resolved."""


def complete(
    written: onnx.ModelProto,
    given: Sequence[Feeds],
    shapes: Sequence[str],
    notices: list[str],
    *,
    realistic: bool = False,
) -> Submission:
    """With `realistic`, symbolic dimensions get the sizes of real use, and a second size is added."""
    model = functions.inlined(written)
    if model is not written:
        repair.check(model, notices)  # The checker does not see what a call passes to a function.
    types = check_types(model)
    slots, tracer = slots_of(model.graph), Tracer(model)
    for name in slots.keys() & tracer.case.initializers.keys():
        bind(slots[name], tracer.case.initializers[name].shape, {}, "The initializer")
    chosen = apply_shapes(slots, shapes)
    given = given or [{}]
    with closing(DryRunner(model)) as dry_runner:
        sets = [
            feeds
            for partial in given
            for feeds in _completed(tracer, dry_runner, slots, chosen, partial, notices, realistic=realistic)
        ]
        mended = repair.declare_inputs(tracer, sets, notices)
        traces = repair.traces_of(tracer, sets)
        for feeds, trace in traces:
            _refuse_if_invalid(dry_runner, feeds, trace)
        other_size = []
        if realistic:
            # An input that had no rank is symbolic now, unless --shape has set it.
            ranked = slots_of(model.graph) | {k: slot for k, slot in slots.items() if slot.dims is not None}
            other_size = OtherSize(tracer, dry_runner, ranked, chosen, sets[0], given[0].keys()).sets(notices)
    mended |= repair.declare(tracer, types, traces + repair.traces_of(tracer, other_size), notices)
    functions.copy_declarations(model, written, mended)
    searched = any(name not in partial for partial in given for name in required(slots))
    return Submission(model, sets, searched, list(dict.fromkeys(notices)), written, other_size)


def _completed(
    tracer: Tracer,
    dry_runner: DryRunner,
    slots: Mapping[str, Slot],
    chosen: Mapping[str, int],
    partial: Feeds,
    notices: list[str],
    *,
    realistic: bool,
) -> list[Feeds]:
    """The given inputs, with each set of made-up values for those that are missing."""
    known = dict(chosen)
    feeds = {name: conform(slots[name], array, known) for name, array in partial.items()}
    missing = [slots[name] for name in required(slots) if name not in feeds]
    made_up: list[Feeds] = [{}]
    if missing:
        inventor = Inventor(tracer.case, missing)
        chooser = SizeChooser(tracer, dry_runner, inventor, known, feeds)
        filled = chooser.choose(realistic=realistic)
        made_up = inventor.sets(chooser.shapes(filled))
        if filled:
            notices.append(
                f"Filled in the symbolic dimensions: {spell_sizes(filled)}. Set others with --shape."
            )
        notices.append(f"Made up values for {', '.join(repr(slot.name) for slot in missing)}.")
    sets = []
    for i, values in enumerate(made_up):
        # Patterns coincide in types that have no sign or no fractions.
        if not any(all(np.array_equal(x, earlier[k]) for k, x in values.items()) for earlier in made_up[:i]):
            whole = feeds | values
            sets.append({name: whole[name] for name in slots if name in whole})
    return sets


def _refuse_if_invalid(dry_runner: DryRunner, feeds: Feeds, trace: Trace) -> None:
    """onnx's inference alone does not decide, since runtimes forgive a few slips that it refuses."""
    broken = [problem for problem in (*trace.problems, *trace.branch_problems) if problem.breaks_rule]
    if broken and not dry_runner.runs(feeds):
        raise InputError(
            "The model is not valid ONNX on its inputs, so no target can be blamed: "
            f"{broken[0].node}: {broken[0].message.rstrip('.')}."
        )
