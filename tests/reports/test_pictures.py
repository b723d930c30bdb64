"""The drawn window must be the one that the interpreter reads."""

import math
from collections import Counter

import numpy as np
import onnx
import pytest

from padfuzz.campaign.sources import Drawn
from padfuzz.interpreter.run import interpret
from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.model.opsets import NEWEST
from padfuzz.ops import DRAWN
from padfuzz.reports.figure import figure_of
from padfuzz.reports.scene import ElementKind, scene_of

SEED = 11
ADDED, DATA = ElementKind.ADDED, ElementKind.DATA


def drawn(count, *ops):
    source = Drawn(SEED, ops)
    return filter(None, (try_from_plan(source.plan(index, NEWEST)) for index in range(count)))


def written(graph, x, opset=19):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {graph}')
    return Trial.of(model, {"x": np.array(x, np.float32)})


def spoilt(trial, at):
    y = trial.expected[0].copy()
    y[at] = np.nan
    return [y, *trial.expected[1:]]


def sketch(trial, actual, title):
    """A panel's elements as they are laid out, with each outlined one in brackets."""
    drawing = next(d for d in figure_of(scene_of(trial, actual)).drawings if d.title.startswith(title))
    marks = {"added": "+", "wrong": "!"}
    texts = [(marks.get(box.style, "") + box.text, box.outlined) for box in drawing.boxes]
    return " ".join(f"[{text}]" if outlined else text for text, outlined in texts)


def plain_cases(op, shapes):
    """Drawn graphs of these ops, each with an output element to which the spec gives a value."""
    random = np.random.default_rng(SEED)
    for trial in drawn(500, op):
        x, y = trial.case.inputs["x"], trial.expected[0]
        simple = [step.op for step in trial.plan.steps] in shapes and x.dtype.itemsize >= 4
        if simple and y.size and x.size < 100 and np.abs(x).max() < 1e4 and np.isfinite(y).all():
            at, tolerance = (
                tuple(random.integers(y.shape).tolist()),
                trial.truth.answers[0].outputs[0].tolerance,
            )
            if tolerance is None or np.isfinite(tolerance[at]):
                yield trial, at


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool", "Conv", "ConvTranspose"])
def test_the_outlined_elements_are_those_that_can_change_the_wrong_output(op):
    ranks = Counter()
    for trial, at in plain_cases(op, [[op]]):
        x = trial.case.inputs["x"]
        if ranks[x.ndim] == 10:
            continue
        ranks[x.ndim] += 1
        matter = set()
        for element in np.ndindex(x.shape):
            changed = x.copy()
            changed[element] = 1e6
            truth = interpret(trial.case._replace(inputs=trial.case.inputs | {"x": changed}))
            if truth.answers[0].outputs[0].array[at] != trial.expected[0][at]:
                matter.add(element)
        panel = scene_of(trial, spoilt(trial, at)).panels[-3]
        outlined = np.argwhere(panel.outlined & (panel.kinds == DATA)) - panel.origin
        assert set(map(tuple, outlined.tolist())) == matter, trial.plan
    assert set(ranks) == {3, 4, 5}


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_the_drawn_elements_of_a_padded_pool_give_the_expected_value(op):
    reached = 0
    for trial, at in plain_cases(op, [[op], ["Pad", op]]):
        panel, attrs = scene_of(trial, spoilt(trial, at)).panels[-3], trial.plan.steps[-1].attrs
        taps = panel.values[panel.outlined & np.isin(panel.kinds, (DATA, ADDED))].astype(float)
        assert panel.outlined.sum() == math.prod(attrs["kernel_shape"])
        divisor = panel.outlined.sum() if attrs.get("count_include_pad") else len(taps)
        value = taps.max() if op == "MaxPool" else taps.sum() / divisor
        assert value == pytest.approx(trial.expected[0][at], rel=1e-5), trial.plan
        if (panel.kinds[panel.outlined] == ADDED).any():
            reached += 1
    assert reached >= 5


