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
from padfuzz.intake import functions, model_check
from padfuzz.intake.dry_run import DryRunner
from padfuzz.intake.invent import InputMaker
from padfuzz.intake.other_size import SecondSizeChooser
from padfuzz.intake.signature import (
    GraphInput,
    apply_shapes,
    bind,
    conform,
    graph_inputs_of,
    required,
    spell_sizes,
)
from padfuzz.intake.sizes import SizeChooser
from padfuzz.intake.trace import ShapeTrace, ShapeTracer
from padfuzz.intake.type_rules import check_types


class Submission(NamedTuple):
    """A user's model, checked and ready to judge, with complete sets of inputs."""

    model: onnx.ModelProto
    """Has its external data loaded and its functions inlined. It passes the checker's rules on types."""
    input_sets: list[dict[str, np.ndarray]]
    """Each is complete, in the graph's order, with the declared dtypes and shapes."""
    has_made_up_inputs: bool
    """Some of the inputs were made up."""
    notices: list[str]
    """What the user should know of how the model and its inputs were read or changed."""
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
    """Makes a submission: checks the model's types, makes up missing inputs, and repairs declarations.

    With `realistic`, symbolic dimensions get the sizes of real use, and a second size is added.
    """
    model = functions.inlined(written)
    if model is not written:
        model_check.check(model, notices)  # The checker does not see what a call passes to a function.
    types = check_types(model)
    graph_inputs = graph_inputs_of(model.graph)
    tracer = ShapeTracer(model)
    for name in graph_inputs.keys() & tracer.case.initializers.keys():
        bind(graph_inputs[name], tracer.case.initializers[name].shape, {}, "The initializer")
    chosen = apply_shapes(graph_inputs, shapes)
    given = given or [{}]
    with closing(DryRunner(model)) as dry_runner:
        sets = [
            feeds
            for partial in given
            for feeds in _completed(
                tracer, dry_runner, graph_inputs, chosen, partial, notices, realistic=realistic
            )
        ]
        repaired = model_check.declare_inputs(tracer, sets, notices)
        traces = model_check.traces_of(tracer, sets)
        for feeds, trace in traces:
            _refuse_if_invalid(dry_runner, feeds, trace)
        other_size = []
        if realistic:
            # An input that had no rank is symbolic now, unless --shape has set it.
            ranked = graph_inputs_of(model.graph) | {
                k: graph_input for k, graph_input in graph_inputs.items() if graph_input.dims is not None
            }
            other_size = SecondSizeChooser(tracer, dry_runner, ranked, chosen, sets[0], given[0].keys()).sets(
                notices
            )
    repaired |= model_check.declare(
        tracer, types, traces + model_check.traces_of(tracer, other_size), notices
    )
    functions.copy_declarations(model, written, repaired)
    has_made_up_inputs = any(name not in partial for partial in given for name in required(graph_inputs))
    return Submission(model, sets, has_made_up_inputs, list(dict.fromkeys(notices)), written, other_size)


def _completed(
    tracer: ShapeTracer,
    dry_runner: DryRunner,
    graph_inputs: Mapping[str, GraphInput],
    chosen: Mapping[str, int],
    partial: Feeds,
    notices: list[str],
    *,
    realistic: bool,
) -> list[Feeds]:
    """The given inputs, with each set of made-up values for those that are missing."""
    known = dict(chosen)
    feeds = {name: conform(graph_inputs[name], array, known) for name, array in partial.items()}
    missing = [graph_inputs[name] for name in required(graph_inputs) if name not in feeds]
    made_up: list[Feeds] = [{}]
    if missing:
        input_maker = InputMaker(tracer.case, missing)
        chooser = SizeChooser(tracer, dry_runner, input_maker, known, feeds)
        filled = chooser.choose(realistic=realistic)
        made_up = input_maker.sets(chooser.shapes(filled))
        if filled:
            notices.append(
                f"Filled in the symbolic dimensions: {spell_sizes(filled)}. Set others with --shape."
            )
        notices.append(f"Made up values for {', '.join(repr(graph_input.name) for graph_input in missing)}.")
    sets = []
    for i, values in enumerate(made_up):
        # Patterns coincide in types that have no sign or no fractions.
        if not any(all(np.array_equal(x, earlier[k]) for k, x in values.items()) for earlier in made_up[:i]):
            whole = feeds | values
            sets.append({name: whole[name] for name in graph_inputs if name in whole})
    return sets


def _refuse_if_invalid(dry_runner: DryRunner, feeds: Feeds, trace: ShapeTrace) -> None:
    """Raises InputError if the trace shows a broken rule, and onnxruntime does not run the model either.

    onnx's inference alone does not decide, since runtimes forgive a few mistakes that it refuses.
    """
    broken = [problem for problem in (*trace.problems, *trace.branch_problems) if problem.breaks_rule]
    if broken and not dry_runner.runs(feeds):
        raise InputError(
            "The model is not valid ONNX on its inputs, so no target can be blamed: "
            f"{broken[0].node}: {broken[0].message.rstrip('.')}."
        )
