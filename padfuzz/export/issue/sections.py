"""The text of a bug report about one example: its summary, what is expected and why, and what happens.

The functions here return Markdown. `evidence` is None unless the script compares with the original model.
"""

from __future__ import annotations

import re
import textwrap
from itertools import pairwise

import numpy as np
import onnx
from msgspec.structs import replace

from padfuzz.export import text
from padfuzz.export.driver import is_by_a_rewrite, module_of, role_of
from padfuzz.export.issue import names, observations, script, spec_text
from padfuzz.export.issue.assertions import is_unchanged, wrong_outputs
from padfuzz.export.issue.evidence import NO_KERNEL, ResultCheck
from padfuzz.export.repeats import hang_seconds, may_crash_by_chance
from padfuzz.export.rewrite_checks import recorded_result
from padfuzz.judge.outputs import is_partly_open
from padfuzz.judge.validity import checker_error
from padfuzz.judge.verdict import Kind, Oracle
from padfuzz.model.case import Node
from padfuzz.model.decode import opset_of
from padfuzz.ops import AMBIGUITIES, CONSTANT
from padfuzz.store.entry import Entry
from padfuzz.targets import registry
from padfuzz.targets.base import NO_REASON, Role
from padfuzz.targets.hints import is_threaded
from padfuzz.triage.wording.openings import changes_the_inputs, symptom_of, wrong_further_output
from padfuzz.triage.wording.rules import holds_at, op_rule

_IR = "https://onnx.ai/onnx/repo-docs/IR.html"
_MOST_NAMED_OPS = 5
_MOST_LISTED = 150
"""The elements of an output that are still listed in full."""
_MOST_ROWS = 20
_SHORTEST_ROW = 3
"""Each row of an output gets a line of its own, unless there are more rows or they have fewer elements."""
_MOST_SHOWN_ANSWERS = 3
_MOST_SHOWN_INNER = 24
"""The elements of an intermediate value that is still worth following by hand."""
_MOST_SHOWN_NODES = 20
"""The nodes of a result that a reader would still go through."""
_HEADER_NOISE = re.compile(r",\n +(?:metadata_props: \[.*\]|producer_(?:name|version): \".*\")")
"""The lines of a printed model in which an optimizer tells of itself."""
_LINE_END = 250
"""The characters that are kept at each end of an error's line. Between them lies a dump or a signature."""
_NOT_CHECKED = (
    "That output was not checked against the spec, and may itself be wrong. This report is only about the "
    "change."
)
"""What is said of an expected output that is only a runtime's for the original model."""
_WRONG = {
    Kind.WRONG_VALUE: "wrong values",
    Kind.WRONG_SHAPE: "an output of the wrong shape",
    Kind.WRONG_DTYPE: "an output of the wrong type",
}
_FAILS = {Kind.ERROR: "raises an error", Kind.CRASH: "crashes", Kind.HANG: "hangs"}
_WITHOUT_FAILING = {
    Role.OPTIMIZER: "The model is optimized, or else left as it is.",
    Role.CONVERTER: "The model is converted to a valid one that computes the same.",
    Role.SHAPES: "The model's shapes are inferred, or else left unknown.",
    None: "The model is handled like any other.",
}
_OF_A_RESULT = {
    Kind.INVALID_OUTPUT: "an invalid one",
    Kind.BREAKS_RUNTIME: "one that onnxruntime cannot load",
    Kind.MAKES_AMBIGUOUS: "one for which the spec does not guarantee the same output",
    Kind.CHANGES_READING: "one for which onnxruntime gives another output",
    Kind.WRONG_VALUE: "one that computes other values",
    Kind.WRONG_SHAPE: "one whose output has another shape",
    Kind.WRONG_DTYPE: "one whose output has another type",
}


def _nodes(entry: Entry) -> list[Node]:
    return [node for node in entry.trial.case.nodes if node.op != CONSTANT]


def _ops(entry: Entry) -> list[str]:
    return list(dict.fromkeys(node.op for node in _nodes(entry)))


def _the_model(entry: Entry) -> str:
    """The example in a few words, such as "a model of Pad → MaxPool (opset 13)"."""
    nodes, ops = _nodes(entry), [text.prose(op) for op in _ops(entry)]
    opset = f"(opset {entry.trial.case.opset})"
    if len(nodes) == 1:
        constants = f" besides {CONSTANT} nodes" if len(entry.trial.case.nodes) > 1 else ""
        return f"a model with a single {ops[0]} node{constants} {opset}"
    is_chain = all(set(a.outputs) & set(b.inputs) for a, b in pairwise(nodes))
    if nodes and is_chain and len(nodes) <= _MOST_NAMED_OPS:
        return f"a model of {' → '.join(text.prose(node.op) for node in nodes)} {opset}"
    if 0 < len(ops) <= _MOST_NAMED_OPS:
        if len(ops) == 1:
            return f"a model of {len(nodes)} {ops[0]} nodes {opset}"
        return f"a model of {len(nodes)} nodes with {names.both(ops)} {opset}"
    return f"a model of {len(entry.trial.case.nodes)} nodes {opset}"


