"""The features of GridSample. Those of its points can be set only where its grid is a constant."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from padfuzz.model.plan import FLOATS, Plan, Tensor, literal
from padfuzz.ops.core.features import Feature, Sort, StepContext, Tag, attribute, condition, switch
from padfuzz.ops.sampling.grid_meaning import MODES, PADDINGS, GridSettings, in_elements
from padfuzz.ops.window.features import PLANES, count

_REGIONS = ("inside", "rim", "outside", "far", "huge", "nonfinite")
"""Where a coordinate can lie, from the middle outwards. The rim is between the outermost centres and ±1."""
_FAR = 3  # Beyond this, a coordinate is reflected more than once.
_HUGE = 2**14  # No real grid has a coordinate beyond this, which float16 still holds.


def _grid(context: StepContext) -> np.ndarray:
    return context.value(context.step.inputs[1]).astype(np.float64)


def _sizes(context: StepContext) -> np.ndarray:
    """The input's spatial sizes, in the order of a point's coordinates."""
    return np.array(context.x.shape[:1:-1])


def _positions(context: StepContext) -> np.ndarray:
    """The finite points of the grid in elements, with a row for each."""
    sizes = _sizes(context)
    points = _grid(context).reshape(-1, len(sizes))
    points = points[np.isfinite(points).all(1)]
    align_corners = context.attrs.get("align_corners", 0)
    return np.stack([in_elements(points[:, i], size, align_corners) for i, size in enumerate(sizes)], 1)


def _with_grid(context: StepContext, grid: np.ndarray) -> Iterator[Plan]:
    """The plan with other points, unless the grid is computed."""
    old = context.step.inputs[1]
    if isinstance(old, Tensor):
        with np.errstate(over="ignore"):
            new = literal(grid, old.dtype)
        yield context.replaced(context.step.with_input(1, new))


def _with_more_points(grid: np.ndarray, points: list[np.ndarray]) -> np.ndarray:
    """The grid with these points added to the end of each row."""
    return np.concatenate([grid, np.broadcast_to(points, (*grid.shape[:-2], *np.shape(points)))], -2)


def _outermost_centres(context: StepContext) -> np.ndarray:
    """The coordinates of the last element's centre."""
    sizes = _sizes(context)
    return np.ones(len(sizes)) if context.attrs.get("align_corners") else 1 - 1 / sizes


def _regions(context: StepContext) -> np.ndarray:
    """For each coordinate of the grid, the index of its region."""
    distance = np.abs(_grid(context))
    regions = sum(distance > bound for bound in (_outermost_centres(context), 1, _FAR, _HUGE))
    return np.where(np.isfinite(distance), regions, _REGIONS.index("nonfinite"))


def _read_reach(context: StepContext) -> str:
    return _REGIONS[_regions(context).max(initial=0)]


def _nonfinite_coordinate(context: StepContext) -> str:
    grid = _grid(context)
    kinds = [words for words, test in (("an infinite", np.isinf), ("a NaN", np.isnan)) if test(grid).any()]
    return f"{' and '.join(kinds)} coordinate" if kinds else ""


def _write_reach(context: StepContext, value: str) -> Iterator[Plan]:
    """Pulls in the coordinates that lie further out, or adds points if none lies as far out.

    Added points leave the others as they are, so a trigger names the least reach that its fault needs.
    """
    grid, regions, wanted = _grid(context), _regions(context), _REGIONS.index(value)
    centres = _outermost_centres(context)
    # Multiples of 1/64 are exact in every type, and these lie off the centres of the elements.
    typical = {
        "inside": np.floor(centres * 48) / 64,
        "rim": np.ceil((1 + centres) * 32) / 64,
        "outside": 1 + np.ceil(16 / _sizes(context)) / 64,
        "far": np.full_like(centres, _FAR + 1.25),
        "huge": np.full_like(centres, 2.0**33),
        "nonfinite": np.full_like(centres, np.inf),
    }[value]
    if regions.max(initial=0) < wanted:
        yield from _with_grid(context, _with_more_points(grid, [typical, -typical]))
    else:
        yield from _with_grid(context, np.where(regions > wanted, np.copysign(typical, grid), grid))


def _has_tie(context: StepContext) -> bool:
    return context.attrs.get("mode") == "nearest" and bool((_positions(context) % 1 == 0.5).any())


