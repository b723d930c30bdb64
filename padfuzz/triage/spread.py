"""Whether a newly explained mismatch may be filed under a known finding, above all one of an earlier run.

The rules of `sameness` say whether two causes are likely one mistake. That is enough within a run, whose
findings are all reported as new. A stored finding is reported as known and fails no run, so it takes in only
what it already describes. If the mistake has spread, or shows in another way, that is a new finding.
"""

from __future__ import annotations

from padfuzz.judge.verdict import Kind
from padfuzz.triage.bounds import places_inside
from padfuzz.triage.cause import Cause, Known
from padfuzz.triage.location import Location
from padfuzz.triage.predict import refutes
from padfuzz.triage.probe import Mismatch, Prober


def _has_symptom(known: Cause, place: Location, example: Mismatch) -> bool:
    trial, verdict = example
    if known.misreading and verdict.actual is not None:
        fits = not refutes(known.misreading, trial, verdict.actual, sizes=known.missizes)
        return fits or known.other_outputs
    if known.misreading and example.kind is Kind.ERROR and not refutes(known.misreading, trial, None):
        return True  # The misreading gives sizes that do not fit, so it predicts an error too.
    # A node that is fed a wrong result may do anything.
    return example.kind in known.kinds or bool(trial.plan.readers(place.main.step.outputs[0]))


def _is_untrue_of(prober: Prober, known: Known, new: Cause) -> bool:
    """Whether the new misreading, which would give the finding its title, is refuted by the known example."""
    if known.misreading or not new.misreading:
        return False
    trial = known.example.trial(strict=known.strict)
    outputs = prober.judge(trial).actual
    return outputs is not None and refutes(new.misreading, trial, outputs, sizes=new.missizes)


def may_join(prober: Prober, known: Cause, new: Cause, example: Mismatch, *, disguised: bool = False) -> bool:
    """Whether `new`, with this example, may be taken for one more way to the known cause.

    If it is the known cause `disguised`, a part of the example has shown that one's symptom already.
    """
    if not isinstance(known, Known):
        return True
    if not known.stored:
        return not _is_untrue_of(prober, known, new)
    ways = [way for way in prober.known if way.id == known.id]
    if all(new.severity.rank < way.severity.rank for way in ways):
        return False
    return any(
        disguised or _has_symptom(way, place, example)
        for way in ways
        for place in places_inside(prober, way, example.trial)
    )
