"""Auditing a model on one set of inputs: its blocks on the real data, the whole, and then on probes."""

from __future__ import annotations

import time
from collections.abc import Container, Iterator, Sequence

import onnx

from padfuzz.audit.block_checker import BlockChecker, Fault
from padfuzz.audit.blocks import Blocks
from padfuzz.audit.node_group import NodeGroup
from padfuzz.audit.report import Stage
from padfuzz.audit.verdicts import NO_ANSWER, judge, same_trouble
from padfuzz.audit.whole_model import WholeModelChecker
from padfuzz.graphs.network import Nodes
from padfuzz.judge.evaluation import Evaluation


class InputSetAudit:
    """The stages that judge a model on one set of inputs, for every target.

    Each stage is a generator, which yields its progress. With `only`, blocks that have none of these nodes
    are left out.
    """

    def __init__(
        self, evaluation: Evaluation, checkers: Sequence[BlockChecker], only: Container[int] | None = None
    ) -> None:
        self.evaluation = evaluation
        self.checkers = checkers
        self.only = only
        self.blocks = Blocks(evaluation)

    def _chosen(self, blocks: Sequence[Nodes]) -> list[Nodes]:
        return [b for b in dict.fromkeys(blocks) if self.only is None or any(i in self.only for i in b)]

    def on_real_data(self) -> Iterator[Stage]:
        """Judges each block on the values that the inputs lead to."""
        chosen = self._chosen([*self.blocks.main, *self.blocks.spans])
        for done, block in enumerate(chosen):
            yield Stage("Judging blocks", done, len(chosen))
            group = NodeGroup(self.evaluation, block)
            for checker in self.checkers:
                checker.check(group)

    def on_probes(self) -> Iterator[Stage]:
        """Judges each block that pads or pools on made-up data, which finds latent faults."""
        blocks = self.blocks
        bordered = list(map(blocks.unconfined, filter(blocks.pads_or_pools, blocks.main)))
        spans = filter(blocks.pads_or_pools, blocks.spans)
        chosen = self._chosen([*bordered, *map(blocks.core, bordered), *spans])
        for done, block in enumerate(chosen):
            yield Stage("Probing borders", done, len(chosen))
            for probe in NodeGroup(self.evaluation, block).probes():
                for checker in self.checkers:
                    known = len(checker.faults)
                    checker.check(probe)
                    for fault in checker.faults[known:]:
                        self._try_for_real(checker, fault)

    def _try_for_real(self, checker: BlockChecker, fault: Fault) -> None:
        """Marks a probe's error or crash as one of cutting out, if the real data causes it too.

        The real data caused none in the block, so it is the missing neighbours that matter, and not the data.
        """
        if fault.verdict.kind in NO_ANSWER:
            alone = NodeGroup(self.evaluation, fault.group.nodes)
            fault.only_cut_out = alone.is_real and same_trouble(
                judge(checker.target, alone.runnable), fault.verdict
            )

    def whole(self, written: onnx.ModelProto, deadline: float) -> Iterator[Stage]:
        """Judges the whole model, as it was `written`, on each target.

        No target may use up the time of the others, or of the stages after this one.
        """
        checkers = self.checkers
        for done, checker in enumerate(checkers):
            yield Stage(f"Running the whole model on {checker.target.spec.text}", done, len(checkers))
            share = (deadline - time.time()) / (len(checkers) - done + 1)
            WholeModelChecker(checker, self.evaluation, written, time.time() + share).check()
