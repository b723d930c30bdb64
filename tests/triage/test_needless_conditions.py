"""A report names no condition that only its example has, and does not lose one to another fault."""

import numpy as np
import pytest
from planted import plant

from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.plans.features import FEATURES, RANK
from padfuzz.triage.blame import Blame
from padfuzz.triage.budget import SLOW, THOROUGH
from padfuzz.triage.learn.bystanders import _is_unproven
from padfuzz.triage.learn.cause import learn_cause
from padfuzz.triage.learn.crossing import CrossingCases
from padfuzz.triage.learn.fault import FaultTest
from padfuzz.triage.learn.refute import _Refuter
from padfuzz.triage.learn.study import TriggerStudy
from padfuzz.triage.location import Location, as_plan
from padfuzz.triage.recognize import Outcome
from padfuzz.triage.trigger import Key, ValueBound

RIGHT = plant("runtime", [])
MESSAGE = "the table of this layer has no entries at all"


def last_step(model, inputs):
    return as_plan(Trial.of(model, inputs)).steps[-1]


def wrong_if(op, holds, raises=lambda _: ""):
    """A runtime that is off by 100 if `holds` is true of a last step with this op, unless that `raises`."""

    def run(model, inputs):
        step = last_step(model, inputs)
        if step.step.op == op and (message := raises(step)):
            raise RuntimeError(message)
        is_wrong = step.step.op == op and holds(step)
        return [y + y.dtype.type(100) if is_wrong else y for y in RIGHT(model, inputs)]

    return run


def learnt(prober, trial, budget=THOROUGH):
    return learn_cause(prober, prober.mismatch(trial), Blame([], None), budget, checked=False)


def seen(cause, id):
    return cause.trigger.steps[cause.trigger.main].features[id]


def key(id, step=0):
    return Key(step, FEATURES[id])


class FailsIf(FaultTest):
    def __init__(self, holds):
        self.holds = holds

    def outcome(self, case):
        return Outcome.FAILS if self.holds(case) else Outcome.PASSES


def spare(study, bound):
    study.trigger[bound.key].harmless.append(bound.value)
    study.trigger.mark_needs()
    study.spared[bound] = next(study.example.with_value(*bound))


def test_an_empty_result_needs_no_crop_if_an_empty_input_will_do(prober_of, node):
    prober = prober_of(wrong_if("Pad", lambda _: False, raises=lambda c: "" if c.y.size else MESSAGE))
    cause = learnt(prober, node("Pad", (1,), pads=(-1, 0)))
    assert cause.trigger.steps[0].conditions == ["empty_result"]
    assert not seen(cause, "pad_amounts").needed


@pytest.mark.parametrize("shares_the_need", [True, False])
def test_a_setting_is_needless_if_it_only_words_the_error(prober_of, node, shares_the_need):
    def raises(c):
        if c.attrs.get("ceil_mode"):
            return MESSAGE if c.attrs.get("storage_order") else ""
        return "no such order was found" if c.attrs.get("storage_order") or not shares_the_need else ""

    prober = prober_of(wrong_if("MaxPool", lambda _: False, raises))
    cause = learnt(prober, node("MaxPool", (1, 1, 1), kernel_shape=(1,), ceil_mode=1, storage_order=1))
    assert seen(cause, "ceil_mode").incidental == shares_the_need


def test_a_simpler_amount_counts_as_failing_if_a_known_cause_hides_it(prober_of, node):
    def holds(c):
        pads = c.attrs["pads"]
        return min(pads) < 0 and (max(pads) <= 0 or c.attrs.get("mode") == "edge")

    prober = prober_of(wrong_if("Pad", holds))
    prober.known.append(learnt(prober, node("Pad", (3,), pads=(-1, 0))))
    cause = learnt(prober, node("Pad", (3,), pads=(-1, 1), mode="edge"))
    assert seen(cause, "pad_amounts").fails == ["negative", "both_signs"]


