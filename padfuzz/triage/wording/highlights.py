"""Which parts of a trigger a title should name. Each gets a weight, and `fitting` spends the room by that."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from padfuzz.model.opsets import NEWEST
from padfuzz.ops import CONSTANT, MISREADINGS, OPS
from padfuzz.ops.core.features import Sort, Tag
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.window.features import AUTO_PAD, KERNEL, PADDING
from padfuzz.plans.features import (
    DATA,
    DECLARED,
    DTYPE,
    EMPTY_RESULT,
    IMAGE_RANK,
    LONGEST_AXIS,
    LOWEST_INPUT,
    OF_THE_GRAPH,
    OPSET,
    RANK,
    SYMBOLIC,
    USE,
    ids_with,
)
from padfuzz.plans.storage import CONSTANTS, SPECIAL_CASES, STORED_APART
from padfuzz.triage.cause import Cause
from padfuzz.triage.trigger import Constraint, Key, Trigger
from padfuzz.triage.wording import phrases, shortening, structure
from padfuzz.triage.wording.ways import is_patchy

_ANY_QUANTIZED = {"int8", "uint8"}
_OF_EXTREME_VALUES = {LOWEST_INPUT.id, "lowest_maximum"}
"""These conditions say more exactly what the sign of the data would."""
_SAID_MORE_EXACTLY_BY = {
    SYMBOLIC: {"open_axes", "unnamed_sizes", "rerun"},
    CONSTANTS: {special.id for special in SPECIAL_CASES},
}
"""By feature, the ids of those that are special cases of it."""
_CHOOSE_A_PATH = ids_with(Tag.CHOOSES_A_PATH)
_COMMON_OPSETS = range(13, 22)  # Most models in use have one of these.


class Weight(IntEnum):
    """How much a reader misses if a title leaves something out."""

    TRIVIAL = 0
    """Nearly every model has it. It is named only to tell two findings apart."""
    MINOR = 2
    """Most models have it."""
    COMMON = 5
    """Many models have it, as with strides above 1. From here on, a title that omits it says "can"."""
    TELLING = 7
    """It points at the code that is at fault, as a mode does."""
    ESSENTIAL = 12
    """Few models have it, so without it the op is plainly fine."""


class Highlight(NamedTuple):
    """A condition that a title may name."""

    id: str
    """The id of its feature or size."""
    words: str
    weight: Weight
    implied_by: str = ""
    """The id of a condition that says the same more exactly. A title names only one of the two."""
    key: Key | None = None
    """Its feature, with the step that it is of. A threshold or a further branch has none."""
    is_guess: bool = False
    """The fault was seen only with it, but the target was not seen right without. So it is no condition."""


def of_trigger(cause: Cause, trigger: Trigger) -> list[Highlight]:
    """All that a title could say of one of a cause's triggers, the weightiest first."""
    if trigger.wrong_helpers:  # What it seems to need of its steps only gives those nodes their numbers.
        opset = Key(trigger.main, OPSET)
        weight, words = _weight_of_opsets(trigger, opset), f"at {phrases.opsets(trigger[opset].fails)}"
        return [Highlight(OPSET.id, words, weight, key=opset)] if weight else []
    if coincidences := trigger.coincidences():  # The numbers that it seems to need only bring these about.
        uses = [key for key in trigger.needs() if key.feature is USE]
        return [
            *(Highlight(USE.id, _words(cause, trigger, key), Weight.ESSENTIAL, key=key) for key in uses),
            *(_of_condition(trigger, key, Weight.ESSENTIAL) for key in coincidences),
        ]
    conditions = list(_of_conditions(trigger))
    found = list(conditions)
    for key, _ in trigger.constraints():
        weight = _weight(cause, trigger, key)
        if omitted := phrases.omission(cause, trigger, key):
            found.append(Highlight(key.feature.id, omitted, Weight.ESSENTIAL, key=key))
        elif weight is not None and not is_implied(trigger, key):
            words = _words(cause, trigger, key)
            if _needs_only_to_be_given(trigger, key):  # Many models give it.
                weight = min(weight, Weight.COMMON)
            implier, is_guess = _implier(trigger, key, conditions), not _was_right_without(trigger, key)
            found.append(Highlight(key.feature.id, words, weight, implier, key, is_guess))
    found += [Highlight(id, words, Weight.ESSENTIAL) for id, words in phrases.thresholds(trigger).items()]
    if equal := phrases.equal_constants(trigger):
        found.append(Highlight("", equal, Weight.ESSENTIAL))
    # It says too little to take the place of a setting. Beside a rare need, it is more likely the example's.
    if shape := phrases.telling_shape(trigger):
        has_a_rare_need = any(each.weight is Weight.ESSENTIAL and not each.is_guess for each in found)
        found.append(Highlight("", shape, Weight.TRIVIAL if has_a_rare_need else Weight.COMMON))
    if neighbours := structure.neighbours(trigger):
        # Each of these says what the branch is there for.
        needed = (key.feature for key in trigger.needs())
        purposes = {feature.id for feature in needed if feature is USE or Tag.BETWEEN_TWINS in feature.tags}
        if purposes:
            found.append(Highlight("", neighbours, Weight.TELLING, min(purposes)))
        else:
            found.append(Highlight("", neighbours, Weight.ESSENTIAL))
    has_a_condition = any(each.weight >= Weight.COMMON and each.id != OPSET.id for each in found)
    if cause.learnt and cause.signature and not has_a_condition:
        found += _of_this_error_alone(cause, trigger)
    distinct = {highlight.words: highlight for highlight in sorted(found, key=lambda each: each.weight)}
    return sorted(distinct.values(), key=lambda highlight: -highlight.weight)


