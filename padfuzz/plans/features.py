"""The features that every step has, whatever its op, and the vocabulary as a whole."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from padfuzz.model.edits import pruned, resized, retyped, with_feeds, with_spelling, with_steps
from padfuzz.model.opsets import CHECKED_OPSET, NEWEST
from padfuzz.model.plan import DTYPES, FLOATS, SIGNS, Plan, Step, Tensor
from padfuzz.ops import DRAWN, OPS
from padfuzz.ops.core.features import Feature, Sort, StepContext, Tag, condition, nonfinite_values, switch
from padfuzz.plans.build import hides_rank, open_axes
from padfuzz.plans.edits import with_axes, with_op
from padfuzz.plans.spellings import SPELLINGS
from padfuzz.plans.storage import CONSTANTS, SPECIAL_CASES, STORED_APART, is_plainly_stored, storages_of

VECTOR = 8
"""Vectorized and blocked kernels work on this many elements at once, or on a multiple of it."""


def _write_rank(context: StepContext, value: str) -> Iterator[Plan]:
    """The plan with axes added or removed, in each way that keeps some of its own."""
    rank, wanted = context.x.ndim, int(value)
    lead = list(range(OPS[context.step.op].lead_axes))
    own, count = list(range(len(lead), rank)), wanted - len(lead)
    options: list[list[Any]] = []
    if wanted > rank:
        new = [None] * (wanted - rank)
        options = [new + own, own + new, own + own[-1:] * len(new)]
    elif count > 0:
        options = [own[-count:], own[:count], own[::2][:count]]
    for axes in options:
        if len(axes) == count:
            yield _with_as_many_open_axes(with_axes(context.plan, lead + axes), lead + axes, rank)


def _with_as_many_open_axes(plan: Plan, axes: list[int | None], old_rank: int) -> Plan:
    """Keeps axes that are appended static where only the first was symbolic. A fault may need just one so."""
    was_only_the_batch = open_axes(plan.spelling.open_axes, old_rank) == [0]
    if plan.symbolic and was_only_the_batch and not hides_rank(plan) and axes[0] == 0 and axes[-1] is None:
        return with_spelling(plan, open_axes="batch")
    return plan


def _read_data(context: StepContext) -> str:
    if not context.x.size:
        return "empty"
    low, high = float(context.x.min()), float(context.x.max())
    if not math.isfinite(low) or not math.isfinite(high):
        return "nonfinite"
    return "positive" if low >= 0 else "negative" if high <= 0 else "mixed"


def _holds_lowest(context: StepContext) -> bool:
    return context.x.dtype.kind == "f" and bool((context.x == np.finfo(context.x.dtype).min).any())


def _write_data(context: StepContext, value: str) -> Iterator[Plan]:
    """The plan with an input of another sign. An empty input gets elements first."""

    def filled(size: int) -> Plan:
        return with_feeds(context.plan, lambda x: Tensor(tuple(n or size for n in x.shape), x.dtype, value))

    if value not in SIGNS:
        return
    plan = filled(1)
    if not context.x.size:
        yield filled(2)
        plan = with_steps(plan, lambda step: OPS[step.op].for_nonempty_input(step))
    yield plan
    # One element cannot have both signs.
    yield with_feeds(plan, lambda x: x._replace(shape=(*x.shape[:-1], x.shape[-1] + 1) if x.shape else ()))


def _write_opset(context: StepContext, value: str) -> list[Plan]:
    """The plan at another opset. What the old one could not express must not come to life at the new one."""
    if value not in _OPSETS:  # A stored trigger may name one that is newer than the installed onnx.
        return []
    old = context.plan.opset

    def as_it_was_written(step: Step) -> Step:
        op = OPS[step.op]
        step = op.moved_to_opset(op.at_opset(step, old), old, int(value))
        return step if is_plainly_stored(step) else step.with_storages(storages_of(step, old))

    return [with_steps(context.plan, as_it_was_written)._replace(opset=int(value))]


def _write_length(context: StepContext, value: str) -> list[Plan]:
    def capped(most: int) -> Plan:
        return with_feeds(context.plan, lambda x: x._replace(shape=tuple(min(n, most) for n in x.shape)))

    if value == "lt8":
        return [capped(4), capped(2)]
    return [resized(context.plan, context.x.ndim - 1, size) for size in (VECTOR + 1, 2 * VECTOR + 1)]


def _declaration(name: str, words: str, column: str = "") -> Feature:
    """A yes-or-no feature that is a field of the plan."""

    def write(context: StepContext, value: str) -> list[Plan]:
        change: dict[str, Any] = {name: value == "yes"}
        return [context.plan._replace(**change)]

    return switch(name, lambda context: getattr(context.plan, name), write, column, words=words)


def _read_use(context: StepContext) -> str:
    """How a step's output is used: by one reader, also as a graph output, or by several readers."""
    name = context.step.outputs[0]
    readers = len(context.plan.readers(name))
    return "shared" if readers > 1 else "exposed" if readers and name in context.plan.outputs else "once"