def summary(entry: Entry, evidence: ResultCheck | None, source: str) -> str:
    """What goes wrong, and what that may be owed to. `source` is the report's script."""
    sentences = [_symptom(entry, evidence, source)]
    if evidence and evidence.folded_by:
        sentences.append(
            f"It folds constants with onnxruntime, and {evidence.folded_by} gives the same wrong output for "
            "the original. So the fix may belong in onnxruntime."
        )
    if is_threaded(entry.trial.model) and role_of(entry.finding) is Role.RUNTIME:
        sentences.append("It was seen with several threads, so it may not show on a single core.")
    return " ".join(sentences)


def _symptom(entry: Entry, evidence: ResultCheck | None, source: str) -> str:
    """What goes wrong, in a sentence or two."""
    finding, role = entry.finding, role_of(entry.finding)
    who, model = text.prose(names.project(finding.target)), _the_model(entry)
    if role is Role.CONVERTER:
        opset = script.target_opset(entry)
        who = f"Asked for {f'opset {opset}' if opset else 'the newest opset'}, {who}"
    elif finding.kind is Kind.CRASH and (converter := _converter(entry)):
        who = crashed_converter(entry) or f"{who} or its converter {converter}"
    elif (
        finding.target == "onnxruntime-opt" and not finding.run_with and (evidence or not finding.shared_with)
    ):
        who = f"With graph optimizations enabled (the default), {who}"
    if finding.kind is Kind.ACCEPTS_INVALID:
        return f"{who} accepts a model with an op that no opset defines."
    if finding.kind is Kind.ERROR and (words := _raised_by_the_script(finding.message, source)):
        return f"{who} fails on {model}, although the model is valid: {text.prose(words)}."
    if finding.kind in _FAILS:
        return f"{who} {_FAILS[finding.kind]} on {model}, although the model is valid."
    if role is Role.SHAPES:
        return (
            f"{who} infers the wrong {'type' if finding.kind is Kind.WRONG_DTYPE else 'shape'} for {model}."
        )
    if changes_the_inputs(finding):
        return f"{who} turns {model} into one that no longer takes the same inputs."
    if finding.kind is Kind.MAKES_AMBIGUOUS and evidence and evidence.node:
        return (
            f"{who} turns {model} into {_OF_A_RESULT[finding.kind]}. This is a question about the spec's "
            "text, and no wrong output is claimed."
        )
    if finding.kind is Kind.INVALID_OUTPUT and evidence and evidence.complaint and evidence.before:
        return f"{who} turns {model} into one on which {names.project(evidence.check)} fails."
    if role is not Role.RUNTIME:
        return f"{who} turns {model} into {_OF_A_RESULT[finding.kind]}."
    if evidence:
        return f"{who} gives another output for {model} than it does without them."
    if wrong_further_output(finding):
        return f"{who} returns {symptom_of(finding).removeprefix('give ')} for {model}."
    return f"{who} returns {_WRONG.get(finding.kind, 'the wrong number of outputs')} for {model}."


def _converter(entry: Entry) -> str:
    """The name of the separate program that converts a model for the target. Empty if there is none."""
    export = registry.info_of(module_of(entry.finding)).export
    return export.facts(entry.trial.model, entry.finding.passes).get("converter", "")


def crashed_converter(entry: Entry) -> str:
    """The name of the target's converter if it is known to be what crashes. Otherwise the empty string."""
    converter = _converter(entry) if entry.finding.kind is Kind.CRASH else ""
    return converter if entry.finding.printed.startswith(converter) else ""


def _raised_by_the_script(message: str, source: str) -> str:
    """The words of an error if they are the script's own, for a target that fails without raising."""
    own = re.findall(r'raise RuntimeError\("([^":]+)[":]', source)
    return next((words for words in own if message.startswith(f"RuntimeError: {words}")), "")


def layer(entry: Entry) -> str:
    """A sentence that introduces an ordinary example."""
    x, y = next(iter(entry.inputs.values())), entry.expected[0]
    shapes = f"an input of shape {list(x.shape)} and an output of shape {list(y.shape)}"
    finding = entry.finding
    base = [each for each in finding.right_on if each.split()[:1] == finding.shared_with.split()[:1]]
    right = names.runtimes_that_are_right(replace(finding, right_on=base))
    unlike = f" Unlike the first model, this one works in {text.prose(right[0])}." if right else ""
    return f"The same happens with {shapes}.{unlike}"


