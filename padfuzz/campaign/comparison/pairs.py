"""Judging the same cases on an old and a new target, and noting where they differ. This runs in a job."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from padfuzz.campaign.comparison.lost_rewrites import ops_of
from padfuzz.campaign.recipes import Recipe, recipe_of, try_trial_of
from padfuzz.campaign.replays import Stored
from padfuzz.campaign.report import Tally
from padfuzz.campaign.session import TargetSession
from padfuzz.campaign.sources import Cases, NumberedCase
from padfuzz.campaign.tasks import Setup
from padfuzz.campaign.tasks.cases import FailedCase
from padfuzz.campaign.verification import left_alone, rewrites_graphs
from padfuzz.campaign.watchers.variants import count_variant, rewrote
from padfuzz.environments.spec import Spec
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.outputs import open_questions
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Status, Verdict
from padfuzz.model.plan import Plan
from padfuzz.targets.base import Role
from padfuzz.triage.planless import decided
from padfuzz.triage.reduce import Keep
from padfuzz.triage.variants import beside, is_right_for_any_data, rightly_rewritten

_ROUNDING = 1e-2  # Relative and absolute. Half precision, summed in another order, stays within it.
_STEADY_ANSWERS = 3  # What uninitialised memory gives is no answer, and is seldom the same so many times.


class DifferentAnswers(NamedTuple):
    """A case in which the spec permits several answers, and the two targets give different ones."""

    ambiguity: str
    old: str
    new: str


class OneSide(NamedTuple):
    """How one of the two targets did on some cases."""

    tally: Tally
    mismatches: list[FailedCase]


@dataclass
class Pairing:
    """The result of `judge_pairs`."""

    old: OneSide
    new: OneSide
    only_old_right: list[FailedCase] = field(default_factory=list)
    """The cases that only the old target got right, with the new one's verdict, which may be a refusal."""
    left_alone: list[Recipe] = field(default_factory=list)
    """The cases that the old target rewrote rightly, and the new one does not rewrite."""
    kept: Counter[str] = field(default_factory=Counter)
    """The graphs that both rewrite rightly, counted by their ops."""
    different_answers: list[DifferentAnswers] = field(default_factory=list)


def judge_pairs(setup: Setup, cases: Cases) -> Pairing:
    """Judges the same cases on both targets. They are drawn at opsets that both read."""
    old_session, new_session = map(setup.session, setup.specs)
    old = old_session.target
    new = new_session.target
    keep = cases.source.keep
    drawn = list(cases.each(min(old.max_opset, new.max_opset)))
    trials = {}
    for number, recipe, *_ in drawn:
        if recipe and (trial := try_trial_of(recipe, strict=setup.strict)):
            trials[number] = trial
    old_side, old_verdicts = _judge_side(old_session, drawn, trials, keep)
    new_side, new_verdicts = _judge_side(new_session, drawn, trials, keep)
    pairing = Pairing(old_side, new_side)
    for (number, trial), before, after in zip(trials.items(), old_verdicts, new_verdicts, strict=True):
        if before.right and not after.right:
            pairing.only_old_right.append(FailedCase(number, recipe_of(trial), keep, after))
        newly_declined = before.right and after.status is Status.UNSUPPORTED
        if trial.truth.ambiguities and not (before.failed or after.failed or newly_declined):
            pairing.different_answers += _different_answers(old, new, trial, before, after)
        if _can_compare_rewrites(old, new, trial, before, after) and rewrote(old, trial, before):
            if rewrote(new, trial, after):
                pairing.kept[ops_of(trial)] += 1
            elif is_right_for_any_data(old, trial):
                pairing.left_alone.append(recipe_of(trial))
    return pairing


