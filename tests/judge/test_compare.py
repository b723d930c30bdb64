import numpy as np
import pytest

from padfuzz.interpreter import Value
from padfuzz.judge.compare import difference, matches
from padfuzz.judge.error_signature import signature_of
from padfuzz.judge.outputs import is_tile_rounding, judge_outputs

inf, nan = np.inf, np.nan


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("right", "tolerance", "given", "same"),
    [
        (0.0, None, -0.0, True),
        (nan, None, nan, True),
        (nan, None, 1.0, False),
        (1.0, 0.5, nan, False),
        (-inf, None, -inf, True),
        (-inf, 1.0, -3.4e38, False),
        (inf, 1.0, -inf, False),
        (1.0, None, 1.0000001, False),
        (1.0, 0.25, 1.25, True),
        (1.0, 0.25, 1.5, False),
        (1.0, inf, nan, True),
    ],
)
def test_one_element(right, tolerance, given, same):
    assert (
        matches(Value(floats(right), None if tolerance is None else floats(tolerance)), floats(given)) is same
    )


@pytest.mark.parametrize(
    ("right", "tolerance", "given", "same"),
    [
        ([True, False], [inf, 0], [False, False], True),
        ([True, False], [inf, 0], [True, True], False),
        (np.uint8([0, 9]), [1, 0], np.uint8([1, 9]), True),
        (np.uint8([0, 9]), [1, 0], np.uint8([255, 9]), False),
        ([0, 2**60], [inf, 0], [5, 2**60], True),
        ([0, 2**60], [inf, 0], [0, 2**60 + 1], False),
    ],
)
def test_booleans_and_integers_have_tolerances_too(right, tolerance, given, same):
    assert matches(Value(np.array(right), floats(*tolerance)), np.array(given)) is same


@pytest.mark.parametrize(
    ("outputs", "kind"),
    [
        ([floats(1, 3)], "wrong-value"),
        ([floats(1, 2)[None]], "wrong-shape"),
        ([np.array([1.0, 2.0])], "wrong-dtype"),
        ([], "invalid-output"),
    ],
)
def test_kinds(outputs, kind):
    assert difference([[Value(floats(1, 2))]], outputs)[0] == kind


def test_a_signature_drops_what_differs_between_cases():
    first = signature_of("ValueError: MaxPool 'x' cannot take shape (1, 2) of float16 in /tmp/a/b.py")
    assert first == signature_of("ValueError: LpPool 'y_3' cannot take shape (4,) of float32 in /var/c.py")
    assert first != signature_of("ValueError: MaxPool 'x' cannot pad shape (1, 2)")


def test_large_tiles_excuse_rounding_but_no_wrong_tap(trial_of):
    graph = "g (float[1,1,3] x) => (float[?,?,?] y) <float[1,1,2] w = {30, 7}> { y = Conv(x, w) }"
    trial = trial_of(graph, [[[100, 1, 2]]])
    (y,) = trial.expected
    assert judge_outputs(trial, [y + 0.4]).failed and is_tile_rounding(trial, [y + 0.4])
    assert not is_tile_rounding(trial, [y - 7]) and not is_tile_rounding(trial, [y[..., :1]])