def _write_tie(context: StepContext, value: str) -> Iterator[Plan]:
    grid, sizes = _grid(context), _sizes(context)
    if value == "yes":  # The middle of an axis of even length is a tie.
        yield from _with_grid(context, _with_more_points(grid, [np.zeros(len(sizes))]))
        return
    # A small part of an element, as a power of two. It goes towards the middle, to stay in the same region.
    nudge = 2.0 ** -np.ceil(np.log2(4 * sizes))
    yield from _with_grid(context, grid - np.copysign(nudge, grid))


def _reads_padding(context: StepContext) -> bool:
    """Whether a point lies outside the input, or a tap with a weight does."""
    if _regions(context).max(initial=0) >= _REGIONS.index("outside"):
        return True
    at = _positions(context)
    mode = GridSettings.of(context.attrs).mode
    if mode == "nearest":
        at = np.rint(at)
    further = np.where(at % 1 == 0, 0, 1) if mode == "cubic" else 0
    return bool(((np.floor(at) - further < 0) | (np.ceil(at) + further >= _sizes(context))).any())


def usual_grid_type(dtype: str) -> str:
    """The type of the grid that exporters write for an input of this type."""
    return dtype if dtype in FLOATS else "float32"


def _has_own_type(context: StepContext) -> bool:
    return context.value(context.step.inputs[1]).dtype != usual_grid_type(context.x.dtype.name)


def _write_own_type(context: StepContext, value: str) -> list[Plan]:
    usual = usual_grid_type(context.x.dtype.name)
    dtypes = [dtype for dtype in FLOATS if dtype != usual] if value == "yes" else [usual]
    return [context.replaced(context.step.with_tensor(1, dtype=dtype)) for dtype in dtypes]


def _with_point_count(context: StepContext, points: int) -> Plan:
    batch, *sizes, rank = context.value(context.step.inputs[1]).shape
    shape = (batch, *[1] * (len(sizes) - 1), points, rank)
    return context.replaced(context.step.with_tensor(1, shape=shape))


GRID_FEATURES = (
    attribute(
        "mode",
        MODES,
        "grid_mode",
        words="mode",
        counted={"nearest": ("nearest",), "cubic": ("cubic",)},
        phrases={"absent linear": "mode=linear", "absent linear cubic": "mode=linear or cubic"},
    ),
    attribute(
        "padding_mode",
        PADDINGS,
        "grid_padding",
        words="padding_mode",
        counted={"border": ("border",), "reflection": ("reflection",)},
        phrases={"absent zeros": "padding_mode=zeros"},
    ),
    attribute(
        "align_corners",
        id="grid_align_corners",
        words="align_corners",
        counted={"align_corners": ("1",)},
        phrases={"absent 0": "align_corners=0"},
    ),
    switch(
        "grid_own_type",
        _has_own_type,
        _write_own_type,
        "own grid type",
        words="a grid whose type is not X's",
        unusual=frozenset({"yes"}),
        tags=Tag.ABOUT_TYPES,
    ),
    Feature(
        "grid_reach",
        _REGIONS,
        _read_reach,
        _write_reach,
        words="furthest point",
        sort=Sort.GEOMETRY,
        unusual=frozenset({"huge", "nonfinite"}),
        exactly=_nonfinite_coordinate,
        phrases={
            "nonfinite": "an inf or NaN coordinate",
            "huge nonfinite": "a huge coordinate",
            "far huge nonfinite": "a point far outside the input",
            "outside far huge nonfinite": "a point outside the input",
            "rim outside far huge nonfinite": "a point at or beyond the border",
            "inside": "all points inside the input",
            "rim": "a point at the border",
            "outside": "a point just outside the input",
            "far": "a point far outside the input",
            "huge": "a huge coordinate",
        },
    ),
    switch(
        "grid_tie",
        _has_tie,
        _write_tie,
        words="a point halfway between two elements",
        sort=Sort.GEOMETRY,
        only_if_used=True,
    ),
    count(
        "grid_points",
        lambda context: math.prod(context.y.shape[2:]),
        _with_point_count,
        words="points",
        phrases={"gt1": "several points", "1": "one point"},
    ),
    *PLANES,
    condition("grid_reads_padding", "a sample that reaches outside the input", _reads_padding),
    condition("grid_lone_axis", "an input axis of one element", lambda context: 1 in context.x.shape[2:]),
    condition("grid_oblong", "an input that is not square", lambda c: len(set(c.x.shape[2:])) > 1),
)
