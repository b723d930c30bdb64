"""A cause's explanation: its whole trigger in words, or why it has none."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.ops.core.features import Sort
from padfuzz.plans.features import DTYPE, OPSET, RANK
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
from padfuzz.triage.wording import phrases

_COARSE = (OPSET, RANK, DTYPE)
"""Targets choose their code by these, so it is worth saying that a fault shows with any."""


def explanation(cause: Cause) -> str:
    """What a case needs to show the fault, by each way to it."""
    match cause.sighting:
        case Unexplained(why):
            return f"{why}; the next run on this corpus takes it up again"
        case AsWritten():
            return (
                "needs something in how the model is written: "
                "the same graph passes with other names and declarations"
            )
        case ByNames(names):
            return f"needs tensors named {' and '.join(names)}; the same graph is right with other names"
        case OnlySlow():
            return "smaller cases are only slow, so the example is reduced little and no trigger is learnt"
        case InBatch(graphs):
            return f"needs {graphs} unrelated graphs side by side in one model; each is right alone"
        case AsModel(ops, settings, dtypes, opset):
            seen = "; ".join([phrases.ops_in_words(ops), *settings, *dtypes, f"opset {opset}"])
            return f"no trigger is learnt for these nodes; it was seen with {seen}"
        case RightBefore(graph):
            return f"the smallest such case is {graph}"
    if cause.unsteady:
        return _of_unsteady(cause.trigger, cause.unsteady)
    ways = (_of_trigger(way.trigger) for way in (cause, *cause.ways))
    return ". Or it ".join(dict.fromkeys(ways))


def limits(trigger: Trigger) -> Iterator[tuple[str, str]]:
    """Each limit of a trigger: the id of its feature or size, and its words."""
    limited = [key for key, constraint in trigger.constraints() if constraint.harmless]
    for key in dict.fromkeys([*trigger.needs(), *limited]):
        if phrases.has_threshold(trigger, key):
            continue
        seen = trigger[key]
        if _is_partly_known(key, seen):  # To list the failing values would say that the others are right.
            yield key.feature.id, f"not with {phrases.phrase(trigger, key, seen.harmless)}"
        else:
            yield key.feature.id, phrases.phrase(trigger, key)
    yield from phrases.thresholds(trigger).items()
    for key in trigger.conditions():
        yield key.feature.id, phrases.condition(trigger, key)


def _is_partly_known(key: Key, seen: Constraint) -> bool:
    """Whether an attribute that the fault does not need has a usual value that told nothing."""
    return bool(_unclear(key, seen)) and not seen.needed and key.feature not in _COARSE


def _of_trigger(trigger: Trigger) -> str:
    line, beside = phrases.line_and_beside(trigger)
    parts = ["needs " + ", then ".join(map(phrases.either, line)), *(f"a {op} beside it" for op in beside)]
    parts += dict.fromkeys(words for _, words in limits(trigger))
    open_keys = [key for key, seen in trigger.constraints() if not seen.harmless and not seen.needed]
    if trigger.coincidences():  # The example's other values only bring that about.
        return "; ".join(parts)
    if seen_only := [
        phrases.phrase(trigger, key) for key in open_keys if _was_seen_only_so(key, trigger[key])
    ]:
        parts.append(f"seen only with {' and '.join(seen_only)}")
    free = [
        key.feature for key in open_keys if len(trigger[key].fails) > 1 and not _unclear(key, trigger[key])
    ]
    if any_of := [f"any {feature.id}" for feature in _COARSE if feature in free]:
        parts.append(", ".join(any_of))
    for key, seen in trigger.constraints():
        if seen.other_faults:
            parts.append(
                f"with {phrases.phrase(trigger, key, seen.other_faults)} it goes wrong in another way"
            )
    return "; ".join(parts)


def _unclear(key: Key, seen: Constraint) -> set[str]:
    """The usual values of a feature that were tried and told nothing."""
    return set(seen.unclear) - key.feature.unusual


def _was_seen_only_so(key: Key, seen: Constraint) -> bool:
    """Whether the example's value could not be done without, since the plainer forms were declined.

    The trigger then claims neither that those fail nor that they pass.
    """
    if key.feature is OPSET:
        return bool(_unclear(key, seen))
    if key.feature is RANK:
        return bool(_unclear(key, seen)) and len(seen.fails) == 1
    return key.feature.sort is Sort.SETTING and key.feature.values[0] in seen.unclear


def _of_unsteady(trigger: Trigger, unsteady: Unsteady) -> str:
    if unsteady.earlier or unsteady.stateful:
        why = "the answers depend on earlier calls: it is right as the first call of a fresh worker"
    elif unsteady.failed == unsteady.calls:
        why = "smaller cases fail only sometimes, as with a read out of bounds"
    elif unsteady.repeated:
        why = "the same case gets different answers, as with a race or uninitialised memory"
    else:
        why = "it did not repeat in a fresh worker, so it is rare or depends on earlier calls"
    if unsteady.anywhere:
        where = "not known to need a particular op"
    else:
        where = "needs " + ", then ".join(phrases.either(step.ops) for step in trigger.steps)
    return f"{where}; flaky: its example failed in {unsteady.failed} of {unsteady.calls} calls; {why}"
