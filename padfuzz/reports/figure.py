"""Lays out a scene as SVG. The last two axes of a tensor make a grid, and the earlier axes stack grids.

All lengths are in pixels. There is no font to measure, so the width of a text is estimated from its length.
"""

from __future__ import annotations

import textwrap
from itertools import islice
from typing import NamedTuple

import numpy as np

from padfuzz.errors import InputError
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.reports.scene import ElementKind, Index, Panel, Scene, scene_of
from padfuzz.reports.templating import render
from padfuzz.store.entry import Entry

# A larger tensor is cut to this, around its marked elements, so that a picture fits on a screen.
_MOST_GRIDS = 6
_MOST_ROWS = 10
_MOST_COLUMNS = 12

# The width of one character in each font of drawing.css and picture.svg.
_HEADLINE_CHARACTER = 10
_TITLE_CHARACTER = 8.2
_VALUE_CHARACTER = 8
_SMALL_CHARACTER = 7

_BOX_HEIGHT = 32
_LEAST_BOX_WIDTH = 38
_BOX_PADDING = 14
_TITLES_HEIGHT = 38
_LABEL_HEIGHT = 16
_ROW_LABEL_WIDTH = 22
_GRID_GAP = 4
_DRAWING_GAP = 36
_LEAST_PICTURE_WIDTH = 620
"""The legend needs this much."""

_WORDS = {ElementKind.PADDING: "pad", ElementKind.OVERHANG: "out", ElementKind.OPEN: "any"}
"""What a box says at a position that has no value."""
_LEGEND = {
    "added": "added by a node before",
    "padding": "the op's own padding",
    "overhang": "past the padding",
    "open": "the spec leaves it open",
    "wrong": "wrong",
}
"""By the style of a box."""


class Box(NamedTuple):
    """One element of a tensor, as drawn. `x` and `y` are its top left corner."""

    x: int
    y: int
    text: str
    style: str
    """A class of drawing.css: "wrong", or the name of an `ElementKind` in lower case."""
    outlined: bool


class AxisLabel(NamedTuple):
    """A small text beside the boxes, such as the index of a row."""

    x: int
    y: int
    text: str
    anchor: str
    """SVG's `text-anchor`."""


class Drawing(NamedTuple):
    """One panel of a scene, laid out."""

    title: str
    subtitle: str
    width: int
    height: int
    box_size: tuple[int, int]
    """The width and height of every box."""
    boxes: list[Box]
    labels: list[AxisLabel]


class Figure(NamedTuple):
    """A whole scene, laid out, for the templates to draw."""

    drawings: list[Drawing]
    caption: str
    legend: dict[str, str]
    """By each style that occurs, what it means."""


