"""Measures how soon a run from an empty corpus finds the default targets' shipped findings again.

`throughput.py` calls this and prints the result.
"""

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
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Finding
from padfuzz.targets.registry import DEFAULT
from padfuzz.triage.cause import Cause
from padfuzz.triage.probe import Prober
from padfuzz.triage.recognize import recognize


def _cause_among_known(prober: Prober, entry: Entry) -> Cause | None:
    """Returns the cause that explains an entry's case, among those that the prober knows."""
    trial = try_from_plan(entry.trial.lifted(), strict=entry.finding.strict)
    mismatch = prober.mismatch(trial) if trial else None
    if mismatch is None:
        return None
    cause = recognize(prober, mismatch)
    return cause if isinstance(cause, Cause) else None


def _times(spec: Spec, found: list[Finding], first_seen: dict[str, float]) -> list[float]:
    """Returns, for each shipped entry that still fails, when the run found its id or a cause for its case."""
    target = Target(spec).start()
    prober = Prober(target, [f for f in found if f.target == spec.name and not f.provisional])
    times = []
    for entry in Corpus(SHIPPED, read_only=True).entries():
        if entry.finding.target != spec.name or not target.judge(entry.trial).failed:
            continue
        ids = [entry.finding.id]
        if cause := _cause_among_known(prober, entry):
            ids.append(cause.id)
        times.append(min(first_seen.get(finding_id, math.inf) for finding_id in ids))
    target.close()
    return times


def times_to_regain(seconds: float, jobs: int) -> list[float]:
    """Runs a campaign, and returns the sorted times at which it found each entry. A miss is infinite."""
    specs = [parse(name) for name in DEFAULT]
    first_seen: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        corpus = Corpus(Path(folder))
        for report in fuzz(specs, corpus, Drawn(1), None, Shard(), Options(jobs, seconds)):
            for finding in report.findings:
                first_seen.setdefault(finding.id, report.seconds)
        found = [entry.finding for entry in corpus.entries()]
    return sorted(time for spec in specs for time in _times(spec, found, first_seen))
