"""A trigger claims only what was tested, and a finding does not depend on the case that was met first."""

import numpy as np
import pytest
from msgspec.structs import asdict, replace
from planted import plant

from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.triage.blame import Blame
from padfuzz.triage.cause import Way
from padfuzz.triage.describe import described
from padfuzz.triage.evidence import AsWritten, StoredCase
from padfuzz.triage.learn import refute
from padfuzz.triage.location import Location, as_plan, locations
from padfuzz.triage.pipeline import explain
from padfuzz.triage.probe import Prober
from padfuzz.triage.recognize import recognize
from padfuzz.triage.reduce import Keep
from padfuzz.triage.trigger import key_of
from padfuzz.triage.wording import reword

RIGHT = plant("runtime", [])
WEIGHT = Tensor((1, 1, 1), "float32", "weights")


def cause_of(prober, trial):
    cause = explain(prober, prober.mismatch(trial), Keep()).cause
    prober.known.append(cause)
    return cause


def wrong_where(holds, spoil=lambda y: y + 1):
    """A runtime that spoils its outputs if `holds` is true of some step."""

    def run(model, inputs):
        outputs, trial = RIGHT(model, inputs), as_plan(Trial.of(model, inputs))
        return [spoil(y).astype(y.dtype) for y in outputs] if any(map(holds, trial.steps)) else outputs

    return run


def overhangs_by_two(step):
    ends = ((a.windows - 1) * a.stride + a.kernel - a.size - a.begin - a.end for a in step.axes)
    return step.step.op == "AveragePool" and step.attrs.get("ceil_mode") and max(ends) >= 2


def test_a_value_that_is_harmless_only_to_the_example_is_no_bound(prober_of, node):
    pool = {"kernel_shape": (3,), "strides": (3,), "ceil_mode": 1}
    cause = cause_of(prober_of(wrong_where(overhangs_by_two)), node("AveragePool", (1, 1, 4), **pool))
    layer = node("AveragePool", (1, 16, 224), kernel_shape=(4,), strides=(4,), ceil_mode=1, pads=(1, 1))
    assert any(locations(layer, cause.trigger))
    assert "padding" not in cause.explanation and "length 8" not in cause.explanation
    assert "ceil_mode=1" in cause.explanation


def test_a_true_bound_stands(prober_of, node):
    def unpadded(step):
        return step.attrs.get("ceil_mode") and not any(map(any, step.pads))

    cause = cause_of(
        prober_of(wrong_where(unpadded)), node("MaxPool", (1, 1, 4), kernel_shape=(2,), ceil_mode=1)
    )
    assert "came out right with this change: padding" in cause.explanation


def test_another_fault_does_not_bring_a_need_down(prober_of, node):
    def with_pads_or_dilations(step):
        return step.attrs.get("ceil_mode") and (
            any(map(any, step.pads)) or 2 in step.attrs.get("dilations", ())
        )

    padded = node("MaxPool", (1, 1, 4), kernel_shape=(2,), ceil_mode=1, pads=(1, 1))
    dilated = node("MaxPool", (1, 1, 4), kernel_shape=(2,), ceil_mode=1, dilations=(2,))
    cause = cause_of(prober_of(wrong_where(with_pads_or_dilations)), padded)
    assert not any(locations(dilated, cause.trigger))


def test_a_value_that_needs_room_is_tried_across_a_bound(prober_of):
    """With two channels, only a constant that has one value for each shows the fault."""

    def conv_then_sub(channels):
        conv = Step("Conv", ("x", Tensor((channels, 1, 1), "float32", "weights")), ("t",), {})
        sub = Step("Sub", ("t", Tensor((channels, 1), "float32", "weights")), ("y",), {})
        return from_plan(Plan(13, {"x": Tensor((1, 1, 3), "float32")}, (conv, sub), ("y",)))

    def per_channel(step):
        after_conv = step.step.op == "Sub" and step.index and step.plan.steps[step.index - 1].op == "Conv"
        return after_conv and step.value(step.step.inputs[1]).size == step.x.shape[1]

    cause = cause_of(prober_of(wrong_where(per_channel)), conv_then_sub(1))
    assert any(locations(conv_then_sub(2), cause.trigger))


def test_forms_that_the_target_declines_are_not_called_failing(prober_of, node):
    def run(model, inputs):
        if inputs["x"].ndim != 5:
            raise NotImplementedError("only volumes")
        return [y + 1 for y in RIGHT(model, inputs)]

    cause = cause_of(prober_of(run), node("MaxPool", (1, 1, 2, 2, 2), kernel_shape=(1, 1, 1)))
    assert "tested only with 3 spatial axes" in cause.explanation and "rank" not in cause.explanation
    assert cause.title.endswith("(seen with 3 spatial axes)")


