"""A cause as far as one example tells it, without asking the target."""

from __future__ import annotations

from typing import NamedTuple

from padfuzz.environments.spec import Spec
from padfuzz.judge.target import Target
from padfuzz.ops import MISREADINGS
from padfuzz.targets.base import Role
from padfuzz.triage.blame import Blame
from padfuzz.triage.cause import Cause
from padfuzz.triage.probe import Mismatch
from padfuzz.triage.trigger import Trigger
from padfuzz.triage.wording import reword
from padfuzz.triage.wording.rules import broken_rule, rule_against


class TargetFacts(NamedTuple):
    """What it takes to describe a finding where the target itself is not at hand."""

    spec: Spec
    version: str
    role: Role


def described(target: Target | TargetFacts, example: Mismatch, trigger: Trigger, blame: Blame) -> Cause:
    """A cause with its example's symptom, this trigger and this blame. It has no id yet."""
    by_rewrite = bool(blame.passes) or target.role is not Role.RUNTIME
    cause = Cause(
        id="",
        target=target.spec.name,
        kind=example.kind,
        rule=broken_rule(trigger, example.kind, by_rewrite=by_rewrite),
        message=example.verdict.message,
        signature=example.verdict.signature,
        source=example.verdict.source,
        passes=blame.passes,
        misreading=blame.misreading,
        learnt_on=target.version,
        learnt=False,
        strict=example.trial.strict,
        example_ops=[node.op for node in example.trial.case.nodes],
        trigger=trigger,
    )
    if blame.misreading:
        misreading = MISREADINGS[blame.misreading]
        cause.behaves_as_if = misreading.__doc__
        rule = rule_against(misreading, [*trigger.ops, *cause.example_ops])
        cause.rule = rule.text if rule else misreading.rule
    cause.severity = cause.graded()
    reword(cause)
    return cause
