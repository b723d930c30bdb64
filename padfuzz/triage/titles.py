"""A cause's title: its ops, its symptom, and the few conditions that matter."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from padfuzz.judge.verdict import Kind
from padfuzz.ops import OPS
from padfuzz.ops.core.base import Focus
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import AUTO_PAD, DILATIONS, INPUT_CHANNELS, KERNEL, PADDING, STRIDES
from padfuzz.plans.features import CONSTANTS, DATA, DTYPE, LOWEST_INPUT, OPSET, RANK, USE
from padfuzz.triage import words
from padfuzz.triage.cause import Cause, Key, Trigger
from padfuzz.triage.quotation import quotation

_MOST_PHRASES = 3
_MOST_VALUES = 2  # A longer list gives way to a phrase that is true, though it is less exact.
_ANY_QUANTIZED = {"int8", "uint8"}
_CODE_PATHS = (RANK, STRIDES, DILATIONS, INPUT_CHANNELS)
"""Runtimes pick their kernels by these, so a default here is telling."""
_SYMPTOMS = {
    Kind.WRONG_VALUE: "wrong values",
    Kind.WRONG_SHAPE: "wrong shape",
    Kind.WRONG_DTYPE: "wrong type",
    Kind.INVALID_OUTPUT: "invalid result",
    Kind.BREAKS_RUNTIME: "result that onnxruntime refuses",
    Kind.MAKES_AMBIGUOUS: "result has no single answer",
    Kind.CHANGES_READING: "optimizing changes the answer where the spec permits both",
    Kind.ACCEPTS_INVALID: "runs instead of being refused",
    Kind.ERROR: "raises",
    Kind.CRASH: "crashes",
    Kind.HANG: "hangs",
}


def symptom(kinds: Sequence[Kind]) -> str:
    text = " or ".join(_SYMPTOMS[kind] for kind in kinds)
    return re.sub(r"(wrong \w+ or) wrong", r"\1", text)


def _ranks(trigger: Trigger, key: Key) -> str:
    """A run of ranks up to the highest means only that one axis is too few."""
    fails, harmless = ([int(rank) for rank in ranks] for ranks in (trigger[key].fails, trigger[key].harmless))
    lead = OPS[trigger.ops[0]].lead_axes
    if lead and harmless == [lead + 2]:
        return "1-D or 3-D" if len(fails) > 1 else "inputs that are not 2-D"
    if len(fails) > _MOST_VALUES and len(harmless) == 1 and min(fails) < harmless[0]:
        return f"any rank but {harmless[0]}"
    if len(fails) < 2 or not harmless or max(harmless) > min(fails):
        return words.phrase(trigger, key)
    return f"{min(fails) - lead} or more {'spatial ' * bool(lead)}axes"


def _follows_a_border(trigger: Trigger, key: Key) -> bool:
    return any(OPS[trigger.steps[i].ops[0]].focus is Focus.BORDER for i in trigger.steps[key.step].after)


def _is_implied(trigger: Trigger, key: Key) -> bool:
    """Padding goes without saying where auto_pad has to be SAME."""
    auto_pad = trigger.steps[key.step].features.get(AUTO_PAD.id)
    same = bool(auto_pad and auto_pad.needed and all(value.startswith("SAME") for value in auto_pad.fails))
    return key.feature is PADDING and same


def _phrase(trigger: Trigger, key: Key) -> str:
    if key.feature is RANK:
        return _ranks(trigger, key)
    if key.feature is PADDING and trigger[key].needed and _follows_a_border(trigger, key):
        return f"pads of the {trigger.steps[key.step].ops[0]}'s own"
    seen, named = trigger[key], key.feature.phrases
    fitting = [v for v in named if {*v.split()} >= {*seen.fails} and {*v.split()}.isdisjoint(seen.harmless)]
    if not fitting and len(seen.fails) > _MOST_VALUES:
        fitting = [values for values in named if {*values.split()} >= {*seen.fails}]
    if not fitting:
        return words.phrase(trigger, key)
    whose = words.whose(trigger, key)
    return named[min(fitting, key=lambda values: len(values.split()))] + f" in the {whose}" * bool(whose)


def _needs(trigger: Trigger, *, learnt: bool = True) -> list[Key]:
    """What is unusual tells most, then how a value is used, then an op's own setting, then a type or size."""
    unusual = [key for key in trigger.unusual() if key.feature.write]
    # An op that takes only 8-bit types has no plainest one, so either is a need.
    types = [
        key
        for key, seen in trigger.constraints()
        if key.feature is DTYPE and seen.harmless and {*seen.fails, *seen.harmless} == _ANY_QUANTIZED
    ]
    # Any fault of a pad needs it to pad something, and any fault of a window may need it to be one.
    needs = [
        key
        for key in dict.fromkeys([*trigger.needs(), *(key for key in unusual if learnt), *types])
        if key.feature not in (OPSET, KERNEL)
        and "positive" not in trigger[key].fails
        and not words.is_told(trigger, key)
        and not _is_implied(trigger, key)
        and not (key.feature is DATA and LOWEST_INPUT.id in trigger.steps[key.step].conditions)
    ]
    return sorted(
        needs,
        key=lambda key: (
            key not in unusual,
            key.feature is not USE,
            key.feature in (DTYPE, CONSTANTS) or key.feature.sort is Sort.SIZE,
        ),
    )


