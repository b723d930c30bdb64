"""The Markdown summary, for a CI job's page or to commit."""

from __future__ import annotations

from collections import Counter

from padfuzz.campaign.report import FAILING, Comparison, Report
from padfuzz.reports.text import render

_IN_VIEW = 10


def summary(report: Report) -> str:
    if isinstance(report, Comparison):
        return render("comparison.md", report=report)
    # Within a severity regressions lead. Then the targets take turns, so that none hides the others.
    failing, place = [f for f in report.findings if f.status in FAILING], []
    turns = Counter[tuple[str, str]]()
    for finding in failing:
        turns[finding.severity, finding.spec] += 1
        place.append((finding.severity.rank, finding.status == "new", turns[finding.severity, finding.spec]))
    chosen = sorted(range(len(failing)), key=place.__getitem__)[:_IN_VIEW]
    first = [failing[i] for i in sorted(chosen)]
    rest = [finding for i, finding in enumerate(failing) if i not in chosen]
    return render("summary.md", report=report, first=first, rest=rest)
