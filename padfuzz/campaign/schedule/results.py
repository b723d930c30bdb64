"""Recording the results of one target's tasks: its findings, their hits, and the mismatches still waiting."""

from __future__ import annotations

from collections import Counter, defaultdict

from padfuzz.campaign import filing
from padfuzz.campaign.recipes import trial_of
from padfuzz.campaign.replays import Result
from padfuzz.campaign.report import Tally
from padfuzz.campaign.schedule.waiting import EarlyEntry, WaitingMismatches
from padfuzz.campaign.tasks import (
    Check,
    Checked,
    Discovery,
    EntryTriaged,
    Explain,
    ExplainEntry,
    JudgePlanless,
    Screen,
    Screened,
    Triaged,
    Verified,
    Verify,
    count_fault,
)
from padfuzz.campaign.tasks.cases import FailedCase, NewCause
from padfuzz.campaign.tasks.triaging import Hit, KnownCauses, KnownKinds
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.errors import PadfuzzError
from padfuzz.judge.verdict import Status, Verdict, family
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.triage.cause import Cause
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.unlearnt import OUT_OF_TIME
from padfuzz.triage.unsteady import may_be_the_machine

_MOST_CAUSES_PER_CASE = 3  # A case seldom holds more faults than this.
_MOST_VERIFICATIONS = 12  # An entry's verification starts again after each cause that it finds, up to this.


