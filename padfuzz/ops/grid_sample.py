"""GridSample: https://onnx.ai/onnx/operators/onnx__GridSample.html

This module has its misreadings, and draws, repairs and reduces its steps. Its meaning and its features are in
`sampling/`. A step names its mode as opset 20 does, and `write` translates that for older opsets.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import FLOATS, Shape, Step, Tensor, literal
from padfuzz.ops.core.ambiguities import Ambiguity, Permits
from padfuzz.ops.core.base import Attrs, Choices, ComputedValues, Family, Focus, Sizes, StepRequest, Writer
from padfuzz.ops.core.features import Parameter, StepContext
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.traits import Trait
from padfuzz.ops.sampling.grid_features import GRID_FEATURES, usual_grid_type
from padfuzz.ops.sampling.grid_meaning import (
    ANY_RANK_SINCE,
    GridSettings,
    grid_sample,
    in_elements,
    mode_name,
    new_mode_name,
    taps_at,
)
from padfuzz.ops.sampling.precision import NO_POSITION, UNKNOWN_POSITION
from padfuzz.ops.sampling.values import MOST_TRIED_ALONE, binary_places, coarser, fitted

_INSIDE = (0.0, *(sign * k / 16 for k in (8, 16, 4, 12, 14, 15, 16, 2, 6, 10, 1, 5, 11) for sign in (1, -1)))
"""Coordinates to draw. Multiples of 1/16 give exact positions, so that a tie has one right answer."""
_OUTSIDE = (1.25, 1.125, 1.0625, 1.5, 1.75, 2.0, 2.5, 3.0)
_FAR = (3.5, 4.25, 5.0, 7.375, 100.5, 1000.25)
"""These are reflected several times."""
_HUGE = (2.0**24, 2.0**33, 2.0**70)
"""These are too large for float32 to tell neighbours apart, for a 32-bit index, and for a 64-bit one."""
_NOT_FINITE = (math.inf, math.nan)
_REACHES = (*[()] * 10, *[_OUTSIDE] * 15, *[_FAR] * 3, _HUGE, _NOT_FINITE)
"""For each grid, the coordinates that are mixed in with those inside."""
_PERIODS = (13, 11, 7)
"""After how many points each coordinate repeats. As these are primes, whole points seldom do."""
_WIDE_ROWS = (7, 8, 9, 16, 17, 33)
"""The lengths of a wide layer's rows, which lie around the multiples of a vector."""

_CORNERS_RULE = (
    "The coordinates -1 and 1 name the input's outer edges, or with align_corners its outermost centres."
)
_PADDING_RULE = "GridSample takes what lies outside its input from its padding_mode."
_MODE_RULE = "GridSample interpolates as its mode says."
_CUBIC_RULE = (
    "GridSample uses a coordinate within [-1, 1] as it is. The padding_mode supplies the elements that the "
    "cubic filter reads beyond the border."
)
_TIE_RULE = "From halfway between two elements, GridSample's mode nearest goes to the even index."


class AxesInTensorOrder(Misreading):
    """a point listed its coordinates from the outermost axis to the innermost"""

    name = "grid-axes-reversed"
    rule = "A point of GridSample's grid lists its coordinates from the innermost axis to the outermost."
    predicate = "read grid coordinates in reverse order"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return [args[0], args[1].moved(lambda grid: grid[..., ::-1])]


class FirstGridForAll(Misreading):
    """every image were sampled at the first image's points"""

    name = "grid-of-first-image"
    rule = "GridSample samples each image of a batch at its own points."
    predicate = "use the first image's grid for the whole batch"

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        return [args[0], args[1].moved(lambda grid: np.broadcast_to(grid[:1], grid.shape))]


_BEYOND_INT64 = 2.0**60  # Scaled by the length of an axis, such a coordinate no longer fits an int64.


