"""A cause: what padfuzz has learnt about one bug. These records are stored in the corpus."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import onnx
from msgspec.structs import replace
from onnx import numpy_helper

from padfuzz.interpreter.trial import Trial
from padfuzz.judge.severity import Severity, severity_of, worst
from padfuzz.judge.verdict import Kind
from padfuzz.ops import MISREADINGS
from padfuzz.ops.core.features import Feature, Sort
from padfuzz.plans.features import FEATURES, MEASURES


class Key(NamedTuple):
    """A feature of one of a trigger's steps."""

    step: int
    feature: Feature


class Constraint(msgspec.Struct, omit_defaults=True):
    fails: list[str]
    """The values with which the fault was seen, simplest first."""
    harmless: list[str] = []
    needed: bool = False
    """The feature could not be given a simpler value."""


class StepTrigger(msgspec.Struct, kw_only=True):
    ops: list[str]
    after: list[int] = []
    """The trigger's steps whose results must reach this one."""
    features: dict[str, Constraint] = {}
    conditions: list[str] = []
    at_least: dict[str, int] = {}
    """By the id of a size, the least with which the fault shows."""


class Trigger(msgspec.Struct, kw_only=True):
    """Where a fault shows: in these steps, unless a feature has a harmless value or a condition is unmet."""

    steps: list[StepTrigger]
    main: int = 0

    @property
    def ops(self) -> list[str]:
        return self.steps[self.main].ops

    def __getitem__(self, key: Key) -> Constraint:
        return self.steps[key.step].features[key.feature.id]

    def constraints(self) -> Iterator[tuple[Key, Constraint]]:
        for i, step in enumerate(self.steps):
            yield from ((Key(i, FEATURES[id]), constraint) for id, constraint in step.features.items())

    def is_understood(self) -> bool:
        """Whether it is well formed, and names only features and sizes that this padfuzz has."""
        places = range(len(self.steps))
        return self.main in places and all(
            step.ops
            and FEATURES.keys() >= {*step.features, *step.conditions}
            and MEASURES.keys() >= step.at_least.keys()
            and all(i in places for i in step.after)
            for step in self.steps
        )

    def in_line(self) -> Trigger:
        """Without the steps that neither lead to the main one nor follow from it."""
        main = self.steps[self.main]
        kept = [
            i
            for i, step in enumerate(self.steps)
            if i == self.main or i in main.after or self.main in step.after
        ]
        steps = [
            replace(self.steps[i], after=[kept.index(j) for j in self.steps[i].after if j in kept])
            for i in kept
        ]
        return Trigger(steps=steps, main=kept.index(self.main))

    def needs(self) -> list[Key]:
        return [key for key, constraint in self.constraints() if constraint.needed]

    def settings(self) -> list[Key]:
        """The settings without which it was never seen, whether or not a case passed without them."""
        return [
            key
            for key, seen in self.constraints()
            if key.feature.sort is Sort.SETTING and key.feature.values[0] not in seen.fails
        ]

    def conditions(self) -> list[Key]:
        return [Key(i, FEATURES[id]) for i, step in enumerate(self.steps) for id in step.conditions]

    def coincidences(self) -> list[Key]:
        return [key for key in self.conditions() if key.feature.sort is Sort.COINCIDENCE]

    def unusual(self) -> list[Key]:
        """The features and conditions with which it was seen only in forms that exporters do not write."""
        seen = [(key, constraint.fails) for key, constraint in self.constraints()]
        seen += [(key, ["yes"]) for key in self.conditions()]
        return [key for key, values in seen if key.feature.unusual.issuperset(values)]


class Cause(msgspec.Struct, kw_only=True):
    id: str
    target: str
    kind: Kind
    also: list[Kind] = []
    """The other kinds in which it was seen to show."""
    severity: Severity = Severity.CRITICAL
    title: str
    explanation: str
    """The trigger, in words."""
    rule: str
    message: str
    signature: str = ""
    source: str = ""
    """For a target in Python, the line that raises, or at which failing cases part from passing ones."""
    passes: list[str] = []
    """The smallest set of an optimizer's passes that shows the fault."""
    misreading: str | None = None
    behaves_as_if: str | None = None
    limits: dict[str, list[str]] = {}
    """By feature of the main step, values at which the target was seen free of the misreading or the pass."""
    only_within: list[str] = []
    """The misreadings that would change the answer of every case in which it was seen."""
    strict: bool = False
    """It is a fault only by the newest spec text, which `--strict` applies at every opset."""
    learnt_on: str = ""
    """The version of the target on which the trigger was learnt. It is shown, and decides nothing."""
    provisional: bool = False
    """It was saved before it was explained. It explains no other case, and the next run finishes it."""
    learnt: bool = True
    """If not, its trigger only describes its example."""
    batched: bool = False
    """It shows only where several cases share a model, and explains no case that fails alone."""
    trigger: Trigger
    ways: list[Way] = []
    """The further ways in which it was reached by the run that found it."""

    @property
    def kinds(self) -> list[Kind]:
        return [self.kind, *self.also]

    def graded(self) -> Severity:
        """Unless its trigger was learnt, the unusual features of its example may be beside the point."""
        usual = not self.strict and not (self.learnt and self.trigger.unusual())
        grades = [severity_of(kind, usual=usual) for kind in self.kinds]
        return worst(*grades, *(way.severity for way in self.ways))

    @property
    def missizes(self) -> bool:
        """Whether its misreading decides the shape of the output too, and not just what fills it."""
        return self.kind is Kind.WRONG_SHAPE


class Example(msgspec.Struct, frozen=True):
    """A case, with its model and its input tensors serialized."""

    model: bytes
    inputs: tuple[bytes, ...]

    @classmethod
    def of(cls, model: onnx.ModelProto, inputs: Mapping[str, np.ndarray]) -> Example:
        tensors = (numpy_helper.from_array(x, name) for name, x in inputs.items())
        return cls(model.SerializeToString(), tuple(tensor.SerializeToString() for tensor in tensors))

    def parsed(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        tensors = list(map(onnx.load_tensor_from_string, self.inputs))
        if any(tensor.external_data for tensor in tensors):
            raise ValueError("an example refers to data outside itself")
        return onnx.load_model_from_string(self.model), {t.name: numpy_helper.to_array(t) for t in tensors}

    def trial(self, *, strict: bool) -> Trial:
        return Trial.of(*self.parsed(), strict=strict)


class Way(Cause, kw_only=True):
    """One way to reach a cause: a trigger and a symptom, with the example that they were learnt from."""

    example: Example

    def __post_init__(self) -> None:
        """Ways are read from a corpus, so a damaged one must be refused here."""
        if not self.trigger.is_understood() or self.misreading not in (None, *MISREADINGS):
            raise ValueError("a way's misreading or trigger is not one that this padfuzz knows")
        model, _ = self.example.parsed()
        if any(tensor.external_data for tensor in model.graph.initializer):
            raise ValueError("an example refers to data outside itself")


class Known(Way, kw_only=True):
    """A way to a cause that a target has now."""

    stored: bool = False
    """An earlier run saved the finding, so its hits are not reported as new."""
    inside: tuple[Known, ...] = ()
    """For a way that this run has found to a stored finding: the stored ways, whose triggers bound it."""
