"""The part of a bug report that says what should happen, and why.

The functions here return Markdown. `evidence` is None unless the script compares with the original model.
"""

from __future__ import annotations

from padfuzz.export import text
from padfuzz.export.driver import is_by_a_rewrite, role_of
from padfuzz.export.issue import names, observations, script, spec_text
from padfuzz.export.issue.arrays import (
    MOST_SHOWN_INNER,
    array_heading,
    listed_outputs,
    printed_array,
    shown_indices,
)
from padfuzz.export.issue.evidence import ResultCheck
from padfuzz.export.issue.example import (
    FAILURES,
    MOST_NAMED_OPS,
    WRONG_OUTPUTS,
    nodes_of,
    open_points,
    ops_of,
    permits_other_outputs,
)
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import Kind, Oracle
from padfuzz.ops import CONSTANT
from padfuzz.store.entry import Entry
from padfuzz.targets.base import Role
from padfuzz.triage.wording.openings import changes_the_inputs
from padfuzz.triage.wording.rules import holds_at, op_rule

_IR = "https://onnx.ai/onnx/repo-docs/IR.html"
_MOST_SHOWN_ANSWERS = 3
_NOT_CHECKED = (
    "That output was not checked against the spec, and may itself be wrong. This report is only about the "
    "change."
)
"""What is said of an expected output that is only a runtime's for the original model."""
_WITHOUT_FAILING = {
    Role.OPTIMIZER: "The model is optimized, or else left as it is.",
    Role.CONVERTER: "The model is converted to a valid one that computes the same.",
    Role.SHAPES: "The model's shapes are inferred, or else left unknown.",
    None: "The model is handled like any other.",
}


def expected(entry: Entry, evidence: ResultCheck | None) -> str:
    """What should happen."""
    finding, role = entry.finding, role_of(entry.finding)
    if entry.trial.must_refuse:
        return "An error, since the op has no definition."
    if role is not Role.RUNTIME and finding.kind in FAILURES:
        return _WITHOUT_FAILING[role]
    if evidence and finding.kind is Kind.BREAKS_RUNTIME and not evidence.after:
        return "A model that onnxruntime can still load. Leaving the original as it is would do."
    if changes_the_inputs(finding):
        return "A model that takes the same inputs as the original, and computes the same."
    if evidence and finding.kind is Kind.INVALID_OUTPUT and not evidence.after:
        return "A valid model that computes the same as the original."
    shown = shown_indices(entry, evidence)
    if role is Role.SHAPES:
        return _expected_types(entry, shown)
    # Of a changed reading it is known that the spec permits both outputs.
    is_unchecked = finding.oracle is Oracle.ORIGINAL and finding.kind is not Kind.CHANGES_READING
    if evidence and evidence.before and not evidence.is_wrong_before:
        how = "Without optimizations" if role is Role.RUNTIME else "For the original model"
        before = f"{how}, {evidence.runtime} gives:\n\n{listed_outputs(entry, evidence.before, shown)}"
        if is_unchecked:
            return f"An output that does not change. {before}\n\n{_NOT_CHECKED}"
        return before
    first, *others = dict.fromkeys(
        listed_outputs(entry, [value.array for value in answer.outputs], shown)
        for answer in entry.truth.answers
    )
    parts = [first]
    if len(others) < _MOST_SHOWN_ANSWERS:
        parts += [f"Or, by another reading of the spec:\n\n{other}" for other in others]
    if script.may_refuse(entry):
        parts.append("An error would do too, since the spec does not settle this case.")
    if is_unchecked and not (evidence and evidence.is_wrong_before):  # Only the spec can have shown that.
        parts.append(_NOT_CHECKED)
    if evidence:
        source = "By the spec, the" if evidence.is_wrong_before or not is_unchecked else "The"
        parts.insert(0, f"{source} original computes this, and so should the result:")
        if evidence.check in ("checker", "node") and entry.inputs:  # The script has no inputs.
            inputs = "\n".join(printed_array(name, x) for name, x in entry.inputs.items())
            parts += ["That is for this input:", text.fenced(inputs)]
        if evidence.before:
            parts += [
                f"{evidence.runtime} gets the original wrong too:",
                listed_outputs(entry, evidence.before, shown),
            ]
    elif right := names.runtimes_that_are_right(finding):
        who, ending = text.prose(names.both(right)), "s" if len(right) == 1 else ""
        if permits_other_outputs(entry):  # It is not known which of them each runtime gives.
            parts.append(f"{who} give{ending} an output that the spec permits.")
        else:
            parts.append(f"This is what {who} return{ending}.")
    return "\n\n".join(parts)


