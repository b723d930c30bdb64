"""The numeric neighbours: what they compute, and that the forms which optimizers get wrong are drawn."""

from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from padfuzz.export.evaluator import FUNCTIONS, compute
from padfuzz.interpreter import Invalid
from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.judge.compare import all_match
from padfuzz.model.edits import retyped
from padfuzz.model.plan import SWAPPED, Tensor
from padfuzz.ops import DRAWN
from padfuzz.plans.features import FEATURES, features_at
from padfuzz.reduce.driver import minimize
from padfuzz.reduce.refit import refit
from padfuzz.strategies._patterns import PATTERNS
from padfuzz.strategies._scope import Scope

TRAINING = """g (float[2,1,2] x) => (float[2,1,2] y, float[1] m, float[1] v)
    <float[1] gamma = {2}, float[1] beta = {1}, float[1] mean = {8}, float[1] variance = {2}>
    { y, m, v = BatchNormalization <training_mode = 1, momentum = 0.75, epsilon = 0.0>
        (x, gamma, beta, mean, variance) }"""


def parsed(graph, opset=15):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {graph}')


def permits(trial, *outputs):
    (answer,) = trial.truth.answers
    pairs = zip(outputs, trial.expected, strict=True)
    return all_match(answer.outputs, [np.array(y, like.dtype).reshape(like.shape) for y, like in pairs])


@cache
def drawn(pattern, count=100):
    scope = Scope(patterns=PATTERNS[pattern])
    return [from_plan(scope.seeded(5, index)) for index in range(count)]


def described_step(context):
    return {(f.id, f.read(context)) for f in features_at(context, 0)}


def described(trial):
    return set().union(*map(described_step, trial.steps))


def having(pattern, id, value="yes"):
    trials = [trial for trial in drawn(pattern) if (id, value) in described(trial)]
    assert trials
    return trials


def test_training_normalizes_by_the_input_and_blends_the_population_variance():
    trial = Trial.of(parsed(TRAINING), {"x": np.float32([[[2, 2]], [[6, 6]]])})
    assert permits(trial, [-1, -1, 3, 3], 7, 2.5)
    assert not permits(trial, [-1, -1, 3, 3.001], 7, 2.5)
    assert not permits(trial, [-1, -1, 3, 3], 7, 1.5 + 4 / 3)  # The sample variance.
    assert not permits(trial, [-1, -1, 3, 3], 5, 3.5)  # The momentum on the wrong side.


def test_running_statistics_outside_training_are_invalid():
    with pytest.raises(Invalid, match="only in training"):
        Trial.of(parsed(TRAINING.replace("mode = 1", "mode = 0")), {"x": np.ones((2, 1, 2), "float32")})


def test_both_witnesses_agree_on_training():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    x = np.random.RandomState(0).normal(50, 3, (2, 1, 2)).astype("float32")
    model = parsed(TRAINING)
    (answer,) = Trial.of(model, {"x": x}).truth.answers
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert all_match(answer.outputs, session.run(None, {"x": x}))
    assert all_match(answer.outputs, ReferenceEvaluator(model).run(None, {"x": x}))


def test_a_float16_product_on_the_grid_shows_an_error_of_one():
    graph = "g (float16[1,32] a, float16[32,1] b) => (float16[1,1] y) { y = Gemm(a, b) }"
    trial = Trial.of(
        parsed(graph), {"a": np.full((1, 32), 5, "float16"), "b": np.full((32, 1), 3, "float16")}
    )
    assert permits(trial, 480)
    assert not permits(trial, 481)


def test_max_carries_the_tolerance_of_any_operand_and_leaves_a_nan_open():
    graph = "g (float[2] a, float b) => (float[2] y) { r = Sqrt(b) y = Max(a, r) }"
    trial = Trial.of(parsed(graph), {"a": np.float32([0, np.nan]), "b": np.array(2, "float32")})
    assert permits(trial, [np.nextafter(np.sqrt(np.float32(2)), np.float32(2)), 77])
    assert not permits(trial, [1.415, 77])


@pytest.mark.parametrize(
    ("pattern", "id"),
    [
        ("unusual-normalization", "training"),
        ("unusual-normalization", "running_statistics"),
        ("qdq-constant", "qdq_half_scales"),
        ("qdq-constant", "qdq_no_zero_point"),
        ("qdq-constant", "qdq_types_differ"),
    ],
)
def test_a_rare_form_is_drawn_and_can_be_taken_away(pattern, id):
    feature = FEATURES[id]
    contexts = [c for trial in having(pattern, id) for c in trial.steps if feature in c.op.features]
    edits = [(c, plan) for c in contexts if feature.read(c) == "yes" for plan in feature.ways_to(c, "no")]
    results = [(context.index, refit(plan)) for context, plan in edits]
    assert {feature.read(trial.steps[index]) for index, trial in results if trial} == {"no"}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_statistics_keep_a_type_of_their_own_when_the_data_gets_another(dtype):
    for trial in having("unusual-normalization", "own_types", "statistics")[:5]:
        index = next(c.index for c in trial.steps if ("own_types", "statistics") in described_step(c))
        context = refit(retyped(trial.plan, trial.steps[index].x.dtype.name, dtype)).steps[index]
        assert context.x.dtype == dtype != context.step.inputs[3].dtype


