"""The one vocabulary in which triggers, coverage and refusals describe a step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import starmap
from operator import ne
from typing import Any, NamedTuple, Protocol

import numpy as np

from padfuzz.model.edits import with_step
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.core.phrases import PHRASES
from padfuzz.ops.core.semantics import Axis, Semantics
from padfuzz.ops.core.unusual import UNUSUAL

NO_YES = ("no", "yes")
VALUE_WORDS = {
    "all0": "all 0",
    "all1": "all 1",
    "gt0": "above 0",
    "gt1": "above 1",
    "lt1": "below 1",
    "per_channel": "per channel",
    "lt8": "below 8",
    "ge8": "8 or more",
    "nonzero": "not 0",
    "nonfinite": "not finite",
    "both_signs": "of both signs",
    "once": "used once",
    "own": "of its own",
    "scalar": "of one cell",
    "full": "of full size",
    **{axis: f"along the {axis}" for axis in ("batch", "channels", "height", "width")},
    "exposed": "also a graph output",
}
"""The values whose ids are not their own words."""
WHOLES = {("0", "nonzero"): "of one value", ("1", "other"): "of one value"}
"""Values that a feature tells apart, and the words for having either."""


class _Geometry(Protocol):
    def axes(self, context: StepContext, sem: Semantics) -> list[Axis]: ...

    def pads(self, context: StepContext) -> list[tuple[int, int]]: ...


class StepContext:
    """One step, with its plan and the values that flow through that."""

    def __init__(self, plan: Plan, index: int, op: _Geometry, values: Mapping[str, np.ndarray]) -> None:
        self.plan, self.index, self.values, self._op = plan, index, values, op
        self.step = step = plan.steps[index]
        self.attrs = step.attrs
        self.x, self.y = self.value((step.inputs or step.outputs)[0]), values[step.outputs[0]]

    def value(self, operand: str | Tensor) -> np.ndarray:
        return self.values[operand] if isinstance(operand, str) else operand.array()

    @property
    def y_type(self) -> Tensor:
        return Tensor(self.y.shape, self.y.dtype.name, "mixed")

    @cached_property
    def axes(self) -> list[Axis]:
        return self._op.axes(self, Semantics(self.plan.opset, {}))

    @cached_property
    def pads(self) -> list[tuple[int, int]]:
        return self._op.pads(self)

    def replaced(self, step: Step) -> Plan:
        return with_step(self.plan, self.index, step)

    def edited(self, **attrs: Any) -> Plan:
        return self.replaced(self.step.edit(**attrs))


class Sort(Enum):
    SETTING = auto()
    """What a model's author chooses: a flag, a mode, a type."""
    GEOMETRY = auto()
    """Where the windows lie. The same fault can often be reached by another geometry."""
    SIZE = auto()
    CIRCUMSTANCE = auto()
    """What only lets a fault show, and differs from op to op."""
    CONDITION = auto()
    """It follows from several numbers at once, and cannot be set."""
    COINCIDENCE = auto()
    """A condition that few cases meet. What else such a fault seems to need only serves to bring it about."""
    INCIDENTAL = auto()
    """A condition that often only decides how a fault shows, and so does not tell two causes apart."""
    RELATION = auto()
    """A condition on the sizes of a step's input and output."""


