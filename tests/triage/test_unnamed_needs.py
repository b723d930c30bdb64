"""A title names what the example needs, also where no feature says so, and blames the right nodes."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from planted import plant

from padfuzz.model.plan import literal
from padfuzz.plans.features import FEATURES
from padfuzz.triage.blame import Blame
from padfuzz.triage.budget import THOROUGH
from padfuzz.triage.learn.cause import learn_cause
from padfuzz.triage.location import Location
from padfuzz.triage.trigger import Key

RIGHT = plant("runtime", [])


def wrong_if(holds):
    return lambda model, inputs: [y + 100 if holds(model, inputs) else y for y in RIGHT(model, inputs)]


def learnt(prober, trial):
    return learn_cause(prober, prober.mismatch(trial), Blame([], None), THOROUGH, checked=False)


def ops_of(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize(("needed", "helpers"), [({"Slice", "Transpose"}, 2), ({"Slice", "Pad"}, 0)])
def test_the_nodes_that_compute_an_operand_are_blamed_if_they_fail_alone(prober_of, node, needed, helpers):
    prober = prober_of(wrong_if(lambda model, _: needed <= {*ops_of(model)}))
    cause = learnt(prober, node("Pad", (2,), pads=(0, 1), computed=True))
    assert len(cause.trigger.wrong_helpers) == helpers
    assert cause.title.startswith("Slice→Transpose can" if helpers else "Pad can")
    assert ("also shows without the Pad" in cause.explanation) == bool(helpers)


def test_a_size_that_is_no_threshold_is_told_by_the_examples_shape(prober_of, node):
    prober = prober_of(wrong_if(lambda _, inputs: inputs["x"].shape[-1:] == (4,)))
    assert learnt(prober, node("Relu", (4,))).title.endswith("certain input shapes (such as [4])")
    prober = prober_of(wrong_if(lambda _, inputs: inputs["x"].size >= 4))
    assert not learnt(prober, node("Relu", (4,))).trigger.telling_shape


@pytest.mark.parametrize("needs_ones", [False, True])
def test_equal_constants_are_named_unless_it_is_their_value_that_matters(prober_of, node, needs_ones):
    def holds(model, _):
        values = [float(numpy_helper.to_array(x).ravel()[0]) for x in model.graph.initializer]
        return 1 in values if needs_ones else len(set(values)) < len(values)

    prober, one = prober_of(wrong_if(holds)), literal([1], "float32")
    trial = node("BatchNormalization", (1, 1, 2), one, one, one, one)
    blame = Blame(["sharing"], None)
    prober.target.worker.facts["pass_code"] = ()
    judge = prober.target.judge
    prober.target.judge = lambda trial, passes=None: judge(trial)
    cause = learn_cause(prober, prober.mismatch(trial), blame, THOROUGH, checked=False)
    assert ("equal constant operands" in cause.title) != needs_ones


def test_a_condition_that_only_decides_the_symptom_is_not_taken_for_a_cure(prober_of, node):
    def run(model, inputs):
        is_edge = any(attr.s == b"edge" for attr in model.graph.node[-1].attribute)
        raise RuntimeError("the edge of this tensor is not known" if is_edge else "no weights were found")

    cause = learnt(prober_of(run), node("Pad", (2,), pads=(0, 1), mode="edge"))
    assert "(seen with mode != constant)" in cause.title
    assert "This error was seen only with mode != constant." in cause.explanation


def value_of(trial, id):
    return Location.of(trial)[Key(0, FEATURES[id])]


def test_a_resize_is_scaled_only_if_its_sizes_change_an_axis(node):
    trial = node("Resize", (1, 1, 1), scales=(1.0, 1.0, 2.0), sizes=(1, 1, 2))
    assert value_of(trial, "resize_direction") == "up"
    down = next(Location.of(trial).with_value(Key(0, FEATURES["resize_direction"]), "down")).main
    assert down.y.size < down.x.size
    kept = node(
        "Resize",
        (1, 1, 1),
        scales=(1.0, 1.0, 2.0),
        sizes=(1, 1, 2),
        axes=(0, 1, 2),
        keep_aspect_ratio_policy="not_larger",
    )
    assert value_of(kept, "resize_direction") == "same"


def test_a_slice_can_be_given_a_start_for_each_axis(node):
    trial = node("Slice", (2, 3), starts=(0,), ends=(1,))
    assert value_of(trial, "slice_few_starts") == "yes"
    full = next(Location.of(trial).with_value(Key(0, FEATURES["slice_few_starts"]), "no"))
    assert np.array_equal(full.trial.expected[0], trial.expected[0])


@pytest.mark.parametrize(
    ("constant", "fits"), [((3, 1), "last"), ((2,), "channels"), ((3,), ""), ((2, 1), ""), ((1,), "")]
)
def test_a_constant_may_be_as_long_as_an_axis_that_it_is_not_on(node, constant, fits):
    x = {"last": (1, 1, 3), "channels": (1, 2, 1)}.get(fits, (1, 2, 3))
    trial = node("Add", x, literal(np.ones(constant), "float32"))
    met = [axis for axis in ("last", "channels") if value_of(trial, f"constant_fits_{axis}") == "yes"]
    assert met == fits.split()


@pytest.mark.parametrize("is_told", [True, False])
def test_a_fault_that_spares_real_layers_is_said_to_need_small_tensors(prober_of, node, is_told):
    def holds(_, inputs):
        return inputs["x"].size < 3000

    prober = prober_of(wrong_if(lambda model, inputs: not is_told or holds(model, inputs)))
    cause = learnt(prober, node("MaxPool", (1, 1, 2, 2), kernel_shape=(1, 1)))
    assert ("small tensors" in cause.explanation) == is_told


def attributes_of(model):
    return {attr.name: helper.get_attribute_value(attr) for attr in model.graph.node[-1].attribute}


def test_a_need_is_not_named_if_a_layer_goes_wrong_without_it_too(prober_of, node):
    def run(model, inputs):
        attributes = attributes_of(model)
        if attributes.get("storage_order") and not attributes.get("ceil_mode") and inputs["x"].size > 1:
            raise RuntimeError("the layer has no such order")
        return wrong_if(lambda *_: attributes.get("storage_order") and attributes.get("ceil_mode"))(
            model, inputs
        )

    trial = node("MaxPool", (1, 1, 1, 1), kernel_shape=(1, 1), ceil_mode=1, storage_order=1)
    cause = learnt(prober_of(run), trial)
    assert "storage_order" in cause.title and "ceil_mode" not in cause.title


def test_a_setting_that_the_example_cannot_do_without_is_taken_out_of_other_cases(prober_of, node):
    def run(model, inputs):
        has_ceil_mode = attributes_of(model).get("ceil_mode")
        if not has_ceil_mode and inputs["x"].shape[-1] == 1:
            raise RuntimeError("the last axis is too short")
        return wrong_if(lambda *_: has_ceil_mode)(model, inputs)

    cause = learnt(prober_of(run), node("MaxPool", (1, 1, 1, 1), kernel_shape=(1, 1), ceil_mode=1))
    assert "ceil_mode=1" in cause.title
