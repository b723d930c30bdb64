"""Decides what the picture of a finding shows: the tensors, the padding, and the wrong output's window.

`figure` lays the result out.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from padfuzz.interpreter import Value
from padfuzz.interpreter.run import Answer, interpret
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.compare import matches, wrong_elements
from padfuzz.model.plan import Tensor
from padfuzz.ops import OPS
from padfuzz.ops.core.features import StepContext
from padfuzz.ops.core.semantics import Semantics

Index = tuple[int, ...]
_USUAL_DIGITS = 4
_MOST_DIGITS = 17
"""This many significant digits tell any two float64 values apart."""


class ElementKind(IntEnum):
    """What one position in a panel stands for."""

    DATA = 0
    ADDED = 1
    """A node such as Pad added it. To the next op it is data."""
    PADDING = 2
    """It is in the op's own padding."""
    OVERHANG = 3
    """It lies past the padding, where `ceil_mode` lets a window reach."""
    OPEN = 4
    """It is an output to which the spec gives no value."""


class Panel(NamedTuple):
    """One tensor of a picture. Its four arrays have one shape: the tensor's, with any padding around it."""

    title: str
    subtitle: str
    values: np.ndarray
    kinds: np.ndarray
    """The `ElementKind` of each position."""
    outlined: np.ndarray
    """True at the wrong output that is explained, and in its window."""
    wrong: np.ndarray
    """True where the target's value is wrong, or the right shape has no such element."""
    origin: Index
    """The index of the tensor's first element, which is not all zeros if there is padding."""


class Scene(NamedTuple):
    """The contents of a picture."""

    panels: list[Panel]
    caption: str
    digits: int = _USUAL_DIGITS
    """The significant digits to print, which are enough to tell the wrong value from the right one."""


class _Highlight(NamedTuple):
    """The output element that a picture explains, and what the caption says of it."""

    caption: str
    element: Index | None = None
    outline: str = ""
    """What the outlined elements are, in words."""
    digits: int = _USUAL_DIGITS


def scene_of(original: Trial, actual: list[np.ndarray]) -> Scene:
    """Makes the scene for a case and the target's outputs. `actual` is empty if the target gave none."""
    if original.must_refuse:
        inputs = [_panel(f"Input {name}", array) for name, array in original.case.inputs.items()]
        return Scene(inputs, "There is no right output: the model must be refused.")

    # A trial that is made from a plan has steps, which know the geometry of each op.
    trial = from_plan(original.lifted(), strict=original.strict)
    answer = _follow_nearest_answer(trial, actual)
    shown = _first_wrong_output(answer, actual)
    right = answer.outputs[shown]
    name_in_plan = trial.plan.outputs[shown]
    name = original.case.outputs[shown]

    window_step = _geometry_step(trial, name_in_plan)
    if window_step and not OPS[window_step.step.op].outline:
        window_step = None
    title = name
    if window_step and name_in_plan in window_step.step.outputs[1:]:
        title += " (indices)"

    expected = _panel(f"Expected {title}", right.array, _kinds(trial, name_in_plan, right.array.shape))
    if right.tolerance is not None:
        expected.kinds[np.isinf(right.tolerance)] = ElementKind.OPEN
    outputs = [expected]
    highlight = _Highlight("There are no values from the target to compare.")
    if shown < len(actual):
        got = _panel(f"Actual {title}", actual[shown])
        outputs.append(got)
        if got.values.shape == right.array.shape:
            highlight = _mark_wrong_values(name, right, expected, got, window_step)
        else:
            highlight = _mark_wrong_shape(name, expected, got, window_step)

    panels = _input_panels(original, trial, window_step)
    if window_step:
        panels.append(_window_panel(trial, window_step, answer, highlight.element))
        panels += _coordinate_panels(window_step)
    caption = highlight.caption
    if highlight.outline:
        caption += f" Outlined: {highlight.outline}."
    return Scene(panels + outputs, caption, highlight.digits)


def _panel(title: str, array: np.ndarray, kinds: np.ndarray | None = None) -> Panel:
    """A panel in which nothing is marked yet."""
    if kinds is None:
        kinds = np.full(array.shape, ElementKind.DATA)
    return Panel(
        title,
        subtitle=f"{array.dtype}{list(array.shape)}",
        values=array,
        kinds=kinds,
        outlined=np.zeros(kinds.shape, bool),
        wrong=np.zeros(kinds.shape, bool),
        origin=(0,) * array.ndim,
    )


