"""The rule that a fault breaks, in words.

An op's rule is cited only if the trigger points at that op. Where it does not, a general rule says less.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

import onnx

from padfuzz.judge.verdict import Kind
from padfuzz.model.opsets import NEWEST
from padfuzz.ops import MISREADINGS, OPS
from padfuzz.ops.core.features import Sort
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.window.features import AUTO_PAD
from padfuzz.plans.features import DTYPE, FEATURES
from padfuzz.triage.cause import Cause
from padfuzz.triage.evidence import AsWritten, ByNames, InBatch
from padfuzz.triage.trigger import Key, Trigger
from padfuzz.triage.wording.openings import wrong_further_output

RULE_OF_A_REWRITE = "Optimizing or converting a model must not change what it computes."
RULE_OF_A_GRAPH = "A model must compute what its nodes compute one after another."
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
_OF_HOW_IT_IS_WRITTEN = [
    feature
    for feature in FEATURES.values()
    if feature.sort is Sort.SETTING
    and feature is not DTYPE
    and not any(feature in op.features for op in OPS.values())
]
"""The settings that belong to no op, such as whether an operand is a constant or a graph input."""

_RULE_OF_SAME = MISREADINGS["same-as-valid"].rule
"""The rule that all misreadings of SAME padding share, though the output's size depends on the op."""
_ODD_ELEMENT = "SAME_UPPER puts an odd element of padding at the end, and SAME_LOWER at the beginning."

_PLAIN_WORDS = {"axis", "axes", "input", "X"}
"""Names of attributes and inputs that a rule also uses in their plain sense."""


class OpRule(NamedTuple):
    """A rule of the spec, with the op whose definition gives it."""

    op: str
    text: str


def broken_rule(trigger: Trigger, kind: Kind, *, by_rewrite: bool) -> str:
    """The rule for this kind of fault, or that of the op which goes wrong, or else a general one."""
    if kind in RULES_BY_KIND:
        return RULES_BY_KIND[kind]
    if rule := _rule_by_trigger(trigger, kind, by_rewrite=by_rewrite):
        return rule.text
    if by_rewrite:
        return RULE_OF_A_REWRITE
    if len(trigger.steps) > 1 or trigger.wrong_helpers:
        return RULE_OF_A_GRAPH
    what = "shape" if kind is Kind.WRONG_SHAPE else "values"
    return f"The output must have the {what} that the definition of {trigger.ops[0]} gives it."


def rule_against(misreading: type[Misreading], ops: Iterable[str]) -> OpRule | None:
    """The rule that a misreading breaks, as it reads for the first of these ops that can be so misread."""
    op = next((op for op in ops if op in misreading.ops), None)
    if op is None:
        return None
    if misreading.rule != _RULE_OF_SAME:
        return OpRule(op, misreading.rule)
    return OpRule(op, f"{OPS[op].rule_for([AUTO_PAD.id], wrong_shape=True, absorbed=[])} {_ODD_ELEMENT}")


def holds_at(rule: OpRule, opset: int) -> bool:
    """Whether a rule names no attribute or input that its op has only at other opsets."""
    if not onnx.defs.has(rule.op, opset):
        return False

    def names_at(version: int) -> set[str]:
        schema = onnx.defs.get_schema(rule.op, version)
        return {*schema.attributes, *(formal.name for formal in schema.inputs)}

    lacking = names_at(NEWEST) - names_at(opset) - _PLAIN_WORDS
    return lacking.isdisjoint(re.findall(r"\w+", rule.text))


def op_rule(cause: Cause, ops: list[str], *, by_rewrite: bool) -> OpRule | None:
    """The rule that a cause's example breaks, if it is known to be that of one of its `ops`.

    It is made from the cause's data, since the text that an earlier release stored may cite another rule.
    """
    if cause.kind in RULES_BY_KIND:
        return None
    if cause.misreading:
        candidates = (op for op in [*cause.trigger.ops, *ops] if op in ops)
        return rule_against(MISREADINGS[cause.misreading], candidates)
    if cause.kind is Kind.WRONG_SHAPE and wrong_further_output(cause):
        return None  # The rule is about the first output's shape, which is right.
    if cause.unsteady:  # The op is computed rightly in other runs.
        return None
    if not cause.learnt and (len(ops) > 1 or isinstance(cause.sighting, ByNames | AsWritten | InBatch)):
        return None
    return _rule_by_trigger(cause.trigger, cause.kind, by_rewrite=by_rewrite, ops=ops)


def _rule_by_trigger(
    trigger: Trigger, kind: Kind, *, by_rewrite: bool, ops: list[str] | None = None
) -> OpRule | None:
    """The rule about a fold into the main op, or that of the one step which the trigger points at.

    Where a step may have several ops, the one among `ops` is meant.
    """
    names = [next((op for op in step.ops if op in (ops or ())), step.ops[0]) for step in trigger.steps]
    if trigger.wrong_helpers or any(name not in OPS for name in names):
        return None
    if any(key.step != trigger.main for key in trigger.coincidences()):
        return None  # Only a fusion of the two ops looks for such values in a neighbour.
    needs = [*trigger.needs(), *trigger.settings()]

    def rule_of(step: int, keys: list[Key], absorbed: list[str]) -> str:
        ids = [key.feature.id for key in keys]
        return OPS[names[step]].rule_for(ids, wrong_shape=kind is Kind.WRONG_SHAPE, absorbed=absorbed)

    if by_rewrite:
        of_the_fold = rule_of(trigger.main, needs, [names[i] for i in trigger.steps[trigger.main].after])
        if of_the_fold != rule_of(trigger.main, needs, []):
            return OpRule(names[trigger.main], of_the_fold)
    suspects = {key.step for key in trigger.needs() if _is_own_setting(key, names[key.step])}
    if any(key.feature in _OF_HOW_IT_IS_WRITTEN for key in trigger.needs()):
        return None  # The op is computed rightly in a model that is written otherwise.
    if kind is Kind.WRONG_VALUE and any(key.feature is DTYPE for key in trigger.needs()):
        return None  # The op is computed rightly in another type.
    if len(trigger.steps) == 1:
        if by_rewrite and kind is Kind.WRONG_VALUE:
            return None  # A rewrite of one node may break its operands as well as its meaning.
        suspects = {0}
    if len(suspects) != 1:
        return None
    (step,) = suspects
    text = rule_of(step, [key for key in needs if key.step == step], [])
    # The op is right alone, or before the rewrite. So its whole definition would only distract.
    is_general = (by_rewrite or len(trigger.steps) > 1) and text == rule_of(step, [], [])
    if not text or (is_general and (by_rewrite or kind is not Kind.WRONG_SHAPE)):
        return None
    return OpRule(names[step], text)


def _is_own_setting(key: Key, op: str) -> bool:
    """Whether a feature is an attribute or a form of this op, and not a size or a fact about the graph."""
    return key.feature.sort is Sort.SETTING and key.feature in OPS[op].features
