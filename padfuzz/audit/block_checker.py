"""Judging groups of nodes on one target, and narrowing each fault to the fewest nodes that show it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from padfuzz.audit.node_group import NodeGroup
from padfuzz.audit.report import Difference, WholeModelResult
from padfuzz.audit.verdicts import difference_of, differs, is_too_large, judge, same_trouble
from padfuzz.campaign.report import FindingReport, TargetReport
from padfuzz.graphs.network import Nodes
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Verdict, first_line


@dataclass(eq=False)
class Fault:
    """Some nodes that a target gets wrong, cannot run, or differs on where no oracle decides."""

    group: NodeGroup
    """The fewest nodes that show it, on the data that showed it."""
    block: Nodes
    """The nodes among which it was found."""
    verdict: Verdict
    error: Difference | None = None
    """How far off the values are, if there are any to compare."""
    case: int | None = None
    """The number of the judgement that first showed it."""
    only_cut_out: bool = False
    """It gives no values for these nodes alone, or none of the right type, but does inside the model."""
    varies: bool = False
    """The verdict compares two runs of the target with each other."""
    finding: FindingReport | None = None
    """Its finding, once its cause is known."""
    passes_off: Sequence[str] = ()
    """With its default passes but these, the target gets the block right."""
    ruled_out_by: Nodes = ()
    """For a latent fault, the nodes that keep from it the data that it needs."""
    repaired: bool | None = None
    """None unless a repair was asked for."""


class BlockChecker:
    """Judges groups of one model's nodes on one target, and keeps the faults that it finds."""

    def __init__(self, target: Target, tally: TargetReport) -> None:
        self.target = target
        self.tally = tally
        self.faults: list[Fault] = []
        self.judged: set[int] = set()
        """The nodes that have had a verdict."""
        self.reasons: dict[int, str] = {}
        """Why a node had no verdict, the last time that it had none."""
        self.refusals: dict[Nodes, Verdict] = {}
        """The single nodes that it declined, and the blocks that were too large for it."""
        self.permitted: dict[str, set[int]] = {}
        """By ambiguity, the nodes on which that permits its answer."""
        self.whole: WholeModelResult | None = None
        """Its worst result on the whole model so far."""

    @property
    def affecting(self) -> list[Fault]:
        """The faults that affect the model, which leaves out those seen only in nodes that were cut out."""
        return [fault for fault in self.faults if not fault.only_cut_out]

    def count(self, verdict: Verdict) -> None:
        """Counts a verdict as one case in the target's tally."""
        self.tally.cases += 1
        self.tally.count(verdict)

    def add(self, group: NodeGroup, block: Nodes, verdict: Verdict) -> Fault:
        """Records a fault. Blocks overlap, so it counts as a case only when it is first seen."""
        self.count(verdict)
        error = difference_of(group.runnable.trial(self.target), verdict)
        self.faults.append(Fault(group, block, verdict, error, self.tally.cases))
        return self.faults[-1]

    def withdraw(self, fault: Fault) -> None:
        """Takes back a fault, and its count in the tally."""
        self.faults.remove(fault)
        self.tally.cases -= 1
        self.tally.take_back(fault.verdict)

    def check(self, group: NodeGroup, block: Nodes = ()) -> None:
        """Judges some nodes, and records what is wrong with them. `block` is the one that they come from.

        If the group as a whole gets no verdict, its nodes are judged one by one.
        """
        if any(
            is_too_large(seen) and set(nodes) <= set(group.nodes) for nodes, seen in self.refusals.items()
        ):
            return  # It would only use up the time limit again.
        block = block or group.nodes
        verdict = judge(self.target, group.runnable)
        if verdict.right or differs(verdict):
            self.judged.update(group.nodes)
        else:
            why = first_line(verdict.message)
            self.reasons |= dict.fromkeys(group.nodes, f"declined: {why}" if verdict.declined else why)
        if differs(verdict):
            # Without the fault's last node, the rest may show a fault of its own.
            last = self._fault_in(group, block, verdict).group.nodes[-1]
            if rest := self._live([i for i in group.nodes if i != last], group):
                self.check(group.only(rest), block)
            return
        self.count(verdict)
        if group.is_real:
            for ambiguity in verdict.permitted_by:
                self.permitted.setdefault(ambiguity, set()).update(group.nodes)
        if is_too_large(verdict) or (verdict.declined and len(group.nodes) == 1):
            self.refusals[group.nodes] = verdict
        elif not verdict.right and len(group.nodes) > 1:
            for i in self._live(group.nodes, group):
                if i not in self.judged:
                    self.check(group.only([i]), block)

    @staticmethod
    def _live(nodes: Sequence[int], group: NodeGroup) -> list[int]:
        """Those of the nodes that are not constant, and on which an output depends."""
        live = set(group.network.live)
        return [i for i in nodes if i in live]

    def _fault_in(self, group: NodeGroup, block: Nodes, verdict: Verdict) -> Fault:
        """A fault that is known from another block or other data, or else a new one."""
        for known in self.faults:
            if differs(known.verdict) and set(known.group.nodes) <= set(group.nodes):
                again = group.only(known.group.nodes)
                seen = judge(self.target, again.runnable)
                if same_trouble(seen, known.verdict):
                    self._update(known, again, seen)
                    return known
        fewest, verdict = self.fewest(group, verdict)
        return self.add(fewest, block, verdict)

    def _update(self, fault: Fault, group: NodeGroup, verdict: Verdict) -> None:
        """Gives a known fault the data on which it has shown again, if that is better evidence.

        Real data is better than a probe. And a fault that showed only when cut out may affect the model on
        another set of inputs.
        """
        on_other_inputs = fault.only_cut_out and group.evaluation is not fault.group.evaluation
        if group.is_real and (on_other_inputs or not fault.group.is_real):
            fault.group = group
            fault.verdict = verdict
            fault.error = difference_of(group.runnable.trial(self.target), verdict)
            fault.only_cut_out = False
            fault.ruled_out_by = ()

    def fewest(self, group: NodeGroup, verdict: Verdict) -> tuple[NodeGroup, Verdict]:
        """The fewest of these nodes that still show the symptom, and their verdict."""
        shrank = True
        while shrank:
            shrank = False
            for i in reversed(group.nodes):
                rest = [other for other in group.nodes if other != i]
                if not self._live(rest, group):
                    continue
                fewer = group.only(rest)
                seen = judge(self.target, fewer.runnable)
                # A node that is handed wrong values may fail in any way, so blame the earlier fault.
                wrong_before_last = i == group.nodes[-1] and seen.failed and seen.actual is not None
                if wrong_before_last or same_trouble(seen, verdict):
                    group, verdict = fewer, seen
                    shrank = True
        return group, verdict
