"""What the picture of a finding shows: the tensors, the padding, and the window behind the wrong output."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from padfuzz.interpreter.run import Answer, interpret
from padfuzz.interpreter.semantics import Axis, Semantics
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.compare import matches, wrong_cells
from padfuzz.model.case import GLOBAL_POOLS, POOLS, WINDOWED, Node
from padfuzz.model.lift import lift
from padfuzz.reduce.site import Site, plan_of

DATA, ADDED, PADDING, OVERHANG, OPEN = range(5)
"""A cell is a plain value, one that a Pad added, an op's own padding, past that, or left open by the spec."""
_IN_PLACE = frozenset(
    {"Identity", "Relu", "Cast", "CastLike", "BatchNormalization", "QuantizeLinear", "DequantizeLinear"}
    | {"Add", "Sub", "Mul"}
)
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
    blank = np.zeros(x.shape, bool)
    return Panel(title, f"{x.dtype}{list(x.shape)}", x, kinds, blank, blank.copy(), (0,) * x.ndim)


def _source(trial: Trial, name: str) -> Site | None:
    """The step that decides where the cells of a value lie, looking back through ops that move none."""
    for index, step in reversed(list(enumerate(plan_of(trial).steps))):
        if name in step.outputs:
            site, operands = Site(trial, index), [x for x in step.inputs if isinstance(x, str) and x]
            if (
                step.op not in _IN_PLACE
                or len(operands) != 1
                or site.value(operands[0]).shape != site.y.shape
            ):
                return site
            name = operands[0]
    return None


def _kinds(trial: Trial, name: object, shape: Index) -> np.ndarray:
    """Which cells of a value came from a Pad."""
    site = _source(trial, name) if isinstance(name, str) else None
    if not site or site.op != "Pad" or not site.pads:
        return np.full(shape, DATA)
    kinds = np.pad(_kinds(trial, site.step.inputs[0], site.x.shape), (0, 1), constant_values=ADDED)
    for axis, (size, (begin, end)) in enumerate(zip(site.x.shape, site.pads, strict=True)):
        at = np.arange(-begin, size + end)
        kinds = kinds.take(np.where((at >= 0) & (at < size), at, size), axis)
    return kinds


def _taps(axis: Axis, window: int) -> np.ndarray:
    return window * axis.stride - axis.begin + np.arange(axis.kernel) * axis.dilation


def _planes(site: Site, at: Index) -> list[range]:
    """The batch and the input channels that one output cell reads."""
    if site.op in POOLS + GLOBAL_POOLS:
        return [range(at[0], at[0] + 1), range(at[1], at[1] + 1)]
    groups = site.attrs.get("group", 1)
    width, group = site.x.shape[1] // groups, at[1] * groups // site.y.shape[1]
    return [range(at[0], at[0] + 1), range(group * width, (group + 1) * width)]


def _read(site: Site, answer: Answer, at: Index | None) -> Panel:
    """The input of a pool or convolution as it sees it, with the window of output `at` outlined."""
    x, trial = site.x, site.trial
    panel = _panel(f"What {site.op} reads", x, _kinds(trial, site.step.inputs[0], x.shape))
    if site.op == "ConvTranspose":
        if at is not None:
            reaching = [
                [i for i in range(axis.windows) if cell in _taps(axis, i)]
                for axis, cell in zip(site.axes, at[2:], strict=True)
            ]
            panel.outlined[np.ix_(*_planes(site, at), *reaching)] = True
        return panel
    semantics = Semantics(site.plan.opset, answer.reading, strict=trial.strict)
    axes = semantics.axes(Node(site.op, (), (), site.attrs), x.shape[2:], site.kernel or x.shape[2:])
    padding = [(0, 0), (0, 0), *((max(axis.begin, 0), max(axis.end, 0)) for axis in axes)]
    overhang = [(0, 0), (0, 0)]
    for axis, window in zip(axes, (at or (0,) * x.ndim)[2:], strict=True):
        reach = _taps(axis, max(axis.windows - 1, window))[-1] + 1
        overhang.append((0, max(reach - axis.size - max(axis.end, 0), 0)))
    kinds = np.pad(np.pad(panel.kinds, padding, constant_values=PADDING), overhang, constant_values=OVERHANG)
    origin, outlined = tuple(begin for begin, _ in padding), np.zeros(kinds.shape, bool)
    if at is not None:
        taps = [_taps(axis, o) + shift for axis, o, shift in zip(axes, at[2:], origin[2:], strict=True)]
        outlined[np.ix_(*_planes(site, at), *taps)] = True
    values = np.pad(x, np.add(padding, overhang))
    return Panel(panel.title, panel.subtitle, values, kinds, outlined, np.zeros(kinds.shape, bool), origin)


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
    trial = from_plan(lift(original.case, original.truth.values, fold=True), strict=original.strict)
    plan, answer = plan_of(trial), _nearest(trial, actual)
    pairs = enumerate(zip(answer.outputs, actual, strict=False))
    number = next((i for i, pair in pairs if not matches(*pair)), 0)
    name, value = plan.outputs[number], answer.outputs[number]
    label, right = original.case.outputs[number], value.array
    site = _source(trial, name)
    site = site if site and site.op in WINDOWED + GLOBAL_POOLS else None
    aside = " (indices)" if site and name in site.step.outputs[1:] else ""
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
            if site and site.op != "ConvTranspose" and y.shape[:2] == right.shape[:2]:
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
                if site:
                    outline = "the inputs that add to it" if site.op == "ConvTranspose" else "its window"
    names = {id(x): name for name, x in original.case.inputs.items()}
    panels = [
        _panel(f"Input {names.get(id(feed.data), name)}", feed.array())
        for name, feed in plan.feeds.items()
        if not site or name != site.step.inputs[0]
    ]
    panels += [_read(site, answer, at)] if site else []
    return Scene(panels + outputs, caption.strip() + f" Outlined: {outline}." * bool(outline), digits)
