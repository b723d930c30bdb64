"""Explaining the examples of old entries anew, so that each id and link leads to what its case shows."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterable
from enum import Enum, auto
from itertools import chain, islice

from msgspec.structs import replace
from refiling import copy_entry, keep_entry, restore_ids, take_back_ids, withdraw_entry

from padfuzz.campaign import filing, tasks
from padfuzz.campaign.changes import way_of
from padfuzz.campaign.engine import Options, setup_for
from padfuzz.campaign.replays import Result, replayed
from padfuzz.campaign.session import close_sessions, session_for
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.environments.spec import Spec
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.ops import MISREADINGS
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.triage.bounds import locations_inside
from padfuzz.triage.cause import Cause
from padfuzz.triage.confirm import Flaky
from padfuzz.triage.disguises import known_in_disguise
from padfuzz.triage.evidence import ByNames
from padfuzz.triage.identify import precedence
from padfuzz.triage.known_models import KnownModels
from padfuzz.triage.location import Location, locations
from padfuzz.triage.names import is_due_to
from padfuzz.triage.pipeline import Explained, explain_as_it_is
from padfuzz.triage.predict import predicts
from padfuzz.triage.probe import Mismatch, Prober, same_symptom
from padfuzz.triage.recognize import recognize
from padfuzz.triage.reduce import Keep
from padfuzz.triage.route import cause_of, known_cause_of
from padfuzz.triage.variants import across, example_of
from padfuzz.triage.wording import reword

_CASES_ACROSS = 400  # Twice as many as verifying a fix takes.
_FAULTS_AT_ONCE = 2  # So many are filed from one example, before it is learnt from as it is.
_KEEP = Keep(op_and_kind=True, symptom=True)
"""A stored example is small already. With a plainer op or another kind, it could slip into another bug."""


def reexplain(spec: Spec, old: list[Entry], made: Corpus) -> list[str]:
    """Explains a target's old entries anew, and saves the result in the empty corpus `made`.

    Of several entries with one cause, the first by `precedence` keeps its id. An id goes only to a cause that
    the entry's example has, and without one that is learnt from the example as it is. Returns the ids of
    those that were only copied, for a replay to judge.
    """
    take_back_ids(old)
    explainer = _Explainer(spec, made)
    waiting = deque((entry, 0) for entry in _in_order(explainer.target, old))
    while waiting:
        entry, turn = waiting.popleft()
        if explainer.take_turn(entry, turn) is _Next.WAIT:
            waiting.append((entry, turn + 1))
    close_sessions()
    copied = [
        entry.finding.id for entry in made.entries() if entry.finding.id not in explainer.tracker.entries
    ]
    restore_ids(made, old)
    return copied


class _Next(Enum):
    """What becomes of an old entry after its turn."""

    DONE = auto()
    WAIT = auto()
    """It gets another turn after all the others, when more causes are known."""


class _Explainer:
    """Finds the causes of one target's old entries, and files them in the corpus `made`."""

    def __init__(self, spec: Spec, made: Corpus) -> None:
        self.made = made
        self.setup = setup_for([spec], Options())
        self.tracker = FindingTracker(made, [], spec)
        self.tracker.open(tasks.start_target(self.setup, spec, []))
        self.session = session_for(self.setup.run, spec, None, self.setup.deadline)
        self.target = self.session.target
        self.target.timeout = self.target.patience

    def take_turn(self, entry: Entry, turn: int) -> _Next:
        """Files, keeps or withdraws an entry, unless it has to wait. Its first turn has the number 0."""
        tracker, finding = self.tracker, entry.finding
        if steady := next((known for known in tracker.causes if filing.is_lucky_case_of(known, entry)), None):
            filing.inherit_from(tracker, steady.id, finding)
            return _Next.DONE
        result, verdict = replayed(self.target, finding, entry.trial)
        if not verdict.failed:
            return self._take_passing(entry, result, verdict, turn)
        prober = Prober(self.target, tracker.causes, self.session.experience)
        if mismatch := _mismatch_of_its_kind(prober, entry, verdict):
            return self._explain(entry, prober, mismatch, turn)
        if turn == 0:  # It fails in this way only as it is saved, perhaps in a node that a later entry has.
            return _Next.WAIT
        if known := _cause_as_saved(prober, Mismatch(entry.trial, verdict), tracker, finding):
            filing.inherit_from(tracker, known.id, finding)
        else:
            keep_entry(entry, self.made)
        return _Next.DONE

    def _take_passing(self, entry: Entry, result: Result, verdict: Verdict, turn: int) -> _Next:
        """Decides on an entry whose example does not fail."""
        finding, version = entry.finding, self.target.version
        if result is Result.OUT_OF_REACH and verdict.right:  # Its pass says nothing of the fault.
            keep_entry(entry, self.made)
        elif finding.unsteady and verdict.right and version in finding.fails_on:  # Nor does luck.
            if turn == 0:  # Its steady cause may come later.
                return _Next.WAIT
            keep_entry(entry, self.made)
        elif reason := _why_no_fault(entry, self.target, verdict):
            withdraw_entry(entry, reason, self.made)
        else:
            copy_entry(entry, _to_verify(finding, version), self.made)
        return _Next.DONE

    def _explain(self, entry: Entry, prober: Prober, mismatch: Mismatch, turn: int) -> _Next:
        """Takes an entry's example through triage, and files the cause if the example really has it."""
        tracker, finding = self.tracker, entry.finding
        models = KnownModels(self.target, tracker.planless)
        try:
            cause = cause_of(prober, mismatch, tracker.unsteady, _KEEP, models)
        except Flaky:
            slow = "it is slow, but ends when it is given more time"
            withdraw_entry(
                entry, slow if finding.kind is Kind.HANG else "its failure did not repeat", self.made
            )
            return _Next.DONE
        if isinstance(cause, Explained):
            is_unchanged = cause.example.trial.fingerprint == mismatch.trial.fingerprint
            reached, fits = cause.cause, is_unchanged or _accounts_for(prober, cause.cause, mismatch)
        else:
            reached, fits = cause, _is_hit_of(prober, cause, mismatch)
        loses_its_misreading = finding.misreading and not reached.misreading
        if turn == 0 and (not fits or loses_its_misreading):
            return _Next.WAIT  # Once that fault is known, reduction steers clear of it.
        if not fits:
            return self._after_another_fault(entry, prober, mismatch, cause, turn)
        if turn > 1 and reached.id in tracker.lines:
            # Its example has a second fault, and would make a poor one for the finding that it joins.
            filing.inherit_from(tracker, reached.id, finding)
        else:
            self._file(cause, finding)
        return _Next.DONE

    def _after_another_fault(
        self, entry: Entry, prober: Prober, mismatch: Mismatch, other: Cause | Explained, turn: int
    ) -> _Next:
        """Decides on an entry whose example has led triage to a cause that does not account for it."""
        finding = entry.finding
        if not finding.learnt or finding.kind is Kind.HANG:
            keep_entry(entry, self.made)
        elif isinstance(other, Explained) and turn <= _FAULTS_AT_ONCE:
            # No other entry has brought that fault, so it is made known for the next turn.
            filing.add(self.tracker, tasks.discovery_of(self.setup, self.target, 0, other))
            return _Next.WAIT
        elif own := _cause_without_reducing(prober, mismatch, is_known=isinstance(other, Cause)):
            self._file(own, finding)
        else:
            keep_entry(entry, self.made)
        return _Next.DONE

    def _file(self, cause: Cause | Explained, old: Finding) -> None:
        """Files the cause of an old entry's example, so that the old id leads to it."""
        if isinstance(cause, Explained):
            discovery = tasks.discovery_of(self.setup, self.target, 0, cause)
            if discovery.finding.id not in self.tracker.lines and old.kind in discovery.finding.kinds:
                discovery.finding.id = old.id
            id = filing.add(self.tracker, discovery)
        else:
            id = cause.id
        filing.inherit_from(self.tracker, id, old)


