"""Learning which kinds of case a target refuses, from the verdicts so far."""

from __future__ import annotations

import sys
from collections import Counter
from functools import lru_cache

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Status, Verdict
from padfuzz.ops import OPS
from padfuzz.plans.features import OF_THE_GRAPH, OF_THE_INPUT, OP

Traits = frozenset[str]
"""Each is an op, or nothing for the graph as a whole, then the id of a feature, then its value."""
_EVIDENCE = 12  # Refusals in a row. A trait that is answered one time in two gets so far once in 4,000.
_OF_THE_CASE = [feature for feature in (*OF_THE_GRAPH, *OF_THE_INPUT) if feature.counted]
_OF_AN_OP = {name: [OP, *(f for f in op.features if f.counted)] for name, op in OPS.items()}


@lru_cache(maxsize=16384)
def _spelt(op: str, values: tuple[str, ...], of_the_case: bool) -> Traits:
    rows = list(zip(_OF_THE_CASE if of_the_case else _OF_AN_OP[op], values, strict=True))
    return frozenset(
        sys.intern(f"{owner} {f.id} {v}") for f, v in rows for owner in {op, "" if of_the_case else op}
    )


def traits(trial: Trial) -> Traits:
    """The counted features of a case. Those of the graph stand alone, and with each of its ops."""
    first, found = trial.steps[0], Traits()
    whole = tuple([feature.read(first) for feature in _OF_THE_CASE])
    for context in trial.steps:
        op = context.step.op
        own = tuple([feature.read(context) for feature in _OF_AN_OP[op]])
        found = found.union(_spelt(op, whole, True), _spelt(op, own, False))
    return found


class RefusalStats:
    def __init__(self) -> None:
        self._seen, self._raised = Counter[str](), Counter[str]()
        self._refused, self._answered, self._troublesome = set[str](), set[str](), set[str]()

    def learn(self, found: Traits, verdict: Verdict) -> None:
        if verdict.status is not Status.UNSUPPORTED:
            self._answered.update(found)
            self._refused.difference_update(found)
        elif self.always_refuses(found):
            return  # Already explained, so it says nothing about the case's other traits.
        self._seen.update(found)
        if verdict.right or verdict.actual is not None:
            cleared = [
                t for t in self._troublesome.intersection(found) if 2 * self._raised[t] <= self._seen[t]
            ]
            self._troublesome.difference_update(cleared)
            return
        self._raised.update(found)
        self._refused.update(t for t in found if self._raised[t] >= _EVIDENCE and t not in self._answered)
        self._troublesome.update(t for t in found if 2 * self._raised[t] > self._seen[t])

    def always_refuses(self, found: Traits) -> bool:
        return not self._refused.isdisjoint(found)

    def often_raises(self, found: Traits) -> bool:
        return not self._troublesome.isdisjoint(found)
