"""GridSample, RoiAlign and AffineGrid: answers worked out by hand, their tolerances, and their edits."""

import numpy as np
import onnx
import onnxruntime
import pytest

from padfuzz.export.evaluator import FUNCTIONS, compute
from padfuzz.interpreter import Invalid, Value, interpret
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.compare import all_match, matches
from padfuzz.like.values import with_plain_constants
from padfuzz.model.case import Case, Node
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.ops import DRAWN
from padfuzz.ops.core.semantics import Semantics
from padfuzz.plans.features import DATA, DTYPE, OPSET
from padfuzz.reduce.driver import minimize
from padfuzz.reduce.refit import refit
from padfuzz.reports.scene import scene_of
from padfuzz.strategies._patterns.sampling import SAMPLING_NODES
from padfuzz.strategies._scope import Scope
from padfuzz.triage.predict import changes_answer

ROW = np.float32([[[[10, 20, 70, 40]]]])
IMAGE = np.random.default_rng(0).standard_normal((1, 2, 9, 12)).astype(np.float32)


def solved(op, *operands, opset=20, strict=False, **attrs):
    inputs = {f"x{i}": x for i, x in enumerate(operands)}
    return interpret(Case(opset, [Node(op, tuple(inputs), ("y",), attrs)], inputs, {}, ("y",)), strict=strict)


def along_the_row(*coordinates, x=ROW, **attrs):
    return solved("GridSample", x, np.float32([[[[at, 0] for at in coordinates]]]), **attrs)


def pooled(x1, x2, **attrs):
    return solved("RoiAlign", ROW, np.float32([[x1, 0, x2, 1]]), np.int64([0]), **attrs)


def permits(truth, *values):
    outputs = [answer.outputs[0] for answer in truth.answers]
    return any(matches(y, np.array(values, y.array.dtype).reshape(y.array.shape)) for y in outputs)


def values_of(truth):
    return [answer.outputs[0].array.ravel().tolist() for answer in truth.answers]


def by_onnxruntime(trial):
    return onnxruntime.InferenceSession(trial.model).run(None, trial.case.inputs)


def trial_from(graph, opset=20, **inputs):
    return Trial.of(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> {graph}'), inputs)


@pytest.fixture(scope="module")
def drawn():
    scope = Scope(opsets=range(10, 23), patterns=SAMPLING_NODES)
    return [from_plan(scope.seeded(5, index)) for index in range(240)]


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({}, [0, 5, 45, 20, 0]),
        ({"align_corners": 1}, [2.5, 10, 45, 40, 0]),
        ({"padding_mode": "border"}, [10, 10, 45, 40, 10]),
        ({"padding_mode": "reflection"}, [15, 10, 45, 40, 55]),
        ({"padding_mode": "reflection", "align_corners": 1}, [17.5, 10, 45, 40, 62.5]),
    ],
)
def test_grid_sample_pads_and_aligns(attrs, expected):
    assert values_of(along_the_row(-1.5, -1, 0, 1, -3.5, **attrs)) == [expected]


def test_modes_have_the_names_of_their_opset():
    assert values_of(along_the_row(0, mode="bicubic", opset=16)) == values_of(along_the_row(0, mode="cubic"))
    for mode, opset in (("cubic", 19), ("bilinear", 20)):
        with pytest.raises(Invalid, match="mode must be one of"):
            along_the_row(0, mode=mode, opset=opset)


def test_a_tie_goes_to_the_even_index_once_the_text_says_so():
    for settled in ({"opset": 20}, {"opset": 16, "strict": True}):
        truth = along_the_row(-0.5, 0, mode="nearest", **settled)
        assert permits(truth, 10, 70) and not permits(truth, 20, 70) and not permits(truth, 10, 20)
    truth = along_the_row(-0.5, 0, mode="nearest", opset=16)
    assert permits(truth, 20, 20) and not permits(truth, 15, 70)


def test_cubic_at_the_border_is_open_only_outside():
    border = {"mode": "cubic", "padding_mode": "border"}
    assert values_of(along_the_row(1.125, **border)) == [[38.9453125], [40]]
    assert values_of(along_the_row(1, **border)) == [[37.1875]]


def test_a_huge_coordinate_is_judged_and_one_that_is_not_finite_is_not():
    truth = along_the_row(1e10, np.nan, 0, padding_mode="border")
    assert permits(truth, 40, 123, 45) and not permits(truth, 40.1, 123, 45)
    assert truth.ambiguities == {"sample-nowhere"}


