"""Which outputs a bug report shows, and how it prints them."""

from __future__ import annotations

import re
import textwrap

import numpy as np

from padfuzz.export import text
from padfuzz.export.issue.assertions import wrong_outputs
from padfuzz.export.issue.evidence import ResultCheck
from padfuzz.store.entry import Entry

_MOST_LISTED = 150
"""The elements of an output that are still listed in full."""
_MOST_ROWS = 20
_SHORTEST_ROW = 3
"""Each row of an output gets a line of its own, unless there are more rows or they have fewer elements."""
MOST_SHOWN_INNER = 24
"""The elements of an intermediate value that is still worth following by hand."""


def array_heading(name: str, y: np.ndarray) -> str:
    """An array's name, type and shape."""
    return f"{text.printable(name)}: {y.dtype}{list(y.shape)}"


def printed_array(name: str, y: np.ndarray) -> str:
    """An array with its name, type and shape. Of a large one, the values are left out."""
    head = array_heading(name, y)
    if not y.size:
        return f"{head} (empty)"
    if y.size > _MOST_LISTED:
        return head
    values = np.array2string(y, 100, separator=", ", formatter={"all": str})
    values = re.sub("\n+", "\n", values)
    on_one_line = " ".join(values.split())
    if values.count("\n") >= _MOST_ROWS or (y.ndim and y.shape[-1] < _SHORTEST_ROW):
        values = textwrap.fill(on_one_line, 100)
    return f"{head} = {on_one_line}" if len(on_one_line) < 70 else f"{head} =\n{values}"


def listed_outputs(entry: Entry, arrays: list[np.ndarray], shown: list[int]) -> str:
    """A code block of the outputs whose indices are `shown`."""
    outputs = entry.trial.case.outputs
    return text.fenced("\n".join(printed_array(outputs[i], arrays[i]) for i in shown if i < len(arrays)))


def seen_outputs(entry: Entry, evidence: ResultCheck | None) -> list[np.ndarray]:
    """The wrong outputs that the report shows."""
    if evidence and (evidence.after or evidence.complaint):
        return evidence.after or []
    return entry.finding.wrong_outputs()


def shown_indices(entry: Entry, evidence: ResultCheck | None) -> list[int]:
    """The indices of the outputs that the report is about."""
    return wrong_outputs([answer.outputs for answer in entry.truth.answers], seen_outputs(entry, evidence))
