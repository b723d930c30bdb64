import numpy as np
import onnx
import pytest

from padfuzz.interpreter.trial import Trial, try_from_plan
from padfuzz.judge.compare import all_match
from padfuzz.model.lower import lowered
from padfuzz.model.plan import Plan, Step, Tensor
from padfuzz.plans.lift import lift
from padfuzz.strategies._scope import Scope


@pytest.mark.parametrize("fold", [False, True])
def test_a_case_keeps_its_meaning_through_onnx_and_back_to_a_plan(fold):
    scope = Scope()
    for trial in filter(None, (try_from_plan(scope.seeded(3, i)) for i in range(500))):
        read = Trial.of(onnx.load_model_from_string(trial.model), trial.case.inputs)
        again = try_from_plan(lift(read.case, read.truth.values, fold=fold))
        assert again and all_match(trial.truth.answers[0].outputs, again.expected), trial.plan


def test_an_opset_is_lowered_only_past_versions_that_change_nothing():
    text = '<ir_version: 10, opset_import: ["" : 21]> g (float[1,1,1] x) => (float[1,1,1] y)'
    text += "{ y = LpPool<kernel_shape=[1]>(x) }"
    model = onnx.parser.parse_model(text)
    assert (lowered(model, 18, 8).opset_import[0].version, lowered(model, 18, 8).ir_version) == (18, 8)
    assert lowered(model, 17, 8).opset_import[0].version == 21
    assert (model.ir_version, model.opset_import[0].version) == (10, 21)


@pytest.mark.parametrize(("value", "stored"), [(-1e300, -np.inf), (0.1, float(np.float32(0.1)))])
def test_the_answer_uses_the_pad_value_that_an_attribute_can_hold(value, stored):
    pad = Step("Pad", ("x",), ("y",), {"pads": (1, 0), "value": np.float64(value)})
    trial = try_from_plan(Plan(10, {"x": Tensor((1,), "float64", "positive")}, (pad,), ("y",)))
    assert trial.expected[0].tolist() == [stored, 1]


def test_a_scale_that_is_fed_is_read_as_an_operand_and_not_as_data():
    graph = """g (int8[2] x, float s) => (float[2] y) <float c = {2}> {
        t = DequantizeLinear(x, s)
        y = Mul(t, c) }"""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {graph}')
    plan = Trial.of(model, {"x": np.int8([1, 2]), "s": np.array(0.5, np.float32)}).lifted()
    assert list(plan.feeds) == ["x"] and [step.constants for step in plan.steps] == ["input", "initializer"]
