"""`onnxruntime+PROVIDER`, and faults that a target shares with the one that it is built on."""

import ctypes.util
import os

import numpy as np
import pytest

from padfuzz.environments import install
from padfuzz.environments.spec import parse
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.store import history
from padfuzz.targets.onnxruntime_webgpu import use_software_driver
from padfuzz.triage.probe import same_failure


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("onnxruntime+CUDAExecutionProvider", "onnxruntime+cuda"),
        ("onnxruntime+WebGpu==0.4.0", "onnxruntime+webgpu"),
        ("onnxruntime+cpu", "onnxruntime"),
    ],
)
def test_a_provider_has_one_name(text, name):
    assert parse(text).name == name


def test_a_provider_that_the_build_lacks_is_missing(command):
    result = command("run --target onnxruntime+cuda --cases 5")
    assert result.status == 3 and "is missing" in result.err and "CPUExecutionProvider" in result.err


@pytest.mark.pinned
def test_the_cpu_never_answers_for_a_provider(command):
    """The published wheel has this provider, which runs none of padfuzz's ops."""
    result = command("run --target onnxruntime+azure --cases 5")
    assert result.status == 3 and "leaves a node to the CPU" in result.err


def test_a_fault_is_shared_only_with_the_same_outputs():
    def wrong(*values):
        return Verdict(Status.MISMATCHED, Kind.WRONG_VALUE, "", actual=[np.array(values)])

    assert same_failure(wrong(1.0, np.nan), wrong(1.00001, np.nan))
    assert not same_failure(wrong(1.0), wrong(2.0)) and not same_failure(wrong(1.0), wrong(1.0, 1.0))
    assert not same_failure(Verdict(Status.PASSED), Verdict(Status.PASSED))


@pytest.mark.pinned
def test_a_fault_that_is_there_without_optimization_is_reported_as_shared(command):
    result = command("run --target onnxruntime-opt --op MaxPool --pattern core --cases 600 --seed 1 --json")
    shared = {bool(f["shared_with"]) for f in result.findings if not f["passes"]}
    assert shared == {True} and not any(f["shared_with"] for f in result.findings if f["passes"])


def test_each_device_has_a_history_of_its_own():
    spec = parse("onnxruntime+webgpu")
    origins = [history.origin_of(spec, "0.4.0", device) for device in ("", "software", "GPU (a)", "GPU (b)")]
    assert len(set(origins)) == 4 and origins[0] == history.PUBLISHED


@pytest.mark.installs
def test_webgpu_says_what_it_ran_on_and_declines_what_it_would_leave_to_the_cpu(command, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    if not (use_software_driver() and ctypes.util.find_library("vulkan")):
        pytest.skip("SwiftShader or the Vulkan loader is not installed")
    install("onnxruntime+webgpu")
    (target,) = command("run --target onnxruntime+webgpu --pattern core --cases 25 --seed 1 --json").json[
        "targets"
    ]
    assert target["device"].startswith(("software", "GPU")) and target["passed"] > 5
    assert "the provider leaves a node to the CPU" in target["refusals"]
