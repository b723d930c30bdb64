"""Finds a check by which a maintainer can see that an optimizer's result is wrong.

padfuzz judges a result with its own interpreter, which the maintainer does not have. So the stored result is
given to onnx's checker, to onnxruntime and to onnx.reference. The report uses the first of them that has no
complaint about the original and has one about the result.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import onnx

from padfuzz.export.issue import names
from padfuzz.export.rewrite_checks import offending_node, recorded_result
from padfuzz.graphs.network import Network
from padfuzz.intake.witness import Witness
from padfuzz.interpreter import Value
from padfuzz.judge.compare import all_match
from padfuzz.judge.validity import checker_error, inputs_for
from padfuzz.judge.verdict import Kind
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.decode import opset_of
from padfuzz.ops import CONSTANT
from padfuzz.store.entry import Entry
from padfuzz.triage.probe import same_outputs
from padfuzz.triage.wording.openings import changes_the_inputs

NO_KERNEL = "NOT_IMPLEMENTED"
"""onnxruntime's word for an op or a type that it lacks. That says nothing against a model."""
_ROUNDING = 1e-5  # Relative. A runtime's sums differ by so much from the interpreter's.


class ResultCheck(NamedTuple):
    """How the fault in a rewritten model shows."""

    check: Literal["checker", "onnxruntime", "onnx-reference", "node", "inputs"]
    """With "node", no tool objects, and the script can only look at the result's nodes.

    With "inputs", the fault is that the result declares other inputs, so the script looks at those.
    """
    complaint: str = ""
    """The error that the check raises for the result."""
    before: list[np.ndarray] | None = None
    after: list[np.ndarray] | None = None
    """The runtime's outputs for the original and for the result, if it runs both."""
    node: onnx.NodeProto | None = None
    version: str = ""
    """That of the runtime, if it was asked."""
    is_wrong_before: bool = False
    """The runtime gets the original wrong too, in another way. So its output there is not the right one."""
    folded_by: str = ""
    """onnxruntime and its version, if the optimizer may only have stored what that computes wrongly."""

    @property
    def runtime(self) -> str:
        """The runtime's name, with its version."""
        return f"{names.project(self.check)} {self.version}".strip()


def evidence_for(entry: Entry, witnesses: Witnesses) -> ResultCheck:
    """The most direct way to show what is wrong with the result of an entry's optimizer or converter."""
    finding, result = entry.finding, recorded_result(entry)
    if changes_the_inputs(finding):
        return ResultCheck("inputs")
    if result is None or finding.kind is Kind.BREAKS_RUNTIME:  # That is onnxruntime's own refusal.
        return _as_recorded(entry)
    plain = witnesses.onnxruntime
    before = plain.run(entry.model, entry.inputs)
    is_wrong_before = before.status == "outputs" and _answer_that_fits(entry, before.value) is None
    evidence = _by_a_tool(entry, result, witnesses)
    if evidence is None:
        node = offending_node(entry, result)
        # The last resort compares with onnxruntime's output for the original, so that has to be right.
        evidence = ResultCheck("node", node=node) if node or is_wrong_before else _as_recorded(entry)
    if is_wrong_before and _may_have_folded(entry, before.value):
        return evidence._replace(folded_by=f"onnxruntime {_version(plain)}")
    return evidence


def _may_have_folded(entry: Entry, by_onnxruntime: list[np.ndarray]) -> bool:
    """Whether an optimizer has constants to fold with onnxruntime, and its result has these outputs."""
    finding, network = entry.finding, Network(entry.model, entry.inputs)
    of_constants = network.needed.difference(network.non_constant)
    if "onnxruntime" not in finding.dependencies or all(
        network.nodes[i].op == CONSTANT for i in of_constants
    ):
        return False
    return _is_recorded(entry, by_onnxruntime)


def _is_recorded(entry: Entry, outputs: list[np.ndarray]) -> bool:
    """Whether these are the wrong outputs that the entry records, but for rounding."""
    return same_outputs(entry.finding.wrong_outputs(), outputs, _ROUNDING)


