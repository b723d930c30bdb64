"""`onnxruntime+PROVIDER`, and faults that a target shares with the one that it is built on."""

import ctypes.util
import json
import os
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from padfuzz.environments import install
from padfuzz.environments.spec import parse
from padfuzz.judge.verdict import Kind, Status, Verdict
from padfuzz.store import history
from padfuzz.store.corpus import SHIPPED
from padfuzz.store.entry import Entry
from padfuzz.targets.onnxruntime_webgpu import use_software_driver
from padfuzz.triage.probe import same_failure

# A case that only onnx.reference gets wrong.
REFERENCE_ONLY = SHIPPED / "onnx-reference-averagepool-padding-always-counted-1742dd46"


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
@pytest.mark.campaign
def test_a_fault_that_is_there_without_optimization_is_reported_as_shared(command):
    result = command("run --target onnxruntime-opt --op MaxPool --pattern core --cases 600 --seed 1 --json")
    shared = {bool(f["shared_with"]) for f in result.findings if not f["passes"]}
    assert shared == {True} and not any(f["shared_with"] for f in result.findings if f["passes"])


def test_each_device_has_a_history_of_its_own():
    spec = parse("onnxruntime+webgpu")
    origins = [history.origin_of(spec, "0.4.0", device) for device in ("", "software", "GPU (a)", "GPU (b)")]
    assert len(set(origins)) == 4 and origins[0] == history.PUBLISHED


@pytest.mark.parametrize(
    ("found_on", "failed_here", "version", "foreign"),
    [
        ("here", False, "1.0", False),
        ("there", False, "1.0", True),
        ("there", False, "2.0", True),
        ("there", True, "2.0", False),
        ("", False, "1.0", True),
        ("", False, "2.0", False),
    ],
)
def test_a_pass_shows_a_fix_only_on_a_device_that_had_the_fault(found_on, failed_here, version, foreign):
    spec = parse("openvino")
    finding = replace(Entry(REFERENCE_ONLY).finding, device=found_on, fails_on=["1.0"], elsewhere={})
    finding.found_in = history.origin_of(spec, "1.0", found_on).key
    here = history.origin_of(spec, version, "here")
    if failed_here:
        history.observe(finding, "1.0", True, here)
    assert history.is_of_another_device(finding, version, "here", here) == foreign


@pytest.mark.installs
def test_openvino_does_not_fix_what_was_found_on_another_processor(command, tmp_path):
    install("openvino")
    path = shutil.copytree(REFERENCE_ONLY, tmp_path / "corpus" / "entry") / "finding.json"
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"target": "openvino", "device": "CPU (other)"})
    )
    before = path.read_text()
    (notice,) = [text for text in command("replay --json").json["notices"] if "is not fixed" in text]
    assert "passes on CPU (" in notice and "found on CPU (other)" in notice and path.read_text() == before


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
