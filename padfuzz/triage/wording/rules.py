"""The rule that a fault breaks, in words."""

from __future__ import annotations

from padfuzz.judge.verdict import Kind
from padfuzz.ops import OPS
from padfuzz.triage.trigger import Trigger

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
    """The rule for this kind of fault, or else the main op's own. A rewrite may have folded other ops in."""
    if kind in RULES_BY_KIND:
        return RULES_BY_KIND[kind]
    folded = [trigger.steps[i].ops[0] for i in trigger.steps[trigger.main].after] if by_rewrite else []
    needs = [key.feature.id for key in trigger.needs()]
    return OPS[trigger.ops[0]].rule_for(needs, wrong_shape=kind is Kind.WRONG_SHAPE, absorbed=folded)