class ResultRecorder:
    """Files the findings in a task's result, counts its hits, and puts unfinished work back."""

    def __init__(
        self, tracker: FindingTracker, waiting: WaitingMismatches, early: EarlyEntry, tally: Tally
    ) -> None:
        self._tracker = tracker
        self._waiting = waiting
        self._early = early
        self._tally = tally
        self._verifications = Counter[str]()
        """For each entry's id, how often its verification has been started."""
        self._causes_found = defaultdict[int | str, set[str]](set)
        """For the number of a case or the id of a provisional entry, the ids of the causes that it led to."""

    def record_screened(self, task: Screen, result: Screened) -> None:
        """Records new cases. Their mismatches wait behind the older ones."""
        for discovery in result.batch_findings:
            self._tracker.hit(self._save(discovery), discovery.case)
        settled, left = self._record_mismatches(result.triaged, task.known)
        if task.turn is not None:
            self._waiting.note_explained(settled)
        self._waiting.add_last(left)

    def record_explained(self, task: Explain, result: Triaged) -> None:
        """Records a turn of explaining. The mismatches that it did not get to keep their position."""
        settled, left = self._record_mismatches(result, task.known)
        self._waiting.note_explained(settled)
        self._waiting.add_first(left)

    def record_checked(self, task: Check, result: Checked) -> None:
        """Records which waiting mismatches have a known cause."""
        self._record_hits(result.hits)
        with_a_cause = {hit.number for hit in result.hits}
        settled = [case for case in task.cases if case.number in with_a_cause]
        self._early.replace_if_settled(settled, result.hits)
        if not self._causes_added_since(task.known):
            self._waiting.note_checked(result.left)
        self._waiting.add_first(result.left)

    def record_entry_explained(self, task: ExplainEntry, result: EntryTriaged) -> None:
        """Records the cause of an entry that was provisional, or fails in a new way."""
        self._record_cause_of_entry(task.entry.finding.id, result)

    def record_planless(self, task: JudgePlanless, result: EntryTriaged) -> None:
        """Records the cause, if one was found, of an entry that has no plan."""
        if task.is_own:
            self._record_cause_of_entry(task.entry.finding.id, result)
        elif result.discovery:
            self._tracker.hit(self._save(result.discovery), None)
        elif result.known_cause:
            self._tracker.hit(result.known_cause, None)

    def record_verified(self, task: Verify, result: Verified) -> None:
        """Records the verification of a fix, and any fault that it ran into."""
        tracker = self._tracker
        cause_ids = list(result.known_causes)
        if result.discovery:
            cause_ids.append(self._save(result.discovery))
        for case in result.unexplained:
            cause_ids.append(filing.save_unexplained(tracker, case.mismatch(), case.why))
        for cause_id in cause_ids:
            tracker.hit(cause_id, None)  # These cases have no number, so they are not counted as hits.
        entry_id = task.entry.finding.id
        self._verifications[entry_id] += 1
        if result.verification:
            tracker.note_verification(entry_id, result.verification)
        elif result.discovery and self._verifications[entry_id] < _MOST_VERIFICATIONS:
            # The new cause may be unrelated to the entry. Now that it is known, it stops no second try.
            tracker.unverified.insert(0, tracker.entries[entry_id])

    def save_waiting(self, *, strict: bool) -> int:
        """Saves one waiting mismatch of each group as a provisional finding, because time has run out.

        Returns how many mismatches those findings stand for. One that a busy machine may have caused, such
        as a timeout, stays waiting.
        """
        entry_of_group: dict[str, str] = {}
        saved = []
        for case in self._waiting:
            if case.verdict is None or may_be_the_machine(case.verdict):
                continue
            if case.group not in entry_of_group:
                mismatch = Mismatch(trial_of(case.recipe, strict=strict), case.verdict)
                entry_of_group[case.group] = filing.save_unexplained(self._tracker, mismatch, OUT_OF_TIME)
            self._tracker.hit(entry_of_group[case.group], case.number)
            saved.append(case)
        self._waiting.remove(saved)
        return len(saved)

    def _record_hits(self, hits: list[Hit]) -> None:
        for hit in hits:
            self._tracker.hit(hit.cause_id, hit.number)

    def _record_mismatches(
        self, triaged: Triaged, known: KnownCauses
    ) -> tuple[list[FailedCase], list[FailedCase]]:
        """Records what triage found. Returns the cases that are done with, and those that must wait again."""
        hits = list(triaged.hits)
        for case in triaged.unexplained:
            hits.append(Hit(case.number, filing.save_unexplained(self._tracker, case.mismatch(), case.why)))
        settled = list(triaged.settled)
        left = list(triaged.left)
        cut_off = triaged.cut_off
        if triaged.early_finding:
            self._early.save(triaged.early_finding)
        if new := triaged.new_cause:
            if self._is_likely_duplicate(new):
                left.insert(0, new.case)
                cut_off = new.case
            elif cause_id := self._accept(new, known):
                hits.append(Hit(new.case.number, cause_id))
                settled.append(new.case)
            else:
                left.insert(0, new.case)
        if cut_off:
            self._waiting.postpone_group(cut_off)
            if self._early.is_for(cut_off):
                self._early.keep()
                left = [case for case in left if case.number != cut_off.number]
        self._record_hits(hits)
        self._early.replace_if_settled(settled, hits)
        return settled, left

    def _is_likely_duplicate(self, new: NewCause) -> bool:
        """Whether a finding is only provisional, and another case's finding has the same kind and op."""
        finding = new.discovery.finding
        if not finding.provisional or self._early.is_for(new.case):
            return False
        ops = [step.ops[0] for step in finding.trigger.steps]
        return KnownKinds(self._tracker.covered()).includes(finding.kind, ops)

    def _accept(self, new: NewCause, known: KnownCauses) -> str | None:
        """Saves a new cause, if need be. Returns its id, or None if its case must go through triage again."""
        if self._may_have_been_found_meanwhile(new.discovery.finding, known):
            return None
        cause_id = self._save(new.discovery)
        if self._needs_recognizing(new.case.number, new.discovery, cause_id):
            return None
        return cause_id

    def _causes_added_since(self, known: KnownCauses) -> list[Cause]:
        """Returns the causes found since a task was handed out. The tracker's list only grows, at its end."""
        return self._tracker.causes[len(known.steady) :]

    def _may_have_been_found_meanwhile(self, finding: Finding, known: KnownCauses) -> bool:
        """Whether another job may have explained the same cause, from another example, while this one ran."""
        if finding.provisional or finding.unsteady:
            return False
        if any(cause.id == finding.id for cause in known.steady):
            return False  # It is a further way to a cause that the job knew of.
        for cause in self._causes_added_since(known):
            if family(cause.kind) == family(finding.kind):
                return True
            if set(cause.trigger.ops) & set(finding.trigger.ops):
                return True
        return False

    def _needs_recognizing(self, case: int | str, discovery: Discovery, cause_id: str) -> bool:
        """Whether a case must still be compared with the cause that it has led to, before it counts as a hit.

        The reducer can slip from one fault to another, so the case has to be recognized like any other. If
        it is not, it is reduced again, this time clear of that cause. That ends when it leads to a cause for
        the second time, or to too many.
        """
        found = self._causes_found[case]
        is_repeat = cause_id in found
        found.add(cause_id)
        return discovery.finding.can_be_recognized and not is_repeat and len(found) < _MOST_CAUSES_PER_CASE

    def _save(self, discovery: Discovery, changed: Entry | None = None) -> str:
        """Files a discovery, and returns the id of the finding that has it.

        `changed` is the entry whose case led to it, if that case now fails in a new way. If padfuzz itself
        fails here, the example is saved as a provisional finding instead.
        """
        self._waiting.forget_checks()
        try:
            return filing.add(self._tracker, discovery, changed)
        except PadfuzzError:
            raise
        except Exception as error:
            why = count_fault(self._tally, error)
            finding = discovery.finding
            trial = Entry.in_memory(self._tracker.corpus.folder, finding, discovery.files).trial
            verdict = Verdict(Status.MISMATCHED, finding.kind, finding.message, finding.signature)
            return filing.save_unexplained(self._tracker, Mismatch(trial, verdict), why)

    def _record_cause_of_entry(self, entry_id: str, result: EntryTriaged) -> None:
        """Records what explaining the case of one of the target's own entries has led to."""
        entry = self._tracker.entries[entry_id]
        discovery = result.discovery
        if discovery is None:
            if result.known_cause:
                self._settle(entry, result.known_cause)
            return
        has_changed = self._tracker.results[entry_id] is Result.CHANGED
        if discovery.finding.provisional and not has_changed:
            return  # A provisional entry that still cannot be explained stays as it is.
        cause_id = self._save(discovery, changed=entry if has_changed else None)
        if self._needs_recognizing(entry_id, discovery, cause_id):
            self._tracker.unfinished.append(entry)
        else:
            self._settle(entry, cause_id)

    def _settle(self, entry: Entry, cause_id: str) -> None:
        """Records that an entry's case has this cause. It has no number, so it is not counted as a hit."""
        self._tracker.hit(cause_id, None)
        filing.settle(self._tracker, entry, cause_id)