def _head(name: str, y: np.ndarray) -> str:
    return f"{text.printable(name)}: {y.dtype}{list(y.shape)}"


def _array(name: str, y: np.ndarray) -> str:
    """An array with its name, type and shape. Of a large one, the values are left out."""
    head = _head(name, y)
    if not y.size:
        return f"{head} (empty)"
    if y.size > _MOST_LISTED:
        return head
    values = np.array2string(y, 100, separator=", ", formatter={"all": str})
    values = re.sub("\n+", "\n", values)
    on_one_line = " ".join(values.split())
    if values.count("\n") >= _MOST_ROWS or (y.ndim and y.shape[-1] < _SHORTEST_ROW):
        values = textwrap.fill(on_one_line, 100)
    return f"{head} = {on_one_line}" if len(on_one_line) < 70 else f"{head} =\n{values}"


def _listed(entry: Entry, arrays: list[np.ndarray], shown: list[int]) -> str:
    outputs = entry.trial.case.outputs
    return text.fenced("\n".join(_array(outputs[i], arrays[i]) for i in shown if i < len(arrays)))


def _seen(entry: Entry, evidence: ResultCheck | None) -> list[np.ndarray]:
    """The wrong outputs that the report shows."""
    if evidence and (evidence.after or evidence.complaint):
        return evidence.after or []
    return entry.finding.wrong_outputs()


def _shown(entry: Entry, evidence: ResultCheck | None) -> list[int]:
    """The indices of the outputs that the report is about."""
    return wrong_outputs([answer.outputs for answer in entry.truth.answers], _seen(entry, evidence))