def _write_use(context: StepContext, value: str) -> Iterator[Plan]:
    plan, name = context.plan, context.step.outputs[0]
    if value == "exposed":
        yield plan._replace(outputs=tuple(dict.fromkeys((*plan.outputs, name))))
    elif value == "once":
        yield from (pruned(plan._replace(outputs=(y,))) for y in plan.outputs if y != name)


def _write_several_inputs(context: StepContext, value: str) -> list[Plan]:
    plan = context.plan
    if value == "no":
        return [pruned(plan)]
    return [plan._replace(feeds=plan.feeds | {"unread_input": Tensor((1,), "float32")})]


def _has_unread_input(plan: Plan) -> bool:
    return len(plan.feeds) > 1 and not all(map(plan.readers, plan.feeds))


def _write_op(context: StepContext, name: str) -> list[Plan]:
    x = Tensor(context.x.shape, context.x.dtype.name)
    return [with_op(context.plan, context.index, name, x)] if context.step.op in OP.values else []


def _relation(id: str, words: str, holds: Callable[[int, int, int], object]) -> Feature:
    """A condition on the channels, the height and the width of a step's output."""

    def read(context: StepContext) -> object:
        shape = context.y.shape
        return len(shape) > 2 and holds(shape[1], shape[-2] if len(shape) > 3 else 0, shape[-1])

    return condition(id, words, read, Sort.RELATION)


