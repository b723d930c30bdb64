"""The rule for whether two causes are one. It goes by stored facts, and never asks the target.

Some evidence names the mistake itself, and then that decides: a mark, one of the `signs`, or a misreading.

Otherwise three things must agree: where the fault lies (`place`), how it shows (`symptoms`), and what it
needs (`needs`, once their `means` are left out). The place must always agree. One of the other two may
differ, if the rest leaves little room for a second bug:

- One cause may need more than the other, if they lie in little code or the other's needs are narrow.
- They may show in different ways, if they have the same needs. Those must be narrow, unless one mistake often
  shows in both those ways.

A wrong merge hides a bug, and a duplicate only costs its reader a minute. So a clause belongs here only if
`benchmarks/pairs.py` shows that it merges more pairs rightly, and no more wrongly.
"""

from __future__ import annotations

import numpy as np

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind
from padfuzz.triage.cause import Cause
from padfuzz.triage.identity import Identity
from padfuzz.triage.same_cause import needs, signs
from padfuzz.triage.same_cause.means import without_means
from padfuzz.triage.same_cause.misreadings import one_misreading
from padfuzz.triage.same_cause.place import Place, run_other_kernels, shared_place
from padfuzz.triage.same_cause.symptoms import may_be_caught_or_not, show_alike


def same_cause(known: Cause, new: Cause, example: Trial, outputs: list[np.ndarray] | None) -> bool:
    """Whether a new cause is a known one, by this module's rule. The target gave `outputs` for its example.

    The order matters wherever the new one's example is the evidence. What the known one's example says is
    found out by exchanging the two.
    """
    if known.mark and new.mark:
        return known.mark == new.mark
    first, second = Identity.of(known), Identity.of(new)
    if signs.one_unread_setting(first, second):
        return True
    if known.misreading or new.misreading:
        return one_misreading(first, second, example, outputs)
    if signs.one_error(first, second, example) or signs.one_wrong_inference(first, second):
        return True
    if signs.one_kernel(first, second) or signs.one_lucky_crash(first, second):
        return True
    if first.passes and first.passes < second.passes and needs.lies_inside(example, known.trigger):
        # The known passes go wrong on this example by themselves. The others only change how that shows.
        second = second._replace(passes=first.passes)
    first, second = without_means(first, second), without_means(second, first)
    place = shared_place(first, second)
    if show_alike(first, second, place):
        return _needs_agree(first, second, place) or _accounts_for(first, second, example)
    return _symptoms_may_differ(first, second, place)


def _needs_agree(first: Identity, second: Identity, place: Place) -> bool:
    """Whether two causes that show alike need enough of the same, for the code that they share."""
    if place is Place.APART:
        return False
    if _may_be_more_special(first, second, place) or _may_be_more_special(second, first, place):
        return True
    if place is Place.SIBLINGS:
        return needs.are_shared(first, second)
    return needs.are_the_same(first, second, in_little_code=place is Place.LITTLE_CODE)


def _may_be_more_special(special: Identity, general: Identity, place: Place) -> bool:
    """Whether one cause needs more than another, in a place where that makes it no other bug."""
    if not general.settings or not needs.is_special_case(special, of=general):
        return False
    if place is Place.SAME_OPS:
        no_other_values = all(special.settings[id] <= values for id, values in general.settings.items())
        return needs.are_narrow(general) and no_other_values
    if place is Place.SIBLINGS:
        # Each sibling reads the settings of its own ops in its own code, unless they are seen to err alike.
        one_error = general.cause.kind is Kind.ERROR and general.cause.signature == special.cause.signature
        return general.settings == general.form or one_error or needs.overlook_the_same(general, special)
    return True


def _accounts_for(known: Identity, new: Identity, example: Trial) -> bool:
    """Whether the new cause's example is a case of the known one, whatever steps and routes it has besides.

    An example can lie inside a trigger by chance, if that is too wide. So they must need the same settings,
    unless what the new one needs of a pass was not found.
    """
    if not known.settings or known.passes != new.passes or known.symptoms.isdisjoint(new.symptoms):
        return False
    same_settings = known.settings.keys() == new.settings.keys() or (new.passes and new.is_unexplained)
    return bool(same_settings) and needs.lies_inside(example, known.cause.trigger)


def _symptoms_may_differ(first: Identity, second: Identity, place: Place) -> bool:
    """Whether two causes that show differently need so nearly the same that one mistake is behind both."""
    if place is Place.APART or not needs.are_the_same(first, second):
        return False
    if needs.overlook_the_same(first, second):
        return True
    if place is Place.SIBLINGS or first.data != second.data:
        return False
    if first.has_wrong_shape and second.has_wrong_shape:
        return bool(first.settings or first.routes)
    if not first.settings_of_its_ops:  # A type, an opset or a size leads to much code.
        return False
    if needs.are_narrow(first) and needs.are_narrow(second):
        return not run_other_kernels(first, second)
    return first.geometry == second.geometry and may_be_caught_or_not(first, second)
