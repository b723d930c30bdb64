"""Planted faults, through the whole command: one finding each, with its reason."""

import onnx
import pytest

RUN = "run --target target.py --jobs 1 --json --cases"


@pytest.mark.campaign
@pytest.mark.parametrize(
    ("fault", "misreading", "words"),
    [
        ("pads-interleaved", "interleaved-pads", ["2 or 3 spatial axes"]),
        ("last-window-kept", "kept-last-window", ["ceil_mode=1"]),
        ("early-maxpool3d-undilated", "ignored-dilations", ["3 spatial axes", "opsets 10-11"]),
        ("last-group-reuses-weights", None, ["group > 1", "dilations > 1"]),
        ("sparse-windows-packed", None, ["2 spatial axes", "a stride larger than the kernel"]),
        ("kernel-beyond-input-crashes", None, ["3 spatial axes"]),
        ("unknown-op-skipped", None, []),
        ("fold-zero-into-maxpool", None, ["Pad, followed by MaxPool", "a nonzero Pad value", "negative"]),
    ],
)
def test_one_fault_is_one_explained_finding(command, with_faults, fault, misreading, words):
    with_faults(fault)
    result = command(f"{RUN} 2000 --seed 1")
    (finding,) = result.findings
    assert (result.status, finding["status"], finding["misreading"]) == (1, "new", misreading)
    assert finding["hits"] == result.json["targets"][0]["mismatched"]
    assert all(word in finding["explanation"] for word in words), finding["explanation"]


@pytest.mark.campaign
@pytest.mark.parametrize("fault", ["pads-averaged", "begin-pad-dilated", "ceil-with-auto-pad-asserts"])
def test_an_id_does_not_depend_on_the_seed(command, with_faults, fault):
    with_faults(fault)
    ids = [
        [f["id"] for f in command(f"{RUN} 500 --seed {seed} --corpus c{seed}").findings] for seed in (2, 3)
    ]
    assert ids[0] == ids[1] and len(ids[0]) == 1


@pytest.mark.campaign
def test_a_known_bug_does_not_hide_a_new_one_in_the_same_op(command, with_faults):
    with_faults("average-undilated")
    (old,) = command(f"{RUN} 800 --seed 1 --op AveragePool").findings
    with_faults("average-undilated", "sparse-windows-packed")
    findings = command(f"{RUN} 800 --seed 1 --op AveragePool").findings
    assert [(f["status"], f["id"] == old["id"]) for f in findings] == [("new", False), ("known", True)]


@pytest.mark.campaign
@pytest.mark.parametrize("role", ["runtime", "optimizer"])
def test_a_correct_target_is_never_accused(command, with_faults, role):
    with_faults(role=role)
    result = command("run --target target.py --json --cases 4000 --seed 9")
    assert (result.status, result.findings) == (0, [])
    assert result.json["targets"][0]["passed"] > 3000


@pytest.mark.campaign
@pytest.mark.pinned
def test_the_real_optimizer_faults_are_found_by_generation(command, tmp_path):
    result = command("run --target onnxoptimizer --target onnxscript --op Pad --cases 500 --seed 1 --json")
    wanted = {
        "fuse_pad_into_pool": "fuse_pad_into_pool can change the result of Pad→MaxPool with negative",
        "FuseConvPad": "FuseConvPad can fail on Pad→Conv",
    }
    for name, title in wanted.items():
        (finding,) = [f for f in result.findings if f["passes"] == [name] and f["title"].startswith(title)]
        graph = onnx.load(tmp_path / finding["path"] / "model.onnx").graph
        assert len(graph.node) == 2 and [d.dim_value for d in graph.input[0].type.tensor_type.shape.dim] == [
            1,
            1,
            1,
        ]
    optimizer = result.json["targets"][0]
    assert optimizer["passes_fired"]["fuse_pad_into_pool"] and not optimizer["passes_fired"]["fuse_qkv"]
    assert 0 < optimizer["changed"] < optimizer["watched"]
    assert any("legal fold Pad(" in notice for notice in result.json["notices"])
