"""How a fault shows: which symptoms one mistake tends to vary between."""

from __future__ import annotations

from padfuzz.judge.verdict import Kind, family
from padfuzz.triage.errors import innermost_error, is_about_shapes
from padfuzz.triage.identity import Identity
from padfuzz.triage.same_cause.place import Place


def show_alike(first: Identity, second: Identity, place: Place) -> bool:
    """Whether two causes have a symptom in common, or end in one error by whatever stages."""
    if not first.symptoms.isdisjoint(second.symptoms):
        return True
    if (error := innermost_error(first.cause)) and error == innermost_error(second.cause):
        return True
    if first.passes:
        return not _in_a_pass(first).isdisjoint(_in_a_pass(second))
    return place is Place.LITTLE_CODE and first.has_wrong_shape and second.has_wrong_shape


def _in_a_pass(identity: Identity) -> set[str]:
    """How a cause in a pass shows. The numbers decide who notices a bad result, and how."""
    cause = identity.cause
    symptoms = {kind for kind, detail in identity.symptoms if not detail}
    if cause.kind is Kind.ERROR and cause.source:
        symptoms.add(cause.source.rpartition(" in ")[2].rpartition(".")[2])  # Siblings name methods alike.
    elif cause.kind is Kind.BREAKS_RUNTIME or is_about_shapes(cause):
        symptoms.add(family(Kind.WRONG_SHAPE))
    return symptoms


def may_be_caught_or_not(first: Identity, second: Identity) -> bool:
    """Whether one cause is an error, and the other the damage that is done where no check raises that.

    The damage is a crash, or wrong values if it is up to numbers that no trigger describes which way it ends.
    """
    kinds = {first.cause.kind, second.cause.kind}
    by_the_numbers = first.cause.trigger.has_exceptions or second.cause.trigger.has_exceptions
    return kinds == {Kind.ERROR, Kind.CRASH} or (kinds == {Kind.ERROR, Kind.WRONG_VALUE} and by_the_numbers)
