"""Learning which kinds of case a target refuses, from the verdicts so far."""

from __future__ import annotations

from collections import Counter

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Status, Verdict
from padfuzz.ops import OPS
from padfuzz.plans.features import OF_THE_GRAPH, OF_THE_INPUT, OP

Trait = tuple[str, str, str]
"""An op, the id of a feature, and its value."""
_EVIDENCE = 12  # Refusals in a row. A trait that is answered one time in two gets so far once in 4,000.
_OF_THE_CASE = [feature for feature in (*OF_THE_GRAPH, *OF_THE_INPUT) if feature.counted]
_OF_AN_OP = {name: [OP, *(f for f in op.features if f.counted)] for name, op in OPS.items()}


def traits(trial: Trial) -> list[Trait]:
    """The counted features of a case. Those of the graph stand alone, and with each of its ops."""
    whole = [(feature.id, feature.read(trial.steps[0])) for feature in _OF_THE_CASE]
    found = [("", id, value) for id, value in whole]
    for context in trial.steps:
        op = context.step.op
        found += [(op, id, value) for id, value in whole]
        found += [(op, feature.id, feature.read(context)) for feature in _OF_AN_OP[op]]
    return found


class RefusalStats:
    def __init__(self) -> None:
        self._seen, self._raised = Counter[Trait](), Counter[Trait]()
        self._refused, self._answered, self._troublesome = set[Trait](), set[Trait](), set[Trait]()

    def learn(self, found: list[Trait], verdict: Verdict) -> None:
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

    def always_refuses(self, found: list[Trait]) -> bool:
        return not self._refused.isdisjoint(found)

    def often_raises(self, found: list[Trait]) -> bool:
        return not self._troublesome.isdisjoint(found)
