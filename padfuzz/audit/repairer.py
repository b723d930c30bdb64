"""Searching for rewrites under which a target gets faulty nodes right, and no other gets them wrong."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from padfuzz.audit.block_checker import BlockChecker, Fault
from padfuzz.audit.blocks import Blocks
from padfuzz.audit.node_group import NodeGroup, RunnableModel
from padfuzz.audit.patches import Patch, patched, patches_for
from padfuzz.audit.verdicts import differs, judge
from padfuzz.audit.workaround import surroundings
from padfuzz.graphs.network import Namer
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.rewrites import judge_rewrite
from padfuzz.judge.target import Target
from padfuzz.judge.validity import ReturnedModel

_DEPTH = 3  # rewrites in a row, such as explicit pads, then a Pad of their own, then that as a Concat
_TRIES = 200  # for one fault; that is all pairs of rewrites, and some triples


def _rewritten(group: NodeGroup, patches: Sequence[Patch]) -> RunnableModel:
    """The group's runnable model, with these patches."""
    runnable = group.runnable
    if not patches:
        return runnable
    return RunnableModel(
        patched(runnable.model, patches), runnable.feeds, runnable.elements, strict=runnable.strict
    )


def _interpreted(runnable: RunnableModel) -> Trial | None:
    """The model's trial, if the interpreter can check a rewrite of it."""
    trial = runnable.trial()
    return None if isinstance(trial, str | MeasuredTrial) else trial


def _is_equal(group: NodeGroup, after: RunnableModel) -> bool:
    """Whether the interpreter finds a rewritten model equal to the group's own.

    onnxruntime must also load the result if it loads the original.
    """
    before = _interpreted(group.runnable)
    if before is None:
        return True  # This data says nothing.
    result = ReturnedModel(after.model.SerializeToString())
    return judge_rewrite(before, result, group.evaluation.witnesses.onnxruntime.refusal).right


class ModelRepairer:
    """Collects the patches that repair a model. Each fault is repaired on top of the patches so far."""

    def __init__(self, checkers: Sequence[BlockChecker], namer: Namer) -> None:
        self.checkers = checkers
        self.namer = namer
        self.changes: list[tuple[Fault, list[Patch]]] = []
        """Each fault that was repaired, with its patches."""
        self._hopeless: dict[Hashable, str] = {}
        """By target and block structure, why a search failed. It would fail again."""

    @property
    def patches(self) -> list[Patch]:
        """All the patches so far, in order."""
        return [patch for _, patches in self.changes for patch in patches]

    def _with_repaired(self, group: NodeGroup) -> NodeGroup:
        """The group with all the nodes of each repaired fault that it overlaps.

        A patch may read the input of another node of its fault, so those nodes stay together.
        """
        nodes = set(group.nodes)
        for fault, _ in reversed(self.changes):
            if nodes.intersection(fault.group.nodes):
                nodes.update(fault.group.nodes)
        return group if len(nodes) == len(group.nodes) else NodeGroup(group.evaluation, nodes, group.changed)

    def repair(self, checker: BlockChecker, fault: Fault, until: float) -> str:
        """Searches for patches that repair a fault, until the time `until`.

        Returns why there are none, or nothing if the fault is repaired.
        """
        if fault.varies:
            return "the output varies from run to run, so no rewrite can be checked"
        if _interpreted(fault.group.runnable) is None:
            return "the interpreter alone cannot judge these nodes, so no rewrite can be checked"
        structure = (checker, Blocks(fault.group.evaluation).structure(fault.group.nodes))
        if structure in self._hopeless:
            return self._hopeless[structure]
        groups = [self._with_repaired(group) for group in surroundings(checker, fault)]
        earlier = self.patches
        target = checker.target
        runnables = [_rewritten(group, earlier) for group in groups]
        if judge(target, runnables[0]).right and not any(judge(target, s).failed for s in runnables):
            return ""  # The patches for another fault have repaired this one too.
        others = [other.target for other in self.checkers if other is not checker]
        right_on = [[other for other in others if judge(other, runnable).right] for runnable in runnables]
        tries = 0
        for chosen, after in islice(self._equal_rewrites(groups[0]), _TRIES):
            tries += 1
            if judge(target, after).right and self._holds(groups, [*earlier, *chosen], target, right_on):
                self.changes.append((fault, chosen))
                return ""
            if time.time() > until:
                return f"its share of --time ran out after {tries} of the equal forms"
        why = f"it is not right in any of {tries} equal forms" if tries else "no rewrite suits it"
        return self._hopeless.setdefault(structure, why)

    def _equal_rewrites(self, group: NodeGroup) -> Iterator[tuple[list[Patch], RunnableModel]]:
        """Each list of patches that leaves the group equal, with the model that it gives.

        The shortest lists come first. Among those, rewrites that have repaired another fault come first.
        """
        earlier = self.patches
        proven = {patch.words for patch in earlier}
        pending = deque[list[Patch]]([[]])
        seen = set[frozenset[tuple[str, str]]]()
        while pending:
            applied = pending.popleft()
            start = _rewritten(group, [*earlier, *applied])
            trial = _interpreted(start)
            if trial is None:
                continue
            found = patches_for(start.model, trial, self.namer)
            for patch in sorted(found, key=lambda patch: patch.words not in proven):
                chosen = [*applied, patch]
                key = frozenset((each.output, each.words) for each in chosen)
                if key in seen:
                    continue
                seen.add(key)
                after = _rewritten(group, [*earlier, *chosen])
                if _is_equal(group, after):
                    yield chosen, after
                    if len(chosen) < _DEPTH:
                        pending.append(chosen)

    @staticmethod
    def _holds(
        groups: list[NodeGroup], patches: list[Patch], target: Target, right_on: list[list[Target]]
    ) -> bool:
        """Whether the patches are good in all these groups.

        Each must stay equal, and must not go wrong on the target or on those that were `right_on` it before.
        """
        for group, others in zip(groups, right_on, strict=True):
            after = _rewritten(group, patches)
            verdict = judge(target, after)
            if differs(verdict) or (verdict.declined and group.is_real) or not _is_equal(group, after):
                return False
            if not all(judge(other, after).right for other in others):
                return False
        return True
