"""`sweep`: a campaign over every case of a scope, which carries on where an unfinished one stopped."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from padfuzz.campaign.engine import Campaign, Options, versions
from padfuzz.campaign.notices import close
from padfuzz.campaign.queue import TargetQueue
from padfuzz.campaign.report import FindingReport, Report, TargetReport
from padfuzz.campaign.sharing import file_shared
from padfuzz.campaign.tasks import Startup
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.commands.run import Shard
from padfuzz.commands.scopes import Swept
from padfuzz.environments.spec import Spec
from padfuzz.errors import InputError
from padfuzz.store.corpus import Corpus
from padfuzz.store.files import locked, write_file
from padfuzz.triage.identify import digest

_SAVE_EVERY = 2.0


class _Progress(msgspec.Struct):
    report: TargetReport
    findings: list[FindingReport]
    todo: list[tuple[int, int, int]]
    unexplained: list[int]


def _progress(queue: TargetQueue) -> _Progress:
    """Running tasks count as not done."""
    ranges = [task.indices for task in queue.running if isinstance(task.indices, range)]
    waiting = [
        i for task in queue.running if not task.counted and task.source == queue.source for i in task.indices
    ]
    todo = sorted((r.start, r.stop, r.step) for r in ranges + queue.todo)
    lines = [line for line in queue.tracker.lines.values() if line.hits or line.status == "new"]
    return _Progress(queue.report, lines, todo, waiting + queue.unexplained)


class _ResumedQueue(TargetQueue):
    earlier: _Progress | None = None

    def open(self, startup: Startup) -> None:
        super().open(startup)
        earlier, lines = self.earlier, self.tracker.lines
        # Results stand only for the same version of the target, and while their findings are in the corpus.
        if (
            earlier
            and earlier.report.version == startup.version
            and {f.id for f in earlier.findings} <= set(self.tracker.entries)
        ):
            self.report.add(earlier.report)
            self.todo, self.unexplained = [range(*r) for r in earlier.todo], earlier.unexplained
            lines.update({line.id: line for line in earlier.findings})
        self.earlier = None


def _load(path: Path) -> dict[str, _Progress]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, _Progress]) if path.exists() else {}
    except (OSError, msgspec.MsgspecError) as error:
        raise InputError(
            f"Cannot resume from {path}: {error}. Remove it to start the sweep afresh."
        ) from error


def sweep(
    specs: Sequence[Spec], corpus: Corpus, scope: str, shard: Shard, folder: Path, options: Options
) -> Iterator[Report]:
    """Progress is kept in `folder` until the sweep is complete."""
    corpus.prepare()
    source, entries = Swept(scope), corpus.entries()
    path = (
        folder
        / f"sweep-{scope}-{digest([s.text for s in specs], shard, options.strict, versions())}.progress"
    )
    earlier = _load(path)
    indices = shard.indices(source.size)
    queues = [
        _ResumedQueue(
            FindingTracker(corpus, entries, s), source, indices, skips_known=False, skips_refused=False
        )
        for s in specs
    ]
    for queue in queues:
        queue.earlier = earlier.get(queue.report.spec)

    def save() -> None:
        with locked(folder):
            write_file(
                path,
                msgspec.json.encode(
                    {queue.report.spec: queue.earlier or _progress(queue) for queue in queues}
                ),
            )

    report = Report(command="sweep", scope=scope, scope_size=source.size, shards=shard.labels())
    saved = time.monotonic()
    for _ in Campaign(report, list(queues), options):
        if time.monotonic() > saved + _SAVE_EVERY:
            save()
            saved = time.monotonic()
        yield report
    if any(queue.todo or queue.unexplained for queue in queues):
        save()
        report.notices.append("The sweep is not complete. The same command carries on from here.")
    else:
        path.unlink(missing_ok=True)
    file_shared(corpus, report)
    yield close(report)
