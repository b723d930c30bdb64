"""The Markdown summary, for a CI job's page or to commit."""

from __future__ import annotations

from collections import Counter

from padfuzz.campaign.report import Comparison, Report
from padfuzz.reports.text import FAILING, render

_IN_VIEW = 10


def summary(report: Report) -> str:
    if isinstance(report, Comparison):
        return render("comparison.md", report=report)
    # Regressions lead. Then the targets take turns, so that one with many findings does not hide the others.
    failing, turns, place = [f for f in report.findings if f.status in FAILING], Counter[str](), []
    for finding in failing:
        turns[finding.spec] += 1
        place.append((finding.status == "new", turns[finding.spec]))
    chosen = sorted(range(len(failing)), key=place.__getitem__)[:_IN_VIEW]
    first = sorted((failing[i] for i in chosen), key=lambda f: (f.status == "new", f.spec))
    rest = [finding for i, finding in enumerate(failing) if i not in chosen]
    return render("summary.md", report=report, first=first, rest=rest)
