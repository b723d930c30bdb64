"""The spelling of a trigger from which ids and folder names are made.

It never changes, so that a cause gets the same id in every release. Format 1 stored triggers in it.
"""

from __future__ import annotations

import msgspec

from padfuzz.plans.features import OF_THE_INPUT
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
"""By id. Any other feature or value is spelt as its id."""
_LEADS = ("Pad", "Reshape")
"""The ops that this spelling can describe before a trigger's main op."""
FIRST = "first "
"""What comes before the name of a feature of that op."""


class FlatTrigger(msgspec.Struct, kw_only=True):
    """A trigger with one main op, at most one op before it, and features by their English names."""

    ops: list[str]
    lead: str = ""
    beside: list[str] = []
    fails: dict[str, list[str]] = {}
    harmless: dict[str, list[str]] = {}
    needs: list[str] = []
    conditions: list[str] = []


def flattened(trigger: Trigger) -> FlatTrigger:
    """The trigger in this spelling."""
    steps = trigger.steps
    lead = next((i for i in range(trigger.main) if steps[i].ops[0] in _LEADS), None)
    beside = sorted(step.ops[0] for i, step in enumerate(steps) if i not in (lead, trigger.main))

    def name(key: Key) -> str:
        own = NAMES.get(key.feature.id, key.feature.id)
        if key.step == trigger.main or key.feature in OF_THE_INPUT:
            return own
        return FIRST + own if key.step == lead else f"step {key.step + 1} {own}"

    return FlatTrigger(
        ops=trigger.ops,
        lead="" if lead is None else steps[lead].ops[0],
        beside=beside,
        fails={name(key): [NAMES.get(v, v) for v in c.fails] for key, c in trigger.constraints()},
        harmless={
            name(key): [NAMES.get(v, v) for v in c.harmless] for key, c in trigger.constraints() if c.harmless
        },
        needs=list(map(name, trigger.needs())),
        conditions=list(map(name, trigger.conditions())),
    )
