"""Decides what the report of `audit --against` says."""

from __future__ import annotations

from padfuzz.audit.report import INTERFACE, Affected, Evidence, ModelReport, WholeModelOutcome
from padfuzz.reports import tables
from padfuzz.reports.audit_contents import location, symptom
from padfuzz.reports.document import Column, Document, Section, Table, TableRow, Text, sentence, unless_empty
from padfuzz.reports.text import counted


def against_document(report: ModelReport) -> Document:
    """Makes the document for the comparison of two files."""
    sections = [
        _outputs_section(report),
        _differences_section(report),
        tables.notices_section(list(map(Text, report.notices))),
    ]
    return Document(
        title=f"padfuzz audit of {report.model} against {report.against}",
        headline=_headline(report),
        facts=[
            f"Compared {report.judged_nodes:,} of {counted(report.nodes, 'node')}",
            f"{report.seconds:,.0f} s",
        ],
        problems=[report.unfinished] if report.unfinished else [],
        sections=sections,
        status=report.exit_status,
        versions=report.versions,
    )


def _headline(report: ModelReport) -> str:
    """The outcome in a few words. It never reads as a pass if something was left undone."""
    faults = list(filter(report.fails, report.affected))
    if any(row.kind == INTERFACE for row in faults):
        return "The files differ in their inputs or outputs"
    if faults:
        return f"The files part at {counted(len(faults), 'place')}"
    if report.exit_status:
        return "It is undecided whether the files agree"
    return "The files agree"


def _outputs_section(report: ModelReport) -> Section:
    lines = [
        sentence(f"On the inputs, {name} {account.whole}.")
        for name, account in report.accounts.items()
        if account.whole.outcome in (WholeModelOutcome.AGREES, WholeModelOutcome.DIFFERS)
    ]
    return Section("Outputs", "outputs", lines)


def _differences_section(report: ModelReport) -> Section:
    rows = []
    for row in report.affected:
        evidence = Text(row.evidence, "split" if row.evidence is Evidence.UNDECIDED else "wrong")
        rows.append(TableRow([evidence, Text(row.title)], _details(report, row)))
    table = Table([Column("Evidence"), Column("Difference")], rows, noun="difference", long_rows=True)
    explanation = (
        "A reproduced difference shows on the values that the inputs lead to, and a latent one only on other "
        "data. Each is named at the first nodes of both files that differ."
    )
    return Section("Differences", "differences", unless_empty(table), explanation)


def _details(report: ModelReport, row: Affected) -> list[Text]:
    """The lines under a difference's title: where it is in each file, and how large."""
    sides = ((report.model, row.nodes_in_model), (report.against, row.nodes_in_against))
    lines = [f"in {name} at {location(nodes)}" for name, nodes in sides if nodes]
    return [Text(line, names_nodes=True) for line in (*lines, symptom(row))]
