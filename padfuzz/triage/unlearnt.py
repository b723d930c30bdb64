"""Causes for which no trigger can be learnt, so that each is described by its example.

There are four kinds: a case that fails only as it was written, a hang that is costly to test, a failure that
comes and goes, and one that is saved before it is explained.
"""

from __future__ import annotations

import contextlib

from msgspec.structs import replace

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, family
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops import OPS
from padfuzz.reduce.driver import minimize
from padfuzz.triage.blame import Blame, find_passes
from padfuzz.triage.budget import budget_for
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky, confirm
from padfuzz.triage.describe import TargetFacts, described
from padfuzz.triage.evidence import AsWritten, OnlySlow, Unexplained
from padfuzz.triage.ids import digest, id_of
from padfuzz.triage.location import Location, as_plan
from padfuzz.triage.pipeline import Explained
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.reduce import Keep
from padfuzz.triage.trigger import Key, StepTrigger, Trigger
from padfuzz.triage.unsteady import count_failures
from padfuzz.triage.wording import reword

OUT_OF_TIME = "time ran out before its trigger was learnt"
HANG_REDUCE_CALLS = 6
"""The calls that may be spent on reducing a hang. Each may take the whole time limit."""


def unreduced(target: Target, mismatch: Mismatch, restated: Trial) -> Explained:
    """The cause of a case that fails only as it was written. `restated` is the same case as a plan."""
    example = confirm(target, mismatch, budget_for(target, mismatch.kind).repeats)
    blame = Blame(find_passes(target, mismatch), None)
    cause = described(target, example, Location.of(restated).as_trigger(), blame)
    cause.id = digest(id_of(cause), "unreduced")
    cause.sighting = AsWritten()
    reword(cause)
    return Explained(cause, example)


def costly_hang(target: Target, mismatch: Mismatch, keep: Keep) -> Explained:
    """The cause of a case that hangs each time, and can be told from a slow one only by waiting in full.

    Learning a trigger would take hours, so the case is only made a little smaller. Raises Flaky if the
    case ends when it is given more time.
    """
    example = confirm(target, mismatch, 1)
    with target.limited(target.patience):
        smaller = minimize(
            mismatch.trial,
            lambda t: target.judge(t).kind is Kind.HANG,
            HANG_REDUCE_CALLS,
            opsets=keep.opsets,
        )
        smaller, needs = _as_usual_as_possible(target, smaller)
    if smaller.fingerprint != example.trial.fingerprint:
        try:
            example = confirm(target, example._replace(trial=smaller), 1)
        except Flaky:  # Where the time grows with the case, reduction leads to the very edge of the limit.
            needs = []
    trigger = Location.of(example.trial).as_trigger()
    for key, constraint in trigger.constraints():
        constraint.incidental = key not in needs
        if key in needs:
            constraint.harmless = [key.feature.values[0]]
    cause = described(target, example, trigger, Blame([], None))
    cause.id = digest(id_of(cause), "slow")
    cause.sighting = OnlySlow(target.patience)
    cause.only_unusual = bool(cause.trigger.unusual())
    cause.severity = cause.graded()
    reword(cause)
    return Explained(cause, example)


def _as_usual_as_possible(target: Target, trial: Trial) -> tuple[Trial, list[Key]]:
    """A hanging case without each unusual value that it does not need. The others decide its severity.

    It comes with the features without which it was seen to end in time.
    """
    case = Location.of(trial)
    needs = []
    for key in case.as_trigger().unusual():
        plainer = next(case.with_value(key, key.feature.values[0]), None)
        if plainer is None:
            continue
        if target.judge(plainer.trial).kind is Kind.HANG:
            case = plainer
        else:
            needs.append(key)
    return case.trial, needs


def sometimes(target: Target, mismatch: Mismatch, keep: Keep) -> Explained:
    """The cause of a mismatch that does not come each time. Raises Flaky if the machine may be to blame."""
    example, ops, unsteady = count_failures(target, mismatch, budget_for(target, mismatch.kind), keep.opsets)
    trigger = Location.of(example.trial).as_trigger()
    trigger.ops[:] = ops
    cause = described(target, example, trigger, Blame([], None))
    cause.unsteady = unsteady
    reword(cause)
    where = [] if unsteady.anywhere else [step.ops[0] for step in trigger.steps]
    cause.id = digest(cause.target, "unsteady", family(cause.kind), cause.signature, where)
    return Explained(cause, example)


def _described_as_seen(target: Target | TargetFacts, mismatch: Mismatch) -> Cause:
    """A cause whose trigger only describes the case.

    padfuzz may just have failed on this case. If describing it fails too, its last op alone is named.
    """
    with contextlib.suppress(Exception):
        if trial := as_plan(mismatch.trial):
            cause = described(target, mismatch, Location.of(trial).as_trigger(), Blame([], None))
            return replace(cause, id=id_of(cause))
    ops = [node.op for node in mismatch.trial.case.nodes if node.op in OPS] or [UNDEFINED_OP]
    cause = described(target, mismatch, Trigger(steps=[StepTrigger(ops=ops[-1:])]), Blame([], None))
    return replace(cause, id=digest(cause.target, ops, cause.kind, cause.signature))


def provisional(target: Target | TargetFacts, mismatch: Mismatch, why: str = OUT_OF_TIME) -> Explained:
    """A cause for a mismatch that is not explained yet, so that the fault is not lost.

    The target is not called. `why` says what kept it from being explained.
    """
    cause = _described_as_seen(target, mismatch)
    cause.id = digest(cause.id, "provisional")
    cause.provisional = True
    cause.sighting = Unexplained(why)
    reword(cause)
    return Explained(cause, mismatch)
