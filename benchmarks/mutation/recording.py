"""One run of the unmutated optimizer over some cases, which tells the cases that a mutant can affect."""

from __future__ import annotations

import hashlib
import itertools
import json
import multiprocessing
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import onnx

from mutation.edits import Mutant
from mutation.probes import Probe, instrument
from mutation.subjects import Subject
from mutation.warm import warm_copy
from padfuzz.interpreter.trial import Trial

_SECONDS = 30.0  # For one case. It is generous, so that a busy machine does not leave holes in the cache.
_EVERY_PROBE = -1


class Record(NamedTuple):
    """What the unmutated optimizer did with one model. Sets of probes are bit masks."""

    at_import: int
    probes: int
    output: str
    """The digest of the optimized model, or "error"."""


def digest(data: bytes) -> str:
    """Returns the hash by which models are compared. `hosted.py` uses the same."""
    return hashlib.sha256(data).hexdigest()


def _record(subject: Subject, instrumented: Mapping[str, str], models: Sequence[bytes], cache: Path) -> None:
    """Runs the models, and appends a line to the cache for each that gets an answer."""
    with warm_copy(subject) as copy, cache.open("ab", buffering=0) as stream:
        copy.edit(instrumented)
        copy.target.timeout = _SECONDS
        for model in models:
            reply = copy.target.ask("optimize", model, {})
            if reply.status == "error":
                raise RuntimeError(f"The instrumented {subject.name} does not run: {reply.value}")
            if reply.status == "model":
                record = onnx.load_model_from_string(reply.value).doc_string
                stream.write(f"{digest(model)} {record}\n".encode())


class Recording:
    """The records of one optimizer. They are kept on disk, so each model is run once for each release.

    No verdict is kept, so a change to padfuzz's oracles takes effect at once.
    """

    def __init__(self, subject: Subject, cache_folder: Path) -> None:
        self.subject = subject
        self.sources = subject.rule_sources()
        self._instrumented, self._probes = instrument(self.sources)
        # The names of the metadata folders hold the versions of the optimizer and of its dependencies.
        releases = sorted(folder.name for folder in subject.site.glob("*.dist-info"))
        key = digest(json.dumps([releases, self._instrumented]).encode())
        cache_folder.mkdir(parents=True, exist_ok=True)
        self.name = f"{subject.name}-{key[:16]}"
        """It differs for each release of the optimizer or of a dependency."""
        self._cache = cache_folder / f"{self.name}.txt"
        self._records: dict[bytes, Record] = {}
        self._at_import = 0

    def add(self, trials: Iterable[Trial], jobs: int = 1) -> None:
        """Makes the records of these trials available, and runs those that are not in the cache."""
        models = {trial.model for trial in trials}
        self._read_cache(models)
        missing = sorted(models - self._records.keys())
        if not missing:
            return
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
            shares = [missing[job::jobs] for job in range(jobs)]
            tasks = [pool.submit(_record, self.subject, self._instrumented, x, self._cache) for x in shares]
            for task in tasks:
                task.result()
        self._read_cache(models)

    def _read_cache(self, models: Iterable[bytes]) -> None:
        wanted = {digest(model): model for model in models}
        self._cache.touch()
        with self._cache.open() as stream:
            for line in stream:
                key, _, text = line.partition(" ")
                if key in wanted:
                    at_import, probes, output = json.loads(text)
                    self._records[wanted[key]] = Record(int(at_import, 16), int(probes, 16), output)
                    self._at_import |= int(at_import, 16)

    def of(self, trial: Trial) -> Record:
        """Returns a trial's record. One that crashed or hung the optimizer may have reached anything."""
        return self._records.get(trial.model, Record(0, _EVERY_PROBE, "error"))

    def _mask(self, probes: Iterable[Probe]) -> int:
        chosen = set(probes)
        return sum(1 << number for number, probe in enumerate(self._probes) if probe in chosen)

    def reaching(self, mutant: Mutant, trials: Mapping[str, Trial]) -> list[str]:
        """Returns the names of the trials that a mutant can affect, the most varied first.

        An edit that acts at import, as in a rule's pattern, can affect each trial that enters the file's
        code or has an op that the file names.
        """
        gates = self._mask(mutant.gates)
        whole_file = self._mask(probe for probe in self._probes if probe.path == mutant.path)
        named_ops: set[str] = set()
        if gates & self._at_import:
            gates = whole_file
            named_ops = set(re.findall("[a-z]+", self.sources[mutant.path].lower()))
        by_path = defaultdict(list)
        for name, trial in trials.items():
            probes = self.of(trial).probes
            ops = named_ops.intersection(node.op.lower() for node in trial.case.nodes) - {"constant"}
            if probes & gates or ops:
                by_path[probes & whole_file, frozenset(ops)].append(name)
        # Taking one trial from each path through the file in turn brings the rare paths to the front.
        return [name for turn in itertools.zip_longest(*by_path.values()) for name in turn if name]

    def unreached_lines(self, trials: Iterable[Trial]) -> dict[str, tuple[list[int], int]]:
        """Returns for each file the first lines of the statements that no trial reached, and how many
        statements it has.
        """
        reached = self._at_import
        for trial in trials:
            if trial.model in self._records:
                reached |= self.of(trial).probes
        found = {}
        for path in self.sources:
            lines = {n: p.line for n, p in enumerate(self._probes) if p.path == path and not p.extent}
            if lines:
                found[path] = sorted(line for n, line in lines.items() if not reached >> n & 1), len(lines)
        return found
