"""Features: the vocabulary in which triggers, the coverage table and refusals describe a step.

A feature sorts every step of an op into one of a few named values, such as `strides` into "absent", "all1"
and "gt1". Most can also be set, which is how triage finds out what a fault needs. This module has the
`Feature` class, and functions that make the common kinds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, Flag, auto
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from padfuzz.model.edits import with_step
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.ops.core.semantics import Axis, Semantics

NO_YES = ("no", "yes")
VALUE_WORDS = {
    "absent": "unset",
    "all0": "of 0",
    "all1": "of 1",
    "gt0": "> 0",
    "gt1": "> 1",
    "gt2": "> 2",
    "lt1": "< 1",
    "nonzero": "other than 0",
    "other": "other than 1",
    "negative": "< 0",
    **{word: word for word in ("given", "small", "large")},
}
"""The words that follow a feature's name for values that are no literals. Any other follows an "="."""


class _Geometry(Protocol):
    """The part of `Op` that a `StepContext` calls. It is a protocol because `base.py` imports this module."""

    def axes(self, context: StepContext, sem: Semantics) -> list[Axis]:
        """See `Op.axes`."""

    def pads(self, context: StepContext) -> list[tuple[int, int]]:
        """See `Op.pads`."""


class StepContext:
    """One step of a plan, with the values that flow through that plan. Features are read from it.

    `x` is the step's first input and `y` its first output.
    """

    def __init__(self, plan: Plan, index: int, op: _Geometry, values: Mapping[str, np.ndarray]) -> None:
        self.plan = plan
        self.index = index
        self.op = op
        self.values = values
        self.step = plan.steps[index]
        self.attrs = self.step.attrs
        self.y = values[self.step.outputs[0]]
        # A step without inputs, such as a Constant, is described by its output.
        self.x = self.value(self.step.inputs[0]) if self.step.inputs else self.y

    def value(self, operand: str | Tensor) -> np.ndarray:
        """The array of an operand, which is a value's name or a constant."""
        return self.values[operand] if isinstance(operand, str) else operand.array()

    @property
    def y_type(self) -> Tensor:
        """A graph input that could stand in for the step's output."""
        return Tensor(self.y.shape, self.y.dtype.name, "mixed")

    @cached_property
    def axes(self) -> list[Axis]:
        """The step's windows along each spatial axis, if it has any."""
        return self.op.axes(self, Semantics(self.plan.opset, {}))

    @cached_property
    def pads(self) -> list[tuple[int, int]]:
        """The step's (begin, end) pads for each axis that it can pad."""
        return self.op.pads(self)

    def replaced(self, step: Step) -> Plan:
        """The plan with another step in this one's position."""
        return with_step(self.plan, self.index, step)

    def edited(self, **attrs: Any) -> Plan:
        """The plan in which this step has these attributes set, or removed where None."""
        return self.replaced(self.step.edit(**attrs))


class Sort(Enum):
    """The kind of a feature, which decides how much it says about the cause of a fault."""

    SETTING = auto()
    """What a model's author chooses: a flag, a mode, a type."""
    GEOMETRY = auto()
    """Where the windows lie. The same fault can often be reached by another geometry."""
    SIZE = auto()
    """How large a tensor is: its rank, its batch, its channels."""
    CIRCUMSTANCE = auto()
    """What only lets a fault show, and differs from op to op."""
    CONDITION = auto()
    """What follows from several numbers at once, and cannot be set."""
    COINCIDENCE = auto()
    """A condition that few cases meet. What else such a fault seems to need only serves to bring it about."""
    INCIDENTAL = auto()
    """A condition that often only decides how a fault shows, and so does not tell two causes apart."""
    RELATION = auto()
    """A condition on the sizes of a step's input and output."""


class Tag(Flag):
    """A yes-or-no fact about a feature, by which titles and reports decide what to say of it."""

    NONE = 0
    SELDOM_MET = auto()
    """A condition that an exporter may write, but that few models meet."""
    OFTEN_GIVEN = auto()
    """It is of an optional input that many models have, and its values have no "given" among them."""
    SELDOM_GIVEN = auto()
    """It is of geometry that few models set, unlike strides or pads."""
    BETWEEN_TWINS = auto()
    """It compares a step with a parallel one, and so says what that is there for."""
    CHOOSES_A_PATH = auto()
    """A condition by which a runtime picks other code. No misreading implies it."""
    CHOOSES_AN_AXIS = auto()
    """It says only along which axis an op works."""
    ABOUT_RANKS = auto()
    """It limits the rank of some operand."""
    ABOUT_TYPES = auto()
    """It limits the element type of some operand."""


