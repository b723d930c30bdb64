"""A report names a condition only if some case shows that it matters."""

import numpy as np
import pytest
from onnx import numpy_helper
from planted import plant

from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.model.plan import Plan, Quantization, Step, Tensor, literal
from padfuzz.plans.features import FEATURES, RANK
from padfuzz.triage.budget import SLOW, THOROUGH
from padfuzz.triage.evidence import ByNames
from padfuzz.triage.learn.bystanders import _is_unproven
from padfuzz.triage.learn.controls import _drop_too_narrow_words
from padfuzz.triage.learn.fault import FaultTest
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location, as_plan
from padfuzz.triage.names import names_that_matter
from padfuzz.triage.pipeline import explain
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.reduce import Keep
from padfuzz.triage.trigger import Key, ValueBound

RIGHT = plant("runtime", [])
MESSAGE = "two nodes of this graph have come to share one buffer"


def cause_of(prober, trial):
    return explain(prober, prober.mismatch(trial), Keep(op_and_kind=True)).cause


def first_step(model, inputs):
    return as_plan(Trial.of(model, inputs)).steps[0]


def wrong_if(op, holds):
    """A runtime whose outputs are off by 100 if a case starts with this op, and `holds` is true of it."""

    def run(model, inputs):
        step = first_step(model, inputs)
        is_wrong = step.step.op == op and holds(step)
        return [y + y.dtype.type(100) if is_wrong else y for y in RIGHT(model, inputs)]

    return run


class TellsNothing(FaultTest):
    def outcome(self, case):
        return Outcome.UNCLEAR


def study_of(trial):
    return TriggerStudy(Location.of(trial), TellsNothing(), THOROUGH)


def spare(study, id, value):
    """Notes that the example has passed with this value of a feature."""
    key = Key(0, FEATURES[id])
    study.trigger[key].harmless.append(value)
    study.trigger.mark_needs()
    study.spared[ValueBound(key, value)] = next(study.example.with_value(key, value))
    return key


def test_one_varied_case_does_not_show_that_the_simplest_value_matters(node):
    def pool(kernel, *pads):
        return node("AveragePool", (1, 1, 1), kernel_shape=(kernel,), pads=pads, count_include_pad=1)

    study = study_of(pool(1, 0, 1))
    study.trigger.steps[0].conditions.append("window_in_padding")
    kernel = spare(study, "kernel", "gt1")  # That loses the condition too.
    study.passing.append(Location.of(pool(3, 3, 0)))
    assert _is_unproven(study, kernel)
    study.passing.append(Location.of(pool(2, 0, 2)))
    assert not _is_unproven(study, kernel)


def test_a_need_that_only_comes_with_a_condition_is_unproven(node):
    study = study_of(node("MaxPool", (1, 1, 3), kernel_shape=(2,), dilations=(2,)))
    study.trigger.steps[0].conditions.append("dilated_kernel")
    kernel = spare(study, "kernel", "1")
    assert not _is_unproven(study, kernel)  # The condition is no better known yet.
    study.passing += [Location.of(node("MaxPool", (1, 1, n), kernel_shape=(2,))) for n in (2, 3)]
    assert _is_unproven(study, kernel)


def test_a_rank_of_a_constant_that_could_not_be_lowered_is_unproven(node):
    study = study_of(node("Mul", (1,), literal([1, 1], "float32")))
    rank = Key(0, FEATURES["constant_rank"])
    study.trigger[rank].harmless.append("lower")
    spare(study, "neutral_constant", "no")
    assert _is_unproven(study, rank)


@pytest.mark.parametrize(("harmless", "is_unproven"), [("2", True), ("3", False)])
def test_a_rank_is_unproven_unless_the_next_one_is_harmless(node, harmless, is_unproven):
    study = study_of(node("Relu", (1, 1, 1, 1)))
    assert _is_unproven(study, spare(study, "rank", harmless)) == is_unproven