class _HugeCoordinateAtStart(Misreading):
    """a coordinate that overflows an int64 were -1"""

    name = "grid-huge-at-start"
    rule = _PADDING_RULE
    predicate = "read a huge coordinate as -1"
    mentions = ("grid_reach",)

    @staticmethod
    def operands(node: Node, args: list[Any]) -> list[Any]:
        x, grid = args
        is_huge = np.isfinite(grid.array) & (np.abs(grid.array, dtype=np.float64) >= _BEYOND_INT64)
        return [x, grid._replace(array=np.where(is_huge, -1, grid.array).astype(grid.array.dtype))]


_MISREADINGS = (
    # On a tiny input the first four can look like the wider ones after them.
    _HugeCoordinateAtStart,
    misread(
        "grid-cubic-clamped-on-all-axes",
        "cubic with border padding clamped all coordinates of a point if one is outside",
        _CUBIC_RULE,
        {"pads_along_all_axes": True},
        predicate="clamp all coordinates of a cubic border sample if one is outside",
        mentions=("grid_mode", "grid_padding", "grid_reach"),
    ),
    misread(
        "grid-cubic-clamped",
        "mode cubic clamped each point to the outermost centres",
        _CUBIC_RULE,
        {"pads_points": True},
        predicate="clamp coordinates before cubic interpolation",
        mentions=("grid_mode",),
    ),
    misread(
        "grid-integer-weights",
        "its weights were cast to the input's integer type",
        "GridSample interpolates integers in floating point, and casts only the result.",
        {"truncates_weights": True},
        predicate="cast interpolation weights to the integer input type",
    ),
    misread(
        "grid-ignored-align-corners",
        "align_corners were always 0",
        _CORNERS_RULE,
        {"align_corners": 0},
        predicate="ignore align_corners=1",
        implies=("grid_align_corners",),
    ),
    misread(
        "grid-always-aligned",
        "align_corners were always 1",
        _CORNERS_RULE,
        {"align_corners": 1},
        predicate="ignore align_corners=0",
        implies=("grid_align_corners",),
    ),
    misread(
        "grid-ignored-padding",
        "padding_mode were zeros",
        _PADDING_RULE,
        {"padding_mode": None},
        one_mode=("grid_padding", "zeros"),
    ),
    misread(
        "grid-always-border",
        "padding_mode were border",
        _PADDING_RULE,
        {"padding_mode": "border"},
        one_mode=("grid_padding", "border"),
    ),
    misread(
        "grid-always-linear", "mode were linear", _MODE_RULE, {"mode": None}, one_mode=("grid_mode", "linear")
    ),
    misread(
        "grid-always-nearest",
        "mode were nearest",
        _MODE_RULE,
        {"mode": "nearest"},
        one_mode=("grid_mode", "nearest"),
    ),
    misread(
        "grid-reflected-at-centres",
        "reflection were always about the centres of the outermost elements",
        "GridSample reflects a point at the coordinates -1 and 1, wherever align_corners puts those.",
        {"reflects_at_centres": True},
        predicate="reflect about the outermost pixel centres despite align_corners=0",
        implies=("grid_align_corners",),
    ),
    misread(
        "grid-tie-away",
        "a tie were rounded away from 0",
        _TIE_RULE,
        {"tie_rounding": "away"},
        predicate="round ties away from 0 instead of to even",
    ),
    misread(
        "grid-tie-up",
        "a tie were rounded up",
        _TIE_RULE,
        {"tie_rounding": "up"},
        predicate="round ties up instead of to even",
    ),
    misread(
        "grid-catmull-rom",
        "the cubic filter had a = -0.5",
        "GridSample's cubic filter has a = -0.75, as in ONNX's node tests and PyTorch's grid_sample.",
        {"cubic_coefficient": -0.5},
        predicate="use the cubic coefficient -0.5 instead of -0.75",
        mentions=("grid_mode",),
    ),
    AxesInTensorOrder,
    FirstGridForAll,
)


