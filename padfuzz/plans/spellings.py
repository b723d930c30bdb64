"""The features of a plan's spelling: the ways of writing it that do not change what it computes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import onnx

from padfuzz.model.edits import in_order_of, with_spelling
from padfuzz.model.plan import Plan
from padfuzz.model.spelling import OPEN_AXES, VALUE_INFOS, Decoy
from padfuzz.ops.core.features import Feature, StepContext, switch
from padfuzz.plans.build import build, hides_rank, open_axes

_ENDINGS = ("_bias", "_weight", "_min", "_max", "_shape", "/shape", "_axes", "_starts", "_0", "_1")
"""What optimizers append to the name of a tensor, to name one that they derive from it."""
_TEMPORARY_NAMES = ("val_0", "val_1", "_v_0", "tmp")
"""What they call a tensor that they name after no other."""


def every_decoy(plan: Plan) -> tuple[Decoy, ...]:
    """The decoys for all the names that an optimizer is likely to make up for a plan."""
    case = build(with_spelling(plan, decoys=()))
    bases = dict.fromkeys([*case.inputs, *case.initializers, *case.inner_names, *case.outputs])
    derived = [Decoy(base, ending) for ending in _ENDINGS for base in bases]
    return (*derived, *(Decoy("", name) for name in _TEMPORARY_NAMES))


def _changes_the_nodes(field: str) -> Callable[[StepContext], bool]:
    """Makes the test of whether a yes-or-no field of the spelling is set, and some node is changed by it."""

    def outline(plan: Plan) -> list[tuple[int, int]]:
        return [(len(node.inputs), len(node.attrs)) for node in build(plan).nodes]

    def holds(context: StepContext) -> bool:
        plan = context.plan
        return getattr(plan.spelling, field) and outline(plan) != outline(
            with_spelling(plan, **{field: False})
        )

    return holds


def _emptied_input(context: StepContext) -> str:
    """The spec's name for the trailing input that is set to "", if the plan has only one such."""
    opset = context.plan.opset
    emptied = {
        (node.op, onnx.defs.get_schema(node.op, opset).inputs[slot].name)
        for node in build(context.plan).nodes
        for slot in range(len(node.inputs))
        if not any(node.inputs[slot:])
    }
    return '{}\'s {} set to ""'.format(*min(emptied)) if len(emptied) == 1 else ""


def _flag(field: str, words: str, holds: Callable[[StepContext], bool], **more: Any) -> Feature:
    """Makes the feature of a yes-or-no field of the spelling."""

    def write(context: StepContext, value: str) -> list[Plan]:
        return [with_spelling(context.plan, **{field: value == "yes"})]

    return switch(field, holds, write, words=words, only_if_used=True, **more)


def _read_open_axes(context: StepContext) -> str:
    """The first kind that leaves the same axes open, since on an input of few axes several do."""
    plan = context.plan
    if hides_rank(plan):
        return "rank"
    if not plan.symbolic or not plan.feeds:
        return OPEN_AXES[0]
    rank = len(next(iter(plan.feeds.values())).shape)
    axes = open_axes(plan.spelling.open_axes, rank)
    return next(kind for kind in OPEN_AXES if open_axes(kind, rank) == axes)


def _read_value_info(context: StepContext) -> str:
    plan = context.plan
    kind = plan.spelling.value_info
    if kind == VALUE_INFOS[0] or (kind == "absent" and not plan.declared) or not build(plan).inner_names:
        return VALUE_INFOS[0]
    return kind


def _is_reordered(context: StepContext) -> bool:
    plan = context.plan
    if len(plan.steps) == 1:
        return False
    usual = in_order_of(plan, plan.outputs).steps
    return [step.outputs for step in usual] != [step.outputs for step in plan.steps]


def first_needs(plan: Plan) -> list[tuple[str, ...]]:
    """The values that other orders of a plan compute first: a step's output, or its operands backwards."""
    steps = plan.steps[::-1]
    return [*(step.outputs[:1] for step in steps), *(tuple(reversed(step.names_read)) for step in steps)]


def computing_first(plan: Plan, names: tuple[str, ...]) -> Plan:
    """The plan with the steps that compute these values as far to the front as they can be."""
    return in_order_of(plan, (*names, *plan.outputs))


def other_orders(plan: Plan) -> Iterator[Plan]:
    """The plan with one step after another moved as far to the front as it can be, from the last back."""
    for names in first_needs(plan):
        yield computing_first(plan, names)


def _write_order(context: StepContext, value: str) -> Iterator[Plan]:
    if value == "yes":
        yield from other_orders(context.plan)
    else:
        yield in_order_of(context.plan, context.plan.outputs)


def _write_decoys(context: StepContext, value: str) -> list[Plan]:
    return [with_spelling(context.plan, decoys=every_decoy(context.plan) if value == "yes" else ())]


SPELLINGS = (
    Feature(
        "open_axes",
        OPEN_AXES,
        _read_open_axes,
        lambda context, value: [with_spelling(context.plan, open_axes=value)],
        words="what is symbolic",
        only_if_used=True,
        unusual=frozenset({"channels", "rank"}),
        phrases={
            "batch": "a symbolic batch size",
            "last": "one symbolic axis beside static ones",
            "channels": "a symbolic channel count",
            "batch last channels": "only one axis symbolic",
            "rank": "an input of unknown rank",
            "all": "every axis symbolic",
            "all rank": "no input size known",
            "channels rank": "an unknown channel count",
            "channels all rank": "an unknown channel count",
            "all_but_channels": "all axes but the channels symbolic",
            "channels all": "a symbolic channel count",
        },
    ),
    _flag(
        "unnamed_sizes",
        "unnamed dynamic dimensions",
        lambda context: context.plan.symbolic and context.plan.spelling.unnamed_sizes,
    ),
    Feature(
        "value_info",
        VALUE_INFOS,
        _read_value_info,
        lambda context, value: [with_spelling(context.plan, value_info=value)],
        only_if_used=True,
        phrases={
            "absent": "no value_info",
            "symbolic": "symbolic value_info",
            "as_outputs": "value_info for inner tensors",
        },
    ),
    _flag(
        "empty_names",
        'an optional input set to ""',
        _changes_the_nodes("empty_names"),
        exactly=_emptied_input,
    ),
    _flag(
        "explicit_defaults", "default attribute values written out", _changes_the_nodes("explicit_defaults")
    ),
    switch("reordered", _is_reordered, _write_order, words="another valid node order", only_if_used=True),
    switch(
        "clashing_names",
        lambda context: context.plan.spelling.decoys,
        _write_decoys,
        words="a tensor name that clashes with a generated one",
        only_if_used=True,
    ),
)
