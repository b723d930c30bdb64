"""Whether a newly explained mismatch may be filed under a finding that an earlier run stored.

The rule in `same_cause` says whether two causes are likely one mistake. That is enough within a run, whose
findings are all reported as new. A stored finding is reported as known and fails no run, so it takes in only
what it already describes. If the mistake has spread, or shows in another way, that is a new finding.

Nothing can have spread in the very release that a finding was learnt on. There, a later run files a cause as
the first run would have, if it had been longer.
"""

from __future__ import annotations

from padfuzz.environments.spec import Spec
from padfuzz.judge.severity import severity_of
from padfuzz.judge.verdict import Kind
from padfuzz.triage.bounds import locations_inside
from padfuzz.triage.cause import Cause, Known
from padfuzz.triage.identity import Identity
from padfuzz.triage.location import Location, locations
from padfuzz.triage.predict import refutes
from padfuzz.triage.probe import Mismatch, Prober, is_distinctive


def may_join(prober: Prober, known: Cause, new: Cause, example: Mismatch, *, disguised: bool = False) -> bool:
    """Whether a new cause, with this example, may be taken for one more way to the known cause.

    For a stored finding, it must be no more severe. Unless the code is still the same, it must also lie
    inside a stored trigger and show that one's symptom. If it is the known cause `disguised`, a part of the
    example has shown the symptom already.
    """
    if not (isinstance(known, Known) and known.stored):
        return True
    ways = [way for way in prober.known if way.id == known.id]
    is_worse = all(new.severity.rank < way.severity.rank for way in ways)
    if is_same_release(prober.target.spec, prober.target.version, known):
        return not is_worse or _only_has_a_more_usual_example(new, known)
    if is_worse:
        return False
    if not disguised and all(_is_wider(new, example, way) for way in ways):
        return False
    return any(
        disguised or (_is_alike(new, way) and _has_symptom(way, location, example))
        for way in ways
        for location in locations_inside(prober, way, example.trial)
    )


def is_same_release(spec: Spec, version: str, known: Cause) -> bool:
    """Whether a target is the very code on which a cause was learnt.

    That is so for a package from an index, since one that was built or edited has a "+" in its version. What
    a user's file or command calls may have been rebuilt under any version.
    """
    is_release = bool(spec.info.package) and not spec.arguments and "+" not in version
    return is_release and (known.target, known.learnt_on) == (spec.name, version)


def _only_has_a_more_usual_example(new: Cause, known: Cause) -> bool:
    """Whether a mark proves a new cause to be the known mistake, and it shows in no worse a way.

    On the same code, it is chance whether a run first meets that mistake in a model that exporters write.
    """
    is_no_worse = any(severity_of(kind).rank <= severity_of(new.kind).rank for kind in known.kinds)
    return bool(new.mark) and new.mark == known.mark and is_no_worse


def _is_alike(new: Cause, known: Cause) -> bool:
    """Whether a new cause has a known one's misreading or error, or else its symptom, passes and settings.

    Less will do for two causes in the same code. But a change to that code may add a fault beside an old one.
    """
    if known.misreading or not (new.learnt and known.learnt):
        return True
    if is_distinctive(new) and new.signature == known.signature:
        return True
    ours, theirs = Identity.of(new), Identity.of(known)
    if ours.symptoms.isdisjoint(theirs.symptoms):
        return False
    return (ours.passes, ours.settings.keys()) == (theirs.passes, theirs.settings.keys())


def _is_wider(new: Cause, example: Mismatch, known: Cause) -> bool:
    """Whether a new cause does without something that a known one needs, and needs nothing in its place.

    Another route to one mistake has sizes or conditions of its own. A misreading decides by itself.
    """
    if known.misreading or not (new.learnt and known.learnt) or any(locations(example.trial, known.trigger)):
        return False
    return Identity.of(new).routes < Identity.of(known).routes


def _has_symptom(known: Cause, location: Location, example: Mismatch) -> bool:
    """Whether an example, which meets the known trigger at this location, fails as the known cause says."""
    trial, verdict = example
    if known.misreading and verdict.actual is not None:
        fits = not refutes(known.misreading, trial, verdict.actual, sizes=known.misreads_shape)
        return fits or known.other_outputs
    if known.misreading and example.kind is Kind.ERROR and not refutes(known.misreading, trial, None):
        return True  # The misreading gives sizes that do not fit, so it predicts an error too.
    # A node whose input is already wrong may do anything.
    has_consumers = bool(trial.plan.readers(location.main.step.outputs[0]))
    return example.kind in known.kinds or has_consumers
