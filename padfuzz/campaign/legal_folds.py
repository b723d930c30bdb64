"""Legal folds of a Pad into its consumer. Leaving one undone is worth a notice, and is never a fault."""

from __future__ import annotations

import math

from padfuzz.model.plan import FLOATS, Plan, lowest


def legal_fold(plan: Plan) -> str | None:
    """The fold's name, if the plan is a Pad and a consumer that it surely may be folded into."""
    if (
        len(plan.steps) != 2
        or not plan.feeds
        or len(plan.outputs) != 1
        or plan.steps[0].constants != "initializer"
    ):
        return None
    pad, consumer = plan.steps
    op, attrs, dtype = consumer.op, consumer.attrs, next(iter(plan.feeds.values())).dtype
    if pad.op != "Pad" or op not in ("Conv", "MaxPool", "AveragePool", "LpPool"):
        return None
    pads, rank = pad.attrs["pads"], len(pad.attrs["pads"]) // 2
    spatial = pads[2:rank] + pads[rank + 2 :]
    neutral = 0.0 if op != "MaxPool" else -math.inf if dtype in FLOATS else lowest(dtype)
    plain = (
        attrs.get("auto_pad", "NOTSET") == "NOTSET"
        and not attrs.get("ceil_mode")
        and "computed" not in pad.attrs
    )
    if not (
        plain and pad.attrs.get("mode", "constant") == "constant" and pad.attrs.get("value", 0) == neutral
    ):
        return None
    if min(pads) < 0 or not 0 < sum(spatial) == sum(pads):
        return None
    if op != "Conv":
        totals = map(int.__add__, spatial, attrs.get("pads", (0,) * len(spatial)))
        if any(map(int.__ge__, totals, attrs["kernel_shape"] * 2)) or max(attrs.get("dilations", (1,))) > 1:
            return None
    if op == "AveragePool" and not attrs.get("count_include_pad"):
        return None
    return f"Pad({neutral:g})→{op}"
