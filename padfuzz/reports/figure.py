"""Laying out a scene as SVG. The last two axes of a tensor make a grid, and the others stack grids."""

from __future__ import annotations

import textwrap
from itertools import islice
from typing import NamedTuple

import numpy as np

from padfuzz.errors import InputError
from padfuzz.judge.measured import MeasuredTrial
from padfuzz.reports.scene import ADDED, DATA, OPEN, OVERHANG, PADDING, Panel, Scene, scene_of
from padfuzz.reports.text import render
from padfuzz.store.entry import Entry

_MOST_GRIDS, _MOST_ROWS, _MOST_COLUMNS = 6, 10, 12
_ROW = 32
_STYLES = {DATA: "data", ADDED: "added", PADDING: "padding", OVERHANG: "overhang", OPEN: "open"}
_WORDS = {PADDING: "pad", OVERHANG: "out", OPEN: "any"}
_LEGEND = {
    "added": "added by a node before",
    "padding": "the op's own padding",
    "overhang": "past the padding",
    "open": "the spec leaves it open",
    "wrong": "wrong",
}


class Cell(NamedTuple):
    x: int
    y: int
    text: str
    style: str
    outlined: bool


class Drawing(NamedTuple):
    title: str
    subtitle: str
    width: int
    height: int
    cell_size: tuple[int, int]
    cells: list[Cell]
    labels: list[tuple[int, int, str, str]]
    """x, y, text and the text's anchor."""


class Figure(NamedTuple):
    drawings: list[Drawing]
    caption: str
    legend: dict[str, str]


def _span(marked: np.ndarray, most: int) -> range:
    """At most `most` positions along an axis, moved along if need be to show the first mark."""
    start = max(0, min(int(marked.argmax()) - 1, len(marked) - most))
    return range(start, min(start + most, len(marked)))


def _text(value: np.generic, kind: int, digits: int) -> str:
    number = f"{value.item():.{digits}g}" if value.dtype.kind == "f" else str(int(value.item()))
    return _WORDS.get(kind, number)


def draw(panel: Panel, digits: int) -> Drawing:
    least = max(round(8.2 * len(panel.title)), 7 * len(panel.subtitle)) + 4
    if not panel.values.size:
        return Drawing(*panel[:2], max(least, 84), 66, (0, 0), [], [(1, 58, "no elements", "start")])
    values, kinds, outlined, wrong = np.atleast_2d(panel.values, panel.kinds, panel.outlined, panel.wrong)
    *origin, top, left = (0, 0, *panel.origin)[-values.ndim :]
    marked = outlined if outlined.any() else wrong
    busy = [tuple(index) for index in np.argwhere(marked.any((-2, -1))).tolist()]
    others = islice(np.ndindex(values.shape[:-2]), _MOST_GRIDS)
    grids = list(dict.fromkeys([*busy, *others]))[:_MOST_GRIDS]
    rows, columns = _span(marked[grids[0]].any(1), _MOST_ROWS), _span(marked[grids[0]].any(0), _MOST_COLUMNS)
    shown = [(*grid, row, column) for grid in grids for row in rows for column in columns]
    texts = {at: _text(values[at], kinds[at], digits) for at in shown}
    step = max(38, 8 * max(map(len, texts.values())) + 14)
    cells, labels, margin, y = [], [], 22 if values.shape[-2] > 1 else 2, 38
    for grid in sorted(grids):
        if values.size > values.shape[-2] * values.shape[-1]:
            y += 16
            index = ", ".join(str(i - shift) for i, shift in zip(grid, origin, strict=True))
            labels.append((1, y - 2, f"[{index}, :, :]", "start"))
        y += 17
        xs = {column: margin + i * step for i, column in enumerate(columns)}
        labels += [(x + step // 2, y - 5, str(column - left), "middle") for column, x in xs.items()]
        for row in rows:
            labels += [(margin - 5, y + 20, str(row - top), "end")] * (values.shape[-2] > 1)
            for column, x in xs.items():
                at = (*grid, row, column)
                style = "wrong" if wrong[at] else _STYLES[kinds[at]]
                cells.append(Cell(x, y, texts[at], style, bool(outlined[at])))
            y += _ROW
        y += 4
    if len(shown) < values.size:
        y, least = y + 16, max(least, 160)
        labels.append((1, y - 4, f"{len(shown)} of {values.size} cells", "start"))
    return Drawing(*panel[:2], max(least, margin + step * len(columns) + 3), y, (step, _ROW), cells, labels)


def figure_of(scene: Scene) -> Figure:
    drawings = [draw(panel, scene.digits) for panel in scene.panels]
    styles = {cell.style for drawing in drawings for cell in drawing.cells}
    return Figure(drawings, scene.caption, {k: text for k, text in _LEGEND.items() if k in styles})


def figure_for(entry: Entry) -> Figure:
    if isinstance(entry.trial, MeasuredTrial):
        raise InputError("Only a case that the interpreter covers has a picture.")
    return figure_of(scene_of(entry.trial, [output.array() for output in entry.finding.actual or ()]))


def picture(entry: Entry) -> str:
    """A finding as an SVG file. It brings its own background, so it can be put on any page."""
    figure, finding = figure_for(entry), entry.finding
    width = max(620, sum(drawing.width + 36 for drawing in figure.drawings) + 12)
    blame = f" ({', '.join(finding.passes)})" * bool(finding.passes)
    return render(
        "picture.svg",
        figure=figure,
        width=width,
        title=textwrap.wrap(finding.title, width // 10),
        byline=f"{finding.target} {', '.join(finding.fails_on)}{blame}",
        notes=[line for text in (figure.caption, finding.rule) for line in textwrap.wrap(text, width // 7)],
    )