def _judge_side(
    session: TargetSession, cases: list[NumberedCase], trials: dict[int, Trial], keep: Keep
) -> tuple[OneSide, list[Verdict]]:
    """Judges the trials on one target. A case that has no trial has no answer, and counts as ambiguous."""
    tally = Tally(cases=len(cases), ambiguous=len(cases) - len(trials))
    started = time.monotonic()
    verdicts = dict(zip(trials, session.judge(list(trials.values())), strict=True))
    tally.seconds = time.monotonic() - started
    mismatches = []
    for number, _, variant_of, *_ in cases:
        if number not in trials:
            if variant_of:
                tally.count_variant(variant_of, unjudged=True)
            continue
        trial, verdict = decided(session.target, trials[number], verdicts[number])
        tally.count(verdict)
        if variant_of:
            count_variant(tally, variant_of, session.target, trial, verdict)
        if session.target.role is Role.OPTIMIZER:
            tally.count_watched(changed=verdict.after is not None)
        if verdict.failed:
            mismatches.append(FailedCase(number, recipe_of(trial), keep, verdict))
    return OneSide(tally, mismatches), list(verdicts.values())


def _can_compare_rewrites(old: Target, new: Target, trial: Trial, before: Verdict, after: Verdict) -> bool:
    """Whether both targets have rewrites, and are right on a case that could show a lost one."""
    if any(target.role is Role.RUNTIME and not target.passes for target in (old, new)):
        return False
    # Where an operand is a graph input, a rewrite may be right only for the values that this case has.
    if len(trial.case.inputs) != 1:
        return False
    return before.status is Status.PASSED and after.right


def _different_answers(
    old: Target, new: Target, trial: Trial, before: Verdict, after: Verdict
) -> list[DifferentAnswers]:
    """Returns how the two targets differ on an ambiguous case that neither gets wrong."""
    new_sides = dict(after.readings)
    changes = [
        DifferentAnswers(ambiguity, side, new_sides[ambiguity])
        for ambiguity, side in dict(before.readings).items()
        if ambiguity in new_sides and new_sides[ambiguity] != side
    ]
    if changes:
        return changes
    # No named side differs. Between two runtimes, the answers themselves can still be compared.
    if old.role is not Role.RUNTIME or new.role is not Role.RUNTIME:
        return []
    ambiguity = " + ".join(sorted(trial.truth.ambiguities))
    if before.right and after.right:
        if _steadily_differ(old, new, trial):
            return [DifferentAnswers(ambiguity, "some values", "other values")]
    elif open_questions(trial.truth):
        if before.right:
            return [DifferentAnswers(ambiguity, "an answer", "no answer")]
        if after.right:
            return [DifferentAnswers(ambiguity, "no answer", "an answer")]
    return []


def _steadily_differ(old: Target, new: Target, trial: Trial) -> bool:
    """Whether two runtimes give different outputs, and each gives the same ones every time."""
    old_outputs = _outputs(old, trial)
    new_outputs = _outputs(new, trial)
    if not _differ(old_outputs, new_outputs):
        return False
    for target, first in ((old, old_outputs), (new, new_outputs)):
        for _ in range(_STEADY_ANSWERS - 1):
            if _differ(first, _outputs(target, trial)):
                return False
    return True


def _outputs(target: Target, trial: Trial) -> list[np.ndarray] | None:
    reply = target.ask("run", target.readable(trial), trial.case.inputs)
    return reply.value if reply.status == "outputs" else None


def _differ(first: list[np.ndarray] | None, second: list[np.ndarray] | None) -> bool:
    """Whether there are two answers, and they differ by more than rounding."""
    if first is None or second is None:
        return False
    return not all(
        a.shape == b.shape and np.allclose(a, b, _ROUNDING, _ROUNDING, equal_nan=True)
        for a, b in zip(first, second, strict=True)
    )


def rewrites_near_entries(setup: Setup, spec: Spec, entries: list[Stored]) -> list[list[str]]:
    """Returns, for each entry, the names of the graphs near its example that a target rewrites rightly."""
    target = setup.session(spec).target
    names = []
    with target.limited(target.patience):
        for entry in entries:
            finding = entry.finding
            if rewrites_graphs(target, finding):
                names.append(rightly_rewritten(target, finding, beside(finding, entry.trial())))
            else:
                names.append([])
    return names


def left_alone_near_entries(setup: Setup, spec: Spec, entries: list[Stored]) -> list[Plan]:
    """Returns the graphs near these entries' examples that were rightly rewritten, and no longer are."""
    target = setup.session(spec).target
    plans = []
    with target.limited(target.patience):
        for entry in entries:
            trials, _ = left_alone(target, entry.finding, entry.trial())
            plans += [trial.plan for trial in trials]
    return plans
