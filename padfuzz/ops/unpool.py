"""MaxUnpool: https://onnx.ai/onnx/operators/onnx__MaxUnpool.html

This module has its misreadings and features, and draws and repairs its steps. Its meaning is in
`pixels/unpooling.py`.

A step has two attributes of its own, from which `repair` computes its constant operands anew. `taps` says
where in its window each index lies: see `pixels/indices.py`. `surplus` is what an output_shape adds to each
spatial axis.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.edits import pruned
from padfuzz.model.plan import STORAGES, Plan, Shape, Step, Tensor, literal
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Family, Focus, StepRequest, Writer
from padfuzz.ops.core.features import (
    Feature,
    Parameter,
    StepContext,
    Tag,
    condition,
    pads_taken,
    paired,
    switch,
    taken,
)
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Axis, Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.core.values import Unknown, Value, require
from padfuzz.ops.pixels.geometry import conditions_named, misreadings_named
from padfuzz.ops.pixels.indices import UNPOOLED, indices_at, lie_in_windows, taps_of
from padfuzz.ops.pixels.unpooling import default_shape, scattered, unpool, unpooled_axes
from padfuzz.ops.window.features import KERNEL, PADDING, PLANES, STRIDES

_INDICES, _OUTPUT_SHAPE = 1, 2
"""The slots of its operands."""
_NEUTRAL = {"kernel_shape": 1, "strides": 1, "surplus": 0}
"""The attributes of a step with one number for each spatial axis, and the number that does nothing."""
_DRAWN_TAPS = 7
"""How many taps are drawn. It is a prime, so that rows and planes seldom repeat each other's."""
_MOST_READ_TAPS = 4096
"""Of more indices than this, a step does not keep the taps. It gets plain ones once its input is smaller."""
_SIZES = (1, 2, 2, 3, 3, 4)
_INDICES_RULE = (
    "MaxUnpool puts each element at its index in the whole flattened output, "
    "batch and channels included, and zeros elsewhere."
)
_SHAPE_RULE = (
    "MaxUnpool's output has its output_shape, or else (size - 1) * stride + kernel - pads elements along "
    "each spatial axis."
)


def _from_own_plane(sem: Semantics, x: Value, indices: np.ndarray, shape: Shape, *, spills: bool) -> Value:
    """The output if each index counted from the start of its own plane.

    One that reaches past that plane is dropped, or with `spills` only one that reaches past the output.
    """
    size = math.prod(shape[2:])
    planes = np.arange(math.prod(indices.shape[:2])).reshape(*indices.shape[:2], *[1] * (len(shape) - 2))
    at = indices + planes * size
    return scattered(sem, x, at, at < math.prod(shape) if spills else indices < size, shape)


class IndicesWithinPlane(Misreading):
    """indices restarted from 0 in every batch and channel, as in PyTorch, and larger ones were dropped"""

    name = "unpool-indices-per-plane"
    rule = _INDICES_RULE
    predicate = "read indices per channel, dropping larger ones"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op in IndicesWithinPlane.ops:
            results = [_from_own_plane(self, args[0], args[1].array, results[0].array.shape, spills=False)]
        return super().write(node, args, results)


class IndicesFromPlane(Misreading):
    """indices restarted from 0 in every batch and channel, as in PyTorch, and larger ones ran on"""

    name = "unpool-indices-from-plane"
    rule = _INDICES_RULE
    predicate = "read indices relative to each channel"

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op in IndicesFromPlane.ops:
            results = [_from_own_plane(self, args[0], args[1].array, results[0].array.shape, spills=True)]
        return super().write(node, args, results)


class IgnoredOutputShape(Misreading):
    """output_shape were not given"""

    name = "unpool-ignores-output-shape"
    rule = _SHAPE_RULE
    predicate = "ignore output_shape"
    implies = ("unpool_output_shape",)

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        if node.op in IgnoredOutputShape.ops:
            x, indices = args[0], args[1].array
            shape = default_shape(node.attrs, indices.shape)
            require(min(shape) > 0, "the pads must leave something of the output")
            results = [scattered(self, x, indices, indices < math.prod(shape), shape)]
        return super().write(node, args, results)


def _output_axes(attrs: Attrs, shape: Shape, out: Sequence[int]) -> list[Axis]:
    """The windows of an input of this shape, in an output of the shape `out`."""
    axes = unpooled_axes(attrs, shape)
    return [axis._replace(size=size) for axis, size in zip(axes, out[2:], strict=True)]


