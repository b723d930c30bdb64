"""The opening of a bug report, which says what goes wrong with its example.

The functions here return Markdown. `evidence` is None unless the script compares with the original model.
"""

from __future__ import annotations

import re

from msgspec.structs import replace

from padfuzz.export import text
from padfuzz.export.driver import module_of, role_of
from padfuzz.export.issue import names, script
from padfuzz.export.issue.evidence import ResultCheck
from padfuzz.export.issue.example import FAILURES, WRONG_OUTPUTS, the_model
from padfuzz.judge.verdict import Kind
from padfuzz.store.entry import Entry
from padfuzz.targets import registry
from padfuzz.targets.base import Role
from padfuzz.targets.hints import is_threaded
from padfuzz.triage.wording.openings import changes_the_inputs, symptom_of, wrong_further_output

_OF_A_RESULT = {
    Kind.INVALID_OUTPUT: "an invalid one",
    Kind.BREAKS_RUNTIME: "one that onnxruntime cannot load",
    Kind.MAKES_AMBIGUOUS: "one for which the spec does not guarantee the same output",
    Kind.CHANGES_READING: "one for which onnxruntime gives another output",
    Kind.WRONG_VALUE: "one that computes other values",
    Kind.WRONG_SHAPE: "one whose output has another shape",
    Kind.WRONG_DTYPE: "one whose output has another type",
}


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
    who, model = text.prose(names.project(finding.target)), the_model(entry)
    if role is Role.CONVERTER:
        opset = script.target_opset(entry)
        who = f"Asked for {f'opset {opset}' if opset else 'the newest opset'}, {who}"
    elif finding.kind is Kind.CRASH and (converter := converter_of(entry)):
        who = crashed_converter(entry) or f"{who} or its converter {converter}"
    elif (
        finding.target == "onnxruntime-opt" and not finding.run_with and (evidence or not finding.shared_with)
    ):
        who = f"With graph optimizations enabled (the default), {who}"
    if finding.kind is Kind.ACCEPTS_INVALID:
        return f"{who} accepts a model with an op that no opset defines."
    if finding.kind is Kind.ERROR and (words := _raised_by_the_script(finding.message, source)):
        return f"{who} fails on {model}, although the model is valid: {text.prose(words)}."
    if finding.kind in FAILURES:
        return f"{who} {FAILURES[finding.kind]} on {model}, although the model is valid."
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
    return f"{who} returns {WRONG_OUTPUTS.get(finding.kind, 'the wrong number of outputs')} for {model}."


def converter_of(entry: Entry) -> str:
    """The name of the separate program that converts a model for the target. Empty if there is none."""
    export = registry.info_of(module_of(entry.finding)).export
    return export.facts(entry.trial.model, entry.finding.passes).get("converter", "")


def crashed_converter(entry: Entry) -> str:
    """The name of the target's converter if it is known to be what crashes. Otherwise the empty string."""
    converter = converter_of(entry) if entry.finding.kind is Kind.CRASH else ""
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