@pytest.mark.parametrize("op", [name for name, op in DRAWN.items() if op.focus])
def test_a_drawn_case_can_be_pictured_whatever_the_target_returns(op):
    trials = list(drawn(15, op))
    assert trials
    for trial in trials:
        right = [np.atleast_1d(y) for y in trial.expected]
        for actual in (
            [],
            [np.ones_like(y) for y in trial.expected],
            [y[..., 1:] for y in right],
            [np.concatenate([y, y], -1) for y in right],
            [y[None] for y in right],
            [y.ravel() for y in right],
            [np.zeros((), bool)],
        ):
            for drawing in figure_of(scene_of(trial, actual)).drawings:
                width, height = drawing.box_size
                assert all(
                    c.x + width <= drawing.width and c.y + height <= drawing.height for c in drawing.boxes
                )


def test_a_pad_and_a_pools_own_padding_look_different():
    trial = written(
        """(float[1,1,3] x) => (float[?,?,?] y) <int64[6] p = {0,0,-1,0,0,1}> {
            t = Pad(x, p)
            y = MaxPool<kernel_shape=[2], dilations=[2], pads=[1,1]>(t)
        }""",
        [[[-1, -2, -3]]],
    )
    actual = [np.array([[[-3, -2, -3]]], np.float32)]
    assert sketch(trial, actual, "Input") == "-1 -2 -3"
    assert sketch(trial, actual, "What") == "pad [-2] -3 [+0] pad"
    assert sketch(trial, actual, "Expected") == "-3 [0] -3"
    assert sketch(trial, actual, "Actual") == "-3 !-2 -3"


def test_a_global_pools_window_is_one_whole_channel():
    trial = written("(float[1,2,2] x) => (float[?,?,?] y) { y = GlobalMaxPool(x) }", [[[1, 2], [3, 4]]])
    assert sketch(trial, spoilt(trial, (0, 1, 0)), "What") == "1 2 [3] [4]"


def test_a_wrong_shape_shows_the_missing_or_surplus_window():
    graph = "(float[1,1,5] x) => (float[?,?,?] y) { y = MaxPool<kernel_shape=[2], strides=[2]>(x) }"
    trial = written(graph, [[[1, 2, 3, 4, 5]]])
    short, long = np.array([[[2]]], np.float32), np.array([[[2, 4, 5]]], np.float32)
    assert sketch(trial, [short], "What") == "1 2 [3] [4] 5"
    assert sketch(trial, [long], "What") == "1 2 3 4 [5] [out]"
    assert sketch(trial, [long], "Actual") == "2 4 !5"


def test_the_picture_follows_the_permitted_reading_that_the_target_took():
    attrs = 'kernel_shape=[2], strides=[2], ceil_mode=1, auto_pad="VALID"'
    trial = written(f"(float[1,1,3] x) => (float[?,?,?] y) {{ y = MaxPool<{attrs}>(x) }}", [[[1, 2, 3]]])
    actual = [np.array([[[2, 9]]], np.float32)]
    assert trial.expected[0].shape == (1, 1, 1)
    assert sketch(trial, actual, "What") == "1 2 [3] [out]"
    assert sketch(trial, actual, "Expected") == "2 [3]"


def test_no_window_is_claimed_where_a_later_op_moves_the_elements():
    graph = """(float[1,1,3] x) => (float[?,?,?] y) {
        t = MaxPool<kernel_shape=[2]>(x)
        y = Transpose<perm=[2,1,0]>(t)
    }"""
    trial = written(graph, [[[1, 2, 3]]])
    panels = scene_of(trial, spoilt(trial, (1, 0, 0))).panels
    assert [panel.title for panel in panels if panel.outlined.any()] == ["Expected y"]


def test_a_large_tensor_is_cut_down_around_the_window():
    graph = "(float[1,9,40,40] x) => (float[?,?,?,?] y) { y = MaxPool<kernel_shape=[1,2]>(x) }"
    trial = written(graph, np.arange(9 * 1600).reshape(1, 9, 40, 40) % 1600)
    elements = sketch(trial, spoilt(trial, (0, 8, 30, 20)), "What")
    assert "1219 [1220] [1221] 1222" in elements and len(elements.split()) < 1000


def test_close_values_are_printed_with_the_digits_that_tell_them_apart():
    trial = written("(float[1] x) => (float[1] y) { y = Identity(x) }", [1])
    assert sketch(trial, [np.array([1.00001], np.float32)], "Actual") == "!1.00001"
