"""What the picture of a finding shows: the tensors, the padding, and the window behind the wrong output."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from padfuzz.interpreter.run import Answer, interpret
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.compare import matches, wrong_cells
from padfuzz.ops import OPS
from padfuzz.ops.core.features import StepContext
from padfuzz.ops.core.semantics import Semantics

DATA, ADDED, PADDING, OVERHANG, OPEN = range(5)
"""A cell is a plain value, one that a Pad added, an op's own padding, past that, or left open by the spec."""
Index = tuple[int, ...]


class Panel(NamedTuple):
    """The four arrays have one shape: the tensor's, with any padding around it."""

    title: str
    subtitle: str
    values: np.ndarray
    kinds: np.ndarray
    outlined: np.ndarray
    wrong: np.ndarray
    origin: Index
    """Where the tensor's first element lies."""


class Scene(NamedTuple):
    panels: list[Panel]
    caption: str
    digits: int = 4
    """Enough to tell the wrong value from the right one."""


def _panel(title: str, x: np.ndarray, kinds: np.ndarray | None = None) -> Panel:
    kinds = np.full(x.shape, DATA) if kinds is None else kinds
    blank = np.zeros(kinds.shape, bool)
    return Panel(title, f"{x.dtype}{list(x.shape)}", x, kinds, blank, blank.copy(), (0,) * x.ndim)


def _source(trial: Trial, name: object) -> StepContext | None:
    """The step that decides where the cells of a value lie, looking back through ops that move none."""
    for context in reversed(trial.steps):
        step = context.step
        if name in step.outputs:
            if not OPS[step.op].in_place or len(step.names_read) != 1:
                return context
            if context.value(name := step.names_read[0]).shape != context.y.shape:
                return context
    return None


def _kinds(trial: Trial, name: object, shape: Index) -> np.ndarray:
    """Which cells of a value were added around another's, by ops that copy each cell from one place."""
    context = _source(trial, name)
    op = context and OPS[context.step.op]
    if (
        not context
        or not op
        or op.lead_axes
        or op.in_place
        or not (readers := op.cells_read(context, Semantics(trial.case.opset, {})))
    ):
        return np.full(shape, DATA)
    kinds = np.pad(_kinds(trial, context.step.inputs[0], context.x.shape), (0, 1), constant_values=ADDED)
    for axis, (size, reader) in enumerate(zip(context.x.shape, readers, strict=True)):
        at = np.array([reader(i)[0] for i in range(shape[axis])], int)
        kinds = kinds.take(np.where((at >= 0) & (at < size), at, size), axis)
    return kinds


def _read(trial: Trial, context: StepContext, answer: Answer, at: Index | None) -> Panel:
    """The input of an op as it sees it, with the cells that output `at` reads outlined."""
    x, op = context.x, OPS[context.step.op]
    sem = Semantics(trial.case.opset, answer.reading, strict=trial.strict)
    readers, axes = op.cells_read(context, sem) or [], [] if op.crops_output else op.axes(context, sem)
    padding = [(0, 0)] * (x.ndim - len(axes)) + [(max(axis.begin, 0), max(axis.end, 0)) for axis in axes]
    last = np.maximum(np.subtract(context.y.shape, 1), at or 0)
    reach = [max(read(int(i)), default=0) + 1 for read, i in zip(readers, last, strict=True)]
    overhang = [
        (0, max(far - size - end, 0)) for far, size, (_, end) in zip(reach, x.shape, padding, strict=True)
    ]
    kinds = np.pad(_kinds(trial, context.step.inputs[0], x.shape), padding, constant_values=PADDING)
    kinds, origin = np.pad(kinds, overhang, constant_values=OVERHANG), tuple(begin for begin, _ in padding)
    panel = _panel(f"What {op.name} reads", x, kinds)._replace(
        values=np.pad(x, np.add(padding, overhang)), origin=origin
    )
    if at is not None:
        cells = [np.array(read(i), int) + shift for read, i, shift in zip(readers, at, origin, strict=True)]
        panel.outlined[np.ix_(*cells)] = True
    return panel


