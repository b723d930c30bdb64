"""The smooth functions: their values, and that their tolerance admits what is right and no more."""

import math

import numpy as np
import pytest

from padfuzz.interpreter import Invalid, Unknown, Value, interpret
from padfuzz.judge.compare import matches, wrong_elements
from padfuzz.model.case import Case, Node
from padfuzz.ops import OPS
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.curves.curve import Curve
from padfuzz.ops.curves.formulas import erf
from padfuzz.triage.predict import predicting

OPSET = 24
X = np.linspace(-8, 8, 257)
CURVES = [(name, {}) for name, op in OPS.items() if isinstance(op.evaluate, Curve)]
CURVES += [("Gelu", {}), ("Gelu", {"approximate": "tanh"}), ("Swish", {"alpha": -2.0})]
CURVES += [("Elu", {"alpha": -1.0})]


def evaluated(op, *operands, **attrs):
    values = [x if isinstance(x, Value) else Value(np.asarray(x)) for x in operands]
    with np.errstate(all="ignore"):
        return OPS[op].evaluate(Semantics(OPSET, {}), Node(op, (), ("y",), attrs), *values)[0]


def chain(x, *steps):
    """The result of some (op, operands, attributes). An operand is "x", a number, or the last "t"."""
    nodes, constants = [], {}
    for i, (op, operands, attrs) in enumerate(steps):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                constants[f"c{i}"] = np.asarray(operand, x.dtype)
            names.append({"x": "x", "t": f"t{i - 1}"}.get(operand, f"c{i}"))
        nodes.append(Node(op, tuple(names), (f"t{i}",), attrs))
    return interpret(Case(OPSET, nodes, {"x": x}, constants, nodes[-1].outputs)).answers[0].outputs[0]


def test_erf_is_right_to_the_last_bits():
    x = np.concatenate([np.random.default_rng(0).uniform(-7, 7, 5000), [0, 1e-300, -1e-9, np.inf, -np.inf]])
    np.testing.assert_allclose(erf(x), [math.erf(at) for at in x], rtol=1e-12)
    assert np.isnan(erf(np.array(np.nan)))


@pytest.mark.parametrize(("op", "attrs"), CURVES)
@pytest.mark.parametrize("reach", [1e-3, 0.4, 5])
def test_the_tolerance_admits_the_result_of_any_input_within_the_inputs_tolerance(op, attrs, reach):
    x = X.astype(np.float32)
    right = evaluated(op, Value(x, np.full(x.shape, reach)), **attrs)
    for share in np.linspace(-0.999, 0.999, 41):
        assert matches(right, evaluated(op, (x + share * reach).astype(np.float32), **attrs).array)


def test_an_inputs_tolerance_is_carried_by_the_local_slope():
    y = evaluated("Sigmoid", Value(np.float32([0, 4, 30]), np.full(3, 0.01)))
    np.testing.assert_allclose(y.tolerance, [0.0025, 0.00018, 0], rtol=0.05, atol=1e-5)


def test_an_open_input_leaves_a_bounded_function_open():
    assert np.isinf(evaluated("Tanh", Value(np.float32([1]), np.array([np.inf]))).tolerance).all()