def test_severity_and_id_do_not_depend_on_whether_the_error_came_first(prober_of, node):
    def run(model, inputs):
        outputs = RIGHT(model, inputs)
        if not any(a.name == "ceil_mode" and a.i for node in model.graph.node for a in node.attribute):
            return outputs
        if inputs["x"].shape[-1] < 3:
            raise ValueError("the row is shorter than its buffer needs")
        return [y + 7 for y in outputs]

    raising, silent = (node("MaxPool", (1, 1, n), kernel_shape=(1,), ceil_mode=1) for n in (1, 5))
    first, second = (cause_of(prober_of(run), trial) for trial in (raising, silent))
    assert (first.id, first.severity) == (second.id, second.severity)
    assert first.severity == "critical"


def test_a_fault_that_needs_an_unusual_combination_is_low(prober_of, node):
    dilated = node("AveragePool", (1, 1, 5), kernel_shape=(2,), dilations=(2,))
    assert cause_of(prober_of("average-undilated"), dilated).severity == "low"


def test_a_title_names_the_ops_of_every_way_and_no_bound_that_one_lacks(prober_of, node):
    def fault_of(op, holds):
        return prober_of(
            wrong_where(lambda step: step.step.op == op and step.attrs.get("ceil_mode") and holds(step))
        )

    pool = {"kernel_shape": (1,), "ceil_mode": 1}
    cause = cause_of(fault_of("MaxPool", lambda step: step.x.ndim == 3), node("MaxPool", (1, 1, 2), **pool))
    other = cause_of(fault_of("LpPool", lambda step: True), node("LpPool", (1, 1, 2), **pool))
    assert cause.title == "MaxPool can give wrong values with 1 spatial axis and ceil_mode=1"
    cause.ways = [Way(**asdict(other), example=StoredCase(b"", ()))]
    reword(cause)
    assert cause.title == "MaxPool/LpPool can give wrong values with ceil_mode=1"
    assert "It was also seen for LpPool" in cause.explanation


class TestNames:
    @staticmethod
    def confusing(model, inputs):
        """A runtime that takes `w` and `w_` for one tensor."""
        latest = {tensor.name.rstrip("_"): tensor.name for tensor in model.graph.initializer}
        for node in model.graph.node:
            node.input[:] = [latest.get(name.rstrip("_"), name) for name in node.input]
        return RIGHT(model, inputs)

    @staticmethod
    def twice(op, first, second):
        steps = (Step(op, ("x", first), ("t",), {}), Step(op, ("t", second), ("y",), {}))
        return from_plan(Plan(13, {"x": Tensor((1, 1, 3), "float32")}, steps, ("y",)))

    def test_a_fault_in_names_is_one_finding_that_blames_no_op(self, prober_of):
        two, five = (WEIGHT._replace(data=np.full((1, 1, 1), n, np.float32)) for n in (2, 5))
        prober = prober_of(self.confusing)
        cause = cause_of(prober, self.twice("Conv", two, five))
        assert cause.title == "Conv→Conv can give wrong values with tensors named w and w_"
        assert recognize(prober, prober.mismatch(self.twice("Mul", two, five))) is cause

    def test_it_hides_no_fault_that_is_there_under_any_names(self, prober_of):
        two, five = (WEIGHT._replace(data=np.full((1, 1, 1), n, np.float32)) for n in (2, 5))
        names = cause_of(prober_of(self.confusing), self.twice("Conv", two, five))
        prober = prober_of(wrong_where(lambda step: step.step.op == "Conv"))
        prober.known.append(names)
        mismatch = prober.mismatch(self.twice("Conv", two, five))
        assert recognize(prober, mismatch) is mismatch

    def test_a_known_error_does_not_hide_wrong_values_under_the_same_names(self, prober_of):
        def raising(model, inputs):
            if any(tensor.name.endswith("_") for tensor in model.graph.initializer):
                raise KeyError("no such tensor")
            return RIGHT(model, inputs)

        two, five = (WEIGHT._replace(data=np.full((1, 1, 1), n, np.float32)) for n in (2, 5))
        error = cause_of(prober_of(raising), self.twice("Conv", two, five))
        prober = prober_of(self.confusing)
        prober.known.append(error)
        mismatch = prober.mismatch(self.twice("Conv", two, five))
        assert recognize(prober, mismatch) is mismatch
        assert cause_of(prober, mismatch.trial).id != error.id

    def test_it_does_not_widen_the_trigger_of_another_fault(self, prober_of):
        def strided_second(step):
            return step.index == 1 and step.step.op == "Conv" and max(step.attrs.get("strides", (1,))) > 1

        def run(model, inputs):
            outputs = wrong_where(strided_second)(model, inputs)
            clash = any(tensor.name.endswith("_") for tensor in model.graph.initializer)
            return (
                [y + np.float32(100) for y in outputs]
                if clash and len(model.graph.initializer) > 3
                else outputs
            )

        plan = self.twice("Conv", WEIGHT, WEIGHT).plan
        strided = plan._replace(steps=(plan.steps[0], plan.steps[1].edit(strides=(2,))))
        assert "strides > 1" in cause_of(prober_of(run), from_plan(strided)).explanation


