"""Stage 5: whether a newly explained cause is a known one, and if not, which id it gets.

The rule for that is in `same_cause`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.severity import severity_of
from padfuzz.judge.verdict import Verdict
from padfuzz.ops.core.misreading import SPECIAL_CASES
from padfuzz.triage.cause import Cause
from padfuzz.triage.identity import Identity
from padfuzz.triage.ids import digest, id_of
from padfuzz.triage.same_cause import same_cause


def precedence(cause: Cause) -> tuple[int, ...]:
    """A sort key for the ways to one cause. The first gives the finding its id, its title and its example.

    That is a way with a learnt trigger, then one with a misreading, and a wider one before its special case.
    Next comes the worst by its severity and by its kind, then one whose needs were found and whose misreading
    has no exceptions, then the one that needs least. So a finding does not depend on which way came first.
    """
    badness = cause.severity.rank, severity_of(cause.kind).rank
    is_special_case = cause.misreading in SPECIAL_CASES
    identity = Identity.of(cause)
    needs = identity.is_unexplained or identity.misreads_only_some, len(cause.trigger.needs())
    return not cause.learnt, not cause.misreading, is_special_case, *badness, *needs


class Identified(NamedTuple):
    """The id under which a cause is filed, and whether a known cause has that already."""

    id: str
    known: bool


def identify(
    known: Sequence[Cause],
    new: Cause,
    example: Trial,
    seen: Verdict | None = None,
    may_join: Callable[[Cause], bool] = lambda _: True,
) -> Identified:
    """Finds the known cause that a new one is, or else gives it an id that none of them has.

    `seen` is the verdict on its example. `may_join` says whether it may be filed under a known cause at all.
    """
    # Only a finding's first way is compared with, and its first in the new cause's own passes. Else each
    # further way could lead on to another fault.
    first_ways: dict[str, Cause] = {}
    in_its_passes: dict[str, Cause] = {}
    for cause in known:
        first = first_ways.setdefault(cause.id, cause)
        if cause.passes == new.passes != first.passes:
            in_its_passes.setdefault(cause.id, cause)
    id = id_of(new)
    for cause in (*first_ways.values(), *in_its_passes.values()):
        if cause.learnt and new.learnt:
            same = same_cause(cause, new, example, seen.actual if seen else None)
        else:  # Without a learnt trigger there is nothing to compare but the id.
            same = cause.id == id
        if same and may_join(cause):
            return Identified(cause.id, known=True)
    while id in first_ways:
        id = digest(id, sorted(Identity.of(new).routes))
    return Identified(id, known=False)