def _was_right_without(trigger: Trigger, key: Key) -> bool:
    """Whether the target was seen right without a feature's failing values.

    A model without them has the plainest form. If that goes wrong too, some third value that is right does
    not show that they are needed.
    """
    feature, seen = key.feature, trigger[key]
    if seen.incidental and feature is not CONSTANTS:  # That one is kept for the operand that it names.
        return False
    if _is_an_attribute(key) and feature.rare and "absent" not in seen.fails:
        return not {"absent", feature.rare[0]}.isdisjoint(seen.harmless)
    return seen.needed or (bool(seen.harmless) and feature.values[0] not in seen.unclear)


def _is_an_attribute(key: Key) -> bool:
    """Whether a feature is a setting that a model's author writes or leaves out."""
    return key.feature.sort is Sort.SETTING and key.feature.values[0] == "absent"


def _of_this_error_alone(cause: Cause, trigger: Trigger) -> Iterator[Highlight]:
    """The settings without which the target declined the example, or raised another error.

    They do not say what works. So they are told only of an error that is known to need nothing else.
    """
    for key, seen in trigger.constraints():
        is_a_setting = key.feature.sort is Sort.SETTING and key.feature not in (OPSET, DTYPE)
        if is_a_setting and key.feature.values[0] in seen.unclear and not is_implied(trigger, key):
            words = _words(cause, trigger, key)
            yield Highlight(key.feature.id, words, Weight.TELLING, key=key, is_guess=True)


def _needs_only_to_be_given(trigger: Trigger, key: Key) -> bool:
    """Whether a fault needs an optional attribute or input to be there, whatever its value."""
    feature, seen = key.feature, trigger[key]
    if "given" in seen.fails:
        return True
    return Tag.OFTEN_GIVEN in feature.tags and {*feature.values[1:]} <= {*seen.fails}


def _goes_without_saying(trigger: Trigger, key: Key) -> bool:
    """Whether an operand only has to be given, as axes do beside "non-constant axes"."""
    feature = key.feature
    name = feature.operand_name or (feature.words or feature.id).split()[-1]
    is_only_given = bool(feature.operand_name) or _needs_only_to_be_given(trigger, key)
    if not is_only_given or name != phrases.sole_operand_apart(trigger):
        return False
    return not any(need.feature in SPECIAL_CASES for need in trigger.needs())  # Their words name no operand.


def beside_a_misreading(cause: Cause, trigger: Trigger) -> list[Highlight]:
    """What a title could add to the words for a misreading.

    A misreading implies the geometry and the data on which it makes a difference. That leaves the attributes
    that lead to it, and whatever the target was seen to be right without.
    """
    misreading = MISREADINGS.get(cause.misreading or "", Misreading)
    ids = {"", *_CHOOSE_A_PATH}
    for key, seen in trigger.constraints():
        goes_with_it = key.feature.id in misreading.implies
        if seen.harmless and (seen.decisive or (_leads_to_a_misreading(key, seen) and not goes_with_it)):
            ids.add(key.feature.id)
    ids |= phrases.thresholds(trigger).keys() | {key.feature.id for key in trigger.coincidences()}
    ids -= set(misreading.mentions)
    if misreading.one_mode:
        id_of_the_mode, _ = misreading.one_mode
        ids.discard(id_of_the_mode)
    return [each for each in of_trigger(cause, trigger) if each.id in ids]


def _leads_to_a_misreading(key: Key, seen: Constraint) -> bool:
    """Whether a choice is worth naming, although the misreading may make no difference without it."""
    feature = key.feature
    if feature.sort is Sort.GEOMETRY:  # Of these, only a mode such as auto_pad is a choice.
        return feature.values[0] == "absent" and len(feature.values[2:]) > 1
    is_marked = bool(seen.seen_right) or feature.unusual.issuperset(seen.fails)
    return _is_an_attribute(key) or (feature.sort is Sort.SETTING and is_marked)


