"""Shrinking a block to a few hundred elements, while it keeps what rewrites look at.

Each large size is replaced by a small one wherever it occurs, so equal sizes stay equal and a depthwise
convolution stays depthwise. Ranks, kernels, strides and pads do not change.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle

import numpy as np

from padfuzz.like.draft import NO_DRAFT
from padfuzz.like.fitting import Fitter
from padfuzz.like.kept import kept_in, op_of
from padfuzz.model.plan import Plan, Shape, Step, Tensor, literal
from padfuzz.ops import OPS, operand_roles
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import as_invalid
from padfuzz.plans.edits import lead_axes

SMALL_ENOUGH = 4096
"""A block with no larger value or constant keeps its sizes."""
_WANTED = 1000  # The elements in the largest value of a shrunk block, if it can be had.
_LARGEST_KEPT = 4  # A size up to this stays, such as three colours or the four corners of a box.
_LARGEST_GEOMETRY = 16  # A larger number along a spatial axis is a position in the input, and not a kernel.
_LADDER = (((4, 6, 5), 6), ((4, 2, 3), 4), ((2,), 4), ((4, 2, 3), 8), ((8,), 8), ((2, 3), 16), ((2,), 32))
"""The attempts, each as the new sizes of the channels and other plain axes, and that of the spatial axes."""


def _shapes(plan: Plan) -> dict[str, Shape]:
    """The shapes of a plan's values, as far as they are known without computing them."""
    types = dict(plan.feeds)
    for step in plan.steps:
        results: list[Tensor | None] = []
        if kept := kept_in(step):
            results += kept.results
        elif types.keys() >= set(step.names_read):
            inputs = [types.get(x) if isinstance(x, str) else x for x in step.inputs]
            with suppress(*NO_DRAFT), as_invalid(step.op):
                results += OPS[step.op].infer(step, inputs, Semantics(plan.opset, {}))
        types |= {name: y for name, y in zip(step.outputs, results, strict=False) if y is not None}
    return {name: x.shape for name, x in types.items()}


def largest_tensor(plan: Plan, shapes: dict[str, Shape]) -> int:
    """The number of elements in the largest of a plan's constants and of these shapes."""
    constants = [x.shape for step in plan.steps for x in step.inputs if isinstance(x, Tensor)]
    return max(map(math.prod, (*shapes.values(), *constants)))