def _in_order(target: Target, old: list[Entry]) -> list[Entry]:
    """The entries by `precedence`, but last those whose example may only be a case of the others.

    A cause is compared only with those that are known before it. So a special case must wait for the general
    one, or for both of the faults that it combines. But a misreading waits only for another, as it says more
    than any trigger. Faults in names come first, since the reduction of any example may run into them.
    """
    ways: list[Cause] = [
        replace(way, id=entry.finding.id)
        for entry in old
        if entry.finding.explains_others
        for way in (way_of(entry), *entry.finding.ways)
    ]

    def is_a_case_of_others(entry: Entry) -> bool:
        finding = entry.finding
        # Asking about a hang takes the whole time limit.
        example = (
            example_of(finding, entry.trial) if finding.learnt and finding.kind is not Kind.HANG else None
        )
        others = [way for way in ways if way.id != finding.id and (way.misreading or not finding.misreading)]
        prober = Prober(target, others)
        mismatch = prober.mismatch(example.trial) if example else None
        if mismatch is None:
            return False
        is_hit = isinstance(recognize(prober, mismatch), Cause)
        return is_hit or known_in_disguise(prober, mismatch, finding.misreading) is not None

    def turn_of(entry: Entry) -> tuple[int, ...]:
        is_in_names, case = isinstance(entry.finding.sighting, ByNames), entry.trial.case
        # Of two that are cases of each other, the smaller example may be a part of the larger.
        wait = len(case.nodes) + len(case.initializers) if is_a_case_of_others(entry) else 0
        return not is_in_names, wait, *precedence(entry.finding)

    return sorted(old, key=turn_of)


