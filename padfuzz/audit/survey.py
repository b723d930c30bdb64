"""The order in which a model is judged: its blocks on the real data, the whole, and then on probes."""

from __future__ import annotations

import math
import time
from collections.abc import Container, Iterator, Sequence

from padfuzz.audit.blocks import Blocks
from padfuzz.audit.examiner import Examiner, judge
from padfuzz.audit.flow import Flow
from padfuzz.audit.network import Nodes
from padfuzz.audit.part import Part
from padfuzz.audit.report import Outcome, Stage
from padfuzz.audit.whole import WholeModel
from padfuzz.judge.verdict import Kind

_BY_GRAVITY = (Outcome.NOT_COMPARED, Outcome.AGREES, Outcome.DIFFERS, Outcome.FAILS)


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
            part, likeness = Part(self.flow, block), self.blocks.likeness(block, data=True)
            for examiner in self.examiners:
                examiner.examine(part, likeness)

    def on_probes(self) -> Iterator[Stage]:
        blocks = self.blocks
        bordered = list(map(blocks.unconfined, filter(blocks.pads_or_pools, blocks.main)))
        spans = filter(blocks.pads_or_pools, blocks.spans)
        chosen = self._chosen([*bordered, *map(blocks.core, bordered), *spans])
        for done, block in enumerate(chosen):
            yield Stage("Probing borders", done, len(chosen))
            real, likeness = Part(self.flow, block), blocks.likeness(block, data=False)
            for number, probe in enumerate(real.probes()):
                for examiner in self.examiners:
                    known = len(examiner.faults)
                    examiner.examine(probe, (likeness, number))
                    if len(examiner.faults) > known:
                        self._try_for_real(examiner, known)

    def _try_for_real(self, examiner: Examiner, first: int) -> None:
        """A like block may have stood for this one, and only its own data can show that a fault is latent."""
        for fault in examiner.faults[first:]:
            for block in self.blocks.main:
                if fault.part.nodes[-1] in block:
                    examiner.examine(Part(self.flow, block))
            if not fault.part.is_real and fault.verdict.kind is not Kind.WRONG_VALUE:
                # If the real data gives it too, it takes no other data but other neighbours.
                alone = Part(self.flow, fault.part.nodes)
                fault.only_cut_out = alone.is_real and judge(examiner.target, alone.sample).failed

    def whole(self, deadline: float, examiners: Sequence[Examiner]) -> Iterator[Stage]:
        """No target may use up the time of the others, or of the stages after this one."""
        for done, examiner in enumerate(examiners):
            yield Stage(f"Running the whole model on {examiner.target.spec.text}", done, len(examiners))
            share = (deadline - time.time()) / (len(examiners) - done + 1)
            whole = WholeModel(
                examiner, self.flow, time.time() + share if share < math.inf else share
            ).examine()
            examiner.whole = max(
                examiner.whole or whole,
                whole,
                key=lambda w: (_BY_GRAVITY.index(w.outcome), w.difference.relative if w.difference else 0),
            )
