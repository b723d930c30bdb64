import io
import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

from padfuzz.errors import InputError
from padfuzz.intake import load


def header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.fixture
def read_json(write, parse):
    def read(declared, document):
        path = write("m.onnx", parse(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"))
        return load(path, [str(write("x.json", document))]).input_sets[0]["x"]

    return read


@pytest.mark.parametrize("prefix", ["", "x="])
def test_every_format_gives_the_same_array(write, model, x, prefix):
    forms = {
        "a.npy": x,
        "b.NPY": np.asfortranarray(x.astype(">f4")),
        "c.npz": {"x.npy": x},
        "d.npz": {"arr_0.npy": x},
        "e.pb": numpy_helper.from_array(x, "other"),
        "f.json": json.dumps(x.tolist()),
        "g.json": json.dumps({"x": x.tolist()}),
    }
    for name, content in forms.items():
        (feeds,) = load(write("m.onnx", model), [f"{prefix}{write(name, content)}"]).input_sets
        assert_array_equal(feeds["x"], x, strict=True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.npy", np.zeros((1, 1, 2, 2)), "dtype float64, but the model wants float32"),
        ("x.npy", np.zeros((1, 1, 2, 3), "f"), r"\[1, 1, 2, 3\], but the model wants \[1, 1, 2, 2\]"),
        ("x.npy", np.array([{}]), "pickled"),
        ("x.npz", {"x.npy": np.array([{}])}, "pickled"),
        ("x.npy", header((1, 1, 2, 2)), "truncated"),
        ("x.npy", header((1 << 40,)), "the limit is"),
        ("x.npz", {"x.npy": header((1 << 40,))}, "the limit is"),
        ("x.npz", {"xx.npy": np.zeros(1)}, "Did you mean 'x'"),
        ("x.pb", b"\xff\xff", "truncated"),
        ("x.json", "[[1, 2", "not valid JSON"),
        ("x.json", '{"x": 1, "x": 2}', "twice"),
        ("x.json", "[" * 100_000, "limit of 64"),
        ("x.csv", "1,2", r"\.npy, \.npz"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_input_is_refused_with_its_cause(write, model, name, content, cause):
    with pytest.raises(InputError, match=cause):
        load(write("m.onnx", model), [str(write(name, content))])


@pytest.mark.parametrize(
    ("declared", "document", "expected"),
    [
        ("float[4]", '[NaN, -Infinity, "inf", 1]', np.array([np.nan, -np.inf, np.inf, 1], "f")),
        ("float[2,0,3]", "[[], []]", np.zeros((2, 0, 3), "f")),
        ("int64[2]", "[9007199254740993, 2.0]", np.array([2**53 + 1, 2])),
        ("bool[2]", "[true, 0]", np.array([True, False])),
        ("float16", "0.5", np.array(0.5, "e")),
    ],
)
def test_json_takes_the_declared_type(read_json, declared, document, expected):
    assert_array_equal(read_json(declared, document), expected, strict=True)


@pytest.mark.parametrize(
    ("declared", "document", "cause"),
    [
        ("int8[1]", "[1.5]", "cannot take"),
        ("float[1]", "[null]", "cannot take"),
        ("uint8[1]", "[-1]", "out of range"),
        ("float16[1]", "[1e6]", "out of range"),
        ("float[2,2]", "[[1, 2], [3]]", "differ in length"),
    ],
)
def test_json_is_never_coerced(read_json, declared, document, cause):
    with pytest.raises(InputError, match=cause):
        read_json(declared, document)


def test_several_inputs(write, parse):
    path = write("m.onnx", parse("g (float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }"))
    two, three = write("2.json", "[1, 2]"), write("3.json", "[1, 2, 3]")
    partly = load(path, [f"b={three}"])
    assert partly.has_made_up_inputs
    assert [(name, x.shape) for name, x in partly.input_sets[0].items()] == [("a", (3,)), ("b", (3,))]
    for options, cause in [
        ([f"a={two}", f"b={three}"], "N is already 2"),
        ([f"a={two}", f"a={two}"], "twice"),
        ([f"c={two}"], "Unknown input 'c'"),
        ([str(two)], "NAME=FILE"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(path, options)
