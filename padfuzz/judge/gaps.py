"""Gaps: errors that only say that a target lacks an op or a form. They are listed, and are never bugs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from padfuzz.errors import InputError
from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.judge.outputs import open_questions
from padfuzz.judge.verdict import Status, Verdict
from padfuzz.model.case import Case, Node
from padfuzz.model.opsets import versions_of
from padfuzz.strategies._patterns import SINGLE_NODES
from padfuzz.strategies._scope import Scope

SAYS_SO = (
    r"(?i)\bnot (?:yet |currently )?(?:supported|implemented)\b(?! between| for the input types)"
    r"|\bunsupported\b(?! operand| format)|\bunimplemented\b|(?<!object )\bdoes(?: not|n't) support\b"
    r"|\bonly\b[^\n.:]{0,60}\bsupported\b|\bsupports? only\b|\bonly supports?\b"
)
"""The words of a deliberate refusal. The stock phrases of Python and NumPy are slips, and are left out."""
FOREIGN = Verdict(Status.UNSUPPORTED, message="it raises on an op that is not ONNX's own")
_LONGEST_REASON = 100
_CURRENT_OPSET = 13  # Nearly every release of every target reads it.
_OLD_BEFORE = 11  # Here many attributes became operands, so the earlier versions need code of their own.
_PROBES = 8  # A target that answers half of a form's cases refuses so many by a chance of 1 in 256.
_DRAWS = 400


def as_reason(text: str) -> str:
    """The same for all the cases of one gap."""
    return re.sub(r"\d+(?<![a-z]\d)(?<![a-z]\d\d)", "N", text.partition("\n")[0].strip())[:_LONGEST_REASON]


def stated_reason(message: str, own_words: Sequence[tuple[str, str]]) -> str:
    """The reason, if an error says that a form is lacking: in common words, or in the target's own."""
    if reason := next((reason for pattern, reason in own_words if re.search(pattern, message)), ""):
        return reason
    return next((as_reason(c) for c in re.split(r"\n|: |\. ", message) if re.search(SAYS_SO, c)), "")


class Form(NamedTuple):
    """A way of writing an op that an implementation has to provide for apart."""

    op: str
    opset: int = _CURRENT_OPSET
    dtype: str = "float32"
    fed: bool = False
    second_output: bool = False

    def __str__(self) -> str:
        if self.fed:
            return f"{self.op} with an operand that is a graph input"
        if self.second_output:
            return f"the second output of {self.op}"
        return f"{self.op}-{self.opset}" + f" on {self.dtype}" * (self.dtype != "float32")


def _has_fed_operand(node: Node, case: Case) -> bool:
    return any(name in case.inputs for name in node.inputs[1:])


def _has_second_output(node: Node) -> bool:
    return any(node.outputs[1:])


def forms_in(trial: Trial) -> Iterator[Form]:
    case = trial.case
    for node in case.nodes:
        if _has_fed_operand(node, case):
            yield Form(node.op, fed=True)
        if _has_second_output(node):
            yield Form(node.op, second_output=True)
        earlier = [version for version in versions_of(node.op) if version <= case.opset]
        if case.opset < _OLD_BEFORE and earlier and node.inputs:
            yield Form(node.op, earlier[-1], trial.truth.values[node.inputs[0]].dtype.name)


@cache
def _lone_nodes(form: Form) -> list[Trial]:
    """Clear cases that have this form and no other. They are in 2-D, which every target has."""
    try:
        scope = Scope([form.op], [form.opset], SINGLE_NODES, dtypes=[form.dtype], ranks=[4], max_size=4)
    except InputError:
        return []
    plans = (scope.seeded(0, i)._replace(symbolic=False, rerun=False, threaded=False) for i in range(_DRAWS))

    def fits(trial: Trial) -> bool:
        node = trial.case.nodes[-1]
        written = _has_fed_operand(node, trial.case), _has_second_output(node)
        return written == (form.fed, form.second_output) and not open_questions(trial.truth)

    return list(islice(filter(fits, filter(None, map(try_from_plan, plans))), _PROBES))


class LackingForms:
    """A runtime lacks a form if it answers none of several cases with it, and does answer the op without.

    It lacks a whole op if it answers none of several plain cases, and says so of one. How it then fails on
    the others is no bug.
    """

    def __init__(self, answers: Callable[[Trial], bool], declines: Callable[[Trial], bool]) -> None:
        self._answers, self._answered = answers, dict[Form, bool]()
        self._lacks_op = cache(
            lambda op: not self._has(Form(op)) and any(map(declines, _lone_nodes(Form(op))))
        )

    def _has(self, form: Form) -> bool:
        if form not in self._answered:
            self._answered[form] = any(map(self._answers, _lone_nodes(form)))
        return self._answered[form]

    def reason(self, trial: Trial) -> str:
        lacking = (
            f for f in forms_in(trial) if _lone_nodes(f) and not self._has(f) and self._has(Form(f.op))
        )
        ops = (f"the op {node.op}" for node in trial.case.nodes if self._lacks_op(node.op))
        return str(next(lacking, "") or next(ops, ""))
