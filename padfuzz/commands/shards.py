"""Whether the reports that are to be merged fit together, and what they lack."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from padfuzz.campaign.report import Report
from padfuzz.errors import InputError

_WHOLE = "1/1"
_MOST_SHARDS = 1000  # A damaged report must not make the list of missing ones endless.


def _refuse_strangers(reports: dict[Path, Report]) -> None:
    (first, one), *others = reports.items()
    for folder, other in others:
        if (one.command, one.scope) != (other.command, other.scope):
            raise InputError(
                "These folders hold different kinds of campaign: merge runs, or sweeps of one scope."
            )
        if one.strict != other.strict:
            raise InputError(f"{first} and {folder} do not belong together: only one of them is --strict.")


def _overlap(a: str, b: str) -> bool:
    """Shards of different counts are not parts of one run, and mostly take cases in common."""
    return a == b or a.partition("/")[2] != b.partition("/")[2]


def _lacking(shards: set[str]) -> list[str]:
    counts = {int(n) for shard in shards if (n := shard.partition("/")[2]).isdecimal()}
    return sorted({f"{i + 1}/{n}" for n in counts for i in range(min(n, _MOST_SHARDS))} - shards)


def missing_shards(reports: dict[Path, Report]) -> dict[str, list[str]]:
    """By target, the shards that lack it. Refuses shards that overlap or do not belong together."""
    _refuse_strangers(reports)
    held = defaultdict[tuple, dict[str, Path]](dict)
    for folder, report in reports.items():
        for target in report.targets:
            shards = held[(report.seed, *report.ops, *report.opsets, *report.patterns), target.spec]
            for shard in report.shards or [_WHOLE]:
                if rival := next((other for other in shards if _overlap(other, shard)), None):
                    raise InputError(
                        f"{shards[rival]} (shard {rival}) and {folder} (shard {shard}) both hold some of "
                        f"the same cases for {target.spec}, or split them differently."
                    )
                shards[shard] = folder
    missing, partial = defaultdict[str, list[str]](list), {}
    for (cases, spec), shards in held.items():
        if lacking := _lacking(set(shards)):
            missing[spec] += lacking
            partial[cases] = next(iter(shards.values()))
    if len(partial) > 1:
        (a, first), (b, second), *_ = partial.items()
        what = f"their seeds differ ({a[0]} and {b[0]})" if a[0] != b[0] else "their --op or --opset differ"
        raise InputError(f"{first} and {second} are shards of different runs: {what}.")
    return dict(missing)
