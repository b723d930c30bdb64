"""A finding names the real condition of a fault, and not something that only stands in for it."""

import numpy as np
import pytest
from onnx import numpy_helper
from planted import plant

from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.model.plan import Plan, Step, Tensor, literal
from padfuzz.plans.features import LONGEST_AXIS, RANK
from padfuzz.triage.budget import SLOW
from padfuzz.triage.evidence import ByNames
from padfuzz.triage.location import Location, as_plan, locations
from padfuzz.triage.pipeline import explain
from padfuzz.triage.recognize import recognize
from padfuzz.triage.reduce import Keep

RIGHT = plant("runtime", [])
MESSAGE = "two nodes of this graph have come to share one buffer"


def explained(prober, trial):
    return explain(prober, prober.mismatch(trial), Keep())


def raising_if(holds):
    """A runtime that raises if `holds` is true of a case's steps."""

    def run(model, inputs):
        if holds(as_plan(Trial.of(model, inputs)).steps):
            raise ValueError(MESSAGE)
        return RIGHT(model, inputs)

    return run


def graph(shape, *steps, outputs=("y",), **feeds):
    return from_plan(Plan(19, {"x": Tensor(shape, "float32"), **feeds}, steps, outputs))


def ops_of(example):
    return [node.op for node in example.trial.case.nodes]


def test_a_step_that_only_brings_an_input_is_left_out(prober_of):
    def run(model, inputs):
        if len(inputs) > 1 and any(node.op_type == "Flatten" for node in model.graph.node):
            raise ValueError(MESSAGE)
        return RIGHT(model, inputs)

    steps = Step("Flatten", ("x",), ("y",), {}), Step("Relu", ("x1",), ("y1",), {})
    both = graph((2, 2), *steps, outputs=("y", "y1"), x1=Tensor((2,), "float32"))
    cause, example = explained(prober_of(run), both)
    assert ops_of(example) == ["Flatten"] and len(as_plan(example.trial).plan.feeds) == 2
    assert "a second graph input" in cause.title
    assert any(locations(both, cause.trigger))
    assert not any(locations(graph((2, 2), steps[0]), cause.trigger))


def test_equal_nodes_are_not_blamed_on_their_op_or_constants(prober_of):
    def has_duplicates(steps):
        written = [(c.step.op, c.step.inputs[0], repr(c.step.inputs[1:]), repr(c.attrs)) for c in steps]
        return len(set(written)) < len(written)

    constant = literal([[2]], "float32")
    steps = (Step("Div", ("x", constant), (name,), {}) for name in ("y", "y1"))
    cause, example = explained(
        prober_of(raising_if(has_duplicates)), graph((1, 1), *steps, outputs=("y", "y1"))
    )
    assert ops_of(example) == ["Relu", "Relu"]
    assert all({"Div", "Tanh"} <= set(step.ops) for step in cause.trigger.steps)
    assert "a duplicate node" in cause.title


