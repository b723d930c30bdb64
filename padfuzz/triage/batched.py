"""Wrong answers that show only where several cases share one model, as with a fault in a memory planner.

The example is the joined model, without the cases that it does not need. No trigger is learnt, since varying
each feature of dozens of nodes would take too long.
"""

from __future__ import annotations

import contextlib

from msgspec.structs import replace

from padfuzz.interpreter.trial import Trial
from padfuzz.isolation.worker import OutOfTime
from padfuzz.judge.batches import BatchOnlyFault, joined, verdicts_in_batch
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind
from padfuzz.plans.edits import main_step
from padfuzz.triage.blame import Blame
from padfuzz.triage.budget import budget_for
from padfuzz.triage.describe import described
from padfuzz.triage.evidence import InBatch, Unsteady
from padfuzz.triage.ids import digest
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.trigger import StepTrigger, Trigger
from padfuzz.triage.unsteady import series
from padfuzz.triage.wording import reword


def batched_id(target: str, kind: Kind, op: str | None = None) -> str:
    """The id of a fault that shows only in a batch. `op` is None if it spoils any op in some position."""
    return digest(target, "batched", kind, op)


def _main_op(trial: Trial) -> str:
    return trial.plan.steps[main_step(trial.plan)].op


def _spoils(target: Target, trials: list[Trial], position: int) -> bool:
    """Whether the case in this position is wrong in a batch of these."""
    verdicts = verdicts_in_batch(target, trials)
    return verdicts is not None and verdicts[position].failed


def _spoils_another_op(target: Target, trials: list[Trial], position: int) -> bool:
    """Whether a case of another op is wrong too, once it stands in this position."""
    others = (i for i, trial in enumerate(trials) if _main_op(trial) != _main_op(trials[position]))
    if (other := next(others, None)) is None:
        return False
    swapped = list(trials)
    swapped[position], swapped[other] = trials[other], trials[position]
    return _spoils(target, swapped, position)


def _fewest(target: Target, trials: list[Trial], position: int) -> list[Trial]:
    """The batch without each case that the wrong answer does not need, as far as there is time."""
    with contextlib.suppress(OutOfTime):
        for index in reversed(range(len(trials))):
            rest = trials[:index] + trials[index + 1 :]
            moved = position - 1 if index < position else position
            if index != position and _spoils(target, rest, moved):
                trials, position = rest, moved
    return trials


def only_in_a_batch(target: Target, fault: BatchOnlyFault) -> Explained | None:
    """The finding for a case that is right alone. None if a neighbour's own fault is what spoils it."""
    victim, position = fault.trials[fault.position], fault.position
    # Copies of the case stand in for neighbours that fail alone, so that the model keeps its size.
    trials = [victim if i in fault.faulty else trial for i, trial in enumerate(fault.trials)]
    repeats = anywhere = False
    with contextlib.suppress(OutOfTime):
        if repeats := _spoils(target, trials, position):
            anywhere = _spoils_another_op(target, trials, position)
            trials = _fewest(target, trials, position)
    if fault.faulty and not repeats:
        return None
    trial = joined(trials)
    verdicts = []
    budget = budget_for(target, Kind.WRONG_VALUE)
    with contextlib.suppress(OutOfTime):
        verdicts = series(target, trial, budget.repeats if repeats else budget.series)
    failures = [verdict for verdict in verdicts if verdict.failed]
    # The outputs of the first verdict are those of one case, and not of the joined model.
    example = Mismatch(trial, failures[0] if failures else fault.verdict._replace(actual=None))
    unsteady = None
    if len(failures) < len(verdicts):
        unsteady = Unsteady(failed=len(failures) + 1, calls=len(verdicts) + 1, anywhere=anywhere)
    op, nodes = _main_op(victim), len(trial.case.nodes)
    cause = replace(
        described(target, example, Trigger(steps=[StepTrigger(ops=[op])]), Blame([], None)),
        id=batched_id(target.spec.name, example.kind, None if anywhere else op),
        batched=True,
        sighting=InBatch(len(trials), nodes, anywhere),
        unsteady=unsteady,
    )
    reword(cause)
    return Explained(cause, example)
