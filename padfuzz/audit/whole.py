"""A target on the whole model, and the nodes at which it parts from the right values."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from padfuzz.audit.blocks import FEW_NODES
from padfuzz.audit.cut import cut, is_plain
from padfuzz.audit.difference import loosely, measure
from padfuzz.audit.examiner import TOO_LARGE, Examiner, Fault, exhausted
from padfuzz.audit.flow import Flow, first_line
from padfuzz.audit.network import Network
from padfuzz.audit.part import Part
from padfuzz.audit.reference import PATIENCE
from padfuzz.audit.report import Outcome, Whole
from padfuzz.intake.signature import Feeds
from padfuzz.judge.rewrites import checker_error
from padfuzz.judge.target import TOO_NEW, Target, printable
from padfuzz.judge.verdict import Kind, Verdict, mismatch
from padfuzz.model.decode import opset_of
from padfuzz.model.lower import lowered
from padfuzz.reduce.regions import narrowed
from padfuzz.targets.base import Role
from padfuzz.triage.probe import same_symptom

_LISTED = 4  # nodes in a sentence
_MOST_SEARCHES = 8  # for faults that no block showed; each takes a dozen runs of the model
_LARGE_MODEL = 32 << 20  # bytes of weights and values; less is not worth new workers


class _ShareSpent(Exception):
    """This target's share of the time has run out."""


class Answer(NamedTuple):
    """One of these is set."""

    outputs: list[np.ndarray] | None = None
    failure: Verdict | None = None
    declined: str = ""


def _answer(target: Target, flow: Flow, model: onnx.ModelProto, feeds: Feeds, seconds: float) -> Answer:
    model, runs = lowered(model, target.max_opset, target.max_ir), target.role is Role.RUNTIME
    if opset_of(model) > target.max_opset:
        return Answer(declined=TOO_NEW.message)
    passes = target.passes[-1:] if target.role is Role.CONVERTER else None
    with target.limited(seconds):
        reply = target.ask(
            "run" if runs else "optimize", model.SerializeToString(), feeds if runs else {}, passes
        )
    if reply.status == "outputs":
        return Answer(reply.value)
    if reply.status == "model":
        return _answer_of_result(target, flow, model, reply.value, feeds)
    if exhausted(reply.status, reply.value):
        if reply.status == "hang" and seconds < PATIENCE:
            raise _ShareSpent
        return Answer(declined=TOO_LARGE.message)
    if reply.status != "crash" and (reason := target.declined(reply)):
        return Answer(declined=f"it declines the model ({reason})")
    return Answer(failure=mismatch(Kind(reply.status), printable(reply.value), reply.site))


def _answer_of_result(
    target: Target, flow: Flow, model: onnx.ModelProto, result: bytes, feeds: Feeds
) -> Answer:
    """What an optimizer emits is computed as the original was, so no runtime's bug is blamed on it."""
    try:
        after = onnx.load_model_from_string(result)
    except DecodeError:
        return Answer(failure=mismatch(Kind.INVALID_OUTPUT, "the result is not an ONNX model"))
    for full in (False, True):
        message = checker_error(result, full=full)
        if message and not checker_error(model.SerializeToString(), full=full):
            return Answer(failure=mismatch(Kind.INVALID_OUTPUT, message))
    refusal = flow.reference.refusal(after) if target.role is Role.OPTIMIZER else ""
    if refusal and not exhausted(Kind.ERROR, refusal) and not flow.reference.refusal(model):
        return Answer(failure=mismatch(Kind.BREAKS_RUNTIME, refusal))
    names = [info.name for info in after.graph.input]
    if len(names) == len(feeds) and not feeds.keys() & set(names):
        feeds = dict(zip(names, feeds.values(), strict=True))
    again = Flow(Network(after, feeds), feeds, flow.reference, strict=flow.strict)
    again.lost.update(set(names) - set(again.values))
    for _ in again.compute():
        pass
    broken = again.broken_rule and not flow.broken_rule
    if broken or not all(y in again.values and y not in again.lost for y in again.network.outputs):
        return Answer(declined=f"its result cannot be computed ({again.broken_rule or again.trouble})")
    return Answer([again.values[name] for name in again.network.outputs])


