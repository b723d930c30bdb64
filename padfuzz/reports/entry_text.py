"""One corpus entry, for a person or as JSON."""

from __future__ import annotations

import re
import textwrap

import msgspec
import numpy as np

from padfuzz.judge.verdict import Kind
from padfuzz.reports.terminal import plain
from padfuzz.store.entry import Entry
from padfuzz.store.finding import Output, as_text


def _array(name: str, array: np.ndarray) -> str:
    values = np.array2string(
        array, separator=", ", max_line_width=96, formatter={"float_kind": "{:.7g}".format}
    )
    return f"{name}: {array.dtype}{list(array.shape)}\n{values}"


def describe(entry: Entry) -> str:
    finding, names = entry.finding, [output.name for output in entry.model.graph.output]
    source = finding.source and f"{finding.source} (version {finding.learnt_on})"
    source = source or next(iter(re.findall(r"\bat (\S+:\S+)$", finding.signature)), "")
    facts = {
        "Target": finding.target,
        "Device": finding.device,
        "Shared with": finding.shared_with,
        "Shared by": ", ".join(f"{other.finding.target} ({other.finding.id})" for other in entry.shared()),
        "Kind": ", or in other cases ".join(finding.kinds),
        "Severity": finding.severity,
        "State": finding.state + " (a fault only under --strict)" * finding.strict,
        "Because": finding.withdrawn,
        "Former ids": ", ".join(finding.former_ids),
        "Seen": finding.message,
        "Raised in" if finding.kind is Kind.ERROR else "Source": source,
        "Left of": finding.follows,
        "Trigger": finding.explanation,
        "Pass": ", ".join(finding.passes),
        "Misreading": finding.misreading and f"{finding.misreading}: behaves as if {finding.behaves_as_if}",
        "Rule": finding.rule,
        "Oracle": finding.oracle,
        "Fails on": ", ".join(finding.fails_on),
        "With": finding.dependencies_in_words,
        "Passes on": ", ".join(finding.passes_on),
        "First bad": finding.first_bad,
        "First fixed": finding.first_fixed,
        "Right on": ", ".join(finding.right_on),
        "Link": finding.link,
        "Note": finding.note,
        "Folder": str(entry.folder),
    }
    lines = [f"{finding.id}  {finding.title}", ""]
    for label, text in facts.items():
        if text:
            wrap = textwrap.TextWrapper(
                110, f"{label:<13}", " " * 13, break_long_words=False, break_on_hyphens=False
            )
            lines.append(wrap.fill(text))
    refused = finding.kind == Kind.ACCEPTS_INVALID
    blocks = {
        "Graph": as_text(entry.model.SerializeToString()),
        "Graph after": finding.graph_after,
        "Input": "\n".join(map(_array, entry.inputs, entry.inputs.values())),
        "Right output": "none: it must be refused"
        if refused
        else "\n".join(map(_array, names, entry.expected)),
        "Wrong output": "\n".join(map(_array, names, (output.array() for output in finding.actual or ()))),
    }
    for label, text in blocks.items():
        if text:
            lines += ["", label, textwrap.indent(text, "  ")]
    return plain("\n".join(lines))


def as_document(entry: Entry) -> str:
    case = {
        "severity": entry.finding.severity,
        "oracle": entry.finding.oracle,
        "shared_by": [{"id": e.finding.id, "target": e.finding.target} for e in entry.shared()],
        "path": str(entry.folder),
        "graph": as_text(entry.model.SerializeToString()),
        "inputs": {name: Output.of(x) for name, x in entry.inputs.items()},
        "expected": list(map(Output.of, entry.expected)),
    }
    return msgspec.json.encode(entry.document | case).decode()
