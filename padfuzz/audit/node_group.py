"""A group of a model's nodes with the data to judge them on, and the runnable model that is made of it."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import onnx

from padfuzz.graphs.cut import cut, is_finite, is_plain
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Nodes
from padfuzz.intake.invent import roles_in
from padfuzz.interpreter import Invalid
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.evaluation import Evaluation
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.judge.target import Target
from padfuzz.model.decode import opset_of
from padfuzz.model.lower import lowered
from padfuzz.model.plan import Tensor

PROBES = ("negative", "mixed")
"""The data patterns that a block is tried on beside its real data.

A maximum shows its padding only among negative elements. A sum or a clip may need both signs.
"""
_KEPT_MODELS = 4  # The runnable model of a real layer takes tens of megabytes.
_PROBE_SIZES = (2.0**-6, 2.0**8)  # The bounds on a probe's typical element, which keep it within float16.


class RunnableModel:
    """A model with its inputs, ready for any target. Its right answers are worked out once for all.

    `elements` counts the elements that it reads and writes. `parent` is an evaluation that has its values
    already.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        feeds: Feeds,
        elements: int,
        *,
        strict: bool,
        parent: Evaluation | None = None,
    ) -> None:
        self.model = model
        self.feeds = feeds
        self.elements = elements
        self.strict = strict
        self._parent = parent
        self._trials: dict[int, Trial | str] = {}

    def trial(self, target: Target | None = None) -> Trial | str:
        """The trial to give a target, or else the reason why there is none.

        An opset that is too new for the target is lowered, where that changes nothing.
        """
        model = lowered(self.model, target.max_opset, onnx.IR_VERSION) if target else self.model
        opset = opset_of(model)
        if opset not in self._trials:
            self._trials[opset] = self._trial_of(model)
        return self._trials[opset]

    def _trial_of(self, model: onnx.ModelProto) -> Trial | str:
        if not model.graph.output:
            return "its outputs could not be computed"
        try:
            trial = trial_for(model, self.feeds, strict=self.strict, parent=self._parent)
        except Invalid as error:
            return f"it breaks the spec ({error})"
        if isinstance(trial, MeasuredTrial) and trial.obstacle:
            return trial.obstacle
        return trial


class NodeGroup:
    """Some nodes of a model, with the data that they are to be judged on.

    The data is that of the `evaluation`, except for the values in `changed`. If the nodes are the whole
    model, `written` is that model as the user has it.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        nodes: Iterable[int],
        changed: Feeds | None = None,
        written: onnx.ModelProto | None = None,
    ) -> None:
        self.evaluation = evaluation
        self.network = evaluation.network
        self.nodes = Nodes(sorted(nodes))
        self.changed = changed or {}
        self.written = written
        self.values = ChainMap(self.changed, evaluation.values)
        self.inputs = self.network.inputs_of(self.nodes)
        self.is_real = not self.changed and (written is not None or evaluation.lost.isdisjoint(self.inputs))
        """Whether its data is what the model's inputs lead to."""

    @property
    def runnable(self) -> RunnableModel:
        """These nodes as a model of their own, with its inputs."""
        return _runnable(self)

    @property
    def ops(self) -> list[str]:
        """The op of each node."""
        return [self.network.nodes[i].op for i in self.nodes]

    @property
    def is_finite(self) -> bool:
        """Whether its inputs have no infinity and no NaN."""
        return all(is_finite(self.values[name]) for name in self.inputs if name in self.values)

    def only(self, nodes: Iterable[int]) -> NodeGroup:
        """A group of some of its nodes, on the values that they get within this one."""
        if not self.changed:
            return NodeGroup(self.evaluation, nodes)
        trial = self.runnable.trial()
        if isinstance(trial, str):
            return NodeGroup(self.evaluation, nodes, self.changed)
        values = (
            trial.evaluation(self.evaluation.witnesses).values
            if isinstance(trial, MeasuredTrial)
            else trial.truth.values
        )
        inner = {y: np.asarray(values[y]) for i in self.nodes for y in self.network.writes[i] if y in values}
        return NodeGroup(self.evaluation, nodes, self.changed | inner)

    def probes(self, patterns: Iterable[str] = PROBES) -> Iterator[NodeGroup]:
        """The same nodes on made-up data of the real data's shape and scale, once for each pattern."""
        case = self.network.case._replace(nodes=[self.network.nodes[i] for i in self.nodes])
        roles = roles_in(case)
        names = [name for name in self.inputs if is_probe_data(self.values[name], name in roles)]
        if not names:
            return
        for pattern in patterns:
            data = {name: probe_data(self.values[name], pattern, shift) for shift, name in enumerate(names)}
            yield NodeGroup(self.evaluation, self.nodes, data)


@lru_cache(maxsize=_KEPT_MODELS)
def _runnable(group: NodeGroup) -> RunnableModel:
    network, evaluation, values = group.network, group.evaluation, group.values
    names = network.touched_by(group.nodes)
    elements = sum(values[name].size for name in names if name in values)
    # All of a model's nodes are the model as it was written, if the interpreter can make its constants.
    is_whole = group.nodes == network.non_constant and evaluation.declined.keys() <= set(network.non_constant)
    if group.written or is_whole:
        model = group.written or network.model
        feeds = {name: values[name] for name in evaluation.inputs}
    elif any(name not in values and name in evaluation.lost for name in names):
        model, feeds = onnx.ModelProto(), {}  # A model without outputs gets no trial.
    else:
        outputs = [name for name in network.outputs_of(group.nodes) if name in values]
        model, feeds = cut(
            network, group.nodes, values, outputs, folded=network.written_by(evaluation.declined)
        )
    parent = evaluation if not group.changed and evaluation.lost.isdisjoint(names) else None
    return RunnableModel(model, feeds, elements, strict=evaluation.strict, parent=parent)


def is_probe_data(x: np.ndarray, has_role: bool) -> bool:
    """Whether a probe may replace a value, which must not be a shape, an index, a scale or a zero point.

    `has_role` says that it leads to such an operand. Then it is data only if it is more than a vector.
    """
    is_quantized = x.itemsize == 1 and x.dtype.kind != "b"
    is_numeric = is_plain(x) and (x.dtype.kind == "f" or is_quantized)
    least_rank = 2 if has_role else 1
    return is_numeric and x.size > 0 and x.ndim >= least_rank


def probe_data(x: np.ndarray, pattern: str, shift: int) -> np.ndarray:
    """An array like `x` with a data pattern, rotated by `shift` so that two inputs are not equal."""
    data = np.roll(Tensor(x.shape, x.dtype.name, pattern).array(), shift)
    if x.dtype.kind != "f":
        return data
    # The median ignores fill values such as the lowest number. A power of two keeps the elements exact.
    sizes = np.abs(x[np.isfinite(x) & (x != 0)], dtype=np.float64)
    typical = np.clip(np.median(sizes) if sizes.size else 1, *_PROBE_SIZES)
    exponent = round(np.log2(2 * typical / float(np.abs(data).max())))
    return (data * 2.0**exponent).astype(x.dtype)
