"""Confirming, grouping and minimizing the cases that an old target gets right and a new one does not.

One difference between two calls may be chance. So each case is tried again on both targets before it is held
against the new one, and is then minimized with both as judges. This runs in a job.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.campaign.recipes import Recipe, trial_of
from padfuzz.campaign.replays import Stored
from padfuzz.campaign.tasks import Setup
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.error_signature import signature_of
from padfuzz.judge.outputs import open_questions, permits_anything
from padfuzz.judge.severity import Severity, is_usual, severity_of, worst
from padfuzz.judge.target import TOO_NEW, Target
from padfuzz.judge.verdict import Kind, Verdict, family, mismatch
from padfuzz.reduce.driver import minimize
from padfuzz.store.finding import Finding, as_text, finding_of
from padfuzz.store.layout import case_files
from padfuzz.targets.base import Role
from padfuzz.triage.blame import Blame
from padfuzz.triage.budget import budget_for
from padfuzz.triage.describe import described
from padfuzz.triage.evidence import RightBefore
from padfuzz.triage.ids import digest, id_of
from padfuzz.triage.location import Location, as_plan
from padfuzz.triage.planless import described_as_model, has_plan, minimized, with_right_outputs
from padfuzz.triage.probe import Mismatch, same_symptom
from padfuzz.triage.unlearnt import HANG_REDUCE_CALLS
from padfuzz.triage.wording import reword

# If both targets fail at random at one rate, the chance that so many failures all hit one is 1 in 1,000.
_ENOUGH_FAILURES = 10


class Suspect(NamedTuple):
    """A case that the old target got right and the new one did not, when each was first asked."""

    case: Recipe | Stored
    """A drawn case, or a corpus entry."""
    verdict: Verdict | None = None
    """The new target's verdict. An entry has none."""
    cause: str = ""
    """The id of the entry, or of the finding that the mismatch was put down to."""
    number: int | None = None
    """The number of the case, if it is one that the report counts."""
    new_refusal: bool = False
    """It was declined for a reason that the old target never gave. That counts even if it does not repeat."""


class Regression(NamedTuple):
    """A group of suspects that fail alike, one of which was confirmed."""

    suspects: list[Suspect]
    severity: Severity
    message: str
    """What goes wrong in the smallest example."""
    graph: str
    """The smallest example, as text."""
    finding: Finding | None
    """A new finding, if the suspects have no cause yet."""
    files: dict[str, bytes]
    """The other files of that finding's entry."""


def failure(target: Target, trial: Trial) -> Verdict | None:
    """Returns what goes wrong in a case that another build gets right, or None if nothing does.

    A refusal counts as an error here, since the other build shows that the case was supported.
    """
    verdict = target.judge(trial)
    if verdict.failed:
        return verdict
    if verdict is TOO_NEW:
        return mismatch(Kind.ERROR, f"it reads no opset above {target.max_opset}")
    # Where any value is permitted, the other build's answer has shown nothing.
    if verdict.right or permits_anything(trial.truth):
        return None
    if target.role is Role.RUNTIME:
        reply = target.ask("run", target.readable(trial), trial.case.inputs)
    else:
        reply = target.ask("optimize", target.readable(trial), {})
    if reply.status not in ("error", "unsupported"):
        return None  # It does answer, and padfuzz cannot tell whether rightly.
    message = reply.value.encode(errors="replace").decode()  # A lone surrogate could not be saved as JSON.
    return mismatch(Kind.ERROR, message or verdict.message, reply.site)


def _confirmed(old: Target, new: Target, suspect: Suspect, trial: Trial) -> Verdict | None:
    """Returns the new target's failure, if it repeats and the old target is right every time."""
    first = failure(new, trial)
    if first is None and suspect.verdict and suspect.new_refusal:
        first = mismatch(Kind.ERROR, suspect.verdict.message)
    if first is None:
        return None
    slower = new if new.info.slow else old
    calls = budget_for(slower, Mismatch(trial, first).kind).rechecks
    if not all(old.judge(trial).right for _ in range(calls)):
        return None
    if suspect.new_refusal:
        return first
    failures = 1
    for _ in range(calls):
        if failures >= min(calls, _ENOUGH_FAILURES):
            return first
        if failure(new, trial):
            failures += 1
    return None


def _reduced(old: Target, new: Target, start: Mismatch, opsets: Sequence[int]) -> Mismatch:
    """Returns the smallest case that the old target gets right, and the new one fails with this symptom."""
    verdicts = {start.trial.fingerprint: start.verdict}

    def still_regresses(trial: Trial) -> bool:
        if not old.judge(trial).right:
            return False
        verdict = failure(new, trial)
        if verdict is None or not same_symptom(verdict, start.verdict):
            return False
        verdicts[trial.fingerprint] = verdict
        return True

    calls = HANG_REDUCE_CALLS if start.kind is Kind.HANG else budget_for(new, start.kind).reduce_calls
    if has_plan(start.trial):
        smallest = minimize(start.trial, still_regresses, calls, opsets=opsets, keep_op=True)
    else:
        smallest = start.trial if start.kind is Kind.HANG else minimized(new, start.trial, still_regresses)
    # The reducer renames the values of its result, which is one more change.
    if not still_regresses(smallest):
        return start
    return Mismatch(smallest, verdicts[smallest.fingerprint])


