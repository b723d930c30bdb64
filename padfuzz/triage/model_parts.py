"""Cutting a failing model that has no plan into the smallest groups of nodes that fail by themselves."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from padfuzz.graphs.cut import cut
from padfuzz.graphs.network import Nodes
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.judge.target import Target
from padfuzz.judge.verdict import Kind, Verdict
from padfuzz.ops import CONSTANT
from padfuzz.reduce.models import ModelWithInputs
from padfuzz.triage.planless import edited, nodes_after
from padfuzz.triage.probe import Mismatch, same_symptom

_MOST_NODES = (
    32  # Each node costs a call or more. A larger model comes of an audit, which has cut it already.
)
_OF_THE_TYPE = {Kind.WRONG_SHAPE, Kind.WRONG_DTYPE, Kind.INVALID_OUTPUT, Kind.BREAKS_RUNTIME}
_OF_THE_VALUES = {Kind.WRONG_VALUE, Kind.MAKES_AMBIGUOUS}


def _may_lead_to(part: Verdict, whole: Verdict) -> bool:
    """Whether the failure of some nodes can be what makes the whole model fail as it does.

    A node that reads a value of the wrong shape or type may give any wrong result, or be invalid.
    """
    if same_symptom(part, whole):
        return True
    return part.kind in _OF_THE_TYPE and whole.kind in _OF_THE_TYPE | _OF_THE_VALUES


def _outline(node: onnx.NodeProto) -> tuple:
    return node.op_type, tuple(node.input), tuple(node.output)


class _Cutter:
    """Judges some of a failing model's nodes as a model of their own, on the right values of their inputs."""

    def __init__(self, target: Target, whole: Mismatch) -> None:
        self._target = target
        self._whole = whole
        self._trial = MeasuredTrial.like(whole.trial)
        self.nodes = tuple(i for i, node in enumerate(self._trial.network.nodes) if node.op != CONSTANT)
        """The nodes that may be left out. A Constant goes along with those that read it."""

    def mismatch(self, nodes: Nodes) -> Mismatch | None:
        """The mismatch of these nodes alone, if they can be cut out and do fail."""
        network = self._trial.network
        values = self._trial.evaluation(self._target.witnesses).values
        outputs = network.outputs_of(nodes)
        if not outputs or not all(name in values for name in (*network.inputs_of(nodes), *outputs)):
            return None
        left_out = network.written_by(set(self.nodes) - set(nodes))
        model, inputs = cut(network, nodes, values, outputs, folded=left_out)
        # A target may take an input's default for a constant, so the default must stay.
        model.graph.initializer.extend(network.initializers[x] for x in inputs if x in network.initializers)
        trial = edited(self._whole.trial, ModelWithInputs(model, inputs), self._target)
        if trial is None:
            return None
        verdict = self._target.judge(trial)
        return Mismatch(trial, verdict) if verdict.failed else None

    def smallest(self, nodes: Nodes, mismatch: Mismatch) -> tuple[Nodes, Mismatch]:
        """Those of these failing nodes that the failure needs, and their mismatch.

        The nodes that an optimizer has replaced are tried first, since a failing try costs more than ten
        passing ones. Then each node is left out in turn, from the last.
        """
        protos = self._trial.network.protos
        kept = set(map(_outline, nodes_after(mismatch.verdict)))
        untouched = {i for i in nodes if _outline(protos[i]) in kept}
        for dropped in (untouched, *({i} for i in reversed(nodes))):
            rest = tuple(i for i in nodes if i not in dropped)
            smaller = self.mismatch(rest) if rest != nodes else None
            if smaller and _may_lead_to(smaller.verdict, mismatch.verdict):
                nodes, mismatch = rest, smaller
        return nodes, mismatch


def failing_parts(target: Target, mismatch: Mismatch) -> Iterator[Mismatch]:
    """The smallest groups of a model's nodes that fail by themselves. There is at least one.

    A model may have several faults. So after each group, the nodes that are left are judged without it.
    """
    cutter = _Cutter(target, mismatch)
    nodes = cutter.nodes
    if mismatch.kind is Kind.HANG or len(nodes) > _MOST_NODES:  # Each try of a hang takes the time limit.
        yield mismatch
        return
    left: Mismatch | None = mismatch
    while left:
        needed, part = cutter.smallest(nodes, left)
        yield part
        nodes = tuple(i for i in nodes if i not in needed)
        left = cutter.mismatch(nodes)
