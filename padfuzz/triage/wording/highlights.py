"""Choosing the few parts of a trigger that its title names, and shortening them."""

from __future__ import annotations

from padfuzz.ops import OPS
from padfuzz.ops.core.base import Focus
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import AUTO_PAD, DILATIONS, INPUT_CHANNELS, KERNEL, PADDING, STRIDES
from padfuzz.plans.features import DATA, DTYPE, LOWEST_INPUT, OPSET, RANK, USE
from padfuzz.plans.storage import CONSTANTS, SPECIAL_CASES
from padfuzz.triage.cause import Cause
from padfuzz.triage.trigger import Key, Trigger
from padfuzz.triage.wording import phrases

MOST_PHRASES = 3
"""A title with more is no longer read."""
_MOST_VALUES = 2  # A longer list gives way to a phrase that is true, though it is less exact.
_ANY_QUANTIZED = {"int8", "uint8"}
_OF_EXTREME_VALUES = {LOWEST_INPUT.id, "lowest_maximum"}
"""These conditions say more exactly what the sign of the data would."""
_CODE_PATHS = (RANK, STRIDES, DILATIONS, INPUT_CHANNELS)
"""Runtimes pick their kernels by these, so it is worth saying that a fault needs their defaults."""


def _ranks(trigger: Trigger, key: Key) -> str:
    """The failing ranks. A run of them up to the highest is told as "n or more axes"."""
    fails, harmless = ([int(rank) for rank in ranks] for ranks in (trigger[key].fails, trigger[key].harmless))
    lead = OPS[trigger.ops[0]].lead_axes
    if lead and harmless == [lead + 2]:
        return "1-D or 3-D" if len(fails) > 1 else "inputs that are not 2-D"
    if len(fails) > _MOST_VALUES and len(harmless) == 1 and min(fails) < harmless[0]:
        return f"any rank but {harmless[0]}"
    if len(fails) < 2 or not harmless or max(harmless) > min(fails):
        return phrases.phrase(trigger, key)
    return f"{min(fails) - lead} or more {'spatial axes' if lead else 'axes'}"


def _follows_a_border(trigger: Trigger, key: Key) -> bool:
    return any(OPS[trigger.steps[i].ops[0]].focus is Focus.BORDER for i in trigger.steps[key.step].after)


def _short_phrase(cause: Cause, key: Key) -> str:
    """A feature's failing values as a bug report would put them, such as "auto_pad SAME"."""
    trigger, seen, named = cause.trigger, cause.trigger[key], key.feature.phrases
    if key.feature is RANK:
        return _ranks(trigger, key)
    if key.feature is OPSET and cause.opsets_unread:
        return f"an opset that its onnxruntime does not read ({phrases.phrase(trigger, key)})"
    if key.feature is PADDING and seen.needed and _follows_a_border(trigger, key):
        return f"pads of the {trigger.steps[key.step].ops[0]}'s own"
    covering = [values for values in named if {*values.split()} >= {*seen.fails}]
    fitting = [values for values in covering if {*values.split()}.isdisjoint(seen.harmless)]
    if not fitting and len(seen.fails) > _MOST_VALUES:
        fitting = covering
    if not fitting:
        return phrases.phrase(trigger, key)
    return phrases.in_step(named[min(fitting, key=lambda values: len(values.split()))], trigger, key)


def _goes_without_saying(trigger: Trigger, key: Key) -> bool:
    """Whether a need tells a reader nothing, or is told by another part of the title."""
    step = trigger.steps[key.step]
    if key.feature in (OPSET, KERNEL) or phrases.has_threshold(trigger, key):
        return True
    if "positive" in trigger[key].fails:  # Any fault of a Pad needs it to pad something.
        return True
    if key.feature is CONSTANTS:
        return any(need.feature in SPECIAL_CASES for need in trigger.needs())
    if key.feature is PADDING and (auto_pad := step.features.get(AUTO_PAD.id)):
        return auto_pad.needed and all(value.startswith("SAME") for value in auto_pad.fails)
    return key.feature is DATA and not _OF_EXTREME_VALUES.isdisjoint(step.conditions)


