"""The corpus as pytest tests, one for each entry and target."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from padfuzz.campaign.changes import changed, current_line, known_ways
from padfuzz.campaign.replays import Replay, Result, replayed
from padfuzz.checking import describe
from padfuzz.environments.spec import Spec, parse
from padfuzz.errors import PadfuzzError
from padfuzz.judge.target import Target
from padfuzz.store import history
from padfuzz.store.corpus import Corpus
from padfuzz.store.entry import Entry
from padfuzz.triage.cause import Cause
from padfuzz.triage.location import as_plan
from padfuzz.triage.probe import Mismatch, Prober
from padfuzz.triage.recognize import recognize


class Subject:
    """One target, and what the corpus knows of it. The corpus is only read."""

    def __init__(self, spec: Spec, entries: list[Entry]) -> None:
        self.spec, self.entries = spec, entries
        self._target: Target | None = None

    @cached_property
    def problem(self) -> str:
        """Starts the target, once, and says why it cannot be tested, if so."""
        try:
            self._target = Target(self.spec)
            self._target.start()
        except PadfuzzError as error:
            return str(error)
        return ""

    @property
    def target(self) -> Target:
        assert self._target
        return self._target

    def close(self) -> None:
        if self._target:
            self._target.close()

    def replay(self, entry: Entry) -> Replay:
        finding, own = entry.finding, entry.finding.target == self.spec.name
        result, verdict = replayed(self.target, finding, entry.trial, once=not own)
        if (
            own
            and result is Result.FAILS
            and changed(self.target, [(finding, Mismatch(entry.trial, verdict))])
        ):
            result = Result.CHANGED
        return Replay(result, verdict)

    def is_partly_fixed(self, entry: Entry) -> bool:
        """Such an entry stays open although its own case passes."""
        return any(
            other.finding.follows == entry.finding.id and self.expects(other) for other in self.entries
        )

    @cached_property
    def _origin(self) -> history.Origin:
        return history.origin_of(self.spec, self.target.version, self.target.device)

    def can_show_fix(self, entry: Entry) -> bool:
        """Not with some passes left out, nor on a device that never had the fault."""
        version, device = self.target.version, self.target.device
        foreign = history.is_of_another_device(entry.finding, version, device, self._origin)
        return not (self.spec.passes or foreign)

    def expects(self, entry: Entry) -> bool:
        """Whether `replay` would call a failure of this entry known, and not a regression."""
        finding, version = copy.deepcopy(entry.finding), self.target.version
        is_own = finding.target == self.spec.name
        return is_own and history.observe(finding, version, True, self._origin) == "known"

    @cached_property
    def _prober(self) -> Prober:
        known: list[Cause] = []
        for entry in filter(self.expects, self.entries):
            result, verdict = self.replay(entry)
            if result is Result.FAILS:
                line = current_line(self.target, entry.finding, Mismatch(entry.trial, verdict))
                known += known_ways(entry, line)
        return Prober(self.target, known)

    def cause_of(self, entry: Entry) -> Cause | None:
        """The known fault of this target by which it fails another target's entry."""
        trial = as_plan(entry.trial)
        if entry.finding.target == self.spec.name or not trial:
            return self._successor(entry)
        if not (verdict := self._prober.judge(trial)).failed:
            return None
        found = recognize(self._prober, Mismatch(trial, verdict))
        return found if isinstance(found, Cause) else None

    def _successor(self, entry: Entry) -> Cause | None:
        """The known fault that an entry's own has changed into."""
        heirs = (other for other in self.entries if other.finding.follows == entry.finding.id)
        live = (other for other in heirs if self.expects(other) and self.replay(other).result is Result.FAILS)
        has_changed = entry.finding.target == self.spec.name and self.replay(entry).result is Result.CHANGED
        return next((other.finding for other in live), None) if has_changed else None


class EntryTest(pytest.Item):
    def __init__(self, *, subject: Subject, entry: Entry, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.subject, self.entry = subject, entry

    def setup(self) -> None:
        if self.subject.problem:
            pytest.fail(self.subject.problem, pytrace=False)

    def runtest(self) -> None:
        subject, entry = self.subject, self.entry
        result, verdict = subject.replay(entry)
        if not (verdict.failed or verdict.right):
            pytest.skip(f"{verdict.status}: {verdict.message}")
        expected = subject.expects(entry) and result is not Result.CHANGED
        expected = expected and (verdict.failed or not subject.is_partly_fixed(entry))
        cause = entry.finding if expected else subject.cause_of(entry) if verdict.failed else None
        if cause and (verdict.failed or subject.can_show_fix(entry)):
            self.add_marker(pytest.mark.xfail(reason=f"known fault {cause.id}: {cause.title}", strict=True))
        if verdict.failed:
            pytest.fail(describe(subject.target, entry.trial, verdict), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.entry.folder / "finding.json", 0, self.name


class CorpusCollector(pytest.Collector):
    def __init__(self, *, subjects: list[Subject], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.subjects = subjects

    def collect(self) -> Iterator[EntryTest]:
        for subject in self.subjects:
            for entry in subject.entries:
                name = f"{entry.folder.name}[{subject.spec.text}]"
                yield EntryTest.from_parent(self, name=name, subject=subject, entry=entry)


class CorpusTests:
    """The hooks that are registered once a target is named."""

    def __init__(self, targets: list[str], folder: Path | None) -> None:
        try:
            corpus = Corpus.existing(folder)
            entries = corpus.entries()
            self.subjects = [Subject(parse(text), entries) for text in dict.fromkeys(targets)]
        except PadfuzzError as error:
            raise pytest.UsageError(str(error)) from error
        if not entries:
            raise pytest.UsageError(f"The corpus {corpus.folder} has no entries.")

    @pytest.hookimpl(tryfirst=True)  # Before -k and --deselect do their work.
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        corpus = CorpusCollector.from_parent(
            session, name="padfuzz", nodeid="padfuzz", subjects=self.subjects
        )
        items.extend(session.genitems(corpus))

    def pytest_unconfigure(self) -> None:
        for subject in self.subjects:
            subject.close()
