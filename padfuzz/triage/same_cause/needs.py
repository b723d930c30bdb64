"""What a fault needs: whether two causes need the same, or one needs all that the other does.

Settings name a cause. Sizes and geometry are only routes to it, so one cause may need more of those.
"""

from __future__ import annotations

from collections.abc import Set

from padfuzz.interpreter.trial import Trial
from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DTYPE, FEATURES, OPSET
from padfuzz.triage.identity import Identity, features_of
from padfuzz.triage.location import placements
from padfuzz.triage.trigger import Trigger


def are_narrow(own: Identity) -> bool:
    """Whether a cause needs so much that a second bug would hardly need all of that too.

    That is two things, sizes aside. One must be of its ops, since a type or an opset leads to much code.
    """
    return len({*own.settings, *own.geometry}) >= 2 and bool(own.settings_of_its_ops or own.geometry)


def are_the_same(first: Identity, second: Identity, *, in_little_code: bool = False) -> bool:
    """Whether both need the same settings, and routes that fit."""
    if in_little_code and first.passes and first.needs_empty_input and second.needs_empty_input:
        return True  # A pass that does not expect a size of 0 goes wrong by many settings.
    if first.settings.keys() != second.settings.keys():
        return False
    one_line = bool(first.passes and first.cause.source) and first.cause.source == second.cause.source
    if not (one_line or first.has_settings_of(second)):  # Other values mostly mean other code.
        return False
    if in_little_code and first.settings:
        same_conditions = bool(first.conditions) and first.conditions == second.conditions
        if same_conditions or overlooked_in_both(first, second):
            return True  # One check would cure both, by whichever routes they come there.
    if first.settings and one_line:
        return are_nested(first.geometry, second.geometry)
    if first.settings:
        return are_nested(first.routes, second.routes)
    # Without a setting, the geometry is all that names a cause. That leaves room for a second bug, in the
    # code that sizes the output or in the kernel that fills it, so they must be of one kind.
    one_kind = not set(first.cause.kinds).isdisjoint(second.cause.kinds)
    same_geometry = one_kind and bool(first.geometry) and first.geometry == second.geometry
    return first.routes == second.routes or (same_geometry and are_nested(first.routes, second.routes))


def are_nested(a: Set[str], b: Set[str]) -> bool:
    """Whether one set includes the other."""
    return a <= b or b <= a


def are_shared(first: Identity, second: Identity) -> bool:
    """Whether causes in different ops need the same settings, of those that the ops of both have.

    The type alone says too little: each op has code of its own for a type, and can lack it in the same words.
    """
    foreign = features_of(first.all_ops) ^ features_of(second.all_ops)
    ours, theirs = first.settings.keys() - foreign, second.settings.keys() - foreign
    if ours != theirs or ours <= {DTYPE.id}:
        return False
    return all(first.settings[id] & second.settings[id] for id in ours)


def overlooked_in_both(first: Identity, second: Identity) -> set[str]:
    """The ids of the settings of their ops that both need, and of which their passes take no notice."""
    return set(first.cause.overlooked).intersection(second.cause.overlooked, first.settings_of_its_ops)


def overlook_the_same(first: Identity, second: Identity) -> bool:
    """Whether their passes overlook the same settings, types aside. One check would then cure both."""
    ours, theirs = (set(own.cause.overlooked) - {DTYPE.id} for own in (first, second))
    return ours == theirs and bool(overlooked_in_both(first, second))


def is_special_case(special: Identity, of: Identity) -> bool:
    """Whether a cause needs all that another does.

    Had the general one been found first, the special one's example would have been a hit of it. So merging
    them only makes the findings independent of their order. A last opset is never a mere further need, since
    an op's old version has code of its own. Nor is a setting with which the general one was seen not to show.
    """
    if not special.has_settings_of(of) or special.settings.get(OPSET.id) != of.settings.get(OPSET.id):
        return False
    if _fail_with_other_ops(special, of):
        return False
    if overlook_the_same(of, special) and of.data == special.data:
        return True
    further = special.settings.keys() - of.settings.keys()
    for key, seen in of.cause.trigger.constraints():
        if key.feature.id in further and special.settings[key.feature.id] <= set(seen.excluded):
            return False
    if of.data and not (special.data and special.data <= of.data):
        return False
    missing = of.routes - special.routes
    if special.has_wrong_shape and of.has_wrong_shape:
        # That two sizes are equal only decides whether a wrong shape is noticed.
        only_hide_it = all(id in FEATURES and FEATURES[id].sort is Sort.RELATION for id in missing)
        return only_hide_it or bool(overlooked_in_both(of, special))
    return not missing


def _fail_with_other_ops(first: Identity, second: Identity) -> bool:
    """Whether in some step that they share, each fails with an op with which the other does not."""
    ours, theirs = ([set(step.ops) for step in own.cause.trigger.steps] for own in (first, second))
    return any(a & b and not are_nested(a, b) for a in ours for b in theirs)


def lies_inside(example: Trial, trigger: Trigger) -> bool:
    """Whether an example has all that a trigger needs, and nothing with which that was seen not to show.

    A need that only brings one of its conditions about may have a value that was never tried.
    """
    means = {id for key in trigger.conditions() for id in key.feature.implies}
    needed = [key for key in trigger.needs() if key.feature.id not in means]
    return any(
        all(location[key] in trigger[key].fails for key in needed)
        and all(map(location.meets, trigger.conditions()))
        and location.within(trigger)
        for location in placements(example, trigger)
    )
