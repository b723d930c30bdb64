"""The order in which a model is judged: its blocks on the real data, the whole, and then on probes."""

from __future__ import annotations

import time
from collections.abc import Container, Iterator, Sequence

import onnx

from padfuzz.audit.blocks import Blocks
from padfuzz.audit.examiner import NO_ANSWER, Examiner, Fault, judge, same_trouble
from padfuzz.audit.part import Part
from padfuzz.audit.report import Stage
from padfuzz.audit.whole import WholeModel
from padfuzz.graphs.network import Nodes
from padfuzz.judge.flow import Flow


class Survey:
    """Of one flow. Each stage is a generator, which says how far it has come.

    With `only`, blocks that have none of these nodes are left out.
    """

    def __init__(self, flow: Flow, examiners: Sequence[Examiner], only: Container[int] | None = None) -> None:
        self.flow, self.examiners, self.only = flow, examiners, only
        self.blocks = Blocks(flow)

    def _chosen(self, blocks: Sequence[Nodes]) -> list[Nodes]:
        return [b for b in dict.fromkeys(blocks) if self.only is None or any(i in self.only for i in b)]

    def on_real_data(self) -> Iterator[Stage]:
        chosen = self._chosen([*self.blocks.main, *self.blocks.spans])
        for done, block in enumerate(chosen):
            yield Stage("Judging blocks", done, len(chosen))
            part = Part(self.flow, block)
            for examiner in self.examiners:
                examiner.examine(part)

    def on_probes(self) -> Iterator[Stage]:
        blocks = self.blocks
        bordered = list(map(blocks.unconfined, filter(blocks.pads_or_pools, blocks.main)))
        spans = filter(blocks.pads_or_pools, blocks.spans)
        chosen = self._chosen([*bordered, *map(blocks.core, bordered), *spans])
        for done, block in enumerate(chosen):
            yield Stage("Probing borders", done, len(chosen))
            for probe in Part(self.flow, block).probes():
                for examiner in self.examiners:
                    known = len(examiner.faults)
                    examiner.examine(probe)
                    for fault in examiner.faults[known:]:
                        self._try_for_real(examiner, fault)

    def _try_for_real(self, examiner: Examiner, fault: Fault) -> None:
        """If the real data makes these nodes raise too, it takes no other data but other neighbours."""
        if fault.verdict.kind in NO_ANSWER:
            alone = Part(self.flow, fault.part.nodes)
            fault.only_cut_out = alone.is_real and same_trouble(
                judge(examiner.target, alone.sample), fault.verdict
            )

    def whole(self, written: onnx.ModelProto, deadline: float) -> Iterator[Stage]:
        """No target may use up the time of the others, or of the stages after this one."""
        examiners = self.examiners
        for done, examiner in enumerate(examiners):
            yield Stage(f"Running the whole model on {examiner.target.spec.text}", done, len(examiners))
            share = (deadline - time.time()) / (len(examiners) - done + 1)
            WholeModel(examiner, self.flow, written, time.time() + share).examine()
