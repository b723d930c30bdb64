"""Parts of a case that a runtime may get wrong by themselves, so that the rest only hands that on."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.model.edits import pruned
from padfuzz.ops import DRAWN
from padfuzz.ops.core.features import StepContext
from padfuzz.reduce.joint_passes import FILLERS, with_op_in_each
from padfuzz.reduce.refit import refit
from padfuzz.triage.location import as_plan
from padfuzz.triage.probe import Mismatch, Prober, output_shapes


def beginnings(trial: Trial) -> Iterator[Trial]:
    """The case up to each of its steps but the last. A node that gets a wrong input may do anything."""
    plan = trial.plan
    for step in plan.steps[:-1]:
        handed_on = tuple(name for name in step.outputs if plan.readers(name)) or step.outputs[:1]
        if start := refit(pruned(plan._replace(outputs=handed_on)), strict=trial.strict, grow=False):
            yield start


def helper_nodes(trial: Trial) -> Iterator[Trial]:
    """Each node that is only written to compute a step's operands, as a case of its own."""
    case = trial.case
    step_ops = {step.op for step in trial.plan.steps}
    for node in case.nodes:
        if node.op not in DRAWN or node.op in step_ops:
            continue
        inputs = {
            name: trial.truth.values[name] for name in node.inputs if name and name not in case.initializers
        }
        alone = case._replace(nodes=[node], inputs=inputs, outputs=node.outputs)
        if inputs and (part := as_plan(Trial(alone, strict=trial.strict))):
            yield part


def misshapen_beginnings(prober: Prober, mismatch: Mismatch) -> Iterator[Mismatch]:
    """The beginnings of a case that have one wrong shape whichever op follows, each with a plain op after it.

    A runtime may treat a graph's last node differently, so that a beginning alone is right. An op that only
    maps each element hands on the shape that it is given. Any other may raise on that shape.
    """
    if mismatch.kind not in (Kind.WRONG_SHAPE, Kind.ERROR):
        return
    plan = mismatch.trial.plan
    made = {name for step in plan.steps for name in step.outputs}
    for context in mismatch.trial.steps:
        source = context.step.inputs[0]
        if isinstance(source, str) and source in made:
            yield from _misshapen_before(prober, context, strict=mismatch.trial.strict)


def _misshapen_before(prober: Prober, context: StepContext, *, strict: bool) -> list[Mismatch]:
    """The case up to a step, with each filler in that step's place. Empty unless all have one wrong shape."""
    parts = []
    for op in FILLERS:
        plan = with_op_in_each([context], op)
        kept = tuple(name for step in plan.steps for name in step.outputs if name in context.step.outputs)
        trial = refit(pruned(plan._replace(outputs=kept)), strict=strict, grow=False)
        part = prober.mismatch(trial) if trial else None
        if part is None or part.kind is not Kind.WRONG_SHAPE:
            return []
        parts.append(part)
    return parts if len({output_shapes(part.verdict.actual) for part in parts}) == 1 else []
