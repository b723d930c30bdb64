"""A report's counts, arranged as the tables of the page."""

from __future__ import annotations

from collections import Counter
from itertools import combinations
from typing import NamedTuple

from padfuzz.campaign.coverage import ALTERNATIVES, COLUMNS
from padfuzz.campaign.report import Report
from padfuzz.ops.core.ambiguities import AMBIGUITIES


class Mark(NamedTuple):
    style: str
    text: str
    detail: str


def short(count: int) -> str:
    return f"{count // 10**6}M" if count >= 10**6 else f"{count // 1000}k" if count >= 1000 else str(count)


def mark(counts: dict[str, int]) -> Mark:
    detail = ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items()))
    passed, wrong = counts.get("passed", 0), counts.get("mismatched", 0)
    if wrong:
        return Mark("wrong", f"✗ {short(wrong)}/{short(passed + wrong)}", detail)
    if passed:
        return Mark("right", f"✓ {short(passed)}", detail)
    if counts.get("unsupported"):
        return Mark("unsupported", "⊘", detail)
    return Mark("untried", "?", detail) if counts.get("ambiguous") else Mark("untried", "·", "not tried")


def matrix(report: Report) -> dict[str, dict[str, list[Mark]]]:
    """By op and feature, a mark for each target. An op's own row is the feature "any"."""
    tables = [target.coverage for target in report.targets]
    return {
        op: {
            feature: [mark(table.get(op, {}).get(feature, {})) for table in tables]
            for feature in COLUMNS
            if any(feature in table.get(op, {}) for table in tables)
        }
        for op in sorted({op for table in tables for op in table})
    }


class Divergence(NamedTuple):
    name: str
    meaning: str
    rows: dict[str, dict[str, list[str]]]
    """By the case in point, then by side, the targets that take it."""
    split: bool


def divergences(report: Report) -> list[Divergence]:
    """Those on which the targets differ come first."""
    groups: dict[str, dict[str, dict[str, list[str]]]] = {}
    for key, taken in report.divergences.items():
        name, _, detail = key.partition(" ")
        sides = groups.setdefault(name, {}).setdefault(detail.strip("()"), {})
        for spec, side in taken.items():
            sides.setdefault(side, []).append(spec)
    found = [
        Divergence(name, AMBIGUITIES.get(name, ""), rows, _is_split(rows)) for name, rows in groups.items()
    ]
    return sorted(found, key=lambda divergence: not divergence.split)


def _is_split(rows: dict[str, dict[str, list[str]]]) -> bool:
    # A target that raises is listed under the bare ambiguity, apart from those that answer for an op.
    refusing = {spec for specs in rows.get("", {}).values() for spec in specs}
    everyone = {spec for sides in rows.values() for specs in sides.values() for spec in specs}
    return any(len(sides) > 1 for sides in rows.values()) or bool(refusing and everyone - refusing)


class Reach(NamedTuple):
    features: tuple[str, ...]
    counts: dict[str, int]
    """By pair, the verdicts of all targets together. Pairs of alternatives, such as two ranks, are absent."""
    reached: int
    missed: dict[str, list[str]]
    """By target, the pairs that only other targets reached."""


def reach(report: Report) -> Reach:
    total: Counter[str] = Counter()
    for target in report.targets:
        total.update(target.pairs)
    pairs = [p for p in combinations(COLUMNS[1:], 2) if not any(set(p) <= group for group in ALTERNATIVES)]
    counts = {name: total[name] for name in map(" + ".join, pairs)}
    reached = [name for name, count in counts.items() if count]
    missed = {t.spec: [name for name in reached if name not in t.pairs] for t in report.targets}
    return Reach(COLUMNS[1:], counts, len(reached), missed)
