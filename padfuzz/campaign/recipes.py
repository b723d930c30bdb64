"""A case in the form in which it is drawn, waits and travels: a plan, or a model where there is none."""

from __future__ import annotations

import onnx

from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.measured import trial_for
from padfuzz.model.decode import opset_of
from padfuzz.model.plan import Plan
from padfuzz.model.walk import all_nodes
from padfuzz.ops import CONSTANT
from padfuzz.reduce.models import ModelWithInputs
from padfuzz.triage.planless import has_plan

Recipe = Plan | ModelWithInputs
"""All that it takes to make a trial. It is small when pickled, since it has no answers."""


def trial_of(recipe: Recipe, *, strict: bool = False) -> Trial:
    """Makes the trial of a recipe that is known to have one."""
    if isinstance(recipe, Plan):
        return from_plan(recipe, strict=strict)
    return trial_for(recipe.model, recipe.inputs, strict=strict)


def try_trial_of(recipe: Recipe, *, strict: bool = False) -> Trial | None:
    """Makes the trial of a recipe, or returns None if the case is invalid or has no answer."""
    try:
        return trial_of(recipe, strict=strict)
    except (Invalid, Undefined, Unknown):
        return None


def recipe_of(trial: Trial) -> Recipe:
    """Returns the recipe from which this trial can be made again."""
    if has_plan(trial):
        return trial.plan
    return ModelWithInputs(onnx.load_model_from_string(trial.model), trial.case.inputs)


def ops_in(recipe: Recipe) -> list[str]:
    """Returns the ops of a plan's steps or of a model's nodes, in order."""
    if isinstance(recipe, Plan):
        return [step.op for step in recipe.steps]
    return [node.op_type for node in all_nodes(recipe.model.graph.node) if node.op_type != CONSTANT]


def opset_in(recipe: Recipe) -> int:
    """Returns the opset at which a recipe is written."""
    return recipe.opset if isinstance(recipe, Plan) else opset_of(recipe.model)