def test_a_setting_is_kept_if_the_example_is_declined_without_it(prober_of, node, monkeypatch):
    def run(model, inputs):
        step = first_step(model, inputs)
        if step.step.op != "AveragePool":
            raise NotImplementedError("this op")
        if not step.attrs.get("auto_pad", "").startswith("SAME"):
            if any(begin != end for begin, end in step.pads):
                raise NotImplementedError("uneven pads")
            return RIGHT(model, inputs)
        return from_plan(step.edited(count_include_pad=1)).expected

    monkeypatch.setattr("padfuzz.triage.pipeline.budget_for", lambda *_: SLOW)
    cause = cause_of(prober_of(run), node("AveragePool", (1, 1, 1), kernel_shape=(2,), auto_pad="SAME_UPPER"))
    auto_pad = cause.trigger.steps[0].features["auto_pad"]
    assert cause.misreading and "absent" in auto_pad.unclear
    assert auto_pad.needed and not auto_pad.incidental


@pytest.mark.parametrize(("failing", "at_least"), [((6, 18), None), (range(6, 1000), 6)])
def test_a_size_is_a_threshold_only_if_larger_ones_fail_too(prober_of, node, failing, at_least):
    run = wrong_if("Conv", lambda c: c.step.inputs[1].shape[1] in failing)
    cause = cause_of(prober_of(run), node("Conv", (1, 6, 1), Tensor((1, 6, 1), "float32", "weights")))
    assert cause.trigger.steps[0].at_least.get("input_channels") == at_least


def test_a_fault_of_another_rank_does_not_refute_a_need(prober_of, node):
    def holds(c):
        pads_many_axes = sum(max(pair) > 0 for pair in c.pads) > 1
        return min(c.attrs["pads"]) < 0 or pads_many_axes

    cause = cause_of(prober_of(wrong_if("Pad", holds)), node("Pad", (2,), pads=(0, -1)))
    assert "positive" in cause.trigger.steps[0].features["pad_amounts"].harmless


def test_a_pad_on_the_first_axis_is_named(prober_of, node):
    run = wrong_if("Pad", lambda c: c.x.ndim == 4 and max(c.pads[0]) > 0)
    cause = cause_of(prober_of(run), node("Pad", (1, 1, 1, 1), pads=(0, 0, 0, 0, 1, 0, 0, 0)))
    assert cause.trigger.steps[0].conditions == ["pad_on_first_axis"]


@pytest.mark.parametrize(
    ("op", "attrs"), [("Pad", {"pads": (0, 0, 1, 0, 0, 0)}), ("Resize", {"scales": (1.0, 1.0, 2.0)})]
)
def test_a_full_list_of_axes_stays_full_at_another_rank(node, op, attrs):
    case = Location.of(node(op, (1, 1, 2), axes=(2, 1, 0), **attrs))
    assert next(case.with_value(case.at_main(RANK), "4")).main.attrs["axes"] == (3, 2, 1, 0)


@pytest.mark.parametrize("needs_an_input", [False, True])
def test_an_error_about_a_default_is_not_blamed_on_overriding_it(prober_of, needs_an_input):
    def run(model, inputs):
        stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        for clip in (each for each in model.graph.node if each.op_type == "Clip" and len(each.input) == 3):
            _, low, high = clip.input
            if stored.get(low, -np.inf) > stored.get(high, np.inf) and (low in inputs or not needs_an_input):
                raise ValueError(MESSAGE)
        return RIGHT(model, inputs)

    step = Step("Clip", ("x",), ("y",), {"min": np.float32(0), "max": np.float32(0)})
    plan = Plan(
        13, {"x": Tensor((1,), "float32")}, (step.with_storages({1: "default", 2: "initializer"}),), ("y",)
    )
    cause = cause_of(prober_of(run), from_plan(plan))
    assert ("overridable" in cause.title) == needs_an_input
    assert needs_an_input or "min above max" in cause.title