def test_a_huge_coordinate_has_no_certain_reflection():
    assert permits(along_the_row(2.0**70, mode="nearest", padding_mode="reflection"), 123)


def test_a_position_that_float16_rounds_on_the_way_is_not_exact():
    """The position, -1499, is a float16. But (-1000 + 1) * 3 is none."""
    x, grid = np.array([[[1, 2, 3]]], np.float16), np.array([[[-1000]]], np.float16)
    truth = solved("GridSample", x, grid, padding_mode="reflection")
    assert all_match(truth.answers[0].outputs, [np.array([[[3]]], np.float16)])


def test_an_infinity_leaves_only_its_own_channel_open():
    x = np.concatenate([ROW, ROW * np.inf], 1)
    assert permits(along_the_row(0, x=x), 45, np.nan) and not permits(along_the_row(0, x=x), 44, np.nan)


def test_a_box_is_shifted_by_default_from_opset_16():
    assert values_of(pooled(1, 2, opset=16)) == [[20]]
    assert values_of(pooled(1, 2, opset=10)) == [[45]]
    assert values_of(pooled(1, 2, coordinate_transformation_mode="output_half_pixel")) == [[45]]
    assert values_of(pooled(4, 8, spatial_scale=0.25)) == [[20]]


def test_the_number_of_samples_follows_the_size_of_a_bin():
    assert values_of(pooled(0, 4)) == values_of(pooled(0, 4, sampling_ratio=0)) == [[35]]
    assert values_of(pooled(0, 4, sampling_ratio=1)) == [[45]]


def test_max_may_follow_the_node_test_unless_the_text_is_demanded():
    assert values_of(pooled(1.5, 2.5, mode="max")) == [[45], [35]]
    assert values_of(pooled(1.5, 2.5, mode="max", strict=True)) == [[45]]


def test_odd_boxes():
    assert values_of(pooled(1, 1.5)) == [[17.5]]
    assert values_of(pooled(1, 1.5, opset=10)) == [[45], [32.5]]
    assert values_of(pooled(6, 7)) == [[0], [40]]
    assert values_of(pooled(2, 2, sampling_ratio=2)) == [[45]]
    for truth in (pooled(2, 2), pooled(3, 1, sampling_ratio=2)):
        assert truth.ambiguities == {"roi-empty"} and permits(truth, np.nan)
    assert solved("RoiAlign", ROW, np.zeros((0, 4), "f"), np.int64([])).values["y"].shape == (0, 1, 1, 1)
    with pytest.raises(Invalid, match="within the batch"):
        solved("RoiAlign", ROW, np.float32([[0, 0, 1, 1]]), np.int64([1]))


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_a_computed_grid_is_judged_sharply(mode):
    def transformer(shift):
        return trial_from(
            f"""g (float[1,2,9,12] x) => (float[1,2,7,5] y)
            <float[1,2,3] theta = {{0.83, -0.41, {shift}, 0.37, 0.91, -0.13}}, int64[4] size = {{1,2,7,5}}>
            {{ grid = AffineGrid(theta, size) y = GridSample<mode="{mode}">(x, grid) }}""",
            x=IMAGE,
        )

    trial = transformer(0.1)
    (answer,) = trial.truth.answers
    assert all_match(answer.outputs, by_onnxruntime(trial))
    assert not all_match(answer.outputs, transformer(0.15 if mode == "nearest" else 0.101).expected)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_every_grid_within_its_tolerance_gives_a_permitted_output(mode, padding):
    rng = np.random.default_rng(2)
    grid = rng.uniform(-1.4, 1.4, (1, 20, 20, 2)).astype(np.float32)
    node = Node("GridSample", (), (), {"mode": mode, "padding_mode": padding})

    def sampled(points):
        return DRAWN["GridSample"].evaluate(Semantics(20, {}), node, Value(IMAGE), points)[0]

    y = sampled(Value(grid, np.full(grid.shape, 0.01)))
    for _ in range(4):
        moved = grid + rng.choice(np.float32([-0.01, 0.01]), grid.shape)
        assert matches(y, sampled(Value(moved)).array)
    assert not matches(y, sampled(Value(grid + np.float32(0.1))).array)


