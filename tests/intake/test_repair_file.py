import json
import os
from pathlib import Path

import onnx
import pytest
from click.testing import CliRunner
from onnx import numpy_helper

from padfuzz.cli import main
from padfuzz.intake import load


@pytest.fixture
def audit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(
        main, ["audit", "--target", "onnxruntime", "--json", *line.split()]
    )


@pytest.fixture
def files(write, model, x, tmp_path):
    """A model whose pads are in `data.onnx`, with the other things that an audit may read."""
    write("bundle.zip", {"m.onnx": model})
    pads = model.graph.initializer[0]
    pads.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(pads), pads.name))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="data.onnx", size_threshold=0)
    write("x.npy", x)
    write("s.py", "import onnxruntime\nonnxruntime.InferenceSession('m.onnx')")


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("line", "victim"),
    [("m.onnx", "data.onnx"), ("m.onnx --input x=x.npy", "x.npy"), ("bundle.zip", "bundle.zip")],
)
def test_a_file_that_is_read_is_never_written(audit, files, line, victim, link):
    before = Path(victim).read_bytes()
    link(victim, "out.onnx")
    for out in (victim, "out.onnx"):
        result = audit(f"{line} --repair {out}")
        assert result.exit_code == 2
    assert "never changes its input" in result.output
    assert Path(victim).read_bytes() == before


def test_the_files_of_a_script(files, write, tmp_path):
    """It reads copies of the files that it names, and the originals of those whose paths it computes."""
    write("hidden.bin", b"1")
    script = tmp_path / "s.py"
    script.write_text(f"open({str(tmp_path)!r} + '/hid' + 'den.bin').read()\n{script.read_text()}")
    read = load(script, run_script=True).files
    assert {path.name for path in read if path.parent == tmp_path} == {
        "s.py",
        "m.onnx",
        "data.onnx",
        "hidden.bin",
    }


def test_another_file_is_replaced_with_a_notice(audit, files, write):
    write("old.onnx", b"old")
    Path("link.onnx").symlink_to("old.onnx")
    for out, said in [("link.onnx", "symbolic link"), ("old.onnx", "existing file"), ("new.onnx", None)]:
        report = json.loads(audit(f"m.onnx --repair {out}").stdout)
        told = [notice for notice in report["notices"] if out in notice]
        assert report["repair"]["path"] == out
        assert (said in told[0]) if said else not told
        assert onnx.load(out).graph.node
    assert Path("link.onnx").is_symlink()


def test_a_link_to_something_else_than_a_file(audit, files):
    os.mkfifo("pipe")
    Path("out.onnx").symlink_to("pipe")
    Path("loop.onnx").symlink_to("loop.onnx")
    assert [audit(f"m.onnx --repair {out}").exit_code for out in ("out.onnx", "loop.onnx")] == [2, 2]
    assert Path("pipe").is_fifo()