def _surplus(attrs: Attrs, shape: Shape, out: Sequence[int]) -> Shape:
    """What an output of the shape `out` has beyond the default one, along each spatial axis."""
    return tuple([n - axis.size for axis, n in zip(unpooled_axes(attrs, shape), out[2:], strict=True)])


def _with_surplus(step: Step, surplus: Shape | None) -> Step:
    """The step with an output_shape that `repair` is to fill in, or without one if `surplus` is None."""
    step = step._replace(inputs=step.inputs[:_OUTPUT_SHAPE]).edit(surplus=surplus)
    return step if surplus is None else step.with_input(_OUTPUT_SHAPE, literal([], "int64"))


def _read_output_shape(context: StepContext) -> str:
    if not context.step.operand(_OUTPUT_SHAPE):
        return "absent"
    surplus = _surplus(context.attrs, context.x.shape, context.y.shape)
    if min(surplus) < 0:
        return "smaller"
    return "larger" if any(surplus) else "default"


def _write_output_shape(context: StepContext, value: str) -> Iterator[Plan]:
    if value == "absent":
        yield pruned(context.replaced(_with_surplus(context.step, None)))
        return
    rank = context.x.ndim - 2
    more = {"default": 0, "larger": 1, "smaller": -1}[value]
    for surplus in dict.fromkeys([(more,) * rank, (0,) * (rank - 1) + (more,)]):
        yield pruned(context.replaced(_with_surplus(context.step, surplus)))


def _has_no_default_output(context: StepContext) -> bool:
    """Whether the pads take all of some axis away, so that only an output_shape makes the step valid."""
    return min(default_shape(context.attrs, context.x.shape)[2:]) <= 0


def _has_computed_indices(context: StepContext) -> bool:
    indices = context.step.inputs[_INDICES]
    return isinstance(indices, str) and indices not in context.plan.feeds


def _write_computed_indices(context: StepContext, value: str) -> Iterator[Plan]:
    if value == "no":
        indices = context.value(context.step.inputs[_INDICES])
        step = context.step.with_input(_INDICES, literal(indices, "int64"))
        if indices.size <= _MOST_READ_TAPS:
            step = step.edit(taps=taps_of(indices, context.axes))
        yield pruned(context.replaced(step))


def _draw_geometry(choices: Choices, rank: int) -> Attrs:
    """Draws the attributes of a pool. Its pads together stay below its kernel, so no indices need clash."""
    is_square = choices.chance(40)
    kernel = [choices.pick((2, 2, 3, 1, 3, 4)) for _ in range(1 if is_square else rank)]
    strides = list(kernel) if choices.chance(50) else [choices.pick((1, 2, 2, 3)) for _ in kernel]
    begins = [choices.pick(range(size)) for size in kernel]
    ends = [choices.pick(range(size - begin)) for size, begin in zip(kernel, begins, strict=True)]
    repeats = rank // len(kernel)
    attrs = {"kernel_shape": tuple(kernel * repeats)}
    if choices.chance(85):
        attrs["strides"] = tuple(strides * repeats)
    if choices.chance(40):
        attrs["pads"] = tuple(begins * repeats + ends * repeats)
    return attrs


