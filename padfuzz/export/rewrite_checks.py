"""Chooses the shortest test that shows what is wrong with an optimizer's or a converter's result.

The result is the one that the finding records. onnx's checker may reject it, or a runtime may get the
original right and the result wrong. That is tried, since a runtime's own faults can hide the optimizer's.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx

from padfuzz.errors import TargetUnavailable
from padfuzz.export.expected import permitted_answers
from padfuzz.isolation.worker import Job, Reply, Worker
from padfuzz.judge.compare import all_match, difference
from padfuzz.judge.gaps import stated_reason
from padfuzz.judge.validity import checker_error, inputs_for
from padfuzz.judge.verdict import Kind
from padfuzz.model.decode import opset_of
from padfuzz.store.entry import Entry
from padfuzz.targets import registry

ONNXRUNTIME = "onnxruntime"
REFERENCE = "onnx-reference"
_SECONDS = 30
"""Ample for onnx.reference on a reduced example."""


class RewriteCheck(NamedTuple):
    """How a test judges a rewritten model."""

    full_check: bool
    """It runs onnx's full check, which the original passes."""
    runtime: str = ""
    """The runtime on which it runs the result, if any."""
    shows_fault: bool = True
    """The checker and that runtime are enough to show the fault."""


def choose(entry: Entry, runtimes: Sequence[str] = (ONNXRUNTIME, REFERENCE)) -> RewriteCheck:
    """The test for an entry of a rewriting target. `runtimes` are those that it may use, the best first."""
    kind = entry.finding.kind
    full_check = not checker_error(entry.trial.model, full=True)
    if kind in (Kind.ERROR, Kind.CRASH, Kind.HANG):
        return RewriteCheck(full_check)
    if kind in (Kind.BREAKS_RUNTIME, Kind.CHANGES_READING):  # These are claims about onnxruntime.
        return RewriteCheck(full_check, ONNXRUNTIME, shows_fault=ONNXRUNTIME in runtimes)
    result = recorded_result(entry)
    # A runtime takes one side of an ambiguity, and so cannot show that the result has several answers.
    if result is None or kind is Kind.MAKES_AMBIGUOUS:
        return RewriteCheck(full_check, shows_fault=False)
    if kind is Kind.INVALID_OUTPUT and checker_error(result.SerializeToString(), full=full_check):
        return RewriteCheck(full_check)
    for runtime in runtimes:
        if _shows_fault(runtime, entry, result):
            return RewriteCheck(full_check, runtime)
    return RewriteCheck(full_check, shows_fault=False)


def recorded_result(entry: Entry) -> onnx.ModelProto | None:
    """The rewritten model. None if there is none, or if its text cannot be parsed."""
    try:
        return onnx.parser.parse_model(entry.finding.graph_after or "")
    except (onnx.parser.ParseError, ValueError, IndexError):  # C++ raises the last two on a number.
        return None


def offending_node(entry: Entry, result: onnx.ModelProto) -> onnx.NodeProto | None:
    """The node of the result that is most likely at fault: a new one, and of the finding's own op.

    Only a converter can be wrong to leave a node as it is. A node that holds a tensor or a graph is left out.
    """
    nodes = [node for node in result.graph.node if not _holds_data(node)]
    if opset_of(result) == opset_of(entry.model):
        old = [(node.op_type, attributes_of(node)) for node in entry.model.graph.node]
        nodes = [node for node in nodes if (node.op_type, attributes_of(node)) not in old]
    return max(reversed(nodes), key=lambda node: node.op_type in entry.finding.trigger.ops, default=None)


def _holds_data(node: onnx.NodeProto) -> bool:
    return any(attribute.HasField("t") or attribute.HasField("g") for attribute in node.attribute)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    """A node's attributes by name, as an export reads them."""
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def _shows_fault(runtime: str, entry: Entry, result: onnx.ModelProto) -> bool:
    """Whether a runtime gets the original right, and fails on the result in the way that the finding says."""
    module = registry.module_of(runtime)
    jobs = [
        Job("run", entry.trial.model, entry.inputs),
        Job("run", result.SerializeToString(), inputs_for(result, entry.inputs)),
    ]
    worker = Worker(sys.executable, module)  # An invalid model may crash the runtime.
    try:
        before, after = worker.ask(jobs, _SECONDS)
    except TargetUnavailable:
        return False
    finally:
        worker.stop()
    answers = permitted_answers(entry, rewritten=True)

    def is_right(reply: Reply) -> bool:
        return reply.status == "outputs" and any(all_match(answer, reply.value) for answer in answers)

    if not is_right(before) or is_right(after):
        return False
    is_invalid = entry.finding.kind is Kind.INVALID_OUTPUT
    if after.status == "error":  # If the runtime only lacks an op, it would refuse a right result too.
        return is_invalid and not stated_reason(after.value, registry.info_of(module).refusals)
    if after.status != "outputs":
        return False
    return is_invalid or difference(answers, after.value)[0] is entry.finding.kind
