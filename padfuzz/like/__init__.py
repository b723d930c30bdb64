"""Cases like a user's model: its blocks, and variants of those."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import onnx

from padfuzz.errors import InputError
from padfuzz.interpreter import Invalid
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.model.opsets import NEWEST
from padfuzz.model.plan import SIGNS, Plan, Tensor
from padfuzz.ops.core.base import Choices
from padfuzz.reduce.models import ModelWithInputs
from padfuzz.reduce.passes import settable_features
from padfuzz.reduce.refit import refit


class Block(NamedTuple):
    """Some connected nodes of a model, of which variants are drawn."""

    label: str
    example: Plan | ModelWithInputs


def blocks_of(model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> list[Block]:
    """The blocks of a model."""
    try:
        trial = trial_for(model, inputs)
    except Invalid as error:
        raise InputError(f"The model is not valid on its inputs: {error}.") from error
    if isinstance(trial, MeasuredTrial):
        return [Block("the whole model", ModelWithInputs(model, inputs))]
    return [Block("the whole model", trial.lifted()._replace(pattern="like"))]


def variant(
    block: Block, choices: Choices, max_opset: int = NEWEST, opsets: Collection[int] = ()
) -> Plan | ModelWithInputs:
    """Draws a variant of a block."""
    example = block.example
    if isinstance(example, ModelWithInputs):
        signs = choices.pick(SIGNS)
        floats = {name: x for name, x in example.inputs.items() if x.dtype.kind == "f"}
        new = {name: Tensor(x.shape, x.dtype.name, signs, most=5).array() for name, x in floats.items()}
        return example._replace(inputs=example.inputs | new)
    for percent in (98, 40):
        trial = refit(example)
        if trial and choices.chance(percent):
            context, feature = choices.pick(list(settable_features(trial)))
            for plan in feature.ways_to(context, choices.pick(feature.values)):
                if plan.opset <= max_opset and (changed := refit(plan)):
                    example = changed.plan
                    break
    return example