@dataclass(frozen=True, eq=False)
class Feature:
    """A property of a step that has a few named values. Triggers are made of these."""

    id: str
    """Its name in the corpus, which stores this and the values.

    So neither may change, though the words may.
    """
    values: tuple[str, ...]
    """The ids of its values, simplest first."""
    read: Callable[[StepContext], str]
    """Gives the value that a step has."""
    write: Callable[[StepContext, str], Iterable[Plan]] | None = None
    """Gives edited plans in which a step may have a value, or is None for a condition.

    The plans that change the least else come first, and all may need repair.
    """
    _: KW_ONLY
    words: str = ""
    """What users are shown for it, if that is not its id."""
    sort: Sort = Sort.SETTING
    rare: tuple[str, ...] = ()
    """Other spellings of the default, and unusual values. A slow target is not asked about them."""
    once: bool = False
    """It describes all the steps that have it together, and is reported only for the first of them."""
    only_if_used: bool = False
    """Few faults depend on it, so it describes only a step that has another value than its first.

    Triage then spends no calls on it for any other fault.
    """
    per_op: bool = False
    """The value that one fault needs may differ from op to op."""
    counted: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By column of the coverage table, the values that it counts. Refusals are learnt by such features."""

    unusual: frozenset[str] = frozenset()
    """The values that exporters do not write. A fault or a gap that needs one matters less."""
    phrases: Mapping[str, str] = field(default_factory=dict)
    """What a title calls a set of its values, by those values with spaces between them.

    A phrase fits if it covers every value with which a fault was seen, and none that is harmless. So a value
    that was not tried does not rule it out.
    """
    exactly: Callable[[StepContext], str] | None = None
    """Gives narrower words for a step whose value stands for unlike things, such as inf and NaN, or else "".

    Triage tries only the one that its example has, so a finding must not speak of the others.
    """
    words_with_same: str = ""
    """A condition's words where auto_pad makes the pads. A reader finds none in such a model."""
    words_beside_weights: tuple[str, str] | None = None
    """For a feature of the activations, words that could be of quantized weights too, and exact ones."""
    operand_name: str = ""
    """If it says whether an operand is given, the spec's name for that, where its words have another."""
    output_name: str = ""
    """If it asks for an op's second output, the spec's name for that."""

    tags: Tag = Tag.NONE
    """The yes-or-no facts that hold of it."""
    nearly_always: frozenset[str] = frozenset()
    """Values that together cover nearly all real layers. A fault that has them all is no rarer."""
    as_common_as_simplest: str | None = None
    """A value that real layers have as often as its simplest.

    If a fault is gone with that value, the simplest one is a condition, as in "with strides of 1".
    """
    implies: tuple[str, ...] = ()
    """For a condition, the ids of the features that only bring it about, and go without saying beside it.

    Two causes that share the condition may differ in those, and still be the same.
    """
    brought_about_by: str = ""
    """The id of a feature that a fault which needs this one seems to need too, but which is only a means.

    If this one can have narrower words (see `exactly`), that holds only where it has them.
    """

    def ways_to(self, context: StepContext, value: str) -> Iterable[Plan]:
        """The edited plans in which the step may have this value. There are none for a condition."""
        if self.write is None:
            return ()
        return self.write(context, value)

    def index_of(self, value: str) -> int:
        """The index of a value among `values`. Lower is simpler, and an unknown value comes last."""
        if value in self.values:
            return self.values.index(value)
        return len(self.values)


class Parameter(NamedTuple):
    """A whole number in a plan that can be changed alone: a size, a stride, a pad."""

    name: str
    position: int
    """Its index within the list that holds it."""
    value: int
    least: int
    """The lowest value that is valid, or that reduction aims at."""
    axis: int
    """The tensor axis that it acts on, or -1."""
    modest: int = 1
    """A small value at which it still has an effect."""
    most: int = 3
    """The largest value that triage tries."""

    def put(self, values: Sequence[int], value: int) -> tuple[int, ...]:
        """Returns the list that holds this parameter, with another value for it."""
        return (*values[: self.position], value, *values[self.position + 1 :])


def switch(
    id: str, holds: Callable[[StepContext], object], write: Any = None, column: str = "", **more: Any
) -> Feature:
    """Makes a feature with the values "no" and "yes". A `column` counts "yes" in the coverage table."""

    def read(context: StepContext) -> str:
        return "yes" if holds(context) else "no"

    counted = {column: ("yes",)} if column else {}
    return Feature(id, NO_YES, read, write, counted=counted, **more)


def condition(
    id: str,
    words: str,
    holds: Callable[[StepContext], object],
    sort: Sort = Sort.CONDITION,
    column: str = "",
    **more: Any,
) -> Feature:
    """Makes a yes-or-no feature that can be read but not set."""
    return switch(id, holds, column=column, words=words, sort=sort, **more)


def attribute(name: str, values: tuple[str, ...] = ("0", "1"), id: str = "", **more: Any) -> Feature:
    """Makes the feature of an optional attribute that holds one integer or one word.

    The first of `values` is its default.
    """

    def read(context: StepContext) -> str:
        return str(context.attrs.get(name, "absent"))

    def write(context: StepContext, value: str) -> list[Plan]:
        if value == "absent":
            return [context.edited(**{name: None})]
        return [context.edited(**{name: int(value) if value.isdigit() else value})]

    more.setdefault("rare", values[:1])
    return Feature(id or name, ("absent", *values), read, write, **more)


