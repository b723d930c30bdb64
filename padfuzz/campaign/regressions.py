"""Cases that an old target gets right and a new one does not. This is a job's work, as in `tasks`.

One difference between two calls may be chance. So each is tried again on both targets before it is held
against the new one, and is then reduced with both as judges.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from padfuzz.campaign.replays import Stored
from padfuzz.campaign.session import session_for
from padfuzz.campaign.tasks import Setup
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.outputs import open_questions, permits_anything
from padfuzz.judge.severity import Severity, is_usual, severity_of, worst
from padfuzz.judge.target import TOO_NEW, Target
from padfuzz.judge.verdict import Kind, Verdict, family, mismatch, signature_of
from padfuzz.model.plan import Plan
from padfuzz.reduce.driver import minimize
from padfuzz.store.entry import Finding, as_text, case_files, finding_of
from padfuzz.targets.base import Role
from padfuzz.triage.blame import Blame
from padfuzz.triage.evidence import RightBefore
from padfuzz.triage.identify import digest, id_of
from padfuzz.triage.location import Location, as_plan
from padfuzz.triage.pipeline import budget_for, described
from padfuzz.triage.probe import Mismatch, same_symptom
from padfuzz.triage.wording import reword

# If two targets fail by chance at one rate, one fails so often and the other never by a chance of 1 in 1,000.
_ENOUGH_FAILURES = 10
_HANG_REDUCE_CALLS = 6  # Each may take the whole time limit.


class Suspect(NamedTuple):
    """A case that the old target got right and the new one did not, when each was first asked."""

    case: Plan | Stored
    """A drawn case, or a corpus entry."""
    verdict: Verdict | None = None
    """The new target's, for a drawn case."""
    cause: str = ""
    """The id of the entry, or of the finding that the mismatch was put down to."""
    number: int | None = None
    """Of a case that the report counts, from 0."""
    new_refusal: bool = False
    """It was declined for a reason that the old target never gave. That counts even if it does not repeat."""


class Regression(NamedTuple):
    """Suspects that fail alike, one of which was confirmed."""

    suspects: list[Suspect]
    severity: Severity
    message: str
    graph: str
    """The smallest example, as text."""
    finding: Finding | None
    """A new one, with its entry's files, where the suspects have no cause yet."""
    files: dict[str, bytes]


def failure(target: Target, trial: Trial) -> Verdict | None:
    """What goes wrong in a case that another build gets right. That build shows that a refusal is no gap."""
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
    return mismatch(Kind.ERROR, reply.value.encode(errors="replace").decode() or verdict.message, reply.site)


def _confirmed(old: Target, new: Target, suspect: Suspect, trial: Trial) -> Verdict | None:
    """The new target's failure, if the old target is right every time and it is not down to chance."""
    first = failure(new, trial)
    if first is None and suspect.verdict and suspect.new_refusal:
        first = mismatch(Kind.ERROR, suspect.verdict.message)
    if first is None:
        return None
    calls = budget_for(new if new.info.slow else old, Mismatch(trial, first).kind).rechecks
    if not all(old.judge(trial).right for _ in range(calls)):
        return None
    failures = 1
    for _ in range(calls):
        if suspect.new_refusal or failures >= min(calls, _ENOUGH_FAILURES):
            return first
        if failure(new, trial):
            failures += 1
    return None


def _reduced(old: Target, new: Target, start: Mismatch, opsets: Sequence[int]) -> Mismatch:
    verdicts = {start.trial.fingerprint: start.verdict}

    def still_regresses(trial: Trial) -> bool:
        verdict = failure(new, trial) if old.judge(trial).right else None
        if verdict is None or not same_symptom(verdict, start.verdict):
            return False
        verdicts[trial.fingerprint] = verdict
        return True

    calls = _HANG_REDUCE_CALLS if start.kind is Kind.HANG else budget_for(new, start.kind).reduce_calls
    smallest = minimize(start.trial, still_regresses, calls, opsets=opsets, keep_op=True)
    # The reducer renames the values of its result, which is one more change.
    return Mismatch(smallest, verdicts[smallest.fingerprint]) if still_regresses(smallest) else start


