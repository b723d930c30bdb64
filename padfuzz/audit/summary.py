"""Filling in an audit's report from what each target's `BlockChecker` has found so far."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from padfuzz.audit.block_checker import BlockChecker, Fault
from padfuzz.audit.blocks import Blocks
from padfuzz.audit.report import (
    UNSUPPORTED,
    Affected,
    BlockRow,
    Evidence,
    ModelReport,
    TargetSummary,
    Unjudged,
    WholeModelResult,
)
from padfuzz.campaign.report import FindingReport
from padfuzz.graphs.network import Network, Nodes
from padfuzz.judge.severity import severity_of
from padfuzz.judge.verdict import Kind, first_line
from padfuzz.ops import OPS
from padfuzz.triage.wording.nodes import title_of_verdict

NOT_REACHED = "the run ended first"
"""The reason given for whatever was not judged in time."""


def labels(network: Network, nodes: Iterable[int]) -> list[str]:
    """What the report calls these nodes, in the order of the graph."""
    return [network.label(i) for i in sorted(set(nodes))]


def _evidence(fault: Fault) -> Evidence:
    if fault.verdict.undecided:
        return Evidence.UNDECIDED
    return Evidence.REPRODUCED if fault.group.is_real else Evidence.LATENT


def _kind(fault: Fault) -> str:
    return UNSUPPORTED if fault.verdict.declined else str(fault.verdict.kind)


def _title(fault: Fault) -> str:
    return fault.finding.title if fault.finding else title_of_verdict(fault.group.ops, fault.verdict)


def _needs_nonfinite(fault: Fault) -> bool:
    """Whether a fault is latent, and was seen only on data with an infinity or a NaN."""
    return not fault.group.is_real and not fault.group.is_finite


def _row(network: Network, checker: BlockChecker, faults: list[Fault]) -> Affected:
    """The report's row for some faults of one cause. The one with the largest error speaks for all."""
    spec = checker.target.spec
    turn_off = checker.target.info.turn_off
    worst = max(faults, key=lambda fault: fault.error.relative if fault.error else 0)
    off = list(worst.passes_off)
    return Affected(
        nodes=labels(network, (i for fault in faults for i in fault.group.nodes)),
        places=[labels(network, nodes) for nodes in dict.fromkeys(fault.group.nodes for fault in faults)],
        target=spec.text,
        finding=worst.finding.id if worst.finding else None,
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


def _cause_key(fault: Fault) -> Hashable:
    """A key that is equal for faults of one cause: their finding, or else their title and refusal."""
    if fault.finding:
        return fault.finding.id
    refusal = fault.verdict.message if fault.verdict.declined else None
    return _title(fault), refusal


def _affected(network: Network, checker: BlockChecker) -> list[Affected]:
    """One row for the faults that have one cause, and of which the report says the same."""
    alike = defaultdict[Hashable, list[Fault]](list)
    for fault in sorted(checker.affecting, key=lambda fault: fault.group.nodes):
        # These say why a latent fault may never show in practice.
        excuses = bool(fault.ruled_out_by), _needs_nonfinite(fault)
        key = _cause_key(fault), _evidence(fault), tuple(fault.passes_off), excuses, fault.repaired
        alike[key].append(fault)
    return [_row(network, checker, faults) for faults in alike.values()]


def _account(network: Network, checker: BlockChecker) -> TargetSummary:
    """How one target did overall."""
    info = checker.target.info
    unlike_default = [info.unlike_default] if info.unlike_default else []
    if info.fixes_sizes and not all(map(network.is_sized, network.inputs)):
        unlike_default.append("with the inputs' own sizes in place of the symbolic ones")
    return TargetSummary(
        judged_nodes=len(checker.judged),
        permitted={name: labels(network, nodes) for name, nodes in sorted(checker.permitted.items())},
        unlike_default=unlike_default,
        whole=checker.whole or WholeModelResult(detail=NOT_REACHED),
    )


def _unjudged(network: Network, checkers: Sequence[BlockChecker], declined: dict[int, str]) -> list[Unjudged]:
    """The nodes without a verdict, counted by op and reason. A target is named only where targets differ."""
    counts = Counter[tuple[str, str, str | None]]()
    for i in network.non_constant:
        op = network.nodes[i].op
        unused = "" if i in network.needed else "no output depends on it"
        if not checkers:
            counts[op, unused or "no target was started", None] += 1
            continue
        reasons = {
            checker.target.spec.text: unused or checker.reasons.get(i) or declined.get(i, NOT_REACHED)
            for checker in checkers
            if i not in checker.judged
        }
        distinct = set(reasons.values())
        if len(reasons) == len(checkers) and len(distinct) == 1:
            counts[op, distinct.pop(), None] += 1
        else:
            counts.update((op, reason, target) for target, reason in reasons.items())
    return [Unjudged(op, reason, count, target) for (op, reason, target), count in counts.most_common()]


def _central(fault: Fault) -> set[int]:
    """Those of a fault's nodes whose ops matter most.

    Neighbouring blocks overlap in the nodes around their pools and convolutions. So going by all its nodes
    would mark a faulty block's neighbours too.
    """
    nodes = fault.group.network.nodes
    focus = {i: OPS[nodes[i].op].focus if nodes[i].op in OPS else 0 for i in fault.group.nodes}
    highest = max(focus.values())
    return {i for i in focus if focus[i] == highest}


def _verdict(checker: BlockChecker, block: Nodes) -> str:
    """The word for one block and one target in the table of blocks: the gravest evidence, if any."""
    evidence = {_evidence(fault) for fault in checker.affecting if _central(fault) & set(block)}
    unaffected = "right" if checker.judged.issuperset(block) else "not judged"
    return next((str(each) for each in Evidence if each in evidence), unaffected)


def _block_rows(blocks: Blocks, checkers: Sequence[BlockChecker]) -> list[BlockRow]:
    """The table of blocks. Those with one structure and the same verdicts share a row."""
    network = blocks.network
    rows: dict[Hashable, BlockRow] = {}
    for block in blocks.main:
        ops = [network.nodes[i].op for i in block]
        inputs = network.inputs_of(block)
        shape = list(blocks.evaluation.values[inputs[0]].shape) if inputs else []
        verdicts = {checker.target.spec.text: _verdict(checker, block) for checker in checkers}
        key = (blocks.structure(block), *verdicts.values())
        row = rows.setdefault(key, BlockRow(ops=ops, shape=shape, places=[], verdicts=verdicts))
        row.places.append(labels(network, block))
    return list(rows.values())


def _gravity(row: Affected) -> tuple[int, int]:
    """The sort key that puts the gravest row first."""
    kind = Kind.ERROR if row.kind == UNSUPPORTED else Kind(row.kind)
    return list(Evidence).index(row.evidence), severity_of(kind).rank


def _findings(faults: Iterable[Fault]) -> list[FindingReport]:
    """The findings of these faults, each with one hit for each of its faults."""
    found: dict[str, FindingReport] = {}
    cases = defaultdict[str, list[int | None]](list)
    for fault in faults:
        if fault.finding:
            found[fault.finding.id] = fault.finding
            cases[fault.finding.id].append(fault.case)
    return [replace(finding, hits=len(cases[id]), first_case=cases[id][0]) for id, finding in found.items()]


def fill_report(
    report: ModelReport, network: Network, checkers: Sequence[BlockChecker], blocks: Blocks | None
) -> None:
    """Writes all that was found into the report.

    `blocks` are those of the first set of inputs, unless the run ended before they were known.
    """
    report.judged_nodes = len({i for checker in checkers for i in checker.judged})
    report.accounts = {checker.target.spec.text: _account(network, checker) for checker in checkers}
    report.unjudged = _unjudged(network, checkers, blocks.evaluation.declined if blocks else {})
    report.blocks = _block_rows(blocks, checkers) if blocks else []
    report.affected = sorted(
        (row for checker in checkers for row in _affected(network, checker)),
        key=_gravity,
    )
    report.findings = []
    for checker in checkers:
        # A fault that shows only in a cut-out block does not affect the model, but `repro` reports the bug.
        report.findings += _findings(checker.faults if report.command == "repro" else checker.affecting)
    report.cases = max((target.cases for target in report.targets), default=0)
    report.sort()  # This orders only the findings.
