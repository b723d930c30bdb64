"""The part of a report that says how many variants were drawn, and how many each optimizer rewrote."""

from __future__ import annotations

from padfuzz.campaign.report import Comparison, Report, TargetReport
from padfuzz.reports.document import (
    Bullets,
    Column,
    Content,
    Prominence,
    Section,
    Table,
    TableRow,
    Text,
    number,
    unless_empty,
)
from padfuzz.reports.text import counted

_MOST_MODELS_NAMED = 10  # The table by model has them all.


def sections(report: Report) -> list[Section]:
    """The counts by target, and by model if there are several. There are none if no variant was drawn."""
    targets = [target for target in report.targets if target.variants]
    if not targets:
        return []
    columns = [Column(heading, numeric=True) for heading in ("Variants", "Rewritten", "Unjudged")]
    totals = []
    by_model = []
    for target in targets:
        name = _name(report, target)
        counts = (target.variants, target.variants_rewritten, target.variants_unjudged)
        totals.append(TableRow([name, *_cells(target, *counts)]))
        for model, row in sorted(target.variants_by_model.items()):
            counts = (row.get("drawn", 0), row.get("rewritten", 0), row.get("unjudged", 0))
            by_model.append(TableRow([name, Text(model), *_cells(target, *counts)]))

    contents: list[Content] = [Table([Column("Target"), *columns], totals, style="numbers")]
    contents += unless_empty(Bullets([Text(line) for target in targets if (line := _left_alone(target))]))
    found = [
        Section(
            "Variants of the given models" if report.like else "Variants of the corpus's entries",
            "variants",
            contents,
            "Only a variant that an optimizer rewrote has tested a rewrite. An unjudged one was invalid, or "
            "no oracle had an answer for it.",
            prominence=Prominence.ALWAYS if report.like else Prominence.FILES,
        )
    ]
    if len(by_model) > len(totals):
        table = Table([Column("Target"), Column("Model"), *columns], by_model)
        found.append(Section("Variants by model", "variants-by-model", [table], prominence=Prominence.FILES))
    return found


def _name(report: Report, target: TargetReport) -> Text:
    if not isinstance(report, Comparison):
        return Text(target.spec)
    return Text(f"{target.spec} ({'old' if target is report.targets[0] else 'new'})")


def _rewrites(target: TargetReport) -> bool:
    """Whether a target is one that may rewrite graphs."""
    return bool(target.watched or target.variants_rewritten)


def _cells(target: TargetReport, drawn: int, rewritten: int, unjudged: int) -> list[Text]:
    return [number(drawn), number(rewritten) if _rewrites(target) else Text(""), number(unjudged)]


def _left_alone(target: TargetReport) -> str:
    """Names those of several models of which a target rewrote no variant. Empty if there is none."""
    idle = sorted(model for model, counts in target.variants_by_model.items() if not counts.get("rewritten"))
    if not idle or not _rewrites(target) or len(target.variants_by_model) == 1:
        return ""
    names = ", ".join(idle[:_MOST_MODELS_NAMED])
    if len(idle) > _MOST_MODELS_NAMED:
        names += f" and {len(idle) - _MOST_MODELS_NAMED} more"
    return f"{target.spec} rewrote no variant of {counted(len(idle), 'model')}: {names}."