def _needs(trigger: Trigger, *, with_unusual: bool = True) -> list[Key]:
    """The needs worth naming: unusual and rare ones, a value's use, settings, then types and sizes."""
    unusual = [key for key in trigger.unusual() if key.feature.write]
    # An op that takes only 8-bit types has no plainest one, so either is a need.
    types = [
        key
        for key, seen in trigger.constraints()
        if key.feature is DTYPE and seen.harmless and {*seen.fails, *seen.harmless} == _ANY_QUANTIZED
    ]
    needs = dict.fromkeys([*trigger.needs(), *(unusual if with_unusual else ()), *types])
    return sorted(
        (key for key in needs if not _goes_without_saying(trigger, key)),
        key=lambda key: (
            key not in unusual,
            not key.feature.only_if_used,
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


def _defaults_needed(trigger: Trigger) -> list[Key]:
    """The features that must keep their default. That a value is used once only lets a fusion happen."""
    return [
        key
        for key, seen in trigger.constraints()
        if seen.harmless and not seen.needed and key.feature not in (OPSET, USE, KERNEL)
    ]


def _is_the_only_rank(trigger: Trigger, rank: Key) -> bool:
    """Whether the fault was seen at one rank, and the others told nothing."""
    seen = trigger[rank]
    return len(seen.fails) == 1 and bool(seen.unclear) and not seen.harmless


def _opsets(cause: Cause, *, alone: bool) -> list[str]:
    """The failing opsets, unless their lowest is just the one that brought another condition in."""
    return [
        _short_phrase(cause, key)
        for key, seen in cause.trigger.constraints()
        if key.feature is OPSET and seen.harmless
        if alone or seen.decisive or max(map(int, seen.harmless)) > max(map(int, seen.fails))
    ]


def of_a_symptom(cause: Cause) -> list[str]:
    """What the title of a cause without a misreading names."""
    trigger = cause.trigger
    if trigger.coincidences():
        return [phrases.condition(trigger, key) for key in trigger.coincidences()]
    told = [_short_phrase(cause, key) for key in _needs(trigger, with_unusual=cause.learnt)][:MOST_PHRASES]
    told += phrases.thresholds(trigger).values()
    for key in sorted(trigger.conditions(), key=lambda key: key.feature.sort is Sort.INCIDENTAL)[:1]:
        if len(told) < (1 if key.feature.sort is Sort.INCIDENTAL else MOST_PHRASES):
            condition = phrases.condition(trigger, key)
            told = [*(phrase for phrase in told if phrase not in condition), condition]
    defaults = _defaults_needed(trigger)
    paths = [key for key in defaults if key.feature in _CODE_PATHS and not cause.passes]
    if not told and not paths and cause.learnt:
        told = [_short_phrase(cause, key) for key in _kept(trigger)[:MOST_PHRASES]]
    rank = Key(trigger.main, RANK)
    if cause.learnt and RANK.id in trigger.steps[trigger.main].features and _is_the_only_rank(trigger, rank):
        told.append(phrases.phrase(trigger, rank))
    opsets = _opsets(cause, alone=not told)
    defaults = paths if told or paths or opsets else defaults[:MOST_PHRASES]
    return [*told, *(_short_phrase(cause, key) for key in defaults), *opsets]


def of_a_misreading(cause: Cause) -> list[str]:
    """What a title names beside a misreading: only the features by which the target escapes it."""
    trigger = cause.trigger
    keys = [
        key
        for key, seen in trigger.constraints()
        if seen.decisive and seen.harmless and key.feature is not USE
    ]
    if cause.passes:  # The defaults only let the passes fire.
        keys = [key for key in _needs(trigger) if key.feature.sort is Sort.SETTING or key in keys]
    keys.sort(key=lambda key: not trigger[key].needed)
    return [_short_phrase(cause, key) for key in keys[:MOST_PHRASES]]


def of_the_example(cause: Cause) -> list[str]:
    """What sets an example apart from its plainest form, where it is not known which of that matters."""
    keys = dict.fromkeys([*_needs(cause.trigger), *_kept(cause.trigger)])
    return [_short_phrase(cause, key) for key in keys]


def everything(cause: Cause) -> list[str]:
    """All that could set a title apart from a similar one, the most telling first."""
    trigger = cause.trigger
    return [
        *(_short_phrase(cause, key) for key in _needs(trigger)),
        *(phrases.condition(trigger, key) for key in trigger.conditions()),
        *(f"in {name}" for name in cause.passes),
        *(_short_phrase(cause, key) for key in _defaults_needed(trigger)),
        f"finding {cause.id}",
    ]
