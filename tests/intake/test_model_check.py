import onnx
import pytest

from padfuzz.errors import InputError
from padfuzz.intake import from_memory

LAST_WINDOW = "y = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)"
COMPUTED_PAD = """a = Constant <value_ints = [0, 0, 1]> ()  p = Concat <axis = 0> (a, a)
    t = Pad(x, p)  y = Sigmoid(t)"""
VALID_POOL = "y = MaxPool <kernel_shape = [2]> (x)"


@pytest.mark.parametrize(
    ("opset", "x", "declared", "body", "repaired"),
    [
        (18, "[1,1,2]", "float[1,1,9]", COMPUTED_PAD, "float[1,1,4]"),
        (18, "[1,1,2]", "float[]", COMPUTED_PAD, "float[1,1,4]"),
        (18, "[1,1,2]", "double[1,4]", COMPUTED_PAD, "float[1,1,4]"),
        (18, "[1,1,2]", "float[B,?,4]", COMPUTED_PAD, None),
        (18, "[N,1,W]", "float[N,1,W]", VALID_POOL, "float[N,1,?]"),
        (18, "[N,1,W]", "float[N,1,V]", VALID_POOL, None),
        # Before opset 22 the last window may be kept or dropped, though onnx infers only the former.
        (18, "[1,1,2]", "float[1,1,1]", LAST_WINDOW, None),
        (18, "[1,1,2]", "float[1,1,2]", LAST_WINDOW, None),
        (18, "[1,1,2]", "float[1,1,3]", LAST_WINDOW, "float[1,1,?]"),
        (22, "[1,1,2]", "float[1,1,2]", LAST_WINDOW, "float[1,1,1]"),
        # An invalid model is for the judge, and a huge one is never computed here.
        (18, "[1,1,1]", "float[1,1,7]", VALID_POOL, None),
        (10, "[1]", "float[]", "y = Pad <pads = [0, 99999999999]> (x)", "float[100000000000]"),
    ],
)
def test_output_declarations(parse, opset, x, declared, body, repaired):
    def written(y):
        return parse(f"g (float{x} x) => ({y} y) {{ {body} }}", opset)

    submission = from_memory(written(declared), {})
    assert submission.model == written(repaired or declared)
    assert any("Repaired" in notice for notice in submission.notices) == bool(repaired)
    onnx.checker.check_model(submission.model)


def test_stale_value_info(parse):
    def written(size):
        return parse(f"g (float[1,1,2] x) => (float[1,1,4] y) <float[1,1,{size}] t> {{ {COMPUTED_PAD} }}")

    submission = from_memory(written(2), {})
    assert submission.model == written(4)
    assert "stale value_info" in submission.notices[-1]


def test_an_initializer_needs_ir_4(model):
    model.ir_version = 3
    assert from_memory(model, {}).model.ir_version == 8


def test_the_checker_names_other_faults(parse):
    with pytest.raises(InputError, match=r"checker.*nowhere"):
        from_memory(parse("g (float[1] x) => (float[1] y) { y = Relu(nowhere) }"), {})
