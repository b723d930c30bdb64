"""Trials whose right answer is worked out node by node, with a tolerance that is measured."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import onnx

from padfuzz.graphs.cut import is_plain
from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Network
from padfuzz.intake.functions import inlined
from padfuzz.interpreter import Truth, Undefined, Unknown, Value
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.evaluation import Evaluation
from padfuzz.judge.rounding import Rounding
from padfuzz.judge.witnesses import Witnesses
from padfuzz.model.case import UNDEFINED_OP
from padfuzz.model.decode import decode, open_shapes
from padfuzz.model.plan import Plan
from padfuzz.ops import CONSTANT

_MOST_BOUNDED_NODES = 24  # After more, the interpreter's worst-case bound on rounding admits any value.


class MeasuredTrial(Trial):
    """The trial of a model that has an op which the interpreter lacks, or is too deep for its bounds.

    Its `truth` has no answers, and it has no plan. `parent` is as for an `Evaluation`.
    """

    def __init__(
        self, model: onnx.ModelProto, inputs: Feeds, *, strict: bool = False, parent: Evaluation | None = None
    ) -> None:
        self.written = model
        """The model as it was given. `network` has its functions inlined."""
        self.network = Network(inlined(model), inputs)
        self.inputs = {name: inputs[name] for name in self.network.inputs if name in inputs}
        self.case = self.network.case._replace(
            inputs=self.inputs,
            open_shapes=open_shapes(model.graph, self.inputs),
            source=model.SerializeToString(),
        )
        self._plan = None
        self.strict = strict
        self.must_refuse = False
        self.truth = Truth([], frozenset(), self.inputs)
        self._parent = parent
        self._evaluation: Evaluation | None = None
        self._rounding: Rounding | None = None

    @classmethod
    def like(cls, trial: Trial, parsed: onnx.ModelProto | None = None) -> MeasuredTrial:
        """The measured trial of any trial's case. `parsed` is that one's model, if the caller has it."""
        if isinstance(trial, MeasuredTrial):
            return trial
        if parsed is None:
            parsed = onnx.load_model_from_string(trial.model)
        return cls(parsed, trial.case.inputs, strict=trial.strict)

    def lifted(self, *, fold: bool = True) -> Plan:
        """Raises Unknown, since such a model has no plan."""
        raise Unknown("a plan for this model")

    @property
    def expected(self) -> list[np.ndarray]:
        """No outputs, since none are known before a target is judged. Its verdict has them."""
        return []

    @cached_property
    def obstacle(self) -> str:
        """Why it cannot be handed to a worker, if so."""
        outputs = (info.type for info in self.network.model.graph.output)
        codes = [found.tensor_type.elem_type for found in outputs]
        arrays = [np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(code)) for code in codes if code]
        if all(codes) and all(map(is_plain, (*self.inputs.values(), *arrays))):
            return ""
        return "an input or output is not a tensor of numbers"

    def evaluation(self, witnesses: Witnesses) -> Evaluation:
        """The right values of the whole model, which are computed once."""
        if self._evaluation is None:
            evaluation = Evaluation(
                self.network, self.inputs, witnesses, strict=self.strict, parent=self._parent
            )
            self._evaluation = evaluation.computed()
        return self._evaluation

    def rounding(self, witnesses: Witnesses) -> Rounding:
        """The model's measured rounding, which is kept from one comparison to the next."""
        if self._rounding is None:
            self._rounding = Rounding(self.network, self.inputs, witnesses)
        return self._rounding

    @property
    def is_random(self) -> bool:
        """Whether every output depends on a random node."""
        return self.network.random_values.issuperset(self.network.outputs)

    def tolerating(
        self, right: Sequence[np.ndarray], outputs: Sequence[np.ndarray], witnesses: Witnesses
    ) -> list[Value]:
        """The right outputs, with the tolerances to hold `outputs` to. A random output may be anything."""
        if len(outputs) != len(right):
            return list(map(Value, right))
        random = [
            position
            for position, name in enumerate(self.network.outputs)
            if name in self.network.random_values
        ]
        arrays = [outputs[position] if position in random else y for position, y in enumerate(right)]
        values = self.rounding(witnesses).around(arrays, outputs)
        for position in random:
            values[position] = Value(arrays[position], np.full(arrays[position].shape, np.inf))
        return values


def trial_for(
    model: onnx.ModelProto, inputs: Feeds, *, strict: bool = False, parent: Evaluation | None = None
) -> Trial:
    """The trial of any model, with the strongest answer that there is for it. Raises Invalid.

    The answer is worked out with the model's functions inlined. A target gets the model as it is.
    """
    plain = inlined(model)
    ops = [node.op_type for node in plain.graph.node if node.op_type != CONSTANT]
    if len(ops) <= _MOST_BOUNDED_NODES or UNDEFINED_OP in ops:
        with suppress(Unknown, Undefined):
            return Trial(decode(plain, inputs, model.SerializeToString()), strict=strict)
    return MeasuredTrial(model, inputs, strict=strict, parent=parent)
