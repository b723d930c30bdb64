"""The share of one-line faults in onnxscript's and onnxslim's rewrite rules that `padfuzz run` catches.

./dev python benchmarks/mutants.py --seed 1 --count 60 --jobs 2       the figure, and the survivors
./dev python benchmarks/mutants.py --lines                            the rule lines that no case reaches
./dev python benchmarks/mutants.py --only ID --whole                  one mutant, by the plain command
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import multiprocessing
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mutation.edits import Mutant, draw_mutants, sites_of
from mutation.hunt import Experiment, Fate, Hunter, Outcome, drawn_trials
from mutation.live_bugs import make_corpus
from mutation.recording import Recording, digest
from mutation.subjects import LEFT_OUT, RULE_FILES, find_subject
from mutation.witness_models import OWN_FOLDER, read_witnesses

from padfuzz.errors import InputError, PadfuzzError
from padfuzz.interpreter.trial import Trial

GOAL = 0.9
"""The share of the real faults that must be caught."""

Results = list[tuple[Mutant, Outcome]]


def natural(text: str) -> int:
    """Parses a number that is 0 or more."""
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def positive(text: str) -> int:
    """Parses a number that is 1 or more."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    """Reads the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="chooses the mutants")
    add("--count", type=positive, default=60, help="how many mutants to draw")
    add("--only", nargs="+", metavar="ID", help="these mutants, in place of drawn ones")
    add("--optimizer", choices=list(RULE_FILES), help="mutate only this one")
    add("--cases", type=positive, default=6000, help="the size of the run")
    add("--case-seed", type=natural, default=1, help="the seed of the run")
    add("--confirm-cases", type=natural, default=0, metavar="N", help="cases of the next seed, as evidence")
    add("--witnesses", type=Path, action="append", default=[], metavar="DIR", help="more .onnxtxt evidence")
    add("--patience", type=natural, default=300, metavar="N", help="cases for an unproven mutant; 0 for all")
    add("--whole", action="store_true", help="run the plain command on each mutant, with no shortcut")
    add("--lines", action="store_true", help="print the rule lines that no case reaches, and try no mutant")
    add("--jobs", type=positive, default=1)
    add("--json", type=Path, metavar="FILE", help="write the results here too")
    add("--cache", type=Path, default=Path.home() / ".cache/padfuzz/mutants", metavar="DIR")
    return parser.parse_args(arguments)


def chosen_mutants(recordings: Mapping[str, Recording], options: argparse.Namespace) -> list[Mutant]:
    """Returns the mutants that the command line asks for, and prints what they are drawn from."""
    sites = [site for recording in recordings.values() for site in sites_of(recording.sources)]
    if options.only:
        by_id = {mutant.id: mutant for site in sites for mutant in site}
        if unknown := [name for name in options.only if name not in by_id]:
            raise InputError(f"The installed releases have no mutant {', '.join(unknown)}.")
        return [by_id[name] for name in options.only]
    counts = Counter(site[0].optimizer for site in sites)
    print("Sites: " + ", ".join(f"{count} in {name}" for name, count in counts.items()))
    for path, reason in LEFT_OUT.items():
        print(f"Left out: {path}: {reason}")
    return draw_mutants(sites, options.seed, options.count)


def gather_evidence(options: argparse.Namespace) -> dict[str, Trial]:
    """Returns the models that can show a surviving mutant to be a real fault."""
    evidence: dict[str, Trial] = {}
    for folder in (OWN_FOLDER, *options.witnesses):
        evidence |= {f"{folder.name}/{name}": trial for name, trial in read_witnesses(folder).items()}
    seed = options.case_seed + 1
    for number, trial in drawn_trials(seed, options.confirm_cases).items():
        evidence[f"case {number} of seed {seed}"] = trial
    return evidence


def print_unreached_lines(recording: Recording, cases: Mapping[str, Trial]) -> None:
    """Prints the statements of each rule file that no case reaches."""
    for path, (lines, total) in recording.unreached_lines(cases.values()).items():
        print(f"\n{path}: {total - len(lines)} of {total} statements reached")
        source = recording.sources[path].splitlines()
        for line in lines:
            print(f"{line:5} {source[line - 1]}")


def describe(mutant: Mutant, outcome: Outcome) -> str:
    """Returns a mutant's edit and what became of it, as a few lines."""
    lines = [
        f"{outcome.fate:9}{mutant.id}  {mutant.path}:{mutant.line}",
        f"{mutant.kind}: {mutant.before}  ->  {mutant.after}",
        f"{outcome.reached} cases reach it; of {outcome.tried} tried, {outcome.changed} change the output",
    ]
    if outcome.tried > outcome.reached:  # With --whole, every case is run and no output is compared.
        lines[-1] = f"{outcome.reached} cases reach it; all {outcome.tried} were run"
    if outcome.shown_by:
        lines.append(f"{outcome.shown_by}: {outcome.symptom}")
    elif outcome.symptom:
        lines.append(outcome.symptom)
    if outcome.finding:
        lines.append(f"finding: {outcome.finding}")
    return "\n         ".join(lines)


_shared: dict[str, Any] = {}
"""What the jobs inherit when they are forked, because thousands of trials are slow to pickle."""


