"""How much a fault matters to those who ship models."""

from __future__ import annotations

from enum import StrEnum

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.ops import OPS
from padfuzz.ops.core.features import StepContext
from padfuzz.plans.features import FEATURES, applies


class Severity(StrEnum):
    """The worst first."""

    CRITICAL = "critical"
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


def worst(*severities: Severity) -> Severity:
    return min(severities, key=lambda severity: severity.rank)


_ON_A_USUAL_FORM = {
    **dict.fromkeys((Kind.WRONG_VALUE, Kind.WRONG_SHAPE, Kind.WRONG_DTYPE), Severity.CRITICAL),
    **dict.fromkeys((Kind.CRASH, Kind.HANG), Severity.HIGH),
    **dict.fromkeys((Kind.ERROR, Kind.INVALID_OUTPUT, Kind.BREAKS_RUNTIME), Severity.MEDIUM),
    Kind.ACCEPTS_INVALID: Severity.MEDIUM,
}


def severity_of(kind: Kind, *, usual: bool = True) -> Severity:
    """`usual` says whether it shows on a form that exporters write."""
    return _ON_A_USUAL_FORM.get(kind, Severity.LOW) if usual else Severity.LOW


def is_usual(trial: Trial) -> bool:
    """Whether an exporter might write this case."""
    return not trial.must_refuse and not any(map(_is_unusual, trial.steps))


def _is_unusual(context: StepContext) -> bool:
    features = (feature for feature in FEATURES.values() if feature.unusual and applies(feature, context))
    if any(feature.read(context) in feature.unusual for feature in features):
        return True
    return OPS[context.step.op].is_unusual(context)
