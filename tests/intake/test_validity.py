import copy

import numpy as np
import onnx
import pytest

from padfuzz.errors import InputError
from padfuzz.intake import from_memory
from padfuzz.intake.dry_run import DryRunner
from padfuzz.interpreter.trial import try_from_plan
from padfuzz.strategies._scope import Scope

NARROW_PADS = "p = Constant <value = int32[6] {0,0,1,0,0,1}> ()  t = Pad(x, p)"
ELSE = "else_branch = e () => (float[?,?,?] n) { n = Neg(x) }"


def written(body, functions=""):
    return onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 19, "local" : 1]>
        g (float[1,2,4] x, bool c) => (float[?,?,?] y)
        <float[1,2,1] w = {{1,2}}, float[1,1,1] thin = {{1}}, int32[1] whole = {{1}}> {{ {body} }}
        {functions}"""
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"{NARROW_PADS}  y = Relu(t)", r"Pad:t: pads typestr.*tensor\(int32\)"),
        ("y = Conv(x, w, whole)", r"B typestr: T, has unsupported type: tensor\(int32\)"),
        ("d = Cast <to = 11> (x)  y = Add(x, d)", "inconsistent type"),
        ("y = Reshape(x, whole)", "shape typestr"),
        ("u = local.Unknown(x)  y = Conv(u, w, whole)", "B typestr"),
        ("s = SequenceConstruct(x)  y = Relu(s)", r"seq\(tensor\(float\)\)"),
        (f"y = If(c) <then_branch = a () => (float[?,?,?] t) {{ {NARROW_PADS} }}, {ELSE}>", "pads typestr"),
        (f"y = If(c) <then_branch = a () => (double[?,?,?] t) {{ t = Cast <to = 11> (x) }}, {ELSE}>", "If:y"),
        (f"y = If(c) <then_branch = a () => (double[?,?,?] t) {{ t = Relu(x) }}, {ELSE}>", "declared as"),
        (
            f"""y = Loop("", c, x) <body = b (int64 i, bool k, float[?,?,?] v) => (bool m, float[?,?,?] t) {{
                m = Not(k)  {NARROW_PADS} }}>""",
            "pads typestr",
        ),
        ('y = Conv <auto_pad = "SAME"> (x, w)', "auto_pad cannot be 'SAME'"),
        ('y = GridSample <mode = "linear"> (x, x)', "at opset 19.*bilinear"),
        ("y = Conv <strides = [1, 1]> (x, w)", "strides has incorrect size"),
        ("y = Conv(x, thin)", "not valid ONNX.*Conv:y"),
    ],
)
def test_an_invalid_model_is_bad_input(body, cause):
    with pytest.raises(InputError, match=cause):
        from_memory(written(body))


def test_a_type_rule_in_a_function():
    function = f'<domain: "local", opset_import: ["" : 19]> F (x) => (t) {{ {NARROW_PADS} }}'
    with pytest.raises(InputError, match="F:y/Pad:t: pads typestr"):
        from_memory(written("y = local.F(x)", function))


@pytest.mark.parametrize(("default", "cause"), [("int32[1]", "initializer is a"), ("float[1,1]", "shape")])
def test_a_default_must_suit_its_input(parse, default, cause):
    with pytest.raises(InputError, match=cause):
        from_memory(parse(f"g (float[1] x) => (float[1] y) <{default} x = {{1}}> {{ y = Identity(x) }}"))


def test_valid_models_that_the_full_check_refuses(monkeypatch):
    monkeypatch.setattr(DryRunner, "runs", lambda self, feeds: False)
    model = written('p = Constant <value_ints = [1, 1]> ()  t = Pad(x, p, "", whole)  y = Relu(t)')
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("t", onnx.TensorProto.INT8, [7]))
    (info,) = from_memory(model).model.graph.value_info
    assert info == onnx.helper.make_tensor_value_info("t", onnx.TensorProto.FLOAT, [1, 4, 4])


def test_a_slip_that_runtimes_forgive(parse):
    """Range takes scalars, but exporters give it vectors of one element."""
    body = "s = Shape(x)  n = Abs(s)  z = Sub(n, n)  one = Div(n, n)  y = Range(z, n, one)"
    for x in ("float[3]", "float[L]"):
        assert from_memory(parse(f"g ({x} x) => (int64[?] y) {{ {body} }}")).input_sets


def test_drawn_cases_are_taken_as_they_are(monkeypatch):
    monkeypatch.setattr(DryRunner, "runs", lambda self, feeds: False)
    scope = Scope()
    repaired = 0
    for trial in filter(None, (try_from_plan(scope.seeded(1, index)) for index in range(400))):
        model = onnx.load_model_from_string(trial.model)
        submission = from_memory(model, trial.case.inputs)
        np.testing.assert_equal(submission.input_sets, [trial.case.inputs])
        taken = copy.deepcopy(submission.model)
        if trial.plan.symbolic and taken != model:
            # A drawn case declares each size that is the same for all that it feeds. Intake leaves open any
            # that might follow a symbol.
            repaired += 1
            for graph in (taken.graph, model.graph):
                del graph.output[:], graph.value_info[:]
        assert taken == model
    assert repaired <= 12
