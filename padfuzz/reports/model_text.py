"""Wording that the terminal and the page share for a user's model."""

from __future__ import annotations

import shlex
from collections import defaultdict
from pathlib import Path

from padfuzz.audit.report import UNSUPPORTED, Affected, Evidence, ModelReport
from padfuzz.campaign.report import FindingReport
from padfuzz.reports.text import counted
from padfuzz.store.corpus import SHIPPED
from padfuzz.store.layout import corpus_of

_NODES = 12  # shown for one place; the JSON has all


def headline(report: ModelReport) -> str:
    faults = [row for row in report.affected if row.kind != UNSUPPORTED]
    parts = []
    for evidence in Evidence:
        if causes := {(row.target, row.finding or row.title) for row in faults if row.evidence is evidence}:
            noun = "undecided difference" if evidence is Evidence.UNDECIDED else f"{evidence} fault"
            parts.append(counted(len(causes), noun))
    if declining := dict.fromkeys(row.target for row in report.affected if row.kind == UNSUPPORTED):
        parts.append(f"{'the' if parts else 'The'} model does not run on {', '.join(declining)}")
    if parts:
        return ", ".join(parts)
    if report.unfinished or any(target.problem for target in report.targets):
        return "No verdict"
    return "No fault in the nodes that were judged"


def remarks(report: ModelReport) -> list[str]:
    """What a reader should know of how each target was run and judged."""
    lines = []
    for target, account in report.accounts.items():
        if account.unlike_default:
            lines.append(
                f"{target}: unlike its default, padfuzz ran it {', and '.join(account.unlike_default)}."
            )
        for ambiguity, nodes in account.permitted.items():
            at = ", ".join(_shortened(nodes))
            lines.append(f"{target}: the spec permits its answer at {at}, and others too ({ambiguity}).")
    return lines


def _shortened(nodes: list[str]) -> list[str]:
    shown = nodes if len(nodes) <= _NODES else [nodes[0], f"… {len(nodes) - 2:,} more …", nodes[-1]]
    return [" ".join(name.splitlines()) for name in shown]


def place(nodes: list[str]) -> str:
    return " → ".join(_shortened(nodes))


def symptom(row: Affected) -> str:
    text = str(row.error or row.message)
    if row.error and (row.evidence is Evidence.UNDECIDED or not row.finding):
        text += f": {row.message}"
    if row.ruled_out_by:
        return f"{text}, on data that cannot come from {', '.join(_shortened(row.ruled_out_by))}"
    if row.needs_nonfinite:
        return f"{text}, on data that is not finite"
    if row.evidence is Evidence.LATENT:
        return f"{text}, on other data than these inputs give"
    return text


def repair(report: ModelReport) -> list[str]:
    if not (done := report.repair):
        return []
    why = done.problem.rstrip(".") or "no target was tested"
    return [
        *(f"Rewrote {place(change.nodes)}: {'; then '.join(change.rewrites)}." for change in done.changes),
        *(f"Not repaired on {row.target}: {place(row.nodes)}: {row.reason}." for row in done.unrepaired),
        *(f"The repaired model on {target}: {whole}." for target, whole in done.whole.items()),
        f"Wrote {done.path}{', with no node changed' * (not done.changes)}."
        if done.path
        else f"No repaired model was written: {why}.",
    ]


def coverage(report: ModelReport) -> str:
    share = report.judged_nodes * 100 // report.nodes if report.nodes else 0
    return f"Judged {report.judged_nodes:,} of {counted(report.nodes, 'node')} ({share}%)"


def unjudged(report: ModelReport) -> dict[str, str]:
    """By reason, the ops and their counts."""
    ops = defaultdict(list)
    for row in report.unjudged:
        ops[f"{row.target}: {row.reason}" if row.target else row.reason].append(f"{row.nodes:,} {row.op}")
    return {reason: ", ".join(listed) for reason, listed in ops.items()}


def show_command(line: FindingReport) -> str:
    """`show` finds ./corpus and the shipped corpus by itself."""
    corpus = corpus_of(Path(line.path))
    own = corpus != Path("corpus") and (corpus != SHIPPED or Path("corpus").exists())
    return shlex.join(["padfuzz", "show", line.id, *["--corpus", str(corpus)] * own])
