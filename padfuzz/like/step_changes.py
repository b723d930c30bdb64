"""Changes to one step of a block: its settings, its numbers, its constants and its op."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from onnx.defs import OpSchema

from padfuzz.like import kept_changes
from padfuzz.like.edit import PlanEdit, constants_of, other_number, shuffled
from padfuzz.like.kept import kept_in, op_of
from padfuzz.like.neighbours import drawn_step, with_further_outputs
from padfuzz.like.schemas import (
    NEGATIVE_AXES_SINCE,
    broadcasts,
    forbids_duplicate_indices,
    formal_input,
    is_axis,
    is_fraction,
    operand_name,
    takes_negative_indices,
)
from padfuzz.like.values import LARGEST_CONSTANT
from padfuzz.model.edits import pruned
from padfuzz.model.plan import SWAPPED, WEIGHTS, Step, Tensor, literal
from padfuzz.ops import DRAWN, operand_roles, ops_with
from padfuzz.ops.core.base import Choices, Family
from padfuzz.ops.core.features import Feature, StepContext
from padfuzz.ops.core.traits import Trait
from padfuzz.plans.edits import with_op
from padfuzz.strategies._patterns import OPS as DRAWN_NAMES

_MOST_WAYS = 3  # The ways to one value of a feature that are tried.
_INDEX_RANK_PERCENT = 35  # Indices have fewer other ranks than other values.
_VALUE_CHANGES = ("all 0", "all 1", "negated", "one element", "one element", "pattern")


def _by_schema(
    change: Callable[[Choices, StepContext, OpSchema], Iterator[PlanEdit]],
    choices: Choices,
    context: StepContext,
) -> Iterator[PlanEdit]:
    """Makes a change to a kept node, unless onnx has no schema for its op."""
    kept = kept_in(context.step)
    if kept and (schema := kept.schema(context.plan.opset)):
        yield from change(choices, context, schema)


def feature_edits(choices: Choices, context: StepContext, feature: Feature) -> Iterator[PlanEdit]:
    """The ways to another value of a feature. A rare value is half as likely as any other."""
    now = feature.read(context)
    others = [value for value in feature.values if value != now]
    value = choices.pick([*others, *(value for value in others if value not in feature.rare)])
    for plan in islice(feature.ways_to(context, value), _MOST_WAYS):
        yield PlanEdit(feature.id, plan)


def _own_features(context: StepContext) -> list[Feature]:
    """The settable features of a step's op."""
    return [feature for feature in DRAWN[context.step.op].features if feature.write]