def picture(entry: Entry) -> str:
    """Draws a finding as an SVG file. It brings its own background, so it can be put on any page."""
    figure = figure_for(entry)
    finding = entry.finding
    width = max(_LEAST_PICTURE_WIDTH, sum(drawing.width + _DRAWING_GAP for drawing in figure.drawings) + 12)
    byline = f"{finding.target} {', '.join(finding.fails_on)}"
    if finding.passes:
        byline += f" ({', '.join(finding.passes)})"
    note_length = width // _SMALL_CHARACTER
    return render(
        "picture.svg",
        figure=figure,
        width=width,
        gap=_DRAWING_GAP,
        title=textwrap.wrap(finding.title, width // _HEADLINE_CHARACTER),
        byline=byline,
        notes=textwrap.wrap(figure.caption, note_length) + textwrap.wrap(finding.rule, note_length),
    )


def figure_for(entry: Entry) -> Figure:
    """Lays out the example of a finding. Raises InputError if the interpreter does not cover it."""
    if isinstance(entry.trial, MeasuredTrial):
        raise InputError("Only a case that the interpreter covers has a picture.")
    return figure_of(scene_of(entry.trial, entry.finding.wrong_outputs()))


def figure_of(scene: Scene) -> Figure:
    """Lays out each panel of a scene."""
    drawings = [_draw(panel, scene.digits) for panel in scene.panels]
    styles = {box.style for drawing in drawings for box in drawing.boxes}
    legend = {style: meaning for style, meaning in _LEGEND.items() if style in styles}
    return Figure(drawings, scene.caption, legend)


def _draw(panel: Panel, digits: int) -> Drawing:
    """Lays out one panel: its titles, and under them its grids from top to bottom."""
    width = max(round(_TITLE_CHARACTER * len(panel.title)), _SMALL_CHARACTER * len(panel.subtitle)) + 4
    if not panel.values.size:
        note = AxisLabel(1, _TITLES_HEIGHT + 20, "no elements", "start")
        return Drawing(panel.title, panel.subtitle, max(width, 84), note.y + 8, (0, 0), [], [note])

    # A scalar or a vector becomes a grid of one row.
    values, kinds, outlined, wrong = np.atleast_2d(panel.values, panel.kinds, panel.outlined, panel.wrong)
    *grid_origin, row_origin, column_origin = (0,) * (values.ndim - len(panel.origin)) + panel.origin
    grids, rows, columns = _part_in_view(outlined if outlined.any() else wrong)
    in_view = [(*grid, row, column) for grid in grids for row in rows for column in columns]
    texts = {index: _box_text(values[index], ElementKind(kinds[index]), digits) for index in in_view}

    has_several_rows = values.shape[-2] > 1
    has_several_grids = values.size > values.shape[-2] * values.shape[-1]
    box_width = max(_LEAST_BOX_WIDTH, _VALUE_CHARACTER * max(map(len, texts.values())) + _BOX_PADDING)
    left = _ROW_LABEL_WIDTH if has_several_rows else 2
    x_of_column = {column: left + i * box_width for i, column in enumerate(columns)}
    width = max(width, left + box_width * len(columns) + 3)

    boxes = []
    labels = []
    y = _TITLES_HEIGHT
    for grid in sorted(grids):
        if has_several_grids:
            y += _LABEL_HEIGHT
            position = ", ".join(str(i - shift) for i, shift in zip(grid, grid_origin, strict=True))
            labels.append(AxisLabel(1, y - 2, f"[{position}, :, :]", "start"))
        y += _LABEL_HEIGHT + 1
        for column, x in x_of_column.items():
            labels.append(AxisLabel(x + box_width // 2, y - 5, str(column - column_origin), "middle"))
        for row in rows:
            if has_several_rows:
                labels.append(AxisLabel(left - 5, y + 20, str(row - row_origin), "end"))
            for column, x in x_of_column.items():
                index = (*grid, row, column)
                style = "wrong" if wrong[index] else ElementKind(kinds[index]).name.lower()
                boxes.append(Box(x, y, texts[index], style, bool(outlined[index])))
            y += _BOX_HEIGHT
        y += _GRID_GAP
    if len(in_view) < values.size:
        y += _LABEL_HEIGHT
        note = AxisLabel(1, y - 4, f"{len(in_view)} of {values.size} elements", "start")
        labels.append(note)
        width = max(width, _SMALL_CHARACTER * len(note.text) + 4)
    return Drawing(panel.title, panel.subtitle, width, y, (box_width, _BOX_HEIGHT), boxes, labels)


def _part_in_view(marked: np.ndarray) -> tuple[list[Index], range, range]:
    """Chooses the grids, rows and columns to draw, so that the first marked elements are among them."""
    marked_grids = [tuple(index) for index in np.argwhere(marked.any((-2, -1))).tolist()]
    first_grids = islice(np.ndindex(marked.shape[:-2]), _MOST_GRIDS)
    grids = list(dict.fromkeys([*marked_grids, *first_grids]))[:_MOST_GRIDS]
    first = marked[grids[0]]
    return grids, _span(first.any(axis=1), _MOST_ROWS), _span(first.any(axis=0), _MOST_COLUMNS)


def _span(marked: np.ndarray, most: int) -> range:
    """At most `most` positions along an axis. If that is not all, they start before the first mark."""
    start = max(0, min(int(marked.argmax()) - 1, len(marked) - most))
    return range(start, min(start + most, len(marked)))


def _box_text(value: np.generic, kind: ElementKind, digits: int) -> str:
    if kind in _WORDS:
        return _WORDS[kind]
    if value.dtype.kind == "f":
        return f"{value.item():.{digits}g}"
    return str(int(value.item()))