def _factors(number: int, count: int) -> list[int]:
    """So many factors of a number, as equal as they can be."""
    if count == 1:
        return [number]
    divisors = [n for n in range(1, number + 1) if number % n == 0]
    first = min(divisors, key=lambda n: abs(n - number ** (1 / count)))
    return [first, *_factors(number // first, count - 1)]


def regrouped(old_input: Shape, old_output: Shape, new_input: Shape) -> Shape:
    """The shape that splits and merges the axes of `new_input` as `old_output` does those of `old_input`."""
    result = [1] * len(old_output)
    inputs = iter(zip(old_input, new_input, strict=True))
    group: list[int] = []
    taken = new = 1
    for axis, size in enumerate(old_output):
        if size == 1:
            continue
        group.append(axis)
        wanted = math.prod(old_output[i] for i in group)
        while taken < wanted:
            old_size, new_size = next(inputs)
            taken *= old_size
            new *= new_size
        if taken == wanted:
            for i, factor in zip(group, _factors(new, len(group)), strict=True):
                result[i] = factor
            group = []
            taken = new = 1
    return tuple(result)


class _Shrinker:
    """One attempt to shrink a plan. It goes step by step, and learns what each size has become."""

    def __init__(self, plan: Plan, shapes: dict[str, Shape], plain: tuple[int, ...], spatial: int) -> None:
        self._plan = plan
        self._shapes = shapes
        self._plain_sizes = cycle(plain)
        self._spatial_size = spatial
        self._first_spatial = lead_axes(plan) or math.inf
        self._sizes: dict[tuple[int, bool], int] = {}
        self.fitter = Fitter(plan)

    def _size(self, size: int, *, is_spatial: bool = False) -> int:
        if (size, is_spatial) not in self._sizes:
            new = size
            if size > _LARGEST_KEPT:
                new = self._spatial_size if is_spatial else next(self._plain_sizes)
            self._sizes[size, is_spatial] = min(size, new)
        return self._sizes[size, is_spatial]

    def _shape(self, shape: Shape) -> Shape:
        return tuple(self._size(n, is_spatial=axis >= self._first_spatial) for axis, n in enumerate(shape))

    def _with_small_parameters(self, step: Step) -> Step:
        op = OPS[step.op]
        old_input, old_output = (
            self._shapes.get(name, ()) for name in (*step.names_read[:1], step.outputs[0])
        )
        new_output: Shape = ()
        if old_input and math.prod(old_input) == math.prod(old_output) > 0:
            x = step.names_read[0]
            new_input = self.fitter.values[x].shape if x in self.fitter.values else self.fitter.feeds[x].shape
            new_output = regrouped(old_input, old_output, new_input)
        for parameter in op.parameters(step):
            value, position = parameter.value, parameter.position
            if parameter.axis < 0 and new_output and old_output[position : position + 1] == (value,):
                value = new_output[position]  # It spells out a size of the output.
            elif parameter.axis < self._first_spatial and value > 0:
                value = self._size(value)
            elif value > _LARGEST_GEOMETRY:
                value = self._size(value, is_spatial=True)
            if value != parameter.value:
                step = op.with_parameter(step, parameter, value)
        return step

    def _with_small_constants(self, step: Step) -> Step:
        """A drawn op makes its constants fit its input, but not along the axes that only they have."""
        kept = kept_in(step)
        structure = operand_roles(op_of(step)).get("structure", ())
        for slot, x in enumerate(step.inputs):
            if not isinstance(x, Tensor):
                continue
            if kept and slot in structure and x.dtype == "int64":
                sizes = [self._size(n) if n > _LARGEST_KEPT else n for n in x.array().ravel().tolist()]
                step = step.with_input(slot, literal(np.reshape(sizes, x.shape), x.dtype))
            elif kept or not OPS[step.op].focus:
                step = step.with_tensor(slot, shape=tuple(map(self._size, x.shape)))
        return step

    def add(self, step: Step) -> None:
        """Shrinks the next step, and the graph inputs that it is the first to read."""
        fitter = self.fitter
        for name in step.names_read:
            if name not in fitter.values:
                x = self._plan.feeds[name]
                fitter.feeds[name] = x._replace(shape=self._shape(x.shape))
        if step.names_read and not kept_in(step):
            step = self._with_small_parameters(step)
        fitter.add(self._with_small_constants(step))
        for name in filter(self._shapes.__contains__, step.outputs):
            for axis, (old, new) in enumerate(
                zip(self._shapes[name], fitter.values[name].shape, strict=True)
            ):
                if old > _LARGEST_KEPT:
                    self._sizes[old, axis >= self._first_spatial] = new


def is_small(plan: Plan) -> bool:
    """Whether a plan is cheap enough as it is."""
    return largest_tensor(plan, _shapes(plan)) <= SMALL_ENOUGH


def shrunk(plan: Plan) -> Iterator[Plan]:
    """Smaller forms of a plan in which every step fits, the best first."""
    shapes = _shapes(plan)
    too_large = []
    for plain, spatial in _LADDER:
        shrinker = _Shrinker(plan, shapes, plain, spatial)
        try:
            with as_invalid("the block"):
                for step in plan.steps:
                    shrinker.add(step)
        except NO_DRAFT:
            continue
        values = shrinker.fitter.values
        if not all(y.size for name, y in values.items() if all(shapes.get(name, ()))):
            continue  # A slice has lost all its elements.
        smaller = shrinker.fitter.plan
        size = largest_tensor(smaller, {name: y.shape for name, y in values.items()})
        if size <= _WANTED:
            yield smaller
        else:
            too_large.append((size, smaller))
    yield from (smaller for _, smaller in sorted(too_large, key=lambda pair: pair[0]))
