"""A cause's explanation: its whole trigger in plain sentences, or why it has none."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.ops import CONSTANT
from padfuzz.ops.core.features import Feature, Sort
from padfuzz.plans.features import DTYPE, OPSET, RANK
from padfuzz.plans.storage import CONSTANTS, SPECIAL_CASES, STORED_APART
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import (
    AsModel,
    AsWritten,
    ByNames,
    InBatch,
    OnlySlow,
    RightBefore,
    Unexplained,
    Unsteady,
)
from padfuzz.triage.trigger import Constraint, Key, Trigger
from padfuzz.triage.wording import phrases, structure
from padfuzz.triage.wording.highlights import Highlight, is_a_form_of_a_need
from padfuzz.triage.wording.lists import all_of, either
from padfuzz.triage.wording.openings import SYMPTOMS
from padfuzz.triage.wording.titles import highlights_of
from padfuzz.triage.wording.ways import are_telling, as_told, is_named, ways_to_tell

_COARSE = {OPSET: "opset", RANK: "rank", DTYPE: "element type"}
"""Targets choose their code by these, so it is worth saying that a fault shows with any."""
_ALL_STORED = {"initializer": "as initializers", "node": f"in {CONSTANT} nodes", "input": "as graph inputs"}
"""By the value of `CONSTANTS`, which is set for all of a case's constants at once."""


def explanation(cause: Cause) -> str:
    """What the failing cases had in common, and what cured the example.

    It tells what was seen. Learning finds what a fault needs, and not whether that is enough.
    """
    return " ".join(filter(None, [*_sentences(cause), _since(cause)]))


def _sentences(cause: Cause) -> list[str]:
    match cause.sighting:
        case Unexplained(why):
            return [f"Not yet explained: {why}. The next run on this corpus takes it up again."]
        case AsWritten():
            return ["It depends on how the model is written: it is right with other names and declarations."]
        case ByNames(names) if not are_telling(names):
            return ["It did not show once any tensor was renamed, so it may depend on the layout of memory."]
        case ByNames(names):
            return [f"It needs tensors named {all_of(names)}. With other names it does not show."]
        case OnlySlow(seconds):
            return [
                f"The example takes over {seconds:g} s. It may be only slow, and its limits are not known."
            ]
        case InBatch(graphs):
            return [f"It needs {graphs} unrelated graphs side by side in one model. Each is right alone."]
        case AsModel(ops, settings, dtypes, opset):
            seen = all_of([*settings, *(f"{dtype} data" for dtype in dtypes), f"opset {opset}"])
            return [f"It was seen for {phrases.ops_in_words(ops)} with {seen}. Its limits are not known."]
        case RightBefore(graph):
            return [f"An earlier build got this right. The smallest such case is {graph}"]
    if cause.unsteady:
        return _of_unsteady(cause.trigger, cause.unsteady)
    first, *others = dict.fromkeys(_needs(way, way.trigger) for way in map(as_told, ways_to_tell(cause)))
    return [
        f"It was seen for {first}.",
        *(f"It was also seen for {needs}." for needs in others),
        *caveats(as_told(cause)),
        *_limits(cause),
        *_other_symptoms(cause),
    ]


def caveats(cause: Cause) -> Iterator[str]:
    """The sentences that keep a reader from blaming the wrong op, or from taking a condition for a cure."""
    trigger = cause.trigger
    if helpers := trigger.wrong_helpers:
        yield (
            f"The fault is in {phrases.ops_in_words(helpers)}, among the nodes that compute an operand: "
            f"it also shows without the {trigger.ops[0]}."
        )
        return
    if trigger.needs_small_tensors:
        yield "It came out right at two much larger sizes, so it may need small tensors or certain sizes."
    if guesses := [each.words for each in highlights_of(cause, trigger) if _is_left_open(trigger, each)]:
        if cause.signature:  # Without those there was another error, or none of this op's.
            yield f"This error was seen only with {all_of(guesses)}."
        else:
            yield f"It was seen only with {all_of(guesses)}, though that may not be needed."


def _is_left_open(trigger: Trigger, each: Highlight) -> bool:
    """Whether a highlight is a guess worth telling, and its feature's other values were tried in vain."""
    if not (each.is_guess and each.weight and each.key):
        return False
    return bool(trigger[each.key].unclear) and not is_a_form_of_a_need(trigger, each.key)


def _other_symptoms(cause: Cause) -> Iterator[str]:
    """The sentences on how else the fault shows than the title says."""
    if cause.also:
        yield f"Some such cases {either([SYMPTOMS[kind] for kind in cause.also])} instead."
    if cause.other_outputs:
        yield "Some such cases give other wrong outputs than the title describes."


def _needs(cause: Cause, trigger: Trigger) -> str:
    """The ops, with what the fault needs beyond their plainest form."""
    stages = (all_of([either(ops) for ops in stage]) for stage in structure.stages(trigger))
    ops = ", followed by ".join(stages)
    parts = [
        structure.neighbours(trigger),
        *_needed_values(cause, trigger),
        *phrases.thresholds(trigger).values(),
        phrases.equal_constants(trigger),
        phrases.telling_shape(trigger),
    ]
    parts += [phrases.condition(trigger, key) for key in trigger.conditions()]
    parts = list(dict.fromkeys(filter(None, parts)))
    if not parts:
        return ops
    if len(parts) == 1:
        return f"{ops}, with {parts[0]}"
    return f"{ops}, with all of these: {'; '.join(parts)}"


