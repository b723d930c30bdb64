"""Wording that the terminal and the page share for a user's model."""

from __future__ import annotations

import shlex
from collections import defaultdict
from pathlib import Path

from padfuzz.audit.report import Affected, Evidence, ModelReport, Outcome
from padfuzz.campaign.report import FindingReport
from padfuzz.reports.text import counted
from padfuzz.store.corpus import SHIPPED
from padfuzz.store.entry import corpus_of

_NODES = 12  # shown for one place; the JSON has all


def headline(report: ModelReport) -> str:
    counts = {
        evidence: len({(a.target, a.finding or a.title) for a in report.affected if a.evidence is evidence})
        for evidence in Evidence
    }
    found = ", ".join(counted(count, f"{evidence} fault") for evidence, count in counts.items() if count)
    complete = not report.unfinished and not any(target.problem for target in report.targets)
    text = found or ("No fault in the nodes that were judged" if complete else "No verdict")
    doubtful = [
        target
        for target, account in report.accounts.items()
        if account.whole.outcome in (Outcome.DIFFERS, Outcome.FAILS)
        and not any(row.evidence is Evidence.REPRODUCED for row in report.affected_on(target))
    ]
    return text + f", but the whole model does not agree on {', '.join(doubtful)}" * bool(doubtful)


def _shortened(nodes: list[str]) -> list[str]:
    shown = nodes if len(nodes) <= _NODES else [nodes[0], f"… {len(nodes) - 2:,} more …", nodes[-1]]
    return [" ".join(name.splitlines()) for name in shown]


def place(nodes: list[str]) -> str:
    return " → ".join(_shortened(nodes))


def symptom(row: Affected) -> str:
    text = str(row.error or row.message)
    if row.ruled_out_by:
        return f"{text}, on negative data, which cannot come from {', '.join(_shortened(row.ruled_out_by))}"
    return text + ", on other data than these inputs give" * (row.evidence is Evidence.LATENT)


def repair(report: ModelReport) -> list[str]:
    if not (done := report.repair):
        return []
    why = done.problem.rstrip(".") or "no target was tested"
    return [
        *(f"Rewrote {place(change.nodes)}: {'; then '.join(change.rewrites)}." for change in done.changes),
        *(f"Not repaired on {row.target}: {place(row.nodes)}: {row.reason}." for row in done.unrepaired),
        *(f"On {target}, the repaired model {whole}." for target, whole in done.whole.items()),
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
