import json
import zipfile

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

from padfuzz.errors import InputError
from padfuzz.intake import from_memory, limits, load

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def with_external(model, location, **more):
    """Moves the pads out of the model, and returns their bytes."""
    tensor = model.graph.initializer[0]
    data = numpy_helper.to_array(tensor).tobytes()
    tensor.ClearField("int64_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **more}.items():
        tensor.external_data.add(key=key, value=str(value))
    return data


def test_files_as_people_save_them(write, text, model, x):
    def windows(content):
        return "\ufeff" + content.replace("\n", "\r\n")

    path = write("rapport é/mon modèle.ONNXTXT", windows(text))
    values = write("rapport é/a=b.JSON", windows(json.dumps({"inputs": {"x": x.tolist()}, "n": 1}, indent=1)))
    submission = load(path, [str(values)])
    assert (submission.model, submission.has_made_up_inputs, submission.notices) == (model, False, [])
    assert_array_equal(submission.input_sets[0]["x"], x, strict=True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.onnx", b"", "is empty"),
        ("m.onnxtxt", "\ufeff\r\n", "is empty"),
        ("m.onnx", LFS, "Git LFS"),
        ("m.zip", LFS, "Git LFS"),
        ("m.zip", b"PK\3\4 cut short", "truncated"),
        ("m.onnxtxt", "g () => () {}".encode("utf-16"), "UTF-8"),
        ("m.onnxtxt", "g (float[1] x) => (", "not valid ONNX text"),
        ("m.onnxtxt", "<ir_version: 99999999999999999999999>", "not valid ONNX text"),
        ("m.onnxtxt", "g (float[1] x) => (float[1] y) { y = Relu(x) }", "names no opset"),
        ("m.onnxtxt", "g (" + "seq(" * 100, "limit of 64"),
        ("m.zip", {"notes.md": "hello"}, r"m\.zip has no model"),
        ("m.zip", {"a.onnx": "a", "b.onnx": "b"}, "more than one model"),
        ("m.zip", {"../m.onnx": "a"}, "outside its own folder"),
        ("m.zip", {"..\\m.onnx": "a"}, "outside its own folder"),
        ("m.zip", {"repro.py": "pass"}, "--run-script"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(write, name, content, cause):
    with pytest.raises(InputError, match=cause):
        load(write(name, content))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load(tmp_path / "m.onnx")


def test_every_cut_of_a_model_is_called_truncated(write, model):
    data = model.SerializeToString()
    for end in range(1, len(data)):
        with pytest.raises(InputError, match="truncated"):
            load(write("m.onnx", data[:end]))


def test_damaged_models_load_or_raise_input_error(write, model):
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        data = bytearray(model.SerializeToString())
        data[random.integers(len(data))] = random.integers(256)
        try:
            onnx.checker.check_model(load(write("m.onnx", bytes(data))).model)
        except InputError:
            refused += 1
    assert 0 < refused < 300


def test_external_data(write, model):
    data = with_external(model, "data/w.bin", offset=3, length=64)
    path = write("m.onnx", model)
    with pytest.raises(InputError, match=r"w\.bin, which is missing"):
        load(path)
    with pytest.raises(InputError, match="not loaded"):
        from_memory(model, {})
    write("data/w.bin", b"..." + data[:-1])
    with pytest.raises(InputError, match="truncated"):
        load(path)
    write("data/w.bin", b"..." + data + b"...")
    assert load(path).model.graph.initializer[0].raw_data == data


@pytest.mark.parametrize("location", ["../w.bin", "link.bin", "{}/w.bin"])
def test_external_data_stays_in_the_folder(write, model, tmp_path, location):
    outside = write("w.bin", with_external(model, location.format(tmp_path)))
    path = write("report/m.onnx", model)
    (path.parent / "link.bin").symlink_to(outside)
    with pytest.raises(InputError, match="outside its own folder"):
        load(path)


def test_a_backend_test_gives_every_set_in_order(write, model, text, x, tmp_path):
    write("case/model.onnx", model)
    write("case/model.onnxtxt", text)
    write("case/finding.json", "{}")
    for n in (10, 2):
        write(f"case/test_data_set_{n}/input_0.pb", numpy_helper.from_array(x * n, "stale name"))
        write(f"case/test_data_set_{n}/output_0.pb", numpy_helper.from_array(x))
    submission = load(tmp_path / "case")
    assert_array_equal([feeds["x"] for feeds in submission.input_sets], [x * 2, x * 10])
    assert (submission.has_made_up_inputs, submission.notices) == (False, [])
    (feeds,) = load(tmp_path / "case", [f"x={write('x.npy', x)}"]).input_sets
    assert_array_equal(feeds["x"], x)


def test_an_option_settles_two_files_for_one_input(write, parse):
    model = parse("g (float[1] a, float[1] b) => (float[1] y) { y = Add(a, b) }")
    path = write("m.zip", {"m.onnx": model, "a.json": "[1]", "input_0.json": "[2]", "b.json": "[3]"})
    with pytest.raises(InputError, match="two files for the input 'a'"):
        load(path)
    assert load(path, [f"a={write('a.json', '[4]')}"]).input_sets == [{"a": [4], "b": [3]}]


@pytest.mark.parametrize("name", ["x.npy", "a\\x.npy"])
def test_a_linked_input_stays_in_the_folder(write, model, x, name):
    folder = write("case/model.onnx", model).parent
    (folder / name).symlink_to(write("x.npy", x))
    with pytest.raises(InputError, match="outside its own folder"):
        load(folder)


@pytest.mark.parametrize("top", ["bug/", "bug\\", ""])
def test_a_zip_with_litter_and_loose_inputs(write, model, x, top):
    members = {"w.bin": with_external(model, "w.bin"), "m.onnx": model, "data.npy": x, "expected.npy": -x}
    members |= {"README.txt": "hello", "config.json": '{"a": 1}'}
    path = write("bug.ZIP", {top + k: v for k, v in members.items()} | {"__MACOSX/bug/._m.onnx": "junk"})
    submission = load(path)
    assert_array_equal(submission.input_sets[0]["x"], x)
    assert not submission.has_made_up_inputs


def test_a_link_in_a_zip(tmp_path):
    link = zipfile.ZipInfo("m.onnx")
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        archive.writestr(link, "../other.onnx")
    with pytest.raises(InputError, match="symbolic link"):
        load(tmp_path / "m.zip")


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("FILE_BYTES", 5000, "bytes when unpacked"), ("FILE_BYTES", 50, "bytes;"), ("MEMBERS", 1, "members")],
)
def test_zip_limits(write, model, monkeypatch, limit, value, cause):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=cause):
        load(write("m.zip", {"m.onnx": model, "zeros": bytes(10_000)}))