def _severity(kind: Kind, trial: Trial | None) -> Severity:
    """A refusal that the spec permits is as low as a fault in a form that exporters do not write."""
    if trial is None:
        return severity_of(kind)
    permitted = kind is Kind.ERROR and bool(open_questions(trial.truth))
    return severity_of(kind, usual=is_usual(trial) and not permitted)


def _finding(old: Target, new: Target, example: Mismatch) -> Finding:
    """For a regression that triage did not see, as a refusal, or could not explain."""
    trial, verdict = example
    cause = described(new, example, Location.of(trial).as_trigger(), Blame([], None))
    cause.id = digest(id_of(cause), "regression")
    if new.judge(trial).failed:
        cause.provisional = True
    else:
        cause.rule = "A build answers each case that the build before it got right."
    cause.sighting = RightBefore(" ".join(as_text(trial.model).split()), sorted(open_questions(trial.truth)))
    reword(cause)
    return finding_of(cause, example, new.version, [f"{old.spec.name} {old.version}"], verdict.after)


class _Group:
    """A confirmed suspect's smallest example, and the suspects that fail as it does."""

    def __init__(self, look: object, example: Mismatch) -> None:
        self.look, self.example = look, example
        self.ops = {node.op for node in example.trial.case.nodes}
        self.suspects: list[Suspect] = []
        self.severity = Severity.LOW

    def takes(self, suspect: Suspect, trial: Trial) -> bool:
        if _look(suspect) != self.look:
            return False
        # A target may give one reason for declining several ops. An opset is lost for all ops at once.
        whatever_the_ops = bool(suspect.cause) or suspect.verdict == TOO_NEW
        return whatever_the_ops or self.ops <= {node.op for node in trial.case.nodes}

    def add(self, suspect: Suspect, trial: Trial) -> None:
        self.suspects.append(suspect)
        own = _severity(self.example.kind, as_plan(trial) if isinstance(suspect.case, Stored) else trial)
        self.severity = worst(self.severity, own)


def _look(suspect: Suspect) -> object:
    """What suspects have in common if they fail alike."""
    if suspect.cause or suspect.verdict is None:
        return suspect.cause
    return family(suspect.verdict.kind), signature_of(suspect.verdict.message)


def _groups(
    old: Target, new: Target, suspects: list[Suspect], strict: bool, opsets: Sequence[int]
) -> list[_Group]:
    def trial_of(case: Plan | Stored) -> Trial:
        return case.trial() if isinstance(case, Stored) else from_plan(case, strict=strict)

    groups: list[_Group] = []
    # Those without an open question come first, since they make better examples. Then the smallest do.
    trials = [(suspect, trial_of(suspect.case)) for suspect in suspects]
    trials.sort(key=lambda pair: (bool(open_questions(pair[1].truth)), len(pair[1].model)))
    for suspect, trial in trials:
        group = next((group for group in groups if group.takes(suspect, trial)), None)
        if group is None and (verdict := _confirmed(old, new, suspect, trial)):
            example = Mismatch(trial, verdict)
            if not isinstance(suspect.case, Stored):  # An entry's case is small already.
                example = _reduced(old, new, example, opsets)
            group = _Group(_look(suspect), example)
            groups.append(group)
        if group:
            group.add(suspect, trial)
    return groups


def find_regressions(setup: Setup, suspects: list[Suspect], opsets: Sequence[int]) -> list[Regression]:
    """Groups the suspects, and reduces each example within `opsets`. What does not repeat is left out."""
    old, new = (session_for(setup.run, spec, setup.timeout, setup.deadline).target for spec in setup.specs)
    regressions = []
    with old.limited(old.patience), new.limited(new.patience):
        for group in _groups(old, new, suspects, setup.strict, opsets):
            trial, verdict = group.example
            finding = None if group.suspects[0].cause else _finding(old, new, group.example)
            if finding:
                finding.severity = group.severity
            graph, files = as_text(trial.model), case_files(trial)
            regressions.append(
                Regression(group.suspects, group.severity, verdict.message, graph, finding, files)
            )
    return regressions
