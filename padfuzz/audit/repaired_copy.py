"""`audit --repair`: repairing each fault, auditing the result, and writing it to a file."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import onnx

from padfuzz.audit.block_checker import BlockChecker, Fault
from padfuzz.audit.input_set import InputSetAudit
from padfuzz.audit.patches import patched
from padfuzz.audit.repairer import ModelRepairer
from padfuzz.audit.report import Repair, RepairedNodes, Stage, Unrepaired, WholeModelResult
from padfuzz.audit.run import AuditRun
from padfuzz.audit.summary import labels
from padfuzz.campaign.report import TargetReport
from padfuzz.errors import PadfuzzError
from padfuzz.graphs.network import Namer, Network
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.evaluation import Evaluation
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.validity import invalidity
from padfuzz.judge.verdict import first_line
from padfuzz.store.files import write_file

_SHARES = 4  # Most faults are repaired quickly, so a hard one may take a quarter of the time that is left.


def _inequality(before: Evaluation, after: Evaluation) -> str:
    """Why the repaired model is not equal to the original, or nothing if it is.

    Each rewrite was checked in its block. This guards against a mistake in putting them together.
    """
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
    audit_run: AuditRun, before: Evaluation, model: onnx.ModelProto, repair: Repair, reasons: dict[Fault, str]
) -> Iterator[Stage]:
    """Audits the repaired model where it was changed, and whole, on the inputs of `before`.

    Each fault that is still there gets its reason in `reasons`.
    """
    old = audit_run.network
    network = Network(model, before.inputs)
    evaluation = yield from audit_run.evaluate(network, before.inputs)
    repair.problem = _inequality(before, evaluation)
    if repair.problem:
        return
    faulty = old.written_by(
        [i for checker in audit_run.checkers for f in checker.affecting for i in f.group.nodes]
    )
    changed = {
        i for i in network.live if any(y in faulty or y not in old.producers for y in network.writes[i])
    }
    again = [
        BlockChecker(checker.target, TargetReport(name=checker.tally.name, spec=checker.tally.spec))
        for checker in audit_run.checkers
    ]
    set_audit = InputSetAudit(evaluation, again, only=changed)
    for stage in chain(
        set_audit.on_real_data(), set_audit.whole(model, audit_run.deadline), set_audit.on_probes()
    ):
        yield Stage(f"Checking the repair: {stage.name.lower()}", stage.done, stage.total)
    for first, second in zip(audit_run.checkers, again, strict=True):
        assert second.whole
        spec = first.target.spec.text
        repair.whole[spec] = max(
            repair.whole.get(spec, second.whole), second.whole, key=WholeModelResult.gravity
        )
        for left in second.affecting:
            if left.verdict.undecided:  # The report of the whole says so. It is no sign that a repair failed.
                continue
            symptom = left.verdict.kind or first_line(left.verdict.message)
            why = f"it is still not right in the patched model ({symptom})"
            origins = _origins(left, first.affecting, old)
            for fault in origins:
                reasons[fault] = reasons[fault] or why
            unrepaired = Unrepaired(labels(network, left.group.nodes), spec, why)
            if not origins and unrepaired not in repair.unrepaired:
                repair.unrepaired.append(unrepaired)


def _origins(left: Fault, faults: list[Fault], old: Network) -> list[Fault]:
    """The faults of the original model whose nodes a fault in the repaired one stands for."""
    network = left.group.network
    nodes = list(left.group.nodes)
    for i in nodes:  # The list grows: a node that a patch added is followed to a value of the original.
        nodes += [
            later for y in network.writes[i] if y not in old.producers for later in network.consumers(y)
        ]
    names = network.written_by(nodes)
    return [fault for fault in faults if names & old.written_by(fault.group.nodes)]


def write_repaired(audit_run: AuditRun, out: Path) -> Iterator[Stage]:
    """The stage that repairs the model, writes it to `out`, and fills in the report's `repair`.

    Nothing is written if there are faults and none of them is repaired.
    """
    network = audit_run.network
    repair = audit_run.report.repair
    assert repair
    faults: list[tuple[BlockChecker, Fault]] = [
        (checker, fault) for checker in audit_run.checkers for fault in checker.affecting
    ]
    repairer = ModelRepairer(audit_run.checkers, Namer(network.model, "repair"))
    reasons: dict[Fault, str] = {}  # Why each fault is not repaired. It is empty for one that is.
    halfway = (time.time() + audit_run.deadline) / 2
    for done, (checker, fault) in enumerate(faults):
        yield Stage("Trying rewrites", done, len(faults))
        # Half of the time is kept for the check, and no one fault may use up the rest.
        share = (halfway - time.time()) / min(len(faults) - done, _SHARES)
        reasons[fault] = repairer.repair(checker, fault, time.time() + share)
    model = patched(network.model, repairer.patches)
    for set_audit in audit_run.set_audits:
        if repairer.changes and not repair.problem:
            yield from _check(audit_run, set_audit.evaluation, model, repair, reasons)
    if faults and not repair.problem and all(reasons.values()):
        repair.problem = "no fault could be repaired"
    if not repair.problem:
        try:
            write_file(out, model.SerializeToString())
        except PadfuzzError as error:
            repair.problem = audit_run.report.unfinished = str(error)
        else:
            repair.path = str(out)
            repair.changes = [
                RepairedNodes(labels(network, fault.group.nodes), [patch.words for patch in patches])
                for fault, patches in repairer.changes
            ]
    for checker, fault in faults:
        reason = reasons[fault] or repair.problem
        fault.repaired = not reason
        if reason:
            repair.unrepaired.append(
                Unrepaired(labels(network, fault.group.nodes), checker.target.spec.text, reason)
            )