def test_subgraph_nesting(parse):
    def nested(depth):
        body = "y0 = Identity(x)"
        for i in range(depth):
            other = f"e () => (float[1] z{i}) {{ z{i} = Neg(x) }}"
            inner = f"t () => (float[1] y{i}) {{ {body} }}"
            body = f"y{i + 1} = If(c) <then_branch = {inner}, else_branch = {other}>"
        return parse(f"g (bool c, float[1] x) => (float[] y{depth}) {{ {body} }}")

    assert len(from_memory(nested(16), {}).model.graph.output[0].type.tensor_type.shape.dim) == 1
    with pytest.raises(InputError, match="limit of 16"):
        from_memory(nested(17), {})


def test_from_memory_works_on_copies(model, x):
    model.ir_version = 99
    submission = from_memory(model, {"x": x})
    assert (model.ir_version, submission.model.ir_version) == (99, onnx.IR_VERSION)
    assert "IR version" in submission.notices[0]
    assert not np.shares_memory(submission.input_sets[0]["x"], x)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("m.onnx.txt", None, "Rename it"),
        ("m.tar.gz", b"\x1f\x8b\x08\0", "tar archive"),
        ("m.onnx.gz", b"\x1f\x8b\x08\0", "gzip"),
        ("m.pbtxt", "ir_version: 8", "protobuf text"),
        ("m.onnx", "\n<!DOCTYPE html><html>", "HTML page"),
        ("m.zip", {"inner.zip": b"PK"}, "inner.zip"),
    ],
)
def test_a_format_that_is_not_read_is_named(write, model, name, content, said):
    with pytest.raises(InputError, match=said):
        load(write(name, content or model))


def test_a_link_to_data_elsewhere_is_named(write, model, tmp_path):
    write("blobs/data", with_external(model, "w.data"))
    path = write("snapshot/m.onnx", model)
    path.with_name("w.data").symlink_to("../blobs/data")
    with pytest.raises(InputError, match=r"symbolic link to \.\./blobs/data: copy"):
        load(path)


@pytest.mark.parametrize("runs", [limits.SCRIPT_RUNS, limits.SCRIPT_RUNS + 1])
def test_input_sets_that_are_dropped_are_told(write, model, runs):
    write("m.onnx", model)
    loop = f"for i in range({runs}): s.run(None, {{'x': numpy.full((1, 1, 2, 2), i, 'f')}})"
    script = write("s.py", f"import numpy, onnxruntime\ns = onnxruntime.InferenceSession('m.onnx')\n{loop}")
    submission = load(script, run_script=True)
    assert len(submission.input_sets) == limits.SCRIPT_RUNS
    assert any("dropped" in notice for notice in submission.notices) == (runs > limits.SCRIPT_RUNS)


def test_a_corpus_entry_with_the_entries_of_other_targets(write, model, parse):
    write("entry/finding.json", "{}")
    write("entry/shared/other/model.onnx", parse("g (float[1] x) => (float[1] y) { y = Relu(x) }"))
    assert load(write("entry/model.onnx", model).parent).model == model
