"""Pointing at the source of a target that is written in Python, by the lines that its cases run."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from padfuzz.judge.verdict import Verdict


def _place(line: str) -> str:
    """Without the function, whose class may differ from op to op."""
    return line.partition(" in ")[0]


def function_of(line: str) -> str:
    return re.sub(r":\d+ in ", " ", line)


def suspect_line(
    example: Verdict, failing: Sequence[Verdict], passing: Sequence[Verdict], folders: tuple[str, ...] = ()
) -> str:
    """Where it raises. Else the first line that all failing cases run, and the fewest passing ones.

    A line in these `folders` is preferred.
    """
    if example.source:
        return example.source
    failures = [set(map(_place, verdict.lines)) for verdict in failing if verdict.lines]
    common = [line for line in example.lines if all(_place(line) in lines for lines in failures)]
    passes = [set(map(_place, verdict.lines)) for verdict in passing if verdict.lines]
    counts = Counter(place for lines in passes for place in lines)
    telling = [line for line in common if counts[_place(line)] < len(passes)]
    return min(telling, key=lambda line: (not line.startswith(folders), counts[_place(line)]), default="")


def may_come_from(source: str, verdict: Verdict) -> bool:
    """False if a case is seen to raise from another line, or not to run this one."""
    seen = [verdict.source] if verdict.source else verdict.lines
    return not source or not seen or _place(source) in map(_place, seen)
