"""`replay ID` and `replay --quick`: what they judge, what they say, and what they leave alone."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from padfuzz.campaign.engine import Options
from padfuzz.campaign.replay_report import CaseOutcome, EntryReport, ReplayReport
from padfuzz.campaign.replays import CASES_TO_VERIFY_A_FIX
from padfuzz.campaign.report import Report
from padfuzz.commands.replay import replay
from padfuzz.environments.spec import parse
from padfuzz.errors import InputError
from padfuzz.store.corpus import SHIPPED, Corpus

# Entries of the shipped corpus.
UNDILATED_SAME = "4855f999"  # onnxruntime's, critical and open
SAME_IN_OPT = "b646bf0d"  # the same fault in onnxruntime-opt
COPIED_AXIS = "8b38b5ea"  # onnxruntime's, of Resize, low and open
PAD_FUSION = "49b10317"  # onnxruntime-opt's, fixed
OF_ONNXOPTIMIZER = "0c958861"
OF_BURN = "27a95413"  # Burn has no published build.
MAX_POOL = "57fe8715"

REOPENED = {"state": "open", "passes_on": []}
AS_OWN = {"target": "target.py", "actual": None, "passes": [], "device": "", **REOPENED}
"""Makes an entry one of the test's own target file, which any wrong output of its kind reproduces."""
WRONG_RESIZE = "if 'Resize' in ops: return [y + 1 for y in right(model, inputs)]"


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus")


@pytest.fixture
def add(corpus):
    """Copies a shipped entry into the test's corpus, with these keys changed, and returns its folder."""

    def copy(id, /, **keys):
        entry = Corpus(SHIPPED).get(id)
        folder = corpus.folder / entry.folder.name
        shutil.copytree(entry.folder, folder, ignore=shutil.ignore_patterns("shared"), dirs_exist_ok=True)
        (folder / "finding.json").write_text(json.dumps(entry.document | keys))
        return folder

    return copy


def snapshot(corpus):
    return {path: path.read_bytes() for path in corpus.folder.rglob("*/*") if path.is_file()}


def outcomes(result):
    return {row["id"]: row["outcome"] for row in result.json["entries"]}


def statuses(result):
    return {line["id"]: line["status"] for line in result.findings}


def test_an_entry_is_named_by_a_prefix_a_former_id_or_its_folder(corpus, add):
    add(UNDILATED_SAME, former_ids=["0123abcd"])
    folder = add(COPIED_AXIS)
    add(PAD_FUSION)
    *_, report = replay([], corpus, Options(), names=["0123abcd", str(folder), "485"])
    assert report.ids == [UNDILATED_SAME, COPIED_AXIS]
    assert [(target.name, target.cases) for target in report.targets] == [("onnxruntime", 2)]
    assert {line.id for line in report.findings} == set(report.ids) and report.exit_status == 0


def test_a_name_that_gives_no_entry_to_replay_is_an_error(corpus, add):
    add(UNDILATED_SAME)
    add(PAD_FUSION)
    withdrawn = Corpus(SHIPPED).withdrawn()[0]
    shutil.copytree(withdrawn, corpus.folder / "withdrawn" / withdrawn.name)
    for name, message in [("ffff", "Unknown finding"), ("4", "any of"), (withdrawn.name, "is withdrawn")]:
        with pytest.raises(InputError, match=message):
            list(replay([], corpus, Options(), names=[UNDILATED_SAME, name]))
    with pytest.raises(InputError, match="is of onnxruntime-opt, so with --own"):
        list(replay([parse("onnxruntime")], corpus, Options(), names=[PAD_FUSION], only_own=True))


def test_only_the_entries_of_the_wanted_targets_are_read_in_full(corpus, add):
    own = add(UNDILATED_SAME) / "finding.json"
    own.write_bytes(b"\xef\xbb\xbf" + own.read_bytes())
    other = add(OF_BURN)
    (other / "model.onnx").write_bytes(b"")
    assert [entry.finding.id for entry in corpus.entries_of({"onnxruntime"})] == [UNDILATED_SAME]
    (other / "finding.json").write_text("{")  # Now it might be of any target.
    with pytest.raises(InputError, match="damaged"):
        corpus.entries_of({"onnxruntime"})