def _draw_output_sizes(choices: Choices, request: StepRequest) -> Shape:
    sizes = request.x.shape[2:]
    if request.keeps_shape or choices.chance(15):  # A warp by an optical flow keeps the size.
        return sizes
    rows = [choices.pick((1, 2, 1, 3)) for _ in sizes[1:]]
    return (*rows, choices.pick(_WIDE_ROWS if request.sizes is Sizes.WIDE else (1, 2, 3, 4, 5, 9)))


def _draw_grid(choices: Choices, request: StepRequest) -> Tensor:
    shape = (request.x.shape[0], *_draw_output_sizes(choices, request))
    points = math.prod(shape)
    beyond = choices.pick(_REACHES)

    def coordinate() -> float:
        if beyond and choices.chance(35):
            return choices.pick(beyond) * choices.pick((1, -1))
        if choices.chance(6):  # No binary fraction, as in a real grid.
            return choices.pick(range(-9, 10)) / 10
        return choices.pick(_INSIDE)

    periods = _PERIODS[: len(shape) - 1]
    columns = [np.resize([coordinate() for _ in range(min(points, period))], shape) for period in periods]
    dtype = choices.pick(FLOATS) if choices.chance(8) else usual_grid_type(request.x.dtype)
    grid = np.stack(columns, -1)
    largest = float(np.finfo(dtype).max)
    return literal(np.where(np.isfinite(grid), grid.clip(-largest, largest), grid), dtype)


def _fitted_grid(grid: np.ndarray, x_shape: Shape) -> np.ndarray:
    """A grid with the rank, the batch and the number of coordinates that an input calls for."""
    rank = len(x_shape) - 2
    if grid.ndim != len(x_shape):
        grid = grid.reshape(len(grid), *[1] * (rank - 1), -1, grid.shape[-1])
    return fitted(fitted(grid, 0, x_shape[0]), rank + 1, rank)


