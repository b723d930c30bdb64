"""The CPU seconds from starting the command until a fault's explained finding is in the corpus."""

from __future__ import annotations

import json
import math
import pickle
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import onnx
from mutation.edits import draw_mutants, sites_of
from mutation.hunt import MutantHost
from mutation.recording import Recording
from mutation.subjects import RULE_FILES, find_subject
from planted import FAULTS, write_target

from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial
from race.checkouts import Checkout, Run

_POLL_SECONDS = 0.03
_LONG_RUN = 600  # seconds. A run is paced by its `--time`, and is killed long before this.
_RELEASED_CASES = 6000  # A mutant that none of so many cases of the release shows is not raced.
_TRIED_CASES = 100  # Of those, the most that are tried on one mutant: the likeliest to show it.
_WRITE_CASES = """
import pickle, sys
from padfuzz.campaign.sources import Drawn
from padfuzz.interpreter.trial import try_from_plan
trials = (try_from_plan(Drawn(1).plan(number, 99)) for number in range(int(sys.argv[1])))
pickle.dump([(trial.model, trial.case.inputs) for trial in trials if trial], sys.stdout.buffer)
"""


class Rules(NamedTuple):
    """What is the same for each fault in a race."""

    checkouts: Sequence[Checkout]
    """The released one, and then this one."""
    seed: int
    limit: float
    """The CPU seconds after which a fault counts as not found."""


class Result(NamedTuple):
    """How long each checkout took for one fault. The time of a miss is infinite."""

    fault: str
    seconds: list[float]


def _explained_entries(corpus: Path) -> Iterator[Path]:
    for file in corpus.glob("[!.]*/finding.json"):
        with suppress(OSError):  # A provisional entry may just have been withdrawn.
            if not json.loads(file.read_bytes()).get("provisional"):
                yield file.parent


def _seconds_until(run: Run, shows_it: Callable[[Path], bool], limit: float, known: Path | None) -> float:
    """Waits for a new entry whose example shows the fault."""
    seen = {entry.name for entry in known.iterdir()} if known else set()
    while run.process.poll() is None and (seconds := run.cpu_seconds) < limit:
        for entry in _explained_entries(run.corpus):
            if entry.name not in seen and shows_it(entry):
                return seconds
            seen.add(entry.name)
        time.sleep(_POLL_SECONDS)
    return math.inf


def race_planted(rules: Rules, names: Sequence[str]) -> Iterator[Result]:
    """Plants each fault alone in a correct target, so that any finding is about it."""
    for name in names:
        seconds = []
        with tempfile.TemporaryDirectory() as folder:
            target = write_target(Path(folder, "planted_target.py"), FAULTS[name].role, [name])
            for checkout in rules.checkouts:
                with checkout.running(str(target), rules.seed, _LONG_RUN) as run:
                    seconds.append(_seconds_until(run, lambda _: True, rules.limit, None))
        yield Result(name, seconds)


def _cases_of(checkout: Checkout) -> dict[str, Trial]:
    """The first cases that a checkout draws."""
    written = subprocess.check_output([checkout.python, "-c", _WRITE_CASES, str(_RELEASED_CASES)], cwd="/")
    trials = {}
    for number, (model, inputs) in enumerate(pickle.loads(written)):
        with suppress(Invalid, Undefined, Unknown):
            trials[str(number)] = Trial.of(onnx.load_model_from_string(model), inputs)
    return trials


def race_mutants(rules: Rules, count: int, known_seconds: float, cache: Path) -> Iterator[Result]:
    """Draws mutants, and races those that the release can find.

    Each checkout starts from the corpus that it makes of the unmutated optimizer in `known_seconds`.
    """
    recordings = {name: Recording(find_subject(name), cache) for name in RULE_FILES}
    sites = [site for recording in recordings.values() for site in sites_of(recording.sources)]
    mutants = draw_mutants(sites, rules.seed, count)
    released_cases = _cases_of(rules.checkouts[0])
    for name, recording in recordings.items():
        recording.add(released_cases.values())
        corpora = [
            checkout.known_corpus(name, known_seconds, cache / f"{checkout.name}-{name}")
            for checkout in rules.checkouts
        ]
        with ExitStack() as cleanup:
            host = MutantHost(recording, cleanup)
            for mutant in (mutant for mutant in mutants if mutant.optimizer == name):
                host.load(mutant)
                likely = recording.reaching(mutant, released_cases)[:_TRIED_CASES]
                if next(host.failures(likely, released_cases), None) is None:
                    continue
                seconds = []
                for checkout, corpus in zip(rules.checkouts, corpora, strict=True):
                    with checkout.running(host.spec.text, rules.seed, _LONG_RUN, corpus) as run:
                        seconds.append(_seconds_until(run, host.is_shown_by, rules.limit, corpus))
                yield Result(mutant.id, seconds)


def _percentile_90(values: Sequence[float]) -> float:
    return sorted(values)[math.ceil(0.9 * len(values)) - 1]


def summary(results: Sequence[Result]) -> list[str]:
    """The median and the 90th percentile of each checkout, over the faults that the release has found."""
    found = [result.seconds for result in results if math.isfinite(result.seconds[0])]
    if not found:
        return ["The release found none of these faults."]
    released, ours = zip(*found, strict=True)
    lines = [f"The release found {len(found)} of {len(results)}, and this one missed {ours.count(math.inf)}."]
    for label, measure in (("median", statistics.median), ("90th percentile", _percentile_90)):
        before, after = measure(released), measure(ours)
        lines.append(f"{label:16}{before:7.2f} s{after:7.2f} s   ratio {after / before:.2f}")
    return lines
