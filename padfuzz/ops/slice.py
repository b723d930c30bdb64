"""Slice: https://onnx.ai/onnx/operators/onnx__Slice.html

Its step has the attributes `starts`, `ends`, `axes` and `steps`, whatever form the opset gives them.
"""

from __future__ import annotations

import typing
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, Family, Focus, Place, Reader, Writer
from padfuzz.ops.core.features import Feature, Parameter, Sort, StepContext
from padfuzz.ops.core.misreading import Misreading
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Unknown, Value

_INPUTS_SINCE, _NEGATIVE_AXES_SINCE = 10, 11
_CLAMP_SINCE = 13  # The older texts only refer to NumPy.
_LISTS = ("starts", "ends", "axes", "steps")
_FAR = 2**63 - 1  # What exporters write for "to the end".
_RULE = "Slice adds the size to a negative start or end, and then clamps it to the axis."


def _ranges(attrs: Attrs, shape: Shape, *, clamps: bool = True) -> list[range]:
    """The positions that are kept along each axis.

    Going backwards from a start before the first element, NumPy keeps nothing. ONNX `clamps` that start to
    the first element.
    """
    kept, count = [range(size) for size in shape], len(attrs["starts"])
    lists = attrs["starts"], attrs["ends"], attrs.get("axes", range(count)), attrs.get("steps", [1] * count)
    for start, end, axis, step in zip(*lists, strict=True):
        first = max(start, -shape[axis]) if clamps else start
        kept[axis] = range(shape[axis])[first:end:step]
    return kept


def _held(node: Node, operands: Sequence[Any]) -> Attrs:
    given = zip(_LISTS, operands, strict=False)
    return node.attrs | {name: tuple(x.tolist()) for name, x in given if x is not None}


def evaluate(sem: Semantics, node: Node, x: Value, *operands: Value | None) -> list[Value]:
    attrs = _held(node, [v and v.array for v in operands])
    if sem.opset < _NEGATIVE_AXES_SINCE and min(_axes(attrs), default=0) < 0:
        raise Unknown("negative axes before opset 11")
    kept = _ranges(attrs, x.array.shape)
    if sem.opset < _CLAMP_SINCE and not sem.strict:
        as_numpy = _ranges(attrs, x.array.shape, clamps=False)
        if as_numpy != kept and sem.choose("slice-start", "clamped", "as in NumPy") != "clamped":
            kept = as_numpy
    return [x.moved(lambda a: a[np.ix_(*kept)])]


def sliced(call: typing.Any, x: np.ndarray, *operands: typing.Any) -> list:
    names = ("starts", "ends", "axes", "steps")
    a = {**call.attrs, **{names[i]: v.tolist() for i, v in enumerate(operands) if v is not None}}
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(a.get("axes", range(len(a["starts"])))):
        as_numpy = call.reading == "Slice as in NumPy" and call.opset < 13
        start = a["starts"][i] if as_numpy else max(a["starts"][i], -x.shape[axis])
        index[axis] = slice(start, a["ends"][i], a["steps"][i] if "steps" in a else 1)
    return [x[tuple(index)]]


class IgnoredSteps(Misreading):
    """Slice's steps were always 1"""

    name, rule = "ignored-slice-steps", "Slice takes every step-th cell, backwards for a negative step."

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return args[:4]


def _axes(attrs: Attrs) -> Sequence[int]:
    return attrs.get("axes", range(len(attrs["starts"])))


def _bound(name: str) -> Feature:
    """How the starts or the ends are written. Of several, the least plain counts."""
    values = ("inside", "negative", "beyond")

    def sized(context: StepContext) -> Iterator[tuple[int, int]]:
        return zip(context.attrs[name], [context.x.shape[axis] for axis in _axes(context.attrs)], strict=True)

    def read(context: StepContext) -> str:
        return values[max((2 if abs(at) > size else int(at < 0) for at, size in sized(context)), default=0)]

    def write(context: StepContext, value: str) -> Iterator[Plan]:
        inside = [(min(max(at + size if at < 0 else at, 0), size), size) for at, size in sized(context)]
        if value == "beyond":
            yield from (
                context.edited(**{name: (far,) * len(inside)})
                for far in (_FAR, -_FAR)[:: 1 if name == "ends" else -1]
            )
        else:
            shifted = [min(at - size, -1) if value == "negative" else at for at, size in inside]
            yield context.edited(**{name: tuple(shifted)})

    return Feature(f"slice_{name}", values, read, write, words=f"Slice {name}")


def _read_steps(context: StepContext) -> str:
    steps = context.attrs.get("steps")
    return "absent" if not steps else "negative" if min(steps) < 0 else "gt1" if max(steps) > 1 else "all1"


def _write_steps(context: StepContext, value: str) -> Iterator[Plan]:
    attrs, step = context.attrs, {"absent": None, "all1": 1, "gt1": 2, "negative": -1}[value]
    steps = step and (step,) * len(attrs["starts"])
    if (value == "negative") == (_read_steps(context) == "negative"):
        yield context.edited(steps=steps)
    sizes = tuple(context.x.shape[axis] for axis in _axes(attrs))
    whole = (sizes, (0,) * len(sizes)) if value == "negative" else ((0,) * len(sizes), sizes)
    yield context.edited(steps=steps, starts=whole[0], ends=whole[1])


