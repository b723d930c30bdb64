"""The ops that move pixels: their meaning on small examples, and the forms in which they are drawn."""

from collections import Counter

import numpy as np
import onnx
import pytest

from padfuzz.interpreter import Invalid, Undefined, Unknown, Value, interpret
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.compare import matches
from padfuzz.model.case import Case, Node
from padfuzz.model.edits import resized
from padfuzz.ops import OPS
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.pixels.indices import lie_in_windows
from padfuzz.ops.pixels.shuffles import MODES
from padfuzz.plans.features import OPSET
from padfuzz.reduce.driver import minimize
from padfuzz.reduce.refit import refit
from padfuzz.strategies._patterns import PATTERNS
from padfuzz.strategies._scope import Scope


def case_of(op, x, *operands, opset=22, **attrs):
    constants = {f"c{i}": np.asarray(operand) for i, operand in enumerate(operands)}
    return Case(opset, [Node(op, ("x", *constants), ("y",), attrs)], {"x": x}, constants, ("y",), {}, False)


def result(op, x, *operands, **more):
    x = x if isinstance(x, np.ndarray) else np.float32(x)
    return interpret(case_of(op, x, *operands, **more)).answers[0].outputs[0]


def drawn(pattern, count):
    scope = Scope(patterns=PATTERNS[pattern])
    return [from_plan(scope.seeded(2, index)) for index in range(count)]


def test_the_modes_take_the_channels_in_different_orders():
    x = np.arange(8, dtype=np.float32).reshape(1, 8, 1, 1)
    assert result("DepthToSpace", x, blocksize=2).array.ravel().tolist() == [0, 2, 4, 6, 1, 3, 5, 7]
    assert result("DepthToSpace", x, blocksize=2, mode="CRD").array.ravel().tolist() == list(range(8))


@pytest.mark.parametrize("mode", MODES)
def test_space_to_depth_undoes_depth_to_space(mode):
    x = np.arange(2 * 18 * 2 * 3, dtype=np.float32).reshape(2, 18, 2, 3)
    image = result("DepthToSpace", x, blocksize=3, mode=mode).array
    np.testing.assert_array_equal(result("SpaceToDepth", image, blocksize=3, mode=mode, opset=28).array, x)


@pytest.mark.parametrize(
    ("size", "right"), [(1, [2]), (3, [1, 2, 3]), (5, [1, 2, 3, 4, 0]), (7, [0, 1, 2, 3, 4, 0, 0]), (0, [])]
)
def test_the_odd_element_is_cropped_or_added_at_the_end(size, right):
    assert result("CenterCropPad", [1, 2, 3, 4], [size]).array.tolist() == right


def test_col2im_adds_overlaps_and_drops_what_lies_in_the_pads():
    columns = [[[1, 2, 3], [10, 20, 30]]]
    assert result("Col2Im", columns, [1, 4], [1, 2]).array.tolist() == [[[[1, 12, 23, 30]]]]
    assert result("Col2Im", columns, [1, 3], [1, 2], pads=(0, 1, 0, 0)).array.tolist() == [[[[12, 23, 30]]]]


def test_col2im_permits_rounding_but_no_lost_term():
    y = result("Col2Im", np.float16([[[1, 0.1], [0.7, 1]]]), [1, 3], [1, 2])
    assert matches(y, np.float16([[[[1, 0.8, 1]]]]) + np.float16([0, 0.0005, 0]))
    assert not matches(y, np.float16([[[[1, 0.7, 1]]]]))


@pytest.mark.parametrize(("dtype", "large"), [("int8", 100), ("float16", 60000)])
def test_a_sum_of_blocks_that_overflows_is_left_open(dtype, large):
    y = result("Col2Im", np.array([[[1, large], [large, 1]]], dtype), [1, 3], [1, 2])
    assert np.isinf(y.tolerance).ravel().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("opset", "operands", "attrs"),
    [
        (6, (), {"height_scale": 1.0, "width_scale": 2.0}),
        (7, (), {"scales": (1.0, 1.0, 1.0, 2.0)}),
        (9, (np.float32([1, 1, 1, 2]),), {}),
    ],
)
def test_upsample_has_one_meaning_and_one_step_in_each_form(opset, operands, attrs):
    trial = Trial(case_of("Upsample", np.float32([[[[1, 2]]]]), *operands, opset=opset, **attrs))
    assert trial.expected[0].tolist() == [[[[1, 1, 2, 2]]]]
    plan = trial.lifted()
    assert plan.steps[0].attrs == {"scales": (1, 1, 1, 2)}
    assert from_plan(plan).case.nodes[0].attrs == attrs


def test_upsample_is_neither_drawn_nor_tried_where_it_is_deprecated():
    scope = Scope(["Upsample"])
    assert {scope.seeded(2, index).opset for index in range(100)} == {7, 8, 9}
    (context,) = drawn("upsample", 1)[0].steps
    assert not any(map(refit, OPSET.ways_to(context, "10")))