@pytest.mark.parametrize(
    ("id", "value"), [("training", "yes"), ("own_types", "scale"), ("own_types", "both")]
)
def test_reduction_keeps_a_rare_form_only_if_it_is_needed(id, value):
    trial = having("unusual-normalization", id, value)[0]
    needed = minimize(trial, lambda other: (id, value) in described(other), 300)
    assert [step.op for step in needed.plan.steps] == ["BatchNormalization"]
    unneeded = minimize(trial, lambda other: other.plan.steps[-1].op == "BatchNormalization", 300)
    assert id not in dict(described(unneeded))


def test_a_users_model_keeps_its_mixed_types_through_repair():
    for trial in having("unusual-normalization", "own_types", "scale")[:3]:
        read = Trial.of(onnx.load_model_from_string(trial.model), trial.case.inputs)
        context = refit(read.lifted()).steps[1]
        assert [context.value(x).dtype == context.x.dtype for x in context.step.inputs[1:]] == [
            False,
            False,
            True,
            True,
        ]


def test_bounds_are_drawn_that_cross_and_that_do_not():
    pairs = [trial for trial in drawn("min-max") if len({step.op for step in trial.plan.steps}) == 2]
    assert {FEATURES["bounds_cross"].read(trial.steps[1]) for trial in pairs} == {"no", "yes"}


def test_a_neutral_constant_is_drawn_where_the_node_may_not_be_dropped():
    contexts = [context for trial in drawn("neutral-inside") for context in trial.steps]
    neutral = [c for c in contexts if c.op.swappable and FEATURES["neutral_constant"].read(c) == "yes"]
    assert {c.step.op for c in neutral if c.y.shape != c.x.shape} == {"Add", "Sub", "Mul", "Div"}
    assert {c.step.op for c in neutral if SWAPPED in c.attrs} == {"Add", "Sub", "Mul", "Div"}


@pytest.mark.parametrize("pattern", ["cast-cast", "integer-casts", "overflowing-cast"])
def test_dropping_the_middle_cast_often_shows(pattern):
    trials = drawn(pattern, 140)  # About 40 of them have one graph.
    with np.errstate(over="ignore"):
        shown = [
            not permits(t, t.steps[-2].x.astype(t.steps[-1].y.dtype)) for t in trials if t.expected[1:] == []
        ]
    assert sum(shown) >= 5


def test_any_float_op_may_sit_between_quantizing_nodes():
    (pattern,) = PATTERNS["dq-any-q"]
    left_out = set(DRAWN) - {name for use in pattern.steps for name in use.names}
    assert left_out == {"ConvInteger", "QLinearConv", "NobodyDefinesThis"}


def test_a_second_operand_is_quantized_apart_from_the_first():
    pairs = set()
    for trial in drawn("qdq-constant"):
        operand = trial.plan.steps[2].operand(1)
        if isinstance(operand, Tensor) and operand.quantized:
            pairs.add((trial.steps[0].y.dtype.name, operand.quantized.dtype))
    assert len(pairs) == 4


@pytest.mark.parametrize("group", ["numeric", "qdq-constant", "qdq-join"])
def test_the_exported_interpreter_agrees(group):
    scope = Scope(patterns=PATTERNS[group])
    for index in range(200 if group == "numeric" else 30):
        plan = scope.seeded(5, index)
        if plan.pattern.startswith("pool"):  # tests/export/test_meaning.py has the ops with several readings.
            continue
        trial = from_plan(plan._replace(spelling=plan.spelling._replace(empty_names=index % 2 == 0)))
        model = onnx.load_model_from_string(trial.model)
        with np.errstate(all="ignore"):
            outputs = compute(model, trial.case.inputs, FUNCTIONS, "plain")
        assert any(all_match(answer.outputs, outputs) for answer in trial.truth.answers), plan


def test_the_exported_interpreter_feeds_an_initializer_only_if_it_is_a_graph_input():
    inputs = {"x": np.float32([1]), "b": np.float32([5])}
    body = "=> (float[1] y) <float[1] b = {2}> { y = Max(x, b) }"
    assert compute(parsed(f"g (float[1] x, float[1] b) {body}"), inputs, FUNCTIONS, "plain")[0] == 5
    assert compute(parsed(f"g (float[1] x) {body}"), inputs, FUNCTIONS, "plain")[0] == 2
