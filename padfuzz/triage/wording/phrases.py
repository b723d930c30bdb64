"""The words for the parts of a trigger: its ops, the values of a feature, a condition or a threshold."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops import OPS
from padfuzz.ops.core.features import VALUE_WORDS, WHOLES, Feature
from padfuzz.plans.features import DATA, LONGEST_AXIS, MEASURES, OPSET, RANK
from padfuzz.triage.trigger import Key, Trigger

MOST_OPS = 4
"""A title lists at most so many ops in a row, or for one step."""
_ORDINALS = ("first", "second", "third", "fourth", "later")


def either(values: Sequence[str]) -> str:
    """Alternatives, as in "a, b or c"."""
    if len(values) == 1:
        return values[0]
    return f"{', '.join(values[:-1])} or {values[-1]}"


def _ranges(values: list[str]) -> list[str]:
    """Whole numbers, with each run of them as "first to last"."""
    numbered = enumerate(sorted(map(int, values)))
    runs = [[n for _, n in run] for _, run in groupby(numbered, lambda pair: pair[1] - pair[0])]
    return [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]


def whose(trigger: Trigger, key: Key) -> str:
    """The step that a feature is of, such as "first Conv". It is empty where only one step can be meant.

    A feature is understood to be of the main step, unless the fault needs it of another step as well.
    """
    op = trigger.steps[key.step].ops[0]
    rivals = [i for i, step in enumerate(trigger.steps) if key.feature in OPS[step.ops[0]].features]
    if len(rivals) < 2 or key.feature.once:
        return ""
    told = [*trigger.needs(), *trigger.conditions()]
    is_told_of_another = any(other.feature is key.feature and other.step != key.step for other in told)
    if key.step == trigger.main and not is_told_of_another:
        return ""
    alike = [i for i in rivals if trigger.steps[i].ops[0] == op]
    position = sum(i < key.step for i in alike)
    return f"{_ORDINALS[min(position, len(_ORDINALS) - 1)]} {op}" if len(alike) > 1 else op


def in_step(text: str, trigger: Trigger, key: Key) -> str:
    """A phrase about a feature, with the step that it is of where that is not plain."""
    if step := whose(trigger, key):
        return f"{text} in the {step}"
    return text


def _in_words(feature: Feature, values: list[str]) -> list[str]:
    """The words for some values. Those that make up a whole, as "0" and "not 0" do, are told as that."""
    if len(values) > 1 and {"absent", *values} == set(feature.values) and "absent" not in values:
        return ["given"]
    for parts, whole in WHOLES.items():
        if set(parts) <= set(values):
            values = [whole if value == parts[0] else value for value in values if value not in parts[1:]]
    return [VALUE_WORDS.get(value, value) for value in values]


def phrase(trigger: Trigger, key: Key, chosen: list[str] | None = None) -> str:
    """A feature with some values, such as "Pad mode edge or wrap". By default, those that fail."""
    feature, values = key.feature, _in_words(key.feature, chosen or trigger[key].fails)
    label = (feature.words or feature.id).format(op=trigger.steps[key.step].ops[0])
    if feature is OPSET:
        return f"opset {either(_ranges(values))}"
    if feature is RANK and (lead := OPS[trigger.ops[0]].lead_axes):
        return either([f"{int(value) - lead}-D" for value in values])
    if feature is DATA:
        return f"{either(values)} data"
    if values in (["yes"], ["some"]):
        text = label
    elif values == ["no"]:
        text = f"no {label.removeprefix('an ').removeprefix('a ')}"
    else:
        text = f"{label} {either(values)}"
    return in_step(text, trigger, key)


def condition(trigger: Trigger, key: Key) -> str:
    """A condition, with its step unless that goes without saying."""
    if key.step == trigger.main:
        return in_step(key.feature.words, trigger, key)
    return f"{key.feature.words} in the {whose(trigger, key) or trigger.steps[key.step].ops[0]}"


def thresholds(trigger: Trigger) -> dict[str, str]:
    """By the id of a size, the least that the fault needs of it."""
    step = trigger.steps[trigger.main]
    per_group = " per group" if "group" in step.features else ""
    return {
        id: f"at least {least} {MEASURES[id].words.format(per_group=per_group)}"
        for id, least in step.at_least.items()
    }


def has_threshold(trigger: Trigger, key: Key) -> bool:
    """Whether a threshold says more exactly what this feature would."""
    at_least = trigger.steps[key.step].at_least
    if key.feature is LONGEST_AXIS:
        return bool(at_least)
    return key.feature.id in at_least or f"{key.feature.id}_in_all" in at_least


def line_and_beside(trigger: Trigger) -> tuple[list[list[str]], list[str]]:
    """The ops of the steps that lead to the main one or follow from it, and those of the other steps."""
    line = [step.ops for step in trigger.in_line().steps]
    return line, [step.ops[0] for step in trigger.steps if not any(step.ops is ops for ops in line)]


def chain(trigger: Trigger) -> str:
    """A trigger's ops, as in "Pad→MaxPool/AveragePool"."""
    line, beside = line_and_beside(trigger)
    names = ["/".join(ops) if len(ops) <= MOST_OPS else f"{ops[0]} and other ops" for ops in line]
    text = "→".join(names).replace(UNDEFINED_OP, "an undefined op")
    return f"{text} (beside a parallel {', '.join(beside)})" if beside else text


def ops_in_words(ops: Sequence[str]) -> str:
    """The ops of some nodes in a row, with the middle of a long row left out."""
    if len(ops) <= MOST_OPS:
        return "→".join(ops)
    return f"{ops[0]}→…→{ops[-1]} ({len(ops)} nodes)"
