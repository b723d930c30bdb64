"""Stage 5: whether a newly explained cause is a known one, and if not, which id it gets.

Two causes are one only if they have an op in common, and are blamed on the same passes. Then:

1. If either has a misreading, that decides. The other must have the same one, or else need its settings and
   fail as it predicts.
2. The same distinctive error from the same line is one cause, even if one of the two needs a further pass.
3. Otherwise they must have a symptom in common, in the same chain of ops, and need the same settings with a
   value in common. Settings name a cause. Sizes and geometry are only routes to it, so one of the two may
   need more of those than the other. Where there is no setting, they must need the same.

A wrong merge hides a bug, and a duplicate only costs its reader a minute. So a clause belongs here only if
`benchmarks/pairs.py` shows that it merges more pairs rightly, and hardly any wrongly.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind, Verdict, family
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import OPSET
from padfuzz.triage.cause import Cause
from padfuzz.triage.ids import digest, id_of, opset_bounds, telling_needs
from padfuzz.triage.predict import changes_answer, predicts, refutes
from padfuzz.triage.probe import is_distinctive
from padfuzz.triage.source import function_of
from padfuzz.triage.trigger import Trigger

_GROUP = "group"
_PLANE_COUNTS = frozenset({_GROUP, "batch", "input_channels", "output_channels"})
"""Each of these gives a case several planes, and a fault that mixes planes up shows with any of them."""


class Identity(NamedTuple):
    """The facts by which causes are told apart. They follow from a cause, and are not stored."""

    passes: frozenset[str]
    ops: frozenset[str]
    """The ops of the main step. Any one of them shows the fault."""
    chain: tuple[frozenset[str], ...]
    """The same for each step that leads to the main one."""
    misreading: str | None
    error: tuple[str, str] | None
    """The signature of its error message, and the line that raises it if that is known."""
    symptoms: frozenset[tuple[str, str]]
    """Each way in which it was seen to show: a family of kinds, and for an error what marks that."""
    settings: Mapping[str, frozenset[str]]
    """By feature id, the failing values of each setting that it needs."""
    routes: frozenset[str]
    """The ids of the sizes, geometry and conditions that it needs."""

    @classmethod
    def of(cls, cause: Cause) -> Identity:
        """The identity of a cause whose trigger was learnt."""
        trigger = cause.trigger
        settings, routes = _settings_and_routes(trigger)
        error = None
        if cause.signature:
            error = (cause.signature, cause.source if cause.kind is Kind.ERROR else "")
        return cls(
            passes=frozenset(cause.passes),
            ops=frozenset(trigger.ops),
            chain=tuple(frozenset(trigger.steps[index].ops) for index in trigger.steps[trigger.main].after),
            misreading=cause.misreading,
            error=error,
            symptoms=_symptoms(cause),
            settings=settings,
            routes=routes,
        )


def _symptoms(cause: Cause) -> frozenset[tuple[str, str]]:
    """The ways in which a cause shows, each as wide as one mistake tends to vary."""
    symptoms = set()
    for kind in cause.kinds:
        if kind is Kind.INVALID_OUTPUT:
            # Only the sizes decide whether what a wrong rewrite makes is invalid, or valid and wrong.
            symptoms.add((family(Kind.WRONG_SHAPE), ""))
        else:
            symptoms.add((family(kind), cause.signature if kind is cause.kind else ""))
    if cause.kind is Kind.ERROR and cause.source:
        # The sizes also decide at which line of a function a mistake is noticed, and in which words.
        symptoms.add((family(Kind.ERROR), function_of(cause.source)))
    return frozenset(symptoms)


def _settings_and_routes(trigger: Trigger) -> tuple[dict[str, frozenset[str]], frozenset[str]]:
    """Splits what a trigger needs into `settings` and `routes`."""
    settings: dict[str, frozenset[str]] = {}
    routes = {key.feature.id for key in trigger.conditions() if key.feature.sort is not Sort.INCIDENTAL}
    # A fault at a setting's default needs nothing of it, but another fault at another value bounds it.
    bounded = [key for key, constraint in trigger.constraints() if constraint.other_faults]
    for key in (*telling_needs(trigger), *bounded):
        id = key.feature.id
        if key.feature.sort is Sort.SETTING:
            settings[id] = settings.get(id, frozenset()).union(trigger[key].fails)
        else:
            routes.add(id)
    # A fault that ends at some opset is in the code for an op's old version, which is as good as a setting.
    if last_opset := opset_bounds(trigger).get("to opset"):
        settings[OPSET.id] = frozenset([last_opset])
    if settings.keys() - {_GROUP} and not _PLANE_COUNTS.isdisjoint({*settings, *routes}):
        settings.pop(_GROUP, None)
        routes = (routes - _PLANE_COUNTS) | {"planes"}
    return settings, frozenset(routes)


def same_cause(known: Cause, new: Cause, example: Trial, outputs: list[np.ndarray] | None) -> bool:
    """Whether a new cause is a known one, by this module's rule. The target gave `outputs` for its example.

    The order matters only if just the new one has a misreading. Whether that predicts the known one's failure
    is found out by exchanging the two.
    """
    first, second = Identity.of(known), Identity.of(new)
    if first.ops.isdisjoint(second.ops):
        return False
    same_error = is_distinctive(new) and first.error == second.error
    if first.passes != second.passes:
        # A further pass may only bring the graph into the form on which the faulty one fires.
        return same_error and _are_nested(first.passes, second.passes)
    if second.misreading:
        return first.misreading == second.misreading
    if first.misreading:
        if new.kind is Kind.ERROR and not first.settings:
            return False  # Such a misreading changes the sizes of many cases, whatever they raise for.
        needs_its_settings = first.settings.keys() <= second.settings.keys()
        return needs_its_settings and _fails_as_predicted(first.misreading, new.kind, example, outputs)
    if same_error:
        return True
    return (
        not first.symptoms.isdisjoint(second.symptoms)
        and _same_chain(first, second)
        and _same_settings(first, second)
        and _routes_fit(first, second)
    )


def _fails_as_predicted(
    misreading: str, kind: Kind, example: Trial, outputs: list[np.ndarray] | None
) -> bool:
    """Whether a misreading gives exactly these outputs or, for an error, sizes that do not fit."""
    if not changes_answer(misreading, example):
        return False
    if kind is Kind.ERROR:
        return not refutes(misreading, example, None)
    return predicts((misreading,), example, outputs)


def _same_chain(first: Identity, second: Identity) -> bool:
    if len(first.chain) != len(second.chain):
        return False
    return all(ops & other_ops for ops, other_ops in zip(first.chain, second.chain, strict=True))


def _same_settings(first: Identity, second: Identity) -> bool:
    """Whether both need the same settings. Other values mean other code, unless the error is the same."""
    if first.settings.keys() != second.settings.keys():
        return False
    if first.error and first.error == second.error:
        return True
    return all(values & second.settings[id] for id, values in first.settings.items())


def _are_nested(a: Set[str], b: Set[str]) -> bool:
    """Whether one set includes the other, and neither is empty."""
    return bool(a and b) and (a <= b or b <= a)


def _routes_fit(first: Identity, second: Identity) -> bool:
    if not first.settings:
        return first.routes == second.routes
    return first.routes <= second.routes or second.routes <= first.routes


def precedence(cause: Cause) -> tuple[bool, bool, int, int]:
    """A sort key for the ways to one cause. The first gives the finding its id, its title and its example.

    That is a way with a learnt trigger, then one with a misreading, then the worst, then the one that needs
    least. So a finding does not depend on which way was met first.
    """
    return not cause.learnt, not cause.misreading, cause.severity.rank, len(cause.trigger.needs())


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
    # Only a finding's first way is compared with. Else each further way could lead on to another fault.
    first_ways: dict[str, Cause] = {}
    for cause in known:
        first_ways.setdefault(cause.id, cause)
    id = id_of(new)
    for cause in first_ways.values():
        if cause.learnt and new.learnt:
            same = same_cause(cause, new, example, seen.actual if seen else None)
        else:  # Without a learnt trigger there is nothing to compare but the id.
            same = cause.id == id
        if same and may_join(cause):
            return Identified(cause.id, known=True)
    while id in first_ways:
        id = digest(id, sorted(Identity.of(new).routes))
    return Identified(id, known=False)
