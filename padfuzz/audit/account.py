"""Putting into a report what the examiners have found so far."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from padfuzz.audit.blocks import Blocks
from padfuzz.audit.examiner import Examiner, Fault
from padfuzz.audit.report import (
    UNSUPPORTED,
    Account,
    Affected,
    BlockRow,
    Evidence,
    ModelReport,
    Unjudged,
    Whole,
)
from padfuzz.graphs.network import Network, Nodes
from padfuzz.judge.severity import severity_of
from padfuzz.judge.verdict import Kind, first_line
from padfuzz.ops import OPS
from padfuzz.triage.wording.nodes import title_of_verdict

NOT_REACHED = "the run ended first"


def labels(network: Network, nodes: Iterable[int]) -> list[str]:
    return [network.label(i) for i in sorted(set(nodes))]


def _evidence(fault: Fault) -> Evidence:
    if fault.verdict.undecided:
        return Evidence.UNDECIDED
    return Evidence.REPRODUCED if fault.part.is_real else Evidence.LATENT


def _kind(fault: Fault) -> str:
    return UNSUPPORTED if fault.verdict.declined else str(fault.verdict.kind)


def _title(fault: Fault) -> str:
    return fault.line.title if fault.line else title_of_verdict(fault.part.ops, fault.verdict)


def _needs_nonfinite(fault: Fault) -> bool:
    return not fault.part.is_real and not fault.part.is_finite


def _row(network: Network, examiner: Examiner, faults: list[Fault]) -> Affected:
    spec, turn_off = examiner.target.spec, examiner.target.info.turn_off
    worst = max(faults, key=lambda fault: fault.error.relative if fault.error else 0)
    off = list(worst.passes_off)
    return Affected(
        nodes=labels(network, (i for fault in faults for i in fault.part.nodes)),
        places=[labels(network, nodes) for nodes in dict.fromkeys(fault.part.nodes for fault in faults)],
        target=spec.text,
        finding=worst.line.id if worst.line else None,
        title=_title(worst),
        kind=_kind(worst),
        message=first_line(worst.verdict.message),
        evidence=_evidence(worst),
        error=worst.error if worst.error and worst.error.wrong_cells else None,
        ruled_out_by=labels(network, (i for fault in faults for i in fault.ruled_out_by)),
        needs_nonfinite=_needs_nonfinite(worst),
        oracle=worst.verdict.oracle,
        workaround=turn_off(off) if off and turn_off else None,
        workaround_target=spec.without(off) if off else None,
        repaired=worst.repaired,
    )


def _affected(network: Network, examiner: Examiner) -> list[Affected]:
    """One row for the faults that have one cause, and of which the report says the same."""
    groups = defaultdict[Hashable, list[Fault]](list)
    for fault in sorted(examiner.affecting, key=lambda fault: fault.part.nodes):
        cause = (
            fault.line.id if fault.line else (_title(fault), fault.verdict.declined and fault.verdict.message)
        )
        excuse = bool(fault.ruled_out_by), _needs_nonfinite(fault)
        groups[cause, _evidence(fault), tuple(fault.passes_off), excuse, fault.repaired].append(fault)
    return [_row(network, examiner, faults) for faults in groups.values()]


def _account(network: Network, examiner: Examiner) -> Account:
    info = examiner.target.info
    unlike_default = [info.unlike_default] if info.unlike_default else []
    if info.fixes_sizes and not all(map(network.is_sized, network.inputs)):
        unlike_default.append("with the inputs' own sizes in place of the symbolic ones")
    return Account(
        judged_nodes=len(examiner.judged),
        permitted={name: labels(network, nodes) for name, nodes in sorted(examiner.permitted.items())},
        unlike_default=unlike_default,
        whole=examiner.whole or Whole(detail=NOT_REACHED),
    )


def _unjudged(network: Network, examiners: Sequence[Examiner], declined: dict[int, str]) -> list[Unjudged]:
    counts, live = Counter[tuple[str, str, str | None]](), set(network.live)
    for i in network.work:
        op = network.nodes[i].op
        common = "no output depends on it" if i not in live else ""
        reasons = {
            examiner.target.spec.text: common or examiner.reasons.get(i) or declined.get(i, NOT_REACHED)
            for examiner in examiners
            if i not in examiner.judged
        }
        if len(reasons) == len(examiners) and len(set(reasons.values())) <= 1:
            counts[op, next(iter(reasons.values()), common or "no target was started"), None] += 1
        else:
            counts.update((op, reason, target) for target, reason in reasons.items())
    return [Unjudged(op, reason, count, target) for (op, reason, target), count in counts.most_common()]


def _central(fault: Fault) -> set[int]:
    """Blocks share the nodes around their windows, which would mark a faulty block's neighbours too."""
    nodes = fault.part.network.nodes
    focus = {i: OPS[nodes[i].op].focus if nodes[i].op in OPS else 0 for i in fault.part.nodes}
    highest = max(focus.values())
    return {i for i in focus if focus[i] == highest}


def _verdict(examiner: Examiner, block: Nodes) -> str:
    evidence = {_evidence(fault) for fault in examiner.affecting if _central(fault) & set(block)}
    unaffected = "right" if examiner.judged.issuperset(block) else "not judged"
    return next((str(each) for each in Evidence if each in evidence), unaffected)


def _rows(blocks: Blocks, examiners: Sequence[Examiner]) -> list[BlockRow]:
    network, rows = blocks.network, dict[Hashable, BlockRow]()
    for block in blocks.main:
        ops = [network.nodes[i].op for i in block]
        shape = next((list(blocks.flow.values[name].shape) for name in network.inputs_of(block)), [])
        verdicts = {examiner.target.spec.text: _verdict(examiner, block) for examiner in examiners}
        key = (blocks.likeness(block), *verdicts.values())
        row = rows.setdefault(key, BlockRow(ops=ops, shape=shape, places=[], verdicts=verdicts))
        row.places.append(labels(network, block))
    return list(rows.values())


def _gravity(row: Affected) -> tuple[int, int]:
    kind = Kind.ERROR if row.kind == UNSUPPORTED else Kind(row.kind)
    return list(Evidence).index(row.evidence), severity_of(kind).rank


def fill(report: ModelReport, network: Network, examiners: Sequence[Examiner], blocks: Blocks | None) -> None:
    """`blocks` are those of the first set of inputs, unless the run ended before they were known."""
    report.judged_nodes = len({i for examiner in examiners for i in examiner.judged})
    report.accounts = {examiner.target.spec.text: _account(network, examiner) for examiner in examiners}
    report.unjudged = _unjudged(network, examiners, blocks.flow.declined if blocks else {})
    report.blocks = _rows(blocks, examiners) if blocks else []
    report.affected = sorted(
        (row for examiner in examiners for row in _affected(network, examiner)),
        key=_gravity,
    )
    report.findings = []
    for examiner in examiners:
        # What a target gets wrong only cut out is no fault of the model's, but it is still the target's bug.
        faults = [f for f in (examiner.faults if report.command == "repro" else examiner.affecting) if f.line]
        for line in {fault.line.id: fault.line for fault in faults if fault.line}.values():
            cases = [fault.case for fault in faults if fault.line and fault.line.id == line.id]
            report.findings.append(replace(line, hits=len(cases), first_case=cases[0]))
    report.cases = max((target.cases for target in report.targets), default=0)
    report.sort()
