"""Counting whether an optimizer folds a Pad into its consumer where that is surely legal.

Leaving such a fold undone is worth a notice, and is never a fault.
"""

from __future__ import annotations

import math

import onnx

from padfuzz.campaign.report import Tally
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Verdict
from padfuzz.model.plan import FLOATS, Plan, Step, lowest
from padfuzz.plans.storage import is_plainly_stored
from padfuzz.triage.planless import has_plan

_CONSUMERS = ("Conv", "MaxPool", "AveragePool", "LpPool")


def count_fold(tally: Tally, trial: Trial, verdict: Verdict) -> None:
    """If a case has a legal fold, counts whether the optimizer has done it."""
    fold = legal_fold(trial.plan) if has_plan(trial) else None
    if fold is None:
        return
    nodes = onnx.load_model_from_string(verdict.after or trial.model).graph.node
    outcome = "undone" if any(node.op_type == "Pad" for node in nodes) else "done"
    counts = tally.folds.setdefault(fold, {})
    counts[outcome] = counts.get(outcome, 0) + 1


def legal_fold(plan: Plan) -> str | None:
    """Returns a name such as "Pad(0)→Conv" if a plan is only a Pad and an op that it may be folded into."""
    if len(plan.steps) != 2 or len(plan.outputs) != 1 or not plan.feeds:
        return None
    pad, consumer = plan.steps
    if pad.op != "Pad" or consumer.op not in _CONSUMERS:
        return None
    dtype = next(iter(plan.feeds.values())).dtype
    value = _padding_value(consumer.op, dtype)
    spatial_pads = _spatial_pads(pad, value)
    if spatial_pads is None or not _can_take_pads(consumer, spatial_pads):
        return None
    return f"Pad({value:g})→{consumer.op}"


def _padding_value(op: str, dtype: str) -> float:
    """Returns the value that an op's own padding amounts to."""
    if op != "MaxPool":
        return 0.0
    return -math.inf if dtype in FLOATS else lowest(dtype)


def _spatial_pads(pad: Step, value: float) -> tuple[int, ...] | None:
    """Returns a Pad's amounts on the spatial axes, if all that it does is to extend those with this value."""
    attrs = pad.attrs
    if not is_plainly_stored(pad) or "computed" in attrs:
        return None
    if attrs.get("mode", "constant") != "constant" or attrs.get("value", 0) != value:
        return None
    pads = attrs["pads"]
    rank = len(pads) // 2
    spatial = pads[2:rank] + pads[rank + 2 :]
    pads_batch_or_channels = sum(spatial) != sum(pads)
    if min(pads) < 0 or sum(spatial) == 0 or pads_batch_or_channels:
        return None
    return spatial


def _can_take_pads(consumer: Step, extra_pads: tuple[int, ...]) -> bool:
    """Whether adding these to an op's own `pads` gives the same result, in a form that runtimes accept."""
    attrs = consumer.attrs
    if attrs.get("auto_pad", "NOTSET") != "NOTSET" or attrs.get("ceil_mode"):
        return False
    if consumer.op == "Conv":
        return True
    if consumer.op == "AveragePool" and not attrs.get("count_include_pad"):
        return False
    if max(attrs.get("dilations", (1,))) > 1:
        return False
    # A pool's padding must be smaller than its kernel, at the beginning and at the end of each axis.
    own_pads = attrs.get("pads", (0,) * len(extra_pads))
    kernel_sizes = (*attrs["kernel_shape"], *attrs["kernel_shape"])
    return all(
        extra + own < size for extra, own, size in zip(extra_pads, own_pads, kernel_sizes, strict=False)
    )