class GridSample(Family):
    """The GridSample op."""

    evaluate = staticmethod(grid_sample)
    traits = Trait.INTERPOLATES
    focus = Focus.WINDOW
    order = 50
    lead_axes = 2
    ranks = (4, 4, 4, 4, 4, 4, 4, 4, 5, 5, 3)
    channels = (1, 1, 2, 3)
    since = 16
    integers_since = 16
    inexact_operands = (1,)
    operand_names = ("grid",)
    operand_roles = {"coordinates": (1,)}
    outline = "the elements that it interpolates"
    features = GRID_FEATURES
    misreadings = _MISREADINGS
    rule = (
        "GridSample interpolates its input at each point of the grid, whose coordinates run from -1 to 1, "
        "and takes what lies outside from its padding_mode."
    )

    def accepts_at(self, x: Tensor, opset: int) -> bool:
        return self.accepts(x) and (len(x.shape) == 4 or opset >= ANY_RANK_SINCE)

    def draw(self, choices: Choices, request: StepRequest) -> Step:
        return request.step(self, {}, _draw_grid(choices, request)).edit(
            mode=choices.pick((None, "linear", "nearest", "nearest", "cubic", "cubic")),
            padding_mode=choices.pick((None, "zeros", "border", "border", "reflection", "reflection")),
            align_corners=choices.pick((None, 0, 0, 1, 1)),
        )

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        if "mode" in step.attrs:
            step = step.edit(mode=mode_name(step.attrs["mode"], writer.opset))
        return step.attrs, []

    def read(self, node: Node, operands: Sequence[Any], computed: ComputedValues) -> Attrs:
        if "mode" in node.attrs:
            return node.attrs | {"mode": new_mode_name(node.attrs["mode"])}
        return node.attrs

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        x, grid = inputs
        return [Tensor((*x.shape[:2], *grid.shape[1:-1]), x.dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        """Fits a constant grid to the input's rank and batch, and keeps it in a float type."""
        x, grid = inputs[0], step.inputs[1]
        if not isinstance(grid, Tensor) or grid.quantized:
            return step
        if grid.dtype not in FLOATS:
            grid = grid._replace(dtype=usual_grid_type(x.dtype))
        values = _fitted_grid(grid.array(), x.shape)
        return step.with_input(1, grid._replace(shape=values.shape, data=values))

    def parameters(self, step: Step) -> list[Parameter]:
        grid = step.inputs[1]
        if not isinstance(grid, Tensor):
            return []
        return [Parameter("points", i, size, 1, i + 2) for i, size in enumerate(grid.shape[1:-1])]

    def with_parameter(self, step: Step, parameter: Parameter, value: int) -> Step:
        grid = step.inputs[1]
        assert isinstance(grid, Tensor)
        values = fitted(grid.array(), parameter.position + 1, value)
        return step.with_tensor(1, shape=values.shape, data=values)

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        """Keeps every point, with its coordinates along the axes that remain and 0 along a new one."""
        grid = step.inputs[1]
        if not isinstance(grid, Tensor) or len(axes) < 3:
            return step
        values = grid.array()
        columns = []
        for axis in reversed(axes[2:]):
            is_spatial = axis is not None and 2 <= axis < values.ndim
            columns.append(values[..., 1 - axis] if axis and is_spatial else np.zeros_like(values[..., 0]))
        return step.with_input(1, literal(np.stack(columns, -1), grid.dtype))

    def plainer(self, step: Step) -> Iterator[Step]:
        """With one of its points alone, or with rounder coordinates."""
        grid = step.inputs[1]
        if not isinstance(grid, Tensor):
            return
        values = grid.array()
        rank = values.shape[-1]
        points = values.reshape(-1, rank)
        if 1 < len(points) <= MOST_TRIED_ALONE:
            for point in points:
                yield step.with_input(1, literal(point.reshape(1, *[1] * rank, rank), grid.dtype))
        for rounded in coarser(values):
            yield step.with_tensor(1, data=rounded)
        for axis in range(rank):
            yield step.with_tensor(1, data=np.where(np.arange(rank) == axis, 0, values))

    def oddness(self, step: Step) -> int:
        grid = step.inputs[1]
        return binary_places(grid.array()) if isinstance(grid, Tensor) else 0

    def plainest(self, like: Step, x: Tensor) -> Step:
        """A GridSample at the middle of the input of another step."""
        rank = len(x.shape) - 2
        grid = literal(np.zeros((x.shape[0], *[1] * rank, rank)), usual_grid_type(x.dtype))
        return like._replace(op=self.name, inputs=(like.inputs[0], grid), attrs={}, stored_apart=())

    elements_read = Family.elements_read

    def elements_behind(self, context: StepContext, sem: Semantics, output: Shape) -> list[list[int]]:
        image, channel, *where = output
        settings = GridSettings.of(context.attrs)
        point = context.value(context.step.inputs[1])[(image, *where)].astype(np.float64)
        read = [[image], [channel]]
        for coordinate, size in zip(point[::-1], context.x.shape[2:], strict=True):
            at = in_elements(coordinate, size, settings.align_corners)
            taps = taps_at(settings, np.asarray(at), size) if np.isfinite(at) else []
            read.append([int(tap.element) for tap in taps if tap.is_data and tap.weight != 0])
        return read


AMBIGUITIES = (
    NO_POSITION,
    UNKNOWN_POSITION,
    Ambiguity(
        "grid-tie",
        Permits.SEVERAL_VALUES,
        "Which neighbour does GridSample's nearest take at a tie, before opset 20, after a reflection, or "
        "where rounding can move the point?",
    ),
    Ambiguity(
        "cubic-border",
        Permits.SEVERAL_VALUES,
        "Does GridSample's border padding move a point outside [-1, 1] to the border, or pad the elements "
        "that the cubic filter reads around it?",
    ),
)
OPS = (GridSample("GridSample"),)