def test_the_manual_has_every_key_and_outcome():
    manual = (Path(__file__).parents[2] / "docs/reports.md").read_text()
    own_keys = set(ReplayReport.__struct_fields__) - set(Report.__struct_fields__)
    words = {*own_keys, *EntryReport.__struct_fields__, *CaseOutcome}
    assert not {word for word in words if f"`{word}`" not in manual.partition("### A replay")[2]}


@pytest.mark.campaign
@pytest.mark.parametrize("flag", ["", "--quick"])
def test_an_entry_whose_target_is_missing_does_not_pass(command, add, flag):
    add(OF_BURN)
    add(UNDILATED_SAME)
    result = command(f"replay {OF_BURN} {UNDILATED_SAME} {flag} --json")
    assert (result.status, outcomes(result)) == (3, {OF_BURN: "missing", UNDILATED_SAME: "still-fails"})
    assert f"{OF_BURN} of burn, which is missing" in result.err
    named = command(f"replay {UNDILATED_SAME} --target burn {flag} --json")
    assert (named.status, outcomes(named)) == (3, {UNDILATED_SAME: "missing"})
    assert command(f"replay ffff {flag}").status == 2


@pytest.mark.campaign
@pytest.mark.pinned  # The shipped entries are of today's onnxruntime.
def test_other_entries_explain_what_a_verification_meets_and_stay_as_they_are(command, corpus, add):
    folder = add(PAD_FUSION, **REOPENED)
    alone = command(f"replay {PAD_FUSION} --no-write --json")
    assert "new" in statuses(alone).values()  # So the verification does meet other faults.

    for entry in Corpus(SHIPPED).entries_of({"onnxruntime-opt"}):
        if entry.finding.id != PAD_FUSION:
            add(entry.finding.id, fails_on=[], **REOPENED)  # A replay of any of these would change it.
    before = snapshot(corpus)
    result = command(f"replay {PAD_FUSION} --json")
    assert (result.status, statuses(result)) == (0, {PAD_FUSION: "fixed"})
    assert [result.json[key] for key in ("cases", "entries_judged", "entries_total")] == [1, 1, 1]
    assert result.json["cases_verified"] == result.findings[0]["verified"] >= CASES_TO_VERIFY_A_FIX
    changed = [path for path, data in snapshot(corpus).items() if before.get(path) != data]
    assert changed == [folder / "finding.json"]


@pytest.mark.campaign
def test_other_entries_are_judged_only_if_they_are_needed(command, add, with_body, tmp_path):
    with_body(f"if 'Resize' in ops: open('resized', 'w').close()\n{WRONG_RESIZE}")
    add(MAX_POOL, **AS_OWN)
    add(COPIED_AXIS, **AS_OWN)
    line = f"replay {MAX_POOL} --target target.py --no-write --json"
    assert statuses(command(line)) == {MAX_POOL: "fixed"}
    assert not (tmp_path / "resized").exists()

    # No case of the verification meets this remainder, yet it shows that the fix is not whole.
    add(COPIED_AXIS, **AS_OWN, follows=MAX_POOL)
    (finding,) = command(line).findings
    assert finding["status"] == "known" and f"{COPIED_AXIS} is what is left" in finding["remark"]


@pytest.mark.campaign
def test_a_provisional_entry_is_not_merged_into_one_that_was_not_named(command, corpus, add):
    early = add(UNDILATED_SAME, id="0123abcd", provisional=True, former_ids=[])
    early.rename(corpus.folder / "early-0123abcd")
    folder = add(UNDILATED_SAME)
    before = (folder / "finding.json").read_bytes()
    result = command("replay 0123abcd --json")
    assert (result.status, statuses(result)) == (0, {"0123abcd": "known"})
    assert f"has the cause of {UNDILATED_SAME}" in result.json["notices"][0]
    assert len(corpus.folders()) == 2 and (folder / "finding.json").read_bytes() == before
    command(f"replay 0123abcd {UNDILATED_SAME}")
    assert corpus.folders() == [folder]


