"""Where the exact answer lies on a grid, the tolerance is under one step, through a whole block."""

import random

import numpy as np
import pytest
from oracle import is_sharp

from padfuzz.interpreter.trial import try_from_plan
from padfuzz.judge.compare import matches
from padfuzz.ops.core.grid import grid_of, holds_exactly, product, total
from padfuzz.ops.core.values import Grid, Value
from padfuzz.strategies._scope import campaign_scope


def test_the_grid_of_values_is_their_coarsest():
    assert grid_of(np.float32([6, -10])) == Grid(2, 10)
    assert grid_of(np.float32([0.75, 3])) == Grid(0.25, 3)
    assert [grid_of(np.float32([x])) for x in (0.1, np.inf, np.nan)] == [None] * 3
    assert grid_of(Value(np.float32([1]), np.float64([0.5]))) is None


def test_sums_and_products_of_grids():
    a, b = Grid(2, 10), Grid(0.25, 3)
    assert (total(a, b), product(a, b), total(a, None)) == (Grid(0.25, 13), Grid(0.5, 30), None)
    assert [holds_exactly(np.dtype("float16"), Grid(1, reach)) for reach in (2048, 2049)] == [True, False]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_one_wrong_tap_shows_in_a_wide_sum(solve, dtype):
    x, w = np.full((1, 64, 3, 3), 3, dtype), np.ones((1, 64, 3, 3), dtype)
    (y,) = solve("Conv", x, w).answers[0].outputs
    assert [matches(y, y.array - y.array.dtype.type(off)) for off in (0, 1)] == [True, False]


def test_the_error_of_winograd_is_admitted(solve):
    x, w = np.full((1, 64, 3, 3), 3, "float32"), np.ones((1, 64, 3, 3), "float32")
    (y,) = solve("Conv", x, w).answers[0].outputs
    assert matches(y, y.array * np.float32(1 + 1e-5))


@pytest.mark.parametrize("group", ["blocks", "quantized", "wide"])
def test_an_element_that_is_one_step_off_is_caught_in_drawn_cases(group):
    scope, rng = campaign_scope((), (), (group,)), random.Random(0)
    trials = filter(None, (try_from_plan(scope.seeded(1, index)) for index in range(300)))
    if group == "quantized":  # With float16 scales, a layer's own rounding often comes to a whole step.
        trials = (t for t in trials if all(x.dtype != np.float16 for x in t.truth.values.values()))
    caught = [is_sharp(trial, rng) for trial in trials]
    assert caught.count(True) >= 0.95 * len(caught) > 250
