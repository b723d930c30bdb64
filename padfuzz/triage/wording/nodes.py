"""Titles for nodes of a user's model that go wrong, but have no cause to take a title from."""

from __future__ import annotations

from collections.abc import Sequence

from padfuzz.judge.verdict import Verdict, first_line
from padfuzz.triage.wording.phrases import ops_in_words


def title_of_verdict(ops: Sequence[str], verdict: Verdict) -> str:
    """The title of nodes that are declined or undecided, or whose failure is still to be explained."""
    nodes = ops_in_words(ops)
    if verdict.declined:
        return f"{nodes}: it does not run these nodes"
    if verdict.undecided:
        return f"{nodes}: a difference that no oracle decides"
    return f"{nodes}: {verdict.kind} (not yet explained)"


def title_of_unreduced(ops: Sequence[str], verdict: Verdict) -> str:
    """The title of a failure that could not be reduced to a small case which fails each time."""
    return f"{ops_in_words(ops)}: {verdict.kind}: {first_line(verdict.message)}"
