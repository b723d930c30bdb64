"""An adapter reports what its target did, and not what went wrong in its own code as a result."""

import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from padfuzz.export import as_one_text
from padfuzz.store.corpus import SHIPPED, Corpus
from padfuzz.targets import mnn, ncnn


def test_a_negative_size_from_mnn_is_told_as_such(monkeypatch):
    monkeypatch.setitem(sys.modules, "MNN", SimpleNamespace(expr=SimpleNamespace(NC4HW4="packed")))
    module = SimpleNamespace(forward=lambda _: [SimpleNamespace(shape=[2, -1], data_format="plain")])
    with pytest.raises(RuntimeError, match=r"negative size, with the shape \[2, -1\]"):
        mnn.run_with_mnn(module, [])


@pytest.mark.parametrize("format", ["pytest", "issue"])
def test_an_export_checks_for_a_negative_size_as_the_adapter_does(format):
    text = as_one_text(Corpus(SHIPPED).get("2d5fd642"), format)
    assert 'raise RuntimeError("the module gave an output of negative size"' in text


def ending_with(status):
    return lambda *_: subprocess.CompletedProcess([], status, "", "")


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGKILL])
def test_a_killed_pnnx_is_named_before_the_worker_dies(number, monkeypatch, capsys):
    monkeypatch.setattr(ncnn, "run_pnnx", ending_with(-number))
    monkeypatch.setattr(signal, "raise_signal", sys.exit)
    with pytest.raises(SystemExit):
        ncnn.convert_with_pnnx(b"", [], "")
    assert capsys.readouterr().err == f"pnnx was killed by signal {number:d}\n"


def test_pnnx_may_fail_without_a_word(monkeypatch):
    monkeypatch.setattr(ncnn, "run_pnnx", ending_with(3))
    with pytest.raises(RuntimeError, match="pnnx: exit status 3"):
        ncnn.convert_with_pnnx(b"", [], "")


def test_a_part_of_a_default_pass_can_be_chosen_but_is_not_optional(started):
    target = started("onnxscript:FuseConvIntegerPad")
    assert target.passes == ("FuseConvIntegerPad",)
    assert not target.worker.facts["optional_passes"]
