"""A part: some nodes of a model, with the data that they are to be judged on."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import onnx

from padfuzz.audit.cut import cut, is_plain
from padfuzz.audit.flow import Flow
from padfuzz.audit.network import Nodes
from padfuzz.intake.invent import Inventor
from padfuzz.intake.signature import Feeds
from padfuzz.interpreter import Invalid, Undefined, Unknown, Value
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.model.decode import opset_of
from padfuzz.model.lower import lowered
from padfuzz.model.plan import Tensor
from padfuzz.ops.across.dataflow import WEIGHTED

PROBES = ("negative", "mixed")
"""A maximum shows padding only among negative cells, and a sum or a clip only where no sign is missing."""
_TILE_NOISE = 1e-4  # Of the largest output. Winograd's F(6, 3) in float32 is off by about a tenth of this.
_TILED_FROM = 1000  # Input cells. No runtime has a fast algorithm for fewer.
_KEPT_SAMPLES = 4  # One of a real layer takes tens of megabytes.


def _with_noise(y: Value) -> Value:
    if y.tolerance is None or y.array.dtype.kind != "f":
        return y
    largest = np.abs(y.array[np.isfinite(y.array)]).max(initial=0)
    return y._replace(tolerance=y.tolerance + _TILE_NOISE * float(largest))


def trial_of(model: onnx.ModelProto, feeds: Feeds, *, strict: bool) -> Trial | str:
    """Or the reason why there is none. Real data has runs of zeros, whose own terms would allow no error."""
    try:
        trial = Trial.of(model, feeds, strict=strict)
    except Unknown as error:
        return f"the interpreter lacks {error}"
    except Undefined as error:
        return f"the spec gives it no answer ({error})"
    except Invalid as error:
        return f"it breaks the spec ({error})"
    if sum(x.size for x in feeds.values()) >= _TILED_FROM and any(n.op in WEIGHTED for n in trial.case.nodes):
        answers = [a._replace(outputs=list(map(_with_noise, a.outputs))) for a in trial.truth.answers]
        trial.truth = trial.truth._replace(answers=answers)
    return trial


class Sample:
    """A model and its inputs. Its right answers are worked out once, for all targets."""

    def __init__(self, model: onnx.ModelProto, feeds: Feeds, *, strict: bool) -> None:
        self.model, self.feeds, self.strict = model, feeds, strict
        self._trials: dict[int, Trial | str] = {}

    def trial(self, target: Target | None = None) -> Trial | str:
        """At an opset that the target reads, where that changes nothing."""
        model = lowered(self.model, target.max_opset, onnx.IR_VERSION) if target else self.model
        if (opset := opset_of(model)) not in self._trials:
            self._trials[opset] = trial_of(model, self.feeds, strict=self.strict)
        return self._trials[opset]


class Part:
    """`changed` replaces some of the flow's values."""

    def __init__(self, flow: Flow, nodes: Iterable[int], changed: Feeds | None = None) -> None:
        self.flow, self.network, self.nodes = flow, flow.network, Nodes(sorted(nodes))
        self.changed = changed or {}
        self.values = ChainMap(self.changed, flow.values)
        self.inputs = self.network.inputs_of(self.nodes)
        self.is_real = not self.changed and flow.lost.isdisjoint(self.inputs)
        """Its data is what the model's inputs lead to."""

    @property
    def sample(self) -> Sample:
        return _sample(self)

    def only(self, nodes: Iterable[int]) -> Part:
        """Some of its nodes, on the values that they see in it."""
        if not self.changed or isinstance(trial := self.sample.trial(), str):
            return Part(self.flow, nodes, self.changed)
        inner = {y: np.asarray(trial.truth.values[y]) for i in self.nodes for y in self.network.makes[i]}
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
    """All of a model's nodes are the model as it was written, if the interpreter can make its constants."""
    network, flow = part.network, part.flow
    if part.nodes == network.work and flow.declined.keys() <= set(network.work):
        return Sample(network.model, {name: part.values[name] for name in flow.inputs}, strict=flow.strict)
    outputs = network.outputs_of(part.nodes)
    return Sample(*cut(network, part.nodes, part.values, outputs, flow.declined), strict=flow.strict)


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
