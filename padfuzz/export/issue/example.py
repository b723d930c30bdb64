"""What several parts of a bug report say of its example: its nodes, and what the spec leaves open."""

from __future__ import annotations

from itertools import pairwise

from padfuzz.export import text
from padfuzz.export.issue import names
from padfuzz.judge.outputs import is_partly_open
from padfuzz.judge.verdict import Kind
from padfuzz.model.case import Node
from padfuzz.ops import AMBIGUITIES, CONSTANT
from padfuzz.store.entry import Entry

MOST_NAMED_OPS = 5
WRONG_OUTPUTS = {
    Kind.WRONG_VALUE: "wrong values",
    Kind.WRONG_SHAPE: "an output of the wrong shape",
    Kind.WRONG_DTYPE: "an output of the wrong type",
}
FAILURES = {Kind.ERROR: "raises an error", Kind.CRASH: "crashes", Kind.HANG: "hangs"}


def nodes_of(entry: Entry) -> list[Node]:
    """The example's nodes, but for those that only hold a constant."""
    return [node for node in entry.trial.case.nodes if node.op != CONSTANT]


def ops_of(entry: Entry) -> list[str]:
    """The ops of those nodes, each once."""
    return list(dict.fromkeys(node.op for node in nodes_of(entry)))


def the_model(entry: Entry) -> str:
    """The example in a few words, such as "a model of Pad → MaxPool (opset 13)"."""
    nodes, ops = nodes_of(entry), [text.prose(op) for op in ops_of(entry)]
    opset = f"(opset {entry.trial.case.opset})"
    if len(nodes) == 1:
        constants = f" besides {CONSTANT} nodes" if len(entry.trial.case.nodes) > 1 else ""
        return f"a model with a single {ops[0]} node{constants} {opset}"
    is_chain = all(set(a.outputs) & set(b.inputs) for a, b in pairwise(nodes))
    if nodes and is_chain and len(nodes) <= MOST_NAMED_OPS:
        return f"a model of {' → '.join(text.prose(node.op) for node in nodes)} {opset}"
    if 0 < len(ops) <= MOST_NAMED_OPS:
        if len(ops) == 1:
            return f"a model of {len(nodes)} {ops[0]} nodes {opset}"
        return f"a model of {len(nodes)} nodes with {names.both(ops)} {opset}"
    return f"a model of {len(entry.trial.case.nodes)} nodes {opset}"


def permits_other_outputs(entry: Entry) -> bool:
    """Whether the spec permits more than one output for the example."""
    answers = entry.truth.answers
    return len(answers) > 1 or any(map(is_partly_open, answers[0].outputs))


def open_points(entry: Entry) -> str:
    """What the spec does not settle about the example."""
    return left_open(sorted(entry.truth.ambiguities))


def left_open(ambiguities: list[str]) -> str:
    """The words for some ambiguities. Many are questions, which must not seem to be put to the reader."""
    points = " ".join(AMBIGUITIES[name] for name in ambiguities if name in AMBIGUITIES)
    return f"(What the spec leaves open: {points})" if "?" in points else points