@pytest.mark.parametrize(
    ("error", "op", "shape", "operands", "more"),
    [
        (Invalid, "DepthToSpace", (1, 6, 1, 1), (), {"blocksize": 2}),
        (Invalid, "SpaceToDepth", (1, 1, 2, 3), (), {"blocksize": 2}),
        (Invalid, "SpaceToDepth", (1, 1, 2, 2), (), {"blocksize": 0}),
        (Invalid, "Upsample", (1, 1, 2), (), {"scales": (1, 1, 0.5), "opset": 7}),
        (Invalid, "Col2Im", (1, 2, 2), ([1, 4], [1, 2]), {}),
        (Invalid, "CenterCropPad", (2, 2), ([1],), {"axes": (2,)}),
        (Invalid, "MaxUnpool", (1, 1, 1), ([[[2]]],), {"kernel_shape": (2,)}),
        (Undefined, "CenterCropPad", (2, 2), ([1, 1],), {"axes": (1, -1)}),
        (Unknown, "Col2Im", (1, 2, 3), ([4], [2]), {}),
    ],
)
def test_a_model_without_an_answer_is_declined(error, op, shape, operands, more):
    with pytest.raises(error):
        result(op, np.ones(shape, np.float32), *operands, **more)


def test_a_tied_maximum_may_return_to_either_position(trial_of):
    graph = """g (float[1,1,3] x) => (float[1,1,3] y) {
        t, i = MaxPool<kernel_shape=[2]>(x)
        y = MaxUnpool<kernel_shape=[2]>(t, i) }"""
    (y,) = trial_of(graph, [[[5, 5, 1]]]).truth.answers[0].outputs
    assert matches(y, np.float32([[[5, 5, 0]]])) and matches(y, np.float32([[[0, 5, 0]]]))
    assert not matches(y, np.float32([[[5, 0, 0]]])) and not matches(y, np.float32([[[5, 5, 5]]]))


def test_one_nan_at_an_index_is_no_clash():
    y = result("MaxUnpool", [[[np.nan]]], [[[1]]], kernel_shape=(2,))
    assert y.tolerance is None and matches(y, np.float32([[[0, np.nan]]]))


def test_drawn_indices_stay_distinct_and_in_their_windows_after_an_edit():
    trials = [trial for trial in drawn("unpool", 60) if len(trial.plan.steps[0].inputs) == 2]
    assert len(trials) > 20
    for trial in trials:
        (context,) = refit(resized(trial.plan, 2, 5)).steps
        indices = context.value(context.step.inputs[1])
        assert len(np.unique(indices)) == indices.size and lie_in_windows(indices, context.axes)


def test_unpooling_puts_each_maximum_back_where_it_was():
    for trial in drawn("pool-unpool", 30):
        pool, unpool = (context for context in trial.steps if context.step.op != "Relu")
        assert unpool.step.inputs[1] == pool.step.outputs[1] not in trial.plan.outputs
        assert unpool.y.shape == pool.x.shape and unpool.y.any()
        assert ((unpool.y == pool.x) | (unpool.y == 0)).all()


def test_a_pool_and_its_unpooling_reduce_to_the_unpooling():
    for trial in drawn("pool-unpool", 3):
        least = minimize(trial, lambda trial: trial.plan.steps[-1].op == "MaxUnpool", 200)
        assert len(least.plan.steps) == 1


@pytest.mark.parametrize(
    ("pattern", "op"), [("pixel-shuffle", "DepthToSpace"), ("pixel-unshuffle", "SpaceToDepth")]
)
def test_a_spelt_out_shuffle_is_mostly_that_op_and_at_times_just_misses_it(pattern, op):
    found = Counter()
    for trial in drawn(pattern, 60):
        onnx.checker.check_model(trial.model, full_check=True)
        first, last = (context for context in trial.steps if context.step.op == "Reshape")
        block = first.y.shape[2 if op == "DepthToSpace" else 3]
        results = {mode: result(op, first.x, blocksize=block, mode=mode, opset=28) for mode in MODES}
        found[next((mode for mode, y in results.items() if matches(y, last.y)), "neither")] += 1
    assert min(found[kind] for kind in (*MODES, "neither")) >= 8, found


@pytest.mark.parametrize("pattern", ["unpool", "col2im"])
def test_a_picture_outlines_all_that_an_output_element_comes_from(pattern):
    for trial in drawn(pattern, 30):
        (context,) = trial.steps
        op, sem = OPS[context.step.op], Semantics(trial.case.opset, {})
        at = np.unravel_index(np.abs(context.y).argmax(), context.y.shape)
        outlined = np.ix_(*(np.array(along, int) for along in op.elements_behind(context, sem, at)))
        x = np.zeros_like(context.x)
        x[outlined] = context.x[outlined]
        node = trial.case.nodes[-1]
        operands = [Value(trial.truth.values[name]) for name in node.inputs[1:] if name]
        assert op.evaluate(sem, node, Value(x), *operands)[0].array[at] == context.y[at]


def test_a_small_max_size_leaves_out_the_ops_that_need_more():
    scope = Scope(patterns=PATTERNS["depth-space"], max_size=3)
    assert {scope.seeded(2, index).steps[0].op for index in range(20)} == {"SpaceToDepth"}
