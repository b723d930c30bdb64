"""A part: some nodes of a model, with the data that they are to be judged on."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import onnx

from padfuzz.graphs.cut import cut, is_finite, is_plain
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Nodes
from padfuzz.intake.invent import Inventor
from padfuzz.interpreter import Invalid
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.flow import Flow
from padfuzz.judge.measured import MeasuredTrial, trial_for
from padfuzz.judge.target import Target
from padfuzz.model.decode import opset_of
from padfuzz.model.lower import lowered
from padfuzz.model.plan import Tensor

PROBES = ("negative", "mixed")
"""A maximum shows padding only among negative cells, and a sum or a clip only where no sign is missing."""
_KEPT_SAMPLES = 4  # One of a real layer takes tens of megabytes.


class Sample:
    """A model and its inputs. Its right answers are worked out once, for all targets.

    `elements` counts the values that it computes. `parent` is a flow that has them already.
    """

    def __init__(
        self, model: onnx.ModelProto, feeds: Feeds, elements: int, *, strict: bool, parent: Flow | None = None
    ) -> None:
        self.model, self.feeds, self.elements, self.strict = model, feeds, elements, strict
        self._parent = parent
        self._trials: dict[int, Trial | str] = {}

    def trial(self, target: Target | None = None) -> Trial | str:
        """At an opset that the target reads, where that changes nothing. Or the reason why there is none."""
        model = lowered(self.model, target.max_opset, onnx.IR_VERSION) if target else self.model
        if (opset := opset_of(model)) not in self._trials:
            self._trials[opset] = self._trial_of(model)
        return self._trials[opset]

    def _trial_of(self, model: onnx.ModelProto) -> Trial | str:
        if not model.graph.output:
            return "its outputs could not be computed"
        try:
            trial = trial_for(model, self.feeds, strict=self.strict, parent=self._parent)
        except Invalid as error:
            return f"it breaks the spec ({error})"
        return trial.obstacle or trial if isinstance(trial, MeasuredTrial) else trial


class Part:
    """Some nodes of a model, with the data that they are to be judged on.

    `changed` replaces some of the flow's values. If the nodes are the whole model, `written` is that model.
    """

    def __init__(
        self,
        flow: Flow,
        nodes: Iterable[int],
        changed: Feeds | None = None,
        written: onnx.ModelProto | None = None,
    ) -> None:
        self.flow, self.network, self.nodes = flow, flow.network, Nodes(sorted(nodes))
        self.changed, self.written = changed or {}, written
        self.values = ChainMap(self.changed, flow.values)
        self.inputs = self.network.inputs_of(self.nodes)
        self.is_real = not self.changed and (written is not None or flow.lost.isdisjoint(self.inputs))
        """Its data is what the model's inputs lead to."""

    @property
    def sample(self) -> Sample:
        return _sample(self)

    @property
    def ops(self) -> list[str]:
        """The op of each node."""
        return [self.network.nodes[i].op for i in self.nodes]

    @property
    def is_finite(self) -> bool:
        return all(is_finite(self.values[name]) for name in self.inputs if name in self.values)

    def only(self, nodes: Iterable[int]) -> Part:
        """Some of its nodes, on the values that they see in it."""
        if not self.changed or isinstance(trial := self.sample.trial(), str):
            return Part(self.flow, nodes, self.changed)
        values = (
            trial.flow(self.flow.witnesses).values if isinstance(trial, MeasuredTrial) else trial.truth.values
        )
        inner = {y: np.asarray(values[y]) for i in self.nodes for y in self.network.makes[i] if y in values}
        return Part(self.flow, nodes, self.changed | inner)

    def probes(self, patterns: Iterable[str] = PROBES) -> Iterator[Part]:
        """The same nodes on data whose cells differ, at the size of the real data."""
        case = self.network.case._replace(nodes=[self.network.nodes[i] for i in self.nodes])
        roles = Inventor(case, ()).roles
        names = [name for name in self.inputs if _is_data(self.values[name], name in roles)]
        for pattern in patterns if names else ():
            data = {name: _like(self.values[name], pattern, shift) for shift, name in enumerate(names)}
            yield Part(self.flow, self.nodes, data)


@lru_cache(maxsize=_KEPT_SAMPLES)
def _sample(part: Part) -> Sample:
    network, flow, values = part.network, part.flow, part.values
    names = {name for i in part.nodes for name in (*network.reads[i], *network.makes[i])}
    elements = sum(values[name].size for name in names if name in values)
    # All of a model's nodes are the model as it was written, if the interpreter can make its constants.
    is_whole = part.nodes == network.work and flow.declined.keys() <= set(network.work)
    if part.written or is_whole:
        model, feeds = part.written or network.model, {name: values[name] for name in flow.inputs}
    elif any(name not in values and name in flow.lost for name in names):
        model, feeds = onnx.ModelProto(), {}
    else:
        outputs = [name for name in network.outputs_of(part.nodes) if name in values]
        model, feeds = cut(network, part.nodes, values, outputs, folded=network.written_by(flow.declined))
    parent = flow if not part.changed and flow.lost.isdisjoint(names) else None
    return Sample(model, feeds, elements, strict=flow.strict, parent=parent)


def _is_data(x: np.ndarray, has_role: bool) -> bool:
    """Not a shape, an index, a scale or a zero point."""
    numeric = is_plain(x) and (x.dtype.kind == "f" or (x.itemsize == 1 and x.dtype.kind != "b"))
    return numeric and x.size > 0 and x.ndim > has_role


def _like(x: np.ndarray, pattern: str, shift: int) -> np.ndarray:
    data = np.roll(Tensor(x.shape, x.dtype.name, pattern).array(), shift)
    if x.dtype.kind != "f":
        return data
    # The median passes over fills such as the lowest number. A power of two keeps the cells exact.
    sizes = np.abs(x[np.isfinite(x) & (x != 0)], dtype=np.float64)
    wanted = np.clip(np.median(sizes) if sizes.size else 1, 2.0**-6, 2.0**8)
    return (data * 2.0 ** round(np.log2(2 * wanted / float(np.abs(data).max())))).astype(x.dtype)
