"""Sorting the findings of two targets into what the new one has broken, has fixed, and still gets wrong."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from padfuzz.campaign.comparison.regressions import Regression, Suspect, find_regressions
from padfuzz.campaign.records import line_for
from padfuzz.campaign.replays import Result, Stored
from padfuzz.campaign.report import Comparison, FindingReport
from padfuzz.campaign.session import TOO_SLOW
from padfuzz.campaign.tasks import start_target
from padfuzz.campaign.tasks.cases import FailedCase
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.judge.severity import worst
from padfuzz.judge.verdict import Status, Verdict
from padfuzz.store.entry import Entry
from padfuzz.store.finding import as_text


def failing_ids(tracker: FindingTracker) -> set[str]:
    """Returns the ids of the findings that a target has, and that are not fixed."""
    return {finding_id for finding_id, line in tracker.lines.items() if line.status != "fixed"}


class FindingSorter:
    """Fills in the `broken`, `fixed` and `still_wrong` lists of a comparison.

    Both targets' mismatches have been explained by then. `in_job(work, *arguments)` must return what
    `work(setup, *arguments)` gives when it is run where the targets are.
    """

    def __init__(
        self, report: Comparison, old: FindingTracker, new: FindingTracker, in_job: Callable
    ) -> None:
        self.entries: dict[str, Entry] = {**old.entries, **new.entries}
        """The entry of each finding in the report, by id."""
        self._report = report
        self._old = old
        self._new = new
        self._in_job = in_job

    def sort(self, only_old_right: list[FailedCase], at_lost_opsets: list[Suspect]) -> None:
        """Sorts the findings, given the cases that only the old target got right."""
        report = self._report
        suspects = self._drawn_suspects(only_old_right) + self._corpus_suspects() + at_lost_opsets
        broken = self._broken(suspects)
        report.broken = list(broken.values())
        was_wrong = failing_ids(self._old)
        for finding_id, line in self._new.lines.items():
            if finding_id in broken:
                continue
            if line.status != "fixed":
                report.still_wrong.append(replace(line, status="known"))
            elif finding_id in was_wrong:
                report.fixed.append(replace(line, hits=self._old.lines[finding_id].hits))
        for finding_id in sorted(was_wrong - self._new.lines.keys() - broken.keys()):
            report.still_wrong.append(self._unverified_line(finding_id))
        for lines in (report.broken, report.still_wrong, report.fixed):
            lines.sort(key=lambda line: (line.severity.rank, -line.hits, line.id))
        report.findings = [*report.broken, *report.still_wrong, *report.fixed]
        for line in report.findings:
            report.graphs.setdefault(line.id, as_text(self.entries[line.id].trial.model))

    def _unverified_line(self, finding_id: str) -> FindingReport:
        """Returns the line of an old finding that the new target neither shows nor has verifiably fixed."""
        return replace(
            self._old.lines[finding_id],
            spec=self._new.spec.text,
            version=self._new.version,
            status="known",
            hits=0,
            remark="not shown to be fixed",
        )

    def _drawn_suspects(self, cases: list[FailedCase]) -> list[Suspect]:
        """Returns these cases as suspects, each with the finding that it was put down to, if any."""
        cause_of_case = {}
        for finding_id in failing_ids(self._new):
            for number in self._new.cases.get(finding_id, ()):
                cause_of_case[number] = finding_id
        return [
            Suspect(
                case.recipe,
                case.verdict,
                cause=cause_of_case.get(case.number, ""),
                number=case.number,
                new_refusal=self._is_new_refusal(case.verdict),
            )
            for case in cases
        ]

    def _is_new_refusal(self, verdict: Verdict | None) -> bool:
        """Whether the new target declined a case for a reason that the old one never gave."""
        if verdict is None or verdict.status is not Status.UNSUPPORTED:
            return False
        if verdict.message == TOO_SLOW.message:
            return False  # That reason is padfuzz's own.
        return verdict.message not in self._report.targets[0].refusals

    def _corpus_suspects(self) -> list[Suspect]:
        """Returns the entries whose case the old target may get right, and the new one does not pass."""
        suspects = []
        for entry in self._old.own:
            entry_id = entry.finding.id
            was_right = self._old.results.get(entry_id) in (Result.PASSES, Result.OUT_OF_REACH)
            is_right = self._new.results.get(entry_id) is Result.PASSES
            if was_right and not is_right and entry_id in self._new.entries:
                suspects.append(Suspect(Stored.of(entry), cause=entry_id))
        return suspects

    def _broken(self, suspects: list[Suspect]) -> dict[str, FindingReport]:
        """Returns, by id, the new target's own findings and the regressions that the suspects show."""
        broken = {
            finding_id: replace(self._new.lines[finding_id], status="new", remark="")
            for finding_id in self._ids_only_the_new_one_has()
        }
        suspects = [suspect for suspect in suspects if suspect.cause not in broken]
        if not suspects:
            return broken
        for regression in self._in_job(find_regressions, suspects, self._report.opsets):
            line = self._line_of(regression)
            if earlier := broken.get(line.id):
                line.hits += earlier.hits
                line.severity = worst(line.severity, earlier.severity)
            broken[line.id] = line
            self._report.graphs[line.id] = regression.graph
            for suspect in regression.suspects:
                self._count_as_wrong(suspect)
        return broken

    def _ids_only_the_new_one_has(self) -> list[str]:
        """Returns the new target's findings whose example the old one does not fail in the same way."""
        ids = sorted(failing_ids(self._new) - failing_ids(self._old))
        if not ids:
            return []
        entries = [Stored.of(self._new.entries[finding_id]) for finding_id in ids]
        replays = self._in_job(start_target, self._old.spec, entries).replays
        return [
            finding_id
            for finding_id, replay in zip(ids, replays, strict=True)
            if replay.result is not Result.FAILS
        ]

    def _line_of(self, regression: Regression) -> FindingReport:
        """Returns a regression's line: that of its own finding, of the fault that it has, or of its entry."""
        new = self._new
        if regression.finding:
            entry = Entry.in_memory(new.corpus.folder, regression.finding, regression.files)
            entry = self.entries.setdefault(entry.finding.id, entry)
            numbers = [suspect.number + 1 for suspect in regression.suspects if suspect.number is not None]
            return replace(
                line_for(entry, new.spec, new.version, "new"),
                severity=regression.severity,
                hits=len(regression.suspects),
                first_case=min(numbers, default=None),
            )
        finding_id = regression.suspects[0].cause
        if finding_id in failing_ids(new):
            line = new.lines[finding_id]
            return replace(
                line,
                status="new",
                severity=worst(line.severity, regression.severity),
                remark="it was wrong before, and now is on cases that were right",
            )
        return replace(
            line_for(self.entries[finding_id], new.spec, new.version, "new"),
            severity=regression.severity,
            hits=1,
            remark=f"its case was right, and now is not: {regression.message}",
        )

    def _count_as_wrong(self, suspect: Suspect) -> None:
        """Recounts a declined case as a mismatch. The old target got it right, so it is no gap."""
        verdict = suspect.verdict
        if suspect.number is None or verdict is None or verdict.failed:
            return
        target = self._report.targets[1]
        target.take_back(verdict)
        target.mismatched += 1
        target.refusals.pop(verdict.message, None)
