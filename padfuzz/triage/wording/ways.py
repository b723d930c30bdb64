"""What of a cause's triggers is worth telling, and in which order."""

from __future__ import annotations

from itertools import combinations

from msgspec.structs import replace

from padfuzz.ops import OPS
from padfuzz.ops.core.features import Feature, Sort, Tag
from padfuzz.ops.window.features import GROUP_ID, KERNEL
from padfuzz.plans.features import DATA, DTYPE, FEATURES, IMAGE_RANK, OF_THE_GRAPH, OPSET, RANK
from padfuzz.plans.storage import CONSTANTS, SPECIAL_CASES, STORED_APART
from padfuzz.triage.cause import Cause
from padfuzz.triage.trigger import Constraint, StepTrigger, Trigger

_MOST_CLASHING_NAMES = 3  # A tensor, and two whose names a rewrite makes of that one's.


def as_told(cause: Cause) -> Cause:
    """A copy of a cause with only the conditions that are the fault's, and with its example's ops first.

    A title has room for few of a step's ops, and a reader looks for them in the example.
    """
    left = list(cause.example_ops)
    is_in_order = len(left) == len(cause.trigger.steps)  # Otherwise some nodes only serve a step.
    for step in cause.trigger.steps:
        if len(step.ops) == 1 and step.ops[0] in left:
            left.remove(step.ops[0])
    steps = []
    for step in cause.trigger.steps:
        fitting = [op for op in left if op in step.ops]
        if len(step.ops) > 1 and fitting:
            own = fitting[0] if is_in_order else min(fitting, key=step.ops.index)
            left.remove(own)
            step = replace(step, ops=[own, *(op for op in step.ops if op != own)])
        steps.append(_without_bystanders(cause, step))
    return replace(cause, trigger=replace(cause.trigger, steps=steps))


def _without_bystanders(cause: Cause, step: StepTrigger) -> StepTrigger:
    """A step without the needs that are only the example's, nor its op's own if any op will do."""
    left_out = {id for id, seen in step.features.items() if _is_a_bystander(cause, step, FEATURES[id], seen)}
    if step.is_any_op:
        left_out |= {feature.id for feature in OPS[step.ops[0]].features}
    features = {id: seen for id, seen in step.features.items() if id not in left_out}
    return replace(step, features=features, conditions=[id for id in step.conditions if id not in left_out])


def _is_a_bystander(cause: Cause, step: StepTrigger, feature: Feature, seen: Constraint) -> bool:
    """Whether a need only comes with another, so that each case without it lost that one too.

    Learning marks those of which it has seen that. The same is presumed of a need that has never cured a case
    by itself, and can make room for one that has: a second batch holds the huge coordinate, and an optional
    input has to be there before a later one can.
    """
    if feature is CONSTANTS and _says_which_operand(cause.trigger):  # That makes no sense without it.
        return False
    if seen.incidental:
        return not _is_the_only_lead(cause.trigger, feature, seen)
    if feature.id in _means_to_other_needs(cause.trigger):
        return True
    if (feature is RANK or Tag.CHOOSES_AN_AXIS in feature.tags) and _needs_an_empty_input(cause.trigger):
        return True  # It only decides which axis is the empty one.
    if not cause.misreading and _is_small_by_reduction(cause.trigger, feature, seen):
        return True
    if feature is DTYPE and seen.needed and not seen.decisive:  # Another operand's type changed with it.
        others = (key.feature for key in cause.trigger.needs() if key.feature is not DTYPE)
        return any(Tag.ABOUT_TYPES in other.tags for other in others)
    if cause.misreading or seen.decisive or not seen.needed or feature.unusual.issuperset(seen.fails):
        return False
    if feature.sort is Sort.SIZE or feature.id == GROUP_ID:
        is_no_image = feature is RANK and IMAGE_RANK in seen.harmless  # Images run code of their own.
        return not is_no_image and any(cause.trigger[key].decisive for key in cause.trigger.needs())
    is_a_flag = seen.fails == ["1"]
    return (
        seen.harmless == ["absent"]
        and not is_a_flag
        and any(
            other.needed and other.decisive and FEATURES[id].sort is Sort.SETTING
            for id, other in step.features.items()
            if FEATURES[id] in OPS[step.ops[0]].features
        )
    )


def _is_the_only_lead(trigger: Trigger, feature: Feature, seen: Constraint) -> bool:
    """Whether the example is right without a setting, and the fault is not known to need anything else.

    That is told as a guess, since a title that names nothing would blame the op's plainest form.
    """
    cures = feature.sort is Sort.SETTING and seen.needed and seen.decisive and bool(seen.seen_right)
    return cures and not trigger.conditions() and all(trigger[key].incidental for key in trigger.needs())


def _is_small_by_reduction(trigger: Trigger, feature: Feature, seen: Constraint) -> bool:
    """Whether an upper limit on a size may be only that of the reduced example.

    A larger case has other numbers too, so the example itself must have been cured by the size. Even that
    shows nothing of several steps, where a larger size changes how their shapes fit together. But an op with
    spatial axes has code of its own for each number of them.
    """
    is_a_size = feature in (RANK, KERNEL) or (feature.sort is Sort.SIZE and seen.fails == ["1"])
    if not is_a_size or seen.needed or not seen.harmless:
        return False
    if feature is RANK and OPS[trigger.ops[0]].lead_axes:
        return False
    return len(trigger.steps) > 1 or not seen.seen_right