def _hunt_in_job() -> Results:
    """Takes mutants from the shared counter until none is left."""
    results = []
    hunters: dict[str, Hunter] = {}
    with ExitStack() as cleanup:
        for mutant in _next_mutants():
            name = mutant.optimizer
            if name not in hunters:
                hunters[name] = Hunter(_shared["recordings"][name], _shared["experiment"], cleanup)
            outcome = hunters[name].hunt(mutant)
            print(f"{outcome.fate:9}{mutant.id}  {outcome.seconds} s", file=sys.stderr, flush=True)
            results.append((mutant, outcome))
    return results


def _next_mutants() -> Iterator[Mutant]:
    taken = _shared["taken"]
    while True:
        with taken.get_lock():
            index = taken.value
            taken.value += 1
        if index >= len(_shared["mutants"]):
            return
        yield _shared["mutants"][index]


def hunt_all(
    mutants: list[Mutant], recordings: Mapping[str, Recording], experiment: Experiment, jobs: int
) -> Results:
    """Tries every mutant, and returns the results by fate and then by place."""
    context = multiprocessing.get_context("fork")
    _shared.update(mutants=mutants, recordings=recordings, experiment=experiment, taken=context.Value("i", 0))
    with ProcessPoolExecutor(jobs, context) as pool:
        tasks = [pool.submit(_hunt_in_job) for _ in range(jobs)]
        results = [result for task in tasks for result in task.result()]
    return sorted(results, key=lambda result: (list(Fate).index(result[1].fate), result[0]))


def real_faults(results: Results) -> int:
    """Returns how many of some mutants are shown to be faults."""
    return sum(outcome.fate in (Fate.CAUGHT, Fate.HIDDEN, Fate.MISSED) for _, outcome in results)


def find_live_bugs(
    recordings: Sequence[Recording], cases: Mapping[str, Trial], options: argparse.Namespace
) -> dict[str, Path]:
    """Returns each optimizer's corpus of live bugs. It is kept for as long as the cases stay the same."""
    key = digest(b"".join(trial.model for trial in cases.values()))[:16]
    corpora = {each.subject.name: options.cache / f"{each.name}-corpus-{key}" for each in recordings}

    def make(recording: Recording) -> None:
        subject = recording.subject
        make_corpus(subject, corpora[subject.name], options.case_seed, options.cases)

    print("Finding the live bugs", file=sys.stderr, flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(make, recordings))
    return corpora


def summary(results: Results) -> str:
    """Returns the figure for some mutants, with those that do not count towards it apart."""
    fates = Counter(outcome.fate for _, outcome in results)
    real = real_faults(results)
    share = f" ({fates[Fate.CAUGHT] / real:.0%})" if real else ""
    others = ", ".join(f"{fates[fate]} {fate}" for fate in (Fate.HIDDEN, Fate.UNPROVEN, Fate.BROKEN))
    return f"caught {fates[Fate.CAUGHT]} of {real} real faults{share}; {others}"


def write_json(results: Results, options: argparse.Namespace) -> None:
    """Writes the settings and each mutant's outcome to the file that `--json` names."""
    mutants = [
        {key: getattr(mutant, key) for key in ("id", "path", "line", "kind", "before", "after")}
        | dataclasses.asdict(outcome)
        for mutant, outcome in results
    ]
    document = {"settings": vars(options), "left_out": LEFT_OUT, "mutants": mutants}
    options.json.write_text(json.dumps(document, indent=1, default=str) + "\n")


def measure(options: argparse.Namespace) -> int:
    """Runs the benchmark, and returns 0 if the goal is met and 1 if it is not."""
    if options.json and not options.json.parent.is_dir():
        raise InputError(f"There is no folder {options.json.parent} to write {options.json.name} in.")
    names = [options.optimizer] if options.optimizer else list(RULE_FILES)
    recordings = {name: Recording(find_subject(name), options.cache) for name in names}
    if options.lines:
        cases = drawn_trials(options.case_seed, options.cases)
        for recording in recordings.values():
            recording.add(cases.values(), options.jobs)
            print_unreached_lines(recording, cases)
        return 0

    mutants = chosen_mutants(recordings, options)
    evidence = gather_evidence(options)
    cases = drawn_trials(options.case_seed, options.cases)
    mutated = sorted({mutant.optimizer for mutant in mutants})
    for name in mutated:
        print(f"Recording the cases that are new to {name}", file=sys.stderr, flush=True)
        recordings[name].add([*cases.values(), *evidence.values()], options.jobs)
    patience = options.patience or None
    live_bugs = find_live_bugs([recordings[name] for name in mutated], cases, options)
    experiment = Experiment(
        options.case_seed, options.cases, cases, evidence, live_bugs, patience, options.whole
    )
    results = hunt_all(mutants, recordings, experiment, options.jobs)

    for mutant, outcome in results:
        print(describe(mutant, outcome))
    for name in mutated:
        print(f"{name}: {summary([result for result in results if result[0].optimizer == name])}")
    print(f"In all, {options.cases} cases {summary(results)}")
    if options.json:
        write_json(results, options)
    caught = sum(outcome.fate is Fate.CAUGHT for _, outcome in results)
    return 0 if caught > 0 and caught >= GOAL * real_faults(results) else 1


def main(arguments: list[str] | None = None) -> int:
    """Returns the exit status, which is 2 for bad input."""
    try:
        return measure(parse_arguments(arguments))
    except PadfuzzError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
