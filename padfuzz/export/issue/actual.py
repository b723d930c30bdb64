"""The part of a bug report that says what happens.

The functions here return Markdown. `evidence` is None unless the script compares with the original model.
"""

from __future__ import annotations

import re

import onnx

from padfuzz.export import text
from padfuzz.export.driver import module_of, role_of
from padfuzz.export.issue import names, observations, spec_text
from padfuzz.export.issue.arrays import MOST_SHOWN_INNER, listed_outputs, seen_outputs, shown_indices
from padfuzz.export.issue.assertions import is_unchanged
from padfuzz.export.issue.evidence import NO_KERNEL, ResultCheck
from padfuzz.export.issue.example import left_open, permits_other_outputs
from padfuzz.export.issue.summary import converter_of, crashed_converter
from padfuzz.export.repeats import hang_seconds, may_crash_by_chance
from padfuzz.export.rewrite_checks import recorded_result
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import Kind
from padfuzz.model.decode import opset_of
from padfuzz.store.entry import Entry
from padfuzz.targets import registry
from padfuzz.targets.base import NO_REASON, Role

_MOST_SHOWN_NODES = 20
"""The nodes of a result that a reader would still go through."""
_HEADER_NOISE = re.compile(r",\n +(?:metadata_props: \[.*\]|producer_(?:name|version): \".*\")")
"""The lines of a printed model in which an optimizer tells of itself."""
_LINE_END = 250
"""The characters that are kept at each end of an error's line. Between them lies a dump or a signature."""


def _error(message: str) -> str:
    """An error message as a code block, without a dump of the graph and without padfuzz's remarks."""
    lines = [
        line for line in message.replace(NO_REASON, "").split("\n") if not line.startswith("(raised as ")
    ]
    cut = [re.sub(rf"^(.{{{_LINE_END}}}).{{10,}}(.{{{_LINE_END}}})$", r"\1 [...] \2", line) for line in lines]
    return text.fenced("\n".join(cut))


def actual(entry: Entry, evidence: ResultCheck | None) -> str:
    """What happens."""
    finding, role = entry.finding, role_of(entry.finding)
    if finding.kind is Kind.HANG:
        return f"It has not finished after {hang_seconds(finding)} seconds."
    if finding.kind is Kind.CRASH:
        is_killed = finding.message.startswith("killed by")
        who = "The process"
        if converter := converter_of(entry):
            who = crashed_converter(entry) or f"The process or {converter}"
        elif registry.info_of(module_of(finding)).spawns:
            who = "The process, or a program that it runs,"
        parts = [f"{who} is {text.prose(finding.message)}." if is_killed else _error(finding.message)]
        if finding.printed and not crashed_converter(entry):  # Those words would be padfuzz's own.
            parts += ["Its last output is:", text.fenced(finding.printed)]
        if may_crash_by_chance(finding):
            parts.append("This may be a memory fault, so some runs may fail in another way or not at all.")
        return "\n\n".join(parts)
    if finding.kind is Kind.ACCEPTS_INVALID:
        return "There is no error." if role is Role.RUNTIME else "The op is removed, with no error."
    if evidence and role is not Role.RUNTIME:
        return _of_a_result(entry, evidence)
    outputs = seen_outputs(entry, evidence)
    if not outputs or len(outputs) != len(entry.expected):
        if finding.kind is Kind.CHANGES_READING:
            return "With optimizations, the output differs, and the script's assertion fails."
        if registry.info_of(module_of(finding)).export.wraps_errors:
            return _error(finding.message.removeprefix("RuntimeError: "))
        return _error(finding.message)
    parts = [listed_outputs(entry, outputs, shown_indices(entry, evidence))]
    if finding.kind is Kind.WRONG_VALUE and max(y.size for y in outputs) > MOST_SHOWN_INNER:
        parts.append(f"The first difference: {text.prose(finding.message)}.")
    if finding.kind is Kind.WRONG_VALUE and not finding.measured and not permits_other_outputs(entry):
        parts += observations.small_difference(entry.truth.answers[0].outputs, outputs)
    return "\n\n".join(parts)


def _of_a_result(entry: Entry, evidence: ResultCheck) -> str:
    """What an optimizer or a converter makes of the example, and how that is seen to be wrong."""
    finding, result = entry.finding, recorded_result(entry)
    parts = _the_result(finding.graph_after or "", result)
    if result and finding.kind in (Kind.INVALID_OUTPUT, Kind.BREAKS_RUNTIME):
        parts += observations.damage(entry.model, result, entry.truth.values)
        # A tool's complaint says it better: padfuzz may have stopped at another node, or at a consequence.
        if not (evidence.node or evidence.complaint):
            parts.append(f"What is wrong with it: {text.prose(finding.message)}.")
    if (
        result
        and finding.kind is Kind.BREAKS_RUNTIME
        and not checker_error(result.SerializeToString(), full=True)
    ):
        lacks = ", but has a node for which onnxruntime has no kernel" if NO_KERNEL in finding.message else ""
        parts.append(f"It passes `onnx.checker`{lacks}.")
    shown, runtime = shown_indices(entry, evidence), evidence.runtime
    if evidence.complaint:
        who = "`onnx.checker` rejects it" if evidence.check == "checker" else f"{runtime} fails on it"
        parts += [f"{who}:", _error(evidence.complaint)]
    elif evidence.after:
        parts += [f"For that, {runtime} gives:", listed_outputs(entry, evidence.after, shown)]
    elif finding.actual:
        parts += ["By the spec, that computes:", listed_outputs(entry, finding.wrong_outputs(), shown)]
    if evidence.node and result:
        link = names.spec_link(evidence.node.op_type, opset_of(result))
        if finding.kind is Kind.INVALID_OUTPUT:
            parts.append(f"{link} does not provide for that: {text.prose(finding.message)}.")
        elif finding.kind is Kind.MAKES_AMBIGUOUS:
            opened = left_open(re.findall(r"[\w-]+", finding.message))
            parts.append(f"{link} does not guarantee the original's output. {opened}".strip())
            parts += spec_text.changes(evidence.node, entry.trial.case.opset, opset_of(result))
    if evidence.check == "node" and result:
        what = (
            "that the conversion changes more than the opset"
            if is_unchanged(entry.model, result)
            else "that the result has other nodes, which a fix of its constants alone would not pass"
        )
        parts.append(f"The checker and the runtimes do not show this, so the script only checks {what}.")
    return "\n\n".join(parts) or _error(finding.message)


def _the_result(printed: str, result: onnx.ModelProto | None) -> list[str]:
    """The rewritten model in ONNX's text format, or only its size if it is too long to read."""
    if result and len(result.graph.node) > _MOST_SHOWN_NODES:
        return [f"The result has {len(result.graph.node)} nodes. `onnx.printer.to_text(result)` lists them."]
    if not printed:
        return []
    as_in_the_script = re.sub(r"(?m)^padfuzz \(", "test (", _HEADER_NOISE.sub("", printed))
    return ["The result is:", text.fenced(as_in_the_script)]