def _beyond(shape: Index, other: Index) -> np.ndarray:
    """The cells of one shape that another of the same rank lacks."""
    mask = np.full(shape, len(shape) == len(other))
    mask[tuple(map(slice, other[: len(shape)]))] = False
    return mask


def _first(mask: np.ndarray) -> Index | None:
    return tuple(np.argwhere(mask)[0].tolist()) if mask.any() else None


def _nearest(trial: Trial, actual: list[np.ndarray]) -> Answer:
    """The permitted answer that the judge measures from. The trial's values are made to follow it."""
    first, shapes = trial.truth.answers[0], [y.shape for y in actual]
    answer = next((a for a in trial.truth.answers if [v.array.shape for v in a.outputs] == shapes), first)
    if answer is not first:
        trial.truth = interpret(
            trial.case,
            strict=trial.strict,
            semantics=lambda opset, _, strict: _Settled(opset, answer.reading, strict=strict),
        )
    return answer


class _Settled(Semantics):
    def choose(self, key: str, *options: str) -> str:
        return self.reading[key]


def scene_of(original: Trial, actual: list[np.ndarray]) -> Scene:
    """`actual` is what the target returned: nothing, if it failed."""
    if original.must_refuse:
        inputs = [_panel(f"Input {name}", x) for name, x in original.case.inputs.items()]
        return Scene(inputs, "There is no right output: the model must be refused.")
    trial = from_plan(original.lifted(), strict=original.strict)
    plan, answer = trial.plan, _nearest(trial, actual)
    pairs = enumerate(zip(answer.outputs, actual, strict=False))
    number = next((i for i, pair in pairs if not matches(*pair)), 0)
    name, value = plan.outputs[number], answer.outputs[number]
    label, right = original.case.outputs[number], value.array
    source = _source(trial, name)
    source = source if source and OPS[source.step.op].outline else None
    aside = " (indices)" if source and name in source.step.outputs[1:] else ""
    expected = _panel(f"Expected {label}{aside}", right, _kinds(trial, name, right.shape))
    if value.tolerance is not None:
        expected.kinds[np.isinf(value.tolerance)] = OPEN
    outputs, at, digits = [expected], None, 4
    caption, outline = "There are no values from the target to compare.", ""
    if number < len(actual):
        y = actual[number]
        outputs.append(got := _panel(f"Actual {label}{aside}", y))
        if y.shape != right.shape:
            got.wrong[...] = _beyond(y.shape, right.shape)
            caption = f"The shape is {list(y.shape)} instead of {list(right.shape)}."
            if source and not OPS[source.step.op].crops_output and y.shape[:2] == right.shape[:2]:
                if at := _first(_beyond(right.shape, y.shape)):
                    expected.outlined[at] = True
                    outline = f"the window of {label}{list(at)}, for which the actual shape has no room"
                elif at := _first(got.wrong):
                    outline = f"where the window of the surplus {label}{list(at)} would lie"
        else:
            got.wrong[...] = wrong_cells(value, y)
            caption = f"The type is {y.dtype} instead of {right.dtype}." * (y.dtype != right.dtype)
            if (at := _first(got.wrong)) is not None:
                expected.outlined[at] = True
                digits = next((n for n in range(4, 17) if f"{y[at]:.{n}g}" != f"{right[at]:.{n}g}"), 17)
                caption += f" {label}{list(at)} is {y[at]:.{digits}g} instead of {right[at]:.{digits}g}."
                if source:
                    outline = OPS[source.step.op].outline
    names = {id(x): name for name, x in original.case.inputs.items()}
    panels = [
        _panel(f"Input {names.get(id(feed.data), name)}", feed.array())
        for name, feed in plan.feeds.items()
        if not source or name != source.step.inputs[0]
    ]
    panels += [_read(trial, source, answer, at)] if source else []
    return Scene(panels + outputs, caption.strip() + f" Outlined: {outline}." * bool(outline), digits)