def real(name: str, id: str, examples: dict[str, float], **more: Any) -> Feature:
    """Makes the feature of an optional attribute that holds a real number.

    `examples` has a number for each of the feature's values. Any number counts as the example nearest to it.
    """

    def read(context: StepContext) -> str:
        number = context.attrs.get(name)
        if number is None:
            return "absent"
        return min(examples, key=lambda value: abs(examples[value] - number))

    def write(context: StepContext, value: str) -> list[Plan]:
        return [context.edited(**{name: examples.get(value)})]

    return Feature(id, ("absent", *examples), read, write, words=name, **more)


def flag(name: str, **more: Any) -> Feature:
    """Makes the feature of an attribute that is 0 or 1, with a column in the coverage table."""
    return attribute(name, counted={name: ("1",)}, **more)


def has_unsorted_axes(context: StepContext) -> bool:
    """Whether a step lists its `axes` in another than ascending order. A negative one counts as it lies."""
    rank = max(context.x.ndim, context.y.ndim, 1)
    axes = [axis % rank for axis in context.attrs.get("axes") or ()]
    return axes != sorted(axes)


def axis_order(
    id: str,
    reordered: Callable[[StepContext, list[int]], Step] | None = None,
    holds: Callable[[StepContext], bool] = has_unsorted_axes,
    **more: Any,
) -> Feature:
    """Makes the feature of whether a step's `axes` are out of order.

    `reordered` gives the step with its entries in a new order, for an op that has other lists beside `axes`.
    """

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        axes, rank = context.attrs.get("axes"), max(context.x.ndim, context.y.ndim, 1)
        if not axes:
            return
        order = sorted(range(len(axes)), key=lambda i: axes[i] % rank, reverse=value == "yes")
        if reordered:
            yield context.replaced(reordered(context, order))
        else:
            yield context.edited(axes=tuple(axes[i] for i in order))

    return switch(id, holds, write, words="axes not in ascending order", only_if_used=True, **more)


def nonfinite_values(x: np.ndarray) -> str:
    """Which of inf, -inf and NaN an array holds, as in "inf and NaN". Empty if it holds none."""
    if x.dtype.kind != "f":
        return ""
    places = {"inf": np.isposinf(x), "-inf": np.isneginf(x), "NaN": np.isnan(x)}
    return " and ".join(name for name, found in places.items() if found.any())


def taken(values: Sequence[int], axes: Sequence[int | None], neutral: int, first: int = 0) -> tuple[int, ...]:
    """Rearranges a per-axis list for the `axes` of `Op.with_axes`.

    The list covers the axes from `first` on. An axis that it has no value for gets `neutral`.
    """
    result = []
    for axis in axes[first:]:
        if axis is not None and 0 <= axis - first < len(values):
            result.append(values[axis - first])
        else:
            result.append(neutral)
    return tuple(result)


def pads_taken(pads: Sequence[int], axes: Sequence[int | None], first: int = 0) -> tuple[int, ...]:
    """Rearranges a list of ONNX pads, as `taken` does a list with one value for each axis."""
    half = len(pads) // 2
    return taken(pads[:half], axes, 0, first) + taken(pads[half:], axes, 0, first)


def paired(pads: Sequence[int]) -> list[tuple[int, int]]:
    """Converts ONNX's pads, which list every begin and then every end, to a (begin, end) for each axis."""
    return list(zip(pads, pads[len(pads) // 2 :], strict=False))


def unpaired(pairs: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    """Converts a (begin, end) for each axis to ONNX's pads: the inverse of `paired`."""
    return tuple([begin for begin, _ in pairs] + [end for _, end in pairs])


def _wider_than_input(context: StepContext) -> bool:
    """Whether some pad is longer than what the crops leave of its axis."""
    sizes = context.x.shape[-len(context.pads) :]
    for (begin, end), size in zip(context.pads, sizes, strict=False):
        if max(begin, end) > size + min(begin, 0) + min(end, 0):
            return True
    return False


UNEVEN_PADS = condition(
    "uneven_pads",
    "uneven pads",
    lambda context: any(begin != end for begin, end in context.pads),
    column="uneven pads",
    implies=("padding",),
)
PAD_CONDITIONS = (
    condition(
        "pad_wider_than_input",
        "a pad wider than the input",
        _wider_than_input,
        unusual=frozenset({"yes"}),
        implies=("padding",),
        words_with_same="a SAME pad wider than the input",
    ),
    condition(
        "pads_differ",
        "pads that differ between axes",
        lambda context: len(set(context.pads)) > 1,
        implies=("padding",),
    ),
    condition(
        "begin_pad",
        "a pad at the beginning",
        lambda context: any(b > 0 for b, _ in context.pads),
        Sort.INCIDENTAL,
    ),
    condition(
        "end_pad", "a pad at the end", lambda context: any(e > 0 for _, e in context.pads), Sort.INCIDENTAL
    ),
)
