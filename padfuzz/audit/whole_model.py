"""Judging a target on the whole model, and finding the nodes to blame if it does not get that right."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np
import onnx

from padfuzz.audit.block_checker import BlockChecker
from padfuzz.audit.blocks import FEW_NODES
from padfuzz.audit.node_group import NodeGroup
from padfuzz.audit.report import WholeModelOutcome, WholeModelResult
from padfuzz.audit.verdicts import (
    NO_ANSWER,
    difference_of,
    differs,
    is_too_large,
    judge,
    same_trouble,
    time_limit,
)
from padfuzz.isolation.worker import Reply
from padfuzz.judge.evaluation import Evaluation
from padfuzz.judge.variation import variation
from padfuzz.judge.verdict import Kind, Verdict, first_line
from padfuzz.reduce.regions import narrowed
from padfuzz.targets.base import Role

_MOST_SEARCHES = 8  # for faults that no block showed; each takes a dozen runs of the model
_LARGE_MODEL = 32 << 20  # bytes of weights and values; less is not worth new workers
# To see if its output varies, a model is run at least twice, and more often while that is quick.
_MOST_RUNS = 8
_REPEAT_SECONDS = 2.0


class _ShareSpent(Exception):
    """This target's share of the time has run out."""


def _has_answered(verdict: Verdict) -> bool:
    return not verdict.declined and verdict.kind not in NO_ANSWER


