"""Decides what the report of `audit` or `repro` on a user's model says."""

from __future__ import annotations

import shlex
from collections import defaultdict

from padfuzz.audit.report import UNSUPPORTED, Affected, Evidence, ModelReport
from padfuzz.reports import tables
from padfuzz.reports.document import (
    Bullets,
    Column,
    Content,
    Document,
    FindingCards,
    Prominence,
    Section,
    Table,
    TableRow,
    Text,
    unless_empty,
)
from padfuzz.reports.text import counted, show_first, title_with_passes

_MOST_NODES = 12
"""A longer list of nodes is cut to its ends, to keep it on a line or two. The JSON has all."""
_MOST_LOCATIONS = 6
"""A fault in a repeated layer may have hundreds. The page and the JSON have all."""
_VERDICT_STYLES = {
    "right": "right",
    "not judged": "untried",
    Evidence.REPRODUCED: "wrong",
    Evidence.LATENT: "split",
    Evidence.UNDECIDED: "split",
}


def audit_document(report: ModelReport) -> Document:
    """Makes the document for the report of `audit` or `repro`."""
    problems = tables.problems(report)
    if report.unfinished:
        problems.append(report.unfinished)
    share = report.judged_nodes * 100 // report.nodes if report.nodes else 0
    facts = [
        f"Judged {report.judged_nodes:,} of {counted(report.nodes, 'node')} ({share}%)",
        counted(len(report.targets), "target"),
        f"{report.seconds:,.0f} s",
    ]
    sections = [
        _targets_section(report),
        _faults_section(report),
        _findings_section(report),
        _unjudged_section(report),
        tables.notices_section([*_remarks(report), *map(Text, report.notices)]),
        _repair_section(report),
        _blocks_section(report),
    ]
    status = report.exit_status
    if report.affected and status == 0:
        status = 3  # A fault that does not fail the audit still keeps the page from being green.
    return Document(
        title=f"padfuzz {report.command} of {report.model}",
        headline=_headline(report),
        facts=facts,
        problems=problems,
        sections=sections,
        status=status,
        versions=report.versions,
        next_command=show_first(report.findings),
    )


def location(nodes: list[str]) -> str:
    """Names the nodes that go wrong together, in the order of the graph."""
    return " → ".join(_shortened(nodes))


def symptom(fault: Affected) -> str:
    """Says how wrong a fault's result is, and for a latent fault on which data."""
    text = str(fault.error or fault.message)
    if fault.error and (fault.evidence is Evidence.UNDECIDED or not fault.finding):
        text += f": {fault.message}"  # There is no finding to say more.
    if fault.ruled_out_by:
        return f"{text}, on data that cannot come from {', '.join(_shortened(fault.ruled_out_by))}"
    if fault.needs_nonfinite:
        return f"{text}, on data that is not finite"
    if fault.evidence is Evidence.LATENT:
        return f"{text}, on other data than these inputs give"
    return text


def _shortened(nodes: list[str]) -> list[str]:
    """Node names, each on one line. Of a long list, only the first and the last are named."""
    if len(nodes) > _MOST_NODES:
        nodes = [nodes[0], f"… {len(nodes) - 2:,} more …", nodes[-1]]
    return [" ".join(name.splitlines()) for name in nodes]


def _headline(report: ModelReport) -> str:
    """The outcome in a few words. It never reads as a pass if something was left undone."""
    faults = [row for row in report.affected if row.kind != UNSUPPORTED]
    parts = []
    for evidence in Evidence:
        # A fault without a finding has no id, so its title stands for it.
        distinct = {(row.target, row.finding or row.title) for row in faults if row.evidence is evidence}
        if distinct:
            noun = "undecided difference" if evidence is Evidence.UNDECIDED else f"{evidence} fault"
            parts.append(counted(len(distinct), noun))
    declining = dict.fromkeys(row.target for row in report.affected if row.kind == UNSUPPORTED)
    if declining:
        article = "the" if parts else "The"
        parts.append(f"{article} model does not run on {', '.join(declining)}")
    if parts:
        return ", ".join(parts)
    if report.unfinished or any(target.problem for target in report.targets):
        return "The model could not be judged in full"
    return "No fault in the nodes that were judged"


def _targets_section(report: ModelReport) -> Section:
    columns = [
        Column("Target"),
        Column("Version"),
        Column("Nodes judged", numeric=True),
        Column("Whole model"),
    ]
    rows = []
    for target in report.targets:
        account = report.accounts.get(target.spec)
        judged = account.judged_nodes if account else 0
        whole = str(account.whole) if account else ""
        cells = [Text(target.spec), tables.version_cell(target), Text(f"{judged:,} of {report.nodes:,}")]
        rows.append(TableRow([*cells, Text(whole)]))
    return Section("Targets", "targets", unless_empty(Table(columns, rows)))


