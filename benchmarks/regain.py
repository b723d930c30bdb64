"""The time in which a run from an empty corpus regains the shipped findings of the default targets."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path

from padfuzz.campaign.engine import Options
from padfuzz.campaign.sources import Drawn
from padfuzz.commands.run import Shard, fuzz
from padfuzz.environments.spec import Spec, parse
from padfuzz.interpreter.trial import try_from_plan
from padfuzz.judge.target import Target
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.store.entry import Finding
from padfuzz.targets.registry import DEFAULT
from padfuzz.triage.cause import Cause
from padfuzz.triage.probe import Prober
from padfuzz.triage.recognize import recognize


def _times(spec: Spec, found: list[Finding], first_seen: dict[str, float]) -> list[float]:
    """For each shipped entry that still fails, when the run found its id, or a cause that explains it."""
    target, times = Target(spec).start(), []
    prober = Prober(target, [f for f in found if f.target == spec.name and not f.provisional])
    for entry in Corpus(SHIPPED, read_only=True).entries():
        if entry.finding.target == spec.name and target.judge(entry.trial).failed:
            trial = try_from_plan(entry.trial.lifted(), strict=entry.finding.strict)
            mismatch = prober.mismatch(trial) if trial else None
            cause = recognize(prober, mismatch) if mismatch else None
            ids = (entry.finding.id, cause.id if isinstance(cause, Cause) else "")
            times.append(min(first_seen.get(id, math.inf) for id in ids))
    target.close()
    return times


def times_to_regain(seconds: float, jobs: int) -> list[float]:
    """In order. One that was not regained in this time is infinite."""
    specs, first_seen = [parse(name) for name in DEFAULT], dict[str, float]()
    with tempfile.TemporaryDirectory() as folder:
        corpus = Corpus(Path(folder))
        for report in fuzz(specs, corpus, Drawn(1), None, Shard(), Options(jobs, seconds)):
            for finding in report.findings:
                first_seen.setdefault(finding.id, report.seconds)
        found = [entry.finding for entry in corpus.entries()]
    return sorted(time for spec in specs for time in _times(spec, found, first_seen))
