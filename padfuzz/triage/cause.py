"""A cause: what padfuzz has learnt about one bug. These records are stored in the corpus."""

from __future__ import annotations

import msgspec

from padfuzz.judge.verdict import Kind


class Trigger(msgspec.Struct, kw_only=True):
    """Where a fault shows: in these ops, unless a feature has a harmless value or a condition is unmet."""

    ops: list[str]
    lead: str = ""
    """The Pad or Reshape that must come before the op, if any."""
    beside: list[str] = []
    fails: dict[str, list[str]] = {}
    """By feature, the values with which the fault was seen."""
    harmless: dict[str, list[str]] = {}
    needs: list[str] = []
    """The features that could not be given a simpler value."""
    conditions: list[str] = []


class Cause(msgspec.Struct, kw_only=True):
    id: str
    target: str
    kind: Kind
    title: str
    explanation: str
    """The trigger, in words."""
    rule: str
    message: str
    signature: str = ""
    passes: list[str] = []
    """The smallest set of an optimizer's passes that shows the fault."""
    misreading: str | None = None
    behaves_as_if: str | None = None
    limits: dict[str, list[str]] = {}
    """By feature, values at which the target was seen not to share the misreading or the message."""
    strict: bool = False
    """It is a fault only by the newest spec text, which `--strict` applies at every opset."""
    learnt_on: str = ""
    """The version of the target on which the trigger was learnt."""
    provisional: bool = False
    """Time ran out before it was explained. It explains no other case, and the next run finishes it."""
    trigger: Trigger