def _needs_an_empty_input(trigger: Trigger) -> bool:
    return any(key.feature is DATA and trigger[key].fails == ["empty"] for key in trigger.needs())


def _means_to_other_needs(trigger: Trigger) -> set[str]:
    """The ids of the features that only bring about something else that a trigger needs."""
    return {
        key.feature.brought_about_by
        for key in trigger.needs()
        if key.feature.brought_about_by and not trigger[key].incidental
        if trigger[key].exactly or not key.feature.exactly
    }


def _says_which_operand(trigger: Trigger) -> bool:
    """Whether a trigger knows which operand has to be supplied otherwise than as an initializer."""
    return any(key.feature is STORED_APART and not seen.incidental for key, seen in trigger.constraints())


def at_its_own_rank(cause: Cause, trigger: Trigger) -> Trigger:
    """A trigger of a cause with only its example's rank, if images are right and ranks on both sides are not.

    Each side runs other code. A wrong result there may be another bug, unless a misreading predicts both.
    """
    main = trigger.steps[trigger.main]
    ranks = main.features.get(RANK.id)
    if ranks is None or IMAGE_RANK not in ranks.harmless:
        return trigger
    if (cause.misreading or cause.signature) and not is_patchy(ranks):
        return trigger
    if not min(ranks.fails) < IMAGE_RANK < max(ranks.fails):
        return trigger
    own_rank = str(trigger.example_rank or ranks.fails[0])  # Reduction mostly ends on the lowest.
    own = replace(main, features=main.features | {RANK.id: replace(ranks, fails=[own_rank])})
    return replace(trigger, steps=[own if step is main else step for step in trigger.steps])


def shared_trigger(cause: Cause) -> Trigger:
    """What the ways to a cause share, of those that have the very symptom in its title.

    That another case gets wrong values does not widen where the shape is wrong. A misreading names neither.
    """
    ways = [way for way in cause.ways if cause.misreading or way.kind is cause.kind]
    ways = [replace(way, trigger=_failing_at_defaults(way.trigger)) for way in ways]
    return replace(cause, ways=ways).overall_trigger()


def _failing_at_defaults(trigger: Trigger) -> Trigger:
    """A trigger that also has the default of each feature without which its example failed all the same."""

    def widened(id: str, seen: Constraint) -> Constraint:
        default = FEATURES[id].values[0]
        return (
            replace(seen, fails=[default, *seen.fails])
            if seen.incidental and default in seen.unclear
            else seen
        )

    steps = [
        replace(step, features={id: widened(id, seen) for id, seen in step.features.items()})
        for step in trigger.steps
    ]
    return replace(trigger, steps=steps)


def ways_to_tell(cause: Cause) -> list[Cause]:
    """A cause and the learnt further ways to it, but for those that another of them includes."""
    kept = [cause]
    for way in cause.ways:
        if way.trigger.has_idle_steps:
            continue
        if not way.sighting and not any(_includes(other.trigger, way.trigger) for other in kept):
            kept = [*(other for other in kept if not _includes(way.trigger, other.trigger)), way]
    return kept


def _includes(general: Trigger, special: Trigger) -> bool:
    """Whether each case of `special` has the steps of `general`, with all that is named of them."""
    steps = _steps_of(general)
    return any(
        all(map(_step_includes, steps, others)) for others in combinations(_steps_of(special), len(steps))
    )


def _steps_of(trigger: Trigger) -> list[StepTrigger]:
    """A trigger's steps, each with the features of the whole graph, which are kept at the main one."""
    at_main = trigger.steps[trigger.main].features
    shared = {id: seen for id, seen in at_main.items() if FEATURES[id] in OF_THE_GRAPH}
    return [replace(step, features=step.features | shared) for step in trigger.steps]


def _step_includes(general: StepTrigger, special: StepTrigger) -> bool:
    is_special = any(feature.id in general.features for feature in SPECIAL_CASES)
    named = {
        id: seen
        for id, seen in general.features.items()
        if is_named(FEATURES[id], seen) and not (is_special and id == CONSTANTS.id)
    }
    return (
        set(special.ops) <= set(general.ops)
        and set(special.conditions) >= set(general.conditions)
        and all(special.at_least.get(id, 0) >= least for id, least in general.at_least.items())
        and all(
            id in special.features and set(special.features[id].fails) <= set(seen.fails)
            for id, seen in named.items()
        )
    )


def are_telling(names: list[str]) -> bool:
    """Whether a fault needs so few tensor names that it is about those names.

    One that any renaming cures more likely depends on the layout of memory, which the names' lengths change.
    """
    return len(names) <= _MOST_CLASHING_NAMES


def is_patchy(ranks: Constraint) -> bool:
    """Whether the failing ranks have a gap, other than at the rank of images.

    Targets have code of their own for images. Any other gap only shows that the example, when it was given
    that rank, lost what it needs.
    """
    failing = set(map(int, ranks.fails))
    gaps = set(range(min(failing), max(failing))) - failing
    return bool(gaps - {int(IMAGE_RANK)})


def is_named(feature: Feature, seen: Constraint) -> bool:
    """Whether a feature's failing values are among what the fault was seen with.

    So is an attribute without which the target declined the example, or failed for another reason.
    """
    if feature is RANK and is_patchy(seen):
        return False
    if feature in (OPSET, RANK):
        return bool(seen.harmless)
    return seen.needed or (
        feature.sort is Sort.SETTING and feature.values[0] == "absent" and "absent" in seen.unclear
    )
