"""The command line of the race."""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from planted import FAULTS

import race
from race.checkouts import THIS_FOLDER, Checkout, keep_to_core
from race.finding import Result, Rules, race_mutants, race_planted, summary
from race.graphs import rates

_GRAPH_TARGETS = ("onnxoptimizer", "onnxscript", "onnxruntime-opt")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=race.__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("released", type=Path, help="a checkout of the release")
    add("parts", nargs="+", choices=["planted", "mutants", "graphs"])
    add("--seed", type=int, default=1, help="of the runs, and of the mutants")
    add("--limit", type=float, default=40, help="CPU seconds for one run")
    add("--every", type=int, default=1, metavar="N", help="race only every N-th planted fault")
    add("--mutants", type=int, default=100, metavar="N", help="how many to draw")
    add("--known", type=float, default=90, help="seconds in which a checkout finds a target's own bugs")
    add("--core", type=int, default=0, help="which core to use")
    add("--cache", type=Path, help="a folder that keeps the known bugs; empty it when a checkout changes")
    return parser.parse_args()


def _followed(label: str, results: Iterator[Result]) -> list[Result]:
    """Prints each result as it comes, and then their summary."""
    print(f"{label:40}{'released':>9}{'this':>9}")
    done = []
    for result in results:
        print(f"{result.fault:40}{result.seconds[0]:9.2f}{result.seconds[1]:9.2f}", flush=True)
        done.append(result)
    print(*summary(done), sep="\n", flush=True)
    return done


def _print_graphs(rules: Rules, known_seconds: float, cache: Path) -> None:
    print(f"{'Distinct, a second':28}{'models':>8}{'graphs':>10}{'rewritten graphs':>18}")
    for name in _GRAPH_TARGETS:
        measured = []
        for checkout in rules.checkouts:
            corpus = checkout.known_corpus(name, known_seconds, cache / f"{checkout.name}-{name}")
            measured.append(rates(checkout, name, rules.seed, rules.limit, corpus))
        before, after = measured
        ratios = [new / old for old, new in zip(before, after, strict=True)]
        for label, row in (("released", before), ("this", after), ("ratio", ratios)):
            print(f"{name:18}{label:10}{row[0]:8.2f}{row[1]:10.2f}{row[2]:18.2f}", flush=True)


def main() -> None:
    """Runs the parts that are named."""
    options = _parse_arguments()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    checkouts = [Checkout.at("released", options.released.resolve()), Checkout.at("this", THIS_FOLDER)]
    rules = Rules(checkouts, options.seed, options.limit)
    keep_to_core(options.core)
    with tempfile.TemporaryDirectory() as scratch:
        cache = (options.cache or Path(scratch)).resolve()
        results = []
        if "planted" in options.parts:
            results += _followed("Planted fault", race_planted(rules, list(FAULTS)[:: options.every]))
        if "mutants" in options.parts:
            results += _followed("Mutant", race_mutants(rules, options.mutants, options.known, cache))
        if {"planted", "mutants"} <= set(options.parts):
            print("Both together", *summary(results), sep="\n")
        if "graphs" in options.parts:
            _print_graphs(rules, options.known, cache)


main()