class WholeModelChecker:
    """Judges one target on the whole model and one set of inputs, and adds the faults to its checker.

    It starts no run after `until`, and none that would last beyond. `written` is the model as the user has
    it, which may have functions.
    """

    def __init__(
        self, checker: BlockChecker, evaluation: Evaluation, written: onnx.ModelProto, until: float
    ) -> None:
        network = evaluation.network
        self.checker = checker
        self.target = checker.target
        self.evaluation = evaluation
        self.network = network
        self.until = until
        self.everything = NodeGroup(evaluation, network.live or network.needed, written=written)
        self.deterministic = [i for i in network.live if i not in network.random]
        """The nodes that are not random. Cut out together, they get the random nodes' values as inputs."""

    def _seconds_left(self) -> float:
        seconds = self.until - time.time()
        if seconds <= 0:
            raise _ShareSpent
        return seconds

    def _judge(self, group: NodeGroup) -> Verdict:
        seconds = self._seconds_left()
        verdict = judge(self.target, group.runnable, seconds=seconds)
        if verdict.kind is Kind.HANG and seconds < time_limit(self.target, group.runnable):
            raise _ShareSpent
        return verdict

    def check(self) -> None:
        """Records the result on the whole model, and a fault for whatever keeps it from being right."""
        try:
            self._check()
        except _ShareSpent:
            if not any(fault.group.evaluation is self.evaluation for fault in self.checker.affecting):
                self._record(
                    WholeModelResult(outcome=WholeModelOutcome.NOT_RUN, detail="its share of --time ran out")
                )
        if sum(x.nbytes for x in self.evaluation.values.values()) > _LARGE_MODEL:
            self.target.free_memory()

    def _check(self) -> None:
        group = self.everything
        trial = group.runnable.trial(self.target)
        if isinstance(trial, str):
            self._record(WholeModelResult(outcome=WholeModelOutcome.NOT_RUN, detail=trial))
            return
        verdict = self._judge(group)
        if "SIGKILL" in verdict.message:  # A busy machine can kill a worker once.
            verdict = self._judge(group)
        if _has_answered(verdict):
            self._excuse_cut_outs(verdict)
            if self.network.random and self.deterministic and not differs(verdict):
                # What follows a random node can be compared only if it is given that node's values.
                without_random = NodeGroup(self.evaluation, self.deterministic)
                seen = self._judge(without_random)
                if _has_answered(seen):  # Only the model as it is written can be said not to run.
                    group, verdict = without_random, seen
        self._record(self._summary(group, verdict))
        if self.target.role is Role.RUNTIME and _has_answered(verdict) and not verdict.failed:
            varying = self._variation(group, verdict.actual)
            if varying:
                self._record(self._summary(group, varying))
                self._locate_variation(group, varying)
                return
        if differs(verdict) or verdict.declined:
            self._locate(group, verdict)
        else:
            self.checker.count(verdict)

    def _record(self, whole: WholeModelResult) -> None:
        """Keeps this result, unless the target did worse on another set of inputs."""
        whole.inputs = {name: list(x.shape) for name, x in self.evaluation.inputs.items()}
        self.checker.whole = max(self.checker.whole or whole, whole, key=WholeModelResult.gravity)

    def _summary(self, group: NodeGroup, verdict: Verdict) -> WholeModelResult:
        """The report's account of a verdict on the whole model."""
        detail = first_line(verdict.message)
        if verdict.right:
            outcome = WholeModelOutcome.AGREES
            if verdict.permitted_by:
                detail = f"the spec permits its answer ({', '.join(sorted(verdict.permitted_by))})"
        elif verdict.undecided:
            outcome = WholeModelOutcome.UNDECIDED
        elif verdict.declined:
            outcome = WholeModelOutcome.FAILS
            detail = f"it does not run the model ({detail})"
        elif verdict.failed:
            outcome = WholeModelOutcome.FAILS if verdict.actual is None else WholeModelOutcome.DIFFERS
        else:
            outcome = WholeModelOutcome.NOT_COMPARED
        difference = difference_of(group.runnable.trial(self.target), verdict)
        if difference and outcome is WholeModelOutcome.DIFFERS:
            detail = ""
        return WholeModelResult(outcome=outcome, difference=difference, detail=detail)

    def _excuse_cut_outs(self, whole: Verdict) -> None:
        """Marks the faults that cannot affect a model which runs.

        Those are blocks that give no answer when cut out, or whose new output has another type.
        """
        for fault in self.checker.faults:
            if fault.verdict.failed and fault.group.is_real and fault.group.evaluation is self.evaluation:
                retyped = fault.verdict.kind is Kind.WRONG_DTYPE and whole.right
                fault.only_cut_out = retyped or fault.verdict.kind in NO_ANSWER

    def _unaccounted(self, verdict: Verdict) -> list[int]:
        """The nodes to search for a further fault: all but the last node of each one found so far.

        Only a wrong block accounts for a wrong whole, and an undecided one does not account for a refusal.
        """
        faults = [fault for fault in self.checker.affecting if fault.group.is_real]
        if verdict.failed and not any(fault.verdict.failed for fault in faults):
            return self.deterministic
        if verdict.declined and all(fault.verdict.undecided for fault in faults):
            return self.deterministic
        accused = {fault.group.nodes[-1] for fault in faults}
        return [i for i in self.deterministic if i not in accused]

    def _locate(self, group: NodeGroup, verdict: Verdict) -> None:
        """Finds the nodes behind a verdict. A fault may hide another, so each is taken out in turn."""
        whole = verdict
        searched = self.deterministic
        for search in range(_MOST_SEARCHES):
            rest = self._unaccounted(whole)
            if search > 0 and rest == searched:
                return  # The last search took out no further node.
            if rest != self.deterministic:
                if not rest:
                    return
                group = NodeGroup(self.evaluation, rest)
                verdict = self._judge(group)
                if not (differs(verdict) or verdict.declined):
                    return
                if _has_answered(whole) and not _has_answered(verdict):
                    return  # What is left of a model that runs may fail only for being cut out.
            searched = rest
            if not self._blame_refused_nodes(rest, verdict):
                self._narrow(group, rest, verdict)

    def _blame_refused_nodes(self, nodes: Sequence[int], verdict: Verdict) -> bool:
        """Blames each node that the target declined alone in the same words. False if there is none."""
        found = False
        for refused, seen in list(self.checker.refusals.items()):
            if set(refused) <= set(nodes) and same_trouble(seen, verdict):
                fault = self.checker.add(NodeGroup(self.evaluation, refused), refused, seen)
                if is_too_large(seen) and not found:
                    fault.group, fault.verdict = self.checker.fewest(fault.group, seen)
                found = True
        return found

    def _narrow(self, group: NodeGroup, nodes: list[int], verdict: Verdict) -> None:
        """Records a fault, in as few of these nodes as still get this verdict."""

        def shows(chosen: list[int]) -> bool:
            return same_trouble(self._judge(NodeGroup(self.evaluation, chosen)), verdict)

        # All the nodes stand accused until fewer are known to do, in case time runs out.
        fault = self.checker.add(group, group.nodes, verdict)
        if not nodes:
            return
        fewer = NodeGroup(self.evaluation, narrowed(nodes, shows))
        seen = self._judge(fewer)
        if same_trouble(seen, verdict):
            block = fewer.nodes
            if len(block) <= FEW_NODES:
                fewer, seen = self.checker.fewest(fewer, seen)
            self.checker.withdraw(fault)
            self.checker.add(fewer, block, seen)

    def _run(self, group: NodeGroup) -> Reply:
        """Runs the nodes on the target, without judging its outputs."""
        trial = group.runnable.trial(self.target)
        assert not isinstance(trial, str)
        with self.target.limited(min(self._seconds_left(), time_limit(self.target, group.runnable))):
            return self.target.ask("run", self.target.readable(trial), trial.case.inputs)

    def _variation(self, group: NodeGroup, first: list[np.ndarray] | None = None) -> Verdict | None:
        """The fault of a runtime whose outputs differ between runs of these nodes."""
        if isinstance(trial := group.runnable.trial(self.target), str):
            return None
        started = time.monotonic()
        for _ in range(_MOST_RUNS):
            reply = self._run(group)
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

    def _locate_variation(self, group: NodeGroup, verdict: Verdict) -> None:
        """Records a fault for the nodes whose output varies, unless a known fault accounts for it."""

        def shows(chosen: list[int]) -> bool:
            return self._variation(NodeGroup(self.evaluation, chosen)) is not None

        if any(fault.verdict.failed and fault.group.is_real for fault in self.checker.affecting):
            rest = self._unaccounted(verdict)
            if not rest or not shows(rest):
                return
        fault = self.checker.add(group, group.nodes, verdict)
        fault.varies = True
        if self.deterministic:
            nodes = narrowed(self.deterministic, shows)
            if shows(nodes):
                fault.group = NodeGroup(self.evaluation, nodes)
