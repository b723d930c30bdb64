"""The ids of findings, and the spelling of a trigger from which ids and folder names are made.

The spelling never changes, so that a cause gets the same id in every release. Format 1 stored triggers in it.
"""

from __future__ import annotations

import hashlib

import msgspec

from padfuzz.judge.severity import severity_of
from padfuzz.judge.verdict import family
from padfuzz.ops.core.features import Sort
from padfuzz.ops.window.features import KERNEL
from padfuzz.plans.features import DATA, OF_THE_INPUT, OPSET
from padfuzz.triage.cause import Cause
from padfuzz.triage.probe import is_distinctive
from padfuzz.triage.trigger import Key, Trigger

NAMES = {
    "indices": "Indices",
    "zero_point": "zero point",
    "weight_zero_point": "weight zero point",
    "input_channels": "input channels",
    "output_channels": "output channels",
    "pad_mode": "Pad mode",
    "pad_value": "Pad value",
    "pad_axes": "Pad axes",
    "pad_amounts": "Pad amounts",
    "pad_on_planes": "Pad on batch or channels",
    "pad_computed": "computed pads",
    "output_use": "Pad output",
    "shape_has_zero": "0 in the shape",
    "shape_has_minus_one": "-1 in the shape",
    "longest_axis": "longest axis",
    "symbolic": "symbolic dimensions",
    "declared": "declared shapes",
    "last_window_past_input": "a rounded-up last window that starts past the input",
    "stride_leaves_rest": "a stride that does not divide the padded input",
    "uneven_pads": "uneven pads",
    "stride_above_kernel": "a stride larger than the kernel",
    "pad_reaches_kernel": "a pad at least as large as the kernel",
    "dilated_kernel": "a dilated kernel of more than one tap",
    "pad_wider_than_input": "a pad wider than the input",
    "crop_and_pad": "a crop and a pad on one axis",
    "pads_differ": "pads that differ between axes",
    "kernels_differ": "kernel sizes that differ between axes",
    "strides_differ": "strides that differ between axes",
    "dilations_differ": "dilations that differ between axes",
    "pads_add_up": "the Pad's and its own pads adding up to the kernel's size",
    "begin_pad": "a pad at the beginning",
    "end_pad": "a pad at the end",
    "begin_crop": "a crop at the beginning",
    "end_crop": "a crop at the end",
    "window_above_input": "a window larger than the input",
    "several_windows": "more than one window",
    "windows_overlap": "overlapping windows",
    # The values of features.
    "all0": "all 0",
    "all1": "all 1",
    "gt0": "above 0",
    "gt1": "above 1",
    "lt8": "below 8",
    "ge8": "8 or more",
    "nonzero": "not 0",
    "nonfinite": "not finite",
    "both_signs": "of both signs",
    "once": "used once",
    "exposed": "also a graph output",
}
"""The spelling of features and values, by their ids. Any other is spelt as its id."""
_LEADS = ("Pad", "Reshape")
"""The ops that this spelling can describe before a trigger's main op."""
FIRST = "first "
"""The prefix for the name of a feature of that op."""
_CIRCUMSTANCES = (OPSET, DATA, KERNEL)
"""These only let a fault show, and what one fault needs of them differs from op to op."""


class FlatTrigger(msgspec.Struct, kw_only=True):
    """A trigger with one main op, at most one op before it, and features by their English names."""

    ops: list[str]
    lead: str = ""
    """The Pad or Reshape before the main op, if there is one."""
    beside: list[str] = []
    """The ops of all other steps."""
    fails: dict[str, list[str]] = {}
    harmless: dict[str, list[str]] = {}
    needs: list[str] = []
    conditions: list[str] = []


def _lead_of(trigger: Trigger) -> int | None:
    """The index of the step that this spelling describes before the main one."""
    return next((index for index in range(trigger.main) if trigger.steps[index].ops[0] in _LEADS), None)


def _name_of(trigger: Trigger, key: Key) -> str:
    name = NAMES.get(key.feature.id, key.feature.id)
    if key.step == trigger.main or key.feature in OF_THE_INPUT:
        return name
    if key.step == _lead_of(trigger):
        return FIRST + name
    return f"step {key.step + 1} {name}"


def _spelt(values: list[str]) -> list[str]:
    return [NAMES.get(value, value) for value in values]


def flattened(trigger: Trigger) -> FlatTrigger:
    """The trigger in this spelling."""
    steps, lead = trigger.steps, _lead_of(trigger)
    constraints = {_name_of(trigger, key): constraint for key, constraint in trigger.constraints()}
    return FlatTrigger(
        ops=trigger.ops,
        lead="" if lead is None else steps[lead].ops[0],
        beside=sorted(step.ops[0] for index, step in enumerate(steps) if index not in (lead, trigger.main)),
        fails={name: _spelt(constraint.fails) for name, constraint in constraints.items()},
        harmless={name: _spelt(seen.harmless) for name, seen in constraints.items() if seen.harmless},
        needs=[_name_of(trigger, key) for key in trigger.needs()],
        conditions=[_name_of(trigger, key) for key in trigger.conditions()],
    )


def telling_needs(trigger: Trigger) -> list[Key]:
    """What a trigger needs, without the circumstances that say nothing about its cause."""
    return [key for key in trigger.needs() if key.feature not in _CIRCUMSTANCES]


def opset_bounds(trigger: Trigger) -> dict[str, str]:
    """The "from opset" and the "to opset" of a fault, each only if the target was right beyond it."""
    constraint = trigger.steps[trigger.main].features.get(OPSET.id)
    if constraint is None:
        return {}
    first, last = min(map(int, constraint.fails)), max(map(int, constraint.fails))
    bounds = {}
    if any(int(opset) < first for opset in constraint.harmless):
        bounds["from opset"] = str(first)
    if any(int(opset) > last for opset in constraint.harmless):
        bounds["to opset"] = str(last)
    return bounds


def digest(*facts: object) -> str:
    """A hash of some facts in eight hexadecimal digits, which is the form of an id."""
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:8]


def id_of(cause: Cause) -> str:
    """The id of a new cause: a hash of its target, passes and op, and of what names it best.

    That is its misreading, or else its distinctive error, or else its symptom and the settings that it needs.
    Sizes and geometry count only if it needs no setting, since they vary with the case that was met first.
    """
    trigger = cause.trigger.in_line()
    head = (cause.target, cause.passes, trigger.ops[0])
    if cause.misreading or is_distinctive(cause):
        return digest(*head, cause.misreading or cause.signature)
    needs = telling_needs(trigger)
    settings = [key for key in needs if key.feature.sort is Sort.SETTING]
    facts = {(_name_of(trigger, key), _spelt(trigger[key].fails)[0]) for key in settings or needs}
    facts |= {("op", op) for op in (flattened(trigger).lead, *flattened(cause.trigger).beside)}
    facts |= set(opset_bounds(cause.trigger).items())
    worst_kind = min(cause.kinds, key=lambda kind: (severity_of(kind).rank, kind))
    signature = cause.signature if worst_kind is cause.kind else ""
    return digest(*head, family(worst_kind), signature, sorted(facts))
