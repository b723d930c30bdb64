"""How well padfuzz tells whether two causes are one, on pairs of causes whose true faults are known.

./dev python benchmarks/pairs.py collect FOLDER --seed 3 --seed 4     explain and label causes (minutes)
./dev python benchmarks/pairs.py score FOLDER                         apply the rule to every pair (seconds)
./dev python benchmarks/pairs.py score FOLDER --checkout PATH         apply the rule of a recent checkout

A pair counts as merged if the rule merges it in either order of discovery.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import msgspec

from padfuzz.campaign.duplicates import covers
from padfuzz.plans.features import FEATURES
from padfuzz.store.entry import Entry
from padfuzz.triage.identify import precedence

SOURCES = ("planted", "reference", "history", "findings")


class Truth(msgspec.Struct):
    """What is known of a cause, apart from what padfuzz has learnt."""

    source: str
    faults: list[str]
    """The planted fault, the fixes that the example needs, the id of the shipped entry, or a label."""
    seed: int = 0
    also_shows: list[str] = []
    """The planted faults that get its example wrong too, or the labels that it may have too."""
    fails_on: list[str] = []
    passes_on: list[str] = []
    """The releases of a shipped entry."""


class Labelled(NamedTuple):
    """A cause with its example and its truth."""

    name: str
    entry: Entry
    truth: Truth


class Pair(NamedTuple):
    """Two causes, whether they are truly one, and whether the rule merges them."""

    a: Labelled
    b: Labelled
    same: bool
    merged: bool


def is_held_out(fault: str) -> bool:
    """Whether a planted fault is among the third that is not looked at while the rule is worked on."""
    return zlib.crc32(fault.encode()) % 3 == 0


def _load(folder: Path) -> Labelled:
    """Reads a saved cause, without any feature that this checkout does not have."""
    document = json.loads((folder / "finding.json").read_bytes())
    for step in document["trigger"]["steps"]:
        step["features"] = {id: seen for id, seen in step["features"].items() if id in FEATURES}
        step["conditions"] = [id for id in step["conditions"] if id in FEATURES]
    document["limits"] = {id: values for id, values in document["limits"].items() if id in FEATURES}
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
    entry = Entry(folder, files | {"finding.json": json.dumps(document).encode()})
    return Labelled(folder.name, entry, msgspec.convert(document["truth"], Truth))


def _are_same(a: Truth, b: Truth) -> bool | None:
    """Whether two causes are truly one. It is None where their labels do not tell."""
    if not a.faults or not b.faults:
        return None
    if a.faults == b.faults:
        return True
    if a.source == "history":
        # Two ids alone prove nothing, since a rule gave them. A release that fixes just one of them does.
        fixed_apart = set(a.passes_on) & set(b.fails_on) or set(b.passes_on) & set(a.fails_on)
        return False if fixed_apart else None
    # An example that shows both faults may rightly be filed under either.
    if set(a.faults) & {*b.faults, *b.also_shows} or set(b.faults) & set(a.also_shows):
        return None
    return False


def _marks(cause: Labelled) -> set[str]:
    """A cause's ops, misreading, kind of error and file. No rule would confuse two that share none."""
    finding = cause.entry.finding
    ops = {op for step in finding.trigger.steps for op in step.ops}
    # Some clauses compare errors, types and blamed lines across ops.
    across_ops = finding.kind if finding.signature or finding.kind == "wrong-dtype" else ""
    file = finding.source.partition(":")[0]
    return ops | {text for text in (finding.misreading, across_ops, file) if text}


def judged_pairs(causes: Sequence[Labelled]) -> list[Pair]:
    """Every labelled pair of one target's causes. Different faults count only if they could be confused."""
    pairs = []
    for a, b in combinations(causes, 2):
        if (a.truth.source, a.entry.finding.target) != (b.truth.source, b.entry.finding.target):
            continue
        same = _are_same(a.truth, b.truth)
        if same is None or (not same and _marks(a).isdisjoint(_marks(b))):
            continue
        merged = covers(a.entry.finding, b.entry) or covers(b.entry.finding, a.entry)
        pairs.append(Pair(a, b, same, merged))
    return pairs


def _runs_with_one_finding(causes: Sequence[Labelled], pairs: Sequence[Pair]) -> tuple[int, int]:
    """How many runs of one planted fault end with one finding, and how many runs there are."""
    merged = {frozenset((pair.a.name, pair.b.name)) for pair in pairs if pair.merged}
    findings = defaultdict[tuple[str, int], list[str]](list)
    for cause in causes:
        kept = findings[cause.truth.faults[0], cause.truth.seed]
        if not any(frozenset((cause.name, other)) in merged for other in kept):
            kept.append(cause.name)
    return sum(len(kept) == 1 for kept in findings.values()), len(findings)


