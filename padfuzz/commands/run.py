"""`run`: a campaign of drawn cases."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from padfuzz.campaign.engine import Campaign, Options
from padfuzz.campaign.notices import close
from padfuzz.campaign.queue import TargetQueue
from padfuzz.campaign.report import Report
from padfuzz.campaign.sharing import file_shared
from padfuzz.campaign.sources import Drawn
from padfuzz.campaign.tracker import FindingTracker
from padfuzz.environments.spec import Spec
from padfuzz.model.opsets import NEWEST
from padfuzz.store.corpus import Corpus


class Shard(NamedTuple):
    """Of N shards, each takes every N-th case."""

    number: int = 1
    of: int = 1

    def indices(self, cases: int | None) -> range:
        return range(self.number - 1, sys.maxsize if cases is None else cases, self.of)

    def labels(self) -> list[str]:
        return [f"{self.number}/{self.of}"] if self.of > 1 else []


def fuzz(
    specs: Sequence[Spec], corpus: Corpus, source: Drawn, cases: int | None, shard: Shard, options: Options
) -> Iterator[Report]:
    """With a number of cases, each goes to every target. Without, time is saved by skipping dull ones."""
    source.plan(0, NEWEST)  # A bad op or opset is reported now, not by a job.
    corpus.prepare()
    entries = corpus.entries()
    trackers = [FindingTracker(corpus, entries, spec) for spec in specs]
    queues = [
        TargetQueue(
            tracker,
            source,
            shard.indices(cases),
            skips_known=True,
            skips_refused=cases is None,
            saves_early=True,
        )
        for tracker in trackers
    ]
    report = Report(command="run", seed=source.seed, shards=shard.labels())
    report.ops, report.opsets, report.patterns = sorted(source.ops), [*source.opsets], [*source.patterns]
    yield from Campaign(report, queues, options)
    file_shared(corpus, report)
    yield close(report)
