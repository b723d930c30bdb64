"""What was seen of a fault beside its trigger. These records are stored in the corpus."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
import onnx
from onnx import numpy_helper

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.verdict import Kind

MOST_CALLS = 5000
"""The most calls that a replay spends on a fault that comes and goes."""
_MISS = 1e-4  # The chance that is accepted of taking a case that has the fault for one that has not.


class StoredCase(msgspec.Struct, frozen=True):
    """A case, with its model and its input tensors serialized."""

    model: bytes
    inputs: tuple[bytes, ...]

    @classmethod
    def of(cls, model: onnx.ModelProto, inputs: Mapping[str, np.ndarray]) -> StoredCase:
        """The example with this model and these inputs."""
        return cls(model.SerializeToString(), tuple(_serialized(inputs)))

    def parsed(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        """Its model and its inputs. Raises ValueError if an input refers to a file."""
        return onnx.load_model_from_string(self.model), _arrays(self.inputs)

    def trial(self, *, strict: bool) -> Trial:
        """The case with its right answers."""
        return Trial.of(*self.parsed(), strict=strict)


def _serialized(inputs: Mapping[str, np.ndarray]) -> list[bytes]:
    return [numpy_helper.from_array(x, name).SerializeToString() for name, x in inputs.items()]


def _arrays(serialized: Sequence[bytes]) -> dict[str, np.ndarray]:
    tensors = list(map(onnx.load_tensor_from_string, serialized))
    if any(tensor.external_data for tensor in tensors):
        raise ValueError("an example refers to data outside itself")
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


class Earlier(msgspec.Struct):
    """A case that must be run before a fault shows. Its model and its input tensors are serialized."""

    op: str
    model: bytes
    inputs: list[bytes]

    @classmethod
    def of(cls, trial: Trial) -> Earlier:
        """The record of this trial."""
        return cls(
            "→".join(node.op for node in trial.case.nodes), trial.model, _serialized(trial.case.inputs)
        )

    def trial(self) -> Trial:
        """The case with its right answers."""
        return Trial.of(onnx.load_model_from_string(self.model), _arrays(self.inputs))


class Unsteady(msgspec.Struct, kw_only=True):
    """How often, and when, a fault that comes and goes was seen."""

    failed: int
    calls: int
    """The example failed so often in so many calls."""
    first_failure: int = 0
    """The right answers of a fresh worker before the first wrong one."""
    stateful: bool = False
    """It was never wrong in a worker's first call."""
    earlier: Earlier | None = None
    anywhere: bool = False
    """It is not known to be tied to some ops."""

    @property
    def repeated(self) -> bool:
        """Whether it was seen more than once."""
        return self.failed > 1

    @property
    def enough_calls(self) -> int:
        """The number of right answers in a row that are no luck."""
        rate = min(self.failed / max(self.calls, 1), 0.5)
        if rate == 0:
            return MOST_CALLS
        return min(math.ceil(math.log(_MISS) / math.log1p(-rate)), MOST_CALLS)


class Unexplained(msgspec.Struct, tag="unexplained"):
    """The case was saved before it could be explained."""

    why: str


class AsWritten(msgspec.Struct, tag="as-written"):
    """The case fails only as its author wrote it, and not as padfuzz writes the same graph."""


class ByNames(msgspec.Struct, tag="by-names"):
    """The case is right once these tensors have other names."""

    names: list[str]


class OnlySlow(msgspec.Struct, tag="only-slow"):
    """The case outlasts this time limit, and no shorter one tells it from the cases that are only slow."""

    seconds: float


class InBatch(msgspec.Struct, tag="in-batch"):
    """The case is wrong only beside other graphs in one model."""

    graphs: int
    nodes: int
    any_op: bool
    """The fault goes by the place in the model, and spoils whichever op is there."""


class AsModel(msgspec.Struct, tag="as-model"):
    """The case has no plan, so it was reduced as a model. These are what reduction left."""

    ops: list[str]
    settings: list[str]
    dtypes: list[str]
    opset: int
    needs: list[str] | None = None
    """What the fault needed when it was found. None in an entry of an earlier release."""
    long_axes: list[int] = []
    """The axes of the first input that had to be longer than 1."""


class RightBefore(msgspec.Struct, tag="right-before"):
    """An older build got the case right. The new one declines it, or its fault could not be explained."""

    graph: str
    ambiguities: list[str]


Sighting = Unexplained | AsWritten | ByNames | OnlySlow | InBatch | AsModel | RightBefore
"""How a fault was seen for which no trigger is learnt."""


class Succession(msgspec.Struct, omit_defaults=True):
    """How a finding differs from the stored one that it follows."""

    was: Kind | None = None
    """If the stored one's case now shows this fault: the kind that it had. Otherwise it is partly fixed."""
    narrower_in: list[str] = []
    """For what a fix left: the ids of the features and sizes that limit it more than the stored one."""