def _accounts_for(prober: Prober, cause: Cause, mismatch: Mismatch) -> bool:
    """Whether a cause would give this very mismatch: it predicts the outputs, or has the symptom and trigger.

    Triage edits a case, both to reduce it and to recognize it, and any edit may run into another fault.
    """
    trial, verdict = mismatch
    if isinstance(cause.sighting, ByNames):
        return is_due_to(prober, cause.sighting.names, mismatch)
    if cause.misreading and verdict.actual:
        return predicts((cause.misreading,), trial, verdict.actual, sizes=cause.misreads_shape)
    has_its_symptom = mismatch.kind in cause.also or _fails_alike(cause, verdict)
    return has_its_symptom and (not cause.learnt or any(locations(trial, cause.trigger)))


def _is_hit_of(prober: Prober, known: Cause, mismatch: Mismatch) -> bool:
    """Whether a mismatch that triage took for a known cause has that one's symptom, inside its trigger.

    Its outputs need not be those of the cause's misreading, since a second known fault may be at work too.
    But it must meet the trigger's conditions, since two mistakes can end in one error.
    """
    if _accounts_for(prober, known, mismatch):
        return True
    if isinstance(known.sighting, ByNames):
        return False
    conditions = known.trigger.conditions()
    inside = locations_inside(prober, known, mismatch.trial)
    return _fails_alike(known, mismatch.verdict) and any(all(map(at.meets, conditions)) for at in inside)


def _cause_without_reducing(
    prober: Prober, mismatch: Mismatch, *, is_known: bool
) -> Cause | Explained | None:
    """A cause that an example itself has. None if it does not fail each time.

    If triage has found only known faults in it, that is one of those. Else it is learnt from the example.
    """
    for known in prober.known if is_known else ():
        if known.learnt and _is_hit_of(prober, known, mismatch):
            return known
    with contextlib.suppress(Flaky):
        return explain_as_it_is(prober, mismatch)
    return None


def _cause_as_saved(
    prober: Prober, mismatch: Mismatch, tracker: FindingTracker, old: Finding
) -> Cause | None:
    """The known cause of a saved example, if it lies in its names, or in an op that the entry does not blame.

    Such an op only computes an operand, and the entry's own op is not at fault.
    """
    known = known_cause_of(prober, mismatch, tracker.unsteady) if old.learnt else None
    if known is None:
        return None
    is_elsewhere = isinstance(known.sighting, ByNames) or set(known.trigger.ops).isdisjoint(old.trigger.ops)
    return known if is_elsewhere else None


def _fails_alike(a: Cause | Verdict, b: Verdict) -> bool:
    """Whether two failures are of one kind and, if they are errors, have one signature."""
    return a.kind is b.kind and same_symptom(a, b)


def _why_no_fault(entry: Entry, target: Target, verdict: Verdict) -> str:
    """Why an entry whose example does not fail is withdrawn. Empty if a later release may have fixed it."""
    if verdict.deliberate or verdict.undecided:
        return verdict.message
    if verdict.status is Status.UNSUPPORTED:
        return f"it is a gap, not a bug ({verdict.message})"
    if target.version not in entry.finding.fails_on:
        return ""
    if verdict.status is Status.AMBIGUOUS:
        return f"the spec permits this answer ({', '.join(sorted(entry.trial.truth.ambiguities))})"
    reason = "the release that it was found in gets it right, as it is installed today"
    if target.device:
        reason += f", on {target.device}"
    return reason


def _mismatch_of_its_kind(prober: Prober, entry: Entry, verdict: Verdict) -> Mismatch | None:
    """The mismatch of an entry's example, as a plan. None unless that fails as the entry or its example does.

    Where another fault now hides the entry's own in that example, a case across its trigger is preferred.
    """
    finding = entry.finding
    example = example_of(finding, entry.trial)
    if example is None:
        return None
    locations: Iterable[Location] = [example]
    if verdict.hidden:
        others = across(finding, example, [example], prober.target.max_opset)
        locations = chain([example], islice(others, _CASES_ACROSS))
    for location in locations:
        mismatch = prober.mismatch(location.trial)
        if mismatch and mismatch.kind is finding.kind:
            return mismatch
    mismatch = prober.mismatch(example.trial)
    return mismatch if mismatch and _fails_alike(mismatch.verdict, verdict) else None


def _to_verify(finding: Finding, version: str) -> Finding:
    """A finding whose example passes, reopened so that the next replay verifies the fix on this version.

    One that was verified on this very version stays fixed.
    """
    as_if = MISREADINGS[finding.misreading].__doc__ if finding.misreading else None
    state = finding.state if version in finding.passes_on else "open"
    finding = replace(finding, state=state, behaves_as_if=as_if)
    finding.severity = finding.graded()
    reword(finding)
    return finding