def _faults_section(report: ModelReport) -> Section:
    findings = {(finding.spec, finding.id): finding for finding in report.unfolded()}
    rows = []
    for fault in report.affected:
        finding = findings.get((fault.target, fault.finding or ""))
        title = Text(fault.title)
        if finding:
            text = f"{title_with_passes(fault.title, finding.passes)}  ({finding.id}, {finding.status})"
            title = Text(text, link=f"#{finding.id}")
        evidence = Text(fault.evidence, "wrong" if report.fails(fault) else "split")
        rows.append(TableRow([evidence, Text(fault.target), title], _fault_details(fault)))
    table = Table([Column("Evidence"), Column("Target"), Column("Fault")], rows, noun="fault", long_rows=True)
    explanation = (
        "A reproduced fault shows on the values that the inputs lead to, and a latent one only on other "
        "data. In an undecided difference, nothing says which side is right. A workaround is given only if a "
        "setting of the target was seen to avoid the fault."
    )
    return Section("Faults and differences", "faults", unless_empty(table), explanation)


def _fault_details(fault: Affected) -> list[Text]:
    """The lines under a fault's title: where it is, how wrong the result is, and how to avoid it."""
    details = []
    for nodes in fault.places[:_MOST_LOCATIONS]:
        in_full = [" → ".join(nodes)] if len(nodes) > _MOST_NODES else []
        details.append(Text(f"at {location(nodes)}", more=in_full, names_nodes=True))
    rest = [" → ".join(nodes) for nodes in fault.places[_MOST_LOCATIONS:]]
    if rest:
        details.append(Text(f"and at {counted(len(rest), 'more location')}", more=rest))
    details.append(Text(symptom(fault), names_nodes=True))
    if fault.workaround:
        details.append(Text(f"workaround, checked as --target {shlex.quote(fault.workaround_target or '')}:"))
        details.append(Text(fault.workaround, "code"))
    if fault.repaired is not None:
        details.append(Text("repaired" if fault.repaired else "not repaired"))
    return details


def _findings_section(report: ModelReport) -> Section:
    """`repro` is run to get findings, so it lists them. An audit's faults already name theirs."""
    contents: list[Content] = []
    if report.findings:
        contents = [
            tables.findings_table(report, hits_heading="Locations", in_full=True),
            FindingCards(report.findings),
        ]
    prominence = Prominence.ALWAYS if report.command == "repro" else Prominence.PAGE
    return Section("Findings", "findings", contents, prominence=prominence)


def _unjudged_section(report: ModelReport) -> Section:
    ops_by_reason = defaultdict(list)
    for row in report.unjudged:
        reason = f"{row.target}: {row.reason}" if row.target else row.reason
        ops_by_reason[reason].append(f"{row.nodes:,} {row.op}")
    items = [Text(f"{', '.join(ops)} ({reason})") for reason, ops in ops_by_reason.items()]
    if_empty = "Every node was judged on every target that was tested."
    return Section("Not judged", "unjudged", unless_empty(Bullets(items)), if_empty=if_empty)


def _remarks(report: ModelReport) -> list[Text]:
    """What a reader should know of how each target was run and judged."""
    remarks = []
    for target, account in report.accounts.items():
        if account.unlike_default:
            remarks.append(
                f"{target}: unlike its default, padfuzz ran it {', and '.join(account.unlike_default)}."
            )
        for ambiguity, nodes in account.permitted.items():
            names = ", ".join(_shortened(nodes))
            remarks.append(f"{target}: the spec permits its answer at {names}, and others too ({ambiguity}).")
    return [Text(remark, names_nodes=True) for remark in remarks]


def _repair_section(report: ModelReport) -> Section:
    repair = report.repair
    if repair is None:
        return Section("Repair", "repair", [])
    lines = [
        f"Rewrote {location(change.nodes)}: {'; then '.join(change.rewrites)}." for change in repair.changes
    ]
    lines += [
        f"Not repaired on {row.target}: {location(row.nodes)}: {row.reason}." for row in repair.unrepaired
    ]
    lines += [f"The repaired model on {target}: {whole}." for target, whole in repair.whole.items()]
    if not repair.path:
        lines.append(
            f"No repaired model was written: {repair.problem.rstrip('.') or 'no target was tested'}."
        )
    elif repair.changes:
        lines.append(f"Wrote {repair.path}.")
    else:
        lines.append(f"Wrote {repair.path}, with no node changed.")
    return Section("Repair", "repair", [Bullets([Text(line, names_nodes=True) for line in lines])])


def _blocks_section(report: ModelReport) -> Section:
    columns = [
        Column("Ops"),
        Column("Input"),
        Column("Nodes"),
        *(Column(target) for target in report.accounts),
    ]
    rows = []
    for block in report.blocks:
        first, *rest = (" → ".join(nodes) for nodes in block.places)
        nodes = Text(f"{first} and {len(rest):,} more" if rest else first, more=rest, names_nodes=True)
        shape = "\N{MULTIPLICATION SIGN}".join(map(str, block.shape))
        verdicts = [Text(verdict, _VERDICT_STYLES[verdict]) for verdict in block.verdicts.values()]
        rows.append(TableRow([Text(" → ".join(block.ops)), Text(shape), nodes, *verdicts]))
    return Section(
        "Blocks by target",
        "blocks",
        unless_empty(Table(columns, rows, style="blocks")),
        "A block is a few nodes that were cut out and judged together. Blocks that are alike share a row.",
        prominence=Prominence.PAGE,
    )