def _kept(trigger: Trigger) -> list[Key]:
    """The settings that the example could not do without, though it was not seen to pass without them."""
    return [
        key
        for key in trigger.settings()
        if key.feature.values[0] not in trigger[key].harmless
        if not (key.feature is DTYPE and {*trigger[key].fails} >= _ANY_QUANTIZED)
    ]


def _limits(trigger: Trigger) -> list[Key]:
    """The features that must keep their default. That a value is used once only lets a fusion happen."""
    return [
        key
        for key, seen in trigger.constraints()
        if seen.harmless and not seen.needed and key.feature not in (OPSET, USE, KERNEL)
    ]


def _opsets(trigger: Trigger, spared: Sequence[Key], *, alone: bool) -> list[str]:
    """A lowest opset is not named where it is just the one that brought another condition in."""
    return [
        words.phrase(trigger, key)
        for key, seen in trigger.constraints()
        if key.feature is OPSET and seen.harmless
        if alone or key in spared or max(map(int, seen.harmless)) > max(map(int, seen.fails))
    ]


def _conditions(cause: Cause, spared: Sequence[Key] | None) -> list[str]:
    trigger = cause.trigger
    if trigger.coincidences():
        return [words.condition(trigger, key) for key in trigger.coincidences()]
    told = [_phrase(trigger, key) for key in _needs(trigger, learnt=spared is not None)][:_MOST_PHRASES]
    told += words.thresholds(trigger)
    for key in trigger.conditions()[:1]:
        if len(told) < (1 if key.feature.sort is Sort.INCIDENTAL else _MOST_PHRASES):
            condition = words.condition(trigger, key)
            told = [*(phrase for phrase in told if phrase not in condition), condition]
    limits = _limits(trigger)
    paths = [key for key in limits if key.feature in _CODE_PATHS and not cause.passes]
    if not told and not paths and spared is not None:
        told = [_phrase(trigger, key) for key in _kept(trigger)[:_MOST_PHRASES]]
    opsets = _opsets(trigger, spared or (), alone=not told)
    limits = paths if told or paths or opsets else limits[:_MOST_PHRASES]
    return [*told, *(_phrase(trigger, key) for key in limits), *opsets]


def as_seen(trigger: Trigger) -> str:
    """What sets an example apart from its plainest form, where it is not known which of that matters."""
    told = [_phrase(trigger, key) for key in dict.fromkeys([*_needs(trigger), *_kept(trigger)])]
    return f" with {', '.join(told)}" * bool(told)


def _evidence(cause: Cause, *, bare: bool) -> str:
    if cause.kind in (Kind.ERROR, Kind.INVALID_OUTPUT, Kind.BREAKS_RUNTIME):
        return quotation(cause.message)
    if cause.kind in (Kind.MAKES_AMBIGUOUS, Kind.CHANGES_READING):
        return "".join(re.findall(r"\(([^()]*)\)", cause.message)[:1])
    return re.sub(r"^output \d+ (has|is) | at \[[\d, ]*\]$", "", cause.message) * (
        bare and cause.kind is not Kind.HANG
    )


def title(cause: Cause, spared: Sequence[Key] | None = None) -> str:
    """`spared` are the features by which the target escapes the fault where all else that it needs is there.

    It is None if no trigger was learnt.
    """
    trigger, ops = cause.trigger, words.chain(cause.trigger)
    if cause.behaves_as_if:
        keys = [key for key in spared or () if trigger[key].harmless and key.feature is not USE]
        if cause.passes:  # The defaults only let the passes fire.
            keys = [key for key in _needs(trigger) if key.feature.sort is Sort.SETTING or key in keys]
        keys.sort(key=lambda key: not trigger[key].needed)
        only = [_phrase(trigger, key) for key in keys[:_MOST_PHRASES]]
        return f"{ops} behaves as if {cause.behaves_as_if}" + f", with {'; '.join(only)}" * bool(only)
    told, plain = (
        _conditions(cause, spared),
        cause.kind is not Kind.ACCEPTS_INVALID and spared is not None,
    )
    where = f" with {'; '.join(told)}" if told else " even in its plainest form" * plain
    evidence = _evidence(cause, bare=plain and not told)
    return f"{ops}: {symptom(cause.kinds)}{where}" + f" ({evidence})" * bool(evidence)


def _further_details(cause: Cause) -> Iterator[str]:
    trigger = cause.trigger
    yield from (_phrase(trigger, key) for key in _needs(trigger))
    yield from (words.condition(trigger, key) for key in trigger.conditions())
    yield from (f"in {name}" for name in cause.passes)
    yield from (_phrase(trigger, key) for key in _limits(trigger))
    yield f"finding {cause.id}"


def distinct(cause: Cause, taken: Collection[str]) -> str:
    """Its title, with as many further details as set it apart from these."""
    text = cause.title
    for detail in _further_details(cause):
        if text in taken and detail not in text:
            text = f"{text}; {detail}"
    return text