def _compared(answer: Answer, flow: Flow, names: Sequence[str]) -> Whole:
    rights = [flow.values[name] for name in names]
    if answer.failure:
        return Whole(outcome=Outcome.FAILS, detail=first_line(answer.failure.message))
    if answer.outputs is None:
        return Whole(detail=answer.declined)
    got, wanted = ([f"{y.dtype}{list(y.shape)}" for y in arrays] for arrays in (answer.outputs, rights))
    if got != wanted:
        return Whole(
            outcome=Outcome.DIFFERS, detail=f"it gives {', '.join(got)} for {', '.join(wanted)}"[:300]
        )
    difference = measure([loosely(y, coarse=flow.is_coarse) for y in rights], answer.outputs)
    differs = difference and difference.wrong_cells
    return Whole(outcome=Outcome.DIFFERS if differs else Outcome.AGREES, difference=difference)


class WholeModel:
    """One target on one flow. It starts no run after `until`, and none that would last beyond."""

    def __init__(self, examiner: Examiner, flow: Flow, until: float) -> None:
        self.examiner, self.target, self.flow, self.until = examiner, examiner.target, flow, until
        self.network = flow.network
        self.steady = [i for i in self.network.live if i not in flow.random]
        """What the random nodes gave is fed to these."""

    def _ask(self, model: onnx.ModelProto, feeds: Feeds) -> Answer:
        if (seconds := min(PATIENCE, self.until - time.time())) <= 0:
            raise _ShareSpent
        return _answer(self.target, self.flow, model, feeds, seconds)

    def _run(self, nodes: Sequence[int], more: Sequence[str] = ()) -> tuple[Answer, list[str]]:
        """The answer for these nodes, and the names of its outputs."""
        values, network = self.flow.values, self.network
        names = [y for y in dict.fromkeys([*network.outputs_of(nodes), *more]) if y in values]
        if not names:
            return Answer(declined="every output is random"), names
        return self._ask(*cut(network, tuple(nodes), values, names)), names

    def _compare(self, nodes: Sequence[int]) -> Whole:
        answer, names = self._run(nodes)
        return _compared(answer, self.flow, names)

    @cached_property
    def _is_valid(self) -> bool:
        """Whether a failure can be held against a target without the interpreter."""
        flow, model = self.flow, self.network.model
        return not (
            flow.broken_rule or flow.questions or checker_error(model.SerializeToString(), full=True)
        ) and flow.reference.runs(model, flow.inputs)

    def _obstacle(self) -> str:
        flow, values = self.flow, self.flow.values
        if self.target.role is Role.SHAPES:
            return "this target computes no values"
        if flow.lost.intersection(self.network.outputs):
            return flow.trouble
        if not all(x in values and is_plain(values[x]) for x in (*flow.inputs, *self.network.outputs)):
            return "an input or output is not a tensor of numbers"
        return ""

    def examine(self) -> Whole:
        whole = Whole(detail=self._obstacle())
        if whole.detail:
            return whole
        flow, examiner = self.flow, self.examiner
        try:
            answer = self._ask(self.network.model, flow.inputs)
            if answer.outputs is None or not flow.random:
                whole = _compared(answer, flow, self.network.outputs)
            else:
                whole = Whole(detail="it takes the model, but is still to be given the same random values")
                whole = self._compare(self.steady)
                if whole.outcome is Outcome.FAILS:  # Only the model as it is written can accuse.
                    whole = Whole(detail=f"it runs, but not with its random values fed ({whole.detail})")
            examiner.whole = examiner.whole or whole  # In case the run ends below.
            if answer.outputs is not None:
                self._check_in_place(whole)
            if answer.failure:
                self._locate_failure(answer.failure)
            elif whole.outcome is Outcome.DIFFERS:
                whole.detail = "; ".join(filter(None, (whole.detail, self._locate_difference())))
        except _ShareSpent:
            whole.detail = "; ".join(filter(None, (whole.detail, "its share of --time ran out")))
        if sum(x.nbytes for x in flow.values.values()) > _LARGE_MODEL:
            self.target.free_memory()
            flow.reference.close()
        return whole

    def _check_in_place(self, whole: Whole) -> None:
        """The model runs. A block that fails only once it is cut out says nothing against it."""
        faults = [f for f in self.examiner.faults if f.part.is_real and f.part.flow is self.flow]
        silent = [f for f in faults if f.verdict.actual is not None and not f.verdict.opened]
        for fault in faults:
            fault.only_cut_out = (fault.verdict.actual is None and not fault.verdict.opened) or (
                fault.verdict.kind is Kind.WRONG_DTYPE and whole.outcome is Outcome.AGREES
            )
        tapped = [y for fault in silent for y in self.network.outputs_of(fault.part.nodes)]
        answer, names = self._run(self.steady, tapped) if tapped else (Answer(), [])
        if answer.outputs is None or len(answer.outputs) != len(names):
            return
        got = dict(zip(names, answer.outputs, strict=True))
        for fault in silent:
            own = self.network.outputs_of(fault.part.nodes)
            seen = measure([loosely(self.flow.values[y], coarse=False) for y in own], [got[y] for y in own])
            if seen and fault.verdict.kind is not Kind.WRONG_DTYPE:
                # Rounding upstream moves the values a little, and the fault would move them by its size.
                fault.only_cut_out = (
                    seen.largest < fault.error.largest / 2 if fault.error else not seen.wrong_cells
                )

    def _place(self, nodes: Sequence[int]) -> str:
        labels = [f"{self.network.nodes[i].op} {self.network.label(i)!r}" for i in nodes]
        return " → ".join(labels if len(labels) <= _LISTED else [labels[0], "…", labels[-1]])

    def _interpreted(self, nodes: Sequence[int]) -> bool:
        return len(nodes) <= FEW_NODES and self.flow.declined.keys().isdisjoint(nodes)

    def _unaccused(self) -> list[int]:
        accused = {fault.part.nodes[-1] for fault in self.examiner.affecting if fault.part.is_real}
        return [i for i in self.steady if i not in accused]

    def _locate_difference(self) -> str:
        """Words for what is left of it, once the interpreter has accused whom it can."""

        def differs(nodes: list[int]) -> bool:
            return self._compare(nodes).outcome is Outcome.DIFFERS

        for _ in range(_MOST_SEARCHES):
            rest = self._unaccused()
            if rest != self.steady and not differs(rest):
                return "the faults that were found account for it"
            nodes = narrowed(rest, differs)
            if not differs(nodes):
                return "no few nodes show it alone, as when rounding adds up"
            if not self._interpreted(nodes):
                known = self.flow.declined.keys().isdisjoint(nodes)
                why = "it builds up over these nodes" if known else "the interpreter lacks an op there"
                return f"at {self._place(nodes)}; {why}, so padfuzz cannot tell which is right"
            if not self.examiner.examine(Part(self.flow, nodes)):
                return f"at {self._place(nodes)}; rounding, or a choice that the spec permits, explains it"
        return "there may be more faulty places than were found"

    def _locate_failure(self, failure: Verdict) -> None:
        """A fault that the blocks have shown may make the nodes after it fail, so it is taken out first."""

        def fails(nodes: list[int]) -> bool:
            seen = self._run(nodes)[0].failure
            return seen is not None and same_symptom(seen, failure)

        rest, everything, examiner = self._unaccused(), list(self.network.live), self.examiner
        if rest != self.steady and not fails(rest):
            return
        if rest == self.steady:
            again = self._ask(self.network.model, self.flow.inputs)
            if again.outputs is not None:
                return  # A busy machine can kill a worker once.
            rest = everything
        # It stands for the whole model until its nodes are known, in case time runs out.
        fault = Fault(Part(self.flow, everything), (), failure, interpreted=False)
        seen = any(not f.interpreted and same_symptom(f.verdict, failure) for f in examiner.faults)
        accusable = self._is_valid and not seen
        if accusable and all(map(self.network.is_standard, everything)):
            examiner.accuse(fault)
        nodes = narrowed(rest, fails)
        if fails(nodes):
            fault.part = Part(self.flow, nodes)
        fault.block, nodes = fault.part.nodes, list(fault.part.nodes)
        judged = self._interpreted(nodes) and examiner.examine(fault.part)
        if fault in examiner.faults:
            examiner.withdraw(fault)
        if accusable and not judged and all(map(self.network.is_standard, nodes)):
            examiner.accuse(fault)
