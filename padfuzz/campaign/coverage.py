"""Counting which ops and features the cases reached, cheaply enough to do it for every case."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from padfuzz.campaign.report import Tally
from padfuzz.judge.verdict import Status
from padfuzz.model.case import GLOBAL_POOLS, UNDEFINED_OP, WINDOWED
from padfuzz.model.plan import Plan

FEATURES = (
    *("any", "1-D", "2-D", "3-D", "opset ≤ 10", "opset 11-21", "opset ≥ 22"),
    *("float32", "float16", "float64", "8-bit", "symbolic", "fed constants"),
    *("pads", "uneven pads", "SAME", "VALID", "ceil_mode", "count_include_pad", "strides", "dilations"),
    *("groups", "Indices", "after a Pad", "Pad mode", "Pad value", "Pad crops", "Pad axes", "computed pads"),
    *("allowzero", "empty"),
)
_BIT = {name: 1 << i for i, name in enumerate(FEATURES)}
_RANKS = {3: _BIT["1-D"], 4: _BIT["2-D"], 5: _BIT["3-D"]}
_AUTO_PADS = {"VALID": _BIT["VALID"], "SAME_UPPER": _BIT["SAME"], "SAME_LOWER": _BIT["SAME"]}
_FLAGS = ("ceil_mode", "count_include_pad", "allowzero")
_OPS = {op: op for op in (*WINDOWED, "Reshape")} | dict.fromkeys(GLOBAL_POOLS, "Global pools")


def _of_pad(attrs: dict) -> int:
    return (
        _BIT["Pad mode"] * (attrs.get("mode", "constant") != "constant")
        | _BIT["Pad value"] * bool(attrs.get("value"))
        | _BIT["Pad crops"] * (min(attrs.get("pads") or (0,)) < 0)
        | _BIT["Pad axes"] * ("axes" in attrs)
        | _BIT["computed pads"] * ("computed" in attrs)
    )


def _of_window(attrs: dict) -> int:
    mask = 0
    for name, value in attrs.items():
        if name == "pads" and any(value):
            mask |= _BIT[name] | _BIT["uneven pads"] * (value[: len(value) // 2] != value[len(value) // 2 :])
        elif name == "auto_pad":
            mask |= _AUTO_PADS.get(value, 0)
        elif name == "group":
            mask |= _BIT["groups"] * (value > 1)
        elif (name in _FLAGS and value) or (name in ("strides", "dilations") and max(value) > 1):
            mask |= _BIT[name]
    return mask


def _label(plan: Plan) -> tuple[str, int]:
    x, op = next(iter(plan.feeds.values())), "Pad"
    mask = 1 | _BIT.get(x.dtype, _BIT["8-bit"]) | _RANKS.get(len(x.shape), 0) | _BIT["empty"] * (0 in x.shape)
    mask |= _BIT["opset ≤ 10"] << (plan.opset > 10) + (plan.opset > 21)
    mask |= _BIT["symbolic"] * plan.symbolic | _BIT["fed constants"] * (plan.constants == "input")
    after_pad = 0
    for step in plan.steps:
        if step.op == "Pad":
            mask, after_pad = mask | _of_pad(step.attrs), _BIT["after a Pad"]
        elif step.op in _OPS:
            op = _OPS[step.op]
            mask |= after_pad | _of_window(step.attrs) | _BIT["Indices"] * (len(step.outputs) > 1)
        elif step.op == UNDEFINED_OP:
            return "Undefined op", 1
    return op, mask


def count_coverage(tally: Tally, results: list[tuple[Plan, Status]]) -> None:
    """`results` has each case's plan and the status of its verdict."""
    masks = defaultdict(list)
    for plan, status in results:
        op, mask = _label(plan)
        masks[op, status].append(mask)
    pairs = np.zeros((len(FEATURES), len(FEATURES)))
    for (op, status), group in masks.items():
        bits = (np.array(group)[:, None] >> np.arange(len(FEATURES)) & 1).astype(float)
        for name, count in zip(FEATURES, bits.sum(0).tolist(), strict=True):
            if count:
                tally.coverage.setdefault(op, {}).setdefault(name, {})[status] = int(count)
        if status in (Status.PASSED, Status.MISMATCHED):
            pairs += bits.T @ bits
    for i, j in np.argwhere(np.triu(pairs, 1)[1:]).tolist():
        tally.pairs[f"{FEATURES[i + 1]} + {FEATURES[j]}"] = int(pairs[i + 1, j])