def test_a_written_default_is_tested_if_the_omitted_one_tells_nothing(prober_of, node):
    def raises(c):
        return "" if "strides" in c.attrs else MESSAGE

    prober = prober_of(wrong_if("MaxPool", lambda c: c.y.size < c.x.size, raises))
    cause = learnt(prober, node("MaxPool", (1, 1, 2), kernel_shape=(1,), strides=(2,)))
    assert not seen(cause, "strides").needed


@pytest.mark.parametrize("is_by_the_batch", [True, False])
def test_a_fault_of_batches_does_not_refute_a_need(node, is_by_the_batch):
    def pool(batch, *pads):
        return Location.of(node("AveragePool", (batch, 1, 3), kernel_shape=(2,), pads=pads))

    test = FailsIf(lambda case: case[key("batch")] == "gt1" or not is_by_the_batch)
    study, bound = TriggerStudy(pool(1, 1, 1), test, THOROUGH), ValueBound(key("padding"), "all0")
    spare(study, bound)
    assert _Refuter(study)._is_the_same_fault(pool(2, 0, 0), bound) != is_by_the_batch


def test_a_fault_of_vectors_does_not_refute_a_need(node):
    example = Location.of(node("Pad", (2,), pads=(0, -1)))
    study = TriggerStudy(example, FailsIf(lambda case: case.main.x.ndim == 1), THOROUGH)
    bound = ValueBound(key("pad_amounts"), "positive")
    spare(study, bound)
    study.trigger[key("rank")].fails.append("2")
    assert not _Refuter(study)._is_the_same_fault(Location.of(node("Pad", (3,), pads=(1, 1))), bound)


def test_a_condition_falls_to_a_case_that_has_failed_already(node):
    def pad(size, *pads):
        return Location.of(node("Pad", (size,), pads=pads))

    even = pad(41, 5, 5)
    test = FailsIf(lambda case: case is even)
    test.failing_cases = [even]
    study = TriggerStudy(pad(2, 0, 1), test, THOROUGH)
    study.trigger.steps[0].conditions.append("uneven_pads")
    assert not _Refuter(study).stands(ValueBound(key("uneven_pads"), "no"))


def test_a_condition_is_found_although_random_edits_without_it_are_declined(prober_of, node):
    def run(model, inputs):
        if inputs["x"].ndim > 4:
            raise NotImplementedError("five axes")
        return wrong_if("Pad", lambda c: c.x.ndim == 4 and max(c.pads[0]) > 0)(model, inputs)

    cause = learnt(prober_of(run), node("Pad", (1, 1, 1, 1), pads=(0, 0, 0, 0, 1, 0, 0, 0)), SLOW)
    assert cause.trigger.steps[0].conditions == ["pad_on_first_axis"]


@pytest.mark.parametrize("is_of_a_rewrite", [True, False])
def test_a_rewrite_is_not_bound_to_a_rank_at_which_its_reshape_does_something_else(node, is_of_a_rewrite):
    test = FailsIf(bool)
    test.is_of_a_rewrite = is_of_a_rewrite
    step = Step("Reshape", ("x",), ("y",), {"shape": (1,)})
    example = Location.of(from_plan(Plan(19, {"x": Tensor((1, 1), "float32")}, (step,), ("y",))))
    study = TriggerStudy(example, test, THOROUGH)
    spare(study, ValueBound(Key(0, RANK), "3"))
    assert _is_unproven(study, Key(0, RANK)) == is_of_a_rewrite


def test_a_reshape_that_changes_nothing_is_named(prober_of):
    prober = prober_of(wrong_if("Reshape", lambda c: c.x.shape == c.y.shape))
    step = Step("Reshape", ("x",), ("y",), {"shape": (1, 1)})
    cause = learnt(prober, from_plan(Plan(19, {"x": Tensor((1, 1), "float32")}, (step,), ("y",))))
    assert cause.trigger.steps[0].conditions == ["reshape_keeps_shape"]