@dataclass(frozen=True, eq=False)
class Feature:
    id: str
    """The corpus stores this and the values, so neither may change. The words may."""
    values: tuple[str, ...]
    """Simplest first."""
    read: Callable[[StepContext], str]
    write: Callable[[StepContext, str], Iterable[Plan]] | None = None
    """Ways to give it a value. Those that change the least else come first."""
    _: KW_ONLY
    words: str = ""
    sort: Sort = Sort.SETTING
    rare: tuple[str, ...] = ()
    """Other spellings of the default, and unusual values. A slow target is not asked about them."""
    once: bool = False
    """It is of all the steps that have it together, and is told of the first."""
    per_op: bool = False
    """The value that one fault needs may differ from op to op."""
    counted: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By column of the coverage table, the values that it counts. Refusals are learnt by such features."""

    @property
    def unusual(self) -> frozenset[str]:
        """The values that exporters do not write. A fault or a gap that needs one matters less."""
        return UNUSUAL.get(self.id, frozenset())

    @property
    def phrases(self) -> Mapping[str, str]:
        """What a title calls a set of its values, by those values with spaces between them."""
        return PHRASES.get(self.id, {})

    def ways_to(self, context: StepContext, value: str) -> Iterable[Plan]:
        return self.write(context, value) if self.write else ()

    def place(self, value: str) -> int:
        return self.values.index(value) if value in self.values else len(self.values)


class Parameter(NamedTuple):
    """A whole number in a plan that can be changed alone: a size, a stride, a pad."""

    name: str
    position: int
    value: int
    least: int
    axis: int
    """The tensor axis that it acts on, or -1."""
    modest: int = 1
    """A small value at which it still has an effect."""
    most: int = 3
    """The largest value that triage tries."""

    def put(self, values: Sequence[int], value: int) -> tuple[int, ...]:
        return (*values[: self.position], value, *values[self.position + 1 :])


def switch(
    id: str, holds: Callable[[StepContext], object], write: Any = None, column: str = "", **more: Any
) -> Feature:
    """A feature that is there or not. `column` counts it in the coverage table."""
    counted = {column: ("yes",)} if column else {}
    return Feature(
        id, NO_YES, lambda context: "yes" if holds(context) else "no", write, counted=counted, **more
    )


def condition(
    id: str, words: str, holds: Callable[[StepContext], object], sort: Sort = Sort.CONDITION, column: str = ""
) -> Feature:
    return switch(id, holds, column=column, words=words, sort=sort)


def attribute(name: str, values: tuple[str, ...] = ("0", "1"), id: str = "", **more: Any) -> Feature:
    """An optional attribute that holds one number or one word. The first value is its default."""

    def write(context: StepContext, value: str) -> list[Plan]:
        return [
            context.edited(**{name: None if value == "absent" else int(value) if value.isdigit() else value})
        ]

    def read(context: StepContext) -> str:
        return str(context.attrs.get(name, "absent"))

    more.setdefault("rare", values[:1])
    return Feature(id or name, ("absent", *values), read, write, **more)


def real(name: str, id: str, examples: dict[str, float]) -> Feature:
    """An optional attribute that holds a real number. A number counts as the example nearest to it."""

    def read(context: StepContext) -> str:
        number = context.attrs.get(name)
        return "absent" if number is None else min(examples, key=lambda value: abs(examples[value] - number))

    return Feature(
        id,
        ("absent", *examples),
        read,
        lambda c, value: [c.edited(**{name: examples.get(value)})],
        words=name,
    )


def flag(name: str) -> Feature:
    return attribute(name, counted={name: ("1",)})


def taken(values: Sequence[int], axes: Sequence[int | None], neutral: int, first: int = 0) -> tuple[int, ...]:
    """For `with_axes`: a list with one value for each axis from `first` on, for the new axes."""
    picks = [None if axis is None else axis - first for axis in axes[first:]]
    return tuple(values[i] if i is not None and 0 <= i < len(values) else neutral for i in picks)


def pads_taken(pads: Sequence[int], axes: Sequence[int | None], first: int = 0) -> tuple[int, ...]:
    return taken(pads[: len(pads) // 2], axes, 0, first) + taken(pads[len(pads) // 2 :], axes, 0, first)


def paired(pads: Sequence[int]) -> list[tuple[int, int]]:
    """ONNX lists every begin, then every end."""
    return list(zip(pads, pads[len(pads) // 2 :], strict=False))


def unpaired(pairs: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    return tuple([pair[side] for side in (0, 1) for pair in pairs])


def _wider_than_input(context: StepContext) -> bool:
    rows = zip(context.pads, context.x.shape[-len(context.pads) :], strict=False)
    return any(max(b, e) > n + min(b, 0) + min(e, 0) for (b, e), n in rows)


UNEVEN_PADS = condition(
    "uneven_pads", "uneven pads", lambda c: any(starmap(ne, c.pads)), column="uneven pads"
)
PAD_CONDITIONS = (
    condition("pad_wider_than_input", "a pad wider than the input", _wider_than_input),
    condition("pads_differ", "pads that differ between axes", lambda c: len(set(c.pads)) > 1),
    condition(
        "begin_pad", "a pad at the beginning", lambda c: any(b > 0 for b, _ in c.pads), Sort.INCIDENTAL
    ),
    condition("end_pad", "a pad at the end", lambda c: any(e > 0 for _, e in c.pads), Sort.INCIDENTAL),
)
