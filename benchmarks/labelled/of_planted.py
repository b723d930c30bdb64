"""The causes of planted faults. Each fault is planted alone, so all its causes are truly one."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from planted import FAULTS, plant, write_target
from planted.exposure import drawn, exposes

from labelled.explaining import causes_of, save
from padfuzz.environments.spec import parse
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target

_CASES = 3000  # Drawn for each seed. The rarest faults show in about one case in a thousand.
_MISMATCHES = 12  # For each fault and seed. Later ones are nearly always hits of a known cause.


def _exposing(name: str, trials: Sequence[Trial]) -> Iterator[Trial]:
    """The trials that this fault gets wrong."""
    fault = FAULTS[name]
    faulty = plant(fault.role, [name])
    for trial in trials:
        if any(node.op in fault.ops for node in trial.case.nodes) and exposes(trial, fault.role, faulty):
            yield trial


def collect(folder: Path, names: Sequence[str], seeds: Sequence[int]) -> None:
    """Saves the causes that each of these faults gives on each seed."""
    for name in names:
        role = FAULTS[name].role
        peers = [other for other in FAULTS if FAULTS[other].role == role]
        with tempfile.TemporaryDirectory() as scratch:
            target = Target(parse(str(write_target(Path(scratch, f"{role}.py"), role, [name])))).start()
            try:
                for seed in seeds:
                    failing = islice(_exposing(name, list(drawn(seed, _CASES).values())), _MISMATCHES)
                    for number, entry in enumerate(causes_of(target, failing)):
                        shown = [other for other in peers if any(_exposing(other, [entry.trial]))]
                        path = folder / f"planted-{name}-{seed}-{number}"
                        save(path, entry, source="planted", seed=seed, faults=[name], also_shows=shown)
            finally:
                target.close()
        print(name, flush=True)