def _needed_values(cause: Cause, trigger: Trigger) -> Iterator[str]:
    is_special = any(key.feature in SPECIAL_CASES for key in trigger.needs())
    for key, seen in trigger.constraints():
        if omitted := phrases.omission(cause, trigger, key):
            yield omitted
        elif not is_named(key.feature, seen) or (key.feature is CONSTANTS and is_special):
            continue
        elif key.feature is OPSET and (conversion := phrases.conversion(cause, seen.fails)):
            yield f"conversion {conversion}"
        elif key.feature in (OPSET, RANK):
            yield phrases.exact_phrase(trigger, key, seen.fails)
        elif not phrases.has_threshold(trigger, key):
            yield phrases.phrase(trigger, key)


def _limits(cause: Cause) -> Iterator[str]:
    """The sentences on where the fault does not show, on what was not tested, and on what does not matter."""
    trigger = cause.trigger
    if trigger.coincidences():  # The example's other values only bring that about.
        return
    if changes := cures(cause.trigger):
        which = "any one of these changes" if len(changes) > 1 else "this change"
        yield f"This example came out right with {which}: {'; '.join(changes.values())}."
    open_keys = [key for key, seen in trigger.constraints() if not (seen.harmless or seen.incidental)]
    if only := [phrases.phrase(trigger, key) for key in open_keys if _was_seen_only_so(key, trigger[key])]:
        yield f"It could be tested only with {'; '.join(only)}."
    if words := list(indifferent_to(trigger).values()):
        yield f"It was seen with every {all_of(words)} that was tried."


def indifferent_to(trigger: Trigger) -> dict[Feature, str]:
    """Which of the opset, the rank and the type made no difference in all that were tried, with its name."""
    free = [
        key.feature
        for key, seen in trigger.constraints()
        if len(seen.fails) > 1 and not (seen.excluded or seen.needed or _unclear(key, seen))
    ]
    return {feature: word for feature, word in _COARSE.items() if feature in free}


def cures(trigger: Trigger) -> dict[Key, str]:
    """The further values with which the example was right. Of like steps, only the first is spoken of.

    A size is never a cure: one length was tried, and the words for it stand for many.
    """
    found: dict[Key, str] = {}
    told = set()
    for key, seen in trigger.constraints():
        if seen.needed or key.feature is OPSET or key.feature.sort is Sort.SIZE:
            continue
        # The words of `STORED_APART` refer to a way of supplying operands, and make no sense alone.
        values = [value for value in seen.harmless if value in seen.seen_right]
        alike = (trigger.steps[key.step].ops[0], key.feature, *values)
        if not values or key.feature is STORED_APART or alike in told:
            continue
        told.add(alike)
        if key.feature is CONSTANTS:
            words = f"all its constants {either([_ALL_STORED[value] for value in values])}"
        else:
            words = phrases.exact_phrase(trigger, key, values)
        if words not in found.values():
            found[key] = words
    return found


def _unclear(key: Key, seen: Constraint) -> set[str]:
    """The usual values of a feature that were tried and told nothing."""
    return set(seen.unclear) - key.feature.unusual


def _was_seen_only_so(key: Key, seen: Constraint) -> bool:
    """Whether the example's opset or rank could not be done without, since the others were declined.

    The trigger then claims neither that those fail nor that they pass.
    """
    if key.feature is OPSET:
        return bool(_unclear(key, seen))
    return key.feature is RANK and bool(_unclear(key, seen)) and len(seen.fails) == 1


def _of_unsteady(trigger: Trigger, unsteady: Unsteady) -> list[str]:
    if unsteady.earlier:
        why = f"It depends on earlier calls: it shows after a call with {unsteady.earlier.op}."
    elif unsteady.stateful:
        why = "The answers depend on earlier calls: it is right as the first call of a new process."
    elif unsteady.failed == unsteady.calls:
        why = "Smaller cases fail only sometimes, as with a read out of bounds."
    elif unsteady.repeated:
        why = "The same case gets different answers, as with a race or uninitialised memory."
    else:
        why = "It did not repeat in a new process, so it is rare or depends on earlier calls."
    if unsteady.anywhere:
        where = "It is not known to need a particular op."
    else:
        where = f"It was seen for {', followed by '.join(either(step.ops) for step in trigger.steps)}."
    return [where, f"The example failed in {unsteady.failed} of {unsteady.calls} calls.", why]


def _since(cause: Cause) -> str:
    """What has become of the stored finding that this one follows."""
    if not cause.follows:
        return ""
    was = cause.succession.was if cause.succession else None
    if was is None:
        return f"Finding {cause.follows} is partly fixed, and this is what is left of it."
    before = "in another way" if was is cause.kind else f"with a {was}"
    return f"The example of finding {cause.follows} failed {before}, and now shows this."
