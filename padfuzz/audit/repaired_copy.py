"""Mending each fault, checking the whole result, and writing it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

import onnx

from padfuzz.audit.account import labels
from padfuzz.audit.examiner import Examiner, Fault
from padfuzz.audit.inquiry import Inquiry
from padfuzz.audit.patches import patched
from padfuzz.audit.repair import Mender
from padfuzz.audit.report import Change, Repair, Stage, Unrepaired, Whole
from padfuzz.audit.survey import Survey
from padfuzz.campaign.report import TargetReport
from padfuzz.errors import PadfuzzError
from padfuzz.graphs.network import Namer, Network
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.flow import Flow
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.validity import invalidity
from padfuzz.judge.verdict import first_line
from padfuzz.store.files import write_file

_SHARES = 4  # Most places are mended at once, so a hard one may take this part of what is left.


def _made(network: Network, nodes: tuple[int, ...]) -> set[str]:
    return {name for i in nodes for name in network.makes[i]}


def _inequality(before: Flow, after: Flow) -> str:
    """Each rewrite was checked in its block. This guards against a slip in putting them together."""
    original = MeasuredTrial(before.network.model, before.inputs, strict=before.strict, parent=before)
    result = after.network.model
    if message := invalidity(original, result, result.SerializeToString()):
        return f"the result is not valid ({first_line(message)})"
    if before.outputs is None:
        return ""
    if after.outputs is None:
        return f"the result cannot be computed ({after.broken_rule or after.trouble})"
    right = original.tolerating(before.outputs, after.outputs, before.witnesses)
    if not all_match(right, after.outputs):
        return f"the result's outputs differ from the original's ({difference([right], after.outputs)[1]})"
    return ""


def _check(
    inquiry: Inquiry, before: Flow, model: onnx.ModelProto, repair: Repair, reasons: dict[Fault, str]
) -> Iterator[Stage]:
    """Audits the result where it was changed, and whole, on the inputs of one of the original's flows.

    `reasons` gets the faults that are still there.
    """
    old, network = inquiry.network, Network(model, before.inputs)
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
    for stages in (survey.on_real_data(), survey.whole(model, inquiry.deadline), survey.on_probes()):
        yield from (Stage(f"Checking the repair: {s.name.lower()}", s.done, s.total) for s in stages)
    for examiner, second in zip(inquiry.examiners, again, strict=True):
        assert second.whole
        earlier = repair.whole.get(examiner.target.spec.text, second.whole)
        repair.whole[examiner.target.spec.text] = max(earlier, second.whole, key=Whole.gravity)
        for left in second.affecting:
            if left.verdict.undecided:  # The report of the whole says so. It is no sign that a repair failed.
                continue
            # An added node belongs to the place whose value it leads to.
            nodes = list(left.part.nodes)
            for i in nodes:
                nodes += [r for y in network.makes[i] if y not in old.maker for r in network.consumers(y)]
            names = _made(network, tuple(nodes))
            symptom = left.verdict.kind or first_line(left.verdict.message)
            why = f"it is still not right in the whole ({symptom})"
            origins = [f for f in examiner.affecting if names & _made(old, f.part.nodes)]
            for fault in origins:
                reasons[fault] = reasons[fault] or why
            unrepaired = Unrepaired(labels(network, left.part.nodes), examiner.target.spec.text, why)
            if not origins and unrepaired not in repair.unrepaired:
                repair.unrepaired.append(unrepaired)


def write_repaired(inquiry: Inquiry, out: Path) -> Iterator[Stage]:
    """Nothing is written if there are faults and none of them is mended."""
    network, repair = inquiry.network, inquiry.report.repair
    assert repair
    faults: list[tuple[Examiner, Fault]] = [(e, fault) for e in inquiry.examiners for fault in e.affecting]
    mender, reasons = Mender(inquiry.examiners, Namer(network.model, "repair")), dict[Fault, str]()
    halfway = (time.time() + inquiry.deadline) / 2
    for done, (examiner, fault) in enumerate(faults):
        yield Stage("Trying rewrites", done, len(faults))
        # Half of the time is kept for the check, and no one place may use up the rest.
        share = (halfway - time.time()) / min(len(faults) - done, _SHARES)
        reasons[fault] = mender.mend(examiner, fault, time.time() + share)
    model = patched(network.model, mender.patches)
    for survey in inquiry.surveys:
        if mender.changes and not repair.problem:
            yield from _check(inquiry, survey.flow, model, repair, reasons)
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
