"""The interpreter against the ONNX backend node tests."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from padfuzz.interpreter import interpret
from padfuzz.judge.compare import matches
from padfuzz.model.decode import decode
from padfuzz.ops import OPS

UNCOVERED_TYPES = {
    getattr(onnx.TensorProto, name, None)
    for name in (
        *("STRING", "BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"),
        *("FLOAT8E8M0", "FLOAT6E2M3", "FLOAT6E3M2", "FLOAT4E2M1", "INT4", "UINT4", "INT2", "UINT2"),
    )
}
OPEN_IN_NODE_TESTS = {"transpose-split", "float-sum", "resize-cell", "resize-scale"}
OPEN_IN_NODE_TESTS |= {"overhang-divisor", "unpool-frame"}  # In the tests of the oldest onnx.
OPEN_IN_NODE_TESTS |= {"roi-max"}  # Its node test contradicts its text.
CORE = {
    "GridSample": 18,
    "RoiAlign": 3,
    "AffineGrid": 4,
    "Pad": 6,
    "MaxPool": 19,
    "AveragePool": 20,
    "LpPool": 8,
    "MaxUnpool": 2,
    "Conv": 6,
    "ConvTranspose": 11,
    "ConvInteger": 2,
    "QLinearConv": 1,
    "Reshape": 10,
    "Resize": 39,
    "LRN": 2,
    "Slice": 8,
    "Concat": 12,
    "BatchNormalization": 4,
    "Clip": 11,
    "PRelu": 2,
    "LeakyRelu": 3,
    "HardSigmoid": 3,
    "Sub": 3,
    "Div": 3,
    "Min": 13,
    "Max": 13,
    "Gemm": 11,
    "MatMul": 3,
    "Sum": 3,
    "Softmax": 7,
    "Dropout": 6,
    **dict.fromkeys(("Sigmoid", "Tanh", "Softplus", "Exp", "Log"), 2),
    **dict.fromkeys(("HardSwish", "Mish", "Celu", "Erf"), 1),
    "Elu": 3,
    "Gelu": 4,
    "Pow": 12,
}


def is_covered(test):
    graph = test.model.graph
    types = [info.type for info in (*graph.input, *graph.output)]
    return (
        all(node.op_type in OPS and node.domain == "" for node in graph.node)
        and all(t.HasField("tensor_type") and t.tensor_type.elem_type not in UNCOVERED_TYPES for t in types)
        and not any(word in test.name for word in ("training_dropout", "blocked"))
        # Written out, this op quantizes by a computed scale, which the interpreter declines.
        and not (test.name.startswith("test_dynamicquantizelinear") and "_expanded" in test.name)
        # The oldest onnx divides a row of zeros by its norm, which the text has since ruled out.
        and not (test.name.startswith("test_l2normalization") and np.isnan(test.data_sets[0][1][0]).any())
    )


def arrays(values):
    return [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v) for v in values]


def holds(value, wanted, test):
    # Some expected values are written with four digits, which the test's own tolerance allows for.
    if wanted.dtype.kind == "f" and value.tolerance is not None and wanted.shape == value.array.shape:
        value = value._replace(
            tolerance=value.tolerance + test.atol + test.rtol * np.abs(wanted, dtype=np.float64)
        )
    return matches(value, wanted)


@pytest.fixture(scope="module")
def node_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [test for test in collect_testcases(None) if test.model and is_covered(test)]


def test_every_op_has_its_node_tests(node_tests):
    counts = Counter(test.model.graph.node[0].op_type for test in node_tests)
    assert {op: counts[op] for op, least in CORE.items() if counts[op] < least} == {}
    assert len(node_tests) >= 200


def test_every_node_test_is_a_permitted_answer(node_tests):
    failed, lenient = [], {}
    for test in node_tests:
        for inputs, outputs in test.data_sets:
            names = [info.name for info in test.model.graph.input]
            truth = interpret(decode(test.model, dict(zip(names, arrays(inputs), strict=True))))
            fits = [
                all(holds(y, wanted, test) for y, wanted in zip(answer.outputs, arrays(outputs), strict=True))
                for answer in truth.answers
            ]
            if not any(fits):
                failed.append(test.name)
            slacks = [y.tolerance for y in truth.answers[0].outputs if y.tolerance is not None]
            if not fits[0] or any(np.isinf(tolerance).any() for tolerance in slacks):
                lenient[test.name] = truth.ambiguities
    assert failed == []
    # Passing by judging nothing must stay the exception, and have a named reason.
    assert len(lenient) <= 0.05 * len(node_tests), lenient
    # A function's body may pass through 0 / 0 or log(0), where the op that it stands for has an answer.
    of_one_op = {name: reasons for name, reasons in lenient.items() if "_expanded" not in name}
    assert all(reasons and reasons <= OPEN_IN_NODE_TESTS for reasons in of_one_op.values()), of_one_op
