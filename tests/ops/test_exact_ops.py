"""The exact element-wise, logic and indexing ops: against onnxruntime, and on inexact operands."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from padfuzz.interpreter import Invalid, Unknown, Value
from padfuzz.judge.compare import matches, wrong_elements
from padfuzz.model.case import Node
from padfuzz.ops import OPS
from padfuzz.ops.core.semantics import Semantics

OPSET = 21
NUMBERS = [-2.5, -2, -1.5, -1, -0.5, -0.0, 0, 0.1, 0.5, 1, 1.5, 2, 2.5, 7, 300]
SPECIAL = [np.inf, -np.inf, np.nan]
F, H, D, INT, LONG = "float32", "float16", "float64", "int32", "int64"


def evaluate(op, *operands, opset=OPSET, **attrs):
    args = [x if isinstance(x, Value) else Value(np.asarray(x)) for x in operands]
    with np.errstate(all="ignore"):
        return OPS[op].evaluate(Semantics(opset, {}), Node(op, (), (), attrs), *args)


def shown(y):
    """The elements of a result, with None for each that is unjudged."""
    is_open = np.zeros(y.array.shape, bool) if y.tolerance is None else np.isinf(y.tolerance)
    return np.where(is_open, None, y.array).tolist()


def on_onnxruntime(op, operands, attrs):
    feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(operands)}
    outputs = ["y", "indices"] if op == "TopK" else ["y"]
    graph = helper.make_graph(
        [helper.make_node(op, list(feeds), outputs, **attrs)],
        "g",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", OPSET)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


class Drawer:
    """Draws the operands and attributes of one node. Each method is for the ops that `NODES` gives it."""

    def __init__(self, seed, dtypes):
        self.rng = np.random.default_rng(seed)
        self.dtype = dtypes[seed % len(dtypes)]
        self.shape = tuple(self.rng.integers(1, 5, self.rng.integers(2, 4)).tolist())
        self.axis = int(self.rng.integers(-len(self.shape), len(self.shape)))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def array(self, shape=None, dtype=None):
        shape, dtype = self.shape if shape is None else shape, np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return np.asarray(self.rng.choice(NUMBERS * 3 + SPECIAL, shape), dtype)
        return np.asarray(
            self.rng.integers(0, 2, shape) if dtype.kind == "b" else self.rng.integers(-4, 9, shape)
        ).astype(dtype)

    def broadcast(self, dtype=None):
        return self.array(
            self.pick(self.shape, self.shape[1:], (self.shape[0], *[1] * len(self.shape)), ()), dtype
        )

    def unary(self):
        return [self.array(self.pick(self.shape, self.shape, (), (0, 2)))], {}

    def shaped(self):
        return [self.array()], {}

    def binary(self):
        return [self.array(), self.broadcast()], {}

    def threshold(self):
        return [self.array()], self.pick({}, {"alpha": 0.0}, {"alpha": -1.5}, {"alpha": 0.5})

    def shrink(self):
        return [self.array()], self.pick({}, {"bias": 1.0, "lambd": 1.0}, {"bias": -2.0, "lambd": 1.5})

    def is_inf(self):
        return [self.array()], {"detect_negative": self.pick(0, 1), "detect_positive": self.pick(0, 1)}

    def mod(self):
        a, b = self.array(), self.broadcast()
        if a.dtype.kind == "f":
            return [a, b], {"fmod": 1}
        return [a, np.where(b == 0, 3, b)], {"fmod": self.pick(0, 1)}

    def shift(self):
        amounts = self.rng.integers(0, 8, self.shape).astype(self.dtype)
        return [self.array(), amounts], {"direction": self.pick("LEFT", "RIGHT")}

    def where(self):
        return [self.broadcast(bool), self.array(), self.broadcast()], {}

    def range(self):
        bounds = [self.pick(0, -3.3, 10), self.pick(7.45, 40.01, -20.01), self.pick(1, -2, 1.3, -3)]
        return [np.array(x).astype(self.dtype) for x in bounds], {}

    def tile(self):
        return [self.array(), self.rng.integers(0, 4, len(self.shape))], {}

    def trilu(self):
        return [self.array(), *self.pick([], [self.rng.integers(-4, 5)])], {"upper": self.pick(0, 1)}

    def eye(self):
        return [self.array(self.shape[:2])], {"k": self.pick(0, 1, -2, 9)} | self.pick({}, {"dtype": 7})

    def gather_elements(self):
        shape = [self.rng.integers(1, size + 1) for size in self.shape]
        shape[self.axis], size = self.rng.integers(1, 6), self.shape[self.axis]
        return [self.array(), self.rng.integers(-size, size, shape)], {"axis": self.axis}

    def tuples(self, batch_dims):
        sizes = self.shape[batch_dims : self.rng.integers(batch_dims, len(self.shape)) + 1]
        lead = (*self.shape[:batch_dims], *self.pick((), (2,), (2, 1)))
        return np.stack([self.rng.integers(-size, size, lead) for size in sizes], -1)

    def gather_nd(self):
        batch_dims = self.pick(0, 1)
        return [self.array(), self.tuples(batch_dims)], {"batch_dims": batch_dims}

    def reduction(self):
        return {"reduction": self.pick("none", "add", "mul", "max", "min")}

    def scatter_elements(self):
        (x, indices), attrs = self.gather_elements()
        return [x, indices, self.array(indices.shape)], attrs | self.reduction()

    def scatter_nd(self):
        indices = self.tuples(0)
        updates = self.array(indices.shape[:-1] + self.shape[indices.shape[-1] :])
        return [self.array(), indices, updates], self.reduction()

    def top_k(self):
        k = self.rng.integers(1, self.shape[self.axis] + 1, 1)
        return [self.array(), k], {"axis": self.axis, "largest": self.pick(0, 1)}

    def one_hot(self):
        return [self.array(dtype=LONG), np.int64(self.pick(1, 3, 6)), self.array((2,))], {"axis": self.axis}


NODES = [
    ("Abs Neg Sign", Drawer.unary, (F, H, D, INT, "int8")),
    ("Floor Ceil Round IsNaN", Drawer.unary, (F, H, D)),
    ("Size", Drawer.unary, (F, LONG)),
    ("Not", Drawer.unary, ("bool",)),
    ("BitwiseNot", Drawer.unary, (INT, "uint8")),
    ("NonZero", Drawer.shaped, (F, "bool", LONG)),
    ("Equal Less LessOrEqual Greater GreaterOrEqual", Drawer.binary, (F, D, INT, LONG)),
    ("And Or Xor", Drawer.binary, ("bool",)),
    ("BitwiseAnd BitwiseOr BitwiseXor", Drawer.binary, (INT, "uint8")),
    ("ThresholdedRelu", Drawer.threshold, (F, H)),
    ("Shrink", Drawer.shrink, (F, H, D, INT, "uint8")),
    ("IsInf", Drawer.is_inf, (F, D)),
    ("Mod", Drawer.mod, (F, H, INT, LONG, "uint8")),
    ("BitShift", Drawer.shift, ("uint8", "uint32", "uint64")),
    ("Where", Drawer.where, (F, LONG)),
    ("Range", Drawer.range, (F, D, INT, LONG)),
    ("Tile", Drawer.tile, (F, LONG, "bool")),
    ("Trilu", Drawer.trilu, (F, LONG)),
    ("EyeLike", Drawer.eye, (F, INT)),
    ("GatherElements", Drawer.gather_elements, (F, LONG)),
    ("GatherND", Drawer.gather_nd, (F, LONG)),
    ("ScatterElements", Drawer.scatter_elements, (F, D, LONG)),
    ("ScatterND", Drawer.scatter_nd, (F, D, LONG)),
    ("TopK", Drawer.top_k, (F, D, LONG)),
    ("OneHot", Drawer.one_hot, (F, LONG)),
]
each_op = pytest.mark.parametrize(
    ("op", "draw", "dtypes"),
    [pytest.param(op, *rest, id=op) for names, *rest in NODES for op in names.split()],
)
SEEDS = range(24)


@pytest.mark.pinned
@each_op
def test_onnxruntime_agrees_and_most_elements_are_judged(op, draw, dtypes):
    elements = []
    for seed in SEEDS:
        operands, attrs = draw(Drawer(seed, dtypes))
        results = evaluate(op, *operands, **attrs)
        for right, y in zip(results, on_onnxruntime(op, operands, attrs), strict=True):
            assert matches(right, y), (operands, attrs, right, y)
            elements += np.ravel(shown(right)).tolist()
    assert elements.count(None) < 0.25 * len(elements)


def blurred(x, rng):
    """A value in which some elements have a tolerance, and one array that it permits."""
    if x.dtype.kind == "f":
        tolerance = np.asarray(rng.choice([0, 0, 0, 0.25, 0.5, 1, 0.25, 0.5, np.inf], x.shape))
        moved = x + np.where(np.isinf(tolerance), 0, tolerance) * rng.choice([-1, -0.5, 0.5, 1], x.shape)
        anything = rng.choice(NUMBERS + SPECIAL * 3, x.shape)
    else:
        tolerance = np.asarray(rng.choice([0, 0, 0, np.inf], x.shape))
        moved, anything = x, ~x if x.dtype == bool else x | 1
    other = np.where(np.isinf(tolerance), anything, moved).astype(x.dtype)
    value = Value(x, tolerance)
    return value, np.where(wrong_elements(value, other), x, other)


@each_op
def test_a_result_permits_that_of_any_operands_which_their_tolerances_permit(op, draw, dtypes):
    rng = np.random.default_rng(0)
    for seed in SEEDS:
        operands, attrs = draw(Drawer(seed, dtypes))
        values, others = list(operands), list(operands)
        for slot, x in enumerate(operands):
            if slot == 0 or slot in OPS[op].inexact_operands:
                values[slot], others[slot] = blurred(np.asarray(x), rng)
        try:
            results = evaluate(op, *values, **attrs)
        except Unknown:
            assert op in ("Range", "NonZero")  # The shape is in doubt.
            continue
        for right, y in zip(results, evaluate(op, *others, **attrs), strict=True):
            assert matches(right, y.array), (values, others, attrs, right, y)


def near(*numbers):
    return Value(np.array(numbers, F), np.full(len(numbers), 0.01))


def unsure(*truths):
    """Booleans, of which each None is unjudged."""
    return Value(np.array([bool(x) for x in truths]), np.array([np.inf if x is None else 0 for x in truths]))


def floats(*numbers):
    return np.array(numbers, F)


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "expected"),
    [
        ("Floor", [near(1.5, 2, 2.02)], {}, [1, None, 2]),
        ("Ceil", [near(1.5, 2)], {}, [2, None]),
        ("Round", [near(1.5, 2)], {}, [None, 2]),
        ("Sign", [near(-1, 0, np.nan)], {}, [-1, None, None]),
        ("ThresholdedRelu", [near(0.5, 1, 2)], {}, [0, None, 2]),
        ("ThresholdedRelu", [near(0, 2)], {"alpha": 0.0}, [0, 2]),
        ("ThresholdedRelu", [np.array([0.3, 0.5], H)], {"alpha": 0.3}, [None, 0.5]),
        ("Shrink", [near(-0.5, 0, 2)], {}, [None, 0, 2]),
        ("Shrink", [near(-0.5, 2)], {"bias": 0.5}, [0, 1.5]),
        ("Mod", [near(4, 4.5), floats(2)], {"fmod": 1}, [None, 0.5]),
        ("Less", [near(0, 1, 2), floats(1)], {}, [True, None, False]),
        ("Equal", [floats(1), near(0, 1)], {}, [False, None]),
        ("And", [unsure(None, None), unsure(False, True)], {}, [False, None]),
        ("Or", [unsure(None, None), unsure(False, True)], {}, [None, True]),
        ("IsNaN", [near(0, np.nan)], {}, [False, True]),
        ("Where", [unsure(None, None, True), floats(1, 2, 3), floats(2)], {}, [None, 2, 3]),
        ("Neg", [np.array([-128, 127], "int8")], {}, [None, -127]),
        ("BitShift", [np.uint8([255, 255]), np.uint8([7, 8])], {"direction": "RIGHT"}, [1, None]),
        ("ScatterND", [floats(0, 0, 0), [[0], [-3], [1], [1]], floats(1, 2, 3, 3)], {}, [None, 3, 0]),
        ("TopK", [near(5, 3, 3.01, 1, 0), [4]], {}, [0, None, None, 3]),
        ("TopK", [near(5, 3, 3.01), [2]], {}, [0, None]),
        ("TopK", [floats(1, 2, 3), [2]], {"sorted": 0}, [None, None]),
        ("TopK", [floats(1, 2, 3), [1]], {"sorted": 0}, [2]),
        ("NonZero", [near(1, -1)], {}, [[0, 1]]),
    ],
)
def test_just_the_elements_in_doubt_are_unjudged(op, operands, attrs, expected):
    assert shown(evaluate(op, *operands, **attrs)[-1]) == expected


def test_the_values_of_top_k_are_judged_where_their_indices_are_not():
    values, _ = evaluate("TopK", near(3, 3.01), [2])
    assert matches(values, floats(3.005, 3.005))
    assert not matches(values, floats(3.04, 3))


@pytest.mark.parametrize(
    ("op", "opset", "operands", "attrs", "expected"),
    [
        ("TopK", 1, [floats(1, 3, 2)], {"k": 2}, [3, 2]),
        ("Tile", 1, [floats(1, 2)[None], floats(2), floats(1)], {}, [[1, 2, 1, 2]]),
        ("Less", 1, [floats(1, 3), floats(2, 2)], {}, [True, False]),
        ("OneHot", 9, [[-1, -3, 1], 2, floats(0, 1)], {}, [[None, None], [0, 0], [0, 1]]),
        ("BitShift", 28, [np.int8([-5, 5, -5]), np.int8([8, -1, 1])], {"direction": "RIGHT"}, [-1, 0, -3]),
        ("Mod", 28, [floats(-1, 1), floats(3, -np.inf)], {}, [2, -np.inf]),
        (
            "ScatterND",
            29,
            [np.int8([127, -1]), [[0], [1]], np.int8([127, -2])],
            {"reduction": "mean"},
            [127, -2],
        ),
    ],
)
def test_the_forms_of_other_opsets(op, opset, operands, attrs, expected):
    assert shown(evaluate(op, *operands, opset=opset, **attrs)[0]) == expected


@pytest.mark.parametrize(
    ("error", "op", "operands", "attrs"),
    [
        (Unknown, "NonZero", [near(1, 0)], {}),
        (Unknown, "Range", floats(0, 0.3, 0.1), {}),
        (Unknown, "Range", [0, 1 << 40, 1], {}),
        (Unknown, "Tile", [floats(1), [1 << 40]], {}),
        (Unknown, "Mod", [[1], [0]], {}),
        (Unknown, "Less", [floats(1, 2), floats(1)], {"opset": 1, "broadcast": 1}),
        (Invalid, "Mod", [floats(1), floats(2)], {}),
        (Invalid, "Range", [0, 1, 0], {}),
        (Invalid, "Tile", [floats(1), [1, 1]], {}),
        (Invalid, "TopK", [floats(1), [2]], {}),
        (Invalid, "GatherElements", [floats(1, 2), [2]], {}),
        (Invalid, "GatherND", [floats(1, 2), [[-3]]], {}),
        (Invalid, "ScatterND", [floats(1, 2), [[0]], floats(1, 2)], {}),
    ],
)
def test_what_is_declined(error, op, operands, attrs):
    with pytest.raises(error):
        evaluate(op, *operands, **attrs)


def test_a_range_of_whole_floats_is_exact_and_any_other_permits_repeated_addition():
    (whole,) = evaluate("Range", *floats(0, 500, 0.5))
    assert whole.tolerance is None
    (tenths,) = evaluate("Range", *floats(0, 99.95, 0.1))
    added = np.array([0, *itertools.accumulate(floats(*[0.1] * 999))], F)
    assert not np.array_equal(added, tenths.array)
    assert matches(tenths, added)
    assert wrong_elements(tenths, added + np.float32(0.1)).all()
