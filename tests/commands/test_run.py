"""Whole runs, as a user starts them: in jobs, in shards, on a cluster, and when they are stopped."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

from padfuzz.store.corpus import Corpus

pytestmark = pytest.mark.campaign

# With these patterns, any seed meets each of the planted faults many times.
RUN = "run --target target.py --seed 1 --json --pattern pool --pattern pad --cases 300"
SOFTSIGN = '<ir_version: 9, opset_import: ["" : 19]> g (float[4] x) => (float[4] y) { y = Softsign(x) }'
COUNTS = ("cases", "passed", "mismatched", "unsupported", "ambiguous", "coverage")


def counts(report):
    return [{name: target[name] for name in COUNTS} for target in report["targets"]]


def hits(report):
    return sorted((f["id"], f["severity"], f["hits"], f["first_case"]) for f in report["findings"])


def symptoms(folder):
    return {entry.finding.id: set(entry.finding.kinds) for entry in Corpus(folder).entries()}


def until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")


def spawn(folder, line):
    arguments = [sys.executable, "-m", "padfuzz", *line.split()]
    return subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def test_the_life_of_a_finding(command, with_faults, tmp_path):
    def step(line):
        result = command(line)
        return result.status, [finding["status"] for finding in result.findings]

    with_faults("ceil-ignored")
    assert step(RUN) == (1, ["new"])
    (entry,) = Corpus(tmp_path / "corpus").entries()
    saved = (entry.folder / "finding.json").read_bytes()
    assert step(RUN) == step("replay --target target.py --json") == (0, ["known"])
    assert (entry.folder / "finding.json").read_bytes() == saved
    with_faults()
    assert step(RUN) == (0, ["fixed"])
    with_faults("ceil-ignored")
    assert step(RUN) == step("replay --target target.py --json") == (1, ["regressed"])
    assert (
        command(f"note {entry.finding.id} --accept --link https://example.org/1 --note", "won't fix").status
        == 0
    )
    (finding,) = command(RUN).findings
    assert (finding["status"], finding["link"], finding["note"]) == (
        "known",
        "https://example.org/1",
        "won't fix",
    )
    shown = command(f"show {entry.finding.id[:5]}").out
    assert all(
        part in shown for part in ("ceil_mode were always 0", "MaxPool <", "Right output", "Wrong output")
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "reports", "target.py"]


def test_replay_never_runs_a_file_that_only_the_corpus_names(command, with_faults):
    with_faults("ceil-ignored")
    command(RUN)
    result = command("replay --json")
    assert result.status == 3 and "must be named with --target" in result.json["notices"][0]


def test_jobs_and_shards_change_neither_cases_nor_findings(command, with_faults, tmp_path):
    with_faults("ceil-ignored", "reflect-repeats-border")
    whole = command(f"{RUN} --jobs 1 --corpus one").json
    assert len(whole["findings"]) == 2
    together = command(f"{RUN} --jobs 3 --corpus three").json
    for i in "123":
        (tmp_path / i).mkdir()
        command(f"{RUN.replace('target.py', '../target.py')} --shard {i}/3 --jobs 1", cwd=tmp_path / i)
    merged = command("merge 1 2 3 --json")
    assert merged.status == 1 and len(Corpus(tmp_path / "corpus").entries()) == 2
    for report in (together, merged.json):
        assert (counts(report), hits(report)) == (counts(whole), hits(whole))
    assert symptoms(tmp_path / "corpus") == symptoms(tmp_path / "three") == symptoms(tmp_path / "one")
    partial = command("merge 1 3 --json")
    assert partial.status == 3 and "Missing shards: 2/3" in partial.json["notices"][0]


def test_two_runs_share_a_corpus(with_faults, tmp_path):
    with_faults("ceil-ignored", "reflect-repeats-border")
    runs = [spawn(tmp_path, f"{RUN} --jobs 1 --reports r{i}") for i in range(2)]
    assert all(json.loads(run.communicate()[0])["findings"] for run in runs)
    assert len(Corpus(tmp_path / "corpus").entries()) == len(list((tmp_path / "corpus").iterdir())) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_what_was_found_and_leaves_no_process(with_faults, tmp_path, number):
    def processes():
        found = []
        for path in Path("/proc").glob("[0-9]*"):
            try:
                if (path / "cwd").readlink() == tmp_path:
                    found.append(path)
            except OSError:
                continue
        return found

    with_faults("ceil-ignored")
    run = spawn(tmp_path, "run --target target.py --time 1h --json")
    until(Corpus(tmp_path / "corpus").folders)
    run.send_signal(number)
    out = run.communicate()[0]
    assert len(Corpus(tmp_path / "corpus").entries()) == 1
    if number != signal.SIGKILL:
        assert run.returncode == 1 and json.loads(out)["interrupted"]
        assert json.loads((tmp_path / "reports/report.json").read_text()) == json.loads(out)
        assert "interrupted" in (tmp_path / "reports/junit.xml").read_text()
    until(lambda: not processes())


def test_a_hang_is_one_finding_and_the_run_goes_on(command, with_body):
    with_body("if 'ConvTranspose' in ops: time.sleep(600)")
    result = command(f"{RUN} --pattern conv --timeout 1s --jobs 1")
    assert [(f["kind"], f["title"]) for f in result.findings] == [("hang", "ConvTranspose can hang")]
    (target,) = result.json["targets"]
    assert target["cases"] == 300 and target["passed"] > target["mismatched"] + target["skipped"]


def test_a_fault_that_time_ran_out_on_is_kept_and_finished_by_the_next_run(command, with_faults, tmp_path):
    with_faults("ceil-ignored")
    command(RUN)
    (entry,) = Corpus(tmp_path / "corpus").entries()
    unfinished = entry.document | {"id": "0badf00d", "provisional": True, "misreading": None, "note": "mine"}
    (entry.folder / "finding.json").write_text(json.dumps(unfinished))
    entry.folder.rename(entry.folder.with_name("unfinished-0badf00d"))
    result = command(RUN)
    assert [(f["id"], f["status"], f["note"]) for f in result.findings] == [
        (entry.finding.id, "known", "mine")
    ]
    assert Corpus(tmp_path / "corpus").folders() == [entry.folder]


def test_a_target_that_judges_nothing_fails_the_night(command, with_body):
    with_body("if 'Reshape' in ops: raise NotImplementedError")
    result = command("run --target target.py --target onnxruntime --op Reshape --opset 13 --cases 20 --json")
    assert result.status == 3 and "target.py judged no case" in result.err
    assert [bool(target["passed"]) for target in result.json["targets"]] == [False, True]


def test_op_and_opset_narrow_a_run(command, with_faults, tmp_path):
    with_faults("ceil-ignored")
    line = "run --target target.py --seed 1 --json --cases 300 --op AveragePool --opset 10"
    coverage = command(line).json["targets"][0]["coverage"]
    assert (
        coverage["AveragePool"]["opset ≤ 10"] == coverage["AveragePool"]["any"] and "Reshape" not in coverage
    )
    (entry,) = Corpus(tmp_path / "corpus").entries()
    assert (entry.trial.case.opset, entry.trial.case.nodes[0].op) == (10, "AveragePool")


def test_divergences_are_notices(command, with_faults):
    with_faults("last-window-kept")
    line = "run --target target.py --target onnxruntime --pattern pool --op MaxPool --opset 13"
    line += " --cases 400 --seed 1 --json"
    report = command(line).json
    assert report["divergences"]["last-window (MaxPool)"] == {"target.py": "kept", "onnxruntime": "dropped"}
    assert not [f for f in report["findings"] if f["target"] == "target.py"]
    strict = [f["misreading"] for f in command(f"{line} --strict").findings if f["target"] == "target.py"]
    assert strict == ["kept-last-window"]


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_result(command, with_faults, tmp_path):
    distributed = pytest.importorskip("distributed")
    with_faults("ceil-ignored")
    line = RUN.replace("300", "4000")
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        pids = client.run(os.getpid)
        run = spawn(tmp_path, f"{line} --scheduler {cluster.scheduler_address}")
        until(Corpus(tmp_path / "corpus").folders)
        busy = []
        until(lambda: busy.extend(address for address, keys in client.processing().items() if keys) or busy)
        os.kill(pids[busy[0]], signal.SIGKILL)
        spread = json.loads(run.communicate()[0])
    local = command(f"{line} --corpus local").json
    assert (counts(spread), hits(spread)) == (counts(local), hits(local))


@pytest.mark.lacking("Softsign")
def test_an_entry_without_a_plan_is_replayed_on_another_target_and_finished(command, with_body, tmp_path):
    target = with_body("if 'Softsign' in ops: return list(inputs.values())")
    (tmp_path / "other.py").write_text(target.read_text())
    (tmp_path / "model.onnxtxt").write_text(SOFTSIGN)
    assert command("repro model.onnxtxt --target target.py").status == 1
    replay = "replay --target other.py --json --jobs 1"
    result = command(replay)
    (line,) = result.findings
    assert (result.status, line["status"], result.json["targets"][0]["mismatched"]) == (1, "new", 1)
    entry = Corpus(tmp_path / "corpus").get(line["id"])
    assert entry.finding.is_planless and entry.finding.target == "other.py"
    (entry.folder / "finding.json").write_text(
        json.dumps(entry.document | {"id": "0badf00d", "provisional": True})
    )
    entry.folder.rename(entry.folder.with_name("unfinished-0badf00d"))
    result = command(f"{replay} --own")
    assert [(f["id"], f["status"], f["provisional"]) for f in result.findings] == [
        (line["id"], "known", False)
    ]
    assert result.json["targets"][0]["cases"] == 1


def test_a_provisional_entry_that_fails_only_as_it_was_saved_is_finished(command, with_body, tmp_path):
    with_body("if 'Relu' in ops: raise ValueError('it never takes this node')")
    (tmp_path / "model.onnxtxt").write_text(SOFTSIGN.replace("Softsign", "Relu"))
    assert command("repro model.onnxtxt --target target.py").status == 1
    (entry,) = Corpus(tmp_path / "corpus").entries()
    model = onnx.load(entry.folder / "model.onnx")
    model.graph.node[0].name = "odd"
    onnx.save(model, entry.folder / "model.onnx")
    (entry.folder / "finding.json").write_text(json.dumps(entry.document | {"provisional": True}))
    with_body("if model.graph.node[0].name == 'odd': raise ValueError('it never takes this node')")
    result = command("replay --target target.py --json --jobs 1")
    assert [f["provisional"] for f in result.findings] == [False]
    assert not result.json["targets"][0]["flaky"]
