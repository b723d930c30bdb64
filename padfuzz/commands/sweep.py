"""`sweep`: a campaign over every case of a scope, which carries on where an unfinished one stopped."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from padfuzz.campaign.conclusions import close
from padfuzz.campaign.engine import Campaign, Options, versions
from padfuzz.campaign.report import FindingReport, Report, TargetReport
from padfuzz.campaign.schedule.queue import TargetQueue
from padfuzz.campaign.sharing import file_shared
from padfuzz.campaign.sources import Cases
from padfuzz.campaign.tasks import Check, Explain, Screen, Startup
from padfuzz.campaign.tasks.cases import FailedCase
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.commands.run import Shard
from padfuzz.commands.scopes import Swept
from padfuzz.environments.spec import Spec
from padfuzz.errors import InputError
from padfuzz.store.corpus import Corpus
from padfuzz.store.files import locked, write_file
from padfuzz.triage.ids import digest

_SAVE_EVERY = 2.0  # seconds. It is the most work that a killed sweep loses.


class _Progress(msgspec.Struct):
    """How far one target has got. The progress file has one of these for each target."""

    report: TargetReport
    findings: list[FindingReport]
    todo: list[tuple[int, int, int]]
    """The start, stop and step of each range of cases that is still to be judged."""
    unexplained: list[int]
    """The numbers of the mismatches that have no cause yet. A scope has the same cases in every run."""


class _SweepQueue(TargetQueue):
    """A target's queue that can say how far it has got, and carry on from there in a later run."""

    def __init__(
        self, tracker: FindingTracker, scope: Swept, numbers: range, earlier: _Progress | None
    ) -> None:
        super().__init__(tracker, scope, numbers, skips_known=False, skips_refused=False)
        self._scope = scope
        self._earlier = earlier

    def open(self, startup: Startup) -> None:
        """Also resumes the earlier progress, if that still holds."""
        super().open(startup)
        earlier = self._earlier
        self._earlier = None
        # Results stand only for the same version of the target, and while their findings are in the corpus.
        if earlier is None or earlier.report.version != startup.version:
            return
        if any(line.id not in self.tracker.entries for line in earlier.findings):
            return
        scope = self._scope
        self.report.add(earlier.report)
        self.todo = [Cases(scope, range(start, stop, step)) for start, stop, step in earlier.todo]
        for number in earlier.unexplained:
            plan = scope.plan(number, startup.max_opset)
            self.waiting.add_last([FailedCase(number, plan, scope.keep, verdict=None)])
        for earlier_line in earlier.findings:
            self._resume_finding(earlier_line)

    def _resume_finding(self, earlier: FindingReport) -> None:
        """Gives a finding the status and the hits that it had when the sweep stopped."""
        if earlier.id not in self.tracker.lines:
            self.tracker.hit(earlier.id, None)  # A fault that comes and goes may have passed its own case.
        line = self.tracker.lines[earlier.id]
        line.status = earlier.status
        line.hits = earlier.hits
        line.first_case = earlier.first_case

    def progress(self) -> _Progress:
        """Returns how far the sweep has got. The tasks that are running count as not done."""
        if self._earlier is not None:
            return self._earlier  # The target has not started yet.
        todo = list(self.todo)
        unexplained = []
        for task in self.running:
            if isinstance(task, Screen):
                todo.append(task.cases)
            elif isinstance(task, Explain | Check):
                unexplained += task.cases
        unexplained += self.waiting
        ranges = []
        for _, numbers in todo:
            assert isinstance(numbers, range)
            ranges.append((numbers.start, numbers.stop, numbers.step))
        lines = [line for line in self.tracker.lines.values() if line.hits or line.status == "new"]
        return _Progress(self.report, lines, sorted(ranges), [case.number for case in unexplained])


def _load_progress(path: Path) -> dict[str, _Progress]:
    if not path.exists():
        return {}
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, _Progress])
    except (OSError, msgspec.MsgspecError) as error:
        raise InputError(
            f"Cannot resume from {path}: {error}. Remove it to start the sweep afresh."
        ) from error


def _save_progress(path: Path, queues: list[_SweepQueue]) -> None:
    progress = {queue.report.spec: queue.progress() for queue in queues}
    with locked(path.parent):
        write_file(path, msgspec.json.encode(progress))


def sweep(
    specs: Sequence[Spec], corpus: Corpus, scope: str, shard: Shard, folder: Path, options: Options
) -> Iterator[Report]:
    """Judges every case of a scope, and yields the report as it grows.

    Until the sweep is complete its progress is kept in `folder`, and the same call carries on from there.
    """
    corpus.prepare()
    entries = corpus.entries()
    source = Swept(scope)
    # The file's name stands for all that the results depend on, so no other sweep resumes from it.
    key = digest([spec.text for spec in specs], shard, options.strict, versions())
    path = folder / f"sweep-{scope}-{key}.progress"
    earlier = _load_progress(path)
    numbers = shard.indices(source.size)
    queues = [
        _SweepQueue(FindingTracker(corpus, entries, spec), source, numbers, earlier.get(spec.text))
        for spec in specs
    ]
    report = Report(command="sweep", scope=scope, scope_size=source.size, shards=shard.labels())
    last_saved = time.monotonic()
    for _ in Campaign(report, list(queues), options):
        if time.monotonic() > last_saved + _SAVE_EVERY:
            _save_progress(path, queues)
            last_saved = time.monotonic()
        yield report
    if any(queue.todo or queue.waiting for queue in queues):
        _save_progress(path, queues)
        report.notices.append("The sweep is not complete. The same command carries on from here.")
    else:
        path.unlink(missing_ok=True)
    file_shared(corpus, report)
    yield close(report)