def test_the_tolerance_of_a_computed_box_reaches_the_output():
    trial = trial_from(
        """g (float[1,2,9,12] x, float[1,4] a) => (float[1,2,1,1] y) <int64[1] i = {0}>
        { b = Sqrt(a) y = RoiAlign<sampling_ratio=2>(x, b, i) }""",
        x=IMAGE,
        a=np.float32([[2, 3, 50, 41]]),
    )
    (y,) = trial.truth.answers[0].outputs
    assert matches(y, by_onnxruntime(trial)[0]) and y.tolerance.max() < 1e-3


def test_the_exported_evaluator_agrees(drawn):
    for trial in drawn:
        with np.errstate(all="ignore"):
            outputs = compute(onnx.load_model_from_string(trial.model), trial.case.inputs, FUNCTIONS, "plain")
        assert all_match(trial.truth.answers[0].outputs, outputs), trial.plan


@pytest.mark.parametrize("op", ["GridSample", "RoiAlign"])
def test_each_misreading_shows_in_a_drawn_case(op):
    scope = Scope([op], opsets=range(10, 23), patterns=SAMPLING_NODES)
    unseen = [m.name for m in DRAWN[op].misreadings]
    for index in range(2000):
        trial = from_plan(scope.seeded(5, index), strict=True)
        unseen = [name for name in unseen if not changes_answer(name, trial)]
        if not unseen:
            break
    assert unseen == []


def test_a_fed_grid_keeps_its_values_and_is_reduced_to_the_point_that_matters():
    grid = np.random.default_rng(1).uniform(-0.8, 0.8, (1, 6, 6, 2)).astype(np.float32)
    grid[0, 4, 3, 0] = -1.3
    graph = """g (float[1,2,9,12] x, float[1,6,6,2] grid) => (float[1,2,6,6] y) <float k = {2}>
    { t = Mul(x, k) y = GridSample<mode="bilinear">(t, grid) }"""
    trial = from_plan(trial_from(graph, 16, x=IMAGE, grid=grid).lifted())
    first, sampling = trial.steps
    edits = [*DATA.ways_to(first, "negative"), *OPSET.ways_to(sampling, "20"), *DTYPE.ways_to(first, "int8")]
    edits.append(sampling.replaced(with_plain_constants(sampling.step)))
    for plan in edits:
        np.testing.assert_array_equal(refit(plan).steps[1].step.inputs[1].array(), grid)

    def reads_left_of_the_image(trial):
        context = trial.steps[-1]
        return context.step.op == "GridSample" and (context.value(context.step.inputs[1])[..., 0] < -1).any()

    least = minimize(trial, reads_left_of_the_image, 300)
    assert least.steps[0].x.size == 1
    assert least.plan.steps[0].inputs[1].array().ravel().tolist() == [-2, 0]


def test_a_computed_grid_is_reduced_to_a_constant():
    graph = """g (float[1,2,9,12] x) => (float[1,2,2,9] y) <int64[4] s = {1,9,12,2}, float k = {0.25}>
    { r = Reshape(x, s) grid = Mul(r, k) y = GridSample(x, grid) }"""
    trial = from_plan(trial_from(graph, x=IMAGE).lifted())
    least = minimize(trial, lambda trial: trial.plan.steps[-1].op == "GridSample", 300)
    assert list(least.plan.feeds) == ["x"] and least.plan.steps[0].inputs[1].array().size <= 2


def box_plan(opset):
    operands = ("x", literal([[2, 0, 6, 2]], "float32"), literal([1], "int64"))
    step = Step("RoiAlign", operands, ("y",), {"spatial_scale": 0.5, "output_width": 2})
    return Plan(opset, {"x": Tensor((2, 1, 2, 5), "float32")}, (step,), ("y",))


@pytest.mark.parametrize(("old", "new"), [(10, 16), (22, 13)])
def test_a_box_covers_the_same_elements_at_another_opset(old, new):
    trial = from_plan(box_plan(old))
    (moved,) = OPSET.ways_to(trial.steps[0], str(new))
    assert all_match(trial.truth.answers[0].outputs, from_plan(moved).expected)


def test_a_picture_outlines_what_the_wrong_bin_reads_and_shows_the_box():
    trial = from_plan(box_plan(10))
    wrong = trial.expected[0].copy()
    wrong[0, 0, 0, 1] += 1
    panels = {panel.title: panel for panel in scene_of(trial, [wrong]).panels}
    outlined = np.argwhere(panels["What RoiAlign reads"].outlined).tolist()
    assert outlined == [[1, 0, 0, 2], [1, 0, 0, 3], [1, 0, 1, 2], [1, 0, 1, 3]]
    assert panels["Its rois"].values.tolist() == [[2, 0, 6, 2]]