SIXTH = {"alpha": 1 / 6, "beta": 0.5}
DECOMPOSED = {
    "silu": ("Swish", {}, [("Sigmoid", ["x"], {}), ("Mul", ["x", "t"], {})]),
    "hard sigmoid": ("HardSwish", {}, [("HardSigmoid", ["x"], SIXTH), ("Mul", ["x", "t"], {})]),
    "mish": ("Mish", {}, [("Softplus", ["x"], {}), ("Tanh", ["t"], {}), ("Mul", ["x", "t"], {})]),
    "erf": (
        "Gelu",
        {},
        [
            *(("Div", ["x", math.sqrt(2)], {}), ("Erf", ["t"], {}), ("Add", ["t", 1], {})),
            *(("Mul", ["x", "t"], {}), ("Mul", ["t", 0.5], {})),
        ],
    ),
    "tanh": (
        "Gelu",
        {"approximate": "tanh"},
        [
            *(("Pow", ["x", 3], {}), ("Mul", ["t", 0.044715], {}), ("Add", ["x", "t"], {})),
            *(("Mul", ["t", math.sqrt(2 / math.pi)], {}), ("Tanh", ["t"], {}), ("Add", ["t", 1], {})),
            *(("Mul", ["x", "t"], {}), ("Mul", ["t", 0.5], {})),
        ],
    ),
}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("form", DECOMPOSED)
def test_a_fused_op_and_its_parts_admit_each_other_but_not_relu(form, dtype):
    op, attrs, steps = DECOMPOSED[form]
    x = X.astype(dtype)
    fused, parts = evaluated(op, x, **attrs), chain(x, *steps)
    assert matches(fused, parts.array)
    assert matches(parts, fused.array)
    for value in (fused, parts):
        assert wrong_elements(value, np.maximum(x, 0))[np.abs(x) == 1].all()


def test_the_two_forms_of_gelu_are_told_apart():
    x = np.float32([-3])
    exact, estimate = evaluated("Gelu", x), evaluated("Gelu", x, approximate="tanh")
    assert not matches(exact, estimate.array)
    assert not matches(estimate, exact.array)
    with pytest.raises(Invalid):
        evaluated("Gelu", x, approximate="sigmoid")


@pytest.mark.parametrize(("op", "x"), [("Log", -1), ("Log", 0), ("Exp", 100), ("Acos", 2), ("Gelu", -np.inf)])
def test_a_result_that_is_not_finite_is_left_open_and_its_neighbour_is_not(op, x):
    assert np.isinf(evaluated(op, np.float32([x, 0.5])).tolerance).tolist() == [True, False]


@pytest.mark.parametrize(("op", "attrs"), CURVES)
@pytest.mark.parametrize("shape", [(), (2, 0)])
def test_a_scalar_and_an_empty_tensor_keep_their_shape(op, attrs, shape):
    y = evaluated(op, Value(np.full(shape, 0.5, np.float16), np.full(shape, 1e-3)), **attrs)
    assert (y.array.shape, y.tolerance.shape, y.array.dtype) == (shape, shape, np.float16)


def test_pow_carries_the_tolerance_of_both_operands():
    base, exponent = Value(np.float32([2, 0.5]), np.full(2, 0.01)), Value(np.float32(3), np.array(0.01))
    y = evaluated("Pow", base, exponent)
    assert matches(y, np.float32([2.01**3.01, 0.51**2.99]))
    assert wrong_elements(y, np.float32([2.03**3.01, 0.53**2.99])).all()


def test_a_power_of_integers_is_exact_or_not_covered():
    y = evaluated("Pow", np.int64([-3, 2]), np.int64(3))
    assert (y.array.tolist(), y.tolerance) == ([-27, 8], None)
    for exponent in (np.int64(-1), np.int64(60), np.float32(0.5)):
        with pytest.raises(Unknown):
            evaluated("Pow", np.int64([3]), exponent)


@pytest.mark.parametrize(
    ("node", "x", "y", "name"),
    [
        ("Softplus(x)", 100, np.inf, "overflowing-softplus"),
        ("Celu<alpha = 2.0>(x)", -2, math.expm1(-1), "unscaled-celu"),
        ("Celu<alpha = 2.0>(x)", -2, 2 * math.expm1(-2), "celu-as-elu"),
        ("Elu<alpha = 2.0>(x)", -2, math.expm1(-2), "ignored-elu-alpha"),
        ("HardSwish(x)", 1, 1, "hard-swish-as-relu"),
        ("Gelu(x)", -3, -0.00363739, "gelu-always-tanh"),
        ('Gelu<approximate = "tanh">(x)', -3, -0.00404969, "gelu-never-tanh"),
    ],
)
def test_each_misreading_alone_predicts_its_wrong_output(trial_of, node, x, y, name):
    trial = trial_of(f"g (float[1] x) => (float[1] y) {{ y = {node} }}", [x], opset=20)
    assert predicting(trial, [np.float32([y])]) == [name]
