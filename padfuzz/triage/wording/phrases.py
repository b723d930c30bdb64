"""The words for the parts of a trigger: the values of a feature, a condition or a threshold.

Each is a noun phrase that can follow "with", such as "ceil_mode=1" or "a nonzero Pad value".
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from itertools import groupby

import onnx

from padfuzz.model.opsets import NEWEST
from padfuzz.ops import OPS
from padfuzz.ops.core.features import VALUE_WORDS, Feature, Tag
from padfuzz.ops.window.features import AUTO_PAD
from padfuzz.ops.window.weights import WEIGHT_TYPE_ID
from padfuzz.plans.features import DTYPE, LONGEST_AXIS, MEASURES, OPSET, RAGGED_GROUPS, RANK, USE, VECTOR
from padfuzz.plans.storage import STORED_APART
from padfuzz.triage.cause import Cause
from padfuzz.triage.trigger import Constraint, Key, StepTrigger, Trigger
from padfuzz.triage.wording.lists import ORDINALS, either
from padfuzz.triage.wording.shortening import without_op

MOST_OPS = 4
"""A title lists at most so many ops in a row."""
CONVERSION_STEPS = {"one-down": -1, "one-up": 1}
"""The converter's passes that go to the next opset, with their direction."""
_LONGEST_NAME = 20  # The modes of an attribute with a longer name have to speak for themselves.
_MOST_MODES = 2  # More would leave a title no room for a condition.
_OLDEST_IN_USE = 9  # Of the opsets that exporters still write.
_PLAIN_WORD = re.compile(r"[\w.-]+")


def ops_in_words(ops: Sequence[str]) -> str:
    """The ops of some nodes in a row, with the middle of a long row left out."""
    if len(ops) <= MOST_OPS:
        return "→".join(ops)
    return f"{ops[0]}→…→{ops[-1]} ({len(ops)} nodes)"


def step_name(trigger: Trigger, index: int, *, in_the_example: bool = False) -> str:
    """A step's op, such as "Conv", or "second Conv" if the trigger has several of them.

    A title does not show the steps for which any op will do, so those count only `in_the_example`.
    """
    op, is_any_op = trigger.steps[index].ops[0], trigger.steps[index].is_any_op
    alike = [
        i
        for i, step in enumerate(trigger.steps)
        if step.ops[0] == op and (in_the_example or step.is_any_op == is_any_op)
    ]
    if len(alike) == 1:
        return op
    return f"{ORDINALS[min(alike.index(index), len(ORDINALS) - 1)]} {op}"


def in_step(text: str, trigger: Trigger, key: Key) -> str:
    """A phrase about a feature, with the step that it is of if it could be of another."""
    name = step_name(trigger, key.step)
    if key.feature is USE:
        text = text.replace("that several nodes read", "read by several nodes").replace("that is ", "")
        return f"the {name}'s {text.replace('an output', 'output')}"
    if Tag.BETWEEN_TWINS in key.feature.tags:
        return f"{text} in two nodes"
    if key.feature.words_beside_weights and _has_quantized_weights(trigger):
        return text.replace(*key.feature.words_beside_weights).replace("a activation", "an activation")
    ops = [step.ops[0] for step in trigger.steps if step.ops[0] in OPS and not step.is_any_op]
    rivals = sum(key.feature in OPS[op].features for op in ops)
    if rivals < 2 or key.feature.once or re.search(rf"\b{name}\b", text):
        return text
    return f"{text} on the {name}"


def _has_quantized_weights(trigger: Trigger) -> bool:
    types = (step.features.get(WEIGHT_TYPE_ID) for step in trigger.steps)
    return any(seen and seen.fails != ["float"] for seen in types)


def sole_op(trigger: Trigger) -> str:
    """The op that all steps of a trigger have. Empty if they differ."""
    ops = {step.ops[0] for step in trigger.steps if not step.is_any_op}
    return ops.pop() if len(ops) == 1 else ""