def _read_axes(context: StepContext) -> str:
    axes = context.attrs.get("axes")
    return "absent" if axes is None else "negative" if min(axes, default=0) < 0 else "given"


def _write_axes(context: StepContext, value: str) -> list[Plan]:
    rank = context.x.ndim
    axes = tuple(axis % rank - (rank if value == "negative" else 0) for axis in _axes(context.attrs))
    return [context.edited(axes=None if value == "absent" else axes)]


class Slice(Family):
    evaluate: Any = staticmethod(evaluate)
    selects = True
    exported: Any = staticmethod(sliced)
    focus, ranks, integers_since = Focus.BORDER, (1, 2, 3, 4, 4), 1
    operands_since, operand_roles = _INPUTS_SINCE, {"structure": (1, 2, 3, 4)}
    features = (
        _bound("starts"),
        _bound("ends"),
        Feature("slice_axes", ("absent", "given", "negative"), _read_axes, _write_axes, words="Slice axes"),
        Feature(
            "slice_steps",
            ("absent", "all1", "gt1", "negative"),
            _read_steps,
            _write_steps,
            words="Slice steps",
            sort=Sort.GEOMETRY,
        ),
    )
    misreadings, rule, outline = (IgnoredSteps,), _RULE, "the cell that it copies"

    def draw(self, c: Choices, place: Place) -> Step:
        shape, opset = place.x.shape, place.opset
        axes = [axis for axis in range(len(shape)) if c.chance(50)] or [len(shape) - 1]
        stepped, rows = opset >= _INPUTS_SINCE and c.chance(60), []
        for size in (shape[axis] for axis in axes):
            step, first = c.pick((1, 2, 3, -1, -1, -2)) if stepped else 1, c.pick(range(size))
            last = c.pick(range(first, size)[::-1])
            start, end = (first, last + 1) if step > 0 else (last, first - 1)
            far = c.pick((size + 2, _FAR)) * (1 if step > 0 else -1)
            start = (
                -far if start == (0 if step > 0 else size - 1) and c.chance(30) else start - c.pick((0, size))
            )
            end = (
                far
                if end < 0 or (end == size and c.chance(50))
                else end - c.pick((0, size if end < size else 0))
            )
            rows.append((start, end, step))
        starts, ends, steps = zip(*rows, strict=True)
        shift = c.pick((0, len(shape))) if opset >= _NEGATIVE_AXES_SINCE else 0
        listed = axes != list(range(len(axes))) or c.chance(50)
        drawn = place.step(self, {"starts": starts, "ends": ends})
        return drawn.edit(
            axes=tuple(a - shift for a in axes) if listed else None, steps=steps if stepped else None
        )

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if writer.opset < _INPUTS_SINCE:
            return step.attrs, []
        count = max(i + 1 for i, name in enumerate(_LISTS) if name in step.attrs)
        return {}, [
            writer.constant(name, step.attrs[name]) if name in step.attrs else "" for name in _LISTS[:count]
        ]

    def read(self, node: Node, operands: Sequence[Any], computed: Container[str]) -> Attrs:
        return _held(node, operands[1:])

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [Tensor(tuple(map(len, _ranges(step.attrs, inputs[0].shape))), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        return step  # Its bounds are clamped to any size.

    def parameters(self, step: Step) -> list[Parameter]:
        # A bound that is far out has no size to shrink: a feature moves it.
        least = {"starts": 0, "ends": 0, "steps": 1}
        lists = ((name, i, n) for name in least for i, n in enumerate(step.attrs.get(name, ())))
        return [Parameter(name, i, n, least[name], -1, modest=n) for name, i, n in lists if abs(n) < _FAR]

    def _only(self, step: Step, kept: Sequence[int]) -> Step:
        return step.edit(
            **{name: tuple(step.attrs[name][i] for i in kept) for name in _LISTS if name in step.attrs}
        )

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        old = _axes(step.attrs)
        if min(old) < 0:
            return step  # Without the old rank, they can only stay where they are from the end.
        kept = [i for i, axis in enumerate(old) if axis in axes]
        new = tuple(axes.index(old[i]) for i in kept)
        plain = "axes" not in step.attrs and new == tuple(range(len(new)))
        return (
            self._only(step, kept).edit(axes=None if plain else new)
            if kept
            else self.plainest(step, Tensor((1,), ""))
        )

    def plainer(self, step: Step) -> list[Step]:
        count, listed = len(step.attrs["starts"]), step.edit(axes=tuple(_axes(step.attrs)))
        return [self._only(step if i == 0 else listed, [i]) for i in range(count) if count > 1]

    def oddness(self, step: Step) -> int:
        return len(step.attrs["starts"])

    def plainest(self, like: Step, x: Tensor) -> Step:
        return like._replace(
            op=self.name, inputs=like.inputs[:1], attrs={"starts": (0,), "ends": x.shape[:1]}
        )

    def cells_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        return [lambda at, kept=kept: kept[at : at + 1] for kept in _ranges(context.attrs, context.x.shape)]  # type: ignore[misc]


OPS = (Slice("Slice"),)