def _of_condition(trigger: Trigger, key: Key, weight: Weight) -> Highlight:
    return Highlight(key.feature.id, phrases.condition(trigger, key), weight, key=key)


def _of_conditions(trigger: Trigger) -> Iterator[Highlight]:
    """The conditions. Those of one step tend to imply each other, so only its first weighs fully."""
    steps_told = set()
    has_empty_input = any(
        key.feature is DATA and seen.fails == ["empty"] for key, seen in trigger.constraints()
    )
    for key in sorted(trigger.conditions(), key=lambda key: not key.feature.unusual):
        if key.feature is EMPTY_RESULT and has_empty_input:
            weight = Weight.TRIVIAL
        elif key.feature.unusual or Tag.SELDOM_MET in key.feature.tags:
            weight = Weight.ESSENTIAL
        elif key.feature.sort is Sort.INCIDENTAL:
            weight = Weight.TRIVIAL
        else:
            weight = Weight.MINOR if key.step in steps_told else Weight.TELLING
        if weight:
            steps_told.add(key.step)
        yield _of_condition(trigger, key, weight)


def is_implied(trigger: Trigger, key: Key) -> bool:
    """Whether another part of the trigger says more exactly what this feature would."""
    feature, step = key.feature, trigger.steps[key.step]
    if feature is STORED_APART or phrases.has_threshold(trigger, key) or _goes_without_saying(trigger, key):
        return True
    if feature in _SAID_MORE_EXACTLY_BY:
        # A need gives way only to another, and not to a form that merely could not be varied.
        rivals = trigger.needs() if trigger[key].needed else trigger.settings()
        return any(other.feature.id in _SAID_MORE_EXACTLY_BY[feature] for other in rivals)
    if feature.id == structure.SHARED_WEIGHTS:
        return bool(structure.sharer_of_weights(trigger))
    if feature is DATA:
        return not _OF_EXTREME_VALUES.isdisjoint(step.conditions)
    return feature is PADDING and phrases.needs_same_padding(step)


def is_a_form_of_a_need(trigger: Trigger, key: Key) -> bool:
    """Whether a feature is a special case of one without which the target was seen to be right."""
    return any(key.feature.id in _SAID_MORE_EXACTLY_BY.get(need.feature, ()) for need in trigger.needs())


def _implier(trigger: Trigger, key: Key, conditions: list[Highlight]) -> str:
    """The id of the condition that implies a feature's failing values. Empty if there is none."""
    is_any_same = key.feature is AUTO_PAD and trigger[key].fails == ["SAME_UPPER", "SAME_LOWER"]
    for condition in conditions:
        assert condition.key
        follows = key.feature.id in condition.key.feature.implies
        is_named = is_any_same and bool(condition.key.feature.words_with_same)
        if condition.weight > Weight.MINOR and (follows or is_named):
            return condition.id
    return ""


def _weight(cause: Cause, trigger: Trigger, key: Key) -> Weight | None:
    """The weight of a feature's failing values. None if they are its default, or if it has no limit."""
    feature, seen = key.feature, trigger[key]
    is_unusual = feature.unusual.issuperset(seen.fails)
    if feature is OPSET:
        return _weight_of_opsets(trigger, key)
    if feature is RANK:
        return _weight_of_ranks(cause, trigger, key)
    if feature is DTYPE and {*seen.fails, *seen.harmless} == _ANY_QUANTIZED:  # Neither is the plainer one.
        return Weight.COMMON if seen.harmless else None
    if not seen.needed:
        return _weight_unless_needed(cause, trigger, key)
    if is_unusual or feature.only_if_used or feature in (SYMBOLIC, USE, DTYPE, CONSTANTS):
        return Weight.ESSENTIAL
    never_right = {*seen.fails, *seen.other_faults, *seen.unclear}
    if feature is DECLARED or (feature.nearly_always and feature.nearly_always <= never_right):
        return Weight.TRIVIAL
    if feature.sort is Sort.SIZE and feature is not LONGEST_AXIS and len(feature.values) == 2:
        return Weight.MINOR
    is_often_set = feature.sort is Sort.GEOMETRY and Tag.SELDOM_GIVEN not in feature.tags
    return Weight.COMMON if is_often_set and feature.values[0] == "absent" else Weight.TELLING