def phrase(trigger: Trigger, key: Key) -> str:
    """The values with which a feature fails, such as "Pad mode=edge or wrap".

    The narrower words for the example's value are used if the other failing values add nothing to say. Wider
    ones are used where the exact ones would be a tangle of alternatives.
    """
    seen = trigger[key]
    if needs_unknown_rank(trigger, key) and all(step.is_any_op for step in trigger.steps):
        return "an input reshaped to a shape of dynamic length"  # The fault may well be that Reshape's.
    own_phrase = _own_phrase(key.feature, seen)
    for value, words in seen.exactly.items():
        if seen.fails == [value] or (own_phrase and own_phrase == key.feature.phrases.get(value)):
            if len(trigger.steps) == 1:  # The op has been named already.
                return words.removeprefix(f"{trigger.ops[0]}'s ")
            return in_step(words, trigger, key)
    if own_phrase:
        return in_step(own_phrase, trigger, key)
    exact = exact_phrase(trigger, key, seen.fails)
    wider = [values for values in key.feature.phrases if {*values.split()} >= {*seen.fails}]
    if wider and len(re.findall(" (?:and|or) ", exact)) > 1:  # No reader can tell where each one ends.
        return in_step(key.feature.phrases[min(wider, key=len)], trigger, key)
    return exact


def _own_phrase(feature: Feature, seen: Constraint) -> str:
    """The narrowest of a feature's phrases that covers its failing values. Empty if there is none.

    It must cover no value that lies outside the trigger. Of the simpler values, it covers those that were
    tried in vain if it can, since they may have the fault too, and no others.
    """
    simpler = {*feature.values[: min(map(feature.index_of, seen.fails))]}
    in_doubt = simpler.intersection(seen.unclear) - {feature.values[0]}
    outside = {*seen.excluded, *simpler} - in_doubt
    fitting = [
        values.split()
        for values in feature.phrases
        if {*values.split()} >= {*seen.fails} and outside.isdisjoint(values.split())
    ]
    best = min(fitting, key=lambda values: (len(in_doubt.difference(values)), len(values)), default=None)
    return feature.phrases[" ".join(best)] if best else ""


def needs_unknown_rank(trigger: Trigger, key: Key) -> bool:
    """Whether a feature says that the input's rank is unknown. A Reshape that is no step makes it so."""
    return key.feature.id == "open_axes" and trigger[key].fails == ["rank"]


def exact_phrase(trigger: Trigger, key: Key, values: Collection[str]) -> str:
    """These values of a feature, and no others."""
    feature = key.feature
    if feature is OPSET:
        return opsets(values)
    if feature is RANK:
        return _ranks(trigger, sorted(map(int, values)))
    if feature is DTYPE:
        return f"{either(list(values))} data"
    if feature is STORED_APART:
        return _stored_apart(trigger, key, values)
    left = sorted(values, key=feature.index_of)
    parts = []
    for named in sorted(feature.phrases, key=lambda named: -len(named.split())):
        if {*named.split()} <= {*left}:
            parts.append(feature.phrases[named])
            left = [value for value in left if value not in named.split()]
    if left:
        parts.insert(0, _labelled(feature, left))
    return in_step(_either_with_one_noun(list(dict.fromkeys(parts))), trigger, key)


def _either_with_one_noun(parts: list[str]) -> str:
    """Alternatives, with the last word said once if they share it, as in "linear or cubic weights"."""
    heads, _, nouns = zip(*(part.rpartition(" ") for part in parts), strict=True)
    if all(heads) and len(set(nouns)) == 1:
        return f"{either(heads)} {nouns[0]}"
    return either(parts)


