"""Marks: what a wrong result shows of a mistake that lies in no op's own code.

Such a mistake is reached through many ops and passes, each with a trigger of its own. Only the result tells
that they are one. A mark is stored in the corpus, so its text may not change.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import permutations

import numpy as np
import onnx

from padfuzz.interpreter import Invalid, Undefined, Unknown, interpret
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.compare import all_match
from padfuzz.judge.verdict import Kind
from padfuzz.model.case import Node
from padfuzz.model.walk import defined_names
from padfuzz.triage.probe import Mismatch

SHAPE_LOST_IN_MERGING = "an output that is merged with an equal tensor loses its shape"
_NUMBERED = re.compile(r"(.+)_\d+")
_SEPARATOR = re.compile(r"[\W_]")


def mark_of(example: Mismatch) -> str:
    """The mark that an example's result has. Most have none."""
    if example.kind is Kind.INVALID_OUTPUT and _reads_a_renamed_tensor(example):
        return "a tensor is lost to another of its name"
    if example.kind is Kind.INVALID_OUTPUT and _merged_output_has_no_shape(example):
        return SHAPE_LOST_IN_MERGING
    if example.kind is Kind.WRONG_DTYPE:
        return _type_of_empty_outputs(example)
    if example.kind in (Kind.WRONG_VALUE, Kind.WRONG_SHAPE):
        return _unequal_nodes_merged(example)
    return ""


def _reads_a_renamed_tensor(example: Mismatch) -> bool:
    """Whether a rewritten graph reads a tensor that it lacks, under a name such as "w_1" or "w_bias_1".

    That is a name which is made from a tensor's, and is numbered because it was taken. So two tensors had one
    name, and one of them was dropped before it was renamed.
    """
    trial, verdict = example
    if verdict.after is None:
        return False
    before, after = (onnx.load_model_from_string(model).graph for model in (trial.model, verdict.after))
    defined = defined_names(before) | defined_names(after)
    made_up = {name for node in after.node for name in node.input} - defined
    stems = (match[1] for match in map(_NUMBERED.fullmatch, made_up) if match)
    return any(stem in defined or _SEPARATOR.split(stem)[0] in defined for stem in stems)


def _pairs_with_equal_operands(trial: Trial) -> Iterator[tuple[Node, Node]]:
    """Each pair of nodes that have one op and equal operands, in both orders."""
    values = trial.case.initializers | trial.case.inputs | trial.truth.values

    def are_equal(a: str, b: str) -> bool:
        return a == b or (bool(a and b) and np.array_equal(values[a], values[b]))

    for node, other in permutations(trial.case.nodes, 2):
        is_like = (node.op, node.inputs[:1], len(node.inputs)) == (
            other.op,
            other.inputs[:1],
            len(other.inputs),
        )
        if is_like and all(map(are_equal, node.inputs, other.inputs)):
            yield node, other


def _merged_output_has_no_shape(example: Mismatch) -> bool:
    """Whether a graph output lacks a shape after a rewrite that removed its node or one on equal operands."""
    trial, verdict = example
    if verdict.after is None:
        return False
    after = onnx.load_model_from_string(verdict.after).graph
    shapeless = {output.name for output in after.output if not output.type.tensor_type.HasField("shape")}
    removed = Counter(node.op for node in trial.case.nodes) - Counter(node.op_type for node in after.node)
    pairs = _pairs_with_equal_operands(trial)
    return any(node.op in removed and not shapeless.isdisjoint(node.outputs) for node, _ in pairs)


def _unequal_nodes_merged(example: Mismatch) -> str:
    """What two nodes differ in, if taking one's results for the other's gives exactly the wrong outputs."""
    trial, verdict = example
    for node, other in _pairs_with_equal_operands(trial):
        differences = _differences(node, other)
        if differences and _gives_if_merged(trial, node, other, verdict.actual or []):
            return f"{node.op} nodes are merged though they differ in {', '.join(differences)}"
    return ""


def _differences(node: Node, other: Node) -> list[str]:
    """The names of the attributes in which two nodes differ, and "outputs" if one has more of those."""
    names = sorted(node.attrs.keys() | other.attrs.keys())
    differing = [
        name for name in names if not np.array_equal(node.attrs.get(name, ()), other.attrs.get(name, ()))
    ]
    if len(node.outputs) != len(other.outputs):
        differing.append("outputs")
    return differing


def _gives_if_merged(trial: Trial, node: Node, other: Node, outputs: list[np.ndarray]) -> bool:
    """Whether the case gives these outputs once a node's results are those of the other node."""
    case = trial.case
    count = min(len(node.outputs), len(other.outputs))
    # A copy of the other node comes after the node, and has the results that both have.
    kept = node._replace(outputs=(*(f"{name} lost" for name in node.outputs[:count]), *node.outputs[count:]))
    spare = (f"{name} spare" for name in other.outputs[count:])
    copy = other._replace(inputs=node.inputs, outputs=(*node.outputs[:count], *spare))
    nodes = [new for old in case.nodes for new in ((kept, copy) if old is node else (old,))]
    try:
        answers = interpret(case._replace(nodes=nodes), strict=trial.strict).answers
    except (Invalid, Undefined, Unknown):
        return False
    return len(outputs) == len(case.outputs) and any(all_match(answer.outputs, outputs) for answer in answers)


def _type_of_empty_outputs(example: Mismatch) -> str:
    """The two types, if only outputs without elements have the wrong one. No kernel has computed those."""
    trial, verdict = example
    pairs = zip(verdict.actual or (), trial.expected, strict=False)
    wrong = [(actual, right) for actual, right in pairs if actual.dtype != right.dtype]
    if not wrong or any(right.size for _, right in wrong):
        return ""
    actual, right = wrong[0]
    return f"an empty {right.dtype} output is {actual.dtype}"
