"""Checks that the reports given to `merge` fit together, and finds the shards that are missing."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from padfuzz.campaign.report import Report
from padfuzz.errors import InputError

_WHOLE = "1/1"  # The shard of a run that was not split.
_MOST_SHARDS = 1000  # A damaged report must not make the list of missing ones endless.


class _CaseOptions(NamedTuple):
    """The options that decide which cases a run draws. Shards of one run agree in them."""

    seed: int | None
    scope: tuple[str | int, ...]
    """The ops, opsets and patterns that the run was limited to, and the paths of `--like`."""


def missing_shards(reports: dict[Path, Report]) -> dict[str, list[str]]:
    """By target, the shards that are not among these reports.

    Raises InputError if the reports overlap or do not belong together.
    """
    _check_same_kind(reports)
    missing = defaultdict[str, list[str]](list)
    incomplete_runs: dict[_CaseOptions, Path] = {}
    for (options, spec), folders in _shards_by_run(reports).items():
        if absent := _absent(set(folders)):
            missing[spec] += absent
            incomplete_runs[options] = next(iter(folders.values()))
    # Several whole runs can be merged. Parts of several were most likely meant to be one.
    if len(incomplete_runs) > 1:
        (a, first), (b, second), *_ = incomplete_runs.items()
        why = "their --op, --opset, --pattern or --like differ"
        if a.seed != b.seed:
            why = f"their seeds differ ({a.seed} and {b.seed})"
        raise InputError(f"{first} and {second} are shards of different runs: {why}.")
    return dict(missing)


def _check_same_kind(reports: dict[Path, Report]) -> None:
    (first_folder, first), *others = reports.items()
    for folder, other in others:
        if (first.command, first.scope) != (other.command, other.scope):
            raise InputError(
                "These folders hold different kinds of campaign: merge runs, or sweeps of one scope."
            )
        if first.strict != other.strict:
            raise InputError(
                f"{first_folder} and {folder} do not belong together: only one of them is --strict."
            )


def _shards_by_run(reports: dict[Path, Report]) -> dict[tuple[_CaseOptions, str], dict[str, Path]]:
    """By run and target, the folder of each shard. Raises InputError if two shards have cases in common."""
    runs = defaultdict[tuple[_CaseOptions, str], dict[str, Path]](dict)
    for folder, report in reports.items():
        options = _CaseOptions(report.seed, (*report.ops, *report.opsets, *report.patterns, *report.like))
        for target in report.targets:
            folders = runs[options, target.spec]
            for shard in report.shards or [_WHOLE]:
                for other, other_folder in folders.items():
                    if _overlap(other, shard):
                        raise InputError(
                            f"{other_folder} (shard {other}) and {folder} (shard {shard}) both hold some of "
                            f"the same cases for {target.spec}, or split them differently."
                        )
                folders[shard] = folder
    return runs


def _count_in(shard: str) -> str:
    """The 4 of "1/4"."""
    return shard.partition("/")[2]


def _overlap(a: str, b: str) -> bool:
    """Whether two shards have cases in common. Those of different counts nearly always do."""
    return a == b or _count_in(a) != _count_in(b)


def _absent(shards: set[str]) -> list[str]:
    """The shards that would make these a whole run."""
    counts = {int(count) for count in map(_count_in, shards) if count.isdecimal()}
    whole = {f"{index + 1}/{count}" for count in counts for index in range(min(count, _MOST_SHARDS))}
    return sorted(whole - shards)
