"""What was made with the first release of format 2 (commit fb8dc83), all of it in `format_2/`.

The entries of built-in targets are from the corpus that it shipped, or from the run that wrote `report.json`.
The others are from its runs on small target files, such as `runtime.py`, which the two shards ran on.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from padfuzz import config
from padfuzz.store.corpus import Corpus

RELEASED = Path(__file__).parent / "format_2"
FOLDERS = [*Corpus(RELEASED / "corpus").folders(), *Corpus(RELEASED / "corpus").withdrawn()]
COUNTS = ("cases", "passed", "mismatched", "unsupported", "ambiguous", "skipped")


@pytest.fixture
def corpus(tmp_path):
    """The corpus, in a copy of all the released files."""
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    return Corpus(tmp_path / "corpus")


def read(path):
    return json.loads(path.read_bytes())


def assert_holds(new, old, where="finding"):
    """Asserts that `new` has all that `old` has. It may have further keys, at any depth."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where}.{key} is lost"
            assert_holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, (new_item, old_item) in enumerate(zip(new, old, strict=True)):
            assert_holds(new_item, old_item, f"{where}[{index}]")
    else:
        assert new == old, where


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_entry_opens_whole_with_its_id_and_title(corpus, folder):
    old = read(folder / "finding.json")
    entry = corpus.get(old["id"])
    assert (entry.folder.name, entry.finding.title) == (folder.name, old["title"])
    if old["provisional"] or old["unsteady"]:
        old["learnt"] = False  # No trigger is learnt for these, whatever that release stored.
    assert_holds(json.loads(msgspec.json.encode(entry.finding)), old)
    assert entry.inputs and len(entry.expected) == len(entry.model.graph.output)
    for former_id in old["former_ids"] if old["state"] != "withdrawn" else ():
        assert corpus.get(former_id).finding.id == old["id"]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_entry_is_rewritten_without_loss(corpus, folder):
    old = read(folder / "finding.json")
    entry = corpus.get(old["id"])
    before = entry.files()
    assert corpus.update(entry, lambda finding: None).files() == before
    corpus.update(entry, lambda finding: setattr(finding, "note", "mine"))
    assert read(entry.folder / "finding.json") == old | {"note": "mine"}
    assert {**entry.files(), "finding.json": b""} == {**before, "finding.json": b""}


def test_each_form_of_entry_keeps_its_meaning(corpus):
    finding = {id: corpus.get(id).finding for id in (folder.name[-8:] for folder in FOLDERS)}
    assert finding["4855f999"].misreading == "same-ignores-dilations"
    assert [entry.finding.id for entry in corpus.get("4855f999").shared()] == ["b646bf0d"]
    assert finding["3db83854"].passes == ["fuse_pad_into_pool"] and finding["3db83854"].explains_others
    assert finding["20f67adc"].kind == "error" and ".py:" in finding["20f67adc"].source
    assert finding["a7feb554"].unsteady.repeated and not finding["a7feb554"].explains_others
    assert finding["3d2848d0"].provisional and not finding["3d2848d0"].explains_others
    assert finding["8857f284"].follows == "9f07d22f"
    assert [id for id in finding if finding[id].other_outputs] == ["57fe8715"]
    assert (finding["49b10317"].state, finding["683d42f1"].state) == ("fixed", "withdrawn")
    assert "683d42f1" not in [entry.finding.id for entry in corpus.entries()]


def test_the_settings_are_all_read():
    settings = config.load(RELEASED)
    assert len(settings) == len((RELEASED / "padfuzz.toml").read_text().splitlines())
    assert (settings["targets"], settings["opsets"], settings["fail_on"]) == (
        ["onnxoptimizer"],
        ["13"],
        "high",
    )


def test_a_released_report_merges(command, tmp_path):
    old = read(RELEASED / "report.json")
    for finding in old["findings"]:
        shutil.copytree(RELEASED / finding["path"], tmp_path / "night" / finding["path"])
    shutil.copy(RELEASED / "report.json", tmp_path / "night")
    merged = command("merge night --json").json
    assert len(old["findings"]) == 2
    assert_holds(merged["findings"], old["findings"])
    assert_holds(merged["targets"], old["targets"])
    assert old["findings"][0]["title"] in (tmp_path / "reports/report.html").read_text("utf-8")


def test_released_shards_merge(command, tmp_path):
    folders = [shutil.copytree(RELEASED / "shards" / name, tmp_path / name) for name in "12"]
    shards = [read(folder / "reports/report.json") for folder in folders]
    result = command("merge 1 2 --json")
    assert (result.status, result.json["shards"]) == (1, ["1/2", "2/2"])
    for count in COUNTS:
        assert result.json["targets"][0][count] == sum(shard["targets"][0][count] for shard in shards)
    titles = {finding["id"]: finding["title"] for shard in shards for finding in shard["findings"]}
    saved = [entry.finding for entry in Corpus(tmp_path / "corpus").entries()]
    assert {finding.id: finding.title for finding in saved} == titles
    hits = sum(finding["hits"] for shard in shards for finding in shard["findings"])
    assert sum(finding["hits"] for finding in result.findings) == hits


@pytest.mark.campaign
@pytest.mark.pinned
def test_a_released_script_works_unchanged(corpus, tmp_path):
    done = subprocess.run(
        [sys.executable, "released_script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "done\n", done.stderr
