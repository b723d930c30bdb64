"""Counting which ops, features and pairs of features the cases reached: the report's coverage tables.

This is done for every case, so a case's features are kept as the bits of one integer, and a whole task's are
added up at once.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from padfuzz.campaign.report import Tally
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.experience import FeatureValues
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
"""The first columns of the coverage table. Their order is fixed, since it makes the JSON key of a pair."""
_FEATURE_COLUMNS = [column for feature in FEATURES.values() for column in feature.counted]
COLUMNS = tuple(dict.fromkeys([*FORMAT_1_COLUMNS, *_FEATURE_COLUMNS]))
"""All the columns, in order."""
ALTERNATIVES = [set(feature.counted) for feature in FEATURES.values()]
"""For each feature, its columns. No step is counted in two columns of one feature."""


def _bits_by_trait() -> dict[str, int]:
    """Maps each trait that is counted, spelt as `judge.experience.traits` spells it, to its column's bit."""
    features = [("", feature) for feature in FEATURES.values()]
    for name, op in OPS.items():
        features += [(name, feature) for feature in op.features]
    bits = {}
    for op_name, feature in features:
        for column, values in feature.counted.items():
            for value in values:
                bits[f"{op_name} {feature.id} {value}"] = 1 << COLUMNS.index(column)
    return bits


_BITS = _bits_by_trait()
_COUNTED_TRAITS = frozenset(_BITS)
_ANY = 1 << COLUMNS.index("any")


class Covered(NamedTuple):
    """Where one case is counted in the coverage table."""

    row: str
    columns: int
    """A bit for each column. That of "any" is always set."""


def covered(trial: Trial, traits: FeatureValues) -> Covered:
    """Returns the row of a case's main op, and the columns of its features."""
    if trial.must_refuse:
        return Covered(OPS[UNDEFINED_OP].coverage_row, _ANY)
    columns = _ANY
    for trait in traits & _COUNTED_TRAITS:
        columns |= _BITS[trait]
    return Covered(OPS[trial.plan.steps[main_step(trial.plan)].op].coverage_row, columns)


def count_coverage(tally: Tally, results: list[tuple[Covered, Status]]) -> None:
    """Fills in `coverage` and `pairs` of a task's tally, from all of its cases."""
    masks = defaultdict(list)
    for (row, columns), status in results:
        masks[row, status].append(columns)
    pairs = np.zeros((len(COLUMNS), len(COLUMNS)))
    for (row, status), group in masks.items():
        # A matrix with a row for each case, and 1 in each column that it is counted in.
        matrix = ((np.array(group)[:, None] >> np.arange(len(COLUMNS))) & 1).astype(float)
        for column, count in zip(COLUMNS, matrix.sum(axis=0).tolist(), strict=True):
            if count:
                tally.coverage.setdefault(row, {}).setdefault(column, {})[status] = int(count)
        if status in (Status.PASSED, Status.MISMATCHED):
            pairs += matrix.T @ matrix  # Element [i, j] is the number of cases with both columns.
    for first, second in np.argwhere(np.triu(pairs, 1)).tolist():
        if COLUMNS[first] != "any":
            tally.pairs[f"{COLUMNS[first]} + {COLUMNS[second]}"] = int(pairs[first, second])
