"""A cause's explanation: its whole trigger in words, or why it has none."""

from __future__ import annotations

from collections.abc import Iterator

from padfuzz.plans.features import DTYPE, OPSET, RANK
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import AsModel, AsWritten, InBatch, OnlySlow, RightBefore, Unexplained, Unsteady
from padfuzz.triage.trigger import Trigger
from padfuzz.triage.wording import phrases


def explanation(cause: Cause) -> str:
    """What a case needs to show the fault."""
    match cause.sighting:
        case Unexplained(why):
            return f"{why}; the next run on this corpus takes it up again"
        case AsWritten():
            return (
                "needs something in how the model is written: "
                "the same graph passes with other names and declarations"
            )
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
    return _of_trigger(cause.trigger)


def limits(trigger: Trigger) -> Iterator[tuple[str, str]]:
    """Each limit of a trigger: the id of its feature or size, and its words."""
    limited = [key for key, constraint in trigger.constraints() if constraint.harmless]
    for key in dict.fromkeys([*trigger.needs(), *limited]):
        if not phrases.has_threshold(trigger, key):
            yield key.feature.id, phrases.phrase(trigger, key)
    yield from phrases.thresholds(trigger).items()
    for key in trigger.conditions():
        yield key.feature.id, phrases.condition(trigger, key)


def _of_trigger(trigger: Trigger) -> str:
    line, beside = phrases.line_and_beside(trigger)
    parts = ["needs " + ", then ".join(map(phrases.either, line)), *(f"a {op} beside it" for op in beside)]
    parts += [words for _, words in limits(trigger)]
    varied = [key.feature for key, seen in trigger.constraints() if len(seen.fails) > 1 and not seen.harmless]
    if free := [f"any {feature.id}" for feature in (OPSET, RANK, DTYPE) if feature in varied]:
        parts.append(", ".join(free))
    return "; ".join(parts)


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