def _severity(kind: Kind, trial: Trial | None) -> Severity:
    """Grades one suspect. A refusal that the spec permits counts like a form that exporters do not write."""
    if trial is None:
        return severity_of(kind)
    permitted = kind is Kind.ERROR and bool(open_questions(trial.truth))
    return severity_of(kind, usual=is_usual(trial) and not permitted)


def _finding(old: Target, new: Target, example: Mismatch) -> Finding:
    """Makes the finding for a regression that has none: a refusal, or a mismatch that was not explained."""
    trial, verdict = example
    if has_plan(trial):
        cause = described(new, example, Location.of(trial).as_trigger(), Blame([], None))
        cause.id = digest(id_of(cause), "regression")
    else:
        cause = described_as_model(new, example, [], [])
        cause.id = digest(cause.target, cause.trigger, family(cause.kind), cause.signature, "regression")
    if new.judge(trial).failed:
        cause.provisional = True
    else:
        cause.rule = "A build answers each case that the build before it got right."
    graph_on_one_line = " ".join(as_text(trial.model).split())
    cause.sighting = RightBefore(graph_on_one_line, sorted(open_questions(trial.truth)))
    reword(cause)
    return finding_of(cause, example, new.version, [f"{old.spec.name} {old.version}"], verdict.after)


def _symptom(suspect: Suspect) -> object:
    """Returns what suspects have in common if they fail alike: their cause, or else their kind and error."""
    if suspect.cause or suspect.verdict is None:
        return suspect.cause
    return family(suspect.verdict.kind), signature_of(suspect.verdict.message)


class _SuspectGroup:
    """A confirmed suspect's smallest example, and the suspects that fail as it does."""

    def __init__(self, symptom: object, example: Mismatch) -> None:
        self.example = example
        self.suspects: list[Suspect] = []
        self.severity = Severity.LOW
        self._symptom = symptom
        self._ops = {node.op for node in example.trial.case.nodes}

    def matches(self, suspect: Suspect, trial: Trial) -> bool:
        """Whether a suspect belongs in this group."""
        if _symptom(suspect) != self._symptom:
            return False
        if suspect.cause or suspect.verdict == TOO_NEW:
            return True  # An opset is lost for all ops at once.
        # A target may give one reason for declining several ops, and each of those is a loss of its own.
        return self._ops <= {node.op for node in trial.case.nodes}

    def add(self, suspect: Suspect, trial: Trial) -> None:
        """Adds a suspect. The group is as severe as the worst of its suspects."""
        self.suspects.append(suspect)
        with_plan = trial if has_plan(trial) else as_plan(trial)
        self.severity = worst(self.severity, _severity(self.example.kind, with_plan))


def _groups(
    old: Target, new: Target, suspects: list[Suspect], strict: bool, opsets: Sequence[int]
) -> list[_SuspectGroup]:
    """Sorts the suspects into groups. One that fits in no group starts another, if it is confirmed."""

    def trial_for(case: Recipe | Stored) -> Trial:
        return case.trial() if isinstance(case, Stored) else trial_of(case, strict=strict)

    trials = [(suspect, trial_for(suspect.case)) for suspect in suspects]
    # The first of a group gives its example. Cases that are not ambiguous are best, and then small ones.
    trials.sort(key=lambda pair: (bool(open_questions(pair[1].truth)), len(pair[1].model)))
    groups: list[_SuspectGroup] = []
    for suspect, trial in trials:
        group = next((group for group in groups if group.matches(suspect, trial)), None)
        if group is None:
            verdict = _confirmed(old, new, suspect, trial)
            if verdict is None:
                continue
            example = Mismatch(trial, verdict)
            if not isinstance(suspect.case, Stored):  # An entry's case is small already.
                example = _reduced(old, new, example, opsets)
            group = _SuspectGroup(_symptom(suspect), example)
            groups.append(group)
        group.add(suspect, trial)
    return groups


def find_regressions(setup: Setup, suspects: list[Suspect], opsets: Sequence[int]) -> list[Regression]:
    """Groups the suspects, and minimizes each example within `opsets`. What does not repeat is left out."""
    old, new = (setup.session(spec).target for spec in setup.specs)
    regressions = []
    with old.limited(old.patience), new.limited(new.patience):
        for group in _groups(old, new, suspects, setup.strict, opsets):
            trial, verdict = group.example
            finding = None
            if not group.suspects[0].cause:
                if not has_plan(trial):
                    verdict = with_right_outputs(new, group.example)
                finding = _finding(old, new, Mismatch(trial, verdict))
                finding.severity = group.severity
            regression = Regression(
                suspects=group.suspects,
                severity=group.severity,
                message=verdict.message,
                graph=as_text(trial.model),
                finding=finding,
                files=case_files(trial, verdict.expected),
            )
            regressions.append(regression)
    return regressions