@pytest.mark.parametrize(("length", "is_met"), [(3, True), (4, False)])
def test_same_padding_leaves_a_rest_by_the_length_of_the_input(node, length, is_met):
    trial = node("MaxPool", (1, 1, length), kernel_shape=(3,), strides=(2,), auto_pad="SAME_UPPER")
    assert Location.of(trial).meets(key("same_leaves_rest")) == is_met


@pytest.mark.parametrize("axis", [0, 1])
def test_a_slice_loses_its_axes_only_if_it_then_cuts_the_same(node, axis):
    case = Location.of(node("Slice", (2, 2), starts=(0,), ends=(1,), axes=(axis,)))
    assert any(case.with_value(key("slice_axes"), "absent")) == (axis == 0)


def test_a_required_operand_is_no_need_once_its_other_values_fail_too(node):
    example = Location.of(node("Pad", (2,), pads=(0, 1), value=np.float32(7)))
    study, value = TriggerStudy(example, FailsIf(bool), THOROUGH), key("pad_value")
    study.trigger[value].harmless += ["absent", "0"]
    study.required.add(value)
    study.trigger.mark_needs()
    _Refuter(study)._drop(ValueBound(value, "0"))
    assert not study.trigger[value].needed


def test_a_fault_of_some_channel_counts_does_not_need_small_tensors(prober_of, node):
    prober = prober_of(wrong_if("MaxPool", lambda c: c.x.shape[1] not in (3, 16)))
    trigger = learnt(prober, node("MaxPool", (1, 1, 2, 2), kernel_shape=(1, 1))).trigger
    assert trigger.telling_shape and not trigger.needs_small_tensors


def test_a_wrong_type_that_any_op_gives_is_not_blamed_on_one(prober_of, node):
    prober = prober_of(lambda model, inputs: [y.astype(np.float64) for y in RIGHT(model, inputs)])
    assert learnt(prober, node("Add", (2,), literal([1], "float32"))).trigger.steps[0].is_any_op


def test_a_wrong_shape_does_not_refute_a_need_of_wrong_values(prober_of, node):
    def run(model, inputs):
        step, outputs = last_step(model, inputs), RIGHT(model, inputs)
        if step.step.op != "MaxPool":
            return outputs
        if max(step.attrs.get("strides", (1,))) > 1:
            return [y + y.dtype.type(100) for y in outputs]
        return [y[None] for y in outputs] if step.x.shape[-1] > 2 else outputs

    cause = learnt(prober_of(run), node("MaxPool", (1, 1, 2), kernel_shape=(1,), strides=(2,)))
    assert seen(cause, "strides").needed


def test_a_need_is_not_named_if_only_the_example_is_right_without_it(prober_of, node):
    def holds(c):
        return c.x.size > 1 or c.attrs.get("storage_order")

    prober = prober_of(wrong_if("MaxPool", holds))
    known = learnt(prober, node("MaxPool", (1, 1, 2), kernel_shape=(1,)))
    seen(known, "storage_order").move("1", seen(known, "storage_order").other_faults)
    prober.known.append(known)
    cause = learnt(prober, node("MaxPool", (1, 1, 1), kernel_shape=(1,), storage_order=1))
    assert seen(cause, "storage_order").incidental


def test_a_need_of_a_wrong_shape_is_named_although_values_are_wrong_without_it(prober_of, node):
    def run(model, inputs):
        step = last_step(model, inputs)
        if step.attrs.get("storage_order"):
            return [y[None] for y in RIGHT(model, inputs)]
        return wrong_if("MaxPool", lambda c: c.x.size > 1)(model, inputs)

    prober = prober_of(run)
    prober.known.append(learnt(prober, node("MaxPool", (1, 1, 2), kernel_shape=(1,))))
    seen(prober.known[0], "storage_order").move("1", seen(prober.known[0], "storage_order").other_faults)
    cause = learnt(prober, node("MaxPool", (1, 1, 1), kernel_shape=(1,), storage_order=1))
    assert seen(cause, "storage_order").needed and not seen(cause, "storage_order").incidental