def _expected_types(entry: Entry, shown: list[int]) -> str:
    """The types and shapes of the outputs, without the values, which have no part in shape inference."""
    outputs, names_of = entry.truth.answers[0].outputs, entry.trial.case.outputs
    lines = [array_heading(names_of[i], outputs[i].array) for i in shown]
    when = observations.for_which_sizes(entry.model.graph, entry.inputs)
    return f"The model gives this{when}:\n\n" + text.fenced("\n".join(lines))


def reason(entry: Entry, evidence: ResultCheck | None) -> str:
    """Why the spec asks for that, with links to it."""
    finding, role, opset = entry.finding, role_of(entry.finding), entry.trial.case.opset
    if entry.trial.must_refuse:
        return ""
    ops = [node.op for node in nodes_of(entry)]
    links = names.both([names.spec_link(op, opset) for op in ops_of(entry)] or [CONSTANT])
    rule = op_rule(finding, ops, by_rewrite=is_by_a_rewrite(finding))
    if rule and not (holds_at(rule, opset) and finding.oracle is Oracle.INTERPRETER):
        rule = None
    if finding.kind is Kind.CHANGES_READING:
        parts = [
            f"The spec ({links}) leaves room for both outputs, but optimizing should not change which one a "
            f"model gives. {open_points(entry)}"
        ]
    elif rule:
        parts = [f"{rule.text} See {names.spec_link(rule.op, opset)}."]
    elif finding.kind in WRONG_OUTPUTS and finding.oracle is Oracle.INTERPRETER:
        parts = [f"This follows from the definition{'s' if len(ops_of(entry)) > 1 else ''} of {links}."]
    else:
        checked = "" if checker_error(entry.trial.model, full=True) else ", and passes `onnx.checker`"
        parts = [f"The {'original' if evidence else 'model'} follows the spec of {links}{checked}."]
    # A rule says just what matters, and so does the point that an ambiguous result leaves open.
    if not (rule or finding.misreading or finding.kind is Kind.MAKES_AMBIGUOUS):
        parts += spec_text.quotations(entry)
    parts += _rules_of_the_format(entry)
    if finding.kind in WRONG_OUTPUTS and not finding.measured:
        parts += _inner_values(entry)
    if finding.strict:
        parts.append(f"This goes by the newest text of the spec. That of opset {opset} does not settle it.")
    if (
        permits_other_outputs(entry)
        and not evidence
        and (finding.kind in WRONG_OUTPUTS or role is Role.RUNTIME)
    ):
        points = (
            open_points(entry) if finding.kind in WRONG_OUTPUTS else ""
        )  # They have no bearing on an error.
        parts.append(f"The script accepts every output that the spec permits. {points}".rstrip())
    if agreement := finding.agreement:
        witnesses = text.prose(names.both(map(names.with_version, agreement.witnesses)))
        where = f"At opset {agreement.opset}, " if agreement.opset else "Note that "
        other = "the output reported below" if agreement.with_target else "another output"
        verdict = (
            "which the spec allows too" if agreement.readings else "so the case rests on the spec's text"
        )
        parts.append(f"{where}{witnesses} both give {other}, {verdict}.")
    elif alike := [
        names.with_version(other) for other in finding.wrong_alike_on if other != finding.shared_with
    ]:
        parts.append(
            f"Note that {text.prose(names.both(alike))} also give{'s' if len(alike) == 1 else ''} the output "
            "reported below, so the case rests on the spec's text."
        )
    return "\n\n".join(part.strip() for part in parts)


def _rules_of_the_format(entry: Entry) -> list[str]:
    """The rules of the ONNX format that the example relies on, and that a reader might doubt."""
    rules = []
    initializers = {tensor.name for tensor in entry.model.graph.initializer}
    if overridden := [text.code(name) for name in entry.inputs if name in initializers]:
        rules.append(
            f"An initializer that is also a graph input ({', '.join(overridden)}) is only a "
            f"[default value]({_IR}#graphs), which the value that is fed replaces."
        )
    if any(node.input[-1:] == [""] or node.output[-1:] == [""] for node in entry.model.graph.node):
        rules.append(
            f"An [optional input or output]({_IR}#optional-inputs-and-outputs) may be left out by giving it "
            "an empty name, also in the last position."
        )
    return rules


def _inner_values(entry: Entry) -> list[str]:
    """The values between the nodes, by which a reader can follow a short chain."""
    case, values = entry.trial.case, entry.truth.values
    read = {name for node in case.nodes for name in node.inputs}.intersection(case.inner_names)
    inner = [(node.op, name) for node in nodes_of(entry) for name in node.outputs if name in read]
    if not 0 < len(inner) < MOST_NAMED_OPS or any(name not in values for _, name in inner):
        return []
    if any(values[name].size > MOST_SHOWN_INNER for _, name in inner):
        return []
    lines = [f"{printed_array(name, values[name])}  (output of {op})" for op, name in inner]
    return ["The values between the nodes are:", text.fenced("\n".join(lines))]