class _FixedReading(Semantics):
    """Semantics that take one given side of each ambiguity."""

    def choose(self, key: str, *options: str) -> str:
        return self.reading[key]


def _follow_nearest_answer(trial: Trial, actual: list[np.ndarray]) -> Answer:
    """Finds the permitted answer that has the target's shapes, or else takes the first.

    The values that the trial holds for its steps are recomputed to agree with that answer.
    """
    shapes = [array.shape for array in actual]
    first = trial.truth.answers[0]
    alike = (answer for answer in trial.truth.answers if [v.array.shape for v in answer.outputs] == shapes)
    nearest = next(alike, first)
    if nearest is not first:
        trial.truth = interpret(
            trial.case,
            strict=trial.strict,
            semantics=lambda opset, _, strict: _FixedReading(opset, nearest.reading, strict=strict),
        )
    return nearest


def _first_wrong_output(answer: Answer, actual: list[np.ndarray]) -> int:
    """The index of the first output that is wrong, or 0 if none is."""
    for index, (right, got) in enumerate(zip(answer.outputs, actual, strict=False)):
        if not matches(right, got):
            return index
    return 0


def _geometry_step(trial: Trial, name: object) -> StepContext | None:
    """The step that decides where the elements of a value lie. Elementwise ops, such as Relu, are skipped."""
    for context in reversed(trial.steps):
        step = context.step
        if name not in step.outputs:
            continue
        if not OPS[step.op].in_place or len(step.names_read) != 1:
            return context
        name = step.names_read[0]
        if context.value(name).shape != context.y.shape:  # It broadcasts its input.
            return context
    return None


def _kinds(trial: Trial, name: object, shape: Index) -> np.ndarray:
    """Marks the elements of a value that were added around another's, as by Pad.

    It follows the value back through the ops that copy each element from one position of their input.
    """
    all_data = np.full(shape, ElementKind.DATA)
    context = _geometry_step(trial, name)
    if context is None:
        return all_data
    op = OPS[context.step.op]
    if op.lead_axes or op.in_place:  # It computes its elements, and does not copy them.
        return all_data
    readers = op.elements_read(context, Semantics(trial.case.opset, {}))
    if not readers:
        return all_data
    # One further position at the end of each axis stands for everything outside the input.
    input_kinds = _kinds(trial, context.step.inputs[0], context.x.shape)
    kinds = np.pad(input_kinds, (0, 1), constant_values=ElementKind.ADDED)
    for axis, (size, reader) in enumerate(zip(context.x.shape, readers, strict=True)):
        copied_from = np.array([reader(position)[0] for position in range(shape[axis])], int)
        is_inside = (copied_from >= 0) & (copied_from < size)
        kinds = kinds.take(np.where(is_inside, copied_from, size), axis)
    return kinds


def _input_panels(original: Trial, trial: Trial, window_step: StepContext | None) -> list[Panel]:
    """A panel for each graph input, except one that the window's panel already shows."""
    original_names = {id(array): name for name, array in original.case.inputs.items()}
    panels = []
    for name, graph_input in trial.plan.feeds.items():
        if window_step is None or name != window_step.step.inputs[0]:
            title = f"Input {original_names.get(id(graph_input.data), name)}"
            panels.append(_panel(title, graph_input.array()))
    return panels


def _coordinate_panels(context: StepContext) -> list[Panel]:
    """A panel for each constant that says where a step reads."""
    op = OPS[context.step.op]
    slots = [
        slot
        for slot in op.operand_roles.get("coordinates", ())
        if isinstance(context.step.inputs[slot], Tensor)
    ]
    return [
        _panel(f"Its {op.operand_names[slot - 1]}", context.value(context.step.inputs[slot]))
        for slot in slots
    ]


