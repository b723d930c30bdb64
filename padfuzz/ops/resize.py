"""Resize. Its step has `scales` for every axis. If it has `sizes` too, those are written, and follow them."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.opsets import has_attribute
from padfuzz.model.plan import Plan, Shape, Step, Tensor
from padfuzz.ops.core.base import Attrs, Choices, Family, Focus, Place, Reader, Writer
from padfuzz.ops.core.features import (
    Feature,
    Sort,
    StepContext,
    attribute,
    condition,
    flag,
    real,
    switch,
    taken,
)
from padfuzz.ops.core.misreading import Misreading, misread
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Value
from padfuzz.ops.resampling.exported import resized
from padfuzz.ops.resampling.meaning import (
    COORDINATES_SINCE,
    CROP,
    ROUNDINGS,
    TRANSFORM,
    TRANSFORMS,
    held,
    lands_inexactly,
    lines,
    resize,
    weights,
)
from padfuzz.ops.window.features import PLANES

_OPTIONAL_OPERANDS_SINCE = 13
_POLICY = "keep_aspect_ratio_policy"
_HELD = ("roi", "scales", "sizes")
_PLAIN_SCALES = (1.0, 2.0, 0.5, 3.0, 1.5, 0.75)
_SCALES = (2.0, 2.0, 2.0, 0.5, 0.5, 3.0, 4.0, 1.5, 0.75, 0.25, 2.5, 1.25, 1.0)
_CROPS = ((0.0, 1.0), (0.25, 0.75), (0.0, 0.5), (0.5, 1.5), (-0.25, 1.0))
_COORDINATES = "Resize finds each output cell's place in the input by its coordinate_transformation_mode."

_EVEN_IF_KEPT = "Resize applies its scale and its crop also along an axis that keeps its length."


def _resized_axes(attrs: Attrs) -> list[int]:
    rank, roi = len(attrs["scales"]), attrs.get("roi")
    moved = [a for a, s in enumerate(attrs["scales"]) if s != 1 or (roi and roi[a::rank] != (0, 1))]
    return moved or [rank - 1]


def _sizes(shape: Shape, scales: Sequence[float]) -> Shape:
    return tuple([max(1, int(size * scale + 1e-6)) for size, scale in zip(shape, scales, strict=True)])


def _read_direction(context: StepContext) -> str:
    scales = context.attrs["scales"]
    return ("same", "up", "down", "both")[(max(scales) > 1) + 2 * (min(scales) < 1)]


def _write_direction(context: StepContext, value: str) -> Iterator[Plan]:
    scales = context.attrs["scales"]
    for up, down in ((2.0, 0.5), (1.5, 0.75)):
        last = {"same": (1.0,), "up": (up,), "down": (down,), "both": (down, up)}[value]
        if len(scales) - len(last) >= 2:
            yield context.edited(scales=(1.0,) * (len(scales) - len(last)) + last)


def _write_transform(context: StepContext, value: str) -> list[Plan]:
    step, rank = context.step.edit(**{TRANSFORM: None if value == "absent" else value}), context.x.ndim
    if value != CROP:
        return [context.replaced(step.edit(roi=None, extrapolation_value=None))]
    return [context.replaced(step.edit(roi=(0.0,) * rank + (1.0,) * rank, sizes=context.y.shape))]


def _read_axes(context: StepContext) -> str:
    axes = context.attrs.get("axes")
    return "absent" if axes is None else "negative" if min(axes) < 0 else "given"


def _write_axes(context: StepContext, value: str) -> list[Plan]:
    shift = context.x.ndim if value == "negative" else 0
    listed = [axis % context.x.ndim for axis in context.attrs.get("axes", ())] or _resized_axes(context.attrs)
    return [context.edited(axes=None if value == "absent" else tuple(axis - shift for axis in listed))]


def _write_planes(context: StepContext, value: str) -> list[Plan]:
    return [context.edited(scales=(1.0, 2.0 if value == "yes" else 1.0, *context.attrs["scales"][2:]))]


def _lengths(context: StepContext) -> list[tuple[int, int, float]]:
    return list(zip(context.x.shape, context.y.shape, context.attrs["scales"], strict=True))


def _lands_inexactly(context: StepContext) -> bool:
    sem = Semantics(context.plan.opset, {})
    return any(lands_inexactly(sem, context.attrs, line) for line in lines(context.attrs, context.x.shape))


_FEATURES = (
    attribute(
        "mode",
        ("nearest", "linear", "cubic"),
        "resize_mode",
        words="mode",
        counted={"linear": ("linear",), "cubic": ("cubic",)},
    ),
    Feature(
        "resize_transform",
        ("absent", *TRANSFORMS),
        lambda c: c.attrs.get(TRANSFORM, "absent"),
        _write_transform,
        words=TRANSFORM,
        rare=("half_pixel",),
        counted={"crop": (CROP,)},
    ),
    attribute("nearest_mode", tuple(ROUNDINGS)),
    attribute("exclude_outside"),
    flag("antialias"),
    real("cubic_coeff_a", "cubic_coeff_a", {"given": -0.5}),
    real("extrapolation_value", "extrapolation_value", {"given": 7.0}),
    attribute(_POLICY, ("stretch", "not_larger", "not_smaller")),
    switch(
        "resize_sizes",
        lambda c: "sizes" in c.attrs,
        lambda c, value: [c.edited(sizes=c.y.shape if value == "yes" else None)],
        words="sizes",
    ),
    Feature("resize_axes", ("absent", "given", "negative"), _read_axes, _write_axes, words="axes"),
    Feature(
        "resize_direction",
        ("same", "up", "down", "both"),
        _read_direction,
        _write_direction,
        words="scaling",
        sort=Sort.GEOMETRY,
    ),
    switch(
        "resize_planes",
        lambda c: set(c.attrs["scales"][:2]) != {1},
        _write_planes,
        words="resized batch or channels",
    ),
    *PLANES,
    condition(
        "resize_to_one",
        "an axis resized to one cell",
        lambda c: any(n > out == 1 for n, out, _ in _lengths(c)),
    ),
    condition(
        "resize_from_one",
        "an axis of one cell resized",
        lambda c: any(out > n == 1 for n, out, _ in _lengths(c)),
    ),
    condition(
        "resize_lands_inexactly",
        "a source coordinate that is a whole number but for rounding",
        _lands_inexactly,
        Sort.COINCIDENCE,
    ),
    condition(
        "resize_rounded",
        "a scaled size that is no whole number",
        lambda c: "sizes" not in c.attrs and any(n * s != out for n, out, s in _lengths(c)),
    ),
    condition(
        "resize_uneven",
        "sizes that are no multiples of each other",
        lambda c: any(max(n, out) % min(n, out) for n, out, _ in _lengths(c)),
    ),
    condition(
        "resize_keeps_axis",
        "a spatial axis that keeps its size",
        lambda c: any(n == out for n, out, _ in _lengths(c)[2:]),
    ),
)


class SameShapeCopied(Misreading):
    """an input that keeps its shape were copied"""

    name, rule = "same-shape-copied", _EVEN_IF_KEPT

    def write(self, node: Node, args: list[Any], results: list[Value]) -> list[Value]:
        copied = node.op in SameShapeCopied.ops and results[0].array.shape == args[0].array.shape
        return args[:1] if copied else super().write(node, args, results)


class SameLengthCopied(Misreading):
    """an axis that keeps its length were copied"""

    name, rule = "same-length-copied", _EVEN_IF_KEPT

    def copies_axis(self, size: int, out: int) -> bool:
        return size == out


class LoneCellOutside(Misreading):
    """pytorch_half_pixel put an axis of one output cell at -0.5, not at 0"""

    name = "lone-cell-at-minus-half"
    rule = "With pytorch_half_pixel, the coordinate is 0 where the resized length is 1."

    def lone_coordinate(self) -> float:
        return -0.5


class Resize(Family):
    evaluate = staticmethod(resize)
    exported: Any = staticmethod(resized)
    focus, order, lead_axes, ranks, channels = Focus.WINDOW, 30, 2, (3, 4, 4, 4, 4, 4, 5), (1, 1, 2, 3)
    since = integers_since = operands_since = 10
    operand_roles, features, outline = {"structure": (1, 2, 3)}, _FEATURES, "the cells that it blends"
    misreadings = (
        SameShapeCopied,
        SameLengthCopied,
        LoneCellOutside,
        *(
            misread(
                f"resize-as-{name.replace('_', '-')}",
                f"its transform were always {name}",
                _COORDINATES,
                {TRANSFORM: name},
            )
            for name in ("half_pixel", "asymmetric")
        ),
        *(
            misread(
                f"nearest-as-{name.replace('_', '-')}",
                f"nearest_mode were always {name}",
                "Resize rounds a coordinate by its nearest_mode.",
                {"nearest_mode": name},
            )
            for name in ROUNDINGS
        ),
        misread(
            "ignored-exclude-outside",
            "exclude_outside were always 0",
            "With exclude_outside, taps beyond the border get no weight.",
            {"exclude_outside": None},
        ),
        misread(
            "ignored-antialias",
            "antialias were always 0",
            "With antialias, the filter is stretched by 1 / scale.",
            {"antialias": None},
        ),
        misread(
            "ignored-cubic-coefficient",
            "cubic_coeff_a were always -0.75",
            "The cubic filter's shape is given by cubic_coeff_a.",
            {"cubic_coeff_a": None},
        ),
        misread(
            "ignored-aspect-ratio",
            "keep_aspect_ratio_policy were always stretch",
            "A policy other than stretch gives all listed axes one scale.",
            {_POLICY: None},
        ),
    )
    rule = _COORDINATES

    def draw(self, c: Choices, place: Place) -> Step:
        shape, opset = place.x.shape, place.opset
        blends = ("linear", "linear", "cubic", "cubic")[: 4 if opset >= COORDINATES_SINCE else 1]
        mode = c.pick((None, "nearest", "nearest", *(blends if "float" in place.x.dtype else ())))
        first, common = 1 if c.chance(4) else 2, c.pick(_SCALES) if c.chance(50) else None
        scales = [1.0] * first + [common or c.pick(_SCALES) for _ in shape[first:]]
        scales = [scale if size * scale >= 1 else 1.0 for size, scale in zip(shape, scales, strict=True)]
        step = place.step(self, {"scales": tuple(scales)}).edit(mode=mode)
        if opset < COORDINATES_SINCE:
            return step
        nearest = mode in (None, "nearest")
        transform = c.pick(
            (
                None,
                *(
                    name
                    for name, opsets in TRANSFORMS.items()
                    if opset in opsets and (nearest or "_nn" not in name)
                ),
            )
        )
        if transform == CROP or c.chance(45):
            sizes = [
                c.pick(range(1, 2 * n + 3)) if i >= first and c.chance(50) else m
                for i, (n, m) in enumerate(zip(shape, _sizes(shape, scales), strict=True))
            ]
            step = step.edit(
                sizes=tuple(sizes), scales=tuple(m / n for n, m in zip(shape, sizes, strict=True))
            )
        if transform == CROP:
            starts, ends = zip(
                *[(0.0, 1.0) if axis < 2 else c.pick(_CROPS) for axis in range(len(shape))], strict=True
            )
            step = step.edit(roi=starts + ends, extrapolation_value=c.pick((None, 7.0)))
        step = step.edit(
            **{TRANSFORM: transform}, nearest_mode=c.pick((None, *ROUNDINGS)) if nearest else None
        )
        if mode == "cubic":
            step = step.edit(cubic_coeff_a=c.pick((None, -0.5)), exclude_outside=c.pick((None, 0, 1, 1)))
        return (
            self._draw_newer(c, step, len(shape), nearest)
            if has_attribute(self.name, "axes", opset)
            else step
        )

    def _draw_newer(self, c: Choices, step: Step, rank: int, nearest: bool) -> Step:
        if not nearest and c.chance(35):
            step = step.edit(antialias=1, exclude_outside=c.pick((None, 1)))
        if c.chance(35):
            shift, backwards = c.pick((0, rank)), c.chance(30)
            step = step.edit(
                axes=tuple(sorted([axis - shift for axis in _resized_axes(step.attrs)], reverse=backwards))
            )
            if "sizes" in step.attrs and "roi" not in step.attrs and min(step.attrs["scales"]) >= 0.5:
                step = step.edit(**{_POLICY: c.pick((None, "stretch", "not_larger", "not_smaller"))})
        return step

    def write(self, step: Step, writer: Writer) -> tuple[Attrs, list[str]]:
        attrs, rank = step.attrs, len(step.attrs["scales"])
        listed = {
            name: [
                attrs[name][side + axis % rank]
                for side in range(0, len(attrs[name]), rank)
                for axis in attrs.get("axes", range(rank))
            ]
            for name in _HELD
            if name in attrs
        }
        written = {name: value for name, value in attrs.items() if name not in _HELD}
        if writer.opset < COORDINATES_SINCE:
            return written, [writer.constant("scales", listed["scales"], "float32")]
        if "sizes" in listed:
            del listed["scales"]
        required = writer.opset < _OPTIONAL_OPERANDS_SINCE
        names = [
            writer.constant(name, listed.get(name, []), "float32") if name in listed or required else ""
            for name in _HELD[:2]
        ]
        return written, names + ([writer.constant("sizes", listed["sizes"])] if "sizes" in listed else [])

    def read(self, node: Node, operands: Sequence[Any], computed: Container[str]) -> Attrs:
        attrs, shape = held(node, operands[1:], operands[0].shape), operands[0].shape
        if "sizes" in attrs:
            attrs["scales"] = tuple(m / n for n, m in zip(shape, attrs["sizes"], strict=True))
        return attrs

    def infer(self, step: Step, inputs: Sequence[Any], sem: Semantics) -> list[Tensor]:
        return [Tensor(tuple([line.out for line in lines(step.attrs, inputs[0].shape)]), inputs[0].dtype)]

    def repair(self, step: Step, inputs: Sequence[Any]) -> Step:
        attrs, rank = step.attrs, len(inputs[0].shape)
        if "sizes" in attrs:
            step = step.edit(sizes=_sizes(inputs[0].shape, attrs["scales"]))
        axes, wanted = attrs.get("axes"), _resized_axes(attrs)
        if axes and not (all(-rank <= a < rank for a in axes) and set(wanted) <= {a % rank for a in axes}):
            step = step.edit(axes=tuple(axis - rank * (min(axes) < 0) for axis in wanted))
        return step

    parameters = Family.parameters

    def at_opset(self, step: Step, opset: int) -> Step:
        return step.edit(sizes=None) if opset < COORDINATES_SINCE else step

    def with_axes(self, step: Step, axes: Sequence[int | None]) -> Step:
        scales, roi = step.attrs["scales"], step.attrs.get("roi")
        roi = roi and taken(roi[: len(scales)], axes, 0) + taken(roi[len(scales) :], axes, 1)
        return step.edit(scales=tuple(map(float, taken(scales, axes, 1))), roi=roi)

    def plainer(self, step: Step) -> Iterator[Step]:
        scales, rank = step.attrs["scales"], len(step.attrs["scales"])
        yield from (
            step.edit(scales=(*scales[:i], plain, *scales[i + 1 :]))
            for i in range(rank)
            for plain in _PLAIN_SCALES
            if scales[i] != 1
        )
        if "roi" in step.attrs:
            yield step.edit(roi=(0.0,) * rank + (1.0,) * rank)

    def oddness(self, step: Step) -> int:
        places = [
            _PLAIN_SCALES.index(s) if s in _PLAIN_SCALES else len(_PLAIN_SCALES) for s in step.attrs["scales"]
        ]
        return sum(places) + len(set(step.attrs.get("roi", ())) - {0, 1})

    def is_unusual(self, context: StepContext) -> bool:
        """Whether an attribute is set in a mode that does not read it.

        Exporters do spell out defaults in every mode, and PyTorch always writes a nearest_mode.
        """
        attrs = context.attrs
        mode = attrs.get("mode", "nearest")
        if mode == "nearest" and attrs.get("antialias"):
            return True
        # Only a cubic or a stretched filter has weights beyond the border that could be excluded.
        if attrs.get("exclude_outside") and mode != "cubic" and not attrs.get("antialias"):
            return True
        if mode != "cubic" and attrs.get("cubic_coeff_a", -0.75) != -0.75:
            return True
        if mode != "nearest" and attrs.get(TRANSFORM) == "tf_half_pixel_for_nn":
            return True
        return attrs.get(TRANSFORM) != CROP and bool(attrs.get("extrapolation_value"))

    def gain(self, step: Step) -> float:
        return 1 if step.attrs.get("mode", "nearest") == "nearest" else 200

    def plainest(self, like: Step, x: Tensor) -> Step:
        return like._replace(op=self.name, inputs=like.inputs[:1], attrs={"scales": (1.0,) * len(x.shape)})

    def cells_read(self, context: StepContext, sem: Semantics) -> list[Reader]:
        matrices = [
            weights(sem, context.attrs, line).matrix for line in lines(context.attrs, context.x.shape)
        ]
        return [lambda at, m=m: np.nonzero(m[at : at + 1])[1].tolist() for m in matrices]  # type: ignore[misc]


OPS = (Resize("Resize"),)