def halves(length, axis):
    first = Step("Slice", ("x",), ("y",), {"starts": (0,), "ends": (length // 2,), "axes": (axis,)})
    second = Step("Slice", ("x",), ("y1",), {"starts": (length // 2,), "ends": (length,), "axes": (axis,)})
    return graph((length,), first, second, outputs=("y", "y1"))


def are_odd_halves(steps):
    if [c.step.op for c in steps] != ["Slice"] * 2 or steps[0].attrs.get("axes") != steps[1].attrs.get(
        "axes"
    ):
        return False
    length = steps[0].x.shape[-1]
    bounds = {(c.attrs["starts"], c.attrs["ends"]) for c in steps}
    return length > 1 and length % 2 and bounds == {((0,), (length // 2,)), ((length // 2,), (length,))}


def test_a_length_that_must_fit_other_numbers_is_neither_needed_nor_a_cure(prober_of):
    cause, example = explained(prober_of(raising_if(are_odd_halves)), halves(9, -1))
    assert example.trial.case.inputs["x"].shape == (3,)
    assert not cause.trigger[Location.of(example.trial).at_main(LONGEST_AXIS)].harmless
    # The two Slices only have to agree in how they write their axis.
    assert "negative axes" not in cause.explanation
    assert all(any(locations(halves(11, axis), cause.trigger)) for axis in (0, -1))


def test_a_true_bound_on_the_length_passes_its_control(prober_of, node):
    def is_short(steps):
        return steps[0].step.op == "Softmax" and max(steps[0].x.shape) < 8

    cause, example = explained(prober_of(raising_if(is_short)), node("Softmax", (3,)))
    assert cause.trigger[Location.of(example.trial).at_main(LONGEST_AXIS)].harmless == ["ge8"]


def test_a_length_does_not_stand_in_for_large_values(prober_of, node):
    def has_a_large_value(steps):
        return steps[0].step.op == "Softmax" and steps[0].x.size > 1 and steps[0].x.max() > 20

    trial = node("Softmax", (24,), data="positive")
    cause, _ = explained(prober_of(raising_if(has_a_large_value)), trial)
    assert "length 8" not in cause.explanation and "at least" not in cause.explanation


def test_a_rank_does_not_stand_in_for_a_setting_that_it_disturbs(prober_of):
    def has_a_higher_rank(steps):
        return any(c.step.op == "Mul" and c.y.ndim > c.x.ndim for c in steps)

    trial = graph((2,), Step("Mul", ("x", literal([[3]], "float32")), ("y",), {}))
    cause, example = explained(prober_of(raising_if(has_a_higher_rank)), trial)
    assert {"1", "2", "3", "4"} <= set(cause.trigger[Location.of(example.trial).at_main(RANK)].fails)
    assert "a higher-rank constant" in cause.explanation  # And not its own rank, which is beside the point.


def test_a_zero_point_is_told_by_its_rank(prober_of):
    def is_a_list(steps):
        return any(c.step.op == "ConvInteger" and c.step.operand(3) and c.step.inputs[3].shape for c in steps)

    operands = Tensor((1, 1, 1), "int8", "weights"), literal(0, "int8"), literal([1], "int8")
    step = Step("ConvInteger", ("x", *operands), ("y",), {})
    trial = from_plan(Plan(13, {"x": Tensor((1, 1, 1), "int8")}, (step,), ("y",)))
    cause, _ = explained(prober_of(raising_if(is_a_list)), trial)
    assert "a 1-D w_zero_point" in cause.explanation and "nonzero" not in cause.explanation


def test_a_slow_target_is_asked_whether_an_attribute_must_be_omitted(prober_of, node, monkeypatch):
    def lacks_strides(steps):
        return any(c.step.op == "MaxPool" and "strides" not in c.attrs for c in steps)

    monkeypatch.setattr("padfuzz.triage.pipeline.budget_for", lambda *_: SLOW)
    cause, _ = explained(prober_of(raising_if(lacks_strides)), node("MaxPool", (1, 1, 2), kernel_shape=(1,)))
    assert "strides omitted" in cause.explanation


def test_a_need_is_found_where_another_fault_hides_it(prober_of, node):
    def run(model, inputs):
        outputs, (step,) = RIGHT(model, inputs), as_plan(Trial.of(model, inputs)).steps
        if step.step.op == "MaxPool" and step.attrs.get("ceil_mode"):
            raise ValueError(MESSAGE)
        return [y + 1 for y in outputs] if step.x.ndim == 3 else outputs

    prober = prober_of(run)
    mismatch = prober.mismatch(node("MaxPool", (1, 1, 2), kernel_shape=(1,), ceil_mode=1))
    cause = explain(prober, mismatch, Keep(symptom=True)).cause
    assert "ceil_mode" in [key.feature.id for key in cause.trigger.needs()]


def test_a_trigger_has_exceptions_if_many_cases_inside_it_are_right(prober_of, node):
    def wrong_if(holds):
        def run(model, inputs):
            is_wrong = model.graph.node[0].op_type == "Softmax" and holds(inputs["x"])
            return [(y + is_wrong).astype(y.dtype) for y in RIGHT(model, inputs)]

        return run

    always, _ = explained(prober_of(wrong_if(lambda x: True)), node("Softmax", (3,)))
    sometimes, _ = explained(prober_of(wrong_if(lambda x: x.size % 3 == 0)), node("Softmax", (3,)))
    assert not always.trigger.has_exceptions and sometimes.trigger.has_exceptions


def test_a_way_that_only_adds_steps_to_a_known_fault_is_marked(prober_of):
    prober = prober_of(raising_if(lambda steps: any(c.step.op == "Flatten" for c in steps)))
    flatten = Step("Flatten", ("x",), ("y",), {})
    known, _ = explained(prober, graph((2, 2), flatten))
    prober.known.append(known)
    longer, _ = explained(prober, graph((2, 2), flatten, Step("Tanh", ("y",), ("y1",), {}), outputs=("y1",)))
    assert longer.trigger.has_idle_steps and not known.trigger.has_idle_steps


@pytest.mark.parametrize(
    ("readers", "is_any_op"), [(None, True), (("Relu", "Sigmoid", "Tanh", "Clip"), False)]
)
def test_a_step_is_any_op_only_if_more_than_activations_will_do(prober_of, readers, is_any_op):
    def is_read(steps):
        return (
            len(steps) > 1 and steps[0].step.op == "Flatten" and (not readers or steps[1].step.op in readers)
        )

    steps = Step("Flatten", ("x",), ("t",), {}), Step("Tanh", ("t",), ("y",), {})
    cause, _ = explained(prober_of(raising_if(is_read)), graph((2, 2), *steps))
    assert [step.is_any_op for step in cause.trigger.steps] == [False, is_any_op]


def incidental(cause):
    return [key.feature.id for key, seen in cause.trigger.constraints() if seen.incidental]


def test_a_need_that_only_comes_with_another_is_incidental(prober_of, node):
    def resizes_channels(steps):
        return any(c.step.op == "Resize" and c.y.shape[:2] != c.x.shape[:2] for c in steps)

    trial = node("Resize", (1, 1, 2), scales=(1.0, 2.0, 1.0))
    cause, _ = explained(prober_of(raising_if(resizes_channels)), trial)
    assert incidental(cause) == ["resize_direction"]


def test_a_slow_target_is_asked_about_the_first_opset(prober_of, node, monkeypatch):
    def is_old(steps):
        return steps[0].step.op == "Flatten" and steps[0].plan.opset < 5

    monkeypatch.setattr("padfuzz.triage.pipeline.budget_for", lambda *_: SLOW)
    cause, _ = explained(prober_of(raising_if(is_old)), node("Flatten", (2, 2), opset=4))
    assert "before opset 5" in cause.title


@pytest.mark.parametrize(("unit", "misreading"), [(2, None), (1000, "ignored-bias")])
def test_a_constant_that_is_rounded_away_is_not_said_to_be_ignored(prober_of, node, unit, misreading):
    def run(model, inputs):
        for tensor in model.graph.initializer:
            if any(node.op_type == "Conv" and tensor.name in node.input[2:] for node in model.graph.node):
                bias = numpy_helper.to_array(tensor)
                tensor.CopyFrom(numpy_helper.from_array(bias - np.fmod(bias, unit), tensor.name))
        return RIGHT(model, inputs)

    trial = node("Conv", (1, 1, 1), Tensor((1, 1, 1), "float32", "weights"), literal([1], "float32"))
    assert explained(prober_of(run), trial).cause.misreading == misreading


def test_a_misreading_that_only_fills_the_right_shape_is_marked(prober_of, node):
    def run(model, inputs):
        (y,), (step,) = RIGHT(model, inputs), as_plan(Trial.of(model, inputs)).steps
        if step.step.op != "Pad" or set(step.attrs) != {"pads"} or min(step.attrs["pads"]) >= 0:
            return [y]
        uncropped = np.pad(step.x, np.maximum(step.attrs["pads"], 0).reshape(2, -1).T)
        return [uncropped.ravel()[: y.size].reshape(y.shape)]

    cause, _ = explained(prober_of(run), node("Pad", (4,), pads=(-1, 2)))
    assert cause.misreading == "ignored-crops" and cause.misreads_only_values


def test_clashing_names_are_blamed_although_another_fault_waits_behind_them(prober_of):
    def run(model, inputs):
        names = [tensor.name.rstrip("_") for tensor in model.graph.initializer]
        if len(names) < 2:
            return RIGHT(model, inputs)
        raise ValueError(MESSAGE if len(set(names)) < len(names) else "the weight of this layer is missing")

    first = Step("Add", ("x", literal([2], "float32")), ("t",), {})
    trial = graph((1,), first, Step("Add", ("t", literal([3], "float32")), ("y",), {}))
    prober = prober_of(run)
    cause, _ = explained(prober, trial)
    assert cause.sighting == ByNames(["c", "c_"])
    prober.known.append(cause)
    assert recognize(prober, prober.mismatch(trial)) is cause
