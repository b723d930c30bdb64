"""What counts as a rewrite of a model, and what only restates it."""

import onnx
import pytest

from padfuzz.judge.rewrites import is_changed
from padfuzz.targets.computation import is_rewritten

ORIGINAL = "(float[2] x) => (float[2] y) <float k = {2}> { a = Neg(x) b = Neg(a) y = Mul(b, k) }"
BRANCHES = """(float[2] x, bool c) => (float[2] y) { y = If(c) <
    then_branch = a () => (float[2] p) { p = Neg(x) }, else_branch = b () => (float[2] q) { q = Abs(x) }> }"""


@pytest.mark.parametrize(
    ("before", "old", "new", "counts"),
    [
        (ORIGINAL, "Mul(b, k)", "Mul(x, k)", True),
        (ORIGINAL, "{2}", "{3}", True),
        (ORIGINAL, "a = Neg(x) b = Neg(a)", "t = Neg(x) b = Neg(t)", False),
        (ORIGINAL, "<float k = {2}> {", "{ k = Constant<value = float {2}>()", False),
        (ORIGINAL, "<float k = {2}> {", "{ k = Constant<value_float = 2.0>()", False),
        (ORIGINAL, "(float[2] x)", "(float k, float[2] x)", False),
        (BRANCHES, "p) { p =", "r) { r =", False),
        (BRANCHES, "Abs", "Relu", True),
    ],
)
def test_edges_and_constants_count_and_names_and_storage_do_not(before, old, new, counts):
    head = '<ir_version: 8, opset_import: ["" : 17]> g '
    models = [onnx.parser.parse_model(head + text) for text in (before, before.replace(old, new))]
    assert models[0] != models[1]
    assert is_changed(*models) is counts
    assert is_rewritten(*(model.SerializeToString() for model in models)) is counts
