"""Stage 5: is a newly explained cause a known one, and if not, what is its id?"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Verdict, family
from padfuzz.triage.cause import Cause
from padfuzz.triage.id_spelling import flattened
from padfuzz.triage.needs import CIRCUMSTANCES, opset_bounds
from padfuzz.triage.probe import is_distinctive
from padfuzz.triage.sameness import same_cause
from padfuzz.triage.source import function_of


def digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:8]


def id_of(cause: Cause) -> str:
    """It leaves out what follows from the example's own numbers, and so does not depend on the seed."""
    flat, beside = flattened(cause.trigger.in_line()), flattened(cause.trigger).beside
    if cause.misreading or is_distinctive(cause):
        return digest(cause.target, cause.passes, flat.ops[0], cause.misreading or cause.signature)
    needs = {(name, flat.fails[name][0]) for name in flat.needs if name not in [f.id for f in CIRCUMSTANCES]}
    needs |= {("op", op) for op in (flat.lead, *beside)} | set(opset_bounds(cause.trigger))
    return digest(cause.target, cause.passes, flat.ops[0], family(cause.kind), cause.signature, sorted(needs))


class Identity(NamedTuple):
    id: str
    known: bool


def identify(
    known: Sequence[Cause],
    new: Cause,
    example: Trial,
    seen: Verdict | None = None,
    may_join: Callable[[Cause], bool] = lambda _: True,
) -> Identity:
    """`may_join` says of a known cause whether the new one may be filed under it at all."""
    # Only a cause's first trigger is compared with, or each further way to it could widen it again.
    firsts = {cause.id: cause for cause in reversed(known)}
    for cause in firsts.values():
        if same_cause(cause, new, example, seen) and may_join(cause):
            return Identity(cause.id, True)
    if (id := id_of(new)) in firsts:
        id = digest(id, flattened(new.trigger).conditions, new.limits)
    if id in firsts:
        id = digest(id, new.kind, function_of(new.source), flattened(new.trigger).needs)
    while id in firsts and not may_join(firsts[id]):
        id = digest(id, "again")
    return Identity(id, id in firsts)
