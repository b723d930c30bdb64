"""Wording that the terminal and the page share for a user's model."""

from __future__ import annotations

import shlex
from collections import defaultdict
from pathlib import Path

from padfuzz.audit.report import Evidence, ModelReport
from padfuzz.campaign.report import FindingReport
from padfuzz.reports.text import counted
from padfuzz.store.corpus import SHIPPED


def headline(report: ModelReport) -> str:
    counts = {
        evidence: len({(a.target, a.finding or a.title) for a in report.affected if a.evidence is evidence})
        for evidence in Evidence
    }
    found = ", ".join(counted(count, f"{evidence} fault") for evidence, count in counts.items() if count)
    complete = not report.unfinished and not any(target.problem for target in report.targets)
    return found or ("No fault in the nodes that were judged" if complete else "No verdict")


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
    corpus = Path(line.path).parent
    own = corpus != Path("corpus") and (corpus != SHIPPED or Path("corpus").exists())
    return shlex.join(["padfuzz", "show", line.id, *["--corpus", str(corpus)] * own])