def _labelled(feature: Feature, values: list[str]) -> str:
    """A feature's name with some values, for which it has no phrase of its own."""
    label = feature.words or feature.id
    if values == ["yes"]:
        return label
    if values == ["no"]:
        return f"no {re.sub('^an? ', '', label)}"
    if values == ["given"] or (len(values) > 1 and values == [v for v in feature.values if v != "absent"]):
        return f"{label} given"
    if values[0] == "absent" and feature.rare and feature.rare[0] in values:  # That is its default.
        values = values[1:]
    if "other" in values:  # It stands for any number but 1.
        values = [value for value in values if value != "gt1"]
    words = either([VALUE_WORDS.get(value, value) for value in values])
    is_literal = values[0] not in VALUE_WORDS and _PLAIN_WORD.fullmatch(values[0])
    return f"{label}={words}" if is_literal else f"{label} {words}"


def opsets(values: Collection[str]) -> str:
    """Some opsets, as in "opset 10" or "opsets 2-10"."""
    numbered = enumerate(sorted(map(int, values)))
    runs = [[n for _, n in run] for _, run in groupby(numbered, lambda pair: pair[1] - pair[0])]
    ranges = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    return f"{'opset' if len(values) == 1 else 'opsets'} {either(ranges)}"


def first_right_opset(seen: Constraint) -> int | None:
    """The opset before which a fault shows as far back as models in use go. None if there is no such one.

    The oldest failing opset is then only the first that was tried, or at which the example can be written.
    """
    fails = sorted(map(int, seen.fails))
    is_unbroken = fails[-1] - fails[0] == len(fails) - 1
    if not is_unbroken or fails[0] > _OLDEST_IN_USE:
        return None
    first_right = min(map(int, seen.harmless), default=None)
    return first_right if first_right == fails[-1] + 1 else None


def conversion(cause: Cause, failing: Collection[str]) -> str:
    """Words such as "from opset 11 to 10", if a cause is of a conversion to the next opset. Otherwise empty.

    A trigger has all the opsets at which an op is the same, but only the step across its change goes wrong.
    """
    if len(cause.passes) != 1 or cause.passes[0] not in CONVERSION_STEPS:
        return ""
    step = CONVERSION_STEPS[cause.passes[0]]
    opsets = sorted(map(int, failing))
    start = opsets[0] if step < 0 else opsets[-1]
    return f"from opset {start} to {start + step}"


def _ranks(trigger: Trigger, ranks: list[int]) -> str:
    """Ranks of the input. An op with a batch and channels is told by its spatial axes, as its users do."""
    lead = OPS[trigger.ops[0]].lead_axes
    if lead and ranks[0] > lead:
        counts = [str(rank - lead) for rank in ranks]
        return f"{either(counts)} spatial {'axis' if counts == ['1'] else 'axes'}"
    if len(ranks) > 1 and ranks == list(range(ranks[0], int(RANK.values[-1]) + 1)):  # No higher one is tried.
        return f"input rank >= {ranks[0]}"
    if len(ranks) > 2 and ranks[-1] - ranks[0] == len(ranks) - 1:
        return f"input rank {ranks[0]} to {ranks[-1]}"
    return f"input rank {either([str(rank) for rank in ranks])}"


def operand_names(trigger: Trigger, step: int, ordinals: Collection[str]) -> list[str]:
    """The spec's names for those operands of a step that some values of `STORED_APART` stand for."""
    seen = trigger.steps[trigger.main].features.get(OPSET.id)
    opset = min(max(map(int, seen.fails)), NEWEST) if seen else NEWEST
    op = trigger.steps[step].ops[0]
    inputs = onnx.defs.get_schema(op, opset).inputs if onnx.defs.has(op, opset) else []
    names = []
    for slot, ordinal in enumerate(STORED_APART.values[1:]):
        if ordinal in ordinals:
            is_named = slot < len(inputs) and ordinal != STORED_APART.values[-1]
            names.append(inputs[slot].name if is_named else f"{ordinal} input")
    return names


def sole_operand_apart(trigger: Trigger) -> str:
    """The spec's name for the one operand that has to be supplied otherwise than the rest. Empty if none."""
    apart = [key for key, _ in trigger.constraints() if key.feature is STORED_APART]
    names = [name for key in apart for name in operand_names(trigger, key.step, trigger[key].fails)]
    return names[0] if len(names) == 1 else ""


