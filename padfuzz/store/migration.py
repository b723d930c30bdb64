"""Brings a `finding.json` that an earlier release wrote up to the current format, in memory.

The file itself is rewritten only when one of the finding's facts changes. Keys that a user added are kept.
"""

from __future__ import annotations

from typing import Any

import msgspec

from padfuzz.judge.verdict import Kind
from padfuzz.plans.features import OF_THE_INPUT
from padfuzz.store.finding import FORMAT, Finding
from padfuzz.triage.evidence import AsWritten
from padfuzz.triage.ids import FIRST, NAMES, FlatTrigger
from padfuzz.triage.trigger import Constraint, StepTrigger, Trigger

_ID_BY_OLD_NAME = {name: id for id, name in NAMES.items()}
_INPUT_FEATURE_IDS = {feature.id for feature in OF_THE_INPUT}
_WINDOW_OPS = ("MaxPool", "AveragePool", "LpPool", "Conv", "ConvTranspose", "ConvInteger", "QLinearConv")
"""In format 1, one of these ops beside the main op stood for any of them."""
_AMBIGUOUS_MESSAGES = ("the result leaves the answer open", "the original has one right answer")
"""How the message about an ambiguous result starts. Format 1 gave such a finding the kind of a wrong one."""


def current_document(document: dict[str, Any]) -> dict[str, Any]:
    """Converts the JSON of a finding to the current format. Raises ValueError for an unknown format."""
    if document.get("format") == 1:
        document = _from_format_1(document)
    if document.get("format") != FORMAT:
        raise ValueError(f"it has format {document.get('format')!r}, and this padfuzz reads 1 to {FORMAT}")
    # This is not limited to format 1, because a rewritten entry may have kept the old kind.
    if str(document.get("message")).startswith(_AMBIGUOUS_MESSAGES):
        return document | {"kind": Kind.MAKES_AMBIGUOUS.value, "actual": None}
    return document


def fill_in_newer_fields(finding: Finding, document: dict[str, Any]) -> None:
    """Sets the fields that earlier releases did not store, from what they did store in `document`."""
    if finding.provisional or finding.unsteady:
        finding.learnt = False  # Earlier releases left it at its default, although no trigger was learnt.
    if "other_outputs" not in document:  # Earlier releases recorded this only in the title.
        finding.other_outputs = "or fails in other ways" in finding.title
    if "sighting" not in document and finding.explanation.startswith("needs something in how the model"):
        finding.sighting = AsWritten()
    if "severity" not in document:
        finding.severity = finding.graded()


def _from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored the trigger flat, in the spelling that ids are still made from."""
    stored = document["trigger"]
    trigger = _trigger_in_steps(msgspec.convert(stored, FlatTrigger))
    user_keys = {key: value for key, value in stored.items() if key not in FlatTrigger.__struct_fields__}
    return document | {"format": FORMAT, "trigger": msgspec.to_builtins(trigger) | user_keys}


def _trigger_in_steps(flat: FlatTrigger) -> Trigger:
    """Converts a flat trigger to one with steps, which is met by the same cases."""
    lead = StepTrigger(ops=[flat.lead]) if flat.lead else None
    main = StepTrigger(ops=flat.ops, after=[0] if lead else [])

    def step_and_id(name: str) -> tuple[StepTrigger, str]:
        """The step that a flat name is about, and the feature's id. The lead step reads the graph input."""
        bare_name = name.removeprefix(FIRST)
        id = _ID_BY_OLD_NAME.get(bare_name, bare_name)
        if lead and (name.startswith(FIRST) or id in _INPUT_FEATURE_IDS):
            return lead, id
        return main, id

    for name in flat.fails | flat.harmless:
        step, id = step_and_id(name)
        fails = _value_ids(flat.fails.get(name, []))
        harmless = _value_ids(flat.harmless.get(name, []))
        step.features[id] = Constraint(fails, harmless, name in flat.needs)
    for name in flat.conditions:
        step, id = step_and_id(name)
        step.conditions.append(id)

    beside = [StepTrigger(ops=_ops_meant_by(op)) for op in flat.beside]
    if lead:
        return Trigger(steps=[lead, main, *beside], main=1)
    return Trigger(steps=[main, *beside], main=0)


def _value_ids(names: list[str]) -> list[str]:
    return [_ID_BY_OLD_NAME.get(name, name) for name in names]


def _ops_meant_by(op: str) -> list[str]:
    """The ops that one op beside the main op stood for, itself first."""
    if op not in _WINDOW_OPS:
        return [op]
    return [op, *(other for other in _WINDOW_OPS if other != op)]
