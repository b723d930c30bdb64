"""The Hypothesis strategy for variants of a model, which users get as `padfuzz.strategies.like`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import hypothesis
import onnx
from hypothesis import strategies as st

from padfuzz import intake
from padfuzz.errors import InputError, InputsNeeded
from padfuzz.interpreter.trial import from_plan
from padfuzz.like.blocks import blocks_of
from padfuzz.like.variants import described_variant
from padfuzz.model.plan import Plan
from padfuzz.strategies._choices import HypothesisChoices
from padfuzz.strategies._example import Example


def _submission(model: object, inputs: Mapping[str, Any] | None) -> intake.Submission:
    if isinstance(model, Example):
        return intake.from_memory(model.model, model.inputs if inputs is None else inputs)
    if isinstance(model, onnx.ModelProto):
        return intake.from_memory(model, inputs)
    if not isinstance(model, str | os.PathLike):
        raise InputError(
            f"The model must be an onnx.ModelProto, an Example or a path, not {type(model).__name__}."
        )
    submission = intake.load(model)
    return submission if inputs is None else intake.from_memory(submission.as_written, inputs)


def examples_like(model: object, inputs: Mapping[str, Any] | None) -> st.SearchStrategy[Example]:
    """The strategy of `padfuzz.strategies.like`. The model is read at once, so that bad input fails early."""
    try:
        submission = _submission(model, inputs)
    except InputsNeeded as error:
        advice = "Give like() an onnx.ModelProto with `inputs`, or a folder with the model and its inputs."
        raise InputError(f"{error.problem} {advice}") from error
    blocks = blocks_of(submission.as_written, submission.input_sets[0])

    @st.composite
    def examples(draw: st.DrawFn) -> Example:
        choices = HypothesisChoices(draw)
        block = choices.pick(blocks)
        result, changes = described_variant(block, choices)
        if len(blocks) > 1:
            hypothesis.event("block", block.label)
        for what in changes or ["nothing"]:
            hypothesis.event(f"changed: {what}")
        if isinstance(result, Plan):
            trial = from_plan(result)
            serialized, arrays = trial.model, trial.case.inputs
        else:
            serialized, arrays = result.model.SerializeToString(), result.inputs
        # They are copies, since a test may edit them.
        return Example(
            onnx.load_model_from_string(serialized), {name: x.copy() for name, x in arrays.items()}
        )

    return examples()
