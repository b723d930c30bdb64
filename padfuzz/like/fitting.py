"""Making each step of an edited plan fit its operands, and computing its values, kept nodes among them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

import numpy as np
from onnx.defs import OpSchema

from padfuzz.graphs.declarations import Feeds
from padfuzz.interpreter import Invalid, interpret
from padfuzz.like.kept import MOST_ELEMENTS, KeptNode, kept_in, run_kept, type_of, without_inner_sizes
from padfuzz.like.schemas import axes_of, broadcasts, is_axis, operand_name, with_setting
from padfuzz.model.plan import FLOATS, Plan, Shape, Step, Tensor, literal
from padfuzz.model.schema import fits_schemas
from padfuzz.ops import OF_THE_SHAPE, operand_roles
from padfuzz.ops.core.values import require
from padfuzz.plans.build import build
from padfuzz.plans.edits import repaired

_MOST_FITTINGS = 12  # The forms of one kept node that are run before it is given up.


def _with_axes_below(step: Step, schema: OpSchema, rank: int) -> Step:
    """The step without the axes that an input of this rank lacks. A lone axis becomes the last one."""
    for name, axes in axes_of(step, schema).items():
        if isinstance(axes, int) and not -rank <= axes < rank:
            step = with_setting(step, schema, name, rank - 1)
        elif isinstance(axes, tuple) and axes:
            within = tuple(axis for axis in axes if -rank <= axis < rank)
            step = with_setting(step, schema, name, within or (rank - 1,))
    return step


def _with_sizes(step: Step, schema: OpSchema | None, sizes: Mapping[int, int], only: int | None) -> Step:
    """The step with some sizes replaced in its constants: along every axis, or only along one of a matrix."""
    kept = kept_in(step)
    assert kept is not None
    roles = operand_roles(kept.op)
    for slot, x in enumerate(step.inputs):
        if not isinstance(x, Tensor) or is_axis(operand_name(schema, slot)):
            continue
        if slot in roles.get("index", ()):
            step = step.with_input(slot, literal(np.fmod(x.array(), max(1, min(sizes.values()))), x.dtype))
        elif x.dtype == "int64" and len(x.shape) == 1:
            step = step.with_input(slot, literal([sizes.get(n, n) for n in x.array().tolist()], x.dtype))
        else:
            shape = list(x.shape)
            for axis, size in enumerate(x.shape):
                if only is None or (len(shape) > 1 and axis == len(shape) + only):
                    shape[axis] = sizes.get(size, size)
            step = step.with_tensor(slot, shape=tuple(shape))
    return step


def _resized(step: Step, schema: OpSchema | None, old: Shape, new: Shape) -> Iterator[Step]:
    """The step with its constants following a change in the shape of its data, in each likely way.

    No schema says which axis of a constant goes with which of the data, so equal sizes are taken to.
    """
    pairs = [*zip(old, new, strict=False), *zip(old[::-1], new[::-1], strict=False)]
    changed = [(before, after) for before, after in dict.fromkeys(pairs) if before != after]
    for sizes in (dict(changed), *({before: after} for before, after in changed)):
        for only in (None, -2, -1) if sizes else ():
            yield _with_sizes(step, schema, sizes, only)


def _constants_of(step: Step) -> object:
    return tuple(x.identity for x in step.inputs if isinstance(x, Tensor))


def _axes_of_one(step: Step) -> int:
    return sum(x.shape.count(1) for x in step.inputs if isinstance(x, Tensor))


def _fittings(step: Step, kept: KeptNode, values: Feeds, opset: int) -> Iterator[Step]:
    """The forms in which a kept node may fit the values that it now reads, the likeliest first."""
    slot = next((slot for slot, x in enumerate(step.inputs) if isinstance(x, str) and x), None)
    if slot is None or slot >= len(kept.operands):
        yield step
        return
    old, new = kept.operands[slot], type_of(values[step.names_read[0]])
    if old is None or new is None or old == new:
        yield step
        return
    if old.dtype in FLOATS and new.dtype in FLOATS:
        for other_slot, x in enumerate(step.inputs):
            if isinstance(x, Tensor) and x.dtype == old.dtype:
                step = step.with_tensor(other_slot, dtype=new.dtype)
    schema = kept.schema(opset)
    if schema is not None and len(new.shape) < len(old.shape):
        step = _with_axes_below(step, schema, len(new.shape))
    step = without_inner_sizes(step)
    forms = list(_resized(step, schema, old.shape, new.shape))
    if broadcasts(schema):
        forms.insert(0, step)
    else:
        # NumPy would also take a constant of one element where the spec wants one for each channel.
        forms = sorted([*forms, step], key=_axes_of_one)
    yield from {_constants_of(form): form for form in forms}.values()


class Fitter:
    """Takes the steps of a plan in order, makes each fit what it reads, and computes its outputs.

    It raises Invalid, Undefined or Unknown for a step that cannot be made to fit. Without `repairs`, the
    steps of drawn ops are taken as they are.
    """

    def __init__(self, plan: Plan, *, repairs: bool = True) -> None:
        self._plan = plan
        self._repairs = repairs
        self._steps: list[Step] = []
        self.feeds = dict(plan.feeds)
        """The graph inputs. One may be replaced until a step has read it."""
        self.values: Feeds = {}
        self.has_open_shapes = False
        """The spec permits several shapes for some value."""

    @property
    def plan(self) -> Plan:
        """The plan of the steps that were added."""
        return self._plan._replace(feeds=self.feeds, steps=tuple(self._steps))

    def add(self, step: Step) -> None:
        """Adds the next step."""
        kept = kept_in(step)
        if kept is None and self._repairs:
            step = self._repaired(step)
        for name in step.names_read:
            if name not in self.values:
                require(math.prod(self.feeds[name].shape) <= MOST_ELEMENTS, "an input is too large")
                self.values[name] = self.feeds[name].array()
        step, outputs = self._run_drawn(step) if kept is None else self._run_kept(step, kept)
        require(all(y.size <= MOST_ELEMENTS for y in outputs.values()), "an output is too large")
        self.values |= outputs
        self._steps.append(step)

    def _alone(self, step: Step) -> Plan:
        """The plan of one step, on the values that it reads."""
        feeds = {
            name: literal(self.values[name], self.values[name].dtype.name)
            if name in self.values
            else self.feeds[name]
            for name in step.names_read
        }
        return Plan(self._plan.opset, feeds, (step,), tuple(filter(None, step.outputs)))

    def _repaired(self, step: Step) -> Step:
        alone = repaired(self._alone(step))
        self.feeds |= {name: x for name, x in alone.feeds.items() if name not in self.values}
        return alone.steps[0]

    def _run_drawn(self, step: Step) -> tuple[Step, Feeds]:
        # The writer names a step's constants without regard to the other steps, so only outputs are kept.
        case = build(self._alone(step))
        truth = interpret(case)
        require(fits_schemas(case, truth.values), f"the opset has no such {step.op}")
        if truth.ambiguities & OF_THE_SHAPE:
            self.has_open_shapes = True
        return step, {name: np.asarray(truth.values[name]) for name in case.outputs}

    def _run_kept(self, step: Step, kept: KeptNode) -> tuple[Step, Feeds]:
        for form in islice(_fittings(step, kept, self.values, self._plan.opset), _MOST_FITTINGS):
            operands = [x.array() if isinstance(x, Tensor) else self.values.get(x) for x in form.inputs]
            with suppress(Invalid):
                return run_kept(form, operands, self._plan.opset)
        raise Invalid(f"{kept.op} does not fit its operands")