def _stored_apart(trigger: Trigger, key: Key, values: Collection[str]) -> str:
    """Which operands are held in the way that the fault needs, where the others are initializers."""
    name = step_name(trigger, key.step)
    if names := operand_names(trigger, key.step, values):
        return f"only the {name}'s {either(names)} supplied in that way"
    return f"all the {name}'s operands supplied in that way"


def omission(cause: Cause, trigger: Trigger, key: Key) -> str:
    """Words such as "mode omitted", if the fault needs an attribute to be left out. Otherwise empty.

    It does if the error names the attribute, or if the default is harmless once it is written out. The latter
    says nothing of several ops, which nearly any change keeps from being fused.
    """
    feature, seen = key.feature, trigger[key]
    if not cause.learnt or cause.misreading or not seen.fails[0] == feature.values[0] == "absent":
        return ""
    name = feature.words or feature.id
    is_named = re.search(rf"""["'`]{re.escape(name.split()[-1])}["'`]""", cause.message)
    is_cured = len(trigger.steps) == 1 and seen.is_cured_by_writing_out(feature)
    if (is_named and len(seen.fails) == 1) or is_cured:
        if op := sole_op(trigger):
            name = without_op(name, op)
        return in_step(f"{name} omitted", trigger, key)
    return ""


def condition(trigger: Trigger, key: Key) -> str:
    """A condition, with its step unless that goes without saying."""
    if key.feature.words_with_same and needs_same_padding(trigger.steps[key.step]):
        return in_step(key.feature.words_with_same, trigger, key)
    return in_step(key.feature.words, trigger, key)


def needs_same_padding(step: StepTrigger) -> bool:
    """Whether a step was seen to fail only with SAME_UPPER or SAME_LOWER."""
    auto_pad = step.features.get(AUTO_PAD.id)
    return auto_pad is not None and all(value.startswith("SAME") for value in auto_pad.fails)


def thresholds(trigger: Trigger) -> dict[str, str]:
    """By the id of a size, the least that the fault needs of it, unless a condition says as much."""
    step = trigger.steps[trigger.main]
    told = {("output_channels", VECTOR + 1)} if RAGGED_GROUPS.id in step.conditions else set()
    per_group = " per group" if "group" in step.features else ""
    return {
        id: f"at least {least} {MEASURES[id].words.format(per_group=per_group)}"
        for id, least in step.at_least.items()
        if (id, least) not in told
    }


def equal_constants(trigger: Trigger) -> str:
    """Words for a need of constants that are equal, whatever their value. Empty if there is none."""
    return "equal constant operands" if any(step.has_equal_constants for step in trigger.steps) else ""


def telling_shape(trigger: Trigger) -> str:
    """Words for a need of the input's shape that no bound describes. Empty if there is none."""
    return f"certain input shapes (such as {trigger.telling_shape})" if trigger.telling_shape else ""


def mistaken_modes(trigger: Trigger, feature: Feature, used: str) -> str:
    """Words such as "treat mode=cubic as linear", for the modes with which a trigger was seen."""
    name = without_op(feature.words or feature.id, trigger.ops[0])
    seen = next((seen for key, seen in trigger.constraints() if key.feature is feature), None)
    if seen is None:
        return f"use {name}={used}"
    modes = [value for value in seen.fails if value != "absent"]
    if not modes:
        return f"default {name} to {used}"
    if len(modes) > _MOST_MODES:
        modes = [modes[0], "other modes"]
    if len(name) > _LONGEST_NAME:
        return f"treat {either(modes)} as {used}"
    return f"treat {name}={either(modes)} as {used}"


def has_threshold(trigger: Trigger, key: Key) -> bool:
    """Whether a threshold says more exactly what this feature would."""
    at_least = trigger.steps[key.step].at_least
    if key.feature is LONGEST_AXIS:
        return bool(at_least)
    return key.feature.id in at_least or f"{key.feature.id}_in_all" in at_least
