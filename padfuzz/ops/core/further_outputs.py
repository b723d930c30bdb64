"""The optional outputs of a step after its first, which a drawn graph has as graph outputs."""

from __future__ import annotations

from collections.abc import Sequence

from padfuzz.model.edits import with_step
from padfuzz.model.plan import Plan, Step
from padfuzz.ops.core.features import StepContext


def with_further_outputs(step: Step, stems: Sequence[str]) -> Step:
    """The step with its first output, and after it one that is named after each stem."""
    first = step.outputs[0]
    return step._replace(outputs=(first, *[f"{first}_{stem}" for stem in stems]))


def further_outputs_are_read(context: StepContext) -> bool:
    """Whether a step or the graph's user reads an output of this step other than its first."""
    plan = context.plan
    return any(name in plan.outputs or plan.readers(name) for name in context.step.outputs[1:])


def replaced_with_outputs(context: StepContext, step: Step) -> Plan:
    """The plan with another step in this one's position, whose further outputs replace this one's."""
    kept = [name for name in context.plan.outputs if name not in context.step.outputs[1:]]
    return with_step(context.plan, context.index, step)._replace(outputs=(*kept, *step.outputs[1:]))
