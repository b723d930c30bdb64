"""Quotes what the spec itself says of the conditions of a fault, from the schemas of the installed onnx."""

from __future__ import annotations

import re
from collections.abc import Iterator

import onnx

from padfuzz.export import text
from padfuzz.export.issue import names
from padfuzz.judge.verdict import Kind
from padfuzz.plans.storage import CONSTANTS
from padfuzz.store.entry import Entry
from padfuzz.triage.wording import highlights
from padfuzz.triage.wording.highlights import Weight

_MOST_QUOTATIONS = 2
_LONGEST_QUOTATION = 330
"""In characters. A longer text is left to the link."""
_SHORTEST_DESCRIPTION = 100
"""In characters. A shorter description of an attribute or an input only says what its name does."""
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[A-Z`'])|\n\s*\n|```")
_TERM = re.compile(r"\b(?:[A-Za-z]+(?:_[A-Za-z]+)+|[a-z]+(?==)|float16)\b")
"""The words of a condition that can only be the spec's own, such as "output_shape" or "SAME_UPPER"."""


def quotations(entry: Entry) -> list[str]:
    """The spec's words on the attributes, inputs and values that an entry's fault needs, as Markdown."""
    finding, opset = entry.finding, entry.trial.case.opset
    if not finding.learnt:
        return []
    telling = [
        each.words
        for each in highlights.of_trigger(finding, finding.trigger)
        if each.weight >= Weight.TELLING and each.key and each.key.feature is not CONSTANTS
    ]
    terms = [term for words in telling for term in _TERM.findall(words)]
    if finding.kind is not Kind.WRONG_VALUE:  # An op's description names a type only for its precision.
        terms = [term for term in terms if term != "float16"]
    of_the_trigger = {op for step in finding.trigger.steps for op in step.ops}
    parts = []
    for node in entry.model.graph.node:
        if node.op_type in of_the_trigger and onnx.defs.has(node.op_type, opset):
            link = names.spec_link(node.op_type, opset)
            for about, words in _passages(node, onnx.defs.get_schema(node.op_type, opset), terms):
                if len(words) <= _LONGEST_QUOTATION:
                    parts.append(f"{link} says{about}:\n\n> {text.prose(words)}")
    return list(dict.fromkeys(parts))[:_MOST_QUOTATIONS]


def changes(node: onnx.NodeProto, old_opset: int, new_opset: int) -> list[str]:
    """The lines in which the spec of a converted node differs between two opsets, if they are few."""
    if not all(onnx.defs.has(node.op_type, opset) for opset in (old_opset, new_opset)):
        return []
    old, new = (onnx.defs.get_schema(node.op_type, opset) for opset in (old_opset, new_opset))
    own = {old_opset: _only_in(old, new), new_opset: _only_in(new, old)}
    if max(map(len, own.values())) > _LONGEST_QUOTATION and new.since_version > old.since_version:
        # The text has been reworded on the way, so only what its last version added is quoted.
        own = {new_opset: _only_in(new, old, onnx.defs.get_schema(node.op_type, new.since_version - 1))}
    if max(map(len, own.values())) > _LONGEST_QUOTATION:
        return []
    return [
        f"Only {names.spec_link(node.op_type, opset)} says:\n\n> {text.prose(lines)}"
        for opset, lines in own.items()
        if lines
    ]


def _only_in(schema: onnx.defs.OpSchema, *others: onnx.defs.OpSchema) -> str:
    """The lines of an op's description that these other versions of it lack."""
    known = "\n".join(line for other in others for line in _lines(other))  # A line may have been added to.
    return " [...] ".join(line for line in _lines(schema) if line not in known)


def _lines(schema: onnx.defs.OpSchema) -> list[str]:
    """The lines of an op's description, without their indentation."""
    return [" ".join(line.split()) for line in (schema.doc or "").splitlines() if line.strip()]


def _passages(
    node: onnx.NodeProto, schema: onnx.defs.OpSchema, terms: list[str]
) -> Iterator[tuple[str, str]]:
    """Yields what a passage is about, and its text.

    That is the description of an attribute or an input that the node has, or else a sentence of the op's own.
    """
    operands = zip(schema.inputs, node.input, strict=False)
    described = {formal.name: formal.description for formal, name in operands if name}
    for attribute in node.attribute:
        if attribute.name in schema.attributes:
            described[attribute.name] = schema.attributes[attribute.name].description
    for term in terms:
        if term in described:
            description = " ".join(described[term].split())
            if len(description) >= _SHORTEST_DESCRIPTION:
                yield f" of {text.code(term)}", description
        elif term not in schema.attributes and all(term != formal.name for formal in schema.inputs):
            sentences = (" ".join(part.split()) for part in _SENTENCE_END.split(schema.doc or ""))
            found = [each for each in sentences if re.search(rf"\b{term}\b", each) and each.endswith(".")]
            if len(found) == 1:  # Of several, it is not known which one applies.
                yield "", found[0]