def _weight_unless_needed(cause: Cause, trigger: Trigger, key: Key) -> Weight | None:
    """The weight of a feature whose simplest value is not known to be harmless."""
    feature, seen = key.feature, trigger[key]
    if feature.values[0] in seen.fails:
        return _weight_of_the_simplest(key, seen)
    if feature in OF_THE_GRAPH and any(trigger[other].decisive for other in trigger.needs()):
        return None  # Written plainly, the example only ran into something else.
    if feature is SYMBOLIC or (feature is DTYPE and cause.learnt and DTYPE.values[0] in seen.unclear):
        return Weight.ESSENTIAL
    if not cause.learnt:
        if feature.unusual.issuperset(seen.fails):
            return Weight.TELLING
        return Weight.MINOR if feature.sort is Sort.SETTING else None
    if feature.unusual.issuperset(seen.fails):
        return Weight.TELLING
    if feature.sort is not Sort.SETTING or (feature is DTYPE and {*seen.fails} >= _ANY_QUANTIZED):
        return None
    return Weight.TRIVIAL


def _weight_of_the_simplest(key: Key, seen: Constraint) -> Weight | None:
    """The weight of a feature whose simplest value fails. It counts only where real layers have others."""
    feature = key.feature
    if seen.fails == ["1"] and seen.harmless and (feature is KERNEL or feature.sort is Sort.SIZE):
        return Weight.TELLING if feature is KERNEL else Weight.COMMON
    if seen.decisive and feature.as_common_as_simplest in seen.harmless:
        return Weight.COMMON
    return None


def _weight_of_ranks(cause: Cause, trigger: Trigger, key: Key) -> Weight | None:
    seen = trigger[key]
    # An image may have been declined only for another unusual form that the example has.
    is_in_doubt = IMAGE_RANK in seen.unclear and not seen.harmless and trigger.unusual()
    if is_in_doubt and not cause.signature:  # An error is told in its own words, which may need the rank.
        return Weight.TRIVIAL
    is_spatial = bool(OPS[trigger.ops[0]].lead_axes)
    if is_spatial and IMAGE_RANK not in seen.fails and (seen.harmless or IMAGE_RANK in seen.unclear):
        return Weight.ESSENTIAL
    if not seen.harmless or is_patchy(seen):
        return None
    if IMAGE_RANK not in seen.fails:
        return Weight.COMMON
    return Weight.TRIVIAL if is_spatial or seen.harmless == ["1"] else Weight.MINOR


def _weight_of_opsets(trigger: Trigger, key: Key) -> Weight | None:
    seen = trigger[key]
    harmless = [int(opset) for opset in seen.harmless]
    if not harmless:
        return None
    if not seen.decisive and max(harmless) < min(map(int, seen.fails)) and len(trigger.needs()) > 1:
        return Weight.TRIVIAL  # The lowest failing opset just brought another condition in.
    if sum(opset in _COMMON_OPSETS for opset in harmless) > len(_COMMON_OPSETS) / 2:
        return Weight.ESSENTIAL
    if not any(int(opset) in _COMMON_OPSETS for opset in seen.fails):
        return Weight.ESSENTIAL
    if {*harmless}.isdisjoint(_COMMON_OPSETS):
        return Weight.TRIVIAL
    return Weight.TELLING if seen.decisive else Weight.MINOR


def _words(cause: Cause, trigger: Trigger, key: Key) -> str:
    """A feature's failing values in as few words as are true."""
    seen = trigger[key]
    if key.feature is OPSET:
        fails = sorted(map(int, seen.fails))
        if conversion := phrases.conversion(cause, seen.fails):
            return conversion
        if cause.opsets_unread:
            return f"at {phrases.opsets(seen.fails)} (too new for its onnxruntime)"
        is_unbroken = fails[-1] - fails[0] == len(fails) - 1
        if is_unbroken and fails[-1] >= NEWEST and len(fails) > 1:
            return f"from opset {fails[0]}"
        if first_right := phrases.first_right_opset(seen):
            return f"before opset {first_right}"
        return f"at {phrases.opsets(seen.fails)}"
    if key.feature is CONSTANTS and (name := phrases.sole_operand_apart(trigger)):
        if seen.fails == ["input"]:
            return f"non-constant {name}"
        if seen.fails == ["node"] and not seen.exactly:
            return f"{name} from a {CONSTANT} node"
    if key.feature is PADDING and len(trigger.steps) > 1 and seen.needed:  # They could be taken for a Pad's.
        return f"pads on the {phrases.step_name(trigger, key.step)}"
    words, op = phrases.phrase(trigger, key), trigger.steps[key.step].ops[0]
    if op == phrases.sole_op(trigger):
        words = shortening.without_op(words, op)
    alike = [step.features.get(key.feature.id) for step in trigger.steps if step.ops[0] == op]
    if len(alike) > 1 and all(other and other.fails == seen.fails for other in alike):
        return words.replace(f" on the {phrases.step_name(trigger, key.step)}", f" on each {op}")
    return words
