"""Putting a trigger, and the rule that a fault breaks, into words."""

from __future__ import annotations

from itertools import groupby

from padfuzz.judge.verdict import Kind
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops import OPS
from padfuzz.ops.core.features import VALUE_WORDS, WHOLES, Feature
from padfuzz.plans.features import DATA, DTYPE, LONGEST_AXIS, MEASURES, OPSET, RANK
from padfuzz.triage.cause import Key, Trigger

_MOST_OPS = 4  # in a title
RULES_BY_KIND = {
    Kind.INVALID_OUTPUT: "What a tool makes of a valid model must be valid, with the same outputs.",
    Kind.BREAKS_RUNTIME: "A model that onnxruntime loads must still load after it is optimized.",
    Kind.MAKES_AMBIGUOUS: "A model with one right answer must still have only that one afterwards.",
    Kind.CHANGES_READING: "The spec permits both answers, but optimizing should not change the result.",
    Kind.ACCEPTS_INVALID: "A model that uses an op which its opsets do not define must be refused.",
    Kind.ERROR: "The model is valid and the spec gives it an answer, so it must be handled "
    "or declined as unsupported.",
    Kind.CRASH: "No model may bring the process down.",
    Kind.HANG: "A model this small must be handled or refused in bounded time.",
    Kind.WRONG_DTYPE: "An op's output has the type that its schema gives it.",
}


def either(values: list[str]) -> str:
    return values[0] if len(values) == 1 else f"{', '.join(values[:-1])} or {values[-1]}"


def _ranges(values: list[str]) -> list[str]:
    runs = [
        [n for _, n in run] for _, run in groupby(enumerate(sorted(map(int, values))), lambda p: p[1] - p[0])
    ]
    return [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]


def whose(trigger: Trigger, key: Key) -> str:
    """Says which step a feature is of, where that is not plain."""
    op = trigger.steps[key.step].ops[0]
    rivals = [i for i, step in enumerate(trigger.steps) if key.feature in OPS[step.ops[0]].features]
    if key.step == trigger.main or len(rivals) < 2 or key.feature.once:
        return ""
    return f"{'first' if key.step < trigger.main else 'later'} {op}"


def _in_words(feature: Feature, values: list[str]) -> list[str]:
    """Values that make up a whole, as "0" and "not 0" do, are told as that whole."""
    if len(values) > 1 and {"absent", *values} == set(feature.values) and "absent" not in values:
        return ["given"]
    for parts, whole in WHOLES.items():
        if set(parts) <= set(values):
            values = [whole if value == parts[0] else value for value in values if value not in parts[1:]]
    return [VALUE_WORDS.get(value, value) for value in values]


def phrase(trigger: Trigger, key: Key) -> str:
    feature, values = key.feature, _in_words(key.feature, trigger[key].fails)
    label = (feature.words or feature.id).format(op=trigger.steps[key.step].ops[0])
    if feature is OPSET:
        return f"opset {either(_ranges(values))}"
    if feature is RANK and (lead := OPS[trigger.ops[0]].lead_axes):
        return either([f"{int(value) - lead}-D" for value in values])
    if feature is DATA:
        return f"{either(values)} data"
    plain = {"yes": label, "some": label, "no": f"no {label.removeprefix('an ').removeprefix('a ')}"}.get(
        either(values), f"{label} {either(values)}"
    )
    return f"{plain} in the {step}" if (step := whose(trigger, key)) else plain


def condition(trigger: Trigger, key: Key) -> str:
    where = (
        "" if key.step == trigger.main else f" in the {whose(trigger, key) or trigger.steps[key.step].ops[0]}"
    )
    return key.feature.words + where


def thresholds(trigger: Trigger) -> list[str]:
    step = trigger.steps[trigger.main]
    per_group = " per group" if "group" in step.features else ""
    return [f"at least {n} {MEASURES[id][0].format(per_group=per_group)}" for id, n in step.at_least.items()]


def is_told(trigger: Trigger, key: Key) -> bool:
    """Whether a threshold says the same more exactly."""
    at_least = trigger.steps[key.step].at_least
    return bool({key.feature.id, f"{key.feature.id}_in_all"} & at_least.keys()) or (
        key.feature is LONGEST_AXIS and bool(at_least)
    )


def _line(trigger: Trigger) -> tuple[list[list[str]], list[str]]:
    """The ops of the steps that lead to the main one or follow from it, and those of the other steps."""
    line = [step.ops for step in trigger.in_line().steps]
    return line, [step.ops[0] for step in trigger.steps if not any(step.ops is ops for ops in line)]


def chain(trigger: Trigger) -> str:
    line, beside = _line(trigger)
    names = ["/".join(ops) if len(ops) <= _MOST_OPS else f"{ops[0]} and other ops" for ops in line]
    text = "→".join(names).replace(UNDEFINED_OP, "an undefined op")
    return f"{text} (beside a parallel {', '.join(beside)})" if beside else text


def explanation(trigger: Trigger) -> str:
    line, beside = _line(trigger)
    parts = ["needs " + ", then ".join(map(either, line)), *(f"a {op} beside it" for op in beside)]
    limited = [key for key, constraint in trigger.constraints() if constraint.harmless]
    parts += [
        phrase(trigger, key)
        for key in dict.fromkeys([*trigger.needs(), *limited])
        if not is_told(trigger, key)
    ]
    parts += thresholds(trigger)
    parts += [condition(trigger, key) for key in trigger.conditions()]
    varied = [key.feature for key, c in trigger.constraints() if len(c.fails) > 1 and not c.harmless]
    free = ", ".join(f"any {feature.id}" for feature in (OPSET, RANK, DTYPE) if feature in varied)
    return "; ".join(filter(None, [*parts, free]))


def rule(trigger: Trigger, kind: Kind, rewrites: bool) -> str:
    absorbed = [trigger.steps[i].ops[0] for i in trigger.steps[trigger.main].after] if rewrites else []
    needs = [key.feature.id for key in trigger.needs()]
    own = OPS[trigger.ops[0]].rule_for(needs, wrong_shape=kind is Kind.WRONG_SHAPE, absorbed=absorbed)
    return RULES_BY_KIND.get(kind, own)