class MaxUnpool(Family):
    """The MaxUnpool op."""

    evaluate = staticmethod(unpool)
    traits = Trait.EXACT | Trait.KEEPS_RANGE | Trait.KEEPS_TIES
    focus = Focus.WINDOW
    lead_axes = 2
    since = 9
    ranks = (3, 4, 4, 4, 5)
    crops_output = True
    outline = "the input element that has its index, if any"
    operand_names = ("indices", "output_shape")
    operand_roles = {"structure": (_INDICES, _OUTPUT_SHAPE), "coordinates": (_INDICES,)}
    features = (
        Feature(
            "unpool_output_shape",
            ("absent", "default", "larger", "smaller"),
            _read_output_shape,
            _write_output_shape,
            words="output_shape",
            counted={"output_shape": ("default", "larger", "smaller")},
            phrases={
                "absent": "no output_shape",
                "larger": "an output_shape above the default one",
                "smaller": "an output_shape below the default one",
                "larger smaller": "an output_shape other than the default one",
                "absent default": "an output of the default shape",
                "default larger smaller": "output_shape given",
                "default": "an output_shape equal to the default one",
            },
            tags=Tag.OFTEN_GIVEN,
        ),
        switch(
            "unpool_computed_indices",
            _has_computed_indices,
            _write_computed_indices,
            words="indices from another node",
            phrases={"no": "indices that no node computes"},
        ),
        PADDING,
        STRIDES,
        KERNEL,
        *PLANES,
        condition(
            "unpool_no_default",
            "pads that make the default output size <= 0",
            _has_no_default_output,
            tags=Tag.SELDOM_MET,
            implies=("padding", "unpool_output_shape"),
        ),
        *conditions_named(
            *("uneven_pads", "stride_above_kernel", "pads_differ", "begin_pad", "end_pad"),
            *("kernels_differ", "strides_differ", "several_windows", "windows_overlap"),
        ),
    )
    misreadings = (
        IndicesWithinPlane,
        IndicesFromPlane,
        IgnoredOutputShape,
        misread(
            "unpool-reversed-axes",
            "kernel_shape and strides listed the axes backwards",
            _SHAPE_RULE,
            lambda attrs: {name: attrs[name][::-1] for name in ("kernel_shape", "strides") if name in attrs},
            predicate="read kernel_shape and strides in reverse axis order",
        ),
        *misreadings_named("ignored-pads", "begin-pads-twice", "end-pads-twice", "strides-default-to-kernel"),
    )
    rule = _INDICES_RULE
    shape_rule = _SHAPE_RULE
    elements_read = Family.elements_read

    def draw_shape(self, choices: Choices, rank: int) -> Shape:
        planes = (choices.pick((1, 1, 2)), choices.pick((1, 1, 2, 3)))
        return (*planes, *[choices.pick(_SIZES) for _ in range(rank - 2)])

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        if request.style == UNPOOLED and request.upstream[-1].outputs[1:]:
            return self._draw_inverse(choices, request)
        rank = len(request.x.shape) - 2
        attrs = _draw_geometry(choices, rank)
        taps = range(math.prod(attrs["kernel_shape"]))
        attrs["taps"] = tuple([choices.pick(taps) for _ in range(_DRAWN_TAPS)])
        step = request.step(self, attrs, literal([], "int64"))
        if choices.chance(40):
            # A pool drops less than a stride at the end of an axis, and with ceil_mode reaches past it.
            surplus = []
            for axis in unpooled_axes(attrs, request.x.shape):
                can_crop = axis.kernel - axis.begin - axis.end > 1
                surplus.append(-1 if can_crop and choices.chance(12) else choices.pick(range(axis.stride)))
            step = _with_surplus(step, tuple(surplus))
        if request.constants == STORAGES[0] and choices.chance(35):  # Few models have constant indices.
            step = step.with_storages(dict.fromkeys(range(1, len(step.inputs)), STORAGES[0]) | {1: "input"})
        return self.repair(step, [request.x, *step.inputs[1:]])

    def _draw_inverse(self, choices: Choices, request: StepRequest) -> Step:
        """Draws the step that undoes the graph's first step, a MaxPool, by its Indices."""
        pool = request.upstream[-1]
        step = request.step(self, pool.attrs).with_input(_INDICES, pool.outputs[1])
        if choices.chance(25):  # An output_shape stands in for the pads.
            step = step.edit(pads=None)
        surplus = _surplus(step.attrs, request.x.shape, request.origin)
        if any(surplus) or choices.chance(40):
            return step.edit(surplus=surplus).with_input(_OUTPUT_SHAPE, literal(request.origin, "int64"))
        return step

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        return step.edit(taps=None, surplus=None).attrs, []

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        attrs = dict(node.attrs)
        indices = operands[_INDICES]
        out = default_shape(attrs, indices.shape)
        if len(operands) > _OUTPUT_SHAPE:
            out = tuple(operands[_OUTPUT_SHAPE].tolist())
            if out[:2] != indices.shape[:2]:
                return attrs
            attrs["surplus"] = _surplus(attrs, indices.shape, out)
        if 0 < indices.size <= _MOST_READ_TAPS:
            taps = taps_of(indices, _output_axes(attrs, indices.shape, out))
            if taps is not None:
                attrs["taps"] = taps
        return attrs

    def _output_shape(self, step: Step, inputs: Sequence[Any]) -> Shape:
        """The shape of a step's output, for its present input."""
        default = default_shape(step.attrs, inputs[0].shape)
        if not step.operand(_OUTPUT_SHAPE):
            return default
        if "surplus" in step.attrs:
            spatial = zip(default[2:], step.attrs["surplus"], strict=True)
            return (*default[:2], *[size + more for size, more in spatial])
        if isinstance(inputs[_OUTPUT_SHAPE].data, str):
            raise Unknown("an output_shape that is not known")
        return tuple(inputs[_OUTPUT_SHAPE].array().tolist())

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [Tensor(self._output_shape(step, inputs), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Computes output_shape and the indices anew, unless another step computes them.

        A user's indices that no taps describe are kept for as long as they are valid.
        """
        shape = inputs[0].shape
        out = self._output_shape(step, inputs)
        require(min(out) > 0, "MaxUnpool's output must have an element")
        if not step.operand(_OUTPUT_SHAPE):
            step = step.edit(surplus=None)
        elif isinstance(step.inputs[_OUTPUT_SHAPE], Tensor):
            step = step.with_input(_OUTPUT_SHAPE, literal(out, "int64"))
        indices = inputs[_INDICES]  # It is None if an edit has removed the step that computed them.
        if indices is not None and isinstance(step.inputs[_INDICES], str):
            return step
        if "taps" not in step.attrs:
            if indices is not None and indices.shape == shape and indices.array().max() < math.prod(out):
                return step
            step = step.edit(taps=(0,))
        at = indices_at(step.attrs["taps"], _output_axes(step.attrs, shape, out), shape)
        return step.with_input(_INDICES, literal(at, "int64"))

    def parameters(self, step: Step) -> list[Parameter]:
        rank = len(step.attrs["kernel_shape"])
        found = []
        for name, least in (*_NEUTRAL.items(), ("pads", 0)):
            for i, number in enumerate(step.attrs.get(name, ())):
                found.append(Parameter(name, i, number, least, 2 + i % rank, modest=least + 1))
        return found

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        for name, neutral in _NEUTRAL.items():
            if name in step.attrs:
                step = step.edit(**{name: taken(step.attrs[name], axes, neutral, 2)})
        if "pads" in step.attrs:
            step = step.edit(pads=pads_taken(step.attrs["pads"], axes, 2))
        return step

    def plainer(self, step: Step) -> Iterator[Step]:
        if self.oddness(step):
            yield step.edit(taps=(0,))

    def oddness(self, step: Step) -> int:
        return int(isinstance(step.inputs[_INDICES], Tensor) and step.attrs.get("taps") != (0,))

    def axes(self, context: StepContext, sem: Semantics) -> list[Axis]:
        return _output_axes(context.attrs, context.x.shape, context.y.shape)

    def pads(self, context: StepContext) -> list[tuple[int, int]]:
        return paired(context.attrs.get("pads", (0, 0) * (context.x.ndim - 2)))

    def elements_behind(self, context: StepContext, sem: Semantics, output: Shape) -> list[list[int]]:
        """The first input element whose index is that of an output element, if any is."""
        indices = context.value(context.step.inputs[_INDICES])
        sources = np.nonzero(indices == np.ravel_multi_index(output, context.y.shape))
        return [along[:1].tolist() for along in sources]

    def is_unusual(self, context: StepContext) -> bool:
        """Whether an index is one that no MaxPool with these attributes gives."""
        if context.step.operand(_OUTPUT_SHAPE):  # The pads, and so the windows, are then not known.
            return False
        return not lie_in_windows(context.value(context.step.inputs[_INDICES]), context.axes)

    def plainest(self, like: Step, x: Tensor) -> Step:
        """A MaxUnpool that leaves the input of another step as it is."""
        indices = literal(np.arange(math.prod(x.shape)).reshape(x.shape), "int64")
        attrs = {"kernel_shape": (1,) * (len(x.shape) - 2), "taps": (0,)}
        return like._replace(op=self.name, inputs=(like.inputs[0], indices), attrs=attrs)


AMBIGUITIES = (
    Ambiguity(
        "unpool-frame",
        Permits.REFUSAL,
        "Do MaxUnpool's indices address output_shape, or the shape it would have without it?",
    ),
    Ambiguity("unpool-clash", Permits.REFUSAL, "When two values share an index, MaxUnpool may keep either."),
)
OPS = (MaxUnpool("MaxUnpool"),)