def test_a_crop_of_the_first_axis_counts_as_a_pad_on_it(node):
    assert Location.of(node("Pad", (2, 2), pads=(-1, 0, 0, 0))).meets(key("pad_on_first_axis"))


def raises_if(op, holds):
    return wrong_if(op, lambda _: False, raises=lambda c: MESSAGE if holds(c) else "")


@pytest.mark.parametrize("is_a_substitute", [True, False])
def test_a_setting_stays_a_need_if_another_has_taken_its_place(node, is_a_substitute):
    def pool(**attrs):
        return Location.of(node("MaxPool", (1, 1, 2), kernel_shape=(1,), **attrs))

    test = FailsIf(lambda case: case[key("storage_order")] == "1" or not is_a_substitute)
    test.is_proven = bool
    study, bound = TriggerStudy(pool(ceil_mode=1), test, THOROUGH), ValueBound(key("ceil_mode"), "absent")
    spare(study, bound)
    assert _Refuter(study)._is_the_same_fault(pool(storage_order=1), bound) != is_a_substitute


def test_a_need_and_a_condition_do_not_shield_each_other(prober_of, node):
    def holds(c):
        return c.x.ndim == 1 and c.value(c.step.inputs[1]).shape != c.x.shape

    cause = learnt(prober_of(wrong_if("Add", holds)), node("Add", (1,), literal([1, 2], "float32")))
    assert "scalar" in seen(cause, "constant_along").fails
    assert "constant_enlarges" not in cause.trigger.steps[0].conditions


def test_a_rank_is_harmless_if_the_example_is_right_there_with_all_its_settings(prober_of, node):
    def holds(c):
        return c.x.ndim == 1 and c.y.size > c.x.size

    cause = learnt(prober_of(wrong_if("Add", holds)), node("Add", (1,), literal([1, 2], "float32")))
    assert "2" in seen(cause, "rank").harmless


def test_a_condition_is_tried_on_the_example_with_one_number_moved(node):
    example = Location.of(node("MaxPool", (1, 1, 2), kernel_shape=(2,), pads=(1, 0)))
    study = TriggerStudy(example, FailsIf(bool), THOROUGH)
    spare(study, ValueBound(key("padding"), "all0"))
    study.trigger.steps[0].conditions.append("uneven_pads")
    (first,) = CrossingCases(study).across(ValueBound(key("uneven_pads"), "no"), 1, plain=False)
    assert (first.main.x.shape, first.main.attrs["pads"]) == ((1, 1, 2), (1, 1))


def test_a_need_is_tried_in_each_failing_mode(node):
    test = FailsIf(bool)
    test.can_prove = True
    study = TriggerStudy(
        Location.of(node("Resize", (1, 1, 4), scales=(1, 1, 0.5), mode="linear")), test, SLOW
    )
    bound = ValueBound(key("resize_direction"), "up")
    study.trigger[key("resize_mode")].fails.append("cubic")
    spare(study, ValueBound(key("resize_mode"), "nearest"))
    spare(study, bound)
    assert "cubic" in [case[key("resize_mode")] for case in CrossingCases(study)._nearest(bound)]


def test_a_need_is_named_although_layers_without_it_are_slightly_off(prober_of, node):
    def run(model, inputs):
        step, outputs = last_step(model, inputs), RIGHT(model, inputs)
        if step.attrs.get("storage_order"):
            return [y + y.dtype.type(100) for y in outputs]
        return [y * y.dtype.type(1.0001) for y in outputs] if step.x.shape[1:2] > (3,) else outputs

    prober = prober_of(run)
    prober.known.append(learnt(prober, node("MaxPool", (1, 4, 1), kernel_shape=(1,))))
    seen(prober.known[0], "storage_order").move("1", seen(prober.known[0], "storage_order").other_faults)
    cause = learnt(prober, node("MaxPool", (1, 1, 1), kernel_shape=(1,), storage_order=1))
    assert seen(cause, "storage_order").needed and not seen(cause, "storage_order").incidental