@pytest.mark.campaign
@pytest.mark.parametrize("flag", ["", "--quick"])
@pytest.mark.pinned  # The shipped entries are of today's onnxruntime.
def test_named_entries_are_judged_on_another_target(command, corpus, add, flag):
    add(UNDILATED_SAME)
    add(OF_ONNXOPTIMIZER)
    add(COPIED_AXIS)
    line = f"replay {UNDILATED_SAME} {OF_ONNXOPTIMIZER} --target onnxruntime-opt {flag} --json"
    result = command(f"{line} --no-write")
    assert (result.status, outcomes(result)) == (1, {UNDILATED_SAME: "fails", OF_ONNXOPTIMIZER: "passes"})
    assert list(statuses(result).values()) == ([] if flag else ["new"])
    assert result.json["targets"][0]["cases"] == result.json["entries_judged"] == 2

    for state, status, listed in [("open", 0, {}), ("fixed", 1, {SAME_IN_OPT: "regressed"})]:
        add(SAME_IN_OPT, state=state)
        before = snapshot(corpus)
        result = command(line)
        assert (result.status, statuses(result)) == (status, listed)
        assert result.json["entries"][0]["cause"] == SAME_IN_OPT and snapshot(corpus) == before


@pytest.mark.campaign
@pytest.mark.pinned  # The shipped entries are of today's onnxruntime.
def test_a_quick_replay_calls_nothing_fixed_and_changes_nothing(command, corpus, add):
    add(PAD_FUSION, **REOPENED)
    add(UNDILATED_SAME, fails_on=[])
    before = snapshot(corpus)
    result = command("replay --quick --json")
    assert (result.status, statuses(result)) == (0, {UNDILATED_SAME: "known"})
    assert outcomes(result) == {PAD_FUSION: "now-passes", UNDILATED_SAME: "still-fails"}
    assert result.json["quick"] and result.json["cases_verified"] == 0
    text = command("replay --quick").out
    assert re.search(f"now passes +{PAD_FUSION}", text) and "a pass is not a fix" in text
    assert UNDILATED_SAME not in text and "fixed" not in text
    assert snapshot(corpus) == before

    add(PAD_FUSION)
    result = command("replay --quick --target onnxruntime-opt --own --json")
    assert (outcomes(result), result.findings) == ({PAD_FUSION: "still-passes"}, [])


@pytest.mark.campaign
@pytest.mark.pinned  # The shipped entries are of today's onnxruntime.
def test_a_quick_replay_fails_on_a_regression(command, corpus, add):
    add(COPIED_AXIS, state="fixed")
    before = snapshot(corpus)
    result = command("replay --quick --json")
    assert (result.status, statuses(result)) == (1, {COPIED_AXIS: "regressed"})
    assert outcomes(result) == {COPIED_AXIS: "fails-again"} and snapshot(corpus) == before
    lenient = command(f"replay --quick {COPIED_AXIS} --fail-on high")
    assert lenient.status == 0 and "1 case fails again, no failure high or worse" in lenient.out


@pytest.mark.campaign
def test_a_quick_replay_grades_another_failure_by_what_it_is_now(command, corpus, add, with_body):
    add(OF_ONNXOPTIMIZER, **AS_OWN, severity="low")
    add(COPIED_AXIS, **AS_OWN)
    with_body("if 'Pad' in ops: os.abort()\nif 'Resize' in ops: raise NotImplementedError('no Resize')")
    before = snapshot(corpus)
    result = command("replay --quick --target target.py --fail-on high --json")
    assert outcomes(result) == {OF_ONNXOPTIMIZER: "fails-differently", COPIED_AXIS: "declined"}
    assert (result.status, result.findings, snapshot(corpus)) == (1, [], before)
    text = command("replay --quick --target target.py").out
    assert "1 case fails in another way, 1 case declined" in text and "is now crash" in text

    # Once a full replay has filed the crash, it is nothing new.
    assert command(f"replay {OF_ONNXOPTIMIZER} --target target.py").status == 1
    result = command(f"replay --quick {OF_ONNXOPTIMIZER} --target target.py --json")
    (row,) = result.json["entries"]
    assert result.status == 0 and corpus.get(row["cause"]).finding.follows == OF_ONNXOPTIMIZER


@pytest.mark.campaign
def test_progress_has_real_counts_while_a_task_runs(command, add, with_body):
    add(MAX_POOL, **AS_OWN)
    add(COPIED_AXIS, **AS_OWN)
    add(UNDILATED_SAME)
    with_body(f"time.sleep(0.7 if 'Resize' in ops else 0.005)\n{WRONG_RESIZE}")
    terminal = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    result = command("replay --target target.py --jobs 1 --json", env=terminal)
    shown = re.findall(r"(\d+) of 3 entries judged, (\d+) cases? verified", result.err)
    assert ("1", "0") in shown and result.json["entries_judged"] == 3
    assert any(0 < int(verified) < CASES_TO_VERIFY_A_FIX for _, verified in shown)