def _left_by_a_run(causes: Sequence[Labelled], pairs: Sequence[Pair]) -> list[Labelled]:
    """The causes that stay findings, if each in the order of its precedence joins the first that it can."""
    merged = {frozenset((pair.a.name, pair.b.name)) for pair in pairs if pair.merged}
    kept: list[Labelled] = []
    for cause in sorted(causes, key=lambda cause: precedence(cause.entry.finding)):
        if not any(frozenset((cause.name, other.name)) in merged for other in kept):
            kept.append(cause)
    return kept


def _print_duplicates(causes: Sequence[Labelled], pairs: Sequence[Pair]) -> None:
    """Prints, for each real target, how many of the findings that the rule leaves repeat a cause."""
    faults = defaultdict[str, list[str]](list)
    for cause in _left_by_a_run([cause for cause in causes if cause.truth.source == "findings"], pairs):
        faults[cause.entry.finding.target].append(cause.truth.faults[0])
    for target, labels in sorted(faults.items()):
        print(f"{target:24}{len(labels) - len(set(labels)):8} of {len(labels):<6} findings repeat a cause")


def _row(label: str, pairs: Sequence[Pair]) -> str:
    same = [pair.merged for pair in pairs if pair.same]
    different = [pair.merged for pair in pairs if not pair.same]
    return f"{label:24}{sum(same):8} of {len(same):<6}{sum(different):8} of {len(different):<6}"


def score(folder: Path, *, verbose: bool) -> None:
    """Prints the right and the wrong merges for each source of truth."""
    causes = [_load(path.parent) for path in sorted(folder.glob("*/finding.json"))]
    pairs = judged_pairs(causes)
    groups = defaultdict[str, list[Pair]](list)
    for pair in pairs:
        label = pair.a.truth.source
        if label == "planted" and any(map(is_held_out, pair.a.truth.faults + pair.b.truth.faults)):
            label = "planted, held out"
        groups[label].append(pair)
    print(f"{len(causes):4} causes{'right merges':>30}{'wrong merges':>18}")
    for label in sorted(groups):
        print(_row(label, groups[label]))
    print(_row("all", pairs))
    single, runs = _runs_with_one_finding([c for c in causes if c.truth.source == "planted"], pairs)
    print(f"Runs of one planted fault that end with one finding: {single} of {runs}")
    _print_duplicates(causes, pairs)
    if verbose:
        for pair in pairs:
            if pair.same != pair.merged:
                print("missed" if pair.same else "WRONG ", pair.a.name, pair.b.name)


def collect(folder: Path, sources: Sequence[str], seeds: Sequence[int], *, held_out: bool) -> None:
    """Explains and labels causes, and saves them in `folder`."""
    from labelled import of_findings, of_history, of_planted, of_reference
    from planted import FAULTS

    if "findings" in sources:
        of_findings.collect(folder)
    if "history" in sources:
        of_history.collect(folder)
    if "reference" in sources:
        of_reference.collect(folder, seeds)
    if "planted" in sources:
        of_planted.collect(folder, [name for name in FAULTS if held_out or not is_held_out(name)], seeds)


def main() -> int:
    """Runs the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    stages = parser.add_subparsers(dest="stage", required=True)
    collecting, scoring = stages.add_parser("collect"), stages.add_parser("score")
    collecting.add_argument("folder", type=Path)
    collecting.add_argument("--seed", type=int, action="append", help="default: 1 and 2")
    collecting.add_argument("--source", choices=SOURCES, action="append", help="default: all")
    collecting.add_argument("--no-held-out", action="store_true", help="leave out the held-out faults")
    scoring.add_argument("folder", type=Path)
    scoring.add_argument("--checkout", type=Path, help="score the rule of the padfuzz in this folder")
    scoring.add_argument("--verbose", action="store_true", help="list each wrong merge and each missed one")
    options = parser.parse_args()
    if options.stage == "collect":
        sources, seeds = options.source or SOURCES, options.seed or [1, 2]
        collect(options.folder, sources, seeds, held_out=not options.no_held_out)
        return 0
    if not any(options.folder.glob("*/finding.json")):
        parser.error(f"{options.folder} holds no causes; run collect first")
    if options.checkout is None:
        score(options.folder, verbose=options.verbose)
        return 0
    if not (options.checkout / "padfuzz" / "__init__.py").is_file():
        parser.error(f"{options.checkout} is no checkout of padfuzz")
    command = [sys.executable, __file__, "score", str(options.folder)]
    if options.verbose:
        command.append("--verbose")
    return subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(options.checkout.resolve())}
    ).returncode


if __name__ == "__main__":
    sys.exit(main())
