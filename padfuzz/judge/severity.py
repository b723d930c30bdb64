"""How much a fault matters to those who ship models."""

from __future__ import annotations

from enum import StrEnum

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.ops import OPS
from padfuzz.ops.core.features import StepContext
from padfuzz.plans.features import FEATURES, applies


class Severity(StrEnum):
    """How much a fault matters, the worst first."""

    CRITICAL = "critical"
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        """The position in the order above, so 0 is the worst."""
        return list(Severity).index(self)


def worst(*severities: Severity) -> Severity:
    """The most severe of these."""
    return min(severities, key=lambda severity: severity.rank)


# A silent wrong answer is worst, since it ships unnoticed. An error at least tells the user.
_ON_A_USUAL_CASE = {
    Kind.WRONG_VALUE: Severity.CRITICAL,
    Kind.WRONG_SHAPE: Severity.CRITICAL,
    Kind.WRONG_DTYPE: Severity.CRITICAL,
    Kind.CRASH: Severity.HIGH,
    Kind.HANG: Severity.HIGH,
    Kind.ERROR: Severity.MEDIUM,
    Kind.INVALID_OUTPUT: Severity.MEDIUM,
    Kind.BREAKS_RUNTIME: Severity.MEDIUM,
    Kind.ACCEPTS_INVALID: Severity.MEDIUM,
}


def severity_of(kind: Kind, *, usual: bool = True) -> Severity:
    """The severity of a fault of this kind. `usual` says whether it shows on a case that exporters write."""
    if not usual:
        return Severity.LOW
    return _ON_A_USUAL_CASE.get(kind, Severity.LOW)


def is_usual(trial: Trial) -> bool:
    """Whether an exporter, such as PyTorch's, might write this case."""
    return not trial.must_refuse and not any(map(_is_unusual, trial.steps))


def _is_unusual(context: StepContext) -> bool:
    """Whether a step has a feature value that is marked as unusual, or its op's own rule calls it so."""
    for feature in FEATURES.values():
        if feature.unusual and applies(feature, context) and feature.read(context) in feature.unusual:
            return True
    return OPS[context.step.op].is_unusual(context)