def test_a_fault_that_needs_a_model_as_written_explains_no_drawn_case(prober_of, node):
    prober = prober_of("ceil-ignored")
    mismatch = prober.mismatch(node("MaxPool", (1, 1, 3), kernel_shape=(2,), strides=(2,), ceil_mode=1))
    cause = described(prober.target, mismatch, Location.of(mismatch.trial).as_trigger(), Blame([], None))
    cause.sighting = AsWritten()
    prober.known.append(cause)
    assert recognize(prober, mismatch) is mismatch


def test_two_known_misreadings_together_explain_a_case(prober_of, node):
    prober = prober_of("average-undilated", "pads-averaged")
    cause_of(prober, node("AveragePool", (1, 1, 5), kernel_shape=(2,), dilations=(2,)))
    cause_of(prober, node("AveragePool", (1, 1, 5), kernel_shape=(3,), pads=(2, 0)))
    both = prober.mismatch(node("AveragePool", (1, 1, 9), kernel_shape=(3,), dilations=(2,), pads=(2, 0)))
    prober.target.judge_traced = None  # It is told by the prediction alone, without a further call.
    assert recognize(prober, both) in prober.known


def test_a_fault_of_a_node_that_computes_pads_is_that_node_s(prober_of, node):
    def run(model, inputs):
        ops = [node.op_type for node in model.graph.node]
        if "Slice" in ops and "Pad" in ops:
            raise ValueError("the pads have the wrong length")
        return [y[:0] if "Slice" in ops else y for y in RIGHT(model, inputs)]

    pad = node("Pad", (3,), pads=(1, 1), computed=1, opset=13).plan
    with_inputs = pad._replace(steps=(pad.steps[0]._replace(constants="input"),))
    assert cause_of(prober_of(run), from_plan(with_inputs)).trigger.ops == ["Slice"]


@pytest.mark.pinned
@pytest.mark.campaign
class TestOnRealTargets:
    def test_the_misplaced_overhang_hits_padded_layers_of_two_ops(self, started, node):
        pool = node("AveragePool", (1, 1, 4), kernel_shape=(3,), strides=(3,), ceil_mode=1)
        cause = cause_of(Prober(started("onnx-reference"), []), pool)
        layer = node("LpPool", (1, 1, 224), kernel_shape=(4,), strides=(4,), ceil_mode=1, pads=(1, 1))
        assert any(locations(layer, cause.trigger)) and "op_pool_common.py" in cause.source

    def test_no_line_is_blamed_for_a_setting_that_is_never_read(self, started):
        pool = Step("MaxPool", ("x",), ("y", "i"), {"kernel_shape": (1, 1), "storage_order": 1})
        trial = from_plan(Plan(13, {"x": Tensor((1, 1, 2, 2), "float32")}, (pool,), ("y", "i")))
        cause = cause_of(Prober(started("onnx-reference"), []), trial)
        assert "storage_order" in cause.title and cause.source == ""

    def test_two_clips_go_wrong_where_their_bounds_do_not_overlap(self, started):
        first = Step("Clip", ("x",), ("t",), {"max": np.float32(0)})
        second = Step("Clip", ("t",), ("y",), {"min": np.float32(2)})
        trial = from_plan(Plan(13, {"x": Tensor((2,), "float32")}, (first, second), ("y",)))
        cause = cause_of(Prober(started("onnxscript"), []), trial)
        positive = (first.edit(min=np.float32(0), max=np.float32(1)), second)
        assert any(locations(from_plan(trial.plan._replace(steps=positive)), cause.trigger))
        assert "min above the previous max" in cause.title


