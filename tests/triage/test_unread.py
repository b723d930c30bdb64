"""A setting that a runtime does not read is one finding however it shows, and other faults stay apart."""

import onnx
import pytest
from planted import plant

from padfuzz.interpreter.trial import Trial, from_plan
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.triage.case_parts import beginnings
from padfuzz.triage.location import as_plan
from padfuzz.triage.pipeline import explain
from padfuzz.triage.reduce import Keep
from padfuzz.triage.same_cause import same_cause

RIGHT = plant("runtime", [])


def padding(pads, axes):
    text = f"""<ir_version: 9, opset_import: ["" : 19]> g (float[2, 3] x) => (float[?, ?] y)
        <int64[{len(pads)}] pads = {{{str(pads)[1:-1]}}}, int64[{len(axes)}] axes = {{{str(axes)[1:-1]}}}>
        {{ y = Pad(x, pads, "", axes) }}"""
    x = Tensor((2, 3), "float32", "positive").array()
    return as_plan(Trial.of(onnx.parser.parse_model(text), {"x": x}))


UNSORTED, PARTIAL, NEGATIVE = ([0, 0, 1, 0], [1, 0]), ([0, 1], [1]), ([0, 0, 0, 1], [-2, -1])


def without_axes(model, inputs):
    edited = onnx.ModelProto()
    edited.CopyFrom(model)
    for node in edited.graph.node:
        if node.op_type == "Pad":
            del node.input[3:]
    try:
        return RIGHT(edited, inputs)
    except NotImplementedError as invalid:  # The planted runtime declines what a real one trips over.
        raise IndexError("too few pads") from invalid


def refusing_negative_axes(model, inputs):
    values = {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer} | inputs
    for node in model.graph.node:
        if node.op_type == "Pad" and len(node.input) > 3 and min(values.get(node.input[3], [0])) < 0:
            raise KeyError("negative")
    return RIGHT(model, inputs)


def explained_by(prober, lists):
    return explain(prober, prober.mismatch(padding(*lists)), Keep(symptom=True))


def are_one(first, second):
    return any(
        same_cause(known.cause, new.cause, new.example.trial, new.example.verdict.actual)
        for known, new in ((first, second), (second, first))
    )


def test_axes_that_are_not_read_give_a_wrong_shape_and_an_error(prober_of):
    shape, error = (explained_by(prober_of(without_axes), lists) for lists in (UNSORTED, PARTIAL))
    assert shape.cause.confused["pad_axes"] == error.cause.confused["pad_axes"] == ["absent"]
    assert are_one(shape, error)
    error.cause.confused = {}
    assert not are_one(shape, error)


@pytest.mark.parametrize("other", ["negative-axes-off-by-one", refusing_negative_axes])
def test_sorted_axes_look_unread_and_yet_stay_apart_from_another_fault_in_them(prober_of, other):
    sorting = explained_by(prober_of("axes-sorted"), UNSORTED)
    assert "pad_axes" in sorting.cause.confused
    assert not are_one(sorting, explained_by(prober_of(other), NEGATIVE))


def test_the_beginning_of_a_case_has_each_output_that_is_handed_on():
    window = {"kernel_shape": (2,)}
    steps = (Step("MaxPool", ("x",), ("t", "at"), window), Step("MaxUnpool", ("t", "at"), ("y",), window))
    (start,) = beginnings(from_plan(Plan(19, {"x": Tensor((1, 1, 2), "float32")}, steps, ("y",))))
    assert len(start.expected) == 2


def splitting_along_axis_1(model, inputs):
    edited = onnx.ModelProto()
    edited.CopyFrom(model)
    for node in edited.graph.node:
        if node.op_type == "Split" and all(attribute.name != "axis" for attribute in node.attribute):
            node.attribute.append(onnx.helper.make_attribute("axis", min(1, inputs["x"].ndim - 1)))
    try:
        return RIGHT(edited, inputs)
    except NotImplementedError as invalid:
        raise IndexError("the lengths are more than the axis has") from invalid


def test_a_wrong_default_is_one_cause_with_the_error_that_it_gives(prober_of):
    def explained(shape, lengths):
        text = f"""<ir_version: 7, opset_import: ["" : 11]> g (float{list(shape)} x)
            => (float[?, ?] y, float[?, ?] z) {{ y, z = Split {lengths} (x) }}"""
        trial = Trial.of(onnx.parser.parse_model(text), {"x": Tensor(shape, "float32", "positive").array()})
        prober = prober_of(splitting_along_axis_1)
        return explain(prober, prober.mismatch(as_plan(trial)), Keep(symptom=True))

    shape, error = explained((2, 2), ""), explained((3, 1), "<split = [1, 2]>")
    assert shape.cause.misreading and error.cause.kind == "error"
    assert are_one(shape, error)