def expected(entry: Entry, evidence: ResultCheck | None) -> str:
    """What should happen."""
    finding, role = entry.finding, role_of(entry.finding)
    if entry.trial.must_refuse:
        return "An error, since the op has no definition."
    if role is not Role.RUNTIME and finding.kind in _FAILS:
        return _WITHOUT_FAILING[role]
    if evidence and finding.kind is Kind.BREAKS_RUNTIME and not evidence.after:
        return "A model that onnxruntime can still load. Leaving the original as it is would do."
    if changes_the_inputs(finding):
        return "A model that takes the same inputs as the original, and computes the same."
    if evidence and finding.kind is Kind.INVALID_OUTPUT and not evidence.after:
        return "A valid model that computes the same as the original."
    shown = _shown(entry, evidence)
    if role is Role.SHAPES:
        return _expected_types(entry, shown)
    # Of a changed reading it is known that the spec permits both outputs.
    is_unchecked = finding.oracle is Oracle.ORIGINAL and finding.kind is not Kind.CHANGES_READING
    if evidence and evidence.before and not evidence.is_wrong_before:
        how = "Without optimizations" if role is Role.RUNTIME else "For the original model"
        before = f"{how}, {evidence.runtime} gives:\n\n{_listed(entry, evidence.before, shown)}"
        if is_unchecked:
            return f"An output that does not change. {before}\n\n{_NOT_CHECKED}"
        return before
    first, *others = dict.fromkeys(
        _listed(entry, [value.array for value in answer.outputs], shown) for answer in entry.truth.answers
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
            inputs = "\n".join(_array(name, x) for name, x in entry.inputs.items())
            parts += ["That is for this input:", text.fenced(inputs)]
        if evidence.before:
            parts += [
                f"{evidence.runtime} gets the original wrong too:",
                _listed(entry, evidence.before, shown),
            ]
    elif right := names.runtimes_that_are_right(finding):
        who, ending = text.prose(names.both(right)), "s" if len(right) == 1 else ""
        if _permits_other_outputs(entry):  # It is not known which of them each runtime gives.
            parts.append(f"{who} give{ending} an output that the spec permits.")
        else:
            parts.append(f"This is what {who} return{ending}.")
    return "\n\n".join(parts)


def _expected_types(entry: Entry, shown: list[int]) -> str:
    """The types and shapes of the outputs, without the values, which have no part in shape inference."""
    outputs, names_of = entry.truth.answers[0].outputs, entry.trial.case.outputs
    lines = [_head(names_of[i], outputs[i].array) for i in shown]
    when = observations.for_which_sizes(entry.model.graph, entry.inputs)
    return f"The model gives this{when}:\n\n" + text.fenced("\n".join(lines))


def _permits_other_outputs(entry: Entry) -> bool:
    answers = entry.truth.answers
    return len(answers) > 1 or any(map(is_partly_open, answers[0].outputs))


def reason(entry: Entry, evidence: ResultCheck | None) -> str:
    """Why the spec asks for that, with links to it."""
    finding, role, opset = entry.finding, role_of(entry.finding), entry.trial.case.opset
    if entry.trial.must_refuse:
        return ""
    ops = [node.op for node in _nodes(entry)]
    links = names.both([names.spec_link(op, opset) for op in _ops(entry)] or [CONSTANT])
    rule = op_rule(finding, ops, by_rewrite=is_by_a_rewrite(finding))
    if rule and not (holds_at(rule, opset) and finding.oracle is Oracle.INTERPRETER):
        rule = None
    if finding.kind is Kind.CHANGES_READING:
        parts = [
            f"The spec ({links}) leaves room for both outputs, but optimizing should not change which one a "
            f"model gives. {_open_points(entry)}"
        ]
    elif rule:
        parts = [f"{rule.text} See {names.spec_link(rule.op, opset)}."]
    elif finding.kind in _WRONG and finding.oracle is Oracle.INTERPRETER:
        parts = [f"This follows from the definition{'s' if len(_ops(entry)) > 1 else ''} of {links}."]
    else:
        checked = "" if checker_error(entry.trial.model, full=True) else ", and passes `onnx.checker`"
        parts = [f"The {'original' if evidence else 'model'} follows the spec of {links}{checked}."]
    # A rule says just what matters, and so does the point that an ambiguous result leaves open.
    if not (rule or finding.misreading or finding.kind is Kind.MAKES_AMBIGUOUS):
        parts += spec_text.quotations(entry)
    parts += _rules_of_the_format(entry)
    if finding.kind in _WRONG and not finding.measured:
        parts += _inner_values(entry)
    if finding.strict:
        parts.append(f"This goes by the newest text of the spec. That of opset {opset} does not settle it.")
    if _permits_other_outputs(entry) and not evidence and (finding.kind in _WRONG or role is Role.RUNTIME):
        points = _open_points(entry) if finding.kind in _WRONG else ""  # They have no bearing on an error.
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


def _open_points(entry: Entry) -> str:
    """What the spec does not settle about the example."""
    return _left_open(sorted(entry.truth.ambiguities))


def _left_open(ambiguities: list[str]) -> str:
    """The words for some ambiguities. Many are questions, which must not seem to be put to the reader."""
    points = " ".join(AMBIGUITIES[name] for name in ambiguities if name in AMBIGUITIES)
    return f"(What the spec leaves open: {points})" if "?" in points else points


def _inner_values(entry: Entry) -> list[str]:
    """The values between the nodes, by which a reader can follow a short chain."""
    case, values = entry.trial.case, entry.truth.values
    read = {name for node in case.nodes for name in node.inputs}.intersection(case.inner_names)
    inner = [(node.op, name) for node in _nodes(entry) for name in node.outputs if name in read]
    if not 0 < len(inner) < _MOST_NAMED_OPS or any(name not in values for _, name in inner):
        return []
    if any(values[name].size > _MOST_SHOWN_INNER for _, name in inner):
        return []
    lines = [f"{_array(name, values[name])}  (output of {op})" for op, name in inner]
    return ["The values between the nodes are:", text.fenced("\n".join(lines))]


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
        if converter := _converter(entry):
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
    outputs = _seen(entry, evidence)
    if not outputs or len(outputs) != len(entry.expected):
        if finding.kind is Kind.CHANGES_READING:
            return "With optimizations, the output differs, and the script's assertion fails."
        if registry.info_of(module_of(finding)).export.wraps_errors:
            return _error(finding.message.removeprefix("RuntimeError: "))
        return _error(finding.message)
    parts = [_listed(entry, outputs, _shown(entry, evidence))]
    if finding.kind is Kind.WRONG_VALUE and max(y.size for y in outputs) > _MOST_SHOWN_INNER:
        parts.append(f"The first difference: {text.prose(finding.message)}.")
    if finding.kind is Kind.WRONG_VALUE and not finding.measured and not _permits_other_outputs(entry):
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
    shown, runtime = _shown(entry, evidence), evidence.runtime
    if evidence.complaint:
        who = "`onnx.checker` rejects it" if evidence.check == "checker" else f"{runtime} fails on it"
        parts += [f"{who}:", _error(evidence.complaint)]
    elif evidence.after:
        parts += [f"For that, {runtime} gives:", _listed(entry, evidence.after, shown)]
    elif finding.actual:
        parts += ["By the spec, that computes:", _listed(entry, finding.wrong_outputs(), shown)]
    if evidence.node and result:
        link = names.spec_link(evidence.node.op_type, opset_of(result))
        if finding.kind is Kind.INVALID_OUTPUT:
            parts.append(f"{link} does not provide for that: {text.prose(finding.message)}.")
        elif finding.kind is Kind.MAKES_AMBIGUOUS:
            opened = _left_open(re.findall(r"[\w-]+", finding.message))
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