@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_fault_that_needs_one_negative_window_is_not_said_to_need_all_inputs_negative(prober_of, length):
    def chain(signs, size):
        pad = Step("Pad", ("x",), ("t",), {"pads": (0, 0, 0, 0, 0, 1)})
        pool = Step("MaxPool", ("t",), ("y",), {"kernel_shape": (2,)})
        return from_plan(Plan(18, {"x": Tensor((1, 1, size), "float32", signs)}, (pad, pool), ("y",)))

    prober = prober_of(plant("runtime", ["runtime-fuses-zero-pad"]))
    cause = cause_of(prober, chain("negative", length))
    assert any(locations(chain("mixed", 7), cause.trigger))
    assert not any(locations(chain("positive", 7), cause.trigger))


def test_no_edit_makes_a_case_huge(node):
    example = Location.of(node("MaxPool", (1, 1, 4), kernel_shape=(2,)))

    def with_channels(count):
        return example.edited(example.trial.plan._replace(feeds={"x": Tensor((1, count, 4), "float32")}))

    assert with_channels(512) and not with_channels(512 * 512)


def test_a_value_that_was_never_run_is_no_cure(prober_of, node):
    """A case to which the misreading makes no difference counts as harmless, and is not run."""
    dilated = node("AveragePool", (1, 1, 5), kernel_shape=(2,), dilations=(2,))
    prober = prober_of("average-undilated")
    cause, example = explain(prober, prober.mismatch(dilated), Keep())
    assert cause.misreading
    harmless = [(key, value) for key, seen in cause.trigger.constraints() for value in seen.harmless]
    cures = [(key, value) for key, value in harmless if value in cause.trigger[key].seen_right]
    assert len(cures) < len(harmless)
    for key, value in cures:
        assert prober.answer_so_far(next(Location.of(example.trial).with_value(key, value)).trial).right


@pytest.mark.parametrize(
    ("op", "shape", "attrs"),
    [
        ("Squeeze", (1, 1, 2), {"axes": (1, 0)}),
        ("Unsqueeze", (2,), {"axes": (1, 0)}),
        ("Slice", (2, 2), {"axes": (1, 0), "starts": (0, 0), "ends": (1, 2)}),
        ("Pad", (2, 2), {"axes": (1, 0), "axes_type": "int64", "pads": (1, 0, 0, 1)}),
    ],
)
def test_a_title_names_the_order_of_the_axes(prober_of, node, op, shape, attrs):
    def unsorted(step):
        axes = [axis % max(step.x.ndim, step.y.ndim) for axis in step.attrs.get("axes", ())]
        return axes != sorted(axes)

    cause = cause_of(prober_of(wrong_where(unsorted)), node(op, shape, **attrs))
    assert "axes not in ascending order" in cause.title


def test_a_title_names_an_attribute_that_must_be_left_out(prober_of, node):
    fault = wrong_where(lambda step: step.step.op == "MaxPool" and "ceil_mode" not in step.attrs)
    cause = cause_of(prober_of(fault), node("MaxPool", (1, 1, 2), kernel_shape=(1,)))
    assert cause.title.endswith("with ceil_mode omitted")


def test_a_way_that_another_includes_is_not_told(prober_of, node):
    def cause_with(**attrs):
        fault = wrong_where(lambda step: attrs.items() <= step.attrs.items())
        return cause_of(prober_of(fault), node("AveragePool", (1, 1, 2), kernel_shape=(1,), **attrs))

    general, special = cause_with(ceil_mode=1), cause_with(ceil_mode=1, count_include_pad=1)
    assert "count_include_pad" in special.explanation
    for first, second in ((general, special), (special, general)):
        cause = replace(first, ways=[Way(**asdict(second), example=StoredCase(b"", ()))])
        reword(cause)
        assert "with ceil_mode=1." in cause.explanation and "count_include_pad" not in cause.explanation


def test_a_condition_that_was_withdrawn_is_not_proposed_again(prober_of, node, monkeypatch):
    """If it were, learning would not end."""
    withdrawn = []

    def is_untestable(self, bound, outcomes):
        if key_of(bound) not in self.trigger.conditions():
            return False
        assert bound not in withdrawn
        withdrawn.append(bound)
        return True

    monkeypatch.setattr(refute._Refuter, "_is_only_foreseen", is_untestable)
    prober = prober_of(wrong_where(lambda step: any(axis.stride > axis.kernel for axis in step.axes)))
    cause = cause_of(prober, node("MaxPool", (1, 1, 7), kernel_shape=(2,), strides=(3,)))
    assert withdrawn and not cause.trigger.conditions()