def test_a_need_is_named_although_an_old_opset_raises_without_it(prober_of, node):
    def raises(c):
        is_old = c.plan.opset < 19 and c.attrs.get("storage_order") and not c.attrs.get("ceil_mode")
        return MESSAGE if is_old else ""

    prober = prober_of(
        wrong_if("MaxPool", lambda c: c.attrs.get("storage_order") and c.attrs.get("ceil_mode"), raises)
    )
    cause = learnt(prober, node("MaxPool", (1, 1, 1), kernel_shape=(1,), ceil_mode=1, storage_order=1))
    assert seen(cause, "ceil_mode").needed and not seen(cause, "ceil_mode").incidental


def test_a_lone_op_is_not_blamed_although_one_unrelated_op_cannot_take_its_input(prober_of):
    def run(model, inputs):
        if inputs["x"].dtype == np.float16:
            raise RuntimeError(MESSAGE)
        return RIGHT(model, inputs)

    step = Step("Pad", ("x",), ("y",), {"pads": (0, 0)})
    trial = from_plan(Plan(11, {"x": Tensor((1,), "float16")}, (step,), ("y",)))
    assert learnt(prober_of(run), trial).trigger.steps[0].is_any_op


def test_a_roi_outside_the_input_is_named(prober_of, node):
    prober = prober_of(wrong_if("Resize", lambda c: max(c.attrs.get("roi", (0,))) > 1))
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "roi": (0, 0, 0.5, 1, 1, 1.5)}
    trial = node("Resize", (1, 1, 3), scales=(1.0, 1.0, 1.0), sizes=(1, 1, 3), **crop)
    assert seen(learnt(prober, trial, SLOW), "resize_roi_outside").needed


def test_the_lowest_fill_is_no_need_if_any_of_many_digits_fails(prober_of, node):
    def holds(c):
        value = float(c.attrs.get("value", 0))
        return abs(value) < np.inf and float(f"{value:.6g}") != pytest.approx(value, rel=6e-8)

    trial = node("Pad", (1,), pads=(1, 0), value=np.finfo(np.float32).min)
    assert "other" in seen(learnt(prober_of(raises_if("Pad", holds)), trial, SLOW), "pad_value").fails
    long = next(Location.of(trial).with_value(key("pad_value"), "other"))
    assert long.exactly(key("pad_value")) == "a Pad value of more than 6 digits"


@pytest.mark.parametrize(("op", "winner"), [("Max", 10), ("Min", -1)])
def test_the_last_operand_decides_the_result_when_the_shapes_are_made_equal(node, op, winner):
    bounds = literal(0 if op == "Min" else 9, "float32"), literal([1, 2], "float32")
    case = Location.of(node(op, (1,), *bounds, data="positive"))
    assert next(case.with_value(key("unequal_operands"), "no")).main.y.tolist() == [winner]


def test_an_end_below_its_axis_is_also_brought_inside_without_crossing_its_start(node):
    case = Location.of(node("Slice", (1,), starts=(1,), ends=(-100,)))
    assert [way.main.attrs["ends"] for way in case.with_value(key("slice_ends"), "inside")] == [(0,), (1,)]


@pytest.mark.parametrize(("end", "is_met"), [(3, False), (4, True)])
def test_a_slice_spans_its_axis_whatever_its_steps(node, end, is_met):
    case = Location.of(node("Slice", (4,), starts=(0,), ends=(end,), steps=(2,)))
    assert case.meets(key("slice_spans_axis")) == is_met


def test_mixed_integer_types_are_told_by_their_direction():
    scale = literal(1, "float32")
    steps = (
        Step("DequantizeLinear", ("x", scale, literal(0, "uint8")), ("t",), {}),
        Step("QuantizeLinear", ("t", scale, literal(0, "int8")), ("y",), {}),
    )
    case = Location.of(from_plan(Plan(19, {"x": Tensor((1,), "uint8")}, steps, ("y",))))
    assert case.exactly(key("qdq_types_differ")) == "uint8 input but int8 output"
