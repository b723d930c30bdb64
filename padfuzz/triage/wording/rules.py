"""The rule that a fault breaks, in words."""

from __future__ import annotations

from functools import partial

from padfuzz.judge.verdict import Kind
from padfuzz.ops import OPS
from padfuzz.triage.trigger import Trigger

RULE_OF_A_REWRITE = "Optimizing or converting a model must not change what it computes."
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


def broken_rule(trigger: Trigger, kind: Kind, *, by_rewrite: bool) -> str:
    """The rule for this kind of fault, or else the main op's own. A rewrite may have folded other ops in.

    Where a rewrite of several ops is wrong and nothing points at the main one, that op's rule would mislead.
    """
    if kind in RULES_BY_KIND:
        return RULES_BY_KIND[kind]
    if any(key.step != trigger.main for key in trigger.coincidences()):
        return RULE_OF_A_REWRITE  # Only a fusion of the two ops looks for such values in a neighbour.
    op = OPS[trigger.ops[0]]
    folded = [trigger.steps[i].ops[0] for i in trigger.steps[trigger.main].after] if by_rewrite else []
    needs = trigger.needs()
    rule_for = partial(op.rule_for, [key.feature.id for key in needs], wrong_shape=kind is Kind.WRONG_SHAPE)
    rule = rule_for(absorbed=folded)
    is_about_the_fold = rule != rule_for(absorbed=[])
    needs_the_op = any(key.step == trigger.main and key.feature in op.features for key in needs)
    if by_rewrite and len(trigger.steps) > 1 and not (is_about_the_fold or needs_the_op):
        return RULE_OF_A_REWRITE
    return rule
