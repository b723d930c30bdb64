"""A target on the whole model, and the nodes that are to blame if it does not get that right."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np
import onnx

from padfuzz.audit.blocks import FEW_NODES
from padfuzz.audit.difference import difference_of
from padfuzz.audit.examiner import NO_ANSWER, Examiner, differs, is_too_large, judge, same_trouble, time_limit
from padfuzz.audit.part import Part
from padfuzz.audit.report import Outcome, Whole
from padfuzz.isolation.worker import Reply
from padfuzz.judge.flow import Flow
from padfuzz.judge.variation import variation
from padfuzz.judge.verdict import Kind, Verdict, first_line
from padfuzz.reduce.regions import narrowed
from padfuzz.targets.base import Role

_MOST_SEARCHES = 8  # for faults that no block showed; each takes a dozen runs of the model
_LARGE_MODEL = 32 << 20  # bytes of weights and values; less is not worth new workers
_MOST_RUNS, _REPEAT_SECONDS = 8, 2.0  # A model is run at least twice, and more often while that is quick.


class _ShareSpent(Exception):
    """This target's share of the time has run out."""


def _has_answered(verdict: Verdict) -> bool:
    return not verdict.declined and verdict.kind not in NO_ANSWER


class WholeModel:
    """One target on one flow. It starts no run after `until`, and none that would last beyond.

    `written` is the model as the user has it, which may have functions.
    """

    def __init__(self, examiner: Examiner, flow: Flow, written: onnx.ModelProto, until: float) -> None:
        self.examiner, self.target, self.flow, self.until = examiner, examiner.target, flow, until
        self.network = network = flow.network
        self.everything = Part(flow, network.live or network.needed, written=written)
        self.steady = [i for i in network.live if i not in network.random]
        """Cut out together, these are fed what the random nodes gave."""

    def _seconds_left(self) -> float:
        if (seconds := self.until - time.time()) <= 0:
            raise _ShareSpent
        return seconds

    def _judge(self, part: Part) -> Verdict:
        seconds = self._seconds_left()
        verdict = judge(self.target, part.sample, seconds=seconds)
        if verdict.kind is Kind.HANG and seconds < time_limit(self.target, part.sample):
            raise _ShareSpent
        return verdict

    def examine(self) -> None:
        """Sets the examiner's `whole`, and gives it a fault for whatever keeps the model from being right."""
        try:
            self._examine()
        except _ShareSpent:
            if not any(fault.part.flow is self.flow for fault in self.examiner.affecting):
                self._record(Whole(outcome=Outcome.NOT_RUN, detail="its share of --time ran out"))
        if sum(x.nbytes for x in self.flow.values.values()) > _LARGE_MODEL:
            self.target.free_memory()

    def _examine(self) -> None:
        part = self.everything
        if isinstance(obstacle := part.sample.trial(self.target), str):
            return self._record(Whole(outcome=Outcome.NOT_RUN, detail=obstacle))
        verdict = self._judge(part)
        if "SIGKILL" in verdict.message:  # A busy machine can kill a worker once.
            verdict = self._judge(part)
        if _has_answered(verdict):
            self._excuse_cut_outs(verdict)
            if self.network.random and self.steady and not differs(verdict):
                fed = Part(self.flow, self.steady)
                # Only the model as it is written can be said not to run.
                if _has_answered(seen := self._judge(fed)):
                    part, verdict = fed, seen
        self._record(self._summary(part, verdict))
        if self.target.role is Role.RUNTIME and _has_answered(verdict) and not verdict.failed:
            varying = self._variation(part, verdict.actual)
            if varying:
                self._record(self._summary(part, varying))
                return self._locate_variation(part, varying)
        if differs(verdict) or verdict.declined:
            return self._locate(part, verdict)
        return self.examiner.count(verdict)

    def _record(self, whole: Whole) -> None:
        whole.inputs = {name: list(x.shape) for name, x in self.flow.inputs.items()}
        self.examiner.whole = max(self.examiner.whole or whole, whole, key=Whole.gravity)

    def _summary(self, part: Part, verdict: Verdict) -> Whole:
        detail = first_line(verdict.message)
        if verdict.right:
            outcome = Outcome.AGREES
            if verdict.permitted_by:
                detail = f"the spec permits its answer ({', '.join(sorted(verdict.permitted_by))})"
        elif verdict.undecided:
            outcome = Outcome.UNDECIDED
        elif verdict.declined:
            outcome, detail = Outcome.FAILS, f"it does not run the model ({detail})"
        elif verdict.failed:
            outcome = Outcome.FAILS if verdict.actual is None else Outcome.DIFFERS
        else:
            outcome = Outcome.NOT_COMPARED
        difference = difference_of(part.sample.trial(self.target), verdict)
        if difference and outcome is Outcome.DIFFERS:
            detail = ""
        return Whole(outcome=outcome, difference=difference, detail=detail)

    def _excuse_cut_outs(self, whole: Verdict) -> None:
        """The model runs, so a block that does not, or has another type at its new edge, does no harm."""
        for fault in self.examiner.faults:
            if fault.verdict.failed and fault.part.is_real and fault.part.flow is self.flow:
                retyped = fault.verdict.kind is Kind.WRONG_DTYPE and whole.right
                fault.only_cut_out = retyped or fault.verdict.kind in NO_ANSWER

    def _unaccounted(self, verdict: Verdict) -> list[int]:
        """The steady nodes without the faults found so far. Only a wrong block accounts for a wrong whole."""
        faults = [fault for fault in self.examiner.affecting if fault.part.is_real]
        if verdict.failed and not any(fault.verdict.failed for fault in faults):
            return self.steady
        if verdict.declined and all(fault.verdict.undecided for fault in faults):
            return self.steady
        accused = {fault.part.nodes[-1] for fault in faults}
        return [i for i in self.steady if i not in accused]

    def _locate(self, part: Part, verdict: Verdict) -> None:
        """Finds the nodes behind a verdict. A fault may hide another, so each is taken out in turn."""
        whole, searched = verdict, self.steady
        for search in range(_MOST_SEARCHES):
            rest = self._unaccounted(whole)
            if search and rest == searched:
                return
            if rest != self.steady:
                if not rest:
                    return
                part = Part(self.flow, rest)
                verdict = self._judge(part)
                # What is left of a model that runs may fail only for being cut out.
                runs = _has_answered(whole)
                if not (differs(verdict) or verdict.declined) or (runs and not _has_answered(verdict)):
                    return
            searched = rest
            if not self._blame_refused_nodes(rest, verdict):
                self._narrow(part, rest, verdict)

    def _blame_refused_nodes(self, nodes: Sequence[int], verdict: Verdict) -> bool:
        """Blames each node that the target declined alone in the same words. False if there is none."""
        found = False
        for refused, seen in list(self.examiner.refusals.items()):
            if set(refused) <= set(nodes) and same_trouble(seen, verdict):
                fault = self.examiner.add(Part(self.flow, refused), refused, seen)
                if is_too_large(seen) and not found:
                    fault.part, fault.verdict = self.examiner.fewest(fault.part, seen)
                found = True
        return found

    def _narrow(self, part: Part, nodes: list[int], verdict: Verdict) -> None:
        def shows(chosen: list[int]) -> bool:
            return same_trouble(self._judge(Part(self.flow, chosen)), verdict)

        # All the nodes stand accused until fewer are known to do, in case time runs out.
        fault = self.examiner.add(part, part.nodes, verdict)
        if not nodes:
            return
        fewer = Part(self.flow, narrowed(nodes, shows))
        seen = self._judge(fewer)
        if same_trouble(seen, verdict):
            block = fewer.nodes
            if len(block) <= FEW_NODES:
                fewer, seen = self.examiner.fewest(fewer, seen)
            self.examiner.withdraw(fault)
            self.examiner.add(fewer, block, seen)

    def _run(self, part: Part) -> Reply:
        trial = part.sample.trial(self.target)
        assert not isinstance(trial, str)
        with self.target.limited(min(self._seconds_left(), time_limit(self.target, part.sample))):
            return self.target.ask("run", self.target.readable(trial), trial.case.inputs)

    def _variation(self, part: Part, first: list[np.ndarray] | None = None) -> Verdict | None:
        """The fault of a runtime whose outputs differ between runs of these nodes."""
        if isinstance(trial := part.sample.trial(self.target), str):
            return None
        started = time.monotonic()
        for _ in range(_MOST_RUNS):
            reply = self._run(part)
            if first is None:
                if reply.status != "outputs":
                    return None
                first = reply.value
                continue
            if reply.status == "hang":
                return None  # A busy machine can cause one.
            if verdict := variation(trial, first, reply, self.target.witnesses):
                return verdict
            if time.monotonic() - started > _REPEAT_SECONDS:
                break
        return None

    def _locate_variation(self, part: Part, verdict: Verdict) -> None:
        def shows(chosen: list[int]) -> bool:
            return self._variation(Part(self.flow, chosen)) is not None

        if any(fault.verdict.failed and fault.part.is_real for fault in self.examiner.affecting):
            rest = self._unaccounted(verdict)
            if not rest or not shows(rest):
                return
        fault = self.examiner.add(part, part.nodes, verdict)
        fault.varies = True
        if self.steady and shows(nodes := narrowed(self.steady, shows)):
            fault.part = Part(self.flow, nodes)
