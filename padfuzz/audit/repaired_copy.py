"""Mending each fault, checking the whole result, and writing it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

import onnx

from padfuzz.audit.account import labels
from padfuzz.audit.difference import loosely, measure
from padfuzz.audit.examiner import Examiner, Fault
from padfuzz.audit.flow import Flow, first_line
from padfuzz.audit.inquiry import Inquiry
from padfuzz.audit.network import Network
from padfuzz.audit.patches import Namer, patched
from padfuzz.audit.repair import Mender
from padfuzz.audit.report import Change, Repair, Stage, Unrepaired
from padfuzz.audit.survey import Survey
from padfuzz.campaign.report import TargetReport
from padfuzz.errors import PadfuzzError
from padfuzz.judge.rewrites import checker_error
from padfuzz.store.files import write_file

_SHARES = 4  # Most places are mended at once, so a hard one may take this part of what is left.


def _made(network: Network, nodes: tuple[int, ...]) -> set[str]:
    return {name for i in nodes for name in network.makes[i]}


def _inequality(before: Flow, after: Flow) -> str:
    """Each rewrite was checked in its block. This guards against a slip in putting them together."""
    if message := checker_error(after.network.model.SerializeToString(), full=False):
        return f"the result fails the ONNX checker ({first_line(message)})"
    names = [y for y in before.network.outputs if y in before.values and y not in before.lost]
    if not all(y in after.values and y not in after.lost for y in names):
        return f"the result cannot be computed ({after.broken_rule or after.trouble})"
    difference = measure(
        [loosely(before.values[y], coarse=before.is_coarse) for y in names], [after.values[y] for y in names]
    )
    if difference is None or (difference.wrong_cells and not before.random):
        return f"the result's outputs differ from the original's ({difference or 'in shape'})"
    return ""


def _check(
    inquiry: Inquiry, model: onnx.ModelProto, repair: Repair, reasons: dict[Fault, str]
) -> Iterator[Stage]:
    """Audits the result where it was changed, and whole. `reasons` gets the faults that are still there."""
    old, before = inquiry.network, inquiry.surveys[0].flow
    network = Network(model, before.inputs)
    flow, stages = inquiry.flow(network, before.inputs)
    yield from stages
    repair.problem = _inequality(before, flow)
    if repair.problem:
        return
    faulty = {y for e in inquiry.examiners for fault in e.affecting for y in _made(old, fault.part.nodes)}
    touched = {i for i in network.live if any(y in faulty or y not in old.maker for y in network.makes[i])}
    again = [
        Examiner(e.target, TargetReport(name=e.tally.name, spec=e.tally.spec)) for e in inquiry.examiners
    ]
    survey = Survey(flow, again, touched)
    for stages in (survey.on_real_data(), survey.whole(inquiry.deadline, again), survey.on_probes()):
        yield from (Stage(f"Checking the repair: {s.name.lower()}", s.done, s.total) for s in stages)
    for examiner, second in zip(inquiry.examiners, again, strict=True):
        assert second.whole
        repair.whole[examiner.target.spec.text] = second.whole
        for left in second.affecting:
            # An added node belongs to the place whose value it leads to.
            nodes = list(left.part.nodes)
            for i in nodes:
                nodes += [r for y in network.makes[i] if y not in old.maker for r in network.readers[y]]
            names, why = _made(network, tuple(nodes)), f"it is still wrong in the whole ({left.verdict.kind})"
            origins = [f for f in examiner.affecting if names & _made(old, f.part.nodes)]
            for fault in origins:
                reasons[fault] = reasons[fault] or why
            if not origins:
                repair.unrepaired.append(
                    Unrepaired(labels(network, left.part.nodes), examiner.target.spec.text, why)
                )


def write_repaired(inquiry: Inquiry, out: Path) -> Iterator[Stage]:
    """Nothing is written if there are faults and none of them is mended."""
    network, repair = inquiry.network, inquiry.report.repair
    assert repair
    faults: list[tuple[Examiner, Fault]] = [(e, fault) for e in inquiry.examiners for fault in e.affecting]
    mender, reasons = Mender(inquiry.examiners, Namer(network.model)), dict[Fault, str]()
    halfway = (time.time() + inquiry.deadline) / 2
    for done, (examiner, fault) in enumerate(faults):
        yield Stage("Trying rewrites", done, len(faults))
        # Half of the time is kept for the check, and no one place may use up the rest.
        share = (halfway - time.time()) / min(len(faults) - done, _SHARES)
        reasons[fault] = mender.mend(examiner, fault, time.time() + share)
    model = patched(network.model, mender.patches)
    if mender.changes:
        yield from _check(inquiry, model, repair, reasons)
    if faults and not repair.problem and all(reasons.values()):
        repair.problem = "no fault could be repaired"
    if not repair.problem:
        try:
            write_file(out, model.SerializeToString())
        except PadfuzzError as error:
            repair.problem = inquiry.report.unfinished = str(error)
        else:
            repair.path = str(out)
            repair.changes = [
                Change(labels(network, fault.part.nodes), [patch.words for patch in patches])
                for fault, patches in mender.changes
            ]
    for examiner, fault in faults:
        reason = reasons[fault] or repair.problem
        fault.repaired = not reason
        if reason:
            repair.unrepaired.append(
                Unrepaired(labels(network, fault.part.nodes), examiner.target.spec.text, reason)
            )
