"""Counting which ops and features the cases reached, cheaply enough to do it for every case."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from padfuzz.campaign.report import Tally
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.refusals import Traits
from padfuzz.judge.verdict import Status
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.ops import OPS
from padfuzz.plans.edits import main_step
from padfuzz.plans.features import FEATURES

FORMAT_1_COLUMNS = (
    *("any", "1-D", "2-D", "3-D", "opset ≤ 10", "opset 11-21", "opset ≥ 22"),
    *("float32", "float16", "float64", "8-bit", "symbolic", "fed constants"),
    *("pads", "uneven pads", "SAME", "VALID", "ceil_mode", "count_include_pad", "strides", "dilations"),
    *("groups", "Indices", "after a Pad", "Pad mode", "Pad value", "Pad crops", "Pad axes", "computed pads"),
    *("allowzero", "empty"),
)
"""The first columns of the coverage table. A report names a pair of them in this order."""
COLUMNS = tuple(dict.fromkeys([*FORMAT_1_COLUMNS, *(c for f in FEATURES.values() for c in f.counted)]))
ALTERNATIVES = [set(feature.counted) for feature in FEATURES.values()]
"""The columns of one feature. No step is counted in two of them."""
_BITS = {
    f"{op} {feature.id} {value}": 1 << COLUMNS.index(column)
    for op, features in (("", FEATURES.values()), *((name, op.features) for name, op in OPS.items()))
    for feature in features
    for column, values in feature.counted.items()
    for value in values
}
_COUNTED = frozenset(_BITS)


class Covered(NamedTuple):
    row: str
    columns: int
    """A bit for each column. The first, "any", is always set."""


def covered(trial: Trial, traits: Traits) -> Covered:
    if trial.must_refuse:
        return Covered(OPS[UNDEFINED_OP].coverage_row, 1)
    columns = 1 + sum({_BITS[trait] for trait in traits & _COUNTED})
    return Covered(OPS[trial.plan.steps[main_step(trial.plan)].op].coverage_row, columns)


def count_coverage(tally: Tally, results: list[tuple[Covered, Status]]) -> None:
    masks = defaultdict(list)
    for (row, columns), status in results:
        masks[row, status].append(columns)
    pairs = np.zeros((len(COLUMNS), len(COLUMNS)))
    for (row, status), group in masks.items():
        bits = (np.array(group)[:, None] >> np.arange(len(COLUMNS)) & 1).astype(float)
        for name, count in zip(COLUMNS, bits.sum(0).tolist(), strict=True):
            if count:
                tally.coverage.setdefault(row, {}).setdefault(name, {})[status] = int(count)
        if status in (Status.PASSED, Status.MISMATCHED):
            pairs += bits.T @ bits
    for i, j in np.argwhere(np.triu(pairs, 1)[1:]).tolist():
        tally.pairs[f"{COLUMNS[i + 1]} + {COLUMNS[j]}"] = int(pairs[i + 1, j])
