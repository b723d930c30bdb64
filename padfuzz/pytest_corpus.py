"""The corpus as pytest tests, one for each entry and target.

A known fault is a strict xfail, so both a regression and a fix that is not yet recorded fail the run.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from padfuzz.campaign.changes import changed, current_line
from padfuzz.campaign.replays import Replay, Result, replayed
from padfuzz.campaign.stored_ways import stored_ways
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


class TargetUnderTest:
    """One target, and what the corpus knows of it. The corpus is only read."""

    def __init__(self, spec: Spec, entries: list[Entry]) -> None:
        self.spec = spec
        self.entries = entries
        """All the entries of the corpus, of any target."""
        self._target: Target | None = None

    @cached_property
    def problem(self) -> str:
        """Why the target cannot be tested, or an empty string. The first use starts the target."""
        try:
            self._target = Target(self.spec)
            self._target.start()
        except PadfuzzError as error:
            return str(error)
        return ""

    @property
    def target(self) -> Target:
        """The target, once `problem` has started it."""
        assert self._target
        return self._target

    def close(self) -> None:
        """Ends the target's worker, if it was started."""
        if self._target:
            self._target.close()

    def replay(self, entry: Entry) -> Replay:
        """Judges an entry's case. Only its own entries are repeated, and compared with how they failed."""
        if not self._owns(entry):
            return replayed(self.target, entry.finding, entry.trial, once=True)
        result, verdict = replayed(self.target, entry.finding, entry.trial)
        if result is Result.FAILS and changed(self.target, [(entry.finding, Mismatch(entry.trial, verdict))]):
            result = Result.CHANGED
        return Replay(result, verdict)

    def expected_fault(self, entry: Entry, replay: Replay) -> Cause | None:
        """Returns the known fault by which an entry's test is expected to fail, if there is one."""
        if not replay.verdict.failed:
            # This makes the test an unexpected pass, which tells the user to record the fix.
            if self._is_known(entry) and not self._is_partly_fixed(entry) and self._can_show_fix(entry):
                return entry.finding
            return None
        if not self._owns(entry):
            return self._recognize(entry)
        if replay.result is Result.CHANGED:
            return self._successor(entry)
        return entry.finding if self._is_known(entry) else None

    def _owns(self, entry: Entry) -> bool:
        return entry.finding.target == self.spec.name

    @cached_property
    def _origin(self) -> history.Origin:
        return history.origin_of(self.spec, self.target.version, self.target.device)

    def _is_known(self, entry: Entry) -> bool:
        """Whether `padfuzz replay` would call a failure of this entry known, and not a regression."""
        if not self._owns(entry):
            return False
        finding = copy.deepcopy(entry.finding)  # `observe` changes it.
        return history.observe(finding, self.target.version, True, self._origin) == "known"

    def _followers(self, entry: Entry) -> list[Entry]:
        """Returns the known faults that are what a fix left of an entry, or that it has changed into."""
        followers = [other for other in self.entries if other.finding.follows == entry.finding.id]
        return [other for other in followers if self._is_known(other)]

    def _is_partly_fixed(self, entry: Entry) -> bool:
        """Whether an entry stays open although its own case passes."""
        return bool(self._followers(entry))

    def _can_show_fix(self, entry: Entry) -> bool:
        """Whether a pass shows a fix. It does not with some passes left out, nor on another device."""
        if entry.finding.run_with:
            return set(entry.finding.run_with) <= set(self.target.passes)
        if self.spec.passes:
            return False
        target = self.target
        return not history.is_of_another_device(entry.finding, target.version, target.device, self._origin)

    def _successor(self, entry: Entry) -> Cause | None:
        """Returns the known fault that an entry's own has changed into, if that still fails."""
        for other in self._followers(entry):
            if self.replay(other).result is Result.FAILS:
                return other.finding
        return None

    @cached_property
    def _prober(self) -> Prober:
        """A prober that knows those of the target's known faults that still fail."""
        known: list[Cause] = []
        for entry in filter(self._is_known, self.entries):
            result, verdict = self.replay(entry)
            if result is Result.FAILS:
                line = current_line(self.target, entry.finding, Mismatch(entry.trial, verdict))
                known += stored_ways(entry, line, self.target.spec, self.target.version)
        return Prober(self.target, known)

    def _recognize(self, entry: Entry) -> Cause | None:
        """Returns the known fault of this target by which it fails another target's entry."""
        trial = as_plan(entry.trial)
        if trial is None:
            return None
        mismatch = self._prober.mismatch(trial)
        if mismatch is None:
            return None
        found = recognize(self._prober, mismatch)
        return found if isinstance(found, Cause) else None


class EntryTest(pytest.Item):
    """The test that one target gets one entry's case right."""

    def __init__(self, *, tested: TargetUnderTest, entry: Entry, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.tested = tested
        self.entry = entry

    def setup(self) -> None:
        """Starts the target. If it cannot be started, the test is an error and not a failure."""
        if self.tested.problem:
            pytest.fail(self.tested.problem, pytrace=False)

    def runtest(self) -> None:
        """Judges the case, and marks the test as an expected failure if the fault is known."""
        replay = self.tested.replay(self.entry)
        verdict = replay.verdict
        if not (verdict.failed or verdict.right):
            pytest.skip(f"{verdict.status}: {verdict.message}")
        if cause := self.tested.expected_fault(self.entry, replay):
            self.add_marker(pytest.mark.xfail(reason=f"known fault {cause.id}: {cause.title}", strict=True))
        if verdict.failed:
            pytest.fail(describe(self.tested.target, self.entry.trial, verdict), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        """Returns the file, line and name by which pytest's reports refer to the test."""
        return self.entry.folder / "finding.json", 0, self.name


class CorpusCollector(pytest.Collector):
    """The node of pytest's collection tree that holds the corpus's tests."""

    def __init__(self, *, targets: list[TargetUnderTest], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.targets = targets

    def collect(self) -> Iterator[EntryTest]:
        """Yields a test for each target and entry."""
        for tested in self.targets:
            for entry in tested.entries:
                name = f"{entry.folder.name}[{tested.spec.text}]"
                yield EntryTest.from_parent(self, name=name, tested=tested, entry=entry)


class CorpusTests:
    """The pytest hooks that are registered once a target is named."""

    def __init__(self, targets: list[str], folder: Path | None) -> None:
        try:
            corpus = Corpus.existing(folder)
            entries = corpus.entries()
            self.targets = [TargetUnderTest(parse(text), entries) for text in dict.fromkeys(targets)]
        except PadfuzzError as error:
            raise pytest.UsageError(str(error)) from error
        if not entries:
            raise pytest.UsageError(f"The corpus {corpus.folder} has no entries.")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        """Adds the corpus's tests to those that pytest has collected, before `-k` and `--deselect` choose."""
        corpus = CorpusCollector.from_parent(session, name="padfuzz", nodeid="padfuzz", targets=self.targets)
        items.extend(session.genitems(corpus))

    def pytest_unconfigure(self) -> None:
        """Ends the targets' workers."""
        for tested in self.targets:
            tested.close()