def _has_ragged_groups(context: StepContext) -> bool:
    groups = context.attrs.get("group", 1)
    return groups > 1 and (maps := context.y.shape[1] // groups) > VECTOR and maps % VECTOR > 0


# Opset 13 comes first because nearly every release of every target reads it.
_OPSETS = tuple(
    str(v) for v in dict.fromkeys((13, 19, 22, 18, 14, 11, 10, *range(NEWEST, 0, -1))) if v <= NEWEST
)
_ERAS = {"opset ≤ 10": range(1, 11), "opset 11-21": range(11, 22), "opset ≥ 22": range(22, NEWEST + 1)}
USUAL_OPSETS = range(7, 26)
"""PyTorch's exporter and onnxruntime's guarantee both start at 7. Exporters lag some opsets behind onnx."""
_YES = frozenset({"yes"})
_MAIN_OPSETS = (5, 7, 10, 11, 13, 14, 16, 18, 19, 20, 22, 25)  # Where a window or its border changes.

OP = Feature("op", tuple(name for name, op in DRAWN.items() if op.focus), lambda c: c.step.op, _write_op)
OPSET = Feature(
    "opset",
    _OPSETS,
    lambda context: str(context.plan.opset),
    _write_opset,
    sort=Sort.CIRCUMSTANCE,
    rare=tuple(v for v in _OPSETS if int(v) not in _MAIN_OPSETS),
    per_op=True,
    unusual=frozenset(str(opset) for opset in range(1, CHECKED_OPSET + 1) if opset not in USUAL_OPSETS),
    counted={era: tuple(map(str, opsets)) for era, opsets in _ERAS.items()},
)
RANK = Feature(
    "rank",
    ("1", "2", "3", "4", "5"),
    lambda context: str(context.x.ndim),
    _write_rank,
    sort=Sort.SIZE,
    counted={"1-D": ("3",), "2-D": ("4",), "3-D": ("5",)},
    tags=Tag.ABOUT_RANKS,
)
IMAGE_RANK = "4"
"""The value of `RANK` for two spatial axes, for which most targets have code of their own."""
LONGEST_AXIS = Feature(
    "longest_axis",
    ("lt8", "ge8"),
    lambda context: "ge8" if max((0, *context.x.shape, *context.y.shape)) >= VECTOR else "lt8",
    _write_length,
    words="longest axis",
    phrases={"ge8": "an axis of length 8 or more", "lt8": "all axes shorter than 8"},
    sort=Sort.SIZE,
)
_DTYPE_NAMES: dict[object, str] = {}  # NumPy works a type's name out anew each time, which is slow.
DTYPE = Feature(
    "dtype",
    DTYPES,
    lambda c: _DTYPE_NAMES.get(c.x.dtype) or _DTYPE_NAMES.setdefault(c.x.dtype, c.x.dtype.name),
    lambda context, new: [retyped(context.plan, context.x.dtype.name, new)],
    counted={name: (name,) for name in FLOATS} | {"8-bit": ("int8", "uint8")},
    unusual=frozenset({"float64"}),
    tags=Tag.ABOUT_TYPES,
)
DATA = Feature(
    "data",
    (*SIGNS, "empty", "nonfinite"),
    _read_data,
    _write_data,
    sort=Sort.CIRCUMSTANCE,
    per_op=True,
    unusual=frozenset({"empty", "nonfinite"}),
    exactly=lambda c: f"{values} in the input" if (values := nonfinite_values(c.x)) else "",
    phrases={
        "negative mixed": "negative inputs",
        "mixed": "inputs of both signs",
        "empty": "an empty input",
        "nonfinite": "inf or NaN inputs",
        "positive": "non-negative inputs",
        "negative": "only negative inputs",
    },
    nearly_always=frozenset({"positive"}),
)
USE = Feature(
    "output_use",
    ("once", "exposed", "shared"),
    _read_use,
    _write_use,
    words="{op} output",
    phrases={
        "once": "an output that only the next node reads",
        "exposed": "an output that is also a graph output",
        "shared": "an output that several nodes read",
        "exposed shared": "an output that is also used elsewhere",
    },
)

EMPTY_RESULT = condition(
    "empty_result", "an empty result", lambda c: not c.y.size, unusual=_YES, implies=("pad_amounts",)
)
LOWEST_INPUT = condition(
    "lowest_input", "an input at the lowest finite value", _holds_lowest, unusual=_YES, tags=Tag.SELDOM_MET
)
SYMBOLIC = _declaration("symbolic", "symbolic dimensions", "symbolic")
DECLARED = _declaration("declared", "declared shapes")
SEVERAL_INPUTS = switch(
    "several_inputs", lambda c: len(c.plan.feeds) > 1, _write_several_inputs, words="a second graph input"
)
"""It describes only a case with an input that nothing reads. In others it follows from the steps."""

OF_THE_GRAPH = (
    OPSET,
    RANK,
    CONSTANTS,
    LONGEST_AXIS,
    SYMBOLIC,
    DECLARED,
    switch(
        "rerun",
        lambda c: c.plan.rerun and c.plan.symbolic,
        lambda c, v: [c.plan._replace(rerun=v == "yes", symbolic=c.plan.symbolic or v == "yes")],
        words="an earlier run at another size",
    ),
    _declaration("threaded", "multi-threaded session settings"),
    EMPTY_RESULT,
    *SPECIAL_CASES,
    *SPELLINGS,
)
"""The features of the whole graph. They are read at a case's main step."""
OF_THE_INPUT = (
    DTYPE,
    DATA,
    condition("empty", "an empty input", lambda c: not c.x.size, Sort.INCIDENTAL, "empty", unusual=_YES),
    LOWEST_INPUT,
)
"""The features of the input. They are read at a case's first step."""
RAGGED_GROUPS = condition(
    "ragged_groups",
    "group > 1 and over 8 filters per group, no multiple of 8",
    _has_ragged_groups,
    Sort.RELATION,
    tags=Tag.SELDOM_MET,
    implies=("group", "output_channels"),
)
RELATIONS = (
    _relation("width_is_channels", "an output as wide as its channel count", lambda c, h, w: w == c > 1),
    _relation("height_is_channels", "an output as high as its channel count", lambda c, h, w: h == c > 1),
    _relation(
        "ragged_width",
        "an output width that is not a multiple of 8",
        lambda c, h, w: w > VECTOR and w % VECTOR,
    ),
    _relation("whole_width", "an output width that is a multiple of 8", lambda c, h, w: w and not w % VECTOR),
    RAGGED_GROUPS,
    _relation(
        "ragged_channels",
        "a channel count that is not a multiple of 8",
        lambda c, h, w: c > VECTOR and c % VECTOR,
    ),
    _relation(
        "whole_channels", "a channel count that is a multiple of 8", lambda c, h, w: c and not c % VECTOR
    ),
)
"""The conditions on sizes that blocked and vectorized kernels care about."""


class Measure(NamedTuple):
    """A size of a step for which a trigger can have a threshold."""

    words: str
    of: Callable[[StepContext], int]


MEASURES: dict[str, Measure] = {
    "input_channels": Measure(
        "input channels{per_group}",
        lambda c: (*c.x.shape, 0, 0)[1] // c.attrs.get("group", 1),
    ),
    "output_channels": Measure(
        "output channels{per_group}",
        lambda c: (*c.y.shape, 0, 0)[1] // c.attrs.get("group", 1),
    ),
    "output_channels_in_all": Measure("output channels", lambda c: (*c.y.shape, 0, 0)[1]),
    "groups": Measure("groups", lambda c: c.attrs.get("group", 1)),
    "longest_output": Measure(
        "elements along an axis of the output",
        lambda c: max(c.y.shape[OPS[c.step.op].lead_axes :], default=0),
    ),
    "longest_input": Measure(
        "elements along an axis of the input",
        lambda c: max(c.x.shape[OPS[c.step.op].lead_axes :], default=0),
    ),
}
"""By the id under which the corpus stores it."""
_OF_ANY_OP = frozenset((OP, USE, STORED_APART, SEVERAL_INPUTS, *OF_THE_GRAPH, *OF_THE_INPUT, *RELATIONS))
FEATURES = {
    f.id: f
    for f in (
        OP,
        USE,
        STORED_APART,
        SEVERAL_INPUTS,
        *OF_THE_GRAPH,
        *OF_THE_INPUT,
        *RELATIONS,
        *(f for op in OPS.values() for f in op.features),
    )
}


def ids_with(tag: Tag) -> frozenset[str]:
    """The ids of the features that have a tag."""
    return frozenset(id for id, feature in FEATURES.items() if tag in feature.tags)


def applies(feature: Feature, context: StepContext) -> bool:
    """Whether a step has a feature."""
    return feature in _OF_ANY_OP or feature in OPS[context.step.op].features


def features_at(context: StepContext, main: int) -> list[Feature]:
    """The features, conditions among them, by which this step of a case is described."""
    earlier = [OPS[step.op].features for step in context.plan.steps[: context.index]]
    features = [f for f in OPS[context.step.op].features if not (f.once and any(f in own for own in earlier))]
    if context.plan.readers(context.step.outputs[0]):
        features.append(USE)
    if context.index == 0:
        features += OF_THE_INPUT
    if context.index == main:
        features += OF_THE_GRAPH
        if _has_unread_input(context.plan):
            features.append(SEVERAL_INPUTS)
    features.append(STORED_APART)
    return [f for f in features if not f.only_if_used or f.read(context) != f.values[0]]