def test_clashing_names_are_blamed_for_a_wrong_shape_that_hides_another(prober_of):
    def run(model, inputs):
        names = [tensor.name.rstrip("_") for tensor in model.graph.initializer]
        if len(names) < 2:
            return RIGHT(model, inputs)
        return [y[None] if len(set(names)) < len(names) else y[None, None] for y in RIGHT(model, inputs)]

    steps = (
        Step("Add", ("x", literal([2], "float32")), ("t",), {}),
        Step("Add", ("t", literal([3], "float32")), ("y",), {}),
    )
    trial = from_plan(Plan(19, {"x": Tensor((1,), "float32")}, steps, ("y",)))
    assert cause_of(prober_of(run), trial).sighting == ByNames(["c", "c_"])


def test_three_clashing_names_are_blamed_for_one_output_although_another_stays_wrong(prober_of):
    def run(model, inputs):
        names = [tensor.name.rstrip("_") for tensor in model.graph.initializer]
        outputs = RIGHT(model, inputs)
        if len(names) < 3 or len(outputs) < 3:
            return outputs
        return [outputs[0] + np.float32(len(set(names)) < 3), outputs[1], outputs[2] + np.float32(1)]

    steps = tuple(Step("Add", ("x", literal([i + 2], "float32")), (f"y{i}",), {}) for i in range(3))
    prober = prober_of(run)
    trial = from_plan(Plan(19, {"x": Tensor((1,), "float32")}, steps, ("y0", "y1", "y2")))
    assert names_that_matter(prober, prober.mismatch(trial)) == ["c", "c_", "c__"]


def test_a_negative_alpha_shows_the_same_misreading_of_celu(prober_of, node):
    def run(model, inputs):
        step = first_step(model, inputs)
        if step.step.op != "Celu":
            return RIGHT(model, inputs)
        below = np.minimum(np.expm1(step.x / np.float64(step.attrs.get("alpha", 1))), 0)
        return [(np.maximum(step.x, 0) + below).astype(step.x.dtype)]

    cause = cause_of(prober_of(run), node("Celu", (1,), data="positive", alpha=-2.0))
    assert cause.misreading == "unscaled-celu"
    assert cause.trigger.steps[0].features["elu_alpha"].fails == ["lt1", "gt1", "negative"]


def quantized_conv(bias):
    """A Conv whose integer sums have the scale 2, with a float bias."""
    weights = literal([[[1]]], "float32")._replace(quantized=Quantization("int8", (1.0,), (0,)))
    steps = (
        Step("DequantizeLinear", ("x", literal(2, "float32"), literal(0, "uint8")), ("t",), {}),
        Step("Conv", ("t", weights, literal([bias], "float32")), ("y",), {}),
    )
    return from_plan(Plan(13, {"x": Tensor((1, 1, 1), "uint8")}, steps, ("y",)))


@pytest.mark.parametrize(("bias", "words"), [(1, "a bias that is no multiple of x_scale * w_scale"), (4, "")])
def test_a_bias_off_the_grid_of_the_sums_has_narrower_words(bias, words):
    assert Location.of(quantized_conv(bias)).exactly(Key(1, FEATURES["bias"])) == words


@pytest.mark.parametrize("is_another_fault", [False, True])
def test_narrower_words_need_not_fit_the_cases_of_another_fault(is_another_fault):
    class FailsOnce(FaultTest):
        def outcome(self, case):
            return Outcome.FAILS if case in self.failing_cases else Outcome.UNCLEAR

    study, test = study_of(quantized_conv(1)), FailsOnce()
    scale = Key(1, FEATURES["bias_scale"])
    test.failing_cases = [next(study.example.with_value(scale, "own"))]
    seen = study.trigger[scale]
    seen.move("own", seen.other_faults if is_another_fault else seen.fails)
    _drop_too_narrow_words(study, test)
    assert bool(study.trigger.steps[1].features["bias"].exactly) == is_another_fault


def test_a_fed_c_is_still_fed_in_another_shape():
    feeds = {"x": Tensor((1, 1), "float32"), "c": Tensor((1,), "float32")}
    step = Step("Gemm", ("x", literal([[1]], "float32"), "c"), ("y",), {})
    case = Location.of(from_plan(Plan(13, feeds, (step,), ("y",))))
    scalar = next(case.with_value(Key(0, FEATURES["gemm_c"]), "scalar"))
    assert scalar.trial.case.inputs["c"].shape == ()