def another_setting(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """Another value for a feature of a drawn op, or for an attribute or the indices of a kept node."""
    has_indices = "index" in operand_roles(op_of(context.step))
    if has_indices and choices.chance(50):
        yield from other_indices(choices, context)
    yield from _by_schema(kept_changes.another_attribute, choices, context)
    for feature in shuffled(choices, _own_features(context)):
        if edits := list(feature_edits(choices, context, feature)):
            yield from (PlanEdit(f"{context.step.op} {what}", plan) for what, plan in edits)
            return


def another_optional_operand(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """With an optional operand that the step lacks, such as a bias, or without one that it has."""
    yield from _by_schema(kept_changes.another_optional_operand, choices, context)
    for feature in shuffled(choices, _own_features(context)):
        for what, plan in feature_edits(choices, context, feature):
            is_in_place = len(plan.steps) == len(context.plan.steps)
            if is_in_place and len(plan.steps[context.index].inputs) != len(context.step.inputs):
                yield PlanEdit(f"{context.step.op} {what}", plan)
                return


def _with_defaults_written(context: StepContext) -> Iterator[Step]:
    """The step with each feature in turn that is absent at its next value, which mostly is the default."""
    for feature in _own_features(context):
        if feature.read(context) == feature.values[0]:
            for plan in islice(feature.ways_to(context, feature.values[1]), 1):
                if len(plan.steps) == len(context.plan.steps):
                    yield plan.steps[context.index]


def another_parameter(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """Another whole number in a step, such as a stride or a pad: on one axis, or on all that have it.

    It may be in an attribute that the step has so far left out.
    """
    op = DRAWN[context.step.op]
    step_with: dict[str, Step] = {}
    for step in (context.step, *_with_defaults_written(context)):
        for parameter in op.parameters(step):
            step_with.setdefault(parameter.name, step)
    if not step_with:
        return
    name, step = choices.pick(list(step_with.items()))
    parameters = [parameter for parameter in op.parameters(step) if parameter.name == name]
    chosen = choices.pick(parameters)
    values = [*range(chosen.least, chosen.most + 1), chosen.value + 1, chosen.value - 1]
    value = choices.pick([n for n in values if n != chosen.value and n >= min(chosen.least, chosen.value)])
    alike = [p for p in parameters if p.value == chosen.value]
    for parameter in alike if choices.chance(50) else [chosen]:
        step = op.with_parameter(step, parameter, value)
    yield PlanEdit(f"{step.op} {chosen.name}", context.replaced(step))


def _other_floats(choices: Choices, x: Tensor, *, fraction: bool) -> np.ndarray:
    values = x.array().astype(np.float64)
    if fraction or values.min() == values.max():
        first = other_number(choices, float(values.flat[0]), is_fraction=fraction)
        if fraction or values.size == 1 or choices.chance(50):
            return np.full(x.shape, first)
    how = choices.pick(_VALUE_CHANGES)
    if how == "one element":
        position = choices.pick(range(values.size))
        values.flat[position] = other_number(choices, float(values.flat[position]))
        return values
    if how == "pattern":
        return Tensor(x.shape, "float64", choices.pick(WEIGHTS), most=LARGEST_CONSTANT).array()
    return {"all 0": np.zeros(x.shape), "all 1": np.ones(x.shape), "negated": -values}[how]


def _other_integers(choices: Choices, x: Tensor) -> np.ndarray:
    """Whole numbers may be counts or indices, so one of them moves by 1, and none loses its sign."""
    values = x.array().copy()
    position = choices.pick(range(values.size))
    old = int(values.flat[position])
    options = [n for n in (old + 1, old - 1) if n >= 0 or old < 0]
    limits = np.iinfo(values.dtype)
    values.flat[position] = choices.pick([n for n in options if limits.min <= n <= limits.max])
    return values


def _may_write_twice(context: StepContext, old: np.ndarray, new: np.ndarray) -> bool:
    """Whether changed indices may name one element twice, in an op whose result is then left open."""
    kept = kept_in(context.step)
    if kept is None or not forbids_duplicate_indices(kept.schema(context.plan.opset)):
        return False
    changed = old != new
    # It is not known which axis they count along, so they must be safe on each that they could.
    for size in context.x.shape:
        if size and np.all((-size <= new[changed]) & (new[changed] < size)):
            moved = changed & (old % size != new % size)
            if np.isin(new[moved] % size, new[~changed] % size).any():
                return True
    return False


def other_indices(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """Constant indices of which one counts from the other end, or that have an axis more or less."""
    step = context.step
    kept = kept_in(step)
    slots = operand_roles(op_of(step)).get("index", ())
    operands = [(slot, x) for slot, x in constants_of(context) if slot in slots and x.array().size]
    # Only running a node would tell which indices suit it.
    if not operands or kept is None or not kept.can_run:
        return
    slot, x = choices.pick(operands)
    schema = kept.schema(context.plan.opset)
    values = x.array().copy()
    if choices.chance(_INDEX_RANK_PERCENT):
        shapes = [(1, *x.shape), (*x.shape, 1), x.shape[1:], x.shape[:-1]]
        others = [np.resize(values, shape) for shape in shuffled(choices, shapes) if shape != x.shape]
    else:
        position = choices.pick(range(values.size))
        options = [0]
        if context.plan.opset >= NEGATIVE_AXES_SINCE and takes_negative_indices(schema, slot):
            # The first element of an axis is at minus its size, which only running the node tells.
            options += [-1, -1, -2, *(-size for size in context.x.shape)]
        others = []
        for index in shuffled(choices, options):
            if index != values.flat[position]:
                others.append(values.copy())
                others[-1].flat[position] = index
        others = [other for other in others if not _may_write_twice(context, values, other)]
    for other in others[:_MOST_WAYS]:
        plan = context.replaced(step.with_input(slot, literal(other, x.dtype)))
        yield PlanEdit(f"the indices of {kept.op}", plan)


def other_constant_values(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """Other values in a constant, or in a real number that the step of a drawn op holds, such as a bound."""
    step, op = context.step, op_of(context.step)
    kept = kept_in(step)
    schema = kept.schema(context.plan.opset) if kept else None
    options: list[int | str] = [name for name, x in step.attrs.items() if isinstance(x, float | np.floating)]
    if op not in ops_with(Trait.SIZED_BY_FLOATS) and not (kept and not kept.can_run):
        for slot, x in constants_of(context):
            if x.array().size and x.dtype != "bool" and not is_axis(operand_name(schema, slot)):
                options.append(slot)
    if not options:
        return
    chosen = choices.pick(options)
    if isinstance(chosen, str):
        old = step.attrs[chosen]
        with np.errstate(over="ignore"):  # A multiple of the lowest value is an infinity, which is as good.
            new = type(old)(other_number(choices, float(old) if np.isfinite(old) else 0.0))
        yield PlanEdit(f"{op} {chosen}", context.edited(**{chosen: new}))
        return
    x = dict(constants_of(context))[chosen]
    if np.dtype(x.dtype).kind != "f":
        values = _other_integers(choices, x)
        if _may_write_twice(context, x.array(), values):
            return
    else:
        formal = formal_input(schema, chosen)
        values = _other_floats(choices, x, fraction=formal is not None and is_fraction(formal.description))
        if chosen in operand_roles(op).get("scale", ()):
            values = np.where(values == 0, 1, values if DRAWN[step.op].swappable else np.abs(values))
    constant = literal(values, x.dtype)._replace(quantized=x.quantized)
    yield PlanEdit(f"the values of a constant of {op}", context.replaced(step.with_input(chosen, constant)))


def another_constant_shape(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """A constant that broadcasts along another axis or at another rank, with equal or distinct elements."""
    step = context.step
    kept = kept_in(step)
    may_broadcast = broadcasts(kept.schema(context.plan.opset)) if kept else DRAWN[step.op].swappable
    constants = [(slot, x) for slot, x in constants_of(context) if np.dtype(x.dtype).kind == "f"]
    if not may_broadcast or not constants:
        return
    slot, x = choices.pick(constants)
    full = context.y.shape
    along = [(size, *[1] * (len(full) - axis - 1)) for axis, size in enumerate(full)]
    shape = choices.pick([(), (1,), (1,) * len(full), (1,) * (len(full) + 1), full, *along, *along])
    # A rewrite may test only the first element.
    values = np.resize(x.array(), shape)
    if values.size > 1 and choices.chance(70):
        values.flat[1:] += np.arange(values.size - 1) % LARGEST_CONSTANT + 1
    yield PlanEdit(
        f"the shape of a constant of {op_of(step)}",
        context.replaced(step.with_input(slot, literal(values, x.dtype))),
    )


def swapped_operands(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """The first two operands in the other order."""
    step = context.step
    what = f"swapped operands of {op_of(step)}"
    if DRAWN[step.op].swappable and len(step.inputs) == 2:
        yield PlanEdit(what, context.edited(**{SWAPPED: None if SWAPPED in step.attrs else True}))
    elif (kept := kept_in(step)) and len(step.inputs) == 2 and broadcasts(kept.schema(context.plan.opset)):
        yield PlanEdit(what, context.replaced(step._replace(inputs=step.inputs[::-1])))


def _similar_drawn_ops(op: Family, opset: int) -> list[Family]:
    """The ops that may stand in an op's place. Those of its own class are listed three times."""
    others = [DRAWN[name] for name in DRAWN_NAMES if name != op.name and DRAWN[name].is_drawn_at(opset)]
    traits = (op.focus, op.in_place, op.swappable, op.converts_to)
    similar = [
        o for o in others if (o.focus, o.in_place, o.swappable, o.converts_to) == traits and o.plainest
    ]
    return similar + [other for other in similar if type(other).__base__ is type(op).__base__] * 2


def another_op(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """A like op in a step's place, as AveragePool for MaxPool, or Sub for Add."""
    step = context.step
    if kept_in(step):
        yield from _by_schema(kept_changes.a_similar_op, choices, context)
    elif similar := _similar_drawn_ops(DRAWN[step.op], context.plan.opset):
        other = choices.pick(similar)
        what = f"another op for {step.op}"
        if other.swappable:
            yield PlanEdit(what, context.replaced(step._replace(op=other.name)))
        x = Tensor(context.x.shape, context.x.dtype.name)
        yield PlanEdit(what, pruned(with_op(context.plan, context.index, other.name, x)))


def drawn_anew(choices: Choices, context: StepContext) -> Iterator[PlanEdit]:
    """A step of the same op, drawn as in any case. That may change many of its settings at once."""
    step = context.step
    if kept_in(step) or not isinstance(step.operand(0), str):
        return
    op = DRAWN[step.op]
    data = tuple(step.names_read) if op.swappable else tuple(step.names_read[:1])
    new = drawn_step(choices, context, op, data, step.outputs[0], wanted=(context.y.dtype.name,))
    if new is not None:
        gone = set(step.outputs) - set(new.outputs)
        plan = context.replaced(new)
        plan = plan._replace(outputs=tuple(y for y in plan.outputs if y not in gone))
        yield PlanEdit(f"{step.op} drawn anew", pruned(with_further_outputs(plan, new)))