def _window_panel(trial: Trial, context: StepContext, answer: Answer, output: Index | None) -> Panel:
    """The input of an op with its padding, in which the window of one output element is outlined."""
    x = context.x
    op = OPS[context.step.op]
    semantics = Semantics(trial.case.opset, answer.reading, strict=trial.strict)
    readers = op.elements_read(context, semantics)
    if readers is None:
        panel = _panel(f"What {op.name} reads", x, _kinds(trial, context.step.inputs[0], x.shape))
        if output is not None and all(at < size for at, size in zip(output, context.y.shape, strict=True)):
            behind = op.elements_behind(context, semantics, output)
            panel.outlined[np.ix_(*(np.array(positions, int) for positions in behind))] = True
        return panel
    # The pads of an op that crops its output, as ConvTranspose does, are not around its input.
    spatial_axes = [] if op.crops_output else op.axes(context, semantics)
    padding = [(0, 0)] * (x.ndim - len(spatial_axes))
    padding += [(max(axis.begin, 0), max(axis.end, 0)) for axis in spatial_axes]

    # The panel extends as far as the last window reaches. A surplus output's window lies later still.
    last_output = np.maximum(np.subtract(context.y.shape, 1), output or 0)
    overhang = []
    for reader, last, size, (_, end_padding) in zip(readers, last_output, x.shape, padding, strict=True):
        reach = max(reader(int(last)), default=0) + 1
        overhang.append((0, max(reach - size - end_padding, 0)))

    kinds = _kinds(trial, context.step.inputs[0], x.shape)
    kinds = np.pad(kinds, padding, constant_values=ElementKind.PADDING)
    kinds = np.pad(kinds, overhang, constant_values=ElementKind.OVERHANG)
    origin = tuple(begin for begin, _ in padding)
    panel = _panel(f"What {op.name} reads", x, kinds)
    panel = panel._replace(values=np.pad(x, np.add(padding, overhang)), origin=origin)
    if output is not None:
        window = [
            np.array(reader(position), int) + shift
            for reader, position, shift in zip(readers, output, origin, strict=True)
        ]
        panel.outlined[np.ix_(*window)] = True
    return panel


def _mark_wrong_values(
    name: str, right: Value, expected: Panel, got: Panel, window_step: StepContext | None
) -> _Highlight:
    """Marks the wrong elements of an output that has the right shape, and outlines the first."""
    got.wrong[...] = wrong_elements(right, got.values)
    sentences = []
    if got.values.dtype != right.array.dtype:
        sentences.append(f"The type is {got.values.dtype} instead of {right.array.dtype}.")
    index = _first_true(got.wrong)
    if index is None:
        return _Highlight(" ".join(sentences))
    expected.outlined[index] = True
    wrong_value = got.values[index]
    right_value = right.array[index]
    digits = _digits_to_tell_apart(wrong_value, right_value)
    sentences.append(f"{name}{list(index)} is {wrong_value:.{digits}g} instead of {right_value:.{digits}g}.")
    outline = OPS[window_step.step.op].outline if window_step else ""
    return _Highlight(" ".join(sentences), index, outline, digits)


def _mark_wrong_shape(name: str, expected: Panel, got: Panel, window_step: StepContext | None) -> _Highlight:
    """Marks the surplus elements of an output, and outlines the first missing or surplus window."""
    right_shape = expected.values.shape
    wrong_shape = got.values.shape
    got.wrong[...] = _outside(wrong_shape, right_shape)
    caption = f"The shape is {list(wrong_shape)} instead of {list(right_shape)}."
    # Only a wrong spatial size, after a window op, means that a window is missing or surplus.
    if window_step is None or OPS[window_step.step.op].crops_output or wrong_shape[:2] != right_shape[:2]:
        return _Highlight(caption)
    missing = _first_true(_outside(right_shape, wrong_shape))
    if missing:
        expected.outlined[missing] = True
        outline = f"the window of {name}{list(missing)}, for which the actual shape has no room"
        return _Highlight(caption, missing, outline)
    surplus = _first_true(got.wrong)
    if surplus:
        return _Highlight(
            caption, surplus, f"where the window of the surplus {name}{list(surplus)} would lie"
        )
    return _Highlight(caption)


def _outside(shape: Index, other: Index) -> np.ndarray:
    """A mask of the elements of one shape that another shape lacks. It is all False if the ranks differ."""
    if len(shape) != len(other):
        return np.zeros(shape, bool)
    mask = np.ones(shape, bool)
    mask[tuple(slice(size) for size in other)] = False
    return mask


def _first_true(mask: np.ndarray) -> Index | None:
    return tuple(np.argwhere(mask)[0].tolist()) if mask.any() else None


def _digits_to_tell_apart(a: np.generic, b: np.generic) -> int:
    for digits in range(_USUAL_DIGITS, _MOST_DIGITS):
        if f"{a:.{digits}g}" != f"{b:.{digits}g}":
            return digits
    return _MOST_DIGITS