def _by_a_tool(entry: Entry, result: onnx.ModelProto, witnesses: Witnesses) -> ResultCheck | None:
    """What the checker or a runtime has against a result, if anything."""
    finding = entry.finding
    complaint = checker_error(result.SerializeToString(), full=True)
    by_checker = None
    if complaint and not checker_error(entry.trial.model, full=True):
        by_checker = ResultCheck("checker", complaint)
    if by_checker and finding.kind is Kind.INVALID_OUTPUT:
        return by_checker
    seen = []
    for evidence in _by_runtimes(entry, result, witnesses):
        if bool(evidence.complaint) == (finding.kind is Kind.INVALID_OUTPUT):
            return evidence  # It shows the very symptom in the title.
        seen.append(evidence)
    if seen or by_checker:
        return by_checker or seen[0]
    for witness in _able_to_run(entry, result, witnesses):
        if by_a_change := _by_a_changed_output(entry, result, witness):
            return by_a_change
    return None


def without_optimizations(entry: Entry, witnesses: Witnesses) -> ResultCheck:
    """For a runtime whose optimizations change an output: what onnxruntime gives without and with them."""
    plain = witnesses.onnxruntime.run(entry.model, entry.inputs)
    if plain.status != "outputs":
        return ResultCheck("onnxruntime")
    evidence = ResultCheck("onnxruntime", before=plain.value, version=_version(witnesses.onnxruntime))
    if entry.finding.actual or entry.finding.target != "onnxruntime-opt":
        return evidence
    optimizing = Witness("onnxruntime-opt", "onnxruntime_opt")
    try:
        reply = optimizing.run(entry.model, entry.inputs)
    finally:
        optimizing.worker.stop()
    if reply.status != "outputs" or all_match(list(map(Value, plain.value)), reply.value):
        return evidence  # The installed release does not have the fault.
    return evidence._replace(after=reply.value)


def _version(witness: Witness) -> str:
    return names.public_versions([witness.worker.facts["version"]])[0]


def _as_recorded(entry: Entry) -> ResultCheck:
    """The check that the finding's kind suggests, for a result that cannot or need not be tried."""
    finding = entry.finding
    if finding.kind is Kind.INVALID_OUTPUT:
        return ResultCheck("checker", finding.message)
    if finding.kind is Kind.BREAKS_RUNTIME:
        return ResultCheck("onnxruntime", finding.message)
    right = {recorded.partition(" ")[0] for recorded in finding.right_on}
    only_reference = "onnx-reference" in right and "onnxruntime" not in right
    return ResultCheck("onnx-reference" if only_reference else "onnxruntime")


def _by_runtimes(entry: Entry, result: onnx.ModelProto, witnesses: Witnesses) -> Iterator[ResultCheck]:
    """What each runtime that gets the original right has against the result."""
    for witness in _able_to_run(entry, result, witnesses):
        yield from filter(None, [_by_runtime(entry, result, witness)])


def _able_to_run(entry: Entry, result: onnx.ModelProto, witnesses: Witnesses) -> Iterator[Witness]:
    for witness in (witnesses.onnxruntime, witnesses.reference):
        if max(opset_of(entry.model), opset_of(result)) <= witness.max_opset:
            yield witness


def _check_by(witness: Witness) -> Literal["onnxruntime", "onnx-reference"]:
    return "onnxruntime" if witness.name == "onnxruntime" else "onnx-reference"


def _by_a_changed_output(entry: Entry, result: onnx.ModelProto, witness: Witness) -> ResultCheck | None:
    """The check by a runtime that gets the original wrong, but gives the recorded outputs for the result."""
    if not entry.finding.actual:
        return None
    before = witness.run(entry.model, entry.inputs)
    after = witness.run(result, inputs_for(result, entry.inputs))
    if before.status != "outputs" or after.status != "outputs":
        return None
    if not _is_recorded(entry, after.value) or _is_recorded(entry, before.value):
        return None
    return ResultCheck(
        _check_by(witness),
        before=before.value,
        after=after.value,
        version=_version(witness),
        is_wrong_before=True,
    )


def _answer_that_fits(entry: Entry, outputs: list[np.ndarray]) -> Sequence[Value] | None:
    answers = (answer.outputs for answer in entry.truth.answers)
    return next((answer for answer in answers if all_match(answer, outputs)), None)


def _by_runtime(entry: Entry, result: onnx.ModelProto, witness: Witness) -> ResultCheck | None:
    check = _check_by(witness)
    before = witness.run(entry.model, entry.inputs)
    if before.status != "outputs":
        return None
    right = _answer_that_fits(entry, before.value)
    if right is None:
        return None
    after = witness.run(result, inputs_for(result, entry.inputs))
    if after.status == "error" and NO_KERNEL not in after.value:
        return ResultCheck(check, after.value, before.value, version=_version(witness))
    if after.status != "outputs" or all_match(right, after.value):
        return None
    return ResultCheck(check, before=before.value, after=after.value, version=_version(witness))
