"""What a run has learnt of one target: which kinds of case it refuses, and the verdicts that it has given."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Hashable
from functools import lru_cache

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.ops import OPS
from padfuzz.plans.features import OF_THE_GRAPH, OF_THE_INPUT, OP

FeatureValues = frozenset[str]
"""The feature values of a case, each as "OP FEATURE VALUE". OP is empty for the case as a whole."""

# A feature value that the target answers one time in two is refused this often in a row once in 4,000.
_REFUSALS_NEEDED = 12
_MOST_VERDICTS = 3000  # Bounds the memory of a long run.
# A verdict holds its outputs, and it is small cases that different reductions have in common.
_MOST_OUTPUT_ELEMENTS = 256

_CASE_FEATURES = [feature for feature in (*OF_THE_GRAPH, *OF_THE_INPUT) if feature.counted]
_OP_FEATURES = {
    name: [OP, *(feature for feature in op.features if feature.counted)] for name, op in OPS.items()
}


@lru_cache(maxsize=16384)
def _spell_case_values(op: str, values: tuple[str, ...]) -> tuple[str, ...]:
    """Spells the values of `_CASE_FEATURES`, each on its own and together with one op of the case."""
    spelt = []
    for feature, value in zip(_CASE_FEATURES, values, strict=True):
        spelt.append(sys.intern(f" {feature.id} {value}"))
        spelt.append(sys.intern(f"{op} {feature.id} {value}"))
    return tuple(spelt)


@lru_cache(maxsize=16384)
def _spell_op_values(op: str, values: tuple[str, ...]) -> tuple[str, ...]:
    """Spells the values of one op's own features."""
    pairs = zip(_OP_FEATURES[op], values, strict=True)
    return tuple(sys.intern(f"{op} {feature.id} {value}") for feature, value in pairs)


def feature_values(trial: Trial) -> FeatureValues:
    """The values of a case's counted features. This runs for every case, hence the caches above."""
    first_step = trial.steps[0]
    case_values = tuple([feature.read(first_step) for feature in _CASE_FEATURES])
    found: list[str] = []
    for context in trial.steps:
        op = context.step.op
        op_values = tuple([feature.read(context) for feature in _OP_FEATURES[op]])
        found += _spell_case_values(op, case_values)
        found += _spell_op_values(op, op_values)
    return FeatureValues(found)


class RefusalStats:
    """Counts, for each feature value, how often the target gave no outputs for a case that has it."""

    def __init__(self) -> None:
        self._cases = Counter[str]()
        self._cases_without_outputs = Counter[str]()
        self._supported = set[str]()
        """The values of any case that was not refused as unsupported."""
        self._always_refused = set[str]()
        self._often_raising = set[str]()
        """The values for which more than half of the cases got no outputs."""

    def learn(self, found: FeatureValues, verdict: Verdict) -> None:
        """Counts one verdict, on a case that has these feature values."""
        if verdict.status is not Status.UNSUPPORTED:
            self._supported.update(found)
            self._always_refused.difference_update(found)
        elif self.always_refuses(found):
            return  # The refusal is already explained, so it says nothing about the case's other values.
        self._cases.update(found)
        if verdict.right or verdict.actual is not None:
            for value in self._often_raising.intersection(found):
                if not self._mostly_raises(value):
                    self._often_raising.remove(value)
            return
        self._cases_without_outputs.update(found)
        for value in found:
            if self._cases_without_outputs[value] >= _REFUSALS_NEEDED and value not in self._supported:
                self._always_refused.add(value)
            if self._mostly_raises(value):
                self._often_raising.add(value)

    def _mostly_raises(self, value: str) -> bool:
        return 2 * self._cases_without_outputs[value] > self._cases[value]

    def always_refuses(self, found: FeatureValues) -> bool:
        """Whether a case has a feature value that the target has refused many times, and never accepted."""
        return not self._always_refused.isdisjoint(found)

    def often_raises(self, found: FeatureValues) -> bool:
        """Whether a case has a feature value for which the target mostly gives no outputs."""
        return not self._often_raising.isdisjoint(found)


class Experience:
    """One target's refusals and recent verdicts, kept so that triage need not ask the same thing twice."""

    def __init__(self) -> None:
        self.refusals = RefusalStats()
        self.bounds: dict[Hashable, bool] = {}
        """What triage has found out about the known triggers' bounds. Each cause has a few dozen at most."""
        self._verdicts: dict[tuple[int, bool], Verdict] = {}

    def recall(self, trial: Trial) -> Verdict | None:
        """The verdict that was remembered for an identical trial, if any."""
        return self._verdicts.get((trial.fingerprint, trial.strict))

    def remember(self, trial: Trial, verdict: Verdict) -> None:
        """Keeps a verdict for `recall`, unless it is large or is a hang, which depends on the time limit."""
        if len(self._verdicts) >= _MOST_VERDICTS:
            self._verdicts.clear()
        if verdict.kind is Kind.HANG:
            return
        if sum(y.size for y in verdict.actual or ()) <= _MOST_OUTPUT_ELEMENTS:
            self._verdicts[trial.fingerprint, trial.strict] = verdict
