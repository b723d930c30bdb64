"""Each way of writing a plan shows in the model, keeps the answer, and is read back as the same feature."""

import numpy as np
import onnx
import pytest

from padfuzz.interpreter.trial import Trial, from_plan, try_from_plan
from padfuzz.model.edits import with_spelling, with_step
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.plans.features import FEATURES, features_at
from padfuzz.plans.spellings import every_decoy

WEIGHTS, VECTOR = Tensor((2, 2, 2), "float32", "weights"), Tensor((2,), "float32", "weights")
CONV = Step("Conv", ("x", WEIGHTS), ("t",), {})
NORM = Step("BatchNormalization", ("t", *[VECTOR] * 4), ("y",), {})
RELU = Step("Relu", ("x",), ("y1",), {})
PLAIN = Plan(18, {"x": Tensor((1, 2, 3), "float32", "mixed")}, (CONV, NORM, RELU), ("y", "y1"))
SYMBOLIC = PLAIN._replace(symbolic=True)


def with_mean(storage):
    return with_step(PLAIN, 1, NORM.with_storages({1: "initializer", 3: storage}))


SPELT = [
    (with_mean("input"), {"stored_apart": "fourth"}, "float[2] mean)"),
    (with_mean("default"), {"stored_apart": "fourth", "input_defaults": "yes"}, "float[2] mean =  {0,0}"),
    (with_mean("computed"), {"stored_apart": "fourth", "computed_constants": "yes"}, "mean = Identity"),
    (with_spelling(SYMBOLIC, open_axes="batch"), {"open_axes": "batch"}, "float[x_0,2,3] x"),
    (with_spelling(SYMBOLIC, open_axes="last"), {"open_axes": "last"}, "float[1,2,x_2] x"),
    (with_spelling(SYMBOLIC, open_axes="rank"), {"open_axes": "rank"}, "int64[x_rank] x_sizes"),
    (with_spelling(SYMBOLIC, unnamed_sizes=True), {"unnamed_sizes": "yes"}, "float[?,2,?] x"),
    (with_spelling(PLAIN, value_info="symbolic"), {"value_info": "symbolic"}, "float[t_0,t_1,t_2] t"),
    (
        with_spelling(PLAIN._replace(declared=True), value_info="absent"),
        {"value_info": "absent"},
        "[1,2,2] y",
    ),
    (with_spelling(PLAIN, empty_names=True), {"empty_names": "yes"}, 'Conv (x, w, "")'),
    (with_spelling(PLAIN, explicit_defaults=True), {"explicit_defaults": "yes"}, "training_mode: int = 0"),
    (PLAIN._replace(steps=(RELU, CONV, NORM)), {"reordered": "yes"}, "Relu (x)\n   t = Conv"),
    (with_spelling(PLAIN, decoys=every_decoy(PLAIN)), {"clashing_names": "yes"}, "float[1] w_bias"),
]
each_spelling = pytest.mark.parametrize(("plan", "features", "text"), SPELT, ids=[str(s[1]) for s in SPELT])


def rare_features(trial):
    return {f.id: f.read(c) for c in trial.steps for f in features_at(c, main=0) if f.only_if_used}


def test_a_plain_plan_is_described_by_no_spelling():
    assert rare_features(from_plan(PLAIN)) == rare_features(from_plan(SYMBOLIC)) == {}


@each_spelling
def test_a_spelling_shows_in_a_valid_model_with_the_same_answer(plan, features, text):
    trial = from_plan(plan)
    onnx.checker.check_model(trial.model, full_check=True)
    assert text in onnx.printer.to_text(onnx.load_model_from_string(trial.model))
    assert rare_features(trial) == features
    for y, plain in zip(trial.expected, from_plan(PLAIN).expected, strict=False):
        np.testing.assert_array_equal(y, plain)


@each_spelling
def test_a_spelling_survives_being_saved_and_lifted(plan, features, text):
    trial = from_plan(plan)
    read = Trial.of(onnx.load_model_from_string(trial.model), trial.case.inputs)
    assert rare_features(from_plan(read.lifted())) == features


@each_spelling
def test_each_spelling_feature_can_be_taken_away(plan, features, text):
    for id in features:
        feature = FEATURES[id]
        context = next(c for c in from_plan(plan).steps if feature.read(c) != feature.values[0])
        plainer = try_from_plan(next(iter(feature.ways_to(context, feature.values[0]))))
        assert id not in rare_features(plainer)


def test_sizes_that_follow_a_symbolic_input_are_declared_by_symbols():
    model = onnx.load_model_from_string(from_plan(SYMBOLIC._replace(declared=True)).model)
    assert "(float[x_0,2,y_2] y, float[x_0,2,x_2] y1)" in onnx.printer.to_text(model)


def test_a_default_invites_a_rewrite_but_keeps_a_shape():
    steps = (Step("Mul", ("x", VECTOR), ("t",), {}), Step("Reshape", ("t",), ("y",), {"shape": (1, 2)}))
    steps = tuple(step._replace(constants="default") for step in steps)
    case = from_plan(Plan(13, {"x": VECTOR}, steps, ("y",))).case
    assert {name: x.tolist() for name, x in case.initializers.items()} == {"c": [1, 1], "shape": [1, 2]}
    assert (case.inputs["c"].tolist(), case.inputs["shape"].tolist()) == ([1, 2], [1, 2])


def test_an_emptied_input_is_named():
    trial = from_plan(with_spelling(PLAIN, empty_names=True))
    assert FEATURES["empty_names"].exactly(trial.steps[0]) == 'Conv\'s B set to ""'
